"""Which rows of a table agree in some of its columns."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.backend.kernel import Inputs
from ppl.ir import Node
from ppl.transform.compress import Classes

Integers = NDArray[np.int64]
_Codes = tuple[Integers, int]
# A real column with no repeat among so many rows is taken to have too few to matter.
_GLANCE = 300


class AlikeRows:
    """Implements `Classifier`."""

    def __init__(
        self,
        inputs: Inputs,
        provide: Callable[[NDArray[Any]], Node],
        timing: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._inputs, self._provide, self._timing = inputs, provide, timing
        self._known: dict[tuple[tuple[str, ...], Node | None], _Codes] = {}

    def count(self, columns: Sequence[str], rows: Node | None, most: float) -> int | None:
        with self._timing():
            glances = (self._inputs.array(column)[:_GLANCE] for column in columns)
            if any(
                glance.dtype.kind == "f" and len(set(glance.tolist())) > 0.9 * len(glance)
                for glance in glances
            ):
                return None
            for end in range(1, len(columns) + 1):
                if (count := self._codes(tuple(columns[:end]), rows)[1]) > most:
                    return None
        return count if columns else 1

    def classes(self, columns: Sequence[str], rows: Node | None) -> Classes:
        with self._timing():
            codes, count = self._codes(tuple(columns), rows)
            example = np.zeros(count, np.int64)
            example[codes] = self._inputs.array(rows.attr.key) if rows else np.arange(len(codes))
        return Classes(self._provide(codes), self._provide(example))

    def extremes(self, column: str) -> tuple[float, float]:
        with self._timing():
            return self._inputs.extremes(column)

    def _codes(self, columns: tuple[str, ...], rows: Node | None) -> _Codes:
        if (columns, rows) not in self._known:
            if len(columns) == 1:
                values = self._inputs.array(columns[0]).view(np.int64)
                found = numbered(values[self._inputs.array(rows.attr.key)] if rows else values)
            else:
                (first, _), (last, kinds) = (
                    self._codes(columns[:-1], rows),
                    self._codes(columns[-1:], rows),
                )
                found = numbered(first * kinds + last)
            self._known[columns, rows] = found
        return self._known[columns, rows]


def numbered(values: Integers) -> _Codes:
    """Each value's rank among the distinct ones. Small ints need no sorting."""
    if not len(values):
        return values, 0
    if values.min() < 0 or (highest := values.max()) > 8 * len(values):
        order = np.argsort(values)
        ranks = np.empty_like(order)
        ranks[order] = np.cumsum(np.diff(values[order], prepend=values[order[0]]) != 0)
        return ranks, int(ranks[order[-1]]) + 1
    present = np.zeros(highest + 1, bool)
    present[values] = True
    (distinct,), ranks = present.nonzero(), np.empty(highest + 1, np.int64)
    ranks[distinct] = np.arange(len(distinct))
    return ranks[values], len(distinct)
