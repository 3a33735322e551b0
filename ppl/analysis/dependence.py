"""Which variables an expression depends on."""

from collections.abc import Callable, Iterable, Iterator

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import Assignment, Variable, expressions


def variables_read(nodes: Iterable[Node], through_jumps: bool = True) -> list[Variable]:
    """Those that the nodes read directly. A step from a real to an int or a bool is a jump."""

    def children(node: Node) -> Iterable[Node]:
        if not node.varies or (not through_jumps and node.type in (ir.INT, ir.BOOL)):
            return ()
        return node.args

    reads = (node.attr for node in ir.postorder(nodes, children) if node.op == "read")
    return list(dict.fromkeys(reads))


class Dependence:
    def __init__(self, through_jumps: bool = True) -> None:
        self._through_jumps = through_jumps
        self._inputs: dict[Variable, list[Variable]] = {}
        self._fixed: dict[Node, bool] = {}

    def is_fixed(self, root: Node) -> bool:
        """Whether the data alone gives the value."""
        fixed = self._fixed
        for node in ir.postorder([root], lambda n: n.args if n.varies and n not in fixed else ()):
            if node.varies and node not in fixed:
                own = node.op != "input" and (node.op != "read" or not self.unknowns([node]))
                fixed[node] = own and all(fixed.get(arg, True) for arg in node.args)
        return fixed.get(root, True)

    def split(self, guard: Node) -> tuple[Node, Node]:
        """The part of a condition that the data fixes, and the rest."""
        tests = ir.conjuncts(guard)
        rest = (test for test in tests if not self.is_fixed(test))
        return ir.conjunction(filter(self.is_fixed, tests)), ir.conjunction(rest)

    def unknowns(self, nodes: Iterable[Node]) -> list[Variable]:
        """The unknowns that the nodes read, directly or through arrays that `let` defines."""
        start = variables_read(nodes, self._through_jumps)
        return [variable for variable in reachable(start, self._assigned_from) if variable.draws]

    def _assigned_from(self, variable: Variable) -> list[Variable]:
        if variable not in self._inputs:
            assignments = [d for d in variable.definitions if isinstance(d, Assignment)]
            nodes = [node for assignment in assignments for node in expressions(assignment)]
            self._inputs[variable] = variables_read(nodes, self._through_jumps)
        return self._inputs[variable]


def parents(variable: Variable) -> list[Variable]:
    """The variables that its definitions read. An unknown's density reads the unknown itself."""
    return variables_read(node for d in variable.definitions for node in expressions(d))


def reachable(
    start: Iterable[Variable], edges: Callable[[Variable], Iterable[Variable]]
) -> list[Variable]:
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        for variable in edges(pending.pop()):
            if variable not in found:
                found[variable] = None
                pending.append(variable)
    return list(found)


def cycles(
    start: Iterable[Variable], edges: Callable[[Variable], Iterable[Variable]]
) -> Iterator[list[Variable]]:
    """The strongly connected components, each after those that it depends on (Tarjan's method)."""
    number: dict[Variable, int] = {}
    stack: list[Variable] = []
    finished: set[Variable] = set()
    found: list[list[Variable]] = []

    def visit(variable: Variable) -> int:
        lowest = number[variable] = len(number)
        depth = len(stack)
        stack.append(variable)
        for other in edges(variable):
            if other not in finished:
                lowest = min(lowest, number[other] if other in number else visit(other))
        if lowest == number[variable]:
            found.append(stack[depth:])
            finished.update(stack[depth:])
            del stack[depth:]
        return lowest

    for variable in start:
        if variable not in number:
            visit(variable)
    return iter(found)
