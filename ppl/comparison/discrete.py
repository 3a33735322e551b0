"""Summing the discrete unknowns that an observation reads out of its likelihood.

A site is one element of each of some variables. Given all else, a unit's likelihood is the total
over a site's cases of every term that reads it, over the same total without the unit's own terms.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.terms import Mentions, Obstacle
from ppl.binding.problem import Problem
from ppl.comparison.iterations import (
    NONE,
    Iterations,
    Lookup,
    Part,
    Use,
    distinct_pairs,
    end_to_end,
    lookup,
    uses,
)
from ppl.comparison.marginal import Marginal
from ppl.data.dataset import Integers, Mask
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.transform.sum_out import Values

# Terms for each draw. Few cases are worth summing over at any size.
_FEW_CASES, _MOST_WORK = 100, 1e6

# Of a position, the case of the site before it, and its own case.
_Table = Callable[[Node, Node, Node], Node]


class _Placed(NamedTuple):
    """Each iteration's site, or `NONE`, and whether it reads the site before that too."""

    part: Part
    uses: list[Use]
    sites: Integers
    looks_back: Integers

    @property
    def is_observed(self) -> Mask:
        return np.asarray((self.sites != NONE) & (self.part.units != NONE))


def summed_out(
    problem: Problem, block: Mapping[Variable, Values], parts: Sequence[Part], unit: Node
) -> Marginal:
    """Raises Obstacle unless the sites are independent or form chains, or each unit has one."""
    found = [(part, uses(part, Mentions(block))) for part in parts]
    if any(use.read.free - {part.iterations.index} for part, own in found for use in own):
        raise Obstacle("a term reads many of its elements")
    try:
        by_part = [[_place(part, own)] for part, own in found]
    except Obstacle:
        by_part = _given_neighbours(block, found)
    placed = [each for own in by_part for each in own]
    count = max(int(p.sites.max(initial=0)) for p in placed) + 1
    linked = np.zeros(count, bool)
    for p in placed:
        linked[p.sites[p.looks_back]] = True
    cases = math.prod(values.size for values in block.values()) ** (2 if linked.any() else 1)
    if cases > _FEW_CASES and cases * sum(len(part.units) for part in parts) > _MOST_WORK:
        raise Obstacle("there are too many cases")
    covered = [np.logical_or.reduce([p.is_observed for p in own]) for own in by_part]
    value = _Sites(problem, block, placed, linked).likelihood(unit)
    return Marginal(list(block), value, covered, cases)


def _place(part: Part, found: list[Use]) -> _Placed:
    highest = np.full(len(part.units), NONE)
    for use in found:
        np.maximum.at(highest, use.where, use.elements)
    gaps = [highest[use.where] - use.elements for use in found]
    if any(gap.max(initial=0) > 1 for gap in gaps):
        raise Obstacle("its elements depend on each other")
    looks_back = end_to_end([use.where[gap == 1] for use, gap in zip(found, gaps, strict=True)])
    return _Placed(part, found, highest, looks_back)


def _given_neighbours(
    block: Mapping[Variable, Values], found: Sequence[tuple[Part, list[Use]]]
) -> list[list[_Placed]]:
    """On any other graph, a term counts for each site that it reads, with the others as drawn."""
    units = end_to_end([part.units[use.where] for part, own in found for use in own])
    sites = end_to_end([use.elements for _, own in found for use in own])
    units, _, _ = distinct_pairs(units[units != NONE], sites[units != NONE])
    if len(block) > 1 or len(np.unique(units)) < len(units):
        raise Obstacle("a unit has several elements that depend on each other")
    by_part = []
    for part, own in found:
        elements = np.full((len(own), len(part.units)), NONE)
        for row, use in zip(elements, own, strict=True):
            row[use.where] = use.elements
        placed = []
        for k, use in enumerate(own):
            # Where two reads meet, the first of them stands for both.
            same = {
                other: ir.select(
                    ir.conjunction(map(ir.eq, other.args, use.read.args)), use.read, other
                )
                for other, _, _ in own[k + 1 :]
            }
            places = np.where((elements[:k] == elements[k]).any(axis=0), NONE, elements[k])
            # Listed in no iteration, the read never counts as one of the site before.
            alone = use._replace(where=use.where[:0], elements=use.elements[:0])
            merged = part._replace(value=ir.replace(part.value, same))
            placed.append(_Placed(merged, [alone], places, alone.where))
        by_part.append(placed)
    return by_part


