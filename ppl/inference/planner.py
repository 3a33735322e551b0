"""Choosing a method for each unknown, from the model's structure and the data's sizes.

In order: set aside what can be drawn forward; sum out discrete variables; integrate out normal
blocks and other conjugate variables; give gradient-free steps to what needs them; and leave the
rest to NUTS. docs/inference.md has the rules.
"""

from collections.abc import Sequence
from functools import partial

from ppl import ir
from ppl.analysis.conjugacy import conjugacy, family_of
from ppl.analysis.dependence import reachable
from ppl.analysis.jumps import is_cliff, jumps
from ppl.analysis.terms import Obstacle, connected
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.inference import normals
from ppl.inference.discrete import Discrete, finite_values
from ppl.inference.plan import Choice, Plan, Update
from ppl.inference.problem import Problem
from ppl.inference.settings import METHODS as KERNELS
from ppl.ir.model import Draw, Variable
from ppl.transform.chance import Keys
from ppl.transform.closed_forms import closed_form, integrate_out
from ppl.transform.joint import Joint
from ppl.transform.resolve import Reader
from ppl.transform.sweeps import Site

_EXACT = ("conjugate", "enumerate", "kalman", "collapsed-gibbs")
METHODS = (*KERNELS, *_EXACT, "gibbs", "slice", "importance", "forward")
_LATER_METHODS = ("smc", "search", "map", "laplace", "pathfinder")
# An array that only meets a wall is still better off with NUTS if it is longer than this.
_LONGEST_SLICED_AT_WALLS = 50
_ASKED = "asked for"


def plan(problem: Problem, method: str | None) -> Plan:
    _check_method(method)
    if problem.model.unsupported:
        raise PplError(*problem.model.unsupported)
    return _Planner(problem, method).run()


def _check_method(method: str | None) -> None:
    listed = f"the methods are {', '.join(METHODS)}"
    if method in _LATER_METHODS:
        raise PplError(
            Diagnostic("E0502", f"the method `{method}` is not available yet", hint=listed)
        )
    if method is not None and method not in METHODS:
        hint = did_you_mean(method, METHODS) or listed
        raise PplError(Diagnostic("E0502", f"there is no method `{method}`", hint=hint))


def _is_continuous(variable: Variable) -> bool:
    return all(d.law.support.type is ir.REAL and not d.law.support.atoms for d in variable.draws)


def _has_structure(variable: Variable) -> bool:
    return any(draw.law.support.structure for draw in variable.draws)


def why_not_drawable(variable: Variable) -> Diagnostic | None:
    for draw in variable.draws:
        if draw.law.improper:
            message = f"`{variable.name}` cannot be drawn from its prior, which is improper"
            return Diagnostic("E0502", message, draw.span, "give it a proper prior")
        try:
            draw.law.sample()
        except PplError as error:
            return error.diagnostics[0]
    return None


