"""The pullback of each scalar primitive: what its adjoint contributes to each argument's.

A zero in the data, such as a dose of 0, can pin a root or a log at the point where its slope is
infinite. The value then stays put as the unknowns move, so the contribution is 0, and not NaN.
"""

import math
from collections.abc import Callable, Sequence

from ppl import ir
from ppl.ir import Node
from ppl.ir.catalogue import SPECIAL

# A contribution, and the condition under which it is one at all.
Partial = Node | tuple[Node, Node] | None
Pullback = Callable[..., Sequence[Partial]]


def _may_be_infinite(x: Node, depth: int = 6) -> bool:
    """Whether it is plain arithmetic on a log, which is infinite at 0."""
    if x.op == "get" and (table := ir.dense_form(x.args[0])):
        x = table[1]
    if x.op in ("add", "sub", "neg", "mul", "div", "times", "select"):
        return depth > 0 and any(_may_be_infinite(arg, depth - 1) for arg in x.args)
    return x.op == "log" or (x.op == "const" and math.isinf(x.attr))


def _scaled(g: Node, factor: Node) -> Node:
    return ir.times(g, factor) if g.varies and _may_be_infinite(factor) else ir.mul(g, factor)


def _log(g: Node, result: Node, a: Node) -> Sequence[Partial]:
    """A fixed adjoint means a term of the density, which is impossible anyway if a is 0."""
    return (ir.masked(ir.ne(g, 0), ir.div(g, a)) if g.varies else ir.div(g, a),)


def _div(g: Node, result: Node, a: Node, b: Node) -> Sequence[Partial]:
    share = ir.div(g, b)
    return share, ir.neg(_scaled(share, result))


def _pow(g: Node, result: Node, a: Node, b: Node) -> Sequence[Partial]:
    steep = ir.and_(ir.eq(a, 0), ir.lt(b, 1))
    slope = ir.select(steep, 0.0, ir.mul(b, ir.apply("pow", a, ir.sub(b, 1))))
    return ir.mul(g, slope), ir.mul(g, ir.times(result, ir.log(a)))


def _chosen(first: Node, g: Node) -> Sequence[Partial]:
    return (first, g), (ir.not_(first), g)


def lead(a: Node, b: Node) -> Node:
    """a - b, but 0 for equal infinities."""
    return ir.select(ir.eq(a, b), 0.0, ir.sub(a, b))


def _logaddexp(g: Node, result: Node, a: Node, b: Node) -> Sequence[Partial]:
    gap = lead(a, b)
    return [
        (ir.ne(term, ir.MINUS_INF), ir.mul(g, ir.sigmoid(ahead)))
        for term, ahead in ((a, gap), (b, ir.neg(gap)))
    ]


def _flat(g: Node, result: Node, *args: Node) -> Sequence[Partial]:
    return [None] * len(args)


def special(g: Node, result: Node, *args: Node) -> Sequence[Partial]:
    return [
        ir.mul(g, ir.special(f"{result.attr}_d{k}", *args)) if smooth else None
        for k, smooth in enumerate(SPECIAL[result.attr].differentiable)
    ]


# Each takes the adjoint, the result and the arguments.
PULLBACKS: dict[str, Pullback] = {
    "add": lambda g, r, a, b: (g, g),
    "sub": lambda g, r, a, b: (g, ir.neg(g)),
    "mul": lambda g, r, a, b: (_scaled(g, b), _scaled(g, a)),
    "neg": lambda g, r, a: (ir.neg(g),),
    "abs": lambda g, r, a: (ir.select(ir.lt(a, 0), ir.neg(g), g),),
    "min": lambda g, r, a, b: _chosen(ir.le(a, b), g),
    "max": lambda g, r, a, b: _chosen(ir.le(b, a), g),
    "div": _div,
    "square": lambda g, r, a: (ir.mul(ir.mul(2, g), a),),
    "sqrt": lambda g, r, a: (ir.mul(g, ir.masked(ir.ne(r, 0), ir.div(0.5, r))),),
    "pow": _pow,
    "exp": lambda g, r, a: (ir.mul(g, r),),
    "expm1": lambda g, r, a: (ir.mul(g, ir.exp(a)),),
    "log": _log,
    "log1p": lambda g, r, a: (ir.div(g, ir.add(a, 1)),),
    "sigmoid": lambda g, r, a: (ir.mul(g, ir.mul(r, ir.sigmoid(ir.neg(a)))),),
    "softplus": lambda g, r, a: (ir.mul(g, ir.sigmoid(a)),),
    "logaddexp": _logaddexp,
    "times": lambda g, r, a, b: (_scaled(g, b), (ir.ne(a, 0), ir.mul(g, a))),
    "refined": lambda g, r, plain, precise: (g, None),
    "select": lambda g, r, c, a, b: (None, *_chosen(c, g)),
    "special": special,
    **dict.fromkeys(
        ("floor", "ceil", "round", "convert", "frozen", "random", "from_ordinal"), _flat
    ),
}
