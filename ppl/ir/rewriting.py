"""The one bottom-up rewriter."""

from collections.abc import Callable, Iterable, Mapping

from ppl.ir.arrays import rebuild
from ppl.ir.nodes import Node, postorder

# Returns a replacement, or None to keep the node. It must bring in no bound variable of its own.
Rule = Callable[[Node], Node | None]


class Rewriter:
    """Applies a rule once to each node, after its arguments, and remembers the results."""

    def __init__(self, rule: Rule, known: Mapping[Node, Node] | None = None) -> None:
        self._rule = rule
        self._results = dict(known or {})

    def __call__(self, root: Node) -> Node:
        results = self._results
        for node in postorder([root], lambda node: () if node in results else node.args):
            if node not in results:
                args = tuple([results[arg] for arg in node.args])
                new = node if args == node.args else rebuild(node, args)
                results[node] = self._rule(new) or new
        return results[root]


def rewrite(roots: Iterable[Node], rule: Rule) -> list[Node]:
    return list(map(Rewriter(rule), roots))


def replace(root: Node, replacements: Mapping[Node, Node]) -> Node:
    """Replaces whole subexpressions, whose free indices must all be open ones."""
    return Rewriter(lambda node: None, replacements)(root)
