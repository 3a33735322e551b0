"""Integrating the continuous unknowns that belong to one unit alone out of its likelihood.

Each of a unit's elements has a slot, and each slot a coordinate: how far the element has moved
from its drawn value, on a scale without bounds.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.quadratic import NotQuadratic, products
from ppl.analysis.terms import Mentions, Obstacle, Term
from ppl.binding.problem import Problem
from ppl.comparison import quadrature
from ppl.comparison.iterations import NONE, Part, Use, distinct_pairs, end_to_end, lookup, uses
from ppl.comparison.marginal import Marginal
from ppl.comparison.quadrature import Vector
from ppl.data.dataset import Integers
from ppl.ir import Node
from ppl.ir.model import Variable

_FIRST_SCALE = 0.3
_MOST_UNITS_IN_A_TERM = 16


class Local(NamedTuple):
    """For each flat element of a variable: its unit or `NONE`, and its rank within that unit."""

    owners: Integers
    ranks: Integers

    @property
    def width(self) -> int:
        return int(self.ranks.max()) + 1


def locality(problem: Problem, variable: Variable, parts: Sequence[Part], sharing: bool) -> Local:
    """With `sharing`, an element goes to the first unit that reads it. Else it is an Obstacle."""
    found = [
        (p, use) for p in parts if p.units.max() != NONE for use in uses(p, Mentions([variable]))
    ]
    units = end_to_end([part.units[use.where] for part, use in found])
    elements = end_to_end([use.elements for _, use in found])[units != NONE]
    units, elements, _ = distinct_pairs(units[units != NONE], elements)
    first = np.sort(np.unique(elements, return_index=True)[1])
    if not len(elements) or (len(first) < len(elements) and not sharing):
        raise Obstacle("its elements are shared between units")
    units, elements = units[first], elements[first]
    size = math.prod(problem.whole_numbers(variable.shape))
    local = Local(np.full(size, NONE), np.zeros(size, np.int64))
    local.owners[elements] = units
    local.ranks[elements] = np.arange(len(units)) - np.searchsorted(units, units)
    return local


def bounds(variable: Variable) -> tuple[Node, Node]:
    """Raises Obstacle unless all elements move freely within the same two bounds."""
    supports = [draw.law.support for draw in variable.draws]
    (low, high), *others = {(support.low, support.high) for support in supports}
    if others or low.free or high.free or any(s.structure or s.atoms for s in supports):
        raise Obstacle("its support is no plain interval")
    return low, high


def is_normal(block: Sequence[Variable], terms: Sequence[Term]) -> bool:
    try:
        for term in terms:
            products(term, Mentions(block))
    except NotQuadratic:
        return False
    return all(bounds(variable) == (ir.MINUS_INF, ir.INF) for variable in block)


class Integral:
    """`spreads` are the variables' typical posterior standard deviations."""

    def __init__(
        self,
        problem: Problem,
        block: Mapping[Variable, Local],
        spreads: Mapping[Variable, float],
        parts: Sequence[Part],
        unit: Node,
    ) -> None:
        self._problem, self._block, self._parts, self._unit = problem, block, parts, unit
        (count,) = problem.whole_numbers([ir.size_of(unit)])
        self._slots: dict[Variable, range] = {}
        self._elements: list[tuple[Variable, Node]] = []
        self._scales: Vector = []
        for variable, local in block.items():
            self._slots[variable] = range(len(self._scales), len(self._scales) + local.width)
            is_free = bounds(variable) == (ir.MINUS_INF, ir.INF)
            scale = _FIRST_SCALE * (spreads[variable] if is_free else 1.0)
            for rank in range(local.width):
                own = np.flatnonzero((local.owners != NONE) & (local.ranks == rank))
                elements = np.full(count, NONE)
                elements[local.owners[own]] = own
                self._elements.append((variable, lookup(problem, elements)(unit)))
                self._scales.append(problem.provide(np.array(scale)))
        self._offsets = [
            ir.input_(f"#offset{k}", ir.REAL, role="argument") for k in range(len(self._scales))
        ]

    def marginal(self, normal: bool, priors: Sequence[bool]) -> Marginal:
        """`priors` marks the parts that are the variables' own distributions."""
        own, others, covered, is_normalised = list[Node](), [self._jacobian()], [], True
        for part, is_prior in zip(self._parts, priors, strict=True):
            found = uses(part, Mentions(self._block))
            where = end_to_end([use.where for use in found])
            owners = end_to_end([self._block[u.read.attr].owners[u.elements] for u in found])
            chosen, units, _ = distinct_pairs(where[owners != NONE], owners[owners != NONE])
            if np.bincount(chosen).max(initial=0) > _MOST_UNITS_IN_A_TERM:
                raise Obstacle("one term would be computed again for each of many units")
            value = ir.replace(part.value, {use.read: self._moved(use, part) for use in found})
            is_own = part.units[chosen] == units
            for terms, taken in ((own, is_own), (others, ~is_own)):
                terms.append(part.iterations.summed(value, chosen[taken], units[taken], self._unit))
            covered.append(np.isin(np.arange(len(part.units)), chosen[is_own]))
            stays_within = len(np.unique(chosen)) == len(chosen) and (owners != NONE).all()
            is_normalised &= bool(is_own.all() or (is_prior and stays_within))

        def integral(terms: Vector) -> Node:
            total = ir.total(terms)
            return quadrature.log_integral(
                lambda x: self._at(total, x), self._scales, normal, self._unit
            )

        value = integral(own + others)
        if not is_normalised:
            value = ir.sub(value, integral(others))
        times = quadrature.evaluations(len(self._scales), normal)
        return Marginal(list(self._block), value, covered, times)

    def _at(self, node: Node, offsets: Vector) -> Node:
        return ir.replace(node, dict(zip(self._offsets, offsets, strict=True)))

    def _moved(self, use: Use, part: Part) -> Node:
        """What a read gives once the unit's elements have moved."""
        problem, variable = self._problem, use.read.attr
        local, slots = self._block[variable], self._slots[variable]
        element = ir.flat_position(use.read.args, list(map(problem.resolve_fixed, variable.shape)))
        rank, offset = lookup(problem, local.ranks)(element), self._offsets[slots[0]]
        for k in range(1, len(slots)):
            offset = ir.select(ir.eq(rank, k), self._offsets[slots[k]], offset)
        moved, units = self._shifted(use.read, offset)[0], part.units[use.where]
        if (units != NONE).all() and np.array_equal(local.owners[use.elements], units):
            return moved
        is_own = ir.eq(lookup(problem, local.owners)(element), self._unit)
        return ir.select(is_own, moved, use.read)

    def _shifted(self, read: Node, offset: Node) -> tuple[Node, Node]:
        """The new value, and the log of its slope in the offset."""
        low, high = bounds(read.attr)
        if low is ir.MINUS_INF and high is ir.INF:
            return ir.add(read, offset), ir.const(0.0)
        if low is ir.MINUS_INF or high is ir.INF:
            end = high if low is ir.MINUS_INF else low
            gap = ir.sub(read, end)
            return ir.add(end, ir.mul(gap, ir.exp(offset))), ir.add(ir.log(ir.abs_(gap)), offset)
        odds = ir.add(ir.log(ir.div(ir.sub(read, low), ir.sub(high, read))), offset)
        width, tails = ir.sub(high, low), ir.add(ir.softplus(odds), ir.softplus(ir.neg(odds)))
        return ir.add(low, ir.mul(width, ir.sigmoid(odds))), ir.sub(ir.log(width), tails)

    def _jacobian(self) -> Node:
        """A slot that a unit does not fill gets a density of its own, whose integral is 1."""
        terms = []
        for (variable, element), offset, scale in zip(
            self._elements, self._offsets, self._scales, strict=True
        ):
            at, rest = list[Node](), element
            for size in map(self._problem.resolve_fixed, reversed(variable.shape)):
                last = len(at) == len(variable.shape) - 1
                at.append(ir.clamp(rest if last else ir.apply("mod", rest, size), size))
                rest = ir.apply("floordiv", rest, size)
            log_slope = self._shifted(variable.read(at[::-1]), offset)[1]
            spare = ir.add(ir.square(ir.div(offset, scale)), math.log(2 * math.pi))
            spare = ir.sub(ir.mul(-0.5, spare), ir.log(scale))
            terms.append(ir.select(ir.eq(element, NONE), spare, log_slope))
        return ir.total(terms)
