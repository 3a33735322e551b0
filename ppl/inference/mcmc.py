"""Markov chain Monte Carlo: runs chains until their draws can be trusted, or says why not."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppl.inference import convergence
from ppl.inference.chains import Chains
from ppl.inference.convergence import Assessment
from ppl.inference.findings import Evidence, judge
from ppl.inference.landmarks import weighty_landmarks
from ppl.inference.settings import Settings
from ppl.inference.target import Floats, Target
from ppl.native.library import load_library
from ppl.progress import Progress
from ppl.results.posterior import Finding
from ppl.runtime import chain as layout

# The acceptance rates aimed at after divergences, one after the other.
_RETRIES = (0.95, 0.99)


@dataclass(frozen=True)
class Run:
    """`positions` is (chain, draw, coordinate), in the coordinates that the target has now.

    `seconds` leaves out loading the libraries and the last look at the draws.
    `gradients` counts every evaluation of the target, in warm-up and retries too.
    """

    positions: Floats
    sampler_statistics: dict[str, NDArray[np.generic]]
    findings: tuple[Finding, ...]
    interrupted: bool
    seconds: float
    metric: str
    gradients: int


def sample(target: Target, settings: Settings, progress: Progress) -> Run:
    """After Ctrl-C it returns the draws that every chain has, which may be none."""
    load_library("sampler")
    load_library("statistics")
    return _Sampling(target, settings, progress).run()


class _Sampling:
    def __init__(self, target: Target, settings: Settings, progress: Progress) -> None:
        self._target, self._settings, self._progress = target, settings, progress
        self._started = self._finished = time.perf_counter()
        self._chains = Chains(target, settings, progress)
        self._retried_after = 0

    def run(self) -> Run:
        chains, interrupted = self._chains, False
        try:
            chains.settle_coordinates()
            findings = self._findings(self._draw_enough())
        except KeyboardInterrupt:
            self._finished, interrupted = time.perf_counter(), True
        finally:
            chains.close()
        if interrupted:
            when = f"after {chains.drawn:,} draws a chain" if chains.drawn else "before any draws"
            message = f"The run was interrupted {when}, and its convergence was not checked."
            findings = [Finding(message, fatal=True)]
        return Run(
            positions=chains.positions[:, : chains.drawn],
            sampler_statistics=_sampler_statistics(chains.reports[:, : chains.drawn]),
            findings=tuple(findings),
            interrupted=interrupted,
            seconds=self._finished - self._started,
            metric=self._describe_metric(),
            gradients=sum(member.state.gradients for member in chains.members),
        )

    def _draw_enough(self) -> Assessment:
        chains, settings = self._chains, self._settings
        cap = settings.draws or convergence.draw_cap(settings.chains, self._target.dimension)
        count = first = settings.draws or min(convergence.FIRST_DRAWS, cap)
        while True:
            retry, limit = self._next_retry(), convergence.most_divergences(settings.chains * count)
            chains.draw(count, limit if retry else None)
            if not (retry and chains.divergences > limit):
                self._finished = time.perf_counter()
                self._progress.update("checking", 0, None)
                assessment = convergence.assess(self._target, chains.positions, settings.threads)
                energy = chains.reports[..., layout.ENERGY]
                limit = convergence.tolerable_divergences(assessment, energy)
            if retry and chains.divergences > limit:
                self._retried_after += chains.divergences
                chains.reopen_warmup(retry)
                count = first
                continue
            saturated = np.mean(chains.reports[..., layout.ENDING] == layout.TOO_DEEP) > 0.5
            more = convergence.more_draws(assessment, count, cap, bool(saturated))
            if more is None:
                return assessment
            count = more

    def _next_retry(self) -> float | None:
        if self._settings.method == "metropolis":
            return None
        return next((rate for rate in _RETRIES if rate > self._chains.target_accept), None)

    def _findings(self, assessment: Assessment) -> list[Finding]:
        chains = self._chains
        evidence = Evidence(
            self._target,
            self._settings.method,
            chains.positions,
            chains.reports,
            assessment,
            weighty_landmarks(chains.members),
            length_was_given=self._settings.draws is not None,
        )
        findings = judge(evidence)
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
