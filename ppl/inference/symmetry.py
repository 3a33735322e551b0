"""Dimensions whose labels the model cannot tell apart, such as the components of a mixture."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.binding.problem import Problem
from ppl.ir.model import Variable
from ppl.ir.schema import Dimension
from ppl.sampling.target import Floats
from ppl.transform.joint import Joint


def candidates(problem: Problem, variables: list[Variable]) -> list[Dimension]:
    """Those of the variables' dimensions that no data refers to and no order settles."""
    schema = problem.model.schema
    columns = [column for table in schema.tables.values() for column in table.columns]
    taken = {d for column in columns for d in (column.group, column.type.dimension)}
    taken |= {
        d for value in schema.values.values() for d in (*value.dimensions, value.type.dimension)
    }
    taken |= {
        v.axes[-1].dimension
        for v in variables
        if any(d.law.support.structure == "ordered" for d in v.draws)
    }
    # An array of discrete unknowns alone has no components: its elements are merely exchangeable.
    found = [variable.dimension for variable in variables]
    found += [axis.dimension for v in variables if v.type is ir.REAL for axis in v.axes]
    return [
        d
        for d in dict.fromkeys(found)
        if d and d.kind != "table" and d not in taken and len(problem.labels(d)) > 1
    ]


def interchangeable(
    problem: Problem, joint: Joint, points: Mapping[Variable, Floats], dimensions: list[Dimension]
) -> list[Dimension]:
    """Those for which a swap and a rotation leave the density the same, at every point.

    The points lie along the first axis of each variable's values.
    """
    inputs = {
        v: ir.input_(f"#{k}", ir.REAL, joint.shape(v), "argument") for k, v in enumerate(points)
    }

    def rule(node: ir.Node) -> ir.Node | None:
        return (
            ir.convert(ir.get(inputs[node.attr], *node.args), node.type)
            if node.op == "read"
            else None
        )

    total = ir.real(ir.total(ir.sum_over(term.indices, term.value) for term in joint.terms))
    kernel = problem.kernel(ir.Program(tuple(inputs.values()), (ir.Rewriter(rule)(total),)))

    def density(dimension: Dimension, order: NDArray[np.int64]) -> Floats:
        arrays = []
        for variable, values in points.items():
            for axis in _axes_over(variable, [dimension]):
                values = np.take(values, order, axis + 1)
            if variable.dimension is dimension:
                values = np.argsort(order)[values.astype(int)]
            arrays.append(values.reshape(len(values), -1))
        return kernel.run_each(np.concatenate(arrays, axis=-1))

    def is_symmetric(dimension: Dimension) -> bool:
        plain = np.arange(len(problem.labels(dimension)))
        same, *others = (
            density(dimension, order)
            for order in (plain, np.roll(plain, 1), np.r_[1, 0, plain[2:]])
        )
        return bool(np.isfinite(same).all() and np.allclose(others, same, rtol=1e-10, atol=1e-9))

    return list(filter(is_symmetric, dimensions))


def _axes_over(variable: Variable, dimensions: list[Dimension]) -> list[int]:
    return [place for place, axis in enumerate(variable.axes) if axis.dimension in dimensions]


def is_affected(variable: Variable, dimensions: list[Dimension]) -> bool:
    return variable.dimension in dimensions or bool(_axes_over(variable, dimensions))


def invariants(
    problem: Problem, variable: Variable, draws: Floats, dimensions: list[Dimension]
) -> Floats:
    """(draw, element), for draws (draw, *axes): values sorted across the labels, or for a variable
    that takes those labels, how many elements take each, sorted."""
    if variable.dimension in dimensions:
        size, rows = len(problem.labels(variable.dimension)), len(draws)
        cells = draws.reshape(rows, -1).astype(np.int64) + size * np.arange(rows)[:, None]
        return np.sort(
            np.bincount(cells.ravel(), minlength=rows * size).reshape(rows, size)
        ).astype(float)
    axes = [axis + 1 for axis in _axes_over(variable, dimensions)]
    moved = np.moveaxis(draws, axes, range(-len(axes), 0))
    merged = moved.reshape((*moved.shape[: moved.ndim - len(axes)], -1))
    return np.sort(merged).reshape(len(draws), -1)
