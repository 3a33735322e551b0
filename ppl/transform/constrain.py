"""From unconstrained coordinates to each kind of support, with the log Jacobian of the map."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import Assignment, Axis, Draw, Loop, Support

# The coordinate at these positions, within one iteration of a draw.
Coordinates = Callable[..., Node]


class Constrained(NamedTuple):
    assignments: list[Assignment]
    log_jacobian: Node


def coordinate_shape(draw: Draw) -> list[Node]:
    """How many coordinates one iteration of a draw takes."""
    sizes = [ir.size_of(index) for index in draw.elements]
    match draw.law.support.structure:
        case "simplex" | "zero_sum":
            return [ir.sub(sizes[0], 1)]
        case "correlation":
            return [_triangle(ir.sub(sizes[0], 1))]
        case "covariance":
            return [_triangle(sizes[0])]
    return sizes


def constrain(draw: Draw, u: Coordinates) -> Constrained:
    support = draw.law.support
    if support.structure:
        return _STRUCTURES[support.structure](draw, u)
    value, log_jacobian = bounded(u(*draw.elements), support.low, support.high)
    return Constrained([assigning(draw, value)], ir.sum_over(draw.elements, log_jacobian))


def assigning(draw: Draw, value: Node) -> Assignment:
    return Assignment(
        draw.span, draw.loops, draw.guard, draw.variable, draw.at, draw.elements, value,
        order=draw.order,
    )  # fmt: skip


def in_turn(assignment: Assignment) -> Assignment:
    """The same, one element after another, so that each may read those before it."""
    loops = [Loop(index, index, Axis(ir.size_of(index))) for index in assignment.elements]
    return replace(assignment, loops=(*assignment.loops, *loops), elements=())


def bounded(u: Node, low: Node, high: Node) -> tuple[Node, Node]:
    """A bound that an `if` chose may be finite in one iteration and infinite in another."""
    has_low, has_high = _is_bound(low), _is_bound(high)
    width = ir.sub(high, low)
    between = ir.add(low, ir.mul(width, ir.sigmoid(u)))
    if not ir.is_const(low, 0):
        # The width is rounded, so adding it back can overshoot.
        between = ir.minimum(between, high)
    squeeze = ir.sub(ir.log(width), ir.add(ir.softplus(u), ir.softplus(ir.neg(u))))
    value = ir.select(
        has_low,
        ir.select(has_high, between, ir.add(low, ir.exp(u))),
        ir.select(has_high, ir.sub(high, ir.exp(u)), u),
    )
    one_sided = ir.masked(ir.or_(has_low, has_high), u)
    return value, ir.select(ir.and_(has_low, has_high), squeeze, one_sided)


def _is_bound(bound: Node) -> Node:
    """Data and unknowns are finite, so most bounds need no test."""

    def sources(node: Node) -> Sequence[Node]:
        if node.op == "read":
            return [d.value for d in node.attr.definitions if isinstance(d, Assignment)]
        return node.args if node.type in (ir.REAL, ir.UPDATE) else ()

    for node in ir.postorder([bound], sources):
        values = node.attr if node.op == "constants" else [node.attr] * (node.op == "const")
        has_pole = node.op in ("log", "log1p", "div", "pow", "reduce")
        if has_pole or any(math.isinf(value) for value in values):
            return ir.is_finite(bound)
    return ir.TRUE


def is_unbounded(support: Support) -> bool:
    return support.low is ir.MINUS_INF and support.high is ir.INF


def _triangle(n: Node) -> Node:
    return ir.apply("floordiv", ir.mul(n, ir.add(n, 1)), 2)


def _summing_to_zero(size: Node, u: Coordinates) -> Callable[[Node], Node]:
    """A reflection of the coordinates and a zero. It keeps lengths, so it needs no Jacobian."""
    last, root = ir.sub(size, 1), ir.sqrt(size)
    j = ir.fresh_index(last)
    total = ir.reduce("add", j, u(j))
    shift, rest = ir.div(total, ir.add(size, root)), ir.neg(ir.div(total, root))
    return lambda k: ir.select(ir.lt(k, last), ir.sub(u(ir.clamp(k, last)), shift), rest)


def _zero_sum(draw: Draw, u: Coordinates) -> Constrained:
    (k,) = draw.elements
    return Constrained([assigning(draw, _summing_to_zero(ir.size_of(k), u)(k))], ir.const(0.0))


def _simplex(draw: Draw, u: Coordinates) -> Constrained:
    (k,) = draw.elements
    size = ir.size_of(k)
    z, j = _summing_to_zero(size, u), ir.fresh_index(size)
    normaliser = ir.reduce("logsumexp", j, z(j))
    log_jacobian = ir.sub(ir.mul(0.5, ir.log(size)), ir.mul(size, normaliser))
    return Constrained([assigning(draw, ir.exp(ir.sub(z(k), normaliser)))], log_jacobian)


def _ordered(draw: Draw, u: Coordinates) -> Constrained:
    (k,), support = draw.elements, draw.law.support
    before = draw.variable.read([*draw.at[:-1], ir.clamp(ir.sub(k, 1), ir.size_of(k))])
    first, later = bounded(u(k), support.low, support.high), bounded(u(k), before, support.high)
    value, log_jacobian = (ir.select(ir.eq(k, 0), a, b) for a, b in zip(first, later, strict=True))
    return Constrained([in_turn(assigning(draw, value))], ir.reduce("add", k, log_jacobian))


def _gram(draw: Draw, factor: Callable[[Node, Node], Node]) -> Node:
    """An element of L times its transpose."""
    i, j = draw.elements
    k = ir.fresh_index(ir.size_of(i))
    return ir.reduce("add", k, ir.mul(factor(i, k), factor(j, k)))


def _correlation(draw: Draw, u: Coordinates) -> Constrained:
    """The Cholesky factor from partial correlations, each the tanh of a coordinate."""
    size, (count,) = ir.size_of(draw.elements[0]), coordinate_shape(draw)

    def doubled(i: Node, j: Node) -> Node:
        return ir.mul(2, u(ir.clamp(ir.add(_triangle(ir.sub(i, 1)), j), count)))

    def log_rest(i: Node, j: Node) -> Node:
        y = doubled(i, j)
        return ir.sub(math.log(4), ir.add(ir.softplus(y), ir.softplus(ir.neg(y))))

    def factor(i: Node, j: Node) -> Node:
        k = ir.fresh_index(size)
        left = ir.exp(ir.mul(0.5, ir.reduce("add", k, ir.masked(ir.lt(k, j), log_rest(i, k)))))
        partial = ir.sub(ir.mul(2, ir.sigmoid(doubled(i, j))), 1)
        return ir.masked(ir.le(j, i), ir.mul(ir.select(ir.eq(i, j), 1.0, partial), left))

    i, j = draw.elements
    weighted = ir.mul(ir.mul(0.5, ir.sub(size, j)), log_rest(i, j))
    value = ir.select(ir.eq(i, j), 1.0, _gram(draw, factor))
    return Constrained(
        [assigning(draw, value)], ir.sum_over([i, j], ir.masked(ir.lt(j, i), weighted))
    )


def _covariance(draw: Draw, u: Coordinates) -> Constrained:
    """Each row of the Cholesky factor is scaled by its diagonal, so that units do not matter."""
    size, (count,) = ir.size_of(draw.elements[0]), coordinate_shape(draw)

    def coordinate(i: Node, j: Node) -> Node:
        return u(ir.clamp(ir.add(_triangle(i), j), count))

    def factor(i: Node, j: Node) -> Node:
        relative = ir.select(ir.eq(i, j), 1.0, coordinate(i, j))
        return ir.masked(ir.le(j, i), ir.mul(ir.exp(coordinate(i, i)), relative))

    i = draw.elements[0]
    each = ir.add(math.log(2), ir.mul(ir.add(size, 1), coordinate(i, i)))
    return Constrained([assigning(draw, _gram(draw, factor))], ir.reduce("add", i, each))


_STRUCTURES = {
    "zero_sum": _zero_sum,
    "simplex": _simplex,
    "ordered": _ordered,
    "correlation": _correlation,
    "covariance": _covariance,
}
