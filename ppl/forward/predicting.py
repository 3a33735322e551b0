"""From a fit and new rows to a prediction."""

import math
import time
from dataclasses import replace
from typing import cast

import numpy as np

from ppl import ir
from ppl.binding.problem import Problem
from ppl.binding.validation import fault_tests, reported, validate
from ppl.data.dataset import Dataset, Integers
from ppl.data.problems import counted, listed
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.continuation import REFIT, Continuation, kept_aggregates, uncensored
from ppl.forward.design import Rows
from ppl.forward.new_rows import Extension, extended
from ppl.forward.outcomes import find_outcomes
from ppl.forward.prediction import Prediction
from ppl.forward.redrawing import empty_cells, with_cells
from ppl.forward.targets import find_targets
from ppl.inference.engine import infer
from ppl.inference.sample import Sample, affordable_step
from ppl.ir.model import Model, Observation, Requirement
from ppl.ir.schema import starts_key
from ppl.planning import planner
from ppl.progress import Progress, Silent
from ppl.recursion import deep_recursion
from ppl.results import report
from ppl.results.posterior import Finding, Posterior
from ppl.sampling.settings import Settings
from ppl.transform.copying import Copier

# By default, many cells get fewer draws each than the fit has.
_MOST_VALUES, _FEWEST_DRAWS = 10**8, 1000
_MOST_DRAWS, _DRAWS_COMPARED = 10**6, 8


@deep_recursion()
def predict(
    sample: Sample,
    fit: Posterior,
    extension: Extension,
    *,
    draws: int | None,
    refit: bool,
    seed: int,
    threads: int,
    progress: Progress | None = None,
) -> Prediction:
    """Of the empty cells of the new rows or, without any, of the fitted data."""
    started, model, fitted = time.perf_counter(), sample.problem.checked, sample.problem.dataset
    if not math.prod(sample.shape):
        raise PplError(Diagnostic("E0742", "the fit has no draws to predict from"))
    if draws is not None and not 1 <= draws <= _MOST_DRAWS:
        message = f"`draws` must be between 1 and {_MOST_DRAWS:,}, but it is {draws}"
        raise PplError(Diagnostic("E0650", message))
    keys = {outcome.key for outcome in uncensored(model)}
    cells = max(sum(int(empty_cells(extension.dataset, key).sum()) for key in keys), 1)
    cells = max([cells, *map(len, extension.added.values())])

    def carried_on(sample: Sample, extension: Extension, seen: bool = False) -> Continuation:
        sample = sample.thinned(affordable_step(sample))
        numbers = _numbers(sample, draws, cells)
        return Continuation(
            sample, fitted, extension, numbers, has_seen_all=seen, seed=seed, threads=threads
        )

    notes, has_empty = [], True
    if not (refit and extension.added):
        onward = carried_on(sample, extension)
        if extension.added:
            _refuse_faulty_rows(onward)
            few = sample.thinned(math.ceil(math.prod(sample.shape) / _DRAWS_COMPARED))
            before = carried_on(few, Extension(fitted, {}, {}, {}))
            carried_on(few, extension).refuse_changes(before)
            has_empty, is_evidence = onward.probe_new_cells()
            refit = has_empty and is_evidence
    if refit := refit and bool(extension.added):
        fit, sample = _fitted_again(model, fitted, extension, seed, threads, progress or Silent())
        onward = carried_on(sample, extension, seen=True)
        has_empty = True
        notes.append(
            "The model was fitted again, with the cells that the new rows give as evidence."
        )
    _refuse_broken_conditions(onward)

    is_given = {key: onward.is_new[key] & ~empty for key, empty in onward.is_empty.items()}
    wanted = {
        key: e & (onward.is_new[key] | (not extension.frames)) for key, e in onward.is_empty.items()
    }
    if not has_empty:
        wanted = {k: m & (starts_key(k) not in fitted.arrays) for k, m in is_given.items()}
    if not refit and any(mask.any() for mask in is_given.values()):
        notes.append(_GIVEN_NOTE if has_empty else _HELD_OUT_NOTE)
    plain = Problem(model, fitted, cache=True)
    targets = find_targets(onward, extension, wanted, [value.name for value in reported(plain)])
    if not targets and not any(frame.is_empty() for frame in extension.frames.values()):
        message = "there is nothing to predict: no cell that the model draws is empty"
        hint = "give new rows of a table that has a column on the left of `~`"
        raise PplError(Diagnostic("E0742", message, hint=hint))
    new_labels = _new_labels(model, extension)
    for name, labels in new_labels.items():
        notes.append(
            f"{name} has {counted(len(labels), 'label')} that the fit never saw, "
            f"{'learnt from the new rows and' if refit else 'drawn from'} the population: "
            f"{listed(labels, len(labels))}."
        )
    findings = (*(f for f in report.findings(fit) if f.fatal or f.advice), *map(Finding, notes))
    origin = replace(fit, variables=(), findings=findings, checks=(), sampler_statistics={})
    origin = replace(origin, seed=seed, log_evidence=None, interrupted=False, keep=())
    return Prediction(
        targets, origin, sample.shape[0], extension.frames, new_labels, threads, started
    )


