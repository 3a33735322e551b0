"""Expressions: which part of the checker takes each kind."""

from ppl import ir
from ppl.check import access, branches, calls, checks, iteration, operators
from ppl.check.context import Context, Scope
from ppl.check.shapes import dimensions_with, elementwise, listed
from ppl.check.values import (
    POISON,
    VOID,
    AlreadyReported,
    Array,
    Group,
    Mistake,
    Scalar,
    Text,
    Value,
    axis_of,
    number,
    truth,
)
from ppl.ir.model import Axis
from ppl.syntax import ast

MAX_TUPLE_WIDTH = 1_000


def evaluate(cx: Context, written: ast.Expr) -> Value:
    match written:
        case ast.Name():
            return access.look_up(cx, written)
        case ast.Literal(value=value):
            return Text(value) if isinstance(value, str) else Scalar(ir.const(value))
        case ast.Binary():
            return _binary(cx, written)
        case ast.Call():
            return calls.call(cx, written)
        case ast.Field(base=ast.Name(name="posterior" | "prior" as source)) if (
            cx.statistics is not None
        ):
            return checks.statistic(source, written.field)
        case ast.Field():
            return access.field(cx, written)
        case ast.Index():
            return access.index(cx, written)
        case ast.Unary(operator="not"):
            operand = cx.evaluate(written.operand)
            return elementwise(cx, [operand], lambda value: Scalar(ir.not_(truth(value))))
        case ast.Unary():
            operand = cx.evaluate(written.operand)
            return elementwise(cx, [operand], lambda value: Scalar(ir.neg(number(value))))
        case ast.If():
            return branches.run_if(cx, written, for_value=True)
        case ast.Match():
            return branches.run_match(cx, written)
        case ast.Comprehension():
            return iteration.comprehension(cx, written)
        case ast.Tuple():
            group = Group(tuple(_items(cx, written.items)))
            if _width(group) > MAX_TUPLE_WIDTH:
                raise Mistake("E0217", f"a tuple has at most {MAX_TUPLE_WIDTH:,} parts in all")
            return group
        case ast.Array():
            return _array(cx, written)
    assert isinstance(written, ast.Block)
    with cx.inside(Scope(cx.scope)):
        return cx.run_block(written, for_value=True)


def _binary(cx: Context, written: ast.Binary) -> Value:
    if written.operator in ("and", "or"):
        return branches.short_circuit(cx, written)
    left, right = cx.evaluate(written.left), cx.evaluate(written.right)
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        op = operators.ARITHMETIC.get(written.operator)
        if op and op != "pow" and not (left.dimension or right.dimension):
            return Scalar(ir.apply(op, left.node, right.node))
    if left is POISON or right is POISON:
        return POISON
    if written.operator in operators.ON_NUMBERS:
        _refuse_other_than_numbers(left, written.left)
        _refuse_other_than_numbers(right, written.right)
    return operators.binary(cx, written.operator, left, right)


def _refuse_other_than_numbers(value: Value, written: ast.Expr) -> None:
    while isinstance(value, Array):
        value = value.element
    number(value, written.span)


def _width(value: Value) -> int:
    return sum(map(_width, value.items)) if isinstance(value, Group) else 1


def _items(cx: Context, written: tuple[ast.Expr, ...]) -> list[Value]:
    items = [cx.evaluate(item) for item in written]
    for item, source in zip(items, written, strict=True):
        if item is VOID:
            raise Mistake("E0219", "this has no value", span=source.span)
        if item is POISON:
            raise AlreadyReported
    return items


def _array(cx: Context, written: ast.Array) -> Value:
    items = _items(cx, written.items)
    if written.labels is None:
        return listed(cx, Axis(ir.const(len(items))), items)
    texts = [str(label.value) for label in written.labels]
    by_label = dict(zip(texts, items, strict=True))
    if len(by_label) < len(texts):
        raise Mistake("E0209", "a label is listed twice")
    exact = [d for d in dimensions_with(cx, texts) if len(d.labels) == len(texts)]
    hint: str | None
    if len(exact) > 1:
        hint = f"write `[match i {{ ... }} for i in {exact[0].name}]`, or share one dimension"
        raise Mistake("E0209", f"both {exact[0].name} and {exact[1].name} have these labels", hint)
    if not exact:
        declared = [d for d in cx.schema.dimensions.values() if set(d.labels) & set(texts)]
        hint = None
        if declared:
            near = max(declared, key=lambda d: len(set(d.labels) & set(texts)))
            hint = f"{near.name} has " + ", ".join(f'"{text}"' for text in near.labels[:12])
        raise Mistake("E0209", "no declared dimension has exactly these labels", hint)
    return listed(cx, axis_of(exact[0]), [by_label[text] for text in exact[0].labels])
