"""Searching the executions of a program: the likeliest first, or a beam of them side by side."""

import math

from ppl.runtime import machine_layout as at
from ppl.runtime.arena import boxed, clear, held, hold, own_frame, reals, release_frame
from ppl.runtime.jit import Pointer, kernel
from ppl.runtime.machine_steps import following, proceed, record, report, start

# A beam drops what is this much less likely than all that it has found.
_NEGLIGIBLE = math.log(1e-12)


@kernel
def log_sum(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@kernel
def _move(m: Pointer, target: int, source: int) -> None:
    for k in range(at.ENTRY):
        m[target + k] = m[source + k]


@kernel
def _admit(m: Pointer) -> None:
    """The queue is a binary heap, which takes in the entries that wait behind it."""
    x, queue, spare = reals(m), m[at.QUEUE], m[at.QUEUE] - at.ENTRY
    for _ in range(m[at.WAITING]):
        place = m[at.QUEUED]
        _move(m, spare, queue + at.ENTRY * place)
        while place and x[queue + at.ENTRY * ((place - 1) >> 1)] < x[spare]:
            _move(m, queue + at.ENTRY * place, queue + at.ENTRY * ((place - 1) >> 1))
            place = (place - 1) >> 1
        _move(m, queue + at.ENTRY * place, spare)
        m[at.QUEUED] += 1
    m[at.WAITING] = 0


@kernel
def _take(m: Pointer) -> int:
    """Moves the likeliest entry to the place before the queue."""
    x, queue, count = reals(m), m[at.QUEUE], m[at.QUEUED] - 1
    taken: int = queue - at.ENTRY
    last, place = queue + at.ENTRY * count, 0
    _move(m, taken, queue)
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += (
            child + 1 < count and x[queue + at.ENTRY * (child + 1)] > x[queue + at.ENTRY * child]
        )
        if x[queue + at.ENTRY * child] <= x[last]:
            break
        _move(m, queue + at.ENTRY * place, queue + at.ENTRY * child)
        place = child
    _move(m, queue + at.ENTRY * place, last)
    _move(m, last, last + at.ENTRY * m[at.WAITING])
    m[at.QUEUED] = count
    return taken


@kernel
def _offer(m: Pointer, frame: int, case: int, log_probability: float) -> None:
    x, entry = reals(m), m[at.QUEUE] + at.ENTRY * (m[at.QUEUED] + m[at.WAITING])
    if math.isnan(log_probability):
        m[at.STATUS] = at.NOT_A_WEIGHT
    elif entry + 2 * at.ENTRY > m[at.QUEUE_END]:
        m[at.STATUS] = at.NO_MEMORY
    elif log_probability > -math.inf:
        x[entry + at.PRIORITY], x[entry + at.ITS_WEIGHT] = (
            x[at.WEIGHT] + log_probability,
            x[at.WEIGHT],
        )
        x[entry + at.ITS_LOWEST] = x[at.LOWEST]
        m[entry + at.ITS_FRAME], m[entry + at.ITS_CASE], m[entry + at.ITS_NODE] = (
            frame,
            case,
            m[at.NODE],
        )
        m[frame + at.OWNERS] += 1
        m[at.WAITING] += 1


@kernel
def _settle(m: Pointer, frame: int) -> None:
    """Deals with an execution that has stopped."""
    x, pc = reals(m), m[frame + at.PC]
    if m[at.STATUS] == at.CHOOSING:
        x[at.LOWEST] = min(x[at.LOWEST], x[at.WEIGHT])
        table = held(m, frame, m[pc + at.OPERANDS])
        for case in range(m[table + at.COUNT]):
            _offer(m, frame, case, x[table + case])
        _offer(m, frame, at.THE_REST, x[held(m, frame, m[pc + at.OPERANDS + 2])])
    elif m[at.STATUS] == at.FINISHED:
        x[at.FOUND] = log_sum(x[at.FOUND], x[at.WEIGHT])
        x[at.GAIN] = max(x[at.GAIN], x[at.WEIGHT] - x[at.LOWEST])
        report(m, frame, x[at.WEIGHT], m[at.NODE])
    release_frame(m, frame)


@kernel
def _resume(m: Pointer, entry: int) -> None:
    x, case, frame = reals(m), m[entry + at.ITS_CASE], own_frame(m, m[entry + at.ITS_FRAME])
    pc = m[frame + at.PC]
    x[at.WEIGHT], x[at.LOWEST] = x[entry + at.ITS_WEIGHT], x[entry + at.ITS_LOWEST]
    m[at.NODE], m[frame + at.PC] = m[entry + at.ITS_NODE], m[pc + at.A]
    if case != at.THE_REST:
        slots = pc + at.OPERANDS
        chosen = held(m, frame, m[slots]) + case
        x[at.WEIGHT] += x[chosen]
        x[at.LOWEST] += x[chosen]  # So that only evidence moves the weight away from it.
        if m[at.IS_TAPED]:
            m[record(m, pc, 1)] = chosen
        hold(m, frame, m[slots + 3], boxed(m, m[held(m, frame, m[slots + 1])] + case))
        m[frame + at.PC] = following(m, pc)
    _settle(m, proceed(m, frame))


@kernel
def begin(m: Pointer) -> None:
    x = reals(m)
    clear(m)
    x[at.FOUND], x[at.DROPPED], x[at.GAIN] = -math.inf, -math.inf, 0.0
    _settle(m, proceed(m, start(m)))
    _admit(m)


@kernel
def best_first(m: Pointer, steps: int) -> None:
    """Goes on for about this many steps. It leaves room, so that it can stop with a bound."""
    limit = m[at.STEPS] + steps
    while m[at.QUEUED] and m[at.STEPS] < limit and m[at.STATUS] < at.FAULTED and not is_crowded(m):
        _resume(m, _take(m))
        _admit(m)


@kernel
def is_crowded(m: Pointer) -> int:
    queued = at.ENTRY * m[at.QUEUED]
    crowded: int = 1 * (
        2 * (m[at.TOP] - m[at.HEAP]) > m[at.HEAP_END] - m[at.HEAP]
        or 4 * queued > 3 * (m[at.QUEUE_END] - m[at.QUEUE])
        or 4 * (m[at.ROWS_TOP] - m[at.ROWS]) > 3 * (m[at.ROWS_END] - m[at.ROWS])
        or 4 * (m[at.LISTS_TOP] - m[at.LISTS]) > 3 * (m[at.LISTS_END] - m[at.LISTS])
    )
    return crowded


@kernel
def beam(m: Pointer, width: int, rounds: int) -> None:
    """In each round, the likeliest executions make one more choice. One that the evidence then
    rules out, or that ends, leaves its place to the next."""
    x = reals(m)
    for _ in range(rounds):
        if not m[at.QUEUED]:
            return
        kept = 0
        while m[at.QUEUED]:
            if m[at.STATUS] >= at.FAULTED:
                return
            entry = _take(m)
            # Evidence still to come may raise a weight, by as much as it has raised any other.
            if kept < width and x[entry] + x[at.GAIN] > x[at.FOUND] + _NEGLIGIBLE:
                _resume(m, entry)
                kept += m[at.STATUS] == at.CHOOSING
            else:
                x[at.DROPPED] = log_sum(x[at.DROPPED], x[entry])
                release_frame(m, m[entry + at.ITS_FRAME])
        _admit(m)
