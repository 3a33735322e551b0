"""Which empty cell, stray index or failed arithmetic, if any, an expression really touches.

The answer is itself an expression, an int that follows the original's branches. It packs the
number of the culprit with a detail: the cell's place in its column, or the index.
"""

from collections.abc import Callable, Iterable, Mapping

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import cell_source

NO_FAULT = ir.const(ir.LARGEST_INT)
_DETAILS = 2**38


class Faults:
    """`empty` tells, for a position in a data input, whether reading it is a fault.

    Conditions that `is_known` rejects are taken both ways, and such indices are not looked at.
    With `undefined`, the faults are the reads of variables for which that holds, and not indices.
    `arithmetic` gives the condition under which an operation has no answer.
    """

    def __init__(
        self,
        empty: Mapping[str, Callable[..., Node]],
        is_known: Callable[[Node], bool],
        undefined: Callable[[Node], Node | None] | None = None,
        arithmetic: Callable[[Node], Node | None] = lambda node: None,
    ) -> None:
        self._arithmetic = arithmetic
        self._empty, self._is_known, self._undefined = empty, is_known, undefined
        self._culprits: list[Node] = []
        self._found: dict[Node, Node] = {}

    def decode(self, code: float) -> tuple[Node, int]:
        """The read of a cell, the checked index or the operation, and its detail."""
        number, detail = divmod(int(code), _DETAILS)
        return self._culprits[number], detail - _DETAILS // 2

    def ignoring(self, cell: Node) -> "Faults":
        """The same analysis, with one cell taken as filled."""
        other = Faults(self._empty, self._is_known, self._undefined, self._arithmetic)
        other._culprits = self._culprits
        other._found[cell] = self.of(cell_source(cell)[1])
        return other

    def of(self, nodes: Iterable[Node]) -> Node:
        return first([self._fault(node) for node in nodes])

    def under(self, condition: Node, fault: Node, otherwise: Node = NO_FAULT) -> Node:
        """The condition's own fault, or else that of the side which it picks."""
        if fault is otherwise:
            chosen = fault
        elif self._is_known(condition):
            chosen = ir.select(condition, fault, otherwise)
        else:
            known = ir.conjunction(filter(self._is_known, ir.conjuncts(condition)))
            chosen = first([ir.select(known, fault, NO_FAULT), otherwise])
        return first([self._fault(condition), chosen])

    def _fault(self, node: Node) -> Node:
        if node not in self._found:
            fault = self._find(node)
            if (failing := self._arithmetic(node)) and self._is_known(node):
                fault = self._after(fault, node, failing, ir.ZERO)
            self._found[node] = fault
        return self._found[node]

    def _find(self, node: Node) -> Node:
        args = node.args
        match node.op:
            case "index" | "view":
                return NO_FAULT
            case "select":
                return self.under(args[0], self._fault(args[1]), self._fault(args[2]))
            case "and":
                return self.under(args[0], self._fault(args[1]))
            case "or":
                return self.under(args[0], NO_FAULT, self._fault(args[1]))
            case "refined":
                return self._fault(args[0])
            case "reduce" | "for":
                inside = self._fault(args[1])
                each = ir.reduce("min", args[0], inside) if self._is_known(args[0]) else NO_FAULT
                return first([self.of(args[0].args), each])
            case "recurrence":
                return self.of(ir.operands(node))
            case "checked" if self._undefined is None and self._is_known(node):
                position, size = args
                outside = ir.or_(ir.lt(position, 0), ir.le(size, position))
                return self._after(self.of(args), node, outside, position)
            case "read" if self._undefined and (failing := self._undefined(node)):
                return self._after(self.of(args), node, failing, ir.ZERO)
            case "get" | "input" if self._is_cell(node):
                return self._of_cell(node)
        return self.of(args)

    def _is_cell(self, node: Node) -> bool:
        source, _ = cell_source(node)
        return source.op == "input" and source.attr.key in self._empty and not node.shape

    def _of_cell(self, cell: Node) -> Node:
        """Where an unknown picks the position, any cell may be the one that is read."""
        source, given = cell_source(cell)
        at = [
            p if self._is_known(p) else ir.fresh_index(n)
            for p, n in zip(given, source.shape, strict=True)
        ]
        flat = ir.ZERO
        for position, size in zip(at, source.shape, strict=True):
            flat = ir.add(ir.mul(flat, size), position)
        fault = self._after(self.of(given), cell, self._empty[source.attr.key](*at), flat)
        return ir.reduce_over("min", [position for position in at if position not in given], fault)

    def _after(self, earlier: Node, culprit: Node, failing: Node, detail: Node) -> Node:
        """A fault in a position comes first, since all that follows from it is arbitrary."""
        self._culprits.append(culprit)
        packed = ir.clamp(ir.add(detail, _DETAILS // 2), ir.const(_DETAILS))
        own = ir.select(failing, ir.add(packed, (len(self._culprits) - 1) * _DETAILS), NO_FAULT)
        return ir.select(ir.eq(earlier, NO_FAULT), own, earlier)


def first(faults: Iterable[Node]) -> Node:
    return ir.combine("min", dict.fromkeys(f for f in faults if f is not NO_FAULT), NO_FAULT)
