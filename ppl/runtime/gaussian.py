"""The library `gaussian`: the integral of exp(-x'Px/2 + h'x) for a sparse P, and that normal law.

`ppl.solvers.sparse_normal` writes the program. `reduce` fills the state that the others read, and
they give NaN if its result was NaN. Nothing is kept in the scratch space between calls.
"""

import math
from math import nan
from typing import Any

from numba import int64, types, uint64

from ppl.runtime import gaussian_format as at
from ppl.runtime.chain import BLOCK
from ppl.runtime.chain_random import fill_normal, keyed_uniform
from ppl.runtime.gaussian_steps import (
    factor_lanes,
    factor_panel,
    factor_serial,
    invert_lanes,
    invert_panel,
    invert_serial,
    solve_lanes,
    solve_panel,
    solve_serial,
)
from ppl.runtime.interop import chain_at
from ppl.runtime.jit import Pointer, advance, intrinsic, kernel, summing_kernel
from ppl.runtime.vectors import clear

_LOG_TWO, _LOG_TWO_PI = math.log(2), math.log(2 * math.pi)
# The bits of a double.
_MANTISSA, _ONE, _INFINITY = 2**52 - 1, 1023 << 52, 2047 << 52
# The product of this many mantissas cannot overflow.
_MOST_FACTORS = 1000


def _cast(instruction: str, result: Any) -> Any:
    def definition(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], context.get_value_type(result))

        return result(value), emit

    return intrinsic(definition)


_bits, _from_bits = _cast("bitcast", types.uint64), _cast("bitcast", types.float64)
_address, _doubles = _cast("ptrtoint", types.int64), _cast("bitcast", types.CPointer(types.float64))


@summing_kernel
def _conclude(state: Pointer, program: Pointer, values: Pointer, inverses: Pointer) -> None:
    """Takes one log for many pivots. As unsigned bits, NaN and negatives rank above infinity."""
    n, originals = program[at.SIZE], advance(program, program[at.ORIGINALS])
    exponents, product, start = -1023 * n, 1.0, 0
    loss, worst = uint64(_ONE), uint64(0)
    while start < n:
        for j in range(start, min(start + _MOST_FACTORS, n)):
            bits = _bits(inverses[j])
            exponents += int64(bits >> uint64(52))
            product *= _from_bits(bits & uint64(_MANTISSA) | uint64(_ONE))
            worst = max(worst, bits - uint64(_MANTISSA + 1))
            loss = max(loss, _bits(inverses[j] * values[originals[j]]))
        exponents += int64(_bits(product) >> uint64(52)) - 1023
        product = _from_bits(_bits(product) & uint64(_MANTISSA) | uint64(_ONE))
        start += _MOST_FACTORS
    if worst >= uint64(_INFINITY - _MANTISSA - 1):
        state[at.LOG_INTEGRAL], state[at.PIVOT_RATIO] = nan, 0.0
        return
    log_volume = n * _LOG_TWO_PI + exponents * _LOG_TWO + math.log(product)
    state[at.LOG_INTEGRAL] = 0.5 * (log_volume - state[at.FACTOR + at.CORNER])
    state[at.PIVOT_RATIO] = 1.0 / _from_bits(loss)


@kernel
def reduce(state: Pointer, program: Pointer, values: Pointer, scratch: Pointer) -> None:
    """The log of the integral, and the smallest ratio of a pivot to its diagonal entry of P."""
    factor, places = advance(state, at.FACTOR), advance(program, program[at.PLACES])
    inverses = advance(factor, program[at.FACTOR_SIZE])
    clear(factor, program[at.FACTOR_SIZE])
    for i in range(program[at.VALUE_COUNT]):
        factor[places[i]] = values[i]
    for s in range(program[at.STEP_COUNT]):
        step = advance(program, at.STEPS + s * at.STEP_SIZE)
        indices, depth = advance(program, step[at.INDICES]), step[at.DEPTH]
        if step[at.KIND] == at.LANES:
            factor_lanes(step, indices, factor, inverses, scratch)
        elif step[at.KIND] == at.PANEL:
            factor_panel(step, indices, factor, inverses, scratch)
        elif depth == 1:
            factor_serial(step, indices, factor, inverses, 1)
        elif depth == 2:
            factor_serial(step, indices, factor, inverses, 2)
        elif depth == 3:
            factor_serial(step, indices, factor, inverses, 3)
        elif depth == 4:
            factor_serial(step, indices, factor, inverses, 4)
        else:
            factor_serial(step, indices, factor, inverses, depth)
    _conclude(state, program, values, inverses)


