"""Moving work out of the sums of a log density.

Only the sums that make up the density itself are split into their terms. There an absolute error
is what matters; a sum of differences inside a formula could lose all its digits.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from ppl import ir
from ppl.analysis.bounds import Bounds
from ppl.ir import Node
from ppl.recursion import remembering

_ONE = ir.const(1.0)
_LARGEST_FACTOR = 1e100


def split_sums(program: ir.Program, extremes: Callable[[str], tuple[float, float]]) -> ir.Program:
    """Terms that the data fixes get sums of their own, and shared factors move outside."""
    squares = [
        n for n in ir.postorder([program.result]) if n.op == "square" and n.varies and n.free
    ]
    if any(holds_extreme(node, extremes) for node in ir.postorder(squares)):
        return program  # The square of a ratio can be a number where those of its parts are not.
    return program._replace(result=ir.real(ir.total(_terms(program.result))))


def holds_extreme(node: Node, extremes: Callable[[str], tuple[float, float]]) -> bool:
    """Of constants only factors count, since others are limits and guards."""
    if node.op in ("mul", "div"):
        return any(arg.op == "const" and is_extreme(abs(arg.attr)) for arg in node.args)
    is_data = node.op == "input" and node.attr.role == "data" and node.type is ir.REAL
    return is_data and is_extreme(max(map(abs, extremes(node.attr.key))))


def is_extreme(size: float) -> bool:
    """Whether a few numbers like this, multiplied together, could leave the range of a double."""
    return bool(0 < size < 1 / _LARGEST_FACTOR or _LARGEST_FACTOR < size < math.inf)


def _terms(node: Node) -> list[Node]:
    found: list[Node] = []
    pending = [(node, _ONE, ir.TRUE)]
    while pending:
        node, weight, mask = pending.pop()
        args = node.args
        if node.op == "add" and node.varies:
            pending += [(args[1], weight, mask), (args[0], weight, mask)]
        elif node.op == "sub" and node.varies:
            pending += [(args[1], ir.neg(weight), mask), (args[0], weight, mask)]
        elif node.op == "neg":
            pending.append((args[0], ir.neg(weight), mask))
        elif node.op == "mul" and args[0].op == "const":
            pending.append((args[1], ir.mul(weight, args[0]), mask))
        elif node.op == "select" and node.varies and _is_worth_splitting(node):
            pending.append((args[2], weight, ir.and_(mask, ir.not_(args[0]))))
            pending.append((args[1], weight, ir.and_(mask, args[0])))
        elif not ir.is_const(node, 0):
            is_sum = node.op == "reduce" and node.attr == "add" and node.varies
            parts = _sums(*args) if is_sum else [node]
            found += [ir.mul(weight, ir.masked(mask, part)) for part in parts]
    return found


def _is_worth_splitting(choice: Node) -> bool:
    condition, a, b = choice.args
    return not condition.varies and (
        ir.is_const(a, 0) or ir.is_const(b, 0) or a.free != choice.free
    )


def _sums(index: Node, body: Node) -> Iterator[Node]:
    grouped: dict[tuple[Node, bool], list[Node]] = {}
    for term in _terms(body):
        outside, inside = _factors(term, index)
        grouped.setdefault((outside, inside.varies), []).append(inside)
    for (outside, _), terms in grouped.items():
        # An empty or fully masked sum is zero even if its factor is not a number.
        yield ir.times(ir.reduce("add", index, ir.total(terms)), outside)


def factors(node: Node, indices: Sequence[Node]) -> tuple[Node, Node]:
    """The part of a product that depends on none of the indices, and the rest."""
    rest = _ONE
    for index in reversed(indices):
        node, inside = _factors(node, index)
        rest = ir.mul(inside, rest)
    return node, rest


def _factors(node: Node, index: Node) -> tuple[Node, Node]:
    """The part of a product that does not depend on the index, and the rest."""
    if index not in node.free:
        return node, _ONE
    args = node.args
    if node.op in ("mul", "div", "square") and node.varies:
        outer, inner = zip(*[_factors(arg, index) for arg in args], strict=True)
        return ir.apply(node.op, *outer), ir.apply(node.op, *inner)
    if node.op == "times" and node.varies:
        (a_outer, a_inner), (b_outer, b_inner) = (_factors(arg, index) for arg in args)
        if a_inner is _ONE:
            return ir.times(a_outer, b_outer), ir.masked(ir.ne(a_outer, 0), b_inner)
        return ir.times(a_outer, b_outer), ir.times(a_inner, b_inner)
    if node.op == "neg":
        outside, inside = _factors(args[0], index)
        return ir.neg(outside), inside
    if node.op == "select" and ir.is_const(args[2], 0):
        outside, inside = _factors(args[1], index)
        return outside, ir.masked(args[0], inside)
    if node.op == "select" and ir.is_const(args[1], 0):
        outside, inside = _factors(args[2], index)
        return outside, ir.masked(ir.not_(args[0]), inside)
    return _ONE, node


def multiply_for_logs(program: ir.Program) -> ir.Program:
    """A sum of logs of moderate values is the log of their product, which is much cheaper."""
    bounds = Bounds()

    def rule(node: Node) -> Node | None:
        if node.op != "reduce" or node.attr != "add" or not node.varies:
            return None
        index, body = node.args
        terms = _addends(body)
        factors = [factor for term in terms if (factor := _factor_of_log(term, bounds))]
        if not 0 < len(factors) < 3:
            return None
        rest = ir.real(ir.total(term for term in terms if not _factor_of_log(term, bounds)))
        logs = ir.reduce("add_log", index, ir.combine("mul", factors, 1.0))
        return ir.add(ir.reduce("add", index, rest), logs)

    @remembering
    def term(node: Node) -> Node:
        """Only in the density's own terms is a small absolute error enough."""
        args = list(node.args)
        if node.op == "eq" and args[1] is ir.INF:
            return ir.eq(term(args[0]), ir.INF)
        if not node.varies or node.type is not ir.REAL:
            return node
        if node.op == "reduce" and node.attr == "add":
            node = ir.reduce("add", args[0], term(args[1]))
            return rule(node) or node
        if node.op in ("add", "sub", "neg", "select", "mul", "times"):
            return ir.rebuild(node, [term(arg) for arg in args])
        return node

    return program._replace(result=term(program.result))


def _addends(node: Node) -> list[Node]:
    if node.op == "select" and ir.is_const(node.args[2], 0):
        return [ir.masked(node.args[0], term) for term in _addends(node.args[1])]
    return [*_addends(node.args[0]), *_addends(node.args[1])] if node.op == "add" else [node]


def _factor_of_log(term: Node, bounds: Bounds) -> Node | None:
    if term.op == "select" and ir.is_const(term.args[2], 0):
        factor = _factor_of_log(term.args[1], bounds)
        return factor and ir.select(term.args[0], factor, 1.0)
    if term.op != "log1p":
        return None
    low, high = bounds(term.args[0])
    return ir.add(term.args[0], 1) if low >= 0 and high < _LARGEST_FACTOR else None
