"""Data bound to a model's declarations, and where each cell came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic
from ppl.ir.schema import starts_key

Array: TypeAlias = NDArray[Any]
Integers: TypeAlias = NDArray[np.int64]
Reals: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Stacked:
    """Spells the `rows` of several batches, which are counted through from the first."""

    places: Sequence[Place]
    starts: Sequence[int]
    rows: range | Integers

    @staticmethod
    def of(places: Sequence[Place], heights: Sequence[int]) -> Stacked:
        starts = list(accumulate(heights, initial=0))
        return Stacked(places, starts, range(starts[-1]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> str:
        row = int(self.rows[position])
        batch = bisect_right(self.starts, row) - 1
        return self.places[batch].at((row - self.starts[batch],))


Names: TypeAlias = Sequence[str] | range | Integers | Stacked


@dataclass(frozen=True)
class Place:
    """Spells the places of an array's cells. A part is fixed text, or the names along an axis.

    `orders` gives, for each axis that was rearranged, the position that each element had as given.
    """

    parts: tuple[str | Names, ...]
    orders: tuple[Integers | None, ...] = ()

    def at(self, index: Sequence[int]) -> str:
        given = list(index)
        for axis, order in enumerate(self.orders):
            if order is not None:
                given[axis] = int(order[given[axis]])
        steps = iter(given)
        return "".join(p if isinstance(p, str) else str(p[next(steps)]) for p in self.parts)

    def at_flat(self, position: int) -> str:
        shape = [len(part) for part in self.parts if not isinstance(part, str)]
        return self.at([int(i) for i in np.unravel_index(position, shape)] if shape else [])


@dataclass(frozen=True)
class Dataset:
    """`arrays` is keyed as `ppl.ir.schema` says. Reals are float64, and all else is int64."""

    arrays: dict[str, Array] = field(default_factory=dict)
    labels: dict[str, Sequence[str] | range] = field(default_factory=dict)
    warnings: tuple[Diagnostic, ...] = ()
    paths: tuple[Path, ...] = ()
    cell_places: dict[str, Place] = field(default_factory=dict, repr=False)
    row_places: dict[str, Place] = field(default_factory=dict, repr=False)

    def locate(self, key: str, index: tuple[int, ...]) -> str:
        """The place of `arrays[key][index]`, such as `data.csv, row 3, column floor`."""
        place = self.cell_places[key]
        starts = self.arrays.get(starts_key(key))
        if starts is None:
            return place.at(index)
        return place.at_flat(int(np.searchsorted(starts, index[0], side="right")) - 1)

    def locate_row(self, table: str, row: int) -> str:
        return self.row_places[table].at((row,))
