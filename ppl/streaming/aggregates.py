"""Aggregates of a table that the data fixes, such as a column's mean, as inputs of their own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.terms import element_of
from ppl.ir import Node
from ppl.ir.primitives import PRIMITIVES
from ppl.streaming.rows import Rows

_Join = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
_JOINS: dict[str, _Join] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.minimum,
    "or": np.maximum,
    "logsumexp": np.logaddexp,
}


class Aggregate(NamedTuple):
    """`node` over `indices` is one batch's share. It reads only aggregates of a lower `level`."""

    key: str
    indices: tuple[Node, ...]
    node: Node
    join: _Join
    level: int


class Aggregates:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.found: dict[str, Aggregate] = {}
        self._known: dict[Node, Node] = {}

    def rule(self, node: Node) -> Node | None:
        """For a rewriter. It also writes out the elements of arrays over the rows."""
        rows, args = self._rows, node.args
        if not rows.touches(node):
            return None
        if node.op == "get" and rows.size in args[0].shape:
            return element_of(args[0], *args[1:])
        if node.op == "reduce" and not node.varies and node.attr in _JOINS:
            is_local = rows.are_local(args[:1], args[1:])
            return self._input(node, _JOINS[node.attr]) if is_local else None
        if node.op in PRIMITIVES or node.op in ("convert", "select", "special", "put"):
            return ir.rebuild(node, list(map(self.number, args)))
        return None

    def number(self, node: Node) -> Node:
        """A count of rows that is used as a number, and not as the length of a loop."""
        return (self._input(node, np.add) if self._rows.is_count(node) else None) or node

    def _input(self, node: Node, join: _Join) -> Node | None:
        indices = tuple(sorted(node.free, key=lambda index: index.attr))
        if any(i.op != "index" or i.args[0].free or self._rows.touches(i) for i in indices):
            return None
        if node not in self._known:
            key = f"#aggregate{len(self.found)}"
            inputs = (n.attr.key for n in ir.postorder([node]) if n.op == "input")
            level = 1 + max((self.found[k].level for k in inputs if k in self.found), default=0)
            self.found[key] = Aggregate(key, indices, node, join, level)
            shape = list(map(ir.size_of, indices))
            self._known[node] = ir.get(ir.input_(key, node.type, shape), *indices)
        return self._known[node]
