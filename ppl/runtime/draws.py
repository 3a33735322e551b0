"""The library `draws`: exact random variates, each a pure function of a 64-bit key.

The rejection samplers accept most proposals, whatever the parameters. Invalid ones give NaN.
"""

import math
from math import inf, nan, pi

import numpy as np

from ppl.runtime.jit import kernel
from ppl.runtime.special_gamma import log1p_shortfall, log_binomial_mass, log_gamma_kernel
from ppl.runtime.splitmix import STEP, mixed

# Only arithmetic that has overflowed can reject this often.
_MOST_PROPOSALS = 500
# With a smaller mean, counts are found by walking up the CDF.
_SMALL_MEAN = 10.0

Key = np.uint64


@kernel
def _uniform(key: Key) -> tuple[float, Key]:
    """The next value of a SplitMix64 stream, and the key that continues it."""
    key += STEP
    bits = mixed(key)
    return (float(bits >> np.uint64(12)) + 0.5) * 2.0**-52, key


@kernel
def _normal(key: Key) -> tuple[float, Key]:
    radius, key = _uniform(key)
    angle, key = _uniform(key)
    return math.sqrt(-2.0 * math.log(radius)) * math.cos(pi * angle), key


@kernel
def log_gamma(key: Key, shape: float) -> float:
    """Marsaglia and Tsang's method."""
    if not 0.0 < shape < inf:
        return nan
    shift = 0.0
    if shape < 1.0:
        u, key = _uniform(key)
        shift = math.log(u) / shape
        shape += 1.0
    d = shape - 1.0 / 3.0
    for _ in range(_MOST_PROPOSALS):
        z, key = _normal(key)
        u, key = _uniform(key)
        t = z / (3.0 * math.sqrt(d))
        growth = t * (3.0 + t * (3.0 + t))
        if t > -1.0 and (
            u < 1.0 - 0.0331 * (z * z) * (z * z)
            or math.log(u) < 0.5 * z * z - d * log1p_shortfall(growth)
        ):
            return math.log(d) + 3.0 * math.log1p(t) + shift
    return nan


@kernel
def _walk_up(key: Key, at_zero: float, rate: float, decline: float) -> float:
    """Inverts the CDF of a count with P(k + 1) / P(k) = (rate - decline * k) / (k + 1)."""
    for _ in range(_MOST_PROPOSALS):
        u, key = _uniform(key)
        k, mass = 0.0, at_zero
        while mass > 0.0:
            if u <= mass:
                return k
            u -= mass
            mass *= (rate - decline * k) / (k + 1.0)
            k += 1.0
    return nan


@kernel
def poisson(key: Key, rate: float) -> float:
    """Hörmann's transformed rejection, PTRS."""
    if not 0.0 <= rate < inf:
        return nan
    if rate < _SMALL_MEAN:
        return _walk_up(key, math.exp(-rate), rate, 0.0)
    b = 0.931 + 2.53 * math.sqrt(rate)
    a = -0.059 + 0.02483 * b
    for _ in range(_MOST_PROPOSALS):
        u, key = _uniform(key)
        v, key = _uniform(key)
        margin = 0.5 - abs(u - 0.5)
        k: float = np.floor((2.0 * a / margin + b) * (u - 0.5) + 0.43 + rate)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0):
            return k
        if k >= 0.0:
            log_mass = log_gamma_kernel(k, rate) - math.log(k) if k > 0.0 else -rate
            hat = (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
            if math.log(v * hat) <= log_mass:
                return k
    return nan


@kernel
def _rare_successes(key: Key, n: float, p: float) -> float:
    """Hörmann's transformed rejection, BTRS, for p <= 1/2."""
    q = 1.0 - p
    if n * p < _SMALL_MEAN:
        return _walk_up(key, math.exp(n * math.log1p(-p)), n * (p / q), p / q)
    sd = math.sqrt(n * p * q)
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    for _ in range(_MOST_PROPOSALS):
        u, key = _uniform(key)
        v, key = _uniform(key)
        margin = 0.5 - abs(u - 0.5)
        k: float = np.floor((2.0 * a / margin + b) * (u - 0.5) + 0.5 + n * p)
        if 0.0 <= k <= n:
            if margin >= 0.07 and v <= 0.92 - 4.2 / b:
                return k
            hat = (2.83 + 5.1 / b) * sd / (a / (margin * margin) + b)
            at_mode = log_binomial_mass(n, np.floor((n + 1.0) * p), p, q)
            if math.log(v * hat) <= log_binomial_mass(n, k, p, q) - at_mode:
                return k
    return nan


@kernel
def binomial(key: Key, n: float, p: float) -> float:
    if not (0.0 <= n < inf and n == np.floor(n) and 0.0 <= p <= 1.0):
        return nan
    return _rare_successes(key, n, p) if p <= 0.5 else n - _rare_successes(key, n, 1.0 - p)


@kernel
def von_mises(key: Key, kappa: float) -> float:
    """Rejection from a uniform or, since sin(x / 2) >= x / pi, from a normal."""
    if not 0.0 <= kappa < inf:
        return nan
    for _ in range(_MOST_PROPOSALS):
        if kappa < 0.5:
            u, key = _uniform(key)
            angle, z = pi * (2.0 * u - 1.0), 0.0
        else:
            z, key = _normal(key)
            angle = 0.5 * pi * z / math.sqrt(kappa)
        u, key = _uniform(key)
        half = math.sin(0.5 * angle)
        if abs(angle) <= pi and math.log(u) <= 0.5 * z * z - 2.0 * (kappa * half * half):
            return angle
    return nan


EXPORTS = {
    "uniform": (lambda key: _uniform(key)[0], "f8(u8)"),
    "normal": (lambda key: _normal(key)[0], "f8(u8)"),
    "log_gamma": (log_gamma, "f8(u8,f8)"),
    "poisson": (poisson, "f8(u8,f8)"),
    "binomial": (binomial, "f8(u8,f8,f8)"),
    "von_mises": (von_mises, "f8(u8,f8)"),
}
