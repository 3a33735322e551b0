"""Choosing the coordinates of hierarchies, for methods that have no warm-up to do it in.

A centred hierarchy has no mode, and the mode of a non-centred one overstates its scale. Each
element is instead standardised by its distribution given its parents and its data
(transform/centring.py), which leaves the mode close to that of the parents' marginal posterior.
"""

import numpy as np

from ppl.approximate.lbfgs import point_at
from ppl.approximate.modes import Search
from ppl.inference.density import Density
from ppl.inference.protocol import LogDensity, Request

_ROUNDS = 4
_FEWEST_PAIRS, _MOST_PAIRS, _ROOM = 16, 128, 2**21


def settle_coordinates(density: Density, public: LogDensity, request: Request) -> None:
    """Climbs, fits the stand-ins for the data to points around the top, and repeats."""
    search, x = Search(public, request), public.start(request.random)
    pairs = min(max(_ROOM // len(x), _FEWEST_PAIRS), _MOST_PAIRS)
    z = request.random.standard_normal((pairs, len(x)))
    for _ in range(_ROUNDS):
        top, normal = search.ascend(point_at(public, x), rounds=1)
        offsets = z * np.minimum(normal.scale, np.maximum(np.abs(top.x), 1.0))
        points = np.concatenate([top.x + offsets, top.x - offsets])
        values, gradients = public.each(points)
        usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        if usable.sum() < pairs:
            return
        (x,) = density.retune(points[usable], gradients[usable], top.x[None])
        if not np.isfinite(public(x)[0]):
            x = public.start(request.random)
