"""What a prediction reports: cells, and the new elements of the model's reported values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.data.dataset import Mask
from ppl.forward.continuation import Continuation
from ppl.forward.evaluation import Evaluator
from ppl.forward.new_rows import Extension
from ppl.inference.reporting import described
from ppl.ir import Node
from ppl.ir.model import Report
from ppl.results import posterior


@dataclass(frozen=True)
class Target:
    """`variable` describes it, and has no draws. `element` is the `index`th that is present.

    A `conditional` one is NaN in the draws in which no `~` reaches it.
    """

    report: Report
    variable: posterior.Variable
    index: Node
    element: Node
    conditional: bool
    evaluator: Evaluator

    @property
    def present(self) -> Mask:
        assert self.variable.present is not None
        return self.variable.present

    def blocks(self) -> Iterator[Floats]:
        """(draw, element)."""
        return (block for (block,) in self.evaluator.by_rows(self.index, [self.element]))


def find_targets(
    continuation: Continuation, extension: Extension, wanted: dict[str, Mask]
) -> list[Target]:
    """`wanted` marks the cells."""
    problem, redrawing, found = continuation.problem, continuation.redrawing, []
    for key, cells in redrawing.cells.items():
        variable = cells.variable
        at = tuple(ir.fresh_index(size) for size in variable.shape)
        report = Report(
            key, variable.span, variable.axes, at, variable.read(at), variable.dimension
        )
        mask = wanted[key] & redrawing.reachable[key]
        found.append(_target(continuation, extension, report, mask, redrawing.is_drawn(key, at)))
    for report in redrawing.reports:
        grown = [a for a in report.axes if a.dimension and a.dimension.name in extension.added]
        if len(grown) == 1:
            (present,) = problem.evaluate([ir.tabulate(report.indices, report.present or ir.TRUE)])
            found.append(_target(continuation, extension, report, present > 0, ir.TRUE))
    return [target for target in found if target and target.present.any()]


def _target(
    continuation: Continuation, extension: Extension, report: Report, mask: Mask, exists: Node
) -> Target | None:
    """On the first axis that has grown, only the new positions are kept, in the order given."""
    problem = continuation.problem
    variable = described(problem, report, np.empty((0, 0, *mask.shape)), None)
    axes, picks = list(variable.axes), [np.arange(size) for size in mask.shape]
    for k, dimension in enumerate(axis.dimension for axis in report.axes):
        if dimension and dimension.name in extension.added:
            if mask.shape[k] != len(problem.labels(dimension)):
                return None
            picks[k] = added = extension.added[dimension.name]
            labels = problem.labels(dimension)
            names = range(len(added)) if dimension.positional else [str(labels[p]) for p in added]
            axes[k] = posterior.Axis(axes[k].name, names)
            break
    present = np.asarray(mask[np.ix_(*picks)])
    places = [problem.provide(p[own]) for p, own in zip(picks, np.argwhere(present).T, strict=True)]
    index = ir.fresh_index(problem.provide_number(int(present.sum())))
    at = {
        i: ir.within(ir.get(place, index), ir.size_of(i))
        for i, place in zip(report.indices, places, strict=True)
    }
    element = ir.substitute(ir.select(exists, ir.real(report.element), ir.NAN), at)
    blank = np.empty((0, 0, *present.shape))
    variable = replace(variable, axes=tuple(axes), draws=blank, present=present, exact=False)
    return Target(report, variable, index, element, exists is not ir.TRUE, continuation.evaluator)
