"""The sheets of an Excel workbook."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from ppl.data.grid import Grid, account_for_blanks, blank_rows, columns_to_read
from ppl.data.headers import HEADER_SEARCH_ROWS, Header, best_header, match_header
from ppl.data.problems import MOST_BYTES, Code, and_more, quoted, refusal, too_large
from ppl.data.strays import refuse_stray_rows
from ppl.diagnostics import PplError
from ppl.ir.schema import Table

_DAMAGE = (
    *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, KeyError, RuntimeError, ValueError),
)
_FORMULA = rb"<f[^>]*+(?:(?<=/)>|>[^<]*+</f>)"
_FAILED_CELL = re.compile(
    rb'<c r="(?P<letters>[A-Z]+)(?P<row>\d+)"(?:'
    rb'[^>]*? t="e"[^>]*>(?:%b)?<v>(?P<error>#[A-Z0-9/!?_]+)</v>|'
    rb'(?![^>]* t="str")[^>]*>%b(?:<v ?/>|<v></v>)?</c>)' % (_FORMULA, _FORMULA)
)


def open_workbook(name: str, content: bytes) -> list[Sheet]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise too_large(name)
        workbook = fastexcel.read_excel(content)
        members = _sheet_members(archive)
        return [
            Sheet(workbook, partial(archive.read, members[title]), name, title)
            for title in workbook.sheet_names
            if "worksheets/" in members[title]
        ]
    except _DAMAGE as error:
        raise _unreadable(name, error) from None


def _sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """The file of the archive that holds each sheet."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.attrib["Target"])[1:] for link in links}
    return {
        sheet.attrib["name"]: targets[value]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id")
    }


def _unreadable(name: str, error: Exception) -> PplError:
    reason = str(error).partition("\n")[0]
    message = f"this is not an xlsx workbook that can be read ({reason})"
    return refusal(Code.MALFORMED, message, name, "save it again as .xlsx, with no password")


class Sheet:
    def __init__(
        self, workbook: fastexcel.ExcelReader, markup: Callable[[], bytes], file: str, title: str
    ) -> None:
        self.name = f"{file}, sheet {title}"
        self.title: str | None = title
        self._workbook, self._markup, self._sheet = workbook, markup, title
        self._first_column = 0

    def header(self, table: Table) -> Header:
        found = self._find_header(table)
        return found[1] if found else match_header(table, [])

    def size(self, table: Table) -> int:
        return 0

    def batches(self, table: Table) -> Iterator[Grid]:
        yield self.read(table)

    def read(self, table: Table) -> Grid:
        if (found := self._find_header(table)) is None:
            raise refusal(Code.MALFORMED, "the sheet is empty", self.name, span=table.span)
        above, header = found[0] + 1, found[1]
        header.check(f"{self.name}, row {above}")
        self._refuse_failed_formulas(header, above)
        text, numbers = self._text[above:], self._load("float")[above:]
        blank = blank_rows(text.get_columns())
        rows = np.arange(above + 1, above + 1 + text.height)
        inside = rows[blank & (rows < rows[~blank].max(initial=0))]
        warnings = account_for_blanks(
            self.name, header, len(inside), rows[blank.argmax()] if len(inside) else 0
        )
        columns = {
            i: _exact(text.to_series(i), numbers.to_series(i)).filter(~blank)
            for i in columns_to_read(header)
        }
        grid = Grid(self.name, "sheet", header, columns, rows[~blank], warnings=warnings)
        refuse_stray_rows(grid, lambda: [grid])
        return grid

    @cached_property
    def _text(self) -> pl.DataFrame:
        return self._load("string")

    def _load(self, kind: fastexcel.DType) -> pl.DataFrame:
        try:
            sheet = self._workbook.load_sheet(
                self._sheet, header_row=None, skip_rows=0, dtypes=kind
            )
            self._first_column = min((c.absolute_index for c in sheet.selected_columns), default=0)
            return sheet.to_polars()
        except fastexcel.FastExcelError as error:
            raise _unreadable(self.name, error) from None

    def _refuse_failed_formulas(self, header: Header, above: int) -> None:
        """fastexcel reads these as empty cells, which would pass for missing values."""
        try:
            markup = self._markup()
        except _DAMAGE as damage:
            raise _unreadable(self.name, damage) from None
        wanted, failed = set(header.positions), []
        for cell in _FAILED_CELL.finditer(markup):
            column = reduce(lambda n, letter: 26 * n + letter - 64, cell["letters"], 0) - 1
            position, row = column - self._first_column, int(cell["row"])
            if position in wanted and row > above and cell["error"] != b"#N/A":
                failed.append((row, header.names[position], cell["error"]))
        if failed:
            row, name, error = failed[0]
            what = f"the error {quoted(error.decode())}" if error else "a formula with no result"
            raise refusal(
                Code.BAD_CELL,
                f"the cell holds {what}{and_more(len(failed), 1, 'cell')}",
                f"{self.name}, row {row}, column {name}",
                "correct or recalculate it in a spreadsheet; if the value is missing, clear it",
            )

    def _find_header(self, table: Table) -> tuple[int, Header] | None:
        top = self._text.head(HEADER_SEARCH_ROWS).iter_rows()
        return best_header(match_header(table, (cell or "" for cell in row)) for row in top)


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel's text rounds numbers to nine decimals, and gives every date a time."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(rounded, text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
