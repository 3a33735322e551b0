"""Where arithmetic on ints has no answer: beyond 64 bits, or in a division by 0."""

from collections.abc import Callable

from ppl import ir
from ppl.analysis.bounds import Bounds, Range
from ppl.ir import Node
from ppl.ir.model import cell_source

_BEYOND = 2.0**63
# What the compiler's own arrays of ints hold: positions and counts.
_POSITIONS = Range(-(2.0**32), 2.0**32)


class IntegerBounds(Bounds):
    """The ranges of ints, given the `extremes` of the data's columns."""

    def __init__(self, extremes: Callable[[str], tuple[float, float]]) -> None:
        super().__init__()
        self._extremes = extremes

    def _compute(self, node: Node) -> Range:
        return self._of_int(node) or super()._compute(node)

    def _of_int(self, node: Node) -> Range | None:
        if node.type is not ir.INT:
            return None
        if node.op in ("floordiv", "mod"):
            largest = self(node.args[node.op == "mod"]).magnitude.high
            return Range(-largest, largest)
        if node.op not in ("get", "input"):
            return None
        source = cell_source(node)[0]
        if source.op == "input" and source.attr.role == "data":
            low, high = self._extremes(source.attr.key)
            return Range(low, high) if low <= high else Range(0, 0)
        return _POSITIONS if source.op == "group" else None


class IntegerFaults:
    """Gives the condition under which an operation fails, or None if it cannot.

    Overflow is looked for in what the data fixes. The `extremes` of its columns mostly rule it
    out, so that there is nothing to compile.
    """

    def __init__(
        self, extremes: Callable[[str], tuple[float, float]], is_fixed: Callable[[Node], bool]
    ) -> None:
        self._bounds, self._is_fixed = IntegerBounds(extremes), is_fixed

    def __call__(self, node: Node) -> Node | None:
        if node.type is not ir.INT:
            return None
        if node.op in ("floordiv", "mod"):
            # The checker requires a fixed divisor not to be 0.
            return None if self._is_fixed(node.args[1]) else ir.eq(node.args[1], 0)
        is_total = node.op == "reduce" and node.attr in ("add", "mul")
        if not (is_total or node.op in ("add", "sub", "mul")) or not self._is_fixed(node):
            return None
        if self._bounds(node).magnitude.high < _BEYOND:
            return None
        if is_total:
            exact = ir.reduce(node.attr, node.args[0], ir.real(node.args[1]))
        else:
            exact = ir.apply(node.op, *map(ir.real, node.args))
        # Near the ends a real is too coarse to tell, but a wrapped result is far from it.
        return ir.lt(_BEYOND / 2, ir.abs_(ir.sub(exact, ir.real(node))))
