"""Lays out one chain's memory and sets its initial state."""

import ctypes
import hashlib
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic, PplError
from ppl.runtime.chain import BLOCK, FIELDS, LANDMARKS, MAX_DEPTH, POINTS, Chain, Doubles, padded
from ppl.sampling.settings import METHODS, METRICS, Settings
from ppl.sampling.target import Floats, Sweeps, Target

MAX_DENSE_DIMENSION = 1000
_AUTO_DENSE_DIMENSION = 256
_AUTO_LOW_RANK_DIMENSION = 10_000
_MAX_LOW_RANK = 64
_TARGET_ACCEPT = {"nuts": 0.8, "hmc": 0.8, "mala": 0.6, "metropolis": 0.3}
# These fields hold addresses, which mean nothing in another process.
_LOCAL_FIELDS = ("model", "start_function", "sweep_function")
_PORTABLE = [
    place
    for place, (name, kind) in enumerate(FIELDS.items())
    if kind is not Doubles and name not in _LOCAL_FIELDS
]


class ChainMemory:
    """One allocation that starts and ends on a cache line, so that chains never share one."""

    def __init__(self, target: Target, settings: Settings, index: int) -> None:
        dimension, width = target.dimension, padded(max(target.dimension, 1))
        max_rank = _max_rank(dimension, settings.metric)
        capacity = _history_length(dimension, max_rank)
        self._spans: dict[str, slice] = {}
        end = padded(ctypes.sizeof(Chain) // 8)
        sizes = _sizes(dimension, width, max_rank, capacity)
        if target.sweeps:
            sizes |= _sweep_sizes(target.sweeps, width, capacity)
        for name, size in sizes.items():
            self._spans[name] = slice(end, end + size)
            end += padded(size)
        memory = np.zeros(end + 2 * BLOCK)
        self._memory = memory[-memory.ctypes.data // 8 % BLOCK :]

        self.state = chain = Chain.from_buffer(self._memory.data)
        self.address = ctypes.addressof(chain)
        for name, span in self._spans.items():
            setattr(chain, name, self.address + 8 * span.start)
        self._attach_workspaces(target)
        chain.gradient_cost, chain.thinning = target.gradient_cost, 1
        chain.model, chain.dimension, chain.width = target.address, dimension, width
        chain.method, chain.metric = METHODS.index(settings.method), METRICS.index(settings.metric)
        chain.proposals = _proposals(settings.method, dimension)
        chain.target_accept = settings.target_accept or _TARGET_ACCEPT[settings.method]
        chain.fixed_warmup = -1 if settings.warmup is None else settings.warmup
        chain.max_rank, chain.capacity = max_rank, capacity
        chain.step_size, chain.duration, chain.best_log_density = 0.25, 1.5, -math.inf
        words = _random_words("chain", settings.seed, index)
        chain.random_0, chain.random_1, chain.random_2, chain.random_3 = words
        # Pairs of chains start opposite each other, which finds a second mode more often.
        chain.start_seed = _random_words("start", settings.seed, index // 2)[0]
        chain.start_sign = -1.0 if index % 2 else 1.0

    def _attach_workspaces(self, target: Target) -> None:
        chain, sweeps = self.state, target.sweeps
        if sweeps is None:
            self._workspace = target.new_workspace()
            chain.fit_positions, chain.fit_gradients = chain.past_positions, chain.past_gradients
        else:
            self._workspace = target.new_workspace(self.values("state"))
            self._sweep_workspace = sweeps.new_workspace(self.values("state"))
            self.point_at("sweep_workspace", self._sweep_workspace)
            chain.start_function, chain.sweep_function = sweeps.start_address, sweeps.sweep_address
            chain.state_size, chain.recorded = sweeps.size, sweeps.recorded
        self.point_at("workspace", self._workspace)

    def contents(self) -> Iterator[NDArray[Any]]:
        """All that the chain's future depends on, free of addresses. It must not be running.

        Filling each array, as it comes, from those of a like chain makes this one its copy.
        """
        words = self._memory.view(np.int64)
        yield (fields := words[_PORTABLE])
        words[_PORTABLE] = fields
        yield from (self.values(name) for name in self._spans if name != "fit_scratch")

    def go_to(self, other: "ChainMemory") -> None:
        self.position[:] = other.position
        if self.state.sweep_function:
            self.values("state")[:] = other.values("state")

    def point_at(self, field: str, array: Floats) -> None:
        """The caller keeps `array` alive."""
        setattr(self.state, field, array.ctypes.data)

    def values(self, field: str) -> Floats:
        return self._memory[self._spans[field]]

    def rows(self, field: str) -> Floats:
        """A view of an array of padded vectors, without the padding."""
        return self.values(field).reshape(-1, self.state.width)[:, : self.state.dimension]

    @property
    def position(self) -> Floats:
        return self.rows("points")[3 * self.state.current, :]

    @property
    def row(self) -> Floats:
        """A copy of where the chain is, as a draw would record it."""
        if not self.state.recorded:
            return self.position.copy()
        return np.concatenate([self.position, self.values("state")[: self.state.recorded]])

    @property
    def landmarks(self) -> Floats:
        return self.rows("landmarks")[: self.state.landmark_count]


def _random_words(purpose: str, seed: int, index: int) -> tuple[int, ...]:
    return struct.unpack("<4q", hashlib.sha256(f"{purpose} {seed} {index}".encode()).digest())


def _proposals(method: str, dimension: int) -> int:
    """A single step moves so little that keeping every one would only fill memory."""
    if method == "metropolis":
        return min(4 + 2 * dimension, 1000)
    return math.ceil(2 * dimension ** (1 / 3)) if method == "mala" else 1


def _max_rank(dimension: int, metric: str) -> int:
    if metric == "dense" and dimension > MAX_DENSE_DIMENSION:
        message = (
            f"a dense metric is limited to {MAX_DENSE_DIMENSION:,} unknowns, "
            f"and this model has {dimension:,}"
        )
        raise PplError(Diagnostic("E0651", message, hint="use the `low-rank` or `auto` metric"))
    if metric == "diagonal" or (metric == "auto" and dimension > _AUTO_LOW_RANK_DIMENSION):
        return 0
    return dimension if metric == "dense" or dimension <= _AUTO_DENSE_DIMENSION else _MAX_LOW_RANK


def _history_length(dimension: int, max_rank: int) -> int:
    """How many warm-up draws a chain keeps: enough for its metric, and fewer if they are huge."""
    return max(min(256, (1 << 23) // max(dimension, 1)), 24, 3 * max_rank // 2)


def _sweep_sizes(sweeps: Sweeps, width: int, capacity: int) -> dict[str, int]:
    return {
        "sweep_input": width + 2 * BLOCK,
        "state": sweeps.size + BLOCK,
        "spare_state": sweeps.size + BLOCK,
        "fit_positions": capacity * width,
        "fit_gradients": capacity * width,
    }


def _sizes(dimension: int, width: int, rank: int, capacity: int) -> dict[str, int]:
    """In doubles. What a leapfrog step touches comes first."""
    side = padded(rank)
    subspace = rank * (2 * padded(capacity + rank) + 2 * side) + 2 * side + capacity
    return {
        "ziggurat": 257,
        "log_densities": POINTS + 1,
        "points": 3 * (POINTS + 1) * width,
        "momenta": (2 * MAX_DEPTH + 1) * width,
        "momentum_sums": MAX_DEPTH * width,
        "trial_momentum": width,
        "spare": width,
        "scales": width,
        "stretches": rank,
        "loadings": 2 * rank,
        "matrix": dimension * width if rank == dimension else 0,
        "directions": rank * width,
        "origin": width,
        "centre": width,
        "old_scales": width,
        "landmark_masses": LANDMARKS,
        "landmarks": LANDMARKS * width,
        "past_positions": capacity * width,
        "past_gradients": capacity * width,
        "fit_scratch": (2 * capacity + rank + 2) * width + subspace,
    }
