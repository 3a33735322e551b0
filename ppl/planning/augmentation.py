"""Weighing NUTS against Gibbs steps, for unknowns that are conjugate given summed-out ones.

An effective draw costs NUTS more gradients as the dimension grows, and costs Gibbs the same number
of sweeps at any size. Each sweep draws the summed-out variables afresh, so they are never stored.
"""

from ppl.analysis.conjugacy import conjugacy
from ppl.analysis.terms import Obstacle
from ppl.planning.agenda import Agenda
from ppl.planning.plan import Update
from ppl.transform.closed_forms import closed_form
from ppl.transform.joint import Joint

# For an effective draw, NUTS takes this many gradients times the fourth root of the dimension.
_NUTS_GRADIENTS = 4.5
# About ten sweeps, each of which costs as much as 2.5 gradients.
_GIBBS_GRADIENTS = 25
# Terms that NUTS evaluates for an effective draw. With fewer it ends in seconds, and is the safer.
_WORTH_GIBBS = 1e6


def weigh_gibbs(agenda: Agenda, unsummed: Joint) -> None:
    """`unsummed` is the density before any variable was taken out of it."""
    plan, sizes, pool = agenda.plan, agenda.problem.sizes, list(agenda.pool)
    if plan.updates or pool != agenda.smooth or any(v in agenda.shaping for v in pool):
        return
    terms = unsummed.mentioning(pool)
    hidden = list({v: None for term in terms for v in term.variables if v not in agenda.pool})
    if not hidden or not all(variable in plan.finite for variable in hidden):
        return
    dimension = sum(sizes.elements(unsummed.shape(variable)) for variable in pool)
    gradients = _NUTS_GRADIENTS * dimension**0.25
    work = gradients * sum(sizes.iterations(term.indices) for term in terms)
    try:
        found = [conjugacy(variable, unsummed.mentioning([variable])) for variable in pool]
        if gradients < _GIBBS_GRADIENTS or work < _WORTH_GIBBS:
            raise Obstacle("at this size NUTS is expected to be as quick")
    except Obstacle as obstacle:
        agenda.pass_over(pool, "gibbs", obstacle)
        return
    for each in found:
        draw = closed_form(unsummed, each, agenda.keys.stream()).draw
        plan.updates.append(Update.at_once(each.variable, draw))
    plan.redrawn = hidden
    names = ", ".join(f"`{variable.name}`" for variable in hidden)
    why = f"conjugate given {names}, and with {dimension:,.0f} elements quicker than by NUTS"
    agenda.choose(pool, "gibbs", why)
