"""The sheets of an Excel workbook."""

from __future__ import annotations

from functools import cached_property

import fastexcel
import numpy as np
import polars as pl

from ppl.data.grid import Grid, account_for_blanks, blank_rows, columns_to_read
from ppl.data.headers import HEADER_SEARCH_ROWS, Header, best_header, match_header
from ppl.data.problems import Code, refusal
from ppl.diagnostics import PplError
from ppl.ir.schema import Table


def open_workbook(name: str, content: bytes) -> list[Sheet]:
    try:
        workbook = fastexcel.read_excel(content)
    except fastexcel.FastExcelError as error:
        raise _unreadable(name, error) from None
    return [Sheet(workbook, f"{name}, sheet {title}", title) for title in workbook.sheet_names]


def _unreadable(name: str, error: Exception) -> PplError:
    message = f"this is not a workbook that can be read ({str(error).splitlines()[0]})"
    return refusal(Code.MALFORMED, message, name, "save it again as .xlsx, with no password")


class Sheet:
    def __init__(self, workbook: fastexcel.ExcelReader, name: str, title: str) -> None:
        self.name = name
        self.title: str | None = title
        self._workbook, self._sheet = workbook, title

    def fits(self, table: Table) -> bool:
        found = self._find_header(table)
        return found is not None and found[1].complete

    def read(self, table: Table) -> Grid:
        if (found := self._find_header(table)) is None:
            raise refusal(Code.MALFORMED, "the sheet is empty", self.name, span=table.span)
        above, header = found[0] + 1, found[1]
        header.check(f"{self.name}, row {above}")
        text, numbers = self._text[above:], self._load("float")[above:]
        blank = blank_rows(text.get_columns())
        rows = np.arange(above + 1, above + 1 + text.height)
        last = int(rows[~blank].max(initial=0))
        warnings = account_for_blanks(self.name, header, rows[blank].tolist(), last)
        columns = {
            i: _exact(text.to_series(i), numbers.to_series(i)).filter(~blank)
            for i in columns_to_read(header)
        }
        return Grid(self.name, "sheet", header, columns, rows[~blank], warnings=warnings)

    @cached_property
    def _text(self) -> pl.DataFrame:
        return self._load("string")

    def _load(self, kind: fastexcel.DType) -> pl.DataFrame:
        try:
            sheet = self._workbook.load_sheet(
                self._sheet, header_row=None, skip_rows=0, dtypes=kind
            )
            return sheet.to_polars()
        except fastexcel.FastExcelError as error:
            raise _unreadable(self.name, error) from None

    def _find_header(self, table: Table) -> tuple[int, Header] | None:
        top = self._text.head(HEADER_SEARCH_ROWS).iter_rows()
        return best_header(match_header(table, (cell or "" for cell in row)) for row in top)


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel's text rounds numbers to nine decimals, and gives every date a time."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(rounded, text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
