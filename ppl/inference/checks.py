"""The model's `check` statements, judged on draws."""

import numpy as np

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.budgeted import Reported
from ppl.inference.reporting import Reporter
from ppl.ir.model import (
    Check,
    Factor,
    Requirement,
    Statistic,
    expressions,
)
from ppl.results.posterior import CheckResult
from ppl.sampling.target import Floats

_PRIOR_DRAWS = 4000


def run_checks(problem: Problem, posterior: Reported, seed: int) -> tuple[CheckResult, ...]:
    checks = problem.model.checks
    statistics = [statistic for check in checks for statistic in check.statistics]
    values: dict[Statistic, Floats] = {}
    for of_prior in (False, True):
        if chosen := [s for s in statistics if s.of_prior == of_prior]:
            source = posterior.of_prior(_prior(problem, chosen, seed)) if of_prior else posterior
            values |= {statistic: source.statistic(statistic) for statistic in chosen}
    return tuple(_result(problem, check, values) for check in checks)


def _prior(problem: Problem, statistics: list[Statistic], seed: int) -> Reporter:
    """Plain forward draws would ignore a `factor` or an `observe` of a condition."""
    needed = set(reachable(variables_read(s.report.element for s in statistics), parents))
    for statement in problem.model.statements:
        is_condition = isinstance(statement, Requirement) and statement.code == "E0409"
        if not (is_condition or isinstance(statement, Factor)):
            continue
        if needed.intersection(reachable(variables_read(expressions(statement)), parents)):
            message = "a `prior.` statistic cannot take this statement into account"
            raise PplError(Diagnostic("E0503", message, statement.span, "check the posterior"))
    return Reporter(problem, None, np.empty((1, _PRIOR_DRAWS, 0)), seed + 1)


def _result(problem: Problem, check: Check, values: dict[Statistic, Floats]) -> CheckResult:
    resolve = problem.resolve_fixed
    arguments = tuple(resolve(statistic.result) for statistic in check.statistics)
    packed = np.concatenate([np.empty(0), *(values[s].ravel() for s in check.statistics)])
    _, (passed,) = problem.kernel(ir.Program(arguments, (resolve(check.condition),))).run(packed)
    shown = {s.report.name: float(values[s]) for s in check.statistics if not values[s].ndim}
    place = f"{check.span.source.name}:{check.span.line}"
    return CheckResult(check.span.text, place, bool(passed), shown)
