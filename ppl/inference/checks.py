"""The `check` statements, judged on draws, and whether other draws could judge otherwise."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.binding.problem import Problem
from ppl.binding.validation import reported
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.budgeted import Reported
from ppl.inference.reporting import Reporter
from ppl.ir.model import Check, Factor, Requirement, Statistic, expressions
from ppl.results.elements import QUANTILES
from ppl.results.posterior import CheckResult, Variable
from ppl.results.statistics import summarise
from ppl.sampling.target import Floats

_FEWEST_PRIOR_DRAWS = 4000
# In Monte Carlo standard errors: how far a statistic may be from its true value.
_REACH = 4.0
# If so many draws all agree, a probability is taken to be 0 or 1.
_UNANIMOUS = 50_000
_PROBES, _FEWEST_PROBES, _PROBED_VALUES = 600, 16, 1 << 22


class Estimate(NamedTuple):
    """The true value is between `low` and `high`, but for a very small chance."""

    value: Floats
    low: Floats
    high: Floats


def run_checks(problem: Problem, posterior: Reported, seed: int) -> tuple[CheckResult, ...]:
    checks = problem.model.checks
    statistics = [statistic for check in checks for statistic in check.statistics]
    estimates: dict[Statistic, Estimate] = {}
    for of_prior in (False, True):
        if chosen := [s for s in statistics if s.of_prior == of_prior]:
            count = max(math.prod(posterior.sample.shape), _FEWEST_PRIOR_DRAWS)
            source = posterior
            if of_prior:
                source = posterior.of_prior(_prior(problem, chosen, count, seed))
            estimates |= {s: _estimate(problem, source, s) for s in chosen}
    return tuple(judged(problem, check, estimates) for check in checks)


def _prior(problem: Problem, statistics: list[Statistic], count: int, seed: int) -> Reporter:
    """Plain forward draws would ignore a `factor` or an `observe` of a condition."""
    needed = set(reachable(variables_read(s.report.element for s in statistics), parents))
    for statement in problem.model.statements:
        is_condition = isinstance(statement, Requirement) and statement.code == "E0409"
        if not (is_condition or isinstance(statement, Factor)):
            continue
        if needed.intersection(reachable(variables_read(expressions(statement)), parents)):
            message = "a `prior.` statistic cannot take this statement into account"
            raise PplError(Diagnostic("E0503", message, statement.span, "check the posterior"))
    return Reporter(problem, None, np.empty((1, count, 0)), seed + 1)


def _estimate(problem: Problem, source: Reported, statistic: Statistic) -> Estimate:
    value, variable = source.statistic(statistic), source.variable(statistic.report)
    twins = (r for r in reported(problem) if r.element is statistic.report.element and not r.axes)
    twin = None if statistic.of_prior or value.ndim else next(twins, None)
    exact = _exact(source.variable(twin) if twin else variable, statistic)
    if exact is None and variable.exact:
        exact = value
    return sampled(statistic, value, variable) if exact is None else Estimate(exact, exact, exact)


@np.errstate(all="ignore")
def sampled(statistic: Statistic, value: Floats, variable: Variable) -> Estimate:
    """The statistic's `value`, with the error that the variable's draws leave in it."""
    ends = (np.reshape(end, value.shape) for end in _ends(variable, statistic, value.ravel()))
    low, high = (np.where(np.isnan(end), value, end) for end in ends)
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


def _exact(variable: Variable, statistic: Statistic) -> Floats | None:
    levels = {level: name for name, level in QUANTILES.items()}
    names = {"mean": "mean", "prob": "mean", "sd": "sd"}
    name = names.get(statistic.kind) or levels.get(statistic.probability)
    if variable.summary is None or name is None:
        return None
    known = np.asarray(getattr(variable.summary, name))
    return known if np.isfinite(known).all() else None


def _ends(variable: Variable, statistic: Statistic, value: Floats) -> tuple[Floats, Floats]:
    """For each element. Where no draws are stored, they are taken to be normal."""
    count, kind, level = math.prod(variable.sample_shape), statistic.kind, statistic.probability
    draws = variable.draws.reshape(*variable.draws.shape[:2], len(value))
    found = variable.statistics or summarise(draws)
    if kind == "prob":
        effective = np.where(found.mcse_mean > 0, value * (1 - value) / found.mcse_mean**2, count)
        is_sure = (value * (1 - value) == 0) & (count >= _UNANIMOUS)
        return _shares(value, np.where(is_sure, np.inf, effective))
    if kind == "mean":
        error = found.mcse_mean
    elif kind == "sd" and draws.size:
        error = summarise(np.square(draws - found.mean)).mcse_mean / (2 * value)
    elif kind == "sd":
        error = value / np.sqrt(np.fmin(found.ess_bulk, found.ess_tail))
    else:
        levels = _shares(level, np.fmin(np.fmin(found.ess_bulk, found.ess_tail), count))
        if draws.size:
            ordered = np.sort(draws.reshape(count, -1), axis=0)
            rows = np.floor(levels[0] * (count - 1)), np.ceil(levels[1] * (count - 1))
            low, high = np.take_along_axis(ordered, np.array(rows, int), axis=0)
            return low, high
        from statistics import NormalDist

        score = NormalDist().inv_cdf(min(max(level, 1 / count), 1 - 1 / count))
        error = found.sd * (levels[1] - levels[0]) / (2 * _REACH * NormalDist().pdf(score))
    return value - _REACH * error, value + _REACH * error


def _shares(share: Floats | float, draws: Floats) -> tuple[Floats, Floats]:
    """Wilson's interval, which has a width even if no draw, or every draw, counts."""
    pull = _REACH**2 / draws
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-half, half])) / (1 + pull), 0, 1)
    return low, high


def judged(problem: Problem, check: Check, estimates: dict[Statistic, Estimate]) -> CheckResult:
    resolve, own = problem.resolve_fixed, [estimates[s] for s in check.statistics]
    arguments = tuple(resolve(statistic.result) for statistic in check.statistics)
    kernel = problem.kernel(ir.Program(arguments, (resolve(check.condition),)))
    size = sum(estimate.value.size for estimate in own)
    count = min(max(_PROBED_VALUES // max(size, 1), _FEWEST_PROBES), _PROBES)
    passed, *others = kernel.run_each(np.hstack([np.empty((count, 0)), *_probes(own, count)]))[:, 0]
    shown = {s.report.name: estimates[s] for s in check.statistics if not estimates[s].value.ndim}
    return CheckResult(
        check.span.text,
        f"{check.span.source.name}:{check.span.line}",
        bool(passed),
        {name: float(estimate.value) for name, estimate in shown.items()},
        decided=all(other == passed for other in others),
        errors={name: (float(e.high) - float(e.low)) / (2 * _REACH) for name, e in shown.items()},
    )


def _probes(estimates: list[Estimate], count: int) -> Iterator[Floats]:
    """(probe, element) for each: its value, then others that it could as well have had.

    In half the probes an array's elements move together, and half lie at the ends of their ranges.
    """
    rng = np.random.default_rng(0)
    for value, low, high in ((part.ravel() for part in estimate) for estimate in estimates):
        steps = rng.uniform(-1, 1, (count, len(value)))
        steps[::2] = steps[::2, :1]
        steps[count // 2 :] = np.sign(steps[count // 2 :])
        steps[0] = 0
        with np.errstate(all="ignore"):
            moved = value + np.abs(steps) * (np.where(steps < 0, low, high) - value)
        yield np.where(np.isfinite(moved), moved, value)
