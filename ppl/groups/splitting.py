"""A model's data, split by the values of one column."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl.data import dimensions
from ppl.data.cells import Cells
from ppl.data.dataset import Integers
from ppl.data.fields import table_fields
from ppl.data.grid import Grid, Held, TableSource
from ppl.data.habits import Habits, is_ambiguity, survey
from ppl.data.headers import folded
from ppl.data.labels import Labelled, read_labels
from ppl.data.numerals import read_reals
from ppl.data.parts import Parts, partition
from ppl.data.problems import Code, listed, quoted, refusal
from ppl.data.sources import Given
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir.schema import CellType, Column, Dimension, Schema, Table

_BY = "--by"


class Group(NamedTuple):
    """If its files are yet to be read, `split_by` is the column that they must agree in."""

    label: str
    given: Given
    split_by: str | None = None

    def data(self, schema: Schema) -> Given:
        if self.split_by is None:
            return self.given
        groups = Groups(schema, self.given, self.split_by, read=True)
        if strays := [label for label in groups.labels if label != self.label]:
            message = f"the folder is for {quoted(self.label)}, but has rows of {quoted(strays[0])}"
            raise refusal(Code.NOT_SPLIT, message, str(self.given.paths[0].parent))
        return next(iter(groups)).given if groups.labels else self.given


class _Sorted(NamedTuple):
    """A table's rows, group after group."""

    grid: Grid
    starts: list[int]


class Groups:
    """A table is split if it has the column, or links to one that is split. Groups share the rest.

    Where folders such as `store=7` have done the splitting, it reads no rows unless told to `read`.
    """

    def __init__(self, schema: Schema, given: Given, column: str, *, read: bool = False) -> None:
        self._schema, self._given, self._column = schema, given, column
        self.warnings: list[Diagnostic] = []
        self.labels: list[str] = []
        having = self._tables_with_column()
        _refuse_arrays_over(schema, having)
        self._folders = None if read or len(schema.tables) > 1 else self._by_folder(*having)
        if self._folders is not None:
            return
        self._grids = {
            name: _with_habits(table, given.tables[name].read(having.get(name, table)))
            for name, table in schema.tables.items()
        }
        self.warnings += [warning for grid in self._grids.values() for warning in grid.warnings]
        codes = self._codes({name: self._labelled(name, _BY) for name in having})
        self._follow_links(codes)
        self._sorted = {name: self._sort(name, own) for name, own in codes.items()}

    def __iter__(self) -> Iterator[Group]:
        for number, label in enumerate(self.labels):
            if self._folders is not None:
                paths, (name,) = self._folders[label], self._schema.tables
                tables: dict[str, TableSource] = {name: Parts(str(paths[0].parent), None, paths)}
                yield Group(label, replace(self._given, tables=tables, paths=paths), self._column)
                continue
            tables = {name: Held(replace(grid, warnings=())) for name, grid in self._grids.items()}
            for name, (grid, starts) in self._sorted.items():
                tables[name] = Held(grid.take(slice(starts[number], starts[number + 1])))
            yield Group(label, replace(self._given, tables=tables, paths=[]))

    def _tables_with_column(self) -> dict[str, Table]:
        """Each with a further column for it, since the model need not declare it."""
        found, names = {}, list[str]()
        for name, table in self._schema.tables.items():
            plain = {c.name: c.source or c.name for c in table.columns if not c.group}
            alike = (own for own in plain.values() if folded(own) == folded(self._column))
            source = plain.get(self._column) or next(alike, self._column)
            wider = replace(
                table, columns=(*table.columns, Column(_BY, CellType("label"), table.span, source))
            )
            header = self._given.tables[name].header(wider)
            names += filter(None, header.names)
            if header.found[_BY]:
                found[name] = wider
        if not found:
            known = f"the columns are {listed(names, len(names))}" if names else None
            message = f"no table has a column {quoted(self._column)} to make groups by"
            raise refusal(Code.NO_GROUPS, message, None, did_you_mean(self._column, names) or known)
        return found

    def _by_folder(self, name: str) -> dict[str, list[Path]] | None:
        source, column = self._given.tables[name], folded(self._column)
        paths = source.filled if isinstance(source, Parts) else []
        values = [{folded(k): v for k, v in partition(path).items()}.get(column) for path in paths]
        if not (values and all(values)):
            return None
        span = self._schema.tables[name].span
        cells = Cells(pl.Series(values), self._column, span, lambda i: str(paths[i].parent))
        folders: dict[str, list[Path]] = {}
        for path, code in zip(paths, self._codes({name: read_labels(cells)})[name], strict=True):
            folders.setdefault(self.labels[code], []).append(path)
        return folders

    def _labelled(self, table: str, column: str) -> Labelled:
        grid = self._grids[table]
        position = grid.header.found[column][0][0]
        name, span = grid.header.names[position], self._schema.tables[table].span
        # Among codes, `NA` gets a group of its own: that changes no other group's result.
        cells = Cells(grid.columns[position], name, span, grid.place(name).at_flat, typed=True)
        if cells.values.dtype.is_nested():
            raise refusal(
                Code.NOT_SPLIT, f"{quoted(name)} has several values in a row", grid.source
            )
        return read_labels(cells)

    def _codes(self, columns: dict[str, Labelled]) -> dict[str, Integers]:
        uses = [dimensions.Use(labelled, name) for name, labelled in columns.items()]
        dimension = Dimension(quoted(self._column), "found", uses[0].labelled.cells.span)
        elements = dimensions.found_elements(dimension, uses, self.warnings)
        assert elements.labels is not None
        self.labels = elements.labels.to_list()
        return {name: _placed(elements, labelled) for name, labelled in columns.items()}

    def _follow_links(self, codes: dict[str, Integers]) -> None:
        for name, column, target in _links(self._schema):
            if target.name not in codes:
                continue
            if not target.keyed:
                message = f"`{name}.{column}` has row numbers of `{target.name}`, which is split"
                raise refusal(Code.NOT_SPLIT, message, None, "link by a `key` column", target.span)
            if name not in codes:
                columns = self._schema.tables[target.name].columns
                key = next(own.name for own in columns if own.type.kind == "key")
                keys = dimensions.key_elements(target, self._labelled(target.name, key))
                codes[name] = codes[target.name][_placed(keys, self._labelled(name, column))]
                self._follow_links(codes)

    def _sort(self, name: str, codes: Integers) -> _Sorted:
        counts = np.bincount(codes, minlength=len(self.labels)).tolist()
        order = pl.DataFrame({"code": codes}).with_row_index().sort("code", maintain_order=True)
        grid = self._grids[name].take(order["index"].cast(pl.Int64).to_numpy())
        self._grids[name] = grid
        return _Sorted(grid, list(itertools.accumulate(counts, initial=0)))


