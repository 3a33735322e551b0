"""Weights of any magnitude, as a mantissa near 1 and a power of two.

Products and sums of them need neither `exp` nor `log`, and cannot underflow. An exponent is a
double that counts in `UNIT`s, so that even the largest log weight has one. Zero has the mantissa
0 and the exponent minus infinity; NaN is carried by the mantissa.
"""

import math
from math import inf, nan
from typing import Any

from numba import types

from ppl.runtime.jit import intrinsic, kernel

UNIT = 2.0**-32

_LOG_2 = math.log(2.0)
_LOG_2_REST = 2.3190468138462996e-17
_ROUNDER = 1.5 * 2.0**52
_TAYLOR = tuple(1.0 / math.factorial(k) for k in range(13, -1, -1))
# A log weight beyond this has no digits left for a mantissa.
_COARSE = 2.0**50


@intrinsic
def _bits(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), emit


@intrinsic
def _from_bits(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), emit


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


@kernel
def from_log(value: float) -> tuple[float, float]:
    """Plus infinity is no weight, and gives NaN."""
    fine = abs(value) < _COARSE
    twos = (value * (1.0 / _LOG_2) + _ROUNDER) - _ROUNDER
    rest = _fma(-twos, _LOG_2_REST, _fma(-twos, _LOG_2, value)) if fine else 0.0
    mantissa = 0.0
    for coefficient in _TAYLOR:
        mantissa = _fma(mantissa, rest, coefficient)
    exponent = twos * UNIT if fine else value * (UNIT / _LOG_2)
    mantissa = mantissa if value > -inf else 0.0
    return (mantissa if value < inf else nan), (exponent if value < inf else 0.0)


@kernel
def to_log(mantissa: float, exponent: float) -> float:
    return math.log(mantissa) + exponent * (_LOG_2 / UNIT)


@kernel
def power(exponent: float) -> float:
    """For an exponent of at most 0. It gives 0 for NaN, which is one zero's less another's."""
    floor = -1023.0 * UNIT
    clamped = exponent if exponent > floor else floor
    result: float = _from_bits(_bits(clamped + (2.0**52 + 1023.0) * UNIT) << 52)
    return result


@kernel
def normalised(mantissa: float, exponent: float) -> tuple[float, float]:
    """The same weight, with a mantissa from 1 up to 2."""
    bits = _bits(mantissa)
    fraction = _from_bits(bits & (2**52 - 1) | (1023 << 52))
    twos = _from_bits((bits >> 52) & 2047 | (1075 << 52)) - (2.0**52 + 1023.0)
    return (fraction if mantissa > 0.0 else mantissa), exponent + twos * UNIT


@kernel
def larger(a: float, b: float) -> float:
    """`a`, unless `b` is known to be larger."""
    return b if b > a else a
