"""Markov chain Monte Carlo: runs chains until their draws can be trusted, or says why not."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library
from ppl.progress import Progress
from ppl.results.posterior import Finding
from ppl.results.statistics import Statistics
from ppl.runtime import chain as layout
from ppl.sampling import convergence
from ppl.sampling.chains import Chains
from ppl.sampling.convergence import Assessment, Length
from ppl.sampling.findings import Evidence, judge
from ppl.sampling.landmarks import abandoned_mode, outlying, weighty_landmarks
from ppl.sampling.settings import Settings
from ppl.sampling.target import Floats, Target

# The acceptance rates aimed at after divergences, one after the other.
_RETRIES = (0.95, 0.99)


@dataclass(frozen=True)
class Run:
    """`positions` is (chain, draw, column): the target's present coordinates, then its record.

    One iteration in `thinning` was kept. Without coordinates, `lp` is the only sampler statistic.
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
    values: Floats | None = None
    statistics: Statistics | None = None


def sample(target: Target, settings: Settings, progress: Progress) -> Run:
    """After Ctrl-C it returns the draws that every chain has, which may be none."""
    load_library("sampler")
    load_library("statistics")
    # Chains that run off give infinities, which the findings report in their own words.
    with np.errstate(all="ignore"):
        return _Sampling(target, settings, progress).run()


class _Sampling:
    def __init__(self, target: Target, settings: Settings, progress: Progress) -> None:
        self._target, self._settings, self._progress = target, settings, progress
        self._started = self._finished = time.perf_counter()
        self._chains = Chains(target, settings, progress)
        self._retried_after = self._restarts = 0
        self._asked_about_labels = False
        self._labels: Finding | None = None

    def run(self) -> Run:
        chains, interrupted, own = self._chains, False, None
        try:
            chains.reserve(self._settings.draws or 0)
            chains.settle_coordinates()
            self._restarts = chains.leave_minor_modes()
            chains.agree_on_rotation()
            findings = self._findings(assessment := self._draw_enough())
            own = None if self._labels else assessment
        except KeyboardInterrupt:
            self._finished, interrupted = time.perf_counter(), True
        finally:
            chains.close()
        if interrupted:
            when = f"after {chains.drawn:,} draws a chain" if chains.drawn else "before any draws"
            message = f"The run was interrupted {when}, and its convergence was not checked."
            findings = [Finding(message, fatal=True)]
        statistics = _sampler_statistics(chains.reports[:, : chains.drawn])
        return Run(
            positions=chains.positions[:, : chains.drawn],
            sampler_statistics=statistics if self._target.dimension else {"lp": statistics["lp"]},
            findings=tuple(findings),
            interrupted=interrupted,
            seconds=self._finished - self._started,
            metric=self._describe_metric(),
            gradients=sum(member.state.gradients for member in chains.members),
            thinning=chains.thinning,
            values=own.values if own else None,
            statistics=own.statistics if own else None,
        )

    def _draw_enough(self) -> Assessment:
        chains, settings, target = self._chains, self._settings, self._target
        first = (
            Length(settings.draws)
            if settings.draws
            else convergence.first_length(target, settings.chains)
        )
        length = first
        while True:
            retry = self._next_retry()
            limit = convergence.most_divergences(settings.chains * length.iterations)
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
                self._retried_after += chains.divergences
                chains.reopen_warmup(retry)
                length = first
                continue
            saturated = np.mean(chains.reports[..., layout.ENDING] == layout.TOO_DEEP) > 0.5
            longer = convergence.next_length(target, assessment, length, bool(saturated))
            if settings.draws or longer is None:
                return assessment
            length = longer

    def _assess(self) -> Assessment:
        chains, relabelled = self._chains, self._labels is not None
        lp = chains.reports[..., layout.LOG_DENSITY] if self._target.sweeps or relabelled else None
        return convergence.assess(
            self._target,
            chains.positions,
            self._settings.threads,
            lp,
            thinned=chains.thinning > 1 and chains.drawn < convergence.FIRST_DRAWS,
            relabelled=relabelled,
        )

    def _ignore_labels(self) -> bool:
        """Whether the target's unknowns have just changed."""
        if self._asked_about_labels:
            return False
        self._asked_about_labels = True
        self._labels = self._target.ignore_labels(self._chains.positions)
        return self._labels is not None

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
        return abandoned_mode(self._target, landmarks, self._chains.positions)

    def _findings(self, assessment: Assessment) -> list[Finding]:
        chains = self._chains
        mode = self._abandoned_mode(assessment)
        if mode is not None and self._ignore_labels():
            return self._findings(self._assess())
        evidence = Evidence(
            self._target,
            self._settings.method,
            chains.positions,
            chains.reports,
            assessment,
            mode,
            chains.thinning,
            length_was_given=self._settings.draws is not None,
        )
        findings = judge(evidence)
        if self._labels:
            findings.append(self._labels)
        if self._restarts:
            times = "once" if self._restarts == 1 else f"{self._restarts} times"
            message = (
                f"The posterior has minor modes: a chain settled in one {times}, and started again."
            )
            findings.append(Finding(message, "More chains search more widely for a better mode."))
        if self._retried_after:
            message = (
                f"After {self._retried_after:,} divergences the run started again with smaller "
                f"steps (acceptance rate {chains.target_accept:g}); only the new draws are kept."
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