def _placed(elements: dimensions.Elements, labelled: Labelled) -> Integers:
    positions = dimensions.label_positions(elements, labelled)
    hint = "fill the cell in, or delete the row"
    labelled.cells.refuse(Code.EMPTY_CELL, positions < 0, "leaves its row in no group", hint)
    return positions


def _links(schema: Schema) -> Iterator[tuple[str, str, Dimension]]:
    for table in schema.tables.values():
        for column in table.columns:
            target, is_one = column.type.dimension, column.type.kind == "label" and not column.group
            if target and target.kind == "table" and is_one:
                yield table.name, column.name, target


def _refuse_arrays_over(schema: Schema, tables: dict[str, Table]) -> None:
    for value in schema.values.values():
        for dimension in (d for d in value.dimensions if d.name in tables):
            message = (
                f"`{value.name}` is an array over `{dimension.name}`, and cannot be split with it"
            )
            raise refusal(Code.NOT_SPLIT, message, None, "make it a column", value.span)


def _with_habits(table: Table, grid: Grid) -> Grid:
    """The whole file settles the decimal mark and the order of day and month, as without groups."""
    habits: Habits = {}
    survey(table, [grid], habits)
    for field in table_fields(table, grid, habits):
        for cells in field.parts if field.type.kind in ("real", "int") else ():
            try:
                read_reals(cells, field.notation, whole=field.type.kind == "int")
            except PplError as error:
                if is_ambiguity(error):  # any other bad cell is reported by its own group
                    raise
    return replace(grid, habits=habits)
