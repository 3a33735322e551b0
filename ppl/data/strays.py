"""Rows of a file or sheet that are not data: a header again, totals, a note underneath."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np
import polars as pl

from ppl.data.cells import mask, trimmed
from ppl.data.dataset import Mask
from ppl.data.grid import Grid
from ppl.data.numerals import rough_numbers
from ppl.data.problems import Code, and_more, quoted, refusal

_TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt)( ?\(.*\))? ?:?", re.I
)
_AVERAGE = re.compile(r"(average|avg|mean):?", re.I)
_LAST_ROWS = 3
_Whole = Callable[[], Iterable[Grid]]


def refuse_stray_rows(grid: Grid, whole: _Whole, *, first: bool = True, last: bool = True) -> None:
    """`grid` is a batch of a table. `whole` reads all of it, which only a suspect row calls for."""
    height = len(grid.rows)
    if height < 1 + (first and last):
        return
    _refuse_repeated_header(grid, whole)
    ends = sorted({*[0] * first, *range(max(0, height - _LAST_ROWS * last), height)})
    if not ends:
        return
    edge = pl.DataFrame(
        {str(i): trimmed(column.gather(ends)).fill_null("") for i, column in grid.columns.items()}
    )
    for row, cells in zip(ends, edge.iter_rows(), strict=True):
        text = dict(zip(grid.columns, cells, strict=True))
        _refuse_summary(grid, row, text, whole, is_last=last and row == height - 1)
        _refuse_note(grid, row, text)


def _refuse_repeated_header(grid: Grid, whole: _Whole) -> None:
    if (rows := np.flatnonzero(_are_headers(grid))).size:
        count = sum(int(_are_headers(batch).sum()) for batch in whole())
        message = "this row repeats the header" + and_more(count, 1, "row")
        hint = "delete the row; if it is data, give the column another name in the header"
        raise refusal(Code.REPEATED_HEADER, message, grid.row_place.at(rows[:1].tolist()), hint)


def _are_headers(grid: Grid) -> Mask:
    same = np.ones(len(grid.rows), dtype=bool)
    for position, column in reversed(grid.columns.items()):
        if same.any() and (name := grid.header.names[position]):
            same &= mask(column == name)
    return same


def _refuse_summary(
    grid: Grid, row: int, text: dict[int, str], whole: _Whole, *, is_last: bool
) -> None:
    numeric = [
        position
        for column in grid.header.table.columns
        if column.type.kind in ("real", "int", "bool")
        for position, _ in grid.header.found[column.name]
        if text[position]
    ]
    if not numeric:
        return

    def agreeing(*, mean: bool = False) -> list[bool]:
        return _summarises(whole, int(grid.rows[row]), {i: text[i] for i in numeric}, mean)

    for position, cell in text.items():
        if _TOTAL.fullmatch(cell):
            # A word that other rows have too is a label, unless the numbers say otherwise.
            found = (is_last and _stands_alone(whole, position, cell)) or any(agreeing())
        elif _AVERAGE.fullmatch(cell):
            found = _stands_alone(whole, position, cell) and all(agreeing(mean=True))
        else:
            unnamed = is_last and not cell and position not in numeric
            found = unnamed and _stands_alone(whole, position, cell) and all(agreeing())
        if found:
            what = f"is called {quoted(cell)}" if cell else "has the sums of the rows above"
            raise refusal(
                Code.SUMMARY_ROW,
                f"this row {what}, so it seems to summarise the data, not to be part of it",
                grid.place(grid.header.names[position]).at((row,)),
                "delete it, and any subtotals; if it is data, rename it or move it further in",
            )


def _stands_alone(whole: _Whole, position: int, cell: str) -> bool:
    counts = ((trimmed(grid.columns[position]).fill_null("") == cell).sum() for grid in whole())
    return all(count <= 1 for count in accumulate(counts))


def _summarises(whole: _Whole, line: int, cells: dict[int, str], mean: bool) -> list[bool]:
    """Whether each cell is the sum or mean of those above it or, in the first row, below it."""
    # For each column and decimal mark: the sum, how many numbers, and how many that are not 0.
    totals, is_first = np.zeros((len(cells), 2, 3)), None
    for grid in whole():
        rows = np.asarray(grid.rows)
        is_first = rows[0] == line if is_first is None else is_first
        for own, position in zip(totals, cells, strict=True):
            for total, numbers in zip(own, rough_numbers(grid.columns[position]), strict=True):
                others = numbers[(rows > line if is_first else rows < line) & np.isfinite(numbers)]
                total += others.sum(), len(others), np.count_nonzero(others)
    sums, counts, nonzero = totals.T
    given = np.array(rough_numbers(pl.Series(list(cells.values()))))
    close = np.isclose(sums / np.maximum(counts, 1) if mean else sums, given, 2e-3, 0)
    return [bool(own.any()) for own in (close & (nonzero > 2)).T]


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
