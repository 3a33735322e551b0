"""Points, the metric and the leapfrog step. Momenta are whitened, so their mass is 1."""

import math

from ppl.runtime.chain import BLOCK, COMPLETE, DIVERGED, HIT_WALL, METROPOLIS
from ppl.runtime.chain_random import fill_normal
from ppl.runtime.interop import State, call_model
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.vectors import add_combination, combine, dot, load, scale, spread, store, total

MAX_ENERGY_ERROR = 1000.0


@kernel
def position_of(chain: State, point: int) -> Pointer:
    """Its gradient and its whitened gradient follow it."""
    return advance(chain.points, 3 * point * chain.width)


@kernel
def evaluate(chain: State, point: int) -> float:
    position = position_of(chain, point)
    value: float = call_model(
        chain.model, chain.workspace, position, advance(position, chain.width)
    )
    chain.log_densities[point] = value
    chain.gradients += 1
    return value


@kernel
def usable(chain: State) -> bool:
    """Evaluates the current point."""
    finite = math.isfinite(evaluate(chain, chain.current))
    gradient = advance(position_of(chain, chain.current), chain.width)
    for i in range(0 if chain.method == METROPOLIS else chain.dimension):
        finite &= math.isfinite(gradient[i])
    return finite


@kernel
def stretch(chain: State, out: Pointer, vector: Pointer) -> None:
    """The part of the metric that is not diagonal. `out` must not be `vector`."""
    width = chain.width
    if chain.use_matrix:
        combine(out, vector, chain.matrix, chain.dimension, width)
    else:
        for k in range(chain.rank):
            direction = advance(chain.directions, k * width)
            chain.loadings[k] = chain.stretches[k] * dot(direction, vector, width)
        scale(out, 1.0, vector, width)
        add_combination(out, chain.loadings, chain.directions, chain.rank, width)


@kernel
def whiten_gradient(chain: State, point: int) -> None:
    width, scales = chain.width, chain.scales
    gradient = advance(position_of(chain, point), width)
    whitened = advance(gradient, width)
    scaled = chain.spare if chain.rank else whitened
    for i in range(width // BLOCK):
        store(scaled, i, load(scales, i) * load(gradient, i))
    if chain.rank:
        stretch(chain, whitened, scaled)


@kernel
def drift(chain: State, source: int, target: int, momentum: Pointer, step: float) -> None:
    start, end, scales = position_of(chain, source), position_of(chain, target), chain.scales
    if chain.rank:
        stretch(chain, chain.spare, momentum)
        momentum = chain.spare
    for i in range(chain.width // BLOCK):
        store(end, i, load(start, i) + spread(step) * load(scales, i) * load(momentum, i))


@kernel
def refresh_momentum(chain: State, momentum: Pointer) -> float:
    """Gives the energy at the current point."""
    fill_normal(chain, momentum, chain.dimension)
    energy: float = 0.5 * dot(momentum, momentum, chain.width) - chain.log_densities[chain.current]
    return energy


@kernel
def leapfrog(
    chain: State, source: int, target: int, before: Pointer, after: Pointer, step: float
) -> float:
    """From a point with the momentum `before` to another with `after`. Gives the new energy."""
    width, half = chain.width, spread(0.5 * step)
    force = advance(position_of(chain, source), 2 * width)
    for i in range(width // BLOCK):
        store(after, i, load(before, i) + half * load(force, i))
    drift(chain, source, target, after, step)
    log_density = evaluate(chain, target)
    whiten_gradient(chain, target)
    force = advance(position_of(chain, target), 2 * width)
    squares = spread(0.0)
    for i in range(width // BLOCK):
        momentum = load(after, i) + half * load(force, i)
        store(after, i, momentum)
        squares = squares + momentum * momentum
    energy: float = 0.5 * total(squares) - log_density
    return energy


@kernel
def ending_of(chain: State, point: int, energy_error: float) -> int:
    if -math.inf < energy_error <= MAX_ENERGY_ERROR:
        return COMPLETE
    return HIT_WALL if chain.log_densities[point] == -math.inf else DIVERGED


@kernel
def tally(chain: State, ratio: float) -> None:
    """Adds a proposal that is `ratio` times as probable as its start to the acceptance sums."""
    chain.acceptance += min(ratio, 1.0)
    chain.balance += 2.0 * min(ratio, 1.0) / (1.0 + ratio)
