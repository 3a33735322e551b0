"""CSV and its relatives. Polars reads regular files; the rest go record by record."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from ppl.data.grid import Grid, account_for_blanks, blank_rows, columns_to_read
from ppl.data.headers import HEADER_SEARCH_ROWS, Header, best_header, match_header
from ppl.data.problems import SHOWN, Code, and_more, counted, problem, quoted, refusal
from ppl.diagnostics import PplError
from ppl.ir.schema import Table

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # a file of one column, whose commas belong to its cells
_CHUNK_BYTES = 1 << 22
_BATCH_ROWS = 1 << 10
_LONGEST_CELL = 1 << 24
_HEADER_LINES = 10


class DelimitedText:
    def __init__(self, name: str, title: str | None, utf8: bytes) -> None:
        self.name, self.title = name, title
        if b"\r" in utf8:
            utf8 = utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._text = utf8

    def fits(self, table: Table) -> bool:
        return self._find_header(table)[1].complete

    def read(self, table: Table) -> Grid:
        line, header, separator, height = self._find_header(table)
        header.check(f"{self.name}, row {line + 1}")
        if len(header.names) == 1:
            separator = _NO_SEPARATOR
        above = line + height
        start = sum(map(len, islice(io.BytesIO(self._text), above)))
        return self._read_regular(header, separator, above, start) or self._read_records(
            header, separator, above, start
        )

    def _find_header(self, table: Table) -> tuple[int, Header, str, int]:
        """The header's line from 0, its match, its separator and how many lines it takes."""
        stream = io.BytesIO(self._text)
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
        return *found, *layouts[found[0]]

    def _read_regular(self, header: Header, separator: str, above: int, start: int) -> Grid | None:
        """None unless each line is one full record, since Polars pads short rows silently."""
        width, wanted = len(header.names), columns_to_read(header)
        height = _count_regular_lines(self._text, start, separator.encode(), width)
        if not height:
            return None
        try:
            frame = pl.read_csv(
                self._text,
                has_header=False,
                separator=separator,
                skip_lines=above,
                infer_schema=False,
                columns=wanted,
            ).head(height)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != height or blank_rows(frame.get_columns()).any():
            return None
        columns = dict(zip(wanted, frame.get_columns(), strict=True))
        rows = range(above + 1, above + 1 + height)
        commas = (b'"' if separator == "," else b",") in self._text
        return Grid(self.name, "text", header, columns, rows, separator, commas_in_cells=commas)

    def _read_records(self, header: Header, separator: str, above: int, start: int) -> Grid:
        wanted, width = columns_to_read(header), len(header.names)
        named = max(i for i, name in enumerate(header.names) if name) + 1
        columns = {position: pl.Series(dtype=pl.String) for position in wanted}
        rows: list[int] = []
        skipped: list[int] = []
        ragged: list[tuple[int, list[str]]] = []
        ragged_count = 0
        records = self._records(separator, above, start)
        while batch := list(islice(records, _BATCH_ROWS)):
            kept = []
            for row, cells in batch:
                # A lone `""` is how Python and pandas write the empty cell of a single column.
                if not "".join(cells).strip() and (width > 1 or cells != [""]):
                    if width == 1 or len(cells) > 1:
                        skipped.append(row)
                elif len(cells) < named or "".join(cells[width:]).strip():
                    ragged_count += 1
                    ragged += [(row, cells)][: SHOWN - len(ragged)]
                else:
                    kept.append(cells)
                    rows.append(row)
            for position, column in columns.items():
                column.append(pl.Series([cells[position] for cells in kept], dtype=pl.String))
        if ragged:
            raise self._ragged(ragged, ragged_count, width, separator)
        warnings = account_for_blanks(self.name, header, skipped, rows[-1] if rows else 0)
        columns = {position: column.rechunk() for position, column in columns.items()}
        numbers = np.array(rows, dtype=np.int64)
        return Grid(self.name, "text", header, columns, numbers, separator, warnings)

    def _records(self, separator: str, above: int, start: int) -> Iterator[tuple[int, list[str]]]:
        """Each record, with the line that it starts on."""
        stream = io.BytesIO(_without_padding(self._text[start:], separator))
        lines = io.TextIOWrapper(stream, encoding="utf-8", newline="\n")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        row = above + 1
        usual_limit = csv.field_size_limit(_LONGEST_CELL)
        try:
            for cells in reader:
                yield row, cells
                row = above + reader.line_num + 1
        except csv.Error as error:
            raise refusal(
                Code.MALFORMED,
                f"a cell's quotation marks do not pair up, or the cell is too long ({error})",
                f"{self.name}, row {row}",
                'a cell that starts with " must end with one, and each " inside it is doubled',
            ) from None
        finally:
            csv.field_size_limit(usual_limit)

    def _ragged(
        self, shown: list[tuple[int, list[str]]], total: int, width: int, separator: str
    ) -> PplError:
        errors = []
        for row, cells in shown:
            message = (
                f"the row {quoted(separator.join(cells))} has {counted(len(cells), 'cell')}, "
                f"but the header has {width}"
            )
            more = and_more(total, len(shown), "row") if row == shown[-1][0] else ""
            hint = (
                f"put double quotes round a cell that holds {quoted(separator)}"
                if len(cells) > width
                else "give the row all its separators, or delete it if it is a note"
            )
            errors.append(problem(Code.RAGGED_ROW, message + more, f"{self.name}, row {row}", hint))
        return PplError(*errors)


def _without_padding(text: bytes, separator: str) -> bytes:
    """Drops the spaces that `csv` would stumble on: after a quoted cell, or alone on a line."""
    if separator == _NO_SEPARATOR:
        text = re.sub(rb"(?m)^ +$", b"", text)
    if b'" ' not in text:
        return text
    return re.sub(b'(?<![^%b\n]) *+("[^"]*+(?:""[^"]*+)*+") *' % separator.encode(), rb"\1", text)


def _split_header(table: Table, lines: list[str], separator: str) -> tuple[Header, str, int]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        names = next(reader)
    except csv.Error:
        names = []
    return match_header(table, names), separator, reader.line_num


def _count_regular_lines(text: bytes, start: int, separator: bytes, width: int) -> int:
    """The lines from `start` on, if each has `width` cells and plain quoting; otherwise 0."""
    quoted_cell = re.compile(
        b'"(?<![^%b\n]")[^"\n]*+(?:""[^"\n]*+)*+"(?![^%b\n])' % (separator, separator)
    )
    content = bytes(set(range(256)) - set(separator + b'"\n'))
    skeleton = separator * (width - 1) + b"\n"
    end = len(text)
    while end > start:  # blank and separator-only lines at the end
        line = max(text.rfind(b"\n", start, end), start - 1)
        if text[line + 1 : end].strip(b" " + separator):
            break
        end = line
    total = 0
    while start < end:
        stop = text.find(b"\n", start + _CHUNK_BYTES, end)
        stop = end if stop < 0 else stop
        chunk = text[start:stop]
        if b'"' in chunk:
            chunk = quoted_cell.sub(b"", chunk)
        bones = chunk.translate(None, content) + b"\n"
        lines = len(bones) // width
        if bones != skeleton * lines:
            return 0
        total += lines
        start = stop + 1
    return total
