"""The incomplete beta function, and the CDFs that are cases of it.

Every CDF here gives its log and then that log's derivatives. The smaller tail is the one computed,
and the other follows from it, so both keep their relative accuracy.
"""

import math
from math import inf, nan

from ppl.runtime.jit import kernel
from ppl.runtime.special_gamma import (
    beta_position,
    deviance,
    digamma,
    digamma_error,
    digamma_rise,
    log_beta_kernel,
    log_beta_peak,
    log_binomial_mass,
)
from ppl.runtime.special_quadrature import integrator

Triple = tuple[float, float, float]

# A tail with a log above this leaves too few digits for the other one.
NEARLY_ALL = -0.05
_MOST_FRACTION_TERMS = 250.0
# The beta-binomial CDF takes time in proportion to the number of trials.
_MOST_TRIALS = 1e7


@kernel
def complement(log_p: float) -> tuple[float, float]:
    """log(1 - p), and its derivative in log(p)."""
    p, rest = math.exp(log_p), -math.expm1(log_p)
    return math.log1p(-p) if p < 0.5 else math.log(rest), -p / rest


@kernel
def _fraction(
    a: float, b: float, x: float, y: float, gap: float, da: float, db: float
) -> tuple[float, float]:
    """x^a y^b / (a B(a, b) I_x(a, b)), and the derivative of its log along (da, db).

    DiDonato and Morris's continued fraction, by Lentz's method. NaN if it is slow to converge.
    """
    d_gap = da * y - db * x
    value = c = (gap + 1.0) / (a + 1.0)
    slope = c_slope = d_gap / (gap + 1.0) - da / (a + 1.0)
    d = d_slope = m = 0.0
    while m < _MOST_FRACTION_TERMS:
        m += 1.0
        before, after = 1.0 / (a + (2.0 * m - 1.0)), 1.0 / (a + (2.0 * m + 1.0))
        t = m * ((b - m) * x) * before
        q = before if m == 1.0 else (a + (m - 1.0)) * before
        w = (a + b + (m - 1.0)) * x
        r = (a + m) * after
        s = gap + 1.0 + m * (1.0 + y)
        top, bottom = t * (q * w), m + t + r * s
        next_c, next_d = bottom + top / c, 1.0 / (bottom + top * d)
        settled = abs(next_c * next_d - 1.0) < 3e-16
        if da != 0.0 or db != 0.0:
            dt = (m * x * db - t * da) * before
            dq = (-1.0 if m == 1.0 else m) * da * before * before
            d_top = dt * (q * w) + t * (dq * w + q * (da + db) * x)
            d_bottom = dt + (m + 1.0) * da * after * (after * s) + r * d_gap
            c_slope = (d_bottom + (d_top - top * c_slope) / c) / next_c
            d_slope = -(d_bottom + (d_top + top * d_slope) * d) * next_d
            slope += c_slope + d_slope
            settled &= abs(c_slope + d_slope) <= 1e-14 * (abs(c_slope) + abs(slope))
        c, d = next_c, next_d
        value *= c * d
        if settled:
            return value, slope
    return nan, nan


@kernel
def _density_below(s: float, parameters: tuple[float, ...]) -> tuple[float, float]:
    """The density of logit(X) at a distance s below logit(x), relative to its peak."""
    a, b, x, y, gap, log_x, log_y, da, db = parameters
    lost = -x * math.expm1(-s)
    rest = y + x * math.exp(-s)
    log_rest = math.log1p(-lost) if lost < 0.5 else math.log(rest)
    gap += (a + b) * lost * (y / rest)
    log_x -= s + log_rest
    log_y -= log_rest
    if -0.5 * a < gap < 0.5 * a:
        log_x = math.log1p(-gap / a)
    return math.exp(-deviance(a, -gap, log_x) - deviance(b, gap, log_y)), da * log_x + db * log_y


_integrate_below = integrator(_density_below)


@kernel
def _lower_tail(
    a: float, b: float, u: float, v: float, da: float, db: float, by_fraction: bool
) -> Triple:
    x, y = u / (u + v), v / (u + v)
    gap, log_x, log_y = beta_position(a, b, u, v)
    fall = deviance(a, -gap, log_x) + deviance(b, gap, log_y)
    slope = 0.0
    if da != 0.0 or db != 0.0:
        slope = (da + db) * digamma_error(a + b) - da * digamma_error(a) - db * digamma_error(b)
    if by_fraction:
        fraction, fraction_slope = _fraction(a, b, x, y, gap, da, db)
        if fraction > 0.0:
            slope += da * (log_x - 1.0 / a) + db * log_y - fraction_slope
            return log_beta_peak(a, b) - fall - math.log(a * fraction), slope, a * fraction
    width = 2.0 / (1.0 + abs(gap) + math.sqrt((a + b) * x * y))
    mass, score = _integrate_below(inf, width, (a, b, x, y, gap, log_x, log_y, da, db))
    return log_beta_peak(a, b) + math.log(mass), slope + score, math.exp(-fall) / mass


