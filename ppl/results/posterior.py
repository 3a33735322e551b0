"""What inference hands to the summaries: plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ppl.results.policy import Decisions
from ppl.results.statistics import Statistics


@dataclass(frozen=True)
class Axis:
    """A dimension of a variable. A positional one has a `range` for its labels."""

    name: str
    labels: Sequence[str] | range


@dataclass(frozen=True)
class Exact:
    """Summaries known in closed form, in arrays of one shape.

    A moment that is infinite or does not exist is NaN, and so is a quantile that is not known.
    """

    mean: NDArray[np.float64]
    sd: NDArray[np.float64]
    q5: NDArray[np.float64]
    q50: NDArray[np.float64]
    q95: NDArray[np.float64]


@dataclass(frozen=True)
class Streamed:
    """Stands for draws that are not stored: `length` of each chain.

    `recompute` gives them, if they follow from what is stored. The summary saw `summarised` draws
    in all or, if it is `averaged`, the probabilities of each value at those draws.
    `undefined` marks, in a row, the elements that were not a number in some draw.
    """

    length: int
    recompute: Callable[[], NDArray[np.float64]] | None
    summarised: int = 0
    averaged: bool = False
    undefined: NDArray[np.bool_] | None = None


@dataclass(frozen=True)
class Variable:
    """`draws` is (chain, draw, *axes). Booleans are 0 and 1, and labels are their positions.

    An integer is its own value, wherever its `categories` start.
    `present` marks the elements that exist, if not all do (the imputed cells of a column).
    An `exact` variable depends on no unknown, so all its draws are equal. If it is also a
    `point`, they are equal only because the unknowns were held at their mode.
    A `summary`, shaped like the axes, is reported in place of the draws' own. `probabilities` is
    (*axes, category), with one entry for each of `categories`, or for false and true.
    `statistics` are those of the draws, if they are known already, for all elements in a row.
    A variable that is `streamed` has an empty axis of draws. The draws and the statistics of a
    `packed` one are only of the elements that exist, in a row.
    """

    name: str
    kind: Literal["real", "int", "bool", "label"]
    axes: tuple[Axis, ...]
    draws: NDArray[np.float64]
    categories: Sequence[str] | range | None = None
    present: NDArray[np.bool_] | None = None
    exact: bool = False
    point: bool = False
    summary: Exact | None = None
    probabilities: NDArray[np.float64] | None = None
    statistics: Statistics | None = None
    streamed: Streamed | None = None
    packed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.draws.shape[2:] if self.present is None else self.present.shape

    @property
    def sample_shape(self) -> tuple[int, int]:
        """The numbers of chains, and of draws in each, stored or not."""
        return len(self.draws), self.streamed.length if self.streamed else self.draws.shape[1]


@dataclass(frozen=True)
class PlanStep:
    variables: tuple[str, ...]
    method: str
    why: str


@dataclass(frozen=True)
class Finding:
    """One sentence about the run, and what to try. A `fatal` one fails the verdict."""

    message: str
    advice: str | None = None
    fatal: bool = False


class Sighting(Finding):
    """Of another mode. A later run that does not see it has not shown that it is absent."""


@dataclass(frozen=True)
class CheckResult:
    """A `check` statement, where it stands, and the value of each statistic in it.

    It is not `decided` if Monte Carlo error could turn it. `errors` are the statistics' own.
    """

    text: str
    place: str
    passed: bool
    statistics: dict[str, float]
    decided: bool = True
    errors: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Posterior:
    """`sampler_statistics` are (chain, draw) arrays under ArviZ's names, such as `diverging`.

    Where `keep` names variables, only these go into tables and files of draws.
    `inputs` are the files that it came from, which no output may overwrite.
    """

    variables: tuple[Variable, ...]
    plan: tuple[PlanStep, ...]
    findings: tuple[Finding, ...]
    checks: tuple[CheckResult, ...]
    sampler_statistics: dict[str, NDArray[np.generic]]
    seed: int
    seconds: dict[str, float]
    interrupted: bool = False
    log_evidence: float | None = None
    approximate: bool = False
    keep: tuple[str, ...] = ()
    decisions: Decisions | None = None
    stride: int = 1
    inputs: tuple[Path, ...] = ()

    @property
    def at_rows(self) -> slice:
        """The draws for which the run stored all unknowns: the last of each `stride`."""
        return slice(self.stride - 1, None, self.stride)
