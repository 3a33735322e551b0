"""Draws in ArviZ's form."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.results.elements import Elements, unused
from ppl.results.output import require_arviz
from ppl.results.posterior import Posterior
from ppl.version import VERSION


def to_arviz(variables: Sequence[Elements], posterior: Posterior) -> Any:
    require_arviz()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # its notice of its next version
        import arviz
    import xarray

    attributes = {"inference_library": "pplc", "inference_library_version": VERSION}
    attributes |= {"seed": str(posterior.seed)}
    chains, length = variables[0].draws.shape[:2] if variables else (0, 0)
    sample = {"chain": np.arange(chains), "draw": np.arange(length)}
    arrays, coordinates = _arrays(variables)
    groups = {"posterior": xarray.Dataset(arrays, sample | coordinates, attributes)}
    if statistics := posterior.sampler_statistics:
        by_draw = {name: (tuple(sample), values) for name, values in statistics.items()}
        groups["sample_stats"] = xarray.Dataset(by_draw, sample if variables else {}, attributes)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def _arrays(variables: Sequence[Elements]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Variables and dimensions share one namespace there, and no array repeats a dimension."""
    given = [elements.variable.name for elements in variables]
    kept = {name for name in given if name == _netcdf_name(name)} - {"chain", "draw"}
    taken = {"chain", "draw", *kept}
    names = [name if name in kept else unused(_netcdf_name(name), taken) for name in given]
    dimensions: dict[tuple[str, Any, int], str] = {}
    arrays, coordinates = {}, {}
    for name, elements in zip(names, variables, strict=True):
        variable, own = elements.variable, []
        for number, axis in enumerate(variable.axes):
            repeat = sum(earlier.name == axis.name for earlier in variable.axes[:number])
            labels = axis.labels if isinstance(axis.labels, range) else tuple(axis.labels)
            key = (axis.name, labels, repeat)
            if key not in dimensions:
                wanted = f"{axis.name}_{repeat + 1}" if repeat else axis.name
                dimensions[key] = unused(_netcdf_name(wanted), taken)
                coordinates[dimensions[key]] = np.array(labels)
            own.append(dimensions[key])
        values: Any = variable.draws
        if variable.present is not None and elements.is_partial:
            values = np.where(variable.present, values, np.nan)
        else:
            # ArviZ computes with numbers, so labels stay positions.
            values = values.astype(np.int64) if variable.kind == "label" else elements.typed(values)
        notes = {"labels": list(variable.categories or ())} if variable.kind == "label" else {}
        arrays[name] = (("chain", "draw", *own), values, notes)
    return arrays, coordinates


def _netcdf_name(name: str) -> str:
    """A slash would start a group, so a query such as `a / b` gets the division sign."""
    return name.replace("/", "÷")
