"""Planning for discrete unknowns: exact sums where they are affordable, and else Gibbs."""

import math
from collections.abc import Sequence
from functools import partial

from ppl import ir
from ppl.analysis.conjugacy import conjugacy, family_of
from ppl.analysis.dependence import reachable
from ppl.analysis.terms import Obstacle, connected
from ppl.binding.problem import Problem
from ppl.binding.validation import reported
from ppl.ir import Node
from ppl.ir.model import DECIDE, Assignment, Variable
from ppl.planning.agenda import ASKED, Agenda
from ppl.planning.plan import Update
from ppl.transform import collapsed, sweeps
from ppl.transform.closed_forms import closed_form, integrate_out
from ppl.transform.hidden_chains import sum_out_chain
from ppl.transform.joint import Joint
from ppl.transform.sum_out import Values, sum_out

MAX_VALUES = 1_000_000
# Terms that a sum over a variable's values may evaluate at each gradient.
MAX_PLATE_WORK = 5e8
# With this many values a slice step is the cheaper way, unless the terms are few.
_MANY_VALUES, _MAX_WORK_OF_MANY_VALUES = 2000, 2e6


def finite_values(
    problem: Problem, joint: Joint, variables: Sequence[Variable]
) -> dict[Variable, Values]:
    """The range of each discrete variable that has one of a workable size."""
    ends: dict[Variable, list[Node]] = {}
    for variable in variables:
        if variable.type is ir.BOOL:
            ends[variable] = [ir.ZERO, ir.ONE]
        elif variable.dimension:
            ends[variable] = [
                ir.ZERO,
                ir.const(max(len(problem.labels(variable.dimension)), 1) - 1),
            ]
        elif variable.type is ir.INT:
            ends[variable] = [_end(joint, variable, "min"), _end(joint, variable, "max")]
    numbers = iter(map(float, problem.evaluate([node for pair in ends.values() for node in pair])))
    found = {}
    for variable, low, high in zip(ends, numbers, numbers, strict=True):
        if low > high:
            found[variable] = Values(0, 1)  # No statement draws it.
        elif high - low < MAX_VALUES:
            found[variable] = Values(math.ceil(low), math.floor(high) - math.ceil(low) + 1)
    return found


def _end(joint: Joint, variable: Variable, kind: str) -> Node:
    ends = []
    for definition in variable.definitions:
        if isinstance(definition, Assignment):
            bound = definition.value
        else:
            bound = definition.law.support.low if kind == "min" else definition.law.support.high
        bound = joint.symbolic(bound)
        if bound.varies:
            ends.append(ir.real(joint.guarantees.bounds(bound)[kind == "max"]))
        elif bound.free:
            guard = joint.dependence.split(definition.guard)[0]
            each = ir.select(guard, ir.real(bound), ir.identity_of(kind, ir.REAL))
            ends.append(ir.reduce_over(kind, [*definition.indices, *definition.elements], each))
        else:
            ends.append(ir.real(bound))
    return ir.combine(kind, ends, 0)


def solve_networks(agenda: Agenda) -> None:
    """The parts of the model that are discrete throughout. Variables that no evidence bears on
    could be drawn forward, but are exact too if that is affordable."""
    plan, problem = agenda.plan, agenda.problem
    groups = connected(list(agenda.pool), plan.joint.terms)
    pure = [group for group in groups if all(variable in plan.finite for variable in group)]
    needed = [variable for group in pure for variable in group]
    unobserved = [v for v in plan.finite if v not in plan.choices and v not in agenda.pool]
    unobserved = [v for v in unobserved if v.draws[0].law.name != DECIDE]
    allowed = {*needed, *unobserved}
    extra = [
        variable
        for variable in unobserved
        if all(other in allowed for other in reachable([variable], problem.parents) if other.draws)
    ]
    if (extra and _eliminate(agenda, needed, extra)) or _eliminate(agenda, needed):
        return
    for group in pure if len(pure) > 1 else ():
        _eliminate(agenda, group)


def _eliminate(agenda: Agenda, needed: Sequence[Variable], extra: Sequence[Variable] = ()) -> bool:
    plan, problem, joint = agenda.plan, agenda.problem, agenda.plan.joint.copy()
    finite = {variable: plan.finite[variable] for variable in (*needed, *extra)}
    if not finite:
        return True
    from ppl.planning import networks

    for variable in extra:
        joint.add_prior(variable)
        joint.confine(variable, finite[variable].ends)
    try:
        exact = networks.eliminate(problem, joint, finite, agenda.keys.stream(), reported(problem))
    except Obstacle as obstacle:
        agenda.pass_over(finite, "enumerate", obstacle)
        return False
    plan.joint = joint
    plan.exact_reports |= exact
    agenda.choose(finite, "enumerate", "discrete, and summed out exactly by variable elimination")
    return True


