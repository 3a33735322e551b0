"""The rows that executions leave, as the values of what is reported."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats, Inputs
from ppl.data.dataset import Dataset
from ppl.ir.model import Report
from ppl.ir.procedures import Script
from ppl.machine.executable import Executable
from ppl.machine.memory import Machine, Results, interruptibly
from ppl.machine.outputs import Output
from ppl.machine.translation import Mode


class Column(NamedTuple):
    """`values` is (execution, *axes). For a list, it is the hash of each and its place."""

    report: Report
    is_list: bool
    values: Floats


def columns(outputs: Sequence[Output], values: Floats) -> Iterator[Column]:
    """There must be a row. An array that the data leaves out is left out here."""
    place = 0
    for report, is_list in sorted(outputs, key=lambda output: output.is_list):
        if is_list:
            yield Column(report, True, values[:, place : place + 2])
            place += 2
            continue
        is_present, *shape = map(int, values[0, place : place + 1 + len(report.indices)])
        start = place + 1 + len(shape)
        place = start + math.prod(shape)
        if is_present:
            yield Column(report, False, values[:, start:place].reshape(len(values), *shape))


def list_at(lists: Floats, place: float) -> Floats:
    start = int(place) + 1
    return lists[start : start + int(lists.view(np.int64)[start - 1])]


def computed_ahead(script: Script, dataset: Dataset, inputs: Inputs, *, cache: bool) -> None:
    """Runs recursion that the data alone decides, and adds its results to the inputs."""
    executable = Executable(script, dataset, inputs, Mode(choosing=False), cache=cache)

    def run(machine: Machine) -> Results:
        machine.call("begin")
        return machine.results()

    (results,) = interruptibly([Machine(executable)], run)
    for report, _, values in columns(executable.outputs, results.values):
        is_real = report.element.type is ir.REAL
        inputs.add(report.name, np.array(values[0], np.float64 if is_real else np.int64))
