"""The directions in which a diagonal metric is most wrong, and the right scale along each.

`draws` and `gradients` are centred, scaled by the diagonal, and stored one draw a row. The best
metric makes the two alike in covariance, which for a Gaussian is exact after few draws.
"""

import math

from ppl.runtime import chain as layout
from ppl.runtime.chain import METROPOLIS, STOP
from ppl.runtime.chain_random import fill_normal
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.orthogonal import orthonormalise, rotate_apart
from ppl.runtime.vectors import add_multiple, clear, combine, dot, project, scale

padded = kernel(layout.padded)


@kernel
def find_subspace(
    chain: State,
    draws: Pointer,
    gradients: Pointer,
    count: int,
    basis: Pointer,
    size: int,
    scratch: Pointer,
) -> None:
    """An orthonormal basis for the leading components of draw plus gradient.

    That sum vanishes wherever the diagonal is right, so few draws show where it is not.
    """
    width = chain.width
    if size == chain.dimension:
        clear(basis, size * width)
        for k in range(size):
            basis[k * width + k] = 1.0
        return
    add_multiple(draws, 1.0, gradients, count * width)
    for iteration in range(2):
        for k in range(size):
            if signal(chain) == STOP:
                return
            row = advance(basis, k * width)
            if iteration:
                project(scratch, draws, count, row, width)
            else:
                fill_normal(chain, scratch, count)
            combine(row, scratch, draws, count, width)
        # Twice at the end, because rows that were nearly dependent come out of one pass askew.
        for _ in range(1 + iteration):
            orthonormalise(chain, basis, size, width, scratch, size)
    add_multiple(draws, -1.0, gradients, count * width)


@kernel
def _coordinates(
    chain: State, out: Pointer, length: int, points: Pointer, count: int, basis: Pointer, size: int
) -> None:
    """One row a basis vector: the points along it, then a tiny ridge that keeps the rank full."""
    clear(out, size * length)
    for k in range(size):
        row = advance(out, k * length)
        if size == chain.dimension:
            for i in range(count):
                row[i] = points[i * chain.width + k]
        elif signal(chain) != STOP:
            project(row, points, count, advance(basis, k * chain.width), chain.width)
    ridge = 1e-13 * math.sqrt(dot(out, out, size * length)) + 1e-30
    for k in range(size):
        out[k * length + count + k] = ridge


@kernel
def fit_subspace(
    chain: State,
    draws: Pointer,
    gradients: Pointer,
    count: int,
    basis: Pointer,
    size: int,
    reach: float,
    scratch: Pointer,
) -> float:
    """Sets `size` directions, with their log scales in `stretches`.

    No scale exceeds `reach` times the spread of the draws. Gives the misfit: 0 for a Gaussian,
    and 1 where gradients say nothing about the draws.
    """
    side, length = padded(size), padded(count + size)
    x, g = scratch, advance(scratch, size * length)
    work = advance(g, size * length)  # rows of a triangular factor, then of the metric's factor
    axes = advance(work, side)
    squares = advance(work, 2 * side * size)
    weights = advance(squares, side)
    _coordinates(chain, x, length, draws, count, basis, size)
    _coordinates(chain, g, length, gradients, count, basis, size)
    agreement, ridge = -dot(x, g, size * length), g[count]

    # Whiten the gradients. That turns their ridge into the inverse of their factor.
    clear(work, 2 * side * size)
    orthonormalise(chain, g, size, length, work, 2 * side)
    for i in range(size):
        if signal(chain) == STOP:
            return 1.0
        for j in range(size):
            axes[2 * side * i + j] = g[i * length + count + j] / ridge
            weights[j] = work[2 * side * j + i]
        combine(
            advance(g, i * length), advance(weights, i), advance(x, i * length), size - i, length
        )

    # Along the principal axes of the draws in those coordinates, meet the gradients half-way.
    orthonormalise(chain, g, size, length, work, 2 * side)
    rotate_apart(chain, work, size, side, side, 2 * side, squares, 1e-3)
    spread = 0.0
    for i in range(size):
        norm, axis = math.sqrt(squares[i]), advance(axes, 2 * side * i)
        spread += norm
        blind = chain.method == METROPOLIS
        scale(axis, norm / math.sqrt(count) if blind else math.sqrt(norm), axis, side)

    rotate_apart(chain, axes, size, side, 0, 2 * side, squares, 1e-10)
    for i in range(size):
        if signal(chain) == STOP:
            return 1.0
        norm, axis = math.sqrt(squares[i]), advance(axes, 2 * side * i)
        scale(axis, 1.0 / norm, axis, side)
        combine(g, axis, x, size, length)
        along = math.sqrt(dot(g, g, length) / count)
        direction = advance(chain.directions, i * chain.width)
        combine(direction, axis, basis, size, chain.width)
        chain.stretches[i] = math.log(min(norm, max(reach * along, 1.0)))
        if not (math.isfinite(chain.stretches[i]) and dot(direction, direction, chain.width) > 0.9):
            chain.stretches[i] = 0.0
            clear(direction, chain.width)
    misfit = 1.0 - agreement / spread
    return max(misfit, 0.0) if misfit < 1.0 else 1.0
