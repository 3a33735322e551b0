"""Data whose largest table was reduced to sums. Whatever needs its rows reads them again."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ppl.analysis.terms import Obstacle
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.data.assembly import assemble_given
from ppl.data.grid import Held
from ppl.data.habits import is_ambiguity
from ppl.data.problems import Code, refusal
from ppl.data.sources import Given
from ppl.data.stream import Stream, can_stream
from ppl.diagnostics import PplError
from ppl.inference.sample import Sample, identities
from ppl.ir.model import Model, Variable
from ppl.ir.schema import Table
from ppl.recursion import deep_recursion
from ppl.streaming.bound_data import BoundData, in_memory
from ppl.streaming.reduction import Reduction
from ppl.transform.free_draws import free_draws

_PROBED_ROWS = 1 << 16
# Rows to a class among the first. It is so low since a million classes hardly repeat that early.
_LEAST_ALIKENESS = 1.02


def streamed(model: Model, given: Given, table: Table, cache: bool) -> BoundData | None:
    """None if the model needs the table's rows themselves."""
    if model.unsupported or model.is_open or model.ahead or not can_stream(model.schema, table):
        return None
    try:
        return _Streamed(model, given, table, cache)
    except Obstacle:
        return None
    except PplError as error:
        if is_ambiguity(error):  # a late batch may have overturned how the early ones were read
            return None
        raise


class _Streamed(BoundData):
    def __init__(self, model: Model, given: Given, table: Table, cache: bool) -> None:
        self._model, self._given, self._table, self._cache = model, given, table, cache
        self._stamps = _stamps(given.paths)
        self._probe()
        reduction, stream = (
            Reduction(model, table.name, cache=cache),
            Stream(model.schema, given, table),
        )
        problem = reduction.run(stream.base, stream)
        super().__init__(problem, [found.note for found in reduction.empty_cells.values()])
        self._stream = stream

    def _probe(self) -> None:
        """Finds out on the first rows whether any are alike. Mistakes are for the real pass."""
        table, given = self._table, self._given
        reduction = Reduction(self._model, table.name, cache=self._cache)
        with suppress(PplError):
            first = next(given.tables[table.name].batches(table)).take(slice(_PROBED_ROWS))
            tables = given.tables | {table.name: Held(first)}
            dataset = assemble_given(self._model.schema, replace(given, tables=tables))
            reduction.run(dataset, [dataset])
        if reduction.alikeness < _LEAST_ALIKENESS:
            raise Obstacle("too few of its rows are alike")

    @functools.cached_property
    @deep_recursion()
    def whole(self) -> Problem:
        for path, before, now in zip(
            self._given.paths, self._stamps, _stamps(self._given.paths), strict=True
        ):
            if before != now:
                message = "this needs the rows again, but the file has changed since it was read"
                raise refusal(Code.CHANGED, message, str(path), "bind or fit the model again")
        dataset = assemble_given(self._model.schema, self._given)
        return BoundData.checked(in_memory(self._model, dataset, self._cache)).problem

    @functools.cached_property
    @deep_recursion()
    def as_planned(self) -> Problem:
        problem = self.whole.for_one_run()
        problem.use(free_draws(problem.model))
        return problem

    @functools.cached_property
    def glance(self) -> Problem:
        return Problem(self._model, next(iter(self._stream)), cache=self._cache)

    @property
    def portable(self) -> Given:
        return self._given

    @property
    def unreduced(self) -> Model:
        return self._model

    @property
    def remarks(self) -> list[str]:
        name = self._table.name
        rows = len(self.problem.dataset.labels[name])
        remark = (
            f"The model needs only sums over `{name}`, so its {rows:,} rows were read in batches."
        )
        return [*super().remarks, remark]

    def with_rows(self, sample: Sample) -> Sample:
        return _Reread(sample, self)


def _stamps(paths: Sequence[Path]) -> list[tuple[int, int] | None]:
    stats = (path.stat() if path.is_file() else None for path in paths)
    return [found and (found.st_size, found.st_mtime_ns) for found in stats]


class _Reread:
    """Implements `Sample` for the problem with every row."""

    def __init__(self, sample: Sample, data: _Streamed) -> None:
        self._sample, self._data = sample, data

    @property
    def problem(self) -> Problem:
        return self._data.as_planned

    @property
    def shape(self) -> tuple[int, int]:
        return self._sample.shape

    def part(self, draws: slice) -> Sample:
        return _Reread(self._sample.part(draws), self._data)

    def thinned(self, step: int) -> Sample:
        return _Reread(self._sample.thinned(step), self._data)

    def values(self, variables: Sequence[Variable]) -> list[Floats]:
        known = identities(self.problem.model)
        own = {name: v for v, name in identities(self._sample.problem.model).items()}
        return self._sample.values([own[known[variable]] for variable in variables])
