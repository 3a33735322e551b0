"""Table columns and data values in one form: cells, laid out along dimensions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from ppl.data import frames
from ppl.data.cells import Cells, mask
from ppl.data.dataset import Names, Place
from ppl.data.grid import Grid
from ppl.data.numerals import Notation
from ppl.data.problems import Code, counted, quoted, refusal
from ppl.data.sources import Entry
from ppl.diagnostics import Span
from ppl.ir.schema import CellType, Column, DataValue, Dimension, Table, column_key


@dataclass(frozen=True)
class Axis:
    """`labels` name the elements as given. Without them, elements are in the dimension's order."""

    dimension: Dimension
    length: int
    labels: Cells | None = None


@dataclass(frozen=True, eq=False)
class Field:
    """`parts` is all the cells, row by row, or else one run for each column of a group."""

    key: str
    type: CellType
    span: Span
    parts: list[Cells]
    axes: list[Axis]
    place: Place
    source: str
    table: str | None = None
    notation: Notation = field(default_factory=Notation)


def table_fields(table: Table, grid: Grid, habits: dict[str, set[str]]) -> list[Field]:
    """The batches of a table share their `habits`, which start empty."""
    keyed = any(column.type.kind == "key" for column in table.columns)
    rows = Axis(Dimension(table.name, "table", table.span, keyed=keyed), len(grid.rows))
    numeric = [
        grid.columns[position]
        for column in table.columns
        if column.type.kind in ("real", "int")
        for position, _ in grid.header.found[column.name]
        if grid.columns[position].dtype == pl.String
    ]
    notation = Notation(grid.separator, numeric, grid.commas_in_cells, habits)
    fields = []
    for column in table.columns:
        parts, axes, place = _lay_out_column(column, grid)
        key = column_key(table.name, column.name)
        axes = [rows, *axes]
        fields.append(
            Field(
                key, column.type, column.span, parts, axes, place, grid.source, table.name, notation
            )
        )
    return fields


def _lay_out_column(column: Column, grid: Grid) -> tuple[list[Cells], list[Axis], Place]:
    def cells(values: pl.Series, place: Place) -> Cells:
        return _flat(
            Cells(values, column.name, column.span, place.at_flat, grid.typed), column.type
        )

    found = grid.header.found[column.name]
    names = [grid.header.names[position] for position, _ in found]
    first, label = grid.columns[found[0][0]], found[0][1]
    place = grid.place(names[0])
    if column.group is None:
        return [cells(first, place)], [], place
    if label is None:
        values, width = _unpack_rows(Cells(first, column.name, column.span, place.at_flat))
        place = grid.place(names[0], "[", range(width), "]")
        return [cells(values, place)], [Axis(column.group, width)], place
    parts = [
        replace(cells(grid.columns[i], grid.place(grid.header.names[i])), member=f"[{label}]")
        for i, label in found
    ]
    heads = Place((f"{grid.source}, column ", names))
    labels = Cells(
        pl.Series([label for _, label in found]), column.name, column.span, heads.at_flat
    )
    return parts, [Axis(column.group, len(parts), labels)], grid.place(names)


def _flat(cells: Cells, type: CellType) -> Cells:
    if isinstance(cells.values.dtype, pl.List) and type.kind != "list":
        message = f"`{cells.name}` has arrays where its declaration has single values"
        place = cells.locate(0) if len(cells.values) else None
        raise refusal(Code.WRONG_SHAPE, message, place, span=cells.span)
    return cells


def _unpack_rows(rows: Cells) -> tuple[pl.Series, int]:
    if not len(rows.values):
        return pl.Series(dtype=pl.String), 0
    if not isinstance(rows.values.dtype, pl.List):
        message = f"`{rows.name}` is a group of columns, but there is one value here"
        hint = f'name the columns with a pattern, as in `from "{rows.name}_*"`'
        raise refusal(Code.WRONG_SHAPE, message, rows.locate(0), hint, rows.span)
    lengths = rows.values.list.len().fill_null(0)
    if (uneven := np.flatnonzero(mask(lengths != lengths[0]))).size:
        row = int(uneven[0])
        message = f"this row has {counted(lengths[row], 'value')}, but the first has {lengths[0]}"
        raise refusal(Code.WRONG_SHAPE, message, rows.locate(row), span=rows.span)
    flat = rows.values.filter(lengths > 0).explode()
    return frames.to_series(flat, rows.locate(0)), lengths[0]


