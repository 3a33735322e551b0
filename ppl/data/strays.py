"""Rows of a table that are not data: a header again, totals, subtotals, a note underneath."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np
import polars as pl

from ppl.data.cells import mask, trimmed
from ppl.data.dataset import Integers, Mask, Reals
from ppl.data.grid import Grid
from ppl.data.numerals import rough_numbers
from ppl.data.problems import Code, and_more, quoted, refusal
from ppl.diagnostics import PplError

_TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt)( ?\(.*\))? ?:?", re.I
)
# These are ordinary labels too, so the numbers have to bear them out.
_PERHAPS_TOTAL = re.compile(
    r"(all|overall|combined|(total|all|sum) .+|.+ total|totalt|suma|soma|somme|razem|yhteensä|"
    r"insgesamt|gesamt(summe|ergebnis)|итого|всего|合计|总计|合計|総計|합계) ?:?",
    re.I,
)
_AVERAGE = re.compile(r"(average|avg|mean):?", re.I)
_SUBTOTAL = r"(?i)^\s*(sub[ -]?|grand )?total\b|\btotal:?\s*$"
_NEVER_A_LABEL = r"(?i)^\s*(sub[ -]?|grand )total:?\s*$"
_LAST_ROWS = 3
_ROUNDING = 2e-3
_Whole = Callable[[], Iterable[Grid]]


def sounds_like_summary(cell: object) -> bool:
    words = (_TOTAL, _PERHAPS_TOTAL, _AVERAGE)
    return isinstance(cell, str) and any(word.fullmatch(cell.strip()) for word in words)


def refuse_stray_rows(grid: Grid, whole: _Whole, *, first: bool = True, last: bool = True) -> None:
    """`grid` is a batch of a table. `whole` reads all of it, which only a suspect row calls for."""
    height = len(grid.rows)
    texts = [position for position, column in grid.columns.items() if column.dtype == pl.String]
    if height < 1 + (first and last) or not texts:
        return
    if len(texts) == len(grid.columns):
        _refuse_repeated_header(grid, whole)
    numeric = _numeric_positions(grid)
    for row in sorted({*[0] * first, *range(max(0, height - _LAST_ROWS * last), height)}):
        cells = {i: grid.columns[i][row] for i in sorted({*texts, *numeric})}
        text = {i: "" if cell is None else str(cell).strip() for i, cell in cells.items()}
        _refuse_summary(grid, row, text, whole, is_last=last and row == height - 1)
        _refuse_note(grid, row, text)
    for position in _caption_positions(grid, texts) if numeric else ():
        _refuse_subtotals(grid, position, whole)


def _refuse_repeated_header(grid: Grid, whole: _Whole) -> None:
    if (rows := np.flatnonzero(_are_headers(grid))).size:
        count = sum(int(_are_headers(batch).sum()) for batch in whole())
        message = "this row repeats the header" + and_more(count, 1, "row")
        hint = "delete the row; if it is data, give the column another name in the header"
        raise refusal(Code.REPEATED_HEADER, message, grid.row_place.at(rows[:1].tolist()), hint)


def _are_headers(grid: Grid) -> Mask:
    """Files that were joined end to end leave their byte-order marks too."""
    same = None
    for position, column in reversed(grid.columns.items()):
        if (same is None or same.any()) and (name := grid.header.names[position]):
            same = mask(column.str.contains(name, literal=True)).copy() if same is None else same
            if same.any():  # a filter by an array imports `numpy.ma`, which a small run would feel
                same[same] = mask(trimmed(column.filter(same)).str.strip_chars('"') == name)
    return np.zeros(len(grid.rows), bool) if same is None else same


def _numeric_positions(grid: Grid) -> list[int]:
    return [
        position
        for column in grid.header.table.columns
        if column.type.kind in ("real", "int", "bool")
        for position, _ in grid.header.found[column.name]
        if grid.columns[position].dtype == pl.String or grid.columns[position].dtype.is_numeric()
    ]


def _caption_positions(grid: Grid, texts: list[int]) -> list[int]:
    """In the other columns, a word is an error anyway."""
    typed = {
        position
        for column in grid.header.table.columns
        if column.type.kind not in ("label", "key")
        for position, _ in grid.header.found[column.name]
    }
    return [position for position in texts if position not in typed]


def _is_declared(grid: Grid, position: int, cell: str) -> bool:
    return any(
        cell in column.type.dimension.labels
        for column in grid.header.table.columns
        if column.type.dimension and position in dict(grid.header.found[column.name])
    )


def _refuse_summary(
    grid: Grid, row: int, text: dict[int, str], whole: _Whole, *, is_last: bool
) -> None:
    numeric = {position: text[position] for position in _numeric_positions(grid) if text[position]}
    # With no numbers to go by, only a word that is alone in its row says that the row is no data.
    if not numeric and not (len(text) > 1 and sum(map(bool, text.values())) == 1):
        return

    def agreeing(*, mean: bool = False) -> list[bool]:
        return _summarises(whole, int(grid.rows[row]), numeric, mean) if numeric else [False]

    for position, cell in text.items():
        if _TOTAL.fullmatch(cell):
            # A word that other rows have too is a label, unless the numbers say otherwise.
            found = (is_last and _stands_alone(whole, position, cell)) or any(agreeing())
        elif _PERHAPS_TOTAL.fullmatch(cell):
            found = _stands_alone(whole, position, cell) and (
                any(agreeing()) or all(agreeing(mean=True))
            )
        elif _AVERAGE.fullmatch(cell):
            found = _stands_alone(whole, position, cell) and all(agreeing(mean=True))
        else:
            unnamed = is_last and not cell and grid.columns[position].dtype == pl.String
            found = unnamed and _stands_alone(whole, position, cell) and all(agreeing())
        if found and not _is_declared(grid, position, cell):
            raise _summary_row(grid, row, position, cell)


def _summary_row(grid: Grid, row: int, position: int, cell: str) -> PplError:
    what = f"is called {quoted(cell)}" if cell else "has the sums of the rows above"
    name = grid.header.names[position]
    return refusal(
        Code.SUMMARY_ROW,
        f"this row {what}, so it seems to summarise the data, not to be part of it",
        (grid.place(name) if name else grid.row_place).at((row,)),
        "delete it, and any subtotals; if it is data, "
        + ("give it another name" if cell else "fill the cell in, or move the row further up"),
    )


def _refuse_subtotals(grid: Grid, position: int, whole: _Whole) -> None:
    """Rows that are called totals, if most hold the sums of the rows since the one before."""
    column = grid.columns[position]
    # One search of all the text is several times faster than one for each cell.
    if not column.str.join("").str.contains("otal|OTAL").item():
        return
    if not (rows := np.flatnonzero(mask(column.str.contains(_SUBTOTAL)))).size:
        return
    numeric, row = _numeric_positions(grid), int(rows[0])
    cell = column[row].strip()
    sums = (_are_sums(numbers, rows) for i in numeric for numbers in _numbers(grid.columns[i]))
    found = rows[mask(column.gather(rows).str.contains(_NEVER_A_LABEL))]
    found = found if found.size else next((rows[s] for s in sums if 2 * s.sum() >= len(s)), found)
    if found.size:
        row, cell = int(found[0]), column[int(found[0])].strip()
    elif len(rows) > 1 or not _stands_alone(whole, position, cell):
        return
    else:  # the rows that it sums may begin in an earlier batch
        cells = {i: str(grid.columns[i][row]) for i in numeric}
        if not any(_summarises(whole, int(grid.rows[row]), cells, mean=False)):
            return
    if not _is_declared(grid, position, cell):
        raise _summary_row(grid, row, position, cell)


def _are_sums(numbers: Reals, rows: Integers) -> Mask:
    """A sum of so few numbers could be there by chance, unless several rows have one."""
    others = np.nan_to_num(numbers[: rows[-1] + 1], posinf=0, neginf=0)
    others[rows] = 0
    starts = np.append(0, rows[:-1] + 1)
    enough = np.add.reduceat(others != 0, starts, dtype=int) > (1 if len(rows) > 4 else 2)
    return enough & np.isclose(np.add.reduceat(others, starts), numbers[rows], _ROUNDING, 0)


def _numbers(column: pl.Series) -> tuple[Reals, Reals]:
    return rough_numbers(column.cast(pl.String))


def _stands_alone(whole: _Whole, position: int, cell: str) -> bool:
    counts = ((trimmed(grid.columns[position]).fill_null("") == cell).sum() for grid in whole())
    return all(count <= 1 for count in accumulate(counts))


def _summarises(whole: _Whole, line: int, cells: dict[int, str], mean: bool) -> list[bool]:
    """Whether each cell is the sum or mean of those above it or, in the first row, below it."""
    # For each column and decimal mark: the sum, how many numbers, and how many that are not 0.
    totals, is_first = np.zeros((len(cells), 2, 3)), None
    for grid in whole():
        rows = np.asarray(grid.rows)
        is_first = line in rows[:1] if is_first is None else is_first
        for own, position in zip(totals, cells, strict=True):
            for total, numbers in zip(own, _numbers(grid.columns[position]), strict=True):
                others = numbers[(rows > line if is_first else rows < line) & np.isfinite(numbers)]
                total += others.sum(), len(others), np.count_nonzero(others)
    sums, counts, nonzero = totals.T
    given = np.array(rough_numbers(pl.Series(list(cells.values()))))
    close = np.isclose(sums / np.maximum(counts, 1) if mean else sums, given, _ROUNDING, 0)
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
