"""Summands that share their loops and keys, and so their classes of rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.terms import Obstacle
from ppl.backend.kernel import Floats
from ppl.ir import Node
from ppl.streaming.summands import Summand
from ppl.streaming.tallies import Classes, Sums, Triangles


class Provided:
    """The arrays that a reduced model reads in place of the table."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def add(self, values: NDArray[Any], type: ir.Type, shape: Sequence[Node] = ()) -> Node:
        key = f"#reduced{len(self.arrays)}"
        self.name(key, values, type)
        return ir.input_(key, type, shape)

    def name(self, key: str, values: NDArray[Any], type: ir.Type) -> None:
        # The least or greatest int of no rows is as far out as a float can say.
        values = values if type is ir.REAL else np.clip(values, -(2**62), 2**62)
        self.arrays[key] = np.array(values, np.float64 if type is ir.REAL else np.int64, order="C")


class Reduced(NamedTuple):
    """Where `guard` holds, each iteration of `loop` adds `value`."""

    loop: Node
    guard: Node
    value: Node


class Family:
    def __init__(self, loops: tuple[Node, ...], keys: Sequence[Node]) -> None:
        self._loops = loops
        self._keys = {
            key: tuple(sorted(key.free - set(loops), key=lambda i: i.attr)) for key in keys
        }
        self.summands: list[Summand] = []
        self.classes: Classes | None = None
        self._tallies: list[Sums | Triangles] = []
        self._shapes: dict[tuple[Node, ...], tuple[int, ...]] = {}
        self.rows_seen = 0

    def wanted(self) -> list[Node]:
        """What `add` needs of a batch: arrays whose last axis goes over the iterations."""
        position, found = ir.enumerated(self._loops)
        wanted = [(inner, key) for key, inner in self._keys.items()]
        for summand in self.summands:
            wanted.append(((), summand.weight))
            wanted += [(family.indices, family.cells) for family in summand.columns]
        return [
            ir.tabulate([*inner, position], ir.real(ir.substitute(node, found)))
            for inner, node in wanted
        ]

    def add(self, values: Iterator[Floats], most_cells: float) -> None:
        keys = [self._take(inner, values) for inner in self._keys.values()]
        parts = [
            (next(values), [self._take(family.indices, values) for family in summand.columns])
            for summand in self.summands
        ]
        counted = np.logical_or.reduce([weights != 0 for weights, _ in parts])
        key_columns = _stacked(keys, len(counted))
        if self.classes is None:
            self.classes = Classes(len(key_columns))
            widths = (sum(map(len, columns)) for _, columns in parts)
            self._tallies = [Triangles(width) if width else Sums() for width in widths]
        codes = self.classes.classify(key_columns, counted)
        self.rows_seen += int(np.count_nonzero(counted))
        if self.cells > most_cells:
            raise Obstacle("too few of its rows are alike")
        for tally, (weights, columns) in zip(self._tallies, parts, strict=True):
            tally.add(self.classes.count, codes, weights, _stacked(columns, len(counted)))

    def _take(self, indices: tuple[Node, ...], values: Iterator[Floats]) -> Floats:
        *shape, rows = (own := next(values)).shape
        self._shapes[indices] = tuple(shape)
        return own.reshape(math.prod(shape), rows)

    @property
    def cells(self) -> int:
        """How many numbers it holds."""
        if self.classes is None:
            return 0
        each = self.classes.keys.shape[1] + sum(tally.cells_a_class for tally in self._tallies)
        return int(self.classes.count * each)

    def reduced(self, provided: Provided) -> Iterator[Reduced]:
        """One for each summand. Classes come in the order of their keys, whatever the rows'."""
        assert self.classes is not None
        keys = self.classes.keys
        order = np.lexsort(keys.T[::-1]) if keys.shape[1] else np.arange(len(keys))
        for summand, tally in zip(self.summands, self._tallies, strict=True):
            classes, columns = tally.rows(order)
            if not np.isfinite(columns).all():
                raise Obstacle("a sum over its rows is not finite")
            index = ir.fresh_index(provided.add(np.array(len(classes)), ir.INT))
            rewrite = ir.Rewriter(lambda _: None, self._by_class(keys[classes].T, index, provided))
            factor = rewrite(summand.factor)
            if summand.columns:
                total = self._sum(summand, columns, index, provided, rewrite)
                value = ir.mul(factor, ir.square(ir.mul(rewrite(summand.scale), total)))
            else:
                weights = provided.add(columns[0], ir.REAL, index.args)
                value = ir.mul(ir.get(weights, index), factor)
            yield Reduced(index, rewrite(summand.guard), value)

    def _by_class(self, columns: Floats, index: Node, provided: Provided) -> dict[Node, Node]:
        found = {}
        for (key, inner), own in zip(
            self._keys.items(), self._cut(self._keys.values(), columns), strict=True
        ):
            if key.type is ir.BOOL and own.size and own.min() == own.max():
                found[key] = ir.TRUE if own.min() else ir.FALSE
                continue
            source = provided.add(own, key.type, [*map(ir.size_of, inner), *index.args])
            cell, extent = ir.get(source, *inner, index), ir.extent(key)
            found[key] = ir.within(cell, extent) if extent else cell
        return found

    def _sum(
        self,
        summand: Summand,
        columns: Floats,
        index: Node,
        provided: Provided,
        rewrite: ir.Rewriter,
    ) -> Node:
        terms, cut = [], self._cut([family.indices for family in summand.columns], columns)
        for family, cells in zip(summand.columns, cut, strict=True):
            source = provided.add(cells, ir.REAL, [*map(ir.size_of, family.indices), *index.args])
            # A coefficient that no row reaches need not be a number.
            product = ir.mul if cells.any(axis=-1).all() else ir.times
            term = product(ir.get(source, *family.indices, index), rewrite(family.node))
            terms.append(ir.sum_over(family.indices, term))
        return ir.total(terms)

    def _cut(self, nests: Iterable[tuple[Node, ...]], columns: Floats) -> Iterator[Floats]:
        start = 0
        for shape in map(self._shapes.__getitem__, nests):
            yield columns[start : start + math.prod(shape)].reshape(*shape, columns.shape[1])
            start += math.prod(shape)


def _stacked(columns: list[Floats], rows: int) -> Floats:
    if len(columns) == 1:
        return columns[0]
    return np.concatenate(columns) if columns else np.empty((0, rows))
