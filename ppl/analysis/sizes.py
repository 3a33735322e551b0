"""Rough sizes and costs. They steer choices that affect the speed, never the answer."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ppl import ir
from ppl.ir import Node
from ppl.ir.primitives import LIBRARY_CALL_COST, PRIMITIVES

_RAGGED_GUESS, _UNKNOWN_GUESS = 4, 1000
_GATHER_COST = 4


class Sizes:
    """`known` are the values of the data's int scalars."""

    def __init__(self, known: Mapping[str, int]) -> None:
        self._known = known
        self._assumed: dict[Node, float] = {}
        self._prices: dict[Node, float] = {}

    def assume(self, size: Node, value: float) -> None:
        self._assumed[size] = value

    def price(self, plan: Node, cost: float) -> None:
        """What each call of a solver that follows this plan costs."""
        self._prices[plan] = cost

    def of(self, size: Node) -> float:
        if size in self._assumed:
            return self._assumed[size]
        if size.free:
            return self._of_ragged(size)
        if size.op == "const":
            return max(float(size.attr), 1.0)
        if size.op == "input":
            return max(self._known.get(size.attr.key, _UNKNOWN_GUESS), 1)
        if size.op in PRIMITIVES and (fold := PRIMITIVES[size.op].fold):
            with suppress(ArithmeticError, TypeError):
                parts = [arg.attr if arg.op == "const" else self.of(arg) for arg in size.args]
                return max(float(fold(*parts)), 1.0)
        return _UNKNOWN_GUESS

    def _of_ragged(self, size: Node) -> float:
        source = size.args[0].args[0] if size.op == "sub" and size.args[0].op == "get" else size
        if source.op == "group":
            return max(self.elements(source.args[0].shape) / self.of(source.args[1]), 1.0)
        return _RAGGED_GUESS

    def elements(self, shape: Iterable[Node]) -> float:
        return math.prod(map(self.of, shape))

    def iterations(self, ranged: Iterable[Node]) -> float:
        """Of a nest of indices, or of other ints whose range is known."""
        return self.elements(node.args[-1] for node in ranged if node.op != "state")

    def work(self, roots: Iterable[Node]) -> tuple[float, float]:
        """Scalar instructions that are run once, and those that are run at each call."""
        totals = [0.0, 0.0]
        for node in ir.postorder(roots):
            totals[node.varies] += self.cost(node)
        return totals[False], totals[True]

    def cost(self, node: Node) -> float:
        """Of one node, at all the turns of its loops."""
        cost: float = own_cost(node)
        if pairs := pairs_gathered(node):
            cost = _GATHER_COST * self.of(pairs) + self.elements(node.shape)
        elif node.op == "solver" and node.args[2] in self._prices:
            cost = self._prices[node.args[2]] + self.elements(node.shape)
        elif node.op in ("routine", "solver"):
            cost = self.elements(node.shape) * self.of(node.shape[0]) ** (node.op == "routine")
        return cost * self.iterations(node.free)


def pairs_gathered(node: Node) -> Node | None:
    """How many values a sum by key adds up, if `node` is one."""
    is_gather = node.op == "solver" and node.attr == ("sparse", "gather")
    return node.args[2].args[4] if is_gather else None


def own_cost(node: Node) -> int:
    if node.op in PRIMITIVES:
        return PRIMITIVES[node.op].cost
    if node.op in ("special", "random"):
        return LIBRARY_CALL_COST
    return int(node.op not in ("within", "frozen", "index", "threshold"))
