"""Adding up each unit's rows, in bounded memory.

A unit is known by a 64-bit hash of its ID, whose first byte is its bucket. Rows are stored by
bucket, so that one bucket at a time can be brought together.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ppl.data.dataset import Integers, Reals
from ppl.native.library import load_library

Hashes: TypeAlias = NDArray[np.uint64]

BUCKETS = 256
# In place of an arm's number: a unit that was seen in several arms, and one not seen at all.
MIXED, UNSEEN = -1, -2


@functools.cache
def native(name: str) -> Callable[..., Any]:
    return load_library("bootstrap_units").function(name)


def hashed(texts: pl.Series) -> Hashes:
    """Unlike the hashes of Polars, these stay the same from one version to the next."""
    joined = np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8)
    hashes = np.empty(len(texts), np.uint64)
    native("hash_texts")(hashes, joined, texts.str.len_bytes().to_numpy(), len(texts))
    return hashes


class Piece(NamedTuple):
    """Rows of one bucket, in the order of their `keys`, as `ppl.runtime.bootstrap_units` stores."""

    keys: Hashes
    arms: NDArray[np.signedinteger]
    codes: NDArray[np.uint8]
    others: Reals

    @classmethod
    def of(cls, keys: Hashes, arms: Integers, rows: Reals, chosen: Integers) -> "Piece":
        size = len(chosen) * rows.shape[1]
        codes, others = np.empty(size, np.uint8), np.empty(size)
        used = native("pack")(codes, others, rows, chosen, len(chosen), rows.shape[1])
        return cls(keys[chosen], arms[chosen].astype(np.int16), codes, others[:used].copy())

    @classmethod
    def from_bytes(cls, parts: Sequence[bytes]) -> "Piece":
        types = ("<u8", "<i2", "u1", "<f8")
        return cls._make(map(np.frombuffer, parts, types))

    def checked(self, width: int) -> "Piece":
        """Native code trusts the lengths, which damage to a file could change."""
        sizes = len(self.arms), len(self.codes), len(self.others)
        rows = max(len(self.keys), 1)
        if sizes != (rows, rows * width, int(np.count_nonzero(self.codes == 255))):
            raise ValueError("the lengths disagree")
        return self

    def add_to(self, totals: Reals, targets: Integers) -> None:
        native("add_rows")(totals, targets, self.codes, self.others, len(targets), totals.shape[1])


def by_bucket(keys: Hashes, arms: Integers, rows: Reals) -> Iterator[tuple[int, Piece]]:
    order = np.argsort(keys)
    starts = np.searchsorted(keys[order] >> np.uint64(56), np.arange(1, BUCKETS, dtype=np.uint64))
    for bucket, chosen in enumerate(np.split(order, starts)):
        if len(chosen):
            yield bucket, Piece.of(keys, arms, rows, chosen)


class Totals(NamedTuple):
    """A row for each of some units. NaN is no value."""

    arms: Integers
    rows: Reals

    @classmethod
    def unseen(cls, units: int, width: int) -> "Totals":
        return cls(np.full(units, UNSEEN), np.full((units, width), np.nan))


def distinct_keys(pieces: Sequence[Piece]) -> Hashes:
    keys = np.sort(np.concatenate([piece.keys for piece in pieces]))
    return keys.compress(np.append(True, keys[1:] != keys[:-1]))


def added_up(keys: Hashes, pieces: Sequence[Piece], width: int) -> Totals:
    """`keys` are in order, and include all those of the pieces."""
    totals = Totals.unseen(len(keys), width)
    targets = [np.searchsorted(keys, piece.keys) for piece in pieces]
    for piece, own in zip(pieces, targets, strict=True):
        piece.add_to(totals.rows, own)
    places, arms = np.concatenate(targets), np.concatenate([piece.arms for piece in pieces])
    totals.arms[places] = arms
    totals.arms[places[totals.arms[places] != arms]] = MIXED
    return totals


def looked_up(keys: Hashes, pieces: Sequence[Piece], width: int) -> Totals:
    """The pieces hold totals, and the last one that has a unit is right about it."""
    totals = Totals.unseen(len(keys), width)
    for piece in reversed(pieces):
        rows = np.minimum(np.searchsorted(piece.keys, keys), len(piece.keys) - 1)
        found = np.flatnonzero((piece.keys[rows] == keys) & (totals.arms == UNSEEN))
        if len(found):
            targets = np.full(len(piece.keys), -1)
            targets[rows[found]] = found
            piece.add_to(totals.rows, targets)
            totals.arms[found] = piece.arms[rows[found]]
    return totals


def updated(before: Totals, fresh: Totals, *, replace: bool) -> Totals:
    """An empty cell changes nothing."""
    is_new, is_absent = before.arms == UNSEEN, fresh.arms == UNSEEN
    if is_new.all():
        return fresh
    arms = np.where(is_absent | (before.arms == fresh.arms), before.arms, MIXED)
    rows = fresh.rows if replace else fresh.rows + np.nan_to_num(before.rows)
    return Totals(np.where(is_new, fresh.arms, arms), np.where(np.isnan(rows), before.rows, rows))
