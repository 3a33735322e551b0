"""The library `loo`: Pareto-smoothed leave-one-out estimates, from draws that arrive in blocks.

A draw's weight for a unit is one over its likelihood. Only the largest weights get smoothed, so a
unit keeps just those, as a heap of their logs, and running totals of the rest.
"""

import math
from math import inf, nan

from ppl.runtime.jit import Pointer, advance, kernel

# A unit's totals. The weights are scaled by the least in the heap, and the likelihoods by the most.
WEIGHTS, LIKELIHOODS, HIGHEST, TOTALS = 0, 1, 2, 3
# What is found for a unit.
ELPD, LOG_MEAN, SHAPE, RESULTS = 0, 1, 2, 3

_SHORTEST_TAIL = 5
_SHARED_BOUND = 10
_TIE = 1e-9


@kernel
def _sink(heap: Pointer, size: int, place: int, value: float) -> None:
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[place], place = heap[child], child
    heap[place] = value


@kernel
def _absorb(logs: Pointer, stride: int, draws: int, heap: Pointer, size: int, own: Pointer) -> None:
    weights, likelihoods = own[WEIGHTS], own[LIKELIHOODS]
    highest, cutoff = own[HIGHEST], heap[0]
    for draw in range(draws):
        value = -logs[draw * stride]
        if value > cutoff:
            _sink(heap, size, 0, value)
            value, cutoff = cutoff, heap[0]
            weights = (weights + 1) * math.exp(value - cutoff)
        else:
            weights += math.exp(value - cutoff)
        if -value > highest:
            likelihoods, highest = likelihoods * math.exp(highest + value), -value
        likelihoods += math.exp(-value - highest)
    own[WEIGHTS], own[LIKELIHOODS], own[HIGHEST] = weights, likelihoods, highest


@kernel
def absorb(
    logs: Pointer,
    stride: int,
    draws: int,
    earlier: int,
    units: int,
    heaps: Pointer,
    size: int,
    totals: Pointer,
) -> None:
    """`logs` is (draw, unit), with rows `stride` apart. So many draws came `earlier`."""
    filling = max(min(size - earlier, draws), 0)
    for unit in range(units):
        heap, own = advance(heaps, unit * size), advance(totals, unit * TOTALS)
        for draw in range(filling):
            heap[earlier + draw] = -logs[draw * stride + unit]
        if filling and earlier + filling == size:
            for place in range(size // 2, -1, -1):
                _sink(heap, size, place, heap[place])
            own[HIGHEST] = -heap[0]
        _absorb(advance(logs, filling * stride + unit), stride, draws - filling, heap, size, own)


@kernel
def _mean_log(theta: float, excesses: Pointer, count: int) -> float:
    """Of 1 - theta * excess. Logs of products are far cheaper than sums of logs."""
    total, a, b = 0.0, 1.0, 1.0
    for k in range(count // 2):
        a *= 1 - theta * excesses[2 * k]
        b *= 1 - theta * excesses[2 * k + 1]
        if not 1e-100 < b < 1e100:
            total, a, b = total + math.log(a) + math.log(b), 1.0, 1.0
    if count % 2:
        a *= 1 - theta * excesses[count - 1]
    return (total + math.log(a) + math.log(b)) / count


@kernel
def _pareto(excesses: Pointer, count: int) -> tuple[float, float]:
    """The shape and the scale, by Zhang and Stephens's posterior mean. `excesses` descend.

    The shape is pulled towards 0.5 with the weight of ten draws.
    """
    points = 30 + int(math.sqrt(count))
    quartile = excesses[count - int(count / 4 + 0.5)]
    best, total, moment = -inf, 0.0, 0.0
    for point in range(points):
        theta = 1 / excesses[0] + (1 - math.sqrt(points / (point + 0.5))) / (3 * quartile)
        shape = _mean_log(theta, excesses, count)
        profile = count * (math.log(-theta / shape) - shape - 1)
        if profile > best:
            shrink = math.exp(best - profile)
            best, total, moment = profile, total * shrink, moment * shrink
        if profile > -inf:
            weight = math.exp(profile - best)
            total, moment = total + weight, moment + weight * theta
    theta = moment / total
    shape = _mean_log(theta, excesses, count)
    return (count * shape + 5) / (count + 10), -shape / theta


@kernel
def fit(excesses: Pointer, count: int, out: Pointer) -> None:
    out[0], out[1] = _pareto(excesses, count)


@kernel
def _estimate(
    heap: Pointer, size: int, own: Pointer, draws: int, raw: Pointer, out: Pointer
) -> None:
    for end in range(size - 1, 0, -1):
        least = heap[0]
        _sink(heap, end, 0, heap[end])
        heap[end] = least
    top, cutoff = heap[0], heap[size - 1]
    floor, tie = math.exp(cutoff - top), _TIE + 1e-14 * abs(top)
    tail, distinct, excess = 0, 0, 0.0
    for k in range(size):
        raw[k] = math.exp(heap[k] - top) - floor
        excess += raw[k]
        if heap[k] > cutoff + tie:
            tail, distinct = k + 1, distinct + (heap[k] > heap[k + 1] + tie)
    shape, scale = inf, nan
    if heap[min(_SHARED_BOUND, size) - 1] >= top - tie and size > 1:
        shape = -inf
    elif tail >= _SHORTEST_TAIL:
        shape, scale = _pareto(raw, tail)
    elif size > _SHORTEST_TAIL and excess < floor * (own[WEIGHTS] + size) / math.sqrt(draws):
        shape = -inf
    # With its raw weight, a draw adds 1 to the weighted likelihood.
    weights = own[WEIGHTS] * floor
    likelihoods, weighted = own[LIKELIHOODS], float(draws - size)
    for k in range(size):
        weight, ratio = raw[k] + floor, 1.0
        likelihoods += math.exp(-heap[k] - own[HIGHEST])
        if k < tail and scale > 0 and abs(shape) < inf and 2 * distinct >= tail:
            depth = -math.log((k + 0.5) / tail)
            smooth = min(floor + scale * math.expm1(shape * depth) / shape, 1.0)
            weight, ratio = smooth, math.exp(math.log(smooth) + top - heap[k])
        weights, weighted = weights + weight, weighted + ratio
    out[ELPD] = math.log(weighted / weights) - top
    out[LOG_MEAN] = math.log(likelihoods / draws) + own[HIGHEST]
    out[SHAPE] = shape if shape == shape else inf


@kernel
def estimate(
    units: int, heaps: Pointer, size: int, totals: Pointer, draws: int, spare: Pointer, out: Pointer
) -> None:
    """Uses up the heaps. `spare` has room for one."""
    for unit in range(units):
        heap, own = advance(heaps, unit * size), advance(totals, unit * TOTALS)
        _estimate(heap, size, own, draws, spare, advance(out, unit * RESULTS))


EXPORTS = {
    "fit": (fit, "void(f8*,i8,f8*)"),
    "absorb": (absorb, "void(f8*,i8,i8,i8,i8,f8*,i8,f8*)"),
    "estimate": (estimate, "void(i8,f8*,i8,f8*,i8,f8*,f8*)"),
}
