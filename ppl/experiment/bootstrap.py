"""The bootstrap of a metric in one arm, from its tally. Its cost does not grow with the units."""

import math
from typing import NamedTuple

import numpy as np

from ppl.data.dataset import Integers, Reals
from ppl.experiment.layout import Metric
from ppl.experiment.tally import Tally
from ppl.native.library import load_library

RESAMPLES, _FEWEST_RESAMPLES = 9_999, 1_999
_RESAMPLES_IN_ALL = 2_000_000
_MOST_GROUPS = 20


class Bootstrap(NamedTuple):
    """`unusual` counts the units that lack the commonest value, which is most often 0.

    The `estimate` is NaN if there are no units, or if a ratio's denominator adds up to 0.
    `variance` is that of the resampled estimates, and `value_variance` that of the values.
    """

    units: int
    unusual: int
    estimate: float
    resampled: Reals
    variance: float
    value_variance: float


def resamples_for(tallies: int) -> int:
    """Fewer where there are hundreds. That costs a mean's posterior nothing."""
    return min(max(_RESAMPLES_IN_ALL // tallies, _FEWEST_RESAMPLES), RESAMPLES)


@np.errstate(all="ignore")
def bootstrap(
    metric: Metric, tally: Tally, rng: np.random.Generator, resamples: int = RESAMPLES
) -> Bootstrap:
    counts, points, covariances = tally.distribution()
    units = int(counts.sum())
    if not units:
        return Bootstrap(0, 0, math.nan, np.full(resamples, math.nan), math.nan, math.nan)
    if metric.quantile is not None:
        estimate, resampled = _quantile(
            counts, points, covariances, metric.quantile, rng, resamples
        )
    else:
        points[:, 1] += metric.denominator is None  # a mean is a ratio to a column of ones
        estimate, resampled = _ratio(counts, points, covariances, rng, resamples)
    xs, inside = points[:, 0] - points[np.argmax(counts), 0], covariances[:, 0, 0]
    spread = float(counts @ ((xs - counts @ xs / units) ** 2 + inside) / units)
    # For a mean, it is known what endless resamples would give.
    is_mean = metric.quantile is None and metric.denominator is None
    variance = spread / units if is_mean else float(np.var(resampled - estimate))
    starts = np.unique(xs, return_index=True)[1]
    commonest = np.add.reduceat(counts, starts)[inside[starts] == 0].max(initial=1)
    return Bootstrap(units, units - int(commonest), estimate, resampled, variance, spread)


def _ratio(
    counts: Reals, points: Reals, covariances: Reals, rng: np.random.Generator, resamples: int
) -> tuple[float, Reals]:
    """Resamples the residuals x - ratio * y beside y, which keeps the digits of a large mean."""
    x_total, y_total = counts @ points
    estimate = points[0, 0] / points[0, 1] if len(points) == 1 else x_total / y_total
    if not math.isfinite(estimate):
        return math.nan, np.full(resamples, math.nan)
    change = np.array([[1.0, -estimate], [0.0, 1.0]])
    points = points @ change.T
    groups = _groups(counts, points[:, 0])
    sizes = np.bincount(groups, counts)
    means = np.column_stack([np.bincount(groups, counts * column) / sizes for column in points.T])
    sums = np.empty((resamples, 2))
    resample = load_library("bootstrap").function("resample_sums")
    resample(sums, resamples, sizes, means, len(sizes), int(rng.integers(2**63)))
    if len(sizes) < len(counts) or covariances.any():
        # What varies inside the groups is small and adds up over all units, so its sum is normal.
        apart = points - means[groups]
        inside = change @ np.tensordot(counts, covariances, 1) @ change.T
        sums += _normal_pairs(inside + apart.T @ (counts[:, None] * apart), rng, resamples)
    return float(estimate), estimate + sums[:, 0] / sums[:, 1]


def _groups(counts: Reals, residuals: Reals) -> Integers:
    """Many cells are pooled: finely near the centre, and by ratio in the tails."""
    spread = math.sqrt(counts @ residuals**2 / counts.sum())
    if len(counts) <= _MOST_GROUPS:
        return np.arange(len(counts))
    if not 0 < spread < math.inf:
        return np.zeros(len(counts), np.int64)
    scores = np.arcsinh(residuals / spread)
    edges = np.linspace(scores.min(), scores.max(), _MOST_GROUPS + 1)[1:-1]
    return np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]


def _normal_pairs(covariance: Reals, rng: np.random.Generator, resamples: int) -> Reals:
    """The columns may be of any two scales, and either may be constant."""
    sds = np.sqrt(np.maximum(np.diag(covariance), 0))
    correlation = np.clip(np.nan_to_num(covariance[0, 1] / sds.prod()), -1, 1)
    mixing = np.array([[1, correlation], [0, math.sqrt(1 - correlation**2)]])
    return np.asarray(rng.standard_normal((resamples, 2)) @ (mixing * sds))


def _quantile(
    counts: Reals,
    points: Reals,
    covariances: Reals,
    level: float,
    rng: np.random.Generator,
    resamples: int,
) -> tuple[float, Reals]:
    """The k-th least of n uniform draws has a beta distribution, so a resample is one draw."""
    ends = np.cumsum(counts)
    units = ends[-1]
    rank = max(math.ceil(round(level * units, 6)), 1)
    ranks = np.append(np.floor(units * rng.beta(rank, units + 1 - rank, resamples)) + 1, rank)
    cell = np.searchsorted(ends, np.minimum(ranks, units))
    # Values that share a cell are taken to be evenly spread.
    width = np.sqrt(12 * np.maximum(covariances[cell, 0, 0], 0))
    values = points[cell, 0] + width * (0.5 - (ends[cell] - ranks + 0.5) / counts[cell])
    return float(values[-1]), values[:-1]
