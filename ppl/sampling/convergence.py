"""Whether the draws are enough, and whether more would help."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.results.statistics import Statistics, ebfmi, summarise
from ppl.sampling.target import Floats, Target

Mask = NDArray[np.bool_]

FIRST_DRAWS = 1000
MAX_DRAWS = 32_000
MAX_BYTES = 2 << 30
# With sweeps. A report of the state takes as much again.
MAX_SWEPT_BYTES = 300_000_000
_FEWEST_THINNED_DRAWS = 20
_LEAST_REQUIRED_ESS = 40
# Chains whose R-hat is above this have not even found the same region.
FAR_APART = 1.2
LOW_EBFMI = 0.3


@dataclass(frozen=True)
class Assessment:
    """One value an element. `ess` is the smaller of bulk and tail, and infinite for a constant.

    `lp` assesses the log density, where that is monitored too.
    """

    values: Floats
    statistics: Statistics
    ess: Floats
    required_ess: int
    disagreeing: Mask
    overflowing: Mask
    discrete: Mask
    lp: "Assessment | None" = None

    @property
    def troubled(self) -> Mask:
        return self.disagreeing | (self.ess < self.required_ess)

    @property
    def converged(self) -> bool:
        return not self.troubled.any() and (self.lp is None or self.lp.converged)

    @property
    def least_ess(self) -> float:
        return float(self.ess.min(initial=self.lp.least_ess if self.lp else math.inf))

    @property
    def chains_disagree(self) -> bool:
        return bool(self.disagreeing.any() or (self.lp and self.lp.chains_disagree))


class Length(NamedTuple):
    """Of each chain, after warm-up."""

    draws: int
    thinning: int = 1

    @property
    def iterations(self) -> int:
        return self.draws * self.thinning


def assess(
    target: Target,
    positions: Floats,
    threads: int,
    lp: Floats | None = None,
    *,
    thinned: bool = False,
    relabelled: bool = False,
) -> Assessment:
    """`positions` holds rows, and `lp` is (chain, draw) if it is to be monitored."""
    chains, draws = positions.shape[:2]
    required = usual_ess(chains)
    if thinned:
        required = min(max(chains * draws // 10, _LEAST_REQUIRED_ESS), required)
    values = target.unknowns(positions)
    with np.errstate(all="ignore"):
        statistics = summarise(values, threads)
        quantiles = np.stack([statistics.q5, statistics.q50, statistics.q95])
        # Interpolation can put any one quantile of whole numbers between two of them.
        discrete = ((quantiles % 1 == 0).sum(axis=0) >= 2) & (target.sweeps is not None)
        found = _assess_values(values, statistics, required, discrete)
        if lp is not None:
            found = replace(found, lp=_assess_lp(lp, required))
        # What varies only by rounding is constant by construction, provided that the chains move.
        flat = ~found.overflowing & (statistics.sd <= 1e-14 * np.abs(statistics.mean))
    if flat.any():
        coordinates = positions[..., : target.dimension]
        others_fail = (found.ess[~flat] < required).any()
        if others_fail or relabelled or (summarise(coordinates, threads).rhat < FAR_APART).all():
            found.ess[flat], found.disagreeing[flat] = math.inf, False
        else:
            found.ess[flat] = 0.0
    return found


def usual_ess(chains: int) -> int:
    return 100 * max(chains, 4)


def _assess_values(
    values: Floats, statistics: Statistics, required: int, discrete: Mask
) -> Assessment:
    # The tail of a discrete element may be a single value, and as rare as it likes.
    tail = np.where(discrete, math.inf, statistics.ess_tail)
    ess, rhat = np.nan_to_num(np.minimum(statistics.ess_bulk, tail), nan=0.0), statistics.rhat
    steady = discrete & (statistics.q5 == statistics.q95) & (statistics.sd > 0)
    if steady.any():
        # The share of its other values has only to be as precise as that of a fair coin's heads.
        others = np.count_nonzero(values != statistics.q50, axis=(0, 1)) / values[..., 0].size
        variance = np.where(steady, 4 * others * (1 - others), 1.0)
        ess, rhat = ess / variance, np.sqrt(1 + (rhat**2 - 1) * variance)
    disagreeing = rhat > _rhat_limit(ess, required, len(values))
    overflowing = ~np.isfinite(statistics.mean)
    return Assessment(values, statistics, ess, required, disagreeing, overflowing, discrete)


def _assess_lp(lp: Floats, required: int) -> Assessment:
    # Ranks would tell apart equal densities whose terms were summed in another order.
    grain = 2.0 ** (math.frexp(max(np.abs(lp).max(), 1.0))[1] - 32)
    values = np.round(lp[..., None] / grain) * grain
    statistics = summarise(values)
    found = _assess_values(values, statistics, required, discrete=np.ones(1, bool))
    found.ess[(statistics.sd == 0) & ~found.overflowing] = math.inf
    return found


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


def _rhat_limit(ess: Floats, required: int, chains: int) -> Floats:
    """What converged chains exceed, for any of the elements, in about one run of a thousand.

    R-hat squared, less 1, is about `halves / ess` times a chi-squared over its degrees of freedom.
    """
    freedom = 2 * chains - 1
    normal_quantile = math.sqrt(2 * math.log(200 * max(len(ess), 1)))
    ratio = (1 - 2 / (9 * freedom) + normal_quantile * math.sqrt(2 / (9 * freedom))) ** 3
    # R-hat also looks at distances from the median, which mix more slowly than bulk and tails.
    effective = np.maximum(ess / 2.5, required)
    return np.maximum(np.sqrt(1 + ratio * 2 * chains / effective), 1.01)


def draw_cap(target: Target, chains: int) -> int:
    """The most draws a chain that a run stores of its own accord."""
    if target.sweeps is None:
        return min(max(MAX_BYTES // (8 * chains * max(target.dimension, 1)), 100), MAX_DRAWS)
    columns = max(target.dimension + target.sweeps.recorded, 1)
    # An even number, so that every other draw can be dropped.
    fitting = MAX_SWEPT_BYTES // (8 * chains * columns) // 2 * 2
    return min(max(fitting, _FEWEST_THINNED_DRAWS), MAX_DRAWS)


def first_length(target: Target, chains: int) -> Length:
    draws = min(FIRST_DRAWS, draw_cap(target, chains))
    return Length(draws, round(FIRST_DRAWS / draws + 0.3) if target.sweeps else 1)


def next_length(
    target: Target, assessment: Assessment, length: Length, saturated: bool
) -> Length | None:
    """The length at which to look again, if there is any use in it."""
    hopeless = assessment.overflowing.any() or separate_levels(assessment) is not None
    if assessment.converged or hopeless:
        return None
    chains, done = len(assessment.values), length.iterations
    cap = draw_cap(target, chains)
    reach = MAX_DRAWS if target.sweeps else cap
    # Each draw then costs a thousand gradients, and chains that need this many never get there.
    reach = min(reach, 4 * FIRST_DRAWS) if saturated else reach
    # A small effective size is itself uncertain, so a chain gets the benefit of the doubt once.
    hoped_for = assessment.least_ess * reach / done * (2 if done < 1.5 * FIRST_DRAWS else 1.2)
    if hoped_for < usual_ess(chains) or done >= (0.75 * reach if target.sweeps else reach):
        return None
    if target.sweeps and 2 * length.draws > cap:
        return Length(length.draws, 2 * length.thinning)
    return Length(min(2 * length.draws, cap), length.thinning)


def most_divergences(draws: int) -> int:
    """What so many draws, over all chains, can tolerate at best."""
    return draws // 1000


def tolerable_divergences(assessment: Assessment, energy: Floats) -> int:
    """Slow chains seldom reach a place that they cannot enter, so each failure there means more."""
    if energy.shape[1] < 2 or ebfmi(energy).min() < LOW_EBFMI:
        return 0
    return int(min(most_divergences(energy.size), assessment.least_ess / 500))
