"""A layered layout. Each plate is laid out by itself, and is then one box among its neighbours."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from ppl.explain.graph import Plate, Vertex, edges, nested
from ppl.results.text import cells

# In pixels, for a monospaced font. A point is a complex number.
FONT_SIZE, _CHARACTER = 13, 7.9
_HEIGHT, _ROW_GAP, _COLUMN_GAP, _MARGIN, _CAPTION = 32, 44, 30, 18, 12
_BENDS = (0, *(side * step for step in range(30, 400, 30) for side in (1, -1)))
_CLEARANCE, _STEP, _CELL = 6, 4, 100

_Member = Plate | int


class Box(NamedTuple):
    centre: complex
    width: float
    height: float

    def holds(self, point: complex, margin: float = 0) -> bool:
        offset = point - self.centre
        return (
            abs(offset.real) < self.width / 2 + margin
            and abs(offset.imag) < self.height / 2 + margin
        )


class Curve(NamedTuple):
    """A quadratic Bézier curve."""

    start: complex
    control: complex
    end: complex

    def blossom(self, s: float, t: float) -> complex:
        """With s = t, a point on the curve. Otherwise the control point of the part between."""
        between = s * (1 - t) + t * (1 - s)
        return (1 - s) * (1 - t) * self.start + between * self.control + s * t * self.end

    def samples(self) -> Iterator[tuple[float, complex]]:
        length = abs(self.control - self.start) + abs(self.end - self.control)
        count = math.ceil(length / _STEP)
        return ((k / count, self.blossom(k / count, k / count)) for k in range(count + 1))


class Layout:
    """`boxes` holds each vertex and each plate, outer ones first. The first is the whole graph."""

    def __init__(self, vertices: Sequence[Vertex]) -> None:
        self._vertices = vertices
        self.boxes = self._arrange(nested(vertices))
        self._near: dict[tuple[int, int], list[int]] = defaultdict(list)
        for vertex in range(len(vertices)):
            centre, width, height = self.boxes[vertex]
            reach = complex(width, height) / 2 + complex(_CLEARANCE, _CLEARANCE)
            (left, top), (right, bottom) = _cell(centre - reach), _cell(centre + reach)
            for cell in product(range(left, right + 1), range(top, bottom + 1)):
                self._near[cell].append(vertex)
        self.curves = [self._route(*edge) for edge in edges(vertices)]

    def _arrange(self, member: _Member) -> dict[_Member, Box]:
        """The member and all that is in it, around the origin."""
        if isinstance(member, int):
            width = text_width(self._vertices[member].name) + 26
            return {member: Box(0j, width, _HEIGHT)}
        parts = {inner: self._arrange(inner) for inner in member.members}
        owners = {key: inner for inner, part in parts.items() for key in part}
        parents = {
            inner: [p for v in part if isinstance(v, int) for p in self._vertices[v].parents]
            for inner, part in parts.items()
        }
        above = {
            inner: [owners[p] for p in found if owners.get(p, inner) != inner]
            for inner, found in parents.items()
        }
        placed: dict[_Member, Box] = {}
        top = 0.0
        for row in _rows(above):
            own = [parts[inner][inner] for inner in row]
            wishes = [[placed[p].centre.real for p in parents[m] if p in placed] for m in row]
            height = max(box.height for box in own)
            for inner, x in zip(row, _spread(own, wishes), strict=True):
                placed |= _moved(parts[inner], complex(x, top + height / 2))
            top += height + _ROW_GAP
        left = min((box.centre.real - box.width / 2 for box in placed.values()), default=0)
        right = max((box.centre.real + box.width / 2 for box in placed.values()), default=0)
        width = max(right - left, text_width(member.name)) + 2 * _MARGIN
        height = max(top - _ROW_GAP, 0) + 2 * _MARGIN + _CAPTION * bool(member.name)
        inside = _moved(placed, complex(-(left + right) / 2, _MARGIN - height / 2))
        return {member: Box(0j, width, height), **inside}

    def _route(self, parent: int, child: int) -> Curve:
        """The least bent curve that meets no other vertex, or else the one that meets fewest."""
        source, target = self.boxes[parent], self.boxes[child]
        if parent == child:
            side = source.centre + source.width / 2
            return Curve(side - 3 - 11j, side + 34, side - 3 + 11j)
        middle, way = (source.centre + target.centre) / 2, target.centre - source.centre
        is_mutual = child in self._vertices[parent].parents
        tried = []
        for bend in _BENDS[is_mutual:]:
            curve = Curve(source.centre, middle + 1j * bend * way / abs(way), target.centre)
            met = {
                other
                for _, point in curve.samples()
                for other in self._near.get(_cell(point), ())
                if self.boxes[other].holds(point, _CLEARANCE)
            }
            tried.append((len(met - {parent, child}), curve))
            if not tried[-1][0]:
                break
        curve = min(tried, key=lambda pair: pair[0])[1]
        free = [t for t, p in curve.samples() if not (source.holds(p) or target.holds(p))]
        s, t = free[0], free[-1]
        return Curve(curve.blossom(s, s), curve.blossom(s, t), curve.blossom(t, t))


def text_width(text: str) -> float:
    return _CHARACTER * cells(text)


def _cell(point: complex) -> tuple[int, int]:
    return int(point.real // _CELL), int(point.imag // _CELL)


def _moved(boxes: dict[_Member, Box], by: complex) -> dict[_Member, Box]:
    return {key: box._replace(centre=box.centre + by) for key, box in boxes.items()}


def _rows(above: dict[_Member, list[_Member]]) -> list[list[_Member]]:
    """Each member lies just over the highest of those that read it. Cycles are cut anywhere."""
    below: dict[_Member, list[_Member]] = {member: [] for member in above}
    for member, parents in above.items():
        for parent in parents:
            below[parent].append(member)
    entered = set()

    @functools.cache
    def height(member: _Member) -> int:
        entered.add(member)
        found = max((1 + height(c) for c in below[member] if c not in entered), default=0)
        entered.remove(member)
        return found

    rows = defaultdict(list)
    for member in above:
        rows[height(member)].append(member)
    return [rows[level] for level in sorted(rows, reverse=True)]


def _spread(boxes: list[Box], wishes: list[list[float]]) -> list[float]:
    """Centres for a row, in the order of each box's mean parent, and near to it."""
    wanted = {k: sum(wish) / len(wish) for k, wish in enumerate(wishes) if wish}
    # A box with no parents goes to the end of the row that is nearer to it in the text.
    order = sorted(
        range(len(boxes)),
        key=lambda k: wanted.get(k, math.inf if k > min(wanted, default=-1) else -math.inf),
    )
    centres, end = [0.0] * len(boxes), 0.0
    for k in order:
        centres[k] = end + boxes[k].width / 2
        end += boxes[k].width + _COLUMN_GAP
    misses = [x - centres[k] for k, x in wanted.items()] or [(_COLUMN_GAP - end) / 2]
    shift = sum(misses) / len(misses)
    return [centre + shift for centre in centres]
