"""Which of the given files, frames and entries is which declared table or value."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppl.data import folders, formats, frames, parts
from ppl.data.expanded import Expanded
from ppl.data.grid import TableSource
from ppl.data.headers import folded, match_header
from ppl.data.problems import Code, Problems, listed, quoted, refusal
from ppl.diagnostics import PplError, did_you_mean
from ppl.ir.schema import Schema, Table

_NAME_THE_TABLE = "name its table, as in `--data TABLE=PATH`, or name the file or sheet after it"


@dataclass(frozen=True)
class Entry:
    """A scalar or an array. `place` reads like `data.json, distance`."""

    value: object
    place: str


@dataclass
class Given:
    """`axis_labels` are the labels of a dimension, in the order that plain arrays have them."""

    tables: dict[str, TableSource] = field(default_factory=dict)
    values: dict[str, Entry] = field(default_factory=dict)
    axis_labels: dict[str, Entry] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)


def assign(
    schema: Schema, data: object, settings: Mapping[str, object], optional: Collection[str] = ()
) -> Given:
    """The `optional` tables and values need not be given."""
    return _Assignment(schema).run(data, settings, optional)


def lone_table(data: object, table: Table) -> tuple[TableSource, list[Path]]:
    """The one table that `data` holds, and its files. Several paths are its parts."""
    if isinstance(data, list | tuple) and data and all(map(_is_path, data)):
        found = (parts.matches(p).paths if parts.is_pattern(p) else [p] for p in map(Path, data))
        data = data[0] if len(data) == 1 else Expanded(tuple(p for own in found for p in own))
    assignment = _Assignment(Schema(tables={table.name: table}))
    assignment.add_named(table, Entry(data, "data"))
    return assignment.given.tables[table.name], assignment.given.paths


class _Assignment:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.given = Given()
        self.problems = Problems()
        self.unnamed: list[list[TableSource]] = []
        self.loose_entries: list[tuple[str, dict[str, object]]] = []

    def run(self, data: object, settings: Mapping[str, object], optional: Collection[str]) -> Given:
        for item in data if isinstance(data, list | tuple) and not self._is_rows(data) else [data]:
            with self.problems.gathering():
                self._add(item)
        for name, value in settings.items():
            with self.problems.gathering():
                self._set(name, value)
        self.problems.stop_if_any()
        self._match_unnamed()
        for source, entries in self.loose_entries:
            with self.problems.gathering():
                self._take_columns(source, entries)
        self.problems.stop_if_any()
        self._require_all(optional)
        self.problems.stop_if_any()
        return self.given

    def _is_rows(self, items: Any) -> bool:
        """Whether it is a table's records, and not a list of sources."""
        if not frames.is_records(items) or len(items) < 2 or items[0].keys() != items[1].keys():
            return False
        return set(items[0]).isdisjoint([*self.schema.tables, *self.schema.values])

    def _add(self, item: Any) -> None:
        if item is None:
            return
        if _is_folder(item):
            self._add_folder(Path(item))
            return
        item = _expanded(item)
        if isinstance(item, parts.Matches) and folders.are_whole_tables(self.schema, item.matched):
            for path in item.matched:
                self._add_member(path)
            return
        name, content = self._open(item, None)
        if not isinstance(content, Mapping):
            self.unnamed.append(content)
        elif _is_path(item) and (table := self._table_titled(formats.file_title(Path(item)))):
            self._add_entries(name, content, in_file=True, owner=table)
        else:
            self._add_entries(name, content, in_file=_is_path(item))

    def _open(
        self, item: Any, name: str | None
    ) -> tuple[str, list[TableSource] | Mapping[Any, Any]]:
        item, title = _expanded(item), None
        if _is_folder(item):
            title = formats.file_title(Path(item))
            item = parts.files_among(str(item), [Path(item)])
        if isinstance(item, parts.Matches):
            self.given.paths += item.paths
            return item.name, [parts.Parts(item.name, title, item.paths)]
        if _is_path(item):
            path = Path(item)
            if path != formats.STANDARD_INPUT:
                self.given.paths.append(path)
            return formats.file_name(path), formats.open_file(path)
        if isinstance(item, Mapping):
            return name or "data", item
        if frames.is_frame(item):
            return name or "data frame", [frames.from_frame(name or "data frame", item)]
        if frames.is_records(item):
            return name or "data", [frames.from_records(name or "data", item)]
        message = f"data cannot be given as a value of type {type(item).__name__}"
        hint = "give a path, a Polars or pandas frame, or a dict of arrays"
        raise refusal(Code.UNREADABLE, message, name, hint)

    def _add_folder(self, folder: Path) -> None:
        for path in folders.members(self.schema, folder):
            with self.problems.gathering():
                self._add_member(path)

    def _add_member(self, path: Path) -> None:
        """Here a folder holds the parts of one table."""
        if not path.is_dir():
            self._add(path)
        elif isinstance(content := self._open(path, None)[1], list):
            self.unnamed.append(content)

    def _add_entries(
        self, source: str, entries: Mapping[Any, object], in_file: bool, owner: Table | None = None
    ) -> None:
        """Text in a file is never taken for the path of another file."""
        loose: dict[str, object] = {}
        for key, value in entries.items():
            name = str(key)
            entry = Entry(value, f"{source}, {name}")
            dimension = self.schema.dimensions.get(name)
            is_table = _holds_table(value) or (not in_file and _is_path(value))
            with self.problems.gathering():
                if name in self.schema.tables and is_table:
                    self.add_named(self.schema.tables[name], entry)
                    owner = None if owner and owner.name == name else owner
                elif name in self.schema.values:
                    _keep_once(self.given.values, name, entry)
                elif dimension and not dimension.positional and self._lists_labels(name, value):
                    _keep_once(self.given.axis_labels, name, entry)
                elif not in_file and (
                    frames.is_frame(value) or isinstance(value, Expanded) or _names_file(value)
                ):
                    raise self._undeclared(name, str(value) if _is_path(value) else source)
                else:
                    loose[name] = value
        if owner:
            self._give(owner, frames.from_arrays(source, entries))
        elif loose:
            self.loose_entries.append((source, loose))

    def _lists_labels(self, name: str, value: object) -> bool:
        is_column = any(match_header(t, [name]).matched for t in self.schema.tables.values())
        return frames.is_sequence(value) and name not in self.schema.tables and not is_column

    def add_named(self, table: Table, entry: Entry) -> None:
        name, content = self._open(entry.value, entry.place)
        if not isinstance(content, Mapping):
            chosen = [s for s in content if self._table_titled(s.title) is table]
            for source in chosen or [s for s in content if s.header(table).complete] or content[:1]:
                self._give(table, source)
        elif _is_path(entry.value) and _holds_table(inner := content.get(table.name)):
            self.add_named(table, Entry(inner, f"{name}, {table.name}"))
        else:
            self._give(table, frames.from_arrays(name, content))

    def _set(self, name: str, value: object) -> None:
        scalars = [v.name for v in self.schema.values.values() if not v.dimensions]
        if name not in scalars:
            hint = did_you_mean(name, scalars) or (
                f"the model's scalars are {listed(scalars, len(scalars))}"
                if scalars
                else "declare one, as in `data size: int = 20`"
            )
            message = f"the model declares no data scalar {quoted(name)}"
            raise refusal(Code.NOT_DECLARED, message, f"--set {name}", hint)
        self.given.values[name] = Entry(value, f"--set {name}")

    def _table_titled(self, title: str | None) -> Table | None:
        return folders.table_titled(self.schema, title)

    def _open_tables(self) -> list[Table]:
        return [t for t in self.schema.tables.values() if t.name not in self.given.tables]

    def _give(self, table: Table, source: TableSource) -> None:
        if earlier := self.given.tables.get(table.name):
            message = f"the table `{table.name}` is given twice: also by {earlier.name}"
            hint = "give each table once; in a workbook, name the right sheet after the table"
            raise refusal(Code.GIVEN_TWICE, message, source.name, hint, table.span)
        self.given.tables[table.name] = source

    def _match_unnamed(self) -> None:
        """By title, then by columns. A workbook's other sheets are left alone."""
        waiting: list[TableSource] = []
        for source in (source for sources in self.unnamed for source in sources):
            with self.problems.gathering():
                if table := self._table_titled(source.title):
                    self._give(table, source)
                else:
                    waiting.append(source)
        if len(self.schema.tables) > 1 or len(waiting) > 1:
            self._match_by_columns(waiting)
        for sources in self.unnamed if not self.problems.errors else []:
            if not any(s is used for s in sources for used in self.given.tables.values()):
                with self.problems.gathering():
                    self._place_last(sources)

    def _match_by_columns(self, waiting: list[TableSource]) -> None:
        fitting = [(s, [t for t in self._open_tables() if s.header(t).complete]) for s in waiting]
        while certain := [(s, tables[0]) for s, tables in fitting if len(tables) == 1]:
            for source, table in certain:
                with self.problems.gathering():
                    self._give(table, source)
            fitting = [
                (source, [t for t in tables if t.name not in self.given.tables])
                for source, tables in fitting
                if len(tables) > 1
            ]
        for source, tables in fitting:
            with self.problems.gathering():
                _refuse_several(source.name, tables)

    def _place_last(self, sources: list[TableSource]) -> None:
        """If only one table can be meant, reading the source as that table says what is wrong."""
        tables, first = list(self.schema.tables.values()), sources[0]
        if not tables:
            hint = "declare its columns, as in `data rows { y: real }`"
            raise refusal(Code.NOT_DECLARED, "the model declares no table", first.name, hint)
        if len(tables) > 1:
            tables = [
                t for t in tables if any(s.header(t).complete for s in sources)
            ] or self._open_tables()
            if len(tables) != 1:
                code = Code.WHICH_TABLE if tables else Code.NOT_DECLARED
                message = "no table that the model still needs has these columns"
                raise refusal(code, message, first.name, _NAME_THE_TABLE)
        self._give(tables[0], first)

    def _take_columns(self, source: str, entries: dict[str, object]) -> None:
        """Entries beside a table's columns are ignored, as a file's undeclared columns are."""
        names = list(entries)
        headers = [match_header(table, names) for table in self.schema.tables.values()]
        waiting = [h for h in headers if h.table.name not in self.given.tables]
        takers = (
            [h for h in waiting if h.complete]
            or [h for h in headers if h.complete]
            or [h for h in waiting if h.matched or len(headers) == 1]
        )
        for header in takers:
            same = [h.table for h in takers if h.complete and h.positions == header.positions]
            _refuse_several(source, same)
            self._give(header.table, frames.from_arrays(source, entries))
        used = {names[position] for header in takers for position in header.positions}
        unset = [name for name in self.schema.values if name not in self.given.values]
        for name, value in entries.items():
            harmless = takers or (type(value) is int and value in self._lengths())
            if name not in used and (not harmless or _misspells(name, unset)):
                with self.problems.gathering():
                    raise self._undeclared(name, source)

    def _lengths(self) -> set[int]:
        """Stan's data gives the sizes of its arrays, which a model here has no need to declare."""
        lengths = set()
        for entry in self.given.values.values():
            level: Any = entry.value
            while frames.is_sequence(level):
                lengths.add(len(level))
                level = next(iter(level), None)
        return lengths

    def _undeclared(self, name: str, place: str) -> PplError:
        known = [*self.schema.tables, *self.schema.values]
        hint = did_you_mean(name, known) or (
            f"the model's data is {listed(known, len(known))}" if known else None
        )
        return refusal(Code.NOT_DECLARED, f"the model declares no data {quoted(name)}", place, hint)

    def _require_all(self, optional: Collection[str]) -> None:
        for table in (t for t in self._open_tables() if t.name not in optional):
            how = "PATH" if len(self.schema.tables) == 1 else f"{table.name}=PATH"
            message, hint = f"no data was given for `{table.name}`", f"add `--data {how}`"
            with self.problems.gathering():
                raise refusal(Code.NOT_GIVEN, message, None, hint, table.span)
        for name, value in self.schema.values.items():
            if name not in (*self.given.values, *optional) and value.default is None:
                hint = "give it in a JSON file, with `--data FILE.json`"
                hint = hint if value.dimensions else f"add `--set {name}=VALUE`, or {hint}"
                with self.problems.gathering():
                    message = f"no data was given for `{name}`"
                    raise refusal(Code.NOT_GIVEN, message, None, hint, value.span)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_folder(value: Any) -> bool:
    return _is_path(value) and Path(value) != formats.STANDARD_INPUT and os.path.isdir(value)


