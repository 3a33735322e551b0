"""Climbing a log density by L-BFGS."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ppl.approximate.normal import Normal
from ppl.inference.protocol import Block
from ppl.sampling.target import Floats

_HISTORY = 12
_LINE_SEARCH_STEPS = 40
_ENOUGH_RISE, _ENOUGH_FLATTENING = 1e-4, 0.9
_ROUNDING = 1e-14
# A longer step on a log scale can land on a plateau, from which no gradient leads back.
_LONGEST_BOUNDED_STEP = 3.0


class Objective(Protocol):
    dimension: int
    blocks: tuple[Block, ...]

    def __call__(self, x: Floats) -> tuple[float, Floats]: ...


class Point(NamedTuple):
    x: Floats
    value: float
    gradient: Floats

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and bool(np.isfinite(self.gradient).all())


class _Pair(NamedTuple):
    """A step, by how much the gradient fell along it, and their product."""

    step: Floats
    fall: Floats
    product: float


def point_at(density: Objective, x: Floats) -> Point:
    return Point(x, *density(x))


def bounded_coordinates(density: Objective) -> np.typing.NDArray[np.bool_]:
    found = np.zeros(density.dimension, bool)
    for block in density.blocks:
        found[block.coordinates] = block.bounded
    return found


def tolerance(dimension: int) -> float:
    """The squared distance to the mode, in standard deviations, at which a climb ends."""
    return min(1e-13 * dimension**2, 1e-4)


class Climb:
    """The inverse curvature starts from `guide`, or else from a diagonal that the steps teach."""

    def __init__(self, density: Objective, point: Point, guide: Normal | None = None) -> None:
        self._density, self.point, self._guide = density, point, guide
        self._reach = np.where(bounded_coordinates(density), _LONGEST_BOUNDED_STEP, math.inf)
        self._pairs: deque[_Pair] = deque(maxlen=_HISTORY)
        self._gain = 1.0
        self.variances = np.full(len(point.x), 1 / max(np.abs(point.gradient).max(), 1.0))

    def steps(self, limit: int, close: float | None = None) -> Iterator[Point]:
        """It ends early at a mode, or where no step rises."""
        close = close or tolerance(len(self.point.x))
        for _ in range(limit):
            direction = self._direction()
            slope = float(direction @ self.point.gradient)
            reined = np.clip(direction, -self._reach, self._reach)
            # A few coordinates with far to go should not hold back the rest.
            if (reined_slope := float(reined @ self.point.gradient)) > 0.1 * slope > 0:
                direction, slope = reined, reined_slope
            if 0 <= slope < close and self._pairs:
                return
            reached = self._line_search(direction, slope) if 0 < slope < math.inf else None
            if reached is None:
                if not self._pairs:
                    return
                self._pairs.clear()
                continue
            self._learn(reached.x - self.point.x, self.point.gradient - reached.gradient)
            self.point = reached
            yield reached

    def finish(self, limit: int, tick: Callable[[Point], None]) -> Point:
        for point in self.steps(limit):
            tick(point)
        return self.point

    def _direction(self) -> Floats:
        direction, shares = self.point.gradient.copy(), []
        for step, fall, product in reversed(self._pairs):
            shares.append(step @ direction / product)
            direction -= shares[-1] * fall
        if self._guide:
            direction = self._gain * self._guide.covariance_times(direction)
        else:
            direction *= self.variances
        for (step, fall, product), share in zip(self._pairs, reversed(shares), strict=True):
            direction += (share - fall @ direction / product) * step
        return direction

    def _line_search(self, direction: Floats, slope: float) -> Point | None:
        """A step that meets the weak Wolfe conditions, or failing that any that rises."""
        start, best = self.point, None
        longest = 1 / np.abs(direction / self._reach).max(initial=1e-300)
        low, high, length = 0.0, math.inf, min(1.0, longest)
        noise = _ROUNDING * max(abs(start.value), 1.0)
        for _ in range(_LINE_SEARCH_STEPS):
            tried = point_at(self._density, start.x + length * direction)
            rise, new_slope = tried.value - start.value, float(direction @ tried.gradient)
            is_sound = math.isfinite(rise) and math.isfinite(new_slope)
            # Near the top the rise is lost in rounding, and only the slope can tell.
            by_slope = rise > -noise and abs(new_slope) < _ENOUGH_FLATTENING * slope
            if is_sound and (rise >= _ENOUGH_RISE * length * slope or by_slope):
                if new_slope <= _ENOUGH_FLATTENING * slope or length >= longest:
                    return tried
                low, best = length, tried
                length = min(4 * length, longest) if high == math.inf else (low + high) / 2
            elif low:
                high, length = length, (low + length) / 2
            else:
                top = slope * length / (2 * (slope * length - rise)) if is_sound else 0.0
                high, length = length, length * min(max(top, 0.1), 0.5)
        return best

    def _learn(self, step: Floats, fall: Floats) -> None:
        product = float(step @ fall)
        if self._guide:
            weighted = float(fall @ self._guide.covariance_times(fall))
        else:
            weighted = float(fall @ (self.variances * fall))
        if not (0 < product < math.inf and 0 < weighted < math.inf):
            return
        self._pairs.append(_Pair(step, fall, product))
        self._gain = product / weighted
        if not self._guide:
            # Gilbert and Lemaréchal's update of the diagonal.
            shares = step**2 / self.variances
            kept = weighted / self.variances * (1 - shares / shares.sum())
            updated = product / (kept + fall**2)
            self.variances = np.where((updated > 0) & (updated < math.inf), updated, self.variances)

    def normal(self) -> Normal | None:
        """The normal that the steps so far imply, without a `guide`, if rounding leaves one."""
        scale, mean = np.sqrt(self.variances), self.point.x + self._direction()
        if not self._pairs:
            return None
        steps = np.array([pair.step for pair in self._pairs]) / scale
        falls = np.array([pair.fall for pair in self._pairs]) * scale
        spanning = np.concatenate([steps, falls])
        basis = np.linalg.qr((spanning / np.linalg.norm(spanning, axis=1)[:, None]).T)[0]
        covariance = identity = np.eye(basis.shape[1])
        for step, fall, pair in zip(steps @ basis, falls @ basis, self._pairs, strict=True):
            forget = identity - np.outer(step, fall) / pair.product
            covariance = forget @ covariance @ forget.T + np.outer(step, step) / pair.product
        if not (np.isfinite(covariance).all() and np.isfinite(mean).all()):
            return None
        variances, vectors = np.linalg.eigh(covariance)
        if variances[0] <= 0:
            return None
        return Normal(mean, scale, (basis @ vectors).T, np.sqrt(variances))
