"""What each value of a script is computed from, across its calls."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ppl import ir
from ppl.analysis.dependence import reachable, variables_read
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Statement, Variable, expressions
from ppl.ir.procedures import Call, everywhere


class Flow:
    """`unknown` are the variables, besides the drawn ones, that the data does not fix."""

    def __init__(self, statements: Sequence[Statement], unknown: Iterable[Variable] = ()) -> None:
        self._sources: dict[Variable, list[Node]] = defaultdict(list)
        for statement in everywhere(statements):
            if isinstance(statement, Assignment | Draw):
                self._sources[statement.variable] += expressions(statement)
            elif isinstance(statement, Call):
                callee = statement.procedure
                for parameter, argument in zip(callee.parameters, statement.arguments, strict=True):
                    self._sources[parameter].append(argument)
                for result, node in zip(statement.results, callee.results, strict=True):
                    self._sources[result] += [node, *expressions(statement)]
        self._parents = {v: variables_read(nodes) for v, nodes in self._sources.items()}
        children: dict[Variable, list[Variable]] = defaultdict(list)
        for variable, parents in self._parents.items():
            for parent in parents:
                children[parent].append(variable)
        drawn = [variable for variable in self._sources if variable.draws]
        self._unfixed = set(reachable([*drawn, *unknown], children.__getitem__))

    def is_fixed(self, *nodes: Node) -> bool:
        """Whether the data gives the values, in any execution that gets as far as them."""
        return self._unfixed.isdisjoint(self._read(nodes))

    def _read(self, nodes: Iterable[Node]) -> list[Variable]:
        """The length of an array is as unknown as the loops that fill it."""
        nodes = list(nodes)
        sized = [node.attr[0] for node in ir.postorder(nodes) if node.op == "open_size"]
        extents = [n for v in sized for d in v.definitions for n in (*d.indices, *d.at)]
        return variables_read([*nodes, *extents])

    def behind(self, nodes: Sequence[Node]) -> list[Node]:
        """These nodes, and all that they are computed from."""
        variables = reachable(variables_read(nodes), lambda v: self._parents.get(v, ()))
        return ir.postorder([*nodes, *(n for v in variables for n in self._sources.get(v, ()))])
