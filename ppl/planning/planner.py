"""Choosing a method for each unknown, from the model's structure and the data's sizes.

In order: set aside what can be drawn forward; sum out discrete variables; integrate out normal
blocks and other conjugate variables; give gradient-free steps to what needs them; and leave the
rest to NUTS. docs/inference.md has the rules.
"""

from collections.abc import Collection, Sequence

from ppl import ir
from ppl.analysis.dependence import reachable
from ppl.analysis.jumps import is_cliff, jumps
from ppl.analysis.kinds import has_structure, is_continuous, why_not_drawable
from ppl.analysis.terms import Obstacle
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir.model import Variable
from ppl.planning import continuous, discrete, requests
from ppl.planning.agenda import ASKED, Agenda
from ppl.planning.augmentation import weigh_gibbs
from ppl.planning.plan import Choice, Plan, Update
from ppl.planning.squares import shorten_squares
from ppl.planning.walls import settle_walls
from ppl.sampling.settings import METHODS as KERNELS
from ppl.transform.free_draws import free_draws
from ppl.transform.joint import Joint

# An array that only meets a wall is still better off with NUTS if it is longer than this.
_LONGEST_SLICED_AT_WALLS = 50
_FROM_THE_PRIOR = ("importance", "forward")
_AFTER_INTEGRALS, _AS_WRITTEN = "an engine, after integrals", "an engine"
_FORWARD = Choice("forward", "nothing observed depends on them, so they are drawn exactly")
_TOO_MANY = "whole numbers with too many values to sum over"


def plan(problem: Problem, method: str | None) -> Plan:
    requests.check_name(method)
    return _checked_plan(problem, method)


def plan_by_gradient(problem: Problem, *, integrating: bool) -> Plan:
    """For an engine, which takes the `sampled` unknowns in place of NUTS. Without `integrating`,
    those are all the continuous ones."""
    return _checked_plan(problem, _AFTER_INTEGRALS if integrating else _AS_WRITTEN)


def _checked_plan(problem: Problem, method: str | None) -> Plan:
    if problem.model.unsupported:
        raise PplError(*problem.model.unsupported)
    if method not in _FROM_THE_PRIOR:
        problem.use(free_draws(problem.model))
    # Writing out a draw takes time, and a network's variables are usually summed out instead.
    found = _plan(problem, method, trusting=True)
    unchecked = (v for v in found.finite if found.choices[v] is _FORWARD)
    if any(map(why_not_drawable, unchecked)):
        return _plan(problem, method, trusting=False)
    return found


def _plan(problem: Problem, method: str | None, *, trusting: bool) -> Plan:
    """If `trusting`, it takes for granted that finite variables can be drawn."""
    unknowns = problem.model.unknowns
    plan = Plan(Joint(problem.model), method if method in KERNELS else "nuts")
    plan.finite = discrete.finite_values(problem, plan.joint, unknowns)
    settle_walls(problem, plan.joint, plan.finite)
    agenda = Agenda(problem, plan)
    agenda.pool = dict.fromkeys(_needed(agenda, method, plan.finite if trusting else ()))
    if method in _FROM_THE_PRIOR:
        _from_the_prior(agenda, method)
    else:
        _infer(agenda, method)
    plan.choices = {variable: plan.choices.get(variable, _FORWARD) for variable in unknowns}
    if method:
        requests.refuse_unmet(agenda, method)
    return plan


def _needed(agenda: Agenda, method: str | None, drawable: Collection[Variable]) -> list[Variable]:
    """All but the proper, drawable variables on which no evidence depends."""
    parents, unknowns = agenda.problem.parents, agenda.problem.model.unknowns
    roots = [variable for term in agenda.plan.joint.terms for variable in term.variables]
    if method in (*KERNELS, _AS_WRITTEN):
        roots += [v for v in unknowns if all(map(is_continuous, reachable([v], parents)))]
    elif method in ("gibbs", "slice"):
        roots += unknowns
    needed = set(reachable(roots, parents))
    roots += [v for v in unknowns if v not in needed and v not in drawable and why_not_drawable(v)]
    needed = set(reachable(roots, parents))
    return [variable for variable in unknowns if variable in needed]


def _from_the_prior(agenda: Agenda, method: str) -> None:
    for variable in agenda.pool:
        if error := why_not_drawable(variable):
            raise PplError(error)
        if method == "forward":
            raise requests.refusal(method, variable, "evidence bears on it")
    why = f"{ASKED}: drawn from the prior, and weighted by the evidence"
    agenda.choose(list(agenda.pool), "importance", why)
    agenda.plan.weighted = method == "importance"


