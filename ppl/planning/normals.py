"""Integrating out a block of unknowns that are jointly normal, given the rest.

The block's terms are expanded about a reference point near its mean, so that large offsets in the
data cost no digits. What the data fixes is summed once; a sparse Cholesky factorisation does the
rest, and along a chain that is the information form of the Kalman filter.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.conjugacy import conjugacy
from ppl.analysis.kinds import is_chain
from ppl.analysis.monomials import monomials
from ppl.analysis.quadratic import NotQuadratic, products
from ppl.analysis.terms import Mentions, Obstacle, Term
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Variable
from ppl.planning.normal_system import MAX_COST_ONCE, Block, System
from ppl.transform.constrain import assigning, bounded, constrain, is_unbounded
from ppl.transform.joint import Joint
from ppl.transform.resolve import Reader, Resolver
from ppl.transform.sums import holds_extreme

# A factorisation at each gradient may take this many times the work of the plain terms.
MAX_COST_RATIO = 30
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


def integrate(
    problem: Problem, joint: Joint, variables: Sequence[Variable], key: Node, *, asked: bool
) -> dict[Variable, Moments]:
    """Takes the block out of `joint`, if that pays or is `asked` for. Gives its moments, if at
    most one scale bears on them."""
    block = Block(problem, joint, variables)
    if not block.size:
        raise Obstacle("it has no elements")
    inputs = (n for n in ir.postorder(t.value for t in block.terms) if n.op == "input")
    if any(holds_extreme(node, problem.inputs.extremes) for node in inputs):
        raise Obstacle("its data is too large or too small to be squared")
    is_fixed, scale = _common_scale(block)
    plain_work = sum(
        problem.sizes.iterations([*product.piece.indices, *slope.indices])
        for product in block.products
        for slope in product.left.slopes
    )
    if not asked and not (is_fixed and _is_conjugate(block, scale)):
        _refuse_if_easy(block, plain_work)
    limit = MAX_COST_ONCE if is_fixed else 2e5 + MAX_COST_RATIO * plain_work
    system = System(block, limit)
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


def _is_conjugate(block: Block, scale: Scale | None) -> bool:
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


def _refuse_if_easy(block: Block, plain_work: float) -> None:
    """NUTS gets more from a draw in a few dimensions than in the one or two left after it."""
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


def _common_scale(block: Block) -> tuple[bool, Scale | None]:
    """Whether the block's mean is fixed: no other unknown bears on it, but for a common scale."""
    others = Mentions({v for term in block.terms for v in term.variables} - set(block.variables))
    found = []
    for piece, left, right in block.products:
        parts = monomials(piece.weight, others)
        if not parts or len(parts) > 1 or any(map(others, (piece.mask, left.value, right.value))):
            return False, None
        found.append(parts[0])
    kinds = {(weight.read.attr if weight.read else None, weight.power) for weight in found}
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
    block: Block, system: System, scale: Scale | None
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
