"""Variable elimination on tables of log probabilities and of utilities."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.analysis.terms import Obstacle
from ppl.decisions.stages import MAX_TABLE, best_actions
from ppl.sampling.target import Floats

_MAX_WORK = 5e8
_ROUNDING = 1e-13


@dataclass(eq=False)
class Table:
    """One axis for each node of `scope`. Tables add up: those of chances hold logs."""

    scope: tuple[int, ...]
    values: Floats

    def over(self, scope: Sequence[int]) -> Floats:
        """With the axes of a wider scope, ready to broadcast."""
        order = sorted(range(len(self.scope)), key=lambda axis: scope.index(self.scope[axis]))
        added = tuple(axis for axis, node in enumerate(scope) if node not in self.scope)
        return np.expand_dims(self.values.transpose(order), added)

    def narrowed(self, tolerance: float) -> "Table":
        """Without the axes along which it is constant, which would tie nodes together in vain."""
        scope, values = list(self.scope), self.values
        for axis in reversed(range(len(scope))):
            first = values.take([0], axis)
            if ((values == first) | (np.abs(values - first) <= tolerance)).all():
                values = first.squeeze(axis)
                del scope[axis]
        return Table(tuple(scope), values)


class _Pool:
    def __init__(self, tables: Iterable[Table]) -> None:
        self.tables: dict[Table, None] = {}
        self.by_node: dict[int, dict[Table, None]] = defaultdict(dict)
        for table in tables:
            self.add(table)

    def add(self, table: Table) -> None:
        self.tables[table] = None
        for node in table.scope:
            self.by_node[node][table] = None

    def take(self, node: int) -> list[Table]:
        taken = list(self.by_node[node])
        for table in taken:
            del self.tables[table]
            for other in table.scope:
                del self.by_node[other][table]
        return taken


class Elimination:
    """Infinities are part of its arithmetic, so run it with NumPy's warnings off."""

    def __init__(
        self, sizes: Sequence[int], chances: Iterable[Table], utilities: Iterable[Table]
    ) -> None:
        self._sizes, self._work = sizes, 0
        self._chances, self._utilities = _Pool(chances), _Pool(utilities)

    def _neighbours(self, node: int) -> set[int]:
        tables = [*self._chances.by_node[node], *self._utilities.by_node[node]]
        return {other for table in tables for other in table.scope}

    def _sum(self, tables: Sequence[Table], last: Sequence[int]) -> Table:
        """Its scope ends with the nodes `last`."""
        scope = (*sorted({node for t in tables for node in t.scope} - set(last)), *last)
        shape = [self._sizes[node] for node in scope]
        self._work += math.prod(shape) * len(tables)
        if math.prod(shape) > MAX_TABLE or self._work > _MAX_WORK or len(scope) > 60:
            raise Obstacle("the tables of an exact sum would be too large")
        values = np.zeros(shape)
        for table in tables:
            values += table.over(scope)
        return Table(scope, values)

    def _add_utility(self, scope: tuple[int, ...], values: Floats) -> None:
        # Each entry has its own scale, so only equal ones are taken to be the same.
        self._utilities.add(Table(scope, values).narrowed(_ROUNDING * np.abs(values).min()))

    def average_out(self, nodes: Collection[int]) -> None:
        """Each time, the node whose table is smallest."""

        def cost(node: int) -> int:
            return math.prod(self._sizes[other] for other in self._neighbours(node))

        costs = {node: cost(node) for node in nodes}
        queue = sorted((size, node) for node, size in costs.items())
        while queue:
            size, node = heapq.heappop(queue)
            if costs.get(node) != size:
                continue
            del costs[node]
            neighbours = self._neighbours(node)
            self._average_out(node)
            for other in neighbours & costs.keys():
                # A hub's cost stays vast for long, and takes long to count.
                if len(self._chances.by_node[other]) < 200:
                    costs[other] = cost(other)
                    heapq.heappush(queue, (costs[other], other))

    def _average_out(self, node: int) -> None:
        joint = self._sum(self._chances.take(node), [node])
        marginal = np.logaddexp.reduce(joint.values, axis=-1)
        self._chances.add(Table(joint.scope[:-1], marginal).narrowed(_ROUNDING))
        if utilities := self._utilities.take(node):
            # What is impossible gets any distribution, so long as that adds no dependence.
            given = np.nan_to_num(np.exp(joint.values - marginal[..., None]))
            shares = Table(joint.scope, given)
            total = self._sum([*utilities, Table(joint.scope, np.zeros_like(given))], [node])
            weights = shares.over(total.scope)
            expected = np.where(weights > 0, weights * total.values, 0.0).sum(axis=-1)
            self._add_utility(total.scope[:-1], expected)

    def decide(self, node: int) -> Table:
        """The best action, over the nodes that matter to it. All that it affects must be gone."""
        chances = self._sum(self._chances.take(node), [node])
        self._chances.add(
            Table(chances.scope[:-1], chances.values.max(axis=-1)).narrowed(_ROUNDING)
        )
        total = self._sum(self._utilities.take(node), [node])
        self._add_utility(total.scope[:-1], total.values.max(axis=-1))
        return Table(total.scope[:-1], best_actions(total.values).astype(float)).narrowed(0)

    def rest(self, kept: Sequence[int]) -> tuple[Floats, Floats]:
        """The log probability and the expected utility of each case of the `kept` nodes."""
        present = {
            node
            for pool in (self._chances, self._utilities)
            for t in pool.tables
            for node in t.scope
        }
        self.average_out(present - set(kept))
        chances, utilities = (
            self._sum(list(p.tables), kept) for p in (self._chances, self._utilities)
        )
        return chances.values, utilities.values
