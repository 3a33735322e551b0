"""Crossing a narrow place of the posterior in several short steps instead of one.

A step takes the coarsest of its subdivisions that keeps the energy level. The way back must
choose the same one, or the chain would not be reversible (Bou-Rabee and others, WALNUTS, 2025).
"""

import math

from ppl.runtime.chain import POINTS
from ppl.runtime.hamiltonian import leapfrog
from ppl.runtime.interop import State
from ppl.runtime.jit import Pointer, kernel

# Of one step. Well above what a tuned step makes, so that subdividing is rare.
_TOLERATED_ERROR = 4.0
_MOST_HALVINGS = 4


@kernel
def _subdivided(
    chain: State, source: int, target: int, before: Pointer, after: Pointer, step: float, level: int
) -> float:
    energy = 0.0
    for _ in range(1 << level):
        energy = leapfrog(chain, source, target, before, after, step / (1 << level))
        source, before = target, after
        if not math.isfinite(energy):
            break
    return energy


@kernel
def is_decided(chain: State, point: int, error: float) -> bool:
    """Whether no finer steps are tried. They would not get round a wall."""
    return bool(abs(error) <= _TOLERATED_ERROR or chain.log_densities[point] == -math.inf)


@kernel
def step_finely(
    chain: State,
    source: int,
    target: int,
    before: Pointer,
    after: Pointer,
    step: float,
    start: float,
) -> tuple[float, bool]:
    """Redoes a step from the energy `start`. Gives the new energy, and whether it is reversible."""
    level, energy = 0, start
    while level < _MOST_HALVINGS:
        level += 1
        energy = _subdivided(chain, source, target, before, after, step, level)
        if is_decided(chain, target, energy - start):
            break
    for coarser in range(level if math.isfinite(energy) else 0):
        back = _subdivided(chain, target, POINTS, after, chain.trial_momentum, -step, coarser)
        if is_decided(chain, POINTS, back - energy):
            return energy, False
    return energy, True
