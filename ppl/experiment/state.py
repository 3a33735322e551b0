"""An experiment's state: an SQLite file, which a run changes in one transaction or not at all."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppl.diagnostics import Diagnostic, PplError
from ppl.experiment.layout import Layout, Metric
from ppl.experiment.tally import CELL_WIDTH, Arm, Tallies, Tally
from ppl.experiment.units import Piece

VERSION = 1
_APPLICATION = int.from_bytes(b"pplx")
_PATIENCE_SECONDS = 60
_PIECE = "keys BLOB, arms BLOB, codes BLOB, others BLOB"
_TABLES = (
    "CREATE TABLE experiment (description TEXT)",
    "CREATE TABLE tallies (arm INTEGER, series INTEGER, dropped_bits INTEGER, cells BLOB)",
    "CREATE TABLE batches (path BLOB, stamp TEXT, rows INTEGER, digest TEXT)",
    f"CREATE TABLE units (bucket INTEGER, {_PIECE})",
    "CREATE INDEX units_by_bucket ON units (bucket)",
)


class Seen(NamedTuple):
    """Rows that have been counted. A `stamp` is their file's size and time of change."""

    path: bytes
    stamp: str
    rows: int
    digest: str


class State:
    """Also holds, in a temporary file, the pieces that one run has read and not yet added up."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._sql, self.name = database.execute, name
        for setting in ("page_size = 16384", "temp.page_size = 16384", "temp_store = FILE"):
            self._sql(f"PRAGMA {setting}")
        self._sql("BEGIN IMMEDIATE")
        self._require_own_format()
        self._sql(f"CREATE TEMP TABLE spilled (bucket INTEGER, part INTEGER, {_PIECE})")
        self._sql("CREATE INDEX temp.spilled_by_bucket ON spilled (bucket)")

    def _require_own_format(self) -> None:
        application, version, is_used = (
            self._sql(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if not (is_used or application):
            marks = f"PRAGMA application_id = {_APPLICATION}", f"PRAGMA user_version = {VERSION}"
            for statement in (*marks, *_TABLES):
                self._sql(statement)
        elif application != _APPLICATION:
            raise _unusable(self.name, "it is a database of something else")
        elif version != VERSION:
            raise _unusable(self.name, f"it has version {version}, and this pplc reads {VERSION}")

    def load(self) -> tuple[Tallies, int] | None:
        """The tallies, and how many units were left out for being in several arms."""
        if not (row := self._sql("SELECT description FROM experiment").fetchone()):
            return None
        try:
            stored = json.loads(row[0])
            metrics = tuple(Metric(*metric) for metric in stored["metrics"])
            tallies = Tallies(
                Layout(stored["arm"], stored["unit"], metrics, stored["empty_is_zero"])
            )
            rows = self._sql("SELECT dropped_bits, cells FROM tallies ORDER BY arm, series")
            for label, units in stored["arms"]:
                own = zip(
                    tallies.layout.series, rows.fetchmany(len(tallies.layout.series)), strict=True
                )
                tallies.arms[label] = Arm(units, [_tally(series.fine, *row) for series, row in own])
            return tallies, int(stored["mixed"])
        except (ValueError, KeyError, TypeError):
            raise _unusable(self.name, "it is damaged") from None

    def save(self, tallies: Tallies, mixed: int) -> None:
        layout = tallies.layout
        description = {
            "arm": layout.arm,
            "unit": layout.unit,
            "metrics": layout.metrics,
            "empty_is_zero": layout.empty_is_zero,
            "arms": [(label, arm.units) for label, arm in tallies.arms.items()],
            "mixed": mixed,
        }
        self._sql("DELETE FROM experiment")
        self._sql("INSERT INTO experiment VALUES (?)", [json.dumps(description)])
        self._sql("DELETE FROM tallies")
        for number, arm in enumerate(tallies.arms.values()):
            for series, tally in enumerate(arm.tallies):
                row = number, series, tally.dropped_bits, tally.cells.tobytes()
                self._sql("INSERT INTO tallies VALUES (?, ?, ?, ?)", row)

    def seen(self) -> list[Seen]:
        return list(map(Seen._make, self._sql("SELECT * FROM batches ORDER BY rowid")))

    def remember(self, batch: Seen) -> None:
        self._sql("INSERT INTO batches VALUES (?, ?, ?, ?)", batch)

    def spill(self, part: int, bucket: int, piece: Piece) -> None:
        self._sql("INSERT INTO spilled VALUES (?, ?, ?, ?, ?, ?)", (bucket, part, *piece))

    def spilled(self, bucket: int) -> Iterator[tuple[int, Piece]]:
        for _, part, *blobs in self._sql("SELECT * FROM spilled WHERE bucket = ?", [bucket]):
            yield part, Piece.from_bytes(blobs)

    def units(self, bucket: int, width: int) -> list[Piece]:
        """The oldest piece comes first."""
        rows = self._sql("SELECT * FROM units WHERE bucket = ? ORDER BY rowid", [bucket])
        try:
            return [Piece.from_bytes(blobs).checked(width) for _, *blobs in rows]
        except (ValueError, TypeError):
            raise _unusable(self.name, "it is damaged") from None

    def add_units(self, bucket: int, piece: Piece, *, alone: bool) -> None:
        if alone:
            self._sql("DELETE FROM units WHERE bucket = ?", [bucket])
        self._sql("INSERT INTO units VALUES (?, ?, ?, ?, ?)", (bucket, *piece))


@contextmanager
def opened(path: Path | None) -> Iterator[State]:
    """What the block does is kept only if it succeeds. With no `path`, nothing is kept."""
    name = str(path or "a temporary file")
    try:
        address = path.absolute() if path else ""
        with closing(sqlite3.connect(address, _PATIENCE_SECONDS, isolation_level=None)) as database:
            yield State(database, name)
            database.commit()
    except sqlite3.Error as error:
        raise _unusable(name, str(error)) from None


def _tally(fine: bool, dropped_bits: int, cells: bytes) -> Tally:
    return Tally(fine, dropped_bits, np.frombuffer(cells).reshape(-1, CELL_WIDTH))


def _unusable(name: str, reason: str) -> PplError:
    message = f"cannot keep the experiment's state here: {reason}"
    return PplError(Diagnostic("E0763", message, place=name))
