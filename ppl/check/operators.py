"""Arithmetic, comparisons and the matrix product."""

import datetime

from ppl import ir
from ppl.check.context import Context
from ppl.check.shapes import elementwise, entry, fit, is_text, label, refuse_ragged, texts_of
from ppl.check.values import (
    NEVER,
    Array,
    Choice,
    Group,
    Mistake,
    Scalar,
    Text,
    Value,
    axes_of,
    describe,
    integer,
    is_labelled,
    nest,
    number,
    size_node,
    unnest,
    wrong_type,
)
from ppl.ir import Node
from ppl.ir.model import Axis

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow"}
ON_NUMBERS = frozenset({*ARITHMETIC, "//", "%", ".."})
_EPOCH = datetime.date(1970, 1, 1)


def binary(cx: Context, operator: str, left: Value, right: Value) -> Value:
    if operator == "..":
        start = integer(left)
        size = ir.sub(integer(right), start)
        position = ir.fresh_index(ir.maximum(size, 0) if size.op == "const" else size)
        return Array(Axis(ir.size_of(position)), position, Scalar(ir.add(start, position)))
    if operator == "@":
        return matrix_product(cx, left, right)
    if operator in ("==", "!="):

        def compare(a: Value, b: Value) -> Value:
            same = equal(cx, a, b)
            return Scalar(same if operator == "==" else ir.not_(same))

        both_lists = _is_list(left) and _is_list(right)
        return compare(left, right) if both_lists else elementwise(cx, [left, right], compare)
    return elementwise(cx, [left, right], lambda a, b: _on_numbers(cx, operator, a, b))


def _is_list(value: Value) -> bool:
    return isinstance(value, Array) and value.axis.dimension is None


def _on_numbers(cx: Context, operator: str, left: Value, right: Value) -> Value:
    a, b = number(_as_date(left, right)), number(_as_date(right, left))
    whole = ir.REAL not in (a.type, b.type)
    is_small_power = operator == "^" and whole and a.op == b.op == "const" and 0 <= b.attr < 63
    if is_small_power and abs(power := int(a.attr) ** int(b.attr)) <= ir.LARGEST_INT:
        return Scalar(ir.const(power))
    if operator in ARITHMETIC:
        return Scalar(ir.apply(ARITHMETIC[operator], a, b))
    if operator in ("//", "%"):
        if divisible := cx.require(ir.ne(b, 0), "E0401", f"the divisor of `{operator}` is 0"):
            divisible.advisory = True
        if whole:
            return Scalar(ir.apply("floordiv" if operator == "//" else "mod", a, b))
        quotient = ir.apply("floor", ir.div(a, b))
        rest = ir.sub(a, ir.mul(quotient, b))
        return Scalar(ir.convert(quotient, ir.INT) if operator == "//" else rest)
    if operator in (">", ">="):
        a, b = b, a
    test = ir.le(a, b) if operator.endswith("=") else ir.lt(a, b)
    is_own = cx.span.source not in cx.library_sources
    return Scalar(ir.apply("threshold", test) if is_own and test.varies and not whole else test)


def _as_date(value: Value, other: Value) -> Value:
    """Text beside a date is a date."""
    if not (isinstance(value, Text) and isinstance(other, Scalar) and other.is_date):
        return value
    try:
        return Scalar(ir.const((datetime.date.fromisoformat(value.text) - _EPOCH).days))
    except ValueError:
        raise Mistake(
            "E0204", f'"{value.text}" is not a date', 'write it as "2024-03-31"'
        ) from None


