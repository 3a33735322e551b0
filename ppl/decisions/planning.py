"""Planning a model with utilities: exactly before inference if possible, and else after it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppl import ir
from ppl.analysis.dependence import cycles, parents, variables_read
from ppl.analysis.terms import Obstacle
from ppl.binding.definitions import defined_in_time
from ppl.binding.failures import failures
from ppl.binding.problem import Problem
from ppl.decisions import exact, simulated
from ppl.decisions.diagram import affected, future_requirements
from ppl.decisions.stages import Rule, Stage, stages_of
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.reporting import Reporter
from ppl.ir.model import DECIDE, Draw, Known, Law, Statement, Utility, expressions, is_evidence
from ppl.planning.plan import Choice, Plan
from ppl.results.policy import Decisions
from ppl.results.posterior import Finding
from ppl.transform.copying import Copier

_EXACT = Choice("enumerate", "decided by the best policy, found exactly by variable elimination")


def plan_decisions(problem: Problem, plan: Callable[[], Plan], *, may_be_exact: bool) -> Plan:
    """`plan` plans the problem's model as it then stands."""
    stages = stages_of(problem)
    _refuse_foresight(problem, stages)
    try:
        if not may_be_exact:
            raise Obstacle("another method was asked for")
        expected, rules = exact.solve(problem, stages)
    except Obstacle as obstacle:
        return _over_draws(problem, stages, plan, obstacle)
    policy = {
        rule.stage.outcome.name: rule.situations(problem, np.zeros_like(rule.utilities))
        for rule in rules
    }
    decisions = _sound(problem, Decisions(expected, 0.0, policy, exact=True))
    _replace(problem, {rule.stage.draw: _following(problem, rule) for rule in rules})
    found = plan()
    found.choices |= {v: _EXACT for v in found.choices if v.name in policy}
    found.decide = lambda sample: (decisions, [])
    return found


def _replace(problem: Problem, changed: Mapping[Any, Statement]) -> None:
    copier = Copier(problem.model)
    problem.use(
        copier.model([copier.statement(changed.get(s, s)) for s in problem.model.statements])
    )


def _refuse_foresight(problem: Problem, stages: list[Stage]) -> None:
    """An array may be defined partly before a decision and partly after it. What the decision
    knows must be in the first part, which is tested as if its distribution read all that."""
    later, changed, known = affected(problem, stages), {}, [ir.const(0.0)]
    for statement in problem.model.statements:
        if isinstance(statement, Known) or is_evidence(statement):
            read = (
                node
                for node in expressions(statement)
                if later.intersection(variables_read([node]))
            )
            known += [ir.sum_over(statement.indices, ir.real(node)) for node in read]
        elif isinstance(statement, Draw) and statement.law.name == DECIDE:
            changed[statement] = replace(
                statement, law=replace(statement.law, logpdf=ir.total(known))
            )
            known = [ir.real(statement.variable.read(()))]
    scratch = problem.for_one_run()
    _replace(scratch, changed)
    tests = (
        test
        for component in cycles(scratch.model.unknowns, parents)
        if len(component) > 1 and any(d.law.name == DECIDE for v in component for d in v.draws)
        for test in defined_in_time(scratch, component)
    )
    if errors := failures(scratch, list(tests)):
        message = "a decision is given, or comes after evidence on, something that it affects"
        raise PplError(replace(errors[0], code="E0230", message=message, hint=None, place=None))


def _following(problem: Problem, rule: Rule) -> Statement:
    draw, action = rule.stage.draw, rule.action(problem)
    logpdf = ir.select(ir.eq(draw.variable.read(()), action), 0.0, ir.MINUS_INF)
    return replace(draw, law=Law("policy", draw.law.support, logpdf, lambda: action))


def _over_draws(
    problem: Problem, stages: list[Stage], plan: Callable[[], Plan], obstacle: Obstacle
) -> Plan:
    if math.prod(stage.actions for stage in stages) > simulated.MAX_SEQUENCES:
        message = f"the decisions allow over {simulated.MAX_SEQUENCES:,} sequences of actions, "
        message += f"and cannot be solved exactly: {obstacle}"
        raise PplError(Diagnostic("E0611", message, stages[-1].draw.span))
    relaxed = future_requirements(problem, stages)
    _replace(problem, {r: replace(r, advisory=True) for r in relaxed})
    found, stages = plan(), stages_of(problem)
    later = affected(problem, stages)
    for variable, choice in found.choices.items():
        if variable in later and choice.method not in ("forward", "importance"):
            message = f"`{variable.name}` follows from a decision, so it must be drawn forward, "
            hint = "give what comes after a decision its own names and proper priors, "
            hint += "and leave out `--method`"
            raise PplError(
                Diagnostic("E0612", f"{message}but it needs `{choice.method}`", variable.span, hint)
            )
    why = f"decided by the best policy over the draws; not exactly, since {obstacle}"
    found.choices |= {stage.draw.variable: Choice("forward", why) for stage in stages}

    def decide(sample: Reporter) -> tuple[Decisions, list[Finding]]:
        decisions, findings = simulated.solve(sample, {r.order for r in relaxed})
        return _sound(problem, decisions), findings

    found.decide = decide
    return found


def _sound(problem: Problem, decisions: Decisions) -> Decisions:
    """Minus infinity forbids an action. Any other value that is not finite is a mistake."""
    worths = (u for rows in decisions.policy.values() for s in rows for u in s.utilities.values())
    if math.isfinite(decisions.expected_utility) and all(u < math.inf for u in worths):
        return decisions
    span = next(s.span for s in problem.model.statements if isinstance(s, Utility))
    message = "the expected utility is infinite, or not a number"
    hint = "look for the log of zero or of a negative number, or for a division by zero"
    raise PplError(Diagnostic("E0613", message, span, hint))
