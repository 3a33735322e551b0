"""A sum over rows for every place of a change point, in linear time.

A row that only asks which side of the change point it is on has two values. Each is added at the
case where the answer turns, and running totals from both ends then give every case's sum.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.terms import Mentions, Piece
from ppl.ir import Node


class Turn(NamedTuple):
    """Each iteration of `indices` adds to the element `at`: `before` while that is less than
    `threshold`, and `after` from there on."""

    indices: tuple[Node, ...]
    at: tuple[Node, ...]
    threshold: Node
    before: Node
    after: Node


def turn_of(piece: Piece, read: Node, mentions: Mentions) -> Turn | None:
    """If the piece reads the variable only to compare it with one number that the data fixes."""
    if piece.indices == read.args:
        return None
    nodes = ir.postorder([piece.value], lambda node: node.args if mentions(node) else ())
    tests = {n: found for n in nodes if n.op in ("lt", "le") and (found := _turning(n, read))}
    thresholds = {threshold for threshold, _ in tests.values()}
    if len(thresholds) != 1 or not (threshold := thresholds.pop()).free <= set(piece.indices):
        return None
    before, after = (
        ir.replace(piece.value, {n: ir.const(rises == side) for n, (_, rises) in tests.items()})
        for side in (False, True)
    )
    return (
        None
        if mentions(before) or mentions(after)
        else (Turn(piece.indices, read.args, threshold, before, after))
    )


def _turning(test: Node, read: Node) -> tuple[Node, bool] | None:
    """The least value of `read` at which the test changes, and whether it becomes true there."""
    left, right = test.args
    if left.type is ir.INT:
        gap = ir.linear(ir.sub(right, left))
        sign = gap.pop(read, 0)
        if abs(sign) != 1:
            return None
        rises, other = sign == 1, ir.real(ir.mul(-sign, ir.from_linear(gap)))
    elif ir.real(read) in test.args:
        rises = right is ir.real(read)
        other = left if rises else right
    else:
        return None
    if other.varies:
        return None
    is_past = rises == (test.op == "lt")
    threshold = ir.add(ir.apply("floor", other), 1) if is_past else ir.apply("ceil", other)
    if left.type is ir.REAL:
        # A comparison with NaN is false at every value.
        threshold = ir.select(ir.eq(other, other), threshold, ir.INF if rises else ir.MINUS_INF)
    return threshold, rises


def totals(turns: Sequence[Turn], at: Sequence[Node], low: int, case: Node) -> Node:
    """What the turns add to the element `at`, when it has the value `low + case`."""
    size = ir.size_of(case)
    shape = [*map(ir.size_of, at), ir.add(size, 1)]

    def running(*, upwards: bool) -> Node:
        """Nothing is subtracted, so a row of probability zero spoils only its own cases."""
        updates = []
        for turn in turns:
            first = ir.minimum(ir.maximum(ir.sub(turn.threshold, low), 0), size)
            place = ir.clamp(
                ir.convert(first if upwards else ir.sub(size, first), ir.INT), shape[-1]
            )
            value = ir.real(turn.after if upwards else turn.before)
            updates.append(ir.loop_over(turn.indices, ir.put(value, [*turn.at, place])))
        added = ir.array(ir.REAL, shape, ir.together(updates))
        state, k = ir.fresh_state(), ir.fresh_index(size)
        own = [ir.fresh_index(ir.size_of(position)) for position in at]
        so_far = ir.add(ir.get(ir.view(state, 0, ir.REAL, shape), *own, k), ir.get(added, *own, k))
        update = ir.step(state, ir.loop_over(own, ir.put(so_far, [*own, ir.add(k, 1)])))
        return ir.part(ir.recurrence(state, ir.loop(k, update, ir.UP), [(ir.REAL, shape)]), 0)

    return ir.add(
        ir.get(running(upwards=True), *at, ir.add(case, 1)),
        ir.get(running(upwards=False), *at, ir.sub(size, case)),
    )
