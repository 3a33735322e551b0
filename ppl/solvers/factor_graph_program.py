"""Writes an order of elimination as a program, in the format of `elimination_layout`.

Everything here is done on whole arrays. Variables go by the number of the step that removes them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.runtime import elimination_layout as at
from ppl.solvers.factor_graph_types import Factors, Integers, Order, Schedule

# A row takes in axes until it is this long, or its block of the clique fills the fastest cache.
_LONG_ROW = 256
_FULL_BLOCK = 1024
# A shared table is copied after so many uses, so that its marginals are summed in two levels.
_MOST_USES = 1024


class _Terms(NamedTuple):
    """Which variables index which arrays, and with what strides."""

    owners: Integers
    variables: Integers
    strides: Integers


class _Messages(NamedTuple):
    axes: _Terms
    depths: Integers  # of each axis, counted from its message's last
    in_row: NDArray[np.bool_]
    sizes: Integers
    rows: Integers


class _Patterns(NamedTuple):
    entries: Integers
    starts: Integers  # of each input's pattern
    kinds: Integers


def write_schedule(cardinalities: Integers, groups: Sequence[Factors], order: Order) -> Schedule:
    n = len(cardinalities)
    names = np.append(order.variables, n)
    step_of = np.argsort(names)
    counts = np.append(cardinalities, 1)[names]
    messages = _messages(order, step_of, counts)
    tables, table_starts = _tables(cardinalities, groups)
    table_cells = int(tables[:, at.LENGTH].sum())
    message_starts = table_cells + _starts(messages.sizes)
    cells = int(message_starts[-1]) + 1

    # The inputs are the first n messages and then the factors. Each goes to its earliest step.
    starts = np.concatenate([message_starts[:-1], table_starts])
    terms = _all_terms(messages.axes, cardinalities, groups, step_of)
    steps = np.full(len(starts), n)
    np.minimum.at(steps, terms.owners, terms.variables)
    summed = terms.variables == steps[terms.owners]
    strides = np.zeros_like(starts)
    np.add.at(strides, terms.owners[summed], terms.strides[summed])
    terms = _Terms(*(column[~summed] for column in terms))
    patterns = _patterns(messages, counts, terms, steps)

    outer = _Terms(*(column[~messages.in_row] for column in messages.axes))
    by_owner, by_step = np.argsort(terms.owners, kind="stable"), np.argsort(steps, kind="stable")
    program = _Writer()
    tables_at = program.add(*tables.T)
    patterns_at = program.add(patterns.entries)
    terms_at = program.add(names[terms.variables[by_owner]], terms.strides[by_owner])
    term_ranges = _ranges(terms.owners, len(starts), terms_at, at.TERM)
    inputs = (starts, strides, patterns_at + patterns.starts, patterns.kinds, *term_ranges)
    inputs_at = program.add(*(column[by_step] for column in inputs))
    axes_at = program.add(names[outer.variables], counts[outer.variables])
    steps_at = program.add(
        names,
        counts,
        *_ranges(steps, n + 1, inputs_at, at.INPUT),
        *_ranges(outer.owners, n + 1, axes_at, at.AXIS),
        message_starts,
        messages.sizes,
        messages.rows,
    )
    most_inputs = int(np.bincount(steps).max(initial=0))
    row, block = int(messages.rows.max()), int((messages.rows * counts).max())
    header = (n, tables_at, len(tables), steps_at, table_cells, cells, most_inputs, row, block)
    scratch_size = cells + n + most_inputs + 2 * row + 2 * block
    return Schedule(program.finish(header), 1 + 2 * cells, scratch_size, order.cost, order.width)


class _Writer:
    def __init__(self) -> None:
        self._sections: list[Integers] = []

    def add(self, *fields: Integers) -> int:
        """Appends an array of records, and returns its place."""
        place = at.HEADER + sum(map(len, self._sections))
        self._sections.append(np.column_stack(fields).ravel())
        return place

    def finish(self, header: Sequence[int]) -> Integers:
        return np.concatenate([np.array(header, np.int64), *self._sections])


def _starts(lengths: Integers) -> Integers:
    return np.cumsum(lengths) - lengths


def _ranges(owners: Integers, count: int, place: int, width: int) -> tuple[Integers, Integers]:
    """Where each owner's records begin and end, once they are sorted by owner."""
    lengths = width * np.bincount(owners, minlength=count)
    starts = place + _starts(lengths)
    return starts, starts + lengths


