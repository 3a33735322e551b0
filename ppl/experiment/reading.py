"""Compressing one file of an experiment, here or on a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ppl.data.batches import Batch, Kind, OpenTable, typed_batches
from ppl.data.dataset import Integers, Reals
from ppl.data.habits import Habits
from ppl.data.labels import plain_integers
from ppl.data.problems import Code, quoted, refusal
from ppl.diagnostics import Diagnostic
from ppl.experiment.layout import Layout
from ppl.experiment.tally import MOST_ARMS, Tallies
from ppl.experiment.units import Hashes, Piece, by_bucket, hashed, native

# Squares of larger values, and their sums, would overflow.
_LARGEST = 1e140
Spill = Callable[[int, Piece], None]


@dataclass
class Compressed:
    """A unit may have rows in other files too. So with a unit column, `tallies` only numbers the
    arms, and the rows are in `pieces`, by bucket. `hashes` has one for each row, if asked for."""

    tallies: Tallies
    pieces: list[tuple[int, Piece]] = field(default_factory=list)
    hashes: list[Hashes] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    rows: int = 0
    habits: Habits = field(default_factory=dict)


def compress(
    layout: Layout, table: OpenTable, *, hashing: bool, skip: int = 0, spill: Spill | None = None
) -> Compressed:
    """Passes over the first `skip` rows. If there is a `spill`, the pieces go there."""
    done = Compressed(Tallies(layout))
    for batch in _batches(layout, table, done.habits):
        done.warnings += batch.warnings
        start = max(skip - done.rows, 0)
        done.rows += batch.frame.height
        if start >= batch.frame.height:
            continue
        frame = batch.frame[start:].fill_null(0.0) if layout.empty_is_zero else batch.frame[start:]
        arms = _arm_numbers(batch, layout.arm, start, done.tallies)
        rows: Reals = frame.select(pl.nth(range(len(layout.columns)))).to_numpy(order="c")
        keys = _keys(frame[layout.unit]) if layout.unit else np.zeros(len(rows), np.uint64)
        if hashing:
            done.hashes.append(keys ^ hashed(pl.Series(list(done.tallies.arms)))[arms] * 3)
            native("hash_rows")(done.hashes[-1], rows, *rows.shape)
        if not layout.unit:
            done.tallies.add(arms, rows)
        elif spill:
            for bucket, piece in by_bucket(keys, arms, rows):
                spill(bucket, piece)
        else:
            done.pieces += by_bucket(keys, arms, rows)
    return done


def locate_unit(layout: Layout, table: OpenTable, key: int) -> tuple[str, str] | None:
    """The ID that has this hash, and the place of its first row."""
    assert layout.unit
    for batch in typed_batches(table, {layout.unit: "label", layout.arm: "label"}):
        ids = batch.frame[layout.unit]
        if len(rows := np.flatnonzero(_keys(ids) == key)):
            return ids[int(rows[0])], batch.locate(int(rows[0]))
    return None


def _keys(ids: pl.Series) -> Hashes:
    """A file in which whole numbers were saved as reals still has the same units."""
    return hashed(plain_integers(ids) if ids.str.ends_with(".0").any() else ids)


def _batches(layout: Layout, table: OpenTable, habits: Habits) -> Iterator[Batch]:
    roles = [name for name in (layout.arm, layout.unit) if name]
    kinds: dict[str, Kind] = dict.fromkeys(layout.columns, "number")
    kinds |= dict.fromkeys(roles, "label")
    for batch in typed_batches(table, kinds, habits):
        for name in roles:
            if batch.frame[name].has_nulls():
                place = _first(batch, batch.frame[name].is_null())
                hint = "every row needs one: fill it in, or delete the row"
                raise refusal(Code.EMPTY_CELL, f"{quoted(name)} is empty", place, hint)
        sizes = batch.frame.select(pl.nth(range(len(layout.columns))).abs().max()).row(0)
        for name, size in zip(layout.columns, sizes, strict=True):
            if (size or 0) > _LARGEST:
                place = _first(batch, batch.frame[name].abs() > _LARGEST)
                message = f"{quoted(name)} is infinite or beyond {_LARGEST:g}, so it has no mean"
                raise refusal(Code.NUMBER_RANGE, message, place, "correct or empty the cell")
        yield batch


def _first(batch: Batch, condition: pl.Series) -> str:
    return batch.locate(int(condition.arg_true()[0]))


def _arm_numbers(batch: Batch, column: str, start: int, tallies: Tallies) -> Integers:
    labels = batch.frame[column][start:]
    for label in labels.unique(maintain_order=True).head(MOST_ARMS + 1):
        if label not in tallies.arms:
            tallies.number(label, _first(batch, batch.frame[column] == label))
    return labels.cast(pl.Enum(list(tallies.arms))).to_physical().to_numpy().astype(np.int64)
