"""Moments, quantiles, split R-hat and effective sample sizes.

An element's draws form one row: the `halves` half-chains of `length` draws each, then the middle
draws that halving leaves over when chains have an odd length.
"""

import math

from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel

MEAN, SD, Q5, Q50, Q95, MCSE_MEAN, ESS_BULK, ESS_TAIL, RHAT, COLUMNS = range(10)

# Beyond this lag the autocorrelation is read at geometrically spaced lags, which bounds the cost.
_EXACT_LAGS = 128


@kernel
def gather(
    source: Pointer, strides: Pointer, chains: int, draws: int, elements: int, rows: Pointer
) -> None:
    """From (chain, draw, element), with strides counted in doubles, to one row an element."""
    length, total = draws // 2, chains * draws
    for chain in range(chains):
        for draw in range(draws):
            if draw < length:
                place = 2 * chain * length + draw
            elif draw >= draws - length:
                place = 2 * chain * length + draw - draws % 2
            else:
                place = 2 * chains * length + chain
            start = chain * strides[0] + draw * strides[1]
            for element in range(elements):
                rows[element * total + place] = source[start + element * strides[2]]


@kernel
def normal_scores(count: int, scores: Pointer) -> None:
    """`scores[i + j]` is shared by the tied values at sorted places `i` to `j`."""
    z = 0.0
    for k in range(count - 1, -1, -1):
        probability = (0.5 * k + 0.625) / (count + 0.25)
        change = 1.0
        while abs(change) > 1e-8:  # Newton's method from the neighbour; the error is its square
            density = math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
            change = (0.5 * math.erfc(-z / math.sqrt(2.0)) - probability) / density
            z -= change
        scores[2 * count - 2 - k] = -z
        scores[k] = z


@summing_kernel
def _total(values: Pointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i]
    return total


@summing_kernel
def _lagged_products(series: Pointer, halves: int, length: int, lag: int) -> float:
    total = 0.0
    for half in range(halves):
        early = advance(series, half * length)
        late = advance(early, lag)
        for i in range(length - lag):
            total += early[i] * late[i]
    return total / (halves * length)


@kernel
def _centre(series: Pointer, halves: int, length: int) -> tuple[float, float]:
    """Centres each half-chain. Gives the variance within them, and the pooled variance."""
    grand_mean = between = 0.0
    for half in range(halves):
        part = advance(series, half * length)
        mean = _total(part, length) / length
        for i in range(length):
            part[i] -= mean
        gap = mean - grand_mean
        grand_mean += gap / (half + 1)
        between += gap * (mean - grand_mean)
    squares = _lagged_products(series, halves, length, 0)
    return squares * length / (length - 1), squares + between / (halves - 1)


