"""Rewrites a model so that it reads sums over a table's rows, and computes those batch by batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.analysis.faults import NO_FAULT, first
from ppl.analysis.terms import Obstacle
from ppl.binding.problem import Problem
from ppl.binding.validation import EmptyCells, faults_of, observations_by_input, settle
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic
from ppl.ir import Node
from ppl.ir.model import (
    Axis,
    Factor,
    Law,
    Loop,
    Model,
    Observation,
    Report,
    Requirement,
    Statement,
    Support,
    expressions,
)
from ppl.ir.schema import size_key
from ppl.streaming.aggregates import Aggregate, Aggregates
from ppl.streaming.families import Family, Provided, Reduced
from ppl.streaming.reuse import SharingProblem, Store
from ppl.streaming.rows import Rows
from ppl.streaming.summands import Splitter, Summand
from ppl.transform.copying import Copier
from ppl.transform.joint import Joint
from ppl.transform.missing import with_missing

# The sums may hold this many numbers, or else this share of as many as the table has.
_FREE_CELLS, _LARGEST_SHARE = 1 << 23, 0.5
_FEW_CLASSES = 256


class Reduction:
    """Raises Obstacle, here or in `run`, if the model needs the rows themselves."""

    def __init__(self, model: Model, table: str, *, cache: bool) -> None:
        self._checked, self._cache = model, cache
        self._rows, self._store = Rows(table), Store()
        self._aggregates = Aggregates(self._rows)
        self._batch_model = self._with_aggregates(model)
        observed = observations_by_input(self._batch_model)
        self._model = with_missing(self._batch_model, observed, {})
        self._families: dict[tuple[tuple[Node, ...], frozenset[Node]], Family] = {}
        self._origins: dict[Family, list[Statement]] = {}
        self._kept = self._take_apart()
        self.empty_cells: dict[str, EmptyCells] = {}

    def _with_aggregates(self, model: Model) -> Model:
        copier = Copier(model, self._aggregates.rule)
        copy = copier.model(list(map(copier.statement, model.statements)))
        is_fixed, reports = Dependence().is_fixed, []
        for report in copy.reports:
            report = report._replace(element=self._aggregates.number(report.element))
            if not self._reads_rows(report):
                reports.append(report)
            elif report.asked or not is_fixed(report.element):
                raise Obstacle("it reports a value that needs the rows", report.span)
        for check in copy.checks:
            statistics = (statistic.report for statistic in check.statistics)
            if self._rows.touches(check.condition) or any(map(self._reads_rows, statistics)):
                raise Obstacle("a check needs the rows", check.span)
        return replace(copy, reports=reports)

    def _reads_rows(self, report: Report) -> bool:
        return any(map(self._rows.touches, [report.element, *report.indices]))

    def _take_apart(self) -> list[Statement]:
        """Sorts what the rows add to the density into families, and gives the other statements."""
        rows, model = self._rows, self._model
        over = [s for s in model.statements if any(map(rows.touches, expressions(s)))]
        for statement in over:
            if not isinstance(statement, Observation | Factor | Requirement):
                raise Obstacle("it defines a value from the rows", statement.span)
            if isinstance(statement, Requirement):
                rows.require_local(statement.indices, [statement.guard, statement.condition])
            if any(n.op == "checked" and n.varies for n in ir.postorder(expressions(statement))):
                raise Obstacle("each row has an index to check in each draw", statement.span)
        splitter = Splitter(rows, model.unknowns)
        for term in Joint(replace(model, statements=over)).terms:
            assert term.origin
            for summand in splitter.summands(term):
                self._file(summand, term.origin)
        return [statement for statement in model.statements if statement not in over]

    def _file(self, summand: Summand, origin: Statement) -> None:
        keys = summand.keys
        fixed = [*keys, summand.weight, *(family.cells for family in summand.columns)]
        self._rows.require_local(summand.loops, fixed)
        rest = ir.Rewriter(lambda _: None, {key: ir.convert(0, key.type) for key in keys})
        if any(node.varies for node in (*fixed, *summand.loops)) or any(
            self._rows.touches(rest(node)) for node in summand.varying
        ):
            raise Obstacle("its unknowns tie rows together", origin.span)
        new = Family(summand.loops, keys)
        family = self._families.setdefault((summand.loops, frozenset(keys)), new)
        family.summands.append(summand)
        self._origins.setdefault(family, []).append(origin)

    @property
    def alikeness(self) -> float:
        """How many rows a class has so far, in the family where they are fewest."""
        counts = [(f.rows_seen, f.classes.count) for f in self._families.values() if f.classes]
        return min((rows / count for rows, count in counts if count > _FEW_CLASSES), default=np.inf)

    def run(self, base: Dataset, batches: Iterable[Dataset]) -> Problem:
        """It goes through the `batches` once, and once more for each level of aggregates."""
        provided, found = Provided(), self._aggregates.found.values()
        for level in sorted({aggregate.level for aggregate in found}):
            self._aggregate([a for a in found if a.level == level], batches, provided)
        wanted = [node for family in self._families.values() for node in family.wanted()]
        warnings, height, cells = dict[object, Diagnostic](), 0, 0
        for batch in batches:
            problem = self._problem(self._batch_model, batch, provided)
            self._settle(problem)
            height += len(batch.labels[self._rows.table])
            cells += sum(a.size for key, a in batch.arrays.items() if self._rows.owns(key))
            values = iter(problem.evaluate(wanted))
            for family in self._families.values():
                family.add(values, max(_FREE_CELLS, _LARGEST_SHARE * cells))
            for warning in batch.warnings:
                warnings.setdefault((warning.code, warning.span or warning.place), warning)
        statements = [*self._kept, *self._reduced(provided)]
        statements.sort(key=lambda statement: statement.order)
        arrays = {key: array for key, array in base.arrays.items() if not self._rows.owns(key)}
        dataset = replace(
            base,
            arrays=arrays | provided.arrays | {size_key(self._rows.table): np.array(height)},
            labels=base.labels | {self._rows.table: range(height)},
            warnings=(*base.warnings, *warnings.values()),
        )
        return Problem(replace(self._model, statements=statements), dataset, cache=self._cache)

    def _problem(self, model: Model, batch: Dataset, provided: Provided) -> Problem:
        dataset = replace(batch, arrays=batch.arrays | provided.arrays)
        return SharingProblem(model, dataset, self._store, cache=self._cache)

    def _settle(self, problem: Problem) -> None:
        for found in settle(problem):
            if found.imputed:
                raise Obstacle(f"the empty cells of `{found.key}` are unknowns")
            earlier = self.empty_cells.get(found.key) if self._rows.owns(found.key) else None
            cells = found.cells + (earlier.cells if earlier else 0)
            self.empty_cells[found.key] = found._replace(cells=cells)

    def _aggregate(
        self, aggregates: Sequence[Aggregate], batches: Iterable[Dataset], provided: Provided
    ) -> None:
        wanted, totals = [ir.tabulate(a.indices, a.node) for a in aggregates], None
        for batch in batches:
            problem = self._problem(self._checked, batch, provided)
            faults = faults_of(problem)
            each = (ir.reduce_over("min", a.indices, faults.of([a.node])) for a in aggregates)
            faulty, *shares = problem.evaluate([ir.ne(first(list(each)), NO_FAULT), *wanted])
            if faulty:
                settle(problem)  # names the cell, unless it is to be imputed
                raise Obstacle("an aggregate reads empty cells")
            pairs = zip(aggregates, totals or shares, shares, strict=True)
            totals = [a.join(total, share) for a, total, share in pairs] if totals else shares
        for aggregate, total in zip(aggregates, totals or (), strict=True):
            provided.name(aggregate.key, total, aggregate.node.type)

    def _reduced(self, provided: Provided) -> Iterator[Statement]:
        for family, origins in self._origins.items():
            for origin, reduced in zip(origins, family.reduced(provided), strict=True):
                yield _statement(origin, reduced)


def _statement(origin: Statement, reduced: Reduced) -> Statement:
    """It keeps its kind, since running forward leaves observations out and refuses factors."""
    index, guard, value = reduced
    loops = (Loop(index, index, Axis(ir.size_of(index))),)
    if isinstance(origin, Requirement):
        message = origin.message.replace("{}", "not, in some row", 1)
        changes = {"condition": guard, "message": message, "shown": None, "observation": None}
        return replace(origin, loops=loops, guard=ir.TRUE, **changes)  # type: ignore[arg-type]
    if isinstance(origin, Observation):
        law = Law(origin.law.name, Support(), value, origin.law.sample)
        return Observation(origin.span, loops, guard, ir.const(0.0), (), law, order=origin.order)
    return Factor(origin.span, loops, guard, value, order=origin.order)
