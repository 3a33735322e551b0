"""What a Markov chain method needs to know of a compiled model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic
from ppl.results.posterior import Finding
from ppl.results.statistics import Statistics

Floats = NDArray[np.float64]


class Sweeps(NamedTuple):
    """Updates of a state of `size` doubles, of which each draw keeps the first `recorded`.

    Both addresses are of `double f(void *workspace, const double *in, double *out)`. `in` holds the
    coordinates, a random whole number below 2^52, and 1 in warm-up or 0 after it. They write a
    whole new state to `out`, which is not the state vector, and their result is not read.
    `start` draws a state at random. `sweep` leaves the state's conditional distribution as it is,
    and from a state that is ruled out it moves towards those that are allowed.
    """

    size: int
    recorded: int
    start_address: int
    sweep_address: int
    new_workspace: Callable[[Floats], Floats]  # from the state vector; it serves both functions
    cost: float = 0.0  # of a sweep, like `Target.gradient_cost`


class Recording(Protocol):
    """Takes the rows that a run cannot store, `block_length` of each chain at a time or fewer."""

    block_length: int
    capacity: int  # the most draws of a chain

    def add(self, rows: Floats) -> None: ...

    def statistics(self) -> Statistics:
        """Of the target's unknowns, whatever their labels."""

    def state(self) -> Iterator[NDArray[Any]]:
        """All that it has learnt. The shape of an array may depend on the earlier ones' values."""


class Target(Protocol):
    """A log density over `dimension` unconstrained coordinates and, with `sweeps`, a state.

    A *row* is the coordinates followed by the recorded part of the state.
    """

    dimension: int
    # Of `double f(void *workspace, const double *x, double *gradient)`. It returns minus infinity
    # where the model rules `x` out (a wall), and NaN where the arithmetic broke down. The gradient
    # means nothing in either case.
    address: int
    # Whether `retune` can improve the coordinates.
    tunable: bool
    sweeps: Sweeps | None = None
    # Rough nanoseconds for one gradient, from sizes and never from the clock. Zero if unknown.
    gradient_cost: float = 0.0
    # Whether threads without a chain can take parts of its long loops.
    is_shared: bool = False

    @property
    def columns(self) -> int:
        """Of a row."""
        return self.dimension + (self.sweeps.recorded if self.sweeps else 0)

    def new_workspace(self, state: Floats | None = None) -> Floats:
        """Scratch memory for one thread at a time.

        With `sweeps` it keeps the address of `state`, which has 8 doubles of padding after its end.
        """

    def explain_failure(self, x: Floats) -> Diagnostic:
        """Names the statement and the data that leave the row `x` without a density or gradient."""

    def retune(self, positions: Floats, gradients: Floats, current: Floats) -> Floats:
        """Chooses better coordinates for all chains, from warm-up draws (draw, coordinate).

        No chain may be running. Returns the points `current` (point, coordinate) in the new
        coordinates; whatever else was learnt in the old ones is out of date.
        """

    def tuning(self) -> Iterator[Floats]:
        """What `retune` has learnt. Values written to these arrays hold once all are given."""
        return iter(())

    def canonical(self, points: Floats) -> Floats:
        """Where several points (..., column) stand for the same unknowns, always the same one."""
        return points

    def unknowns(self, positions: Floats) -> Floats:
        """The sampled unknowns on their own scales: from rows (..., column) to (..., element)."""

    @property
    def unknown_names(self) -> Sequence[str]:
        """One for each element, such as `theta[A]`. They may be made on demand."""

    @property
    def array_sizes(self) -> Sequence[int]:
        """How many of the elements, in turn, belong to one array. Empty if that is not known."""
        return ()

    def ignore_labels(self, positions: Floats) -> Finding | None:
        """Called at most once, with the rows (chain, draw, column), when there are several modes.

        If it gives a finding, `unknowns` and `unknown_names` have changed to quantities that do
        not depend on how interchangeable components are labelled.
        """
        return None
