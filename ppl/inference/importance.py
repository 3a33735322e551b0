"""Importance sampling, with the prior as the proposal."""

import math
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir.model import DRAW_NUMBER, SEED
from ppl.progress import Progress
from ppl.results.posterior import Finding
from ppl.sampling import pareto
from ppl.sampling.target import Floats
from ppl.transform.joint import Joint
from ppl.transform.unconstrain import Unconstrained

MAX_PROPOSALS, _MAX_WORK = 2**24, 2e10
# The weights must be worth this many times the draws that are kept, which then seldom repeat.
_SURPLUS = 10
_LEAST_ESS, _LARGEST_K = 400, 0.7


class Weighted(NamedTuple):
    """A draw is a pure function of its number, so the `numbers` are all that resampling keeps."""

    numbers: Floats
    log_evidence: float
    findings: tuple[Finding, ...]


def resample(
    problem: Problem, joint: Joint, shape: tuple[int, int], seed: float, progress: Progress
) -> Weighted:
    density = Unconstrained(joint, (), recentring=False).log_density()
    log_weight = ir.select(density.outputs[0], density.result, ir.MINUS_INF)
    kernel = problem.kernel(ir.Program((SEED, DRAW_NUMBER), (log_weight,)), calls=1e6)
    wanted, work = math.prod(shape), max(problem.sizes.work([log_weight])[1], 1)
    cap = max(int(min(MAX_PROPOSALS, _MAX_WORK / work)), wanted)
    logs, ess = np.empty(0), 0.0
    with problem.timing():
        while ess < _SURPLUS * wanted and len(logs) < cap:
            numbers = np.arange(
                len(logs), min(max(2 * len(logs), _SURPLUS * wanted), cap), dtype=float
            )
            logs = np.append(
                logs, kernel.run_each(np.stack([np.full_like(numbers, seed), numbers], axis=-1))
            )
            _refuse_broken(logs, joint, len(logs) >= cap)
            weights = np.exp(logs - logs.max()) if logs.max() > -np.inf else np.zeros(1)
            ess = weights.sum() ** 2 / max(weights @ weights, 1)
            progress.update("weighting", len(logs), None, f"worth {ess:,.0f} draws")
        smoothed, k = pareto.smoothed(logs)
        totals = np.cumsum(np.exp(smoothed - smoothed.max()))
        random = np.random.default_rng(int(seed))
        chosen = np.searchsorted(
            totals, (np.arange(wanted) + random.random()) * totals[-1] / wanted
        )
        # Repeats stay side by side, where the effective sample size can see them.
        chosen = np.minimum(chosen, len(logs) - 1).astype(float).reshape(shape)
    poor = ess < _LEAST_ESS or k > _LARGEST_K
    tail = f"Pareto k {k:.2f}" if np.isfinite(k) else "bounded weights"
    message = f"{len(logs):,} weighted draws from the prior are worth {ess:,.0f} "
    message += f"from the posterior ({tail})."
    advice = "The prior seldom lands where the evidence is. Leave out `--method`." if poor else None
    return Weighted(
        chosen, float(logs.max() + np.log(weights.mean())), (Finding(message, advice, poor),)
    )


def _refuse_broken(logs: Floats, joint: Joint, is_last: bool) -> None:
    span = joint.terms[-1].span if joint.terms else None
    if not logs.max() < np.inf:
        raise PplError(Diagnostic("E0601", "a weight is infinite, or not a number", span))
    if is_last and logs.max() == -np.inf:
        message = f"none of {len(logs):,} draws from the prior fits the evidence"
        raise PplError(Diagnostic("E0601", message, span, "leave out `--method`"))
