"""The way in: data and settings, checked against a model's declarations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.data.dataset import Dataset
from ppl.data.sizes import checked_size, no_labels
from ppl.ir.schema import Dimension, Schema, size_key


def load(schema: Schema, data: object, settings: Mapping[str, object] | None = None) -> Dataset:
    """`data` is None, a path, a frame, a dict, a list of these, or the dataset itself.

    `settings` override scalars.
    """
    if isinstance(data, Dataset):
        return data
    nothing_given = data is None or (isinstance(data, list | tuple | dict) and not data)
    if nothing_given and not (settings or schema.tables or schema.values):
        labels = {name: _own_labels(dimension) for name, dimension in schema.dimensions.items()}
        sizes = {size_key(name): np.array(len(own), np.int64) for name, own in labels.items()}
        return Dataset(sizes, labels)

    from ppl.data.assembly import assemble  # imports Polars

    return assemble(schema, data, settings or {})


def _own_labels(dimension: Dimension) -> Sequence[str] | range:
    if dimension.kind == "declared":
        return dimension.labels
    if isinstance(dimension.size, int):
        return range(checked_size(dimension, dimension.size))
    raise no_labels(dimension)
