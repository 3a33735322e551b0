"""Predictions, as the user meets them."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ppl.backend.kernel import Floats
from ppl.data.problems import counted
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.forward.evaluation import BLOCK_VALUES
from ppl.forward.intervals import summarised
from ppl.forward.tables import with_joined_lists
from ppl.forward.targets import Target
from ppl.inference.budget import refuse_excess
from ppl.results import report
from ppl.results.elements import QUANTILES, STATISTICS, Elements, unused
from ppl.results.frames import write_table
from ppl.results.posterior import Finding, Posterior, Streamed, Variable
from ppl.results.result import Result
from ppl.results.statistics import Statistics
from ppl.results.text import Page, align, number, probability

_SHOWN_WHOLE, _SHOWN_AT_AN_END = 30, 5
_LABELS_IN_COLUMNS = 20
_INTERVAL = ("mean", "sd", *QUANTILES)


class Prediction(Result):
    """Draws of the predicted cells, and of the model's values for new rows and labels.

    `new_labels` are those that the fit never saw, by dimension. Many draws are not kept, but
    made again when they are asked for.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        origin: Posterior,
        chains: int,
        rows: Mapping[str, pl.DataFrame],
        new_labels: dict[str, list[str]],
        threads: int,
        started: float,
    ) -> None:
        self.new_labels, self._rows = new_labels, rows
        self._chances: dict[str, Floats] = {}
        self._modes: dict[str, Floats] = {}
        self._faults: list[Finding] = []
        variables = tuple(self._summarised(target, chains, threads) for target in targets)
        seconds = {"total": time.perf_counter() - started}
        findings = (*origin.findings, *self._faults)
        super().__init__(
            replace(origin, variables=variables, findings=findings, seconds=seconds), threads
        )

    def _summarised(self, target: Target, chains: int, threads: int) -> Variable:
        variable, present, draws = target.variable, target.present, len(target.evaluator.numbers)
        categories = len(Elements(variable, 1).categories or ()) or None
        is_small = draws * present.size <= BLOCK_VALUES
        blocks = list(target.blocks()) if is_small else target.blocks()
        found = summarised(blocks, chains, int(present.sum()), categories, threads)
        if target.conditional:
            self._chances[variable.name] = found.exists
        is_faulty = (found.exists > 0) & ~np.isfinite(found.statistics["mean"])
        is_faulty |= False if target.conditional else found.exists < 1
        if is_faulty.any():
            where = counted(int(is_faulty.sum()), "element")
            message = f"`{variable.name}` is infinite or undefined in some draws of {where}."
            self._faults.append(Finding(message, "Look for extreme values in the new rows.", True))
        if found.modes is not None:
            self._modes[variable.name] = found.modes

        def everywhere(values: Floats) -> Floats:
            whole = np.full((*present.shape, *values.shape[1:]), np.nan)
            whole[present] = values
            return whole

        variable = replace(
            variable,
            statistics=Statistics(*(everywhere(found.statistics[s]).ravel() for s in STATISTICS)),
            probabilities=None if found.shares is None else everywhere(found.shares),
        )
        if is_small:
            return replace(variable, draws=_whole(target, chains, blocks))
        streamed = Streamed(draws // chains, partial(_whole, target, chains), draws)
        return replace(variable, draws=np.empty((chains, 0, *present.shape)), streamed=streamed)

    def to_dict(self) -> dict[str, Any]:
        """As for a fit, with the `new_labels`. A cell that exists only under a condition has that
        `chance`, and its statistics are of the draws in which it does."""
        result = super().to_dict()
        for name, chances in self._chances.items():
            for element, chance in zip(self._find(name).names, chances.tolist(), strict=True):
                result["variables"][element]["chance"] = chance
        return result

    def variables_json(self) -> Iterator[str]:
        if self._chances:
            return iter([json.dumps(self.to_dict()["variables"], allow_nan=False)])
        return super().variables_json()

    def about_run(self) -> dict[str, Any]:
        return super().about_run() | {"new_labels": self.new_labels}

    def table(self, name: str | None = None) -> pl.DataFrame:
        """The new rows of a table, in the order given, with columns such as `price_mean` and
        `price_q5` for all that was predicted of them. `name` picks one of several tables."""
        tables = [t for t in self._rows if any(map(partial(_is_over, t), self.posterior.variables))]
        tables = tables or [t for t, rows in self._rows.items() if rows.is_empty()]
        with_cells = [t for t in tables if any(own.startswith(f"{t}.") for own in self)] or tables
        if name is None and len(with_cells) == 1:
            name = with_cells[0]
        if name not in tables:
            hint = did_you_mean(str(name), tables) or "name one of: " + ", ".join(tables)
            message = "there is no one table whose rows were predicted"
            hint = hint if tables else "use the summary, which has a row for each cell"
            raise PplError(Diagnostic("E0743", message, hint=hint))
        rows = self._rows[name]
        taken = set(rows.columns)
        columns = [
            column.alias(unused(column.name, taken))
            for variable in self.posterior.variables
            if _is_over(name, variable)
            for column in self._columns(variable, name)
        ]
        given = [column for column in rows if column.null_count() < max(len(column), 1)]
        counter = pl.int_range(len(rows), eager=True).alias(unused("row", taken))
        return pl.DataFrame([counter, *given, *columns])

    def _columns(self, variable: Variable, table: str) -> list[pl.Series]:
        elements, shape = self._find(variable.name), variable.draws.shape[2:]
        values: dict[str, Floats] = {}
        if variable.kind in ("real", "int"):
            values = {name: elements.statistics[name] for name in _INTERVAL}
        elif variable.kind == "bool":
            values = {"prob": elements.statistics["mean"]}
        else:
            values = {"mode": self._modes[variable.name]}
            labels = variable.categories or ()
            if variable.probabilities is not None and len(labels) <= _LABELS_IN_COLUMNS:
                shares = variable.probabilities[variable.present].T
                values |= {f"prob_{label}": x for label, x in zip(labels, shares, strict=True)}
        if variable.name in self._chances:
            values["chance"] = self._chances[variable.name]
        stem = variable.name.removeprefix(f"{table}.")
        stems = [f"{stem}_{label}" for label in variable.axes[1].labels] if shape[1:] else [stem]
        columns = []
        for k, own in enumerate(stems):
            for name, present in values.items():
                whole = np.full(shape, np.nan)
                whole[variable.present] = present
                column = pl.Series(whole.reshape(shape[0], -1)[:, k], nan_to_null=True)
                if name == "mode":
                    column = pl.Series(variable.categories).gather(column.cast(pl.Int64))
                columns.append(column.alias(f"{own}_{name}"))
        return columns

    def write_table(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Writes `table` as `.csv` or `.parquet`, by the file's extension."""
        path, frame = Path(path), self.table(name)
        frame = with_joined_lists(frame) if path.suffix.lower() == ".csv" else frame
        write_table(frame, path, self.posterior.inputs)

    def estimates(self, page: Page) -> str:
        return report.paragraphs(*(self._listed(self._find(name), page) for name in self))

    def _listed(self, elements: Elements, page: Page) -> str:
        name, count = elements.variable.name, len(elements)
        is_label = elements.variable.kind == "label"
        titles = {"bool": ["probability"], "label": ["likeliest", "probability"]}
        header = titles.get(elements.variable.kind, ["mean", "sd", "5%", "50%", "95%"])
        rows: list[Sequence[str] | str] = [["", *header, *["chance"] * (name in self._chances)]]
        ends = [*range(_SHOWN_AT_AN_END), *range(count - _SHOWN_AT_AN_END, count)]
        for element in range(count) if count <= _SHOWN_WHOLE else ends:
            if count > _SHOWN_WHOLE and element == count - _SHOWN_AT_AN_END:
                rows.append(f"  ... {count - len(ends):,} more")
            chance = [probability(self._chances[name][element])] if name in self._chances else []
            rows.append([elements.name(element), *self._cells(elements, element), *chance])
        return align(rows, page, ragged=int(is_label))

    def _cells(self, elements: Elements, element: int) -> list[str]:
        variable = elements.variable
        if variable.kind == "label":
            if np.isnan(mode := self._modes[variable.name][element]):
                return ["-", "-"]
            label = elements.category(mode)
            return [label, probability(elements.probabilities(element).get(label, np.nan))]
        mean, sd, *ends = (float(elements.statistics[name][element]) for name in _INTERVAL)
        if variable.kind == "bool":
            return [probability(mean)]
        spread = min(sd, ends[2] - ends[0]) or sd
        coarse = max(spread, 10) if variable.kind == "int" else spread
        return [number(mean, sd), number(sd, sd), *(number(end, coarse) for end in ends)]


def _is_over(table: str, variable: Variable) -> bool:
    return 0 < len(variable.axes) <= 2 and variable.axes[0].name == table


def _whole(target: Target, chains: int, blocks: Iterable[Floats] | None = None) -> Floats:
    present, count = target.present, len(target.evaluator.numbers)
    refuse_excess([(target.report, present.size)], count)
    draws, places = np.zeros((count, present.size)), np.flatnonzero(present)
    for block in blocks or target.blocks():
        own, places = np.split(places, [block.shape[1]])
        is_unbroken = own[-1] - own[0] < len(own)
        draws[:, slice(own[0], own[-1] + 1) if is_unbroken else own] = block
    return draws.reshape(chains, count // chains, *present.shape)
