"""Draws from normal approximations, checked against the posterior and corrected towards it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.approximate.modes import names
from ppl.approximate.normal import Normal
from ppl.approximate.smoothing import recentred
from ppl.inference.protocol import Draws, LogDensity, Request
from ppl.results.posterior import Finding
from ppl.sampling import pareto
from ppl.sampling.target import Floats

# Small errors in each coordinate multiply in the weights, so that beyond this many even a good
# approximation would need more draws than can be made.
LARGEST_WEIGHED = 1000
_USUAL_DRAWS, _FEWEST_IN_ALL = 1000, 400
# What the draws may take, in numbers and in nanoseconds.
_ROOM, _TIME = 2**25, 4e9
_SURPLUS = 8
_BATCH_SIZE = 2**21
_LEAST_ESS = 400
_HARMLESS_SHARE = 1e-3
# Of a variable's coordinates, that may be far off in a verdict that passes.
_TOLERATED_SHARE = 0.05
_SAMPLE_INSTEAD = "Leave out `--method` for an answer that needs no approximation."

_UNCHECKED_SPREADS = Finding(
    "The spreads are not verified: a standard deviation or an interval can be twice too wide or "
    "too narrow, and a sum over many elements further off.",
    "Use these results to rank and to screen. Leave out `--method` for intervals to rely on.",
)


class _Sample(NamedTuple):
    points: Floats
    log_weights: Floats
    is_sound: bool
    worth: str


def _affordable(density: LogDensity) -> int:
    return max(int(min(_ROOM / density.dimension, _TIME / max(density.cost, 1))), _FEWEST_IN_ALL)


def draws_per_chain(density: LogDensity, request: Request) -> int:
    return request.draws or min(math.ceil(_affordable(density) / request.chains), _USUAL_DRAWS)


def draw(
    density: LogDensity, normals: Sequence[Normal], request: Request, what: str, *, curved: bool
) -> Draws:
    """The best of the `normals` comes first, and is used alone unless weights can blend them.

    If `curved`, it has the density's own correlations, which the gradients could not check.
    """
    shape = request.chains, draws_per_chain(density, request), density.dimension
    wanted, is_large = shape[0] * shape[1], density.dimension > LARGEST_WEIGHED
    count = max(min(_affordable(density), _SURPLUS * max(wanted, _USUAL_DRAWS)), wanted)
    if is_large:
        normals = [recentred(density, normals[0], request)]
    sample = _weighted(density, normals, count, request)
    if not sample.is_sound and not is_large:
        del sample
        normals = [recentred(density, normal, request) for normal in normals]
        sample = _weighted(density, normals, count, request)
    if sample.is_sound:
        message = f"Importance weights checked {what}, and corrected its draws ({sample.worth})."
        chosen = sample.points[pareto.resample(sample.log_weights, wanted, request.random)]
        log_evidence = float(np.logaddexp.reduce(sample.log_weights)) - math.log(count)
        return Draws(chosen.reshape(shape), [Finding(message)], log_evidence)
    message = f"Importance weights cannot correct {what} ({sample.worth})"
    del sample
    points = _plain(normals[0], max(wanted, _FEWEST_IN_ALL), request)
    if is_large and curved:
        message += (
            f". That is usual with {density.dimension:,} coordinates, so a weaker check follows."
        )
        findings = [Finding(message), _by_gradients(density, normals[0], points, request)]
        findings.append(_UNCHECKED_SPREADS)
    else:
        advice = (
            "`--method laplace` suits so many unknowns better." if is_large else _SAMPLE_INSTEAD
        )
        findings = [Finding(f"{message}, so means and intervals may be well off.", advice, True)]
    return Draws(points[:wanted].reshape(shape), findings)


def _batches(points: Floats, request: Request, stage: str) -> Iterator[slice]:
    size = min(max(_BATCH_SIZE // points.shape[1], 2), max(len(points) // 16, 16))
    for start in range(0, len(points), size):
        request.progress.update(stage, start, len(points))
        yield slice(start, start + size)


def _plain(normal: Normal, count: int, request: Request) -> Floats:
    points = request.random.standard_normal((count, len(normal.mean)))
    for at in _batches(points, request, "drawing"):
        points[at] = normal.mean + normal.colour(points[at])
    return points


def _weighted(
    density: LogDensity, normals: Sequence[Normal], count: int, request: Request
) -> _Sample:
    """The normals are given Student tails, which cover those of a
    posterior on the log scale, and take turns."""
    size, random = density.dimension, request.random
    freedom = size + 3
    points = random.standard_normal((count, size))
    points *= np.sqrt(freedom / random.chisquare(freedom, (count, 1)))
    turns = np.arange(count) % len(normals)
    constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
    constant -= size / 2 * math.log(freedom / 2) + math.log(len(normals))

    logs, volumes = np.empty(count), np.array([[normal.log_volume] for normal in normals])
    for at in _batches(points, request, "weighting"):
        bells = -(freedom + size) / 2 * np.log1p(_place(points[at], turns[at], normals) / freedom)
        logs[at] = density.each(points[at])[0] - np.logaddexp.reduce(constant - volumes + bells)
    return _judged(points, np.where(logs < np.inf, logs, -np.inf))


def _place(points: Floats, turns: NDArray[np.int64], normals: Sequence[Normal]) -> Floats:
    """Makes each standard point one of the normal whose turn it is. Gives the squares of the
    points' standardised distances, as (normal, point)."""
    squares = np.tile(np.vecdot(points, points), (len(normals), 1))
    for turn, normal in enumerate(normals):
        points[turns == turn] = normal.mean + normal.colour(points[turns == turn])
    for turn, normal in enumerate(normals):
        z = normal.whiten(points[turns != turn] - normal.mean)
        squares[turn, turns != turn] = np.vecdot(z, z)
    return squares


