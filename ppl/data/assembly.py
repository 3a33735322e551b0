"""The steps from given data to a dataset: assign, read, convert, sort, arrange."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from ppl.data import ordering
from ppl.data.cells import Cells
from ppl.data.conversion import Converted, Converter
from ppl.data.dataset import Array, Dataset, Integers, Place
from ppl.data.dimensions import Elements
from ppl.data.fields import Field, table_fields, value_field, with_axis_labels
from ppl.data.frames import to_series
from ppl.data.grid import Grid
from ppl.data.problems import Code, Problems, problem, refusal
from ppl.data.sources import Entry, Given, assign
from ppl.ir.schema import Schema, Table, column_key, first_key, missing_key, size_key, starts_key


def assemble(schema: Schema, data: object, settings: Mapping[str, object]) -> Dataset:
    return assemble_given(schema, assign(schema, data, settings))


def assemble_given(schema: Schema, given: Given) -> Dataset:
    return Assembly(schema, given).dataset


class Assembly:
    def __init__(self, schema: Schema, given: Given) -> None:
        problems = Problems()
        fields, heights, row_places = _read(schema, given, problems)
        problems.stop_if_any()

        converter = self._converter = Converter(schema, fields, problems)
        converter.run(heights)
        problems.stop_if_any()

        sorter = self._sorter = _Sorter(schema, converter)
        for table in schema.tables.values():
            with problems.gathering():
                sorter.order_of(table.name)
        problems.stop_if_any()

        dataset = self.dataset = Dataset(
            warnings=tuple(problems.warnings), paths=tuple(given.paths)
        )
        for name, elements in converter.elements.items():
            dataset.labels[name] = _labels(elements, sorter.order_of(name))
            dataset.arrays[size_key(name)] = np.array(elements.size, dtype=np.int64)
        for converted in converter.converted.values():
            _arrange(converted, sorter, dataset)
        for table in schema.tables.values():
            order = sorter.order_of(table.name)
            dataset.row_places[table.name] = replace(row_places[table.name], orders=(order,))
            if table.by:
                groups = dataset.arrays[column_key(table.name, table.by)]
                first = np.ones(len(groups), dtype=np.int64)
                first[1:] = groups[1:] != groups[:-1]
                dataset.arrays[first_key(table.name)] = first

    def with_batch(self, table: Table, grid: Grid, habits: dict[str, set[str]]) -> Dataset:
        """The dataset with other rows for a table, which bring no new labels. Its warnings are
        those of the rows."""
        base, problems, height = self.dataset, Problems(), len(grid.rows)
        converter = Converter(self._converter.schema, table_fields(table, grid, habits), problems)
        converter.elements = self._converter.elements
        converter.convert_fields()
        problems.stop_if_any()
        masks = set(map(missing_key, converter.fields))
        dataset = Dataset(
            {key: array for key, array in base.arrays.items() if key not in masks},
            base.labels | {table.name: range(height)},
            (*grid.warnings, *problems.warnings),
            base.paths,
            dict(base.cell_places),
            base.row_places | {table.name: grid.row_place},
        )
        dataset.arrays[size_key(table.name)] = np.array(height, dtype=np.int64)
        for converted in converter.converted.values():
            _arrange(converted, self._sorter, dataset)
        return dataset


def _read(
    schema: Schema, given: Given, problems: Problems
) -> tuple[list[Field], dict[str, int], dict[str, Place]]:
    fields: list[Field] = []
    heights, row_places, listed = {}, {}, {}
    for name, table in schema.tables.items():
        with problems.gathering():
            grid = given.tables[name].read(table)
            fields += table_fields(table, grid, deepcopy(grid.habits))
            heights[name], row_places[name] = len(grid.rows), grid.row_place
            problems.warnings += grid.warnings
            if not heights[name]:
                message = f"the table `{name}` has no rows"
                problems.warnings.append(problem(Code.NO_ROWS, message, grid.source))
    for name, declared in schema.values.items():
        with problems.gathering():
            entry = given.values.get(name) or Entry(declared.default, f"the default of {name}")
            fields.append(value_field(declared, entry))
    for name, entry in given.axis_labels.items():
        with problems.gathering():
            labels = to_series(entry.value, entry.place)
            if labels.dtype.is_nested():
                raise refusal(Code.WRONG_SHAPE, "labels cannot be arrays", entry.place)
            place = Place((f"{entry.place}[", range(len(labels)), "]"))
            listed[name] = Cells(labels, name, schema.dimensions[name].span, place.at_flat)
    for i, field in enumerate(fields):
        with problems.gathering():
            fields[i] = with_axis_labels(field, listed)
    return fields, heights, row_places


class _Sorter:
    """A table that is sorted by a link needs the linked table's order first."""

    def __init__(self, schema: Schema, converter: Converter) -> None:
        self._schema, self._converter = schema, converter
        self._orders: dict[str, Integers | None] = {}

    def order_of(self, dimension: str) -> Integers | None:
        """The position that each row had as given, or None if nothing is sorted."""
        table = self._schema.tables.get(dimension)
        if table and (table.by or table.order) and dimension not in self._orders:
            self._orders[dimension] = None  # ends a cycle of links
            self._orders[dimension] = self._sort(table)
        return self._orders.get(dimension)

    def relinked(self, converted: Converted, positions: Integers) -> Integers:
        """Positions that follow their rows through the sorting of the table they point into."""
        field = converted.field
        target = field.axes[0].dimension if field.type.kind == "key" else field.type.dimension
        order = self.order_of(target.name) if target else None
        return positions if order is None else ordering.inverse(order)[positions]

    def _sort(self, table: Table) -> Integers:
        keys, order_cells = [], None
        if table.by:
            by = self._column(table, table.by)
            keys.append(self._positions(by))
        if table.order:
            order = self._column(table, table.order)
            keys.append(self._sequence(order))
            order_cells = order.field.parts[0]
        return ordering.sort_rows(table, keys, order_cells)

    def _column(self, table: Table, name: str) -> Converted:
        converted = self._converter.converted[column_key(table.name, name)]
        field = converted.field
        if converted.words is not None or len(field.axes) > 1:
            message = f"`{name}` has several values in a row, so it cannot sort `{table.name}`"
            raise refusal(Code.NO_ORDER, message, span=field.span)
        if converted.missing is not None:
            complaint = f"leaves its row with no place, since `{name}` sorts `{table.name}`"
            hint = "fill the cell in, or delete the row"
            field.parts[0].refuse(Code.EMPTY_CELL, converted.missing, complaint, hint)
        return converted

    def _positions(self, converted: Converted) -> Array:
        if converted.field.type.kind == "key":
            return ordering.natural_ranks(self._converter.labelled(converted.field.parts[0]))
        return self.relinked(converted, converted.values)

    def _sequence(self, converted: Converted) -> Array:
        """Labels that the model puts in no order sort as the numbers or dates that they spell."""
        field, dimension = converted.field, converted.field.type.dimension
        if field.type.kind == "date":
            return self._converter.instants[field.key]
        link = self._schema.tables.get(dimension.name) if dimension else None
        alphabetical = field.type.kind == "key" or (dimension and dimension.kind == "found")
        if alphabetical or (link and dimension and dimension.keyed and not link.order):
            labelled = self._converter.labelled(field.parts[0])
            if (meaning := ordering.meaning_of_labels(labelled, field.notation)) is not None:
                return meaning
            if alphabetical:
                ordering.refuse_calendar_words(labelled)
        return self._positions(converted)


