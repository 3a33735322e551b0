"""One table's worth of a source: the columns that its declaration asks for, still unconverted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

import polars as pl

from ppl.data.cells import mask, trimmed
from ppl.data.dataset import Integers, Mask, Names, Place
from ppl.data.headers import Header
from ppl.data.problems import Code, and_more, counted, problem, refusal
from ppl.diagnostics import Diagnostic
from ppl.ir.schema import Table


@dataclass(frozen=True)
class Grid:
    """`columns` is keyed by position in the header. `rows` has the numbers that the user sees."""

    source: str
    kind: Literal["text", "sheet", "frame", "arrays"]
    header: Header
    columns: dict[int, pl.Series]
    rows: range | Integers
    separator: str | None = None
    warnings: tuple[Diagnostic, ...] = ()
    commas_in_cells: bool = True  # false if the file's bytes show that there can be none

    @property
    def typed(self) -> bool:
        return self.kind in ("frame", "arrays")

    @property
    def row_place(self) -> Place:
        if self.kind == "arrays":
            return Place((f"{self.source}, index ", self.rows))
        return Place((f"{self.source}, row ", self.rows, " (from 0)" if self.typed else ""))

    def place(self, column: str | Names, *more: str | Names) -> Place:
        """For one column, or for the columns of a group."""
        if self.kind == "arrays" and isinstance(column, str):
            return Place((f"{self.source}, {column}[", self.rows, "]", *more))
        return Place((*self.row_place.parts, ", column ", column, *more))


class TableSource(Protocol):
    """`name` is for messages. `title` is the file's stem or the sheet's name, if it has one."""

    name: str
    title: str | None

    def fits(self, table: Table) -> bool: ...

    def read(self, table: Table) -> Grid: ...


def columns_to_read(header: Header) -> list[int]:
    """The first column comes too, since that is where a totals row says what it is."""
    return sorted({0, *header.positions})


def blank_rows(columns: list[pl.Series]) -> Mask:
    first = columns[0]
    blank = ~mask((first >= "!") & (first < "\x7f"))  # cheaply rules out most rows
    for column in columns:
        if blank.any():
            blank[blank] = mask((trimmed(column.filter(blank)) == "").fill_null(True))
    return blank


def account_for_blanks(
    source: str, header: Header, skipped: list[int], last_row: int
) -> tuple[Diagnostic, ...]:
    """Empty rows among the data may be decoration, or records with every value missing."""
    inside = [row for row in skipped if row < last_row]
    if not inside:
        return ()
    place = f"{source}, row {inside[0]}"
    if len(header.names) == 1:
        message = "a blank row in a table of one column could be a missing value, or nothing"
        hint = "write NA there if a value is missing; otherwise delete the row"
        raise refusal(Code.BLANK_LINE, message + and_more(len(inside), 1, "row"), place, hint)
    message = f"skipped {counted(len(inside), 'row')} in which every cell is empty"
    hint = "to keep such a row as missing values, write NA in one of its cells"
    return (problem(Code.SKIPPED_ROWS, message, place, hint),)
