"""Fitting values together: axes with axes, labels with dimensions, and branch with branch."""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.check.context import Context, loop_over
from ppl.check.values import (
    NEVER,
    POISON,
    VOID,
    AlreadyReported,
    Array,
    Choice,
    Group,
    Mistake,
    Scalar,
    Text,
    Value,
    axes_of,
    describe,
    describe_axis,
    first_option,
    is_distribution,
    is_function,
    is_labelled,
    scalar,
)
from ppl.diagnostics import Span, did_you_mean
from ppl.ir import Node
from ppl.ir.model import Axis, Loop, QuotedLabel
from ppl.ir.schema import Dimension


def may_fit(a: Axis, b: Axis) -> bool:
    if a.dimension and b.dimension:
        return a.dimension is b.dimension
    if is_labelled(a.dimension or b.dimension):
        return False
    return a.size is b.size or a.size.op != "const" or b.size.op != "const"


def misfit(a: Axis, b: Axis, span: Span | None = None) -> Mistake:
    message = f"an array over {describe_axis(a)} does not fit one over {describe_axis(b)}"
    dimension, hint = a.dimension or b.dimension, None
    if dimension and is_labelled(dimension) and not (a.dimension and b.dimension):
        hint = f"{dimension.name} has labels: write `[... for i in {dimension.name}]`"
        if dimension.labels:
            hint += f', or `["{dimension.labels[0]}": ..., ...]`'
    return Mistake("E0205", message, hint, span)


def fit(cx: Context, a: Axis, b: Axis, span: Span | None = None) -> Axis:
    """The axis that both are. Sizes that only the data knows are compared when it is bound."""
    if not may_fit(a, b):
        raise misfit(a, b, span)
    common, other = (b, a) if b.dimension else (a, b)
    message = f"an array of length {{}} does not fit one over {describe_axis(common)}"
    cx.require(ir.eq(a.size, b.size), "E0408", message, other.size, span)
    return common


def refuse_ragged(value: Value) -> None:
    outer: set[Node] = set()
    while isinstance(value, Array):
        if not outer.isdisjoint(value.axis.size.free):
            raise Mistake("E0205", "the rows of this array are not all of one length")
        outer.add(value.position)
        value = value.element


def entry(array: Array, position: Node) -> Value:
    """An element, at a position on an axis that has been fitted to the array's own."""
    return array.at(ir.clamp(position, array.axis.size))


def elementwise(cx: Context, values: Sequence[Value], function: Callable[..., Value]) -> Value:
    """Applies a function of scalars to arrays over the same dimensions, or scalars."""
    if any(value is POISON for value in values):
        raise AlreadyReported
    arrays = [value for value in values if isinstance(value, Array)]
    if not arrays:
        return function(*values)
    axis = arrays[0].axis
    for other in arrays[1:]:
        if len(axes_of(other)) != len(axes_of(arrays[0])):
            raise Mistake("E0205", f"{describe(arrays[0])} does not fit {describe(other)}")
        axis = fit(cx, axis, other.axis)
    loop = loop_over(axis)
    elements = [entry(v, loop.index) if isinstance(v, Array) else v for v in values]
    with cx.looping([loop]):
        return Array(axis, loop.index, elementwise(cx, elements, function))


def align(cx: Context, value: Value, rank: int, loops: list[Loop]) -> Value:
    """Indexes the first `rank` axes of a value by the loops that fit them, adding any it lacks."""
    unused = list(loops)
    for _ in range(rank):
        assert isinstance(value, Array)
        axis = value.axis
        same = (loop for loop in unused if loop.axis.dimension is axis.dimension)
        loop = next((loop for loop in (*same, *unused) if may_fit(loop.axis, axis)), None)
        if loop:
            unused.remove(loop)
            loop.axis = Axis(loop.axis.size, fit(cx, loop.axis, axis).dimension)
        else:
            loops.append(loop := loop_over(axis))
        value = entry(value, loop.position)
    return value


def is_text(value: Value) -> bool:
    return isinstance(first_option(value), Text)


