"""The library `streaming`: summaries of draws that are seen once, in blocks, and not stored.

Each chain is cut into batches of equal length, which keep their sums. For quantiles, the draws
are counted below a few edges, which now and then move to the quantiles found so far.
"""

import math

from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel

# One word counts a batch's draws in the lower tail, and in units of this those in the upper.
_UPPER = 1 << 16
_TILE = 256


@kernel
def _add_moments(
    values: Pointer, count: int, origins: Pointer, sums: Pointer, squares: Pointer
) -> None:
    for i in range(count):
        offset = values[i] - origins[i]
        sums[i] += offset
        squares[i] += offset * offset


@kernel
def add_block(
    block: Pointer,
    strides: Pointer,
    chains: int,
    draws: int,
    count: int,
    batch_of: Pointer,
    width: int,
    origins: Pointer,
    squares: Pointer,
    sums: Pointer,
) -> None:
    """For `count` neighbouring elements of `width`. `sums` is (batch, chain, element)."""
    for chain in range(chains):
        for draw in range(draws):
            values = advance(block, chain * strides[0] + draw * strides[1])
            batch = advance(sums, (batch_of[draw] * chains + chain) * width)
            _add_moments(values, count, origins, batch, squares)


@kernel
def add_tails(
    block: Pointer,
    strides: Pointer,
    chains: int,
    draws: int,
    count: int,
    batch_of: Pointer,
    width: int,
    lows: Pointer,
    highs: Pointer,
    tails: Pointer,
) -> None:
    for chain in range(chains):
        for draw in range(draws):
            values = advance(block, chain * strides[0] + draw * strides[1])
            batch = advance(tails, (batch_of[draw] * chains + chain) * width)
            for i in range(count):
                batch[i] += int(values[i] < lows[i]) + _UPPER * int(values[i] > highs[i])


@kernel
def add_categories(
    block: Pointer,
    strides: Pointer,
    chains: int,
    draws: int,
    count: int,
    low: int,
    size: int,
    totals: Pointer,
) -> None:
    """`totals` is (element, category). A few elements at a time stay in the processor's cache."""
    for first in range(0, count, _TILE):
        for chain in range(chains):
            for draw in range(draws):
                values = advance(block, chain * strides[0] + draw * strides[1])
                for i in range(first, min(first + _TILE, count)):
                    if low <= values[i] < low + size:
                        totals[i * size + int(values[i]) - low] += 1.0


@kernel
def _is_strict(edges: Pointer, k: int, size: int) -> bool:
    """Of equal edges, only the last counts the draws at it. So a point mass lies between them."""
    return bool(k < size - 2 and edges[k] == edges[k + 1])


@kernel
def count_below(
    edges: Pointer, counts: Pointer, elements: int, size: int, rows: Pointer, added: int
) -> None:
    """`rows` is (element, added). The outermost edges are the extremes, with none and all below."""
    for element in range(elements):
        own, below = advance(edges, element * size), advance(counts, element * size)
        row = advance(rows, element * added)
        for k in range(1, size - 1):
            edge, found = own[k], 0
            if _is_strict(own, k, size):
                for i in range(added):
                    found += row[i] < edge
            else:
                for i in range(added):
                    found += row[i] <= edge
            below[k] += found
        lowest, highest = own[0], own[size - 1]
        for i in range(added):
            lowest, highest = min(lowest, row[i]), max(highest, row[i])
        own[0], own[size - 1] = lowest, highest
        below[size - 1] += added


@kernel
def _span_of(counts: Pointer, size: int, wanted: float) -> int:
    span = 0
    for k in range(1, size - 1):
        span += counts[k] < wanted
    return span


@kernel
def _within(edges: Pointer, counts: Pointer, span: int, wanted: float) -> float:
    """The draws lie evenly between two edges, or their logs do if they span orders of magnitude."""
    part = (wanted - counts[span]) / (counts[span + 1] - counts[span])
    low, high = edges[span], edges[span + 1]
    if edges[0] > 0.0 and high > 2.0 * low:
        return float(low * (high / low) ** part)
    return float(low + part * (high - low))


@kernel
def read_quantile(
    edges: Pointer, counts: Pointer, elements: int, size: int, wanted: float, out: Pointer
) -> None:
    """Where `wanted` draws lie below."""
    for element in range(elements):
        own, below = advance(edges, element * size), advance(counts, element * size)
        out[element] = _within(own, below, _span_of(below, size, wanted), wanted)


