"""Parquet files, whole or in batches."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from ppl.data.frames import Columns
from ppl.data.grid import Grid, batch_rows
from ppl.data.headers import Header, match_header
from ppl.data.problems import Code, refusal
from ppl.data.strays import refuse_stray_rows
from ppl.ir.schema import Table


class Parquet:
    def __init__(self, name: str, title: str | None, content: Path | bytes) -> None:
        self.name, self.title, self._content = name, title, content
        with self._scan() as scan:
            self._names = scan.collect_schema().names()

    def header(self, table: Table) -> Header:
        return match_header(table, self._names)

    def size(self, table: Table) -> int:
        return 8 * self._height * len(self.header(table).positions)

    def read(self, table: Table) -> Grid:
        grid = self._grid(table, range(self._height))
        refuse_stray_rows(grid, lambda: [grid])
        return grid

    def batches(self, table: Table) -> Iterator[Grid]:
        for grid in self._grids(table):
            first, last = not len(grid.rows) or not grid.rows[0], self._height - 1 in grid.rows
            refuse_stray_rows(grid, partial(self._grids, table), first=first, last=last)
            yield grid

    def _grids(self, table: Table) -> Iterator[Grid]:
        rows, step = range(self._height), batch_rows(self.header(table))
        for start in range(0, max(len(rows), 1), step):
            yield self._grid(table, rows[start : start + step])

    @cached_property
    def _height(self) -> int:
        with self._scan() as scan:
            return int(scan.select(pl.len()).collect().item())

    def _grid(self, table: Table, rows: range) -> Grid:
        wanted: Sequence[int] = self.header(table).positions
        with self._scan() as scan:
            frame = scan.select(pl.nth(wanted)).slice(rows.start, len(rows)).collect()
        columns = dict(zip(wanted, frame.get_columns(), strict=True))
        grid = Columns(self.name, self._names, columns.__getitem__).unchecked(table)
        return replace(grid, rows=rows)

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        content = self._content
        # Polars would take `~` for the home folder, and `s3:/` for an address.
        source = io.BytesIO(content) if isinstance(content, bytes) else content.absolute()
        try:
            yield pl.scan_parquet(source, glob=False, hive_partitioning=False)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            message = f"this is not a Parquet file that can be read ({error})"
            raise refusal(Code.MALFORMED, message, self.name) from None
