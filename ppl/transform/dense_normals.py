"""Integrating out a long normal vector whose covariance moves, as in a Gaussian process.

Where each other term is the square of one element, those terms are one normal observation of each
element, with precision r^2. The matrix to factorise is then I + R K R, which is well conditioned
however nearly singular the covariance K is.
"""

import math
from collections.abc import Callable
from functools import partial

from ppl import ir
from ppl.analysis.location_scale import whitening
from ppl.analysis.quadratic import NotQuadratic, products
from ppl.analysis.terms import (
    Mentions,
    Obstacle,
    Share,
    Term,
    gathered,
    pieces,
    regrouped,
    split,
    whole,
)
from ppl.ir import Node
from ppl.ir.model import Draw, Variable
from ppl.transform.chance import key_at
from ppl.transform.joint import Joint

_NOT_NORMAL = "the density is not normal in it"


class _Vector:
    """x = mean + root z, for standard normal z."""

    def __init__(self, joint: Joint, variable: Variable) -> None:
        draw, *others = variable.definitions
        is_single = (
            isinstance(draw, Draw) and not others and not draw.loops and draw.guard is ir.TRUE
        )
        form = (
            whitening(draw)
            if isinstance(draw, Draw) and is_single and not draw.law.support.structure
            else None
        )
        priors = [
            term for term in joint.mentioning([variable]) if term.origin is draw and term.intact
        ]
        if not (form and priors and form.root.op == "routine" and form.root.attr == "cholesky"):
            raise Obstacle("it is not one multivariate normal vector", variable.span)
        (self.prior,), (self._index,) = priors, map(joint.symbolic, draw.elements)
        self._mean, self.root, self._z = map(joint.symbolic, form)
        self.size = ir.size_of(self._index)

    def mean(self, at: Node) -> Node:
        return ir.substitute(self._mean, {self._index: at})

    def of(self, element: Callable[[Node], Node]) -> Node:
        k = ir.fresh_index(self.size)
        return ir.tabulate([k], element(k))

    def total(self, term: Callable[[Node], Node]) -> Node:
        k = ir.fresh_index(self.size)
        return ir.reduce("add", k, term(k))

    def beyond_normal(self, mentions: Mentions) -> list[Term]:
        """What its prior has besides the normal density, which integrates to 1."""
        squares = self.total(lambda k: ir.square(ir.get(self._z, k)))
        logs = self.total(lambda k: ir.log(ir.get(self.root, k, k)))
        found = list(
            pieces(
                whole(self.prior.value),
                lambda p: None if p.node.op == "reduce" else split(p, mentions),
            )
        )
        own = [
            (p.node, p.weight.attr)
            for p in found
            if p.node in (squares, logs) and p.mask is ir.TRUE
        ]
        rest = [piece for piece in found if piece.node not in (squares, logs)]
        if (
            len(own) != 2
            or dict(own) != {squares: -0.5, logs: -1.0}
            or any(mentions(p.node) for p in rest)
        ):
            raise Obstacle(_NOT_NORMAL, self.prior.span)
        constant = ir.mul(ir.maximum(self.size, 0), math.log(2 * math.pi) / 2)
        return regrouped(self.prior, [*rest, whole(constant)])


def integrate_vector(joint: Joint, variable: Variable, key: Node) -> None:
    x, terms, mentions = (
        _Vector(joint, variable),
        joint.mentioning([variable]),
        Mentions([variable]),
    )
    kept, precisions, pulls = x.beyond_normal(mentions), [], []
    at_mean = _reading(variable, x.mean)
    others = []
    for term in (term for term in terms if term is not x.prior):
        try:
            found, rest = products(term, mentions)
        except NotQuadratic:
            raise Obstacle(_NOT_NORMAL, term.span) from None
        for piece, left, right in found:
            is_single = left is right and len(left.slopes) == 1 and not left.slopes[0].indices
            if not is_single or joint.guarantees.bounds(piece.weight).high > 0:
                raise Obstacle("a term ties its elements together", term.span)
            (slope,) = left.slopes
            mask, weight = (
                ir.and_(piece.mask, slope.mask),
                ir.mul(ir.mul(2, piece.weight), slope.weight),
            )
            precisions.append(
                Share(
                    piece.indices,
                    slope.node.args,
                    ir.masked(mask, ir.neg(ir.mul(weight, slope.weight))),
                )
            )
            pulls.append(
                Share(
                    piece.indices,
                    slope.node.args,
                    ir.masked(mask, ir.mul(weight, at_mean(left.value))),
                )
            )
        others.append((term, rest, [product.piece for product in found]))
    precision, pull = gathered(precisions, [x.size]), gathered(pulls, [x.size])
    r = x.of(lambda j: ir.masked(ir.lt(0, precision([j])), ir.sqrt(precision([j]))))
    seen = x.of(lambda j: ir.masked(ir.lt(0, ir.get(r, j)), ir.div(pull([j]), ir.get(r, j))))
    # The terms are kept at their peak, where they are small and level in x. At the prior's mean
    # they would be vast under little noise, and cancel against the integral.
    peak = x.of(
        lambda j: ir.frozen(
            ir.add(
                x.mean(j), ir.masked(ir.lt(0, precision([j])), ir.div(pull([j]), precision([j])))
            )
        )
    )
    at_peak = _reading(variable, partial(ir.get, peak))
    for term, rest, squares in others:
        kept += regrouped(term, [*rest, *(p._replace(node=at_peak(p.node)) for p in squares)])
    j, k = ir.fresh_index(x.size), ir.fresh_index(x.size)
    scaled = ir.mul(ir.mul(ir.get(r, j), ir.get(r, k)), ir.get(x.root.args[0], j, k))
    factor = ir.routine("cholesky", ir.tabulate([j, k], ir.add(scaled, ir.eq(j, k))))
    surprise = ir.square(ir.get(ir.routine("solve_lower", factor, seen), k))
    integral = ir.sub(ir.mul(-0.5, surprise), ir.log(ir.get(factor, k, k)))
    joint.replace(terms, [*kept, Term(variable.span, (k,), integral)])
    deviation = _deviation(x, r, seen, factor, key)
    joint.recoveries[variable] = lambda at: ir.add(x.mean(at[0]), ir.get(deviation, *at))


def _reading(variable: Variable, element: Callable[[Node], Node]) -> ir.Rewriter:
    return ir.Rewriter(
        lambda n: element(n.args[0]) if n.op == "read" and n.attr is variable else None
    )


def _deviation(x: _Vector, r: Node, seen: Node, factor: Node, key: Node) -> Node:
    """A draw from the prior, moved by what its own imagined observations miss."""

    def normal(stream: int, j: Node) -> Node:
        return ir.random("normal", key_at(key, [stream, j]))

    def times(matrix: Node, vector: Node, j: Node) -> Node:
        return x.total(lambda k: ir.mul(ir.get(matrix, j, k), ir.get(vector, k)))

    free = x.of(partial(times, x.root, x.of(partial(normal, 0))))
    miss = x.of(
        lambda j: ir.sub(
            ir.get(seen, j), ir.add(ir.mul(ir.get(r, j), ir.get(free, j)), normal(1, j))
        )
    )
    solved = ir.routine("solve_lower_transposed", factor, ir.routine("solve_lower", factor, miss))
    weights = x.of(lambda j: ir.mul(ir.get(r, j), ir.get(solved, j)))
    return x.of(lambda j: ir.add(ir.get(free, j), times(x.root.args[0], weights, j)))
