"""CSV and its relatives. Polars reads regular files; the rest go record by record."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl.data import text
from ppl.data.grid import Grid, account_for_blanks, blank_rows, columns_to_read, widening
from ppl.data.headers import HEADER_SEARCH_ROWS, Header, best_header, match_header
from ppl.data.problems import SHOWN, Code, and_more, counted, problem, quoted, refusal
from ppl.data.stacking import read_whole
from ppl.data.strays import refuse_stray_rows
from ppl.diagnostics import PplError
from ppl.ir.schema import Table

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # a file of one column, whose commas belong to its cells
_HEADER_BYTES = 1 << 16
_BATCH_ROWS = 1 << 10
_LONGEST_CELL = 1 << 24
_HEADER_LINES = 10


class _Layout(NamedTuple):
    """`line` is the header's, from 0, and `height` is how many lines it takes."""

    line: int
    header: Header
    separator: str
    height: int


class DelimitedText:
    def __init__(self, file: text.File, title: str | None) -> None:
        self.name, self.title, self._file = file.name, title, file

    def header(self, table: Table) -> Header:
        return self._find_header(table).header

    def size(self, table: Table) -> int:
        return self._file.size

    def read(self, table: Table) -> Grid:
        return read_whole(partial(self.batches, table))

    def batches(self, table: Table) -> Iterator[Grid]:
        layout = self._find_header(table)
        layout.header.check(f"{self.name}, row {layout.line + 1}")

        def again() -> Iterator[Grid]:
            return (grid for grid, _ in _Reader(self._file, layout).grids())

        for number, (grid, is_last) in enumerate(_Reader(self._file, layout).grids()):
            refuse_stray_rows(grid, again, first=not number, last=is_last)
            yield grid

    def _find_header(self, table: Table) -> _Layout:
        blocks = text.line_blocks(self._file, _HEADER_BYTES)
        stream = chain.from_iterable(map(io.BytesIO, blocks))
        lines: list[str] = []
        layouts: list[tuple[str, int]] = []

        def candidates() -> Iterator[Header]:
            for number in range(HEADER_SEARCH_ROWS):
                lines.extend(map(bytes.decode, islice(stream, number + _HEADER_LINES - len(lines))))
                if number == len(lines):
                    return
                header, *_ = best = max(
                    (_split_header(table, lines[number:], s) for s in _SEPARATORS),
                    key=lambda split: (split[0].matched, len(split[0].names)),
                )
                layouts.append(best[1:])
                yield header

        if (found := best_header(candidates())) is None:
            raise refusal(Code.MALFORMED, "the file is empty", self.name, span=table.span)
        return _Layout(*found, *layouts[found[0]])


@dataclass
class _Blanks:
    """The blank rows so far. Only those with data below them count."""

    first: int = 0
    inside: int = 0
    trailing: int = 0

    def add(self, skipped: list[int], rows: Sequence[int]) -> None:
        self.first = self.first or next(iter(skipped), 0)
        self.trailing += len(skipped)
        if len(rows):
            below = sum(row > rows[-1] for row in skipped)
            self.inside, self.trailing = self.inside + self.trailing - below, below


