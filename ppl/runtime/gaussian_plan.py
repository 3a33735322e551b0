"""The library `gaussian_plan`: the loops with which `ppl.solvers.sparse_normal` plans."""

from ppl.runtime import gaussian_format as at
from ppl.runtime.chain_random import build_ziggurat
from ppl.runtime.gaussian_order import eliminate
from ppl.runtime.jit import Pointer, advance, kernel

# A column joins a panel if this share of the entries that it would have there is not padding.
_FULL_ENOUGH = 0.7


def trace_tree(
    levels: Pointer, lasts: Pointer, firsts: Pointer, parents: Pointer, depths: Pointer, n: int
) -> None:
    """Each column's level in the elimination tree, and the last column of the panel it could join.

    `levels` starts at zero. For a panel's last column, `firsts` has its first column and its width.
    """
    for j in range(n):
        levels[parents[j]] = max(levels[parents[j]], levels[j] + 1)
    j = n
    while j > 0:
        j -= 1
        lasts[j], firsts[2 * j], firsts[2 * j + 1] = j, j, 1
        if parents[j] < n:
            last = lasts[parents[j]]
            first, width = firsts[2 * last], firsts[2 * last + 1]
            if first == parents[j] and depths[j] >= _FULL_ENOUGH * (depths[last] + width):
                lasts[j], firsts[2 * last], firsts[2 * last + 1] = last, j, width + 1


@kernel
def _locate(layout: Pointer, pattern: Pointer, row: int, column: int) -> int:
    entry = advance(layout, at.LAYOUT_SIZE * column)
    last, offset = entry[at.LAST], row - column
    if row > last:
        start = low = layout[at.LAYOUT_SIZE * last + at.ROWS]
        high = layout[at.LAYOUT_SIZE * (last + 1) + at.ROWS] - 1
        while low < high:
            middle = (low + high) >> 1
            if pattern[middle] < row:
                low = middle + 1
            else:
                high = middle
        offset = last - column + 1 + low - start
    address: int = entry[at.DIAGONAL] + offset * entry[at.SPACING]
    return address


def locate(
    out: Pointer, layout: Pointer, pattern: Pointer, rows: Pointer, columns: Pointer, count: int
) -> None:
    for i in range(count):
        out[i] = _locate(layout, pattern, max(rows[i], columns[i]), min(rows[i], columns[i]))


@kernel
def _put(program: Pointer, capacity: int, position: int, value: int) -> int:
    if position < capacity:
        program[position] = value
    return position + 1


@kernel
def _write_columns(
    program: Pointer,
    capacity: int,
    end: int,
    layout: Pointer,
    pattern: Pointer,
    rows: Pointer,
    width: int,
    depth: int,
    own: int,
) -> int:
    for a in range(depth):
        for i in range(width if a < own else 1):
            end = _put(program, capacity, end, rows[i * depth + a])
    for a in range(depth):
        for b in range(a + 1):
            for i in range(width if b < own else 1):
                address = _locate(layout, pattern, rows[i * depth + a], rows[i * depth + b])
                end = _put(program, capacity, end, address)
    return end


@kernel
def _write_panel(
    program: Pointer,
    capacity: int,
    start: int,
    layout: Pointer,
    pattern: Pointer,
    rows: Pointer,
    depth: int,
) -> int:
    """Rows that are columns of one later panel share a list."""
    end, last, origin, places = start + 3 * depth, -1, 0, 0
    for b in range(depth):
        lowest = _locate(layout, pattern, rows[depth - 1], rows[b])
        if rows[b] > last:
            last, origin = layout[at.LAYOUT_SIZE * rows[b] + at.LAST], lowest
            places = end - start - b
            for a in range(b, depth):
                end = _put(program, capacity, end, _locate(layout, pattern, rows[a], rows[b]))
        _put(program, capacity, start + b, rows[b])
        _put(program, capacity, start + depth + 2 * b, lowest - origin)
        _put(program, capacity, start + depth + 2 * b + 1, places)
    return end


def write_indices(
    program: Pointer, capacity: int, end: int, layout: Pointer, pattern: Pointer
) -> int:
    """Completes the steps and appends their indices. The length needed may exceed `capacity`."""
    for s in range(program[at.STEP_COUNT]):
        step = advance(program, at.STEPS + s * at.STEP_SIZE)
        step[at.INDICES], width, depth = end, step[at.WIDTH], step[at.DEPTH]
        column = step[at.FIRST] + (width - 1 if step[at.KIND] == at.PANEL else 0)
        rows = advance(pattern, layout[at.LAYOUT_SIZE * column + at.ROWS])
        if step[at.KIND] == at.PANEL:
            end = _write_panel(program, capacity, end, layout, pattern, rows, depth)
        elif step[at.KIND] == at.LANES:
            own = 0
            for i in range(width):
                for a in range(depth):
                    if rows[i * depth + a] != rows[a]:
                        own = max(own, a + 1)
            step[at.OWN] = own
            end = _write_columns(program, capacity, end, layout, pattern, rows, width, depth, own)
        else:
            for _ in range(width):
                end = _write_columns(program, capacity, end, layout, pattern, rows, 1, depth, 0)
                rows = advance(rows, depth)
    return end


EXPORTS = {
    "eliminate": (eliminate, "f8(i8*,i8*,i8*,i8,i8*,i8*,i8,i8*,i8*,i8,f8)"),
    "trace_tree": (trace_tree, "void(i8*,i8*,i8*,i8*,i8*,i8)"),
    "locate": (locate, "void(i8*,i8*,i8*,i8*,i8*,i8)"),
    "write_indices": (write_indices, "i8(i8*,i8,i8,i8*,i8*)"),
    "build_ziggurat": (build_ziggurat, "void(f8*)"),
}