class _Sites:
    """A pair is a unit together with a site that its observations read."""

    def __init__(
        self,
        problem: Problem,
        block: Mapping[Variable, Values],
        placed: list[_Placed],
        linked: Mask,
    ) -> None:
        self._problem, self._block, self._linked = problem, block, linked
        size = math.prod(values.size for values in block.values())
        self._before, self._case = ir.fresh_index(size if linked.any() else 1), ir.fresh_index(size)
        self._site = ir.fresh_index(problem.provide_number(len(linked)))
        owned = [(p, p.is_observed) for p in placed]
        self._units, self._sites, pairs = distinct_pairs(
            end_to_end([p.part.units[own] for p, own in owned]),
            end_to_end([p.sites[own] for p, own in owned]),
        )
        self._pairs = Iterations(
            problem, [ir.fresh_index(problem.provide_number(len(self._units)))]
        )
        own_terms, other_terms, start = [], [], 0
        for p, own in owned:
            value, summed = self._at_cases(p), p.part.iterations.summed
            chosen, others = np.flatnonzero(own), np.flatnonzero(~own & (p.sites != NONE))
            keys, start = pairs[start : start + len(chosen)], start + len(chosen)
            own_terms.append(summed(value, chosen, keys, self._pairs.index))
            other_terms.append(summed(value, others, p.sites[others], self._site))
        self._own = self._table(self._pairs.index, _possible(ir.total(own_terms)))
        self._others = self._table(self._site, _possible(ir.total(other_terms)))

    def _at_cases(self, placed: _Placed) -> Node:
        index, values = placed.part.iterations.index, {}
        for use in placed.uses:
            is_earlier = placed.sites[use.where] != use.elements
            flags = np.full(len(placed.sites), int(is_earlier[:1].sum()))
            flags[use.where] = is_earlier
            earlier = ir.ne(lookup(self._problem, flags)(index), 0)
            case = ir.select(earlier, self._before, self._case)
            values[use.read] = self._value(use.read.attr, case)
        return ir.replace(placed.part.value, values)

    def _value(self, variable: Variable, case: Node) -> Node:
        """A case counts through the variables' values as a number does through its digits."""
        values, earlier = self._block[variable], list(self._block)
        if len(earlier) > 1:
            stride = math.prod(self._block[v].size for v in earlier[: earlier.index(variable)])
            case = ir.apply("mod", ir.apply("floordiv", case, stride), values.size)
        return values.at(case, variable.type)

    def _table(self, index: Node, element: Node) -> _Table:
        axes = [axis for axis in (self._before, self._case) if axis in element.free] + [index]
        array = ir.tabulate(axes, element)

        def at(position: Node, before: Node, case: Node) -> Node:
            given = {self._before: before, self._case: case}
            place = ir.within(position, ir.size_of(index))
            return ir.get(array, *(given.get(axis, place) for axis in axes))

        return at

    def _by_site(self, change: Lookup) -> _Table:
        """The total of something about each of a site's pairs."""
        own = change(self._own(self._pairs.index, self._before, self._case))
        every = np.arange(len(self._sites))
        return self._table(self._site, self._pairs.summed(own, every, self._sites, self._site))

    def likelihood(self, unit: Node) -> Node:
        pairs, every = self._pairs, np.arange(len(self._units))
        if not self._linked.any() or len(np.unique(self._units)) == len(self._units):
            return pairs.summed(self._of_pair(), every, self._units, unit)
        chains = np.cumsum(~self._linked) - 1
        found, owners, _ = distinct_pairs(chains[self._sites], self._units)
        if len(np.unique(found)) < len(found):
            raise Obstacle("a unit has several links of a chain, but not all of it")
        owner = np.full(chains[-1] + 1, NONE)
        owner[found] = owners
        sites = Iterations(self._problem, [self._site])
        ends = np.flatnonzero(np.append(~self._linked[1:], True) & (owner[chains] != NONE))
        totals = [
            ir.reduce("logsumexp", self._case, self._passed(terms, ir.UP)(self._site, self._case))
            for terms in (self._everything, self._others)
        ]
        return sites.summed(sites.flat(ir.sub(*totals)), ends, owner[chains][ends], unit)

    def _everything(self, site: Node, before: Node, case: Node) -> Node:
        observed = self._by_site(lambda own: own)
        return ir.add(self._others(site, before, case), observed(site, before, case))

    def _of_pair(self) -> Node:
        pair, cases = self._pairs.index, (self._before, self._case)
        site = ir.within(lookup(self._problem, self._sites)(pair), ir.size_of(self._site))
        own, rest = self._own(pair, *cases), self._others(site, *cases)
        if len(np.unique(self._sites)) < len(self._sites):
            # Minus infinity cannot be taken off a total again, so such terms are counted apart.
            finite, zeros = (self._by_site(part)(site, *cases) for part in (_finite, _zeros))
            others = ir.select(ir.eq(zeros, _zeros(own)), ir.sub(finite, _finite(own)), -math.inf)
            rest = ir.add(rest, others)
        if self._linked.any():
            reaching = self._reaching(self._passed(self._everything, ir.UP), site, self._before)
            following = self._passed(self._everything, ir.DOWN)(site, self._case)
            rest = ir.total([rest, reaching, following])
        summed = cases if self._linked.any() else cases[1:]
        totals = (ir.reduce_over("logsumexp", summed, x) for x in (ir.add(rest, own), rest))
        return ir.sub(*totals)

    def _is_linked(self, site: Node) -> Node:
        """The site after the last may be asked about."""
        flags = self._problem.provide(np.append(self._linked, False))
        return ir.ne(ir.get(flags, ir.within(site, flags.shape[0])), 0)

    def _reaching(self, forward: Callable[[Node, Node], Node], site: Node, before: Node) -> Node:
        earlier = forward(ir.clamp(ir.sub(site, 1), ir.size_of(self._site)), before)
        return ir.masked(self._is_linked(site), earlier)

    def _passed(self, terms: _Table, direction: int) -> Callable[[Node, Node], Node]:
        """For a site's case, the log total over its chain: up to it, or else beyond it."""
        site, before, case = self._site, self._before, self._case
        state, shape = ir.fresh_state(varies=True), [ir.size_of(site), ir.size_of(case)]
        so_far = ir.view(state, 0, ir.REAL, shape)
        if direction == ir.UP:
            reaching = self._reaching(lambda *at: ir.get(so_far, *at), site, before)
            total = ir.reduce("logsumexp", before, ir.add(reaching, terms(site, before, case)))
        else:
            after, ahead = ir.clamp(ir.add(site, 1), shape[0]), ir.fresh_index(shape[1])
            onward = ir.add(terms(after, case, ahead), ir.get(so_far, after, ahead))
            total = ir.masked(
                self._is_linked(ir.add(site, 1)), ir.reduce("logsumexp", ahead, onward)
            )
        step = ir.step(state, ir.loop(case, ir.put(total, [site, case])))
        whole = ir.recurrence(state, ir.loop(site, step, direction), [(ir.REAL, shape)])
        return lambda *at: ir.get(ir.part(whole, 0), *at)


def _possible(total: Node) -> Node:
    """Beyond a wall, the other terms need not be numbers."""
    return ir.select(ir.lt(ir.real(total), ir.INF), total, ir.MINUS_INF)


def _finite(term: Node) -> Node:
    return ir.masked(ir.ne(term, ir.MINUS_INF), term)


def _zeros(term: Node) -> Node:
    return ir.real(ir.eq(term, ir.MINUS_INF))
