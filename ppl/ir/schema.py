"""What a model declares about its data, and the names under which the data reaches its code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ppl.diagnostics import Span

CellKind = Literal["real", "int", "bool", "date", "key", "label", "list"]


@dataclass(frozen=True, eq=False)
class Dimension:
    """`found` takes its labels from the data, `declared` has `labels`, `sized` has `size` or the
    name of the data scalar that gives it, and `table` is the rows of the table of that name."""

    name: str
    kind: Literal["found", "declared", "sized", "table"]
    span: Span
    labels: tuple[str, ...] = ()
    size: int | str | None = None
    keyed: bool = False

    @property
    def positional(self) -> bool:
        return self.kind == "sized" or (self.kind == "table" and not self.keyed)


@dataclass(frozen=True)
class CellType:
    """`dimension` is that of a `label` (a link, if it is a table's) or of a `list`'s words."""

    kind: CellKind
    dimension: Dimension | None = None


@dataclass(frozen=True)
class Column:
    """`source` is the text after `from`. With a `group`, it is a pattern with one `*`."""

    name: str
    type: CellType
    span: Span
    source: str | None = None
    group: Dimension | None = None


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    span: Span
    by: str | None = None
    order: str | None = None


@dataclass(frozen=True)
class DataValue:
    """A scalar, or an array over `dimensions`. An array's default is nested lists."""

    name: str
    type: CellType
    span: Span
    dimensions: tuple[Dimension, ...] = ()
    default: object = None


@dataclass
class Schema:
    dimensions: dict[str, Dimension] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    values: dict[str, DataValue] = field(default_factory=dict)


def column_key(table: str, column: str) -> str:
    """The cells, by row (and by element, for a group). A list column's words, end to end."""
    return f"{table}.{column}"


def missing_key(key: str) -> str:
    """Which cells of a column or data array are empty. It is absent if none is."""
    return f"{key}#missing"


def starts_key(key: str) -> str:
    """Where each row's words start in a list column, and then their total number."""
    return f"{key}#starts"


def first_key(table: str) -> str:
    """Which rows begin a `by` group. Only tables with `by` have it."""
    return f"{table}#first"


def size_key(dimension: str) -> str:
    return f"{dimension}#size"
