"""A set of chains: their warm-up and their draws."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic, PplError
from ppl.progress import Pace, Progress
from ppl.runtime.chain import (
    DIVERGED,
    ENDING,
    FAILED,
    MOVED,
    REOPENED,
    REPORT_COLUMNS,
    SAMPLING,
)
from ppl.sampling import legs
from ppl.sampling.chain_memory import ChainMemory
from ppl.sampling.landmarks import in_minor_modes
from ppl.sampling.lengths import first_length
from ppl.sampling.settings import Settings
from ppl.sampling.spill import Spill
from ppl.sampling.target import Floats, Target
from ppl.sampling.turns import Saver, Turns

# Warm-up iterations, over all chains, before each of the two changes of coordinates.
_RETUNE_AFTER = (200, 320)
_SHORTEST_RETUNED_WARMUP = 40
# Vast warm-up draws are thinned before coordinates are chosen from them.
_MOST_POOLED_VALUES, _FEWEST_POOLED = 1 << 24, 32
# All warm-ups together may take this many times the gradients of the first.
_RESTART_BUDGET = 6
# Iterations of each chain that even an easy posterior takes.
_SHORTEST_WARMUP = 100


@dataclass
class Warmup:
    """How far the chains have come together. `budget` is for restarts, in gradients."""

    retunes: int = 0
    restarts: int = 0
    budget: int = 0


class Chains:
    """`positions` and `reports` are (chain, draw, ...), and filled as far as `drawn`.

    With a `spill`, that takes the place of `positions`.
    """

    def __init__(self, target: Target, settings: Settings, progress: Progress) -> None:
        self._target, self._settings, self._progress = target, settings, progress
        self.warmup, self._pace, self._planned = Warmup(), Pace(), 0
        self.spill: Spill | None = None
        self.saver: Saver | None = None
        self._window: tuple[Floats, int] | None = None
        self.members = [ChainMemory(target, settings, index) for index in range(settings.chains)]
        self.positions = np.empty((settings.chains, 0, len(self.members[0].row)))
        self.reports = np.empty((settings.chains, 0, REPORT_COLUMNS))
        self._turns = Turns(self.members, settings.threads, target.is_shared, self._report)
        self._plan_retuning()

    def close(self) -> None:
        self._turns.close()

    @property
    def drawn(self) -> int:
        return self.spill.drawn if self.spill else min(m.state.drawn for m in self.members)

    @property
    def rows(self) -> Floats:
        """Those that are stored."""
        return self.spill.rows if self.spill else self.positions[:, : self.drawn]

    @property
    def steps(self) -> float:
        """About how many gradients an iteration takes, once warm-up is over."""
        chains = [member.state for member in self.members]
        usual = [chain.window_steps / max(chain.window_done, 1) for chain in chains]
        pairs = zip(chains, usual, strict=True)
        return float(
            np.mean([0.2 * n + c.rotation_steps if c.rotation_steps else n for c, n in pairs])
        )

    def contents(self) -> Iterator[NDArray[Any]]:
        """All that a copy needs. It is filled array by array, like `ChainMemory.contents`."""
        yield from self._target.tuning()
        for member, rows, reports in zip(self.members, self.positions, self.reports, strict=True):
            yield from member.contents()
            yield rows[: member.state.drawn]
            yield reports[: member.state.drawn]
        yield from self.spill.state() if self.spill else ()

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

    def _plan_retuning(self) -> None:
        """Makes the chains halt in the earlier part of warm-up, if the target learns from it."""
        settings = self._settings
        too_short = settings.warmup is not None and settings.warmup < _SHORTEST_RETUNED_WARMUP
        tunable = self._target.tunable and self._target.dimension
        if not tunable or too_short or settings.method == "metropolis":
            return
        patience = 2 if self._target.sweeps else 1
        for chain in (member.state for member in self.members):
            if self.warmup.retunes < len(_RETUNE_AFTER):
                age = patience * _RETUNE_AFTER[self.warmup.retunes] // min(settings.chains, 4)
                chain.halt_age = max(age, chain.age + 1)
            else:
                chain.halt_age, chain.minimum_age = 0, chain.age + 1

    def warm_up(self) -> None:
        while self.members[0].state.halt_age:
            self._run()
            self._retune()
            self.warmup.retunes += 1
            self._plan_retuning()
        self._leave_minor_modes()
        self._agree_on_rotation()

    def _leave_minor_modes(self) -> None:
        """Chains start afresh, not at the best chain, so that agreement still means something."""
        settings, warmup = self._settings, self.warmup
        self._run()
        while not self._target.sweeps and settings.warmup != 0:
            spent = sum(member.state.gradients for member in self.members)
            warmup.budget = warmup.budget or _RESTART_BUDGET * spent
            lost = in_minor_modes(self.members)
            if not lost or spent > warmup.budget:
                break
            for place in lost:
                fresh = ChainMemory(self._target, settings, settings.chains + warmup.restarts)
                fresh.state.gradients = self.members[place].state.gradients
                self.members[place] = fresh
                warmup.restarts += 1
            self._run()

    def _agree_on_rotation(self) -> None:
        """Where most chains find the posterior far from normal, the others have missed a tail."""
        chains = [member.state for member in self.members]
        if 2 * sum(chain.rotation_steps > 0 for chain in chains) <= len(chains):
            for chain in chains:
                chain.rotation_steps = 0

    def reserve(self, count: int) -> None:
        kept = max(member.state.drawn for member in self.members)
        self.positions = _room(self.positions, 0 if self.spill else count, kept)
        self.reports = _room(self.reports, count, kept)

    def draw(self, count: int, divergence_limit: int | None) -> None:
        """Finishes warm-up and goes on to `count` draws, or to more divergences than the limit."""
        self.reserve(count)
        self._planned, limit = count, count if divergence_limit is None else divergence_limit
        if (spill := self.spill) is None:
            self._draw_into(self.positions, 0, count, limit)
            return
        while (start := spill.drawn) < count:
            end = min(start + spill.block.shape[1], count)
            self._draw_into(spill.block, start, end, limit)
            if divergence_limit is not None and self.divergences > limit:
                return
            # On a thread, so that Ctrl-C cannot leave half a block recorded.
            self._turns.pool.submit(spill.take, end - start).result()
            self._report()

    def _draw_into(self, rows: Floats, start: int, end: int, divergence_limit: int) -> None:
        self._window = rows, start
        for member, own, reports in zip(self.members, rows, self.reports, strict=True):
            member.point_at("positions", own)
            member.point_at("reports", reports)
            member.state.positions -= start * own.strides[0]
            member.state.wanted, member.state.divergence_limit = end, divergence_limit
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
        step = math.ceil(pooled / max(_MOST_POOLED_VALUES // points.shape[1], _FEWEST_POOLED)) or 1
        slopes = np.concatenate(gradients)[::step].copy()
        del positions, gradients
        moved = self._target.retune(points[:pooled:step].copy(), slopes, points)

        draw, other = 0, pooled
        for member, recent, landmarks, position in carried:
            member.rows("past_positions")[recent] = moved[draw : draw + len(recent)]
            landmarks[:] = moved[other : other + len(landmarks)]
            position[:] = moved[other + len(landmarks)]
            draw, other = draw + len(recent), other + len(landmarks) + 1
            member.state.phase = MOVED

    def _run(self) -> None:
        """Until no chain has work left."""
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
        waiting, saver = deque(self.members), self.saver
        while waiting:
            if saver and saver.is_due:
                saver.save()
            if self._settings.elsewhere:
                self._run_elsewhere(self._settings.elsewhere, waiting)
            else:
                self._turns.run(waiting, saver)

    def _run_elsewhere(
        self, run: Callable[[list[legs.Leg]], Iterable[legs.Leg]], waiting: deque[ChainMemory]
    ) -> None:
        rows, start = self._window or (self.positions, 0)
        turns = [
            (member, own[max(member.state.drawn - start, 0) :], reports[member.state.drawn :])
            for member, own, reports in zip(self.members, rows, self.reports, strict=True)
            if member in waiting
        ]
        sent = [legs.setting_out(self._target, *turn) for turn in turns]
        for turn, leg in zip(turns, run(sent), strict=True):
            legs.arrive(leg, *turn)
            if not leg.has_work_left:
                waiting.remove(turn[0])
            self._report()

    def _report(self) -> None:
        chains = [member.state for member in self.members]
        if all(chain.phase == SAMPLING for chain in chains):
            detail = f"{self.divergences} divergences" if self.divergences else ""
            done, total = sum(chain.drawn for chain in chains), self._planned * len(chains)
            self._progress.update("sampling", done * self.thinning, total * self.thinning, detail)
            return
        done, fixed = sum(chain.iterations for chain in chains), chains[0].fixed_warmup
        ahead = max((_SHORTEST_WARMUP if fixed < 0 else fixed) * len(chains) - done, 0)
        ahead += first_length(self._target, self._settings, self.steps, True).iterations * len(
            chains
        )
        left = self._pace.left(done, done + ahead)
        planned = fixed * len(chains) if fixed > 0 else None
        self._progress.update("warm-up", done, planned, left and f"at least {left} to the end")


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
