"""The limits at which simulated records are cut short, when the data has only a flag."""

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.data.dataset import Mask
from ppl.ir import Node
from ppl.ir.model import Observation, cell_source
from ppl.transform.missing import is_missing

_GOLDEN = (5**0.5 - 1) / 2


def add_limits(
    observation: Observation, cell: Node, flag: Node, sign: float, name: str, problem: Problem
) -> None:
    """As the input `name`, laid out like the cells. `sign` is -1 for censoring from below."""
    source, at = cell_source(cell)
    counts = ir.and_(problem.dependence.split(observation.guard)[0], ir.not_(is_missing(cell)))

    def by_cell(value: Node) -> Node:
        put = ir.put(ir.masked(counts, ir.real(value)), at)
        return ir.array(ir.REAL, source.shape, ir.loop_over(observation.indices, put))

    records, flags, seen = problem.evaluate(list(map(by_cell, (observation.value, flag, ir.ONE))))
    found = np.full(records.shape, np.inf)
    found[seen > 0] = limits(sign * records[seen > 0], flags[seen > 0] > 0)
    problem.inputs.add(name, np.asarray(sign * found))


def limits(records: Floats, is_censored: Mask) -> Floats:
    """A censored record shows its own limit. Any other had one beyond its value, and these are
    spread evenly over the Kaplan-Meier estimate of the limits' distribution."""
    ends, counts = np.unique(records[is_censored], return_counts=True)
    at_risk = counts + len(records) - np.searchsorted(np.sort(records), ends, "right")
    beyond = np.cumprod(1 - counts / at_risk)
    start = np.concatenate([[1.0], beyond])[np.searchsorted(ends, records)]
    levels = start * (1 - (0.5 + _GOLDEN * np.arange(len(records))) % 1)
    chosen = np.append(ends, np.inf)[np.searchsorted(-beyond, -levels, "right")]
    return np.where(is_censored, records, chosen)
