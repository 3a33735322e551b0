"""A trained model in the archive of a saved fit. docs/training.md describes its keys."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppl.binding.problem import Problem
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir.model import Model
from ppl.ir.schema import Dimension, Schema, first_key, starts_key
from ppl.recursion import deep_recursion
from ppl.results.posterior import Finding
from ppl.saved.archive import creating, opening, require
from ppl.saved.datasets import read_dataset, write_dataset
from ppl.saved.reading import refuse_changed
from ppl.saved.writing import identity_of
from ppl.training.trained import Record, Trained
from ppl.training.trainer import Round


def write_trained(trained: Trained, path: Path) -> None:
    problem = trained.problem
    model, dataset = problem.checked, problem.dataset
    table = trained.examples.table
    if table and not is_referred_to(table, model.schema, trained):
        dataset = _without_rows(dataset, table.name)
    with creating(path, trained.inputs) as writer:
        writer.manifest |= {
            "model": identity_of(model),
            "data": write_dataset(writer, dataset),
            "parameters": [writer.add("parameters", value) for value in trained.free],
            "training": trained.record.to_dict(),
        }


def is_referred_to(table: Dimension, schema: Schema, trained: Trained) -> bool:
    """Whether data or parameters are about its rows, which then cannot be exchanged for others."""
    columns = [column for other in schema.tables.values() for column in other.columns]
    used = [c.type.dimension for c in columns if c.type.kind != "key"] + [c.group for c in columns]
    used += [
        d for value in schema.values.values() for d in (value.type.dimension, *value.dimensions)
    ]
    used += [axis.dimension for p in trained.examples.script.parameters for axis in p.variable.axes]
    return any(dimension and dimension.name == table.name for dimension in used)


def _without_rows(dataset: Dataset, table: str) -> Dataset:
    arrays = {
        key: array[: int(key.endswith(starts_key("")))]
        if key.startswith(f"{table}.") or key == first_key(table)
        else array
        for key, array in dataset.arrays.items()
    }
    places = {name: place for name, place in dataset.row_places.items() if name != table}
    return replace(
        dataset,
        arrays=arrays,
        labels=dataset.labels | {table: dataset.labels[table][:0]},
        row_places=places,
    )


@deep_recursion()
def read_trained(path: Path, model: Model) -> Trained:
    with opening(path) as reader:
        manifest = reader.manifest
        refuse_changed(path, model, manifest["model"])
        if "parameters" not in manifest:
            raise PplError(Diagnostic("E0747", f"`{path}` is a fit, and not a trained model"))
        dataset = read_dataset(reader, manifest["data"], model.schema, str(path))
        problem = Problem(model, replace(dataset, paths=(path,)), cache=True)
        assert model.script
        free = []
        for parameter, name in zip(model.script().parameters, manifest["parameters"], strict=True):
            shape = tuple(len(problem.labels(axis.dimension)) for axis in parameter.variable.axes)
            free.append(reader.array(name, shape).astype(np.float64))
        saved = manifest["training"]
        parts: dict[str, Any] = {
            "rounds": [Round(**one) for one in saved["rounds"]],
            "best": Round(**saved["best"]),
            "findings": [Finding(**one) for one in saved["findings"]],
        }
        record = Record(**{name: saved[name] for name in Record._fields} | parts)
        require(isinstance(record.beam, int) and record.rounds, "it has no record of its training")
        return Trained(problem, free, record)
