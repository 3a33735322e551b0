"""Checking the data against the model, and settling what its empty cells mean."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.faults import NO_FAULT, Faults, first
from ppl.diagnostics import Diagnostic, PplError, Span
from ppl.inference.definitions import definition_tests
from ppl.inference.failures import Test, failures, loops_over, requirement_test
from ppl.inference.problem import Problem
from ppl.ir import Node
from ppl.ir.model import (
    Loop,
    Observation,
    Report,
    Requirement,
    cell_source,
    expressions,
    source_key,
)
from ppl.ir.schema import Dimension, missing_key
from ppl.results.posterior import Finding
from ppl.transform.missing import is_missing, with_missing
from ppl.transform.unconstrain import is_moving

_Empty = dict[str, Callable[..., Node]]


def validate(problem: Problem) -> list[Finding]:
    """Raises PplError for data that the model cannot have made. Gives notes on empty cells."""
    original = problem.model
    observed: dict[str, list[Observation]] = {}
    for statement in original.statements:
        if isinstance(statement, Observation) and statement.cell:
            observed.setdefault(source_key(statement.cell), []).append(statement)
    arrays = problem.dataset.arrays
    incomplete = [key for key in arrays if missing_key(key) in arrays]
    tests = list(definition_tests(problem, observed))
    notes: list[Finding] = []
    if incomplete:
        _refuse(
            failures(problem, list(fault_tests(problem, _undrawn(problem, incomplete, observed))))
        )
        notes = _settle_empty_cells(problem, {k: observed[k] for k in incomplete if k in observed})
    else:
        tests += fault_tests(problem, {})
    tests += [
        requirement_test(problem, statement)
        for statement in problem.model.statements
        if isinstance(statement, Requirement) and not is_moving(statement, problem.dependence)
    ]
    _refuse(failures(problem, tests))
    return notes


def _refuse(errors: list[Diagnostic]) -> None:
    if errors:
        raise PplError(*{(error.code, error.span): error for error in errors}.values())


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
    faults = Faults(empty, (lambda node: True) if of_draws else is_fixed)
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
            if culprit.attr.text.startswith("prev"):
                hint = "test for that case: `if first(row) { ... } else { ... }`"
                return Diagnostic("E0404", "a first row has no `prev`", culprit.attr, hint)
            message = f"`{culprit.attr.text}` is {detail}, which is outside the array"
            return Diagnostic(
                "E0404", message, culprit.attr, "positions run from 0 to the length less 1"
            )
        key = source_key(culprit)
        at = np.unravel_index(detail, problem.dataset.arrays[key].shape or (1,))
        place = problem.dataset.locate(key, tuple(map(int, at[: len(cell_source(culprit)[1])])))
        hint = "fill it in, skip the row with `where not is_missing(...)`, "
        hint += "or give it a distribution with `~`"
        return Diagnostic(
            "E0403", f"the model reads `{key}`, but this cell is empty", span, hint, place
        )

    return explain


def _possible_visits(problem: Problem, observations: list[Observation]) -> list[definedness.Visit]:
    visits = definedness.merged([definedness.visit_of(o) for o in observations], problem.dependence)
    fixed = [v for v in visits if all(map(problem.dependence.is_fixed, (*v.at, *v.indices)))]
    return [v._replace(guard=problem.dependence.split(v.guard)[0]) for v in fixed]


def _undrawn(
    problem: Problem, incomplete: list[str], observed: dict[str, list[Observation]]
) -> _Empty:
    """The empty cells that no `~` gives a distribution."""

    def of(key: str) -> Callable[..., Node]:
        source = problem.source(key)
        count = definedness.counter(_possible_visits(problem, observed.get(key, [])), source.shape)
        return lambda *at: ir.and_(is_missing(ir.get(source, *at)), ir.eq(count(*at), 0))

    return {key: of(key) for key in incomplete}


def _settle_empty_cells(problem: Problem, observed: dict[str, list[Observation]]) -> list[Finding]:
    """An empty cell needs a value only if something besides its own `~` reads it."""
    questions = []
    for key, observations in observed.items():
        source = problem.source(key)
        faults = Faults(
            {key: lambda *at, s=source: is_missing(ir.get(s, *at))}, problem.dependence.is_fixed
        )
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
            what = f"{int(count):,} empty cell" + "s" * bool(count != 1)
            fate = "imputed" if key in imputed else "integrated out"
            notes.append(
                Finding(f"`{key}` has {what}, which {'was' if count == 1 else 'were'} {fate}.")
            )
    counted = [key for key, count in zip(observed, answers[1::2], strict=True) if count]
    problem.use(with_missing(problem.model, counted, imputed))
    return notes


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
