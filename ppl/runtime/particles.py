"""Weighted runs of a program. They wait for each other before a draw that follows evidence, and
are resampled there once their weights have grown uneven."""

import math

from ppl.runtime import machine_layout as at
from ppl.runtime.arena import clear, reals, release_frame
from ppl.runtime.jit import Pointer, kernel
from ppl.runtime.machine_steps import proceed, random_bits, report, start

# A particle, in the room of the queue. Its origin is the first particle that it descends from.
_WEIGHT, _FRAME, _ORIGIN, _SIZE = range(4)


@kernel
def _step(m: Pointer, particle: int) -> None:
    x = reals(m)
    x[at.WEIGHT], m[at.IS_WEIGHTED] = x[particle + _WEIGHT], 0
    m[particle + _FRAME] = proceed(m, m[particle + _FRAME])
    x[particle + _WEIGHT] = x[at.WEIGHT]
    if m[at.STATUS] == at.REJECTED:
        release_frame(m, m[particle + _FRAME])
        x[particle + _WEIGHT], m[particle + _FRAME] = -math.inf, 0


@kernel
def _resample(m: Pointer, first: int, count: int) -> None:
    """Systematically, so that the copies of a particle stay side by side."""
    x, end = reals(m), first + _SIZE * count
    top, total, squares = -math.inf, 0.0, 0.0
    for particle in range(first, end, _SIZE):
        top = max(top, x[particle])
    for particle in range(first, end, _SIZE):
        weight = math.exp(x[particle] - top)
        total, squares = total + weight, squares + weight * weight
    if not 2 * total * total < count * squares:
        return
    level, made = (random_bits(m) & (2**52 - 1)) / 2**52, 0
    reached = 0.0
    for particle in range(first, end, _SIZE):
        reached += math.exp(x[particle] - top)
        while made < count and m[particle + _FRAME] and (made + level) * total <= reached * count:
            for k in range(_SIZE):
                m[end + _SIZE * made + k] = m[particle + k]
            x[end + _SIZE * made] = top + math.log(total / count)
            m[m[particle + _FRAME] + at.OWNERS] += 1
            made += 1
        release_frame(m, m[particle + _FRAME])
    for k in range(_SIZE * count):
        m[first + k] = m[end + k]
    for particle in range(first + _SIZE * made, end, _SIZE):
        x[particle], m[particle + _FRAME] = -math.inf, 0


@kernel
def particles(m: Pointer, count: int, resampling: int) -> None:
    """Reports each particle that survives. The mean of all the weights estimates the evidence."""
    x, first = reals(m), m[at.QUEUE]
    clear(m)
    # All that comes before the first draw is run just once.
    shared = start(m)
    m[at.PAUSES] = m[at.IS_WEIGHTED] = 1
    shared = proceed(m, shared)
    m[at.PAUSES], weight = resampling, x[at.WEIGHT]
    if m[at.STATUS] != at.PAUSED and m[at.STATUS] != at.FINISHED:
        return
    m[shared + at.OWNERS] += count
    for k in range(count):
        particle = first + _SIZE * k
        x[particle + _WEIGHT], m[particle + _FRAME], m[particle + _ORIGIN] = weight, shared, k
    is_waiting = True
    while is_waiting:
        is_waiting = False
        for particle in range(first, first + _SIZE * count, _SIZE):
            if m[particle + _FRAME]:
                _step(m, particle)
                is_waiting |= m[at.STATUS] == at.PAUSED
                if m[at.STATUS] == at.FINISHED and not resampling:
                    report(m, m[particle + _FRAME], x[particle], m[particle + _ORIGIN])
                    release_frame(m, m[particle + _FRAME])
                if m[at.STATUS] >= at.FAULTED:
                    return
        if is_waiting:
            _resample(m, first, count)
    for particle in range(first, first + _SIZE * count * resampling, _SIZE):
        if m[particle + _FRAME]:
            report(m, m[particle + _FRAME], x[particle], m[particle + _ORIGIN])