def _distinct(columns: Sequence[Integers]) -> tuple[Integers, Integers]:
    """One example of each distinct row, and for each row the number of its example."""
    ranking = np.lexsort(columns)
    new = np.arange(len(ranking)) == 0
    for column in columns:
        new[1:] |= np.diff(column[ranking]) != 0
    numbers = np.empty_like(ranking)
    numbers[ranking] = np.cumsum(new) - 1
    return ranking[new], numbers


def _messages(order: Order, step_of: Integers, counts: Integers) -> _Messages:
    degrees = np.append(order.degrees, 0)
    owners = np.repeat(np.arange(len(degrees)), degrees)
    variables = np.sort(owners * len(degrees) + step_of[order.neighbours]) % len(degrees)
    ends = np.cumsum(degrees)
    strides, in_row = np.empty_like(variables), np.empty(len(variables), np.bool_)
    sizes, rows = np.ones_like(degrees), np.ones_like(degrees)
    wanted = np.clip(_FULL_BLOCK // counts, at.SMALL, _LONG_ROW)
    for depth in range(order.width):
        steps = np.flatnonzero(degrees > depth)
        axes = ends[steps] - 1 - depth
        strides[axes], in_row[axes] = sizes[steps], sizes[steps] < wanted[steps]
        sizes[steps] *= counts[variables[axes]]
        rows[steps] = np.where(in_row[axes], sizes[steps], rows[steps])
    depths = ends[owners] - 1 - np.arange(len(owners))
    return _Messages(_Terms(owners, variables, strides), depths, in_row, sizes, rows)


def _tables(cardinalities: Integers, groups: Sequence[Factors]) -> tuple[Integers, Integers]:
    """The records of the tables, and the first cell of each factor."""
    offsets = np.concatenate([np.empty(0, np.int64), *(group.offsets for group in groups)])
    lengths = np.repeat(
        np.array([cardinalities[group.variables[0]].prod() for group in groups], np.int64),
        [len(group.offsets) for group in groups],
    )
    _, tables = _distinct([lengths, offsets])
    ranking = np.argsort(tables, kind="stable")
    earlier_uses = np.empty_like(tables)
    earlier_uses[ranking] = np.arange(len(tables)) - _starts(np.bincount(tables))[tables[ranking]]
    examples, copies = _distinct([earlier_uses // _MOST_USES, tables])
    records = np.column_stack([offsets[examples], lengths[examples], np.bincount(copies)])
    return records, _starts(lengths[examples])[copies]


def _all_terms(
    axes: _Terms, cardinalities: Integers, groups: Sequence[Factors], step_of: Integers
) -> _Terms:
    parts, first = [axes], len(cardinalities)
    for group in groups:
        owners = first + np.arange(len(group.offsets))
        shape = cardinalities[group.variables[0]].tolist()
        for axis, column in enumerate(group.variables.T):
            if shape[axis] > 1:
                stride = math.prod(shape[axis + 1 :])
                parts.append(_Terms(owners, step_of[column], np.full_like(owners, stride)))
        first += len(owners)
    return _Terms(*map(np.concatenate, zip(*parts, strict=True)))


def _patterns(messages: _Messages, counts: Integers, terms: _Terms, steps: Integers) -> _Patterns:
    axes, in_row, depths = messages.axes, messages.in_row, messages.depths
    deepest = int(depths[in_row].max(initial=0)) + 1
    shapes = np.ones((deepest, len(counts)), np.int64)
    shapes[depths[in_row], axes.owners[in_row]] = counts[axes.variables[in_row]]

    term_axes = np.searchsorted(
        axes.owners * len(counts) + axes.variables,
        steps[terms.owners] * len(counts) + terms.variables,
    )
    inside = in_row[term_axes]
    strides = np.zeros((deepest, len(steps)), np.int64)
    np.add.at(strides, (depths[term_axes[inside]], terms.owners[inside]), terms.strides[inside])

    examples, numbers = _distinct([_distinct(list(shapes))[1][steps], *strides])
    shapes, strides = shapes[:, steps[examples]], strides[:, examples]
    lengths = shapes.prod(axis=0)
    starts = _starts(lengths)
    owners = np.repeat(np.arange(len(examples)), lengths)
    rest = positions = np.arange(len(owners)) - starts[owners]
    entries = np.zeros_like(positions)
    for depth in range(deepest):
        rest, digits = np.divmod(rest, shapes[depth, owners])
        entries += digits * strides[depth, owners]
    kinds = np.full(len(examples), at.CONTIGUOUS)
    kinds[owners[entries != positions]] = at.SCATTERED
    kinds[~strides.any(axis=0)] = at.CONSTANT
    return _Patterns(entries, starts[numbers], kinds[numbers])
