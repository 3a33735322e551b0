"""The observations drawn afresh at a sample's draws, for predictive checks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.data.dataset import Mask
from ppl.diagnostics import PplError
from ppl.forward.aggregates import circular_aggregates
from ppl.forward.evaluation import Counterparts, Evaluator, spread
from ppl.forward.outcomes import Outcome, find_outcomes
from ppl.forward.redrawing import Redrawing, empty_cells, may_be_reached
from ppl.inference.sample import Sample
from ppl.ir.model import cell_source
from ppl.ir.schema import CellType
from ppl.recursion import deep_recursion


class Replicated(NamedTuple):
    """One column or data value. `observed` has its shape, and `draws` is (draw, *shape). Both are
    NaN where a cell is empty or no `~` reaches it. Truths are 0 and 1, and labels positions."""

    type: CellType
    observed: Floats
    draws: Floats


@deep_recursion()
def replicate(
    sample: Sample, most: int | None = 100, *, seed: int = 0, threads: int = 1
) -> dict[str, Replicated]:
    """By keys such as `homes.log_radon`, at `most` draws. A cell that reads other observed cells
    reads their new values. Raises PplError if the model cannot run forward."""
    sample = sample.thinned(max(math.prod(sample.shape) // most, 1)) if most else sample
    problem = sample.problem.for_one_run()
    outcomes, refusals = find_outcomes(problem.checked)
    if refusals and not outcomes:
        raise PplError(*refusals)
    redrawing = Redrawing(
        problem, problem.checked, outcomes, circular_aggregates(problem.checked, outcomes)
    )
    redrawing.refuse_resized_unknowns()
    unknowns = [redrawing.copy_of(variable) for variable in problem.checked.unknowns]
    evaluator = Evaluator(
        problem,
        spread(sample, most),
        dict.fromkeys(unknowns),
        Counterparts(sample, problem.model),
        seed=seed,
        threads=threads,
        cells=redrawing.variables,
    )
    wanted = []
    for key, cells in redrawing.cells.items():
        at = [ir.fresh_index(size) for size in cells.source.shape]
        wanted.append(ir.tabulate(at, redrawing.value_or_nan(key, at)))
    found = {}
    for (key, cells), draws in zip(redrawing.cells.items(), evaluator.values(wanted), strict=True):
        unseen = ~redrawing.reachable[key]
        observed = np.where(
            unseen | empty_cells(problem.dataset, key), np.nan, problem.dataset.arrays[key]
        )
        if redrawing.is_drawn(key, [ir.fresh_index(n) for n in cells.source.shape]) is ir.TRUE:
            unseen = np.isnan(observed)
        else:
            observed = np.where(_was_observed(sample, outcomes, key), observed, np.nan)
        found[key] = Replicated(cells.type, observed, np.where(unseen, np.nan, draws))
    return found


def _was_observed(sample: Sample, outcomes: Sequence[Outcome], key: str) -> Mask:
    """Under the data's own values of the cells in the conditions."""
    problem, own = sample.problem.for_one_run(), [o for o in outcomes if o.key == key]
    problem.use(problem.checked)
    shape = cell_source(own[0].cell)[0].shape
    return may_be_reached(problem, [outcome.visit for outcome in own], shape)
