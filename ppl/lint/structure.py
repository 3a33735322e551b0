"""The warnings that need no data. Each keeps quiet where the model could mean what it says."""

from collections.abc import Iterator
from dataclasses import replace

from ppl import ir
from ppl.analysis.bounds import Bounds, Range
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.diagnostics import Diagnostic
from ppl.ir import Node
from ppl.ir.model import (
    Assignment,
    Completeness,
    Draw,
    Known,
    Model,
    Observation,
    Requirement,
    Statement,
    Utility,
    Variable,
    expressions,
)
from ppl.lint import rules
from ppl.lint.plausible import Plausible
from ppl.recursion import deep_recursion
from ppl.syntax import ast
from ppl.syntax.names import Names, Symbol

_BROKEN_CONSTRAINT, _FALSE_EVIDENCE = "E0401", "E0409"


@deep_recursion()
def model_warnings(model: Model, names: Names) -> tuple[Diagnostic, ...]:
    """What cannot be run, and what is probably a mistake. `names` are those of the main file."""
    if model.is_open:  # It runs as a program, and has no statements here.
        return ()
    if model.unsupported:  # Its statements may be missing.
        return tuple(replace(found, severity="warning") for found in model.unsupported)
    evidence = [statement for statement in model.statements if _is_evidence(statement)]
    informed = set(reachable(_read_by(evidence), parents))
    improper = {v: _improper(v) for v in model.unknowns if v not in informed and _is_improper(v)}
    idle = [v for v in model.unknowns if v not in informed and v not in improper]
    unused = _unused(model, names, idle, informed if evidence else None)
    return rules.unsilenced([*improper.values(), *unused, *_negative_scales(model, evidence)])


def _is_evidence(statement: Statement) -> bool:
    if isinstance(statement, Requirement):
        return statement.code == _FALSE_EVIDENCE
    return not isinstance(statement, Draw | Assignment | Completeness | Utility | Known)


def _read_by(statements: list[Statement]) -> list[Variable]:
    return variables_read(node for statement in statements for node in expressions(statement))


def _is_improper(variable: Variable) -> bool:
    """A flat prior between two bounds is a uniform one."""
    return any(
        law.improper and (law.support.low is ir.MINUS_INF or law.support.high is ir.INF)
        for law in (draw.law for draw in variable.draws)
    )


def _improper(variable: Variable) -> Diagnostic:
    draw = next(draw for draw in variable.draws if draw.law.improper)
    message = f"`{variable.name}` has an improper prior and no data reaches it"
    hint = "it has no posterior: give it a proper prior, or use it in an observation"
    return rules.warning(rules.IMPROPER, message, draw.span, hint)


def _unused(
    model: Model, names: Names, idle: list[Variable], informed: set[Variable] | None
) -> Iterator[Diagnostic]:
    """A reported unknown is itself a result if the model has no evidence (a Bayesian network), or
    if evidence reaches its parents (a prediction)."""
    if not idle:
        return
    symbols = {name.span: symbol for name, symbol in names.symbols.items()}
    fields = {label.name for label, node in names.labels.items() if isinstance(node, ast.Field)}
    reported = {report.name for report in model.reports}
    asked = set(variables_read(report.element for report in model.reports if report.asked))
    unread_columns = {
        column.name: table.name
        for table in model.schema.tables.values()
        for column in table.columns
        if column.name not in fields
    }
    for variable in idle:
        symbol = names.file.names.get(variable.name) or symbols.get(variable.span)
        if symbol is None or symbol.kind == "decision" or variable in asked or _is_used(symbol):
            continue
        if symbol.name != variable.name and symbol.name in fields:
            continue  # A function's own unknown, read as `call.name`.
        hint = "use it, or remove it"
        if table := unread_columns.get(symbol.name):
            hint = f"to observe the column, write `{table}.{symbol.name} ~ ...`, "
            hint += f"or `row.{symbol.name} ~ ...` in a loop"
        elif variable.name in reported and (
            informed is None or not informed.isdisjoint(reachable([variable], parents))
        ):
            continue
        message = f"nothing uses the unknown `{symbol.name}`"
        yield rules.warning(rules.UNUSED, message, symbol.definitions[0].span, hint)


def _is_used(symbol: Symbol) -> bool:
    own = [statement.span for statement in symbol.definitions]
    return any(
        not any(span.start <= name.span.start < span.end for span in own)
        for name in symbol.mentions
    )


def _negative_scales(model: Model, evidence: list[Statement]) -> Iterator[Diagnostic]:
    """Only where the parameter has the sign of one unknown. A sum may well stay positive."""
    bounds, plausible = Bounds(_support_range), Plausible()
    settled = set(_read_by([s for s in evidence if not isinstance(s, Observation)]))
    for statement in model.statements:
        if not isinstance(statement, Requirement) or statement.code != _BROKEN_CONSTRAINT:
            continue
        test = statement.condition
        while test.op == "reduce":
            test = test.args[1]
        if test.op not in ("lt", "le") or test.args[0].op != "const" or test.args[0].attr != 0:
            continue
        variable = _sign_giver(test.args[1], bounds)
        if (
            variable
            and variable not in settled
            and variable not in variables_read([statement.guard])
        ):
            settled.add(variable)
            if plausible.variable(variable).low >= 0:
                continue  # As with `Normal(100, 0.1)`, they are too far out to matter.
            need = statement.message.partition(", but")[0]
            message = f"the prior of `{variable.name}` allows negative values, but {need}"
            hint = "choose a prior without them, such as `HalfNormal`, or use `Truncated`"
            yield rules.warning(rules.NEGATIVE_SCALE, message, variable.draws[0].span, hint)


def _support_range(node: Node) -> Range | None:
    if node.op != "read" or not node.attr.draws or node.attr.draws != node.attr.definitions:
        return None
    lows = [draw.law.support.low for draw in node.attr.draws]
    return Range(min(low.attr for low in lows)) if all(low.op == "const" for low in lows) else None


def _sign_giver(node: Node, bounds: Bounds) -> Variable | None:
    """The unknown that makes `node` negative, or undefined, whenever it is negative itself."""
    while node.op in ("sqrt", "convert", "mul", "div"):
        signed = [arg for arg in node.args if not bounds.nonnegative(arg)]
        if node.op == "sqrt" or len(node.args) == 1:
            node = node.args[0]
        elif len(signed) == 1:
            node = signed[0]
        else:
            return None
    if _support_range(node) is None:
        return None
    variable: Variable = node.attr
    supports = [draw.law.support for draw in variable.draws]
    # The diagonal of such a matrix is positive.
    signs = (s.low.attr < 0 and s.structure not in ("covariance", "correlation") for s in supports)
    return variable if all(signs) else None
