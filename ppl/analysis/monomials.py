"""Expressions that are a power of one positive unknown, times a factor that is free of it."""

from typing import NamedTuple

from ppl import ir
from ppl.analysis.terms import Mentions
from ppl.ir import Node

_EXPONENTS = {"sqrt": 0.5, "square": 2.0, "neg": 1.0, "abs": 1.0}


class Monomial(NamedTuple):
    """Where `mask` holds, the value is `factor` times `read` to the `power`."""

    mask: Node
    factor: Node
    read: Node | None
    power: float


class _NoMonomial(Exception):
    pass


def monomials(node: Node, mentions: Mentions) -> list[Monomial] | None:
    """There is one for each branch."""
    try:
        return _expand(node, mentions)
    except _NoMonomial:
        return None


def _expand(node: Node, mentions: Mentions) -> list[Monomial]:
    args = node.args
    if not mentions(node):
        return [Monomial(ir.TRUE, node, None, 0.0)]
    if node.op == "read" and not any(map(mentions, args)):
        return [Monomial(ir.TRUE, ir.const(1.0), node, 1.0)]
    if node.op == "select" and not mentions(args[0]):
        return [
            found._replace(mask=ir.and_(taken, found.mask))
            for taken, side in ((args[0], args[1]), (ir.not_(args[0]), args[2]))
            for found in _expand(side, mentions)
        ]
    if node.op in _EXPONENTS or (node.op == "pow" and args[1].op == "const"):
        exponent = _EXPONENTS.get(node.op) or args[1].attr
        return [
            m._replace(factor=ir.rebuild(node, [m.factor, *args[1:]]), power=m.power * exponent)
            for m in _expand(args[0], mentions)
        ]
    if node.op in ("mul", "div"):
        left, right = (_expand(arg, mentions) for arg in args)
        return [_product(node.op, a, b) for a in left for b in right]
    if node.op == "exp" and args[0].op == "log":
        return _expand(args[0].args[0], mentions)
    if node.op == "exp" and args[0].op in ("add", "sub"):
        combine = ir.mul if args[0].op == "add" else ir.div
        return _expand(combine(*map(ir.exp, args[0].args)), mentions)
    raise _NoMonomial


def _product(op: str, a: Monomial, b: Monomial) -> Monomial:
    if a.read and b.read and a.read is not b.read:
        raise _NoMonomial
    power = a.power + b.power if op == "mul" else a.power - b.power
    read = (a.read or b.read) if power else None
    return Monomial(ir.and_(a.mask, b.mask), ir.apply(op, a.factor, b.factor), read, power)
