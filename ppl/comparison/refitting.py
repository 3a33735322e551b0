"""Fitting a model again without one unit, where weighting the draws will not do."""

import copy
import math
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.comparison.points import Points
from ppl.data.dataset import Mask
from ppl.diagnostics import PplError
from ppl.inference.engine import infer
from ppl.inference.sample import Sample
from ppl.ir.model import Observation, Requirement, Statement
from ppl.planning import planner
from ppl.progress import Silent
from ppl.recursion import deep_recursion
from ppl.results.report import is_trusted
from ppl.sampling.settings import Settings

_BRIDGE_STEPS = 50
# So many draws that either fit could have made leave an error of about 0.4.
_FEWEST_SHARED = 10


@deep_recursion()
def without(points: Points, left_out: Mask, seed: int, threads: int) -> Sample | None:
    """The posterior given the other points, if there is one that can be trusted.

    Which points count is data, so that all such fits of a model run the same code.
    """
    problem, kept = copy.copy(points.problem), {}
    for seen in points.seen:
        loops = seen.observation.indices
        if tuple(loops) != seen.iterations.loops:
            return None
        flags = problem.provide(~left_out[seen.points])
        place = ir.within(ir.numbering(loops)[0], flags.shape[0])
        kept[seen.observation.order] = ir.ne(ir.get(flags, place), 0)

    def masked(statement: Statement) -> Statement:
        origin = statement.observation if isinstance(statement, Requirement) else statement
        if not isinstance(origin, Observation) or origin.order not in kept:
            return statement
        return replace(statement, guard=ir.and_(statement.guard, kept[origin.order]))

    statements = list(map(masked, problem.model.statements))
    problem.use(replace(problem.model, statements=statements, reports=[], checks=[]))
    try:
        plan = planner.plan(problem, None)
        settings = Settings(method=plan.kernel, seed=seed, threads=threads)
        posterior, sample = infer(problem, plan, settings, [], Silent())
    except PplError:
        return None  # such as a flat prior that only this unit had made proper
    if posterior.interrupted:
        raise KeyboardInterrupt
    return sample if is_trusted(posterior) else None


def bridged(without_unit: Floats, with_unit: Floats) -> float | None:
    """The log of a unit's mean likelihood without it, from its logs at the draws of both fits
    (bridge sampling). None if the two have too little in common."""
    estimate = float(np.median(np.concatenate([without_unit, with_unit])))
    for _ in range(_BRIDGE_STEPS):
        ahead = np.logaddexp.reduce(-np.logaddexp(0, estimate - without_unit))
        behind = np.logaddexp.reduce(-np.logaddexp(0, with_unit - estimate))
        estimate += ahead - behind + math.log(len(with_unit) / len(without_unit))
    return estimate if min(ahead, behind) > math.log(_FEWEST_SHARED) else None
