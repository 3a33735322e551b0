"""Summaries of more draws than fit in memory, which are seen once, a block at a time."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library
from ppl.results.statistics import Floats, Statistics, in_spans

_LOWER_LEVELS = (0, 0.008, 0.02, 0.035, 0.05, 0.065, 0.09, 0.14, 0.25, 0.37, 0.45)
_LEVELS = (*_LOWER_LEVELS, 0.5, *(round(1 - level, 3) for level in _LOWER_LEVELS))
_BLOCK_VALUES = 1 << 23
_TILE_VALUES = 1 << 16
# Over all chains. The first block places the edges, and fewer batches would blur the ESS.
_BLOCK_DRAWS = 32, 1024
_BATCHES = 64


def block_length(chains: int, elements: int) -> int:
    """How many draws of each chain to compute at a time, if each has so many elements."""
    return math.ceil(int(np.clip(_BLOCK_VALUES // max(elements, 1), *_BLOCK_DRAWS)) / chains)


def blocks(chains: int, draws: int, elements: int) -> Iterator[slice]:
    length = block_length(chains, elements)
    return (slice(start, min(start + length, draws)) for start in range(0, draws, length))


class Stream:
    """Takes the draws of all chains in order. The result does not depend on `threads`.

    Without `quantiles` it is several times as fast, and gives neither them nor a tail ESS.
    `levels` are further probabilities at which `quantile` will be asked for.
    """

    def __init__(
        self,
        chains: int,
        elements: int,
        threads: int = 1,
        *,
        quantiles: bool = True,
        levels: Sequence[float] = (),
    ) -> None:
        self._chains, self._elements, self._threads = chains, elements, threads
        self._levels = np.array(sorted({*_LEVELS, *levels}), float)
        batches, ranked = max(_BATCHES // chains // 2 * 2, 8), elements * quantiles
        self._counts = np.array([0, 1])
        self._origins, self._squares = np.zeros((2, elements))
        self._sums = np.zeros((batches, chains, elements))
        self._tails = np.zeros((batches, chains, ranked), np.uint32)
        self._edges, self._below = np.zeros((2, ranked, len(self._levels)))

    @property
    def state(self) -> list[NDArray[Any]]:
        """All that it has learnt. Filling these arrays from another stream's makes it a copy."""
        moments = [self._origins, self._squares, self._sums]
        return [self._counts, *moments, self._tails, self._edges, self._below]

    @property
    def draws(self) -> int:
        """So far, of each chain."""
        return int(self._counts[0])

    @property
    def _batch_length(self) -> int:
        return int(self._counts[1])

    @property
    def undefined(self) -> NDArray[np.bool_]:
        """Which elements were not a number in some draw."""
        return np.isnan(self._squares)

    def add(self, block: Floats) -> None:
        """The next draws (chain, draw, element): `block_length` of them, or more."""
        block = _by_rows(block)
        chains, length, _ = block.shape
        if length and not self.draws:
            self._origins[:] = np.where(np.isfinite(block[0, 0]), block[0, 0], 0.0)
        while self.draws + length > len(self._sums) * self._batch_length:
            self._join_batches()
        batch_of = (self.draws + np.arange(length)) // self._batch_length
        if block.size:
            tile = max(_TILE_VALUES // (chains * length), 64)
            add = functools.partial(self._add_span, block, batch_of, tile)
            in_spans(add, self._elements, 16 * tile, self._threads)
        self._counts[0] += length

    @np.errstate(all="ignore")
    def _join_batches(self) -> None:
        half, used = len(self._sums) // 2, math.ceil(self.draws / self._batch_length)
        for batches in (self._sums, self._tails):
            for k in range(min(half, used)):
                np.add(batches[2 * k], batches[2 * k + 1], out=batches[k])
            batches[half:used] = 0
        self._counts[1] *= 2

    def _add_span(self, block: Floats, batch_of: NDArray[Any], tile: int, span: range) -> None:
        chains, length, width = block.shape
        strides, added = np.array(block.strides) // block.itemsize, chains * length
        rows = np.empty((tile, added))
        for first in span[::tile]:
            count, source = min(tile, span.stop - first), _from(block, first)
            where = (source, strides, chains, length, count, batch_of, width)
            moments = (_from(a, first) for a in (self._origins, self._squares, self._sums))
            _native("add_block")(*where, *moments)
            if self._edges.size:
                own = slice(first, first + count)
                _native("gather", "statistics")(source, strides, chains, length, count, rows)
                self._count(own, rows[:count])
                ends = (self._quantile(own, level) for level in (0.05, 0.95))
                _native("add_tails")(*where, *ends, _from(self._tails, first))

    @np.errstate(all="ignore")
    def _count(self, own: slice, rows: Floats) -> None:
        edges, below, added = self._edges[own], self._below[own], rows.shape[1]
        seen, size = self._chains * self.draws, len(self._levels)
        if not seen:
            rows.sort()
            places = self._levels * (added - 1)
            low, high = rows[:, np.floor(places).astype(int)], rows[:, np.ceil(places).astype(int)]
            edges[:] = low + places % 1 * (high - low)
        elif seen.bit_length() > (seen - added).bit_length() and seen > added:
            # Only each time that the draws have doubled, since every move costs a little accuracy.
            _native("move_edges")(
                edges, below, *edges.shape, self._levels * seen, np.empty(2 * size)
            )
        _native("count_below")(edges, below, *edges.shape, rows, added)

    def _quantile(self, own: slice, level: float) -> Floats:
        edges, below = self._edges[own], self._below[own]
        found = np.empty(len(edges))
        wanted = max(level * below[0, -1], 1e-9)
        _native("read_quantile")(edges, below, *edges.shape, wanted, found)
        return found

    def quantile(self, level: float) -> Floats:
        if not (self._edges.size and self.draws):
            return np.full(self._elements, np.nan)
        return np.where(np.isfinite(self._squares), self._quantile(slice(None), level), np.nan)

    @np.errstate(all="ignore")
    def _offset(self) -> Floats:
        used = self._sums[: math.ceil(self.draws / self._batch_length)]
        return np.asarray(used.sum(axis=(0, 1)) / (self._chains * self.draws))

    def mean(self) -> Floats:
        return self._origins + self._offset()

    @np.errstate(all="ignore")
    def statistics(self) -> Statistics:
        """The bulk ESS and R-hat are those of the values themselves, and not of their ranks."""
        chains, length = self._chains, self._batch_length
        total, half = chains * self.draws, self.draws // length // 2 * length
        offset = self._offset()
        variance = np.maximum(self._squares / total - offset**2, 0.0)
        sd = np.sqrt(variance * total / (total - 1))
        batch_variance, between, tail_time = self._spreads(variance)
        time = np.maximum(batch_variance / length / sd**2, 1 / np.log10(total))
        between /= length**2
        within = np.maximum(variance - between * (1 - 0.5 / chains), 0.0)
        tail_time[(tail_time == 0) | ~np.isfinite(sd)] = np.nan
        return Statistics(
            self._origins + offset,
            sd,
            self.quantile(0.05),
            self.quantile(0.5),
            self.quantile(0.95),
            mcse_mean=np.where(sd == 0, 0.0, sd * np.sqrt(time / total)),
            ess_bulk=total / time,
            ess_tail=total / np.maximum(tail_time, 1 / np.log10(total)),
            rhat=np.sqrt((within + between) / within * (half - 1) / half),
        )

    def _spreads(self, variance: Floats) -> Floats:
        """From the batches that are complete."""
        found = np.full((3, self._elements), np.nan)
        length = self._batch_length
        layout = self._elements, self._chains, self.draws // length, length

        def measure(span: range) -> None:
            series, first = np.empty(layout[1] * layout[2]), span.start
            variances, betweens, times = found[:, first:]
            sums, tails = _from(self._sums, first), _from(self._tails, first)
            _native("batch_spreads")(sums, len(span), *layout, series, variances, betweens)
            if self._tails.size:
                _native("tail_times")(tails, len(span), *layout, series, times)

        if self.draws >= 4:
            found[0] = variance
            in_spans(measure, self._elements, _TILE_VALUES, self._threads)
        return found


def count_categories(block: Floats, low: int, totals: Floats) -> None:
    """Adds the draws (chain, draw, element) of whole numbers to `totals` (element, category)."""
    block = _by_rows(block)
    strides = np.array(block.strides) // block.itemsize
    _native("add_categories")(_from(block, 0), strides, *block.shape, low, totals.shape[1], totals)


def _by_rows(block: Floats) -> Floats:
    """With each draw's elements side by side."""
    is_fit = block.strides[2] == block.itemsize and block.dtype == np.float64
    return block if is_fit else np.ascontiguousarray(block, np.float64)


def _from(array: NDArray[Any], element: int) -> int:
    return array.ctypes.data + element * array.itemsize


@functools.cache
def _native(function: str, library: str = "streaming") -> Callable[..., Any]:
    return load_library(library).function(function)
