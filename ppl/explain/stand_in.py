"""Made-up data of a plausible size, so that a model can be planned before it has any."""

import datetime
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ppl.data import binding
from ppl.data.dataset import Dataset
from ppl.ir.model import Model
from ppl.ir.schema import CellType, Column, DataValue, Dimension, Table

ROWS, LINKED_ROWS, LABELS = 100, 20, 5
_WORDS = 8
_FIRST_DAY = datetime.date(2020, 1, 1)


def lacks_data(model: Model, scalars: Collection[str]) -> bool:
    values = model.schema.values.values()
    return bool(model.schema.tables) or any(_is_open(value, scalars) for value in values)


def _is_open(value: DataValue, scalars: Collection[str]) -> bool:
    return value.default is None and value.name not in scalars


def stand_in_dataset(model: Model, scalars: dict[str, object]) -> Dataset:
    """Numbers are ones that most distributions can take: reals inside (0, 1), and counts of 1."""
    maker, schema = _Maker(model, scalars), model.schema
    data: dict[str, object] = {name: maker.table(table) for name, table in schema.tables.items()}
    data |= {name: maker.value(v) for name, v in schema.values.items() if _is_open(v, scalars)}
    return binding.load(schema, data, scalars)


class _Maker:
    def __init__(self, model: Model, scalars: dict[str, object]) -> None:
        self._model, self._scalars, self._random = model, scalars, np.random.default_rng(0)
        tables = model.schema.tables.values()
        self._linked = {column.type.dimension for table in tables for column in table.columns}

    def _labels(self, dimension: Dimension) -> Sequence[Any]:
        if dimension.kind == "declared":
            return dimension.labels
        if dimension.kind == "sized":
            return range(self._size(dimension))
        count = LABELS
        if dimension.kind == "table":
            count = self._height(self._model.schema.tables[dimension.name])
        if dimension.positional:
            return range(count)
        quoted = [label.text for label in self._model.labels if label.dimension is dimension]
        labels = dict.fromkeys([*quoted, *(f"label{k}" for k in range(count))])
        return list(labels)[: max(count, len(set(quoted)))]

    def _size(self, dimension: Dimension) -> int:
        size: object = dimension.size
        if isinstance(size, str):
            size = self._scalars.get(size, self._model.schema.values[size].default)
        # The loader refuses a size that is no number, with a message of its own.
        return int(str(size)) if str(size).isdecimal() else LABELS

    def _height(self, table: Table) -> int:
        dimension = self._model.schema.dimensions[table.name]
        steps = self._order_labels(table)
        if steps is not None:
            # Rows cannot tie, so each group has each step once.
            by = next((c.type.dimension for c in table.columns if c.name == table.by), None)
            return steps * (len(self._labels(by)) if by and by is not dimension else 1)
        return LINKED_ROWS if dimension in self._linked else ROWS

    def _order_labels(self, table: Table) -> int | None:
        order = next((c.type.dimension for c in table.columns if c.name == table.order), None)
        return len(self._labels(order)) if order and order.name != table.name else None

    def table(self, table: Table) -> dict[str, list[Any]]:
        rows = self._labels(self._model.schema.dimensions[table.name])
        columns = {}
        for column in table.columns:
            header = column.source or column.name
            if column.group is None:
                columns[header] = self._column(table, column, rows)
                continue
            labels = self._labels(column.group)
            cells = [self._cells(column.type, len(labels), shares=True) for _ in rows]
            if "*" in header:
                for label, part in zip(labels, zip(*cells, strict=True), strict=True):
                    columns[header.replace("*", str(label))] = list(part)
            else:
                columns[header] = cells
        return columns

    def _column(self, table: Table, column: Column, rows: Sequence[Any]) -> list[Any]:
        count, kind, dimension = len(rows), column.type.kind, column.type.dimension
        if kind == "key":
            return list(rows)
        if column.name == table.by and dimension:
            labels = self._labels(dimension)
            return [labels[row * len(labels) // count] for row in range(count)]
        if column.name == table.order and kind == "int":
            return list(range(count))
        return self._cells(column.type, count)

    def _cells(self, type: CellType, count: int, *, shares: bool = False) -> list[Any]:
        if type.dimension:
            labels = itertools.cycle(self._labels(type.dimension))
            if type.kind == "list":
                return [list(map(str, itertools.islice(labels, _WORDS))) for _ in range(count)]
            return list(itertools.islice(labels, count))
        if type.kind == "real":
            numbers = self._random.uniform(0.05, 0.95, count)
            return list((numbers / numbers.sum() if shares else numbers).tolist())
        if type.kind == "bool":
            return list((self._random.random(count) < 0.5).tolist())
        if type.kind == "date":
            return [str(_FIRST_DAY + datetime.timedelta(day)) for day in range(count)]
        return [1] * count

    def value(self, value: DataValue) -> object:
        if not value.dimensions:
            return LABELS if value.type.kind == "int" else self._cells(value.type, 1)[0]
        return self._array(value.type, value.dimensions)

    def _array(self, type: CellType, dimensions: Sequence[Dimension]) -> object:
        first, *rest = dimensions
        count = len(self._labels(first))
        if type.kind == "real" and rest == [first]:
            # A square matrix may have to be a covariance, or to have rows that sum to 1.
            rows = ((np.eye(count) + 0.1) / (1 + 0.1 * count)).tolist()
            return self._along(first, [self._along(first, row) for row in rows])
        if rest:
            return self._along(first, [self._array(type, rest) for _ in range(count)])
        return self._along(first, self._cells(type, count, shares=True))

    def _along(self, dimension: Dimension, items: list[Any]) -> object:
        if dimension.positional:
            return items
        return dict(zip(self._labels(dimension), items, strict=True))
