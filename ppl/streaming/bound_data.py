"""A model's data as planning gets it: whole, or with its largest table reduced to sums."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ppl.backend.kernel import as_padded
from ppl.binding.problem import Problem
from ppl.binding.validation import validate
from ppl.data import binding
from ppl.data.dataset import Dataset
from ppl.inference.sample import Sample
from ppl.ir.model import Model
from ppl.results.posterior import Finding

# A smaller table is quicker to read whole.
LARGE_BYTES = 1 << 24


@dataclass
class BoundData:
    """`problem` is the one to plan. `checking_seconds` leaves out the time spent on reading."""

    problem: Problem
    notes: list[Finding] = field(default_factory=list)
    checking_seconds: float = 0.0

    @staticmethod
    def checked(problem: Problem) -> BoundData:
        started = time.perf_counter()
        notes = [] if problem.model.unsupported else validate(problem)
        return BoundData(problem, notes, time.perf_counter() - started)

    @property
    def whole(self) -> Problem:
        """The problem with every row."""
        return self.problem

    @property
    def glance(self) -> Problem:
        """The problem with enough rows to judge their scale by."""
        return self.problem

    @property
    def portable(self) -> object:
        """What `bind` takes to make the same again in another process."""
        return self.problem.dataset

    @property
    def unreduced(self) -> Model | None:
        """The model as it was written, if `problem` has another."""
        return None

    @property
    def remarks(self) -> list[str]:
        """For `explain`."""
        return [note.message for note in self.notes]

    def with_rows(self, sample: Sample) -> Sample:
        """The sample, as one of the problem with every row."""
        return sample


def bind(
    model: Model, data: object, scalars: Mapping[str, object] | None, cache: bool
) -> BoundData:
    schema = model.schema
    if not schema.tables or isinstance(data, Dataset):
        return BoundData.checked(Problem(model, binding.load(schema, data, scalars), cache=cache))

    from ppl.data.assembly import assemble_given  # imports Polars
    from ppl.data.sources import Given, assign

    given = data if isinstance(data, Given) else assign(schema, data, scalars or {})
    sizes = {name: given.tables[name].size(table) for name, table in schema.tables.items()}
    largest = max(sizes, key=sizes.__getitem__)
    if sizes[largest] > LARGE_BYTES or given is data:  # the latter was reduced where it came from
        from ppl.streaming.streamed import streamed

        if found := streamed(model, given, schema.tables[largest], cache):
            return found
    return BoundData.checked(in_memory(model, assemble_given(schema, given), cache))


def in_memory(model: Model, dataset: Dataset, cache: bool) -> Problem:
    """The dataset keeps its columns as kernels read them, so that they are held only once."""
    for key in dataset.arrays:
        if dataset.arrays[key].ndim:
            dataset.arrays[key] = as_padded(dataset.arrays[key])
    return Problem(model, dataset, cache=cache)
