"""What a trained model says of new rows."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ppl.backend.kernel import Floats
from ppl.diagnostics import Diagnostic
from ppl.programs.top import Outcome, as_text
from ppl.results.elements import unused
from ppl.results.frames import write_table
from ppl.results.report import paragraphs
from ppl.results.text import Page
from ppl.training.new_rows import Unseen

_ROWS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Predictions:
    """`top` has the likeliest results of each row, in the order given, and `mass_left` the share
    that its beam dropped. `accuracy` is that of the first, for each predicted column that the rows
    came with. `unseen` counts, by column, the words and labels that training never saw."""

    rows: Sequence[str] | range
    top: Sequence[Sequence[Outcome]]
    mass_left: Floats
    accuracy: dict[str, float | None]
    unseen: dict[str, Unseen]
    warnings: tuple[Diagnostic, ...]
    paths: tuple[Path, ...]

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        rows = zip(self.rows, self.top, self.mass_left.tolist(), strict=True)
        return {
            "rows": [
                {"row": row, "top": [outcome._asdict() for outcome in top], "mass_left": left}
                for row, top, left in rows
            ],
            "accuracy": self.accuracy,
            "unseen": {name: unseen._asdict() for name, unseen in self.unseen.items()},
        }

    def table(self) -> pl.DataFrame:
        """A line for each result: `row`, `rank`, `probability`, and its values."""
        listed = [
            (row, k, o)
            for row, top in zip(self.rows, self.top, strict=True)
            for k, o in enumerate(top, 1)
        ]
        names = list(listed[0][2].values) if listed else []
        taken = set(names)
        table: dict[str, list[Any]] = {
            unused("row", taken): [row for row, _, _ in listed],
            unused("rank", taken): [rank for _, rank, _ in listed],
            unused("probability", taken): [outcome.probability for _, _, outcome in listed],
        }
        return pl.DataFrame(
            table | {name: [_cell(o.values[name]) for _, _, o in listed] for name in names}
        )

    def write_table(self, path: str | os.PathLike[str]) -> None:
        """As `.csv` or `.parquet`."""
        write_table(self.table(), path, self.paths)

    def notes(self, page: Page) -> str:
        notes = [
            f"Accuracy of `{name}`: {x:.4f}." for name, x in self.accuracy.items() if x is not None
        ]
        for name, (count, total, examples) in self.unseen.items():
            share = f"{count:,} of the {total:,} in `{name}`"
            notes.append(f"Never seen in training: {share}, such as {', '.join(examples)}.")
        if lacking := sum(not top for top in self.top):
            why = "They have a label that training never saw, or nothing in the beam fits them."
            notes.append(f"Rows without a result: {lacking:,}. {why}")
        return "\n".join(map(page.wrap, notes))

    def text(self, page: Page) -> str:
        shown = [
            f"{page.wrap(f'row {row}')}\n{as_text(top, page) or '  no result'}"
            for row, top in zip(self.rows[:_ROWS_SHOWN], self.top, strict=False)
        ]
        if (rest := len(self.top) - len(shown)) > 0:
            shown.append(f"and {rest:,} more rows, which --table and --json give")
        return paragraphs("\n".join(shown), self.notes(page))

    def __repr__(self) -> str:
        return self.text(Page.for_stream(sys.stdout))


def _cell(value: Any) -> Any:
    return " ".join(str(_cell(part)) for part in value) if isinstance(value, list) else value
