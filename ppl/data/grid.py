"""One table's worth of a source: the columns that its declaration asks for, still unconverted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import polars as pl

from ppl.data.cells import mask, trimmed
from ppl.data.dataset import Integers, Mask, Names, Place, Stacked
from ppl.data.headers import Header
from ppl.data.problems import Code, and_more, counted, problem, refusal
from ppl.diagnostics import Diagnostic
from ppl.ir.schema import Table

BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class Grid:
    """`columns` is keyed by position in the header. `rows` has the numbers that the user sees,
    or else positions in the `stack` of batches that it was made of."""

    source: str
    kind: Literal["text", "sheet", "frame", "arrays"]
    header: Header
    columns: dict[int, pl.Series]
    rows: range | Integers
    separator: str | None = None
    warnings: tuple[Diagnostic, ...] = ()
    commas_in_cells: bool = True  # false if the file's bytes show that there can be none
    stack: Stacked | None = None
    habits: dict[str, set[str]] = field(default_factory=dict)  # of the file that it is a part of

    @property
    def typed(self) -> bool:
        return self.kind in ("frame", "arrays")

    @property
    def row_place(self) -> Place:
        if self.stack is not None:
            return Place((replace(self.stack, rows=self.rows),))
        if self.kind == "arrays":
            return Place((f"{self.source}, index ", self.rows))
        return Place((f"{self.source}, row ", self.rows, " (from 0)" if self.typed else ""))

    def place(self, column: str | Names, *more: str | Names) -> Place:
        """For one column, or for the columns of a group."""
        if self.kind == "arrays" and self.stack is None and isinstance(column, str):
            return Place((f"{self.source}, {column}[", self.rows, "]", *more))
        return Place((*self.row_place.parts, ", column ", column, *more))

    def take(self, picked: Integers | slice) -> Grid:
        rows = self.rows
        if isinstance(picked, slice):
            numbers = rows[picked]
        else:
            numbers = picked + rows.start if isinstance(rows, range) else rows[picked]
        columns = {position: column[picked] for position, column in self.columns.items()}
        return replace(self, columns=columns, rows=numbers, warnings=())


class TableSource(Protocol):
    """`name` is for messages. `title` is the file's stem or the sheet's name, if it has one."""

    name: str
    title: str | None

    def header(self, table: Table) -> Header:
        """The one that comes nearest to naming the table's columns."""

    def size(self, table: Table) -> int:
        """Roughly how many bytes reading the table goes through."""

    def read(self, table: Table) -> Grid: ...

    def batches(self, table: Table) -> Iterator[Grid]:
        """At least one. Each call starts from the first row again."""


@dataclass
class Held:
    """A source whose rows are read already."""

    grid: Grid
    title: str | None = None

    def __post_init__(self) -> None:
        self.name = self.grid.source

    def header(self, table: Table) -> Header:
        return self.grid.header

    def size(self, table: Table) -> int:
        return 0

    def read(self, table: Table) -> Grid:
        return self.grid

    def batches(self, table: Table) -> Iterator[Grid]:
        yield self.grid


def batch_rows(header: Header) -> int:
    width = len(header.positions)
    return max(BATCH_CELLS * widening(width) // max(width, 4), 1)


def widening(width: int) -> int:
    """How many times larger a wide table's batches are, since each column of one takes its time."""
    return min(max(width // 16, 1), 32)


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
    source: str, header: Header, count: int, first_row: int
) -> tuple[Diagnostic, ...]:
    """Empty rows among the data may be decoration, or records with every value missing."""
    if not count:
        return ()
    place = f"{source}, row {first_row}"
    if len(header.names) == 1:
        message = "a blank row in a table of one column could be a missing value, or nothing"
        hint = "write NA there if a value is missing; otherwise delete the row"
        raise refusal(Code.BLANK_LINE, message + and_more(count, 1, "row"), place, hint)
    message = f"skipped {counted(count, 'row')} in which every cell is empty"
    hint = "to keep such a row as missing values, write NA in one of its cells"
    return (problem(Code.SKIPPED_ROWS, message, place, hint),)
