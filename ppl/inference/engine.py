"""Carrying out a plan."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ppl.binding.problem import Problem
from ppl.diagnostics import PplError
from ppl.inference.budget import Budget, refuse_endless, storage_note
from ppl.inference.budgeted import Reported
from ppl.inference.checks import run_checks
from ppl.inference.density import Density
from ppl.inference.reporting import Reporter, draw_numbers, seed_key
from ppl.inference.sample import Sample
from ppl.inference.scouting import missed_mass, tail_index
from ppl.inference.tails import is_bounded, without_false_moments
from ppl.inference.ties import hard_tie
from ppl.planning.plan import Choice, Plan
from ppl.progress import Progress, Silent
from ppl.results.elements import Elements
from ppl.results.posterior import CheckResult, Finding, Posterior, Variable
from ppl.sampling import mcmc
from ppl.sampling.convergence import FIRST_DRAWS
from ppl.sampling.settings import GIGABYTE, Settings

# Of each chain, in a run that chooses its own length.
_FEWEST_DRAWS = 100


@dataclass
class _Outcome:
    """Of a method. `uncounted` is running time that is no part of inference."""

    findings: list[Finding] = field(default_factory=list)
    statistics: dict[str, NDArray[np.generic]] = field(default_factory=dict)
    log_evidence: float | None = None
    interrupted: bool = False
    uncounted: float = 0.0
    has_chains: bool = False
    stride: int = 1


def infer(
    problem: Problem, plan: Plan, settings: Settings, notes: list[Finding], progress: Progress
) -> tuple[Posterior, Sample]:
    """Its `seconds` are those of inference, and of all that was running and not compiling."""
    refuse_endless(settings.chains, settings.draws or 0)
    density = None
    if not plan.weighted:
        pooling = settings.pooling
        density = Density(problem, plan.sampled, recentring=True, plan=plan, pooling=pooling)
    rows = np.empty((settings.chains, settings.draws or FIRST_DRAWS, 0))
    reporter = Reporter(problem, density, rows, settings.seed)
    reporter.threads, reporter.progress = settings.threads, progress
    budget = Budget(settings.memory * GIGABYTE, settings.keep)
    reported = Reported(reporter, plan, budget)
    reported.refuse_excess(settings.chains * (settings.draws or _FEWEST_DRAWS))
    outcome = _draw(reported, plan, settings, progress)
    if settings.checkpoint and not outcome.has_chains:
        outcome.findings.append(
            Finding("No checkpoint was used, since only Markov chains save one.")
        )
    seconds = problem.running_seconds - outcome.uncounted
    checks: tuple[CheckResult, ...] = ()
    decisions = None
    try:
        if plan.decide and not outcome.interrupted:
            decisions, doubts = plan.decide(reported.sample)
            outcome.findings += doubts
            # From here on the sample follows the policy, so its reports are other nodes.
            reported = Reported(reported.sample, plan, budget)
        reported.draw_continuous(every_draw=settings.draws is not None)
        seconds = problem.running_seconds - outcome.uncounted
        reported.sample.refuse_stray_indices()
        reported.compute(every_draw=settings.draws is not None)
        checks = () if outcome.interrupted else run_checks(problem, reported, settings.seed)
    except KeyboardInterrupt:
        if not reported.sample.rows.size:
            raise
        message = "The run was interrupted after sampling, so some derived values are missing."
        outcome.findings.append(Finding(message, fatal=True))
        outcome.interrupted = True
    variables, heavy = _with_sound_moments(reported, plan, outcome)
    remarks = map(_undefined, variables)
    is_proper = not any(draw.law.improper for draw in problem.model.draws)
    has_evidence = (
        any(choice.method != "forward" for choice in plan.choices.values()) or plan.joint.terms
    )
    posterior = Posterior(
        variables,
        plan.steps,
        (*notes, *outcome.findings, *heavy, *filter(None, [*remarks, storage_note(variables)])),
        checks,
        outcome.statistics,
        settings.seed,
        {"inference": seconds, "running": problem.running_seconds},
        outcome.interrupted,
        outcome.log_evidence if is_proper and has_evidence else None,
        approximate=bool(plan.engine and plan.engine.kind != "chains"),
        keep=settings.keep,
        decisions=decisions,
        stride=outcome.stride,
    )
    # What is computed from the sample later is no part of this run.
    reported.sample.progress = Silent()
    return posterior, reported.sample


def _draw(reported: Reported, plan: Plan, settings: Settings, progress: Progress) -> _Outcome:
    """Runs the method, and gives its rows to `reported`."""
    blank, problem, density = reported.sample, reported.sample.problem, reported.sample.density
    if density is None:
        from ppl.inference.importance import resample

        numbers, log_evidence, found = resample(
            problem, plan.joint, blank.shape, seed_key(settings.seed), progress
        )
        reported.adopt(blank.at(blank.rows, numbers))
        return _Outcome(list(found), log_evidence=log_evidence)
    if plan.run_engine:
        rows, findings, statistics, estimate = plan.run_engine(density, settings, progress)
        reported.adopt(blank.at(rows))
        return _Outcome(findings, statistics, estimate)
    if density.dimension or (density.sweeps and density.sweeps.size):
        return _run_chains(reported, density, settings, progress)
    with problem.timing():
        log_evidence = density.kernel.run(np.empty(0))[0]
    if not math.isfinite(log_evidence):
        raise PplError(density.explain_failure(np.empty(0)))
    return _Outcome(log_evidence=log_evidence)


def _run_chains(
    reported: Reported, density: Density, settings: Settings, progress: Progress
) -> _Outcome:
    problem, plan = density.problem, density.plan
    checkpoint = None
    if settings.checkpoint:
        from ppl.inference.checkpoints import open_checkpoint

        checkpoint = open_checkpoint(settings.checkpoint, density, settings)
    density.prepare()
    earlier = problem.running_seconds
    # A policy needs all rows, and nothing can be reported before it is known.
    recording = None if plan.decide else reported.recording
    with problem.timing():
        run = mcmc.sample(density, settings, progress, recording, checkpoint)
    # The run's own clock leaves out loading its libraries and its last look at the draws.
    uncounted = problem.running_seconds - earlier - run.seconds
    stored = range(run.stride - 1, run.stride * run.positions.shape[1], run.stride)
    sample = reported.sample.at(run.positions, draw_numbers(settings.chains, stored))
    reported.adopt(sample, run.values, run.statistics)
    findings = list(run.findings)
    if tie := hard_tie(plan):
        findings.insert(0, tie)
    elif not any(finding.fatal for finding in findings):
        findings += filter(None, [missed_mass(density, run.positions)])
    if not run.interrupted and any(
        v.dimension for v in plan.finite if plan.choices[v].method != "forward"
    ):
        findings += filter(None, [density.ignore_labels(run.positions)])
    how = f"; {run.metric} metric" + ", centring chosen in warm-up" * density.tunable
    plan.choices |= {v: Choice(plan.kernel, plan.choices[v].why + how) for v in plan.sampled}
    return _Outcome(
        findings, run.sampler_statistics, None, run.interrupted, uncounted, True, run.stride
    )


def _with_sound_moments(
    reported: Reported, plan: Plan, outcome: _Outcome
) -> tuple[tuple[Variable, ...], list[Finding]]:
    problem, density, rows = reported.sample.problem, reported.sample.density, reported.sample.rows
    known = partial(tail_index, density, rows) if density and outcome.has_chains else None
    bounded = {
        r.name for r in problem.model.reports if is_bounded(r.element, plan.joint.guarantees)
    }
    return without_false_moments(reported.variables(), bounded, known if rows.size else None)


@np.errstate(all="ignore")
def _undefined(variable: Variable) -> Finding | None:
    marked = variable.streamed.undefined if variable.streamed else None
    if marked is not None:
        where = "some" if Elements(variable, 1).existing(marked).any() else None
    elif variable.kind == "real" and np.isnan(variable.draws.sum()):
        share = np.isnan(Elements(variable, 1).draws).any(axis=-1).mean()
        where = f"{share:.0%}" if share else None
    else:
        return None
    message = f"`{variable.name}` is not a number in {where} of the draws."
    advice = "Look for the log or the root of a negative number, or for 0 / 0."
    return Finding(message, advice, fatal=True) if where else None
