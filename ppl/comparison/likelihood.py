"""The log likelihood of each unit at each draw, derived from the model as it was written.

It is given the other units' data, and all unknowns but those that are summed or integrated out.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ppl import ir
from ppl.analysis.dependence import reachable
from ppl.analysis.jumps import jumps
from ppl.analysis.kinds import why_not_drawable
from ppl.analysis.terms import Obstacle, Term, connected
from ppl.backend.kernel import Floats
from ppl.comparison import continuous, discrete, quadrature
from ppl.comparison.iterations import NONE, Iterations, Part
from ppl.comparison.marginal import Marginal
from ppl.comparison.points import Points, Seen, Units
from ppl.data.dataset import Integers
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.evaluation import Counterparts, Evaluator, draws_of, spread
from ppl.inference.sample import MOST_VALUES, Sample
from ppl.ir import Node
from ppl.ir.model import Draw, Requirement, Variable
from ppl.planning.discrete import finite_values
from ppl.recursion import deep_recursion
from ppl.transform.joint import Joint

# Sums and integrals leave little Monte Carlo error, so costly ones can do with fewer draws.
_AFFORDABLE_TERMS, _FEWEST_DRAWS = 5e8, 1000
_PROBES = 100
_FLAT = ("Flat", "HalfFlat")


class Likelihood:
    """`marginalised` are the unknowns that were summed or integrated out. With `sharing`, which
    suits a few units, these include the effects of the groups that the units are in."""

    @deep_recursion()
    def __init__(self, sample: Sample, points: Points, units: Units, sharing: bool = False) -> None:
        self._sharing = sharing
        self._sample, self.points, self.units = sample, points, units
        self._problem = problem = points.problem
        self._joint = joint = Joint(problem.model)
        needed = set(reachable((v for t in joint.terms for v in t.variables), problem.parents))
        self._unknowns = [variable for variable in problem.model.unknowns if variable in needed]
        for variable in self._unknowns:
            joint.add_prior(variable)
        self._unit = ir.fresh_index(problem.provide_number(units.size))
        self._seen = {seen.observation.order: seen for seen in points.seen}
        self._parts: dict[Term, Part] = {}
        self._taken: dict[Term, Part] = {}
        self._marginals: list[Marginal] = []
        observed = [term for term in joint.terms if self._seen_in(term)]
        if points.count > 1:
            self._sum_out(observed)
        self._integrate_out(observed)
        self.marginalised = [variable for m in self._marginals for variable in m.variables]
        self._refuse_imputed_parts(observed)
        values = [marginal.value for marginal in self._marginals]
        for iterations, value, owners in (self._taken.get(t) or self._part(t) for t in observed):
            chosen = np.flatnonzero(owners != NONE)
            values.append(iterations.summed(value, chosen, owners[chosen], self._unit))
        self._value = ir.real(ir.total(values))

    @property
    def is_separable(self) -> bool:
        """Whether the units share no array that must be computed whole at each draw."""
        return not any(n.varies and n.shape for n in ir.postorder([self._value]))

    def at(self, sample: Sample, threads: int, *, thinning: bool = True) -> Evaluator:
        """Thinned, if all the draws would take too long or too much memory. It serves for any
        likelihood of the same points."""
        terms = sum(m.times * int(mask.sum()) for m in self._marginals for mask in m.covered)
        width = sum(map(self._size, self._joint.dependence.unknowns([self._value])))
        draws = math.prod(sample.shape)
        step = math.ceil(draws * max(terms / _AFFORDABLE_TERMS, width / MOST_VALUES))
        if thinning and (step := min(step, draws // _FEWEST_DRAWS)) > 1:
            sample = sample.thinned(step)
        known, fetch = dict.fromkeys(self._unknowns), Counterparts(sample, self._problem.model)
        return Evaluator(self._problem, spread(sample, None), known, fetch, threads=threads)

    def blocks(self, draws: Evaluator, units: range) -> Iterator[Floats]:
        """(draw, unit), over one stretch of draws after another."""
        with deep_recursion():
            offset = ir.fresh_index(self._problem.provide_number(len(units)))
            start = self._problem.provide_number(units.start) if units.start else ir.ZERO
            unit = ir.within(ir.add(start, offset), ir.size_of(self._unit))
            wanted = ir.tabulate([offset], ir.substitute(self._value, {self._unit: unit}))
        for (block,) in draws.blocks([wanted]):
            yield block

    @deep_recursion()
    def vetoes(self, draws: Evaluator) -> tuple[list[Variable], Integers]:
        """The unknowns that are kept as drawn though the density jumps in them, and the units that
        rule out some of their values. No draw has those, so the weights miss that they count."""
        stepped = jumps([term for term in self._joint.terms if self._seen_in(term)])
        suspects = [
            variable
            for variable in self._joint.dependence.unknowns([self._value])
            if (variable.type is not ir.REAL or variable in stepped)
            and not why_not_drawable(variable)
        ]
        is_ruled_out = np.zeros(self.units.size, bool)
        if suspects:
            from_prior = draws.forgetting(suspects, spread(self._sample, _PROBES))
            for block in self.blocks(from_prior, range(self.units.size)):
                is_ruled_out |= (block == -math.inf).any(axis=0)
        return suspects, np.flatnonzero(is_ruled_out)

    def _seen_in(self, term: Term) -> Seen | None:
        origin = term.origin.observation if isinstance(term.origin, Requirement) else term.origin
        seen = self._seen.get(origin.order) if origin and not isinstance(origin, Draw) else None
        loops = seen.iterations.loops if seen else ()
        return seen if term.indices[: len(loops)] == loops or term.origin is origin else None

    def _part(self, term: Term) -> Part:
        if term not in self._parts:
            if seen := self._seen_in(term):
                iterations, units = (
                    seen.iterations,
                    np.append(self.units.of_point, NONE)[seen.points],
                )
                value = ir.sum_over(term.indices[len(iterations.loops) :], term.value)
                if seen.is_split and not term.wall:
                    value = _given_the_others(term, iterations.loops[0], units)
            else:
                iterations, value = Iterations(self._problem, term.indices), term.value
                (count,) = self._problem.whole_numbers([ir.size_of(iterations.index)])
                units = np.full(count, NONE)
            self._parts[term] = Part(iterations, iterations.flat(value), units)
        return self._parts[term]

    def _terms_of(self, block: Sequence[Variable]) -> list[Term]:
        """Raises Obstacle if the block cannot vary while everything else stays as drawn."""
        terms, dependence = self._joint.mentioning(block), self._joint.dependence
        if any(t in self._taken or ((s := self._seen_in(t)) and s.is_split) for t in terms):
            raise Obstacle("it shares a term with other such unknowns")
        for variable in self._unknowns:
            for draw in variable.draws if variable.type is ir.REAL or variable not in block else ():
                shaping = [draw.guard, draw.law.support.low, draw.law.support.high, *draw.indices]
                if set(block).intersection(dependence.unknowns(shaping)):
                    raise Obstacle("it sets the support of another unknown")
        return [term for term in terms if len(self._part(term).units)]

    def _adopt(self, marginal: Marginal, terms: Sequence[Term]) -> None:
        self._marginals.append(marginal)
        for term, covered in zip(terms, marginal.covered, strict=True):
            part = self._part(term)
            self._taken[term] = part._replace(units=np.where(covered, NONE, part.units))

    def _size(self, variable: Variable) -> float:
        return self._problem.sizes.elements(self._joint.shape(variable))

    def _sum_out(self, observed: Sequence[Term]) -> None:
        """The largest variables first, and together with others of their shape if possible."""
        joint, read = self._joint, {v for term in observed for v in term.variables}
        finite = finite_values(self._problem, joint, self._unknowns)
        by_shape: dict[tuple[Node, ...], list[Variable]] = {}
        for variable in sorted(finite, key=self._size, reverse=True):
            joint.confine(variable, finite[variable].ends)
            by_shape.setdefault(tuple(joint.shape(variable)), []).append(variable)
        for alike in by_shape.values():
            for group in connected(alike, joint.terms):
                for block in [group] + [[variable] for variable in group] * (len(group) > 1):
                    if read.intersection(block):
                        with suppress(Obstacle):
                            terms = self._terms_of(block)
                            values = {variable: finite[variable] for variable in block}
                            parts = list(map(self._part, terms))
                            found = discrete.summed_out(self._problem, values, parts, self._unit)
                            self._adopt(found, terms)

    def _integrate_out(self, observed: Sequence[Term]) -> None:
        local = {}
        for variable in dict.fromkeys(v for term in observed for v in term.variables):
            with suppress(Obstacle):
                local[variable] = self._locality(variable)
        for group in connected(list(local), self._joint.terms):
            block: dict[Variable, continuous.Local] = {}
            for variable in sorted(group, key=lambda v: (not _is_imputed_part(v), local[v].width)):
                wider = block | {variable: local[variable]}
                most = (
                    quadrature.MOST_IF_NORMAL if self._is_normal(list(wider)) else quadrature.MOST
                )
                most = 1 if self._sharing and most == quadrature.MOST else most
                block = wider if sum(own.width for own in wider.values()) <= most else block
            with suppress(Obstacle):
                if terms := self._terms_of(list(block)):
                    self._adopt(self._integral(block, terms), terms)

    def _locality(self, variable: Variable) -> continuous.Local:
        is_plain = len(variable.draws) == len(variable.definitions) and all(
            self._joint.dependence.is_fixed(draw.guard) for draw in variable.draws
        )
        if variable.type is not ir.REAL or not is_plain:
            raise Obstacle("it is not always there")
        is_needed = _is_imputed_part(variable)
        least = 2 if self._sharing else max(self.units.size / 2, 2)
        if not is_needed and self._size(variable) < least:
            raise Obstacle("most units have none of its elements")
        if not is_needed and any(draw.law.improper for draw in variable.draws):
            raise Obstacle("without the unit, it would have no distribution")
        terms = self._terms_of([variable])
        ends = continuous.bounds(variable)
        if any(t.wall for t in terms) or variable in jumps(terms):
            raise Obstacle("the density jumps in it")
        if any(self._joint.symbolic(end) is not end for end in ends):
            raise Obstacle("its support is no plain interval")
        local = continuous.locality(
            self._problem, variable, list(map(self._part, terms)), self._sharing
        )
        if not is_needed and local.width == len(local.owners):
            raise Obstacle("all of it bears on one unit")
        return local

    def _is_normal(self, block: list[Variable]) -> bool:
        return continuous.is_normal(block, self._joint.mentioning(block))

    def _integral(self, block: dict[Variable, continuous.Local], terms: list[Term]) -> Marginal:
        some, spreads = self._sample.thinned(math.ceil(self._sample.shape[1] / 25)), {}
        for variable, draws in zip(block, draws_of(some, list(block)), strict=True):
            each = draws.reshape(len(draws), -1).std(axis=0)[block[variable].owners != NONE]
            spreads[variable] = float(np.median(each)) or 1.0
        parts = list(map(self._part, terms))
        priors = [isinstance(t.origin, Draw) and t.origin.variable in block for t in terms]
        integral = continuous.Integral(self._problem, block, spreads, parts, self._unit)
        return integral.marginal(self._is_normal(list(block)), priors)

    def _refuse_imputed_parts(self, observed: Sequence[Term]) -> None:
        """The density of a vector counts its imputed cells as if they had been seen."""
        for term in observed:
            seen = self._seen_in(term)
            if seen and seen.observation.elements and not seen.is_split:
                for variable in self._joint.dependence.unknowns([seen.observation.value]):
                    if variable not in self.marginalised:
                        message = f"pplc cannot integrate the empty cells of `{variable.name}` out"
                        hint = "compare the models on the rows that are complete"
                        raise PplError(Diagnostic("E0544", message, term.span, hint))


def _is_imputed_part(variable: Variable) -> bool:
    """Whether it holds the empty cells of an observed vector."""
    return all(draw.law.improper and draw.law.name not in _FLAT for draw in variable.draws)


def _given_the_others(term: Term, element: Node, units: Integers) -> Node:
    """The density of one element of a normal vector, from a row of its precision matrix."""
    if np.bincount(units[units != NONE]).max(initial=0) > 1:
        message = "pplc can leave out the elements of this vector only one at a time"
        raise PplError(Diagnostic("E0544", message, term.span, "do without `--leave-out`"))
    whitened = [
        n for n in ir.postorder([term.value]) if n.op == "routine" and n.attr == "solve_lower"
    ][-1]
    size = whitened.shape[0]
    i, j = ir.fresh_index(size), ir.fresh_index(size)
    inverse = ir.routine("solve", whitened.args[0], ir.tabulate([i, j], ir.real(ir.eq(i, j))))
    entry = ir.get(inverse, i, ir.within(element, size))
    precision = ir.reduce("add", i, ir.square(entry))
    pull = ir.reduce("add", i, ir.mul(entry, ir.get(whitened, i)))
    misfit = ir.div(ir.square(pull), precision)
    return ir.mul(0.5, ir.sub(ir.log(ir.div(precision, 2 * math.pi)), misfit))
