"""Sums by key, for keys that the data fixes: out[target[j]] += values[source[j]].

Adding to memory one pair after another makes each addition wait for the last. A plan gathers
each target's sources instead, and sorts the targets by their count, so that branches are foreseen.

A plan holds 32-bit numbers: how many sections it has, and where each starts. Threads can share the
sections, which divide the targets. A section has the count of targets in each class, and then for
each target its number, its length unless the class says it, and its sources.
"""

from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel

# A class below this is of the targets with that many sources. A run's sources are consecutive.
_LONG, _RUN, _CLASSES = 9, 10, 11
_SHORTEST_RUN = 12
_SECTIONS, _FEWEST_TO_DIVIDE = 64, 1 << 16


@kernel
def _lay_out(
    out: Pointer,
    place: int,
    start: int,
    end: int,
    lengths: Pointer,
    next_source: Pointer,
    places: Pointer,
    starts: Pointer,
) -> int:
    """Writes all of a section but its sources, and gives its end. Classes replace `next_source`."""
    counts = advance(out, place)
    for kind in range(_CLASSES):
        counts[kind] = starts[kind] = 0
    for target in range(start, end):
        length = lengths[target]
        kind = _RUN if length >= _SHORTEST_RUN and next_source[target] >= 0 else min(length, _LONG)
        next_source[target] = kind
        counts[kind] += 1
        starts[kind] += 3 if kind == _RUN else 1 + (kind == _LONG) + length
    place += _CLASSES
    for kind in range(_CLASSES):
        place, starts[kind] = place + starts[kind], place
    for target in range(start, end):
        kind = next_source[target]
        at = starts[kind]
        out[at] = target
        if kind >= _LONG:
            at += 1
            out[at] = lengths[target]
        places[target] = at + 1
        starts[kind] = at + 1 + (1 if kind == _RUN else lengths[target])
    return place


@kernel
def plan(
    out: Pointer,
    sources: Pointer,
    targets: Pointer,
    scratch: Pointer,
    pairs: int,
    count: int,
    size: int,
) -> None:
    """A pair with a negative target is left out. `scratch` has room for 3 * count + 11 ints."""
    lengths, next_source, places = scratch, advance(scratch, count), advance(scratch, 2 * count)
    starts = advance(scratch, 3 * count)
    for k in range(3 * count):
        scratch[k] = 0
    for j in range(pairs):
        target = targets[j]
        if target >= 0:
            follows = lengths[target] == 0 or next_source[target] == sources[j]
            next_source[target] = sources[j] + 1 if follows else -1
            lengths[target] += 1
    sections = out[0] = _SECTIONS if pairs + count >= _FEWEST_TO_DIVIDE else 1
    place, end, work = 1 + sections, 0, 0
    for section in range(sections):
        start = end
        while end < count and work * sections < (section + 1) * (pairs + count):
            work, end = work + 1 + lengths[end], end + 1
        out[1 + section] = place
        place = _lay_out(out, place, start, end, lengths, next_source, places, starts)
    for j in range(pairs):
        target = targets[j]
        if target >= 0 and places[target] >= 0:
            out[places[target]] = sources[j]
            places[target] = -1 if next_source[target] == _RUN else places[target] + 1


@kernel
def _pair(values: Pointer, sources: Pointer, at: int) -> float:
    total: float = values[sources[at]] + values[sources[at + 1]]
    return total


@kernel
def _four(values: Pointer, sources: Pointer, at: int) -> float:
    return _pair(values, sources, at) + _pair(values, sources, at + 2)


@kernel
def _few(values: Pointer, sources: Pointer, length: int) -> float:
    """At most eight."""
    total = _four(values, sources, 0) if length >= 4 else 0.0
    if length == 8:
        total += _four(values, sources, 4)
    if length & 2:
        total += _pair(values, sources, length & 4)
    if length & 1:
        total += values[sources[length - 1]]
    return total


@summing_kernel
def _run(values: Pointer, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += values[k]
    return total


@kernel
def _gather_section(out: Pointer, plan: Pointer, values: Pointer) -> None:
    entry = advance(plan, _CLASSES)
    for length in range(_LONG):
        for _ in range(plan[length]):
            out[entry[0]] = _few(values, advance(entry, 1), length)
            entry = advance(entry, 1 + length)
    for _ in range(plan[_LONG]):
        target, length, total = entry[0], int(entry[1]), 0.0
        entry = advance(entry, 2)
        for _ in range(length >> 3):
            total += _four(values, entry, 0) + _four(values, entry, 4)
            entry = advance(entry, 8)
        out[target] = total + _few(values, entry, length & 7)
        entry = advance(entry, length & 7)
    for _ in range(plan[_RUN]):
        out[entry[0]] = _run(advance(values, int(entry[2])), int(entry[1]))
        entry = advance(entry, 3)


@kernel
def gather_part(out: Pointer, plan: Pointer, values: Pointer, part: int, parts: int) -> None:
    for section in range(plan[0] * part // parts, plan[0] * (part + 1) // parts):
        _gather_section(out, advance(plan, int(plan[1 + section])), values)


@kernel
def gather(out: Pointer, plan: Pointer, values: Pointer, scratch: Pointer, count: int) -> None:
    gather_part(out, plan, values, 0, 1)


EXPORTS = {
    "gather_part": (gather_part, "void(f8*,u4*,f8*,i8,i8)"),
    "plan": (plan, "void(u4*,i8*,i8*,i8*,i8,i8,i8)"),
    "gather": (gather, "void(f8*,u4*,f8*,f8*,i8)"),
}
