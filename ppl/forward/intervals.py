"""Summaries of predicted values, from blocks that hold all the draws of some of them."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ppl.backend.kernel import Floats
from ppl.results.elements import QUANTILES, STATISTICS
from ppl.results.statistics import in_spans, summarise

# Beyond this many draws in all, R-hat and the ESS would take most of the time.
MOST_DIAGNOSED = 2 * 10**7
_MOST_SHARES = 10**7
_TILE, _BATCHES = 64, 20


class Intervals(NamedTuple):
    """One entry an element. `statistics` are over the draws in which it `exists`, a share of all.

    `shares` is (element, category), for a finite value with not too many of those.
    """

    statistics: dict[str, Floats]
    exists: Floats
    shares: Floats | None
    modes: Floats | None


def summarised(
    blocks: Iterable[Floats], chains: int, count: int, categories: int | None, threads: int
) -> Intervals:
    """A block is (draw, element), with NaN where the element does not exist."""
    statistics = {name: np.full(count, np.nan) for name in STATISTICS}
    has_shares = categories is not None and count * categories <= _MOST_SHARES
    shares = np.zeros((count, categories or 0)) if has_shares else None
    found = Intervals(statistics, np.zeros(count), shares, np.zeros(count) if categories else None)
    start = 0
    for block in blocks:
        draws, width = block.shape

        def add(span: range, block: Floats = block, start: int = start) -> None:
            for first in span[::_TILE]:
                last = min(first + _TILE, span.stop)
                rows = np.array(block[:, first:last].T, order="C")
                _add(found, slice(start + first, start + last), rows, categories)

        in_spans(add, width, 8 * _TILE, threads)
        if draws * count <= MOST_DIAGNOSED:
            whole = np.flatnonzero(found.exists[start : start + width] == 1)
            by_chain = block[:, whole].reshape(chains, draws // chains, len(whole))
            for name, values in asdict(summarise(by_chain, threads)).items():
                statistics[name][start + whole] = values
        start += width
    return found


@np.errstate(all="ignore")
def _add(found: Intervals, place: slice, rows: Floats, categories: int | None) -> None:
    """`rows` is (element, draw), and is used up."""
    count, draws = rows.shape
    sizes, ordered = np.full(count, draws), np.sort(rows)
    is_partial = np.isnan(ordered[:, -1]).any()
    if is_partial:
        sizes = np.count_nonzero(rows == rows, axis=1)
    mean = (np.nansum if is_partial else np.sum)(rows, axis=1) / sizes
    rows -= mean[:, None]
    if is_partial:
        np.nan_to_num(rows, copy=False, posinf=np.inf, neginf=-np.inf)
    batches = min(_BATCHES, draws)
    sums = np.add.reduceat(rows, np.arange(batches) * draws // batches, axis=1)
    statistics = found.statistics
    statistics["mean"][place], found.exists[place] = mean, sizes / draws
    statistics["sd"][place] = np.sqrt(np.einsum("ij,ij->i", rows, rows) / (sizes - 1 + mean * 0))
    spread = np.square(sums).sum(axis=1) * batches / np.float64(batches - 1)
    statistics["mcse_mean"][place] = np.sqrt(spread) / sizes
    elements, last = np.arange(count), np.maximum(sizes - 1, 0)
    for name, level in QUANTILES.items():
        below = np.floor(level * last).astype(int)
        low, high = ordered[elements, below], ordered[elements, np.minimum(below + 1, last)]
        between = low + (level * last - below) * (high - low)
        statistics[name][place] = np.where(low == high, low, between)
    if categories and found.modes is not None:
        codes = (ordered + categories * elements[:, None])[ordered == ordered].astype(np.int64)
        shares = (
            np.bincount(codes, minlength=count * categories).reshape(count, -1) / sizes[:, None]
        )
        found.modes[place] = np.where(sizes > 0, shares.argmax(axis=1), np.nan)
        if found.shares is not None:
            found.shares[place] = shares
