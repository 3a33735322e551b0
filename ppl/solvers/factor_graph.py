"""Plans exact inference in a discrete factor graph, for the runtime library `elimination`."""

from collections.abc import Sequence

import numpy as np

from ppl.diagnostics import CompilerBug
from ppl.solvers.factor_graph_order import find_order
from ppl.solvers.factor_graph_program import write_schedule
from ppl.solvers.factor_graph_types import Factors, Integers, Schedule, TooCostly

__all__ = ["Factors", "Schedule", "TooCostly", "plan"]

# Places in tables pass through doubles, so they must stay below this.
_HIGHEST_LIMIT = 2.0**50


def plan(cardinalities: Integers, groups: Sequence[Factors], limit: float) -> Schedule | TooCostly:
    """A schedule whose cliques have at most `limit` entries in all, if the search finds one."""
    cardinalities = np.ascontiguousarray(cardinalities, np.int64)
    groups = [
        Factors(np.asarray(group.variables, np.int64), np.asarray(group.offsets, np.int64))
        for group in groups
        if len(group.offsets)
    ]
    _verify(cardinalities, groups)
    order = find_order(cardinalities, groups, min(limit, _HIGHEST_LIMIT))
    return order if isinstance(order, TooCostly) else write_schedule(cardinalities, groups, order)


def _verify(cardinalities: Integers, groups: Sequence[Factors]) -> None:
    """Native code checks no bounds."""
    if (cardinalities < 1).any():
        raise CompilerBug("a variable of a factor graph has no values")
    for group in groups:
        variables = group.variables
        if variables.ndim != 2 or group.offsets.shape != variables.shape[:1]:
            raise CompilerBug("each factor needs one row of variables and one offset")
        if ((variables < 0) | (variables >= len(cardinalities))).any() or group.offsets.min() < 0:
            raise CompilerBug("a factor's variable or offset is out of range")
        if (cardinalities[variables] != cardinalities[variables[0]]).any():
            raise CompilerBug("the factors of a group differ in shape")
