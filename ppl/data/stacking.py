"""The batches of a table, one below another."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from ppl.data.dataset import Stacked
from ppl.data.grid import Grid, batch_rows
from ppl.data.numerals import plain_numbers
from ppl.data.problems import Code, listed, refusal

_MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def read_whole(batches: Callable[[], Iterator[Grid]]) -> Grid:
    """A large table's numbers are never held as text, unless some are not plain: only the whole
    column can tell how those are meant."""
    grids = batches()
    first = list(islice(grids, 2))
    if len(first) == 1:
        return first[0]
    parsed: list[Grid] = []
    for grid in _while_they_fit(chain(first, grids)):
        if (plain := with_plain_numbers(grid)) is None:
            parsed.clear()
            return stacked(list(_while_they_fit(batches())))
        parsed.append(plain)
    return stacked(parsed)


def _while_they_fit(grids: Iterable[Grid]) -> Iterator[Grid]:
    cells = 0
    for grid in grids:
        cells += len(grid.rows) * len(grid.columns)
        if 8 * cells > _MEMORY_BYTES // 2:
            message = f"the model needs all the rows of `{grid.header.table.name}` at once, "
            message += "and they do not fit in memory"
            hint = "fit a sample of the rows, or each partition by itself with `--by`"
            raise refusal(Code.TOO_LARGE, message, grid.source, hint)
        yield grid


def with_plain_numbers(grid: Grid) -> Grid | None:
    """The grid with its number columns parsed, if each cell can be read by itself."""
    if grid.kind != "text":
        return grid
    kinds: dict[int, set[str]] = {}
    for column in grid.header.table.columns:
        for position, _ in grid.header.found[column.name]:
            kinds.setdefault(position, set()).add(column.type.kind)
    columns = {position: grid.columns[position] for position in kinds}
    for position, own in kinds.items():
        if own & {"real", "int"}:
            numbers = plain_numbers(columns[position], grid.separator, whole="int" in own)
            if numbers is None or own - {"real", "int"}:
                return None
            columns[position] = numbers
    return replace(grid, columns=columns)


def coalesced(grids: Iterable[Grid]) -> Iterator[Grid]:
    """Small batches, such as those of many small parts, as fewer."""
    waiting: list[Grid] = []
    rows = 0
    for grid in grids:
        waiting.append(grid)
        rows += len(grid.rows)
        if 8 * rows >= batch_rows(grid.header):
            yield stacked(waiting)
            waiting, rows = [], 0
    if waiting:
        yield stacked(waiting)


def stacked(grids: list[Grid]) -> Grid:
    """The grids' columns may be in different orders. They take that of the first."""
    first = grids[0]
    if len(grids) == 1:
        return first
    pieces: dict[int, list[pl.Series]] = {position: [] for position in first.header.positions}
    for grid in grids:
        for position, own in aligned(grid, first).items():
            pieces[position].append(grid.columns[own])
    places = Stacked.of([grid.row_place for grid in grids], [len(grid.rows) for grid in grids])
    return replace(
        first,
        columns={position: _end_to_end(own) for position, own in pieces.items()},
        rows=range(len(places)),
        warnings=tuple(warning for grid in grids for warning in grid.warnings),
        commas_in_cells=any(grid.commas_in_cells for grid in grids),
        stack=places,
    )


def aligned(grid: Grid, first: Grid) -> dict[int, int]:
    """Where each declared column of the first part is in another."""
    # Semicolons change how numbers are read.
    if grid.typed != first.typed or (grid.separator == ";") != (first.separator == ";"):
        message = f"this part has another format or separator than {first.source}"
        raise refusal(Code.UNLIKE_PARTS, message, grid.source, "save all the parts alike")
    positions: dict[int, int] = {}
    for name, found in first.header.found.items():
        own = {label: position for position, label in grid.header.found[name]}
        if odd := own.keys() ^ {label for _, label in found}:
            message = f"this part and {first.source} differ in the columns of `{name}`: "
            message += listed(sorted(map(str, odd)), len(odd))
            raise refusal(Code.UNLIKE_PARTS, message, grid.source)
        positions |= {position: own[label] for position, label in found}
    return positions


def _end_to_end(pieces: list[pl.Series]) -> pl.Series:
    """Parts may store one column as different types. Text can stand for any of them."""
    types = {piece.dtype for piece in pieces if piece.null_count() < len(piece)}
    if len(types) <= 1:
        common = types.pop() if types else pieces[0].dtype
    elif all(own.is_integer() for own in types):
        common = pl.Int128()
    elif all(own.is_numeric() or own == pl.Boolean for own in types):
        common = pl.Float64()
    else:
        common = pl.String()
    try:
        return pl.concat([piece.cast(common) for piece in pieces], rechunk=False)
    except pl.exceptions.PolarsError:
        names = listed(sorted(map(str, types)), len(types))
        message = f"the parts store the column `{pieces[0].name}` in ways that differ: {names}"
        raise refusal(Code.UNLIKE_PARTS, message) from None
