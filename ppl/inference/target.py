"""What a Markov chain method needs to know of a compiled model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic

Floats = NDArray[np.float64]


class Target(Protocol):
    """A log density over `dimension` unconstrained coordinates."""

    @property
    def dimension(self) -> int: ...

    @property
    def address(self) -> int:
        """Of `double f(void *workspace, const double *x, double *gradient)`.

        It returns minus infinity where the model rules `x` out (a wall), and NaN where the
        arithmetic broke down. The gradient means nothing in either case.
        """

    def new_workspace(self) -> Floats:
        """Scratch memory for one thread at a time."""

    def explain_failure(self, x: Floats) -> Diagnostic:
        """Names the statement and the row that leave `x` without a finite density or gradient."""

    @property
    def tunable(self) -> bool:
        """Whether `retune` can improve the coordinates."""

    def retune(self, positions: Floats, gradients: Floats, current: Floats) -> Floats:
        """Chooses better coordinates for all chains, from warm-up draws (draw, coordinate).

        No chain may be running. Returns the points `current` (point, coordinate) in the new
        coordinates; whatever else was learnt in the old ones is out of date.
        """

    def unknowns(self, positions: Floats) -> Floats:
        """The sampled unknowns on their own scales: (..., coordinate) to (..., element)."""

    @property
    def unknown_names(self) -> Sequence[str]:
        """One for each element, such as `theta[A]`. They may be made on demand."""