@kernel
def beta_cdf(a: float, b: float, u: float, v: float, da: float, db: float) -> Triple:
    """log I_x(a, b) at x = u / (u + v); its derivative along (da, db); and that in log(u / v)."""
    if not (a > 0.0 and 0.0 < a / b + b / a < inf and u >= 0.0 and v >= 0.0 and u + v > 0.0):
        return nan, nan, nan
    if u == 0.0 or v == inf:
        return (nan, nan, nan) if u == inf else (-inf, 0.0, a)
    if v == 0.0 or u == inf:
        return 0.0, 0.0, 0.0
    # The fraction converges on the side of the mean where this holds.
    is_lower = (a + 0.9) * (v / (u + v)) > (b + 0.9) * (u / (u + v))
    by_fraction = True
    while True:
        if is_lower:
            value, slope, hazard = _lower_tail(a, b, u, v, da, db, by_fraction)
        else:
            value, slope, hazard = _lower_tail(b, a, v, u, db, da, by_fraction)
        if not (by_fraction and value > NEARLY_ALL):
            break
        is_lower, by_fraction = not is_lower, False
    if is_lower:
        return value, slope, hazard
    value, factor = complement(value)
    return value, factor * slope, -factor * hazard


@kernel
def beta_cdf_in_v(a: float, b: float, u: float, v: float) -> float:
    """The derivative of `beta_cdf` in v, which has a limit at v = 0."""
    hazard = beta_cdf(a, b, u, v, 0.0, 0.0)[2]
    if v == 0.0 and hazard == 0.0:
        return 0.0 if b > 1.0 else -a / u if b == 1.0 else -inf
    return -hazard / v


@kernel
def gamma_tail(a: float, x: float, da: float, is_upper: bool) -> Triple:
    """log P(a, x) or log Q(a, x), `da` times its derivative in a, and its derivative in x."""
    if a > 0.0 and x > 1e200 and a < 1e-30 * x:
        return (-x, da * (math.log(x) - digamma(a)), -1.0) if is_upper else (0.0, 0.0, 0.0)
    # Gamma(a) is the limit of b X / (1 - X), where X is Beta(a, b).
    b = 1e20 * (1.0 + a + x) if a < 1e287 else 1e307
    if 0.0 < x < 1e-200:
        # Here x / b would underflow, but P is a pure power of x.
        value, slope, _ = beta_cdf(a, b, 1e-200, b, da, 0.0)
        beyond = math.log(x * 1e200)
        value += a * beyond
        value, factor = complement(value) if is_upper else (value, 1.0)
        return value, factor * (slope + da * beyond), factor * a / x
    if not is_upper:
        value, slope, hazard = beta_cdf(a, b, x, b, da, 0.0)
        return value, slope, hazard / x
    value, slope, hazard = beta_cdf(b, a, b, x, 0.0, da)
    return value, slope, beta_cdf_in_v(b, a, b, x) if x == 0.0 else -hazard / x


@kernel
def student_cdf(nu: float, z: float, d_nu: float) -> Triple:
    """The log CDF, `d_nu` times its derivative in nu, and its derivative in z."""
    # Outside this range the square is lost, but the tail is flat, or a pure power.
    size = 1e-100 if abs(z) < 1e-100 else 1e100 if abs(z) > 1e100 else abs(z)
    value, slope, hazard = beta_cdf(0.5 * nu, 0.5, nu, size * size, 0.5 * d_nu, 0.0)
    value -= math.log(2.0)
    slope += d_nu * hazard / nu
    if abs(z) > size:
        beyond = math.log(abs(z) / size)
        value, slope, size = value - nu * beyond, slope - d_nu * beyond, abs(z)
    if z <= 0.0:
        return value, slope, 2.0 * hazard / size
    value, factor = complement(value)
    return value, factor * slope if factor != 0.0 else 0.0, -2.0 * factor * hazard / size


@kernel
def _sum_beta_binomial(n: float, a: float, b: float, k: float) -> Triple:
    """Adds up the probabilities from k down, each relative to the first."""
    u, v = a + k, b + (n - k)
    first = log_binomial_mass(n, k, u, v) + log_beta_kernel(a, b, u, v) - log_beta_peak(u, v)
    score_a, score_b = digamma_rise(a, k), digamma_rise(b, n - k)
    term, total, total_a, total_b = 1.0, 1.0, score_a, score_b
    j = k
    # Unless a < 1, terms that have begun to fall keep falling.
    while j > 0.0 and (a < 1.0 or term * j > 1e-17 * total):
        u, v = a + (j - 1.0), b + (n - j)
        term *= j / (n - j + 1.0) * (v / u)
        j -= 1.0
        score_a = score_a - 1.0 / u if j > 0.0 else 0.0
        score_b += 1.0 / v
        total += term
        total_a += term * score_a
        total_b += term * score_b
    shared = digamma_rise(a + b, n)
    return first + math.log(total), total_a / total - shared, total_b / total - shared


@kernel
def beta_binomial_cdf(n: float, a: float, b: float, k: float) -> Triple:
    """The log CDF at a whole number k, and its derivatives in a and b."""
    if not (a > 0.0 and b > 0.0 and a + b < inf and 0.0 <= n <= _MOST_TRIALS and k == k):
        return nan, nan, nan
    if not 0.0 <= k < n:
        return -inf if k < 0.0 else 0.0, 0.0, 0.0
    below_mean = k < n * (a / (a + b))
    if below_mean:
        lower = _sum_beta_binomial(n, a, b, k)
        if lower[0] <= NEARLY_ALL:
            return lower
    value, in_b, in_a = _sum_beta_binomial(n, b, a, n - k - 1.0)
    if not below_mean and not value <= NEARLY_ALL:
        return _sum_beta_binomial(n, a, b, k)
    value, factor = complement(value)
    return value, factor * in_a, factor * in_b
