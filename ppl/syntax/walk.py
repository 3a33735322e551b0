"""Visiting a syntax tree without recursion."""

from collections.abc import Iterator

from ppl.syntax import ast


def walk(root: ast.Syntax) -> Iterator[tuple[ast.Syntax, int]]:
    """Each node with its depth (1 for `root`), parents first, in the order of the text."""
    pending = [(root, 1)]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        for part in reversed(vars(node).values()):
            for child in reversed(part) if isinstance(part, tuple) else (part,):
                if isinstance(child, ast.Syntax):
                    pending.append((child, depth + 1))
