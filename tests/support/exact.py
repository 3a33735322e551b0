"""Tail probabilities and derivatives to many digits, as mpmath numbers.

mpmath's own incomplete gamma and beta functions give up at large parameters, so these use the
textbook continued fractions (DLMF 8.9.1, 8.9.2 and 8.17.22) in 75-digit decimals.
"""

import decimal
import functools
import itertools
from decimal import Decimal

import mpmath

mp = mpmath.mp.clone()
mp.dps = 80
_TINY = Decimal("1e-200")


@functools.cache
def _fraction(term, *arguments):
    """1 / (b1 + a2 / (b2 + ...)), where term(k, ...) gives (a_k, b_k)."""
    with decimal.localcontext(prec=75):
        arguments = [Decimal(mp.nstr(argument, 90)) for argument in arguments]
        value = c = Decimal(term(1, *arguments)[1])
        d = 0
        for k in itertools.count(2):
            a, b = term(k, *arguments)
            c, d = (b + a / c) or _TINY, 1 / ((b + a * d) or _TINY)
            value *= c * d
            if k % 2 and abs(c * d - 1) < Decimal("1e-58"):
                break
    return 1 / mp.mpf(str(value))


def _beta_term(k, a, b, x):
    m = (k - 1) // 2
    top = m * (b - m) if k % 2 else -(a + m) * (a + b + m)
    return (top * x / ((a + k - 2) * (a + k - 1)) if k > 1 else 1), 1


def _lower_gamma_term(k, a, x):
    return ((k // 2) * x if k % 2 else -(a + k // 2 - 1) * x), a + k - 1


def _upper_gamma_term(k, a, x):
    return (k - 1) * (a - k + 1), x + 2 * k - 1 - a


def log_complement(log_p):
    return mp.log1p(-mp.exp(log_p)) if log_p > -1e5 else mp.zero


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_beta_kernel(a, b, u, v):
    return -a * mp.log1p(v / u) - b * mp.log1p(u / v) - log_beta(a, b)


def log_gamma_kernel(a, x):
    return a * mp.log(x) - x - mp.loggamma(a)


def log_beta_cdf(a, b, u, v):
    """At u / (u + v)."""
    if u * (b + 1) > v * (a + 1):
        return log_complement(log_beta_cdf(b, a, v, u))
    return log_beta_kernel(a, b, u, v) + mp.log(_fraction(_beta_term, a, b, u / (u + v)) / a)


def log_gamma_cdf(a, x):
    if x > a + 5:
        return log_complement(log_gamma_ccdf(a, x))
    return log_gamma_kernel(a, x) + mp.log(_fraction(_lower_gamma_term, a, x))


def log_gamma_ccdf(a, x):
    if x <= a + 5:
        return log_complement(log_gamma_cdf(a, x))
    return log_gamma_kernel(a, x) + mp.log(_fraction(_upper_gamma_term, a, x))


def log_normal_cdf(z):
    return mp.log(mp.ncdf(z)) if z < 0 else mp.log1p(-mp.ncdf(-z))


def log_student_cdf(nu, z):
    if z == 0:
        return -mp.log(2)
    tail = log_beta_cdf(nu / 2, mp.mpf(0.5), nu, z * z) - mp.log(2)
    return tail if z < 0 else log_complement(tail)


def log_beta_binomial_mass(n, a, b, k):
    return mp.log(mp.binomial(n, k)) + log_beta(a + k, b + n - k) - log_beta(a, b)


def log_share(part, rest):
    return -mp.log1p(rest / part) if part else -mp.inf


def log_beta_binomial_cdf(n, a, b, k):
    masses = [mp.exp(log_beta_binomial_mass(n, a, b, j)) for j in range(int(n) + 1)]
    return log_share(mp.fsum(masses[: int(k) + 1]), mp.fsum(masses[int(k) + 1 :]))


def derivative(function, arguments, k):
    """A forward difference, with a step far below double precision."""
    step = (abs(arguments[k]) or 1) * mp.mpf("1e-26")
    after = function(*arguments[:k], arguments[k] + step, *arguments[k + 1 :])
    return (after - function(*arguments)) / step
