"""A model whose observed cells are variables like any other, so that it can run forward."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.dependence import Dependence
from ppl.analysis.guarantees import Guarantees
from ppl.backend.kernel import Floats
from ppl.binding.failures import Test, requirement_test
from ppl.binding.problem import Problem
from ppl.check.values import size_node
from ppl.data.dataset import Dataset, Mask
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.aggregates import Kept
from ppl.forward.outcomes import Outcome, composed
from ppl.forward.truth import held_at
from ppl.ir import Node
from ppl.ir.model import (
    Axis,
    Draw,
    Model,
    Observation,
    Report,
    Requirement,
    Statement,
    Support,
    Variable,
    cell_source,
    expressions,
    mapped,
)
from ppl.ir.rewriting import Rule
from ppl.ir.schema import CellType, Dimension, Schema, missing_key
from ppl.transform.copying import Copier
from ppl.transform.joint import holds


def empty_cells(dataset: Dataset, key: str) -> Mask:
    marks = dataset.arrays.get(missing_key(key))
    return np.zeros(dataset.arrays[key].shape, bool) if marks is None else marks.astype(bool)


def with_cells(dataset: Dataset, key: str, values: Floats) -> Dataset:
    """NaN marks an empty cell."""
    arrays, empty = dict(dataset.arrays), np.isnan(values)
    is_real = arrays[key].dtype.kind == "f"
    arrays[key] = np.array(values if is_real else np.where(empty, 0, values), arrays[key].dtype)
    arrays.pop(missing_key(key), None)
    if empty.any():
        arrays[missing_key(key)] = np.array(empty, np.int64)
    return replace(dataset, arrays=arrays)


def declaration(schema: Schema, key: str) -> tuple[CellType, tuple[Dimension | None, ...]]:
    """The type of an input's cells, and the dimensions of its axes."""
    if key in schema.values:
        return schema.values[key].type, schema.values[key].dimensions
    table, _, name = key.partition(".")
    column = next(column for column in schema.tables[table].columns if column.name == name)
    rows = None if column.type.kind == "list" else schema.dimensions[table]
    return column.type, (rows, *[column.group] * bool(column.group))


def may_be_reached(
    problem: Problem, visits: Sequence[definedness.Visit], shape: Sequence[Node]
) -> Mask:
    """The elements that some visit reaches, if every condition on an unknown holds."""
    visits, is_fixed = definedness.possible(visits, problem.dependence), problem.dependence.is_fixed
    is_placed = all(is_fixed(node) for visit in visits for node in (*visit.at, *visit.indices))
    if not is_placed or definedness.reaches_each_once(visits, shape):
        return np.ones(problem.whole_numbers(shape), bool)
    at = [ir.fresh_index(size) for size in shape]
    (counts,) = problem.evaluate([ir.tabulate(at, definedness.counter(visits, shape)(*at))])
    return np.asarray(counts > 0)


class Cells(NamedTuple):
    """An observed column or data value. Its `variable` is zero where no `~` is reached."""

    source: Node
    type: CellType
    variable: Variable

    def stored(self, at: Sequence[Node]) -> Node:
        """The drawn value, as the column's type can hold it."""
        value = self.variable.read(at)
        if value.type is ir.REAL and self.source.type is not ir.REAL:
            value = ir.convert(ir.apply("round", value), ir.INT)
        if (dimension := self.type.dimension) and self.variable.dimension is not dimension:
            return ir.clamp(ir.convert(value, ir.INT), size_node(dimension))
        is_truth = self.source.type is ir.BOOL and value.type is not ir.BOOL
        return ir.ne(value, 0) if is_truth else ir.convert(value, self.source.type)


