"""Finding, for an error about data, the expression in the text that reads it."""

from collections.abc import Iterator

from ppl.check.extents import is_within
from ppl.check.statements import defined_names
from ppl.diagnostics import Span
from ppl.ir.schema import Schema
from ppl.syntax import ast
from ppl.syntax.parser import parse_cached
from ppl.syntax.walk import walk


def where_read(schema: Schema, key: str, user: Span) -> Span:
    """The one place where the code at `user` reads a column or a data value, or else `user`.

    The IR keeps no spans, so this follows the text's `let`s and functions by their names.
    """
    table, _, word = key.rpartition(".")
    if sum(c.name == word for t in schema.tables.values() for c in t.columns) > 1:
        return user
    tree = parse_cached(user.source)
    nodes = [node for node, _ in walk(tree)]
    targets = {node.target for node in nodes if isinstance(node, ast.Tilde)}
    definitions = [node for node in nodes if isinstance(node, ast.Let | ast.FnDecl)]
    reached = [node for node in nodes if is_within(node.span, user)]
    reached += [part for test in _conditions_around(nodes, user) for part, _ in walk(test)]
    while reached:
        if found := {n.span for n in reached if n not in targets and _reads(n, word, bool(table))}:
            return found.pop() if len(found) == 1 else user
        names = {node.name for node in reached if isinstance(node, ast.Name)}
        used = {d for d in definitions if any(n.name in names for n in defined_names(d))}
        definitions = [d for d in definitions if d not in used]
        reached = [part for definition in used for part, _ in walk(definition)]
    return user


def _reads(node: ast.Syntax, word: str, is_column: bool) -> bool:
    if is_column:
        return isinstance(node, ast.Field) and node.field.name == word
    return isinstance(node, ast.Name) and node.name == word


def _conditions_around(nodes: list[ast.Syntax], span: Span) -> Iterator[ast.Syntax]:
    for node in nodes:
        if is_within(span, node.span):
            match node:
                case ast.If(condition=test) | ast.Match(subject=test):
                    yield test
                case ast.For():
                    yield node.clause
