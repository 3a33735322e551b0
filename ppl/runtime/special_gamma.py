"""The gamma function's family, and the saddle-point forms that are built on Stirling's series."""

import math
from math import inf, nan, pi
from typing import Any

import numpy as np

from ppl.runtime.jit import intrinsic, kernel

HALF_LOG_TWO_PI = 0.5 * math.log(2 * pi)

# From here on, seven terms of Stirling's series give every digit.
_ASYMPTOTIC = 10.0
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_STIRLING = np.array([b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)] + [0.0])
_DIGAMMA = np.array([b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)] + [0.0])
_ATANH = np.array([1 / (2 * k + 3) for k in range(8)])


def _zeta_minus_one(s: int) -> float:
    """By the Euler-Maclaurin formula."""
    n = 30
    corrections = (
        b / math.factorial(2 * k) * math.perm(s + 2 * k - 2, 2 * k - 1) / n ** (s + 2 * k - 1)
        for k, b in enumerate(_BERNOULLI, 1)
    )
    head = (j**-s for j in range(2, n))
    return math.fsum([*head, n ** (1 - s) / (s - 1), n**-s / 2, *corrections])


# The Taylor series of lgamma(2 + t) / t.
_NEAR_TWO = np.array(
    [1 - np.euler_gamma] + [(-1) ** k * _zeta_minus_one(k) / k for k in range(2, 25)]
)


@intrinsic
def _product_error(_: Any, a: Any, b: Any) -> Any:
    """What rounding took from a * b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fused = builder.module.declare_intrinsic("llvm.fma", [arguments[0].type] * 3)
        return builder.call(fused, [*arguments, builder.fneg(builder.fmul(*arguments))])

    return a(a, b), emit


@kernel
def _polynomial(coefficients: Any, x: float) -> float:
    """Two chains run side by side, so the number of coefficients must be even."""
    even = odd = 0.0
    i = coefficients.size
    while i > 0:
        i -= 2
        even = even * (x * x) + coefficients[i]
        odd = odd * (x * x) + coefficients[i + 1]
    return even + odd * x


@kernel
def _stirling_series(x: float) -> float:
    inverse = 1.0 / x
    return inverse * _polynomial(_STIRLING, inverse * inverse)


@kernel
def _digamma_series(x: float) -> float:
    """log(x) - 1 / 2x - digamma(x), for large x."""
    inverse_square = 1.0 / (x * x)
    return inverse_square * _polynomial(_DIGAMMA, inverse_square)


@kernel
def lgamma(x: float) -> float:
    """For x >= 0."""
    if x >= _ASYMPTOTIC:
        return (x - 0.5) * (math.log(x) - 1.0) + (HALF_LOG_TWO_PI - 0.5) + _stirling_series(x)
    if x < 0.5:
        return x * _polynomial(_NEAR_TWO, x) - math.log(x * (1.0 + x))
    if x < 1.5:
        return (x - 1.0) * _polynomial(_NEAR_TWO, x - 1.0) - math.log(x)
    product = 1.0
    while x > 2.5:
        x -= 1.0
        product *= x
    return (x - 2.0) * _polynomial(_NEAR_TWO, x - 2.0) + math.log(product)


@kernel
def digamma(x: float) -> float:
    """For x >= 0."""
    # The reciprocals are added up as one fraction, to divide only once.
    top, bottom = 0.0, 1.0
    while 0.0 <= x < _ASYMPTOTIC:
        top = top * x + bottom
        bottom *= x
        x += 1.0
    return math.log(x) - 0.5 / x - _digamma_series(x) - top / bottom


@kernel
def stirling_error(x: float) -> float:
    """What Stirling's formula leaves out of lgamma(x)."""
    if x >= _ASYMPTOTIC:
        return _stirling_series(x)
    return lgamma(x) - (x - 0.5) * math.log(x) + x - HALF_LOG_TWO_PI


@kernel
def digamma_error(x: float) -> float:
    """digamma(x) - log(x)."""
    if x >= _ASYMPTOTIC:
        return -0.5 / x - _digamma_series(x)
    return digamma(x) - math.log(x)


@kernel
def _is_short_product(a: float, k: float) -> bool:
    return k <= 16.0 and k == np.floor(k) and a < 1e18


