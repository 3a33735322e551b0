"""Finding the modes of a log density, and telling when there is none."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.approximate.curvature import EDGE_SD, Bend, Curvature
from ppl.approximate.lbfgs import Climb, Point, bounded_coordinates, point_at, tolerance
from ppl.approximate.normal import Normal
from ppl.inference.protocol import LogDensity, Request
from ppl.results.posterior import Finding
from ppl.sampling.target import Floats

Mask = NDArray[np.bool_]

ONE_LABELLING = Finding("The components can trade their labels. The results keep to one labelling.")
_FIRST_STEPS, _LATER_STEPS = 60, 300
_ROUGH_ROUNDS, _FINE_ROUNDS = 5, 6
# The squared distance from the mode, in standard deviations, that still counts as reaching it.
_NEAR_ENOUGH = 1e-2
_FAR_ON_A_LOG_SCALE = 12.0
_LEVEL_PROBES = 20
# One standard deviation from the mode, a normal's log density has fallen by 0.5.
_LEAST_FALL = 1e-3
# Nanoseconds for a step of a climb. A costly one has a single start.
_COSTLY, _COST_OF_A_COORDINATE = 2e6, 50


class Summit(NamedTuple):
    """Where a climb ended, and the coordinates that are to blame unless that is a `mode`.

    At an `edge`, the highest point is an end of their support. The density is `unbounded` as they
    approach one, or stays `flat` along them, or has its top at a `kink` in them.
    A climb is `unfinished` if they were still moving.
    """

    point: Point
    normal: Normal
    state: Literal["mode", "edge", "kink", "unbounded", "flat", "unfinished"]
    blamed: Mask


def names(density: LogDensity, chosen: Mask) -> str:
    found = dict.fromkeys(f"`{b.name}`" for b in density.blocks if chosen[b.coordinates].any())
    *others, last = [*found][:4] + [f"{len(found) - 4} more"] * (len(found) > 4)
    return f"{', '.join(others)} and {last}" if others else last


def is_costly(density: LogDensity) -> bool:
    return density.cost + _COST_OF_A_COORDINATE * density.dimension > _COSTLY


def starts(density: LogDensity, request: Request) -> list[Point]:
    """Every other one mirrors the last, so that both signs of a symmetric unknown are found."""
    found: list[Point] = []
    for number in range(1 if is_costly(density) else request.chains):
        mirrored = point_at(density, -found[-1].x) if number % 2 else None
        found.append(
            mirrored
            if mirrored and mirrored.is_finite
            else point_at(density, density.start(request.random))
        )
    return found


class Search:
    def __init__(self, density: LogDensity, request: Request) -> None:
        self._density, self._request = density, request
        self._bounded, self._steps = bounded_coordinates(density), 0

    def _tick(self, point: Point) -> None:
        self._steps += 1
        self._request.progress.update(
            "optimising", self._steps, None, f"log density {point.value:,.2f}"
        )

    def _curvature(self, point: Point) -> Curvature:
        return Curvature(self._density, point, self._request.random)

    def spread(self, point: Point, scale: Floats) -> Normal:
        """A rough diagonal. On a log scale, little curvature does not mean that the top is far."""
        scale = self._curvature(point).diagonal(scale, probes=8).scale
        return Normal.diagonal(point.x, np.where(self._bounded, np.minimum(scale, 2.0), scale))

    def ascend(self, start: Point, rounds: int = _ROUGH_ROUNDS) -> tuple[Point, Normal]:
        """A climb that measures the scale of each coordinate now and then."""
        climb = Climb(self._density, start)
        point, scale = climb.finish(_FIRST_STEPS, self._tick), np.sqrt(climb.variances)
        guide = self.spread(point, scale)
        for round in range(rounds):
            if _gap(point, guide) < 10 * tolerance(len(scale)) or self._has_run_off(point):
                break
            limit = min(_FIRST_STEPS << round, _LATER_STEPS)
            point = Climb(self._density, point, guide).finish(limit, self._tick)
            guide = self.spread(point, guide.scale)
        return point, guide

    def summits(self) -> Iterator[Summit]:
        """The distinct ends of climbs from random starts. The highest come first."""
        ends = [self.ascend(start) for start in starts(self._density, self._request)]
        found: list[Summit] = []

        def is_new(point: Point) -> bool:
            return all(np.linalg.norm(s.normal.whiten(point.x - s.point.x)) > 1 for s in found)

        for point, guide in sorted(ends, key=lambda end: -end[0].value):
            if is_new(point) and is_new((summit := self._polish(point, guide)).point):
                found.append(summit)
                yield summit

    def _polish(self, point: Point, guide: Normal) -> Summit:
        """Climbs on under the whole curvature, until that agrees that this is the top."""
        for _ in range(_FINE_ROUNDS):
            if self._has_run_off(point):
                return Summit(point, guide, "unbounded", self._running_off(point))
            self._request.progress.update("measuring the curvature", 0, None)
            bend = self._curvature(point).measure(guide)
            guide, before = bend.normal, point
            point = self._off_a_plateau(point, guide)
            point = Climb(self._density, point, guide).finish(_LATER_STEPS, self._tick)
            moved = np.linalg.norm(guide.whiten(point.x - before.x)) ** 2
            if bend.is_settled and moved < _NEAR_ENOUGH / 100:
                break
        return self._judged(point, bend)

    def _off_a_plateau(self, point: Point, normal: Normal) -> Point:
        """Next to an end of a support every slope vanishes, even one that leads away from it."""
        if not (edges := self._edges(normal)).any():
            return point
        inside = np.where(edges, np.outer(np.linspace(0, 0.9, 10), point.x), point.x)
        values = np.nan_to_num(self._density.each(inside)[0], nan=-np.inf)
        is_higher = values.max() > point.value + 1e-9 * (1 + abs(point.value))
        return point_at(self._density, inside[values.argmax()]) if is_higher else point

    def _edges(self, normal: Normal) -> Mask:
        return self._bounded & (normal.sd > EDGE_SD / 100)

    def _running_off(self, point: Point) -> Mask:
        """A density like x^-a has the slope a on the log scale, however small x is."""
        outwards = np.sign(point.x) * point.gradient
        return self._bounded & (np.abs(point.x) > _FAR_ON_A_LOG_SCALE) & (outwards > 1e-2)

    def _has_run_off(self, point: Point) -> bool:
        return bool((self._running_off(point) & (np.abs(point.x) > 150)).any())

    def _judged(self, point: Point, bend: Bend) -> Summit:
        normal = replace(bend.normal, mean=point.x)
        far = self._bounded & (np.abs(point.x) > _FAR_ON_A_LOG_SCALE)
        is_top = _gap(point, normal) < _NEAR_ENOUGH
        if (running := self._running_off(point)).any() and not (is_top and bend.is_concave):
            return Summit(point, normal, "unbounded", running)
        if kinked := self._at_a_kink(point):
            return kinked
        if not is_top:
            moving = np.abs(normal.covariance_times(point.gradient)) / normal.sd
            return Summit(point, normal, "unfinished", _largest(moving))
        if not bend.is_concave:
            return Summit(point, normal, "flat", _largest(np.abs(bend.weakest) / normal.sd))
        edges = self._edges(normal)
        if (level := self._level(point, normal) | (edges & ~far)).any() and not (edges & far).any():
            return Summit(point, normal, "flat", level)
        return Summit(point, normal, "edge" if edges.any() else "mode", edges)

    def _at_a_kink(self, point: Point) -> Summit | None:
        """Across a kink, differences over a hundredth of the distance see a hundred times the
        curvature. It is the top if the slope changes its sign there, and vanishes elsewhere."""
        reach = np.where(self._bounded, 1.0, np.maximum(np.abs(point.x), 1.0))
        # Both take the same random signs, so that their noise cancels.
        near, wide = (
            Curvature(self._density, point, np.random.default_rng(0)).diagonal(reach * part, 4)
            for part in (0.01, 1.0)
        )
        kinks = (wide.scale > 5 * near.scale) & (near.scale < reach)
        if not kinks.any():
            return None
        frozen = Normal.diagonal(point.x, np.where(kinks, 0.0, wide.scale))
        point = Climb(self._density, point, frozen).finish(_LATER_STEPS, self._tick)
        above, below = self._density.each(point.x + np.outer([1, -1], 3e-6 * reach * kinks))[1]
        is_top = _gap(point, frozen) < _NEAR_ENOUGH / 100
        is_top &= bool((above[kinks] <= 0).all() and (below[kinks] >= 0).all())
        return Summit(point, wide, "kink" if is_top else "unfinished", kinks)

    def _level(self, point: Point, normal: Normal) -> Mask:
        """The widest coordinates, if the density does not fall along them as it should."""
        sd = np.where(self._bounded, 0.0, normal.sd)
        widest = np.argsort(-sd)[: min(_LEVEL_PROBES, np.count_nonzero(sd))]
        units = np.zeros((len(widest), len(sd)))
        units[np.arange(len(widest)), widest] = 1 / sd[widest]
        steps, level = normal.covariance_times(units), np.zeros(len(sd), bool)
        for side in (steps, -steps):
            level[widest] |= self._density.each(point.x + side)[0] > point.value - _LEAST_FALL
        return level


def _gap(point: Point, normal: Normal) -> float:
    """The squared length of a Newton step, in standard deviations."""
    return float(point.gradient @ normal.covariance_times(point.gradient))


def _largest(sizes: Floats) -> Mask:
    return np.asarray(~(sizes < 0.5 * sizes.max()))


def trouble(density: LogDensity, summit: Summit) -> str:
    """Why a summit is no mode, as a sentence without its capital and its full stop."""
    blamed = names(density, summit.blamed)
    if summit.state == "unbounded":
        return f"there is no mode: the density keeps rising towards an end of the range of {blamed}"
    if summit.state == "kink":
        return f"the density has a kink at its top in {blamed}, and so no curvature"
    if summit.state == "unfinished":
        return f"the optimiser did not converge: it was still moving in {blamed}"
    return f"there is no single mode: the density does not fall away along {blamed}"


def several_modes(density: LogDensity, best: Summit, rivals: list[Summit], advice: str) -> Finding:
    is_mirrored = all(abs(mode.point.value - best.point.value) < 0.05 for mode in rivals)
    if is_mirrored and density.labels_can_switch(best.point.x):
        return ONE_LABELLING
    apart = _largest(np.abs(rivals[0].point.x - best.point.x) / best.normal.sd)
    message = f"The posterior has several modes in {names(density, apart)}, "
    return Finding(message + "and the results describe only one of them.", advice, fatal=True)
