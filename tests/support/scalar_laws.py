"""The truth about each distribution of one value, written from its textbook definition.

A law's functions take the point and then the parameters, as mpmath numbers, and give logs.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from scipy import stats
from support import exact
from support.exact import log_complement, mp

log, exp, pi = mp.log, mp.exp, mp.pi


class Law(NamedTuple):
    """`points` maps parameter values to places. The first are ordinary enough for `scipy`."""

    parameters: str
    logpdf: Callable
    logcdf: Callable
    logccdf: Callable
    scipy: Callable | None
    points: dict[tuple, list]


def _log1mexp(x):
    return log(-mp.expm1(x)) if x > -1 else log_complement(x)


def _shifted(parameters, logpdf, logcdf, scipy, points, logccdf=None):
    """From the standard form, which is symmetric unless `logccdf` is given."""

    def at(function):
        return lambda x, *p: function((x - p[-2]) / p[-1], *p[:-2])

    upper = logccdf or (lambda z, *shape: logcdf(-z, *shape))
    return Law(
        parameters, lambda *a: at(logpdf)(*a) - log(a[-1]), at(logcdf), at(upper), scipy, points
    )


def _from_survival(parameters, logpdf, logccdf, scipy, points):
    return Law(parameters, logpdf, lambda *a: _log1mexp(logccdf(*a)), logccdf, scipy, points)


def _folded(parameters, logpdf, logcdf, scipy, points):
    return _from_survival(
        parameters,
        lambda x, *p: log(2 / p[-1]) + logpdf(x / p[-1], *p[:-1]),
        lambda x, *p: log(2) + logcdf(-x / p[-1], *p[:-1]),
        scipy,
        points,
    )


def _by_integration(parameters, logpdf, ends, scipy, points):
    def mass(start, end, p):
        return mp.quad(
            lambda t: exp(logpdf(t, *p)), [start, end], method="gauss-legendre", maxdegree=6
        )

    return Law(
        parameters,
        logpdf,
        lambda x, *p: log(mass(ends(*p)[0], x, p)),
        lambda x, *p: log(mass(x, ends(*p)[1], p)),
        scipy,
        points,
    )


def _finite(parameters, masses, scipy, points):
    """`masses` gives those of 0, 1, 2 and so on, up to a factor."""

    def share(chosen):
        def function(x, *p):
            pairs = list(enumerate(masses(*p)))
            part, rest = (mp.fsum(m for k, m in pairs if chosen(k, x) == side) for side in (1, 0))
            return exact.log_share(part, rest)

        return function

    tests = (lambda k, x: k == x, lambda k, x: k <= x, lambda k, x: k > x)
    return Law(parameters, *map(share, tests), scipy, points)


def _normal(z):
    return -z * z / 2 - log(2 * pi) / 2


def _student(z, nu):
    constant = mp.loggamma((nu + 1) / 2) - mp.loggamma(nu / 2) - log(nu * pi) / 2
    return constant - (nu + 1) / 2 * mp.log1p(z * z / nu)


def _student_cdf(z, nu):
    return exact.log_student_cdf(nu, z)


def _cauchy(z):
    return -log(pi * (1 + z * z))


def _cauchy_cdf(z):
    return _student_cdf(z, mp.one)


def _gamma(x, shape, rate):
    return shape * log(rate) + (shape - 1) * log(x) - rate * x - mp.loggamma(shape)


def _poisson(k, rate):
    return k * log(rate) - rate - mp.loggamma(k + 1)


def _ordered_logistic(score, first, second):
    below = [0, mp.sigmoid(first - score), mp.sigmoid(second - score), 1]
    return [below[k + 1] - below[k] for k in range(3)]


_LINE = {(0.5, 2.0): [-3.0, 0.75, 4.0], (0.0, 1.0): [-600.0, -40.0, 1e-9, 12.0, 40.0, 600.0]}
_HALF_LINE = {(2.0,): [0.3, 1.9, 6.0], (1e-3,): [1e-15, 0.03, 0.6], (1e5,): [1e-9, 1e11]}
_SHAPED = {
    (2.5, 1.5): [0.2, 1.0, 6.0],
    (1.0, 2.0): [1e-12, 0.7, 200.0],
    (1e-6, 3.0): [1e-30, 0.5, 40.0],
    (30.0, 1.0): [1e-12, 0.9, 1.1, 10.0],
}

CONTINUOUS = {
    "Normal": _shifted("mean sd", _normal, exact.log_normal_cdf, stats.norm, _LINE),
    "StudentT": _shifted(
        "nu loc scale",
        _student,
        _student_cdf,
        stats.t,
        {
            (4.0, 0.5, 2.0): [-3.0, 0.5, 9.0],
            (0.1, 0.0, 1.0): [-1e80, 1e-5, 1e9],
            (1e6, 0.0, 1.0): [-30.0, 1.0, 20.0],
        },
    ),
    "Cauchy": _shifted(
        "loc scale", _cauchy, _cauchy_cdf, stats.cauchy, {**_LINE, (1.0, 3.0): [-1e80, 1.0, 1e80]}
    ),
    "Laplace": _shifted(
        "loc scale",
        lambda z: -abs(z) - log(2),
        lambda z: z - log(2) if z < 0 else mp.log1p(-exp(-z) / 2),
        stats.laplace,
        _LINE,
    ),
    "Logistic": _shifted(
        "loc scale",
        lambda z: -2 * log(2 * mp.cosh(z / 2)),
        lambda z: -mp.log1p(exp(-z)),
        stats.logistic,
        _LINE,
    ),
    "Gumbel": _shifted(
        "loc scale",
        lambda z: -z - exp(-z),
        lambda z: -exp(-z),
        stats.gumbel_r,
        {**_LINE, (0.0, 0.5): [-3.0, 500.0]},
        logccdf=lambda z: _log1mexp(-exp(-z)),
    ),
    "SkewNormal": _by_integration(
        "loc scale shape",
        lambda x, loc, s, a: log(2 / s) + _normal((x - loc) / s) + log(mp.ncdf(a * (x - loc) / s)),
        lambda loc, scale, shape: (loc - 9 * scale, loc + 9 * scale),
        lambda loc, scale, shape: stats.skewnorm(shape, loc, scale),
        {(0.5, 2.0, -1.5): [-2.0, 1.0]},
    ),
    "HalfNormal": _folded(
        "sd", _normal, exact.log_normal_cdf, lambda sd: stats.halfnorm(0, sd), _HALF_LINE
    ),
    "HalfStudentT": _folded(
        "nu scale",
        _student,
        _student_cdf,
        lambda nu, scale: stats.halfcauchy(0, scale),
        {
            (1.0, 2.0): [0.3, 1.9, 6.0],
            (3.5, 0.5): [1e-12, 0.6, 1e9, 1e120],
            (200.0, 1.0): [2.0, 50.0],
        },
    ),
    "HalfCauchy": _folded(
        "scale", _cauchy, _cauchy_cdf, lambda s: stats.halfcauchy(0, s), _HALF_LINE
    ),
    "LogNormal": Law(
        "mu sigma",
        lambda x, mu, sigma: _normal((log(x) - mu) / sigma) - log(sigma * x),
        lambda x, mu, sigma: exact.log_normal_cdf((log(x) - mu) / sigma),
        lambda x, mu, sigma: exact.log_normal_cdf((mu - log(x)) / sigma),
        lambda mu, sigma: stats.lognorm(sigma, scale=math.exp(mu)),
        {(0.5, 0.8): [0.2, 1.0, 7.0], (-3.0, 2.0): [1e-100, 1e-9, 1e9, 1e100]},
    ),
    "Exponential": _from_survival(
        "rate",
        lambda x, rate: log(rate) - rate * x,
        lambda x, rate: -rate * x,
        lambda rate: stats.expon(0, 1 / rate),
        _HALF_LINE,
    ),
    "Gamma": Law(
        "shape rate",
        _gamma,
        lambda x, shape, rate: exact.log_gamma_cdf(shape, rate * x),
        lambda x, shape, rate: exact.log_gamma_ccdf(shape, rate * x),
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        {**_SHAPED, (1e9, 4.0): [2.4999e8, 2.5004e8]},
    ),
    "InverseGamma": Law(
        "shape scale",
        lambda x, shape, scale: _gamma(1 / x, shape, scale) - 2 * log(x),
        lambda x, shape, scale: exact.log_gamma_ccdf(shape, scale / x),
        lambda x, shape, scale: exact.log_gamma_cdf(shape, scale / x),
        lambda shape, scale: stats.invgamma(shape, scale=scale),
        {**_SHAPED, (1e9, 2e9): [1.9999, 2.0002]},
    ),
    "Weibull": _from_survival(
        "shape scale",
        lambda x, k, s: log(k / s * (x / s) ** (k - 1)) - (x / s) ** k,
        lambda x, k, s: -((x / s) ** k),
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
        _SHAPED,
    ),
    "Pareto": _from_survival(
        "minimum shape",
        lambda x, minimum, shape: log(shape / x * (minimum / x) ** shape),
        lambda x, minimum, shape: shape * log(minimum / x),
        lambda minimum, shape: stats.pareto(shape, scale=minimum),
        {(2.0, 3.0): [2.1, 4.0, 30.0], (3.0, 0.2): [3 + 1e-12, 1e100]},
    ),
    "Beta": Law(
        "a b",
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - exact.log_beta(a, b),
        lambda x, a, b: exact.log_beta_cdf(a, b, x, 1 - x),
        lambda x, a, b: exact.log_beta_cdf(b, a, 1 - x, x),
        stats.beta,
        {
            (2.5, 4.0): [0.05, 0.4, 0.9],
            (1.0, 25.0): [1e-30, 0.9, 1 - 1e-12],
            (1e-6, 1.0): [1e-100, 0.5],
            (3e9, 1e9): [0.7499, 0.750001],
        },
    ),
    "Uniform": Law(
        "low high",
        lambda x, low, high: -log(high - low),
        lambda x, low, high: log((x - low) / (high - low)),
        lambda x, low, high: log((high - x) / (high - low)),
        lambda low, high: stats.uniform(low, high - low),
        {(-1.0, 3.0): [-0.5, 2.0], (0.0, 1.0): [1e-15, 1 - 1e-15]},
    ),
    "VonMises": _by_integration(
        "loc kappa",
        lambda x, loc, kappa: kappa * mp.cos(x - loc) - log(2 * pi * mp.besseli(0, kappa)),
        lambda loc, kappa: (-pi, pi),
        lambda loc, kappa: stats.vonmises(kappa),
        {(0.0, 2.0): [-2.0, 0.5], (8.5, 4.0): [-3.0, 2.0]},
    ),
}

DISCRETE = {
    "Bernoulli": _finite(
        "p", lambda p: [1 - p, p], stats.bernoulli, {(0.3,): [0, 1], (1e-20,): [0, 1]}
    ),
    "Binomial": Law(
        "n p",
        lambda k, n, p: log(mp.binomial(n, k)) + k * log(p) + (n - k) * mp.log1p(-p),
        lambda k, n, p: exact.log_beta_cdf(n - k, k + 1, 1 - p, p) if k < n else mp.zero,
        lambda k, n, p: exact.log_beta_cdf(k + 1, n - k, p, 1 - p) if k < n else -mp.inf,
        stats.binom,
        {
            (12, 0.3): [0, 4, 11, 12],
            (900, 1e-20): [0, 1, 400],
            (10**9, 0.5): [499_900_000, 500_000_000],
        },
    ),
    "BetaBinomial": _finite(
        "n a b",
        lambda n, a, b: [exp(exact.log_beta_binomial_mass(n, a, b, k)) for k in range(int(n) + 1)],
        stats.betabinom,
        {(12, 2.5, 0.7): [0, 4, 11, 12], (9, 3e9, 1e9): [0, 7], (110, 0.01, 30.0): [0, 50, 110]},
    ),
    "Poisson": Law(
        "rate",
        _poisson,
        lambda k, rate: exact.log_gamma_ccdf(k + 1, rate),
        lambda k, rate: exact.log_gamma_cdf(k + 1, rate),
        stats.poisson,
        {(3.5,): [0, 3, 12], (1e-9,): [0, 1, 200], (900.0,): [0, 2000], (1e10,): [10**10 + 7]},
    ),
    "NegativeBinomial": Law(
        "mean phi",
        lambda k, mean, phi: (
            log(mp.binomial(k + phi - 1, k)) - phi * mp.log1p(mean / phi) - k * mp.log1p(phi / mean)
        ),
        lambda k, mean, phi: exact.log_beta_cdf(phi, k + 1, phi, mean),
        lambda k, mean, phi: exact.log_beta_cdf(k + 1, phi, mean, phi),
        lambda mean, phi: stats.nbinom(phi, phi / (phi + mean)),
        {
            (4.0, 2.5): [0, 3, 25],
            (10.0, 1e16): [0, 20],
            (10.0, 2e5): [200],
            (5.0, 1e-6): [0, 1, 10**8],
            (1e9, 50.0): [3, 10**9],
        },
    ),
    "Geometric": _from_survival(
        "p",
        lambda k, p: log(p) + k * mp.log1p(-p),
        lambda k, p: (k + 1) * mp.log1p(-p),
        lambda p: stats.geom(p, -1),
        {(0.3,): [0, 2, 15], (1e-15,): [0, 10**15], (0.999,): [0, 500]},
    ),
    "DiscreteUniform": Law(
        "low high",
        lambda k, low, high: -log(high - low + 1),
        lambda k, low, high: log((k - low + 1) / (high - low + 1)),
        lambda k, low, high: log((high - k) / (high - low + 1)),
        lambda low, high: stats.randint(low, high + 1),
        {(-2, 5): [-2, 0, 5], (0, 10**15): [0, 10**15 - 1], (4, 4): [4]},
    ),
    "Categorical(weights = [a, b, c])": _finite(
        "a b c",
        lambda *weights: weights,
        None,
        {(2.0, 5.0, 1.0): [0, 1, 2], (1.0, 3.0, 1e-30): [1, 2]},
    ),
    "OrderedLogistic(score = score, cutpoints = [a, b], Dim = Three)": _finite(
        "score a b",
        _ordered_logistic,
        None,
        {
            (0.4, -1.0, 1.5): [0, 1, 2],
            (60.0, -1.0, 1.5): [0, 1, 2],
            (-60.0, 0.0, 1e-9): [0, 1, 2],
        },
    ),
}
