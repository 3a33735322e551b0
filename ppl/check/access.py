"""Names, fields and indexing."""

from ppl import ir
from ppl.check.context import Context, loop_over
from ppl.check.extents import own_part
from ppl.check.shapes import dimensions_with, is_text, label
from ppl.check.tables import read_cell
from ppl.check.values import (
    POISON,
    AlreadyReported,
    Array,
    DimensionValue,
    Group,
    Indexed,
    Mistake,
    Module,
    Scalar,
    SupportValue,
    Value,
    a,
    axis_of,
    describe,
    describe_axis,
    integer,
    is_function,
    is_labelled,
    is_table,
    scalar,
    wrong_type,
)
from ppl.diagnostics import Span, did_you_mean
from ppl.ir import Node
from ppl.ir.model import Axis
from ppl.ir.schema import Dimension, column_key
from ppl.syntax import ast

_BEYOND_ANY_ARRAY = 2**40

# What other languages call things.
_FOREIGN = {
    "range": "a..b", "pow": "a ^ b", "ln": "log", "std": "sd", "inv_logit": "sigmoid",
    "expit": "sigmoid", "plogis": "sigmoid", "Phi": "normal_cdf", "dnorm": "Normal",
    "Gaussian": "Normal", "MultivariateNormal": "MvNormal", "multi_normal": "MvNormal",
}  # fmt: skip


def unknown_name(cx: Context, name: ast.Name, known: list[str]) -> Mistake:
    hint: str | None
    if clash := cx.clashes.get(name.name):
        message = f"the branches that define `{name.name}` do not agree"
        return Mistake(clash.code, message, clash.message, name.span)
    if span := cx.definitions.get((name.span.source, name.name)):
        if span.start > name.span.start:
            hint = f"it is defined on line {span.line}; move that above this use"
            return Mistake("E0201", f"`{name.name}` is used before it is defined", hint, name.span)
        hint = f"the `{name.name}` of line {span.line} ends with its block; "
        hint += (
            f"to keep it, define it in every branch of an `if`, or by element as `{name.name}[i]`"
        )
    elif name.name in ("posterior", "prior"):
        hint = f"`{name.name}.mean(...)` and the like belong in a `check` statement"
    elif tables := [t for t in cx.schema.tables.values() for c in t.columns if c.name == name.name]:
        hint = (
            f"for the column, write `{tables[0].name}.{name.name}`, or `row.{name.name}` in a loop"
        )
    elif dimensions_with(cx, [name.name]):
        hint = f'put a label in quotes: `"{name.name}"`'
    elif name.name in _FOREIGN:
        hint = f"write `{_FOREIGN[name.name]}`"
    else:
        hint = did_you_mean(name.name, known)
    return Mistake("E0201", f"`{name.name}` is not defined", hint, name.span)


def look_up(cx: Context, name: ast.Name) -> Value:
    value = cx.scope.find(name.name)
    if value is None:
        raise unknown_name(cx, name, cx.scope.visible())
    return own_part(cx, name.name, value) if isinstance(value, Indexed) else value


def field(cx: Context, expression: ast.Field) -> Value:
    path = "".join(expression.span.text.split())
    root = path.partition(".")[0]
    if (
        path in cx.members
        and "[" not in path
        and cx.scope.find(root) is cx.frames[0].scope.names.get(root)
    ):
        return Indexed(cx.members[path], ()).whole()
    base, name = cx.evaluate(expression.base), expression.field
    if isinstance(base, Module):
        if name.name not in base.names:
            message = f"the module {base.name} has no `{name.name}`"
            raise Mistake("E0218", message, did_you_mean(name.name, base.names), name.span)
        return base.names[name.name]
    if isinstance(base, DimensionValue) and is_table(base.axis.dimension):
        base = values_of(base.axis)
    try:
        return _column(cx, base, name)
    except Mistake as mistake:
        mistake.hint = mistake.hint or did_you_mean(path, cx.members)
        raise


def values_of(axis: Axis) -> Array:
    position = ir.fresh_index(axis.size)
    return Array(axis, position, Scalar(position, axis.dimension))


def _column(cx: Context, base: Value, name: ast.Name) -> Value:
    if isinstance(base, Array):
        return base._replace(element=_column(cx, base.element, name))
    if base is POISON:
        raise AlreadyReported
    if not (isinstance(base, Scalar) and base.dimension and is_table(base.dimension)):
        raise Mistake("E0218", f"{describe(base)} has no field `{name.name}`", span=name.span)
    table = cx.schema.tables.get(base.dimension.name)
    if table is None:
        message = f"the table `{base.dimension.name}` is used before it is declared"
        raise Mistake("E0201", message, span=name.span)
    for column in table.columns:
        if column.name == name.name:
            return read_cell(base.dimension, base.node, column)
    if column_key(table.name, name.name) in cx.broken_columns:
        raise AlreadyReported
    hint = did_you_mean(name.name, [column.name for column in table.columns])
    hint = hint or f"declare it in `data {table.name} {{ ... }}`"
    raise Mistake("E0218", f"`{table.name}` has no column `{name.name}`", hint, name.span)