@kernel
def log_rising(a: float, k: float) -> float:
    """lgamma(a + k) - lgamma(a), for a > 0 and k >= 0."""
    if not (a > 0.0 and k >= 0.0):
        return nan
    if _is_short_product(a, k):
        product = 1.0
        while k > 0.0:
            k -= 1.0
            product *= a + k
        return math.log(product)
    if a < _ASYMPTOTIC:
        return lgamma(a + k) - lgamma(a)
    leading = (a - 0.5) * math.log1p(k / a) + k * (math.log(a + k) - 1.0)
    return leading + (_stirling_series(a + k) - _stirling_series(a))


@kernel
def digamma_rise(a: float, k: float) -> float:
    """digamma(a + k) - digamma(a), for a > 0 and k >= 0."""
    if not (a > 0.0 and k >= 0.0):
        return nan
    total = 0.0
    if _is_short_product(a, k):
        bottom = 1.0
        while k > 0.0:
            k -= 1.0
            total = total * (a + k) + bottom
            bottom *= a + k
        return total / bottom
    while a < _ASYMPTOTIC:
        total += k / (a * (a + k))
        a += 1.0
    leading = math.log1p(k / a) + 0.5 * k / (a * (a + k))
    return total + leading + (_digamma_series(a) - _digamma_series(a + k))


@kernel
def log1p_shortfall(t: float) -> float:
    """t - log(1 + t)."""
    if not -0.15 < t < 0.15:
        return t - math.log1p(t)
    w = t / (2.0 + t)
    return w * (t - 2.0 * w * w * _polynomial(_ATANH, w * w))


@kernel
def deviance(a: float, excess: float, log_ratio: float) -> float:
    """m - a - a log(m / a), from excess = m - a and, where m is far from a, log(m / a)."""
    if -0.5 * a < excess < a:
        return a * log1p_shortfall(excess / a)
    return excess - a * log_ratio


@kernel
def log_quotient(factor: float, top: float, bottom: float) -> float:
    """log(factor * top / bottom), also where that underflows or overflows."""
    quotient = top / bottom
    if quotient > 1e-300 and 1e-300 < factor * quotient < inf:
        return math.log(factor * quotient)
    return math.log(factor) + math.log(top) - math.log(bottom)


@kernel
def log_gamma_kernel(a: float, x: float) -> float:
    """The log of x^a exp(-x) / Gamma(a)."""
    peak = 0.5 * math.log(a) - HALF_LOG_TWO_PI - stirling_error(a)
    return peak - deviance(a, x - a, log_quotient(1.0, x, a))


@kernel
def beta_position(a: float, b: float, u: float, v: float) -> tuple[float, float, float]:
    """Where x = u / (u + v) lies against the mean m = a / (a + b).

    The results are (a + b)(m - x), log(x / m) and log((1 - x) / (1 - m)).
    """
    total = u + v
    if 1e-280 < a * v + b * u < inf:
        gap = ((a * v - b * u) + (_product_error(a, v) - _product_error(b, u))) / total
    else:
        gap = a * (v / total) - b * (u / total)
    log_x = math.log1p(-gap / a) if gap < 0.5 * a else log_quotient((a + b) / a, u, total)
    log_y = math.log1p(gap / b) if -gap < 0.5 * b else log_quotient((a + b) / b, v, total)
    return gap, log_x, log_y


@kernel
def log_beta_peak(a: float, b: float) -> float:
    """`log_beta_kernel` at the mean."""
    errors = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    return errors - 0.5 * math.log(1.0 / a + 1.0 / b) - HALF_LOG_TWO_PI


@kernel
def log_beta_kernel(a: float, b: float, u: float, v: float) -> float:
    """The log of x^a (1 - x)^b / B(a, b), at x = u / (u + v)."""
    if not (u >= 0.0 and v >= 0.0):
        return nan
    gap, log_x, log_y = beta_position(a, b, u, v)
    return log_beta_peak(a, b) - deviance(a, -gap, log_x) - deviance(b, gap, log_y)


@kernel
def log_binomial_mass(n: float, k: float, u: float, v: float) -> float:
    """The log probability of k successes in n trials, at odds of u to v."""
    if k == 0.0:
        return -n * math.log1p(u / v)
    if k == n:
        return -n * math.log1p(v / u)
    return log_beta_kernel(k, n - k, u, v) + math.log(1.0 / k + 1.0 / (n - k))
