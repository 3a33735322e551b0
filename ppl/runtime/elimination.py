"""The library `elimination`: sums, marginals and draws of a discrete factor graph.

`ppl.solvers.factor_graph.plan` writes the program and gives the sizes of `state` and `scratch`.
`slopes` and `sample` only read the `state` that `reduce` left, and `scratch` keeps nothing between
calls. The only logarithm is the last one, and the only exponentials are those of the tables.
"""

from math import inf, nan

from ppl.runtime import elimination_layout as at
from ppl.runtime.chain_random import keyed_uniform
from ppl.runtime.elimination_cliques import (
    Work,
    fill,
    locate,
    open_work,
    spread_entry,
    spread_row,
    total,
    weigh_entry,
    weigh_row,
)
from ppl.runtime.elimination_numbers import UNIT, from_log, larger, normalised, to_log
from ppl.runtime.jit import Pointer, advance, kernel

# Sums of exponents are exact up to 2^53. A table or a message that lies further from 1 than these
# bounds is divided by its largest entry, so that it cannot drown the others' digits.
_FAR_LOG = 2.0**40
_FAR_EXPONENT = 2.0**30 * UNIT


@kernel
def _step(program: Pointer, index: int) -> Pointer:
    return advance(program, program[at.STEPS] + index * at.STEP)


@kernel
def _lower(logs: Pointer, count: int, far: float) -> float:
    """Subtracts the largest value if it is beyond `far`, and returns what it subtracted."""
    top = -inf
    for i in range(count):
        top = larger(top, logs[i])
    if not far < abs(top) < inf:
        return 0.0
    for i in range(count):
        logs[i] -= top
    return top


@kernel
def _load_tables(work: Work, values: Pointer) -> float:
    """Returns the log of the factor that was taken out."""
    program, logs, taken = work.program, work.exponents, 0.0
    for index in range(program[at.TABLE_COUNT]):
        table = advance(program, program[at.TABLES] + index * at.TABLE)
        source = advance(values, table[at.OFFSET])
        for i in range(table[at.LENGTH]):
            logs[i] = source[i]
        taken += table[at.USES] * _lower(logs, table[at.LENGTH], _FAR_LOG)
        logs = advance(logs, table[at.LENGTH])
    for cell in range(program[at.TABLE_CELLS]):
        work.mantissas[cell], work.exponents[cell] = from_log(work.exponents[cell])
    return taken


@kernel
def _send_message(work: Work, step: Pointer) -> float:
    """Returns the exponent of the factor that was taken out."""
    size, row = step[at.SIZE], step[at.ROW]
    mantissas = advance(work.mantissas, step[at.MESSAGE])
    exponents = advance(work.exponents, step[at.MESSAGE])
    if size < at.SMALL:
        for entry in range(size):
            mantissa, exponent = weigh_entry(work, step, entry)
            mantissas[entry], exponents[entry] = mantissa, exponent
    else:
        for index in range(size // row):
            first = index * row
            weigh_row(work, step, first)
            for j in range(row):
                mantissas[first + j], exponents[first + j] = work.totals[j], work.tops[j]
    near = abs(exponents[0]) <= _FAR_EXPONENT and size >= at.SMALL
    if near:
        for entry in range(size):
            near &= exponents[entry] <= _FAR_EXPONENT
    taken = 0.0 if near else _lower(exponents, size, _FAR_EXPONENT)
    for entry in range(size):
        mantissas[entry], exponents[entry] = normalised(mantissas[entry], exponents[entry])
    return taken


@kernel
def reduce(state: Pointer, program: Pointer, values: Pointer, scratch: Pointer) -> None:
    """Sets `state[0]` to the log of the sum. It is NaN if a value that counts is NaN or +inf."""
    work = open_work(program, state, scratch)
    log_taken, exponent_taken = _load_tables(work, values), 0.0
    for index in range(program[at.VARIABLES] + 1):
        exponent_taken += _send_message(work, _step(program, index))
    last = program[at.CELLS] - 1
    result = to_log(work.mantissas[last], work.exponents[last] + exponent_taken)
    state[0] = result + log_taken if result > -inf else result


@kernel
def _spread_message(work: Work, step: Pointer) -> None:
    """From the marginals of a step's message to those of its inputs."""
    size, row = step[at.SIZE], step[at.ROW]
    marginals = advance(work.marginals, step[at.MESSAGE])
    # This is 1, but for rounding errors that would add up along a chain.
    whole = total(marginals, size)
    if size < at.SMALL:
        for entry in range(size):
            if marginals[entry] > 0.0:
                mantissa, _ = weigh_entry(work, step, entry)
                spread_entry(work, step, entry, marginals[entry] / (whole * mantissa))
        return
    for index in range(size // row):
        weigh_row(work, step, index * row)
        scales = advance(marginals, index * row)
        for j in range(row):
            scales[j] = scales[j] / (whole * work.totals[j]) if scales[j] > 0.0 else 0.0
        spread_row(work, step, scales)


@kernel
def slopes(
    out: Pointer, program: Pointer, values: Pointer, state: Pointer, scratch: Pointer, count: int
) -> None:
    """The derivative of `state[0]` by each value: all 0 if it is minus infinity, NaN if NaN."""
    work = open_work(program, state, scratch)
    last = program[at.CELLS] - 1
    fill(out, 0.0 if work.mantissas[last] >= 0.0 else nan, count)
    if not work.mantissas[last] > 0.0:
        return
    marginals = work.marginals
    fill(marginals, 0.0, last)
    marginals[last] = 1.0
    for index in range(program[at.VARIABLES], -1, -1):
        _spread_message(work, _step(program, index))
    for index in range(program[at.TABLE_COUNT]):
        table = advance(program, program[at.TABLES] + index * at.TABLE)
        target = advance(out, table[at.OFFSET])
        for i in range(table[at.LENGTH]):
            target[i] += marginals[i]
        marginals = advance(marginals, table[at.LENGTH])


@kernel
def _choose(weights: Pointer, count: int, mass: float) -> int:
    """The value at which the weights add up to `mass`. Rounding never picks an impossible one."""
    chosen = 0
    for value in range(count):
        if weights[value] > 0.0:
            chosen = value
            mass -= weights[value]
            if mass < 0.0:
                break
    return chosen


@kernel
def sample(
    out: Pointer, program: Pointer, values: Pointer, state: Pointer, scratch: Pointer, key: int
) -> None:
    """A joint draw, or NaN for every variable if there is no distribution to draw from."""
    work = open_work(program, state, scratch)
    if not work.mantissas[program[at.CELLS] - 1] > 0.0:
        fill(out, nan, program[at.VARIABLES])
        return
    # Scrambled, or neighbouring keys would share their numbers, one variable apart.
    stream = int(keyed_uniform(key) * 2.0**62)
    for index in range(program[at.VARIABLES] - 1, -1, -1):
        step = _step(program, index)
        locate(work, step, out)
        mantissa, _ = weigh_entry(work, step, -1)
        share = 0.5 + 0.5 * keyed_uniform(stream + index + 1)
        out[step[at.VARIABLE]] = _choose(work.weights, step[at.CARDINALITY], share * mantissa)


EXPORTS = {
    "reduce": (reduce, "void(f8*,i8*,f8*,f8*)"),
    "slopes": (slopes, "void(f8*,i8*,f8*,f8*,f8*,i8)"),
    "sample": (sample, "void(f8*,i8*,f8*,f8*,f8*,i8)"),
}
