"""One table in several files: those that a glob matches, or a folder of parts."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from ppl.data import formats
from ppl.data.grid import Grid, TableSource
from ppl.data.headers import Header, folded, match_header
from ppl.data.labels import natural_sort
from ppl.data.problems import Code, refusal
from ppl.data.stacking import aligned, coalesced, read_whole
from ppl.data.text import unreadable
from ppl.ir.schema import Table

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Matches:
    """The files that a pattern stands for, and the files and folders that it `matched`."""

    name: str
    matched: tuple[Path, ...]
    paths: tuple[Path, ...]


def is_pattern(path: Path) -> bool:
    return glob.has_magic(str(path)) and not os.path.lexists(path)


def matches(pattern: Path) -> Matches:
    found = glob.glob(os.path.expanduser(pattern), recursive=True)
    return files_among(str(pattern), [Path(path) for path in found])


def files_among(name: str, paths: Sequence[Path]) -> Matches:
    """A folder stands for the files in it. Each file counts once, whatever leads to it."""
    root = Path(os.path.commonpath([path.absolute() for path in paths] or [Path("/")]))
    shown = [p for p in paths if not any(map(_is_aside, p.absolute().relative_to(root).parts))]
    files = [file for path in shown for file in (files_in(path) if path.is_dir() else [path])]
    if not files:
        raise refusal(Code.UNREADABLE, "no data file matches this pattern", name)
    return Matches(
        name, tuple(shown), _in_order(list({file.resolve(): file for file in files}.values()))
    )


def files_in(folder: Path) -> tuple[Path, ...]:
    """Its table files, and those of the `key=value` folders in it."""
    try:
        entries = [path for path in folder.iterdir() if not _is_aside(path.name)]
    except OSError as error:
        raise unreadable(str(folder), error) from None
    files: list[Path] = []
    for path in entries:
        if path.is_dir():
            files += files_in(path) if "=" in path.name else ()
        elif path.suffix != ".json" and formats.is_data_file(path):
            files.append(path)
    return _in_order(files)


def _is_aside(name: str) -> bool:
    """Writers keep marks, checksums and unfinished work under such names."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _in_order(files: list[Path]) -> tuple[Path, ...]:
    by_text = {os.fsencode(file).decode(errors="backslashreplace"): file for file in files}
    return tuple(by_text[text] for text in natural_sort(pl.Series(list(by_text), dtype=pl.String)))


def look_like_parts(folder: Path, files: Sequence[Path]) -> bool:
    """`train.csv` and `test.csv` do not, and must not become one table unasked."""
    stems = {re.sub(r"\d+", "0", file.name) for file in files}
    return (
        len(stems) == 1
        or all(map(formats.is_parquet, files))
        or all(file.parent != folder or file.name.startswith("part") for file in files)
    )


def partition(path: Path) -> dict[str, str | None]:
    """The columns that the names of a file's folders give."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name[1:])
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


class Parts:
    def __init__(self, name: str, title: str | None, paths: Sequence[Path]) -> None:
        self.name, self.title, self.paths = name, title, tuple(paths)
        self._folder = Path.cwd()  # a worker, or a later call, may be in another

    def header(self, table: Table) -> Header:
        return self._parts[0].header(table)

    def size(self, table: Table) -> int:
        return sum(part.source.size(table) for part in self._parts)

    def read(self, table: Table) -> Grid:
        return read_whole(partial(self.batches, table))

    def batches(self, table: Table) -> Iterator[Grid]:
        return coalesced(self._batches(table))

    def _batches(self, table: Table) -> Iterator[Grid]:
        first = None
        for part in self._parts:
            for grid in part.batches(table):
                first = first or replace(grid, columns={})
                aligned(grid, first)
                yield grid

    @cached_property
    def filled(self) -> list[Path]:
        """Spark writes a text file of no bytes for a part with no rows."""
        filled = [path for path in self.paths if not formats.is_empty_text(self._folder / path)]
        return filled or [self.paths[0]]

    @cached_property
    def _parts(self) -> list[_Part]:
        return [_Part(path, self._folder) for path in self.filled]


@dataclass
class _Part:
    """A column of the file's own wins over a folder's name."""

    path: Path
    folder: Path

    @cached_property
    def source(self) -> TableSource:
        found = formats.open_file(self.folder / self.path, str(self.path))
        if isinstance(found, dict) or len(found) != 1:
            message = "this file does not hold just one table, so it cannot be a part of one"
            raise refusal(Code.UNLIKE_PARTS, message, str(self.path))
        return found[0]

    def header(self, table: Table) -> Header:
        own = self.source.header(self._beside_partition(table))
        return match_header(table, [*own.names, *self._further(own)])

    def batches(self, table: Table) -> Iterator[Grid]:
        if not partition(self.path):
            yield from self.source.batches(table)
            return
        own = self.source.header(self._beside_partition(table))
        further = self._further(own)
        header = match_header(table, [*own.names, *further])
        for grid in self.source.batches(_without(table, list(further))):
            constants = {
                position: pl.repeat(value, len(grid.rows), dtype=pl.String, eager=True)
                for position, value in enumerate(further.values(), len(own.names))
            }
            yield replace(grid, header=header, columns=grid.columns | constants)

    def _beside_partition(self, table: Table) -> Table:
        return _without(table, list(partition(self.path)))

    def _further(self, own: Header) -> dict[str, str | None]:
        names = set(map(folded, own.names))
        return {k: v for k, v in partition(self.path).items() if folded(k) not in names}


def _without(table: Table, names: list[str]) -> Table:
    found = match_header(table, names).found
    return replace(table, columns=tuple(c for c in table.columns if c.group or not found[c.name]))
