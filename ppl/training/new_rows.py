"""New rows in place of those that a model was trained on, in terms of the labels that it knows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl.data.assembly import assemble_given
from ppl.data.dataset import Array, Dataset, Mask
from ppl.data.sources import Given, assign
from ppl.diagnostics import PplError
from ppl.ir.schema import (
    CellType,
    Column,
    Dimension,
    Schema,
    Table,
    column_key,
    missing_key,
    size_key,
    starts_key,
)


class Unseen(NamedTuple):
    """How many words or labels of a column were not in the training data, of how many in all."""

    new: int
    total: int
    examples: list[str]


class NewRows(NamedTuple):
    """`given` are the keys of the columns that they have. A row with a label that the model does
    not know is not `usable`, while an unknown word is just left out of its list."""

    dataset: Dataset
    given: set[str]
    usable: Mask
    unseen: dict[str, Unseen]


def with_new_rows(trained: Dataset, table: Table, new: object, needed: Collection[str]) -> NewRows:
    def key(column: Column) -> str:
        return column_key(table.name, column.name)

    def schema_of(columns: Sequence[Column]) -> Schema:
        return _alone(replace(table, columns=tuple(columns), by=None, order=None), trained)

    sources = assign(schema_of([c for c in table.columns if key(c) in needed]), new, {})
    columns = [c for c in table.columns if key(c) in needed or _has(sources, schema_of([c]))]
    read = assemble_given(schema_of(columns), sources)
    count, name = len(read.labels[table.name]), table.name
    dataset = Dataset(
        {k: array for k, array in trained.arrays.items() if not k.startswith(f"{name}.")},
        trained.labels | {name: read.labels[name]},
        read.warnings,
        read.paths,
        trained.cell_places | read.cell_places,
        trained.row_places | read.row_places,
    )
    dataset.arrays.update({k: a for k, a in read.arrays.items() if k.startswith(f"{name}.")})
    dataset.arrays[size_key(name)] = np.array(count, np.int64)
    rows = NewRows(dataset, set(map(key, columns)), np.ones(count, bool), {})
    for column in table.columns:
        if column not in columns:
            _leave_empty(dataset, key(column), column, count)
        elif _is_open(dimension := column.type.dimension) and column.type.kind != "key":
            assert dimension
            known, found = trained.labels[dimension.name], read.labels[_own_name(dimension)]
            _relabel(rows, key(column), known, found, key(column) in needed)
    return rows


def _is_open(dimension: Dimension | None) -> bool:
    return dimension is not None and (dimension.kind == "found" or dimension.keyed)


def _own_name(dimension: Dimension) -> str:
    return f"{dimension.name} " if dimension.kind == "table" else dimension.name


def _alone(table: Table, trained: Dataset) -> Schema:
    """Declarations of just this table, under which it may have labels of its own."""
    keyed = any(column.type.kind == "key" for column in table.columns)
    schema = Schema({table.name: Dimension(table.name, "table", table.span, keyed=keyed)})

    def own(dimension: Dimension, is_group: bool) -> Dimension:
        labels, name, span = trained.labels[dimension.name], _own_name(dimension), dimension.span
        if dimension.positional:
            other = Dimension(name, "sized", span, size=len(labels))
        elif is_group or not _is_open(dimension):
            other = Dimension(
                name + "  " * _is_open(dimension), "declared", span, tuple(map(str, labels))
            )
        else:
            other = Dimension(name, "found", span)
        return schema.dimensions.setdefault(other.name, other)

    def relaxed(column: Column) -> Column:
        kind, dimension = column.type.kind, column.type.dimension
        type = CellType(kind, dimension and own(dimension, False))
        return replace(column, type=type, group=column.group and own(column.group, True))

    schema.tables[table.name] = replace(table, columns=tuple(map(relaxed, table.columns)))
    return schema


def _has(sources: Given, schema: Schema) -> bool:
    ((name, table),) = schema.tables.items()
    try:
        sources.tables[name].read(table)
    except PplError:
        return False
    return True


def _leave_empty(dataset: Dataset, key: str, column: Column, count: int) -> None:
    arrays = dataset.arrays
    if column.type.kind == "list":
        arrays[key], arrays[starts_key(key)] = np.zeros(0, np.int64), np.zeros(count + 1, np.int64)
        return
    shape = (count, len(dataset.labels[column.group.name])) if column.group else (count,)
    arrays[key] = np.zeros(shape, np.float64 if column.type.kind == "real" else np.int64)
    arrays[missing_key(key)] = np.ones(shape, np.int64)


def _relabel(
    rows: NewRows,
    key: str,
    known: Sequence[str] | range,
    found: Sequence[str] | range,
    is_needed: bool,
) -> None:
    arrays, places = rows.dataset.arrays, {label: place for place, label in enumerate(known)}
    codes: Array = arrays[key]
    positions = np.array([*(places.get(label, -1) for label in found), 0], np.int64)[codes]
    is_unseen = (positions < 0) & (arrays.get(missing_key(key), 0) == 0)
    if is_unseen.any():
        examples = [str(found[code]) for code in np.unique(codes[is_unseen])[:5]]
        rows.unseen[key.partition(".")[2]] = Unseen(int(is_unseen.sum()), codes.size, examples)
    if starts_key(key) in arrays:
        arrays[key] = positions[~is_unseen]
        arrays[starts_key(key)] = np.append(0, np.cumsum(~is_unseen))[arrays[starts_key(key)]]
        return
    arrays[key] = np.maximum(positions, 0)
    if is_needed:
        rows.usable[is_unseen.any(axis=tuple(range(1, codes.ndim)))] = False
    elif is_unseen.any():
        arrays[missing_key(key)] = arrays.get(missing_key(key), 0) | is_unseen.astype(np.int64)
