"""Running a model as a program, from the choice of a method to the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.checks import Estimate, judged, sampled
from ppl.inference.exact import of_cases
from ppl.inference.reporting import described
from ppl.ir.model import Observation, Statement, Statistic, is_evidence
from ppl.ir.procedures import Script, everywhere, procedures
from ppl.machine.executable import Executable
from ppl.machine.flow import Flow
from ppl.machine.results import Column, columns
from ppl.machine.translation import Mode
from ppl.planning.grounding import Cases
from ppl.programs import methods
from ppl.programs.executions import Executions, spread_evenly
from ppl.programs.fit import ProgramFit
from ppl.programs.methods import Choice, Request
from ppl.programs.search import MOST_STEPS, TRIAL_STEPS, search
from ppl.programs.top import likeliest
from ppl.programs.weighting import weigh
from ppl.progress import Progress
from ppl.results.posterior import CheckResult, Finding, PlanStep, Posterior, Variable
from ppl.sampling.convergence import FIRST_DRAWS
from ppl.sampling.settings import Settings

_TOP_FOR_LISTS = 10


def script_of(problem: Problem) -> Script:
    """With just the reports that depend on an unknown, or were asked for."""
    model = problem.checked
    assert model.script
    script = model.script()
    if script.parameters or (model.unsupported and not model.is_open):
        raise PplError(*model.unsupported)
    flow = Flow(script.statements)
    reports = [r for r in script.reports if r.asked or not flow.is_fixed(r.element, *r.indices)]
    return script._replace(reports=reports)


def step_of(script: Script, choice: Choice) -> PlanStep:
    names = dict.fromkeys(draw.variable.name for draw in methods.draws_of(script))
    return PlanStep(tuple(names), *choice)


class _Run:
    def __init__(self, problem: Problem, settings: Settings, progress: Progress) -> None:
        self.problem, self.settings, self._progress = problem, settings, progress
        self.shape = settings.chains, settings.draws or FIRST_DRAWS

    def compiled(self, script: Script, mode: Mode) -> Executable:
        problem = self.problem
        return Executable(script, problem.dataset, problem.inputs, mode, cache=problem.cache)

    def sampled(self, script: Script, mode: Mode, method: str) -> Executions:
        executable, settings = self.compiled(script, mode), self.settings
        with self.problem.timing("machine"):
            wanted, resampling = self.shape[0] * self.shape[1], method == "smc"
            return weigh(
                executable,
                wanted,
                settings.seed,
                settings.threads,
                self._progress,
                resampling=resampling,
            )

    def resampled(self, found: Executions) -> np.ndarray:
        """The execution of each draw."""
        random = np.random.default_rng(self.settings.seed)
        chosen = spread_evenly(found.shares, self.shape[0] * self.shape[1], random)
        return (random.permutation(chosen) if found.listed else chosen).reshape(self.shape)

    def executions(self, script: Script, request: Request) -> tuple[Choice, Executions]:
        choice, *fallback = methods.choices(script, request)
        if choice.method == "search":
            executable = self.compiled(script, Mode(choosing=True))
            steps, is_strict = (
                TRIAL_STEPS if fallback else MOST_STEPS,
                methods.only_lowers_weights(script),
            )
            with self.problem.timing("machine"):
                found = search(executable, request.beam, steps, self._progress, is_strict=is_strict)
            left = found.facts["mass_left"]
            if not fallback or found.is_exact:
                return choice, found
            why = f"a search may have left {left:.2g} of the posterior unlisted; {fallback[0].why}"
            choice = fallback[0]._replace(why=why)
        return choice, self.sampled(script, Mode(choosing=False), choice.method)


def run_program(
    problem: Problem,
    request: Request,
    settings: Settings,
    notes: Sequence[Finding],
    progress: Progress,
    timed: Callable[[Posterior], Posterior],
) -> ProgramFit:
    """`timed` completes the `seconds`."""
    if settings.checkpoint:
        raise PplError(Diagnostic("E0701", "a model that runs as a program has no checkpoints"))
    script, run = script_of(problem), _Run(problem, settings, progress)
    statistics = [statistic for check in script.checks for statistic in check.statistics]
    checked = [statistic.report for statistic in statistics if not statistic.of_prior]
    choice, found = run.executions(script._replace(reports=[*script.reports, *checked]), request)
    _refuse_nothing(script, choice, found)
    every = list(columns(found.outputs, found.values))
    shown = [column for column in every if column.report not in checked]
    chosen = run.resampled(found)
    variables = tuple(_variable(problem, c, found, chosen) for c in shown if not c.is_list)
    is_proper = not any(draw.law.improper for draw in methods.draws_of(script))
    has_evidence = any(map(is_evidence, everywhere(script.statements)))
    posterior = Posterior(
        variables,
        (step_of(script, choice),),
        (*notes, *found.findings, *map(_undefined, filter(_has_nan, shown))),
        _checks(run, script, statistics, found, every),
        {},
        settings.seed,
        {"inference": problem.running_seconds, "running": problem.running_seconds},
        approximate=found.is_approximate,
        log_evidence=found.log_evidence if is_proper and has_evidence else None,
    )
    # Two runs never give the same real, so only a search can count those.
    counted = [c for c in shown if found.listed or c.report.element.type is not ir.REAL]
    count = request.top or _TOP_FOR_LISTS * any(column.is_list for column in counted)
    top = (
        likeliest(counted, found.shares, found.lists, count, lambda r: problem.labels(r.dimension))[
            0
        ]
        if count and counted
        else []
    )
    return ProgramFit(timed(posterior), problem, run.shape, top, found.facts, settings.threads)


def _refuse_nothing(script: Script, choice: Choice, found: Executions) -> None:
    if len(found.shares):
        return
    evidence = [s.span for s in everywhere(script.statements) if is_evidence(s)]
    span, hint = evidence[-1] if evidence else None, None
    if "particles" in found.facts:
        message = f"none of {found.facts['particles']:,} runs of the program fits the evidence"
    elif found.findings:
        message = "the search ended before it found an execution that stops and fits the evidence"
        calls = ", ".join(f"`{procedure.name}`" for procedure in procedures(script.statements))
        hint = f"does the recursion of {calls} always stop?" if calls else "try a wider search"
    else:
        message = "no execution of the program fits the evidence"
    raise PplError(Diagnostic("E0601", message, span, hint))


def _has_nan(column: Column) -> bool:
    return bool(np.isnan(column.values).any())


def _undefined(column: Column) -> Finding:
    advice = "Look for the log or the root of a negative number, or for 0 / 0."
    return Finding(f"`{column.report.name}` is not a number in some executions.", advice, True)


def _variable(problem: Problem, column: Column, found: Executions, chosen: np.ndarray) -> Variable:
    variable = replace(described(problem, column.report, column.values[chosen], None), exact=False)
    if not found.is_exact:
        return variable
    values = column.values.reshape(len(found.shares), -1).T
    return of_cases(variable, Cases(values, np.broadcast_to(found.shares, values.shape)))


def _checks(
    run: _Run,
    script: Script,
    statistics: Sequence[Statistic],
    found: Executions,
    every: Sequence[Column],
) -> tuple[CheckResult, ...]:
    sources = {False: (found, every)}
    if of_prior := [statistic.report for statistic in statistics if statistic.of_prior]:
        mode = Mode(choosing=False, adapt=_without_evidence)
        prior = run.sampled(script._replace(reports=of_prior), mode, "importance")
        sources[True] = prior, list(columns(prior.outputs, prior.values))
    values = {}
    for statistic in statistics:
        source, listed = sources[statistic.of_prior]
        column = next((c for c in listed if c.report is statistic.report and not c.is_list), None)
        if column is None:
            message = "a `check` cannot stand in a loop whose length is unknown"
            raise PplError(Diagnostic("E0501", message, statistic.report.span))
        value = _weighted(statistic, column.values, source.shares)
        variable = _variable(run.problem, column, source, run.resampled(source))
        values[statistic] = (
            Estimate(value, value, value)
            if source.is_exact
            else sampled(statistic, value, variable)
        )
    return tuple(judged(run.problem, check, values) for check in script.checks)


def _without_evidence(statement: Statement) -> list[Statement]:
    if isinstance(statement, Observation) or getattr(statement, "observation", None):
        return []
    if is_evidence(statement):
        message = "a `prior.` statistic cannot take this statement into account"
        raise PplError(Diagnostic("E0503", message, statement.span, "check the posterior"))
    return [statement]


def _weighted(statistic: Statistic, values: Floats, shares: Floats) -> Floats:
    if statistic.kind == "quantile":
        level = statistic.probability
        return np.asarray(np.quantile(values, level, axis=0, weights=shares, method="inverted_cdf"))
    mean = np.average(values, axis=0, weights=shares)
    variance = np.average((values - mean) ** 2, axis=0, weights=shares)
    return np.asarray(np.sqrt(variance) if statistic.kind == "sd" else mean)
