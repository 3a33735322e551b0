"""Plans the sparse Cholesky factorisation that integrates out a block of jointly normal unknowns.

The library `gaussian` runs the plan on `values`: the entries of the precision P, then those of h.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library
from ppl.runtime import gaussian_format as at
from ppl.runtime.chain import BLOCK, FIELDS, padded

Integers = NDArray[np.int64]

# Rounds up each element to whole blocks.
_padded = cast(Callable[[Integers], Integers], padded)

# A column with more rows than this is too long for a serial step.
_SHORT = 10
# Fewer lanes than this do not repay a step. More would not stay in the cache.
_FEWEST_LANES, _MOST_LANES = 8, 25 * BLOCK
# The columns of a wider panel stay together, even if they could be lanes.
_NARROW = 3
# Long columns go side by side only if they agree on the rows that this many columns have.
_POPULAR = 32


@dataclass(frozen=True)
class Schedule:
    """The sizes count doubles. `cost` is the multiply-adds of `reduce` and `slopes` together."""

    program: Integers
    state_size: int
    scratch_size: int
    cost: float


@dataclass(frozen=True)
class TooCostly:
    """`cost` is a lower bound, and above the limit."""

    cost: float


@dataclass(frozen=True)
class _Factor:
    """Unknown i is column `positions[i]`, and column j has `rows[starts[j]:starts[j + 1]]`.

    Both include n, which stands for h.
    """

    positions: Integers
    starts: Integers
    rows: Integers
    cost: float


def plan(n: int, rows: Integers, columns: Integers, limit: float) -> Schedule | TooCostly:
    """The entries are distinct, lie in the lower triangle and include the whole diagonal."""
    rows, columns = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(columns, np.int64)
    if rows.shape != columns.shape or not np.all((columns >= 0) & (columns <= rows) & (rows < n)):
        raise ValueError("the entries must lie in the lower triangle")
    if np.any(np.bincount(rows[rows == columns], minlength=n) != 1):
        raise ValueError("each diagonal entry must be listed once")
    factor = _eliminate(n, rows, columns, limit)
    if isinstance(factor, TooCostly):
        return factor
    order, steps = _group(factor)
    return _write(_reorder(factor, order), steps, rows, columns)


def _native(name: str) -> Callable[..., Any]:
    return load_library("gaussian_plan").function(name)


def _starts(lengths: Integers) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths)])


def _eliminate(n: int, rows: Integers, columns: Integers, limit: float) -> _Factor | TooCostly:
    links = np.bincount(rows, minlength=n) + np.bincount(columns, minlength=n) - 2
    if np.any(links >= n):
        raise ValueError("the entries must be distinct")
    turns, starts = np.full(n + 1, n), np.zeros(n + 1, np.int64)
    capacity = 4 * len(rows) + n
    while True:
        pattern = np.empty(capacity, np.int64)
        work = np.zeros(9 * n + 2 + 2 * len(rows), np.int64)
        graph = rows, columns, len(rows), _starts(links)
        cost = _native("eliminate")(turns, starts, pattern, capacity, *graph, work, n, limit)
        if cost >= 0:
            break
        capacity *= 4
    return (
        TooCostly(cost)
        if cost > limit
        else _Factor(turns, starts, turns[pattern[: starts[n]]], cost)
    )


def _runs(*keys: Integers) -> tuple[Integers, Integers]:
    """The start and the length of each run of elements that agree on every key."""
    is_edge = np.ones(len(keys[0]) + 1, bool)
    is_edge[1:-1] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    edges = np.flatnonzero(is_edge)
    return edges[:-1], edges[1:] - edges[:-1]


def _group(factor: _Factor) -> tuple[Integers, Integers]:
    """The columns in an order with the same fill, level by level, and the steps that take them."""
    starts, depths = factor.starts[:-1], np.diff(factor.starts)
    n = len(depths)
    levels, lasts = np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    firsts = np.empty((n, 2), np.int64)
    parents = np.minimum.reduceat(factor.rows, starts)
    _native("trace_tree")(levels, lasts, firsts, parents, depths, n)
    widths = firsts[lasts, 1]
    in_panel = (widths > _NARROW) & (depths[lasts] + widths - 1 > _SHORT)
    lasts = np.where(in_panel, lasts, np.arange(n))
    levels, depths = levels[lasts], depths[lasts]

    # A panel's family is negative. Families that collide cost only time.
    families = np.where(in_panel, -1 - lasts, 0)
    if np.any(is_long := ~in_panel & (depths > _SHORT)):
        salts = np.arange(1, n + 2) ** 3 % 2_147_483_647 * (np.bincount(factor.rows) >= _POPULAR)
        families[is_long] = np.add.reduceat(salts[factor.rows], starts)[is_long]
    order = np.lexsort((families, depths, levels))
    depths, families, in_panel = depths[order], families[order], in_panel[order]

    run_starts, run_lengths = _runs(levels[order], depths, families)
    in_lanes = ~in_panel & np.repeat(run_lengths >= _FEWEST_LANES, run_lengths)
    kinds = np.select([in_lanes, in_panel | (depths > _SHORT)], [at.LANES, at.PANEL], at.SERIAL)
    column, run_start = np.arange(n), np.repeat(run_starts, run_lengths)
    lanes_start = column - (column - run_start) % _MOST_LANES
    step_names = np.select(
        [in_lanes, in_panel, kinds == at.PANEL], [lanes_start, run_start, column], -1
    )
    first, width = _runs(step_names, depths)
    steps = np.zeros((len(first), at.STEP_SIZE), np.int64)
    steps[:, at.KIND], steps[:, at.DEPTH] = kinds[first], depths[first]
    steps[:, at.FIRST], steps[:, at.WIDTH] = first, width
    return order, steps


def _reorder(factor: _Factor, order: Integers) -> _Factor:
    """It also sorts the rows of each column."""
    n, depths = len(order), np.diff(factor.starts)
    moved = np.full(n + 1, n)
    moved[order] = np.arange(n)
    entries = np.sort(np.repeat(moved[:n] << 32, depths) | moved[factor.rows])
    return _Factor(
        moved[factor.positions], _starts(depths[order]), entries & 2**32 - 1, factor.cost
    )


def _lay_out(factor: _Factor, steps: Integers) -> tuple[Integers, int]:
    """Gives the steps their addresses and strides. The results are the layout and its size."""
    kind, first, width, depth = (
        steps[:, field] for field in (at.KIND, at.FIRST, at.WIDTH, at.DEPTH)
    )
    is_lanes, is_panel = kind == at.LANES, kind == at.PANEL
    stride = np.select([is_lanes, is_panel], [_padded(width), _padded(width + depth)], depth + 1)
    addresses = BLOCK + _starts(_padded(stride * np.where(is_lanes, depth + 1, width)))
    steps[:, at.ADDRESS], steps[:, at.STRIDE] = addresses[:-1], stride

    n = len(factor.starts) - 1
    column, step = np.arange(n), np.repeat(np.arange(len(steps)), width)
    diagonal_spacing = np.where(is_lanes, 1, stride + is_panel)
    layout = np.empty((n + 1, at.LAYOUT_SIZE), np.int64)
    layout[:n, at.DIAGONAL] = addresses[step] + (column - first[step]) * diagonal_spacing[step]
    layout[:n, at.SPACING] = np.where(is_lanes, stride, 1)[step]
    layout[:n, at.LAST] = np.where(is_panel[step], (first + width - 1)[step], column)
    layout[n, [at.DIAGONAL, at.SPACING, at.LAST]] = at.CORNER, 1, n
    layout[:, at.ROWS] = factor.starts
    return layout, int(addresses[-1])


def _write(factor: _Factor, steps: Integers, rows: Integers, columns: Integers) -> Schedule:
    layout, factor_size = _lay_out(factor, steps)
    n, positions = len(layout) - 1, factor.positions
    places = np.empty(len(rows) + n, np.int64)
    value_rows = np.concatenate([positions[rows], np.full(n, n)])
    value_columns = np.concatenate([positions[columns], positions[:n]])
    _native("locate")(places, layout, factor.rows, value_rows, value_columns, len(places))
    unknowns, originals = np.empty((2, n), np.int64)
    unknowns[positions[:n]] = np.arange(n)
    on_diagonal = np.flatnonzero(rows == columns)
    originals[value_rows[on_diagonal]] = on_diagonal
    ziggurat = np.empty(at.ZIGGURAT_SIZE)
    _native("build_ziggurat")(ziggurat)

    tables = {
        at.PLACES: places,
        at.UNKNOWNS: unknowns,
        at.DIAGONALS: layout[:n, at.DIAGONAL],
        at.ORIGINALS: originals,
        at.ZIGGURAT: ziggurat.view(np.int64),
    }
    header = np.empty(at.STEPS, np.int64)
    header[at.SIZE], header[at.VALUE_COUNT] = n, len(places)
    header[at.STEP_COUNT], header[at.FACTOR_SIZE] = len(steps), factor_size
    header[list(tables)] = np.cumsum([at.STEPS + steps.size, *map(len, tables.values())])[:-1]
    start = np.concatenate([header, steps.ravel(), *tables.values()])
    # The first pass only measures.
    program = np.empty(
        _native("write_indices")(start, 0, len(start), layout, factor.rows), np.int64
    )
    program[: len(start)] = start
    _native("write_indices")(program, len(program), len(start), layout, factor.rows)

    panels = steps[steps[:, at.KIND] == at.PANEL]
    fronts = (panels[:, at.WIDTH] + panels[:, at.DEPTH] + 1) * panels[:, at.STRIDE]
    scratch_size = max(factor_size + int(fronts.max(initial=0)), n + len(FIELDS))
    return Schedule(program, at.FACTOR + factor_size + n, scratch_size, factor.cost)
