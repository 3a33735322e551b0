"""Carrying out a plan."""

import time
from dataclasses import replace

import numpy as np

from ppl.diagnostics import PplError
from ppl.inference import mcmc
from ppl.inference.convergence import FIRST_DRAWS
from ppl.inference.density import Density
from ppl.inference.planner import Plan
from ppl.inference.problem import Problem
from ppl.inference.reporting import Reporter, run_checks
from ppl.inference.settings import Settings
from ppl.progress import Progress
from ppl.results.posterior import Finding, Posterior


def infer(
    problem: Problem, plan: Plan, settings: Settings, notes: list[Finding], progress: Progress
) -> Posterior:
    density = Density(problem, plan.sampled, recentring=True)
    steps, run = plan.steps, None
    if density.dimension:
        density.prepare()
        run = mcmc.sample(density, settings, progress)
        positions = run.positions
        how = f"; {run.metric} metric" + ", centring chosen in warm-up" * density.tunable
        steps = (replace(steps[0], why=steps[0].why + how), *steps[1:])
    else:
        positions = np.empty((settings.chains, settings.draws or FIRST_DRAWS, 0))
        if not np.isfinite(density.kernel.run(np.empty(0))[0]):
            raise PplError(density.explain_failure(np.empty(0)))
    compiled, started = problem.compile_seconds, time.perf_counter()
    reporter = Reporter(problem, density, positions, settings.seed)
    reporter.refuse_stray_indices()
    variables = reporter.variables()
    drawing = time.perf_counter() - started - (problem.compile_seconds - compiled)
    interrupted = bool(run and run.interrupted)
    return Posterior(
        variables,
        steps,
        (*notes, *(run.findings if run else ())),
        () if interrupted else run_checks(problem, reporter, settings.seed),
        run.sampler_statistics if run else {},
        settings.seed,
        {
            "inference": (run.seconds if run else 0.0)
            + drawing * (len(plan.sampled) < len(problem.model.unknowns))
        },
        interrupted,
    )
