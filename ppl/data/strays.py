"""Rows of a file or sheet that are not data: a header again, totals, a note underneath."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ppl.data.cells import mask, trimmed
from ppl.data.grid import Grid
from ppl.data.numerals import rough_numbers
from ppl.data.problems import Code, and_more, quoted, refusal

_TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt)( ?\(.*\))? ?:?", re.I
)
_AVERAGE = re.compile(r"(average|avg|mean):?", re.I)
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
    last = row == len(grid.rows) - 1

    def agreeing(statistic: Callable[..., Any]) -> list[bool]:
        return [_summarises(grid.columns[i], row, statistic) for i in numeric]

    for position, cell in text.items():
        column = grid.columns[position]
        if _TOTAL.fullmatch(cell):
            # A word that other rows have too is a label, unless the numbers say otherwise.
            found = (last and _stands_alone(column, cell)) or any(agreeing(np.sum))
        elif _AVERAGE.fullmatch(cell):
            found = _stands_alone(column, cell) and all(agreeing(np.mean))
        else:
            unnamed = last and not cell and position not in numeric
            found = unnamed and _stands_alone(column, cell) and all(agreeing(np.sum))
        if found:
            what = f"is called {quoted(cell)}" if cell else "has the sums of the rows above"
            raise refusal(
                Code.SUMMARY_ROW,
                f"this row {what}, so it seems to summarise the data, not to be part of it",
                grid.place(grid.header.names[position]).at((row,)),
                "delete it, and any subtotals; if it is data, rename it or move it further in",
            )


def _stands_alone(column: pl.Series, cell: str) -> bool:
    return bool((trimmed(column).fill_null("") == cell).sum() == 1)


def _summarises(column: pl.Series, row: int, statistic: Callable[..., Any]) -> bool:
    """Whether a cell is the statistic of those above it or, in the first row, below it."""
    for numbers in rough_numbers(column):
        others = numbers[:row] if row else numbers[1:]
        others = others[np.isfinite(others)]
        if np.count_nonzero(others) > 2 and np.isclose(statistic(others), numbers[row], 2e-3, 0):
            return True
    return False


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
