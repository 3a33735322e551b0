"""A second method, for a run that failed in a way that is particular to the one chosen for it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl.diagnostics import PplError
from ppl.inference.protocol import Engine
from ppl.inference.reporting import Reporter
from ppl.inference.sample import Sample
from ppl.inference.ties import hard_tie
from ppl.planning.plan import Plan
from ppl.results.posterior import Finding, Posterior, Sighting
from ppl.results.report import is_trusted
from ppl.sampling.settings import Settings

Attempt = tuple[Plan, Posterior, Sample]

# Nanoseconds for a gradient. Up to here a second run is worth making on a mere suspicion.
_CHEAP = 1e5


class _Remedy(NamedTuple):
    """Without a `method`, it is the same one with intercepts and group effects kept apart."""

    reason: str
    method: str | None


def with_fallback(
    attempt: Callable[[str | Engine | None, Settings], Attempt],
    asked: str | Engine | None,
    settings: Settings,
) -> tuple[Posterior, Sample]:
    """The first attempt stands unless it failed its verdict and a second one passes."""
    plan, posterior, sample = attempt(asked, settings)
    is_final = asked is not None or is_trusted(posterior) or posterior.interrupted
    if is_final or not (remedy := _remedy(plan, posterior, sample)):
        return posterior, sample
    reason, method = remedy
    if settings.draws or settings.checkpoint:
        # The user has set how long it may run, or the file belongs to the first attempt.
        advice = [Finding(f"{reason}.", f"Try `--method {method}`.")] if method else []
        return replace(posterior, findings=(*posterior.findings, *advice)), sample
    try:
        _, second, second_sample = attempt(method, replace(settings, pooling=method is not None))
    except PplError:
        return posterior, sample
    seconds = {stage: time + second.seconds[stage] for stage, time in posterior.seconds.items()}
    how = f"with `--method {method}`" if method else "in other coordinates"
    if is_trusted(second):
        posterior, sample = second, second_sample
        note = Finding(f"{reason}, so the run started again {how}.")
    else:
        note = Finding(f"A second run, {how}, did not pass either.")
    findings, interrupted = (*posterior.findings, note), second.interrupted
    return replace(posterior, findings=findings, seconds=seconds, interrupted=interrupted), sample


def _remedy(plan: Plan, posterior: Posterior, sample: Sample) -> _Remedy | None:
    if any(isinstance(finding, Sighting) for finding in posterior.findings) and not hard_tie(plan):
        return None
    if plan.redrawn:
        return _Remedy("The Gibbs steps did not converge", "nuts")
    if hard_tie(plan):
        return _Remedy("Updates of one element at a time could not keep a condition", "importance")
    diverged = posterior.sampler_statistics.get("diverging", np.False_).any()
    if diverged and not plan.updates and any(c.method == "kalman" for c in plan.choices.values()):
        # A filter loses its digits where a chain's steps are a millionth of its noise.
        return _Remedy("Transitions diverged with the chain integrated out", "nuts")
    density = sample.density if isinstance(sample, Reporter) else None
    if density and density.space.levels and density.gradient_cost < _CHEAP:
        # Their common level lies on a narrow ridge if the effects dwarf the intercept's prior.
        return _Remedy("The chains failed with an intercept and its effects taken together", None)
    return None
