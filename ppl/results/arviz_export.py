"""Draws in ArviZ's form: an `InferenceData` before its version 1, and a `DataTree` since."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.files import require_extra
from ppl.results.elements import Elements, unused
from ppl.results.posterior import Axis, Posterior
from ppl.version import VERSION

_SAMPLE = ("chain", "draw")


class Labelled(NamedTuple):
    """`values` may have a chain and a draw before its `axes`. With `labels`, they are positions."""

    name: str
    axes: tuple[Axis, ...]
    values: NDArray[Any]
    labels: Sequence[str] | range | None = None


def to_arviz(
    variables: Sequence[Elements], posterior: Posterior, **further: Sequence[Labelled]
) -> Any:
    """`further` are more groups, under ArviZ's names for them."""
    require_extra("arviz")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # its notice of its next version
        import arviz
    import xarray

    attributes = {"inference_library": "pplc", "inference_library_version": VERSION}
    attributes |= {"seed": str(posterior.seed)}
    statistics = [Labelled(name, (), x) for name, x in posterior.sampler_statistics.items()]
    groups = {"posterior": list(map(_labelled, variables)), "sample_stats": statistics, **further}
    names = _Names([array.name for arrays in groups.values() for array in arrays])
    datasets = {
        group: xarray.Dataset(*names.arrays(arrays), attributes)
        for group, arrays in groups.items()
        if arrays or group == "posterior"
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def write_netcdf(exported: Any, path: Path) -> None:
    """Uncompressed: draws are noise to a compressor, which would take long and gain little."""
    tree = exported.to_datatree() if type(exported).__name__ == "InferenceData" else exported
    with _FailingLate(path, "w+") as file:
        tree.to_netcdf(file, engine="h5netcdf")


class _FailingLate(io.FileIO):
    """After a write that failed, HDF5 crashes the process. So it does not get to hear of one."""

    _error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        with self._keeping_error():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._keeping_error():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _keeping_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = error.with_traceback(None)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._error:
            raise self._error


def _labelled(elements: Elements) -> Labelled:
    variable = elements.variable
    values: NDArray[Any] = variable.draws
    if variable.present is not None and elements.is_partial:
        values = np.where(variable.present, values, np.nan)
    else:
        # ArviZ computes with numbers, so labels stay positions.
        values = values.astype(np.int64) if variable.kind == "label" else elements.typed(values)
    labels = variable.categories if variable.kind == "label" else None
    return Labelled(variable.name, variable.axes, values, labels)


class _Names:
    """Variables and dimensions share one namespace there, and no array repeats a dimension."""

    def __init__(self, given: Sequence[str]) -> None:
        kept = {name for name in given if name == _netcdf_name(name)} - set(_SAMPLE)
        self._taken = {*_SAMPLE, *kept}
        self._variables = {
            name: name if name in kept else unused(_netcdf_name(name), self._taken)
            for name in dict.fromkeys(given)
        }
        self._dimensions: dict[tuple[str, Any, int], str] = {}

    def arrays(self, given: Sequence[Labelled]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The variables and the coordinates of a dataset."""
        arrays, coordinates = {}, dict[str, Any]()
        for name, axes, values, labels in given:
            leading = zip(_SAMPLE, values.shape[: values.ndim - len(axes)], strict=False)
            own: dict[str, Any] = {dimension: np.arange(size) for dimension, size in leading}
            for number, axis in enumerate(axes):
                repeat = sum(earlier.name == axis.name for earlier in axes[:number])
                own[self._dimension(axis, repeat)] = np.array(axis.labels)
            notes = {} if labels is None else {"labels": list(labels)}
            arrays[self._variables[name]] = tuple(own), values, notes
            coordinates |= own
        return arrays, coordinates

    def _dimension(self, axis: Axis, repeat: int) -> str:
        labels = axis.labels if isinstance(axis.labels, range) else tuple(axis.labels)
        if (key := (axis.name, labels, repeat)) not in self._dimensions:
            wanted = f"{axis.name}_{repeat + 1}" if repeat else axis.name
            self._dimensions[key] = unused(_netcdf_name(wanted), self._taken)
        return self._dimensions[key]


def _netcdf_name(name: str) -> str:
    """A slash would start a group, so a query such as `a / b` gets the division sign."""
    return name.replace("/", "÷")