def _expanded(value: Any) -> Any:
    """A pattern as the files that it matches."""
    if isinstance(value, Expanded):
        return parts.files_among(str(value), value.paths)
    return (
        parts.matches(Path(value)) if _is_path(value) and parts.is_pattern(Path(value)) else value
    )


def _names_file(value: Any) -> bool:
    return _is_path(value) and (
        value == "-" or os.path.exists(value) or formats.is_data_file(Path(value))
    )


def _holds_table(value: object) -> bool:
    return (
        isinstance(value, Mapping | Expanded) or frames.is_frame(value) or frames.is_records(value)
    )


def _misspells(name: str, known: list[str]) -> bool:
    return any(folded(name) == folded(other) for other in known) or (
        len(name) > 2 and did_you_mean(name, known) is not None
    )


def _keep_once(entries: dict[str, Entry], name: str, entry: Entry) -> None:
    if earlier := entries.get(name):
        message = f"`{name}` is given twice: also by {earlier.place}"
        raise refusal(Code.GIVEN_TWICE, message, entry.place, "remove one of them")
    entries[name] = entry


def _refuse_several(source: str, tables: list[Table]) -> None:
    if len(tables) > 1:
        message = (
            f"these columns fit several tables: {listed((t.name for t in tables), len(tables))}"
        )
        raise refusal(Code.WHICH_TABLE, message, source, _NAME_THE_TABLE)
