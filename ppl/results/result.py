"""The result of inference, as the user meets it."""

from __future__ import annotations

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
from ppl.results import report
from ppl.results.elements import STATISTICS, Elements
from ppl.results.posterior import Posterior
from ppl.results.text import Page

if TYPE_CHECKING:
    import polars as pl

_NAMES_SEARCHED_FOR_A_HINT = 5_000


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

    def __iter__(self) -> Iterator[str]:
        """The names of the reported variables."""
        return iter(self._variables)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """The draws (chain, draw, *axes) of a variable, or (chain, draw) of one element.

        If only some elements exist, as with a column's imputed cells, the rest are masked.
        """
        if name not in self._variables:
            for elements in self._owners(name):
                if name in elements.names:
                    return elements.typed(elements.draws[..., elements.names.index(name)])
        elements = self._find(name)
        variable = elements.variable
        if variable.present is None or not elements.is_partial:
            return elements.typed(variable.draws)
        absent = np.broadcast_to(~variable.present, variable.draws.shape)
        return np.ma.array(elements.typed(np.where(absent, 0, variable.draws)), mask=absent)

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

    def summary(self) -> pl.DataFrame:
        """A row for each element: `variable` and its statistics, null where undefined."""
        from ppl.results.frames import summary_frame

        return summary_frame(list(self._variables.values()))

    def draws(self) -> pl.DataFrame:
        """A row for each draw: `chain`, `draw`, then a column for each element."""
        from ppl.results.frames import draws_frame

        return draws_frame(list(self._variables.values()))

    def to_arviz(self) -> Any:
        """The draws and the sampler's statistics, for ArviZ."""
        from ppl.results.arviz_export import to_arviz

        return to_arviz(list(self._variables.values()), self.posterior)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the draws as `.parquet`, `.csv` or `.nc` (ArviZ), by the file's extension."""
        from ppl.results.output import write_draws

        write_draws(self, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it: plain values, with None for what is undefined."""
        posterior = self.posterior
        diverging = posterior.sampler_statistics.get("diverging", ())
        return {
            "variables": {
                name: record
                for elements in self._variables.values()
                for name, record in zip(elements.names, _records(elements), strict=True)
            },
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
                asdict(check) | {"statistics": {k: _finite(v) for k, v in check.statistics.items()}}
                for check in posterior.checks
            ],
            "log_evidence": _finite(posterior.log_evidence),
            "seed": posterior.seed,
            "seconds": dict(posterior.seconds),
        }

    def estimates(self, page: Page) -> str:
        """The methods and the tables of the terminal summary."""
        return report.estimates(list(self._variables.values()), self.posterior, page)

    def __repr__(self) -> str:
        page = Page.for_stream(sys.stdout)
        return report.paragraphs(self.estimates(page), report.conclusion(self.posterior, page))


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _records(elements: Elements) -> list[dict[str, Any]]:
    table = np.column_stack([elements.statistics[name] for name in STATISTICS])
    cells = table.astype(object)
    cells[~np.isfinite(table)] = None
    records = [dict(zip(STATISTICS, row, strict=True)) for row in cells.tolist()]
    if elements.categories is not None:
        for element, record in enumerate(records):
            shares = elements.probabilities(element)
            record["probs"] = shares if shares and math.isfinite(sum(shares.values())) else None
    return records
