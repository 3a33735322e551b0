"""Joint draws of all unknowns, whichever method made them."""

import math
from collections.abc import Sequence
from typing import Protocol

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir.model import Model, Variable

# An unknown's name, and how many earlier ones have it. Rewriting a model keeps both.
Identity = tuple[str, int]

MOST_VALUES, _FEWEST_DRAWS = 1 << 27, 100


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

    def thinned(self, step: int) -> "Sample":
        """Every `step`th draw of each chain, with the values that it has here."""


def affordable_step(sample: Sample) -> int:
    """The least thinning after which the draws of all unknowns are not too many to hold."""
    problem, total = sample.problem, math.prod(sample.shape)
    width = sum(problem.whole_numbers([ir.element_count(v.shape) for v in problem.model.unknowns]))
    return max(min(math.ceil(width * total / MOST_VALUES), total // _FEWEST_DRAWS), 1)
