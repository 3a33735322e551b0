"""The CDFs of the normal distribution and of its skewed and circular kin, with derivatives."""

import math
from math import inf, nan, pi

from ppl.runtime.jit import kernel
from ppl.runtime.special_beta import NEARLY_ALL, Triple, complement
from ppl.runtime.special_gamma import HALF_LOG_TWO_PI
from ppl.runtime.special_quadrature import integrator

_ROOT_HALF = math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * pi)
_FAR_TAIL = -25.0


@kernel
def normal_hazard(z: float) -> float:
    """The density over the CDF, which is the derivative of the log CDF."""
    if not z < _FAR_TAIL:
        return math.exp(-0.5 * z * z) * (2.0 / _ROOT_TWO_PI) / math.erfc(-z * _ROOT_HALF)
    # Laplace's continued fraction.
    hazard, k = -z, 8.0
    while k > 0.0:
        hazard = k / hazard - z
        k -= 1.0
    return hazard


@kernel
def log_normal_cdf(z: float) -> float:
    if z > 0.0:
        return math.log1p(-0.5 * math.erfc(z * _ROOT_HALF))
    if z > _FAR_TAIL:
        return math.log(0.5 * math.erfc(-z * _ROOT_HALF))
    return -0.5 * z * z - HALF_LOG_TWO_PI - math.log(normal_hazard(z))


@kernel
def _owen_density(s: float, parameters: tuple[float, float]) -> tuple[float, float]:
    """The integrand of Owen's T function at a + s, relative to its value at a."""
    h, a = parameters
    growth = s * (2.0 * a + s)
    return math.exp(-0.5 * h * h * growth) / (1.0 + growth / (1.0 + a * a)), 0.0


_integrate_owen = integrator(_owen_density)


@kernel
def skew_normal_cdf(shape: float, z: float) -> Triple:
    """The log CDF, and its derivatives in the shape and in z."""
    h, a = abs(z), abs(shape)
    spread, is_light = 1.0 + a * a, (shape >= 0.0) == (z <= 0.0)
    if not (spread < inf and h >= 0.0):
        return nan, nan, nan
    if h * h * (spread if is_light else 1.0) == inf:
        return -inf if z < 0.0 else 0.0, 0.0, 0.0
    # The light tail, beyond h on the side that the skew thins, is exp(log_edge) * reach.
    log_edge = -0.5 * h * h * spread - math.log(pi * spread)
    reach = _integrate_owen(inf, 2.0 / (h * h * a + h + 2.0 / (1.0 + a)), (h, a))[0]
    # These describe the tail beyond z, as if it were on the left.
    if is_light:
        value = log_edge + math.log(reach)
        in_shape, in_z = -1.0 / reach, spread / (reach * normal_hazard(-a * h))
    else:
        # The heavy tail is twice the normal one, less the light one.
        hazard = normal_hazard(-h)
        edge = math.exp(-0.5 * (a * h) * (a * h)) * _ROOT_TWO_PI * hazard / (pi * spread)
        share = 2.0 - edge * reach
        value = log_normal_cdf(-h) + math.log(share)
        in_shape, in_z = -edge / share, hazard * math.erfc(-a * h * _ROOT_HALF) / share
        if value > NEARLY_ALL:
            value = math.log1p(-math.erf(h * _ROOT_HALF) - math.exp(log_edge) * reach)
    if z <= 0.0:
        return value, in_shape, in_z
    value, factor = complement(value)
    return value, -factor * in_shape, -factor * in_z


