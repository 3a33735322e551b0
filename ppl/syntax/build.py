"""One builder for each rule of the grammar, called with the rule's span and its parts."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from ppl.diagnostics import Diagnostic, PplError, Span
from ppl.syntax import ast


def _items(span: Span, *items: ast.Syntax) -> tuple[ast.Syntax, ...]:
    return items


def _block(span: Span, *statements: ast.Statement) -> ast.Block:
    return ast.Block(span, statements)


def _call(span: Span, callee: ast.Expr, *arguments: ast.Argument) -> ast.Call:
    for earlier, argument in pairwise(arguments):
        if earlier.name and not argument.name:
            message = "an argument without a name cannot follow a named one"
            hint = f"name it too, or move it before `{earlier.name.name} = ...`"
            raise PplError(Diagnostic("E0109", message, argument.span, hint))
    return ast.Call(span, callee, arguments)


def _generator(span: Span, element: ast.Expr, *clauses: ast.Clause) -> ast.Argument:
    return ast.Argument(span, None, ast.Comprehension(span, element, clauses, bracketed=False))


def _wildcard(span: Span, name: ast.Name) -> ast.Name:
    if name.name != "_":
        hint = f'quote a label, as in `"{name.name}"`, or write `_` to match anything'
        raise PplError(Diagnostic("E0112", f"the name `{name.name}` is not a pattern", span, hint))
    return name


BUILDERS: dict[str, Callable[..., Any]] = {
    "program": _block,
    "block": _block,
    "dim": ast.DimDecl,
    "table": ast.TableDecl,
    "columns": _items,
    "column": ast.ColumnDecl,
    "value": ast.ValueDecl,
    "param": ast.ParamDecl,
    "function": ast.FnDecl,
    "dist": ast.DistDecl,
    "parameters": _items,
    "parameter": ast.Parameter,
    "import_": ast.Import,
    "tilde": ast.Tilde,
    "let": ast.Let,
    "for_": ast.For,
    "clause": ast.Clause,
    "observe": ast.Observe,
    "factor": ast.Factor,
    "return_": ast.Return,
    "check": ast.Check,
    "decide": lambda span, name, choices, *given: ast.Decide(span, name, choices, given),
    "utility": ast.Utility,
    "expr_statement": ast.ExprStatement,
    "binary": lambda span, left, operator, right: ast.Binary(span, operator, left, right),
    "unary": ast.Unary,
    "field": ast.Field,
    "index": lambda span, base, *indices: ast.Index(span, base, indices),
    "call": _call,
    "argument": ast.Argument,
    "generator": _generator,
    "tuple_": lambda span, *items: ast.Tuple(span, items),
    "array": lambda span, *items: ast.Array(span, items, None),
    "labelled_array": lambda span, *pairs: ast.Array(span, pairs[1::2], pairs[::2]),
    "comprehension": lambda span, item, *clauses: ast.Comprehension(span, item, clauses, True),
    "true": lambda span: ast.Literal(span, True),
    "false": lambda span: ast.Literal(span, False),
    "if_": ast.If,
    "match": ast.Match,
    "arms": _items,
    "arm": ast.Arm,
    "wildcard": _wildcard,
    "negative": lambda span, number: ast.Literal(span, -number.value),
}
