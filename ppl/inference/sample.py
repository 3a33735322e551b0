"""Joint draws of all unknowns, whichever method made them."""

from collections.abc import Sequence
from typing import Protocol

from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir.model import Model, Variable

# An unknown's name, and how many earlier ones have it. Rewriting a model keeps both.
Identity = tuple[str, int]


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
