"""Rows of a file or sheet that are not data: a header again, totals, a note underneath."""

from __future__ import annotations

import numpy as np
import polars as pl

from ppl.data.cells import mask, trimmed
from ppl.data.grid import Grid
from ppl.data.numerals import rough_numbers
from ppl.data.problems import Code, and_more, quoted, refusal

_SUMMARY = (
    r"(?i)^((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)"
    r"( ?\(.*\))? ?:?$"
)
_LAST_ROWS = 3


def refuse_stray_rows(grid: Grid) -> None:
    if grid.typed or len(grid.rows) < 2:
        return
    _refuse_repeated_header(grid)
    height = len(grid.rows)
    ends = sorted({0, *range(max(0, height - _LAST_ROWS), height)})
    edge = pl.DataFrame(
        {str(i): trimmed(column.gather(ends)).fill_null("") for i, column in grid.columns.items()}
    )
    for row, cells in zip(ends, edge.iter_rows(), strict=True):
        text = dict(zip(grid.columns, cells, strict=True))
        _refuse_summary(grid, row, text)
        _refuse_note(grid, row, text)


def _refuse_repeated_header(grid: Grid) -> None:
    same = np.ones(len(grid.rows), dtype=bool)
    for position, column in reversed(grid.columns.items()):
        if same.any() and (name := grid.header.names[position]):
            same &= mask(column == name)
    if (rows := np.flatnonzero(same)).size:
        message = "this row repeats the header" + and_more(len(rows), 1, "row")
        hint = "delete the row; if it is data, give the column another name in the header"
        raise refusal(Code.REPEATED_HEADER, message, grid.row_place.at(rows[:1].tolist()), hint)


def _refuse_summary(grid: Grid, row: int, text: dict[int, str]) -> None:
    numeric = [
        position
        for column in grid.header.table.columns
        if column.type.kind in ("real", "int", "bool")
        for position, _ in grid.header.found[column.name]
        if text[position]
    ]
    if not numeric:
        return
    is_word = pl.Series(list(text.values())).str.contains(_SUMMARY)
    for position, named in zip(text, is_word, strict=True):
        column, cell = grid.columns[position], text[position]
        if named:
            # A word that other rows have too is a label, unless the numbers say otherwise.
            alone = row > 0 and (trimmed(column) == cell).sum() == 1
            found = alone or any(_is_sum(grid.columns[i], row, text[i]) for i in numeric)
        elif not cell and position not in numeric and row == len(grid.rows) - 1 and row > 2:
            alone = (trimmed(column).fill_null("") == "").sum() == 1
            found = alone and all(_is_sum(grid.columns[i], row, text[i]) for i in numeric)
        else:
            found = False
        if found:
            what = f"is called {quoted(cell)}" if cell else "has the sums of the rows above"
            raise refusal(
                Code.SUMMARY_ROW,
                f"this row {what}, so it seems to summarise the data, not to be part of it",
                grid.place(grid.header.names[position]).at((row,)),
                "delete it, and any subtotals; if it is data, rename it or move it further in",
            )


def _is_sum(column: pl.Series, row: int, cell: str) -> bool:
    return len(column) > 2 and any(
        numbers[row] != 0 and np.isclose(np.nansum(numbers) - numbers[row], numbers[row], rtol=1e-3)
        for numbers in rough_numbers(column)
    )


def _refuse_note(grid: Grid, row: int, text: dict[int, str]) -> None:
    """A lone first cell, below a gap, with nothing but such cells after it."""
    others = [column for position, column in grid.columns.items() if position]
    below_gap = row > 0 and grid.rows[row] > grid.rows[row - 1] + 1
    if others and below_gap and all((c[row:].fill_null("") == "").all() for c in others):
        raise refusal(
            Code.SUMMARY_ROW,
            f"{quoted(text[0])} stands alone below the table, so it seems to be a note",
            grid.row_place.at((row,)),
            "delete it; if it is data, delete the blank row above it",
        )
