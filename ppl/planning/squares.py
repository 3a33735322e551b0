"""Sums of squares over many rows, replaced by as many rows as there are coefficients.

The new rows are the triangle of a QR factorisation of the centred columns, and their mean. Raw
moments would do the same in theory, but lose every digit on a column of timestamps.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.terms import Mentions, Piece, pieces, regrouped, split, whole
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir import Node
from ppl.ir.model import Draw, Variable
from ppl.native.library import load_library
from ppl.transform.joint import Joint
from ppl.transform.sums import factors, is_extreme

_FEWEST_ROWS, _MOST_CELLS = 64, 1e8
_ONE = ir.const(1.0)


class Columns(NamedTuple):
    """Each value of `indices` gives a column of `cells`, with the coefficient `node`."""

    indices: tuple[Node, ...]
    cells: Node
    node: Node


def shorten_squares(problem: Problem, joint: Joint, variables: Collection[Variable]) -> None:
    mentions = Mentions(variables)

    def step(piece: Piece) -> list[Piece] | None:
        return split(piece, mentions) if mentions(piece.node) else None

    for term in joint.mentioning(variables):
        rows = problem.sizes.iterations(term.indices)
        if (
            term.wall
            or isinstance(term.origin, Draw)
            or rows < _FEWEST_ROWS
            or not ir.is_rectangular(term.indices)
        ):
            continue
        found = list(pieces(whole(term.value, term.indices), step))
        shortened = [_shortened(problem, piece, mentions) for piece in found]
        if any(shortened):
            joint.replace(
                [term],
                regrouped(term, (new or old for new, old in zip(shortened, found, strict=True))),
            )


def _shortened(problem: Problem, piece: Piece, mentions: Mentions) -> Piece | None:
    rows = piece.indices
    if piece.node.op != "square" or piece.mask.varies or not ir.is_rectangular(rows):
        return None
    scale, residual = factors(piece.node.args[0], rows)
    outside, weight = factors(piece.weight, rows)
    columns = linear_columns(residual, rows, mentions)
    if columns is None or weight.varies or any(c.node.free.intersection(rows) for c in columns):
        return None
    width = sum(problem.sizes.iterations(family.indices) for family in columns)
    count = problem.sizes.iterations(rows)
    if count < 2 * width or count * width > _MOST_CELLS:
        return None
    tables = [
        ir.tabulate([*c.indices, *rows], ir.masked(piece.mask, ir.real(c.cells))) for c in columns
    ]
    weights, *values = problem.evaluate(
        [ir.tabulate(rows, ir.masked(piece.mask, ir.real(weight))), *tables]
    )
    with problem.timing("squares"):
        short = (
            _triangle(
                np.concatenate([v.reshape(-1, weights.size) for v in values]), weights.ravel()
            )
            if weights.size
            else None
        )
    if short is None:
        return None
    sign, triangle = short
    row, terms, start = ir.fresh_index(problem.provide_number(len(triangle.T))), [], 0
    for family, own in zip(columns, values, strict=True):
        shape = own.shape[: len(family.indices)]
        cells = triangle[start : start + own.size // weights.size].reshape(
            (*shape, len(triangle.T))
        )
        # A coefficient that no row reaches need not be a number.
        product = ir.mul if cells.any(axis=-1).all() else ir.times
        cell = ir.get(problem.provide(cells), *family.indices, row)
        terms.append(ir.sum_over(family.indices, product(cell, family.node)))
        start += own.size // weights.size
    node = ir.square(ir.mul(scale, ir.total(terms)))
    return Piece((row,), ir.TRUE, ir.mul(sign, outside), node)


def linear_columns(
    residual: Node, rows: tuple[Node, ...], mentions: Mentions
) -> list[Columns] | None:
    """The residual as fixed columns times coefficients, with all it can in the columns."""

    def step(piece: Piece) -> list[Piece] | None:
        node = piece.node
        if not node.varies or node.free.isdisjoint(rows):
            return None
        shared, own = factors(node, rows)
        if node.op in ("mul", "div") and not own.varies:
            return [piece.holding(shared, own)]
        return split(piece, mentions)

    merged: dict[tuple[tuple[Node, ...], Node], list[Node]] = {}
    for piece in pieces(whole(residual), step):
        if piece.weight.varies or piece.mask.varies or not ir.is_rectangular(piece.indices):
            return None
        cells, node = (
            (piece.weight, piece.node)
            if piece.node.varies
            else (ir.mul(piece.weight, piece.node), _ONE)
        )
        merged.setdefault((piece.indices, node), []).append(ir.masked(piece.mask, cells))
    return [Columns(indices, ir.total(cells), node) for (indices, node), cells in merged.items()]


def _triangle(columns: Floats, weights: Floats) -> tuple[float, Floats] | None:
    """The weights' common sign, and the new columns, each as a row."""
    sign = -1.0 if weights.sum() < 0 else 1.0
    weights = sign * weights
    if not (weights.min() >= 0 and weights.any() and np.isfinite(columns.sum() + weights.sum())):
        return None
    sizes = np.maximum(columns.max(axis=1), -columns.min(axis=1))
    if any(map(is_extreme, [*sizes, weights.max()])):
        return None
    total = weights.sum()
    # Measured from one of its own cells, a constant column is exactly zero.
    origin = columns[:, np.argmax(weights)].copy()
    columns -= origin[:, None]
    mean = np.einsum("ij,j", columns, weights) / total
    columns -= mean[:, None]
    columns *= np.sqrt(weights)
    triangle = np.zeros((len(columns), len(columns)))
    load_library("squares").function("triangle")(triangle, columns, *columns.shape)
    return sign, np.column_stack([triangle, np.sqrt(total) * (origin + mean)])
