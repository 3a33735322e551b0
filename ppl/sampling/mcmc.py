"""Markov chain Monte Carlo: runs chains until their draws can be trusted, or says why not."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import PplError
from ppl.native.library import load_library
from ppl.progress import Progress, announce
from ppl.results.posterior import Finding
from ppl.results.statistics import Statistics
from ppl.runtime import chain as layout
from ppl.sampling import convergence, lengths
from ppl.sampling.chains import Chains, Warmup
from ppl.sampling.convergence import FIRST_DRAWS, Assessment
from ppl.sampling.findings import Evidence, judge
from ppl.sampling.landmarks import abandoned_mode, outlying, weighty_landmarks
from ppl.sampling.lengths import Length
from ppl.sampling.settings import Settings
from ppl.sampling.spill import Spill
from ppl.sampling.target import Floats, Recording, Target

if TYPE_CHECKING:
    from ppl.sampling.checkpoint import Checkpoint

# The acceptance rates aimed at after divergences, one after the other.
_RETRIES = (0.95, 0.99)


@dataclass(frozen=True)
class Run:
    """`positions` is (chain, draw, column): the target's present coordinates, then its record.

    One iteration in `thinning` is a draw, and one draw in `stride` is among the positions.
    Without coordinates, `lp` is the only sampler statistic.
    `seconds` leaves out loading the libraries and the last look at the draws.
    `gradients` counts every evaluation of the target, in warm-up and retries too.
    `values` and `statistics` are those of the target's own unknowns, if the run has them.
    """

    positions: Floats
    sampler_statistics: dict[str, NDArray[np.generic]]
    findings: tuple[Finding, ...]
    interrupted: bool
    seconds: float
    metric: str
    gradients: int
    thinning: int = 1
    stride: int = 1
    values: Floats | None = None
    statistics: Statistics | None = None


def sample(
    target: Target,
    settings: Settings,
    progress: Progress,
    new_recording: Callable[[int], Recording] | None = None,
    checkpoint: Checkpoint | None = None,
) -> Run:
    """After Ctrl-C it returns the draws that every chain has, which may be none.

    `new_recording` is for rows that do not fit in memory. It is given the most draws of a chain.
    """
    load_library("sampler")
    load_library("statistics")
    # Chains that run off give infinities, which the findings report in their own words.
    with np.errstate(all="ignore"):
        return _Sampling(target, settings, progress, new_recording, checkpoint).run()


@dataclass
class _Course:
    """What the run has decided so far. There are no lengths until warm-up is over."""

    first: Length | None = None
    length: Length | None = None
    retried_after: int = 0
    asked_about_labels: bool = False
    relabelled: bool = False


class _Sampling:
    def __init__(
        self,
        target: Target,
        settings: Settings,
        progress: Progress,
        new_recording: Callable[[int], Recording] | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._target, self._settings, self._progress = target, settings, progress
        self._new_recording, self._checkpoint = new_recording, checkpoint
        self._started = self._finished = time.perf_counter()
        self._chains, self._course = Chains(target, settings, progress), _Course()
        self._labels: Finding | None = None

    def run(self) -> Run:
        chains, course, interrupted, own = self._chains, self._course, False, None
        if self._checkpoint:
            self._resume(self._checkpoint)
        try:
            if not course.first:
                self._warm_up()
            assessment = self._draw_enough()
            self.save()
            findings = self._findings(assessment)
            own = None if self._labels else assessment
        except KeyboardInterrupt:
            self._finished, interrupted = time.perf_counter(), True
        finally:
            chains.close()
        if interrupted:
            when = f"after {chains.drawn:,} draws a chain" if chains.drawn else "before any draws"
            message = f"The run was interrupted {when}, and its convergence was not checked."
            advice = "The same command goes on from its checkpoint." if self._checkpoint else None
            findings = [Finding(message, advice, fatal=True)]
        statistics = _sampler_statistics(chains.reports[:, : chains.drawn])
        return Run(
            positions=chains.rows,
            sampler_statistics=statistics if self._target.dimension else {"lp": statistics["lp"]},
            findings=tuple(findings),
            interrupted=interrupted,
            seconds=self._finished - self._started,
            metric=self._describe_metric(),
            gradients=sum(member.state.gradients for member in chains.members),
            thinning=chains.thinning,
            stride=chains.spill.stride if chains.spill else 1,
            values=own.values if own and not chains.spill else None,
            statistics=own.statistics if own else None,
        )

    @property
    def is_due(self) -> bool:
        return bool(self._checkpoint and self._checkpoint.is_due)

    def save(self) -> None:
        if self._checkpoint:
            course = vars(self._course) | {"warmup": asdict(self._chains.warmup)}
            try:
                self._checkpoint.save(course, self._chains.contents())
            except PplError as error:
                # A full disk must not cost the run that the file was to protect.
                announce(f"The run goes on without saving: {error.diagnostics[0].message}.")
                self._checkpoint = None

    def _resume(self, checkpoint: Checkpoint) -> None:
        chains, course = self._chains, self._course
        chains.saver = self
        if checkpoint.course is None:
            # From now on the file holds the seed.
            self.save()
            return
        saved = dict(checkpoint.course)
        chains.warmup = Warmup(**saved.pop("warmup"))
        vars(course).update(saved)
        if course.first and course.length:
            course.first, course.length = Length(*course.first), Length(*course.length)
            self._make_room(course.first)
            chains.reserve(course.length.draws)
        checkpoint.restore(chains.contents())

    def _warm_up(self) -> None:
        chains, settings, target = self._chains, self._settings, self._target
        can_stream = self._new_recording is not None
        if not (can_stream and lengths.must_stream(target, settings)):
            chains.reserve(settings.draws or 0)
        chains.warm_up()
        self._start_drawing(lengths.first_length(target, settings, chains.steps, can_stream))

    def _start_drawing(self, first: Length) -> None:
        self._make_room(first)
        if spill := self._chains.spill:
            first = first._replace(draws=min(first.draws, spill.recording.capacity))
        self._course.first = self._course.length = first

    def _make_room(self, first: Length) -> None:
        target, settings, self._chains.spill = self._target, self._settings, None
        if first.streamed and self._new_recording:
            recording = self._new_recording(settings.draws or lengths.MAX_STREAMED_DRAWS)
            shape = settings.chains, lengths.row_cap(target, settings, 0.25), target.columns
            self._chains.spill = Spill(recording, shape, first.draws)

    def _draw_enough(self) -> Assessment:
        chains, settings, course = self._chains, self._settings, self._course
        while True:
            assert course.first
            assert course.length
            retry, length = self._next_retry(), course.length
            # A run that looks early is not held to fewer divergences than any other.
            span = length.iterations if settings.draws else max(length.iterations, FIRST_DRAWS)
            limit = convergence.most_divergences(settings.chains * span)
            chains.thin(length.thinning)
            chains.draw(length.draws, limit if retry else None)
            if not (retry and chains.divergences > limit):
                self._finished = time.perf_counter()
                self._progress.update("checking", 0, None)
                assessment = self._assess()
                if assessment.chains_disagree and self._ignore_labels():
                    assessment = self._assess()
                energy = chains.reports[..., layout.ENERGY]
                limit = convergence.tolerable_divergences(assessment, energy)
            if retry and chains.divergences > limit:
                course.retried_after += chains.divergences
                chains.reopen_warmup(retry)
                self._start_drawing(course.first)
                continue
            saturated = bool(np.mean(chains.reports[..., layout.ENDING] == layout.TOO_DEEP) > 0.5)
            spill = chains.spill
            cap = spill.recording.capacity if spill else lengths.row_cap(self._target, settings)
            longer = lengths.next_length(assessment, length, cap, saturated)
            if settings.draws or longer is None:
                return assessment
            course.length = longer
            del assessment

    def _assess(self) -> Assessment:
        chains, relabelled, rows = self._chains, self._course.relabelled, self._chains.rows
        if relabelled and not self._labels:
            self._labels = self._target.ignore_labels(rows)
        lp = chains.reports[..., layout.LOG_DENSITY] if self._target.sweeps or relabelled else None
        streamed = chains.spill.recording.statistics() if chains.spill and not relabelled else None
        is_sparse = chains.thinning > 1 or chains.spill is not None
        return convergence.assess(
            self._target,
            rows,
            self._settings.threads,
            lp,
            thinned=is_sparse and not streamed and len(rows) * rows.shape[1] < FIRST_DRAWS,
            relabelled=relabelled,
            streamed=streamed,
        )

    def _ignore_labels(self) -> bool:
        """Whether the target's unknowns have just changed."""
        course = self._course
        if course.asked_about_labels:
            return False
        self._labels = self._target.ignore_labels(self._chains.rows)
        course.asked_about_labels, course.relabelled = True, self._labels is not None
        return course.relabelled

    def _next_retry(self) -> float | None:
        if self._settings.method == "metropolis" or self._target.dimension == 0:
            return None
        return next((rate for rate in _RETRIES if rate > self._chains.target_accept), None)

    def _abandoned_mode(self, assessment: Assessment) -> Floats | None:
        landmarks = weighty_landmarks(self._chains.members)
        if not (assessment.converged and len(landmarks)):
            return None
        if self._labels:
            landmarks = landmarks[outlying(self._target.unknowns(landmarks), assessment.values)]
        return abandoned_mode(self._target, landmarks, self._chains.rows)

    def _findings(self, assessment: Assessment) -> list[Finding]:
        chains = self._chains
        mode = self._abandoned_mode(assessment)
        if mode is not None and self._ignore_labels():
            return self._findings(self._assess())
        evidence = Evidence(
            self._target,
            self._settings.method,
            chains.rows,
            chains.reports,
            assessment,
            mode,
            chains.thinning,
            length_was_given=self._settings.draws is not None,
            stride=chains.spill.stride if chains.spill else 1,
        )
        findings = judge(evidence)
        if self._labels:
            findings.append(self._labels)
        if restarts := chains.warmup.restarts:
            times = "once" if restarts == 1 else f"{restarts} times"
            message = (
                f"The posterior has minor modes: a chain settled in one {times}, and started again."
            )
            findings.append(Finding(message, "More chains search more widely for a better mode."))
        if self._course.retried_after:
            message = (
                f"After {self._course.retried_after:,} divergences the run started again with "
                f"smaller steps (acceptance rate {chains.target_accept:g}); only the new draws "
                "are kept."
            )
            findings.append(Finding(message))
        return findings

    def _describe_metric(self) -> str:
        """Chains choose for themselves; this is the middle one."""
        states = sorted((member.state for member in self._chains.members), key=lambda s: s.rank)
        chain = states[len(states) // 2]
        if chain.dimension == 0:
            return "no"
        if chain.rank == 0:
            return "diagonal"
        if 2 * chain.rank > chain.dimension:
            return "dense"
        return f"low-rank ({chain.rank} of {chain.dimension:,} directions)"


def _sampler_statistics(reports: Floats) -> dict[str, NDArray[np.generic]]:
    return {
        "lp": reports[..., layout.LOG_DENSITY],
        "energy": reports[..., layout.ENERGY],
        "diverging": reports[..., layout.ENDING] == layout.DIVERGED,
        "hit_wall": reports[..., layout.ENDING] == layout.HIT_WALL,
        "n_steps": reports[..., layout.STEPS].astype(np.int64),
        "tree_depth": reports[..., layout.DEPTH].astype(np.int64),
        "step_size": reports[..., layout.STEP_SIZE],
        "acceptance_rate": reports[..., layout.ACCEPTANCE],
    }