@kernel
def _mixing(series: Pointer, halves: int, length: int) -> tuple[float, float]:
    """The effective size, by Geyer's initial monotone sequence, and R-hat. Spoils `series`."""
    count = float(halves * length)
    within, pooled = _centre(series, halves, length)
    if pooled == 0.0:
        return count, math.nan
    time, lag, pairs, ceiling, even = -1.0, 0, 1, math.inf, 1.0
    while True:
        if lag > 0:
            even = 1.0 - (within - _lagged_products(series, halves, length, lag)) / pooled
        pair = even + 1.0 - (within - _lagged_products(series, halves, length, lag + 1)) / pooled
        if pair <= 0.0 or lag + 4 >= length:
            time += even if even > 0.0 or pair >= 0.0 else 0.0
            break
        # The pairs skipped since the last reading lie on a line between the two.
        level = min(pair, ceiling)
        time += 2.0 * level + ((pairs - 1) * (level + ceiling) if pairs > 1 else 0.0)
        ceiling = level
        pairs = 1 if lag < _EXACT_LAGS else max(1, min(lag // 32, (length - lag - 5) // 2))
        lag += 2 * pairs
    return count / max(time, 1.0 / math.log10(count)), math.sqrt(pooled / within)


@kernel
def _score(ascending: Pointer, places: Pointer, count: int, scores: Pointer, out: Pointer) -> None:
    first = 0
    for last in range(count):
        if last + 1 == count or ascending[last + 1] != ascending[last]:
            score = scores[first + last]
            out[places[last]] = score
            while first < last:
                out[places[first]] = score
                first += 1
            first = last + 1


@kernel
def _fold(
    ascending: Pointer, places: Pointer, count: int, distances: Pointer, new_places: Pointer
) -> None:
    """Sorts the distances from the median, by merging from both ends inwards."""
    median = 0.5 * (ascending[count // 2 - 1] + ascending[count // 2])
    low, high = 0, count - 1
    for k in range(count - 1, -1, -1):
        below, above = abs(ascending[low] - median), abs(ascending[high] - median)
        from_low = int(below > above)
        distances[k] = max(below, above)
        new_places[k] = places[high + from_low * (low - high)]
        low += from_low
        high -= 1 - from_low


@kernel
def _quantile(row: Pointer, order: Pointer, total: int, probability: float) -> float:
    place = probability * (total - 1)
    below = int(place)
    low: float = row[order[below]]
    high: float = row[order[min(below + 1, total - 1)]]
    return low + (place - below) * (high - low)


@kernel
def _summarise_row(
    row: Pointer,
    order: Pointer,
    chains: int,
    draws: int,
    scores: Pointer,
    scratch: Pointer,
    spare_order: Pointer,
    out: Pointer,
) -> None:
    halves, length, total = 2 * chains, draws // 2, chains * draws
    count = halves * length
    series, ascending = scratch, advance(scratch, total)
    lowest, highest = row[order[0]], row[order[total - 1]]
    if lowest == highest:
        out[MEAN] = out[Q5] = out[Q50] = out[Q95] = lowest
        out[SD] = out[MCSE_MEAN] = 0.0
        return
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        return
    out[Q5] = _quantile(row, order, total, 0.05)
    out[Q50] = median = _quantile(row, order, total, 0.5)
    out[Q95] = _quantile(row, order, total, 0.95)

    # Shifted and scaled, so that no offset cancels and no square overflows.
    scale = max(highest - median, median - lowest, 1e-300)
    shrink = 1.0 / scale
    for i in range(total):
        series[i] = (row[i] - median) * shrink
    mean = _total(series, total) / total
    out[MEAN] = median + scale * mean
    out[SD] = scale * math.sqrt(_centre(series, 1, total)[0])
    if length < 2:
        return
    out[MCSE_MEAN] = out[SD] / math.sqrt(_mixing(series, halves, length)[0])

    out[ESS_TAIL] = math.inf
    for tail in range(2):
        edge = out[Q95 if tail else Q5]
        for i in range(count):
            series[i] = 1.0 if row[i] <= edge else 0.0
        out[ESS_TAIL] = min(out[ESS_TAIL], _mixing(series, halves, length)[0])

    kept = 0
    for i in range(total):
        place = order[i]
        order[kept], ascending[kept] = place, row[place]
        kept += int(place < count)
    _score(ascending, order, count, scores, series)
    out[ESS_BULK], out[RHAT] = _mixing(series, halves, length)
    _fold(ascending, order, count, row, spare_order)
    _score(row, spare_order, count, scores, series)
    within, pooled = _centre(series, halves, length)
    if math.sqrt(pooled / within) > out[RHAT]:
        out[RHAT] = math.sqrt(pooled / within)


@kernel
def summarise(
    rows: Pointer,
    orders: Pointer,
    elements: int,
    chains: int,
    draws: int,
    scores: Pointer,
    scratch: Pointer,
    spare_order: Pointer,
    out: Pointer,
) -> None:
    """Writes what is defined into `out` (element, column). Spoils `rows` and their `orders`."""
    for element in range(elements):
        start = element * chains * draws
        row, order = advance(rows, start), advance(orders, start)
        columns = advance(out, element * COLUMNS)
        _summarise_row(row, order, chains, draws, scores, scratch, spare_order, columns)


EXPORTS = {
    "gather": (gather, "void(f8*,i8*,i8,i8,i8,f8*)"),
    "normal_scores": (normal_scores, "void(i8,f8*)"),
    "summarise": (summarise, "void(f8*,i8*,i8,i8,i8,f8*,f8*,i8*,f8*)"),
}
