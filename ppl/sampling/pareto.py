"""Pareto-smoothed importance sampling."""

import math

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library
from ppl.sampling.target import Floats

_SHORTEST_TAIL = 5
# A largest weight that so many draws share is a bound, and no rare event.
_SHARED_BOUND = 10
# Log weights that are closer than this differ only by rounding.
_TIE = 1e-9


def smoothed(log_weights: Floats) -> tuple[Floats, float]:
    """The log weights of independent draws with their upper tail smoothed, and its shape k.

    The weights come back in their order and on their scale: they are not normalised. Weights of
    zero stay so, and do not count as draws. Where no tail is fitted the weights are unchanged, and
    k is minus infinity if they are plainly bounded, or infinity if there are too few to tell or
    one is NaN or infinite.
    """
    result = np.array(log_weights, dtype=np.float64)
    live = np.flatnonzero(result != -math.inf)
    count = len(live)
    length = math.ceil(min(count / 5, 3 * math.sqrt(count)))
    if not count or not np.isfinite(result[live]).all():
        return result, math.inf
    top = result[live].max()
    tie = _TIE + 1e-14 * abs(top)
    if np.count_nonzero(result >= top - tie) >= _SHARED_BOUND:
        return result, -math.inf
    if length < _SHORTEST_TAIL:
        return result, math.inf

    tail = live[np.argpartition(result[live], -length - 1)[-length - 1 :]]
    tail = tail[np.argsort(result[tail], kind="stable")]
    cutoff, tail = result[tail[0]], tail[1:]
    floor = math.exp(cutoff - top)
    # Where the cut-off is one of many equal weights, the tail is what lies above them all.
    tail = tail[result[tail] > cutoff + tie]
    excesses = np.exp(result[tail] - top) - floor
    if len(tail) < _SHORTEST_TAIL:
        # A handful above a plateau are harmless if together they add little to the total.
        harmless = excesses.sum() < np.exp(result - top).sum() / math.sqrt(count)
        return result, -math.inf if harmless else math.inf
    with np.errstate(all="ignore"):
        k, scale = _fit(excesses)
        if not (math.isfinite(k) and scale > 0):
            return result, math.inf
        # Smoothing would give equal draws unequal weights.
        if np.count_nonzero(np.diff(result[tail]) > tie) >= len(tail) // 2:
            depths = -np.log1p(-(np.arange(len(tail)) + 0.5) / len(tail))
            quantiles = scale * (np.expm1(k * depths) / k if k else depths)
            result[tail] = top + np.minimum(np.log(floor + quantiles), 0.0)
    return result, k


def resample(log_weights: Floats, count: int, random: np.random.Generator) -> NDArray[np.intp]:
    """Systematic, so repeats stay side by side, where the effective sample size sees them."""
    totals = np.cumsum(np.exp(log_weights - log_weights.max()))
    chosen = np.searchsorted(totals, (np.arange(count) + random.random()) * totals[-1] / count)
    return np.asarray(np.minimum(chosen, len(totals) - 1))


def trustworthy(k: float, draws: int) -> bool:
    """Whether estimates from so many smoothed weights can be relied on."""
    return draws > 1 and k < min(1 - 1 / math.log10(draws), 0.7)


def _fit(excesses: Floats) -> tuple[float, float]:
    """The shape and scale of a generalised Pareto. `excesses` ascend."""
    found = np.empty(2)
    load_library("loo").function("fit")(excesses[::-1].copy(), len(excesses), found)
    return float(found[0]), float(found[1])
