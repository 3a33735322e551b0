"""Choosing the coordinates of hierarchies, for methods that have no warm-up to do it in.

A centred hierarchy has no mode, and the mode of a non-centred one overstates its scale. Each
element is instead standardised by its distribution given its parents and its data
(transform/centring.py), which leaves the mode close to that of the parents' marginal posterior.
"""

import numpy as np

from ppl.approximate.lbfgs import point_at
from ppl.approximate.modes import Search, is_costly
from ppl.approximate.normal import Normal
from ppl.approximate.smoothing import recentred
from ppl.inference.density import Density
from ppl.inference.protocol import LogDensity, Request

_ROUNDS, _ROUNDS_IF_COSTLY = 6, 3
_FEWEST_PAIRS, _MOST_PAIRS, _ROOM = 16, 128, 2**21


def settle_coordinates(density: Density, public: LogDensity, request: Request) -> None:
    """Climbs, fits the stand-ins for the data to points around the top, and repeats."""
    search, x = Search(public, request), public.start(request.random)
    pairs = min(max(_ROOM // len(x), _FEWEST_PAIRS), _MOST_PAIRS)
    z = request.random.standard_normal((pairs, len(x)))
    x = search.ascend(point_at(public, x), rounds=1)[0].x
    for _ in range(_ROUNDS_IF_COSTLY if is_costly(public) else _ROUNDS):
        scale = search.spread(point_at(public, x), np.ones(len(x))).scale
        scale = np.minimum(scale, np.maximum(np.abs(x), 2.0))
        x = recentred(public, Normal.diagonal(x, scale), request).mean
        points = x + np.concatenate([z, -z]) * scale
        values, gradients = public.each(points)
        usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        if usable.sum() < pairs:
            return
        (x,) = density.retune(points[usable], gradients[usable], x[None])
        if not np.isfinite(public(x)[0]):
            x = public.start(request.random)
