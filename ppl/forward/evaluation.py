"""Expressions of a model, at draws of some of its unknowns. The others are drawn forward."""

import functools
import math
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ppl import ir
from ppl.analysis.kinds import why_not_drawable
from ppl.backend.kernel import Floats, Kernel
from ppl.binding.failures import Point, Test, failures
from ppl.binding.problem import Problem
from ppl.data.dataset import Integers
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.schedule import scheduled
from ppl.inference.reporting import seed_key
from ppl.inference.sample import Sample, compact_values, identities
from ppl.ir import Node
from ppl.ir.model import DRAW_NUMBER, SEED, Assignment, Draw, Model, Variable
from ppl.recursion import deep_recursion
from ppl.transform.constrain import assigning
from ppl.transform.resolve import Resolver
from ppl.transform.unconstrain import drawn_forward

# Gives (draw, ...) for each variable. A single draw stands for all.
Fetch = Callable[[Sequence[Variable]], list[Floats]]

BLOCK_VALUES = 1 << 22
_WORTH_THREADS = 2e6
_FIRST_ROW = ir.input_("#first_row", ir.INT, role="argument")
# Keeps these random keys apart from those of a fit that had the same seed.
_OWN_KEYS = 1 << 40


class Evaluator:
    """The `known` variables take their values from `fetch`. One that is known in part has, for each
    element, its place among the fetched values, or -1 if it is to be drawn.

    `numbers` are the draws' numbers. Draw `n` takes fetched draw `n`, counted round and round, and
    its random keys depend on just `n` and the seed. So values from separate calls belong together.
    `cells` are the variables that the text may read before it draws them.
    """

    def __init__(
        self,
        problem: Problem,
        numbers: Integers,
        known: Mapping[Variable, Integers | None],
        fetch: Fetch,
        *,
        seed: int = 0,
        threads: int = 1,
        cells: Collection[Variable] = (),
    ) -> None:
        self.problem, self.numbers, self._threads = problem, numbers, threads
        self._known, self._fetch, self._cells = known, fetch, cells
        self._key = seed_key(seed + _OWN_KEYS)
        self._arguments: dict[Variable, tuple[Node, Node | None]] = {}
        self._fetched: dict[Variable, Floats] = {}
        self._kernels: dict[ir.Program, Kernel] = {}
        formulas = {
            variable: functools.partial(self._read, variable)
            for variable in known
            if self._is_whole(variable) and len(variable.draws) == len(variable.definitions)
        }
        self.resolve = Resolver(self._assignments, formulas, arrange=self._arranged)

    def forgetting(self, variables: Collection[Variable], numbers: Integers) -> "Evaluator":
        """One for these draws, in which the `variables` are drawn forward too."""
        known = {v: places for v, places in self._known.items() if v not in variables}
        other = Evaluator(
            self.problem, numbers, known, self._fetch, threads=self._threads, cells=self._cells
        )
        other._fetched |= self._fetched
        return other

    def _is_whole(self, variable: Variable) -> bool:
        places = self._known[variable]
        return places is None or bool((places >= 0).all())

    def _argument(self, variable: Variable) -> tuple[Node, Node | None]:
        if variable not in self._arguments:
            key, places = f"#known{len(self._arguments)}", self._known[variable]
            if places is None:
                shape, table = list(map(self.problem.resolve_fixed, variable.shape)), None
            else:
                shape = [self.problem.provide_number(int(places.max(initial=0)) + 1)]
                table = self.problem.provide(places)
            self._arguments[variable] = ir.input_(key, ir.REAL, shape, "argument"), table
        return self._arguments[variable]

    def _read(self, variable: Variable, at: Sequence[Node]) -> Node:
        argument, table = self._argument(variable)
        if table:
            at = [ir.clamp(ir.get(table, *at), argument.shape[0])]
        return ir.convert(ir.get(argument, *at), variable.type)

    def _assignments(self, draw: Draw) -> list[Assignment]:
        variable = draw.variable
        if variable in self._known and self._is_whole(variable):
            return [assigning(draw, self._read(variable, draw.at))]
        if error := why_not_drawable(variable):
            raise PplError(error)
        (drawn,) = drawn_forward(draw)
        if variable in self._known and (table := self._argument(variable)[1]):
            is_known = ir.le(0, ir.get(table, *draw.at))
            # A recurrence's random numbers are made ahead of it, where this choice is out of sight.
            randoms = (n for n in ir.postorder([drawn.value]) if n.op == "random")
            spared = {n: ir.masked(ir.not_(is_known), n) for n in randoms if not draw.elements}
            value = ir.replace(drawn.value, spared)
            drawn.value = ir.select(is_known, self._read(variable, draw.at), value)
        return [drawn]

    def _arranged(self, assignments: list[Assignment]) -> list[Assignment]:
        has_cells = any(assignment.variable in self._cells for assignment in assignments)
        return scheduled(self.problem, assignments) if has_cells else assignments

    def _needed(self, resolved: Sequence[Node]) -> list[Variable]:
        reached = set(ir.postorder(resolved))
        needed = [v for v, (argument, _) in self._arguments.items() if argument in reached]
        if new := [variable for variable in needed if variable not in self._fetched]:
            for variable, values in zip(new, self._fetch(new), strict=True):
                flat, places = values.reshape(len(values), -1), self._known[variable]
                width = None if places is None else int(places.max(initial=0)) + 1
                self._fetched[variable] = flat[:, :width]
        return needed

    def _signature(self, needed: Sequence[Variable]) -> tuple[Node, ...]:
        return (*(self._arguments[variable][0] for variable in needed), SEED, DRAW_NUMBER)

    def _rows(self, needed: Sequence[Variable], numbers: Integers, *more: float) -> Floats:
        parts = [self._fetched[v][numbers % len(self._fetched[v])] for v in needed]
        keys = np.column_stack(np.broadcast_arrays(self._key, numbers, *more))
        return np.concatenate([*parts, keys], axis=1, dtype=np.float64)

    def _kernel(self, program: ir.Program, repeats: int = 1) -> Kernel:
        if program not in self._kernels:
            self._kernels[program] = self.problem.kernel(program, repeats * len(self.numbers))
        return self._kernels[program]

    def _run(self, kernel: Kernel, rows: Floats) -> list[Floats]:
        work = len(rows) * self.problem.sizes.work(kernel.program.roots)[1]
        return kernel.split(kernel.run_each(rows, self._threads if work > _WORTH_THREADS else 1))

    def blocks(
        self, nodes: Sequence[Node], numbers: Integers | None = None
    ) -> Iterator[list[Floats]]:
        """(draw, *shape) for each closed expression, over one stretch of draws after another."""
        numbers = self.numbers if numbers is None else numbers
        with deep_recursion():
            resolved = tuple(map(self.resolve, nodes))
            needed = self._needed(resolved)
            kernel = self._kernel(ir.Program(self._signature(needed), resolved))
        length = max(BLOCK_VALUES // (kernel.input_size + kernel.output_size), self._threads)
        for start in range(0, max(len(numbers), 1), length):
            yield self._run(kernel, self._rows(needed, numbers[start : start + length]))

    def values(self, nodes: Sequence[Node], numbers: Integers | None = None) -> list[Floats]:
        """(draw, *shape) for each closed expression."""
        return [np.concatenate(parts) for parts in zip(*self.blocks(nodes, numbers), strict=True)]

    def by_rows(self, index: Node, elements: Sequence[Node]) -> Iterator[list[Floats]]:
        """(draw, row) for each expression of `index`, over one stretch of rows after another."""
        with deep_recursion():
            problem, size, draws = self.problem, ir.size_of(index), len(self.numbers)
            (count,) = problem.whole_numbers([size])
            length = max(min(count, BLOCK_VALUES // max(draws * len(elements), 1)), 1)
            offset = ir.fresh_index(problem.provide_number(length))
            row = {index: ir.clamp(ir.add(_FIRST_ROW, offset), size)}
            wholes = [ir.tabulate([index], node) for node in elements]
            parts = [ir.tabulate([offset], ir.substitute(node, row)) for node in elements]
            outputs = tuple(map(self.resolve, parts))
            stretches = range(0, count, length)
            # An array that the elements read, such as a recurrence, is made for each stretch.
            repeated = len(stretches) * problem.sizes.work(outputs)[1]
            is_wasteful = repeated > 3 * problem.sizes.work(map(self.resolve, wholes))[1]
            needed = self._needed(outputs)
            # Each stretch also takes the arguments of all draws at once.
            width = sum(self._fetched[variable].shape[1] for variable in needed)
            is_wasteful |= width > max(count * len(elements), BLOCK_VALUES / max(draws, 1))
            program = ir.Program((*self._signature(needed), _FIRST_ROW), outputs)
            kernel = None if is_wasteful else self._kernel(program, len(stretches))
        if kernel is None:
            yield from _transposed(self.blocks(wholes), (draws, len(elements), count), stretches)
            return
        rows = self._rows(needed, self.numbers, 0)
        for start in stretches:
            rows[:, -1] = start
            yield [values[:, : count - start] for values in self._run(kernel, rows)]

    @deep_recursion()
    def failures(self, tests: Sequence[Test], numbers: Integers) -> list[Diagnostic]:
        """For each test that fails in any of these draws, where it first does."""
        if not tests:
            return []
        verdicts = self.values([failing(test) for test in tests], numbers)
        found = []
        for test, failed in zip(tests, verdicts, strict=True):
            if failed.any():
                needed = self._needed([self.resolve(n) for n in (failing(test), *test.shown)])
                rows = self._rows(needed, numbers[[np.argmax(failed)]])
                point = Point(self.resolve, self._signature(needed), rows, self._kernel)
                found += failures(self.problem, [test], point)
        return found


def _transposed(
    blocks: Iterable[list[Floats]], shape: tuple[int, int, int], stretches: range
) -> Iterator[list[Floats]]:
    """Blocks of draws become blocks of rows, by way of a file of (draw, expression, row)."""
    draws, expressions, count = shape
    with tempfile.TemporaryFile(buffering=0) as file:
        for block in blocks:
            np.stack(block, axis=1).tofile(file)
        for start in stretches:
            part = np.empty((draws * expressions, min(stretches.step, count - start)))
            for line, target in enumerate(part):
                file.seek(part.itemsize * (line * count + start))
                file.readinto(target.data)
            yield list(part.reshape(draws, expressions, -1).swapaxes(0, 1))


def failing(test: Test) -> Node:
    return ir.reduce_over("or", [loop.index for loop in test.loops], test.failing)


def spread(sample: Sample, most: int | None) -> Integers:
    """The numbers of at most so many draws, evenly spaced, counted through chain after chain."""
    total = math.prod(sample.shape)
    count = min(total, most or total)
    return np.arange(count) * total // max(count, 1)


def draws_of(sample: Sample, variables: Sequence[Variable]) -> list[Floats]:
    """(draw, *axes) for each, with the chains end to end."""
    return list(map(_end_to_end, sample.values(variables)))


def _compact_draws(sample: Sample, variables: Sequence[Variable]) -> list[Floats]:
    return list(map(_end_to_end, compact_values(sample, variables)))


def _end_to_end(chains: Floats) -> Floats:
    return chains.reshape((math.prod(chains.shape[:2]), *chains.shape[2:]))


class Counterparts:
    """Fetches a sample's draws for the unknowns of another rewriting of its model."""

    def __init__(self, sample: Sample, model: Model) -> None:
        theirs = {name: variable for variable, name in identities(sample.problem.model).items()}
        self.pairs = {v: theirs[name] for v, name in identities(model).items() if name in theirs}
        self._sample = sample

    def __call__(self, variables: Sequence[Variable]) -> list[Floats]:
        return _compact_draws(self._sample, [self.pairs[variable] for variable in variables])


def at_draws(sample: Sample, most: int | None = None, threads: int = 1) -> Evaluator:
    """For expressions of `sample.problem.model`, at all of the draws or at `most` of them."""
    known = dict.fromkeys(sample.problem.model.unknowns)
    fetch = functools.partial(_compact_draws, sample)
    return Evaluator(sample.problem, spread(sample, most), known, fetch, threads=threads)
