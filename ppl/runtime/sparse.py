"""Sums by key, for keys that the data fixes: out[target[j]] += values[source[j]].

Adding to memory one pair after another makes each addition wait for the last. A plan gathers
each target's sources instead, and sorts the targets by their count, so that branches are foreseen.

A plan holds 32-bit numbers: the count of targets in each class, and then for each target its
number, its length unless the class says it, and its sources.
"""

from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel

# A class below this is of the targets with that many sources. A run's sources are consecutive.
_LONG, _RUN, _CLASSES = 9, 10, 11
_SHORTEST_RUN = 12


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
    for k in range(3 * count + _CLASSES):
        scratch[k] = 0
    for j in range(pairs):
        target = targets[j]
        if target >= 0:
            follows = lengths[target] == 0 or next_source[target] == sources[j]
            next_source[target] = sources[j] + 1 if follows else -1
            lengths[target] += 1
    for kind in range(_CLASSES):
        out[kind] = 0
    for target in range(count):
        length = lengths[target]
        kind = _RUN if length >= _SHORTEST_RUN and next_source[target] >= 0 else min(length, _LONG)
        next_source[target] = kind
        out[kind] += 1
        starts[kind] += 3 if kind == _RUN else 1 + (kind == _LONG) + length
    place = _CLASSES
    for kind in range(_CLASSES):
        place, starts[kind] = place + starts[kind], place
    for target in range(count):
        kind = next_source[target]
        place = starts[kind]
        out[place] = target
        if kind >= _LONG:
            place += 1
            out[place] = lengths[target]
        places[target] = place + 1
        starts[kind] = place + 1 + (1 if kind == _RUN else lengths[target])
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
def gather(out: Pointer, plan: Pointer, values: Pointer, scratch: Pointer, count: int) -> None:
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


EXPORTS = {
    "plan": (plan, "void(u4*,i8*,i8*,i8*,i8,i8,i8)"),
    "gather": (gather, "void(f8*,u4*,f8*,f8*,i8)"),
}
