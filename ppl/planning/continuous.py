"""Planning for continuous unknowns that have a closed form, given the rest."""

from contextlib import suppress

from ppl.analysis.conjugacy import conjugacy, family_of
from ppl.analysis.kinds import has_structure, is_chain
from ppl.analysis.terms import Obstacle, connected
from ppl.ir.model import Draw, Variable
from ppl.planning import normals
from ppl.planning.agenda import ASKED, Agenda
from ppl.planning.plan import Update
from ppl.transform.closed_forms import ClosedForm, closed_form, integrate_out
from ppl.transform.dense_normals import integrate_vector

_CHAIN = "a linear-Gaussian chain, filtered and then drawn back exactly"
_BLOCK = "jointly normal given the rest, so integrated out and drawn back exactly"


def integrate_normals(agenda: Agenda, *, asked: bool) -> None:
    plan, smooth = agenda.plan, agenda.smooth
    pool = [variable for variable in smooth if _may_integrate(agenda, variable)]
    block, obstacles = normals.normal_candidates(plan.joint, pool, smooth)
    for variable, obstacle in obstacles.items():
        agenda.pass_over([variable], _normal_method(variable), obstacle)
    for group in connected(block, plan.joint.terms):
        try:
            moments = normals.integrate(
                agenda.problem, plan.joint, group, agenda.keys.stream(), asked=asked
            )
        except Obstacle as obstacle:
            for variable in group:
                agenda.pass_over([variable], _normal_method(variable), obstacle)
            continue
        plan.moments |= moments
        for variable in group:
            why = _CHAIN if is_chain(variable) else _BLOCK
            agenda.choose([variable], _normal_method(variable), why)
    for variable in (v for v in pool if v in agenda.pool and len(v.axes) == 1):
        with suppress(Obstacle):
            _spare_sampled_children(agenda, variable)
            integrate_vector(plan.joint, variable, agenda.keys.stream())
            agenda.choose([variable], "conjugate", _BLOCK)


def _normal_method(variable: Variable) -> str:
    return "kalman" if is_chain(variable) else "conjugate"


def integrate_conjugates(agenda: Agenda) -> None:
    for variable in reversed(agenda.smooth):
        is_judged = agenda.why_not(variable, _normal_method(variable)) and not family_of(variable)
        if is_judged or not _may_integrate(agenda, variable):
            continue
        try:
            form = _conditional(agenda, variable)
            _spare_sampled_children(agenda, variable)
        except Obstacle as obstacle:
            agenda.pass_over([variable], "conjugate", obstacle)
            continue
        agenda.plan.closed_forms[variable] = form
        integrate_out(agenda.plan.joint, form)
        why = f"{form.conjugacy.name} in closed form"
        if form.integral.variables:
            why += " given the rest, so integrated out and drawn back"
        agenda.choose([variable], "conjugate", why)


def update_conjugates(agenda: Agenda) -> None:
    """For plain Gibbs: each conjugate variable is drawn from its full conditional."""
    _update_normals(agenda)
    for variable in agenda.smooth:
        try:
            _spare_supports(agenda, variable)
            form = _conditional(agenda, variable)
        except Obstacle as obstacle:
            agenda.pass_over([variable], "gibbs", obstacle)
            if not has_structure(variable):
                agenda.sliced[variable] = "gibbs was asked for, but they have no closed form"
                agenda.plan.joint.confine(variable)
            continue
        agenda.plan.updates.append(Update.at_once(variable, form.draw))
        agenda.choose([variable], "gibbs", ASKED)


def _update_normals(agenda: Agenda) -> None:
    """A block's variables share one random key, so together they are one draw of the block."""
    plan = agenda.plan
    pool = [variable for variable in agenda.smooth if variable not in agenda.shaping]
    for group in connected(normals.normal_candidates(plan.joint, pool, ())[0], plan.joint.terms):
        without = plan.joint.copy()
        try:
            normals.integrate(agenda.problem, without, group, agenda.keys.stream(), asked=True)
        except Obstacle:
            continue
        plan.updates += [Update.at_once(v, without.recoveries[v]) for v in group]
        agenda.choose(group, "gibbs", ASKED)


def _conditional(agenda: Agenda, variable: Variable) -> ClosedForm:
    joint = agenda.plan.joint
    found = conjugacy(variable, joint.mentioning([variable]))
    return closed_form(joint, found, agenda.keys.stream())


def _may_integrate(agenda: Agenda, variable: Variable) -> bool:
    try:
        _spare_sweeps(agenda, variable)
        _spare_supports(agenda, variable)
    except Obstacle as obstacle:
        agenda.pass_over([variable], _normal_method(variable), obstacle)
        return False
    return True


def _spare_sweeps(agenda: Agenda, variable: Variable) -> None:
    """An integral would hide which terms each element of a swept array is in."""
    for term in agenda.plan.joint.mentioning([variable]):
        for other in term.variables:
            if other.axes and (other in agenda.sliced or other in agenda.plan.finite):
                reason = f"it depends on `{other.name}`, which is updated element by element"
                raise Obstacle(reason, term.span)


def _spare_supports(agenda: Agenda, variable: Variable) -> None:
    for draw in agenda.shaping.get(variable, ()):
        raise Obstacle(f"it bounds `{draw.variable.name}`", draw.span)


def _spare_sampled_children(agenda: Agenda, variable: Variable) -> None:
    """An integral would stand in the way of non-centring them."""
    smooth = set(agenda.smooth) - {variable}
    for term in agenda.plan.joint.mentioning([variable]):
        if isinstance(term.origin, Draw) and term.origin.variable in smooth:
            reason = f"it shapes the prior of `{term.origin.variable.name}`, which is sampled"
            raise Obstacle(reason, term.span)
