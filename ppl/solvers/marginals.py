"""Exact summaries of marginals that have a closed form. Parameters broadcast against each other."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppl.native.library import load_library
from ppl.results.posterior import Exact

Floats = NDArray[np.float64]

_Z95 = 1.6448536269514727
# Each reported level, with the standard normal's quantile there.
_LEVELS = {0.05: -_Z95, 0.5: 0.0, 0.95: _Z95}
_Z90 = 1.2815515655446004
# A shape this many times larger than the other is as good as infinite.
_VAST = 1e20
# A CDF that falls short of a level by this much, through rounding, has reached it.
_ROUNDING = 1e-13


def normal(mean: ArrayLike, sd: ArrayLike) -> Exact:
    mean, sd = _arrays(mean, sd)
    return _exact(mean, sd, mean - _Z95 * sd, mean, mean + _Z95 * sd)


@np.errstate(all="ignore")
def beta(a: ArrayLike, b: ArrayLike) -> Exact:
    a, b = _arrays(a, b)
    log_odds = (np.log(a / b) + _log_odds(a, b, *level) for level in _LEVELS.items())
    quantiles = (np.exp(np.minimum(t, 0)) / (1 + np.exp(-np.abs(t))) for t in log_odds)
    total = a + b
    return _exact(a / total, np.sqrt(a / total * (b / total) / (total + 1)), *quantiles)


@np.errstate(all="ignore")
def gamma_power(shape: ArrayLike, rate: ArrayLike, power: float) -> Exact:
    """Of y^(1 / power), for y ~ Gamma(shape, rate). So -1 gives an inverse gamma."""
    shape, rate = _arrays(shape, rate)
    log_mean, log_sd = np.empty(shape.shape), np.empty(shape.shape)
    moments = load_library("quantiles").function("gamma_moments")
    moments(log_mean, log_sd, shape, shape.size, 1 / power)
    # Gamma(a, 1) is the limit of b X / (1 - X), where X is Beta(a, b).
    logs = [_log_odds(shape, _VAST * (1 + shape), *level) for level in _LEVELS.items()]
    quantiles = [np.exp((np.log(shape / rate) + t) / power) for t in logs]
    mean, sd = (np.exp(moment - np.log(rate) / power) for moment in (log_mean, log_sd))
    return _exact(mean, sd, *(quantiles if power > 0 else quantiles[::-1]))


@np.errstate(all="ignore")
def student(nu: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Exact:
    nu, loc, scale = _arrays(np.minimum(nu, _VAST), loc, scale)
    # The square, over nu, is the odds of a Beta(1/2, nu/2).
    reach = scale * np.exp(0.5 * _log_odds(np.full(nu.shape, 0.5), nu / 2, 0.9, _Z90))
    sd = np.where(nu > 2, scale * np.sqrt(nu / (nu - 2)), np.nan)
    return _exact(np.where(nu > 1, loc, np.nan), sd, loc - reach, loc, loc + reach)


@np.errstate(all="ignore")
def finite(values: ArrayLike, probabilities: ArrayLike) -> Exact:
    """Both are (element, case). A case of probability 0 may hold any value, even NaN.

    A quantile is the smallest value whose CDF reaches the level.
    """
    values, weights = _arrays(values, probabilities)
    weights = weights / weights.sum(axis=-1, keepdims=True)
    values = np.where(weights == 0, 0.0, values)
    order = np.argsort(values, axis=-1)
    cdf = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    places = np.stack([np.argmax(cdf >= level - _ROUNDING, axis=-1) for level in _LEVELS], -1)
    quantiles = np.take_along_axis(values, np.take_along_axis(order, places, -1), -1)
    quantiles[np.isnan(values).any(axis=-1) | np.isnan(cdf[..., -1])] = np.nan
    # Measured from the median, a value that is certain has no spread at all.
    offsets = np.where(weights == 0, 0.0, values - quantiles[..., 1:2])
    shift = np.sum(weights * offsets, axis=-1, keepdims=True)
    sd = np.sqrt(np.sum(weights * (offsets - shift) ** 2, axis=-1))
    return _exact(quantiles[..., 1] + shift[..., 0], sd, *np.moveaxis(quantiles, -1, 0))


def _arrays(*parameters: ArrayLike) -> list[Floats]:
    return [np.array(one, np.float64, order="C") for one in np.broadcast_arrays(*parameters)]


def _exact(mean: Floats, sd: Floats, *quantiles: Floats) -> Exact:
    moments = (np.where(np.isfinite(moment), moment, np.nan) for moment in (mean, sd))
    return Exact(*moments, *map(np.asarray, quantiles))


def _log_odds(a: Floats, b: Floats, level: float, z: float) -> Floats:
    out = np.empty(a.shape)
    load_library("quantiles").function("log_odds")(out, a, np.asarray(b), a.size, level, z)
    return out
