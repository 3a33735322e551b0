"""Summaries and convergence statistics of draws."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library

Floats = NDArray[np.float64]

# A chunk of elements stays in the processor's cache between sorting and summing.
_CHUNK_VALUES = 1 << 16


@dataclass(frozen=True)
class Statistics:
    """One value an element, NaN where it is undefined.

    `rhat` is infinite, or nearly, for chains that each stay at a value of their own.
    """

    mean: Floats
    sd: Floats
    q5: Floats
    q50: Floats
    q95: Floats
    mcse_mean: Floats
    ess_bulk: Floats
    ess_tail: Floats
    rhat: Floats

    def __getitem__(self, elements: "slice | NDArray[np.intp]") -> "Statistics":
        return Statistics(*(values[elements] for values in vars(self).values()))

    @staticmethod
    def joined(parts: Sequence["Statistics"]) -> "Statistics":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Statistics(*map(np.concatenate, columns))


def summarise(draws: Floats, threads: int = 1) -> Statistics:
    """`draws` is (chain, draw, element), and may be any view: it is not copied whole."""
    draws = np.require(draws, np.float64, "A")
    chains, length, elements = draws.shape
    table = np.full((elements, len(fields(Statistics))), np.nan)
    if draws.size == 0:
        return Statistics(*table.T)
    library = load_library("statistics")
    gather, summarise_rows = library.function("gather"), library.function("summarise")
    total = chains * length
    scores = _normal_scores(chains * (length - length % 2))
    strides = np.array(draws.strides) // draws.itemsize
    width = max(1, _CHUNK_VALUES // total)

    def summarise_span(span: range) -> None:
        buffer = np.empty((min(width, len(span)), total))
        scratch, spare_order = np.empty(2 * total), np.empty(total, np.int64)
        for first in span[::width]:
            count = min(width, span.stop - first)
            rows, out = buffer[:count], table[first : first + count]
            gather(draws[:, :, first:].ctypes.data, strides, chains, length, count, rows)
            orders = np.argsort(rows)
            summarise_rows(rows, orders, count, chains, length, scores, scratch, spare_order, out)

    in_spans(summarise_span, elements, 8 * width, threads)
    return Statistics(*table.T)


def in_spans(work: Callable[[range], None], count: int, length: int, threads: int) -> None:
    """Shares out `range(count)` among threads, in spans of `length`."""
    if threads > 1 and count > length:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, (range(count)[i : i + length] for i in range(0, count, length))))
    else:
        work(range(count))


def ebfmi(energy: Floats) -> Floats:
    """For each chain of (chain, draw): how far a fresh momentum moves the energy, by its spread."""
    with np.errstate(all="ignore"):
        # Brought below 1 by a power of two, so that no sum or square overflows.
        energy = np.ldexp(energy, -np.frexp(np.abs(energy).max(axis=-1, keepdims=True))[1])
        steps = np.square(np.diff(energy)).sum(axis=-1)
        spread = np.square(energy - energy.mean(axis=-1, keepdims=True)).sum(axis=-1)
        return np.asarray(steps / spread)


@functools.lru_cache(maxsize=2)
def _normal_scores(count: int) -> Floats:
    scores = np.empty(2 * count)
    load_library("statistics").function("normal_scores")(count, scores)
    return scores
