"""Draws and summaries as Polars frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ppl.results.elements import STATISTICS, Elements, unused

_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"


def summary_frame(variables: Sequence[Elements]) -> pl.DataFrame:
    names = [name for elements in variables for name in elements.names]
    columns = [
        pl.Series(name, np.concatenate([[], *(v.statistics[name] for v in variables)]))
        for name in STATISTICS
    ]
    frame = pl.DataFrame([pl.Series("variable", names, pl.String), *columns])
    return frame.fill_nan(None).unique("variable", keep="first", maintain_order=True)


def draws_frame(variables: Sequence[Elements]) -> pl.DataFrame:
    chains, length = variables[0].draws.shape[:2] if variables else (0, 0)
    columns: dict[str, pl.Series] = {}
    for elements in variables:
        values = elements.typed(elements.draws).reshape(chains * length, len(elements))
        for name, column in zip(elements.names, np.ascontiguousarray(values.T), strict=True):
            columns[name] = pl.Series(name, column)
    taken = {"chain", "draw", *columns}
    return pl.DataFrame(
        [
            pl.Series("chain", np.repeat(np.arange(chains), length)),
            pl.Series("draw", np.tile(np.arange(length), chains)),
            *(
                column.alias(unused(name, taken)) if name in ("chain", "draw") else column
                for name, column in columns.items()
            ),
        ]
    )


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    header = pl.Series(frame.columns).str.replace(_FORMULA_START, "'${1}")
    frame = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'${1}"))
    frame.columns = header.to_list()
    frame.write_csv(path)
