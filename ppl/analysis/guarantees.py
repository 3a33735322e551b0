"""What the supports of the unknowns guarantee."""

import math

from ppl import ir
from ppl.analysis.bounds import Bounds, Range
from ppl.ir import Node
from ppl.ir.model import Variable

_TINY = 1e-300


class Guarantees:
    def __init__(self) -> None:
        self.bounds = Bounds(lambda node: self.range_of(node.attr) if node.op == "read" else None)
        self._ranges: dict[Variable, Range] = {}
        self.simplified = ir.Rewriter(self._rule)

    def range_of(self, variable: Variable) -> Range:
        if variable not in self._ranges:
            self._ranges[variable] = Range()  # A support may depend on the variable's own past.
            self._ranges[variable] = self._find_range(variable)
        return self._ranges[variable]

    def is_finite(self, log_density: Node) -> bool:
        """Whether no log in it can be of zero."""
        nodes = ir.postorder(
            [log_density], lambda n: () if n.op in ("log", "log1p", "read") else n.args
        )
        return ir.MINUS_INF not in nodes and all(
            self.bounds(node.args[0]).low > 0
            if node.op == "log"
            else self._is_below_one(ir.neg(node.args[0]))
            for node in nodes
            if node.op in ("log", "log1p")
        )

    def _is_below_one(self, p: Node) -> bool:
        """Ranges alone would round 1 less a tiny number to 1."""
        if p.op == "select":
            return all(map(self._is_below_one, p.args[1:]))
        if p.op == "sub" and ir.is_const(p.args[0], 1):
            return self.bounds(p.args[1]).low > 0
        return p.op == "sigmoid" or self.bounds(p).high < 1

    def _find_range(self, variable: Variable) -> Range:
        if not variable.draws or len(variable.draws) != len(variable.definitions):
            return Range()
        supports = [draw.law.support for draw in variable.draws]
        low = min(self.bounds(support.low).low for support in supports)
        high = max(self.bounds(support.high).high for support in supports)
        if variable.type is not ir.REAL or any(support.atoms for support in supports):
            return Range(low, high)
        if all(support.structure == "simplex" for support in supports):
            return Range(_TINY, 1.0)
        # A continuous value is never at an end of its range.
        inner_high = high if math.isinf(high) else math.nextafter(high, -math.inf)
        return Range(low or _TINY, inner_high or -_TINY)

    def _rule(self, node: Node) -> Node | None:
        if not node.varies:
            return None
        args = node.args
        if node.op == "reduce" and node.attr == "add":
            return _known_total(*args)
        if node.op == "lt" and ir.is_const(args[0], 0) and (root := _diagonal_of(args[1])):
            is_root = root.op == "routine" and root.attr == "cholesky"
            if is_root and structure(whole_matrix(root.args[0])) in ("covariance", "correlation"):
                return ir.TRUE
        if node.op == "sub" and args[0].op == "get" and len(args[0].args) == 3:
            matrix, i, j = args[0].args
            kind = structure(whole_matrix(matrix))
            is_unit = kind == "correlation" and i is j and ir.is_const(args[1], 1)
            if is_unit or (
                kind in ("covariance", "correlation") and args[1] is ir.get(matrix, j, i)
            ):
                return ir.const(0.0)
        if node.op in ("lt", "le") and (decided := self.bounds.decide(node)) is not None:
            return ir.const(decided)
        if node.op in ("lt", "le") and ir.is_const(args[0], 0):
            return self._by_sign(node.op, args[1])
        return None

    def _by_sign(self, op: str, value: Node) -> Node | None:
        """A comparison with zero, without the factors that are known to be positive."""

        def compared(part: Node) -> Node:
            return self.simplified(ir.apply(op, 0.0, part))

        args = value.args
        if value.op == "select":
            return ir.select(args[0], compared(args[1]), compared(args[2]))
        if value.op == "sqrt":
            return compared(args[0])
        if value.op in ("mul", "div") and self.bounds(args[0]).low > 0:
            return compared(args[1])
        if value.op in ("mul", "div") and self.bounds(args[1]).low > 0:
            return compared(args[0])
        return None


def _known_total(index: Node, body: Node) -> Node | None:
    if body.op == "select" and index not in body.args[0].free:
        test, then, otherwise = body.args
        first, second = _known_total(index, then), _known_total(index, otherwise)
        if not (first or second):
            return None
        return ir.select(
            test,
            first or ir.reduce("add", index, then),
            second or ir.reduce("add", index, otherwise),
        )
    if body.op == "get" and body.args[0].op == "constants" and body.args[1] is index:
        is_whole = body.args[0].shape[0] is ir.size_of(index)
        return ir.const(sum(body.args[0].attr)) if is_whole else None
    if _is_whole_last_axis(body, index):
        return {"simplex": ir.const(1.0), "zero_sum": ir.const(0.0)}.get(structure(body) or "")
    if ir.is_const(ir.size_of(index), 2) and body.op == "select":
        first, second = (ir.substitute(body, {index: k}) for k in (ir.ZERO, ir.ONE))
        if second is ir.sub(1.0, first) or first is ir.sub(1.0, second):
            return ir.const(1.0)
    return None


def structure(read: Node | None) -> str | None:
    if read is None or read.op != "read" or len(read.attr.draws) != len(read.attr.definitions):
        return None
    kinds = {draw.law.support.structure for draw in read.attr.draws}
    return kinds.pop() if len(kinds) == 1 else None


def whole_matrix(array: Node) -> Node | None:
    """The read, if the array is a variable's last two axes and nothing else."""
    if (dense := ir.dense_form(array)) is None:
        return None
    loops, element = dense
    is_read = element.op == "read" and len(loops) == 2 and list(element.args[-2:]) == loops
    return element if is_read and all(p.free.isdisjoint(loops) for p in element.args[:-2]) else None


def _is_whole_last_axis(read: Node, index: Node) -> bool:
    if read.op != "read" or read.args[-1:] != (index,):
        return False
    alone = not any(index in position.free for position in read.args[:-1])
    return alone and ir.size_of(index) is read.attr.shape[-1]


def _diagonal_of(element: Node) -> Node | None:
    is_diagonal = (
        element.op == "get" and len(element.args) == 3 and element.args[1] is element.args[2]
    )
    return element.args[0] if is_diagonal else None
