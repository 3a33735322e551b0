"""How expressions depend on one table's rows."""

from collections.abc import Iterable, Sequence

from ppl import ir
from ppl.analysis.terms import Obstacle, element_of
from ppl.ir import Node
from ppl.ir.schema import size_key


class Rows:
    def __init__(self, table: str) -> None:
        self.table, self.size = table, ir.input_(size_key(table), ir.INT)
        self._touching: dict[Node, bool] = {}

    def owns(self, key: str) -> bool:
        """Whether an input belongs to the table."""
        return key.startswith((f"{self.table}.", f"{self.table}#"))

    def touches(self, root: Node) -> bool:
        known = self._touching
        for node in ir.postorder([root], lambda node: () if node in known else node.args):
            if node not in known:
                is_own = node.op == "input" and self.owns(node.attr.key)
                known[node] = is_own or any(known[arg] for arg in node.args)
        return known[root]

    def is_count(self, node: Node) -> bool:
        """Whether it is the number of rows, or of those that a join picks."""
        if node.op != "sub" or any(arg.op != "get" for arg in node.args):
            return node is self.size
        grouped, wanted = node.args[1].args[0], node.args[1].args[-1]
        if grouped.op != "group" or grouped.args[0].shape != (self.size,) or self.touches(wanted):
            return False
        row = ir.fresh_index(self.size)
        return self.are_local([row], [element_of(grouped.args[0], row)])

    def is_loop(self, index: Node) -> bool:
        return index.op == "index" and self.is_count(ir.size_of(index))

    def are_local(self, loops: Sequence[Node], roots: Iterable[Node]) -> bool:
        """Whether one of the loops goes over the rows, and the nodes read only the cells of its
        row. Then a batch can stand for the table."""
        over = [index for index in loops if self.touches(index)]
        if len(over) != 1 or not self.is_loop(row := over[0]):
            return False

        def is_row(position: Node) -> bool:
            if ir.size_of(row) is self.size:
                return position is row
            found = position.args[0] if position.op == "within" else position
            return found.op == "get" and found.args[0].op == "group" and row in found.free

        def further(node: Node) -> Sequence[Node]:
            is_cell = node.op == "get" and node.args[0].op == "input" and is_row(node.args[1])
            if is_cell and self.owns(node.args[0].attr.key):
                return node.args[2:]
            return node.args if self.touches(node) else ()

        reached = ir.postorder(roots, further)
        return not any(node.op == "input" and self.owns(node.attr.key) for node in reached)

    def require_local(self, loops: Sequence[Node], roots: Iterable[Node]) -> None:
        if not self.are_local(loops, roots):
            raise Obstacle("it relates rows to each other, or reads their positions")
