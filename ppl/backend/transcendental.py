"""exp, expm1, log and log1p in plain arithmetic, for vector lanes.

The largest errors in two million arguments over each one's whole range, with or without fused
multiply-add, are 1.01 ULP for exp, 2.05 for expm1, and 0.87 for log and log1p.
"""

import math
from collections.abc import Sequence

from ppl.backend.assembly import Code, Kind

# Adding this rounds a double to a whole number, which then sits in its lowest bits.
_ROUNDER = 1.5 * 2**52
# log(2) in two parts. The first has enough trailing zeros for its multiples to be exact.
_LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
_LN2_LOW = 1.9082149292705877e-10
_EXP_SERIES = [1 / math.factorial(n) for n in range(2, 14)]
_LOG_SERIES = [2 / (2 * n + 1) for n in range(1, 11)]
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS, _TWO_52_BITS = 0x3FF << 52, 0x433 << 52


def _polynomial(code: Code, kind: Kind, x: str, square: str, coefficients: Sequence[float]) -> str:
    """Its even and odd halves do not wait for each other."""
    halves = []
    for half in (coefficients[::2], coefficients[1::2]):
        total: str | float = half[-1]
        for coefficient in reversed(half[:-1]):
            total = code.intrinsic("fmuladd", kind, total, square, coefficient)
        halves.append(total)
    return code.intrinsic("fmuladd", kind, halves[1], x, halves[0])


def _reduced(code: Code, kind: Kind, x: str) -> tuple[str, str, str]:
    """p, a and b with exp(x) = (1 + p) a b. Two powers of 2 reach the subnormals and infinity."""
    x = code.select(code.op("fcmp olt", kind, x, -746.0), kind, -746.0, x)
    x = code.select(code.op("fcmp ogt", kind, x, 710.0), kind, 710.0, x)
    k = code.op(
        "fsub", kind, code.intrinsic("fmuladd", kind, x, 1 / math.log(2), _ROUNDER), _ROUNDER
    )
    r = code.intrinsic("fmuladd", kind, k, -_LN2_HIGH, x)
    r = code.intrinsic("fmuladd", kind, k, -_LN2_LOW, r)
    square = code.op("fmul", kind, r, r)
    p = code.intrinsic("fmuladd", kind, _polynomial(code, kind, r, square, _EXP_SERIES), square, r)
    half = code.intrinsic("fmuladd", kind, k, 0.5, _ROUNDER + 1023)
    rest = code.op("fadd", kind, code.op("fsub", kind, k, half), 2 * (_ROUNDER + 1023))
    ints = kind.of("i64")
    a, b = (
        code.cast(
            "bitcast", ints, code.op("shl", ints, code.cast("bitcast", kind, e, ints), 52), kind
        )
        for e in (half, rest)
    )
    return p, a, b


def exp(code: Code, kind: Kind, x: str) -> str:
    p, a, b = _reduced(code, kind, x)
    return code.op("fmul", kind, code.intrinsic("fmuladd", kind, p, a, a), b)


def expm1(code: Code, kind: Kind, x: str) -> str:
    p, a, b = _reduced(code, kind, x)
    power = code.op("fmul", kind, a, b)
    usual = code.intrinsic("fmuladd", kind, p, power, code.op("fsub", kind, power, 1.0))
    huge = code.op("fmul", kind, code.intrinsic("fmuladd", kind, p, a, a), b)
    return code.select(code.op("fcmp ogt", kind, x, 100.0), kind, huge, usual)


def log(code: Code, kind: Kind, x: str, correction: str | None = None) -> str:
    ints = kind.of("i64")
    subnormal = code.op("fcmp olt", kind, x, 2.0**-1022)
    scaled = code.select(subnormal, kind, code.op("fmul", kind, x, 2.0**54), x)
    # x = m 2^e, with m between the square roots of 1/2 and 2.
    bits = code.op(
        "add", ints, code.cast("bitcast", kind, scaled, ints), _ONE_BITS - _SQRT_HALF_BITS
    )
    biased = code.op("or", ints, code.op("lshr", ints, bits, 52), _TWO_52_BITS)
    bias = code.select(subnormal, kind, 2.0**52 + 1023 + 54, 2.0**52 + 1023)
    e = code.op("fsub", kind, code.cast("bitcast", ints, biased, kind), bias)
    m = code.op("add", ints, code.op("and", ints, bits, 2**52 - 1), _SQRT_HALF_BITS)
    f = code.op("fsub", kind, code.cast("bitcast", ints, m, kind), 1.0)
    # log(1 + f) = 2 atanh(s) = f - s (f - tail), for s = f / (2 + f).
    s = code.op("fdiv", kind, f, code.op("fadd", kind, f, 2.0))
    z = code.op("fmul", kind, s, s)
    series = _polynomial(code, kind, z, code.op("fmul", kind, z, z), _LOG_SERIES)
    small = code.intrinsic("fmuladd", kind, e, _LN2_LOW, correction or 0.0)
    gap = code.intrinsic("fmuladd", kind, series, z, code.op("fneg", kind, f))
    total = code.op("fadd", kind, code.intrinsic("fmuladd", kind, s, gap, small), f)
    total = code.intrinsic("fmuladd", kind, e, _LN2_HIGH, total)
    total = code.select(code.op("fcmp olt", kind, x, math.inf), kind, total, x)
    outside = code.select(code.op("fcmp oeq", kind, x, 0.0), kind, -math.inf, math.nan)
    return code.select(code.op("fcmp ole", kind, x, 0.0), kind, outside, total)


def log1p(code: Code, kind: Kind, x: str) -> str:
    rounded = code.op("fadd", kind, x, 1.0)
    lost = code.op("fsub", kind, x, code.op("fsub", kind, rounded, 1.0))
    return log(code, kind, rounded, code.op("fdiv", kind, lost, rounded))
