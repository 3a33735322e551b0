"""A dataset as frames and values again, such that reading them gives the same dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ppl.data.dataset import Array, Dataset, Integers, Mask
from ppl.data.ordering import inverse
from ppl.forward.redrawing import empty_cells
from ppl.ir.schema import (
    CellType,
    Column,
    DataValue,
    Dimension,
    Schema,
    Table,
    column_key,
    first_key,
    starts_key,
)

_MICROSECONDS_A_DAY = 86_400 * 10**6


def given_order(dataset: Dataset, dimension: Dimension) -> Integers:
    """The position that each element had as given. Only a table's rows are ever moved."""
    place = dataset.row_places.get(dimension.name)
    order = place.orders[0] if place and place.orders else None
    return np.arange(len(dataset.labels[dimension.name])) if order is None else order


def header(column: Column, label: object = None) -> str:
    return (
        (column.source or column.name).replace("*", str(label))
        if column.group
        else column.source or column.name
    )


def table_frame(schema: Schema, dataset: Dataset, table: Table) -> pl.DataFrame:
    """With the declared headers, and the rows in the order in which they were given."""
    columns: dict[str, pl.Series] = {}
    for column in table.columns:
        for name, series in _columns(dataset, table, column):
            columns.setdefault(name, series)
    rows = inverse(given_order(dataset, schema.dimensions[table.name]))
    return pl.DataFrame(columns)[rows]


def _columns(dataset: Dataset, table: Table, column: Column) -> list[tuple[str, pl.Series]]:
    key = column_key(table.name, column.name)
    values, empty = dataset.arrays[key], empty_cells(dataset, key)
    if column.group:
        members = zip(_names(dataset, column.group), values.T, empty.T, strict=True)
        return [(header(column, name), _series(dataset, column.type, *m)) for name, *m in members]
    if column.type.kind == "key":
        series = pl.Series(dataset.labels[table.name], dtype=pl.String)
    elif column.type.kind == "list":
        words = _series(dataset, column.type, values, empty).cast(pl.String)
        starts = dataset.arrays[starts_key(key)]
        rows = pl.DataFrame({"start": starts[:-1], "count": np.diff(starts)})
        owners = pl.DataFrame(
            {"row": np.repeat(np.arange(len(rows)), rows["count"]), "word": words}
        )
        lists = (
            rows.with_row_index("row")
            .cast({"row": pl.Int64})
            .join(owners.group_by("row").agg("word"), on="row", how="left", maintain_order="left")
        )
        series = lists["word"].fill_null([])
    elif column.type.kind == "date" and column.name == table.order:
        series = _ordered_days(dataset, table, values)
    else:
        series = _series(dataset, column.type, values, empty)
    return [(header(column), series)]


def _ordered_days(dataset: Dataset, table: Table, days: Array) -> pl.Series:
    """The model sees only days. Rows that times of day had ordered get morning times instead."""
    repeats = np.diff(days, prepend=days[:1] - 1) == 0
    if table.by:
        repeats &= dataset.arrays[first_key(table.name)] == 0
    if not repeats.any():
        return pl.Series(days).cast(pl.Date)
    rows = np.arange(len(days))
    ticks = rows - np.maximum.accumulate(np.where(repeats, 0, rows))
    step = min(10**6, _MICROSECONDS_A_DAY // 2 // (int(ticks.max()) + 1))
    return pl.Series(days * _MICROSECONDS_A_DAY + ticks * step).cast(pl.Datetime("us"))


def _names(dataset: Dataset, dimension: Dimension) -> Sequence[str] | list[int]:
    """What the data calls each element."""
    if dimension.positional:
        return list(map(int, given_order(dataset, dimension)))
    return list(map(str, dataset.labels[dimension.name]))


def _series(dataset: Dataset, type: CellType, values: Array, empty: Mask) -> pl.Series:
    if type.dimension and type.dimension.positional:
        series = pl.Series(given_order(dataset, type.dimension)[values])
    elif type.dimension:
        series = pl.Series(dataset.labels[type.dimension.name], dtype=pl.String).gather(values)
    else:
        kinds = {"real": pl.Float64, "int": pl.Int64, "bool": pl.Boolean, "date": pl.Date}
        series = pl.Series(values).cast(kinds[type.kind])
    return series.scatter(np.flatnonzero(empty), None) if empty.any() else series


def plain_value(dataset: Dataset, value: DataValue) -> Any:
    """A scalar, or an array as JSON has it: lists for positions, and objects for labels."""
    array, empty = dataset.arrays[value.name], empty_cells(dataset, value.name)
    for axis, dimension in enumerate(value.dimensions):
        order = inverse(given_order(dataset, dimension))
        array, empty = array.take(order, axis), empty.take(order, axis)
    series = _series(dataset, value.type, array.ravel(), empty.ravel())
    cells = iter((series.cast(pl.String) if value.type.kind == "date" else series).to_list())
    names = [
        [own[k] for k in inverse(given_order(dataset, d))]
        for d in value.dimensions
        for own in [_names(dataset, d)]
    ]

    def nested(depth: int) -> Any:
        if depth == len(names):
            return next(cells)
        items = {name: nested(depth + 1) for name in names[depth]}
        return list(items.values()) if value.dimensions[depth].positional else items

    return nested(0)


def as_data(schema: Schema, dataset: Dataset) -> dict[str, Any]:
    """What `Model.bind` takes."""
    frames = {name: table_frame(schema, dataset, table) for name, table in schema.tables.items()}
    return frames | {name: plain_value(dataset, value) for name, value in schema.values.items()}


def with_joined_lists(frame: pl.DataFrame) -> pl.DataFrame:
    """As a text file has them."""
    return frame.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
