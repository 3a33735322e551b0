"""Cheap transitions for a posterior that warm-up has found to be nearly normal.

Under a standard normal, position and momentum simply rotate. So a step rotates them exactly, and
only the rest of the force is integrated (split HMC: Shahbaba and others, 2014). A Metropolis test
keeps the draws exact however poor the normal is.
"""

import math

from ppl.runtime.chain import BLOCK, COMPLETE, DIVERGED, HIT_WALL, NUTS, POINTS
from ppl.runtime.chain_random import fill_normal, uniform
from ppl.runtime.hamiltonian import (
    drift,
    ending_of,
    evaluate,
    position_of,
    refresh_momentum,
    stretch,
    tally,
    whiten_gradient,
)
from ppl.runtime.interop import State
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.vectors import add_multiple, clear, dot, load, scale, spread, store

# A little past a quarter turn: means gain from it, and variances lose no more than under NUTS.
_ANGLE = 2.0
# The mean square of the force that the normal leaves unexplained, for one step and for three.
_TINY_REST, _SMALL_REST = 0.5, 4.0
# For each coordinate. Where a few hold it all, one has a long tail, in which rotations stick.
_MOST_SHARE = 0.06
_FEWEST_DRAWS, _USUAL_ACCEPT = 30, 0.8
_INVERSE_ERROR = 1e-6


@kernel
def _unstretch(chain: State, vector: Pointer) -> None:
    width = chain.width
    for k in range(chain.rank):
        direction, gain = advance(chain.directions, k * width), chain.stretches[k]
        add_multiple(vector, -gain / (1.0 + gain) * dot(direction, vector, width), direction, width)


@kernel
def _can_unstretch(chain: State) -> bool:
    """A vast stretch magnifies what the directions lack in orthogonality, and a rotation that
    went by a wrong position would not be reversible."""
    width, trial, back = chain.width, chain.momenta, chain.trial_momentum
    fill_normal(chain, trial, chain.dimension)
    stretch(chain, back, trial)
    _unstretch(chain, back)
    add_multiple(back, -1.0, trial, width)
    return bool(dot(back, back, width) < _INVERSE_ERROR**2 * dot(trial, trial, width))


@kernel
def _standardise(chain: State, out: Pointer, position: Pointer) -> None:
    """Undoes the metric, and measures from the normal's centre."""
    width = chain.width
    clear(out, width)
    for i in range(chain.dimension):
        out[i] = (position[i] - chain.origin[i]) / chain.scales[i]
    _unstretch(chain, out)
    add_multiple(out, -1.0, chain.centre, width)


@kernel
def choose_rotation(chain: State) -> None:
    """From the draws of the closing window, which the metric has not seen."""
    width, count = chain.width, min(chain.window_length, chain.capacity)
    chain.rotation_steps = 0
    is_plain = chain.method == NUTS and chain.target_accept <= _USUAL_ACCEPT
    if chain.sweep_function or not is_plain or count < _FEWEST_DRAWS or not _can_unstretch(chain):
        return
    point, rest = (chain.current + 1) % POINTS, chain.trial_momentum
    gradient = advance(position_of(chain, point), width)
    force, mean_rest, mean_force = advance(gradient, width), chain.momenta, chain.momentum_sums
    scale(chain.origin, 1.0, position_of(chain, chain.current), width)
    for vector in (chain.centre, mean_rest, mean_force):
        clear(vector, width)
    squares = 0.0
    for back in range(count):
        row = (chain.iterations - 1 - back) % chain.capacity * width
        scale(gradient, 1.0, advance(chain.past_gradients, row), width)
        whiten_gradient(chain, point)
        _standardise(chain, rest, advance(chain.past_positions, row))
        add_multiple(rest, 1.0, force, width)
        add_multiple(mean_rest, 1.0 / count, rest, width)
        add_multiple(mean_force, 1.0 / count, force, width)
        squares += dot(rest, rest, width) / count
    scale(chain.centre, 1.0, mean_rest, width)
    unexplained = squares - dot(mean_rest, mean_rest, width)
    # The force averages zero, unless the draws are pressed against a wall.
    if dot(mean_force, mean_force, width) < 0.25 * chain.dimension:
        if unexplained < min(_TINY_REST, _MOST_SHARE * chain.dimension):
            chain.rotation_steps = 1
        elif unexplained < min(_SMALL_REST, _MOST_SHARE * chain.dimension):
            chain.rotation_steps = 3 if chain.window_steps > 5.5 * chain.window_length else 0


@kernel
def _kick(chain: State, point: int, x: Pointer, momentum: Pointer, size: float) -> None:
    force = advance(position_of(chain, point), 2 * chain.width)
    for i in range(chain.width // BLOCK):
        store(momentum, i, load(momentum, i) + spread(size) * (load(force, i) + load(x, i)))


@kernel
def rotate(chain: State, jitter: float) -> None:
    width, steps, point = chain.width, chain.rotation_steps, (chain.current + 1) % POINTS
    x, momentum, move = chain.trial_momentum, chain.momenta, chain.momentum_sums
    angle = jitter * _ANGLE / steps
    sine, cosine = spread(math.sin(angle)), spread(math.cos(angle))
    # The forces at the two ends of one long step say nothing about the way between.
    half = 0.5 * angle if steps > 1 else 0.0
    _standardise(chain, x, position_of(chain, chain.current))
    chain.energy = initial = energy = refresh_momentum(chain, momentum)
    source = chain.current
    for _ in range(steps):
        _kick(chain, source, x, momentum, half)
        for i in range(width // BLOCK):
            old, velocity = load(x, i), load(momentum, i)
            new = old * cosine + velocity * sine
            store(x, i, new)
            store(move, i, new - old)
            store(momentum, i, velocity * cosine - old * sine)
        drift(chain, source, point, move, 1.0)
        source, log_density = point, evaluate(chain, point)
        whiten_gradient(chain, point)
        _kick(chain, point, x, momentum, half)
        energy = 0.5 * dot(momentum, momentum, width) - log_density
        chain.steps += 1
        chain.ending = ending_of(chain, point, energy - initial)
        if chain.ending == DIVERGED:
            # The normal is badly wrong somewhere. NUTS takes over, and reports any real trouble.
            chain.ending, chain.rotation_steps = COMPLETE, 0
            return
        if chain.ending == HIT_WALL:
            return
    ratio = math.exp(initial - energy)
    tally(chain, ratio)
    if uniform(chain) < ratio:
        chain.current, chain.energy = point, energy
