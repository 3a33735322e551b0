"""How long the chains run before each look at their draws, and how many draws they store."""

import math
from typing import NamedTuple

from ppl.sampling.convergence import FIRST_DRAWS, Assessment, separate_levels, usual_ess
from ppl.sampling.settings import GIGABYTE, Settings
from ppl.sampling.target import Target

MAX_ITERATIONS = 32_000
MAX_STREAMED_DRAWS = 4000
# Over all chains. Where fewer draws fit in memory, they are summarised as they come.
_FEWEST_STORED_DRAWS = 1000
_FEWEST_ROWS = 16
# A sweep costs about as much as recording it, and changes less than a trajectory.
_SWEEPS_TO_A_STREAMED_DRAW = 4
# Nanoseconds. A run looks sooner than usual if its first draws would take longer than this.
_AFFORDABLE = 1e10
# Nanoseconds for each coordinate in a step, and for summarising each value of a draw.
_STEP_COST, _SUMMARY_COST = 1.0, 20.0


class Length(NamedTuple):
    """Of each chain, after warm-up. A `dear` run grows by what it lacks, and others double."""

    draws: int
    thinning: int = 1
    streamed: bool = False
    dear: bool = False

    @property
    def iterations(self) -> int:
        return self.draws * self.thinning


def row_cap(target: Target, settings: Settings, share: float = 0.5) -> int:
    """How many rows a chain may store in this share of the budget. Every other one can go."""
    fitting = share * settings.memory * GIGABYTE / (8 * settings.chains * max(target.columns, 1))
    return min(max(int(fitting) // 2 * 2, _FEWEST_ROWS), 10**9)


def must_stream(target: Target, settings: Settings) -> bool:
    if settings.draws:
        return settings.draws > row_cap(target, settings, 1.0)
    return row_cap(target, settings) * max(settings.chains, 4) < _FEWEST_STORED_DRAWS


def first_length(target: Target, settings: Settings, steps: float, can_stream: bool) -> Length:
    """`steps` is the number of gradients in an iteration. No clock has a say, so runs repeat."""
    streamed = can_stream and must_stream(target, settings)
    if settings.draws:
        return Length(settings.draws, 1, streamed)
    cost = steps * (target.gradient_cost + _STEP_COST * target.dimension) * bool(target.dimension)
    cost += _SUMMARY_COST * target.columns + (target.sweeps.cost if target.sweeps else 0.0)
    # Fewer draws could hardly be worth the effective size that is required.
    fewest = 1.5 * usual_ess(settings.chains) / settings.chains
    iterations = min(_rounded(max(_AFFORDABLE / (settings.chains * cost), fewest)), FIRST_DRAWS)
    dear = iterations < FIRST_DRAWS
    if streamed:
        thinning = _SWEEPS_TO_A_STREAMED_DRAW if target.sweeps else 1
        return Length(_rounded(max(iterations / thinning, fewest)), thinning, True, dear)
    draws = min(iterations, row_cap(target, settings))
    return Length(draws, round(iterations / draws + 0.3) if target.sweeps else 1, False, dear)


def next_length(assessment: Assessment, length: Length, cap: int, saturated: bool) -> Length | None:
    """The length at which to look again, if there is any use in it. `cap` is in draws."""
    hopeless = assessment.overflowing.any() or separate_levels(assessment) is not None
    if assessment.converged or hopeless:
        return None
    done = length.iterations
    reach = cap * length.thinning if length.streamed else MAX_ITERATIONS
    # Each draw then costs a thousand gradients, and chains that need this many never get there.
    reach = min(reach, 4 * FIRST_DRAWS) if saturated else reach
    # A small effective size is itself uncertain, so a chain gets the benefit of the doubt at first.
    hoped_for = reach / done * (2 if done < 1.5 * FIRST_DRAWS else 1.2)
    if hoped_for < assessment.shortfall or done >= 0.75 * reach:
        return None
    growth = min(max(1.15 * assessment.shortfall, 1.3), 2.0) if length.dear else 2.0
    draws = _rounded(growth * length.draws) if length.dear else 2 * length.draws
    if length.streamed:
        return length._replace(draws=min(draws, cap))
    if draws <= cap or cap >= 1.3 * length.draws:
        return length._replace(draws=min(draws, cap))
    return length._replace(draws=min(draws // 4 * 2, cap), thinning=2 * length.thinning)


def _rounded(draws: float) -> int:
    return 10 * math.ceil(draws / 10)
