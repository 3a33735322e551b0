"""Constructors of scalar nodes. They promote types, fold constants and drop identities."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ppl.ir.nodes import BOOL, INT, REAL, Node, Type, make
from ppl.ir.primitives import PRIMITIVES

Operand = Node | float

LARGEST_INT = 2**63 - 1


def const(value: float) -> Node:
    type = BOOL if isinstance(value, bool) else INT if isinstance(value, int) else REAL
    if type is INT and abs(value) > LARGEST_INT:
        return const(float(value))
    return make("const", type, (), value)


TRUE, FALSE, ZERO, ONE = const(True), const(False), const(0), const(1)
INF, MINUS_INF, NAN = const(math.inf), const(-math.inf), const(math.nan)


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else const(value)


def is_const(node: Node, value: float) -> bool:
    return node.op == "const" and node.attr == value


def zero(type: Type) -> Node:
    return convert(ZERO, type)


def convert(value: Operand, type: Type) -> Node:
    """A real becomes an int by dropping its fraction, and saturates."""
    node = as_node(value)
    if node.type is type:
        return node
    if type is BOOL:
        return ne(node, 0)
    if node.op == "const" and math.isfinite(node.attr) and abs(node.attr) <= LARGEST_INT:
        return const(float(node.attr) if type is REAL else int(node.attr))
    if node.op == "convert" and node.args[0].op in ("floor", "ceil", "round"):
        return node.args[0]
    if node.op == "convert" and node.args[0].type is BOOL:
        return convert(node.args[0], type)
    return make("convert", type, (node,))


def real(value: Operand) -> Node:
    return convert(value, REAL)


def common_type(nodes: Iterable[Node]) -> Type:
    types = {node.type for node in nodes}
    return REAL if REAL in types else INT if INT in types else BOOL


def apply(op: str, *operands: Operand) -> Node:
    primitive = PRIMITIVES[op]
    args = [a if isinstance(a, Node) else const(a) for a in operands]
    match primitive.signature:
        case "real":
            takes = gives = REAL
        case "logic":
            takes = gives = BOOL
        case signature:
            takes = REAL if args[0].type is REAL or args[-1].type is REAL else INT
            gives = BOOL if signature == "compare" else takes
    args = [a if a.type is takes else convert(a, takes) for a in args]
    if primitive.fold and args[0].op == "const" and args[-1].op == "const":
        with suppress(ArithmeticError, ValueError):
            value = primitive.fold(*[a.attr for a in args])
            if gives is not INT or abs(value) <= LARGEST_INT:
                return const(float(value) if gives is REAL else value)
    simplify = _IDENTITIES.get(op)
    return (simplify and simplify(*args)) or make(op, gives, tuple(args))


def select(condition: Node, then: Operand, otherwise: Operand) -> Node:
    a, b = as_node(then), as_node(otherwise)
    if a.type is not b.type:
        type = common_type((a, b))
        a, b = convert(a, type), convert(b, type)
    if condition.op == "const":
        return a if condition.attr else b
    if condition.op == "not":
        condition, a, b = condition.args[0], b, a
    if a.op == "select" and a.args[0] is condition:
        a = a.args[1]
    if b.op == "select" and b.args[0] is condition:
        b = b.args[2]
    if a is b:
        return a
    if b is FALSE:
        return and_(condition, a)
    if a is TRUE:
        return or_(condition, b)
    return make("select", a.type, (condition, a, b))


def masked(condition: Node, value: Node) -> Node:
    """`value` where the condition holds, and otherwise zero."""
    return select(condition, value, zero(value.type))


def special(name: str, *operands: Operand) -> Node:
    """A call of the runtime's library of special functions."""
    return make("special", REAL, tuple(map(real, operands)), name)


def random(name: str, key: Node, *operands: Operand) -> Node:
    """A random value, which is a pure function of its key."""
    return make("random", REAL, (key, *map(real, operands)), name)


def from_ordinal(position: Node) -> Node:
    """The real at this position among all doubles, counted from zero in both directions."""
    return make("from_ordinal", REAL, (position,))


def frozen(node: Node) -> Node:
    """The same value or array, with no gradient."""
    return make("frozen", node.type, (node,), shape=node.shape) if node.varies else node


def _unary(op: str) -> Callable[[Operand], Node]:
    return lambda a: apply(op, a)


def _binary(op: str) -> Callable[[Operand, Operand], Node]:
    return lambda a, b: apply(op, a, b)


neg, abs_, square, sqrt, not_ = map(_unary, ("neg", "abs", "square", "sqrt", "not"))
exp, expm1, log, log1p = map(_unary, ("exp", "expm1", "log", "log1p"))
sigmoid, softplus = map(_unary, ("sigmoid", "softplus"))
add, sub, mul, div, times = map(_binary, ("add", "sub", "mul", "div", "times"))
minimum, maximum, and_, or_ = map(_binary, ("min", "max", "and", "or"))
lt, le, eq, ne = map(_binary, ("lt", "le", "eq", "ne"))