def equal(cx: Context, a: Value, b: Value) -> Node:
    a, b = _as_date(a, b), _as_date(b, a)
    if is_text(a) and not is_text(b):
        a, b = b, a
    if isinstance(a, Scalar) and a.dimension and is_text(b):
        b = label(cx, b, a.dimension)
    match a, b:
        case Scalar(), Scalar() if a.dimension and a.dimension is b.dimension:
            same = ir.eq(a.node, b.node)
            cx.key_counts[same] = size_node(a.dimension)
            return same
        case Scalar(), Scalar() if not (is_labelled(a.dimension) or is_labelled(b.dimension)):
            return ir.eq(a.node, b.node)
        case Group(), Group() if len(a.items) == len(b.items):
            pairs = zip(a.items, b.items, strict=True)
            return ir.conjunction([equal(cx, x, y) for x, y in pairs])
        case Array(), Array():
            position = ir.fresh_index(a.axis.size)
            each = equal(cx, a.at(position), entry(b, position))
            sizes = ir.eq(ir.maximum(a.axis.size, 0), ir.maximum(b.axis.size, 0))
            return ir.and_(sizes, ir.reduce("and", position, each))
        case (Choice() as choice, other) | (other, Choice() as choice) if is_text(choice):
            then, otherwise = equal(cx, choice.then, other), equal(cx, choice.otherwise, other)
            return ir.select(choice.condition, then, otherwise)
        case Text(), Text():
            return ir.const(texts_of(a) == texts_of(b))
    if a is NEVER or b is NEVER:
        return ir.TRUE
    mixed = isinstance(a, Scalar) and isinstance(b, Scalar) and not (a.dimension and b.dimension)
    hint = 'put a label in quotes, as in `== "3"`' if mixed else None
    raise Mistake("E0204", f"cannot compare {describe(a)} with {describe(b)}", hint)


def as_array_node(value: Value, rank: int, wanted: str) -> tuple[list[Axis], Node]:
    """A vector or matrix of reals, in memory, for a routine."""
    refuse_ragged(value)
    axes, positions, element = unnest(value)
    if len(axes) != rank:
        raise wrong_type(value, wanted)
    return axes, ir.tabulate(positions, ir.real(number(element)))


def from_array_node(axes: list[Axis], node: Node) -> Value:
    positions = [ir.fresh_index(axis.size) for axis in axes]
    at = map(ir.clamp, positions, node.shape)
    return nest(axes, positions, Scalar(ir.get(node, *at)))


def over(value: Value, axes: list[Axis]) -> Value:
    """The array on axes that have been fitted to its own, so that their sizes are one node."""
    refuse_ragged(value)
    positions = [ir.fresh_index(axis.size) for axis in axes]
    for position in positions:
        assert isinstance(value, Array)
        value = entry(value, position)
    return nest(axes, positions, value)


def _kept_product(left: Value, right: Value) -> Value:
    """A matrix times a vector, or the reverse, as an array. Later uses then share the work."""
    is_left = len(axes_of(left)) == 2
    axes, (i, j), element = unnest(left if is_left else right)
    inner, outer = (j, i) if is_left else (i, j)
    vector = as_array_node(right if is_left else left, 1, "a vector")[1]
    term = ir.put(ir.mul(number(element), ir.get(vector, inner)), [outer])
    product = ir.array(ir.REAL, [ir.size_of(outer)], ir.loop_over([i, j], term))
    return from_array_node([axes[0] if is_left else axes[1]], product)


def matrix_product(cx: Context, left: Value, right: Value) -> Value:
    for operand in (left, right):
        if len(axes_of(operand)) not in (1, 2):
            raise wrong_type(operand, "a vector or a matrix")
        refuse_ragged(operand)
    assert isinstance(right, Array)
    *rows, inner = axes_of(left)
    columns = axes_of(right)[1:]
    inner = fit(cx, inner, right.axis)
    if rows and columns and any(axis.size.op != "const" for axis in (*rows, inner, *columns)):
        _, a = as_array_node(over(left, [*rows, inner]), 2, "a matrix")
        _, b = as_array_node(over(right, [inner, *columns]), 2, "a matrix")
        return from_array_node(rows + columns, ir.routine("matmul", a, b))
    if cx.in_order and len(rows + columns) == 1:
        return _kept_product(over(left, [*rows, inner]), over(right, [inner, *columns]))
    k = ir.fresh_index(inner.size)
    _, row_positions, row = unnest(left, len(rows))
    _, column_positions, factor = unnest(entry(right, k))
    assert isinstance(row, Array)
    total = ir.reduce("add", k, ir.mul(number(entry(row, k)), number(factor)))
    return nest(rows + columns, row_positions + column_positions, Scalar(total))
