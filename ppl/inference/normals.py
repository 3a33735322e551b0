"""Integrating out a block of unknowns that are jointly normal, given the rest.

The block's terms are expanded about a reference point near its mean, so that large offsets in the
data cost no digits. What the data fixes is summed once; a sparse Cholesky factorisation does the
rest, and along a chain that is the information form of the Kalman filter.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.conjugacy import conjugacy
from ppl.analysis.kinds import is_chain
from ppl.analysis.monomials import monomials
from ppl.analysis.quadratic import NotQuadratic, Product, products
from ppl.analysis.terms import Mentions, Obstacle, Piece, Term, regrouped
from ppl.inference.alike_rows import numbered
from ppl.inference.problem import Problem
from ppl.inference.target import Floats
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Variable
from ppl.solvers import sparse_normal
from ppl.transform.constrain import assigning, bounded, constrain, is_unbounded
from ppl.transform.joint import Joint, split_guard
from ppl.transform.resolve import Reader, Resolver
from ppl.transform.sums import factors

# Multiply-adds for a factorisation that is done once. One at each gradient may take this many
# times the work of the plain terms.
MAX_COST_ONCE, MAX_COST_RATIO = 2e10, 30
# Products that a gradient takes, and elements that a dense metric whitens at little cost.
_TINY_WORK, _EASY_SIZE = 64, 64
# Below this, a pivot has lost more than half of its digits.
_LEAST_PIVOT_RATIO = 1e-9
# The integral cancels against the terms at the reference point, so it must not be vast.
_NO_DIGITS_LEFT, _LARGEST_LOG_INTEGRAL = 1e-14, 1e13


class Scale(NamedTuple):
    """Each term's precision is a fixed number times one element of `variable` to the `power`."""

    variable: Variable
    power: float
    owners: Floats


class Moments(NamedTuple):
    """Of a variable's elements, where any common scale is 1."""

    mean: Floats
    variance: Floats
    scale: Scale | None


def normal_candidates(
    joint: Joint, pool: Sequence[Variable], sampled: Collection[Variable]
) -> tuple[list[Variable], dict[Variable, Obstacle]]:
    """The largest set in `pool` that the density is quadratic in, and why the others are out.

    One that the prior of a `sampled` variable outside the set reads is left out too, since
    integrating it out would stand in the way of non-centring.
    """
    block = {variable: None for variable in pool if _is_real_line(joint, variable)}
    obstacles: dict[Variable, Obstacle] = {}
    pending = joint.mentioning(block)
    while pending:
        term, mentions = pending.pop(), Mentions(block)
        culprit, reason = term.value, ""
        owner = term.origin.variable if isinstance(term.origin, Draw) else None
        if term.wall:
            reason = "a condition on it cuts its distribution off"
        elif owner and owner in sampled and owner not in block:
            reason = f"it shapes the prior of `{owner.name}`, which is sampled"
        else:
            try:
                products(term, mentions)
            except NotQuadratic as error:
                culprit, reason = error.node, "the density is not normal in it"
        for variable in {read.attr: None for read in mentions.reads(culprit)} if reason else ():
            del block[variable]
            obstacles[variable] = Obstacle(reason, term.span)
            pending += [
                t for t in joint.mentioning([variable]) if any(v in block for v in t.variables)
            ]
    return list(block), obstacles


def _is_real_line(joint: Joint, variable: Variable) -> bool:
    supports = [draw.law.support for draw in variable.draws]
    plain = all(
        s.type is ir.REAL and is_unbounded(s) and not s.structure and not s.atoms for s in supports
    )
    given = [d for d in variable.definitions if isinstance(d, Assignment)]
    return plain and all(
        joint.dependence.is_fixed(node) for d in given for node in (d.value, d.guard)
    )


class _Entry(NamedTuple):
    """Each iteration adds `value` to P[row, column] or, without a column, to h[row]."""

    indices: tuple[Node, ...]
    mask: Node
    value: Node
    row: Node
    column: Node | None


class _Block:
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


