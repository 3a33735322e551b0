"""A block of jointly normal unknowns as a sparse linear system, about a reference point."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.quadratic import Product, products
from ppl.analysis.terms import Mentions, Obstacle, Piece, Term, regrouped
from ppl.binding.alike_rows import numbered
from ppl.binding.problem import Problem
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Variable
from ppl.solvers import sparse_normal
from ppl.transform.joint import Joint, split_guard
from ppl.transform.sums import factors

# Multiply-adds for a factorisation that is done once.
MAX_COST_ONCE = 2e10
# In each of the solver's two calls for a gradient. Its products do not fill vector lanes.
_INSTRUCTIONS_FOR_A_PRODUCT = 2


class _Entry(NamedTuple):
    """Each iteration adds `value` to P[row, column] or, without a column, to h[row]."""

    indices: tuple[Node, ...]
    mask: Node
    value: Node
    row: Node
    column: Node | None


class Block:
    def __init__(self, problem: Problem, joint: Joint, variables: Sequence[Variable]) -> None:
        self.problem, self.joint, self.variables = problem, joint, variables
        self.shapes = {variable: joint.shape(variable) for variable in variables}
        self.counts = problem.whole_numbers([ir.element_count(s) for s in self.shapes.values()])
        self.size = sum(self.counts)
        self._starts, start = {}, ir.ZERO
        for variable, shape in self.shapes.items():
            self._starts[variable], start = start, ir.add(start, ir.element_count(shape))
        self.reference = problem.provide(np.zeros(self.size))
        self.mentions = Mentions(variables)
        self.given = {variable: _with_given(joint, variable) for variable in variables}
        self._at_reference = ir.Rewriter(
            lambda node: self.element(self.reference, node) if self._is_read(node) else None
        )
        pinned = ir.Rewriter(
            lambda node: self.given[node.attr](node.args, node) if self._is_read(node) else None
        )
        self.terms = joint.mentioning(variables)
        self.products: list[Product] = []
        self.rest: list[Term] = []
        for term in (
            *(t.part(t.indices, pinned(t.value)) for t in self.terms),
            *self._idle_terms(),
        ):
            own, others = products(term, self.mentions)
            self.products += own
            constants = [p.piece._replace(node=self._at_reference(p.piece.node)) for p in own]
            self.rest += regrouped(term, [*others, *constants])

    def _is_read(self, node: Node) -> bool:
        return node.op == "read" and node.attr in self.shapes

    def _idle_terms(self) -> Iterator[Term]:
        for variable in self.variables:
            for indices, at, idle in self.joint.idle(variable, lambda s: isinstance(s, Draw)):
                density = ir.mul(-0.5, ir.add(ir.square(variable.read(at)), math.log(2 * math.pi)))
                yield Term(variable.span, indices, ir.masked(idle, density))

    def number(self, read: Node) -> Node:
        return ir.add(self._starts[read.attr], ir.flat_position(read.args, self.shapes[read.attr]))

    def element(self, vector: Node, read: Node) -> Node:
        return ir.get(vector, self.number(read))

    def entries(self) -> Iterator[_Entry]:
        for piece, left, right in self.products:
            is_square = left is right
            for own, other in ((left, right),) if is_square else ((left, right), (right, left)):
                pull = ir.mul(piece.weight, ir.mul(1 + is_square, self._at_reference(other.value)))
                for slope in own.slopes:
                    yield _entry(piece, [slope], pull, self.number(slope.node), None)
            for place, a in enumerate(left.slopes):
                for b in right.slopes[place:] if is_square else right.slopes:
                    twice = 2 if is_square and a is not b else 1
                    b = _renamed(b)
                    row, column = self.number(a.node), self.number(b.node)
                    weight = ir.mul(
                        piece.weight, ir.select(ir.eq(row, column), -2.0 * twice, -1.0 * twice)
                    )
                    yield _entry(piece, [a, b], weight, row, column)


def _with_given(joint: Joint, variable: Variable) -> Callable[[Sequence[Node], Node], Node]:
    """An element that `let` defines keeps its value; another is what is `drawn`."""
    given = [d for d in variable.definitions if isinstance(d, Assignment)]
    count = definedness.counter([definedness.visit_of(d) for d in given], variable.shape)
    puts = (
        ir.loop_over([*d.indices, *d.elements], ir.put(ir.masked(d.guard, d.value), d.at))
        for d in given
    )
    values = ir.array(ir.REAL, variable.shape, ir.together(puts))
    return lambda at, drawn: ir.select(
        joint.symbolic(ir.eq(count(*at), 0)), drawn, joint.symbolic(ir.get(values, *at))
    )


def _renamed(slope: Piece) -> Piece:
    renaming: dict[Node, Node] = {}
    for index in slope.indices:
        renaming[index] = ir.fresh_index(ir.substitute(ir.size_of(index), renaming))
    return Piece(tuple(renaming.values()), *(ir.substitute(part, renaming) for part in slope[1:]))


def _entry(
    piece: Piece, slopes: Sequence[Piece], value: Node, row: Node, column: Node | None
) -> _Entry:
    indices = (*piece.indices, *(index for slope in slopes for index in slope.indices))
    mask = ir.conjunction([piece.mask, *(slope.mask for slope in slopes)])
    for slope in slopes:
        value = ir.mul(value, slope.weight)
    return _Entry(indices, mask, value, row, column)


class System:
    """The block's precision and pull as the solver takes them, in the data's own pattern."""

    def __init__(self, block: Block, limit: float) -> None:
        problem, n = block.problem, block.size
        entries = list(block.entries())
        pairs = [entry for entry in entries if entry.column]
        if sum(problem.sizes.iterations(entry.indices) for entry in pairs) > MAX_COST_ONCE / 10:
            raise Obstacle("the block has too many pairs of elements that meet in one term")
        size = problem.provide_number(n)
        places = [_pattern(entry, size) for entry in pairs]
        keys = [
            found.astype(np.int64).ravel()
            for found in problem.evaluate([keys for _, keys in places])
        ]
        with problem.timing("gaussian_plan"):
            ends = np.cumsum([n, *map(len, keys)])
            # An iteration that adds nothing has the key 0, and goes with the first pivot.
            every = np.concatenate([np.arange(n) * (n + 1), *(np.maximum(k - 1, 0) for k in keys)])
            codes, count = numbered(every)
            pattern = np.empty(count, np.int64)
            pattern[codes] = every
            schedule = sparse_normal.plan(n, *np.divmod(pattern, n), limit)
            slots = np.split(codes, ends)[1:-1]
        if isinstance(schedule, sparse_normal.TooCostly):
            raise Obstacle(f"factorising its precision would take over {limit:,.0f} steps")
        self.count, self.program = size, problem.provide(schedule.program)
        problem.sizes.price(self.program, _INSTRUCTIONS_FOR_A_PRODUCT * schedule.cost)
        self._state_size, self._scratch = map(
            problem.provide_number, (schedule.state_size, schedule.scratch_size)
        )
        first_pull = problem.provide_number(len(pattern))
        targets = iter(
            ir.get(problem.provide(found), at) for found, (at, _) in zip(slots, places, strict=True)
        )
        writes = [
            (entry, next(targets) if entry.column else ir.add(first_pull, entry.row))
            for entry in entries
        ]
        self.values, self.moving_work = _assembled(problem, writes, ir.add(first_pull, size))

    def state(self, values: Node) -> Node:
        return ir.solve("gaussian", "reduce", self._state_size, self._scratch, self.program, values)

    def call(self, function: str, size: Node, values: Node, state: Node, *key: Node) -> Node:
        return ir.solve(
            "gaussian", function, size, self._scratch, self.program, values, state, *key
        )


def _pattern(entry: _Entry, size: Node) -> tuple[Node, Node]:
    """An iteration's place among those that differ in their element of P, and those elements."""
    assert entry.column
    loops = [index for index in entry.indices if index in entry.row.free | entry.column.free]
    tests = [test for test in ir.conjuncts(split_guard(entry.mask)[0]) if test.free <= set(loops)]
    low, high = ir.minimum(entry.row, entry.column), ir.maximum(entry.row, entry.column)
    key = ir.masked(ir.conjunction(tests), ir.add(ir.add(ir.mul(high, size), low), 1))
    place, count = ir.numbering(loops)
    return place, ir.array(ir.INT, [count], ir.loop_over(loops, ir.put(key, [place])))


