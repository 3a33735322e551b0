"""The loops over one row of a clique, which both passes of variable elimination share."""

from math import inf
from typing import NamedTuple

from ppl.runtime import elimination_layout as at
from ppl.runtime.elimination_numbers import larger, normalised, power
from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel

# A product of this many mantissas is still far from the ends of a double's range.
_RUN = 64


class Work(NamedTuple):
    program: Pointer
    mantissas: Pointer
    exponents: Pointer
    marginals: Pointer  # of each cell
    digits: Pointer  # each variable's value at the start of the row
    starts: Pointer  # each input's cell at the start of the row
    totals: Pointer  # the row of the message: mantissas
    tops: Pointer  # and exponents
    weights: Pointer  # a row of the clique for each value of the variable
    powers: Pointer  # the exponents of `weights`, until they are aligned with `tops`


@kernel
def open_work(program: Pointer, state: Pointer, scratch: Pointer) -> Work:
    mantissas = advance(state, 1)
    exponents = advance(mantissas, program[at.CELLS])
    digits = advance(scratch, program[at.CELLS])
    starts = advance(digits, program[at.VARIABLES])
    totals = advance(starts, program[at.MOST_INPUTS])
    tops = advance(totals, program[at.LONGEST_ROW])
    weights = advance(tops, program[at.LONGEST_ROW])
    powers = advance(weights, program[at.LARGEST_BLOCK])
    return Work(
        program, mantissas, exponents, scratch, digits, starts, totals, tops, weights, powers
    )


@kernel
def fill(out: Pointer, value: float, count: int) -> None:
    for i in range(count):
        out[i] = value


