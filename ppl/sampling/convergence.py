"""Whether the draws are enough, and whether more would help."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ppl.results.statistics import Statistics, ebfmi, in_spans, summarise
from ppl.sampling.target import Floats, Target

Mask = NDArray[np.bool_]

FIRST_DRAWS = 1000
_FEWEST_THINNED_DRAWS = 20
_LEAST_REQUIRED_ESS = 40
# In a shorter array, every element must reach the effective size that is required.
_LONG_ARRAY = 500
_BLOCK_VALUES = 1 << 21
# Chains whose R-hat is above this have not even found the same region.
FAR_APART = 1.2
LOW_EBFMI = 0.3


@dataclass(frozen=True)
class Assessment:
    """One value an element. `ess` is the smaller of bulk and tail, and infinite for a constant.

    `needed` is the ESS that each element must reach, and `lp` assesses the log density, where that
    is monitored too.
    """

    read_values: Callable[[], Floats]
    statistics: Statistics
    ess: Floats
    required_ess: int
    needed: Floats
    disagreeing: Mask
    overflowing: Mask
    discrete: Mask
    lp: "Assessment | None" = None

    @property
    def values(self) -> Floats:
        """(chain, draw, element), at the rows that are stored."""
        return self.read_values()

    @property
    def troubled(self) -> Mask:
        return self.disagreeing | (self.ess < self.needed)

    @property
    def converged(self) -> bool:
        return not self.troubled.any() and (self.lp is None or self.lp.converged)

    @property
    def least_ess(self) -> float:
        return float(self.ess.min(initial=self.lp.least_ess if self.lp else math.inf))

    @property
    @np.errstate(all="ignore")
    def shortfall(self) -> float:
        """By what factor the effective sizes have to grow."""
        return float((self.needed / self.ess).max(initial=self.lp.shortfall if self.lp else 0.0))

    @property
    def chains_disagree(self) -> bool:
        return bool(self.disagreeing.any() or (self.lp and self.lp.chains_disagree))


def assess(
    target: Target,
    positions: Floats,
    threads: int,
    lp: Floats | None = None,
    *,
    thinned: bool = False,
    relabelled: bool = False,
    streamed: Statistics | None = None,
) -> Assessment:
    """`positions` holds rows, and `lp` is (chain, draw) if it is to be monitored.

    `streamed` statistics are of all draws, of which the rows are then only a few.
    """
    chains, draws = positions.shape[:2]
    required = usual_ess(chains)
    if thinned:
        required = min(max(chains * draws // 10, _LEAST_REQUIRED_ESS), required)
    values = functools.cache(functools.partial(unknowns, target, positions, threads))
    with np.errstate(all="ignore"):
        statistics = streamed or summarise(values(), threads)
        quantiles = np.stack([statistics.q5, statistics.q50, statistics.q95])
        # Interpolation can put any one quantile of whole numbers between two of them.
        discrete = ((quantiles % 1 == 0).sum(axis=0) >= 2) & (target.sweeps is not None)
        # What varies only by rounding is constant by construction, provided that the chains move.
        flat = (statistics.sd <= 1e-14 * np.abs(statistics.mean)) | (statistics.mcse_mean == 0)
        flat &= np.isfinite(statistics.mean)
        ess, rhat = _effective(statistics, discrete, None if streamed else values())
        ess[flat], rhat[flat] = math.inf, 1.0
        needed = _needed(ess, required, target.array_sizes)
        if flat.any() and not (relabelled or (ess < needed).any()):
            coordinates = target.canonical(positions)[..., : target.dimension]
            apart = ~(summarise(coordinates, threads).rhat < FAR_APART)
            # Among a few rows of many coordinates, some are apart by chance.
            ess[flat] = 0.0 if apart.sum() > (len(apart) / 2 if streamed else 0) else math.inf
        disagreeing = rhat > _rhat_limit(ess, needed, chains)
        overflowing = ~np.isfinite(statistics.mean)
        found = Assessment(
            values, statistics, ess, required, needed, disagreeing, overflowing, discrete
        )
        return found if lp is None else replace(found, lp=_assess_lp(lp, required))


def unknowns(target: Target, positions: Floats, threads: int) -> Floats:
    """Many rows go a few at a time, which keeps the target's working memory small."""
    if positions.size <= _BLOCK_VALUES:
        return target.unknowns(positions)
    chains, draws, columns = positions.shape
    values = np.empty((chains, draws, target.unknowns(positions[:1, :1]).shape[-1]))
    length = max(_BLOCK_VALUES // (chains * columns), 1)

    def fill(span: range) -> None:
        for first in span[::length]:
            values[:, first : first + length] = target.unknowns(
                positions[:, first : first + length]
            )

    in_spans(fill, draws, length, threads)
    return values


def usual_ess(chains: int) -> int:
    return 100 * max(chains, 4)


def _effective(
    statistics: Statistics, discrete: Mask, values: Floats | None
) -> tuple[Floats, Floats]:
    """The ESS and the R-hat by which each element is judged."""
    # The tail of a discrete element may be a single value, and as rare as it likes.
    tail = np.where(discrete, math.inf, statistics.ess_tail)
    ess = np.nan_to_num(np.minimum(statistics.ess_bulk, tail), nan=0.0)
    steady = discrete & (statistics.q5 == statistics.q95) & (statistics.sd > 0)
    if not steady.any():
        return ess, statistics.rhat.copy()
    # The share of its other values has only to be as precise as that of a fair coin's heads.
    if values is None:
        # Each of the other values is at least 1 away.
        others = np.minimum(statistics.sd**2 + (statistics.mean - statistics.q50) ** 2, 0.1)
    else:
        others = np.count_nonzero(values != statistics.q50, axis=(0, 1)) / values[..., 0].size
    variance = np.where(steady, 4 * others * (1 - others), 1.0)
    return ess / variance, np.sqrt(1 + (statistics.rhat**2 - 1) * variance)


def _needed(ess: Floats, required: int, array_sizes: Sequence[int]) -> Floats:
    """The least of many estimates is far below their common truth. So the better half of a long
    array must reach the size that is required, and the rest only what chance then gives."""
    needed, end = np.full(len(ess), float(required)), 0
    for size in array_sizes:
        own = slice(end, end := end + size)
        moving = ess[own][np.isfinite(ess[own])]
        if len(moving) >= _LONG_ARRAY:
            needed[own][ess[own] < np.median(moving)] /= 1 + 0.25 * math.log(len(moving) / 100)
    return needed


def _assess_lp(lp: Floats, required: int) -> Assessment:
    # Ranks would tell apart equal densities whose terms were summed in another order.
    grain = 2.0 ** (math.frexp(max(np.abs(lp).max(), 1.0))[1] - 32)
    values, discrete = np.round(lp[..., None] / grain) * grain, np.ones(1, bool)
    statistics, needed = summarise(values), np.full(1, float(required))
    ess, rhat = _effective(statistics, discrete, values)
    overflowing = ~np.isfinite(statistics.mean)
    disagreeing = rhat > _rhat_limit(ess, needed, len(lp))
    ess[(statistics.sd == 0) & ~overflowing] = math.inf
    return Assessment(
        lambda: values, statistics, ess, required, needed, disagreeing, overflowing, discrete
    )


def separate_levels(assessment: Assessment) -> Floats | None:
    """Each chain's mean log density, if they have settled at levels that are clearly apart."""
    found = assessment.lp
    if found is None or not found.disagreeing[0] or found.values.shape[1] < _FEWEST_THINNED_DRAWS:
        return None
    lp = found.values[..., 0]
    early, late = (half.mean(axis=1) for half in np.array_split(lp, 2, axis=1))
    gap = min(np.ptp(early), np.ptp(late))
    with np.errstate(all="ignore"):
        apart = gap > 2 * max(np.sqrt(lp.var(axis=1).mean()), np.abs(late - early).max())
    return np.asarray(lp.mean(axis=1)) if apart else None


def _rhat_limit(ess: Floats, needed: Floats, chains: int) -> Floats:
    """What converged chains exceed, for any of the elements, in about one run of a thousand.

    R-hat squared, less 1, is about `halves / ess` times a chi-squared over its degrees of freedom.
    """
    freedom = 2 * chains - 1
    normal_quantile = math.sqrt(2 * math.log(200 * max(len(ess), 1)))
    ratio = (1 - 2 / (9 * freedom) + normal_quantile * math.sqrt(2 / (9 * freedom))) ** 3
    # R-hat also looks at distances from the median, which mix more slowly than bulk and tails.
    effective = np.maximum(ess / 2.5, needed)
    return np.maximum(np.sqrt(1 + ratio * 2 * chains / effective), 1.01)


def most_divergences(draws: int) -> int:
    """What so many draws, over all chains, can tolerate at best."""
    return draws // 1000


def tolerable_divergences(assessment: Assessment, energy: Floats) -> int:
    """Slow chains seldom reach a place that they cannot enter, so each failure there means more."""
    if energy.shape[1] < 2 or ebfmi(energy).min() < LOW_EBFMI:
        return 0
    return int(min(most_divergences(energy.size), assessment.least_ess / 500))
