"""A set of chains on threads: their warm-up and their draws."""

import math
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from ppl.diagnostics import Diagnostic, PplError
from ppl.native import crew
from ppl.native.library import load_library
from ppl.progress import Progress
from ppl.runtime.chain import (
    DIVERGED,
    ENDING,
    FAILED,
    MOVED,
    REOPENED,
    REPORT_COLUMNS,
    RUN,
    SAMPLING,
    STOP,
    YIELD,
)
from ppl.sampling.chain_memory import ChainMemory
from ppl.sampling.landmarks import in_minor_modes
from ppl.sampling.settings import Settings
from ppl.sampling.target import Floats, Target

_POLL_SECONDS = 0.2
# Warm-up iterations, over all chains, before each of the two changes of coordinates.
_RETUNE_AFTER = (200, 320)
_SHORTEST_RETUNED_WARMUP = 40
# All warm-ups together may take this many times the gradients of the first.
_RESTART_BUDGET = 6


class Chains:
    """`positions` and `reports` are (chain, draw, ...), and filled as far as `drawn`."""

    def __init__(self, target: Target, settings: Settings, progress: Progress) -> None:
        self._target, self._settings, self._progress = target, settings, progress
        self._kernel = load_library("sampler").function("run")
        self.members = [ChainMemory(target, settings, index) for index in range(settings.chains)]
        self.positions = np.empty((settings.chains, 0, len(self.members[0].row)))
        self.reports = np.empty((settings.chains, 0, REPORT_COLUMNS))
        self._threads = min(settings.threads, settings.chains)
        if target.is_shared:
            self._threads = settings.threads
        self._pool, self._lock = ThreadPoolExecutor(self._threads), threading.Lock()
        self._stopped, self._busy = False, np.zeros(1, np.int64)

    def close(self) -> None:
        """Abandons the transitions under way, and waits for the threads."""
        with self._lock:
            self._stopped, self._busy[0] = True, 0
            self._signal(STOP)
        self._pool.shutdown(cancel_futures=True)

    @property
    def drawn(self) -> int:
        return min(member.state.drawn for member in self.members)

    @property
    def divergences(self) -> int:
        return sum(member.state.divergences for member in self.members)

    @property
    def target_accept(self) -> float:
        return self.members[0].state.target_accept

    @property
    def thinning(self) -> int:
        """Iterations to one draw."""
        return self.members[0].state.thinning

    def thin(self, thinning: int) -> None:
        """Goes on at this many iterations to a draw, and drops the draws so far that do not fit."""
        stride = max(thinning // self.thinning, 1)
        for member, rows, reports in zip(self.members, self.positions, self.reports, strict=True):
            chain = member.state
            kept = chain.drawn // stride
            diverged = reports[: kept * stride, ENDING].reshape(kept, stride) == DIVERGED
            for array in (rows, reports) if stride > 1 else ():
                array[:kept] = array[stride - 1 : chain.drawn : stride]
            reports[:kept][diverged.any(axis=1), ENDING] = DIVERGED
            chain.thinning, chain.drawn = thinning, kept
            chain.divergences = int(diverged.any(axis=1).sum())

    def settle_coordinates(self) -> None:
        """Runs the earlier part of warm-up, if the target wants to learn from it."""
        settings = self._settings
        too_short = settings.warmup is not None and settings.warmup < _SHORTEST_RETUNED_WARMUP
        tunable = self._target.tunable and self._target.dimension
        if not tunable or too_short or settings.method == "metropolis":
            return
        patience = 2 if self._target.sweeps else 1
        for iterations in _RETUNE_AFTER:
            for member in self.members:
                chain = member.state
                chain.halt_age = max(
                    patience * iterations // min(settings.chains, 4), chain.age + 1
                )
            self._run()
            self._retune()
        for member in self.members:
            member.state.halt_age, member.state.minimum_age = 0, member.state.age + 1

    def leave_minor_modes(self) -> int:
        """Finishes warm-up, and gives the number of chains that started again on the way.

        They start afresh, not at the best chain, so that agreement still means something.
        """
        settings, restarts, budget = self._settings, 0, 0
        while not self._target.sweeps and settings.warmup != 0:
            self._run()
            spent = sum(member.state.gradients for member in self.members)
            budget = budget or _RESTART_BUDGET * spent
            lost = in_minor_modes(self.members)
            if not lost or spent > budget:
                break
            for place in lost:
                fresh = ChainMemory(self._target, settings, settings.chains + restarts)
                fresh.state.gradients = self.members[place].state.gradients
                self.members[place], restarts = fresh, restarts + 1
        return restarts

    def agree_on_rotation(self) -> None:
        """Where most chains find the posterior far from normal, the others have missed a tail."""
        chains = [member.state for member in self.members]
        if 2 * sum(chain.rotation_steps > 0 for chain in chains) <= len(chains):
            for chain in chains:
                chain.rotation_steps = 0

    def reserve(self, count: int) -> None:
        kept = self.drawn
        positions, reports = _room(self.positions, count, kept), _room(self.reports, count, kept)
        self.positions, self.reports = positions, reports

    def draw(self, count: int, divergence_limit: int | None) -> None:
        """Finishes warm-up and goes on to `count` draws, or to more divergences than the limit."""
        self.reserve(count)
        for index, member in enumerate(self.members):
            member.point_at("positions", self.positions[index])
            member.point_at("reports", self.reports[index])
            member.state.wanted = count
            member.state.divergence_limit = count if divergence_limit is None else divergence_limit
        self._run()

    def reopen_warmup(self, target_accept: float) -> None:
        """Discards the draws, and adapts further towards a smaller step."""
        for member in self.members:
            chain = member.state
            chain.step_size *= math.sqrt((1 - target_accept) / (1 - chain.target_accept))
            chain.target_accept, chain.phase = target_accept, REOPENED
            chain.drawn = chain.divergences = 0
            chain.fixed_warmup, chain.level = -1, min(max(chain.level, 7), 9)

    def _retune(self) -> None:
        positions, gradients, carried = [], [], []
        for member in self.members:
            chain = member.state
            recent = np.arange(chain.iterations - chain.recent, chain.iterations) % chain.capacity
            positions.append(member.rows("past_positions")[recent])
            gradients.append(member.rows("past_gradients")[recent])
            carried.append((member, recent, member.landmarks, member.position))
        others = [rows for _, _, landmarks, position in carried for rows in (landmarks, [position])]
        points = np.concatenate([*positions, *others])
        pooled = sum(map(len, positions))
        moved = self._target.retune(points[:pooled].copy(), np.concatenate(gradients), points)

        draw, other = 0, pooled
        for member, recent, landmarks, position in carried:
            member.rows("past_positions")[recent] = moved[draw : draw + len(recent)]
            landmarks[:] = moved[other : other + len(landmarks)]
            position[:] = moved[other + len(landmarks)]
            draw, other = draw + len(recent), other + len(landmarks) + 1
            member.state.phase = MOVED

    def _run(self) -> None:
        """Until no chain has work left. Chains take turns, so that they stay about level."""
        self._take_turns()
        failed = [member for member in self.members if member.state.phase == FAILED]
        if len(failed) == len(self.members):
            raise PplError(self._target.explain_failure(failed[0].row))
        if failed:
            lucky = next(member for member in self.members if member not in failed)
            for member in failed:
                member.go_to(lucky)
                member.state.phase = REOPENED
            self._run()

    def _take_turns(self) -> None:
        waiting = deque(self.members)
        self._busy[0] = self._threads
        workers = [self._pool.submit(self._work, waiting) for _ in range(self._threads)]
        while wait(workers, _POLL_SECONDS).not_done:
            self._report()
            if waiting:
                self._signal(YIELD)
        for worker in workers:
            worker.result()

    def _work(self, waiting: deque[ChainMemory]) -> None:
        """A thread that is left without a chain helps with those of the others."""
        while True:
            with self._lock:
                if self._stopped or not waiting:
                    self._busy -= 1
                    break
                member = waiting.popleft()
                member.state.signal = RUN
            if self._kernel(member.address):
                waiting.append(member)
        if self._target.is_shared:
            crew.assist(self._busy)

    def _signal(self, signal: int) -> None:
        for member in self.members:
            member.state.signal = signal

    def _report(self) -> None:
        chains = [member.state for member in self.members]
        if all(chain.phase == SAMPLING for chain in chains):
            detail = f"{self.divergences} divergences" if self.divergences else ""
            done, total = sum(c.drawn for c in chains), sum(c.wanted for c in chains)
            self._progress.update("sampling", done, total, detail)
        else:
            planned = chains[0].fixed_warmup * len(chains)
            done = sum(chain.iterations for chain in chains)
            self._progress.update("warm-up", done, planned if planned > 0 else None)


def _room(array: Floats, count: int, kept: int) -> Floats:
    if array.shape[1] == count:
        return array
    try:
        larger = np.empty((len(array), count, array.shape[2]))
    except MemoryError:
        message = f"{len(array)} chains of {count:,} draws do not fit in memory"
        raise PplError(Diagnostic("E0652", message, hint="ask for fewer draws")) from None
    larger[:, :kept] = array[:, :kept]
    return larger
