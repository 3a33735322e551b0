"""A model's data with one table in batches: a dataset for each, with the same dimensions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ppl.data.assembly import Assembly
from ppl.data.cells import mask
from ppl.data.dataset import Dataset
from ppl.data.grid import Grid, Held
from ppl.data.habits import Habits, converted_batches
from ppl.data.sources import Given
from ppl.data.stacking import aligned, stacked
from ppl.ir.schema import Schema, Table


def can_stream(schema: Schema, table: Table) -> bool:
    """Keys, sorting and links into the table each need all of its rows at once."""
    columns = [column for other in schema.tables.values() for column in other.columns]
    used = [d for column in columns for d in (column.type.dimension, column.group)]
    used += [
        d for value in schema.values.values() for d in (value.type.dimension, *value.dimensions)
    ]
    return not (
        table.by
        or table.order
        or any(column.type.kind in ("key", "list") for column in table.columns)
        or any(dimension and dimension.name == table.name for dimension in used)
    )


class Stream:
    """Iterating reads the table again. `base` has the other data, and the labels of all of it."""

    def __init__(self, schema: Schema, given: Given, table: Table) -> None:
        self._source, self._table = given.tables[table.name], table
        tables = given.tables | {table.name: Held(self._rows_with_new_labels())}
        self._assembly = Assembly(schema, replace(given, tables=tables))
        self._habits: Habits = {}
        self.base = self._assembly.dataset

    def __iter__(self) -> Iterator[Dataset]:
        convert = partial(self._assembly.with_batch, self._table)
        return converted_batches(self._source, self._table, convert, self._habits)

    def _rows_with_new_labels(self) -> Grid:
        """They give the found dimensions their labels. The other columns are left empty."""
        found = [
            c for c in self._table.columns if c.type.dimension and c.type.dimension.kind == "found"
        ]
        seen: dict[int, pl.Series] = {}
        kept: list[Grid] = []
        for grid in self._source.batches(self._table):
            first = kept[0] if kept else grid
            own = aligned(grid, first)
            is_new = np.arange(len(grid.rows)) < (not kept)
            positions = [p for column in found for p, _ in first.header.found[column.name]]
            for position in positions:
                is_new |= _first_sightings(grid.columns[own[position]], seen, position)
            kept.append(_only(grid.take(np.flatnonzero(is_new)), [own[p] for p in positions]))
            if not found:
                break
        return stacked(kept)


def _first_sightings(cells: pl.Series, seen: dict[int, pl.Series], position: int) -> np.ndarray:
    if cells.dtype.is_nested():
        return np.ones(len(cells), bool)
    firsts = cells.arg_unique()
    labels, known = (
        cells.gather(firsts).cast(pl.String),
        seen.get(position, pl.Series(dtype=pl.String)),
    )
    is_new = mask(~labels.is_in(known.implode()))
    seen[position] = pl.concat([known, _detached(labels.filter(is_new))])
    found = np.zeros(len(cells), bool)
    found[firsts.to_numpy()[is_new]] = True
    return found


def _only(grid: Grid, positions: list[int]) -> Grid:
    columns = {
        position: _detached(cells)
        if position in positions or cells.dtype.is_nested()
        else cells.clear(len(cells))
        for position, cells in grid.columns.items()
    }
    return replace(grid, columns=columns)


def _detached(cells: pl.Series) -> pl.Series:
    """Strings picked from a batch would keep all of its text alive."""
    return cells + "" if cells.dtype == pl.String else cells
