"""What goes into the planning of variable elimination, and what comes out."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Factors:
    """Log tables of one shape. Instance `i` is row-major over `variables[i]`, from `offsets[i]`.

    Instances may share a table. Where a variable is repeated, only the diagonal counts.
    """

    variables: Integers
    offsets: Integers


@dataclass(frozen=True)
class Schedule:
    """`cost` counts the entries of all cliques; the largest has `width + 1` variables."""

    program: Integers
    state_size: int
    scratch_size: int
    cost: float
    width: int


@dataclass(frozen=True)
class TooCostly:
    """Where the search stopped, just past the limit. The whole order would cost more."""

    cost: float
    width: int


@dataclass(frozen=True)
class Order:
    """Step `i` removes `variables[i]`, whose neighbours are the next `degrees[i]` of the list."""

    variables: Integers
    degrees: Integers
    neighbours: Integers
    cost: float
    width: int