def _infer(agenda: Agenda, method: str | None) -> None:
    plan, needed = agenda.plan, list(agenda.pool)
    for variable in needed:
        _refuse_unsupported(plan.joint, variable)
        plan.joint.add_prior(variable)
    _find_sliced(agenda, method)
    for variable in needed:
        if variable in plan.finite:
            plan.joint.confine(variable, plan.finite[variable].ends)
        elif variable in agenda.sliced:
            plan.joint.confine(variable)
    if method in (None, "collapsed-gibbs"):
        discrete.collapse(agenda, asked=method is not None)
    unsummed = plan.joint.copy()
    if method != "gibbs":
        discrete.solve_networks(agenda)
        discrete.sum_out_the_rest(agenda)
    integrating = method in (None, _AFTER_INTEGRALS, *requests.STRUCTURAL)
    if integrating or method == _AS_WRITTEN:
        shorten_squares(agenda.problem, plan.joint, [*agenda.pool])
    if integrating:
        continuous.integrate_normals(agenda, asked=method is not None)
        continuous.integrate_conjugates(agenda)
    discrete.give_gibbs_steps(agenda, asked=method == "gibbs")
    if method == "gibbs":
        continuous.update_conjugates(agenda)
    elif method is None:
        weigh_gibbs(agenda, unsummed)
    _settle_the_rest(agenda, method)


def _refuse_unsupported(joint: Joint, variable: Variable) -> None:
    name = variable.name
    if variable.type is ir.REAL and not is_continuous(variable):
        message = f"pplc cannot infer `{name}`, which is partly discrete and partly continuous"
        hint = "draw the two parts separately, and choose between them with `if`"
        raise PplError(Diagnostic("E0501", message, variable.span, hint))
    loops = (index for draw in variable.draws for index in (*draw.indices, *draw.elements))
    if not all(map(joint.dependence.is_fixed, loops)):
        message = f"pplc cannot yet infer `{name}`, whose number of elements is unknown"
        raise PplError(Diagnostic("E0501", message, variable.span))


def _find_sliced(agenda: Agenda, method: str | None) -> None:
    """The variables that are neither finite nor fit for gradients."""
    joint, sliced = agenda.plan.joint, agenda.sliced
    whole = [variable for variable in agenda.pool if variable.type is not ir.REAL]
    for variable in whole:
        if method == "slice" and variable.type is ir.INT and not variable.dimension:
            agenda.plan.finite.pop(variable, None)
            sliced[variable] = ASKED
        elif variable not in agenda.plan.finite:
            sliced[variable] = _TOO_MANY
    if method not in KERNELS:
        steep = jumps([term for term in joint.terms if not term.wall])
        cliffs = jumps([term for term in joint.terms if term.wall and is_cliff(term)])
        if method == "slice":
            tied = Obstacle("its elements constrain each other, so none can move alone")
            agenda.pass_over(filter(has_structure, agenda.smooth), method, tied)
        for variable in (v for v in agenda.smooth if not has_structure(v)):
            size = agenda.problem.sizes.elements(joint.shape(variable))
            cliff = cliffs.get(variable) if size <= _LONGEST_SLICED_AT_WALLS else None
            if span := steep.get(variable) or cliff:
                sliced[variable] = f"the density jumps in them (line {span.line})"
            elif method == "slice":
                sliced[variable] = ASKED
    agenda.shaping = joint.shaping(agenda.pool)
    _slice_what_they_shape(agenda, [*whole, *sliced])


def _slice_what_they_shape(agenda: Agenda, causes: Sequence[Variable]) -> None:
    """A transform to a support cannot follow a variable that moves in steps of its own."""
    pending = list(causes)
    while pending:
        cause = pending.pop()
        for draw in agenda.shaping.get(cause, ()):
            variable, reason = draw.variable, f"support or existence depends on `{cause.name}`"
            if has_structure(variable):
                message = f"pplc cannot yet infer `{variable.name}`, whose {reason}"
                raise PplError(Diagnostic("E0501", message, draw.span, "draw it outside the `if`"))
            if variable not in agenda.sliced:
                agenda.sliced[variable] = f"their {reason}"
                pending.append(variable)


def _settle_the_rest(agenda: Agenda, method: str | None) -> None:
    plan = agenda.plan
    for variable in agenda.finite:
        agenda.sliced[variable] = _TOO_MANY
        plan.joint.keep_within(variable, *plan.finite[variable].ends)
    for variable in list(agenda.pool):
        if why := agenda.sliced.get(variable):
            plan.updates.append(Update(variable, None, plan.joint.mentioning([variable])))
            agenda.choose([variable], "slice", why)
        else:
            plan.sampled.append(variable)
            why = ASKED if method == plan.kernel else "continuous and differentiable"
            agenda.choose([variable], plan.kernel, why)
