"""Pathfinder: the best of the normal approximations
along each of several L-BFGS paths, blended by importance resampling."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl.approximate import checking
from ppl.approximate.lbfgs import Climb
from ppl.approximate.modes import ONE_LABELLING, starts
from ppl.approximate.normal import Normal
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.protocol import Draws, LogDensity, Request
from ppl.results.posterior import Finding
from ppl.sampling.target import Floats

_LONGEST_PATH = 1000
# Each candidate lies this much further along the path than the one before.
_SPACING = 1.15
_FEWEST_PAIRS, _MOST_PAIRS, _ROOM = 3, 16, 2**17
# A path whose bound is lower than the best by this much would only waste its draws.
_HOPELESS = 20.0
# In standard deviations for each coordinate.
_SAME_MODE = 3.0


class _Candidate(NamedTuple):
    """`bound` is the evidence lower bound."""

    bound: float
    normal: Normal


class Pathfinder:
    name, kind = "pathfinder", "approximation"

    def run(self, density: LogDensity, request: Request) -> Draws:
        pairs = min(max(_ROOM // density.dimension, _FEWEST_PAIRS), _MOST_PAIRS)
        z = request.random.standard_normal((pairs, density.dimension))
        points, found, unfinished = starts(density, request), [], 0
        paths = len(points)
        for path, point in enumerate(points):
            request.progress.update("following paths", path, paths)
            candidates, steps = _follow(density, Climb(density, point), z)
            found += candidates
            unfinished += steps == _LONGEST_PATH
        if not found:
            message = "the method `pathfinder` found no normal approximation that the model allows"
            hint = "the posterior may be improper, or be cut off; leave out `--method`"
            raise PplError(Diagnostic("E0610", message, hint=hint))
        found.sort(key=lambda candidate: -candidate.bound)
        normals = [normal for bound, normal in found if bound > found[0].bound - _HOPELESS]
        best = normals[0]
        reach = _SAME_MODE * math.sqrt(density.dimension)
        near = [n for n in normals if np.linalg.norm(best.whiten(n.mean - best.mean)) < reach]
        is_relabelled = len(near) < len(normals) and density.labels_can_switch(best.mean)
        normals = near if is_relabelled else normals
        what = f"the approximation from {len(normals)} of {paths} paths"
        draws = checking.draw(density, normals, request, what, curved=False)
        if unfinished == paths:
            message = f"The optimiser did not converge on any path in {_LONGEST_PATH:,} steps."
            draws = replace(draws, findings=[*draws.findings, Finding(message)])
        if is_relabelled:
            draws = replace(draws, findings=[*draws.findings, ONE_LABELLING], log_evidence=None)
        return draws


def _follow(density: LogDensity, climb: Climb, z: Floats) -> tuple[list[_Candidate], int]:
    """The path's best candidate, if it has any, and its length."""
    best: list[_Candidate] = []

    def consider() -> None:
        if normal := climb.normal():
            offsets = normal.colour(z)
            values = density.each(normal.mean + np.concatenate([offsets, -offsets]))[0]
            # The draws' own log density cancels the noise where the approximation is good.
            bound = float(values.mean() + normal.log_volume + np.vecdot(z, z).mean() / 2)
            if math.isfinite(bound) and not (best and best[0].bound > bound):
                best[:] = [_Candidate(bound, normal)]

    steps, due = 0, 1.0
    for steps, _ in enumerate(climb.steps(_LONGEST_PATH), 1):
        if steps >= due:
            due = steps * _SPACING
            consider()
    consider()
    return best, steps
