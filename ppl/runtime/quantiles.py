"""The library `quantiles`: what the summaries of beta, gamma and Student laws need, over arrays.

All three quantiles come from the log of the odds of a beta variable, whose density is log-concave.
Invalid parameters give NaN.
"""

import math
from math import inf, nan

from ppl.runtime.jit import Pointer, kernel
from ppl.runtime.special_beta import beta_cdf
from ppl.runtime.special_gamma import digamma_error, log_rising, stirling_error

# With both shapes above the first, the expansion is a good start. Above the second, it is exact.
_ROUGHLY_NORMAL, _NEARLY_NORMAL = 1.5, 1e4
# This far out, the CDF is a pure power of the odds.
_FAR_TAIL = -300.0
_MOST_STEPS = 50
# From here on, Stirling's series has no error that a second difference would show.
_ASYMPTOTIC = 10.0


@kernel
def _expansion(a: float, b: float, z: float) -> float:
    """Cornish and Fisher's, through the sixth cumulant. The cumulants are polygamma functions."""
    u, v = 1.0 / (a - 0.5), 1.0 / (b - 0.5)
    sd = math.sqrt(u + v - (u * u * u + v * v * v) / 12.0)
    # Those of each side, in units of the standard deviation.
    p, q = u / sd, v / sd
    p2, q2 = p * p, q * q
    third = (q2 * (1.0 - 0.25 * v * v) - p2 * (1.0 - 0.25 * u * u)) / sd
    fourth = 2.0 * (p2 * p + q2 * q) / sd
    fifth = 6.0 * (q2 * q2 - p2 * p2) / sd
    sixth = 24.0 * (p2 * p2 * p + q2 * q2 * q) / sd
    w, skew = z * z, third * third
    even = third * (
        (w - 1.0) / 6.0
        - fourth * ((w - 5.0) * w + 2.0) / 24.0
        + skew * ((12.0 * w - 53.0) * w + 17.0) / 324.0
    ) + fifth * (((w - 6.0) * w + 3.0) / 120.0)
    odd = (
        fourth * (w - 3.0) / 24.0
        - skew * (2.0 * w - 5.0) / 36.0
        + sixth * ((w - 10.0) * w + 15.0) / 720.0
        - fourth * fourth * ((3.0 * w - 24.0) * w + 29.0) / 384.0
        - third * fifth * ((2.0 * w - 17.0) * w + 21.0) / 180.0
        + skew * fourth * ((14.0 * w - 103.0) * w + 107.0) / 288.0
        - skew * skew * ((252.0 * w - 1688.0) * w + 1511.0) / 7776.0
    )
    return digamma_error(a) - digamma_error(b) + sd * (z + z * odd + even)


@kernel
def _log_odds(a: float, b: float, level: float, z: float) -> float:
    if not (0.0 < a < inf and 0.0 < b < inf):
        return nan
    t = _expansion(a, b, z) if min(a, b) > _ROUGHLY_NORMAL else 0.0
    if min(a, b) > _NEARLY_NORMAL:
        return t
    # The log CDF is concave, so Newton's method passes the root at most once.
    sign = 1.0
    for _ in range(_MOST_STEPS):
        if t > 0.0:
            a, b, level, t, sign = b, a, 1.0 - level, -t, -sign
        near = max(t, _FAR_TAIL)
        u = a * math.exp(near)
        log_cdf, _slope, hazard = beta_cdf(a, b, u, b, 0.0, 0.0)
        step = (math.log(level) - log_cdf - a * (t - near)) / hazard
        # The derivative of the log density, and minus its second derivative.
        score = -math.expm1(near) * a * (b / (u + b))
        curvature = (a + b) * (u / (u + b)) * (b / (u + b))
        halley = 0.5 * step * (score - hazard)
        t += step / (1.0 + halley) if abs(halley) < 0.5 else step
        error = abs(step) * step * step * (1.0 + curvature + hazard * hazard + score * score)
        if error < 1e-14 or max(near, t) <= _FAR_TAIL:
            return sign * t
    return nan


def log_odds(out: Pointer, a: Pointer, b: Pointer, count: int, level: float, z: float) -> None:
    """A quantile of log(X / (1 - X)) - log(a / b) for X ~ Beta(a, b). `z` is the normal one."""
    for i in range(count):
        is_repeat = i > 0 and a[i] == a[i - 1] and b[i] == b[i - 1]
        out[i] = out[i - 1] if is_repeat else _log_odds(a[i], b[i], level, z)


@kernel
def _lgamma_bend(low: float, h: float) -> float:
    """lgamma(low) - 2 lgamma(low + h) + lgamma(low + 2h), without the cancellation."""
    if not low > 0.0:
        return nan
    total = 0.0
    while low < _ASYMPTOTIC:
        total += math.log1p(h / low * (h / (low + 2.0 * h)))
        low += 1.0
    middle, high = low + h, low + 2.0 * h
    total += h * math.log1p(2.0 * h / low) - (middle - 0.5) * math.log1p(h / low * (h / high))
    return total + (stirling_error(low) - 2.0 * stirling_error(middle) + stirling_error(high))


def gamma_moments(
    log_means: Pointer, log_sds: Pointer, shapes: Pointer, count: int, k: float
) -> None:
    """The logs of the mean and the standard deviation of Y^k, for Y ~ Gamma(shape, 1)."""
    for i in range(count):
        log_mean = math.copysign(1.0, k) * log_rising(shapes[i] + min(k, 0.0), abs(k))
        bend = _lgamma_bend(shapes[i] + 2.0 * min(k, 0.0), abs(k))
        log_means[i], log_sds[i] = log_mean, log_mean + 0.5 * (bend + math.log(-math.expm1(-bend)))


EXPORTS = {
    "log_odds": (log_odds, "void(f8*,f8*,f8*,i8,f8,f8)"),
    "gamma_moments": (gamma_moments, "void(f8*,f8*,f8*,i8,f8)"),
}
