"""Visiting a syntax tree without recursion."""

from collections.abc import Iterator

from ppl.syntax import ast

_LEAVES = (ast.Name, ast.Literal)


def walk(root: ast.Syntax) -> Iterator[tuple[ast.Syntax, int]]:
    """Each node with its depth (1 for `root`), parents first, in the order of the text."""
    pending = [(root, 1)]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        if type(node) not in _LEAVES:
            for child in reversed(children(node)):
                pending.append((child, depth + 1))


def children(node: ast.Syntax) -> list[ast.Syntax]:
    """In the order of the node's fields."""
    found: list[ast.Syntax] = []
    for part in vars(node).values():
        if isinstance(part, ast.Syntax):
            found.append(part)
        elif type(part) is tuple:
            found += part
    return found
