"""Each arm's metrics as distinct values and their counts.

Past a limit, values that differ only in their last bits share a cell, which keeps their mean and
variance exactly. So a tally's size is bounded, and units can still be added and taken out.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ppl.data.dataset import Integers, Reals
from ppl.data.labels import likeness
from ppl.data.problems import Code, quoted, refusal
from ppl.diagnostics import Diagnostic, PplError
from ppl.experiment.layout import Layout
from ppl.native.library import load_library

CELL_WIDTH = 8
MOST_ARMS = 200
_MOST_CELLS = 1 << 12
_MOST_FINE_CELLS = 1 << 17
_NO_POINTS = np.empty(0)


@functools.cache
def _counter() -> Callable[..., Any]:
    return load_library("bootstrap").function("count_cells")


@dataclass
class Tally:
    """`cells` are as in `ppl.runtime.bootstrap`, and ignore the last `dropped_bits` of a value."""

    fine: bool = False
    dropped_bits: int = 0
    cells: Reals = field(default_factory=lambda: np.empty((0, CELL_WIDTH)))

    def add(self, xs: Reals, ys: Reals, weight: float = 1.0) -> None:
        """A point with NaN is passed over. A weight of -1 takes out points added earlier."""
        most = min(_MOST_FINE_CELLS if self.fine else _MOST_CELLS, len(self.cells) + len(xs))
        size = 2 << most.bit_length()
        while True:
            cells, slots = np.zeros((most + 1, CELL_WIDTH)), np.zeros(size, np.uint32)
            mask = 2**64 - (1 << self.dropped_bits)
            used = _counter()(
                cells, most, slots, size, mask, self.cells, len(self.cells), xs, ys, len(xs), weight
            )
            if used >= 0:
                break
            self.dropped_bits += 2
        self.cells = cells[:used][cells[:used, 2] > 0]

    def merge(self, other: "Tally") -> None:
        self.dropped_bits = max(self.dropped_bits, other.dropped_bits)
        self.cells = np.concatenate([self.cells, other.cells])
        self.add(_NO_POINTS, _NO_POINTS)

    def distribution(self) -> tuple[Reals, Reals, Reals]:
        """The cells in order: counts, mean points (cell, 2), and covariances (cell, 2, 2)."""
        cells = self.cells[np.lexsort((self.cells[:, 1], self.cells[:, 0]))]
        counts = cells[:, 2]
        offsets = cells[:, 3:5] / counts[:, None]
        squares = (cells[:, [5, 6, 6, 7]] / counts[:, None]).reshape(-1, 2, 2)
        return counts, cells[:, :2] + offsets, squares - offsets[:, :, None] * offsets[:, None, :]


@dataclass
class Arm:
    """`tallies` has one for each of the layout's series."""

    units: int
    tallies: list[Tally]


class Tallies:
    """`arms` are numbered in the order in which they were met."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.arms: dict[str, Arm] = {}

    def number(self, label: str, place: str | None = None) -> int:
        if label not in self.arms:
            self._refuse_doubtful(label, place)
            self.arms[label] = Arm(0, [Tally(series.fine) for series in self.layout.series])
        return list(self.arms).index(label)

    def _refuse_doubtful(self, label: str, place: str | None) -> None:
        if len(self.arms) == MOST_ARMS:
            message = f"{quoted(self.layout.arm)} has over {MOST_ARMS} different labels"
            raise PplError(Diagnostic("E0761", message, hint="is it the column of the arms?"))
        *known, new = likeness(pl.Series([*self.arms, label]))
        if new in known:
            other = list(self.arms)[known.index(new)]
            message = f"{quoted(label)} and {quoted(other)} could be one arm, or two"
            raise refusal(Code.LOOKALIKE_LABELS, message, place, "spell each arm in one way")

    def add(self, arms: Integers, rows: Reals, weight: int = 1) -> None:
        """`rows` is (unit, column). A unit whose arm's number is negative is passed over."""
        for number, arm in enumerate(self.arms.values()):
            own = rows.compress(arms == number, axis=0)
            if not len(own):
                continue
            arm.units += weight * len(own)
            columns = dict(zip(self.layout.columns, _transposed(own), strict=True))
            zeros = np.zeros(len(own))
            for series, tally in zip(self.layout.series, arm.tallies, strict=True):
                below = columns[series.denominator] if series.denominator else zeros
                tally.add(columns[series.column], below, weight)

    def merge(self, other: "Tallies") -> None:
        for label, arm in other.arms.items():
            self.number(label)
            self.arms[label].units += arm.units
            for own, added in zip(self.arms[label].tallies, arm.tallies, strict=True):
                own.merge(added)


def _transposed(rows: Reals) -> Reals:
    """In bands that stay in the processor's cache."""
    columns, band = np.empty(rows.shape[::-1]), max(16, (1 << 15) // rows.shape[1])
    for start in range(0, len(rows), band):
        columns[:, start : start + band] = rows[start : start + band].T
    return columns