@kernel
def move_edges(
    edges: Pointer, counts: Pointer, elements: int, size: int, wanted: Pointer, spare: Pointer
) -> None:
    """To where `wanted[k]` draws lie below."""
    old, old_below = spare, advance(spare, size)
    for element in range(elements):
        own, below = advance(edges, element * size), advance(counts, element * size)
        for k in range(size):
            old[k], old_below[k] = own[k], below[k]
        for k in range(size - 2, 0, -1):
            span = _span_of(old_below, size, wanted[k])
            own[k], below[k] = _within(old, old_below, span, wanted[k]), wanted[k]
            if old[span] == old[span + 1]:
                below[k] = old_below[span + 1 - _is_strict(own, k, size)]


@summing_kernel
def _products(series: Pointer, count: int, lag: int) -> float:
    total = 0.0
    for i in range(count - lag):
        total += series[i] * series[i + lag]
    return total


@summing_kernel
def _centre(series: Pointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += series[i]
    for i in range(count):
        series[i] -= total / count
    return total


@kernel
def _batch_variance(series: Pointer, chains: int, batches: int, length: int, own: float) -> float:
    """Of centred sums (batch, chain) of draws whose `own` variance is known, with the covariances.

    Chains that stay apart are correlated at every lag, and so count as one batch each.
    """
    count = chains * batches
    squares = _products(series, count, 0)
    memory = squares / (count * length * own)
    time = 1.0
    # Batches that are far longer than the draws' memory can be correlated only by chance.
    for lag in range(1, batches if memory > 0.15 * length else 1):
        correlation = _products(series, count, lag * chains) / squares
        if not correlation > (2.5 if lag == 1 else 0.5) / math.sqrt(count):
            break
        time += 2.0 * correlation
    # Neighbours share about this much across their border, even if noise hides it.
    time = max(time, 1.0 + 0.5 * (memory - 1.0) / length)
    return squares * time / max(count - time, 0.5 * count)


@kernel
def _between_halves(series: Pointer, chains: int, batches: int) -> float:
    """The variance of the half-chains' average sums."""
    half, total, squares = batches // 2, 0.0, 0.0
    for chain in range(chains):
        for start in (0, batches - half):
            mean = 0.0
            for batch in range(start, start + half):
                mean += series[batch * chains + chain] / half
            total, squares = total + mean, squares + mean * mean
    return (squares - total * total / (2 * chains)) / (2 * chains - 1)


@kernel
def batch_spreads(
    sums: Pointer,
    count: int,
    width: int,
    chains: int,
    batches: int,
    length: int,
    series: Pointer,
    variances: Pointer,
    betweens: Pointer,
) -> None:
    """At first `variances` holds those of the draws."""
    for element in range(count):
        for k in range(batches * chains):
            series[k] = sums[k * width + element]
        _centre(series, batches * chains)
        variances[element] = _batch_variance(series, chains, batches, length, variances[element])
        betweens[element] = _between_halves(series, chains, batches)


@kernel
def tail_times(
    tails: Pointer,
    count: int,
    width: int,
    chains: int,
    batches: int,
    length: int,
    series: Pointer,
    times: Pointer,
) -> None:
    """How many draws are worth an independent one, in the slower tail. Zero if both are empty."""
    for element in range(count):
        times[element] = 0.0
        for unit in (1, _UPPER):
            for k in range(batches * chains):
                series[k] = tails[k * width + element] // unit % _UPPER
            share = _centre(series, batches * chains) / (batches * chains * length)
            if share > 0.0:
                own = share * (1.0 - share)
                time = _batch_variance(series, chains, batches, length, own) / (length * own)
                times[element] = max(times[element], time)


EXPORTS = {
    "add_block": (add_block, "void(f8*,i8*,i8,i8,i8,i8*,i8,f8*,f8*,f8*)"),
    "add_tails": (add_tails, "void(f8*,i8*,i8,i8,i8,i8*,i8,f8*,f8*,u4*)"),
    "add_categories": (add_categories, "void(f8*,i8*,i8,i8,i8,i8,i8,f8*)"),
    "count_below": (count_below, "void(f8*,f8*,i8,i8,f8*,i8)"),
    "read_quantile": (read_quantile, "void(f8*,f8*,i8,i8,f8,f8*)"),
    "move_edges": (move_edges, "void(f8*,f8*,i8,i8,f8*,f8*)"),
    "batch_spreads": (batch_spreads, "void(f8*,i8,i8,i8,i8,i8,f8*,f8*,f8*)"),
    "tail_times": (tail_times, "void(u4*,i8,i8,i8,i8,i8,f8*,f8*)"),
}
