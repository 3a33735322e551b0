"""Datasets that the model itself has made, each with the true values behind it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.backend.kernel import Floats
from ppl.binding.failures import Test
from ppl.binding.problem import Problem
from ppl.binding.validation import validate
from ppl.data.dataset import Array, Dataset, Mask
from ppl.data.numerals import LARGEST_INTEGER
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.prior import NO_RUN, NoRun, Prior
from ppl.forward.redrawing import Cells, declaration, empty_cells, with_cells
from ppl.inference.reporting import described
from ppl.ir import Node
from ppl.ir.model import Draw, Observation, source_key
from ppl.ir.schema import Dimension, Schema, column_key, first_key
from ppl.recursion import deep_recursion
from ppl.results import posterior
from ppl.results.elements import Elements

_OF_VALUES = ("E0401", "E0402", "E0409")


@dataclass(frozen=True)
class Simulated:
    """One made-up `dataset`. `variables` are the reported values behind it, as one draw each."""

    schema: Schema
    dataset: Dataset
    variables: tuple[posterior.Variable, ...]

    @property
    def data(self) -> dict[str, Any]:
        """A Polars frame for each table, and each scalar and array: what `Model.fit` takes."""
        from ppl.forward.tables import as_data

        return as_data(self.schema, self.dataset)

    @property
    def truth(self) -> dict[str, Any]:
        """Each true value under the name that a summary gives it, such as `theta[A]`."""
        found: dict[str, Any] = {}
        for elements in (Elements(variable, 1) for variable in self.variables):
            found |= zip(elements.names, elements.typed(elements.draws[0, 0]).tolist(), strict=True)
        return found

    @property
    def finite_truth(self) -> dict[str, Any]:
        """The same for strict JSON, with None for what is infinite or undefined."""
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in self.truth.items()
        }

    def __getitem__(self, name: str) -> Array:
        """The true value of a variable, shaped like its axes."""
        variable = {variable.name: variable for variable in self.variables}[name]
        return Elements(variable, 1).typed(variable.draws[0, 0, ...])

    def __repr__(self) -> str:
        tables = (f"{name}: {len(self.dataset.labels[name]):,} rows" for name in self.schema.tables)
        return f"<ppl.Simulated {', '.join(tables)}>"


class Simulator:
    """`count` datasets like that of the problem, from one compile. They come in the same order
    whatever the count, unless the prior needs inference. `truth` fixes some of the unknowns.
    `readable` ones are still valid data when their labels are found from their cells alone."""

    @deep_recursion()
    def __init__(
        self,
        problem: Problem,
        count: int,
        truth: Mapping[str, object] | None = None,
        *,
        seed: int,
        threads: int = 1,
        readable: bool = False,
    ) -> None:
        self.count, self.seed, self._given = count, seed, problem
        self._prior = prior = Prior(problem, count, truth, seed=seed, threads=threads)
        self.redrawing = redrawing = prior.redrawing
        if prior.refusals:
            raise PplError(*prior.refusals)
        self._nodes: list[Node] = []
        self._tests = redrawing.conditions(of_values=True)
        for key, cells in redrawing.cells.items():
            at = [ir.fresh_index(size) for size in cells.source.shape]
            stored = ir.real(cells.stored(at))
            if not (redrawing.is_read_undrawn(key) or _is_padded(problem, key, cells)):
                stored = ir.select(redrawing.is_drawn(key, at), stored, ir.NAN)
            self._nodes.append(ir.tabulate(at, stored))
            self._tests += _range_tests(cells)
        self._tests += self._order_tests()
        self._tests += self._quoted_label_tests() if readable else ()
        self._nodes += [ir.tabulate(report.indices, report.element) for report in prior.reports]
        if obstacles := prior.obstacles([*self._nodes, *(test.failing for test in self._tests)]):
            hint = "choose its true value, as in `--true NAME=1`, or give it a proper prior"
            raise PplError(*(replace(o, hint=hint) if o.code == "E0502" else o for o in obstacles))
        masks = [ir.tabulate(r.indices, r.present or ir.TRUE) for r in prior.reports if r.present]
        found = iter(prior.problem.evaluate(masks))
        self._present = [next(found) if report.present else None for report in prior.reports]

    @property
    def notes(self) -> list[str]:
        """What the user should know about the datasets so far."""
        notes = list(self._prior.notes)
        for key, cells in self.redrawing.cells.items():
            if cells.variable.type is ir.REAL and cells.source.type is not ir.REAL:
                notes.append(f"The draws of `{key}` are rounded, since it holds whole numbers.")
        if dropped := self._prior.dropped:
            notes.append(
                f"{dropped:,} of the runs broke a condition of the model or overflowed, "
                "and others took their place."
            )
        return notes

    def lost_labels(self, dataset: Dataset) -> set[str]:
        """The dimensions with labels that no cell has any longer."""
        dimensions = (cells.type.dimension for cells in self.redrawing.cells.values())
        schema = self._given.checked.schema
        return {d.name for d in dimensions if d and not _spelled(schema, dataset, d).all()}

    def _order_tests(self) -> Iterator[Test]:
        """The model saw the rows in their present order, so new cells must leave them in it."""
        for table in self._prior.problem.model.schema.tables.values():
            by, order = (
                self.redrawing.cells.get(column_key(table.name, name or ""))
                for name in (table.by, table.order)
            )
            if by:
                message = f"`{table.by}` groups the rows of `{table.name}`, so it cannot be redrawn"
                raise PplError(Diagnostic("E0521", message, by.variable.span))
            if order:
                (size,) = order.source.shape
                row = ir.fresh_index(size)
                firsts = ir.input_(first_key(table.name), ir.BOOL, [size])
                is_first = ir.get(firsts, row) if table.by else ir.eq(row, 0)
                is_later = ir.lt(
                    order.stored([ir.clamp(ir.sub(row, 1), size)]), order.stored([row])
                )
                message = f"`{table.order}` orders the rows, but its draws are not in order"
                cause = Diagnostic(NO_RUN, message, order.variable.span)
                failing = ir.reduce("or", row, ir.not_(ir.or_(is_first, is_later)))
                yield Test([], failing, [], partial(replace, cause))

    def _quoted_label_tests(self) -> Iterator[Test]:
        """A label that the model names has to be in the data, for the data to be read back."""
        problem, redrawn = self._prior.problem, self.redrawing.cells
        for key, dimension, text, span in problem.model.labels:
            place = int(problem.inputs.array(key))
            if not _spelled(problem.model.schema, problem.dataset, dimension, redrawn)[place]:
                found = []
                for cells in (c for c in redrawn.values() if c.type.dimension is dimension):
                    at = [ir.fresh_index(size) for size in cells.source.shape]
                    found.append(ir.reduce_over("or", at, ir.eq(cells.stored(at), place)))
                cause = Diagnostic(NO_RUN, f'no cell has the label "{text}"', span)
                yield Test([], ir.not_(ir.combine("or", found, False)), [], partial(replace, cause))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Simulated]:
        problem, columns = self._prior.problem, len(self.redrawing.cells)
        for number, values in enumerate(self._runs()):
            dataset = self._dataset(values[:columns])
            if number == 0:
                self._check(dataset)
            parts = zip(self._prior.reports, values[columns:], self._present, strict=True)
            variables = (described(problem, r, x[None, None], has) for r, x, has in parts)
            yield Simulated(problem.model.schema, dataset, tuple(variables))

    def _runs(self) -> Iterator[list[Floats]]:
        try:
            for block in self._prior.runs([*self._nodes, ir.ZERO], self._tests, self.count):
                for run in range(len(block[-1])):
                    yield [part[run, ...] for part in block[:-1]]
        except NoRun as failure:
            # A mistake in the data, such as an empty predictor, makes every run fail.
            values = self._prior.evaluator.values(self._nodes, np.array([failure.number]))
            columns = [np.nan_to_num(x[0], posinf=0, neginf=0) for x in values]
            try:
                self._check(self._dataset(columns[: len(self.redrawing.cells)]))
            except PplError as error:
                if causes := [d for d in error.diagnostics if d.code not in _OF_VALUES]:
                    raise PplError(*causes) from None
            raise

    @deep_recursion()
    def _check(self, dataset: Dataset) -> None:
        """Refuses what a fit would."""
        validate(Problem(self._given.checked, dataset, cache=True))

    def _dataset(self, columns: Sequence[Floats]) -> Dataset:
        """Empty cells stay empty, unless the whole column was."""
        dataset = self._given.dataset
        for key, drawn in zip(self.redrawing.cells, columns, strict=True):
            reached, was_empty = self.redrawing.reachable[key], empty_cells(dataset, key)
            gaps = was_empty & (~reached | (not was_empty[reached].all()))
            values = np.where(reached, drawn, dataset.arrays[key])
            dataset = with_cells(dataset, key, np.where(gaps, np.nan, values))
        return replace(dataset, warnings=())


def _is_padded(problem: Problem, key: str, cells: Cells) -> bool:
    """Whether the given data has numbers even in the cells that its own values make it skip."""
    observations = (s for s in problem.checked.statements if isinstance(s, Observation))
    guards = (s.guard for s in observations if s.cell and source_key(s.cell) == key)
    is_full = not (cells.type.dimension or empty_cells(problem.dataset, key).any())
    return is_full and all(map(Dependence().is_fixed, guards))


def _spelled(
    schema: Schema, dataset: Dataset, dimension: Dimension, without: Collection[str] = ()
) -> Mask:
    """Which of a dimension's labels the declarations or the cells give."""
    found = np.full(len(dataset.labels[dimension.name]), dimension.kind != "found")
    for key in (key for key in dataset.cell_places if key in dataset.arrays):
        type, axes = declaration(schema, key)
        found |= dimension in axes
        if type.dimension is dimension and key not in without:
            found[dataset.arrays[key][~empty_cells(dataset, key)]] = True
    return found


def _range_tests(cells: Cells) -> list[Test]:
    """A vague prior can give numbers that no table holds."""
    largest = np.finfo(float).max if cells.source.type is ir.REAL else LARGEST_INTEGER
    tests = []
    for draw in cells.variable.draws:

        def explain(draw: Draw = draw) -> Diagnostic:
            message = f"this gives `{draw.variable.name}` a value that is too large, or no number"
            return Diagnostic(NO_RUN, message, draw.span, "narrow the priors")

        fits = ir.le(ir.abs_(ir.real(draw.variable.read(draw.at))), float(largest))
        failing = ir.and_(draw.guard, ir.reduce_over("or", draw.elements, ir.not_(fits)))
        tests.append(Test(draw.loops, failing, [], explain))
    return tests
