"""The native functions that the standard library calls, as plain data.

A name `f` in SPECIAL is `_f(...)` in the standard library and `f` in the native library `special`,
which also has `f_d0`, `f_d1`, ...: the partial derivative in each differentiable argument.
A name `r` in RANDOM is `_random_r(...)`, and `r` in the native library `draws`.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, pi


@dataclass(frozen=True)
class Special:
    """A function from reals to a real that lies between `low` and `high`."""

    parameters: tuple[str, ...]
    differentiable: tuple[bool, ...]
    low: float = -inf
    high: float = inf


def _smooth(*parameters: str, low: float = -inf, high: float = inf) -> Special:
    return Special(parameters, (True,) * len(parameters), low, high)


SPECIAL: dict[str, Special] = {
    "sin": _smooth("x", low=-1.0, high=1.0),
    "cos": _smooth("x", low=-1.0, high=1.0),
    "atan2": _smooth("y", "x", low=-pi, high=pi),
    "tanh": _smooth("x", low=-1.0, high=1.0),
    "erf": _smooth("x", low=-1.0, high=1.0),
    "erfc": _smooth("x", low=0.0, high=2.0),
    "lgamma": _smooth("x"),
    "log_beta": _smooth("a", "b"),
    # lgamma(a + k) - lgamma(a)
    "log_rising": _smooth("a", "k"),
    # log(I0(x)) - x
    "log_scaled_bessel_i0": _smooth("x", high=0.0),
    "log_normal_cdf": _smooth("z", high=0.0),
    "log_student_cdf": _smooth("nu", "z", high=0.0),
    "log_skew_normal_cdf": _smooth("shape", "z", high=0.0),
    # The mass between -pi and x.
    "log_von_mises_cdf": _smooth("loc", "kappa", "x", high=0.0),
    # The regularised incomplete gamma functions P(a, x) and Q(a, x).
    "log_gamma_cdf": _smooth("a", "x", high=0.0),
    "log_gamma_ccdf": _smooth("a", "x", high=0.0),
    # The regularised incomplete beta function at u / (u + v), which keeps the digits of both that
    # point and its distance from 1. The upper tail is the same function of (b, a, v, u).
    "log_beta_cdf": _smooth("a", "b", "u", "v", high=0.0),
    "log_beta_binomial_cdf": Special(("n", "a", "b", "k"), (False, True, True, False), high=0.0),
    # Saddle-point forms, for the precise side of `_refined`: the logs of x^a exp(-x) / Gamma(a),
    # and of x^a (1 - x)^b / B(a, b) at x = u / (u + v).
    "log_gamma_kernel": Special(("a", "x"), (False, False)),
    "log_beta_kernel": Special(("a", "b", "u", "v"), (False, False, False, False)),
}

# The number of real arguments that follow the key.
RANDOM: dict[str, int] = {
    "uniform": 0,  # never 0 or 1
    "normal": 0,
    "log_gamma": 1,  # shape; the log of a draw with rate 1, which cannot underflow
    "poisson": 1,  # rate
    "binomial": 2,  # n, p
    "von_mises": 1,  # kappa; centred on 0
}
