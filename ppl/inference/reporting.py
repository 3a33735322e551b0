"""From draws of the coordinates to the values that the user sees."""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from ppl import ir
from ppl.backend.kernel import Kernel
from ppl.binding.failures import Point, Test, failures
from ppl.binding.problem import Problem
from ppl.binding.validation import fault_tests
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.budget import refuse_excess
from ppl.inference.density import Density, whole
from ppl.ir import Node, model
from ppl.ir.model import DRAW_NUMBER, SEED, Report
from ppl.progress import Progress, Silent
from ppl.recursion import deep_recursion
from ppl.results import streaming
from ppl.results.posterior import Variable
from ppl.sampling.target import Floats
from ppl.transform.resolve import Resolver
from ppl.transform.unconstrain import drawn_forward

_KINDS: dict[ir.Type, Literal["real", "int", "bool"]] = {
    ir.REAL: "real",
    ir.INT: "int",
    ir.BOOL: "bool",
}
# In scalar instructions.
_WORTH_THREADS, _LONG_WORK = 2e6, 1e10
# So many inputs and outputs are computed in one go, and remembered.
_FEW_VALUES = 1 << 23


def seed_key(seed: int) -> float:
    return float(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> 12)


def draw_numbers(chains: int, draws: range) -> Floats:
    return np.arange(chains)[:, None] * 2.0**32 + np.arange(draws.start, draws.stop, draws.step)


class Reporter:
    """Computes values at each row of draws. Unknowns that the rows leave out are drawn there,
    at random keys made from the seed and the draw's number."""

    def __init__(
        self,
        problem: Problem,
        density: Density | None,
        rows: Floats,
        seed: int,
        numbers: Floats | None = None,
    ) -> None:
        self.problem, self.density, self._key = problem, density, seed_key(seed)
        self.resolve: Callable[[Node], Node] = (
            density.resolve if density else Resolver(drawn_forward)
        )
        self._arguments = (*(density.arguments if density else ()), SEED, DRAW_NUMBER)
        self._compile = density.compile if density else problem.kernel
        self.threads = 1
        self.progress: Progress = Silent()
        self._take(rows, numbers)

    def _take(self, rows: Floats, numbers: Floats | None) -> None:
        self.rows, self.shape = rows, (rows.shape[0], rows.shape[1])
        self._numbers = (
            draw_numbers(len(rows), range(rows.shape[1])) if numbers is None else numbers
        )
        self._known: dict[Node, Floats] = {}

    def at(self, rows: Floats, numbers: Floats | None = None) -> "Reporter":
        """The same for other rows."""
        other = copy.copy(self)
        other._take(rows, numbers)
        return other

    def part(self, draws: slice) -> "Reporter":
        """For some draws of each chain. Their values are the same as here."""
        other = self.at(self.rows[:, draws], self._numbers[:, draws])
        other._known = {node: values[:, draws] for node, values in self._known.items()}
        return other

    def thinned(self, step: int) -> "Reporter":
        return self.part(slice(None, None, step))

    def inputs(self, draws: slice = slice(None)) -> Floats:
        """What `kernel` takes, as (chain, draw, input)."""
        numbers = self._numbers[:, draws, None]
        keys = np.full_like(numbers, self._key)
        return np.concatenate([self.rows[:, draws], keys, numbers], axis=-1)

    def kernel(self, nodes: Sequence[Node], calls: float) -> Kernel:
        return self._compile(ir.Program(self._arguments, tuple(nodes)), calls)

    def blocks(self, width: int, stage: str = "deriving") -> Iterator[slice]:
        """The draws, a few at a time, for a kernel with so many outputs."""
        for block in streaming.blocks(*self.shape, max(width, self.rows.shape[2])):
            yield block
            self.progress.update(stage, self.shape[0] * block.stop, self._numbers.size)

    def refuse_stray_indices(self) -> None:
        if errors := self.failures(list(fault_tests(self.problem, {}, of_draws=True))):
            raise PplError(errors[0])

    def failures(self, tests: Sequence[Test]) -> list[Diagnostic]:
        """Of the tests that fail at some draw."""
        if not tests:
            return []
        rows = self.inputs().reshape(-1, self.rows.shape[2] + 2)
        compile = functools.partial(self._compile, calls=len(rows))
        return failures(self.problem, tests, Point(self.resolve, self._arguments, rows, compile))

    def node(self, report: Report) -> Node:
        return self.resolve(ir.tabulate(report.indices, report.element))

    def draws(self, reports: Sequence[Report]) -> list[Floats]:
        """(chain, draw, *axes) for each report."""
        return self.computed(reports, list(map(self.node, reports)))

    @deep_recursion()
    def values(self, variables: Sequence[model.Variable]) -> list[Floats]:
        return self.computed(variables, [self.resolve(whole(v)) for v in variables])

    @property
    def known(self) -> Mapping[Node, Floats]:
        return self._known

    def remember(self, nodes: Sequence[Node], draws: Sequence[Floats]) -> None:
        self._known |= zip(nodes, draws, strict=True)

    @deep_recursion()
    def computed(self, named: Sequence[Report | model.Variable], nodes: list[Node]) -> list[Floats]:
        found, density, count = dict(self._known), self.density, self._numbers.size
        if density and set(nodes).intersection(density.monitored) - found.keys():
            found |= zip(density.monitored, density.values(self.rows), strict=True)
        if rest := [node for node in dict.fromkeys(nodes) if node not in found]:
            kernel = self.kernel(rest, count)
            sizes = dict(zip(rest, map(math.prod, kernel.output_shapes), strict=True))
            refuse_excess([(n, sizes.get(x, 0)) for n, x in zip(named, nodes, strict=True)], count)
            with self.problem.timing():
                found |= zip(rest, kernel.split(self.outputs(kernel)), strict=True)
        if sum(found[node].size for node in found.keys() - self._known.keys()) <= _FEW_VALUES:
            self._known = found
        return [found[node] for node in nodes]

    def outputs(self, kernel: Kernel) -> Floats:
        count = self._numbers.size
        work = count * self.problem.sizes.work(kernel.program.roots)[1]
        threads = self.threads if work > _WORTH_THREADS else 1
        if count * (kernel.input_size + kernel.output_size) <= _FEW_VALUES and work < _LONG_WORK:
            return kernel.run_each(self.inputs(), threads)
        outputs = np.empty((*self.shape, kernel.output_size))
        for block in self.blocks(kernel.output_size):
            outputs[:, block] = kernel.run_each(self.inputs(block), threads)
        return outputs


def described(problem: Problem, report: Report, draws: Floats, present: Floats | None) -> Variable:
    kind: Literal["real", "int", "bool", "label"] = _KINDS[report.element.type]
    categories = problem.labels(report.dimension) if report.dimension else None
    if report.dimension and not report.dimension.positional:
        kind = "label"
    return Variable(
        report.name,
        kind,
        problem.axes(report.axes, draws.shape[2:]),
        draws,
        categories,
        None if present is None else present.astype(bool),
        exact=problem.dependence.is_fixed(report.element),
    )
