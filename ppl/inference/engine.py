"""Carrying out a plan."""

import math

import numpy as np
from numpy.typing import NDArray

from ppl.binding.problem import Problem
from ppl.diagnostics import PplError
from ppl.inference.checks import run_checks
from ppl.inference.density import Density
from ppl.inference.exact import ClosedForms
from ppl.inference.reporting import Reporter, seed_key
from ppl.inference.sample import Sample
from ppl.planning.plan import Choice, Plan
from ppl.progress import Progress
from ppl.results.posterior import Finding, Posterior, Variable
from ppl.sampling import mcmc
from ppl.sampling.convergence import FIRST_DRAWS
from ppl.sampling.settings import Settings


def infer(
    problem: Problem, plan: Plan, settings: Settings, notes: list[Finding], progress: Progress
) -> tuple[Posterior, Sample]:
    """Its `seconds` are those of inference, and of all that was running and not compiling."""
    findings, run, numbers, log_evidence = list(notes), None, None, None
    uncounted = 0.0
    statistics: dict[str, NDArray[np.generic]] = {}
    rows = np.empty((settings.chains, settings.draws or FIRST_DRAWS, 0))
    density = None if plan.weighted else Density(problem, plan.sampled, recentring=True, plan=plan)
    if density is None:
        from ppl.inference.importance import resample

        numbers, log_evidence, found = resample(
            problem, plan.joint, rows.shape[:2], seed_key(settings.seed), progress
        )
        findings += found
    elif plan.engine:
        from ppl.approximate.running import run_engine

        rows, remarks, statistics, log_evidence = run_engine(
            plan.engine, density, settings, progress
        )
        findings += remarks
    elif density.dimension or (density.sweeps and density.sweeps.size):
        density.prepare()
        earlier = problem.running_seconds
        with problem.timing():
            run = mcmc.sample(density, settings, progress)
        # The run's own clock leaves out loading its libraries and its last look at the draws.
        uncounted = problem.running_seconds - earlier - run.seconds
        rows = run.positions
        findings += run.findings
        if not run.interrupted and any(
            v.dimension for v in plan.finite if plan.choices[v].method != "forward"
        ):
            findings += filter(None, [density.ignore_labels(rows)])
        how = f"; {run.metric} metric" + ", centring chosen in warm-up" * density.tunable
        plan.choices |= {v: Choice(plan.kernel, plan.choices[v].why + how) for v in plan.sampled}
    else:
        with problem.timing():
            log_evidence = density.kernel.run(np.empty(0))[0]
        if not math.isfinite(log_evidence):
            raise PplError(density.explain_failure(np.empty(0)))
    is_proper = not any(draw.law.improper for draw in problem.model.draws)
    has_evidence = (
        any(choice.method != "forward" for choice in plan.choices.values()) or plan.joint.terms
    )
    reporter = Reporter(problem, density, rows, settings.seed, numbers)
    reporter.threads = settings.threads
    reporter.draw_continuous()
    seconds = problem.running_seconds - uncounted
    reporter.refuse_stray_indices()
    exact = ClosedForms(problem, plan)
    variables = tuple(exact.with_summary(*pair) for pair in reporter.variables())
    interrupted = bool(run and run.interrupted)
    posterior = Posterior(
        variables,
        plan.steps,
        (*findings, *filter(None, map(_undefined, variables))),
        () if interrupted else run_checks(problem, reporter, settings.seed),
        run.sampler_statistics if run else statistics,
        settings.seed,
        {"inference": seconds, "running": problem.running_seconds},
        interrupted,
        log_evidence if is_proper and has_evidence else None,
        approximate=bool(plan.engine and plan.engine.kind != "chains"),
    )
    return posterior, reporter


@np.errstate(all="ignore")
def _undefined(variable: Variable) -> Finding | None:
    if variable.kind != "real" or not np.isnan(variable.draws.sum()):
        return None
    undefined = np.isnan(variable.draws) & (True if variable.present is None else variable.present)
    share = undefined.reshape((*undefined.shape[:2], -1)).any(axis=-1).mean()
    message = f"`{variable.name}` is not a number in {share:.0%} of the draws."
    return (
        Finding(
            message, "Look for the log or the root of a negative number, or for 0 / 0.", fatal=True
        )
        if share
        else None
    )