def _judged(points: Floats, logs: Floats) -> _Sample:
    smoothed, k = pareto.smoothed(logs)
    count = len(logs)
    weights = np.exp(smoothed - smoothed.max()) if np.isfinite(logs).any() else np.zeros(count)
    ess = weights.sum() ** 2 / max(weights @ weights, 1)
    tail = f"{k:.2f}" if math.isfinite(k) else "undefined"
    is_tame = pareto.trustworthy(k, count)
    # The tail of weights that hardly differ can have any shape, and is harmless.
    largest = np.exp(logs.max() - np.logaddexp.reduce(logs))
    if not is_tame and ess > count / 2 and largest < max(2 / count, _HARMLESS_SHARE):
        is_tame, tail = True, f"{tail}, but the weights are nearly even"
    worth = f"{count:,} weighted draws are worth {ess:,.0f}; Pareto k {tail}"
    return _Sample(points, smoothed, is_tame and ess >= min(_LEAST_ESS, count / 4), worth)


def _by_gradients(density: LogDensity, normal: Normal, points: Floats, request: Request) -> Finding:
    """Over the posterior, the gradient averages zero and falls at a rate that the spread sets
    (Stein's identities). How far the draws miss these tells how far each coordinate is off."""
    points = points[:_FEWEST_IN_ALL]
    excess, steepness = np.zeros(density.dimension), np.ones(density.dimension)
    for at in _batches(points, request, "checking"):
        deviations = (points[at] - normal.mean) / normal.sd
        values, gradients = density.each(points[at])
        if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
            message = "Some draws lie where the posterior has no density."
            return Finding(message, _SAMPLE_INSTEAD, fatal=True)
        # Under the approximation itself these would cancel exactly.
        residuals = normal.covariance_times(gradients) / normal.sd + deviations
        excess += residuals.sum(axis=0) / len(points)
        steepness -= (residuals * deviations).sum(axis=0) / len(points)
    steepness = np.maximum(steepness, 1e-9)
    errors = np.maximum(np.abs(excess) / steepness, np.abs(np.log2(steepness)) / 2)
    message = "The gradients at the draws "
    if not (off := errors > 1).any():
        return Finding(message + "show no gross error, which is all that they can show.")
    message += (
        f"suggest that {off.sum():,} coordinates, in {names(density, off)}, have a mean that is "
        "off by a standard deviation, or a spread that is off by a factor of two."
    )
    parts = (off[block.coordinates] for block in density.blocks)
    is_poor = any(part.sum() > _TOLERATED_SHARE * len(part) for part in parts)
    return Finding(message, _SAMPLE_INSTEAD, fatal=is_poor)
