"""The likeliest results for new rows, by a beam under the trained values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.binding.problem import Problem
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import inputs_of
from ppl.ir.model import Report
from ppl.ir.schema import column_key, missing_key, starts_key
from ppl.machine.memory import Machine, interruptibly
from ppl.machine.results import columns
from ppl.programs.top import Labels, Outcome, likeliest, typed
from ppl.progress import Progress
from ppl.recursion import deep_recursion
from ppl.runtime.machine_layout import ROW_OUTPUTS
from ppl.training.new_rows import NewRows, with_new_rows
from ppl.training.objective import Rows, chunks, machine_for, scored
from ppl.training.options import check_option
from ppl.training.predictions import Predictions
from ppl.training.questions import question_of
from ppl.training.saving import is_referred_to
from ppl.training.trained import Trained


@deep_recursion()
def predict(
    trained: Trained, new: object, top: int, beam: int | None, progress: Progress
) -> Predictions:
    check_option("top", top)
    check_option("beam", width := max(trained.record.beam, top) if beam is None else beam)
    model, table = trained.problem.checked, trained.examples.table
    if table is None or is_referred_to(table, model.schema, trained):
        cause = (
            "has no table of examples"
            if table is None
            else f"has values for each row of `{table.name}`"
        )
        raise PplError(Diagnostic("E0555", f"the model {cause}, so it cannot take new rows"))
    question = question_of(trained.examples)
    rows = with_new_rows(
        trained.problem.dataset, model.schema.tables[table.name], new, question.needed
    )
    masks = set(map(missing_key, question.hidden))
    shown = {key: array for key, array in rows.dataset.arrays.items() if key not in masks}
    problem = Problem(model, replace(rows.dataset, arrays=shown), cache=trained.problem.cache)
    machine = machine_for(problem, question.script, question.mode, with_gradient=False)
    for target, value in zip(machine.parameters(), trained.free, strict=True):
        target[...] = value
    outcomes: list[Sequence[Outcome]] = [()] * len(rows.usable)
    left, done = np.ones(len(outcomes)), [0]

    def labels(report: Report) -> Sequence[str] | range:
        return problem.labels(report.dimension)

    def run(machine: Machine) -> None:
        for part in chunks(np.flatnonzero(rows.usable), width):
            found, left[part] = _outcomes(machine, part, width, top, labels)
            for row, own in found.items():
                outcomes[row] = own
            done[0] += len(part)

    interruptibly([machine], run, lambda: progress.update("predicting", done[0], len(outcomes)))
    known = {
        r.name: r
        for r in question.script.reports
        if column_key(table.name, r.name) in question.hidden & rows.given
    }
    accuracy = {
        name: _accuracy(rows, column_key(table.name, name), r, outcomes, labels)
        for name, r in known.items()
    }
    dataset = rows.dataset
    return Predictions(
        dataset.labels[table.name],
        outcomes,
        left,
        accuracy,
        rows.unseen,
        dataset.warnings,
        inputs_of((), (*trained.inputs, *dataset.paths)),
    )


def _outcomes(
    machine: Machine, rows: Rows, width: int, top: int, labels: Labels
) -> tuple[dict[int, list[Outcome]], np.ndarray]:
    """What the beam left counts in the total, so that no probability is overstated."""
    scores, results = scored(machine, rows, width), machine.results()
    total = np.logaddexp(scores.found, scores.left)
    left = np.exp(scores.left - np.where(total > -np.inf, total, 0))
    if not len(results.values):
        return {}, left
    counts = np.diff(scores.ends, prepend=0).astype(np.int64) // (
        ROW_OUTPUTS + results.values.shape[1]
    )
    shares = np.exp(results.log_weights - np.repeat(total, counts))
    listed = list(columns(machine.executable.outputs, results.values))
    return likeliest(listed, shares, results.lists, top, labels, np.repeat(rows, counts)), left


def _accuracy(
    rows: NewRows, key: str, report: Report, outcomes: Sequence[Sequence[Outcome]], labels: Labels
) -> float | None:
    """Over the rows that have a value. A row without a prediction counts as wrong."""
    verdicts = []
    for row, own in enumerate(outcomes):
        if (truth := _cell(rows.dataset, key, row, report, labels)) is not None:
            guess = own[0].values.get(report.name) if own else None
            are_reals = isinstance(guess, float) and isinstance(truth, float)
            verdicts.append(math.isclose(guess, truth) if are_reals else guess == truth)  # type: ignore[arg-type]
    return sum(verdicts) / len(verdicts) if verdicts else None


def _cell(dataset: Dataset, key: str, row: int, report: Report, labels: Labels) -> Any:
    arrays = dataset.arrays
    if (starts := arrays.get(starts_key(key))) is not None:
        return typed(arrays[key][starts[row] : starts[row + 1]], report, labels) or None
    if missing_key(key) in arrays and arrays[missing_key(key)][row].any():
        return None
    value = np.asarray(arrays[key][row])
    return (
        float(value) if value.dtype.kind == "f" and not value.ndim else typed(value, report, labels)
    )
