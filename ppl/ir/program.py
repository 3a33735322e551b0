"""A closed function of the IR, ready for the back end."""

from typing import NamedTuple

from ppl.ir.nodes import Node
from ppl.ir.scalars import const


class Program(NamedTuple):
    """The arguments arrive packed in one vector of reals, and the outputs leave in another."""

    arguments: tuple[Node, ...]
    outputs: tuple[Node, ...]
    result: Node = const(0.0)

    @property
    def roots(self) -> list[Node]:
        return [self.result, *self.outputs, *self.arguments]

    def with_roots(self, roots: list[Node]) -> "Program":
        end = 1 + len(self.outputs)
        return Program(tuple(roots[end:]), tuple(roots[1:end]), roots[0])
