"""Which columns of a header are the declared ones."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ppl.data.problems import Code, listed, problem, quoted
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir.schema import Column, Table

HEADER_SEARCH_ROWS = 200
_GAPS = re.compile(r"[\s_.\-\ufeff\u200b]+")


def folded(name: str) -> str:
    """The same for `Unit Price`, `unitPrice` and `unit_price`."""
    return _GAPS.sub("", unicodedata.normalize("NFKC", name).casefold()).lstrip("#") or name


@dataclass(frozen=True)
class Header:
    """`found` has, for each declared column, the positions that it could be at and, in a group,
    their labels. A label of None means that the whole column is the declared one."""

    table: Table
    names: Sequence[str]
    found: dict[str, list[tuple[int, str | None]]]

    @property
    def matched(self) -> int:
        return sum(map(bool, self.found.values()))

    @property
    def complete(self) -> bool:
        return self.matched == len(self.found)

    @property
    def positions(self) -> list[int]:
        return sorted({position for found in self.found.values() for position, _ in found})

    def check(self, place: str) -> None:
        errors = [e for column in self.table.columns if (e := self._fault(column, place))]
        if errors:
            raise PplError(*errors)

    def _fault(self, column: Column, place: str) -> Diagnostic | None:
        found = self.found[column.name]
        if not found:
            wanted = column.source or (_pattern(column) if column.group else column.name)
            taken = set(self.positions)
            names = [name for name in self.names if name]
            hint = did_you_mean(wanted, (n for i, n in enumerate(self.names) if i not in taken))
            if hint and column.span and not column.group:
                hint += f' To read a column under another name, add `from "..."` to `{column.name}`'
            hint = hint or (f"the columns are {listed(names, len(names))}" if names else None)
            message = f"there is no column {quoted(wanted)} for the table `{self.table.name}`"
            return problem(Code.MISSING_COLUMN, message, place, hint, column.span)
        seen: dict[str | None, int] = {}
        for position, label in found:
            if (earlier := seen.setdefault(label, position)) != position:
                message = (
                    f"columns {earlier + 1} ({quoted(self.names[earlier])}) and {position + 1} "
                    f"({quoted(self.names[position])}) could both be `{column.name}`"
                )
                hint = "rename or remove one of them"
                return problem(Code.REPEATED_HEADER, message, place, hint, column.span)
        return None


def match_header(table: Table, names: Iterable[str]) -> Header:
    """An exact name wins over a name that is spelled another way."""
    names = [name.strip() for name in names]
    by_loose_name: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        by_loose_name.setdefault(folded(name), []).append(position)
    plain = [column for column in table.columns if not column.group]
    exact_names = {column.source or column.name for column in plain}

    def named(wanted: str) -> list[tuple[int, str | None]]:
        alike = by_loose_name.get(folded(wanted), [])
        exact = [i for i in alike if names[i] == wanted.strip()]
        return [(i, None) for i in exact or [i for i in alike if names[i] not in exact_names]]

    found = {column.name: named(column.source or column.name) for column in plain}
    taken = {position for positions in found.values() for position, _ in positions}
    free = {i: name for i, name in enumerate(names) if i not in taken}
    groups = [column for column in table.columns if column.group]
    exact = {column.name: _members(column, free, loosely=False) for column in groups}
    taken = {position for members in exact.values() for position, _ in members}
    free = {i: name for i, name in free.items() if i not in taken}
    for column in groups:
        labels = {label for _, label in exact[column.name]}
        loose = [m for m in _members(column, free, loosely=True) if m[1] not in labels]
        # JSON and frames can hold a whole group as one column of arrays.
        found[column.name] = [*exact[column.name], *loose] or named(column.name)
    return Header(table, names, found)


def best_header(headers: Iterable[Header]) -> tuple[int, Header] | None:
    """The first header that names every declared column, or else the one that comes nearest."""
    best = None
    for row, header in enumerate(headers):
        if header.complete:
            return row, header
        if any(header.names) and (best is None or _merit(header) > _merit(best[1])):
            best = row, header
    return best


def _merit(header: Header) -> tuple[int, bool]:
    return header.matched, sum(map(bool, header.names)) > 1


def _pattern(column: Column) -> str:
    return column.source or f"{column.name}_*"


def _members(column: Column, names: dict[int, str], loosely: bool) -> list[tuple[int, str | None]]:
    def literal(text: str) -> str:
        return r"[\s_.\-]".join(map(re.escape, _GAPS.split(text))) if loosely else re.escape(text)

    before, _, after = _pattern(column).partition("*")
    pattern = re.compile(f"{literal(before)}(.+){literal(after)}", re.I if loosely else 0)
    return [
        (i, match[1].strip()) for i, name in names.items() if (match := pattern.fullmatch(name))
    ]
