"""The result of inference, as the user meets it."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import did_you_mean
from ppl.files import DRAWS, Outputs, writing
from ppl.options import check_options
from ppl.results import report
from ppl.results.elements import ALL_CATEGORIES, MAX_PROBABILITIES, STATISTICS, Elements
from ppl.results.policy import Decisions
from ppl.results.posterior import Posterior
from ppl.results.text import Page, finite_or_none

if TYPE_CHECKING:
    import polars as pl

_NAMES_SEARCHED_FOR_A_HINT = 5_000
# Shorter arrays are written as JSON sooner than Polars is loaded.
_LONG_ARRAY = 20_000
# Of draws that were not stored, and are computed again for a table or a file.
_MOST_RECOMPUTED_BYTES = 4e9


class Result:
    """Draws of named variables, with their summaries and the verdict on them."""

    def __init__(self, posterior: Posterior, threads: int = 1) -> None:
        self.posterior = posterior
        self._variables = {v.name: Elements(v, threads) for v in posterior.variables}

    @property
    def ok(self) -> bool:
        """Whether the diagnostics trust the draws. `check` statements have no say in it."""
        return report.is_trusted(self.posterior)

    @property
    def approximate(self) -> bool:
        """Whether the method was one whose error more draws would not remove."""
        return self.posterior.approximate

    @property
    def elements(self) -> list[Elements]:
        """Each reported variable, with its draws and its statistics."""
        return list(self._variables.values())

    @property
    def decisions(self) -> Decisions | None:
        """The best policy and its expected utility, if the model has a `utility`."""
        return self.posterior.decisions

    def __iter__(self) -> Iterator[str]:
        """The names of the reported variables."""
        return iter(self._variables)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """The draws (chain, draw, *axes) of a variable, or (chain, draw) of one element.

        If only some elements exist, as with a column's imputed cells, the rest are masked.
        Draws that were not stored are computed again, where they can be.
        """
        if name not in self._variables:
            for elements in self._owners(name):
                if name in elements.names:
                    return elements.typed(elements.draws[..., elements.names.index(name)])
        elements = self._find(name)
        draws, present = elements.unpacked(), elements.variable.present
        if present is None or not elements.is_partial:
            return elements.typed(draws)
        absent = np.broadcast_to(~present, draws.shape)
        draws = draws if elements.variable.packed else np.where(absent, 0, draws)
        return np.ma.array(elements.typed(draws), mask=absent)

    def labels(self, name: str) -> tuple[Sequence[str] | range, ...]:
        """The labels of each axis of a variable. A positional axis has a `range`."""
        return tuple(axis.labels for axis in self._find(name).variable.axes)

    def _owners(self, element: str) -> list[Elements]:
        return [e for name, e in self._variables.items() if str(element).startswith(f"{name}[")]

    def _find(self, name: str) -> Elements:
        if name in self._variables:
            return self._variables[name]
        siblings = [known for elements in self._owners(name) for known in elements.names]
        hint = did_you_mean(str(name), siblings[:_NAMES_SEARCHED_FOR_A_HINT] or self._variables)
        raise KeyError(f"`{name}` is not a reported variable" + (f"; {hint}" if hint else ""))

    def _distinct(self) -> list[Elements]:
        """Without the queries that merely name an element of an array."""
        return [
            elements
            for name, elements in self._variables.items()
            if not any(name in owner.names for owner in self._owners(name))
        ]

    def summary(self, *, probabilities: bool = False) -> pl.DataFrame:
        """A row for each element: `variable` and its statistics, null where undefined.

        `probabilities` adds those of the values of finite variables, as `write_summary` does.
        """
        from ppl.results.frames import summary_frame

        return summary_frame(self._distinct(), probabilities)

    def write_summary(self, path: str | os.PathLike[str]) -> None:
        """Writes the summary of every element as `.csv` or `.parquet`."""
        from ppl.results.frames import write_table

        check_options(path=path)
        write_table(self.summary(probabilities=True), path, self.posterior.inputs)

    @property
    def exported(self) -> list[str]:
        """The variables in `draws`, `write` and `to_arviz`: those to keep, if any were named.

        Otherwise those that are stored, and then the smallest that can be computed again.
        """
        if self.posterior.keep:
            chosen = {name for name in self.posterior.keep if self._variables[name].is_stored}
            return [name for name in self if name in chosen]
        chosen, room = set(self), _MOST_RECOMPUTED_BYTES
        for variable in sorted(
            self.posterior.variables, key=lambda v: len(self._variables[v.name])
        ):
            if variable.streamed:
                room -= 8 * math.prod((*variable.sample_shape, *variable.draws.shape[2:]))
                if room < 0 or self.posterior.interrupted or variable.streamed.recompute is None:
                    chosen.remove(variable.name)
        return [name for name in self if name in chosen]

    def _with_draws(self) -> list[Elements]:
        return [self._variables[name].stored().as_list() for name in self.exported]

    def draws(self) -> pl.DataFrame:
        """A row for each draw: `chain`, `draw`, then a column for each element."""
        from ppl.results.frames import draws_frame

        return draws_frame(self._with_draws())

    def to_arviz(self) -> Any:
        """The draws and the sampler's statistics, for ArviZ."""
        from ppl.results.arviz_export import to_arviz

        return to_arviz(self._with_draws(), self.posterior)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the draws as `.parquet`, `.csv` or `.nc` (ArviZ), by the file's extension."""
        check_options(path=path)
        Outputs((path, DRAWS)).spare(self.posterior.inputs)
        if Path(path).suffix.lower() == ".nc":
            from ppl.results.arviz_export import write_netcdf

            with writing(path) as temporary:
                write_netcdf(self.to_arviz(), temporary)
        else:
            from ppl.results.frames import write_table

            write_table(self.draws(), path, self.posterior.inputs)

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it: plain values, with None for what is undefined."""
        variables = {
            name: record for elements in self._distinct() for name, record in _records(elements)
        }
        return {"variables": variables} | self.about_run()

    def variables_json(self) -> Iterator[str]:
        """The `variables` of `to_dict` as JSON, quickly and a piece at a time."""
        yield "{"
        members = (piece for elements in self._distinct() for piece in _json_members(elements))
        for number, piece in enumerate(filter(None, members)):
            yield ", " * (number > 0) + piece
        yield "}"

    def about_run(self) -> dict[str, Any]:
        """All of `to_dict` but the variables."""
        posterior = self.posterior
        diverging = posterior.sampler_statistics.get("diverging", ())
        return {
            "plan": [asdict(step) | {"variables": list(step.variables)} for step in posterior.plan],
            "approximate": posterior.approximate,
            "diagnostics": {
                "ok": self.ok,
                "divergences": int(np.count_nonzero(diverging)),
                "messages": [
                    " ".join(filter(None, [finding.message, finding.advice]))
                    for finding in report.findings(posterior)
                ],
            },
            "checks": [
                asdict(check)
                | {
                    part: {
                        name: finite_or_none(value) for name, value in getattr(check, part).items()
                    }
                    for part in ("statistics", "errors")
                }
                for check in posterior.checks
            ],
            **(posterior.decisions.to_dict() if posterior.decisions else {}),
            "log_evidence": finite_or_none(posterior.log_evidence),
            "seed": posterior.seed,
            "seconds": dict(posterior.seconds),
        }

    def estimates(self, page: Page) -> str:
        """The methods and the tables of the terminal summary."""
        return report.estimates(list(self._variables.values()), self.posterior, page)

    def __repr__(self) -> str:
        page = Page.for_stream(sys.stdout)
        return report.paragraphs(self.estimates(page), report.conclusion(self.posterior, page))

    def _repr_html_(self) -> str:
        from ppl.report.notebook import of_result

        return of_result(self)


def _json_members(elements: Elements) -> Iterator[str]:
    count = len(elements.categories or ())
    if len(elements) < _LONG_ARRAY or count > min(
        ALL_CATEGORIES, MAX_PROBABILITIES / len(elements)
    ):
        yield json.dumps(dict(_records(elements)), allow_nan=False)[1:-1]
    else:
        from ppl.results.frames import json_members

        yield from json_members(elements)


def _records(elements: Elements) -> Iterator[tuple[str, dict[str, Any]]]:
    table = np.column_stack([elements.statistics[name] for name in STATISTICS])
    cells = table.astype(object)
    cells[~np.isfinite(table)] = None
    records = [dict(zip(STATISTICS, row, strict=True)) for row in cells.tolist()]
    if elements.categories is not None:
        for element, record in enumerate(records):
            shares = elements.probabilities(element)
            record["probs"] = shares if shares and math.isfinite(sum(shares.values())) else None
    return zip(elements.names, records, strict=True)
