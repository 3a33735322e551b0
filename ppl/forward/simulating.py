"""From a model and what is given of its data to a simulation, as the user meets it."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ppl.binding.limits import refuse_vast
from ppl.binding.problem import Problem
from ppl.data.problems import counted
from ppl.diagnostics import Diagnostic, PplError, show_number
from ppl.files import inputs_of
from ppl.forward.design import Rows, load_design
from ppl.forward.outcomes import find_outcomes
from ppl.forward.simulated_files import Destination
from ppl.forward.simulation import Simulated, Simulator
from ppl.forward.survey import Survey
from ppl.forward.truth import BAD_TRUTH, is_of
from ppl.ir.model import Model
from ppl.recursion import deep_recursion
from ppl.results.report import paragraphs
from ppl.results.tables import tables
from ppl.results.text import Page, align, number

MOST_DATASETS = 10**6
_TRUTHS_SHOWN = 20

Truth = Mapping[str, object] | str | os.PathLike[str]


class Simulation:
    """Datasets that the model has made. Iterating gives each as a `Simulated`, the same each time.

    `data` and `truth` are those of the first. `warnings` are about the given data.
    """

    @deep_recursion()
    def __init__(
        self,
        model: Model,
        data: object,
        *,
        scalars: Mapping[str, object],
        rows: Rows,
        truth: Sequence[Truth],
        datasets: int,
        seed: int,
        threads: int,
    ) -> None:
        if not 1 <= datasets <= MOST_DATASETS:
            message = f"`datasets` must be between 1 and {MOST_DATASETS:,}, but it is {datasets}"
            raise PplError(Diagnostic("E0701", message))
        outcomes, refusals = find_outcomes(model)
        if errors := model.unsupported or refusals:
            raise PplError(*errors)
        chosen: dict[str, object] = {}
        for part in truth:
            chosen |= part if isinstance(part, Mapping) else _read_truth(model, Path(part))
        drawn = {outcome.key for outcome in outcomes}
        self._given = given = load_design(model.schema, drawn, data, scalars, rows)
        self._schema, self.seed, self.warnings = model.schema, seed, given.warnings
        files = [Path(part) for part in truth if not isinstance(part, Mapping)]
        self._inputs = inputs_of(model.sources, [*given.paths, *files])
        problem = Problem(model, given, cache=True)
        refuse_vast(problem)
        self._simulator = Simulator(
            problem, datasets, chosen, seed=seed, threads=threads, readable=True
        )
        self._first = next(iter(self._simulator))
        self._survey: Survey | None = None
        self._lost: set[str] = set()

    def __len__(self) -> int:
        return len(self._simulator)

    def __iter__(self) -> Iterator[Simulated]:
        cells = self._simulator.redrawing.cells
        types = {key: own.type for key, own in cells.items()}
        survey = Survey(self._given, types, self._simulator.redrawing.reachable)
        for simulated in self._simulator if len(self) > 1 else [self._first]:
            survey.add(simulated.dataset, simulated.variables)
            self._lost |= self._simulator.lost_labels(simulated.dataset)
            yield simulated
        self._survey = survey

    @property
    def data(self) -> dict[str, Any]:
        """A Polars frame for each table, and each scalar and array: what `Model.fit` takes."""
        return self._first.data

    @property
    def truth(self) -> dict[str, Any]:
        """Each true value under the name that a summary gives it, such as `theta[A]`."""
        return self._first.truth

    def write(self, path: str | os.PathLike[str], format: str = "csv") -> list[Path]:
        """Writes the tables, `data.json` and `truth.json` to a folder, or for several datasets to
        numbered folders inside it. Gives the files."""
        destination = Destination(Path(path), self._schema, len(self), format, self._inputs)
        return [file for pair in enumerate(self) for file in destination.write(*pair)]

    def _surveyed(self) -> Survey:
        if self._survey is None:
            for _ in self:
                pass
        assert self._survey
        return self._survey

    @property
    def notes(self) -> list[str]:
        self._surveyed()
        lost = (
            f"Some labels of {name} were never drawn, so a fit of the tables will not have them."
            for name in sorted(self._lost)
        )
        return [*self._simulator.notes, *lost]

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it. `truth` is there for a single dataset."""
        return {
            "datasets": len(self),
            "statistics": self._surveyed().records(),
            "truth": self._first.finite_truth if len(self) == 1 else None,
            "messages": self.notes,
            "seed": self.seed,
        }

    def text(self, page: Page) -> str:
        sizes = (
            f"{counted(len(self._given.labels[t]), 'row')} of {t}" for t in self._schema.tables
        )
        title = ", ".join([counted(len(self), "dataset"), *sizes, f"seed {self.seed}"])
        return paragraphs(
            page.wrap(title),
            *([self._truths(page)] if len(self) == 1 else tables(self._surveyed().truths(), page)),
            self._surveyed().text(page, len(self)),
            "\n".join(page.wrap(note, "- ") for note in self.notes),
        )

    def _truths(self, page: Page) -> str:
        """The first element of each variable comes before the second of any."""
        truth, ranks = self.truth, dict[str, int]()
        for variable in self._first.variables:
            own = (name for name in truth if is_of(name, variable.name))
            ranks |= {name: rank for rank, name in enumerate(own)}
        shown = set(sorted(ranks, key=ranks.__getitem__)[:_TRUTHS_SHOWN])
        rows: list[Sequence[str] | str] = [["", "true value"]]
        rows += [[name, _shown(value)] for name, value in truth.items() if name in shown]
        if len(truth) > len(shown):
            rows.append(f"  ... {len(truth) - len(shown):,} more")
        return align(rows, page, ragged=0) if truth else ""

    def __repr__(self) -> str:
        return self.text(Page.for_stream(sys.stdout))


def _shown(value: object) -> str:
    if isinstance(value, float):
        return number(value, abs(value) / 100)
    return show_number(value) if isinstance(value, int) else str(value)


def _read_truth(model: Model, path: Path) -> dict[str, object]:
    """A file of true values may also have those that are computed, which follow from the rest."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        reason = str(error.strerror).lower() if isinstance(error, OSError) else "it is not JSON"
        raise PplError(Diagnostic(BAD_TRUTH, f"cannot read `{path}`: {reason}")) from None
    if not isinstance(document, dict):
        hint = 'write them as in {"sigma": 1, "effect[a]": 0.5}'
        raise PplError(Diagnostic(BAD_TRUTH, f"`{path}` has no named true values", hint=hint))
    drawn = {variable.name for variable in model.unknowns}
    computed = [report.name for report in model.reports if report.name not in drawn]
    return {
        name: value
        for name, value in document.items()
        if value is not None and not any(is_of(name, other) for other in computed)
    }
