"""Discrete variables as a ground factor graph, summed out by variable elimination."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from ppl import ir
from ppl.analysis.terms import Obstacle, Term, regrouped, whole
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import Draw, Report, Variable
from ppl.planning.grounding import Cases, Factor, Ground, Layout
from ppl.solvers import factor_graph
from ppl.transform.joint import Joint
from ppl.transform.sum_out import Values, narrow_pieces

# Table entries that one sum may visit: once for all, or at every gradient.
MAX_COST_ONCE, MAX_COST_REPEATED = 2e8, 2e6
_MAX_TABLE, _MAX_QUERY = 2**22, 2**16


def eliminate(
    problem: Problem,
    joint: Joint,
    finite: Mapping[Variable, Values],
    key: Node,
    reports: Sequence[Report] = (),
) -> dict[str, Cases]:
    """Takes the variables out of `joint`. If nothing else bears on them, it also gives the exact
    distributions of those reports that depend on a few of them alone."""
    ground, terms = Ground(problem, joint, finite), joint.mentioning(finite)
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
    if sum(problem.sizes.elements(factor.table.shape) for factor in factors) > limit:
        raise Obstacle(f"its tables would have over {limit:,.0f} entries")
    layout = Layout(problem, factors, list(queries.values()), with_tables=is_fixed)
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
    joint.replace(terms, [*rest, Term(next(iter(finite)).span, (), ir.get(state, ir.ZERO))])
    drawn = ir.solve("elimination", "sample", count, scratch, program, values, state, key)

    def recover(variable: Variable, at: Sequence[Node]) -> Node:
        case = ir.convert(ir.get(drawn, ground.node(variable, at)), ir.INT)
        return finite[variable].at(case, variable.type)

    joint.recoveries |= {variable: partial(recover, variable) for variable in finite}
    return exact


def _queries(joint: Joint, ground: Ground, reports: Sequence[Report]) -> dict[str, Factor]:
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
