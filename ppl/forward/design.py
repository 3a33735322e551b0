"""Reading data in which what is to be drawn may be left out: columns, values or whole tables."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np
import polars as pl

from ppl.data.assembly import assemble_given
from ppl.data.dataset import Dataset, Place
from ppl.data.frames import from_frame
from ppl.data.grid import TableSource
from ppl.data.sources import Given, assign
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.forward.redrawing import declaration
from ppl.forward.tables import header
from ppl.ir.schema import CellType, Column, Schema, Table, column_key, missing_key

DEFAULT_ROWS, MOST_ROWS = 100, 10**8
_COUNTER = "#row"

Rows = Mapping[str, int] | int | None


def load_design(
    schema: Schema, drawn: Collection[str], data: object, scalars: Mapping[str, object], rows: Rows
) -> Dataset:
    """The cells of the `drawn` inputs are empty where they are not given. A table that is not given
    gets its number of `rows`, if none of its other columns has to be made up."""
    given = find_sources(schema, drawn, data, scalars, [*schema.tables, *drawn])
    absent = [name for name in schema.tables if name not in given.tables]
    for name, count in (
        dict.fromkeys(absent, DEFAULT_ROWS) | row_counts(schema, rows, given)
    ).items():
        given.tables[name] = blank_rows(schema.tables[name], drawn, range(count))
    return read_sources(schema, drawn, given)


def find_sources(
    schema: Schema,
    drawn: Collection[str],
    data: object,
    scalars: Mapping[str, object],
    optional: Collection[str],
) -> Given:
    """Of several tables, a source is the one whose columns it has, if need be without the drawn."""
    try:
        return assign(schema, data, scalars, optional)
    except PplError as error:
        tables = {name: _without(table, drawn) for name, table in schema.tables.items()}
        try:
            return assign(replace(schema, tables=tables), data, scalars, optional)
        except PplError:
            raise error from None


def _without(table: Table, keys: Collection[str]) -> Table:
    """A list's length and a row's place in the order are never drawn."""
    columns = (
        column
        for column in table.columns
        if column_key(table.name, column.name) not in keys
        or column.type.kind == "list"
        or column.name in (table.by, table.order)
    )
    return replace(table, columns=tuple(columns))


def row_counts(schema: Schema, rows: Rows, given: Given) -> dict[str, int]:
    """A bare number is for each table that is not given."""
    absent = [name for name in schema.tables if name not in given.tables]
    if rows is None:
        return {}
    counts = dict(rows) if isinstance(rows, Mapping) else dict.fromkeys(absent, rows)
    if not counts and not isinstance(rows, Mapping):
        raise PplError(
            Diagnostic("E0740", "a number of rows is given, but no table lacks its data")
        )
    for name, count in counts.items():
        if name not in schema.tables:
            hint = did_you_mean(str(name), schema.tables)
            raise PplError(Diagnostic("E0740", f"the model has no table `{name}`", hint=hint))
        if name not in absent:
            message = f"`{name}` is given both its data and a number of rows"
            raise PplError(Diagnostic("E0740", message, hint="leave out one of them"))
        if not isinstance(count, Integral) or not 1 <= int(count) <= MOST_ROWS:
            message = f"the rows of `{name}` must number from 1 to {MOST_ROWS:,}, not {count!r:.30}"
            raise PplError(Diagnostic("E0740", message))
    return counts


def blank_rows(table: Table, drawn: Collection[str], numbers: range) -> TableSource:
    """The `numbers` serve as keys, and as the order: for dates, they count days."""
    counter = pl.int_range(numbers.start, numbers.stop, numbers.step, eager=True)
    columns = {_COUNTER: counter}
    for column in _without(table, drawn).columns:
        kind = column.type.kind
        if kind != "key" and not (column.name == table.order and kind in ("int", "real", "date")):
            message = f"pplc cannot make up rows of `{table.name}`: nothing draws `{column.name}`"
            hint = "give the table, with or without the columns that the model draws"
            raise PplError(Diagnostic("E0520", message, column.span, hint))
        columns[header(column)] = counter.cast(pl.Date) if kind == "date" else counter
    return from_frame(f"the made-up rows of {table.name}", pl.DataFrame(columns))


def read_sources(schema: Schema, drawn: Collection[str], given: Given) -> Dataset:
    tables = {name: _as_given(t, drawn, given.tables[name]) for name, t in schema.tables.items()}
    values = {
        name: value
        for name, value in schema.values.items()
        if name in given.values or value.default is not None or name not in drawn
    }
    dataset = assemble_given(replace(schema, tables=tables, values=values), given)
    arrays = dataset.arrays
    for table in tables:
        arrays.pop(column_key(table, _COUNTER), None)
        dataset.cell_places.pop(column_key(table, _COUNTER), None)
    for key in (key for key in drawn if key not in arrays):
        if key in schema.values or key.partition(".")[0] in tables:
            type, dimensions = declaration(schema, key)
            labels = [dataset.labels[dimension.name] for dimension in dimensions if dimension]
            shape = tuple(map(len, labels))
            arrays[key] = (
                np.full(shape, np.nan) if type.kind == "real" else np.zeros(shape, np.int64)
            )
            arrays[missing_key(key)] = np.ones(shape, np.int64)
            parts = (part for names in labels for part in ("[", names, "]"))
            dataset.cell_places[key] = Place((key, *parts))
    return dataset


def _as_given(table: Table, drawn: Collection[str], source: TableSource) -> Table:
    """Without the drawn columns that the source lacks."""
    found = source.header(table)
    absent = [column_key(table.name, name) for name, places in found.found.items() if not places]
    lean = _without(table, set(absent).intersection(drawn))
    if _COUNTER in found.names:
        return replace(lean, columns=(*lean.columns, Column(_COUNTER, CellType("int"), table.span)))
    return lean if lean.columns else table
