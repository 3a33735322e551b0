"""What a method of inference is given, and what it gives back. See docs/extending.md."""

from __future__ import annotations

import ctypes
import itertools
import math
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppl.diagnostics import PplError
from ppl.inference import symmetry
from ppl.progress import Progress
from ppl.recursion import deep_recursion
from ppl.results.posterior import Finding
from ppl.sampling.target import Floats
from ppl.transform.constrain import is_unbounded

if TYPE_CHECKING:
    from ppl.inference.density import Density

KINDS = ("chains", "approximation", "mode")
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)
_STARTS_TRIED = 100
_NANOSECONDS_WORTH_THREADS = 2e6


class Block(NamedTuple):
    """The coordinates of one `~` statement. If `bounded`, they are logs, logits or the like."""

    name: str
    coordinates: slice
    shape: tuple[int, ...]
    bounded: bool


class LogDensity:
    """A log density on native code, over `dimension` unconstrained coordinates.

    Any number of threads may evaluate it at once. `function` and `address` are the C function
    `signature`, and are valid for as long as this object lives.
    """

    signature = "double (void *workspace, const double *x, double *gradient)"

    def __init__(self, density: Density, threads: int = 1) -> None:
        self._density, self._threads, self._local = density, threads, threading.local()
        self.dimension, self.address = density.dimension, density.address
        self.function = _PROTOTYPE(self.address)
        # Rough nanoseconds for one evaluation: from sizes, so it is the same in every run.
        self.cost = density.gradient_cost
        draws, shapes = [b.draw for b in density.space.blocks], density.kernel.argument_shapes
        ranges = itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes))])
        self.blocks = tuple(
            Block(draw.variable.name, slice(*at), shape, not is_unbounded(draw.law.support))
            for draw, at, shape in zip(draws, ranges, shapes, strict=True)
        )

    def new_workspace(self) -> Floats:
        """Scratch memory for `function`, which one thread at a time may use."""
        return self._density.new_workspace()

    @property
    def _workspace(self) -> Floats:
        if not hasattr(self._local, "workspace"):
            self._local.workspace = self.new_workspace()
        workspace: Floats = self._local.workspace
        return workspace

    def __call__(self, x: ArrayLike) -> tuple[float, Floats]:
        """The log density and its gradient. It is minus infinity where the model rules `x` out,
        and NaN where the arithmetic broke down."""
        x = np.asarray(x, np.float64)
        if x.ndim != 1:
            raise ValueError(f"expected {self.dimension} coordinates, but the shape is {x.shape}")
        return self._density.kernel.run(x, self._workspace)

    def each(self, points: ArrayLike) -> tuple[Floats, Floats]:
        """The same for each row of (point, coordinate), on the run's threads."""
        rows = np.ascontiguousarray(points, np.float64)
        if rows.shape[1:] != (self.dimension,):
            raise ValueError(f"expected rows of {self.dimension}, but the shape is {rows.shape}")
        values, gradients = np.empty(len(rows)), np.empty_like(rows)
        source, target, width = rows.ctypes.data, gradients.ctypes.data, 8 * self.dimension
        is_long = self.cost * len(rows) > _NANOSECONDS_WORTH_THREADS
        count = min(self._threads, len(rows)) if is_long else 1
        spare = vars(self._local).setdefault("spare", [])
        spare += [self.new_workspace() for _ in range(count - 1 - len(spare))]

        def work(first: int, workspace: Floats) -> None:
            at = workspace.ctypes.data
            for k in range(first, len(rows), count):
                values[k] = self.function(at, source + k * width, target + k * width)

        if count == 1:
            work(0, self._workspace)
        else:
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(work, range(count), [self._workspace, *spare]))
        return values, gradients

    def start(self, random: np.random.Generator) -> Floats:
        """A random point with a finite density and gradient. If it finds none, it raises a
        PplError that names the statement at fault."""
        for attempt in range(_STARTS_TRIED):
            x = random.uniform(-2, 2, self.dimension) * (1, 0.1, 1, 5)[attempt % 4]
            value, gradient = self(x)
            if math.isfinite(value) and np.isfinite(gradient).all():
                return x
        raise PplError(self._density.explain_failure(random.uniform(-2, 2, self.dimension)))

    @deep_recursion()
    def constrain(self, x: ArrayLike) -> dict[str, Floats]:
        """The unknowns at these coordinates, behind any leading axes of `x`."""
        values = self._density.values(np.asarray(x, np.float64))
        return {v.name: value for v, value in zip(self._density.sampled, values, strict=True)}

    @deep_recursion()
    def labels_can_switch(self, x: Floats) -> bool:
        """Whether the density stays the same at `x` if components trade their labels."""
        density, problem = self._density, self._density.problem
        points = dict(zip(density.variables, density.values(x[None]), strict=True))
        dimensions = symmetry.candidates(problem, density.variables)
        joint = density.plan.joint
        return bool(dimensions and symmetry.interchangeable(problem, joint, points, dimensions))


@dataclass(frozen=True)
class Request:
    """The user's options. `draws` and `warmup` are for each chain, and None if not given."""

    chains: int
    draws: int | None
    warmup: int | None
    random: np.random.Generator
    threads: int
    progress: Progress


@dataclass(frozen=True)
class Draws:
    """`positions` is (chain, draw, coordinate), and each of `statistics` is (chain, draw)."""

    positions: ArrayLike
    findings: Sequence[Finding] = ()
    log_evidence: float | None = None
    statistics: Mapping[str, NDArray[Any]] = field(default_factory=dict)


class Outcome(NamedTuple):
    """What an engine gave back, once it has been checked."""

    rows: Floats
    findings: list[Finding]
    statistics: dict[str, NDArray[Any]]
    log_evidence: float | None


@runtime_checkable
class Engine(Protocol):
    """A method for the continuous unknowns. `kind` is one of `KINDS`:

    - "chains": its draws converge to the posterior, and pplc checks whether they have.
    - "approximation": the results are labelled as approximate.
    - "mode": it gets the density as written, with no Jacobians, and gives back one point.
    """

    name: str
    kind: str

    def run(self, density: LogDensity, request: Request) -> Draws: ...
