"""Rows that are too many to store: each block is recorded, and a few evenly spaced rows stay."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.sampling.target import Floats, Recording


class Spill:
    """The chains write their next draws to `block`. One draw in `stride` is kept as a row."""

    def __init__(self, recording: Recording, shape: tuple[int, int, int], expected: int) -> None:
        """`shape` is (chain, row, column) of the room for rows, which `expected` draws fill."""
        chains, capacity, columns = shape
        self.recording = recording
        self.block = np.zeros((chains, recording.block_length, columns))
        self._rows = np.empty(shape)
        self._counts = np.array([0, math.ceil(expected / capacity)])

    @property
    def drawn(self) -> int:
        return int(self._counts[0])

    @property
    def stride(self) -> int:
        return int(self._counts[1])

    @property
    def rows(self) -> Floats:
        return self._rows[:, : self.drawn // self.stride]

    def take(self, length: int) -> None:
        """Records the first draws of the block."""
        self.recording.add(self.block[:, :length])
        for place in range(length):
            if self.drawn + 1 == self.stride * (self._rows.shape[1] + 1):
                for row in range(self._rows.shape[1] // 2):
                    self._rows[:, row] = self._rows[:, 2 * row + 1]
                self._counts[1] *= 2
            self._counts[0] += 1
            if self.drawn % self.stride == 0:
                self.rows[:, -1] = self.block[:, place]

    def state(self) -> Iterator[NDArray[Any]]:
        yield self._counts
        yield self.rows
        yield self.block
        yield from self.recording.state()
