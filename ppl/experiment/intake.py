"""Adding files to an experiment's tallies, so that no row and no unit is counted twice."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ppl.data.batches import OpenTable, refuse_unlike_marks
from ppl.data.dataset import Integers, Reals
from ppl.data.problems import and_more, listed, quoted
from ppl.diagnostics import Diagnostic, PplError
from ppl.experiment import units
from ppl.experiment.reading import Compressed, compress, locate_unit
from ppl.experiment.state import Seen, State
from ppl.experiment.tally import Tallies
from ppl.experiment.units import MIXED, UNSEEN, Hashes, Piece, Totals
from ppl.groups.executor import executor
from ppl.progress import Progress

# Values that are tallied together, which spreads the cost of a call over many units.
_VALUES_AT_ONCE = 1 << 22
_COMPARED_A_BUCKET, _FEWEST_COMPARED = 8, 20


@dataclass
class Intake:
    """`known` says what a known unit's rows do to its totals: `add` or `replace`.

    `mixed` counts the units in several arms, `returning` those known before this run, and
    `repeated` has the names of files whose rows, or first rows, had been counted already.
    """

    state: State
    tallies: Tallies
    mixed: int
    is_lasting: bool
    known: str | None
    drop_mixed: bool
    progress: Progress
    returning: int = 0
    repeated: list[str] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    # For each reading whose pieces count, the experiment's numbers of its arms.
    _arm_numbers: dict[int, Integers] = field(default_factory=dict)
    _readings: Iterator[int] = field(default_factory=itertools.count)
    _rewritten: list[Seen] = field(default_factory=list)
    _mixed_keys: list[Hashes] = field(default_factory=list)
    # For some known units, their stored totals and this run's.
    _compared: list[tuple[Reals, Reals]] = field(default_factory=list)

    def add(self, parts: Sequence[OpenTable], cluster: str | None) -> None:
        seen = self.state.seen()
        stamps = {(batch.path, batch.stamp) for batch in seen if batch.stamp}
        self.repeated += [part.source.name for part in parts if _identity(part) in stamps]
        parts = [part for part in parts if _identity(part) not in stamps]
        habits = {}
        for done, (part, read) in enumerate(zip(parts, self._read(parts, cluster), strict=True)):
            self.warnings += read[1].warnings
            habits[part.source.name] = read[1].habits
            if fresh := self._uncounted(part, *read, seen) if self.is_lasting else read:
                self._count(*fresh, part.source.name)
            self.progress.update("reading files", done + 1, len(parts))
        refuse_unlike_marks(habits)
        if self.tallies.layout.unit and self._arm_numbers:
            self._settle_units()
            self._refuse_doubts(parts)
        if self.is_lasting and parts:
            self.state.save(self.tallies, self.mixed)

    def _read(
        self, parts: Sequence[OpenTable], cluster: str | None
    ) -> Iterator[tuple[int, Compressed]]:
        if cluster is None:
            yield from map(self._read_here, parts)
            return
        with executor(cluster) as pool:
            task = partial(compress, self.tallies.layout, hashing=self.is_lasting)
            for compressed in pool.map(task, parts):
                yield next(self._readings), compressed

    def _read_here(self, part: OpenTable, skip: int = 0) -> tuple[int, Compressed]:
        number = next(self._readings)
        spill = partial(self.state.spill, number)
        layout = self.tallies.layout
        return number, compress(layout, part, hashing=self.is_lasting, skip=skip, spill=spill)

    def _count(self, reading: int, compressed: Compressed, file: str) -> None:
        numbers = [self.tallies.number(label, file) for label in compressed.tallies.arms]
        self.tallies.merge(compressed.tallies)
        self._arm_numbers[reading] = np.array(numbers)
        for bucket, piece in compressed.pieces:
            self.state.spill(reading, bucket, piece)

    def _uncounted(
        self, part: OpenTable, reading: int, compressed: Compressed, seen: list[Seen]
    ) -> tuple[int, Compressed] | None:
        """What is left of a file that may repeat earlier batches, or begin with them."""
        if not compressed.rows:
            return None
        hashes, (path, stamp) = np.concatenate(compressed.hashes), _identity(part)
        skip = self._counted_rows(hashes, path, seen)
        if not skip:
            self._rewritten += [batch for batch in seen if path and batch.path == path][-1:]
        else:
            self.repeated.append(part.source.name)
        for rows in (hashes[skip:], hashes) if 0 < skip < len(hashes) else (hashes,):
            seen.append(Seen(path, stamp, len(rows), self._digest(rows)))
            self.state.remember(seen[-1])
        if skip == len(hashes):
            return None
        return self._read_here(part, skip) if skip else (reading, compressed)

    def _counted_rows(self, hashes: Hashes, path: bytes, seen: list[Seen]) -> int:
        whole = len(hashes), self._digest(hashes)
        if any((batch.rows, batch.digest) == whole for batch in seen):
            return len(hashes)
        if self.known == "replace":
            return 0
        # Without IDs, another file could begin in the same way by chance.
        has_ids = bool(self.tallies.layout.unit)
        earlier = {(b.rows, b.digest) for b in seen if has_ids or (path and b.path == path)}
        lengths, counted = sorted({rows for rows, _ in earlier}, reverse=True), 0
        while True:
            starts = (hashes[counted : counted + n] for n in lengths if counted + n <= len(hashes))
            length = next((len(s) for s in starts if (len(s), self._digest(s)) in earlier), 0)
            if not length:
                return counted
            counted += length

    def _digest(self, hashes: Hashes) -> str:
        """Rows with IDs are the same in any order. Those without could be so by chance."""
        if not self.tallies.layout.unit:
            return f"{hashes @ np.arange(1, 2 * len(hashes), 2, dtype=np.uint64):016x}"
        return f"{hashes.sum():016x}"

    def _settle_units(self) -> None:
        changes: list[tuple[Totals, Totals]] = []
        for bucket in range(units.BUCKETS):
            changes += filter(None, [self._settle(bucket)])
            waiting = sum(after.rows.size for _, after in changes)
            if changes and (waiting > _VALUES_AT_ONCE or bucket == units.BUCKETS - 1):
                for weight, side in zip((-1, 1), zip(*changes, strict=True), strict=True):
                    arms, rows = map(np.concatenate, zip(*side, strict=True))
                    self.tallies.add(arms, rows, weight)
                changes = []
                self.progress.update("adding up units", bucket + 1, units.BUCKETS)

    def _settle(self, bucket: int) -> tuple[Totals, Totals] | None:
        """The totals that this run changes in a bucket, before and after."""
        pieces = [
            piece._replace(arms=self._arm_numbers[reading][piece.arms])
            for reading, piece in self.state.spilled(bucket)
            if reading in self._arm_numbers
        ]
        if not pieces:
            return None
        width = len(self.tallies.layout.columns)
        stored, keys = self.state.units(bucket, width), units.distinct_keys(pieces)
        before = units.looked_up(keys, stored, width)
        fresh = units.added_up(keys, pieces, width)
        after = units.updated(before, fresh, replace=self.known == "replace")
        is_known = before.arms != UNSEEN
        self.returning += int(is_known.sum())
        some = np.flatnonzero(is_known)[:_COMPARED_A_BUCKET]
        self._compared.append((before.rows[some], fresh.rows[some]))
        self._mixed_keys.append(keys[(after.arms == MIXED) & (before.arms != MIXED)])
        if self.is_lasting:
            self._store(bucket, [*stored, Piece.of(keys, *after, np.arange(len(keys)))], width)
        return Totals(before.arms[is_known], before.rows[is_known]), after

    def _store(self, bucket: int, pieces: list[Piece], width: int) -> None:
        """Changes pile up behind the oldest piece until they outweigh it."""
        if sum(len(piece.keys) for piece in pieces[1:]) < len(pieces[0].keys):
            self.state.add_units(bucket, pieces[-1], alone=False)
            return
        keys = units.distinct_keys(pieces)
        whole = Piece.of(keys, *units.looked_up(keys, pieces, width), np.arange(len(keys)))
        self.state.add_units(bucket, whole, alone=True)

    def _refuse_doubts(self, parts: Sequence[OpenTable]) -> None:
        mixed = np.concatenate([np.empty(0, np.uint64), *self._mixed_keys])
        self.mixed += len(mixed)
        if len(mixed) and not self.drop_mixed:
            found = (locate_unit(self.tallies.layout, part, int(mixed[0])) for part in parts)
            name, place = next(filter(None, found), ("?", None))
            message = f"the unit {quoted(name)} is in more than one arm"
            message += and_more(len(mixed), 1, "unit")
            hint = f"the arms are {listed(self.tallies.arms, len(self.tallies.arms))}. "
            hint += "Correct the assignment, or leave such units out with `--drop-mixed`"
            raise PplError(Diagnostic("E0762", message, hint=hint, place=place))
        earlier_rows = sum(batch.rows for batch in self._rewritten)
        if self.known is None and 0 < earlier_rows <= 2 * self.returning:
            message = "this file has changed since it was counted, and most of its units are known"
            hint = "pass `--known replace` if it holds their totals, or `--known add` if more rows"
            place = os.fsdecode(self._rewritten[0].path)
            raise PplError(Diagnostic("E0764", message, hint=hint, place=place))
        if self.known is None and self.returning and self._repeats_totals():
            message = "known units come with the values that they have already, as if counted twice"
            hint = (
                "pass `--known replace` if the files overlap, or `--known add` if the rows are new"
            )
            raise PplError(Diagnostic("E0764", message, hint=hint, place=parts[0].source.name))

    def _repeats_totals(self) -> bool:
        """Whether units match their own stored totals far more often than another unit's."""
        stored, fresh = (
            np.nan_to_num(np.concatenate(s)) for s in zip(*self._compared, strict=True)
        )
        own, other = ((stored != np.roll(fresh, shift, 0)).any(axis=1).sum() for shift in (0, 1))
        return bool(other >= _FEWEST_COMPARED * max(own, 1))


def _identity(part: OpenTable) -> tuple[bytes, str]:
    """Only a plain file has one."""
    if len(part.paths) != 1 or not part.paths[0].is_file():
        return b"", ""
    status = part.paths[0].stat()
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return os.fsencode(part.paths[0].resolve()), stamp
