"""A plan on native code, as the Markov chain methods use it."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.analysis.terms import Term
from ppl.backend.kernel import Kernel, unpack
from ppl.binding.failures import Point, Test, failures, loops_over, requirement_test
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, show_number
from ppl.inference import symmetry
from ppl.inference.recentring import fitted_guess
from ppl.inference.state import State
from ppl.ir import Node
from ppl.ir.model import Axis, Requirement, Variable
from ppl.ir.schema import Dimension
from ppl.planning.plan import Plan
from ppl.recursion import deep_recursion
from ppl.results.elements import ElementNames, NamedArray
from ppl.results.posterior import Finding
from ppl.sampling.target import Floats, Sweeps, Target
from ppl.transform.joint import Joint
from ppl.transform.unconstrain import NEXT, Unconstrained, guess_keys

_RETUNED_AT_ONCE = 1 << 22
_NO_START = "no starting point works: "
# Vector code does about this many of the IR's scalar instructions in a nanosecond.
_INSTRUCTIONS_PER_NANOSECOND = 10


class Density(Target):
    """With `recentring`, its coordinates change during warm-up. Without a `plan`, the `sampled`
    variables are taken as the model has them, with nothing summed or integrated out."""

    def __init__(
        self,
        problem: Problem,
        sampled: Sequence[Variable],
        *,
        recentring: bool,
        plan: Plan | None = None,
        pooling: bool = True,
    ) -> None:
        if plan is None:
            plan = Plan(Joint(problem.model), sampled=list(sampled))
            for variable in sampled:
                plan.joint.add_prior(variable)
        self.problem, self.plan, self.sampled = problem, plan, sampled
        swept = [update.variable for update in plan.updates]
        self.variables = [*sampled, *swept]
        self.space = Unconstrained(
            plan.joint,
            sampled,
            swept,
            recentring=recentring and plan.jacobians,
            jacobians=plan.jacobians,
            folding=plan.folding,
            pooling=pooling,
        )
        self._state = State(plan, self.space)
        self._stored = self._state.reading(self._state.stored)
        # What a row of draws holds.
        self.arguments = (*self.space.arguments, *[self._state.stored] * bool(swept))
        density = self.space.log_density()
        if swept:
            density = density.with_roots(
                list(map(self._state.reading(self._state.live), density.roots))
            )
        self.kernel = problem.density_kernel(density, repeated=bool(self.variables))
        self.dimension, self.address = self.kernel.input_size, self.kernel.address
        self.gradient_cost = (
            problem.sizes.work(self.kernel.program.roots)[1] / _INSTRUCTIONS_PER_NANOSECOND
        )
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
        self._compiled: dict[tuple[ir.Program, float], Kernel] = {}
        self.sweeps = self._compile_sweeps() if swept else None
        self.is_shared = any(kernel.is_shared for kernel in self._kernels)
        self._configure()
        self.monitored = [self.resolve(whole(variable)) for variable in self.variables]
        # What convergence is judged on, and the positions of those that are only some elements.
        self.watched = list(self.monitored)
        self._chosen: dict[Variable, NDArray[np.intp]] = {}
        self._unlabelled: list[Dimension] | None = None

    def resolve(self, node: Node) -> Node:
        """An expression of the model as a function of a row of draws, and of random keys."""
        return (
            self._stored(self.space.resolve(node))
            if self.plan.updates
            else self.space.resolve(node)
        )

    def _compile_sweeps(self) -> Sweeps:
        state, problem = self._state, self.problem
        kernel = problem.sweep_kernel(state.sweep(), state.start())
        self._kernels.append(kernel)
        size, recorded = problem.whole_numbers([state.size, state.recorded])
        cost = problem.sizes.work(kernel.program.roots)[1] / _INSTRUCTIONS_PER_NANOSECOND
        addresses = kernel.start_address, kernel.address
        return Sweeps(size, recorded, *addresses, kernel.new_workspace, cost)

    def compile(self, program: ir.Program, calls: float = 1) -> Kernel:
        """A kernel that follows this density's coordinates as they change."""
        if (program, calls) not in self._compiled:
            self._kernels.append(self.problem.kernel(program, calls))
            self._compiled[program, calls] = self._kernels[-1]
            self._configure()
        return self._compiled[program, calls]

    def prepare(self) -> None:
        """Compiles what sampling needs, so that its clock leaves compilation out."""
        _ = self.watcher, self.tunable and self._tuner

    @functools.cached_property
    def monitor(self) -> Kernel:
        return self.compile(ir.Program(self.arguments, tuple(self.monitored)), calls=8000)

    def watch(self, node: Node, packed: Node, present: NDArray[np.bool_]) -> None:
        """If `node` is monitored, only its elements that are `present` count. `packed` has them."""
        if node in self.watched:
            place = self.watched.index(node)
            self.watched[place] = packed
            self._chosen[self.variables[place]] = np.flatnonzero(present)

    @functools.cached_property
    def watcher(self) -> Kernel:
        program = ir.Program(self.arguments, tuple(self.watched))
        return self.compile(program, calls=8000) if self._chosen else self.monitor

    @functools.cached_property
    def _tuner(self) -> Kernel:
        return self.compile(self.space.recentring(), calls=1000)

    def _configure(self) -> None:
        for kernel in self._kernels:
            kernel.configure(self._settings)

    def new_workspace(self, state: Floats | None = None) -> Floats:
        return self.kernel.new_workspace(state)

    def values(self, rows: Floats) -> list[Floats]:
        """Each of `variables`, behind the leading axes of the rows."""
        return self.monitor.split(self.monitor.run_each(rows))

    def canonical(self, points: Floats) -> Floats:
        """Both signs of a folded coordinate mean the same."""
        if not any(block.is_folded for block in self.space.blocks):
            return points
        points = np.array(points)
        parts = unpack(points, self.kernel.argument_shapes)
        for block, coordinates in zip(self.space.blocks, parts, strict=True):
            if block.is_folded:
                np.abs(coordinates, out=coordinates)
        return points

    def unknowns(self, positions: Floats) -> Floats:
        if not self._unlabelled:
            return self.watcher.run_each(positions)
        return np.concatenate(
            self._invariants(positions.reshape(-1, positions.shape[-1])), axis=-1
        ).reshape((*positions.shape[:-1], -1))

    def _invariants(self, rows: Floats) -> list[Floats]:
        pairs = zip(self.variables, self.values(rows), strict=True)
        return [
            symmetry.invariants(self.problem, v, draws, self._unlabelled or [])
            for v, draws in pairs
        ]

    @functools.cached_property
    def unknown_names(self) -> ElementNames:
        pairs = zip(self.variables, self.monitor.output_shapes, strict=True)
        return ElementNames(
            self._labelled(v, shape)._replace(chosen=self._chosen.get(v)) for v, shape in pairs
        )

    @property
    def array_sizes(self) -> Sequence[int]:
        return self.unknown_names.sizes

    def _labelled(self, variable: Variable, shape: Sequence[int]) -> NamedArray:
        axes = self.problem.axes(variable.axes, shape)
        return NamedArray(variable.name, [axis.labels for axis in axes])

    @deep_recursion()
    def ignore_labels(self, positions: Floats) -> Finding | None:
        if self._unlabelled is not None:
            return None
        problem, row = self.problem, positions[0, -1]
        dimensions = symmetry.candidates(problem, self.variables)
        rows = np.concatenate([chain[:: max(len(chain) // 3, 1)] for chain in positions[:4]])
        points = dict(zip(self.variables, self.values(rows), strict=True))
        self._unlabelled = found = dimensions and symmetry.interchangeable(
            problem, self.plan.joint, points, dimensions
        )
        if not found:
            return None
        shapes, invariants = self.monitor.output_shapes, self._invariants(row[None])
        self.unknown_names = ElementNames(
            NamedArray(variable.name, [[f"sorted {k}" for k in range(values.size)]])
            if symmetry.is_affected(variable, found)
            else self._labelled(variable, shape)
            for variable, shape, values in zip(self.variables, shapes, invariants, strict=True)
        )
        names = [f"`{v.name}`" for v in problem.model.unknowns if symmetry.is_affected(v, found)]
        message = (
            f"The model cannot tell the values of {' or '.join(d.name for d in found)} apart, so "
            f"their labels can switch, and the summaries of {', '.join(names)} mix them up. "
            "Convergence is judged on what does not depend on the labels."
        )
        advice = (
            "To pin the labels down, use `Ordered`, or give each its own prior; "
            "or read one chain's draws."
        )
        return Finding(message, advice)

    @np.errstate(all="ignore")
    def retune(self, positions: Floats, gradients: Floats, current: Floats) -> Floats:
        tuner = self._tuner
        found = tuner.split(tuner.run_each(np.concatenate([positions, gradients], axis=-1)))
        guesses = list(map(fitted_guess, found[0::3], found[1::3]))
        self._adopt(guesses, NEXT)
        moved = np.array(current)
        # Vast points go a few at a time, since the tuner needs five times their room.
        for some in np.array_split(moved, min(moved.size // _RETUNED_AT_ONCE + 1, len(moved))):
            found = tuner.split(tuner.run_each(np.concatenate([some, some], axis=-1)))
            blocks = unpack(some, self.kernel.argument_shapes)
            for block, coordinates in zip(self._tuned, found[2::3], strict=True):
                blocks[block][...] = coordinates
        self._adopt(guesses, "")
        return moved

    def tuning(self) -> Iterator[Floats]:
        self._settings = {key: np.array(value) for key, value in self._settings.items()}
        yield from self._settings.values()
        self._configure()

    def _adopt(self, guesses: list[tuple[Floats, Floats]], which: str) -> None:
        for block, guess in zip(self._tuned, guesses, strict=True):
            keys = guess_keys(self.space.blocks[block].coordinates, which)
            self._settings |= dict(zip(keys, guess, strict=True))
        self._configure()

    @deep_recursion()
    def explain_failure(self, x: Floats) -> Diagnostic:
        problem, space = self.problem, self.space
        point, prefix = (
            Point(self.resolve, self.arguments, x[None], self.compile),
            _NO_START * bool(self.variables),
        )
        walls = [t.origin for t in space.terms if t.intact and isinstance(t.origin, Requirement)]
        in_order = sorted(space.terms, key=lambda term: (not term.intact, term.span.start))
        for tests in (
            [requirement_test(problem, r, prefix) for r in walls],
            [_finite_test(t, prefix) for t in in_order],
        ):
            if found := failures(problem, tests, point):
                return found[0]
        variable = self.variables[0]
        if not self.plan.updates:
            pairs = zip(space.blocks, self.kernel.split(self.kernel.run(x)[1]), strict=True)
            variable = next(
                (b.draw.variable for b, g in pairs if not np.isfinite(g).all()), variable
            )
        message = f"{prefix}the density has no finite slope in `{variable.name}`"
        return Diagnostic(
            "E0601", message, variable.span, "look for `sqrt`, `log` or a division at 0"
        )


def whole(variable: Variable) -> Node:
    """An element that no statement draws is zero."""
    if len(variable.definitions) > 1 or variable.draws[0].guard is ir.TRUE:
        at = [ir.fresh_index(size) for size in variable.shape]
        return ir.tabulate(at, variable.read(at))
    (draw,) = variable.draws
    put = ir.put(ir.masked(Dependence().split(draw.guard)[0], variable.read(draw.at)), draw.at)
    return ir.array(
        variable.type, variable.shape, ir.loop_over([*draw.indices, *draw.elements], put)
    )


def _finite_test(term: Term, prefix: str) -> Test:
    def explain(value: float) -> Diagnostic:
        if value > 0 and term.origin is None:
            hint = "give it a proper prior, or more data"
            return Diagnostic("E0601", "the posterior of this unknown is improper", term.span, hint)
        outcome = f"has a log density of {show_number(value)}"
        if value < 0:
            outcome = (
                "has probability zero" if term.origin else "has no value that the evidence allows"
            )
        hint = "look for the log or the root of a negative number, or for 0 / 0"
        hint = hint if math.isnan(value) else "check that the model can give this value at all"
        return Diagnostic("E0601", f"{prefix}this {outcome}", term.span, hint)

    loops = loops_over([Axis(ir.size_of(index)) for index in term.indices], term.indices)
    if term.origin:
        # A rewritten term may run over other things than its statement's rows.
        own = {loop.index: loop for loop in term.origin.loops}
        loops = [own.get(loop.index, loop) for loop in loops]
    return Test(loops, ir.not_(ir.is_finite(term.value)), [term.value], explain)
