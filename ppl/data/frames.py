"""Sources whose columns already have types: frames, Parquet, and arrays from JSON or Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from ppl.data.grid import Grid, batch_rows
from ppl.data.headers import Header, match_header
from ppl.data.problems import Code, counted, quoted, refusal
from ppl.ir.schema import Table

_NOTHING = type(None)
_NATIVE_TYPES = (
    ({str}, pl.String),
    ({bool}, pl.Boolean),
    ({int}, pl.Int64),
    ({int, float}, pl.Float64),
)


@dataclass
class Columns:
    """`fetch` gives the column at a position, so that undeclared ones are never converted."""

    name: str
    names: Sequence[str]
    fetch: Callable[[int], object]
    kind: Literal["frame", "arrays"] = "frame"
    title: str | None = None

    def header(self, table: Table) -> Header:
        return match_header(table, self.names)

    def size(self, table: Table) -> int:
        return 0  # it is in memory already

    def batches(self, table: Table) -> Iterator[Grid]:
        grid = self.read(table)
        step = batch_rows(grid.header)
        for start in range(0, max(len(grid.rows), 1), step):
            yield grid.take(slice(start, start + step))

    def read(self, table: Table) -> Grid:
        header = self.header(table)
        header.check(self.name)
        columns = {i: to_series(self.fetch(i), self._place(i)) for i in header.positions}
        first = min(columns, default=0)
        height = len(columns[first]) if columns else 0
        for i, column in columns.items():
            if len(column) != height:
                message = (
                    f"{quoted(self.names[i])} has {counted(len(column), 'value')}, "
                    f"but {quoted(self.names[first])} has {height:,}"
                )
                hint = f"the columns of `{table.name}` must be of one length"
                raise refusal(Code.WRONG_SHAPE, message, self._place(i), hint, table.span)
        return Grid(self.name, self.kind, header, columns, range(height))

    def _place(self, position: int) -> str:
        return f"{self.name}, column {self.names[position]}"


def is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or is_pandas(value, "DataFrame")


def is_sequence(value: object) -> bool:
    if isinstance(value, list | tuple | range | pl.Series):
        return True
    return hasattr(value, "__array__") and bool(getattr(value, "shape", ()))


def is_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, Mapping) for v in value)


def from_frame(name: str, frame: Any) -> Columns:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return Columns(name, frame.columns, frame.to_series)
    width = frame.shape[1]
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    return Columns(
        name,
        [str(column) for column in (*frame.columns, *levels)],
        lambda i: (
            frame.iloc[:, i] if i < width else frame.index.get_level_values(levels[i - width])
        ),
    )


def from_arrays(name: str, arrays: Mapping[Any, object]) -> Columns:
    return Columns(name, [str(key) for key in arrays], list(arrays.values()).__getitem__, "arrays")


def from_records(name: str, records: Sequence[Mapping[Any, object]]) -> Columns:
    keys = list(dict.fromkeys(key for record in records for key in record))
    return Columns(name, [str(key) for key in keys], lambda i: [r.get(keys[i]) for r in records])


def to_series(column: Any, place: str) -> pl.Series:
    """Text, numbers, truth values, dates, or lists of these. Missing values become null."""
    if not is_sequence(column):
        message = f"expected an array of values, but found {quoted(column)}"
        raise refusal(Code.WRONG_SHAPE, message, place)
    if isinstance(column, pl.Series):
        return _simplified(column, place)
    if is_pandas(column, "Series") or is_pandas(column, "Index"):
        if not isinstance(column.dtype, np.dtype) or column.dtype == object:
            return _from_objects(column.astype(object).to_numpy(na_value=None).tolist(), place)
    elif isinstance(column, np.ma.MaskedArray):
        return _from_objects(column.tolist(), place)
    if isinstance(column, list | tuple | range):
        return _from_objects(list(column), place)
    array = np.asarray(column)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")
    elif array.dtype.kind not in "biuf" or array.ndim > 2 or not array.size:
        plain = array.astype(str) if array.dtype.kind in "mS" else array
        return _from_objects(plain.tolist(), place)
    elif array.dtype.itemsize > 8 or not array.dtype.isnative:
        array = array.astype(np.float64)
    return _simplified(pl.Series(array), place)


def _simplified(column: pl.Series, place: str) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Array):
        return column.arr.to_list()
    if dtype.is_float():
        return column.fill_nan(None)
    if dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.List):
        return column
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    return _from_objects(column.to_list(), place)


def _from_objects(values: list[Any], place: str) -> pl.Series:
    types = set(map(type, values)) - {_NOTHING}
    for allowed, dtype in _NATIVE_TYPES:
        if types <= allowed:
            try:
                return _simplified(pl.Series(values, dtype=dtype), place)
            except (OverflowError, TypeError, UnicodeError):
                break
    if any(map(is_sequence, values)):
        return _from_lists(values, place)
    return pl.Series([spelled(value) for value in values], dtype=pl.String)


def _from_lists(values: list[Any], place: str) -> pl.Series:
    rows = [() if value is None else value for value in values]
    for i, row in enumerate(rows):
        if not is_sequence(row):
            message = f"{quoted(row)} stands among arrays, at index {i}"
            raise refusal(Code.WRONG_SHAPE, message, place)
    items = [item for row in rows for item in row]
    if any(map(is_sequence, items)):
        raise refusal(Code.WRONG_SHAPE, "the arrays are nested too deeply", place)
    lengths = np.array([len(row) for row in rows])
    owners = np.repeat(np.arange(len(rows)), lengths)
    flat = pl.DataFrame({"owner": owners, "item": _from_objects(items, place)})
    filled = flat.group_by("owner", maintain_order=True).agg("item")["item"]
    return filled.gather(pl.Series(np.cumsum(lengths > 0) - 1).set(pl.Series(lengths == 0), None))


def spelled(value: object) -> str | None:
    """Values of mixed types are spelled out, and then read like a file's."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else repr(float(value)).removesuffix(".0")
    return None if value is None else str(value).encode(errors="replace").decode()
