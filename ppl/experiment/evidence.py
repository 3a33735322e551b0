"""What the bootstrap shows of one metric, and the prior that it meets."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl.data.dataset import Integers, Reals
from ppl.data.problems import counted, quoted
from ppl.experiment.bootstrap import Bootstrap, bootstrap
from ppl.experiment.history import History
from ppl.experiment.layout import Metric
from ppl.experiment.tally import Tally

# The default prior's sd, in standard deviations of a single unit's value.
WEAK_PRIOR = 5.0
_FEWEST_UNUSUAL = 30
_FEWEST_QUANTILE_VALUES = 10
_MOST_SKEW = 0.5
# In standard errors: how far from 0 a baseline must be, and a difference from what history allows.
_CLEAR_OF_ZERO, _CONFLICT = 3.0, 4.0


class Interval(NamedTuple):
    """Of an arm's resampled differences from the control."""

    q2_5: float
    q5: float
    q95: float
    q97_5: float


@dataclass(frozen=True)
class Evidence:
    """Arrays have a value for each of `arms`, the control first. `intervals` has none for it.

    `lift_sd` is set if the prior comes from history. A `doubt` is about the normal approximation.
    """

    name: str
    arms: list[str]
    units: list[int]
    estimates: Reals
    ses: Reals
    intervals: list[Interval]
    dof: float
    prior_sd: float
    lift_sd: float | None
    has_lift: bool
    doubt: str | None
    conflicts: bool


class Unusable(NamedTuple):
    name: str
    reason: str


def weigh(
    metric: Metric,
    tallies: dict[str, Tally],
    history: History,
    rng: np.random.Generator,
    resamples: int,
) -> Evidence | Unusable:
    """The control's tally is the first. An arm with under two values is left out."""
    runs = {arm: bootstrap(metric, tally, rng, resamples) for arm, tally in tallies.items()}
    runs = {arm: run for arm, run in runs.items() if run.units > 1}
    if next(iter(tallies)) not in runs or len(runs) < 2:
        return Unusable(metric.name, "the control and another arm need two values each")
    if not all(np.isfinite(run.resampled).all() for run in runs.values()):
        return Unusable(metric.name, "its denominator is 0 for all, or nearly all, of an arm")
    units = np.array([run.units for run in runs.values()])
    estimates = np.array([run.estimate for run in runs.values()])
    variances, unit_variance = _variances(metric, list(runs.values()), units, estimates)
    if not unit_variance:
        return Unusable(metric.name, "it does not vary")
    ses = np.sqrt(variances)
    control, *others = runs.values()
    differences = [run.resampled - control.resampled for run in others]
    has_lift = bool(abs(estimates[0]) > _CLEAR_OF_ZERO * ses[0])
    lift_sd = history.lift_sd(metric.name) if has_lift else None
    learned = (lift_sd or math.inf) * abs(estimates[0]) if has_lift else math.inf
    allowed = _CONFLICT * np.sqrt(learned**2 + variances[1:] + variances[0])
    conflicts = bool((np.abs(estimates[1:] - estimates[0]) > allowed).any())
    if conflicts:
        lift_sd = None
    shares = variances / variances.sum()
    return Evidence(
        metric.name,
        list(runs),
        units.tolist(),
        estimates,
        ses,
        [Interval(*np.quantile(d, [0.025, 0.05, 0.95, 0.975]).tolist()) for d in differences],
        float(1 / np.sum(shares**2 / (units - 1))),  # Welch and Satterthwaite's
        float(learned if lift_sd else WEAK_PRIOR * math.sqrt(unit_variance)),
        lift_sd,
        has_lift,
        _doubt(metric, runs, differences),
        conflicts,
    )


def _variances(
    metric: Metric, runs: list[Bootstrap], units: Integers, estimates: Reals
) -> tuple[Reals, float]:
    """Those of the arms' estimates, and that of a single unit from any arm."""
    rounding = (1e-15 * np.abs(estimates).max()) ** 2
    # Resampling understates a variance as dividing by n does.
    variances = np.array([run.variance for run in runs]) * units / (units - 1)
    varies = variances > rounding
    within = np.mean((units * variances)[varies]) if varies.any() else 0.0
    # Every resample can give the same quantile, however the values differ.
    spread = max(run.value_variance for run in runs) if metric.quantile else 0.0
    overall = max(within, spread) + np.var(estimates)
    # An arm that does not vary borrows from the others, or else could hide one differing unit.
    borrowed = within / units if within else overall / units**2
    return np.where(varies, variances, borrowed), float(overall) if overall > rounding else 0.0


def _doubt(metric: Metric, runs: dict[str, Bootstrap], differences: list[Reals]) -> str | None:
    for arm, run in runs.items():
        if run.unusual < _FEWEST_UNUSUAL:
            few = counted(run.unusual, "value")
            return f"too few non-zero values ({quoted(arm)} has {few} other than its commonest)"
        if metric.quantile and len(np.unique(run.resampled)) < _FEWEST_QUANTILE_VALUES:
            return f"the quantile takes only a few values in {quoted(arm)}"
    for difference in differences:
        scores = (difference - difference.mean()) / (difference.std() or 1)
        if abs(np.mean(scores * scores * scores)) > _MOST_SKEW:
            return "a few extreme units make its bootstrap skewed"
    return None