class _System:
    """The block's precision and pull as the solver takes them, with the pattern found in the data."""

    def __init__(self, block: _Block, limit: float) -> None:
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
            # The key 0 is of an iteration that adds nothing, and goes with the first of the diagonal.
            every = np.concatenate([np.arange(n) * (n + 1), *(np.maximum(k - 1, 0) for k in keys)])
            codes, count = numbered(every)
            pattern = np.empty(count, np.int64)
            pattern[codes] = every
            schedule = sparse_normal.plan(n, *np.divmod(pattern, n), limit)
            slots = np.split(codes, ends)[1:-1]
        if isinstance(schedule, sparse_normal.TooCostly):
            raise Obstacle(f"factorising its precision would take over {limit:,.0f} steps")
        self.count, self.program = size, problem.provide(schedule.program)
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


def integrate(
    problem: Problem, joint: Joint, variables: Sequence[Variable], key: Node, *, asked: bool
) -> dict[Variable, Moments]:
    """Takes the block out of `joint`, if that pays or is `asked` for. Gives its moments, if at
    most one scale bears on them."""
    block = _Block(problem, joint, variables)
    if not block.size:
        raise Obstacle("it has no elements")
    is_fixed, scale = _common_scale(block)
    plain_work = sum(
        problem.sizes.iterations([*product.piece.indices, *slope.indices])
        for product in block.products
        for slope in product.left.slopes
    )
    if not asked and not (is_fixed and _is_conjugate(block, scale)):
        _refuse_if_easy(block, plain_work)
    limit = MAX_COST_ONCE if is_fixed else 2e5 + MAX_COST_RATIO * plain_work
    system = _System(block, limit)
    if system.moving_work > limit:
        raise Obstacle("its precision would be costly to build at every step")
    values, state, variances, reference = _solve(block, system, scale)
    problem.inputs.add(block.reference.attr.key, reference)
    terms = list(block.rest)
    if is_fixed:
        values_node, state_node = problem.provide(values), problem.provide(state)
    else:
        values_node, state_node = system.values, system.state(system.values)
    terms.append(Term(variables[0].span, (), _log_integral(state_node, is_fixed)))
    drawn = system.call("sample", system.count, values_node, state_node, key)
    spread: Reader = lambda at: ir.const(1.0)  # noqa: E731
    if scale:
        owner = _owner(problem, joint, scale)
        each = ir.fresh_index(system.count)
        terms.append(
            Term(variables[0].span, (each,), ir.mul(-scale.power / 2, ir.log(owner([each]))))
        )
        spread = lambda at: ir.apply("pow", owner(at), -scale.power / 2)  # noqa: E731
    joint.replace(block.terms, terms)
    for variable in variables:

        def recover(at: Sequence[Node], variable: Variable = variable) -> Node:
            read = variable.read(at)
            deviation = ir.mul(spread([block.number(read)]), block.element(drawn, read))
            return block.given[variable](
                at, ir.add(block.element(block.reference, read), deviation)
            )

        joint.recoveries[variable] = recover
    if not is_fixed:
        return {}
    ends = np.cumsum(block.counts)
    return {
        variable: Moments(
            reference[own], variances[own], scale and scale._replace(owners=scale.owners[own])
        )
        for variable, own in zip(variables, map(slice, ends - block.counts, ends), strict=True)
        if len(variable.draws) == len(variable.definitions)
    }


def _is_conjugate(block: _Block, scale: Scale | None) -> bool:
    """Whether the common scale, if there is one, will have a closed form too."""
    if scale is None:
        return True
    others = [term for term in block.joint.mentioning([scale.variable]) if term not in block.terms]
    try:
        found = conjugacy(
            scale.variable, [*others, *(t for t in block.rest if scale.variable in t.variables)]
        )
    except Obstacle:
        return False
    return found.family == "gamma"


def _refuse_if_easy(block: _Block, plain_work: float) -> None:
    """NUTS gets more from each draw in a few dimensions than in the one or two that would be left."""
    problem, variables = block.problem, block.variables
    if any(map(is_chain, variables)):
        return
    if plain_work <= _TINY_WORK:
        raise Obstacle("the block is so small that sampling it is quicker")
    priors = (term for term in block.terms if isinstance(term.origin, Draw))
    has_fixed_prior = all(v in variables for term in priors for v in term.variables)
    rows = max(problem.sizes.iterations(product.piece.indices) for product in block.products)
    if has_fixed_prior and block.size <= _EASY_SIZE and rows <= 2 * _EASY_SIZE:
        raise Obstacle("it is nearly independent of the rest, so sampling it is quicker")