class _Planner:
    def __init__(self, problem: Problem, method: str | None) -> None:
        self._problem, self._method, self._keys = problem, method, Keys()
        self._unknowns = problem.model.unknowns
        self.plan = Plan(Joint(problem.model), method if method in KERNELS else "nuts")
        # The variables that evidence bears on and that have no method yet.
        self._pool: dict[Variable, None] = {}
        self._sliced: dict[Variable, str] = {}
        self._shaping: dict[Variable, list[Draw]] = {}

    def run(self) -> Plan:
        plan, method = self.plan, self._method
        plan.finite = finite_values(self._problem, plan.joint, self._unknowns)
        needed = self._needed()
        if method in ("importance", "forward"):
            self._from_the_prior(needed)
        else:
            self._infer(needed)
        for variable in self._unknowns:
            plan.choices.setdefault(
                variable,
                Choice("forward", "nothing observed depends on them, so they are drawn exactly"),
            )
        plan.choices = {variable: plan.choices[variable] for variable in self._unknowns}
        self._refuse_unmet_request()
        return plan

    def _needed(self) -> list[Variable]:
        """All but the proper, drawable variables on which no evidence depends."""
        parents = self._problem.parents
        roots = [variable for term in self.plan.joint.terms for variable in term.variables]
        if self._method in KERNELS:
            roots += [
                v for v in self._unknowns if all(map(_is_continuous, reachable([v], parents)))
            ]
        elif self._method in ("gibbs", "slice"):
            roots += self._unknowns
        needed = set(reachable(roots, parents))
        roots += [v for v in self._unknowns if v not in needed and why_not_drawable(v)]
        needed = set(reachable(roots, parents))
        return [variable for variable in self._unknowns if variable in needed]

    def _from_the_prior(self, needed: Sequence[Variable]) -> None:
        for variable in needed:
            if error := why_not_drawable(variable):
                raise PplError(error)
            if self._method == "forward":
                raise self._refusal(variable, "evidence bears on it")
            self.plan.choices[variable] = Choice(
                "importance", f"{_ASKED}: drawn from the prior, and weighted by the evidence"
            )
        self.plan.weighted = self._method == "importance"

    def _infer(self, needed: list[Variable]) -> None:
        plan, method = self.plan, self._method
        self._pool.update(dict.fromkeys(needed))
        for variable in needed:
            self._refuse_unsupported(variable)
            plan.joint.add_prior(variable)
        self._find_sliced(needed)
        for variable in needed:
            if variable in plan.finite or variable in self._sliced:
                plan.joint.confine(
                    variable, plan.finite[variable].ends if variable in plan.finite else None
                )
        discrete = Discrete(self._problem, plan, self._pool, self._keys)
        if method in (None, "collapsed-gibbs"):
            discrete.collapse()
        if method != "gibbs":
            discrete.solve_networks(
                [v for v in self._unknowns if v not in plan.choices and v not in self._pool]
            )
            discrete.sum_out()
        if method in (None, *_EXACT):
            self._integrate_normals()
            self._integrate_conjugates()
        discrete.gibbs(_ASKED if method == "gibbs" else None)
        if method == "gibbs":
            self._update_conjugates()
        self._settle_the_rest()

    def _refuse_unsupported(self, variable: Variable) -> None:
        is_fixed = self.plan.joint.dependence.is_fixed
        if variable.type is ir.REAL and not _is_continuous(variable):
            message = f"pplc cannot infer `{variable.name}`, which is partly discrete and partly continuous"
            raise PplError(
                Diagnostic(
                    "E0501",
                    message,
                    variable.span,
                    "draw the two parts separately, and choose between them with `if`",
                )
            )
        if not all(is_fixed(index) for d in variable.draws for index in (*d.indices, *d.elements)):
            message = (
                f"pplc cannot yet infer `{variable.name}`, whose number of elements is unknown"
            )
            raise PplError(Diagnostic("E0501", message, variable.span))

    def _find_sliced(self, needed: list[Variable]) -> None:
        """The variables that are neither finite nor fit for gradients."""
        plan, joint, sliced = self.plan, self.plan.joint, self._sliced
        plain = [variable for variable in needed if not _has_structure(variable)]
        for variable in needed:
            if variable.type is not ir.REAL and variable not in plan.finite:
                sliced[variable] = "whole numbers with too many values to sum over"
        if self._method not in KERNELS:
            steep = jumps([term for term in joint.terms if not term.wall])
            cliffs = jumps([term for term in joint.terms if term.wall and is_cliff(term)])
            for variable in (variable for variable in plain if variable.type is ir.REAL):
                is_short = (
                    self._problem.sizes.elements(joint.shape(variable)) <= _LONGEST_SLICED_AT_WALLS
                )
                if span := steep.get(variable) or (cliffs.get(variable) if is_short else None):
                    sliced[variable] = f"the density jumps in them (line {span.line})"
                elif self._method == "slice":
                    sliced[variable] = _ASKED
        self._shaping = joint.shaping(needed)
        pending = [
            variable for variable in needed if variable.type is not ir.REAL or variable in sliced
        ]
        while pending:
            cause = pending.pop()
            for draw in self._shaping.get(cause, ()):
                if _has_structure(draw.variable):
                    message = f"pplc cannot yet infer `{draw.variable.name}`, whose support or existence depends on `{cause.name}`"
                    raise PplError(
                        Diagnostic("E0501", message, draw.span, "draw it outside the `if`")
                    )
                if draw.variable not in sliced:
                    sliced[draw.variable] = f"their support or existence depends on `{cause.name}`"
                    pending.append(draw.variable)

    def _pass_over(self, variable: Variable, method: str, obstacle: Obstacle) -> None:
        self.plan.passed_over.setdefault(variable, {})[method] = str(obstacle)

    def _may_integrate(self, variable: Variable) -> bool:
        """An integral hides which terms each element of a swept array is in, and a support's bounds."""
        joint = self.plan.joint
        swept = (v for term in joint.mentioning([variable]) for v in term.variables if v.axes)
        if other := next((v for v in swept if v in self._sliced or v in self.plan.finite), None):
            self._pass_over(
                variable,
                "conjugate",
                Obstacle(f"it depends on `{other.name}`, which is updated element by element"),
            )
        elif draws := self._shaping.get(variable):
            self._pass_over(
                variable,
                "conjugate",
                Obstacle(f"it bounds `{draws[0].variable.name}`", draws[0].span),
            )
        return not (other or variable in self._shaping)

    def _smooth(self) -> list[Variable]:
        return [v for v in self._pool if v.type is ir.REAL and v not in self._sliced]

    def _integrate_normals(self) -> None:
        plan, smooth = self.plan, self._smooth()
        block, obstacles = normals.normal_candidates(
            plan.joint, list(filter(self._may_integrate, smooth)), smooth
        )
        for variable, obstacle in obstacles.items():
            self._pass_over(variable, "conjugate", obstacle)
        for group in connected(block, plan.joint.terms):
            chains = [v for v in group if v.axes and any(_reads_its_past(d) for d in v.draws)]
            try:
                moments = normals.integrate(self._problem, plan.joint, group, self._keys.stream())
            except Obstacle as obstacle:
                for variable in group:
                    self._pass_over(variable, "kalman" if chains else "conjugate", obstacle)
                continue
            plan.moments |= moments
            for variable in group:
                del self._pool[variable]
                plan.choices[variable] = (
                    Choice(
                        "kalman", "a linear-Gaussian chain, filtered and then drawn back exactly"
                    )
                    if variable in chains
                    else Choice(
                        "conjugate",
                        "jointly normal given the rest, so integrated out and drawn back exactly",
                    )
                )

    def _integrate_conjugates(self) -> None:
        plan, joint = self.plan, self.plan.joint
        for variable in reversed(self._smooth()):
            is_normal = (
                "conjugate" in plan.passed_over.get(variable, {}) and family_of(variable) is None
            )
            if is_normal or not self._may_integrate(variable):
                continue
            terms = joint.mentioning([variable])
            try:
                found = conjugacy(variable, terms)
                for term in terms:
                    child = term.origin.variable if isinstance(term.origin, Draw) else variable
                    if child is not variable and child in self._smooth():
                        raise Obstacle(
                            f"it shapes the prior of `{child.name}`, which is sampled", term.span
                        )
            except Obstacle as obstacle:
                self._pass_over(variable, "conjugate", obstacle)
                continue
            form = plan.closed_forms[variable] = closed_form(joint, found, self._keys.stream())
            integrate_out(joint, form)
            del self._pool[variable]
            family = (
                "inverse gamma" if found.family == "gamma" and found.power == -1 else found.family
            )
            given = " given the rest, so integrated out and drawn back" * bool(
                form.integral.variables
            )
            plan.choices[variable] = Choice("conjugate", f"{family} in closed form{given}")

    def _update_conjugates(self) -> None:
        """For plain Gibbs: each conjugate variable is drawn from its full conditional."""
        joint = self.plan.joint
        for variable in self._smooth():
            try:
                if variable in self._shaping:
                    raise Obstacle("it bounds another unknown", self._shaping[variable][0].span)
                form = closed_form(
                    joint, conjugacy(variable, joint.mentioning([variable])), self._keys.stream()
                )
            except Obstacle as obstacle:
                self._pass_over(variable, "gibbs", obstacle)
                if not _has_structure(variable):
                    self._sliced[variable] = "gibbs was asked for, but they have no closed form"
                    joint.confine(variable)
                continue
            self.plan.updates.append(Update(variable, partial(_whole_draw, form.draw), []))
            self.plan.choices[variable] = Choice("gibbs", _ASKED)
            del self._pool[variable]

    def _settle_the_rest(self) -> None:
        plan = self.plan
        for variable in self._pool:
            if variable in plan.finite:
                self._sliced[variable] = "whole numbers with too many values to sum over"
            if variable in self._sliced:
                plan.updates.append(Update(variable, None, plan.joint.mentioning([variable])))
                plan.choices[variable] = Choice("slice", self._sliced[variable])
            else:
                plan.sampled.append(variable)
                plan.choices[variable] = Choice(
                    plan.kernel,
                    _ASKED if self._method == plan.kernel else "continuous and differentiable",
                )
        # Integrals have taken the place of some of the terms that were there at first.
        plan.updates = [
            update._replace(terms=plan.joint.mentioning([update.variable]))
            for update in plan.updates
        ]

    def _refusal(self, variable: Variable, reason: str) -> PplError:
        message = f"the method `{self._method}` cannot take `{variable.name}`: {reason}"
        return PplError(
            Diagnostic(
                "E0502", message, variable.span, "leave out `--method`, and pplc will choose"
            )
        )

    def _refuse_unmet_request(self) -> None:
        plan, method = self.plan, self._method
        chosen = {
            variable: choice.method
            for variable, choice in plan.choices.items()
            if choice.method != "forward"
        }
        for variable, got in chosen.items():
            is_discrete = variable.type is not ir.REAL
            if (
                (method in KERNELS and got not in (method, "enumerate"))
                or (method == "conjugate" and got not in ("conjugate", "kalman", "enumerate"))
                or (method == "enumerate" and is_discrete and got != method)
            ):
                reasons = plan.passed_over.get(variable, {})
                raise self._refusal(
                    variable, reasons.get(method or "") or plan.choices[variable].why
                )
        if method in _EXACT and chosen and method not in chosen.values():
            variable = next(
                (v for v in chosen if method in plan.passed_over.get(v, {})), next(iter(chosen))
            )
            raise self._refusal(
                variable, plan.passed_over.get(variable, {}).get(method) or _NEEDS[method]
            )


_NEEDS = {
    "conjugate": "it has no conjugate prior",
    "enumerate": "it is not discrete",
    "kalman": "it is not a linear-Gaussian chain",
    "collapsed-gibbs": "that needs discrete unknowns which only add to the counts of Dirichlet ones",
}


def _whole_draw(draw: Reader, site: Site) -> Reader:
    return draw


def _reads_its_past(draw: Draw) -> bool:
    leading = len(draw.at) - len(draw.elements)
    reads = (
        n for n in ir.postorder([draw.law.logpdf]) if n.op == "read" and n.attr is draw.variable
    )
    return any(read.args[:leading] != draw.at[:leading] for read in reads)
