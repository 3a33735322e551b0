"""From a source file to its model, or to all of its errors."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.check import expressions, modules, statements
from ppl.check.context import MAX_ERRORS, Abandoned, Context, Frame, Lessons, Scope
from ppl.check.folding import fold, is_foldable
from ppl.check.shapes import as_label, is_text
from ppl.check.values import (
    VOID,
    Group,
    Indexed,
    Mistake,
    Scalar,
    Value,
    settled,
    unnest,
    wrong_type,
)
from ppl.diagnostics import Diagnostic, PplError, Source, Span
from ppl.ir.model import Draw, Model, Report, Utility, attach_definitions
from ppl.ir.procedures import Script, everywhere
from ppl.recursion import deep_recursion
from ppl.syntax import ast
from ppl.syntax.parser import parse, parse_cached


class Checker(Context):
    def __init__(self, lessons: Lessons) -> None:
        super().__init__(lessons)
        self.importer = modules.Importer()
        self.prelude = modules.prelude()[1]
        self.library_sources = modules.prelude_sources()
        self.prelude_sources = frozenset(self.library_sources)
        self.scope = Scope(self.prelude)
        self.frames = [Frame(self.scope, (), ir.TRUE)]
        self.frame.public = True

    def evaluate(self, expression: ast.Expr) -> Value:
        # Most expressions are names of numbers, which can hold no mistake.
        if (
            type(expression) is ast.Name
            and type(found := self.scope.find(expression.name)) is Scalar
        ):
            return found
        return self.attempt(expression.span, lambda: expressions.evaluate(self, expression))

    def run_block(self, block: ast.Block, *, for_value: bool) -> Value:
        return statements.run_block(self, block, for_value=for_value)

    def run_import(self, statement: ast.Import) -> None:
        self.importer.run(self, statement)


@deep_recursion()
def check(
    source: Source,
    folder: Path,
    given: Sequence[str] = (),
    queries: Sequence[str] = (),
    *,
    tree: ast.Block | None = None,
    checker: Callable[[Lessons], Checker] = Checker,
) -> Model:
    """`given` are conditions to observe, and `queries` expressions to report, after the file.

    An editor passes the `tree` of a half-written source, and a `checker` that notes what it sees.
    """
    tree = tree or parse_cached(source)
    conditions = [_expression("--given", text) for text in given]
    asked = [_expression("--query", text) for text in queries]
    lessons = Lessons()

    def attempt(in_order: bool) -> tuple[Checker, dict[str, Report]]:
        cx = checker(lessons)
        cx.in_order = in_order
        cx.importer.start(source, folder)
        try:
            return cx, _run(cx, tree, conditions, asked)
        except Abandoned:
            return cx, {}

    def settled_check(in_order: bool) -> tuple[Checker, dict[str, Report]]:
        cx, reports = lessons.settle(partial(attempt, in_order))
        if cx.diagnostics and (in_order or not (lessons.recursive or cx.parameters)):
            raise PplError(*_in_order(list(dict.fromkeys(cx.diagnostics)), source)[:MAX_ERRORS])
        return cx, reports

    cx, reports = settled_check(in_order=False)
    recurses = bool(lessons.recursive)
    is_open = bool(cx.parameters or _unfixed_draw(cx)) or (
        recurses and bool(cx.diagnostics or cx.unsupported or not is_foldable(cx.statements))
    )
    in_order = cache(deep_recursion()(partial(settled_check, in_order=True)))
    cx, reports = in_order() if is_open else (cx, reports)
    unsupported = list({found.message: found for found in reversed(cx.unsupported)}.values())
    model = Model(
        cx.schema,
        cx.statements,
        list(reports.values()),
        cx.checks,
        list(cx.labels.values()),
        _in_order(unsupported, source),
        tuple(path for path in cx.importer.files if isinstance(path, Path)),
        script=lambda: _script(*in_order()),
        sources=tuple(cx.importer.folders),
        given=tuple(given),
        queries=tuple(queries),
    )
    if is_open:
        model.statements, model.reports, model.checks = [], [], []
        model.is_open, model.is_trainable = not unsupported, bool(cx.parameters)
        model.unsupported = model.unsupported or [_only_as_a_program(cx)]
    elif recurses:
        model.statements, model.ahead = fold(cx.statements)
    return model


def _script(cx: Checker, reports: dict[str, Report]) -> Script:
    if cx.unsupported:
        raise PplError(cx.unsupported[0])
    if utility := next((s for s in everywhere(cx.statements) if isinstance(s, Utility)), None):
        message = "pplc cannot yet make decisions in a model that runs as a program"
        raise PplError(Diagnostic("E0501", message, utility.span))
    per_turn = [
        (loop, report)
        for loop, scope in cx.turn_scopes
        for name, value in scope.names.items()
        if not name.startswith("_") and name != loop.name
        for report in _reports(cx, name, scope.spans[name], value)
    ]
    return Script(cx.statements, list(reports.values()), cx.checks, cx.parameters, per_turn)


def _unfixed_draw(cx: Checker) -> Draw | None:
    """One that is made a random number of times."""
    is_fixed = Dependence().is_fixed
    draws = (statement for statement in cx.statements if isinstance(statement, Draw))
    return next((draw for draw in draws if not all(map(is_fixed, draw.indices))), None)


def _only_as_a_program(cx: Checker) -> Diagnostic:
    if cx.parameters:
        message = "this model has a `param`, which has no value until it is trained"
        hint = "use `pplc train`, or give the value a prior with `~`"
        return Diagnostic("E0550", message, cx.parameters[0].variable.span, hint)
    if draw := _unfixed_draw(cx):
        span, cause = draw.span, f"how often `{draw.variable.name}` is drawn"
    else:
        span = min(cx.lessons.recursive, key=lambda span: span.start)
        cause = f"how `{span.text}` recurses"
    message = f"this needs a fixed set of unknowns, but chance decides {cause}"
    return Diagnostic("E0501", message, span, "`pplc run` and `pplc explain` take such a program")


def _expression(option: str, text: str) -> ast.Expr:
    tree = parse(Source(option, text))
    match tree.statements:
        case (ast.ExprStatement(value=value),):
            return value
    span = Span(tree.span.source, 0, len(text))
    raise PplError(Diagnostic("E0212", f"{option} takes one expression", span))


def _run(
    cx: Checker, tree: ast.Block, conditions: list[ast.Expr], queries: list[ast.Expr]
) -> dict[str, Report]:
    cx.frame.text = [tree, *conditions, *queries]
    modules.run_file(cx, tree)
    evidence = tuple(ast.Observe(condition.span, condition, None) for condition in conditions)
    cx.run_block(ast.Block(tree.span, evidence), for_value=False)
    answers = [(query.span, cx.evaluate(query)) for query in queries]
    attach_definitions(list(everywhere(cx.statements)))
    for span, test in cx.postponed:
        cx.attempt(span, test)
    reports = _named_reports(cx)
    for span, value in answers:
        cx.attempt(span, partial(_add_query, cx, reports, span, value))
    return reports


def _in_order(diagnostics: list[Diagnostic], main: Source) -> list[Diagnostic]:
    def place(found: Diagnostic) -> int:
        return found.span.start if found.span and found.span.source == main else -1

    return sorted(diagnostics, key=place)


def _reports(cx: Context, name: str, span: Span, value: Value) -> list[Report]:
    if isinstance(value, Group):
        parts = enumerate(value.items)
        return [report for k, item in parts for report in _reports(cx, f"{name}[{k}]", span, item)]
    axes, positions, element = unnest(value)
    with suppress(Mistake):
        element = as_label(cx, element) if is_text(element) else element
    is_ragged = any(not ir.size_of(index).free.isdisjoint(positions) for index in positions)
    if not isinstance(element, Scalar) or is_ragged:
        return []
    return [Report(name, span, tuple(axes), tuple(positions), element.node, element.dimension)]


def _named_reports(cx: Context) -> dict[str, Report]:
    """The file's names. Which of them depend on an unknown is settled with the data."""
    members: dict[str, list[Report]] = {}
    for path, variable in cx.members.items():
        parts = path.split(".")
        if variable.draws and not any(part.startswith("_") for part in parts):
            whole = Indexed(variable, ()).whole()
            members.setdefault(parts[0].partition("[")[0], []).extend(
                _reports(cx, path, variable.span, whole)
            )
    found = []
    for name, value in cx.scope.names.items():
        exists = cx.conditional.get(value.variable) if isinstance(value, Indexed) else None
        if not name.startswith("_") and not (exists and exists.varies):
            own = _reports(cx, name, cx.scope.spans[name], settled(value))
            found += [*(report._replace(present=exists) for report in own), *members.get(name, ())]
    return {report.name: report for report in found}


def _add_query(cx: Context, reports: dict[str, Report], span: Span, value: Value) -> Value:
    found = _reports(cx, span.source.text.strip(), span, value)
    if not found:
        raise wrong_type(value, "a number, a label or an array of them")
    reports |= {report.name: report._replace(asked=True) for report in found}
    return VOID