def sum_out_the_rest(agenda: Agenda) -> None:
    """Independent elements first, as plain loops, and then whatever ties the rest together."""
    while _sum_out_one(agenda):
        pass
    for group in connected(agenda.finite, agenda.plan.joint.terms):
        if len(group) > 1 or not _sum_out_chain(agenda, group[0]):
            _eliminate(agenda, group)


def _sum_out_chain(agenda: Agenda, variable: Variable) -> bool:
    joint, values = agenda.plan.joint, agenda.plan.finite[variable]
    if values.size**2 * agenda.problem.sizes.elements(joint.shape(variable)) > MAX_PLATE_WORK:
        return False
    try:
        sum_out_chain(joint, variable, values, agenda.keys.stream())
    except Obstacle:
        return False
    agenda.choose([variable], "enumerate", "a discrete chain, summed out by the forward algorithm")
    return True


def _sum_out_one(agenda: Agenda) -> bool:
    joint, sizes = agenda.plan.joint, agenda.problem.sizes
    finite = {variable: agenda.plan.finite[variable] for variable in agenda.finite}

    def awkwardness(variable: Variable) -> tuple[float, int]:
        neighbours = {v for term in joint.mentioning([variable]) for v in term.variables}
        return -sizes.elements(joint.shape(variable)), len(neighbours & finite.keys())

    def is_affordable(count: int, nests: list[tuple[Node, ...]]) -> bool:
        work = count * sum(map(sizes.iterations, nests))
        return work <= (_MAX_WORK_OF_MANY_VALUES if count > _MANY_VALUES else MAX_PLATE_WORK)

    for variable in sorted(finite, key=awkwardness):
        affordable = partial(is_affordable, finite[variable].size)
        try:
            sum_out(joint, variable, finite, agenda.keys.stream(), affordable)
        except Obstacle as obstacle:
            agenda.pass_over([variable], "enumerate", obstacle)
            continue
        each = ", element by element" * bool(variable.axes)
        agenda.choose([variable], "enumerate", f"discrete, and summed out exactly{each}")
        return True
    return False


def collapse(agenda: Agenda, *, asked: bool) -> None:
    """Where discrete variables only add to the counts of Dirichlet ones, and there is no other
    unknown, the counts are all that a Gibbs step needs. A single vector of weights is too few
    coordinates for that to beat an exact sum."""
    for group in connected(list(agenda.pool), agenda.plan.joint.terms):
        discrete = [variable for variable in group if variable in agenda.plan.finite]
        proportions = [variable for variable in group if family_of(variable) == "dirichlet"]
        if discrete and any(asked or len(variable.axes) > 1 for variable in proportions):
            try:
                _collapse(agenda, discrete, proportions)
            except Obstacle as obstacle:
                agenda.pass_over(discrete, "collapsed-gibbs", obstacle)


def _collapse(agenda: Agenda, discrete: list[Variable], proportions: list[Variable]) -> None:
    plan, joint = agenda.plan, agenda.plan.joint.copy()
    forms, updates = [], []
    for variable in proportions:
        found = conjugacy(variable, joint.mentioning([variable]))
        forms.append(closed_form(joint, found, agenda.keys.stream()))
        integrate_out(joint, forms[-1])
    integrals = [form.integral for form in forms]
    for variable in discrete:
        terms = [term for term in joint.mentioning([variable]) if term not in integrals]
        for term in terms:
            if any(other not in plan.finite for other in term.variables):
                raise Obstacle("other continuous unknowns bear on it too", term.span)
        counts = [c for f in forms if (c := collapsed.counts_of(joint, f.conjugacy, variable))]
        for family in counts:
            if not agenda.problem.evaluate([family.is_one_each])[0]:
                raise collapsed.too_many_counts(variable, family.proportions)
        step = partial(
            collapsed.step,
            terms=terms,
            families=counts,
            values=plan.finite[variable],
            key=agenda.keys.stream(),
        )
        updates.append(Update(variable, step, terms))
    plan.joint = joint
    plan.updates += updates
    why = "discrete, and updated from the counts that they add to"
    agenda.choose(discrete, "collapsed-gibbs", why)
    why = "Dirichlet given the counts, so integrated out and drawn back"
    agenda.choose(proportions, "collapsed-gibbs", why)


def give_gibbs_steps(agenda: Agenda, *, asked: bool) -> None:
    plan = agenda.plan
    for variable in agenda.finite:
        terms, values = plan.joint.mentioning([variable]), plan.finite[variable]
        if values.size > _MANY_VALUES and not asked:
            continue  # A slice step is far cheaper than a look at every value.
        step = partial(sweeps.gibbs, terms=terms, values=values, key=agenda.keys.stream())
        plan.updates.append(Update(variable, step, terms))
        reason = f"discrete, but not summed out: {agenda.why_not(variable, 'enumerate')}"
        agenda.choose([variable], "gibbs", ASKED if asked else reason)