_GIVEN_NOTE = (
    "The cells that the new rows give are inputs to the empty ones, and did not update the fit."
)
_HELD_OUT_NOTE = (
    "The new rows give all their outcomes, so each is predicted as if it were not known. "
    "None of them updated the fit."
)


@deep_recursion()
def with_new_rows(problem: Problem, new: object, rows: Rows) -> Extension:
    model, fitted = problem.checked, problem.dataset
    if isinstance(new, Extension):
        return new
    if new is None and rows is None:
        return Extension(fitted, {}, {}, {})
    values, with_flags = uncensored(model), find_outcomes(model)[0]
    extension = extended(model.schema, fitted, {o.key for o in (*values, *with_flags)}, new, rows)
    dataset = extension.dataset
    for value in values:
        for flag in (o for o in with_flags if o.observation is value.observation):
            unset, lacking = empty_cells(dataset, flag.key), empty_cells(dataset, value.key)
            if flag.key != value.key and unset.shape == lacking.shape:
                # Where there is no record, it does not matter whether it would be cut short.
                flags = np.where(unset, np.where(lacking, 0, np.nan), dataset.arrays[flag.key])
                dataset = with_cells(dataset, flag.key, flags)
    return replace(extension, dataset=dataset)


def _numbers(sample: Sample, draws: int | None, cells: int) -> Integers:
    """Equally many from each chain, evenly spaced. If that is more than it has, they repeat."""
    chains, length = sample.shape
    default = min(length, math.ceil(max(_MOST_VALUES / cells, _FEWEST_DRAWS) / chains))
    # A mode is a single draw, around which the cells still vary.
    count = draws or (default if chains * length > 1 else _FEWEST_DRAWS)
    laps, places = np.divmod(np.arange(count) * max(length, count) // count, length)
    return np.ravel(laps * chains * length + places + length * np.arange(chains)[:, None])


def _refuse_faulty_rows(onward: Continuation) -> None:
    """Whatever a fit would refuse, once the empty outcomes are filled in."""
    dataset, cells = onward.problem.dataset, onward.redrawing.cells
    indices = {key: [ir.fresh_index(n) for n in own.source.shape] for key, own in cells.items()}
    wholes = [ir.tabulate(at, ir.real(cells[key].stored(at))) for key, at in indices.items()]
    drawn = onward.evaluator.values(wholes, onward.evaluator.numbers[:1])
    for key, (values,) in zip(cells, drawn, strict=True):
        is_drawn = onward.is_new[key] & onward.redrawing.reachable[key]
        given = np.where(onward.is_empty[key], np.nan, dataset.arrays[key])
        dataset = with_cells(dataset, key, np.where(is_drawn & onward.is_empty[key], values, given))
    validate(Problem(onward.problem.checked, dataset, cache=True))


def _refuse_broken_conditions(onward: Continuation) -> None:
    problem, evaluator = onward.problem, onward.evaluator
    tests = [*fault_tests(problem, {}), *fault_tests(problem, {}, of_draws=True)]
    tests += onward.redrawing.conditions(of_values=False)
    for cause in evaluator.failures(tests, evaluator.numbers):
        message = f"in some draws of the prediction, {cause.message}"
        raise PplError(replace(cause, code="E0527", message=message, hint=cause.hint or REFIT))


def _fitted_again(
    model: Model, fitted: Dataset, extension: Extension, seed: int, threads: int, progress: Progress
) -> tuple[Posterior, Sample]:
    problem = Problem(model, extension.dataset, cache=True)
    copier = Copier(model, settled=kept_aggregates(problem, fitted, extension))
    copies = {statement: copier.statement(statement) for statement in model.statements}
    for own in copies.values():
        if isinstance(own, Requirement) and own.observation:
            own.observation = cast(Observation, copies[own.observation])
    problem.use(replace(copier.model(list(copies.values())), checks=[]))
    validate(problem)
    plan = planner.plan(problem, None)
    return infer(
        problem, plan, Settings(method=plan.kernel, seed=seed, threads=threads), [], progress
    )


def _new_labels(model: Model, extension: Extension) -> dict[str, list[str]]:
    labels = extension.dataset.labels
    return {
        name: [str(labels[name][place]) for place in added]
        for name, added in extension.added.items()
        if model.schema.dimensions[name].kind == "found"
    }
