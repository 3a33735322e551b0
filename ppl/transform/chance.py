"""Random choices as pure functions of a key."""

import itertools
from collections.abc import Sequence

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import DRAW_NUMBER, SEED

# Up to this many running totals are kept in registers.
_WRITTEN_OUT = 32


class Keys:
    """Gives each place that needs chance a stream of its own. The model's statements count their
    streams up from 0, so these count down."""

    def __init__(self) -> None:
        self._streams = itertools.count(-2, -1)

    def stream(self) -> Node:
        return key_at(SEED, [DRAW_NUMBER, ir.const(next(self._streams))])


def key_at(key: Node, positions: Sequence[Node | int]) -> Node:
    return ir.combine("mix", [key, *map(ir.as_node, positions)], 0)


def uniform(key: Node) -> Node:
    """Strictly between 0 and 1."""
    return ir.mul(ir.add(ir.apply("mod", key_at(key, [0]), 2**52), 0.5), 2.0**-52)


def pick_by_weight(index: Node, weight: Node, key: Node) -> Node:
    """A value of the index, with probability in proportion to its weight."""
    size = ir.size_of(index)
    weights = ir.tabulate([index], weight)
    if size.op == "const" and 0 < size.attr <= _WRITTEN_OUT:
        *ends, total = _running_totals([ir.get(weights, ir.const(k)) for k in range(size.attr)])
        level = ir.mul(uniform(key), total)
        passed = [ir.convert(ir.lt(end, level), ir.INT) for end in ends]
        return ir.within(_running_totals(passed or [ir.ZERO])[-1], size)
    totals = ir.running_totals(weights)
    level = ir.mul(uniform(key), ir.get(totals, size))
    return ir.clamp(ir.reduce("add", index, ir.lt(ir.get(totals, ir.add(index, 1)), level)), size)


def _running_totals(values: list[Node]) -> list[Node]:
    """By halves, so that few additions wait for each other."""
    if len(values) == 1:
        return values
    middle = len(values) // 2
    left, right = _running_totals(values[:middle]), _running_totals(values[middle:])
    return [*left, *(ir.add(left[-1], total) for total in right)]


def pick(index: Node, log_weight: Node, key: Node) -> Node:
    if ir.is_const(ir.size_of(index), 2):
        first, second = (ir.substitute(log_weight, {index: ir.const(k)}) for k in (0, 1))
        return ir.convert(ir.lt(uniform(key), ir.sigmoid(ir.sub(second, first))), ir.INT)
    logs = ir.get(ir.tabulate([index], log_weight), index)
    return pick_by_weight(index, ir.exp(ir.sub(logs, ir.reduce("max", index, logs))), key)


def probability(index: Node, log_weight: Node) -> Node:
    """That `pick` gives this value of the index."""
    if ir.is_const(ir.size_of(index), 2):
        first, second = (ir.substitute(log_weight, {index: ir.const(k)}) for k in (0, 1))
        gap = ir.sub(second, first)
        return ir.sigmoid(ir.select(ir.eq(index, 1), gap, ir.neg(gap)))
    return ir.exp(ir.sub(log_weight, ir.reduce("logsumexp", index, log_weight)))
