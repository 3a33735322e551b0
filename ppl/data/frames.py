"""Sources whose columns already have types: frames, Parquet, and arrays from JSON or Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import polars as pl

from ppl.data.grid import Grid, batch_rows
from ppl.data.headers import Header, match_header
from ppl.data.problems import Code, counted, quoted, refusal
from ppl.data.strays import refuse_stray_rows, sounds_like_summary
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
    """`fetch` gives the column at a position, so that undeclared ones are never converted.
    `captions` are the positions of those in which a totals row may say what it is."""

    name: str
    names: Sequence[str]
    fetch: Callable[[int], object]
    kind: Literal["frame", "arrays"] = "frame"
    title: str | None = None
    captions: Sequence[int] = ()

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
        grid = self.unchecked(table)
        refuse_stray_rows(grid, lambda: [grid])
        return grid

    def unchecked(self, table: Table) -> Grid:
        header = self.header(table)
        header.check(self.name)
        given = {i: self.fetch(i) for i in sorted({*header.positions, *self.captions})}
        self._refuse_shuffled(given)
        columns = {i: to_series(column, self._place(i)) for i, column in given.items()}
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

    def _refuse_shuffled(self, given: Mapping[int, Any]) -> None:
        """pandas would pair such series by their indexes, and NumPy by position."""
        indexes = [(i, own.index) for i, own in given.items() if is_pandas(own, "Series")]
        for (earlier, one), (i, other) in pairwise(indexes):
            if not one.equals(other) and len(one) == len(other) and one.isin(other).all():
                message = (
                    f"its index is in another order than that of {quoted(self.names[earlier])}"
                )
                hint = "pair them by index with `pd.DataFrame(...)`, or by position with `.values`"
                raise refusal(Code.NO_ORDER, message, self._place(i), hint)

    def _place(self, position: int) -> str:
        return f"{self.name}, column {self.names[position]}"


def is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def is_frame(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.names is not None
    is_arrow = hasattr(type(value), "__arrow_c_stream__") and hasattr(type(value), "columns")
    return is_arrow or isinstance(value, pl.LazyFrame) or is_pandas(value, "DataFrame")


def is_sequence(value: object) -> bool:
    if isinstance(value, list | tuple | range | pl.Series):
        return True
    return hasattr(value, "__array__") and bool(getattr(value, "shape", ()))


def is_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, Mapping) for v in value)


def from_frame(name: str, frame: Any) -> Columns:
    if is_pandas(frame, "DataFrame"):
        return _from_pandas(name, frame)
    if isinstance(frame, np.ndarray):
        return from_arrays(name, {field: frame[field] for field in frame.dtype.names or ()})
    try:
        frame = frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    except (pl.exceptions.PolarsError, OSError) as error:
        message = "the frame cannot be computed: " + str(error).partition("\n")[0]
        raise refusal(Code.UNREADABLE, message, name) from None
    captions = [0] * (frame.height > 0 and sounds_like_summary(frame[-1, 0]))
    return Columns(name, frame.columns, frame.to_series, captions=captions)


def _from_pandas(name: str, frame: Any) -> Columns:
    """The levels of its index are columns too. Levels of column names are joined by `_`."""
    width = frame.shape[1]
    parts = (column if isinstance(column, tuple) else (column,) for column in frame.columns)
    names = ["_".join(filter(None, map(str, own))) for own in parts]
    names += [str(level) if level and level not in names else "" for level in frame.index.names]

    def fetch(i: int) -> Any:
        return frame.iloc[:, i] if i < width else frame.index.get_level_values(i - width)

    ends = {0, width} if len(frame) else ()
    captions = [i for i in ends if sounds_like_summary(fetch(i).array[-1])]
    return Columns(name, names, fetch, captions=captions)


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
        plain = array.astype(str) if array.dtype.kind == "m" else array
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
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else repr(float(value)).removesuffix(".0")
    return None if value is None else str(value).encode(errors="replace").decode()