def _labels(elements: Elements, order: Integers | None) -> Sequence[str] | range:
    if elements.labels is None:
        return range(elements.size)
    if elements.dimension.kind == "declared":
        return elements.dimension.labels
    return tuple((elements.labels if order is None else elements.labels.gather(order)).to_list())


def _arrange(converted: Converted, sorter: _Sorter, dataset: Dataset) -> None:
    """Stores a field with each of its axes in the order of its dimension."""
    field, arrays = converted.field, dataset.arrays
    orders: list[Integers | None] = []
    for axis, pick in zip(field.axes, converted.picks, strict=True):
        order = sorter.order_of(axis.dimension.name)
        pick = None if pick is None or (np.diff(pick) > 0).all() else pick
        orders.append(order if pick is None else pick if order is None else pick[order])
    dataset.cell_places[field.key] = replace(field.place, orders=tuple(orders))

    def arranged(array: Array) -> Array:
        for axis, order in enumerate(orders):
            array = array if order is None else array.take(order, axis)
        return array

    if converted.words is None:
        values = sorter.relinked(converted, arranged(converted.values))
    else:
        given = converted.values
        given_starts = arranged(np.cumsum(given).reshape(given.shape) - given).ravel()
        counts = arranged(given).ravel()
        starts = arrays[starts_key(field.key)] = np.concatenate([[0], np.cumsum(counts)])
        picked = np.arange(starts[-1]) + np.repeat(given_starts - starts[:-1], counts)
        values = sorter.relinked(converted, converted.words[picked])
    if converted.missing is not None:
        missing = arranged(converted.missing)
        arrays[missing_key(field.key)] = np.require(missing, np.int64, "C")
        values = values if field.type.kind == "real" else np.where(missing, 0, values)
    arrays[field.key] = np.require(values, requirements=["C", "A", "W"])
