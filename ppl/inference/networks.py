"""Discrete variables as a ground factor graph, summed out by variable elimination."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.terms import Mentions, Obstacle, Piece, Term, regrouped, whole
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.problem import Problem
from ppl.inference.target import Floats
from ppl.ir import Node
from ppl.ir.model import Draw, Report, Variable
from ppl.solvers import factor_graph
from ppl.transform.joint import Joint, split_guard
from ppl.transform.sum_out import Values, is_visible, narrow_pieces

MAX_NODES = 500_000
# Table entries that one sum may visit: once for all, or at every gradient.
MAX_COST_ONCE, MAX_COST_REPEATED = 2e8, 2e6
_MAX_TABLE, _MAX_QUERY = 2**22, 2**16


class Cases(NamedTuple):
    """The exact distribution of a reported value. Each array is (element, case)."""

    values: Floats
    probabilities: Floats


class _Factor(NamedTuple):
    """Arrays over its instances. One that is `shared` has the same table in all of them."""

    keep: Node
    variables: list[Node]
    table: Node
    cases: int
    shared: bool


class _Ground:
    """Numbers the elements of some variables, and turns pieces into factors over them."""

    def __init__(self, problem: Problem, joint: Joint, finite: Mapping[Variable, Values]) -> None:
        self._finite, self.mentions = finite, Mentions(finite)
        self._shapes = {variable: joint.shape(variable) for variable in finite}
        counts = problem.whole_numbers([ir.element_count(s) for s in self._shapes.values()])
        if sum(counts) > MAX_NODES:
            raise Obstacle(f"there are over {MAX_NODES:,} discrete elements")
        self._counts = dict(zip(finite, counts, strict=True))
        starts = np.cumsum([0, *counts]).tolist()
        self._starts = {
            v: problem.provide_number(s) if s and self._shapes[v] else ir.const(s)
            for v, s in zip(finite, starts, strict=False)
        }
        self.cardinalities = np.repeat([values.size for values in finite.values()], counts)

    def node(self, variable: Variable, at: Sequence[Node]) -> Node:
        return ir.add(self._starts[variable], ir.flat_position(at, self._shapes[variable]))

    def factor(self, piece: Piece, largest: int) -> _Factor:
        keep, mask = split_guard(piece.mask)
        value = ir.real(piece._replace(mask=mask).value)
        reads = self.mentions.reads(value)
        # Where the data does not say which element is read, the table is over all of them.
        hidden = dict.fromkeys(read.attr for read in reads if not is_visible(read, piece.indices))
        scope = [
            (read.attr, self.node(read.attr, read.args))
            for read in reads
            if read.attr not in hidden
        ]
        if sum(self._counts[v] * math.log2(self._finite[v].size) for v in hidden) > math.log2(
            largest
        ):
            raise Obstacle("one term reads too many of its elements")
        scope += [(v, ir.add(self._starts[v], k)) for v in hidden for k in range(self._counts[v])]
        cases = [ir.fresh_index(self._finite[variable].size) for variable, _ in scope]
        if (case_count := math.prod(self._finite[v].size for v, _ in scope)) > largest:
            raise Obstacle("one term reads too many discrete values")
        chosen = {
            node: self._finite[v].at(k, v.type) for (v, node), k in zip(scope, cases, strict=True)
        }

        def rule(read: Node) -> Node | None:
            if read.op != "read" or read.attr not in self._finite:
                return None
            wanted = self.node(read.attr, read.args)
            if wanted in chosen:
                return chosen[wanted]
            result = ir.zero(read.type)
            for variable, node in scope:
                if variable is read.attr:
                    result = ir.select(ir.eq(wanted, node), chosen[node], result)
            return result

        entry = ir.Rewriter(rule)(value)
        instance, count = ir.numbering(piece.indices)

        def by_instance(element: Node, *more: Node) -> Node:
            if ir.is_rectangular(piece.indices):
                return ir.tabulate([*piece.indices, *more], element)
            update = ir.loop_over([*piece.indices, *more], ir.put(element, [instance, *more]))
            return ir.array(element.type, [count, *map(ir.size_of, more)], update)

        shared = entry.free.isdisjoint(piece.indices)
        table = ir.tabulate(cases, entry) if shared else by_instance(entry, *cases)
        return _Factor(
            by_instance(keep), [by_instance(node) for _, node in scope], table, case_count, shared
        )


def eliminate(
    problem: Problem,
    joint: Joint,
    finite: Mapping[Variable, Values],
    key: Node,
    reports: Sequence[Report] = (),
) -> dict[str, Cases]:
    """Takes the variables out of `joint`. If nothing else bears on them, it also gives the exact
    distributions of those reports that depend on a few of them alone."""
    ground, terms = _Ground(problem, joint, finite), joint.mentioning(finite)
    is_fixed = all(variable in finite for term in terms for variable in term.variables)
    has_walls = any(term.wall for term in terms)
    factors, rest = [], []
    for term in terms:
        found = list(narrow_pieces(term, ground.mentions))
        rest += regrouped(term, [piece for piece in found if not ground.mentions(piece.node)])
        for piece in (piece for piece in found if ground.mentions(piece.node)):
            if has_walls and not is_fixed and not term.wall:
                # Beyond a wall, the other terms need not be numbers.
                value = ir.mul(piece.weight, piece.node)
                piece = whole(
                    ir.select(ir.lt(value, ir.INF), value, ir.MINUS_INF), piece.indices
                )._replace(mask=piece.mask)
            try:
                factors.append(ground.factor(piece, _MAX_TABLE))
            except Obstacle as obstacle:
                raise Obstacle(obstacle.reason, term.span) from None
    queries = _queries(joint, ground, reports) if is_fixed else {}
    limit = MAX_COST_ONCE if is_fixed else max(MAX_COST_REPEATED, 100 * ground.cardinalities.sum())
    if sum(problem.sizes.elements(factor.table.shape) for factor in factors) > MAX_COST_ONCE:
        raise Obstacle("its tables would not fit in memory")
    layout = _Layout(problem, factors, list(queries.values()), with_tables=is_fixed)
    with problem.timing():
        schedule = factor_graph.plan(ground.cardinalities, layout.groups, limit)
    if isinstance(schedule, factor_graph.TooCostly):
        if any(len(query.variables) > 1 for query in queries.values()):
            simple = [
                r for r in reports if r.name in queries and len(queries[r.name].variables) == 1
            ]
            return eliminate(problem, joint, finite, key, simple)
        raise Obstacle(f"an exact sum would take over {limit:,.0f} steps")
    program = problem.provide(schedule.program)
    size, scratch, count = map(
        problem.provide_number,
        (schedule.state_size, schedule.scratch_size, len(ground.cardinalities)),
    )
    values = problem.provide(layout.values(has_walls)) if is_fixed else layout.values_node(problem)
    state = ir.solve("elimination", "reduce", size, scratch, program, values)
    exact = {}
    if is_fixed:
        slopes = ir.solve("elimination", "slopes", values.shape[0], scratch, program, values, state)
        messages, marginals = problem.evaluate([state, slopes])
        _refuse_impossible(messages[0], terms)
        state = problem.provide(messages)
        exact = dict(zip(queries, layout.answers(marginals), strict=True))
    joint.replace(terms, [*rest, Term(terms[0].span, (), ir.get(state, ir.ZERO))] if terms else [])
    drawn = ir.solve("elimination", "sample", count, scratch, program, values, state, key)
    for variable, cases in finite.items():

        def recover(
            at: Sequence[Node], variable: Variable = variable, cases: Values = cases
        ) -> Node:
            return cases.at(
                ir.convert(ir.get(drawn, ground.node(variable, at)), ir.INT), variable.type
            )

        joint.recoveries[variable] = recover
    return exact


def _queries(joint: Joint, ground: _Ground, reports: Sequence[Report]) -> dict[str, _Factor]:
    """A factor of zeros over what a report reads gets that joint marginal for nothing."""
    queries = {}
    for report in reports:
        element = joint.symbolic(report.element)
        indices = tuple(map(joint.symbolic, report.indices))
        probe = Term(report.span, indices, element)
        is_own = probe.variables and all(v in ground.mentions.variables for v in probe.variables)
        if is_own and not any(index.varies for index in indices):
            try:
                queries[report.name] = ground.factor(whole(element, indices), _MAX_QUERY)
            except Obstacle:
                continue
    return queries


def _refuse_impossible(log_total: float, terms: Sequence[Term]) -> None:
    if math.isfinite(log_total):
        return
    evidence = [term for term in terms if not isinstance(term.origin, Draw)] or terms
    if log_total < 0:
        message = (
            "this and the other observations cannot all hold: together they have probability zero"
        )
        raise PplError(Diagnostic("E0409", message, evidence[-1].span))
    message = "a probability in this part of the model is infinite, or not a number"
    raise PplError(
        Diagnostic(
            "E0601",
            message,
            evidence[-1].span,
            "look for the log of a negative number, or for 0 / 0",
        )
    )


class _Layout:
    """Where each table lies in the solver's one vector of values."""

    def __init__(
        self, problem: Problem, factors: list[_Factor], queries: list[_Factor], *, with_tables: bool
    ) -> None:
        every = [*factors, *queries]
        wanted = [node for factor in every for node in (factor.keep, *factor.variables)]
        wanted = list(dict.fromkeys([*wanted, *(factor.table for factor in every if with_tables)]))
        self._arrays = dict(zip(wanted, problem.evaluate(wanted), strict=True))
        self._starts: dict[Node, int] = {}
        self._queries: list[tuple[_Factor, int, int]] = []
        self.size = 0
        self.groups: list[factor_graph.Factors] = []
        for place, factor in enumerate(every):
            keep = self._arrays[factor.keep].ravel().astype(bool)
            own_tables = place >= len(factors) or not factor.shared
            start = (
                self.size
                if place >= len(factors)
                else self._starts.setdefault(factor.table, self.size)
            )
            if start == self.size:
                self.size += factor.cases * (len(keep) if own_tables else 1)
            if place >= len(factors):
                self._queries.append((factor, start, len(keep)))
            offsets = start + np.arange(len(keep)) * factor.cases * own_tables
            nodes = np.stack([self._arrays[node].ravel() for node in factor.variables], axis=-1)
            self.groups.append(factor_graph.Factors(nodes[keep].astype(np.int64), offsets[keep]))

    def values(self, has_walls: bool) -> Floats:
        values = np.zeros(self.size)
        for table, start in self._starts.items():
            entries = self._arrays[table].ravel()
            values[start : start + len(entries)] = entries
        # Beyond a wall, the other terms need not be numbers.
        return np.where(values < np.inf, values, -np.inf) if has_walls else values

    def values_node(self, problem: Problem) -> Node:
        size, updates = problem.provide_number(self.size), []
        for table, start in self._starts.items():
            at = [ir.fresh_index(length) for length in table.shape]
            place = ir.add(problem.provide_number(start), ir.flat_position(at, table.shape))
            updates.append(ir.loop_over(at, ir.put(ir.get(table, *at), [place])))
        return ir.array(ir.REAL, [size], ir.together(updates))

    def answers(self, marginals: Floats) -> list[Cases]:
        found = []
        for factor, start, count in self._queries:
            probabilities = marginals[start : start + count * factor.cases].reshape(
                count, factor.cases
            )
            values = self._arrays[factor.table].reshape(-1, factor.cases)
            found.append(Cases(np.broadcast_to(values, probabilities.shape), probabilities))
        return found
