"""The library `special`: every function in the catalogue's SPECIAL, with its partial derivatives.

Invalid arguments give NaN.
"""

import math
from collections.abc import Callable
from math import inf, nan, pi

import numpy as np

from ppl.runtime.jit import kernel
from ppl.runtime.special_beta import (
    beta_binomial_cdf,
    beta_cdf,
    beta_cdf_in_v,
    gamma_tail,
    student_cdf,
)
from ppl.runtime.special_gamma import (
    digamma,
    digamma_rise,
    lgamma,
    log_beta_kernel,
    log_gamma_kernel,
    log_rising,
)
from ppl.runtime.special_normal import (
    log_normal_cdf,
    normal_hazard,
    scaled_bessel_i0,
    skew_normal_cdf,
    von_mises_cdf,
)

_TWO_OVER_ROOT_PI = 2 / math.sqrt(pi)


def _lgamma_anywhere(x: float) -> float:
    if not x < 0.0:
        return lgamma(x)
    return math.log(pi / abs(math.sin(pi * (x - np.rint(x))))) - lgamma(1.0 - x)


def _digamma_anywhere(x: float) -> float:
    if not x < 0.0:
        return digamma(x)
    return digamma(1.0 - x) - pi / math.tan(pi * (x - np.rint(x)))


def _log_beta(a: float, b: float) -> float:
    small, large = (a, b) if a < b else (b, a)
    if not small > 0.0:
        return nan
    return -inf if large == inf else lgamma(small) - log_rising(large, small)


def _tanh_slope(x: float) -> float:
    cosh = math.cosh(x)
    return 1.0 / (cosh * cosh)


@kernel
def _angle_slope(along: float, across: float) -> float:
    """along / (along^2 + across^2), without the squares' overflow."""
    return 1.0 / (along + across * (across / along))


# Each function's value, then its derivative in each argument that has one.
_FUNCTIONS: dict[str, tuple[Callable[..., float] | None, ...]] = {
    "sin": (lambda x: math.sin(x), lambda x: math.cos(x)),
    "cos": (lambda x: math.cos(x), lambda x: -math.sin(x)),
    "atan2": (
        lambda y, x: math.atan2(y, x),
        lambda y, x: _angle_slope(x, y),
        lambda y, x: -_angle_slope(y, x),
    ),
    "tanh": (lambda x: math.tanh(x), _tanh_slope),
    "erf": (lambda x: math.erf(x), lambda x: _TWO_OVER_ROOT_PI * math.exp(-x * x)),
    "erfc": (lambda x: math.erfc(x), lambda x: -_TWO_OVER_ROOT_PI * math.exp(-x * x)),
    "lgamma": (_lgamma_anywhere, _digamma_anywhere),
    "log_beta": (_log_beta, lambda a, b: -digamma_rise(a, b), lambda a, b: -digamma_rise(b, a)),
    "log_rising": (
        lambda a, k: log_rising(a, k),
        lambda a, k: digamma_rise(a, k),
        lambda a, k: digamma(a + k) if a > 0.0 and k >= 0.0 else nan,
    ),
    "log_scaled_bessel_i0": (lambda x: scaled_bessel_i0(x)[0], lambda x: scaled_bessel_i0(x)[1]),
    "log_normal_cdf": (lambda z: log_normal_cdf(z), lambda z: normal_hazard(z)),
    "log_student_cdf": (
        lambda nu, z: student_cdf(nu, z, 0.0)[0],
        lambda nu, z: student_cdf(nu, z, 1.0)[1],
        lambda nu, z: student_cdf(nu, z, 0.0)[2],
    ),
    "log_skew_normal_cdf": (
        lambda shape, z: skew_normal_cdf(shape, z)[0],
        lambda shape, z: skew_normal_cdf(shape, z)[1],
        lambda shape, z: skew_normal_cdf(shape, z)[2],
    ),
    "log_von_mises_cdf": (
        lambda loc, kappa, x: von_mises_cdf(loc, kappa, x)[0],
        lambda loc, kappa, x: von_mises_cdf(loc, kappa, x)[1],
        lambda loc, kappa, x: von_mises_cdf(loc, kappa, x)[2],
        lambda loc, kappa, x: von_mises_cdf(loc, kappa, x)[3],
    ),
    "log_gamma_cdf": (
        lambda a, x: gamma_tail(a, x, 0.0, False)[0],
        lambda a, x: gamma_tail(a, x, 1.0, False)[1],
        lambda a, x: gamma_tail(a, x, 0.0, False)[2],
    ),
    "log_gamma_ccdf": (
        lambda a, x: gamma_tail(a, x, 0.0, True)[0],
        lambda a, x: gamma_tail(a, x, 1.0, True)[1],
        lambda a, x: gamma_tail(a, x, 0.0, True)[2],
    ),
    "log_beta_cdf": (
        lambda a, b, u, v: beta_cdf(a, b, u, v, 0.0, 0.0)[0],
        lambda a, b, u, v: beta_cdf(a, b, u, v, 1.0, 0.0)[1],
        lambda a, b, u, v: beta_cdf(a, b, u, v, 0.0, 1.0)[1],
        lambda a, b, u, v: beta_cdf(a, b, u, v, 0.0, 0.0)[2] / u,
        lambda a, b, u, v: beta_cdf_in_v(a, b, u, v),
    ),
    "log_beta_binomial_cdf": (
        lambda n, a, b, k: beta_binomial_cdf(n, a, b, k)[0],
        None,
        lambda n, a, b, k: beta_binomial_cdf(n, a, b, k)[1],
        lambda n, a, b, k: beta_binomial_cdf(n, a, b, k)[2],
    ),
    "log_gamma_kernel": (lambda a, x: log_gamma_kernel(a, x),),
    "log_beta_kernel": (lambda a, b, u, v: log_beta_kernel(a, b, u, v),),
}

EXPORTS = {
    f"{name}_d{argument}" if argument >= 0 else name: (
        function,
        f"f8({','.join(['f8'] * function.__code__.co_argcount)})",
    )
    for name, functions in _FUNCTIONS.items()
    for argument, function in enumerate(functions, -1)
    if function
}
