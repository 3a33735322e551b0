"""Where an array that is defined by element exists, and how far it reaches in each call."""

from collections.abc import Iterator

from ppl import ir
from ppl.analysis.definedness import reach
from ppl.check.context import Context
from ppl.check.values import Indexed, Value, nest, scalar
from ppl.diagnostics import Span
from ppl.ir import Node
from ppl.ir.model import Assignment, Axis, Draw
from ppl.syntax import ast
from ppl.syntax.walk import walk


def mentions(root: ast.Syntax, name: str) -> Iterator[Span]:
    """Where the name stands for a value, and not for a column, a parameter or a function."""
    others: set[ast.Syntax] = set()
    for node, _ in walk(root):
        match node:
            case ast.Field(field=other) | ast.Call(callee=other):
                others.add(other)
            case ast.Argument(name=ast.Name() as other):
                others.add(other)
            case ast.Name() if node.name == name and node not in others:
                yield node.span


def is_within(inner: Span, outer: Span) -> bool:
    return inner.source == outer.source and outer.start <= inner.start and inner.end <= outer.end


def existence(cx: Context, name: str) -> Node:
    """An array that only one branch mentions need be complete only when that branch is taken."""
    frame = cx.frame
    if frame.text and frame.running and frame.running[-1].path is not ir.TRUE:
        spans = [span for root in frame.text for span in mentions(root, name)]
        for block, _, path in reversed(frame.running):
            if all(is_within(span, block.span) for span in spans):
                return ir.and_(frame.entry_guard, path)
    return frame.entry_guard


def own_part(cx: Context, name: str, indexed: Indexed) -> Value:
    """A function that is called in a loop may build an array of another length each time."""
    variable, frame, start = indexed.variable, cx.frame, len(indexed.leading)
    axes = list(variable.axes[start:])
    is_open = [axis.size.op == "open_size" for axis in axes]
    if not (start and any(is_open) and frame.running) or _defines(
        frame.running[-1].statement, name
    ):
        return indexed.whole()
    definitions = [
        statement
        for statement in cx.statements[frame.first_statement :]
        if isinstance(statement, Assignment | Draw) and statement.variable is variable
    ]
    for k in range(len(axes)):
        if is_open[k]:
            size = reach(definitions, start + k, len(frame.loops), frame.entry_guard)
            if size.free:
                axes[k] = Axis(size)
                cx.members.pop(variable.name, None)
    positions = [ir.fresh_index(axis.size) for axis in axes]
    at = map(ir.clamp, positions, variable.shape[start:])
    return nest(axes, positions, scalar(variable.read([*indexed.leading, *at]), variable.dimension))


def _defines(statement: ast.Statement, name: str) -> bool:
    targets = (node.target for node, _ in walk(statement) if isinstance(node, ast.Let | ast.Tilde))
    return any(isinstance(t, ast.Index) and t.base.span.text == name for t in targets)