class _Reader:
    """One pass over the rows below a header."""

    def __init__(self, file: text.File, layout: _Layout) -> None:
        self._file, self._name, self._header = file, file.name, layout.header
        self._width, self._wanted = len(layout.header.names), columns_to_read(layout.header)
        self._separator = layout.separator if self._width > 1 else _NO_SEPARATOR
        self._above = layout.line + layout.height
        self._blanks = _Blanks()
        self._ragged: list[tuple[int, list[str]]] = []
        self._ragged_count = 0
        self._unfinished = b""

    def grids(self) -> Iterator[tuple[Grid, bool]]:
        """Each batch, and whether it is the last."""
        for block, is_last in self._blocks():
            block, self._unfinished = self._unfinished + block, b""
            grid = self._read_regular(block, is_last) or self._read_records(block, is_last)
            if is_last:
                if self._ragged:
                    raise self._ragged_rows()
                blanks = self._blanks
                warnings = account_for_blanks(self._name, self._header, blanks.inside, blanks.first)
                yield replace(grid, warnings=warnings), True
            elif len(grid.rows) and not self._ragged:
                yield grid, False

    def _blocks(self) -> Iterator[tuple[bytes, bool]]:
        """A short last block joins the one before it, so that a table's end is seen whole."""
        held, unwanted, size = b"", self._above, text.BLOCK_BYTES * widening(self._width)
        for block in text.line_blocks(self._file, size):
            if unwanted:
                lines = list(islice(io.BytesIO(block), unwanted))
                block, unwanted = block[sum(map(len, lines)) :], unwanted - len(lines)
            if held and 4 * len(block) > size:
                yield held, False
                held = b""
            held += block
        yield held, True

    def _read_regular(self, block: bytes, is_last: bool) -> Grid | None:
        """None unless each line is one full record, since Polars pads short rows silently."""
        separator = self._separator
        height, end = _count_regular_lines(block, separator.encode(), self._width)
        if not height or not (is_last or end == len(block) - 1):
            return None
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                infer_schema=False,
                columns=self._wanted,
            ).head(height)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != height or blank_rows(frame.get_columns()).any():
            return None
        rows = range(self._above + 1, self._above + 1 + height)
        self._above += height
        self._blanks.add([], rows)
        columns = dict(zip(self._wanted, frame.get_columns(), strict=True))
        commas = (b'"' if separator == "," else b",") in block
        return Grid(
            self._name, "text", self._header, columns, rows, separator, commas_in_cells=commas
        )

    def _read_records(self, block: bytes, is_last: bool) -> Grid:
        width = self._width
        named = max(i for i, name in enumerate(self._header.names) if name) + 1
        columns = {position: pl.Series(dtype=pl.String) for position in self._wanted}
        rows: list[int] = []
        skipped: list[int] = []
        records = self._records(block, is_last)
        while batch := list(islice(records, _BATCH_ROWS)):
            kept = []
            for row, cells in batch:
                # A lone `""` is how Python and pandas write the empty cell of a single column.
                if not "".join(cells).strip() and (width > 1 or cells != [""]):
                    if width == 1 or len(cells) > 1:
                        skipped.append(row)
                elif len(cells) < named or "".join(cells[width:]).strip():
                    self._ragged_count += 1
                    self._ragged += [(row, cells)][: SHOWN - len(self._ragged)]
                else:
                    kept.append(cells)
                    rows.append(row)
            for position, column in columns.items():
                column.append(pl.Series([cells[position] for cells in kept], dtype=pl.String))
        self._blanks.add(skipped, rows)
        columns = {position: column.rechunk() for position, column in columns.items()}
        numbers = np.array(rows, dtype=np.int64)
        return Grid(self._name, "text", self._header, columns, numbers, self._separator)

    def _records(self, block: bytes, is_last: bool) -> Iterator[tuple[int, list[str]]]:
        """Each record, with the line that it starts on. An unfinished one waits for more."""
        stream = io.BytesIO(_without_padding(block, self._separator))
        lines = io.TextIOWrapper(stream, encoding="utf-8", newline="\n")
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        done = 0
        usual_limit = csv.field_size_limit(_LONGEST_CELL)
        try:
            for cells in reader:
                yield self._above + done + 1, cells
                done = reader.line_num
        except csv.Error as error:
            if is_last or "end of data" not in str(error):
                raise refusal(
                    Code.MALFORMED,
                    f"a cell's quotation marks do not pair up, or the cell is too long ({error})",
                    f"{self._name}, row {self._above + done + 1}",
                    'a cell that starts with " must end with one, and each " inside it is doubled',
                ) from None
            self._unfinished = b"".join(islice(io.BytesIO(block), done, None))
        finally:
            csv.field_size_limit(usual_limit)
        self._above += done

    def _ragged_rows(self) -> PplError:
        errors, shown, width, separator = [], self._ragged, self._width, self._separator
        for row, cells in shown:
            message = (
                f"the row {quoted(separator.join(cells))} has {counted(len(cells), 'cell')}, "
                f"but the header has {width}"
            )
            more = and_more(self._ragged_count, len(shown), "row") if row == shown[-1][0] else ""
            hint = (
                f"put double quotes round a cell that holds {quoted(separator)}"
                if len(cells) > width
                else "give the row all its separators, or delete it if it is a note"
            )
            place = f"{self._name}, row {row}"
            errors.append(problem(Code.RAGGED_ROW, message + more, place, hint))
        return PplError(*errors)


def _without_padding(block: bytes, separator: str) -> bytes:
    """Drops the spaces that `csv` would stumble on: after a quoted cell, or alone on a line."""
    if separator == _NO_SEPARATOR:
        block = re.sub(rb"(?m)^ +$", b"", block)
    if b'" ' not in block:
        return block
    return re.sub(b'(?<![^%b\n]) *+("[^"]*+(?:""[^"]*+)*+") *' % separator.encode(), rb"\1", block)


def _split_header(table: Table, lines: list[str], separator: str) -> tuple[Header, str, int]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        names = next(reader)
    except csv.Error:
        names = []
    return match_header(table, names), separator, reader.line_num


def _count_regular_lines(block: bytes, separator: bytes, width: int) -> tuple[int, int]:
    """The lines if each has `width` cells and plain quoting, otherwise 0; and where they end."""
    end = len(block)
    while end > 0:  # blank and separator-only lines at the end
        line = block.rfind(b"\n", 0, end)
        if block[line + 1 : end].strip(b" " + separator):
            break
        end = line
    if end <= 0:
        return 0, 0
    lines = block[:end]
    if b'"' in lines:
        quoted_cell = b'"(?<![^%b\n]")[^"\n]*+(?:""[^"\n]*+)*+"(?![^%b\n])' % (separator, separator)
        lines = re.sub(quoted_cell, b"", lines)
    bones = lines.translate(None, bytes(set(range(256)) - set(separator + b'"\n'))) + b"\n"
    count = len(bones) // width
    return count if bones == (separator * (width - 1) + b"\n") * count else 0, end
