"""`decide` and `utility`. Until a policy is found, a decision is a draw with equal chances."""

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.check.access import dimension_axis
from ppl.check.context import Context
from ppl.check.shapes import as_label, is_text
from ppl.check.values import VOID, Indexed, Mistake, Scalar, Value, number, unnest, wrong_type
from ppl.ir.model import (
    DECIDE,
    DRAW_NUMBER,
    SEED,
    Draw,
    Known,
    Law,
    Loop,
    Support,
    Utility,
    Variable,
    expressions,
    is_evidence,
)
from ppl.syntax import ast


def run_utility(cx: Context, statement: ast.Utility) -> None:
    if cx.next_key or cx.statistics is not None:
        raise Mistake("E0212", "`utility` cannot stand in a distribution's `draw` or in a `check`")
    _, positions, term = unnest(cx.evaluate(statement.value))
    total = ir.sum_over(positions, ir.real(number(term, statement.value.span)))
    cx.statements.append(Utility(cx.user_span(), cx.loops, cx.guard, total))


def run_decide(cx: Context, statement: ast.Decide) -> None:
    size, dimension = dimension_axis(cx.evaluate(statement.choices), statement.choices)
    for written in statement.given:
        _learn(cx, written)
    span = cx.user_span()
    cx.require(ir.lt(0, size), "E0401", "a decision needs at least one choice")
    variable = Variable(
        cx.frame.label + statement.name.name, statement.name.span, ir.INT, (), dimension
    )
    key = ir.combine("mix", [SEED, DRAW_NUMBER, ir.const(next(cx.site_numbers))], 0)
    at_random = ir.clamp(ir.convert(ir.mul(ir.random("uniform", key), size), ir.INT), size)
    support = Support(ir.INT, ir.ZERO, ir.sub(size, 1), dimension=dimension)
    law = Law(DECIDE, support, ir.neg(ir.log(size)), lambda: at_random)
    draw = Draw(span, (), cx.guard, variable, (), (), law)
    cx.statements.append(draw)
    cx.define(statement.name, Indexed(variable, ()).whole())
    cx.postponed.append((span, lambda: _test_consequences(cx, draw)))


def _learn(cx: Context, written: ast.Expr) -> None:
    axes, positions, element = unnest(cx.evaluate(written))
    element = as_label(cx, element, written.span) if is_text(element) else element
    if not isinstance(element, Scalar) or any(axis.size.varies for axis in axes):
        raise wrong_type(element, "a number, a label or an array of them", written.span)
    if not element.node.varies:
        return  # Every decision knows the data.
    if element.node.type is ir.REAL:
        hint = "compare it with a threshold, or put it in bands with `floor`"
        message = "a decision can be given only labels, booleans and whole numbers"
        raise Mistake("E0231", message, hint, written.span)
    loops = tuple(Loop(index, index, axis) for axis, index in zip(axes, positions, strict=True))
    cx.statements.append(Known(written.span, loops, cx.guard, element.node, element.dimension))


def _test_consequences(cx: Context, decision: Draw) -> Value:
    if not cx.diagnostics and not any(isinstance(s, Utility) for s in cx.statements):
        hint = "say what each outcome is worth with `utility`"
        raise Mistake("E0232", "the model has a decision, but nothing to choose by", hint)
    later = (s for s in cx.statements if s.order > decision.order and is_evidence(s))
    for statement in later:
        if decision.variable in reachable(variables_read(expressions(statement)), parents):
            message = (
                f"this evidence depends on `{decision.variable.name}`, which is not yet decided"
            )
            hint = "what a later decision will know goes after its `given`; "
            hint += "a choice already made is data, or a `let`"
            raise Mistake("E0230", message, hint, statement.span)
    return VOID
