"""Planning for discrete unknowns: exact sums where they are affordable, and else Gibbs."""

import math
from collections.abc import Sequence
from functools import partial

from ppl import ir
from ppl.analysis.conjugacy import conjugacy, family_of
from ppl.analysis.dependence import reachable
from ppl.analysis.terms import Obstacle, connected
from ppl.inference import networks
from ppl.inference.plan import Choice, Plan, Update
from ppl.inference.problem import Problem
from ppl.inference.validation import reported
from ppl.ir import Node
from ppl.ir.model import Assignment, Variable
from ppl.transform import sweeps
from ppl.transform.chance import Keys
from ppl.transform.closed_forms import closed_form, integrate_out
from ppl.transform.joint import Joint
from ppl.transform.sum_out import Values, sum_out

MAX_VALUES = 1_000_000
# Terms that a sum over a variable's values may evaluate at each gradient.
MAX_PLATE_WORK = 5e8
_MAX_WORK_PER_TERM = 2000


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


class Discrete:
    """`pool` holds the variables that evidence bears on and that have no method yet."""

    def __init__(
        self, problem: Problem, plan: Plan, pool: dict[Variable, None], keys: Keys
    ) -> None:
        self._problem, self._plan, self._pool, self._keys = problem, plan, pool, keys

    @property
    def _open(self) -> list[Variable]:
        return [variable for variable in self._pool if variable in self._plan.finite]

    def _choose(self, variables: Sequence[Variable], method: str, why: str) -> None:
        for variable in variables:
            self._plan.choices[variable] = Choice(method, why)
            self._pool.pop(variable, None)

    def _pass_over(self, variables: Sequence[Variable], method: str, obstacle: Obstacle) -> None:
        for variable in variables:
            self._plan.passed_over.setdefault(variable, {})[method] = str(obstacle)

    def solve_networks(self, unobserved: Sequence[Variable]) -> None:
        """The parts of the model that are discrete throughout. `unobserved` variables could be
        drawn forward, but are exact too if that is affordable."""
        plan, joint = self._plan, self._plan.joint
        groups = connected(list(self._pool), joint.terms)
        pure = [group for group in groups if all(variable in plan.finite for variable in group)]
        needed = [variable for group in pure for variable in group]
        allowed = {*needed, *(variable for variable in unobserved if variable in plan.finite)}
        extra = [
            v for v in unobserved if v in allowed and allowed.issuperset(self._unknown_past(v))
        ]
        if (extra and self._network([*needed, *extra], extra)) or self._network(needed):
            return
        for group in pure if len(pure) > 1 else ():
            self._network(group)

    def _unknown_past(self, variable: Variable) -> list[Variable]:
        return [other for other in reachable([variable], self._problem.parents) if other.draws]

    def _network(self, variables: Sequence[Variable], extra: Sequence[Variable] = ()) -> bool:
        if not variables:
            return True
        plan, joint = self._plan, self._plan.joint.copy()
        for variable in extra:
            joint.add_prior(variable)
            joint.confine(variable, plan.finite[variable].ends)
        finite = {variable: plan.finite[variable] for variable in variables}
        try:
            exact = networks.eliminate(
                self._problem, joint, finite, self._keys.stream(), reported(self._problem)
            )
        except Obstacle as obstacle:
            self._pass_over(variables, "enumerate", obstacle)
            return False
        plan.joint = joint
        plan.exact_reports |= exact
        for variable in variables:
            plan.passed_over.get(variable, {}).pop("enumerate", None)
        self._choose(
            variables, "enumerate", "discrete, and summed out exactly by variable elimination"
        )
        return True

    def sum_out(self) -> None:
        """Independent elements first, as plain loops, and then whatever ties the rest together."""
        while self._sum_out_one():
            pass
        for group in connected(self._open, self._plan.joint.terms):
            self._network(group)

    def _sum_out_one(self) -> bool:
        plan, sizes = self._plan, self._problem.sizes
        joint, finite = plan.joint, {variable: plan.finite[variable] for variable in self._open}

        def awkwardness(variable: Variable) -> tuple[float, int]:
            neighbours = {
                v for term in joint.mentioning([variable]) for v in term.variables if v in finite
            }
            return -sizes.elements(joint.shape(variable)), len(neighbours)

        for variable in sorted(finite, key=awkwardness):
            values, terms = finite[variable], joint.mentioning([variable])
            try:
                work = values.size * sum(sizes.iterations(term.indices) for term in terms)
                if work > MAX_PLATE_WORK or (values.size > _MAX_WORK_PER_TERM and work > 2e6):
                    raise Obstacle(f"a sum over its {values.size:,} values would be too costly")
                sum_out(joint, variable, finite, self._keys.stream())
            except Obstacle as obstacle:
                self._pass_over([variable], "enumerate", obstacle)
                continue
            plan.passed_over.get(variable, {}).pop("enumerate", None)
            each = ", element by element" * bool(variable.axes)
            self._choose([variable], "enumerate", f"discrete, and summed out exactly{each}")
            return True
        return False

    def collapse(self) -> None:
        """Where discrete variables only add to the counts of Dirichlet ones, and there is no other
        unknown, the counts are all that a Gibbs step needs."""
        for group in connected(list(self._pool), self._plan.joint.terms):
            discrete = [variable for variable in group if variable in self._plan.finite]
            proportions = [variable for variable in group if family_of(variable) == "dirichlet"]
            if discrete and proportions:
                try:
                    self._collapse(group, discrete, proportions)
                except Obstacle as obstacle:
                    self._pass_over(discrete, "collapsed-gibbs", obstacle)

    def _collapse(
        self, group: list[Variable], discrete: list[Variable], proportions: list[Variable]
    ) -> None:
        plan, joint = self._plan, self._plan.joint.copy()
        forms = []
        for variable in proportions:
            forms.append(
                closed_form(
                    joint, conjugacy(variable, joint.mentioning([variable])), self._keys.stream()
                )
            )
            integrate_out(joint, forms[-1])
        integrals, updates = [form.integral for form in forms], []
        for variable in discrete:
            terms = [term for term in joint.mentioning([variable]) if term not in integrals]
            if any(v not in plan.finite for term in terms for v in term.variables):
                raise Obstacle("other continuous unknowns bear on it too", terms[0].span)
            shape = joint.shape(variable)
            counts = (
                sweeps.counts_of(f.conjugacy, joint.shape(f.conjugacy.variable), variable, shape)
                for f in forms
            )
            step = partial(
                sweeps.collapsed_gibbs, terms=terms, families=list(filter(None, counts)),
                values=plan.finite[variable], key=self._keys.stream(),
            )  # fmt: skip
            updates.append(Update(variable, step, terms))
        plan.joint = joint
        plan.updates += updates
        self._choose(
            discrete, "collapsed-gibbs", "discrete, and updated from the counts that they add to"
        )
        self._choose(
            proportions,
            "collapsed-gibbs",
            "Dirichlet given the counts, so integrated out and drawn back",
        )

    def gibbs(self, why: str | None = None) -> None:
        plan = self._plan
        for variable in self._open:
            reason = why or plan.passed_over.get(variable, {}).get("enumerate", "")
            terms = plan.joint.mentioning([variable])
            if plan.finite[variable].size > _MAX_WORK_PER_TERM and not why:
                continue  # A slice step is far cheaper than a look at every value.
            step = partial(
                sweeps.gibbs, terms=terms, values=plan.finite[variable], key=self._keys.stream()
            )
            plan.updates.append(Update(variable, step, terms))
            self._choose([variable], "gibbs", why or f"discrete, but not summed out: {reason}")