@kernel
def _invert(second: Pointer, program: Pointer, state: Pointer, corner: float) -> None:
    """The second moments of (x, -1) if `corner` is 1, and the covariances of x if it is 0."""
    factor, size = advance(state, at.FACTOR), program[at.FACTOR_SIZE]
    inverses = advance(factor, size)
    second[at.CORNER] = nan if math.isnan(state[at.LOG_INTEGRAL]) else corner
    s = program[at.STEP_COUNT]
    while s > 0:
        s -= 1
        step = advance(program, at.STEPS + s * at.STEP_SIZE)
        indices, depth = advance(program, step[at.INDICES]), step[at.DEPTH]
        if step[at.KIND] == at.LANES:
            invert_lanes(step, indices, factor, second)
        elif step[at.KIND] == at.PANEL:
            invert_panel(step, indices, factor, inverses, second, advance(second, size))
        elif depth == 1:
            invert_serial(step, indices, factor, inverses, second, 1)
        elif depth == 2:
            invert_serial(step, indices, factor, inverses, second, 2)
        elif depth == 3:
            invert_serial(step, indices, factor, inverses, second, 3)
        elif depth == 4:
            invert_serial(step, indices, factor, inverses, second, 4)
        else:
            invert_serial(step, indices, factor, inverses, second, depth)


@kernel
def _solve(out: Pointer, program: Pointer, state: Pointer, x: Pointer) -> None:
    """The mean, plus what L' turns into the noise that `x` holds at first."""
    n, factor = program[at.SIZE], advance(state, at.FACTOR)
    clear(advance(x, n), BLOCK)
    x[n] = nan if math.isnan(state[at.LOG_INTEGRAL]) else -1.0
    s = program[at.STEP_COUNT]
    while s > 0:
        s -= 1
        step = advance(program, at.STEPS + s * at.STEP_SIZE)
        indices = advance(program, step[at.INDICES])
        if step[at.KIND] == at.LANES:
            solve_lanes(step, indices, factor, x)
        elif step[at.KIND] == at.PANEL:
            solve_panel(step, indices, factor, advance(factor, program[at.FACTOR_SIZE]), x)
        elif step[at.DEPTH] == 2:
            solve_serial(step, indices, factor, x, 2)
        else:
            solve_serial(step, indices, factor, x, step[at.DEPTH])
    unknowns = advance(program, program[at.UNKNOWNS])
    for j in range(n):
        out[unknowns[j]] = x[j]


def slopes(
    out: Pointer, program: Pointer, values: Pointer, state: Pointer, scratch: Pointer, count: int
) -> None:
    """The log integral's derivative by each value. One off the diagonal fills two places in P."""
    _invert(scratch, program, state, 1.0)
    places = advance(program, program[at.PLACES])
    for i in range(count):
        out[i] = -scratch[places[i]]
    originals = advance(program, program[at.ORIGINALS])
    for j in range(program[at.SIZE]):
        out[originals[j]] *= 0.5


def moments(
    out: Pointer, program: Pointer, values: Pointer, state: Pointer, scratch: Pointer, count: int
) -> None:
    """The n means and then the n variances."""
    n = program[at.SIZE]
    clear(scratch, n + BLOCK)
    _solve(out, program, state, scratch)
    _invert(scratch, program, state, 0.0)
    for j in range(n):
        out[n + program[program[at.UNKNOWNS] + j]] = scratch[program[program[at.DIAGONALS] + j]]


def sample(
    out: Pointer, program: Pointer, values: Pointer, state: Pointer, scratch: Pointer, key: int
) -> None:
    """A joint draw, which is a function of the state and the key alone."""
    n, inverses = program[at.SIZE], advance(state, at.FACTOR + program[at.FACTOR_SIZE])
    # The generator is a chain's, and reads no other part of it.
    chain = chain_at(_address(advance(scratch, n)))
    chain.ziggurat = _doubles(advance(program, program[at.ZIGGURAT]))
    # The masks are arbitrary. With them, the seeds of neighbouring keys share no word.
    chain.random_0 = int64(keyed_uniform(key ^ 0x243F6A8885A308D3) * 2.0**62)
    chain.random_1 = int64(keyed_uniform(key ^ 0x13198A2E03707344) * 2.0**62)
    chain.random_2 = int64(keyed_uniform(key ^ 0x452821E638D01377) * 2.0**62)
    chain.random_3 = int64(keyed_uniform(key ^ 0x3F84D5B5B5470917) * 2.0**62)
    fill_normal(chain, scratch, n)
    for j in range(n):
        scratch[j] *= math.sqrt(inverses[j])
    _solve(out, program, state, scratch)


EXPORTS = {
    "reduce": (reduce, "void(f8*,i8*,f8*,f8*)"),
    "slopes": (slopes, "void(f8*,i8*,f8*,f8*,f8*,i8)"),
    "moments": (moments, "void(f8*,i8*,f8*,f8*,f8*,i8)"),
    "sample": (sample, "void(f8*,i8*,f8*,f8*,f8*,i8)"),
}
