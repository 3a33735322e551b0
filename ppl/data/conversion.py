"""Fields to numbers by their declared types, with everything still in the order given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from ppl.data import dimensions
from ppl.data.cells import Cells
from ppl.data.dataset import Array, Integers, Mask, Reals
from ppl.data.dates import read_dates
from ppl.data.dimensions import EMPTY, Elements, Use
from ppl.data.fields import Axis, Field
from ppl.data.labels import Labelled, normal_form, read_labels, split_words
from ppl.data.numerals import Notation, read_integers, read_reals, read_truths
from ppl.data.ordering import inverse
from ppl.data.problems import Code, Problems, counted, listed, refusal
from ppl.data.sizes import checked_size, no_labels
from ppl.ir.schema import Dimension, Schema, column_key


@dataclass(frozen=True)
class Converted:
    """`values` has the field's shape; for a list field it counts the cells' `words`. `picks` has,
    for each axis with labels of its own, which of its elements each one of the dimension is."""

    field: Field
    values: Array
    missing: Mask | None
    picks: list[Integers | None]
    words: Integers | None = None


class Converter:
    """Work that rests on a faulty dimension is left out, so that only first causes are reported."""

    def __init__(self, schema: Schema, fields: list[Field], problems: Problems) -> None:
        self.schema, self.problems = schema, problems
        self.fields = {field.key: field for field in fields}
        self.elements: dict[str, Elements] = {}
        self.converted: dict[str, Converted] = {}
        self.instants: dict[str, Integers] = {}
        self._labelled: dict[Cells, Labelled] = {}
        self._words: dict[Cells, tuple[Cells, Integers]] = {}
        self._numbered: set[str] = set()
        self._orders = {column_key(t.name, t.order) for t in schema.tables.values() if t.order}

    def run(self, heights: dict[str, int]) -> None:
        for table in self.schema.tables.values():
            with self.problems.gathering():
                self.elements[table.name] = self._table_elements(table.name, heights[table.name])
        for name, dimension in self.schema.dimensions.items():
            if dimension.kind != "table":
                with self.problems.gathering():
                    self.elements[name] = self._elements(dimension)
        self.convert_fields()

    def convert_fields(self) -> None:
        for key, field in self.fields.items():
            own_rows = 1 if field.table else 0
            needed = [field.type.dimension, *(axis.dimension for axis in field.axes[own_rows:])]
            if all(d is None or d.name in self.elements for d in needed):
                with self.problems.gathering():
                    self.converted[key] = self._convert(field)

    def labelled(self, cells: Cells) -> Labelled:
        if cells not in self._labelled:
            self._labelled[cells] = read_labels(cells)
        return self._labelled[cells]

    def _split(self, cells: Cells) -> tuple[Cells, Integers]:
        if cells not in self._words:
            self._words[cells] = split_words(cells)
        return self._words[cells]

    def _table_elements(self, table: str, height: int) -> Elements:
        keys = [f for f in self.fields.values() if f.table == table and f.type.kind == "key"]
        if not keys:
            return Elements(Dimension(table, "table", self.schema.tables[table].span), height)
        return dimensions.key_elements(keys[0].axes[0].dimension, self.labelled(keys[0].parts[0]))

    def _elements(self, dimension: Dimension) -> Elements:
        if dimension.kind == "declared":
            labels = normal_form(pl.Series(dimension.labels, dtype=pl.String))
            return Elements(dimension, len(labels), labels)
        if isinstance(dimension.size, int):
            return Elements(dimension, checked_size(dimension, dimension.size))
        if dimension.size is not None:
            field = self.fields[dimension.size]
            size = int(self._convert(field).values)
            return Elements(dimension, checked_size(dimension, size, field.source))
        if uses := self._uses(dimension.name):
            return dimensions.found_elements(dimension, uses, self.problems.warnings)
        for axis in (axis for field in self.fields.values() for axis in field.axes):
            if axis.dimension.name == dimension.name:
                self._numbered.add(dimension.name)
                numbers = pl.int_range(axis.length, eager=True).cast(pl.String)
                return Elements(dimension, axis.length, numbers)
        raise no_labels(dimension)

    def _uses(self, dimension: str) -> list[Use]:
        uses = []
        for field in self.fields.values():
            if field.type.dimension and field.type.dimension.name == dimension:
                words = field.type.kind == "list"
                for part in field.parts:
                    cells = self._split(part)[0] if words else part
                    uses.append(Use(self.labelled(cells), field.table, words, words))
            for axis in field.axes:
                if axis.labels and axis.dimension.name == dimension:
                    uses.append(Use(self.labelled(axis.labels), field.table, literal=True))
        return uses

    def _convert(self, field: Field) -> Converted:
        shape = [axis.length for axis in field.axes]
        picks = [
            None if field.table and i == 0 else self._pick(field, axis)
            for i, axis in enumerate(field.axes)
        ]
        if field.type.kind == "key":
            return Converted(field, np.arange(shape[0], dtype=np.int64), None, picks)
        if field.type.kind == "list":
            return self._convert_lists(field, shape, picks)
        values = (
            self._read(field, field.parts[0]) if len(field.parts) == 1 else self._read_group(field)
        )
        values = values.reshape(shape)
        missing = values == EMPTY if field.type.kind == "label" else np.isnan(values)
        if not shape:
            field.parts[0].refuse(
                Code.EMPTY_CELL, missing.reshape(1), f"gives `{field.key}` no value"
            )
        if not missing.any():
            missing = None
        if field.type.kind != "real":
            values = values if missing is None else np.where(missing, 0, values)
            values = values.astype(np.int64, copy=False)
        return Converted(field, values, missing, picks)

    def _read_group(self, field: Field) -> Array:
        shape, problems = (len(field.parts[0].values), len(field.parts)), Problems()
        values = np.empty(shape, np.int64 if field.type.kind == "label" else np.float64)
        for column, cells in zip(values.T, field.parts, strict=True):
            with problems.gathering():
                column[:] = self._read(field, cells)
        problems.stop_if_any()
        return values

    def _convert_lists(
        self, field: Field, shape: list[int], picks: list[Integers | None]
    ) -> Converted:
        assert field.type.dimension
        if len(field.parts) > 1:
            message = f"`{field.key}` is a group of list columns, which cannot be read"
            hint = "declare each list column by itself"
            raise refusal(Code.WRONG_SHAPE, message, field.source, hint, field.span)
        cells, counts = self._split(field.parts[0])
        words = self._positions(field.type.dimension, cells, Notation())
        cells.refuse(Code.EMPTY_CELL, words == EMPTY, f"cannot stand in the list `{cells.name}`")
        return Converted(field, counts.reshape(shape), None, picks, words)

    def _read(self, field: Field, cells: Cells) -> Array:
        match field.type.kind:
            case "real":
                return self._read_reals(field, cells)
            case "int":
                return read_integers(cells, field.notation)
            case "bool":
                return read_truths(cells)
            case "date":
                return self._read_dates(field, cells)
        assert field.type.dimension
        return self._positions(field.type.dimension, cells, field.notation)

    def _read_reals(self, field: Field, cells: Cells) -> Reals:
        numbers = read_reals(cells, field.notation)
        if field.table:
            hint = "that suits a limit; if the value is missing, leave the cell empty"
            self.problems.warnings += cells.describe(
                Code.INFINITE, np.isinf(numbers), "is read as infinity", hint, most=1
            )
        return numbers

    def _read_dates(self, field: Field, cells: Cells) -> Reals:
        dates = read_dates(cells, field.notation.habits_of(cells))
        hint = "to compute with times, give them as a real column, such as hours since the start"
        if field.key in self._orders:
            self.instants[field.key] = dates.instants
            complaint = (
                f"has a time of day, which orders the rows; `{cells.name}` itself is the day"
            )
            self.problems.warnings += cells.describe(
                Code.TIME_DROPPED, dates.timed, complaint, hint, most=1
            )
        else:
            complaint = f"has a time of day, which the date `{cells.name}` would lose"
            cells.refuse(Code.TIME_OF_DAY, dates.timed, complaint, f"remove it; {hint}", most=1)
        return dates.days

    def _positions(self, dimension: Dimension, cells: Cells, notation: Notation) -> Integers:
        elements = self.elements[dimension.name]
        if elements.labels is None:
            positions = dimensions.integer_positions(elements, cells, notation)
        else:
            positions = dimensions.label_positions(elements, self.labelled(cells))
        if not elements.size:
            complaint = (
                f"cannot be filled in, because the data gives `{dimension.name}` no elements"
            )
            cells.refuse(Code.NO_LABELS, positions == EMPTY, complaint, most=1)
        return positions

    def _pick(self, field: Field, axis: Axis) -> Integers | None:
        name = axis.dimension.name
        elements = self.elements[name]
        if axis.labels is None:
            self._check_plain_axis(field, axis, elements)
            return None
        positions = self._positions(axis.dimension, axis.labels, Notation())
        axis.labels.refuse(Code.EMPTY_CELL, positions == EMPTY, f"is not a label of {name}")
        repeated = ~pl.Series(positions).is_first_distinct().to_numpy()
        axis.labels.refuse(Code.REPEATED_KEY, repeated, f"is given twice for `{field.key}`")
        if len(positions) < elements.size:
            absent = np.setdiff1d(np.arange(min(elements.size, len(positions) + 8)), positions)
            names = absent if elements.labels is None else elements.labels.gather(absent)
            lacking = listed(names, elements.size - len(positions))
            message = f"`{field.key}` has nothing for {lacking} of {name}"
            hint = f"it needs a value, or an empty cell, for each element of {name}"
            raise refusal(Code.WRONG_SHAPE, message, field.source, hint, field.span)
        return inverse(positions)

    def _check_plain_axis(self, field: Field, axis: Axis, elements: Elements) -> None:
        name, labels = axis.dimension.name, elements.labels
        hint = f'to say which is which, list the labels beside it: "{name}": ["a", "b", ...]'
        found = axis.dimension.kind == "found" and name not in self._numbered
        if axis.length != elements.size:
            message = (
                f"`{field.key}` has {counted(axis.length, 'element')} along {name}, "
                f"which has {elements.size:,}"
            )
            raise refusal(
                Code.WRONG_SHAPE, message, field.source, hint if found else None, field.span
            )
        if found and labels is not None and len(labels) > 1 and not _are_codes(labels):
            message = (
                f"`{field.key}` has no labels, so the order of {name} is not known: "
                f"it could be {listed(labels, len(labels), most=4)}, or another"
            )
            raise refusal(Code.NO_ORDER, message, field.source, hint, field.span)


def _are_codes(labels: pl.Series) -> bool:
    """Integers have an order that nobody could mistake."""
    return not labels.cast(pl.Int64, strict=False).has_nulls()
