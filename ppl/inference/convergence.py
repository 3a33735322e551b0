"""Whether the draws are enough, and whether more would help."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppl.inference.statistics import Statistics, ebfmi, summarise
from ppl.inference.target import Floats, Target

Mask = NDArray[np.bool_]

FIRST_DRAWS = 1000
MAX_DRAWS = 32_000
MAX_BYTES = 2 << 30
# Chains whose R-hat is above this have not even found the same region.
FAR_APART = 1.2
LOW_EBFMI = 0.3


@dataclass(frozen=True)
class Assessment:
    """One value an element. `ess` is the smaller of bulk and tail, and infinite for a constant."""

    values: Floats
    statistics: Statistics
    ess: Floats
    required_ess: int
    disagreeing: Mask
    overflowing: Mask

    @property
    def converged(self) -> bool:
        return self.least_ess >= self.required_ess and not self.disagreeing.any()

    @property
    def least_ess(self) -> float:
        return float(self.ess.min(initial=math.inf))


def assess(target: Target, positions: Floats, threads: int) -> Assessment:
    chains = len(positions)
    values = target.unknowns(positions)
    statistics = summarise(values, threads)
    required = 100 * max(chains, 4)
    ess = np.nan_to_num(np.minimum(statistics.ess_bulk, statistics.ess_tail), nan=0.0)
    disagreeing = statistics.rhat > _rhat_limit(ess, required, chains)
    overflowing = ~np.isfinite(statistics.mean)

    # What varies only by rounding is constant by construction, provided that the chains do move.
    flat = ~overflowing & (statistics.sd <= 1e-14 * np.abs(statistics.mean))
    if flat.any():
        others_fail = (ess[~flat] < required).any()
        if others_fail or (summarise(positions, threads).rhat < FAR_APART).all():
            ess[flat], disagreeing[flat] = math.inf, False
        else:
            ess[flat] = 0.0
    return Assessment(values, statistics, ess, required, disagreeing, overflowing)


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


def draw_cap(chains: int, dimension: int) -> int:
    """The most draws a chain that a run takes of its own accord."""
    return min(max(MAX_BYTES // (8 * chains * max(dimension, 1)), 100), MAX_DRAWS)


def more_draws(assessment: Assessment, drawn: int, cap: int, saturated: bool) -> int | None:
    """The length at which to look again, if there is any use in it."""
    if assessment.converged or assessment.overflowing.any() or drawn >= cap:
        return None
    # Each draw then costs a thousand gradients, and chains that need this many never get there.
    reach = min(cap, 4 * FIRST_DRAWS) if saturated else cap
    # A small effective size is itself uncertain, so a chain gets the benefit of the doubt once.
    hoped_for = assessment.least_ess * reach / drawn * (2 if drawn <= FIRST_DRAWS else 1.2)
    return min(2 * drawn, cap) if hoped_for >= assessment.required_ess and drawn < reach else None


def most_divergences(draws: int) -> int:
    """What so many draws, over all chains, can tolerate at best."""
    return draws // 1000


def tolerable_divergences(assessment: Assessment, energy: Floats) -> int:
    """Slow chains seldom reach a place that they cannot enter, so each failure there means more."""
    if energy.shape[1] < 2 or ebfmi(energy).min() < LOW_EBFMI:
        return 0
    return int(min(most_divergences(energy.size), assessment.least_ess / 500))
