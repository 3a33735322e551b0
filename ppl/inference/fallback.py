"""A second method, for a run that failed in a way that is particular to the one chosen for it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl.diagnostics import PplError
from ppl.inference.protocol import Engine
from ppl.inference.sample import Sample
from ppl.inference.ties import hard_tie
from ppl.planning.plan import Plan
from ppl.results.posterior import Finding, Posterior
from ppl.results.report import is_trusted
from ppl.sampling.settings import Settings

Attempt = tuple[Plan, Posterior, Sample]


def with_fallback(
    attempt: Callable[[str | Engine | None, Settings], Attempt],
    asked: str | Engine | None,
    settings: Settings,
) -> tuple[Posterior, Sample]:
    """The first attempt stands unless it failed its verdict and a second one passes."""
    plan, posterior, sample = attempt(asked, settings)
    is_final = asked is not None or is_trusted(posterior) or posterior.interrupted
    if is_final or not (found := _other_method(plan, posterior)):
        return posterior, sample
    method, reason = found
    if settings.draws or settings.checkpoint:
        # The user has set how long it may run, or the file belongs to the first method.
        advice = Finding(f"{reason}.", f"Try `--method {method}`.")
        return replace(posterior, findings=(*posterior.findings, advice)), sample
    try:
        _, second, second_sample = attempt(method, settings)
    except PplError:
        return posterior, sample
    seconds = {stage: time + second.seconds[stage] for stage, time in posterior.seconds.items()}
    if is_trusted(second):
        posterior, sample = second, second_sample
        note = Finding(f"{reason}, so the run started again with `--method {method}`.")
    else:
        note = Finding(f"A second run, with `--method {method}`, did not pass either.")
    findings, interrupted = (*posterior.findings, note), second.interrupted
    return replace(posterior, findings=findings, seconds=seconds, interrupted=interrupted), sample


def _other_method(plan: Plan, posterior: Posterior) -> tuple[str, str] | None:
    if plan.redrawn:
        return "nuts", "The Gibbs steps did not converge"
    if hard_tie(plan):
        return "importance", "Updates of one element at a time could not keep a condition"
    diverged = posterior.sampler_statistics.get("diverging", np.False_).any()
    if diverged and not plan.updates and any(c.method == "kalman" for c in plan.choices.values()):
        # A filter loses its digits where a chain's steps are a millionth of its noise.
        return "nuts", "Transitions diverged with the chain integrated out"
    return None
