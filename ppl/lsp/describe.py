"""A name in words: its declaration, its comment, and its type."""

import re
from typing import NamedTuple

from ppl import ir
from ppl.check.supports import in_words
from ppl.check.values import Scalar, Value, describe, describe_axis, settled, unnest
from ppl.diagnostics import Source, Span
from ppl.ir.model import Support, Variable
from ppl.lsp import builtins, lookup
from ppl.lsp.project import Document, Project
from ppl.syntax import ast
from ppl.syntax.names import Symbol
from ppl.syntax.tokens import scan

_LONGEST_DECLARATION = 12  # lines
_MOST_CALLS = 20


class Signature(NamedTuple):
    name: str
    parameters: dict[str, str]  # as written, by name
    about: str
    support: str = ""

    def __str__(self) -> str:
        listed = ", ".join(self.parameters.values())
        return f"{self.name}({listed})" + f" on {self.support}" * bool(self.support)


def signature_of(symbol: Symbol) -> Signature | None:
    function = symbol.definitions[0]
    if not isinstance(function, ast.FnDecl | ast.DistDecl):
        return None
    parameters = {p.name.name: " ".join(p.span.text.split()) for p in function.parameters}
    support = function.support.span.text if isinstance(function, ast.DistDecl) else ""
    # One that a private function computes would tell the reader nothing.
    return Signature(symbol.name, parameters, comment_on(symbol), support * (support[:1] != "_"))


def signature_at(project: Project, document: Document, callee: ast.Expr) -> Signature | None:
    if symbol := lookup.symbol_named(project, document, callee):
        return signature_of(symbol)
    match callee:
        case ast.Field(base=ast.Name(name="posterior" | "prior" as of), field=field):
            return statistic(of, field.name)
        case ast.Name(name=name):
            return built_in_signature(name)
    return None


def built_in_signature(name: str) -> Signature | None:
    if (parameters := builtins.parameters_of(name)) is None:
        return None
    return Signature(name, {p: p for p in parameters}, builtins.ABOUT.get(name, ""))


def statistic(of: str, name: str) -> Signature | None:
    if name not in builtins.STATISTICS:
        return None
    parameters, about = builtins.STATISTICS[name]
    return Signature(f"{of}.{name}", {p: p for p in parameters}, about)


def declaration_of(symbol: Symbol) -> str:
    if signature := signature_of(symbol):
        return f"{'dist' if symbol.kind == 'distribution' else 'fn'} {signature}"
    span = symbol.definitions[0].span
    margin = span.column - 1
    first, *rest = span.text.split("\n")
    lines = [first, *(line[min(margin, len(line) - len(line.lstrip())) :] for line in rest)]
    return "\n".join(lines[:_LONGEST_DECLARATION] + ["..."] * (len(lines) > _LONGEST_DECLARATION))


def comment_on(symbol: Symbol) -> str:
    """The comment lines just above a declaration, or else the comment that ends its line.

    A comment that opens the file is about the file."""
    span = symbol.definitions[0].span
    *above, margin = span.source.text[: span.start].split("\n")
    lines: list[str] = []
    while above and not margin.strip() and above[-1].lstrip().startswith("#"):
        lines.insert(0, above.pop())
    if not (above or symbol.kind in ("function", "distribution")):
        lines = []
    comments = lines or [_trailing_comment(span)]
    return " ".join(line.strip().lstrip("#").partition("pplc:")[0].strip("# ") for line in comments)


def _trailing_comment(span: Span) -> str:
    rest = span.source.text[span.end :].partition("\n")[0]
    return "" if scan(Source("", rest)) else rest


def values_of(project: Project, document: Document, name: ast.Name) -> list[Value]:
    """Where a loop variable or a parameter is declared, its uses show its value."""
    values = project.checked(document).values
    label = document.names.labels.get(name)
    symbol = document.names.symbols.get(name)
    places = [label if isinstance(label, ast.Field) else name, *(symbol.mentions if symbol else ())]
    return next((values[place][-_MOST_CALLS:] for place in places if place in values), [])


def type_of(values: list[Value]) -> str:
    return " or ".join(dict.fromkeys(map(_type, values)))


def _type(value: Value) -> str:
    axes, _, element = unnest(settled(value))
    if not isinstance(element, Scalar):
        return describe(settled(value))
    over = f"[{', '.join(map(describe_axis, axes))}]" if axes else ""
    return f"`{describe(element).partition(' ')[2]}{over}`"


def unknowns_of(values: list[Value]) -> list[Variable]:
    """Those that the values are, as opposed to those that they are computed from."""
    found: dict[Variable, None] = {}
    for value in values:
        element = unnest(settled(value))[2]
        if isinstance(element, Scalar):
            node = element.node.args[0] if element.node.op == "within" else element.node
            if node.op == "read" and node.attr.draws:
                found[node.attr] = None
    return list(found)


def support_of(unknowns: list[Variable]) -> str:
    supports = (draw.law.support for unknown in unknowns for draw in unknown.draws)
    words = (in_words(s._replace(type=ir.REAL)) or "unbounded" for s in supports if _is_number(s))
    return " or ".join(dict.fromkeys(words))


def _is_number(support: Support) -> bool:
    return support.type is not ir.BOOL and support.dimension is None


def as_markdown(text: str) -> str:
    """Keeps `code`, and lets nothing else be taken for markup."""
    return re.sub(r"(`[^`\n]+`)|([\\`*_\[\]<>#&|~!])", lambda m: m[1] or f"\\{m[2]}", text)


def as_code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}ppl\n{text}\n{fence}"
