"""The pullback of each scalar primitive: what its adjoint contributes to each argument's."""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.ir import Node
from ppl.ir.catalogue import SPECIAL

# A contribution, and the condition under which it is one at all.
Partial = Node | tuple[Node, Node] | None
Pullback = Callable[..., Sequence[Partial]]


def _div(g: Node, result: Node, a: Node, b: Node) -> Sequence[Partial]:
    share = ir.div(g, b)
    return share, ir.neg(ir.mul(share, result))


def _pow(g: Node, result: Node, a: Node, b: Node) -> Sequence[Partial]:
    slope = ir.times(b, ir.apply("pow", a, ir.sub(b, 1)))
    return ir.mul(g, slope), ir.mul(g, ir.times(result, ir.log(a)))


def _chosen(first: Node, g: Node) -> Sequence[Partial]:
    return (first, g), (ir.not_(first), g)


def _logaddexp(g: Node, result: Node, a: Node, b: Node) -> Sequence[Partial]:
    gap = ir.sub(a, b)
    return [
        (ir.ne(term, ir.MINUS_INF), ir.mul(g, ir.sigmoid(lead)))
        for term, lead in ((a, gap), (b, ir.neg(gap)))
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
    "mul": lambda g, r, a, b: (ir.mul(g, b), ir.mul(g, a)),
    "neg": lambda g, r, a: (ir.neg(g),),
    "abs": lambda g, r, a: (ir.select(ir.lt(a, 0), ir.neg(g), g),),
    "min": lambda g, r, a, b: _chosen(ir.le(a, b), g),
    "max": lambda g, r, a, b: _chosen(ir.le(b, a), g),
    "div": _div,
    "square": lambda g, r, a: (ir.mul(ir.mul(2, g), a),),
    "sqrt": lambda g, r, a: (ir.mul(g, ir.div(0.5, r)),),
    "pow": _pow,
    "exp": lambda g, r, a: (ir.mul(g, r),),
    "expm1": lambda g, r, a: (ir.mul(g, ir.exp(a)),),
    "log": lambda g, r, a: (ir.div(g, a),),
    "log1p": lambda g, r, a: (ir.div(g, ir.add(a, 1)),),
    "sigmoid": lambda g, r, a: (ir.mul(g, ir.mul(r, ir.sigmoid(ir.neg(a)))),),
    "softplus": lambda g, r, a: (ir.mul(g, ir.sigmoid(a)),),
    "logaddexp": _logaddexp,
    "times": lambda g, r, a, b: (ir.mul(g, b), (ir.ne(a, 0), ir.mul(g, a))),
    "refined": lambda g, r, plain, precise: (g, None),
    "select": lambda g, r, c, a, b: (None, *_chosen(c, g)),
    "special": special,
    **dict.fromkeys(
        ("floor", "ceil", "round", "convert", "frozen", "random", "from_ordinal"), _flat
    ),
}