@summing_kernel
def total(values: Pointer, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += values[i]
    return result


@kernel
def locate(work: Work, step: Pointer, digits: Pointer) -> None:
    """Sets `starts`, for these values of the step's axes."""
    program = work.program
    place, k = step[at.INPUTS], 0
    while place < step[at.INPUTS_END]:
        start, term = float(program[place + at.START]), program[place + at.TERMS]
        while term < program[place + at.TERMS_END]:
            start += digits[program[term + at.VARIABLE]] * program[term + at.STRIDE]
            term += at.TERM
        work.starts[k] = start
        place, k = place + at.INPUT, k + 1


@kernel
def _input_count(step: Pointer) -> int:
    count: int = (step[at.INPUTS_END] - step[at.INPUTS]) // at.INPUT
    return count


@kernel
def _input(work: Work, step: Pointer, k: int) -> Pointer:
    return advance(work.program, step[at.INPUTS] + k * at.INPUT)


@kernel
def weigh_entry(work: Work, step: Pointer, entry: int) -> tuple[float, float]:
    """One entry of a small message, or with `entry` negative, the entry that `starts` locates.

    It leaves the mantissa of each term of the sum in `weights`.
    """
    values, count, top = step[at.CARDINALITY], _input_count(step), -inf
    for value in range(values):
        mantissa, exponent = 1.0, 0.0
        for k in range(count):
            source = _input(work, step, k)
            if entry < 0:
                cell = int(work.starts[k])
            else:
                cell = source[at.START] + work.program[source[at.PATTERN] + entry]
            cell += value * source[at.STRIDE]
            mantissa *= work.mantissas[cell]
            exponent += work.exponents[cell]
            if k & (_RUN - 1) == _RUN - 1:
                mantissa, exponent = normalised(mantissa, exponent)
        work.weights[value], work.powers[value] = mantissa, exponent
        top = larger(top, exponent)
    rounded, lost = 0.0, 0.0
    for value in range(values):
        weight = work.weights[value] * power(work.powers[value] - top)
        work.weights[value] = weight
        lost += weight - ((rounded + weight) - rounded)
        rounded += weight
    return rounded + lost, top


@kernel
def spread_entry(work: Work, step: Pointer, entry: int, scale: float) -> None:
    """Adds what `weigh_entry` left, times `scale`, to the marginals of the inputs."""
    for k in range(_input_count(step)):
        source = _input(work, step, k)
        cell = source[at.START] + work.program[source[at.PATTERN] + entry]
        value = 0
        while value < step[at.CARDINALITY]:
            work.marginals[cell] += scale * work.weights[value]
            cell, value = cell + source[at.STRIDE], value + 1


@kernel
def _move_to_row(work: Work, step: Pointer, first: int) -> None:
    """Rows are visited in order; `first` is the row's first entry."""
    program, digits = work.program, work.digits
    if first == 0:
        for k in range(_input_count(step)):
            source = _input(work, step, k)
            for term in range(source[at.TERMS], source[at.TERMS_END], at.TERM):
                digits[program[term + at.VARIABLE]] = 0.0
    else:
        axis = step[at.AXES_END] - at.AXIS
        while digits[program[axis + at.VARIABLE]] + 1.0 == program[axis + at.CARDINALITY]:
            digits[program[axis + at.VARIABLE]] = 0.0
            axis -= at.AXIS
        digits[program[axis + at.VARIABLE]] += 1.0
    locate(work, step, digits)


@kernel
def _multiply_row(work: Work, step: Pointer, value: int) -> None:
    row, count = step[at.ROW], _input_count(step)
    weights, powers = advance(work.weights, value * row), advance(work.powers, value * row)
    mantissa, exponent = 1.0, 0.0
    for k in range(count):
        source = _input(work, step, k)
        if source[at.KIND] == at.CONSTANT:
            cell = int(work.starts[k]) + value * source[at.STRIDE]
            mantissa, exponent = normalised(
                mantissa * work.mantissas[cell], exponent + work.exponents[cell]
            )
    for j in range(row):
        weights[j], powers[j] = mantissa, exponent
    for k in range(count):
        source = _input(work, step, k)
        cell = int(work.starts[k]) + value * source[at.STRIDE]
        mantissas, exponents = advance(work.mantissas, cell), advance(work.exponents, cell)
        if source[at.KIND] == at.CONTIGUOUS:
            for j in range(row):
                weights[j] *= mantissas[j]
                powers[j] += exponents[j]
        elif source[at.KIND] == at.SCATTERED:
            pattern = advance(work.program, source[at.PATTERN])
            for j in range(row):
                place = pattern[j]
                weights[j] *= mantissas[place]
                powers[j] += exponents[place]
        if k & (_RUN - 1) == _RUN - 1:
            for j in range(row):
                weights[j], powers[j] = normalised(weights[j], powers[j])


@kernel
def weigh_row(work: Work, step: Pointer, first: int) -> None:
    """Sets `totals` and `tops`, and leaves the mantissa of each term of the sums in `weights`."""
    row, totals, tops = step[at.ROW], work.totals, work.tops
    _move_to_row(work, step, first)
    for j in range(row):
        totals[j], tops[j] = 0.0, -inf
    for value in range(step[at.CARDINALITY]):
        _multiply_row(work, step, value)
        powers = advance(work.powers, value * row)
        for j in range(row):
            tops[j] = larger(tops[j], powers[j])
    for value in range(step[at.CARDINALITY]):
        weights, powers = advance(work.weights, value * row), advance(work.powers, value * row)
        for j in range(row):
            weight = weights[j] * power(powers[j] - tops[j])
            weights[j] = weight
            totals[j] += weight


@kernel
def spread_row(work: Work, step: Pointer, scales: Pointer) -> None:
    """Adds what `weigh_row` left, times `scales`, to the marginals of the inputs."""
    row = step[at.ROW]
    for value in range(step[at.CARDINALITY]):
        weights = advance(work.weights, value * row)
        for j in range(row):
            weights[j] *= scales[j]
        whole = total(weights, row)
        for k in range(_input_count(step)):
            source = _input(work, step, k)
            marginals = advance(work.marginals, int(work.starts[k]) + value * source[at.STRIDE])
            if source[at.KIND] == at.CONSTANT:
                marginals[0] += whole
            elif source[at.KIND] == at.CONTIGUOUS:
                for j in range(row):
                    marginals[j] += weights[j]
            else:
                pattern = advance(work.program, source[at.PATTERN])
                for j in range(row):
                    marginals[pattern[j]] += weights[j]
