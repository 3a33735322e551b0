"""The compiler's check of a text that is being edited, with a note of each expression's value."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ppl import ir
from ppl.check.checker import Checker, check
from ppl.check.context import Lessons, Scope
from ppl.check.values import POISON, Scalar, Value
from ppl.diagnostics import Diagnostic, PplError, Source
from ppl.lint.structure import model_warnings
from ppl.syntax import ast
from ppl.syntax.mending import Mended
from ppl.syntax.names import Names
from ppl.syntax.tokens import scan

# A missing value, arm or `logpdf` may be the very one that is half written.
_MAY_FOLLOW_FROM_DAMAGE = ("E0208", "E0216", "E0219")


class Checked(NamedTuple):
    """An expression in a function has a value for each call."""

    diagnostics: tuple[Diagnostic, ...]
    values: dict[ast.Expr, list[Value]]

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]


class _Noting(Checker):
    def __init__(self, lessons: Lessons, source: Source | None = None) -> None:
        super().__init__(lessons)
        self._source = source
        self.values: dict[ast.Expr, list[Value]] = defaultdict(list)

    def evaluate(self, expression: ast.Expr) -> Value:
        value = super().evaluate(expression)
        if expression.span.source is self._source and value is not POISON:
            self.values[expression].append(value)
        return value

    def define(self, name: ast.Name, value: Value, scope: Scope | None = None) -> None:
        super().define(name, value, scope)
        if name.span.source is self._source and value is not POISON:
            self.values[name].append(value)

    def run_block(self, block: ast.Block, *, for_value: bool) -> Value:
        """Half of a check goes into the standard densities of plain numbers. They can hold no
        mistake, so anything that reads the same values will do in their place."""
        function, members = self.frame.declaration, self.scope.parent
        is_density = function and function.body is block and function.name.name == "logpdf"
        if is_density and members and block.span.source in self.library_sources:
            names = self.scope.names | members.names
            inputs = [value for name, value in names.items() if not name.startswith(".")]
            nodes = [ir.real(value.node) for value in inputs if isinstance(value, Scalar)]
            if len(nodes) == len(inputs):
                return Scalar(ir.combine("add", nodes, 0.0))
        return super().run_block(block, for_value=for_value)


def check_mended(source: Source, parsed: Mended, names: Names, folder: Path) -> Checked:
    checkers: list[_Noting] = []

    def noting(lessons: Lessons) -> Checker:
        checkers.append(_Noting(lessons, source))
        return checkers[-1]

    try:
        model = check(source, folder, tree=parsed.tree, checker=noting)
        found = () if parsed.errors else model_warnings(model, names)
    except PplError as error:
        found = _independent_of_damage(error.diagnostics, source, parsed)
    return Checked((*parsed.errors, *found), dict(checkers[-1].values))


def _independent_of_damage(
    errors: tuple[Diagnostic, ...], source: Source, parsed: Mended
) -> tuple[Diagnostic, ...]:
    texts = [span.text for span in parsed.damage]
    words = {text[t.start : t.end] for text in texts for t in scan(Source("", text))}

    def follows(found: Diagnostic) -> bool:
        if not parsed.errors or (span := found.span) is None or span.source != source:
            return False
        return (
            found.code in _MAY_FOLLOW_FROM_DAMAGE
            or (found.code in ("E0201", "E0218") and span.text in words)
            or any(span.start <= part.end and part.start <= span.end for part in parsed.damage)
        )

    return tuple(found for found in errors if not follows(found))