def _assembled(
    problem: Problem, writes: list[tuple[_Entry, Node]], size: Node
) -> tuple[Node, float]:
    """The vector of values, and the work that it takes at each call. Sums that the data fixes up
    to one factor are done once."""
    by_factor: dict[Node, list[Node]] = {}
    direct, work = [], 0.0
    for entry, target in writes:
        factor, value = ir.const(1.0), ir.masked(entry.mask, entry.value)
        if value.varies and entry.indices:
            factor, value = factors(value, entry.indices)
            number, factor = _fixed_and_varying(factor)
            value = ir.times(value, number)
        # Loops that only add up go innermost, where they need no scattered writes.
        order = (
            sorted(entry.indices, key=lambda index: index not in target.free)
            if ir.is_rectangular(entry.indices)
            else entry.indices
        )
        if value.varies:
            direct.append(ir.loop_over(order, ir.put(ir.masked(entry.mask, entry.value), [target])))
            work += problem.sizes.iterations(entry.indices)
        else:
            by_factor.setdefault(factor, []).append(ir.loop_over(order, ir.put(value, [target])))
    k = ir.fresh_index(size)
    sums = [
        ir.times(ir.get(ir.array(ir.REAL, [size], ir.together(puts)), k), f)
        for f, puts in by_factor.items()
    ]
    return ir.array(
        ir.REAL, [size], ir.together([ir.loop(k, ir.put(ir.real(ir.total(sums)), [k])), *direct])
    ), work


def _fixed_and_varying(factor: Node) -> tuple[Node, Node]:
    if not factor.varies:
        return factor, ir.const(1.0)
    if factor.op == "neg":
        number, rest = _fixed_and_varying(factor.args[0])
        return ir.neg(number), rest
    if factor.op == "mul":
        (a, x), (b, y) = map(_fixed_and_varying, factor.args)
        return ir.mul(a, b), ir.mul(x, y)
    return ir.const(1.0), factor
