"""The log probability of a model's examples, summed over each one's beam, and its gradient."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir.procedures import Parameter, Script
from ppl.machine.executable import Executable
from ppl.machine.memory import Machine
from ppl.machine.translation import Mode
from ppl.native import crew
from ppl.native.library import load_library
from ppl.runtime import machine_layout as at
from ppl.training.examples import Examples

Rows = NDArray[np.int64]
# As a row, this stands for the evidence outside the loop over the examples.
OUTSIDE = -1
MOST_CHOICES = 10_000
MOST_PARAMETERS = 200_000_000
# This many rows' results fit in a machine's memory, times the width of the beam.
_CHUNK = 4096
# A part of a batch must be worth this many of the machine's steps, and two more for each number to
# train, which it has to copy. A slice of Adam's work has at least this many numbers.
_LEAST_WORK, _MOST_PARTS, _ROWS_TO_JUDGE_BY = 2000, 8, 32


class Scores(NamedTuple):
    """For each row: the log probability that its beam found, the log weight that it left, and the
    word at which its results end."""

    found: Floats
    left: Floats
    ends: Floats


def machine_for(problem: Problem, script: Script, mode: Mode, *, with_gradient: bool) -> Machine:
    shapes = (parameter.variable.shape for parameter in script.parameters)
    if sum(map(problem.sizes.elements, shapes)) > MOST_PARAMETERS:
        message = f"the model has more than {MOST_PARAMETERS:,} numbers to train"
        raise PplError(Diagnostic("E0554", message, script.parameters[0].variable.span))
    dataset, inputs = problem.dataset, problem.inputs
    return Machine(
        Executable(script, dataset, inputs, mode, cache=problem.cache, with_gradient=with_gradient)
    )


def scored(machine: Machine, rows: Rows, width: int) -> Scores:
    out = np.empty((len(rows), 3))
    machine.forget_results()
    machine.call("score", rows, 0, out, len(rows), width, MOST_CHOICES)
    return Scores(*out.T)


def chunks(rows: Rows, width: int) -> list[Rows]:
    size = max(_CHUNK // width, 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Objective:
    """`values` and `gradients` are views, of the parameters as they are before any constraint.

    Rows are scored in parts, each on one of the `machines`, by whichever threads of the crew are
    free. `gradients` are those of the first part, until `ascend` adds the others.
    """

    def __init__(self, problem: Problem, examples: Examples, width: int) -> None:
        script, mode = examples.script._replace(reports=()), Mode(True, examples.loops)
        first = machine_for(problem, script, mode, with_gradient=True)
        self.machines, self._width = [first], width
        self.values, self.gradients = first.parameters(), first.parameters(adjoints=True)
        self.size = sum(value.size for value in self.values)
        for handle, value in zip(first.given[1:], self.values, strict=True):
            first.words[first.words[at.ADJOINTS] + handle + at.UNMARKED] = value.ndim != 2
        self._moments = np.zeros(2 * self.size)
        self._lengths = np.array([v.shape[-1] if v.ndim > 1 else v.size for v in self.values])
        self._job = job = np.zeros(at.JOB_MACHINES + _MOST_PARTS, np.int64)
        job[[at.JOB_WIDTH, at.JOB_ROUNDS]] = width, MOST_CHOICES
        job[[at.JOB_MOMENTS, at.JOB_LENGTHS]] = self._moments.ctypes.data, self._lengths.ctypes.data
        job[[at.JOB_SLICES, at.JOB_PARTS, at.JOB_MACHINES]] = 1, 1, first.words.ctypes.data
        share, library = load_library("crew").function("share"), load_library("machine")
        self._score, self._adam = (
            partial(share, crew.BOARD.ctypes.data, job.ctypes.data, 0, library.address(name))
            for name in ("score_part", "adam")
        )

    def divide(self, rows: Rows, batch: int, threads: int) -> int:
        """Cuts a batch into as many parts as its work is worth, and gives how many of the threads
        can be kept busy. The parts do not depend on the threads, so neither do the results."""
        first, job, sample = self.machines[0], self._job, rows[:_ROWS_TO_JUDGE_BY]
        first.words[at.STEPS] = 0
        self.log_probabilities(sample)
        steps = int(first.words[at.STEPS]) * batch // len(sample)
        worth = steps // (2 * self.size + _LEAST_WORK)
        most = min(worth, batch, _MOST_PARTS, MOST_PARAMETERS // max(self.size, 1))
        parts = 2 ** (max(most, 1).bit_length() - 1)
        self.machines += [Machine(first.executable) for _ in range(parts - 1)]
        job[at.JOB_MACHINES :][:parts] = [machine.words.ctypes.data for machine in self.machines]
        slices = min(self.size // _LEAST_WORK + 1, threads, parts)
        job[[at.JOB_SLICES, at.JOB_PARTS]] = slices, parts
        return min(parts, threads)

    def log_probabilities(self, rows: Rows) -> Floats:
        found = [self._scored(chunk, 0) for chunk in chunks(rows, self._width)]
        return np.concatenate([np.empty(0), *found])

    def add_gradient(self, rows: Rows, scales: Floats) -> Floats:
        """Of the sum of the rows' log probabilities, each times its scale. Gives those."""
        return self._scored(rows, scales.ctypes.data)

    def _scored(self, rows: Rows, scales_address: int) -> Floats:
        job, out = self._job, np.empty((len(rows), 3))
        job[at.JOB_ROWS], job[at.JOB_COUNT] = rows.ctypes.data, len(rows)
        job[at.JOB_SCALES], job[at.JOB_SCORES] = scales_address, out.ctypes.data
        self._score(len(self.machines), 0)
        for machine in self.machines:
            machine.check()
        return out[:, 0]

    def ascend(self, rate: float) -> None:
        """One step of Adam, which uses up the gradient."""
        self._job[at.JOB_STEP] += 1
        self._job.view(np.float64)[at.JOB_RATE] = rate
        self._adam(int(self._job[at.JOB_SLICES]), 0)


def initialise(
    problem: Problem,
    parameters: Sequence[Parameter],
    values: Sequence[Floats],
    random: np.random.Generator,
) -> None:
    """A matrix starts small enough that its product with a vector is no larger than the vector."""
    given = iter(problem.evaluate([p.initial for p in parameters if p.initial]))
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.initial:
            value[...] = next(given)
        else:
            width = value.shape[-1] if value.ndim > 1 else 1
            value[...] = random.normal(0, min(0.1, max(width, 1) ** -0.5), value.shape)
        if not np.isfinite(value).all():
            message = f"`{parameter.variable.name}` must start strictly within its range"
            raise PplError(Diagnostic("E0222", message, parameter.variable.span))


def constrained(
    problem: Problem, parameters: Sequence[Parameter], values: Sequence[Floats]
) -> list[Floats]:
    """The parameters as the model reads them."""
    found = []
    for (variable, _, report), value in zip(parameters, values, strict=True):
        if report.element.op == "read":
            found.append(value.copy())
            continue
        free = ir.input_("#free", ir.REAL, variable.shape, "argument")

        def rule(node: ir.Node, free: ir.Node = free) -> ir.Node | None:
            return ir.get(free, *node.args) if node.op == "read" else None

        whole = ir.tabulate(report.indices, ir.Rewriter(rule)(report.element))
        found.append(
            problem.kernel(ir.Program((free,), (whole,))).run(value.ravel())[1].reshape(value.shape)
        )
    return found