def _log_integral(state: Node, is_fixed: bool) -> Node:
    """NaN where a scale is so small that rounding would make up a mode."""
    value, pivot_ratio = ir.get(state, ir.ZERO), ir.frozen(ir.get(state, ir.ONE))
    is_sound = ir.and_(ir.lt(value, _LARGEST_LOG_INTEGRAL), ir.lt(_NO_DIGITS_LEFT, pivot_ratio))
    return value if is_fixed else ir.select(is_sound, value, ir.NAN)


def _common_scale(block: _Block) -> tuple[bool, Scale | None]:
    """Whether the block's mean is fixed: no other unknown bears on it, but for a common scale."""
    others = Mentions({v for term in block.terms for v in term.variables} - set(block.variables))
    found = []
    for piece, left, right in block.products:
        weight = monomials(piece.weight, others)
        if not weight or len(weight) > 1 or any(map(others, (piece.mask, left.value, right.value))):
            return False, None
        found.append(weight[0])
    kinds = {(weight.read and weight.read.attr, weight.power) for weight in found}
    if len(kinds) != 1:
        return False, None
    ((variable, power),) = kinds
    if variable is None:
        return True, None
    if block.joint.guarantees.range_of(variable).low <= 0:
        return False, None
    shape, size = block.joint.shape(variable), block.reference.shape[0]
    sums = []
    for exponent in range(3):
        puts = []
        for (piece, left, right), weight in zip(block.products, found, strict=True):
            assert weight.read
            if any(position.varies for position in weight.read.args):
                return False, None
            owner = ir.apply("pow", ir.flat_position(weight.read.args, shape), exponent)
            for slope in (*left.slopes, *right.slopes):
                put = ir.put(
                    ir.masked(ir.and_(piece.mask, slope.mask), owner), [block.number(slope.node)]
                )
                puts.append(ir.loop_over([*piece.indices, *slope.indices], put))
        sums.append(ir.array(ir.REAL, [size], ir.together(puts)))
    if not shape:
        return True, Scale(variable, power, np.zeros(block.size))
    count, total, squares = block.problem.evaluate(sums)
    owners = np.round(total / np.maximum(count, 1))
    is_one_each = (total == count * owners).all() and (squares == count * owners**2).all()
    return (True, Scale(variable, power, owners)) if is_one_each else (False, None)


def _owner(problem: Problem, joint: Joint, scale: Scale) -> Reader:
    """The scale's element for each number of the block."""
    shape = joint.shape(scale.variable)
    positions = (
        np.unravel_index(scale.owners.astype(np.int64), problem.whole_numbers(shape))
        if shape
        else ()
    )
    columns = [problem.provide(position) for position in positions]
    return lambda at: scale.variable.read(
        [ir.within(ir.get(c, *at), n) for c, n in zip(columns, shape, strict=True)]
    )


def _typical(draw: Draw) -> list[Assignment]:
    if draw.variable.type is ir.REAL:
        return constrain(draw, lambda *at: ir.const(0.0)).assignments
    middle, _ = bounded(ir.const(0.0), draw.law.support.low, draw.law.support.high)
    return [assigning(draw, ir.convert(middle, draw.variable.type))]


def _solve(
    block: _Block, system: _System, scale: Scale | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """At typical values of the other unknowns: the solver's values and state, the variances, and
    the mean. Solving twice from the last answer makes up for rounding."""
    problem, n = block.problem, block.size
    point = ir.input_("#reference", ir.REAL, block.reference.shape, "argument")
    resolve = Resolver(_typical, {scale.variable: lambda at: ir.const(1.0)} if scale else {})
    values = ir.replace(resolve(system.values), {block.reference: point})
    state = system.state(values)
    moments = system.call("moments", ir.mul(2, system.count), values, state)
    kernel = problem.kernel(ir.Program((point,), (values, state, moments)), calls=3)
    reference = np.zeros(n)
    with problem.timing():
        for attempt in range(3):
            numbers, solved, found = kernel.split(kernel.run(reference)[1])
            if not solved[1] > _LEAST_PIVOT_RATIO or not np.isfinite(found).all():
                raise Obstacle("its elements are too nearly collinear to be solved for accurately")
            if attempt == 2 or (np.abs(found[:n]) <= 1e-9 * np.sqrt(found[n:])).all():
                break
            reference = reference + found[:n]
    return numbers, solved, found[n:], reference
