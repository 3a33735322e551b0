"""Joint draws of all unknowns, whichever method made them."""

from collections.abc import Sequence
from typing import Protocol

from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir.model import Variable


class Sample(Protocol):
    """Unknowns that are unreported, summed out or drawn forward are here too."""

    @property
    def problem(self) -> Problem: ...

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains, and of draws in each."""

    def values(self, variables: Sequence[Variable]) -> list[Floats]:
        """(chain, draw, *axes) for each. Values from separate calls belong together."""
