"""What all the rows of a table settle: its decimal mark, and the order of day and month."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import polars as pl

from ppl.data.dates import read_dates
from ppl.data.fields import table_fields
from ppl.data.grid import Grid, TableSource
from ppl.data.problems import Code
from ppl.diagnostics import PplError
from ppl.ir.schema import Table

Habits = dict[str, set[str]]
_T = TypeVar("_T")


def is_ambiguity(error: PplError) -> bool:
    return all(d.code in (Code.AMBIGUOUS_NUMBER, Code.AMBIGUOUS_DATE) for d in error.diagnostics)


def survey(table: Table, grids: Iterable[Grid], habits: Habits) -> None:
    """Adds what the cells show. Those that are wrong are left for their conversion to report."""
    for grid in grids:
        for field in table_fields(table, grid, habits):
            for cells in field.parts:
                own = field.notation.habits_of(cells)
                if field.type.kind == "date":
                    with suppress(PplError):
                        read_dates(cells, own)
                elif field.type.kind in ("real", "int") and cells.values.dtype == pl.String:
                    marks = set() if own else field.notation.marks_of(cells.values)
                    own |= marks if len(marks) == 1 else set()


def converted_batches(
    source: TableSource, table: Table, convert: Callable[[Grid, Habits], _T], habits: Habits
) -> Iterator[_T]:
    """If a batch is ambiguous by itself, it looks through the whole table and tries again."""
    for grid in source.batches(table):
        try:
            converted = convert(grid, habits)
        except PplError as error:
            if not is_ambiguity(error):
                raise
            survey(table, source.batches(table), habits)
            converted = convert(grid, habits)
        yield converted
