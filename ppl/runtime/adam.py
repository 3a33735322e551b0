"""Training: the gradient of a minibatch, summed over each example's beam, and Adam's step."""

import math

from ppl.runtime import machine_layout as at
from ppl.runtime.arena import reals
from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel
from ppl.runtime.machine_search import beam, begin, log_sum
from ppl.runtime.machine_steps import sweep_back

_FIRST_DECAY, _SECOND_DECAY, _SMALL = 0.9, 0.999, 1e-8


@kernel
def score(
    m: Pointer, rows: Pointer, scales: Pointer, out: Pointer, count: int, width: int, rounds: int
) -> None:
    """Gives for each row its log probability, the log weight that the beam left, and where its
    results end. With a tape, it adds to the adjoints the gradient of each row times its scale.
    The row is the first slot of the file's frame."""
    x = reals(m)
    for k in range(count):
        m[m[m[at.CODE] + at.OPERANDS]] = rows[k]
        if m[at.IS_TAPED]:
            m[at.ROWS_TOP] = m[at.ROWS]
        begin(m)
        beam(m, width, rounds)
        if m[at.STATUS] >= at.FAULTED:
            return
        found, left = x[at.FOUND], x[at.DROPPED]
        for entry in range(m[at.QUEUED]):
            left = log_sum(left, x[m[at.QUEUE] + at.ENTRY * entry + at.PRIORITY])
        out[3 * k], out[3 * k + 1] = found, left + x[at.GAIN]
        out[3 * k + 2] = m[at.ROWS_TOP] - m[at.ROWS]
        if m[at.IS_TAPED] and found > -math.inf:
            for row in range(m[at.ROWS], m[at.ROWS_TOP], at.ROW_OUTPUTS):
                node = int(x[row + at.ROW_ORIGIN])
                if node:
                    x[node + at.SHARE] += scales[k] * math.exp(x[row + at.ROW_WEIGHT] - found)
            sweep_back(m)


@kernel
def _is_touched(gradient: Pointer, count: int) -> bool:
    bits = 0
    for k in range(count):
        bits |= gradient[k]
    return bits != 0


@summing_kernel
def _update(
    value: Pointer, gradient: Pointer, first: Pointer, second: Pointer, count: int, rate: float,
    small: float,
) -> None:  # fmt: skip
    for k in range(count):
        slope = gradient[k] if math.isfinite(gradient[k]) else 0.0
        first[k] = _FIRST_DECAY * first[k] + (1 - _FIRST_DECAY) * slope
        second[k] = _SECOND_DECAY * second[k] + (1 - _SECOND_DECAY) * slope * slope
        value[k] += rate * first[k] / (math.sqrt(second[k]) + small)
        gradient[k] = 0.0


@kernel
def adam(
    m: Pointer, moments: Pointer, handle: int, width: int, number: int, learning_rate: float
) -> None:
    """Step `number`, from 1, for one array. A row with no gradient at all stays as it is."""
    x, count = reals(m), m[handle + at.COUNT]
    correction = math.sqrt(1 - math.exp(number * math.log(_SECOND_DECAY)))
    rate = learning_rate * correction / (1 - math.exp(number * math.log(_FIRST_DECAY)))
    for k in range(count // max(width, 1)):
        row = k * width
        gradient = m[at.ADJOINTS] + handle + row
        if _is_touched(advance(m, gradient), width):
            first, second = advance(moments, row), advance(moments, count + row)
            value, small = advance(x, handle + row), _SMALL * correction
            _update(value, advance(x, gradient), first, second, width, rate, small)
