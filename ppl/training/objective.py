"""The log probability of a model's examples, summed over each one's beam, and its gradient."""

from collections.abc import Sequence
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
from ppl.training.examples import Examples

Rows = NDArray[np.int64]
# As a row, this stands for the evidence outside the loop over the examples.
OUTSIDE = -1
MOST_CHOICES = 10_000
MOST_PARAMETERS = 200_000_000
# This many rows' results fit in a machine's memory, times the width of the beam.
_CHUNK = 4096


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


def scored(machine: Machine, rows: Rows, width: int, scales: Floats | None = None) -> Scores:
    out = np.empty((len(rows), 3))
    machine.forget_results()
    machine.call(
        "score", rows, 0 if scales is None else scales, out, len(rows), width, MOST_CHOICES
    )
    return Scores(*out.T)


def chunks(rows: Rows, width: int) -> list[Rows]:
    size = max(_CHUNK // width, 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Objective:
    """`values` and `gradients` are views, of the parameters as they are before any constraint."""

    def __init__(self, problem: Problem, examples: Examples, width: int) -> None:
        script, mode = examples.script._replace(reports=()), Mode(True, examples.loops)
        self.machine = machine_for(problem, script, mode, with_gradient=True)
        self.values, self.gradients = (
            self.machine.parameters(),
            self.machine.parameters(adjoints=True),
        )
        self._width = width

    def log_probabilities(self, rows: Rows) -> Floats:
        with self.machine.without_tape():
            parts = [
                scored(self.machine, part, self._width).found for part in chunks(rows, self._width)
            ]
        return np.concatenate([np.empty(0), *parts])

    def add_gradient(self, rows: Rows, scales: Floats) -> Floats:
        """Of the sum of the rows' log probabilities, each times its scale. Gives those."""
        return scored(self.machine, rows, self._width, scales).found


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