def label(cx: Context, value: Value, dimension: Dimension, span: Span | None = None) -> Scalar:
    """Quoted text as a value of a dimension."""
    if isinstance(value, Choice):
        then, otherwise = (label(cx, option, dimension, span).node for option in value[1:])
        return scalar(ir.select(value.condition, then, otherwise), dimension)
    assert isinstance(value, Text)
    if dimension.positional:
        message = f"{dimension.name} has positions from 0, not labels"
        raise Mistake("E0209", message, span=span)
    if dimension.kind != "declared":
        key = f"{dimension.name}#label:{value.text}"
        cx.labels.setdefault(key, QuotedLabel(key, dimension, value.text, cx.user_span(span)))
        return scalar(ir.input_(key, ir.INT), dimension)
    if value.text not in dimension.labels:
        hint = did_you_mean(value.text, dimension.labels)
        hint = hint or "its labels are " + ", ".join(f'"{text}"' for text in dimension.labels[:12])
        raise Mistake("E0209", f'"{value.text}" is not a label of {dimension.name}', hint, span)
    return Scalar(ir.const(dimension.labels.index(value.text)), dimension)


def texts_of(value: Value) -> list[str]:
    if isinstance(value, Choice):
        return texts_of(value.then) + texts_of(value.otherwise)
    return [value.text] if isinstance(value, Text) else []


def dimensions_with(cx: Context, texts: Sequence[str]) -> list[Dimension]:
    declared = cx.schema.dimensions.values()
    return [d for d in declared if texts[0] in d.labels and set(texts) <= set(d.labels)]


def as_label(cx: Context, value: Value, span: Span | None = None) -> Scalar:
    """Text as a value of the one declared dimension that has it."""
    texts = texts_of(value)
    candidates = dimensions_with(cx, texts)
    if len(candidates) != 1:
        count = "several dimensions have" if candidates else "no declared dimension has"
        hint = 'declare the labels, as in `dim Arm = ["control", "test"]`'
        if candidates:
            hint = f"it could be of {candidates[0].name} or of {candidates[1].name}"
        quoted = [f'"{text}"' for text in dict.fromkeys(texts)]
        message = f"{count} the label{'s' * (len(quoted) > 1)} {', '.join(quoted[:12])}"
        raise Mistake("E0209", message, hint, span)
    return label(cx, value, candidates[0], span)


def merge(cx: Context, condition: Node, a: Value, b: Value) -> Value:
    """The value that is `a` where the condition holds, and otherwise `b`."""
    if condition is ir.TRUE or a is b or b is NEVER:
        return a
    if condition is ir.FALSE or a is NEVER:
        return b
    if a is POISON or b is POISON:
        return b if a is POISON else a
    if isinstance(a, Scalar) and a.dimension and is_text(b):
        b = label(cx, b, a.dimension)
    if isinstance(b, Scalar) and b.dimension and is_text(a):
        a = label(cx, a, b.dimension)
    match a, b:
        case Scalar(), Scalar() if a.dimension is b.dimension:
            merged = scalar(ir.select(condition, a.node, b.node), a.dimension)
            return merged._replace(is_date=a.is_date and b.is_date)
        case Scalar(), Scalar() if not (is_labelled(a.dimension) or is_labelled(b.dimension)):
            return Scalar(ir.select(condition, a.node, b.node))
        case Array(), Array():
            if a.axis.dimension or b.axis.dimension:
                axis = fit(cx, a.axis, b.axis)
            else:
                axis = Axis(ir.select(condition, a.axis.size, b.axis.size))
            loop = loop_over(axis)
            if (
                axis == b.axis
                and isinstance(b.element, Scalar)
                and b.position not in condition.free
            ):
                # A long `match` would otherwise rewrite all its later arms once for each arm.
                loop = Loop(b.position, b.position, axis)
            with cx.looping([loop]):
                element = merge(cx, condition, entry(a, loop.index), entry(b, loop.index))
            return Array(axis, loop.index, element)
        case Group(), Group() if len(a.items) == len(b.items):
            pairs = zip(a.items, b.items, strict=True)
            return Group(tuple([merge(cx, condition, x, y) for x, y in pairs]))
    if any(kind(a) and kind(b) for kind in (is_text, is_distribution, is_function)):
        return Choice(condition, a, b)
    hint = "give every branch a value" if a is VOID or b is VOID else None
    message = f"these must be of one type, but one is {describe(a)} and another {describe(b)}"
    raise Mistake("E0204", message, hint)


def listed(cx: Context, axis: Axis, items: Sequence[Value]) -> Array:
    """An array of these elements."""
    position = ir.fresh_index(axis.size)
    numbers = [v.node for v in items if isinstance(v, Scalar) and not v.dimension]
    if len(numbers) == len(items) > 2 and all(node.op == "const" for node in numbers):
        return Array(axis, position, Scalar(ir.get(ir.constants(numbers), position)))
    element: Value = NEVER
    for place in reversed(range(len(items))):
        element = merge(cx, ir.eq(position, place), items[place], element)
    return Array(axis, position, element)
