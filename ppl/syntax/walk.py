"""Visiting a syntax tree without recursion."""

from collections.abc import Iterator

from ppl.syntax import ast


def walk(root: ast.Syntax) -> Iterator[tuple[ast.Syntax, int]]:
    """Each node with its depth (1 for `root`), parents first, in the order of the text."""
    pending = [(root, 1)]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        for child in reversed(children(node)):
            pending.append((child, depth + 1))


def children(node: ast.Syntax) -> list[ast.Syntax]:
    """In the order of the node's fields."""
    return [
        child
        for part in vars(node).values()
        for child in (part if isinstance(part, tuple) else (part,))
        if isinstance(child, ast.Syntax)
    ]