class Redrawing:
    """`problem` has the new model. Whatever read an observed cell reads its new value there, unless
    the cell is `kept`, or no `~` can reach it. `reachable` marks those that one can.
    Unknowns take the values that are `chosen` for them."""

    def __init__(
        self,
        problem: Problem,
        model: Model,
        outcomes: Sequence[Outcome],
        aggregates: Kept,
        kept: Mapping[str, Mask] | None = None,
        chosen: Mapping[Variable, Floats] | None = None,
    ) -> None:
        self._aggregates, self._chosen = aggregates, chosen or {}
        self.problem, self._original, self._outcomes = problem, model, outcomes
        for prepare in filter(None, (outcome.prepare for outcome in outcomes)):
            prepare(problem)
        self._build({})
        self.reachable = {
            key: may_be_reached(problem, self._visits(key), cells.source.shape)
            for key, cells in self.cells.items()
        }
        unread = {key: ~mask | (kept or {}).get(key, False) for key, mask in self.reachable.items()}
        masks = {key: problem.provide(np.asarray(m)) for key, m in unread.items() if m.any()}
        if masks:
            self._build(masks, as_given=[key for key in masks if unread[key].all()])

    @property
    def variables(self) -> list[Variable]:
        return [cells.variable for cells in self.cells.values()]

    @property
    def reports(self) -> list[Report]:
        """Those that a fit gives, and whose size no draw decides."""
        was_fixed, is_fixed = Dependence().is_fixed, self.problem.dependence.is_fixed
        return [
            new
            for old, new in zip(self._original.reports, self.problem.model.reports, strict=True)
            if (old.asked or not was_fixed(old.element)) and all(map(is_fixed, new.indices))
        ]

    def _build(self, unread: Mapping[str, Node], as_given: Collection[str] = ()) -> None:
        self.cells = {key: self._cells(key) for key in dict.fromkeys(o.key for o in self._outcomes)}

        def read(cells: Cells, at: Sequence[Node]) -> Node:
            if (mask := unread.get(cells.variable.name)) is None:
                return cells.stored(at)
            is_unread = ir.ne(ir.get(mask, *at), 0)
            return ir.select(is_unread, ir.get(cells.source, *at), cells.stored(at))

        sources = {cells.source: cells for key, cells in self.cells.items() if key not in as_given}

        def whole(node: Node) -> Node:
            if node not in sources or not node.shape:
                return node
            at = [ir.fresh_index(size) for size in node.shape]
            return ir.tabulate(at, read(sources[node], at))

        def rule(node: Node) -> Node | None:
            source, at = cell_source(node)
            if source in sources and not node.shape:
                return read(sources[source], at)
            if node.op in ("routine", "group"):
                return ir.rebuild(node, list(map(whole, node.args)))
            return None

        self._copy(rule)

    def _copy(self, rule: Rule) -> None:
        replacements, only = self._aggregates
        marks = {node: ir.input_(f"#kept{k}", node.type) for k, node in enumerate(replacements)}
        if only is not None:
            replacements = {marks[node]: new for node, new in replacements.items()}
        copier, marked = (
            Copier(self._original, rule, replacements),
            ir.Rewriter(lambda _: None, marks),
        )
        statements: list[Statement] = []
        for old in self._original.statements:
            first = marked if marks and only and old in only else lambda node: node
            new = copier.statement(mapped(old, first))
            if isinstance(old, Draw) and old.variable in self._chosen:
                statements += held_at(self.problem, cast(Draw, new), self._chosen[old.variable])
            else:
                change = composed(copier.expression, first)
                own = [outcome for outcome in self._outcomes if outcome.observation is old]
                statements += [self._draw(outcome, new, change) for outcome in own] or [new]
        self.problem.use(copier.model(statements))
        self.copy_of = copier.variable

    def _cells(self, key: str) -> Cells:
        own = [outcome for outcome in self._outcomes if outcome.key == key]
        source, first = cell_source(own[0].cell)[0], own[0].observation
        cell_type, dimensions = declaration(self._original.schema, key)
        type = ir.common_type([ir.zero(outcome.type) for outcome in own])
        agree = all(o.observation.law.support.dimension is cell_type.dimension for o in own)
        axes = tuple(map(Axis, source.shape, dimensions))
        dimension = cell_type.dimension if agree else None
        return Cells(source, cell_type, Variable(key, first.span, type, axes, dimension))

    def _draw(self, outcome: Outcome, copy: Statement, change: Callable[[Node], Node]) -> Draw:
        assert isinstance(copy, Observation)
        sample = functools.cache(lambda: ir.masked(copy.guard, outcome.draw(change)))
        law = replace(copy.law, sample=sample)
        if copy.law.support.type is not outcome.type or not outcome.observation.cell:
            law.support = Support(outcome.type)
        at = tuple(map(change, cell_source(outcome.cell)[1]))
        variable = self.cells[outcome.key].variable
        return Draw(
            copy.span, copy.loops, copy.guard, variable, at, copy.elements, law, order=copy.order
        )

    def refuse_resized_unknowns(self) -> None:
        """The draws of a fit do not suit an unknown whose size follows new cells."""
        for variable in self.problem.model.unknowns:
            if not all(map(self.problem.dependence.is_fixed, variable.shape)):
                message = f"how many elements `{variable.name}` has depends on cells that are drawn"
                raise PplError(Diagnostic("E0521", message, variable.span))

    def _visits(self, key: str) -> list[definedness.Visit]:
        visits = list(map(definedness.visit_of, self.cells[key].variable.draws))
        return definedness.merged(visits, self.problem.dependence)

    def is_drawn(self, key: str, at: Sequence[Node]) -> Node:
        """Whether a `~` reaches this cell, if it is `reachable`."""
        visits, dependence = self._visits(key), self.problem.dependence
        shape = self.cells[key].source.shape
        if all(dependence.is_fixed(n) for v in visits for n in (v.guard, *v.at, *v.indices)):
            return ir.TRUE
        if all(definedness.reaches_each_once([v._replace(guard=ir.TRUE)], shape) for v in visits):
            guards = (ir.substitute(v.guard, dict(zip(v.at, at, strict=True))) for v in visits)
            return ir.combine("or", guards, False)
        return ir.lt(0, definedness.counter(visits, shape)(*at))

    def is_read_undrawn(self, key: str) -> bool:
        """Whether the model may read a cell that no `~` has reached, which then cannot be empty."""
        variable, model = self.cells[key].variable, self.problem.model
        places = [(s.guard, expressions(s)) for s in model.statements]
        places += [(ir.TRUE, [report.element]) for report in model.reports]
        return not all(
            any(
                draw.at == node.args and set(ir.conjuncts(draw.guard)) <= set(ir.conjuncts(guard))
                for draw in variable.draws
            )
            for guard, nodes in places
            for node in ir.postorder(nodes)
            if node.op == "read" and node.attr is variable
        )

    def value_or_nan(self, key: str, at: Sequence[Node]) -> Node:
        return ir.select(self.is_drawn(key, at), ir.real(self.cells[key].variable.read(at)), ir.NAN)

    def conditions(self, *, of_values: bool) -> list[Test]:
        """What must hold for a run to have a density above zero. A draw lies in its own support
        unless rounding takes it out, and `of_values` asks for that to be tested too."""
        simplified = Guarantees().simplified
        statements = (s for s in self.problem.model.statements if isinstance(s, Requirement))
        return [
            requirement_test(self.problem, s)
            for s in statements
            if not s.advisory
            if (of_values if s.observation else simplified(holds(s)) is not ir.TRUE)
        ]