def value_field(declared: DataValue, entry: Entry) -> Field:
    """Each level of an array is a list, or an object whose keys are labels."""
    parts: list[str | Names] = [entry.place]
    axes: list[Axis] = []
    items: Any = [entry.value]
    whole = entry.value
    regular = type(whole) is np.ndarray and whole.ndim == len(declared.dimensions)
    for depth, dimension in enumerate(declared.dimensions):
        names: list[str] | range
        if regular and isinstance(whole, np.ndarray):
            names, items = range(whole.shape[depth]), whole.ravel()
        else:
            names, items = _open_level(declared, items, Place(tuple(parts)))
        labels = None
        if isinstance(names, list):
            keys = Place((f"{entry.place}, key ", names))
            labels = Cells(
                pl.Series(names, dtype=pl.String), declared.name, declared.span, keys.at_flat
            )
        axes.append(Axis(dimension, len(names), labels))
        parts += ["[", names, "]"]
    place = Place(tuple(parts))
    if isinstance(items, list):
        items = [item[()] if isinstance(item, np.ndarray) else item for item in items]
    cells = Cells(frames.to_series(items, entry.place), declared.name, declared.span, place.at_flat)
    cells = _flat(cells, declared.type)
    return Field(declared.name, declared.type, declared.span, [cells], axes, place, entry.place)


def _open_level(
    declared: DataValue, items: list[Any], place: Place
) -> tuple[list[str] | range, list[Any]]:
    opened: list[Any] = []
    keys: list[Any] | range = range(0)
    for i, item in enumerate(map(_with_labels, items)):
        if not isinstance(item, Mapping) and not frames.is_sequence(item):
            over = ", ".join(dimension.name for dimension in declared.dimensions)
            message = f"`{declared.name}` is an array over {over}, but here is {quoted(item)}"
            hint = "give nested lists, or objects keyed by label, in JSON or from Python"
            raise refusal(Code.WRONG_SHAPE, message, place.at_flat(i), hint, declared.span)
        own = list(item) if isinstance(item, Mapping) else range(len(item))
        keys = own if i == 0 else keys
        if own != keys and (type(own) is not type(keys) or set(own) != set(keys)):
            message = f"the rows of `{declared.name}` differ in their length or their labels"
            raise refusal(Code.WRONG_SHAPE, message, place.at_flat(i), span=declared.span)
        opened.extend((item[key] for key in keys) if isinstance(item, Mapping) else item)
    if isinstance(keys, range):
        return keys, opened
    return [frames.spelled(key) or "" for key in keys], opened


def _with_labels(item: Any) -> Any:
    """Frames and pandas series keep their labels, so that their order cannot mislead."""
    if isinstance(item, pl.DataFrame):
        return item.to_dicts()
    if frames.is_pandas(item, "DataFrame"):
        rows = [row for _, row in item.iterrows()]
    elif frames.is_pandas(item, "Series"):
        rows = item.astype(object).to_numpy(na_value=None).tolist()
    else:
        return item
    labels = item.index.tolist()
    if labels == list(range(len(labels))):
        return rows
    if not item.index.is_unique:
        raise refusal(Code.REPEATED_KEY, "the index of a pandas object repeats a label")
    return dict(zip(labels, rows, strict=True))


def with_axis_labels(field: Field, listed: Mapping[str, Cells]) -> Field:
    """Gives plain arrays the labels that the data lists under their dimension's name."""
    axes = []
    for axis in field.axes:
        labels = listed.get(axis.dimension.name)
        if labels and not axis.labels:
            if len(labels.values) != axis.length:
                message = (
                    f"`{field.key}` has {counted(axis.length, 'element')} along "
                    f"{axis.dimension.name}, but the data lists "
                    f"{counted(len(labels.values), 'label')}"
                )
                raise refusal(Code.WRONG_SHAPE, message, field.source, span=field.span)
            axis = replace(axis, labels=labels)
        axes.append(axis)
    return replace(field, axes=axes)
