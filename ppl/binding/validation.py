"""Checking the data against the model, and settling what its empty cells mean."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.dependence import cycles, parents
from ppl.analysis.faults import NO_FAULT, Faults, first
from ppl.analysis.overflow import IntegerFaults
from ppl.binding.definitions import defined_in_time, definition_tests
from ppl.binding.failures import Test, failures, loops_over, requirement_test
from ppl.binding.limits import refuse_vast
from ppl.binding.problem import Problem
from ppl.check.places import where_read
from ppl.diagnostics import Diagnostic, PplError, Span
from ppl.ir import Node
from ppl.ir.model import (
    Loop,
    Model,
    Observation,
    Report,
    Requirement,
    cell_source,
    expressions,
    source_key,
)
from ppl.ir.schema import Dimension, missing_key
from ppl.results.posterior import Finding
from ppl.transform.joint import holds, is_moving
from ppl.transform.missing import is_missing, with_missing

_Empty = dict[str, Callable[..., Node]]


class EmptyCells(NamedTuple):
    """Those of one input that stand on the left of a `~`."""

    key: str
    cells: int
    imputed: bool

    @property
    def note(self) -> Finding:
        what = f"{self.cells:,} empty cell" + "s" * (self.cells != 1)
        fate = "imputed" if self.imputed else "integrated out"
        verb = "was" if self.cells == 1 else "were"
        return Finding(f"`{self.key}` has {what}, which {verb} {fate}.")


def validate(problem: Problem) -> list[Finding]:
    """Raises PplError for data that the model cannot have made. Gives notes on empty cells."""
    return [found.note for found in settle(problem)]


def observations_by_input(model: Model) -> dict[str, list[Observation]]:
    observed: dict[str, list[Observation]] = {}
    for statement in model.statements:
        if isinstance(statement, Observation) and statement.cell:
            observed.setdefault(source_key(statement.cell), []).append(statement)
    return observed


def _incomplete(problem: Problem) -> list[str]:
    arrays = problem.dataset.arrays
    return [key for key in arrays if missing_key(key) in arrays]


def faults_of(problem: Problem) -> Faults:
    """Finds the reads of empty cells, and the stray indices."""
    empty = {key: _empty(problem, key) for key in _incomplete(problem)}
    return Faults(empty, problem.dependence.is_fixed)


def settle(problem: Problem) -> list[EmptyCells]:
    """Does what `validate` says, and gives the empty cells that it settled."""
    observed, incomplete = observations_by_input(problem.model), _incomplete(problem)
    _refuse_unknown_lengths(problem)
    refuse_vast(problem)
    structure = [
        *fault_tests(problem, _undrawn(problem, incomplete, observed)),
        *_tests_of_all_empty_cells(problem, incomplete, observed),
        *definition_tests(problem, observed),
    ]
    # The others may fail merely because of a fault in the structure, so they wait for that.
    faults = faults_of(problem)
    plain = [r for r in _fixed_requirements(problem) if _stands_alone(r, faults)]
    _refuse(failures(problem, structure + [requirement_test(problem, r) for r in plain]))
    notes = []
    if incomplete:
        notes = _settle_empty_cells(problem, {k: observed[k] for k in incomplete if k in observed})
    rest = (r for r in _fixed_requirements(problem) if not _stands_alone(r, faults))
    _refuse(failures(problem, [requirement_test(problem, r) for r in rest]))
    return notes


def _fixed_requirements(problem: Problem) -> Iterator[Requirement]:
    """A fixed parameter must be valid even in a branch that an unknown picks."""
    dependence = problem.dependence
    for statement in problem.model.statements:
        if isinstance(statement, Requirement):
            if statement.code == "E0401" and not statement.advisory:
                statement = replace(statement, guard=dependence.split(statement.guard)[0])
            if not is_moving(statement, dependence):
                yield statement


def _stands_alone(requirement: Requirement, faults: Faults) -> bool:
    condition = holds(requirement)
    return not condition.varies and faults.of([condition]) is NO_FAULT


def _refuse(errors: list[Diagnostic]) -> None:
    """Each mistake is given once, and without those that follow from it."""
    if any(error.code in ("E0403", "E0404") for error in errors):
        errors = [error for error in errors if error.code not in ("E0405", "E0406", "E0407")]
    found: dict[object, Diagnostic] = {}
    for error in errors:
        code = "E0405" if error.code == "E0406" else error.code
        found.setdefault(error.message if code == "E0403" else (code, error.span), error)
    if found:
        raise PplError(*sorted(found.values(), key=lambda e: e.span.start if e.span else 0))


def _refuse_unknown_lengths(problem: Problem) -> None:
    for report in problem.model.reports:
        if report.asked and not all(map(problem.dependence.is_fixed, report.indices)):
            message = "pplc cannot yet report a list whose length is unknown"
            hint = "ask for its `len`, or for one element"
            raise PplError(Diagnostic("E0501", message, report.span, hint))


def _empty(problem: Problem, key: str) -> Callable[..., Node]:
    source = problem.source(key)
    return lambda *at: is_missing(ir.get(source, *at))


def _tests_of_all_empty_cells(
    problem: Problem, incomplete: list[str], observed: dict[str, list[Observation]]
) -> Iterator[Test]:
    """No imputed value will do in a `check`, in the condition of the cell's own `~`, or in a
    computed observation, where it would need a Jacobian."""
    is_fixed = problem.dependence.is_fixed
    places: list[tuple[Span, Sequence[Loop], Node, _Empty]] = [
        (check.span, (), check.condition, {key: _empty(problem, key) for key in incomplete})
        for check in problem.model.checks
    ]
    for key in incomplete:
        for o in observed.get(key, ()):
            if o.cell and not o.elements:
                places.append((o.span, o.loops, o.guard, {key: partial(_is_this_empty, o.cell)}))
    for s in problem.model.statements if incomplete else ():
        if isinstance(s, Observation) and not s.cell:
            inputs = (n for n in ir.postorder([s.value]) if n.op == "input" and n.type is ir.REAL)
            keys = {node.attr.key for node in inputs}.intersection(incomplete)
            value = ir.masked(s.guard, ir.sum_over(s.elements, s.value))
            places.append((s.span, s.loops, value, {key: _empty(problem, key) for key in keys}))
    for span, loops, node, empty in places:
        faults = Faults(empty, is_fixed)
        fault = faults.of([node])
        if fault is not NO_FAULT and all(map(is_fixed, [fault, *(lp.index for lp in loops)])):
            yield Test(loops, ir.ne(fault, NO_FAULT), [fault], _explainer(problem, faults, span))


def _is_this_empty(cell: Node, *at: Node) -> Node:
    return ir.conjunction([is_missing(cell), *map(ir.eq, at, cell_source(cell)[1])])


def reported(problem: Problem) -> list[Report]:
    reports = problem.model.reports
    return [r for r in reports if r.asked or not problem.dependence.is_fixed(r.element)]


def _touched(
    problem: Problem, faults: Faults, reports: Sequence[Report]
) -> Iterator[tuple[Span, Sequence[Loop], Node]]:
    """The fault of each statement and report."""
    for statement in problem.model.statements:
        observation = statement.observation if isinstance(statement, Requirement) else statement
        cell = observation.cell if isinstance(observation, Observation) else None
        own = faults.ignoring(cell) if cell else faults
        for depth, index in enumerate(statement.indices):
            yield statement.span, statement.loops[:depth], own.of(index.args)
        fault = own.under(statement.guard, own.of(expressions(statement)[1:]))
        yield (
            statement.span,
            statement.loops,
            ir.reduce_over("min", getattr(statement, "elements", ()), fault),
        )
    statistics = [s.report for check in problem.model.checks for s in check.statistics]
    for report in (*reports, *statistics):
        yield report.span, loops_over(report.axes, report.indices), faults.of([report.element])


def fault_tests(problem: Problem, empty: _Empty, *, of_draws: bool = False) -> Iterator[Test]:
    """`of_draws` follows the values of the unknowns too, in the statements that depend on them."""
    is_fixed = problem.dependence.is_fixed
    arithmetic = IntegerFaults(problem.inputs.extremes, is_fixed)
    faults = Faults(empty, (lambda node: True) if of_draws else is_fixed, arithmetic=arithmetic)
    seen = set()
    for span, loops, fault in _touched(problem, faults, reported(problem)):
        fixed = is_fixed(fault) and all(is_fixed(loop.index) for loop in loops)
        if fault is not NO_FAULT and fixed != of_draws and fault not in seen:
            seen.add(fault)
            yield Test(loops, ir.ne(fault, NO_FAULT), [fault], _explainer(problem, faults, span))


def _explainer(problem: Problem, faults: Faults, span: Span) -> Callable[[float], Diagnostic]:
    def explain(code: float) -> Diagnostic:
        culprit, detail = faults.decode(code)
        if culprit.op == "checked":
            if re.match(r"prev\s*\(", culprit.attr.text) and detail == -1:
                hint = "test for that case: `if first(row) { ... } else { ... }`"
                return Diagnostic("E0404", "a first row has no `prev`", culprit.attr, hint)
            message = f"`{culprit.attr.text}` is {detail}, which is outside the array"
            return Diagnostic(
                "E0404", message, culprit.attr, "positions run from 0 to the length less 1"
            )
        if culprit.op in ("floordiv", "mod"):
            operator = "%" if culprit.op == "mod" else "//"
            return Diagnostic("E0401", f"the divisor of `{operator}` is 0", span)
        if culprit.op not in ("get", "input"):
            message = "arithmetic on ints goes beyond 64 bits (about ±9.2e18) here"
            return Diagnostic("E0401", message, span, "compute with reals, as in `1.0 * n * m`")
        key = source_key(culprit)
        at = np.unravel_index(detail, problem.dataset.arrays[key].shape or (1,))
        place = problem.dataset.locate(key, tuple(map(int, at[: len(cell_source(culprit)[1])])))
        hint = "fill it in, skip the row with `where not is_missing(...)`, "
        hint += "or give it a distribution with `~`"
        message = f"the model reads `{key}`, but this cell is empty"
        return Diagnostic(
            "E0403", message, where_read(problem.model.schema, key, span), hint, place
        )

    return explain


def _possible_visits(problem: Problem, observations: list[Observation]) -> list[definedness.Visit]:
    visits = definedness.placed_visits(observations, problem.dependence)
    return definedness.possible(visits, problem.dependence)


def _undrawn(
    problem: Problem, incomplete: list[str], observed: dict[str, list[Observation]]
) -> _Empty:
    """The empty cells that no `~` gives a distribution."""

    def of(key: str) -> Callable[..., Node]:
        source = problem.source(key)
        count = definedness.counter(_possible_visits(problem, observed.get(key, [])), source.shape)
        return lambda *at: ir.and_(is_missing(ir.get(source, *at)), ir.eq(count(*at), 0))

    return {key: of(key) for key in incomplete}


def _settle_empty_cells(
    problem: Problem, observed: dict[str, list[Observation]]
) -> list[EmptyCells]:
    """An empty cell needs a value only if something besides its own `~` reads it."""
    questions = []
    for key, observations in observed.items():
        source = problem.source(key)
        faults = Faults({key: _empty(problem, key)}, problem.dependence.is_fixed)
        reads = [
            ir.reduce_over("min", [loop.index for loop in loops], fault)
            for _, loops, fault in _touched(problem, faults, problem.model.reports)
        ]
        is_read = ir.ne(first(reads), NO_FAULT)
        at = [ir.fresh_index(size) for size in source.shape]
        drawn = definedness.counter(_possible_visits(problem, observations), source.shape)(*at)
        cells = ir.sum_over(at, ir.and_(is_missing(ir.get(source, *at)), ir.lt(0, drawn)))
        questions += [is_read if problem.dependence.is_fixed(is_read) else ir.TRUE, cells]
    answers = problem.evaluate(questions)
    imputed, notes = {}, []
    for (key, observations), read, count in zip(
        observed.items(), answers[::2], answers[1::2], strict=True
    ):
        if count and (read or any(o.elements for o in observations)):
            imputed[key] = _dimensions(problem, key)
            _refuse_partial_structure(key, observations)
        if count:
            notes.append(EmptyCells(key, int(count), key in imputed))
    counted = [key for key, count in zip(observed, answers[1::2], strict=True) if count]
    original = problem.model
    problem.use(with_missing(original, counted, imputed))
    if unordered := _out_of_order(problem, imputed):
        problem.use(with_missing(original, counted, imputed, unordered))
    return notes


def _out_of_order(problem: Problem, imputed: Collection[str]) -> set[str]:
    """The inputs whose empty cells cannot be drawn one after another, as the text runs."""
    found = set()
    for component in cycles([v for v in problem.model.unknowns if v.name in imputed], parents):
        keys = {variable.name for variable in component if variable.name in imputed}
        if keys and failures(problem, list(defined_in_time(problem, component))):
            found |= keys
    return found


def _refuse_partial_structure(key: str, observations: list[Observation]) -> None:
    for observation in observations:
        if observation.law.support.structure:
            message = (
                f"pplc cannot yet fill in empty cells of `{key}`, whose parts constrain each other"
            )
            hint = "skip those rows with `where not any(is_missing(...))`"
            raise PplError(Diagnostic("E0501", message, observation.span, hint))


def _dimensions(problem: Problem, key: str) -> tuple[Dimension | None, ...]:
    schema = problem.model.schema
    if key in schema.values:
        return schema.values[key].dimensions
    table, _, name = key.partition(".")
    column = next(column for column in schema.tables[table].columns if column.name == name)
    return (schema.dimensions[table], *[column.group] * bool(column.group))
