"""From a fit and new rows to a prediction."""

import enum
import math
import time
from dataclasses import replace
from typing import cast

import numpy as np

from ppl import ir
from ppl.binding.problem import Problem
from ppl.binding.validation import fault_tests, validate
from ppl.data.dataset import Dataset, Integers, Mask
from ppl.data.problems import counted, listed
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import inputs_of
from ppl.forward.continuation import REFIT, Continuation, kept_aggregates, uncensored
from ppl.forward.design import Rows
from ppl.forward.evaluation import spread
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


class _Case(enum.Enum):
    """What became of the outcomes that the new rows give."""

    NONE_GIVEN = None
    INPUTS = (
        "The cells that the new rows give are inputs to the empty ones, and did not update the fit."
    )
    HELD_OUT = (
        "The new rows give all their outcomes, so each is predicted as if it were not known. "
        "None of them updated the fit."
    )
    EVIDENCE = "The model was fitted again, with the cells that the new rows give as evidence."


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
    empty = sum(int(empty_cells(extension.dataset, key).sum()) for key in keys)
    cells = max(1, empty, *map(len, extension.added.values()))

    def carried_on(sample: Sample, *, has_seen_all: bool) -> Continuation:
        sample = sample.thinned(affordable_step(sample))
        numbers = _numbers(sample, draws, cells)
        return Continuation(
            sample,
            fitted,
            extension,
            numbers,
            has_seen_all=has_seen_all,
            seed=seed,
            threads=threads,
        )

    case = _Case.EVIDENCE
    if not (refit and extension.added):
        onward = carried_on(sample, has_seen_all=False)
        case = _case(onward, sample, extension) if extension.added else _Case.NONE_GIVEN
    if case is _Case.EVIDENCE:
        fit, sample = _fitted_again(model, fitted, extension, seed, threads, progress or Silent())
        onward = carried_on(sample, has_seen_all=True)
    _refuse_broken_conditions(onward)
    targets = find_targets(onward, extension, _wanted(onward, extension, case))
    if not targets and not any(frame.is_empty() for frame in extension.frames.values()):
        message = "there is nothing to predict: no cell that the model draws is empty"
        hint = "give new rows of a table that has a column on the left of `~`"
        raise PplError(Diagnostic("E0742", message, hint=hint))

    new_labels = _new_labels(model, extension)
    notes = [
        f"{name} has {counted(len(labels), 'label')} that the fit never saw, "
        f"with unknowns from the population: {listed(labels, len(labels))}."
        for name, labels in new_labels.items()
    ]
    doubts = [finding for finding in report.findings(fit) if finding.fatal or finding.advice]
    findings = (*doubts, *map(Finding, filter(None, [case.value, *notes])))
    inputs = inputs_of((), (*fit.inputs, *extension.dataset.paths))
    origin = Posterior(
        (), fit.plan, findings, (), {}, seed, {}, approximate=fit.approximate, inputs=inputs
    )
    chains = sample.shape[0]
    return Prediction(targets, origin, chains, extension.frames, new_labels, threads, started)


def _case(onward: Continuation, sample: Sample, extension: Extension) -> _Case:
    """Refuses new rows that are faulty, or that the fit does not cover."""
    _refuse_faulty_rows(onward)
    fitted = sample.problem.dataset
    few = sample.thinned(math.ceil(math.prod(sample.shape) / _DRAWS_COMPARED))
    before, after = (
        Continuation(few, fitted, rows, spread(few, None))
        for rows in (Extension(fitted, {}, {}, {}), extension)
    )
    after.refuse_changes(before)
    if not any((onward.is_new[key] & ~empty).any() for key, empty in onward.is_empty.items()):
        return _Case.NONE_GIVEN
    has_empty, is_evidence = onward.probe_new_cells()
    return _Case.HELD_OUT if not has_empty else _Case.EVIDENCE if is_evidence else _Case.INPUTS


def _wanted(onward: Continuation, extension: Extension, case: _Case) -> dict[str, Mask]:
    wanted = {}
    for key, empty in onward.is_empty.items():
        is_list = starts_key(key) in extension.dataset.arrays
        own = ~empty & (not is_list) if case is _Case.HELD_OUT else empty
        wanted[key] = own & onward.is_new[key] if extension.frames else own
    return wanted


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
    settings = Settings(method=plan.kernel, seed=seed, threads=threads)
    posterior, sample = infer(problem, plan, settings, [], progress)
    if posterior.interrupted:
        raise KeyboardInterrupt
    return posterior, sample


def _new_labels(model: Model, extension: Extension) -> dict[str, list[str]]:
    labels = extension.dataset.labels
    return {
        name: [str(labels[name][place]) for place in added]
        for name, added in extension.added.items()
        if model.schema.dimensions[name].kind == "found"
    }
