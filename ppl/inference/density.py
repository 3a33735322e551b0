"""A model's log density on native code, as the Markov chain methods use it."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from ppl import ir
from ppl.backend.kernel import Kernel, unpack
from ppl.diagnostics import Diagnostic, show_number
from ppl.inference.failures import Point, Test, failures, requirement_test
from ppl.inference.problem import Problem
from ppl.inference.recentring import fitted_guess
from ppl.inference.target import Floats, Target
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.recursion import deep_recursion
from ppl.transform.unconstrain import NEXT, Term, Unconstrained, guess_keys

_NO_START = "no starting point works: "


class Density(Target):
    """Implements `Target`. With `recentring`, its coordinates change during warm-up."""

    def __init__(self, problem: Problem, sampled: Sequence[Variable], *, recentring: bool) -> None:
        self.problem, self.sampled = problem, sampled
        self.space = Unconstrained(problem.model, set(sampled), recentring=recentring)
        self.kernel = problem.density_kernel(self.space.log_density())
        self.dimension, self.address = self.kernel.input_size, self.kernel.address
        blocks = list(zip(self.space.blocks, self.kernel.argument_shapes, strict=True))
        self._tuned = [k for k, (block, _) in enumerate(blocks) if block.centring]
        self.tunable = bool(self._tuned)
        self._settings = {
            key: np.zeros(shape)
            for block, shape in blocks
            for which in ("", NEXT)
            for key in guess_keys(block.coordinates, which)
            if block.centring
        }
        self._kernels = [self.kernel]
        self._configure()
        self.monitored = [self.space.resolve(_whole(variable)) for variable in sampled]

    def compile(self, program: ir.Program) -> Kernel:
        """A kernel that follows this density's coordinates as they change."""
        self._kernels.append(self.problem.kernel(program))
        self._configure()
        return self._kernels[-1]

    def prepare(self) -> None:
        """Compiles what sampling needs, so that its clock leaves compilation out."""
        _ = self.monitor, self.tunable and self._tuner

    @functools.cached_property
    def monitor(self) -> Kernel:
        return self.compile(ir.Program(self.space.arguments, tuple(self.monitored)))

    @functools.cached_property
    def _tuner(self) -> Kernel:
        return self.compile(self.space.recentring())

    def _configure(self) -> None:
        for kernel in self._kernels:
            kernel.configure(self._settings)

    def new_workspace(self) -> Floats:
        return self.kernel.new_workspace()

    def unknowns(self, positions: Floats) -> Floats:
        return self.monitor.run_each(positions)

    @functools.cached_property
    def unknown_names(self) -> Sequence[str]:
        names = []
        for variable, shape in zip(self.sampled, self.monitor.output_shapes, strict=True):
            labels = [map(str, axis.labels) for axis in self.problem.axes(variable.axes, shape)]
            suffixes = (f"[{','.join(at)}]" if at else "" for at in itertools.product(*labels))
            names += [variable.name + suffix for suffix in suffixes]
        return names

    @np.errstate(all="ignore")
    def retune(self, positions: Floats, gradients: Floats, current: Floats) -> Floats:
        tuner = self._tuner
        found = tuner.split(tuner.run_each(np.concatenate([positions, gradients], axis=-1)))
        guesses = list(map(fitted_guess, found[0::3], found[1::3]))
        self._adopt(guesses, NEXT)
        found = tuner.split(tuner.run_each(np.concatenate([current, current], axis=-1)))
        moved = np.array(current)
        blocks = unpack(moved, self.kernel.argument_shapes)
        for block, coordinates in zip(self._tuned, found[2::3], strict=True):
            blocks[block][...] = coordinates
        self._adopt(guesses, "")
        return moved

    def _adopt(self, guesses: list[tuple[Floats, Floats]], which: str) -> None:
        for block, guess in zip(self._tuned, guesses, strict=True):
            keys = guess_keys(self.space.blocks[block].coordinates, which)
            self._settings |= dict(zip(keys, guess, strict=True))
        self._configure()

    @deep_recursion()
    def explain_failure(self, x: Floats) -> Diagnostic:
        problem, space = self.problem, self.space
        point = Point(space.resolve, space.arguments, x[None], self.compile)
        broken = [requirement_test(problem, r, _NO_START) for r in space.requirements]
        for tests in (broken, [_finite_test(term) for term in space.terms]):
            if found := failures(problem, tests, point):
                return found[0]
        gradients = self.kernel.split(self.kernel.run(x)[1])
        culprits = (
            b.draw for b, g in zip(space.blocks, gradients, strict=True) if not np.isfinite(g).all()
        )
        draw = next(culprits, space.blocks[0].draw)
        message = f"{_NO_START}the density has no finite slope in `{draw.variable.name}`"
        return Diagnostic("E0601", message, draw.span, "look for `sqrt`, `log` or a division at 0")


def _whole(variable: Variable) -> Node:
    """An element that no statement draws is zero."""
    if len(variable.definitions) > 1 or variable.draws[0].guard is ir.TRUE:
        at = [ir.fresh_index(size) for size in variable.shape]
        return ir.tabulate(at, variable.read(at))
    (draw,) = variable.draws
    put = ir.put(ir.masked(draw.guard, variable.read(draw.at)), draw.at)
    return ir.array(
        variable.type, variable.shape, ir.loop_over([*draw.indices, *draw.elements], put)
    )


def _finite_test(term: Term) -> Test:
    def explain(value: float) -> Diagnostic:
        outcome = (
            "has probability zero" if value < 0 else f"has a log density of {show_number(value)}"
        )
        hint = "look for the log or the root of a negative number, or for 0 / 0"
        hint = hint if math.isnan(value) else "check that the model can give this value at all"
        return Diagnostic("E0601", f"{_NO_START}this {outcome}", term.statement.span, hint)

    return Test(term.statement.loops, ir.not_(ir.is_finite(term.value)), [term.value], explain)
