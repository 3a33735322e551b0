"""Looking beyond the draws, along single coordinates, for mass that they have missed.

With all else held at a draw, the mass far out on a line over that among the draws averages to the
same ratio in the whole posterior. So what is found is real, though not all that is real is found.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ppl.inference.density import Density
from ppl.inference.protocol import Block, LogDensity
from ppl.inference.ruggedness import rugged
from ppl.results.posterior import Finding
from ppl.runtime.chain import BLOCK
from ppl.sampling.landmarks import FAR, NEGLIGIBLE_MASS
from ppl.sampling.target import Floats

# From an end of the draws, in units of their range: finely at first, and then in strides.
_OUTWARDS = np.concatenate([np.geomspace(FAR, 1e4, 90), np.geomspace(2e4, 1e14, 24)])
# On each side of a hill, as shares of the way to its foot.
_AROUND = np.geomspace(1e-9, 1, 40)
_HILLS_CLIMBED, _BISECTIONS = 6, 40
# Nanoseconds: for all the lines, unless one gradient for each draw takes longer; and for a call.
_TIME, _CALL = 1e7, 5000
_POINTS_OF_A_LINE = 2 * len(_OUTWARDS) + 2 * len(_AROUND)
_MOST_IMPROPER = 50
# A fall of the log density that is too small to count, and one too great to have digits left.
_LEVEL, _ABYSS = 1e-6, 1e6


class _Line:
    """The log density in one coordinate, with the rest of a row held."""

    def __init__(self, density: Density, row: Floats, coordinate: int) -> None:
        # The density reads only the recorded part of the state, but in whole vectors.
        self._state = np.pad(row[density.dimension :], (0, BLOCK))
        self._workspace = density.new_workspace(self._state if density.sweeps else None)
        self._density, self._row, self._coordinate = density, row, coordinate
        self._x, self.origin = row[: density.dimension].copy(), float(row[coordinate])
        self._known: dict[float, tuple[float, float]] = {}

    def __call__(self, place: float) -> tuple[float, float]:
        """The height and the slope."""
        if place not in self._known:
            self._x[self._coordinate] = place
            height, gradient = self._density.kernel.run(self._x, self._workspace)
            found = height, gradient[self._coordinate]
            self._known[place] = found if math.isfinite(height) else (-math.inf, 0.0)
        return self._known[place]

    def heights(self, places: Floats) -> Floats:
        return np.array([self(place)[0] for place in places])

    def values(self, name: str, places: Floats) -> Floats:
        """(place, element) of the unknown with this name."""
        rows = np.tile(self._row, (len(places), 1))
        rows[:, self._coordinate] = places
        own = [variable.name for variable in self._density.variables].index(name)
        return self._density.values(rows)[own].reshape(len(places), -1)


@np.errstate(all="ignore")
def missed_mass(density: Density, rows: Floats) -> Finding | None:
    """`rows` is (chain, draw, column), from a method that has found no fault with them."""
    if not (density.dimension and rows.size):
        return None
    pairs = list(zip(density.space.blocks, LogDensity(density).blocks, strict=True))
    improper = _coordinates([own for block, own in pairs if block.draw.law.improper])
    for block, coordinate in itertools.islice(improper, _MOST_IMPROPER):
        line = _Line(density, rows[0, -1], coordinate)
        if _never_falls(line, float(np.ptp(rows[..., coordinate])), block.bounded):
            return Finding(
                f"The posterior is improper: far from the draws, its density stops falling in "
                f"`{block.name}`.",
                f"Give `{block.name}` a proper prior.",
                fatal=True,
            )
    doubted = rugged(density.problem, density.sampled)
    lines = _coordinates([own for block, own in pairs if block.draw.variable in doubted])
    time = max(_TIME, density.gradient_cost * rows.shape[0] * rows.shape[1])
    count = math.ceil(time / (_POINTS_OF_A_LINE * (density.gradient_cost + _CALL)))
    for block, coordinate in itertools.islice(lines, count):
        if finding := _mass_on_line(density, rows, block, coordinate):
            return finding
    return None


@np.errstate(all="ignore")
def tail_index(density: Density, rows: Floats, name: str, element: int) -> float:
    """Of the power law that a sampled unknown follows far out on its line, and 0 if there is none.
    A moment that does not exist there does not exist at all."""
    blocks = [block for block in LogDensity(density).blocks if block.name == name]
    if len(blocks) != 1 or element >= math.prod(blocks[0].shape):
        return 0.0
    block, index = blocks[0], 0.0
    line = _Line(density, rows[0, -1], coordinate := block.coordinates.start + element)
    spread = float(np.ptp(rows[..., coordinate]))
    steps = np.array([12.0, 15.0, 18.0]) if block.bounded else spread * np.array([1e4, 1e5, 1e6])
    for places in (line.origin + steps, line.origin - steps):
        masses = line.heights(places) + (0.0 if block.bounded else np.log(steps))
        sizes = np.log(np.abs(line.values(name, places)[:, element]))
        near, far = np.diff(sizes) / -np.diff(masses)
        if abs(near - far) < 0.02 * far and sizes[-1] > sizes[0]:
            index = max(index, float(far))
    return index


def _coordinates(blocks: list[Block]) -> Iterator[tuple[Block, int]]:
    """The small blocks come first."""
    for block in sorted(blocks, key=lambda block: math.prod(block.shape)):
        yield from ((block, k) for k in range(block.coordinates.start, block.coordinates.stop))


def _never_falls(line: _Line, spread: float, bounded: bool) -> bool:
    """As far out as the arithmetic holds. A `bounded` coordinate is a log, and soon overflows."""
    steps = spread + np.array([8, 12, 16, 100, 150]) if bounded else spread * np.array([1e9, 1e12])
    floor = line(line.origin)[0] - _ABYSS
    for side in (-1, 1):
        heights = line.heights(line.origin + side * steps)
        heights = heights[np.isfinite(heights)]
        if len(heights) > 1 and heights[-1] > max(heights[-2] - _LEVEL, floor):
            return True
    return False


def _mass_on_line(density: Density, rows: Floats, block: Block, coordinate: int) -> Finding | None:
    """Three draws must agree, since a single one may lie in a tail where the line is wide."""
    drawn = rows[..., coordinate]
    low, high = float(drawn.min()), float(drawn.max())
    if any(
        each.is_folded and each.draw.variable.name == block.name for each in density.space.blocks
    ):
        low, high = -max(high, -low), max(high, -low)
    if not low < high:
        return None
    least = math.inf
    for row in (rows[0, -1], rows[-1, rows.shape[1] // 2], rows[len(rows) // 2, 0]):
        line = _Line(density, row, coordinate)
        near = _around(line.origin, low - FAR * (high - low), high + FAR * (high - low))
        sides = (_explored(line, end, way) for end, way in ((low, low - high), (high, high - low)))
        mass, place = max(_mass(line, places) for places in sides)
        least = min(least, mass - _mass(line, near)[0])
        if not least > NEGLIGIBLE_MASS:
            return None
    there, here = line.values(block.name, np.array([place, line.origin]))
    share = min(1 / (1 + math.exp(-least)), 0.99)
    return Finding(
        f"The draws miss about {share:.0%} of the posterior, or more: it has another mode or a "
        f"plateau where `{block.name}` is near {there[np.abs(there - here).argmax()]:.3g}.",
        "Use priors that say which region is meant, or fit each with a `Truncated` prior.",
        fatal=True,
    )


def _around(top: float, one_foot: float, other_foot: float) -> Floats:
    return np.concatenate([top + (foot - top) * _AROUND for foot in (one_foot, other_foot)])


def _explored(line: _Line, end: float, way: float) -> Floats:
    """Places on one side of the draws, close together where the density rises to a hill."""
    places = end + way * _OUTWARDS
    heights, slopes = np.array(list(map(line, places))).T
    rising = slopes * way > 0
    hills = np.flatnonzero(rising[:-1] & ~rising[1:])
    found = [places]
    for k in hills[np.argsort(-heights[hills])][:_HILLS_CLIMBED]:
        before, after = places[k : k + 2]
        for _ in range(_BISECTIONS):
            middle = (before + after) / 2
            before, after = (middle, after) if line(middle)[1] * way > 0 else (before, middle)
        found.append(_around(before, *places[k : k + 2]))
    return np.concatenate(found)


def _mass(line: _Line, places: Floats) -> tuple[float, float]:
    """The log of the integral, by the lower end of each interval, and the highest place."""
    places = np.sort(places)
    heights = line.heights(places)
    parts = np.minimum(heights[:-1], heights[1:]) + np.log(np.diff(places))
    return float(np.logaddexp.reduce(parts)), float(places[heights.argmax()])
