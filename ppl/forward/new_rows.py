"""The fitted data with new rows added, as if both had been read together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ppl.data.assembly import assemble_given
from ppl.data.dataset import Dataset, Integers, Stacked
from ppl.data.frames import Columns, from_frame
from ppl.data.grid import Grid
from ppl.data.ordering import inverse
from ppl.data.sources import Entry, Given
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward import design
from ppl.forward.tables import given_order, header, plain_value, table_frame
from ppl.ir.schema import CellType, Column, Dimension, Schema, Table, column_key

_UNSHARED_LABEL = "W0421"


@dataclass(frozen=True)
class Extension:
    """For each dimension that has grown, `moved` says where each fitted element now is, and `added`
    where the new ones are, in the order given. `frames` has the new rows."""

    dataset: Dataset
    moved: dict[str, Integers]
    added: dict[str, Integers]
    frames: dict[str, pl.DataFrame]

    def origins(self, dimension: Dimension | None, size: int, fitted_size: int) -> Integers:
        """For each position on an axis, the one it had in the fit, or -1 if it is new."""
        found = np.full(size, -1)
        moved = self.moved.get(dimension.name) if dimension else None
        if moved is None or len(moved) != fitted_size or moved.max(initial=-1) >= size:
            moved = np.arange(min(size, fitted_size))
        found[moved] = np.arange(len(moved))
        return found


@dataclass
class _Joined(Columns):
    """Its messages name each row by the place that it came from."""

    stack: Stacked | None = None

    def read(self, table: Table) -> Grid:
        return replace(super().read(table), stack=self.stack)


def extended(
    schema: Schema, fitted: Dataset, drawn: Collection[str], new: object, rows: design.Rows
) -> Extension:
    """The `drawn` columns may be absent from the new rows, and so may whole tables."""
    given = design.find_sources(schema, drawn, new, {}, [*schema.tables, *schema.values])
    for name, entry in given.values.items():
        message = f"`{name}` keeps its fitted value, so it cannot be given with new rows"
        hint = "to change it, fit the model again"
        raise PplError(Diagnostic("E0741", message, hint=hint, place=entry.place))
    for name, count in design.row_counts(schema, rows, given).items():
        table = schema.tables[name]
        given.tables[name] = design.blank_rows(table, drawn, _continued(fitted, table, count))
    own = _by_themselves(schema, fitted, given)
    names = [name for name in own.tables if name in schema.tables]
    read = design.read_sources(own, drawn, given)
    frames = {name: table_frame(own, read, own.tables[name]) for name in names}

    joined = Given(paths=list(read.paths))
    for name, table in schema.tables.items():
        parts = [(fitted, table_frame(schema, fitted, table))]
        parts += [(read, frames[name])] if name in frames else []
        frame = _end_to_end(table, [frame for _, frame in parts])
        places = [replace(dataset.row_places[name], orders=()) for dataset, _ in parts]
        stack = Stacked.of(places, [len(frame) for _, frame in parts])
        joined.tables[name] = _Joined(name, frame.columns, frame.to_series, stack=stack)
    for name, value in schema.values.items():
        grown = [d.name for d in value.dimensions if _has_grown(d, fitted, read)]
        if grown:
            message = (
                f"the new rows add to {grown[0]}, and `{name}` has no values for what they add"
            )
            hint = f"keep `{name}` in a column of a table"
            raise PplError(Diagnostic("E0741", message, value.span, hint))
        joined.values[name] = Entry(plain_value(fitted, value), f"the fitted {name}")
    warnings = tuple(warning for warning in read.warnings if warning.code != _UNSHARED_LABEL)
    dataset = replace(assemble_given(schema, joined), warnings=warnings)

    moved, added = {}, {}
    for name, dimension in schema.dimensions.items():
        before, after = fitted.labels[name], dataset.labels[name]
        if len(after) > len(before) and dimension.kind == "table":
            now = inverse(given_order(dataset, dimension))
            moved[name], added[name] = now[given_order(fitted, dimension)], now[len(before) :]
        elif len(after) > len(before):
            places_now = {label: place for place, label in enumerate(after)}
            moved[name] = np.array([places_now[label] for label in before], np.int64)
            added[name] = np.setdiff1d(np.arange(len(after)), moved[name])
    return Extension(dataset, moved, added, frames)


def _has_grown(dimension: Dimension, fitted: Dataset, read: Dataset) -> bool:
    known = 0 if dimension.kind == "table" else len(fitted.labels[dimension.name])
    return len(read.labels.get(dimension.name, ())) > known


def _continued(fitted: Dataset, table: Table, count: int) -> range:
    """Numbers for rows that follow the last one, at the pace of the fitted rows."""
    labels = fitted.labels[table.name]
    keys = pl.Series(labels).cast(pl.Float64, strict=False).to_numpy()
    column = next((column for column in table.columns if column.name == table.order), None)
    if column is None or not labels:
        start = int(keys[np.isfinite(keys)].max(initial=-1)) + 1
        return range(start, start + count)
    times = (
        keys if column.type.kind == "key" else fitted.arrays[column_key(table.name, column.name)]
    )
    steps = np.diff(times) if len(times) > 1 else np.ones(1)
    step = steps.min()
    if table.by or not step >= 1 or (times % 1).any() or (steps % step).any():
        message = f"pplc cannot tell how `{column.name}` goes on after the fitted rows"
        raise PplError(Diagnostic("E0520", message, column.span, "give the new rows"))
    return range(int(times[-1] + step), int(times[-1] + step * (count + 1)), int(step))


def _by_themselves(schema: Schema, fitted: Dataset, given: Given) -> Schema:
    """Declarations under which the new rows can be read without the fitted ones. Links stay as
    they are spelled. A table of its fitted labels is added to `given` for each open dimension."""
    tables = [schema.tables[name] for name in given.tables]
    groups = {column.group for table in tables for column in table.columns}
    own = Schema(dimensions={table.name: schema.dimensions[table.name] for table in tables})

    def standing_for(dimension: Dimension) -> Dimension:
        name, labels = dimension.name, fitted.labels[dimension.name]
        name = f"{name} " if dimension.kind == "table" else name
        if dimension.positional:
            other = Dimension(name, "sized", dimension.span, size=len(labels))
        elif dimension.kind == "declared" or dimension in groups:
            other = Dimension(name, "declared", dimension.span, tuple(map(str, labels)))
        else:
            other = Dimension(name, "found", dimension.span)
            column = Column("label", CellType("label", other), dimension.span)
            own.tables[f"#{name}"] = Table(f"#{name}", (column,), dimension.span)
            frame = pl.DataFrame({"label": labels}, {"label": pl.String})
            given.tables[f"#{name}"] = from_frame(f"the fitted labels of {name}", frame)
        return own.dimensions.setdefault(name, other)

    def relaxed(column: Column) -> Column:
        type, target = column.type, column.type.dimension
        if target and type.kind == "label" and target.kind == "table" and target.positional:
            type = CellType("int")
        elif target and type.kind != "key":
            type = CellType(type.kind, standing_for(target))
        return replace(column, type=type, group=column.group and standing_for(column.group))

    for table in tables:
        own.tables[table.name] = replace(table, columns=tuple(map(relaxed, table.columns)))
    for name, table in own.tables.items():
        own.dimensions.setdefault(name, Dimension(name, "table", table.span))
    return own


def _end_to_end(table: Table, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Where times of day order the rows, new rows follow the fitted ones of the same day."""
    first, *rest = frames
    order = next((header(column) for column in table.columns if column.name == table.order), "")
    if any(isinstance(frame.schema.get(order), pl.Datetime) for frame in frames):
        later = pl.col(order).cast(pl.Datetime("us")) + pl.duration(hours=12)
        rest = [frame.with_columns(later) for frame in rest]
    return pl.concat([first, *rest], how="diagonal_relaxed")
