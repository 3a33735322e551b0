"""`param`: a value that training sets. It is a function of numbers that may be anything."""

from ppl import ir
from ppl.check import supports
from ppl.check.calls import annotation_support
from ppl.check.context import Context
from ppl.check.values import (
    Array,
    Mistake,
    Scalar,
    Value,
    element_at,
    nest,
    nodes_of,
    number,
)
from ppl.ir import Node
from ppl.ir.model import Report, Support, Variable
from ppl.ir.procedures import Parameter
from ppl.syntax import ast


def declare(cx: Context, statement: ast.ParamDecl) -> Value:
    support = annotation_support(cx, statement.type)
    has_bounds = support.low.varies or support.high.varies
    if support.type is not ir.REAL or support.structure not in (None, "simplex") or has_bounds:
        hint = "the types are real, positive, unit, interval(a, b), simplex(Dim) and their arrays"
        raise Mistake("E0222", "a `param` cannot be of this type", hint, statement.type.span)
    name = statement.name
    variable = Variable(cx.frame.label + name.name, statement.span, ir.REAL, support.axes)
    at = [ir.fresh_index(size) for size in variable.shape]
    element = _constrained(variable, at, support)
    initial = _initial(cx, statement.initial, at, support) if statement.initial else None
    report = Report(variable.name, name.span, support.axes, tuple(at), element, None)
    cx.parameters.append(Parameter(variable, initial, report))
    return nest(support.axes, at, Scalar(element))


def _constrained(variable: Variable, at: list[Node], support: Support) -> Node:
    free, low, high = variable.read(at), support.low, support.high
    if support.structure:
        k = ir.fresh_index(variable.shape[-1])
        return ir.exp(ir.sub(free, ir.reduce("logsumexp", k, variable.read([*at[:-1], k]))))
    if low is ir.MINUS_INF:
        return free if high is ir.INF else ir.sub(high, ir.exp(free))
    return ir.add(
        low, ir.exp(free) if high is ir.INF else ir.mul(ir.sub(high, low), ir.sigmoid(free))
    )


def _initial(cx: Context, written: ast.Expr, at: list[Node], support: Support) -> Node:
    """One number stands for all the elements."""
    value = cx.evaluate(written)
    if any(node.varies for node in nodes_of(value)):
        raise Mistake("E0222", "a `param` must start at a fixed value", span=written.span)
    if not isinstance(value, Array):
        value = nest(support.axes, at, value)
    with cx.at(written.span):
        value = supports.conform(cx, value, support._replace(structure=None))[0]
    given, low, high = number(element_at(value, at)), support.low, support.high
    above = ir.ZERO if low is ir.MINUS_INF else ir.log(ir.sub(given, low))
    below = ir.ZERO if high is ir.INF else ir.log(ir.sub(high, given))
    if low is ir.MINUS_INF:
        return ir.tabulate(at, given if high is ir.INF else below)
    return ir.tabulate(at, ir.sub(above, below))
