"""From draws of the coordinates to the values that the user sees."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ppl import ir
from ppl.binding.failures import Point, failures
from ppl.binding.problem import Problem
from ppl.binding.validation import fault_tests, reported
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.density import Density, whole
from ppl.ir import Node, model
from ppl.ir.model import (
    DRAW_NUMBER,
    SEED,
    Report,
)
from ppl.results.posterior import Variable
from ppl.sampling.target import Floats
from ppl.transform.resolve import Resolver
from ppl.transform.unconstrain import drawn_forward

MAX_DRAW_BYTES = 8 * 2**30
_KINDS: dict[ir.Type, Literal["real", "int", "bool"]] = {
    ir.REAL: "real",
    ir.INT: "int",
    ir.BOOL: "bool",
}
_WORTH_THREADS = 2e6


def seed_key(seed: int) -> float:
    return float(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> 12)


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
        self.problem, self._density, self._rows = problem, density, rows
        self.shape = chains, draws = rows.shape[0], rows.shape[1]
        self._keys = np.empty((chains, draws, 2))
        self._keys[..., 0] = seed_key(seed)
        self._keys[..., 1] = (
            np.arange(chains)[:, None] * 2.0**32 + np.arange(draws) if numbers is None else numbers
        )
        self._resolve: Callable[[Node], Node] = (
            density.resolve if density else Resolver(drawn_forward)
        )
        self._arguments = (*(density.arguments if density else ()), SEED, DRAW_NUMBER)
        self._compile = density.compile if density else problem.kernel
        self.threads = 1
        self._known: dict[Node, Floats] = {}
        self._reports = [
            r for r in reported(problem) if all(map(problem.dependence.is_fixed, r.indices))
        ]

    @functools.cached_property
    def _inputs(self) -> Floats:
        return np.concatenate([self._rows, self._keys], axis=-1)

    def refuse_stray_indices(self) -> None:
        if tests := list(fault_tests(self.problem, {}, of_draws=True)):
            rows = self._inputs.reshape(-1, self._inputs.shape[-1])
            point = Point(
                self._resolve,
                self._arguments,
                rows,
                functools.partial(self._compile, calls=len(rows)),
            )
            if errors := failures(self.problem, tests, point):
                raise PplError(errors[0])

    def draw_continuous(self) -> None:
        """Draws back the continuous unknowns that were left out, which counts as inference."""
        sampled = self._density.variables if self._density else ()
        reads = [r for r in self._reports if r.element.op == "read" and r.element.type is ir.REAL]
        own = [r for r in reads if r.element.attr.draws and r.element.attr not in sampled]
        if own:
            # Values that add little work come along, which saves compiling these draws twice.
            least, most = (
                self.problem.sizes.work(self._wanted(some))[1] for some in (own, self._reports)
            )
            self.draws(self._reports if most < 1.3 * least else own)

    def _wanted(self, reports: Sequence[Report]) -> list[Node]:
        return [self._resolve(ir.tabulate(report.indices, report.element)) for report in reports]

    def draws(self, reports: Sequence[Report]) -> list[Floats]:
        """(chain, draw, *axes) for each report."""
        return self._computed(reports, self._wanted(reports))

    def values(self, variables: Sequence[model.Variable]) -> list[Floats]:
        return self._computed(variables, [self._resolve(whole(v)) for v in variables])

    def _computed(
        self, reports: Sequence[Report | model.Variable], wanted: list[Node]
    ) -> list[Floats]:
        known, density, count = self._known, self._density, self._keys.size // 2
        if density and set(wanted).intersection(density.monitored) - known.keys():
            known |= zip(density.monitored, density.values(self._rows), strict=True)
        if rest := [node for node in dict.fromkeys(wanted) if node not in known]:
            kernel = self._compile(ir.Program(self._arguments, tuple(rest)), count)
            _refuse_excess(
                reports, wanted, dict(zip(rest, kernel.output_shapes, strict=True)), count
            )
            work = count * self.problem.sizes.work(kernel.program.roots)[1]
            with self.problem.timing():
                known |= zip(
                    rest,
                    kernel.split(
                        kernel.run_each(self._inputs, self.threads if work > _WORTH_THREADS else 1)
                    ),
                    strict=True,
                )
        return [known[node] for node in wanted]

    def variables(self) -> list[tuple[Report, Variable]]:
        problem, reports = self.problem, self._reports
        masks = iter(
            problem.evaluate([ir.tabulate(r.indices, r.present) for r in reports if r.present])
        )
        return [
            (report, _variable(problem, report, draws, next(masks) if report.present else None))
            for report, draws in zip(reports, self.draws(reports), strict=True)
        ]


def _refuse_excess(
    reports: Sequence[Report | model.Variable],
    nodes: Sequence[Node],
    shapes: dict[Node, tuple[int, ...]],
    count: int,
) -> None:
    sizes = [math.prod(shapes.get(node, ())) for node in nodes]
    if 8 * count * sum(sizes) > MAX_DRAW_BYTES:
        largest = reports[sizes.index(max(sizes))]
        message = (
            f"the draws would take over {MAX_DRAW_BYTES >> 30} GB, most of it for `{largest.name}`"
        )
        hint = "a name that starts with `_` is not reported"
        raise PplError(Diagnostic("E0411", message, largest.span, hint))


def _variable(problem: Problem, report: Report, draws: Floats, present: Floats | None) -> Variable:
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
