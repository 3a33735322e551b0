"""Ranges that values lie in, as exact arithmetic would give them. NaN is left out of account."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ppl import ir
from ppl.ir import Node
from ppl.ir.catalogue import SPECIAL

# A lower bound this close to 0 means only "positive", however far the value underflows.
_TINY = 1e-300


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @property
    def negated(self) -> "Range":
        return Range(-self.high, -self.low)

    @property
    def magnitude(self) -> "Range":
        return Range(max(self.low, -self.high, 0.0), max(-self.low, self.high))

    @property
    def closed(self) -> "Range":
        """With 0 for a bound that only gives the sign, so that it can be computed with."""
        low, high = self
        return Range(0.0 if 0 < low <= _TINY else low, 0.0 if -_TINY <= high < 0 else high)

    def above_zero_if(self, known: bool) -> "Range":
        return Range(max(self.low, _TINY), max(self.high, _TINY)) if known else self


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0.0 for x in a.closed for y in b.closed]
    return Range(min(corners), max(corners)).above_zero_if(a.low > 0 and b.low > 0)


def _reciprocal(a: Range) -> Range:
    if a.low < 0:
        return Range()
    return Range(
        max(1 / a.high, _TINY) if a.high else _TINY, 1 / a.low if a.low > _TINY else math.inf
    )


def _sum(a: Range, b: Range) -> Range:
    low, high = (x + y for x, y in zip(a.closed, b.closed, strict=True))
    total = Range(-math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high)
    return total.above_zero_if(min(a.low, b.low) >= 0 and max(a.low, b.low) > 0)


def _sqrt(a: Range) -> Range:
    return Range(*[math.sqrt(max(end, 0.0)) for end in a.closed]).above_zero_if(a.low > 0)


def _log1p(a: Range) -> Range:
    return Range(*[math.log1p(end) if end > -1 else -math.inf for end in a.closed])


def _hull(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), max(a.high, b.high))


def _exp(x: float) -> float:
    return max(math.exp(x), _TINY) if x < 700 else math.inf


def _log(a: Range) -> Range:
    return Range(
        math.log(a.low) if a.low > _TINY else -math.inf,
        math.log(a.high) if a.high > 0 else math.inf,
    )


_UNIT = Range(0.0, 1.0)
_RULES: dict[str, Callable[..., Range]] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, b.negated),
    "neg": lambda a: a.negated,
    "mul": _product,
    "times": _product,
    "div": lambda a, b: _product(a, _reciprocal(b)),
    "square": lambda a: _product(a.magnitude, a.magnitude),
    "abs": lambda a: a.magnitude,
    "sqrt": _sqrt,
    "exp": lambda a: Range(_exp(min(a.low, 699)), _exp(a.high)),
    "expm1": lambda a: Range(-1.0 if a.low < 0 else a.low, 0.0 if a.high <= 0 else math.inf),
    "log": _log,
    "log1p": _log1p,
    "sigmoid": lambda a: Range(_TINY, 1.0),
    "softplus": lambda a: Range(_TINY),
    "pow": lambda a, b: Range(_TINY if a.low > 0 else 0.0) if a.low >= 0 else Range(),
    "min": lambda a, b: Range(min(a.low, b.low), min(a.high, b.high)),
    "max": lambda a, b: Range(max(a.low, b.low), max(a.high, b.high)),
    "select": lambda _, a, b: _hull(a, b),
    "refined": lambda a, _: a,
    "frozen": lambda a: a,
}


def _is_below(a: Range, b: Range, *, strictly: bool) -> bool:
    top, bottom = a.closed.high, b.closed.low
    return top < bottom or (top == bottom and (not strictly or a.high < b.low))


class Bounds:
    """`known` gives the ranges of leaves that it knows more about, such as reads of unknowns."""

    def __init__(self, known: Callable[[Node], Range | None] = lambda node: None) -> None:
        self._known = known
        self._ranges: dict[Node, Range] = {}

    def __call__(self, node: Node) -> Range:
        if (found := self._ranges.get(node)) is None:
            found = self._ranges[node] = self._known(node) or self._compute(node)
        return found

    def nonnegative(self, node: Node) -> bool:
        return self(node).low >= 0

    def decide(self, node: Node) -> bool | None:
        """The value of a comparison, if the ranges settle it."""
        if node.op not in ("lt", "le"):
            return None
        a, b = self(node.args[0]), self(node.args[1])
        if _is_below(a, b, strictly=node.op == "lt"):
            return True
        return False if _is_below(b, a, strictly=node.op == "le") else None

    def _compute(self, node: Node) -> Range:
        if node.op == "const":
            return Range() if node.attr != node.attr else Range(node.attr, node.attr)
        if node.type is ir.BOOL:
            return _UNIT
        if size := ir.extent(node):
            return Range(0, max(self(size).high - 1, 0))
        if node.op in _RULES:
            return _RULES[node.op](*[self(arg) for arg in node.args])
        if node.op == "convert" and node.args[0].type is not ir.REAL:
            return self(node.args[0])
        if node.op == "special" and node.attr in SPECIAL:
            return Range(SPECIAL[node.attr].low, SPECIAL[node.attr].high)
        if node.op == "get" and node.args[0].op == "constants":
            values = [value for value in node.args[0].attr if value == value]
            return Range(min(values, default=-math.inf), max(values, default=math.inf))
        if node.op == "reduce":
            return self._of_reduction(node.attr, self(ir.size_of(node.args[0])), self(node.args[1]))
        return Range()

    def _of_reduction(self, kind: str, count: Range, each: Range) -> Range:
        if kind == "add":
            return _product(Range(max(count.low, 0), max(count.high, 0)), each)
        if kind == "mul" and each.low >= 0:
            return Range(_TINY if each.low > 0 else 0.0, 1.0 if each.high <= 1 else math.inf)
        return each if kind in ("min", "max") and count.low >= 1 else Range()
