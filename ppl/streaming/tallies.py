"""What is kept of the rows: their classes, and each class's sums and triangles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.backend.kernel import Floats
from ppl.data.dataset import Integers, Mask
from ppl.native.library import load_library


class Classes:
    """The distinct rows of keys so far, in the order in which they came."""

    def __init__(self, width: int) -> None:
        self.count = 0
        self._known, self._slots = np.empty((0, width)), np.zeros(0, np.int64)

    @property
    def keys(self) -> Floats:
        return self._known[: self.count]

    def classify(self, keys: Floats, wanted: Mask) -> Integers:
        """`keys` is (key, row). A row that is not wanted gets -1."""
        if self.count + len(wanted) > len(self._known):
            earlier, room = self.keys, 1 << (self.count + len(wanted)).bit_length()
            self._known, self._slots = np.empty((room, len(keys))), np.zeros(2 * room, np.int64)
            self.count = 0
            self.classify(np.ascontiguousarray(earlier.T), np.ones(len(earlier), bool))
        codes = np.subtract(wanted, 1, dtype=np.int64)
        known, bits = self._known.view(np.uint64), keys.view(np.uint64)
        self.count = load_library("rows").function("classify")(
            codes, self._slots, len(self._slots), known, self.count, bits, *keys.shape
        )
        return codes


class Sums:
    cells_a_class = 1

    def __init__(self) -> None:
        self.state = np.zeros(0)

    def add(self, count: int, codes: Integers, weights: Floats, columns: Floats) -> None:
        self.state = _with_room(self.state, count)
        self.state[:count] += np.bincount(codes + 1, weights, count + 1)[1:]

    def rows(self, order: Integers) -> tuple[Integers, Floats]:
        """The classes, in this order, that have a weight; and the weight as their one column."""
        kept = order[self.state[order] != 0]
        return kept, self.state[kept][None]


class Triangles:
    def __init__(self, width: int) -> None:
        self._width, self.cells_a_class = width, 1 + width * (2 + width)
        self.state = np.zeros((0, self.cells_a_class))

    def add(self, count: int, codes: Integers, weights: Floats, columns: Floats) -> None:
        self.state = _with_room(self.state, count)
        load_library("rows").function("absorb")(
            self.state, codes, weights, columns, *columns.shape, np.empty(self._width)
        )

    def rows(self, order: Integers) -> tuple[Integers, Floats]:
        """Rows with the same sums of squares and products: each one's class, and their columns."""
        weight, rest = self.state[order, :1], self.state[order, 1:]
        lines = rest.reshape(len(order), 2 + self._width, self._width)
        lines[:, 1] = np.sqrt(weight) * (lines[:, 0] + lines[:, 1])
        kept = lines[:, 1:].any(axis=-1)
        return order[np.nonzero(kept)[0]], lines[:, 1:][kept].T


def _with_room(state: NDArray[Any], count: int) -> NDArray[Any]:
    if count <= len(state):
        return state
    larger = np.zeros((count + count // 4, *state.shape[1:]))
    larger[: len(state)] = state
    return larger
