"""A log density averaged over a fixed cloud of points around each point.

Its maximum is the best mean, in the variational sense, for a normal with the cloud's spread. Unlike
the mode, that follows the mass where the posterior is skewed or narrows.
"""

from dataclasses import replace

import numpy as np

from ppl.approximate.lbfgs import Climb, point_at
from ppl.approximate.normal import Normal
from ppl.inference.protocol import LogDensity, Request
from ppl.sampling.target import Floats

_FEWEST_PAIRS, _MOST_PAIRS = 2, 16
# Nanoseconds for the whole cloud.
_TIME = 3e6
_STEPS = 60


class _Smoothed:
    def __init__(self, density: LogDensity, offsets: Floats) -> None:
        self._density, self._offsets = density, np.concatenate([offsets, -offsets])
        self.blocks, self.dimension = density.blocks, density.dimension

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        values, gradients = self._density.each(x + self._offsets)
        return float(values.mean()), gradients.mean(axis=0)


def recentred(density: LogDensity, normal: Normal, request: Request) -> Normal:
    """Random signs, in place of normal draws, give each coordinate exactly its variance."""
    pairs = int(min(max(_TIME / max(density.cost, 1), _FEWEST_PAIRS), _MOST_PAIRS))
    signs = request.random.choice([-1.0, 1.0], (pairs, density.dimension))
    smoothed = _Smoothed(density, normal.colour(signs))
    start = point_at(smoothed, normal.mean)
    if not start.is_finite:
        return normal
    climb = Climb(smoothed, start, normal)
    for step, _ in enumerate(climb.steps(_STEPS, close=1e-4 * density.dimension**0.5)):
        request.progress.update("correcting for skew", step, _STEPS)
    return replace(normal, mean=climb.point.x)
