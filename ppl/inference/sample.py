"""Joint draws of all unknowns, whichever method made them."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir.model import Model, Variable

# An unknown's name, and how many earlier ones have it. Rewriting a model keeps both.
Identity = tuple[str, int]

MOST_VALUES, _FEWEST_DRAWS = 1 << 27, 100
_PIECE_VALUES = 1 << 22


def identities(model: Model) -> dict[Variable, Identity]:
    counts: dict[str, int] = {}
    found = {}
    for variable in model.unknowns:
        found[variable] = variable.name, counts.get(variable.name, 0)
        counts[variable.name] = found[variable][1] + 1
    return found


class Sample(Protocol):
    """Unknowns that are unreported, summed out or drawn forward are here too."""

    @property
    def problem(self) -> Problem: ...

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains, and of draws in each."""

    def values(self, variables: Sequence[Variable]) -> list[Floats]:
        """(chain, draw, *axes) for each. Values from separate calls belong together."""

    def part(self, draws: slice) -> "Sample":
        """These draws of each chain, with the values that they have here."""

    def thinned(self, step: int) -> "Sample":
        """The same for every `step`th draw."""


def affordable_step(sample: Sample) -> int:
    """The least thinning after which the draws of all unknowns are not too many to hold."""
    count = _count(sample, sample.problem.model.unknowns)
    return max(min(math.ceil(count / MOST_VALUES), math.prod(sample.shape) // _FEWEST_DRAWS), 1)


def _count(sample: Sample, variables: Sequence[Variable]) -> int:
    sizes = sample.problem.whole_numbers([ir.element_count(v.shape) for v in variables])
    return sum(sizes) * math.prod(sample.shape)


def compact_values(sample: Sample, variables: Sequence[Variable]) -> list[NDArray[Any]]:
    """As `values`, with whole numbers in as few bytes as they need, even on the way."""
    length, pieces = sample.shape[1], math.ceil(_count(sample, variables) / _PIECE_VALUES)
    if pieces <= 1 or all(variable.type is ir.REAL for variable in variables):
        return _compact(sample, variables)
    step = math.ceil(length / pieces)
    wholes: dict[Variable, NDArray[Any]] = {}
    for start in range(0, length, step):
        draws = slice(start, start + step)
        for variable, x in zip(variables, _compact(sample.part(draws), variables), strict=True):
            whole = wholes[variable] if start else np.zeros((len(x), length, *x.shape[2:]), x.dtype)
            wholes[variable] = whole.astype(np.promote_types(whole.dtype, x.dtype), copy=False)
            wholes[variable][:, draws] = x
    return [wholes[variable] for variable in variables]


def _compact(sample: Sample, variables: Sequence[Variable]) -> list[NDArray[Any]]:
    pairs = zip(variables, sample.values(variables), strict=True)
    return [x if variable.type is ir.REAL else narrowed(x) for variable, x in pairs]


def narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers in the smallest signed type that holds them, if any does."""
    low, high = numbers.min(initial=0), numbers.max(initial=0)
    if not -(2.0**63) < low <= high < 2.0**63:
        return numbers
    return numbers.astype(np.min_scalar_type(min(int(low), -int(high) - 1)))
