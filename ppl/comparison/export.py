"""A fit's observed data and pointwise log likelihood, as arrays for ArviZ."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import ir
from ppl.binding.problem import Problem
from ppl.comparison.likelihood import Likelihood
from ppl.comparison.points import Points
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import require_extra
from ppl.fit import Fit
from ppl.forward.redrawing import empty_cells
from ppl.ir.model import Observation, data_cell, source_key
from ppl.ir.schema import Dimension, column_key
from ppl.progress import announce
from ppl.results.arviz_export import Labelled, to_arviz
from ppl.results.elements import Elements
from ppl.results.posterior import Axis

# Beyond the first it is kept in single precision, and beyond the second only if asked for.
_MANY_VALUES, _TOO_MANY_VALUES = 2**24, 2**27


def with_data(fit: Fit, variables: Sequence[Elements], with_likelihood: bool | None) -> Any:
    require_extra("arviz")
    observed, pointwise = _observed_data(fit.sample.problem), []
    if with_likelihood or (with_likelihood is None and observed):
        try:
            pointwise.append(_pointwise(fit, observed, is_asked=bool(with_likelihood)))
        except PplError as error:
            if with_likelihood:
                raise
            announce(f"The log likelihood is left out: {error.diagnostics[0].message}.")
    return to_arviz(variables, fit.posterior, observed_data=observed, log_likelihood=pointwise)


def _observed_data(problem: Problem) -> list[Labelled]:
    """The columns and data values on the left of a `~`. An empty cell is NaN."""
    schema, found = problem.checked.schema, []
    values = [s.value for s in problem.checked.statements if isinstance(s, Observation)]
    reached = ir.postorder(values, lambda node: () if data_cell(node) else node.args)
    declared: dict[str, tuple[Dimension | None, tuple[Dimension | None, ...]]] = {
        name: (value.type.dimension, value.dimensions) for name, value in schema.values.items()
    }
    for table in schema.tables.values():
        for column in table.columns:
            rows = None if column.type.kind == "list" else schema.dimensions[table.name]
            axes = (rows, column.group) if column.group else (rows,)
            declared[column_key(table.name, column.name)] = column.type.dimension, axes
    for key in dict.fromkeys(map(source_key, filter(None, map(data_cell, reached)))):
        (dimension, over), cells = declared[key], problem.dataset.arrays[key]
        empty = empty_cells(problem.dataset, key)
        named = tuple(
            Axis(d.name if d else f"{key}_item", problem.labels(d, size))
            for d, size in zip(over, cells.shape, strict=True)
        )
        labels = problem.labels(dimension) if dimension and not dimension.positional else None
        cells = np.where(empty, np.nan, cells) if empty.any() else cells.copy()
        found.append(Labelled(key, named, cells, labels))
    return found


def _pointwise(fit: Fit, observed: list[Labelled], *, is_asked: bool) -> Labelled:
    sample, points = fit.sample, Points(fit.sample.problem)
    draws = math.prod(sample.shape)
    if any(variable.sample_shape != sample.shape for variable in fit.posterior.variables):
        raise PplError(Diagnostic("E0654", "not all draws of the unknowns were stored"))
    if draws * points.count > _TOO_MANY_VALUES and not is_asked:
        size = f"it would take {4e-9 * draws * points.count:.1f} GB"
        raise PplError(Diagnostic("E0411", f"{size}, and `pplc compare` does without it"))
    precision = np.float32 if draws * points.count > _MANY_VALUES else np.float64
    values, done = np.empty((draws, points.count), precision), 0
    axes, order = points.layout
    likelihood = Likelihood(sample, points, points.singly)
    every = likelihood.at(sample, fit.threads, thinning=False)
    for block in likelihood.blocks(every, range(points.count)):
        values[done : done + len(block)] = block[:, order]
        done += len(block)
    name = observed[0].name if len(observed) == 1 else "observations"
    return Labelled(name, axes, values.reshape(*sample.shape, *(len(a.labels) for a in axes)))
