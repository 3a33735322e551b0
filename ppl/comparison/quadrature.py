"""Code for the log of an integral over a few coordinates, of which 0 is a typical point."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.ir import Node

# How many coordinates can be afforded, if the integrand is normal and if it is not.
MOST_IF_NORMAL, MOST = 8, 3
_ROUNDS = 5
# In one round, the scale at most doubles, and shrinks at most tenfold.
_PIVOTS, _LONGEST_STEP = (0.25, 100.0), 2.0
# For each number of coordinates: how far the nodes reach, and how many lie along each.
_GRIDS = {1: (3.5, 29), 2: (2.4, 13), 3: (2.0, 9)}

Vector = list[Node]
LogIntegrand = Callable[[Vector], Node]


def evaluations(size: int, is_normal: bool) -> int:
    stencil = (size + 1) * (size + 2) // 2
    return stencil if is_normal else _ROUNDS * (stencil + 1) + len(_rule(size)[1])


def log_integral(log_f: LogIntegrand, scales: Sequence[Node], is_normal: bool, index: Node) -> Node:
    """Newton's method finds the peak and the shape, from rough `scales`. That settles a normal
    integrand, and places the nodes for any other. There is one integral for each `index`."""

    def stored(node: Node) -> Node:
        """Written into each later use, it would take the compiler's passes very long."""
        return ir.get(ir.tabulate([index], node), index) if index in node.free else node

    size = len(scales)
    centre = [ir.const(0.0)] * size
    basis = [[ir.masked(ir.const(i == j), s) for j in range(size)] for i, s in enumerate(scales)]
    log_volume = ir.total(map(ir.log, scales))
    for _ in range(1 if is_normal else _ROUNDS):
        height, slopes, curvature = _stencil(log_f, centre, basis)
        if not is_normal:
            height, slopes = stored(height), list(map(stored, slopes))
            curvature = [list(map(stored, row)) for row in curvature]
        root = _cholesky(curvature, cautious=not is_normal)
        steps = [step for (step,) in _solved(root, [[slope] for slope in slopes])]
        basis = _solved(root, basis)
        log_volume = ir.sub(log_volume, ir.total(ir.log(root[k][k]) for k in range(size)))
        if is_normal:
            gain = ir.mul(0.5, ir.total(map(ir.square, steps)))
            return ir.total([height, gain, log_volume, ir.const(size / 2 * math.log(2 * math.pi))])
        ahead = _moved(centre, basis, [_kept(s, -_LONGEST_STEP, _LONGEST_STEP) for s in steps])
        is_higher = ir.lt(height, log_f(ahead))
        centre = [stored(ir.select(is_higher, *pair)) for pair in zip(ahead, centre, strict=True)]
        basis = [list(map(stored, row)) for row in basis]
    nodes, log_weights = _rule(size)
    k = ir.fresh_index(len(log_weights))
    *steps, log_weight = (
        ir.get(ir.constants(list(map(ir.const, column.tolist()))), k)
        for column in (*nodes.T, log_weights)
    )
    term = ir.add(log_f(_moved(centre, basis, steps)), log_weight)
    # Far out in a tail, an exponential may overflow.
    term = ir.select(ir.lt(term, ir.INF), term, ir.MINUS_INF)
    return ir.add(ir.reduce("logsumexp", k, term), log_volume)


def _rule(size: int) -> tuple[Floats, Floats]:
    """The trapezoid rule, with nodes that spread out to cover heavy tails."""
    reach, count = _GRIDS[size]
    line, spacing = np.linspace(-reach, reach, count, retstep=True)
    grid = np.array(list(itertools.product(line, repeat=size)))
    return 2 * np.sinh(grid), np.log(2 * np.cosh(grid) * spacing).sum(axis=1)


def _moved(centre: Vector, basis: list[Vector], steps: Vector) -> Vector:
    return [
        ir.total([start, *(_scaled(step, way[k]) for step, way in zip(steps, basis, strict=True))])
        for k, start in enumerate(centre)
    ]


def _kept(value: Node, low: float, high: float) -> Node:
    """Within bounds, even if it is not a number."""
    return ir.select(ir.lt(value, high), ir.maximum(value, low), high)


def _scaled(a: Node, b: Node) -> Node:
    return ir.const(0.0) if ir.is_const(a, 0) or ir.is_const(b, 0) else ir.mul(a, b)


def _stencil(
    log_f: LogIntegrand, centre: Vector, basis: list[Vector]
) -> tuple[Node, Vector, list[Vector]]:
    """The height, the slopes and the lower triangle of minus the curvature, along the basis."""
    axes = range(len(centre))

    def at(sign: float, *along: int) -> Node:
        return log_f(_moved(centre, basis, [ir.const(sign * (k in along)) for k in axes]))

    height, up, down = at(0.0), [at(1.0, k) for k in axes], [at(-1.0, k) for k in axes]
    curvature = [
        [ir.sub(ir.add(up[i], up[j]), ir.add(height, at(1.0, i, j))) for j in range(i)]
        + [ir.sub(ir.mul(2, height), ir.add(up[i], down[i]))]
        for i in axes
    ]
    return height, [ir.mul(0.5, ir.sub(up[k], down[k])) for k in axes], curvature


def _cholesky(matrix: list[Vector], *, cautious: bool) -> list[Vector]:
    root: list[Vector] = []
    for i, row in enumerate(matrix):
        root.append([])
        for j, entry in enumerate(row):
            rest = ir.sub(entry, ir.total(ir.mul(root[i][k], root[j][k]) for k in range(j)))
            if j == i:
                root[i].append(ir.sqrt(_kept(rest, *_PIVOTS) if cautious else rest))
            else:
                slant = ir.div(rest, root[j][j])
                root[i].append(_kept(slant, -1.0, 1.0) if cautious else slant)
    return root


def _solved(root: list[Vector], rows: list[Vector]) -> list[Vector]:
    found: list[Vector] = []
    for i, row in enumerate(rows):
        earlier = [
            ir.total(_scaled(root[i][j], found[j][k]) for j in range(i)) for k in range(len(row))
        ]
        inverse = ir.div(1, root[i][i])
        found.append([_scaled(ir.sub(a, b), inverse) for a, b in zip(row, earlier, strict=True)])
    return found