def index(cx: Context, expression: ast.Index) -> Value:
    if isinstance(name := expression.base, ast.Name):
        own = cx.scope.find(name.name)
        if own is None or own is cx.prelude.names.get(name.name):
            cx.frame.indexed_early.add(name.name)
    base = cx.evaluate(expression.base)
    keys = [(cx.evaluate(written), written) for written in expression.indices]
    if isinstance(base, SupportValue):
        axes = [dimension_axis(key, written) for key, written in keys]
        return SupportValue(base.support._replace(axes=(*axes, *base.support.axes)))
    if isinstance(base, DimensionValue):
        base = values_of(base.axis)
    return _index(cx, base, keys, expression.base)


def dimension_axis(value: Value, written: ast.Expr | None = None) -> Axis:
    if not isinstance(value, DimensionValue):
        raise wrong_type(value, "a dimension", written.span if written else None)
    return value.axis


def _index(cx: Context, base: Value, keys: list[tuple[Value, ast.Expr]], owner: ast.Expr) -> Value:
    if not keys:
        return base
    (key, written), rest = keys[0], keys[1:]
    if isinstance(base, Group):
        place = integer(key, written.span)
        if place.op != "const" or not 0 <= place.attr < len(base.items):
            message = f"a tuple of {len(base.items)} takes a fixed index below {len(base.items)}"
            raise Mistake("E0210", message, span=written.span)
        return _index(cx, base.items[place.attr], rest, owner)
    if base is POISON:
        raise AlreadyReported
    if not isinstance(base, Array):
        message = f"one index too many: this indexes {describe(base)}"
        hint = "call a function with `( )`" if is_function(base) else None
        raise Mistake("E0203", message, hint, written.span)
    if isinstance(key, DimensionValue):
        key = values_of(key.axis)
    if isinstance(key, Array):
        loop = loop_over(key.axis)
        with cx.looping([loop]):
            element = _index(cx, base, [(key.at(loop.index), written), *rest], owner)
        return Array(key.axis, loop.index, element)
    # After an error in the index, any element still shows the type.
    at = (
        ir.fresh_index(base.axis.size)
        if key is POISON
        else position(cx, base.axis, key, written, owner)
    )
    return _index(cx, base.at(at), rest, owner)


def position(cx: Context, axis: Axis, key: Value, written: ast.Expr, owner: ast.Expr) -> Node:
    """Where `key` lies on an axis of the array `owner`."""
    wanted, span = axis.dimension, written.span
    if wanted and is_text(key):
        return label(cx, key, wanted, span).node
    if key is POISON:
        raise AlreadyReported
    given = key.dimension if isinstance(key, Scalar) else None
    if wanted and given is wanted:
        assert isinstance(key, Scalar)
        return ir.clamp(key.node, axis.size)
    fixed_sizes = given and axis.size.op == axis_of(given).size.op == "const"
    if (
        not isinstance(key, Scalar)
        or (wanted and given)
        or is_labelled(wanted or given)
        or (given and fixed_sizes and axis.size.attr < axis_of(given).size.attr)
    ):
        message = f"`{owner.span.text}` is indexed by {describe_axis(axis)}, "
        message += f"but `{span.text}` is {describe(key)}"
        raise Mistake("E0203", message, _index_hint(cx, wanted, given, written), span)
    return checked_position(cx, integer(key, span), axis.size, span)


def checked_position(cx: Context, place: Node, length: Node, span: Span) -> Node:
    if place.op == "const" and (cx.guard is ir.TRUE or place.attr >= _BEYOND_ANY_ARRAY):
        size = length.attr if length.op == "const" else None
        if place.attr < 0 or place.attr >= (_BEYOND_ANY_ARRAY if size is None else size):
            message = f"the index {place.attr} is out of range"
            hint = "positions start at 0" + (f" and end at {size - 1}" if size else "")
            hint += "; the last is `x[len(x) - 1]`" * (place.attr < 0)
            raise Mistake("E0210", message, hint, span)
    return ir.checked(place, length, cx.user_span(span))


def _index_hint(
    cx: Context, wanted: Dimension | None, given: Dimension | None, written: ast.Expr
) -> str | None:
    if wanted is None:
        return f"build it over {given.name}: `[... for i in {given.name}]`" if given else None
    row = written.base if isinstance(written, ast.Field) else written
    value = cx.scope.find(row.name) if isinstance(row, ast.Name) else None
    if isinstance(value, Scalar) and value.dimension:
        if value.dimension is wanted:
            return f"did you mean `{row.span.text}`?"
        table = cx.schema.tables.get(value.dimension.name)
        for column in table.columns if table else ():
            if column.type.dimension is wanted and not column.group:
                return f"did you mean `{row.span.text}.{column.name}`?"
    if given is None and is_labelled(wanted):
        return (
            f"use {a(wanted.name)} or a quoted label; declare a column of codes as `{wanted.name}`"
        )
    return None


def as_value_of(axis: Axis, place: Node) -> Scalar:
    return scalar(ir.clamp(place, axis.size), axis.dimension)
