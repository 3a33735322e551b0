"""A table's typed columns in batches, from any source and with no model.

source = open_table("users/*.parquet")
for batch in typed_batches(source, {"arm": "label", "revenue": "real"}):
    totals = batch.frame.group_by("arm").sum()
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import polars as pl

from ppl.data.cells import Cells
from ppl.data.dataset import Place
from ppl.data.dates import read_dates
from ppl.data.fields import table_fields
from ppl.data.grid import Grid, TableSource
from ppl.data.habits import Habits, converted_batches
from ppl.data.labels import EMPTY_MARKS, read_labels
from ppl.data.numerals import (
    ONE_MARK,
    Notation,
    has_assumed,
    read_integers,
    read_reals,
    read_truths,
    spells_truths,
)
from ppl.data.parts import Parts
from ppl.data.problems import Code, refusal
from ppl.data.sources import lone_table
from ppl.diagnostics import Diagnostic
from ppl.ir.schema import CellKind, CellType, Column, Table

Kind = Literal["real", "int", "bool", "number", "date", "label", "text"]
_DECLARED: dict[Kind, CellKind] = {
    "real": "real", "int": "int", "bool": "bool", "number": "real", "date": "date",
}  # fmt: skip


@dataclass(frozen=True)
class OpenTable:
    """`paths` are the files that it reads."""

    source: TableSource
    paths: tuple[Path, ...]


@dataclass(frozen=True)
class Batch:
    """An empty cell is null. Labels and text are strings, and all else is Float64."""

    frame: pl.DataFrame
    rows: Place
    warnings: tuple[Diagnostic, ...]

    def locate(self, row: int) -> str:
        return self.rows.at((row,))


def open_table(data: object, having: Sequence[str] = ()) -> OpenTable:
    """`data` is a path, a glob, a folder of parts, a list of these, a frame or a dict of columns.

    Of a workbook, it is the first sheet that has the columns `having`.
    """
    source, paths = lone_table(data, _table(dict.fromkeys(having, "text")))
    return OpenTable(source, tuple(paths))


def column_names(table: OpenTable, having: Sequence[str] = ()) -> list[str]:
    """In a text file, the header is the first row that has the columns `having`."""
    header = table.source.header(_table(dict.fromkeys(having, "text")))
    header.check(table.source.name)
    return [name for name in header.names if name]


def parts_of(table: OpenTable) -> list[OpenTable]:
    """A table for each file. It holds just the path, so a worker reads the file itself."""
    if not isinstance(table.source, Parts):
        return [table]
    return [OpenTable(Parts(str(path), None, [path]), (path,)) for path in table.source.filled]


def typed_batches(
    table: OpenTable, columns: Mapping[str, Kind], habits: Habits | None = None
) -> Iterator[Batch]:
    """Every check of a model's table is made, but for those that compare labels with each other.

    A `number` is a real or a truth value, a `date` is days since 1970, and `text` is unchecked.
    `habits` gets how the numbers were written, for `refuse_unlike_marks`.
    """
    declared = _table(columns)

    def convert(grid: Grid, habits: Habits) -> Batch:
        fields = table_fields(declared, _with_flat_text(grid, columns), habits)
        typed = {
            name: _typed(field.parts[0], kind, field.notation)
            for (name, kind), field in zip(columns.items(), fields, strict=True)
        }
        return Batch(pl.DataFrame(typed), grid.row_place, grid.warnings)

    return converted_batches(table.source, declared, convert, {} if habits is None else habits)


def refuse_unlike_marks(parts: Mapping[str, Habits]) -> None:
    """For the files of one table that were each read by themselves."""
    guessed = (name for name, habits in parts.items() if has_assumed(habits))
    shown = (name for name, habits in parts.items() if any("," in own for own in habits.values()))
    if (doubtful := next(guessed, None)) and (other := next(shown, None)):
        message = f"numbers such as `1.234` could be decimals here, or thousands as in {other}"
        raise refusal(Code.AMBIGUOUS_NUMBER, message, doubtful, ONE_MARK)


def _table(columns: Mapping[str, Kind]) -> Table:
    kinds = {name: CellType(_DECLARED.get(kind, "label")) for name, kind in columns.items()}
    # No model declares it, so its messages have no line to point at.
    declared = tuple(Column(name, kind, None) for name, kind in kinds.items())  # type: ignore[arg-type]
    return Table("data", declared, None)  # type: ignore[arg-type]


def _with_flat_text(grid: Grid, kinds: Mapping[str, Kind]) -> Grid:
    """Any column can be looked at as text, where an array shows just that it is one."""
    texts = (grid.header.found[name][0][0] for name, kind in kinds.items() if kind == "text")
    nested = (position for position in texts if grid.columns[position].dtype.is_nested())
    marks = {position: pl.repeat("[...]", len(grid.rows), eager=True) for position in nested}
    return replace(grid, columns=grid.columns | marks)


def _typed(cells: Cells, kind: Kind, notation: Notation) -> pl.Series:
    if kind == "text":
        return cells.values.cast(pl.String)
    if kind == "label":
        found = read_labels(cells)
        marks = [mark for mark in EMPTY_MARKS if mark != "NA" or not cells.typed]
        return found.labels.replace(dict.fromkeys(marks)).gather(found.codes)
    if kind == "date":
        numbers = read_dates(cells, notation.habits_of(cells)).days
    elif kind == "bool" or (kind == "number" and spells_truths(cells.values)):
        numbers = read_truths(cells)
    else:
        numbers = (read_integers if kind == "int" else read_reals)(cells, notation)
    return pl.Series(numbers, nan_to_null=True)