def combine(op: str, nodes: Iterable[Node], empty: Operand) -> Node:
    result = None
    for node in nodes:
        result = node if result is None else apply(op, result, node)
    return result or as_node(empty)


def total(nodes: Iterable[Node]) -> Node:
    return combine("add", nodes, 0)


def conjunction(nodes: Iterable[Node]) -> Node:
    return combine("and", nodes, True)


def conjuncts(condition: Node) -> list[Node]:
    found, pending = [], [condition]
    while pending:
        node = pending.pop()
        if node.op == "and":
            pending += reversed(node.args)
        elif node is not TRUE:
            found.append(node)
    return found


def implies(premise: Node, conclusion: Node) -> Node:
    return or_(not_(premise), conclusion)


def is_finite(value: Node) -> Node:
    return lt(abs_(value), INF)


# Each identity holds for NaN and the infinities too, though not for the sign of a zero.


def _add(a: Node, b: Node) -> Node | None:
    if a.op == "const" and b.op != "const":
        return add(b, a)
    if is_const(b, 0):
        return a
    if b.op == "neg":
        return sub(a, b.args[0])
    if a.type is INT and b.op == "const" and a.op == "add" and a.args[1].op == "const":
        return add(a.args[0], add(a.args[1], b))
    return None


def _sub(a: Node, b: Node) -> Node | None:
    if is_const(b, 0):
        return a
    if is_const(a, 0):
        return neg(b)
    if b.op == "neg":
        return add(a, b.args[0])
    if a.type is INT and a is b:
        return ZERO
    if a.type is INT and b.op == "const":
        return add(a, neg(b))
    return None


def _mul(a: Node, b: Node) -> Node | None:
    if b.op == "const" and a.op != "const":
        a, b = b, a
    if a.op != "const":
        return square(a) if a is b and a.type is REAL else None
    if a.attr == 1:
        return b
    if a.attr == -1:
        return neg(b)
    if a.attr == 0 and a.type is INT:
        return a
    if b.op == "neg":
        return mul(neg(a), b.args[0])
    return make("mul", a.type, (a, b))


def _times(a: Node, b: Node) -> Node | None:
    if is_const(a, 0):
        return a
    return mul(a, b) if a.op == "const" or (b.op == "const" and math.isfinite(b.attr)) else None


def _pow(base: Node, exponent: Node) -> Node | None:
    if exponent.op != "const":
        return None
    power = exponent.attr
    if power == 0.5:
        return sqrt(base)
    if power in (0, 1):
        return base if power else const(1.0)
    if power in range(2, 9):
        half = square(apply("pow", base, power // 2))
        return mul(half, base) if power % 2 else half
    return div(1, apply("pow", base, -power)) if -power in (0.5, 1, 2, 3, 4) else None


def _extreme(identity: float) -> Callable[[Node, Node], Node | None]:
    return lambda a, b: (
        a if a is b or is_const(b, identity) else b if is_const(a, identity) else None
    )


def _opposite(a: Node, b: Node) -> bool:
    return (a.op == "not" and a.args[0] is b) or (b.op == "not" and b.args[0] is a)


def _and(a: Node, b: Node) -> Node | None:
    if a is TRUE or b is FALSE or a is b:
        return b
    if b is TRUE or a is FALSE or (a.op == "and" and b in a.args):
        return a
    return FALSE if _opposite(a, b) else None


def _or(a: Node, b: Node) -> Node | None:
    if a is FALSE or b is TRUE or a is b:
        return b
    if b is FALSE or a is TRUE:
        return a
    if a.op == b.op == "and" and a.args[0] is b.args[0]:
        return and_(a.args[0], or_(a.args[1], b.args[1]))
    return TRUE if _opposite(a, b) else None


def _without_sign(op: str) -> Callable[[Node], Node | None]:
    return lambda a: apply(op, a.args[0]) if a.op in ("neg", "abs") else None


def _same_ints(result: Node) -> Callable[[Node, Node], Node | None]:
    return lambda a, b: result if a is b and a.type is INT else None


def _ne(a: Node, b: Node) -> Node | None:
    if a.op == "convert" and a.args[0].type is BOOL and is_const(b, 0):
        return a.args[0]
    return FALSE if a is b and a.type is INT else None


_IDENTITIES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "times": _times,
    "pow": _pow,
    "div": lambda a, b: a if is_const(b, 1) else None,
    "neg": lambda a: a.args[0] if a.op == "neg" else None,
    "abs": _without_sign("abs"),
    "square": _without_sign("square"),
    "min": _extreme(math.inf),
    "max": _extreme(-math.inf),
    "not": lambda a: a.args[0] if a.op == "not" else None,
    "and": _and,
    "or": _or,
    "lt": _same_ints(FALSE),
    "le": _same_ints(TRUE),
    "eq": _same_ints(TRUE),
    "ne": _ne,
}
