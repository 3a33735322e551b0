"""The posterior of each metric's effects, from the model, and what follows from it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ppl.api import Model
from ppl.data.dataset import Reals
from ppl.diagnostics import Diagnostic, PplError
from ppl.experiment.evidence import Evidence
from ppl.fit import Fit
from ppl.results.posterior import Exact, Variable
from ppl.results.statistics import Statistics, summarise

_CHAINS = 4
# A fit holds about this many values of each variable, however many metrics there are.
_VALUES_AT_ONCE = 1 << 22
_FEWEST_DRAWS, _MOST_DRAWS = 1000, 10_000
Summary = dict[str, float]


@dataclass(frozen=True)
class Effects:
    """`difference`, `lift` and `beats_control` leave out the control, which is first in the rest.

    `loss` is the expected shortfall from the best arm.
    """

    evidence: Evidence
    lower_is_better: bool
    difference: list[Summary]
    lift: list[Summary]
    beats_control: Reals
    best: Reals
    loss: Reals


def infer_effects(
    model: Model, metrics: Sequence[Evidence], lower: Collection[str], seed: int, threads: int
) -> Iterator[tuple[Fit, list[Effects]]]:
    """Many metrics go into each fit, and since sizes are data, all fits share their code."""
    widest = max(len(metric.arms) for metric in metrics) - 1
    draws = _VALUES_AT_ONCE // (_CHAINS * widest * len(metrics))
    draws = min(max(draws, _FEWEST_DRAWS), _MOST_DRAWS)
    step = max(_VALUES_AT_ONCE // (_CHAINS * draws * widest), 1)
    for start in range(0, len(metrics), step):
        some = metrics[start : start + step]
        fit = model.fit(
            _tables(some), chains=_CHAINS, draws=draws, seed=seed + start, threads=threads
        )
        if fit.posterior.interrupted:
            raise KeyboardInterrupt
        yield fit, list(_effects(fit, some, lower))


def _tables(metrics: Sequence[Evidence]) -> dict[str, dict[str, Any]]:
    return {
        "metrics": {
            "control": [metric.estimates[0] for metric in metrics],
            "control_se": [metric.ses[0] for metric in metrics],
            "dof": [metric.dof for metric in metrics],
            "prior_sd": [metric.prior_sd for metric in metrics],
        },
        "arms": {
            "metric": np.repeat(range(len(metrics)), [len(m.arms) - 1 for m in metrics]),
            "difference": np.concatenate([m.estimates[1:] - m.estimates[0] for m in metrics]),
            "se": np.concatenate([metric.ses[1:] for metric in metrics]),
        },
    }


def _effects(fit: Fit, metrics: Sequence[Evidence], lower: Collection[str]) -> Iterator[Effects]:
    counts = [len(metric.arms) - 1 for metric in metrics]
    baseline = _reported(fit, "baseline", "metrics", len(metrics))
    effect = _reported(fit, "effect", "arms", sum(counts))
    lifts = effect.draws / np.repeat(np.abs(baseline.draws), counts, axis=-1)
    lift = _summaries(lifts, None, fit.threads)
    difference = _summaries(effect.draws, effect.summary, fit.threads)
    by_arm = np.ascontiguousarray(effect.draws.reshape(-1, sum(counts)).T)
    for metric, end, count in zip(metrics, np.cumsum(counts), counts, strict=True):
        own, is_lower = slice(end - count, end), metric.name in lower
        gains = np.vstack([np.zeros(by_arm.shape[1]), -by_arm[own] if is_lower else by_arm[own]])
        shortfalls = gains.max(axis=0) - gains
        # A model of the user's may let arms tie.
        is_best = shortfalls == 0
        yield Effects(
            metric,
            is_lower,
            difference[own],
            lift[own] if metric.has_lift else [dict.fromkeys(lift[0], np.nan)] * count,
            (gains[1:] > 0).mean(axis=1),
            (is_best / is_best.sum(axis=0)).mean(axis=1),
            shortfalls.mean(axis=1),
        )


def _reported(fit: Fit, name: str, table: str, size: int) -> Variable:
    for variable in fit.posterior.variables:
        if variable.name == name and variable.draws.shape[2:] == (size,):
            return variable
    message = f"the model must report `{name}`, with an element for each row of `{table}`"
    raise PplError(Diagnostic("E0766", message, hint="start from `pplc experiment --show-model`"))


def _summaries(draws: Reals, exact: Exact | None, threads: int) -> list[Summary]:
    names = [field.name for field in fields(Statistics)]
    if exact:
        undefined = np.full(draws.shape[-1], np.nan)
        found = (
            dict.fromkeys(names, undefined) | vars(exact) | {"mcse_mean": np.zeros_like(undefined)}
        )
    else:
        found = vars(summarise(draws, threads))
    table = np.column_stack([found[name] for name in names])
    return [dict(zip(names, row, strict=True)) for row in table.tolist()]
