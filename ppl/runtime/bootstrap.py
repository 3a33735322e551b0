"""The library `bootstrap`: counting a metric's distinct values, and resampling from the counts."""

import numpy as np

from ppl.runtime.draws import binomial
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.splitmix import STEP, mixed

# A cell is its corner (x, y), a count, and the sums of dx, dy, dx², dx dy and dy² from the corner.
_WIDTH = 8


@kernel
def _cell(
    slots: Pointer, size: int, cells: Pointer, used: int, mask: np.uint64, x: float, y: float
) -> int:
    """The number of the cell that holds a point. It is `used` if the cell had to be opened."""
    x_bits = np.float64(x + 0.0).view(np.uint64) & mask
    y_bits = np.float64(y + 0.0).view(np.uint64) & mask
    corner_x, corner_y = np.uint64(x_bits).view(np.float64), np.uint64(y_bits).view(np.float64)
    slot = np.int64(mixed(x_bits + (y_bits ^ (y_bits >> np.uint64(32))) * STEP)) & (size - 1)
    while slots[slot]:
        found: int = slots[slot] - 1
        if cells[found * _WIDTH] == corner_x and cells[found * _WIDTH + 1] == corner_y:
            return found
        slot = (slot + 1) & (size - 1)
    slots[slot] = used + 1
    cells[used * _WIDTH], cells[used * _WIDTH + 1] = corner_x, corner_y
    return used


@kernel
def _add_point(cell: Pointer, count: float, dx: float, dy: float) -> None:
    cell[2] += count
    cell[3] += count * dx
    cell[4] += count * dy
    cell[5] += count * dx * dx
    cell[6] += count * dx * dy
    cell[7] += count * dy * dy


@kernel
def count_cells(
    cells: Pointer,
    most: int,
    slots: Pointer,
    size: int,
    mask: np.uint64,
    old: Pointer,
    old_count: int,
    xs: Pointer,
    ys: Pointer,
    points: int,
    weight: float,
) -> int:
    """Puts the `old` cells and the points into `cells`, where values that agree under `mask` share
    one. Gives how many there are, or -1 if over `most`. `cells`, with room for one more, and the
    hash table `slots`, whose `size` is a power of two, start as zeros."""
    used = 0
    for i in range(old_count + points):
        given = advance(old, min(i, old_count) * _WIDTH)
        x, y = (given[0], given[1]) if i < old_count else (xs[i - old_count], ys[i - old_count])
        if x != x or y != y:
            continue
        number = _cell(slots, size, cells, used, mask, x, y)
        if number == most:
            return -1
        used = max(used, number + 1)
        cell = advance(cells, number * _WIDTH)
        dx, dy = x - cell[0], y - cell[1]
        _add_point(cell, given[2] if i < old_count else weight, dx, dy)
        if i < old_count:
            cell[3] += given[3]
            cell[4] += given[4]
            cell[5] += given[5] + 2.0 * dx * given[3]
            cell[6] += given[6] + dx * given[4] + dy * given[3]
            cell[7] += given[7] + 2.0 * dy * given[4]
    return used


@kernel
def resample_sums(
    out: Pointer, resamples: int, counts: Pointer, values: Pointer, distinct: int, key: np.uint64
) -> None:
    """For each resample, the sums of both columns of `values`. How often each of its rows is
    drawn is multinomial: a binomial share of the draws that the rows before it have left."""
    total = 0.0
    for j in range(distinct):
        total += counts[j]
    for i in range(resamples):
        left, weight, x, y = total, total, 0.0, 0.0
        for j in range(distinct):
            key += STEP
            drawn = binomial(mixed(key), left, counts[j] / weight) if j < distinct - 1 else left
            left, weight = left - drawn, weight - counts[j]
            x, y = x + drawn * values[2 * j], y + drawn * values[2 * j + 1]
        out[2 * i], out[2 * i + 1] = x, y


EXPORTS = {
    "count_cells": (count_cells, "i8(f8*,i8,u4*,i8,u8,f8*,i8,f8*,f8*,i8,f8)"),
    "resample_sums": (resample_sums, "void(f8*,i8,f8*,f8*,i8,u8)"),
}