@kernel
def scaled_bessel_i0(x: float) -> tuple[float, float]:
    """log(I0(x)) - x for x >= 0, and its derivative."""
    if not x >= 0.0:
        return nan, nan
    # The power series, or else the asymptotic one; `moment` weighs each term by its index.
    term, total, moment, k = 1.0, 0.0, 0.0, 0.0
    while term > 1e-17 * total and k < 40.0:
        k += 1.0
        term *= 0.25 * x * x / (k * k) if x < 20.0 else (k - 0.5) * (k - 0.5) / (2.0 * k * x)
        total += term
        moment += k * term
    mean = moment / (1.0 + total)
    if x < 20.0:
        return math.log1p(total) - x, 2.0 * mean / x - 1.0 if x > 0.0 else -1.0
    return math.log1p(total) - 0.5 * math.log(x) - HALF_LOG_TWO_PI, -(0.5 + mean) / x


@kernel
def _cosm1(angle: float) -> float:
    half = math.sin(0.5 * angle)
    return -2.0 * half * half


@kernel
def _von_mises_density(s: float, parameters: tuple[float, float]) -> tuple[float, float]:
    """The density at angle + s from the peak, relative to that at `angle`."""
    kappa, angle = parameters
    change = -2.0 * math.sin(angle + 0.5 * s) * math.sin(0.5 * s)
    return math.exp(kappa * change), change


_integrate_von_mises = integrator(_von_mises_density)


@kernel
def _von_mises_arc(loc: float, kappa: float, x: float) -> tuple[float, float, float, float]:
    """Adds up the pieces between -pi and x on which the density is monotone."""
    at_start, at_end = _cosm1(-pi - loc), _cosm1(x - loc)
    top = 0.0 if loc <= x else at_start if at_start > at_end else at_end
    total = total_score = 0.0
    turn = -2.0
    while turn < 2.0:
        low, high = loc + turn * pi, loc + (turn + 1.0) * pi
        low, high = low if low > -pi else -pi, high if high < x else x
        if low < high:
            # The density falls after an even number of half turns, and rises after an odd one.
            offset = (low if turn == -2.0 or turn == 0.0 else high) - loc
            angle = abs(offset) if abs(offset) <= pi else 2.0 * pi - abs(offset)
            width = 2.0 / (1.0 + kappa * math.sin(angle) + math.sqrt(kappa))
            height = _cosm1(offset)
            scale = math.exp(kappa * (height - top))
            if scale > 0.0:
                mass, score = _integrate_von_mises(high - low, width, (kappa, angle))
                total += scale * mass
                total_score += scale * mass * (score + height)
        turn += 1.0
    log_i0, log_i0_slope = scaled_bessel_i0(kappa)
    value = kappa * top + math.log(total / (2.0 * pi)) - log_i0
    rise = 2.0 * kappa * math.sin(loc - 0.5 * (x - pi)) * math.sin(0.5 * (x + pi))
    in_x = math.exp(kappa * (at_end - top)) / total
    # The difference of the densities at the two ends, without cancelling.
    if rise > 0.0:
        in_loc = in_x * math.expm1(-rise)
    else:
        in_loc = -math.exp(kappa * (at_start - top)) / total * math.expm1(rise)
    return value, in_loc, total_score / total - log_i0_slope, in_x


@kernel
def von_mises_cdf(loc: float, kappa: float, x: float) -> tuple[float, float, float, float]:
    """The log of the mass between -pi and x, and its derivatives in loc, kappa and x."""
    if not (abs(loc) < inf and 0.0 <= kappa < inf and -pi <= x <= pi):
        return nan, nan, nan, nan
    if x == -pi:
        return -inf, 0.0, 0.0, inf
    if abs(loc) > pi:
        loc = math.atan2(math.sin(loc), math.cos(loc))
    if x == pi:
        log_density = kappa * _cosm1(x - loc) - scaled_bessel_i0(kappa)[0]
        return 0.0, 0.0, 0.0, math.exp(log_density) / (2.0 * pi)
    lower = _von_mises_arc(loc, kappa, x)
    if not lower[0] > NEARLY_ALL:
        return lower
    value, in_loc, in_kappa, in_x = _von_mises_arc(-loc, kappa, -x)
    value, factor = complement(value)
    return value, -factor * in_loc, factor * in_kappa, -factor * in_x
