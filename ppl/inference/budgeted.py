"""The reported variables, within a budget: draws where they fit, and else only summaries."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.binding.validation import reported
from ppl.inference.budget import Budget, most_draws, refuse_excess
from ppl.inference.budget_layout import Layout
from ppl.inference.exact import ClosedForms, reported_unknown
from ppl.inference.reporting import Reporter, described
from ppl.inference.streams import Part, Recorder, Recording, Tally
from ppl.ir import Node, model
from ppl.ir.model import Report, Statistic
from ppl.planning.plan import Plan
from ppl.results import streaming
from ppl.results.elements import MAX_PROBABILITIES
from ppl.results.posterior import Streamed, Variable
from ppl.results.statistics import Floats, Statistics

# Unless their number was given, dear values are summarised from fewer draws, down to this many.
_FEWEST_DRAWS = 1000
# In scalar instructions: what is dear, and what summarising adds to each value.
_AFFORDABLE_WORK, _WORK_OF_A_VALUE = 2e10, 30


class Reported:
    """`sample` gives the rows. It is replaced once they have been drawn.

    Of the prior, only what the `check` statements read is wanted.
    """

    def __init__(
        self, sample: Reporter, plan: Plan, budget: Budget, of_prior: bool = False
    ) -> None:
        self.sample, self._plan, self._budget = sample, plan, budget
        self._problem = problem = sample.problem
        reports = () if of_prior else reported(problem)
        self._reports = [r for r in reports if all(map(problem.dependence.is_fixed, r.indices))]
        budget.check_names(self._reports)
        self._exact = ClosedForms(problem, plan)
        statistics = (statistic for check in problem.model.checks for statistic in check.statistics)
        self._checked = [s for s in statistics if s.of_prior == of_prior]
        self._layout = layout = Layout(sample, self._reports)
        self._node = layout.node
        self._kept = {layout.node(r): r for r in self._reports if r.name in budget.keep}
        if sample.density:
            for report, node in layout.packed.items():
                sample.density.watch(sample.node(report), node, layout.present[report])
        self._outlines: dict[Report, Variable] = {}
        self._stored: dict[Node, Floats] = {}
        self._tallies: dict[Node, Tally] = {}
        self._statistics: dict[Node, Statistics] = {}
        self._recorder: Recorder | None = None

    def of_prior(self, sample: Reporter) -> "Reported":
        budget = Budget(self._budget.memory)
        return Reported(sample, Plan(self._plan.joint), budget, of_prior=True)

    def refuse_excess(self, draws: int) -> None:
        """Before long work: whether the variables to keep fit, with so many draws in all."""
        sizes = self._layout.sizes(list(self._kept))
        refuse_excess([(report, sizes[node]) for node, report in self._kept.items()], draws)

    def _choose(self, nodes: Sequence[Node], draws: int) -> set[Node]:
        return self._budget.stored(self._layout.sizes(nodes), self._kept, max(draws, 1))

    def _outline(self, report: Report) -> Variable:
        """The variable, without draws."""
        if report not in self._outlines:
            shape = self._layout.shape(self.sample.node(report))
            blank = np.empty((self.sample.shape[0], 0, *shape))
            variable = described(self._problem, report, blank, self._layout.present.get(report))
            self._outlines[report] = self._exact.with_summary(report, variable)
        return self._outlines[report]

    def _part(self, node: Node, unknown: model.Variable | None, values: range | None) -> Part:
        size = self._layout.sizes([node])[node]
        levels = tuple(
            s.probability
            for s in self._checked
            if s.kind == "quantile" and self._node(s.report) is node
        )
        part = Part(node, size, node.type is not ir.REAL, levels=levels)
        finite = self._plan.finite.get(unknown) if unknown else None
        own = range(finite.low, finite.low + finite.size) if finite else None
        values = range(2) if node.type is ir.BOOL else values or own
        if not values or size * len(values) > MAX_PROBABILITIES:
            return part
        if not (unknown and unknown in self._plan.joint.conditionals and values == own):
            return part._replace(values=values)
        at = [ir.fresh_index(length) for length in unknown.shape]
        cases = [] if len(values) == 2 else [ir.fresh_index(len(values))]
        chance = self._plan.joint.conditionals[unknown]([*at, *(cases or [ir.ONE])])
        chances = self.sample.resolve(ir.tabulate([*at, *cases], chance))
        return part._replace(values=values, chances=chances)

    def _parts(self, reports: Sequence[Report]) -> dict[Node, Part]:
        """Of those that need draws for their summaries."""
        parts, checked = {}, [statistic.report for statistic in self._checked]
        for report in reports:
            node, outline = self._node(report), self._outline(report)
            if report in checked or not (outline.summary or outline.exact):
                values = outline.categories
                if values is not None and not isinstance(values, range):
                    values = range(len(values))
                unknown = None if report in self._layout.packed else reported_unknown(report)
                parts[node] = self._part(node, unknown, values)
        return parts

    def recording(self, capacity: int) -> Recording:
        """For a run that cannot store its rows, and so hands them over as it goes."""
        sample, density, chains = self.sample, self.sample.density, self.sample.shape[0]
        assert density
        reports = [*self._reports, *(statistic.report for statistic in self._checked)]
        nodes = list(dict.fromkeys([*density.watched, *map(self._node, reports)]))
        kept = sum(self._layout.sizes(list(self._kept)).values())
        capacity = min(capacity, most_draws(kept) // chains)
        chosen = self._choose(nodes, chains * capacity)
        parts = self._parts([r for r in reports if self._node(r) not in chosen])
        for variable, node in zip(density.variables, density.watched, strict=True):
            if node not in chosen and node not in parts:
                parts[node] = self._part(node, variable, None)
        stored = [node for node in nodes if node in chosen]
        kernel = sample.kernel([*stored, *(part.output for part in parts.values())], math.inf)
        shape = chains, capacity
        self._recorder = Recorder(kernel, stored, list(parts.values()), shape, sample.threads)
        length = streaming.block_length(chains, max(kernel.input_size, kernel.output_size))
        return Recording(self._recorder, sample, density.watched, length, capacity)

    def adopt(
        self, sample: Reporter, values: Floats | None = None, found: Statistics | None = None
    ) -> None:
        """The rows, and what the run has already worked out of the unknowns that it sampled."""
        self.sample, density = sample, sample.density
        if self._recorder:
            self._stored, self._tallies = dict(self._recorder.stored), self._recorder.tallies
        elif density and density.variables:
            values = (
                density.watcher.run_each(sample.rows, sample.threads) if values is None else values
            )
            sample.remember(density.watched, density.watcher.split(values))
        if density and found is not None:
            start = 0
            for node, size in zip(density.watched, density.watcher.output_shapes, strict=True):
                self._statistics[node] = found[start : (start := start + math.prod(size))]

    @property
    def _length(self) -> int:
        return self._recorder.drawn if self._recorder else self.sample.shape[1]

    def draw_continuous(self, every_draw: bool) -> None:
        """Draws back the continuous unknowns that were left out, which counts as inference."""
        sampled = self.sample.density.variables if self.sample.density else ()
        reads = [r for r in self._reports if r.element.op == "read" and r.element.type is ir.REAL]
        if own := [r for r in reads if r.element.attr.draws and r.element.attr not in sampled]:
            # Values that add little work come along, which saves compiling these draws twice.
            least, most = (
                self._problem.sizes.work(list(map(self._node, some)))[1]
                for some in (own, self._reports)
            )
            self.compute(every_draw, self._reports if most < 1.3 * least else own)

    def compute(self, every_draw: bool, reports: Sequence[Report] | None = None) -> None:
        """Stores or summarises the reports, by default all those of the model."""
        sample, reports = self.sample, self._reports if reports is None else reports
        nodes = [self._node(report) for report in (*self._reports, *reports)]
        chosen = self._choose(nodes, math.prod(sample.shape)) | sample.known.keys()
        done = self._stored.keys() | self._tallies.keys()
        reports = [] if self._recorder else [r for r in reports if self._node(r) not in done]
        stored = [report for report in reports if self._node(report) in chosen]
        wanted = list(map(self._node, stored))
        self._stored |= zip(wanted, sample.computed(stored, wanted), strict=True)
        if parts := self._parts([r for r in reports if self._node(r) not in chosen]):
            self._tallies |= self._summarised(list(parts.values()), every_draw)

    def _summarised(self, parts: list[Part], every_draw: bool) -> dict[Node, Tally]:
        sample, count = self.sample, math.prod(self.sample.shape)
        kernel = sample.kernel([part.output for part in parts], count)
        work = self._problem.sizes.work(kernel.program.roots)[1]
        affordable = _AFFORDABLE_WORK / max(work + _WORK_OF_A_VALUE * kernel.output_size, 1)
        if not every_draw:
            sample = sample.thinned(max(int(count / max(affordable, _FEWEST_DRAWS)), 1))
        recorder = Recorder(kernel, (), parts, sample.shape, sample.threads)
        with self._problem.timing("streaming", "statistics"):
            for block in sample.blocks(kernel.output_size, "summarising"):
                recorder.add(sample.inputs(block))
        return recorder.tallies

    def variables(self) -> tuple[Variable, ...]:
        """One that has not been computed has no summary."""
        return tuple(map(self.variable, self._reports))

    def variable(self, report: Report) -> Variable:
        node, variable, sample = self._node(report), self._outline(report), self.sample
        if report in self._layout.packed:
            blank = np.empty((sample.shape[0], 0, *self._layout.shape(node)))
            variable = replace(variable, draws=blank, packed=True)
        draws = self._stored.get(node, None if self._recorder else sample.known.get(node))
        if draws is None and variable.exact and sample.shape[1]:
            first = _recomputed(sample.part(slice(1)), report, node)
            draws = np.broadcast_to(first, (len(first), self._length, *first.shape[2:]))
        if draws is not None:
            return replace(variable, draws=draws, statistics=self._statistics.get(node))
        has_rows = self._length == sample.shape[1]
        recompute = functools.partial(_recomputed, sample, report, node) if has_rows else None
        if variable.summary or not (tally := self._tallies.get(node)):
            return replace(variable, streamed=Streamed(self._length, recompute))
        return replace(
            variable,
            statistics=self._statistics.get(node) or tally.statistics(),
            probabilities=_probabilities(variable, tally),
            streamed=Streamed(
                self._length,
                recompute,
                tally.draws,
                averaged=tally.part.chances is not None,
                undefined=tally.undefined,
            ),
        )

    def statistic(self, statistic: Statistic) -> Floats:
        """The value that a `check` reads."""
        self.compute(True, [checked.report for checked in self._checked])
        node, kind = self._node(statistic.report), statistic.kind
        if (draws := self._stored.get(node)) is None:
            tally = self._tallies[node]
            if kind == "quantile":
                return tally.quantile(statistic.probability).reshape(self._layout.shape(node))
            found = tally.statistics()
            return (found.sd if kind == "sd" else found.mean).reshape(self._layout.shape(node))
        if kind == "quantile":
            return np.asarray(np.quantile(draws, statistic.probability, axis=(0, 1)))
        return np.asarray(draws.std(axis=(0, 1)) if kind == "sd" else draws.mean(axis=(0, 1)))


def _recomputed(sample: Reporter, report: Report, node: Node) -> Floats:
    return sample.computed([report], [node])[0]


def _probabilities(variable: Variable, tally: Tally) -> Floats | None:
    """(*axes, category)."""
    chances = tally.probabilities() if variable.categories or variable.kind == "bool" else None
    if chances is None or not variable.packed:
        return None if chances is None else chances.reshape(*variable.shape, -1)
    whole = np.zeros((*variable.shape, chances.shape[1]))
    whole[variable.present] = chances
    return whole
