"""The fitted data in a saved fit. Native code trusts a dataset, so one that is read is checked."""

from typing import Any

import numpy as np

from ppl.data.dataset import Array, Dataset, Place
from ppl.forward.redrawing import declaration
from ppl.ir.schema import Schema, column_key, first_key, missing_key, size_key, starts_key
from ppl.saved.archive import Reader, Writer, require


def write_dataset(writer: Writer, dataset: Dataset) -> dict[str, Any]:
    sizes = set(map(size_key, dataset.labels))
    orders = {name: place.orders[0] for name, place in dataset.row_places.items() if place.orders}
    return {
        "dimensions": {
            name: len(labels) if isinstance(labels, range) else list(labels)
            for name, labels in dataset.labels.items()
        },
        "arrays": {k: writer.add("data", a) for k, a in dataset.arrays.items() if k not in sizes},
        "orders": {name: writer.add("data", o) for name, o in orders.items() if o is not None},
    }


def read_dataset(reader: Reader, entry: dict[str, Any], schema: Schema, source: str) -> Dataset:
    dataset, names = Dataset(), entry["arrays"]
    for name, dimension in schema.dimensions.items():
        given = entry["dimensions"][name]
        labels = range(given) if dimension.positional else tuple(map(str, given))
        own = len(dimension.labels) or dimension.size
        require(not isinstance(own, int) or own == len(labels), f"{name} has the wrong size")
        dataset.labels[name], dataset.arrays[size_key(name)] = (
            labels,
            np.array(len(labels), np.int64),
        )

    def read(
        key: str, shape: tuple[int, ...], end: int | None = None, kind: Any = np.int64
    ) -> Array:
        array = dataset.arrays[key] = reader.array(names[key], shape).astype(kind)
        require(end is None or ((array >= 0) & (array < end)).all(), f"{key} is out of range")
        return array

    keys = list(schema.values)
    for name, table in schema.tables.items():
        count, order = len(dataset.labels[name]), None
        if name in entry["orders"]:
            order = reader.array(entry["orders"][name], (count,)).astype(np.int64)
            require(np.array_equal(np.sort(order), np.arange(count)), f"{name} has no order")
        dataset.row_places[name] = Place(
            (f"{source}, {name}, row ", range(count), " (from 0)"), (order,)
        )
        keys += [column_key(name, column.name) for column in table.columns]
        if table.by:
            read(first_key(name), (count,), 2)
    for key in keys:
        type, dimensions = declaration(schema, key)
        table_name, _, column = key.partition(".")
        axes = [dataset.labels[dimension.name] for dimension in dimensions if dimension]
        shape = tuple(map(len, axes))
        if type.kind == "list":
            starts = read(starts_key(key), (len(dataset.labels[table_name]) + 1,))
            require(starts[0] == 0 and (np.diff(starts) >= 0).all(), f"{key} has no order")
            shape = (int(starts[-1]),)
        end = len(dataset.labels[type.dimension.name]) if type.dimension else None
        read(
            key,
            shape,
            2 if type.kind == "bool" else end,
            float if type.kind == "real" else np.int64,
        )
        if missing_key(key) in names:
            read(missing_key(key), shape, 2)
        place = dataset.row_places[table_name] if column else Place((f"{source}, {key}",))
        inner = (part for labels in axes[bool(column) :] for part in ("[", labels, "]"))
        dataset.cell_places[key] = Place(
            (*place.parts, f", column {column}" * bool(column), *inner), place.orders
        )
    for name, dimension in schema.dimensions.items():
        if isinstance(dimension.size, str):
            require(dataset.arrays[dimension.size] == len(dataset.labels[name]), f"{name} differs")
    return dataset
