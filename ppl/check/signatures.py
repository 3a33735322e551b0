"""The types of a recursive function's arguments and result, and their values as plain arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.check.context import Context
from ppl.check.shapes import as_label, entry, fit, is_text, label, may_fit, misfit
from ppl.check.values import (
    NEVER,
    POISON,
    AlreadyReported,
    Array,
    Group,
    Marker,
    Mistake,
    Scalar,
    Value,
    describe,
    is_labelled,
    scalar,
    unnest,
)
from ppl.ir import Node
from ppl.ir.model import Axis
from ppl.ir.schema import Dimension

_MAX_RANK = 8


class Fixed(NamedTuple):
    """The same value in every call, which is written into the body."""

    value: Value


class Number(NamedTuple):
    type: ir.Type
    dimension: Dimension | None = None
    is_date: bool = False


class Row(NamedTuple):
    """Without an axis it is a list, whose length is passed along with it."""

    axis: Axis | None
    element: Kind


class Parts(NamedTuple):
    items: tuple[Kind, ...]


Kind = Fixed | Number | Row | Parts
NOTHING_YET = Fixed(NEVER)


def kind_of(cx: Context, value: Value) -> Kind:
    match value:
        case Scalar(node, dimension, is_date):
            return Number(node.type, dimension, is_date)
        case Array(axis, _, element):
            is_static = axis.size.op in ("const", "input")
            return Row(axis if is_static else None, kind_of(cx, element))
        case Group(items):
            return Parts(tuple(kind_of(cx, item) for item in items))
    if value is POISON:
        raise AlreadyReported
    return kind_of(cx, as_label(cx, value)) if is_text(value) else Fixed(value)


def first_kind(cx: Context, value: Value) -> Kind:
    """An argument that the data fixes is taken to stay the same, until a call changes it."""
    whole = _whole(value)
    is_fixed = whole and not any(n.varies or n.free or n.op == "open_size" for n in whole)
    return Fixed(value) if is_fixed or _is_one_text(value) else kind_of(cx, value)


def _is_one_text(value: Value) -> bool:
    return is_text(value) and len(value) == 1


def _whole(value: Value) -> list[Node]:
    """The nodes of a rectangular array of numbers, or of a single one."""
    _, positions, element = unnest(value)
    if not isinstance(element, Scalar) or not ir.is_rectangular(positions):
        return []
    return ir.postorder([ir.tabulate(positions, element.node)])


def _is_same(cx: Context, a: Value, b: Value) -> bool:
    if a is b or (type(a) is type(b) and a == b):
        return True
    return bool(whole := _whole(a)) and whole == _whole(b) and kind_of(cx, a) == kind_of(cx, b)


def widened(cx: Context, kind: Kind, value: Value, depth: int = 0) -> Kind:
    """The narrowest kind that takes in this value too. If it already does, the very same object."""
    if value is NEVER or value is POISON:
        return kind
    if depth > _MAX_RANK:
        message = "this value is nested more deeply with each call"
        raise Mistake("E0220", message, "join lists with `concat`, rather than nesting them")
    if isinstance(kind, Fixed):
        if _is_same(cx, kind.value, value):
            return kind
        own = kind_of(cx, value if kind.value is NEVER else kind.value)
        if isinstance(own, Fixed) and kind.value is not NEVER:
            raise _changes(kind.value, value)
        return widened(cx, own, value, depth)
    if isinstance(kind, Number) and is_text(value):
        value = label(cx, value, kind.dimension) if kind.dimension else as_label(cx, value)
    wider: Kind
    match kind, value:
        case Number(type, dimension, is_date), Scalar():
            same = dimension is value.dimension
            if not same and (is_labelled(dimension) or is_labelled(value.dimension)):
                raise _changes(Scalar(ir.zero(type), dimension), value)
            type = ir.common_type([ir.zero(type), value.node])
            wider = Number(type, dimension if same else None, is_date and value.is_date)
        case Row(axis, element), Array():
            wider = Row(
                _wider_axis(axis, value.axis), widened(cx, element, value.element, depth + 1)
            )
        case Parts(items), Group() if len(items) == len(value.items):
            pairs = zip(items, value.items, strict=True)
            wider = Parts(tuple(widened(cx, item, part, depth + 1) for item, part in pairs))
        case _:
            raise _changes(rebuilt(kind, _stand_in), value)
    return kind if wider == kind else wider


def _wider_axis(known: Axis | None, axis: Axis) -> Axis | None:
    if known == axis:
        return known
    if known and known.dimension and may_fit(known, axis) and axis.size.op in ("const", "input"):
        return known
    if known and axis.dimension and may_fit(known, axis):
        return axis
    if is_labelled(axis.dimension) or (known and is_labelled(known.dimension)):
        raise misfit(known or Axis(ir.input_("#length", ir.INT)), axis)
    return None


def _stand_in(type: ir.Type, axes: Sequence[Axis]) -> Callable[[Sequence[Node]], Node]:
    return lambda at: ir.input_("#error", type)


def _changes(before: Value, now: Value) -> Mistake:
    if isinstance(before, Scalar | Array | Group | Marker) or describe(before) != describe(now):
        message = f"this is {describe(now)}, but in another call it is {describe(before)}"
        return Mistake("E0220", message, "a recursive function keeps its types from call to call")
    message = f"this is {describe(now)} that changes from one recursive call to the next"
    return Mistake("E0220", message, "pass the numbers that it is made from")


def flattened(cx: Context, kind: Kind, value: Value, outer: Sequence[Node] = ()) -> Iterator[Node]:
    """The value's parts, each over the `outer` indices. Lists within lists are padded."""
    match kind:
        case Number(type, dimension):
            value = label(cx, value, dimension) if dimension and is_text(value) else value
            node = value.node if isinstance(value, Scalar) else ir.ZERO
            yield ir.tabulate(outer, ir.convert(node, type))
        case Parts(items):
            parts = value.items if isinstance(value, Group) else [NEVER] * len(items)
            for item, part in zip(items, parts, strict=True):
                yield from flattened(cx, item, part, outer)
        case Row(axis, element):
            if axis is None:
                length = _length(value)
                axis = Axis(
                    ir.maximum(ir.reduce_over("max", outer, length), 0) if outer else length
                )
                yield axis.size
                if outer:
                    yield ir.tabulate(outer, length)
            elif isinstance(value, Array) and not outer:
                fit(cx, axis, value.axis)
            position = ir.fresh_index(axis.size)
            inner = entry(value, position) if isinstance(value, Array) else NEVER
            yield from flattened(cx, element, inner, [*outer, position])


def _length(value: Value) -> Node:
    if not isinstance(value, Array):
        return ir.ZERO
    size = value.axis.size
    return size if size.op == "read" and size.attr.name.endswith("()") else ir.maximum(size, 0)


# Makes a variable of this type over these axes, and gives the means to read it.
Holder = Callable[[ir.Type, Sequence[Axis]], Callable[[Sequence[Node]], Node]]


def rebuilt(kind: Kind, hold: Holder, axes: Sequence[Axis] = (), at: Sequence[Node] = ()) -> Value:
    """The value whose parts, in the order of `flattened`, are in what `hold` makes."""
    match kind:
        case Fixed(value):
            return value
        case Number(type, dimension, is_date):
            return scalar(hold(type, axes)(at), dimension)._replace(is_date=is_date)
        case Parts(items):
            return Group(tuple([rebuilt(item, hold, axes, at) for item in items]))
    room = kind.axis or Axis(hold(ir.INT, ())(()))
    own = Axis(hold(ir.INT, axes)(at)) if axes and not kind.axis else room
    position = ir.fresh_index(own.size)
    inner = rebuilt(kind.element, hold, [*axes, room], [*at, ir.clamp(position, room.size)])
    return Array(own, position, inner)
