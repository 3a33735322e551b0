"""One draw by any of the methods."""

import math

from ppl.runtime.chain import (
    COMPLETE,
    DIVERGED,
    HIT_WALL,
    HMC,
    MAX_DEPTH,
    METROPOLIS,
    NUTS,
    POINTS,
    STOP,
)
from ppl.runtime.chain_random import fill_normal, uniform
from ppl.runtime.hamiltonian import (
    drift,
    ending_of,
    evaluate,
    leapfrog,
    position_of,
    refresh_momentum,
    tally,
)
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import kernel
from ppl.runtime.nuts import nuts_transition
from ppl.runtime.rotation import rotate
from ppl.runtime.vectors import scale

# Among rotations, these reach the tails where the normal is wrong, and come back from them.
_NUTS_SHARE = 0.15


@kernel
def _hamiltonian_proposal(chain: State, step: float, count: int) -> None:
    """`count` leapfrog steps, accepted or rejected whole. With one step this is MALA."""
    chain.energy = initial = energy = refresh_momentum(chain, chain.momenta)
    point = chain.current
    for taken in range(count):
        source, point = point, (chain.current + 1 + taken % 2) % POINTS
        energy = leapfrog(chain, source, point, chain.momenta, chain.momenta, step)
        chain.steps += 1
        ending = ending_of(chain, point, energy - initial)
        if ending != COMPLETE or signal(chain) == STOP:
            if chain.ending != DIVERGED:
                chain.ending = ending
            return
    ratio = math.exp(initial - energy)
    tally(chain, ratio)
    if uniform(chain) < ratio:
        chain.current, chain.energy = point, energy


@kernel
def _accept_by_density(chain: State, point: int) -> bool:
    gain = evaluate(chain, point) - chain.log_densities[chain.current]
    chain.steps += 1
    if not math.isfinite(gain):
        if chain.ending != DIVERGED:
            chain.ending = HIT_WALL if gain < 0.0 else DIVERGED
        return False
    tally(chain, math.exp(gain))
    if uniform(chain) >= math.exp(gain):
        return False
    chain.current = point
    return True


@kernel
def _random_walk_proposal(chain: State, step: float) -> None:
    point = (chain.current + 1) % POINTS
    fill_normal(chain, chain.momenta, chain.dimension)
    drift(chain, chain.current, point, chain.momenta, step / math.sqrt(chain.dimension))
    _accept_by_density(chain, point)
    chain.energy = -chain.log_densities[chain.current]


@kernel
def explore_coordinates(chain: State) -> None:
    """Moves one coordinate at a time, to find their scales without a gradient. For warm-up only."""
    for move in range(4 * chain.dimension):
        if signal(chain) == STOP:
            return
        i, point = move % chain.dimension, (chain.current + 1) % POINTS
        position = position_of(chain, point)
        scale(position, 1.0, position_of(chain, chain.current), chain.width)
        position[i] += 4.0 * chain.scales[i] * (2.0 * uniform(chain) - 1.0)
        factor = 2.0 if _accept_by_density(chain, point) else 0.63
        chain.scales[i] = min(max(chain.scales[i] * factor, 1e-100), 1e100)


@kernel
def transition(chain: State) -> None:
    chain.steps = chain.depth = 0
    chain.acceptance = chain.balance = 0.0
    chain.ending = COMPLETE
    # The jitter keeps trajectories from matching a period of the posterior.
    jitter = 0.9 + 0.2 * uniform(chain)
    step = chain.step_size * jitter
    if chain.rotation_steps and uniform(chain) > _NUTS_SHARE:
        rotate(chain, jitter)
        return
    # Plain HMC takes its length from no-U-turn trajectories in the earlier part of warm-up.
    if chain.method == NUTS or (chain.method == HMC and not chain.closing):
        nuts_transition(chain, step)
        proposals = chain.steps
    else:
        proposals = chain.proposals
        for _ in range(proposals):
            if signal(chain) == STOP:
                return
            if chain.method == METROPOLIS:
                _random_walk_proposal(chain, step)
            else:
                length = (0.5 + uniform(chain)) * chain.duration / step
                count = 1 + int(min(length, (1 << MAX_DEPTH) - 2)) if chain.method == HMC else 1
                _hamiltonian_proposal(chain, step, count)
    chain.acceptance /= proposals
    chain.balance /= proposals
