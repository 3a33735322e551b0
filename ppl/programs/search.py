"""Listing a program's executions, until none is left or those that are cannot matter."""

import math

import numpy as np

from ppl.machine.executable import Executable
from ppl.machine.memory import Machine, interruptibly
from ppl.programs.executions import Executions, log_total
from ppl.progress import Progress
from ppl.results.posterior import Finding
from ppl.runtime import machine_layout as at

# Steps of the machine: for a search that the planner tries, and for one that was asked for.
TRIAL_STEPS, MOST_STEPS = 20_000_000, 400_000_000
# A finite program this small is listed to its end, however unlikely the last executions are.
_LEAST_STEPS = 200_000
_SETTLED, _TRUSTED = 1e-12, 0.01


def share_left(machine: Machine) -> float:
    """The most that the executions which were not finished can add, as a share of the total."""
    reals = machine.reals
    left = np.logaddexp(log_total(machine.waiting()), reals[at.DROPPED]) + reals[at.GAIN]
    return 0.0 if left == -np.inf else math.exp(left - np.logaddexp(left, reals[at.FOUND]))


def _is_unfinished(machine: Machine) -> bool:
    return bool(machine.words[at.QUEUED] or machine.reals[at.DROPPED] > -np.inf)


def search(
    executable: Executable, width: int | None, steps: int, progress: Progress, *, is_strict: bool
) -> Executions:
    """With a `width` it is a beam. The bound `is_strict` if no evidence can raise a weight."""

    def run(machine: Machine) -> None:
        words = machine.words
        machine.call("begin")
        while words[at.QUEUED] and words[at.STEPS] < steps and not machine.call("is_crowded"):
            if words[at.STEPS] >= _LEAST_STEPS and share_left(machine) < _SETTLED:
                return
            if width:
                machine.call("beam", width, 1)
            else:
                machine.call("best_first", min(max(words[at.STEPS] // 2, _LEAST_STEPS), steps // 8))

    machine = Machine(executable)
    interruptibly(
        [machine], run, lambda: progress.update("searching", machine.words[at.STEPS], None)
    )
    found, log_evidence = machine.results(), float(machine.reals[at.FOUND])
    shares, left = np.exp(found.log_weights - log_evidence), share_left(machine)
    executions = Executions(
        executable.outputs, shares, found.values, found.lists, log_evidence, True
    )
    executions.facts = {"executions": len(shares), "mass_left": left}
    if _is_unfinished(machine):
        executions.findings.append(_shortfall(len(shares), left, width, is_strict))
    return executions


def _shortfall(count: int, left: float, width: int | None, is_strict: bool) -> Finding:
    amount = f"{left:.1%}" if left >= 0.001 else f"{max(left, 1e-300):.1g}"
    message = (
        f"The search listed {count:,} executions. The others hold at most {amount} of the posterior"
    )
    message += (
        "." if is_strict else ", unless the evidence favours them more than any that was listed."
    )
    advice = (
        "Widen the beam, or leave out `--beam`." if width else "Leave out `--method` to sample."
    )
    return Finding(message, advice if left > _TRUSTED else None, left > _TRUSTED)
