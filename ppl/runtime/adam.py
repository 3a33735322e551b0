"""Training: the gradient of a minibatch, summed over each example's beam, and Adam's step."""

import math

from ppl.runtime import machine_layout as at
from ppl.runtime.arena import reals, words_at
from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel
from ppl.runtime.machine_search import beam, begin, log_sum
from ppl.runtime.machine_steps import sweep_back

_FIRST_DECAY, _SECOND_DECAY, _SMALL = 0.9, 0.999, 1e-8
# In words. The slices take turns by runs of rows, since common words may lie side by side.
_RUN = 1024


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
def _parameters(m: Pointer) -> tuple[Pointer, int]:
    """Their handles, and how many they are. They follow the row in the code's first call."""
    return advance(m, m[at.CODE] + at.OPERANDS + 1), m[m[at.CODE] + at.READS] - 1


@kernel
def score_part(job: Pointer, _: int, part: int) -> float:
    """Scores a share of the rows. Any machine but the first starts from a gradient of zero."""
    first, m = words_at(job[at.JOB_MACHINES]), words_at(job[at.JOB_MACHINES + part])
    handles, arrays = _parameters(m)
    for number in range(arrays if part else 0):
        handle = handles[number]
        source, value = advance(first, handle), advance(m, handle)
        gradient, count = advance(value, m[at.ADJOINTS]), m[handle + at.COUNT]
        for k in range(count):
            value[k], gradient[k] = source[k], 0
    m[at.ROWS_TOP], m[at.LISTS_TOP] = m[at.ROWS], m[at.LISTS]
    m[at.IS_TAPED] = job[at.JOB_SCALES] != 0
    start = job[at.JOB_COUNT] * part // job[at.JOB_PARTS]
    end = job[at.JOB_COUNT] * (part + 1) // job[at.JOB_PARTS]
    rows, scales = words_at(job[at.JOB_ROWS] + 8 * start), words_at(job[at.JOB_SCALES] + 8 * start)
    out = reals(words_at(job[at.JOB_SCORES] + 24 * start))
    score(m, rows, reals(scales), out, end - start, job[at.JOB_WIDTH], job[at.JOB_ROUNDS])
    return 0.0


@kernel
def _gather(job: Pointer, start: int, count: int) -> None:
    """Adds the other machines' gradients to the first one's, always in the same order."""
    total = advance(reals(words_at(job[at.JOB_MACHINES])), start)
    for part in range(1, job[at.JOB_PARTS]):
        own = advance(reals(words_at(job[at.JOB_MACHINES + part])), start)
        for k in range(count):
            total[k] += own[k]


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
def adam(job: Pointer, _: int, own_slice: int) -> float:
    """A step, counted from 1, for one slice. A row with no gradient at all stays as it is."""
    m, moments = words_at(job[at.JOB_MACHINES]), reals(words_at(job[at.JOB_MOMENTS]))
    x, step, adjoints, turn = reals(m), job[at.JOB_STEP], m[at.ADJOINTS], 0
    correction = math.sqrt(1 - math.exp(step * math.log(_SECOND_DECAY)))
    rate = reals(job)[at.JOB_RATE] * correction / (1 - math.exp(step * math.log(_FIRST_DECAY)))
    handles, arrays = _parameters(m)
    for number in range(arrays):
        handle, width = handles[number], max(words_at(job[at.JOB_LENGTHS])[number], 1)
        count, run = m[handle + at.COUNT], max(_RUN // width, 1) * width
        marks = advance(m, adjoints + handle + count)
        is_marked = job[at.JOB_PARTS] == 1 and not m[adjoints + handle + at.UNMARKED]
        for start in range(0, count, run):
            turn = turn + 1 if turn + 1 < job[at.JOB_SLICES] else 0
            if turn != own_slice:
                continue
            end = min(start + run, count)
            _gather(job, adjoints + handle + start, end - start)
            for k in range(start // width, end // width):
                if is_marked:
                    if not marks[k]:
                        continue
                    marks[k] = 0
                row = k * width
                if _is_touched(advance(m, adjoints + handle + row), width):
                    value, first = advance(x, handle + row), advance(moments, 2 * row)
                    gradient, second = advance(value, adjoints), advance(first, width)
                    _update(value, gradient, first, second, width, rate, _SMALL * correction)
        moments = advance(moments, 2 * count)
    return 0.0
