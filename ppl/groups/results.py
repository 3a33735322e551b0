"""The results of all groups, as one mapping and one table."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ppl.diagnostics import Diagnostic, PplError
from ppl.results.elements import STATISTICS, unused
from ppl.results.frames import write_table
from ppl.results.result import Result
from ppl.results.text import Page

OWN_FAULT = "E0735"


@dataclass(frozen=True)
class Outcome:
    """`result` is as `--json` prints it. A group that has an `error` has no variables."""

    label: str
    result: dict[str, Any]
    error: PplError | None = None
    draws: pl.DataFrame | None = None

    @staticmethod
    def of_fit(label: str, fit: Result, warnings: Sequence[Diagnostic]) -> Outcome:
        result = fit.to_dict()
        result["diagnostics"]["messages"] += map(_in_a_line, warnings)
        return Outcome(label, result)

    @staticmethod
    def of_error(label: str, error: PplError) -> Outcome:
        messages = list(map(_in_a_line, error.diagnostics))
        result: dict[str, Any] = {
            "variables": {},
            "plan": [],
            "diagnostics": {"ok": False, "divergences": 0, "messages": messages},
            "checks": [],
            "log_evidence": None,
            "error": {"code": error.diagnostics[0].code, "message": messages[0]},
        }
        return Outcome(label, result, error.with_traceback(None))

    @staticmethod
    def of_fault(label: str, error: Exception) -> Outcome:
        message = f"a fault in pplc, not in your model or data: {type(error).__name__}: {error}"
        hint = "please report it, with the output of this group alone under PPLC_DEBUG=1"
        return Outcome.of_error(label, PplError(Diagnostic(OWN_FAULT, message[:500], hint=hint)))

    @property
    def ok(self) -> bool:
        return bool(self.result["diagnostics"]["ok"])

    @property
    def failed_checks(self) -> list[str]:
        return [check["text"] for check in self.result["checks"] if not check["passed"]]


def _in_a_line(found: Diagnostic) -> str:
    place = found.place or found.span
    return found.message + (f" ({place})" if place else "")


class GroupFits(Mapping[str, dict[str, Any]]):
    """Each group's result, as `Fit.to_dict` gives it, in the natural order of the labels."""

    def __init__(
        self,
        column: str,
        outcomes: Sequence[Outcome],
        seed: int,
        seconds: float,
        warnings: Sequence[Diagnostic],
        interrupted: bool,
        inputs: Sequence[Path],
    ) -> None:
        self.column, self.outcomes, self.seed, self.seconds = column, outcomes, seed, seconds
        self.warnings, self.interrupted, self._inputs = tuple(warnings), interrupted, inputs
        self._results = {outcome.label: outcome.result for outcome in outcomes}

    def __getitem__(self, label: str) -> dict[str, Any]:
        return self._results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def ok(self) -> bool:
        """Whether every group was fitted, and the diagnostics trust them all."""
        return all(outcome.ok for outcome in self.outcomes)

    @property
    def errors(self) -> dict[str, PplError]:
        """What stopped each group that has no result."""
        return {outcome.label: outcome.error for outcome in self.outcomes if outcome.error}

    def to_dict(self) -> dict[str, Any]:
        return {"groups": dict(self._results)}

    def summary(self) -> pl.DataFrame:
        """A row for each group and element. A group that failed has one row, with its `error`."""
        schema: dict[str, Any] = {"variable": pl.String, **dict.fromkeys(STATISTICS, pl.Float64)}
        schema |= {"ok": pl.Boolean, "error": pl.String}
        labels, rows = [], []
        for outcome in self.outcomes:
            error = outcome.result.get("error", {}).get("message")
            for name, record in (outcome.result["variables"] or {None: {}}).items():
                shares = {f"p[{value}]": p for value, p in (record.get("probs") or {}).items()}
                schema |= dict.fromkeys(shares, pl.Float64)
                rows.append(record | shares | {"variable": name, "ok": outcome.ok, "error": error})
                labels.append(outcome.label)
        frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema)
        return frame.insert_column(0, pl.Series(unused(self.column, set(schema)), labels))

    def draws(self) -> pl.DataFrame:
        """A row for each group and draw. An element that a group lacks is null there."""
        kept = [(o.label, o.draws) for o in self.outcomes if o.draws is not None]
        if not kept:
            message = "no group's draws were kept"
            raise PplError(Diagnostic("E0701", message, hint="fit with `with_draws=True`"))
        column = unused(self.column, {name for _, frame in kept for name in frame.columns})
        frames = [frame.select(pl.lit(label).alias(column), pl.all()) for label, frame in kept]
        return pl.concat(frames, how="diagonal_relaxed")

    def write_summary(self, path: str | os.PathLike[str]) -> None:
        """Writes `summary` as `.csv` or `.parquet`."""
        write_table(self.summary(), path, self._inputs)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes `draws` as `.csv` or `.parquet`."""
        write_table(self.draws(), path, self._inputs)

    def __repr__(self) -> str:
        from ppl.groups import text

        page = Page.for_stream(sys.stdout)
        return f"{text.estimates(self, page)}\n\n{text.conclusion(self, page)}"
