"""`x ~ D`, `x[i] ~ D` and `let x[i] = e`: variables, and the statements that define them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.check import distributions, supports
from ppl.check.access import position, values_of
from ppl.check.context import Context, loop_over
from ppl.check.operators import over
from ppl.check.shapes import align, as_label, fit, is_text, misfit
from ppl.check.values import (
    POISON,
    VOID,
    AlreadyReported,
    Array,
    DimensionValue,
    Indexed,
    Mistake,
    Scalar,
    Value,
    a,
    axes_of,
    axis_of,
    describe_axis,
    element_at,
    integer,
    is_distribution,
    is_labelled,
    nest,
    unnest,
    wrong_type,
)
from ppl.ir import Node
from ppl.ir.model import Assignment, Axis, Completeness, Draw, Loop, Variable
from ppl.ir.schema import Dimension
from ppl.syntax import ast
from ppl.syntax.walk import walk


class Widened(Exception):
    """An array turned out to need a wider type than its readers were given: check again."""


class _Key(NamedTuple):
    value: Value
    written: ast.Expr


class _Element(NamedTuple):
    """What one position of a variable holds."""

    type: ir.Type
    dimension: Dimension | None
    axes: Sequence[Axis]


def _leading(loops: Sequence[Loop]) -> tuple[tuple[Axis, ...], tuple[Node, ...]]:
    """The axes that give each iteration of the loops its own copy of a variable."""
    indices = [loop.index for loop in loops]
    if ir.is_rectangular(indices):
        return tuple(Axis(ir.size_of(lp.index), lp.axis.dimension) for lp in loops), tuple(indices)
    place, count = ir.numbering(indices)
    return (Axis(count),), (place,)


def _create(
    cx: Context, name: ast.Name, loops: Sequence[Loop], keys: Sequence[_Key], element: _Element
) -> Indexed:
    leading_axes, leading = _leading(loops)
    type, dimension = cx.widened.get(name.span, (element.type, element.dimension))
    variable = Variable(cx.frame.label + name.name, cx.user_span(name.span), type, (), dimension)
    axes = list(leading_axes)
    for key in keys:
        value = as_label(cx, key.value, key.written.span) if is_text(key.value) else key.value
        if isinstance(value, Scalar) and value.dimension:
            axes.append(axis_of(value.dimension))
        else:
            integer(value, key.written.span)
            axes.append(Axis(variable.open_size(len(axes))))
    variable.axes = (*axes, *element.axes)
    if any(axis.size.free for axis in variable.axes):
        cx.postpone_support("an array variable whose length differs from one iteration to the next")
        raise AlreadyReported
    cx.origins[variable] = name.span
    return Indexed(variable, leading)


def _describe(cx: Context, value: Value, random: bool) -> tuple[_Element, Value]:
    if random:
        if not is_distribution(value):
            hint = "for a computed value, write `let x = ...`"
            error = wrong_type(value, "a distribution")
            raise Mistake("E0204", error.message, hint) if isinstance(error, Mistake) else error
        support = supports.support_of(cx, value)
        return _Element(support.type, support.dimension, support.axes), value
    axes, positions, inner = unnest(value)
    inner = as_label(cx, inner) if is_text(inner) else inner
    if not isinstance(inner, Scalar):
        raise wrong_type(inner, "a number, a label or an array of them")
    return _Element(inner.node.type, inner.dimension, axes), nest(axes, positions, inner)


def draw_plain(cx: Context, name: ast.Name, written: ast.Expr) -> None:
    """`x ~ D`. Twin statements in the branches of an `if` define one unknown."""
    loops: list[Loop] = []
    distribution = cx.evaluate(written)
    distribution = align(cx, distribution, len(axes_of(distribution)), loops)
    with cx.looping(loops), cx.at(written.span):
        element, _ = _describe(cx, distribution, random=True)
        if cx.next_key:
            drawn = distributions.draw(cx, distribution)
            cx.define(name, nest([lp.axis for lp in loops], [lp.index for lp in loops], drawn))
            return
    element = element._replace(axes=[*(loop.axis for loop in loops), *element.axes])
    indexed = _twin(cx, name.name, element) or _create(cx, name, cx.loops, [], element)
    with cx.looping(loops):
        _draw(cx, indexed.variable, (*indexed.leading, *(lp.index for lp in loops)), distribution)
    cx.define(name, indexed.whole())
    cx.scope.drawn[name.name] = indexed
    if cx.scope is cx.frame.scope:
        _publish(cx, indexed.variable)


def _twin(cx: Context, name: str, element: _Element) -> Indexed | None:
    for scope in cx.scope.chain(cx.frame.scope):
        if scope.twin and (found := scope.twin.drawn.get(name)):
            variable = found.variable
            own = list(variable.axes[len(found.leading) :])
            alike = (variable.type, variable.dimension, own) == (*element[:2], list(element.axes))
            return found if alike and found.leading == _leading(cx.loops)[1] else None
    return None


def _publish(cx: Context, variable: Variable) -> None:
    frame = cx.frame
    if frame.public and frame.declaration and frame.entry_guard is ir.TRUE:
        cx.members[variable.name] = variable


def _draw(cx: Context, variable: Variable, at: Sequence[Node], distribution: Value) -> None:
    elements = tuple(ir.fresh_index(size) for size in variable.shape[len(at) :])
    value = Indexed(variable, tuple(at)).whole()
    law, _ = distributions.law(cx, distribution, value, elements, observed=None)
    at = (*at, *elements)
    cx.statements.append(Draw(cx.user_span(), cx.loops, cx.guard, variable, at, elements, law))


def define_elements(cx: Context, target: ast.Index, written: ast.Expr, *, random: bool) -> None:
    """`x[...] ~ D` or `let x[...] = e`. A dimension or an array as an index covers all of it."""
    name = target.base
    assert isinstance(name, ast.Name)
    keys, loops = [], []
    for index in target.indices:
        key = cx.evaluate(index)
        key = values_of(key.axis) if isinstance(key, DimensionValue) else key
        if isinstance(key, Array):
            loops.append(loop_over(key.axis))
            key = key.at(loops[-1].index)
        keys.append(_Key(key, index))

    def right_side() -> tuple[list[Loop], _Element, Value]:
        value, aligned = cx.evaluate(written), list(loops)
        if value is VOID:
            raise Mistake("E0219", "this has no value", span=written.span)
        rank = len(axes_of(value))
        with cx.at(written.span):
            value = align(cx, value, rank if random else min(rank, len(loops)), aligned)
            extra = aligned[len(loops) :]
            _refuse_stray_axes(loops, extra, keys, name)
            with cx.looping(aligned):
                element, value = _describe(cx, value, random)
                if random and cx.next_key:
                    element, value = _describe(cx, distributions.draw(cx, value), random=False)
        return extra, element._replace(axes=[*(lp.axis for lp in extra), *element.axes]), value

    owner = cx.frame.scope
    if not isinstance(owner.names.get(name.name), Indexed):
        if owner.names.get(name.name) is POISON:
            cx.evaluate(written)
            return
        _declare(cx, name, keys, written, lambda: right_side()[1])
    extra, element, value = right_side()
    if not isinstance(indexed := owner.names.get(name.name), Indexed):
        indexed = _register(cx, name, keys, element)
    variable = indexed.variable
    own_axes = variable.axes[len(indexed.leading) :]
    if len(own_axes) != len(keys) + len(element.axes):
        message = f"`{name.name}` has {len(own_axes)} dimension{'s' * (len(own_axes) != 1)}, "
        raise Mistake("E0203", message + f"but this gives it {len(keys) + len(element.axes)}")
    with cx.looping([*loops, *extra]):
        at = [*indexed.leading]
        at += [position(cx, axis, *key, name) for axis, key in zip(own_axes, keys, strict=False)]
        for axis, other in zip(own_axes[len(keys) :], element.axes, strict=True):
            fit(cx, axis, other, written.span)
        at += [ir.clamp(lp.index, variable.shape[len(at) + k]) for k, lp in enumerate(extra)]
        if random and not cx.next_key:
            _agree(cx, variable, element, name)
            _draw(cx, variable, at, value)
        else:
            _assign(cx, variable, at, value, name)


def _refuse_stray_axes(
    loops: Sequence[Loop], extra: Sequence[Loop], keys: Sequence[_Key], name: ast.Name
) -> None:
    for loop in extra:
        if loops:
            raise misfit(loop.axis, loops[0].axis)
        for key in keys:
            dimension = key.value.dimension if isinstance(key.value, Scalar) else None
            if dimension and dimension is loop.axis.dimension:
                message = f"this is a whole array over {describe_axis(loop.axis)}, "
                hint = f"index its arguments by `{key.written.span.text}`"
                raise Mistake("E0205", message + f"for one element of `{name.name}`", hint)


def _declare(
    cx: Context, name: ast.Name, keys: list[_Key], written: ast.Expr, probe: Callable[[], _Element]
) -> None:
    """An array whose first definition reads it gets its type from the part that does not."""
    if not any(isinstance(e, ast.Name) and e.name == name.name for e, _ in walk(written)):
        return
    with cx.trial(name.name):
        try:
            element = probe()
        except (Mistake, AlreadyReported):
            element = _Element(ir.REAL, None, ())
    _register(cx, name, keys, element)


def _register(cx: Context, name: ast.Name, keys: list[_Key], element: _Element) -> Indexed:
    frame = cx.frame
    indexed = _create(cx, name, frame.loops, keys, element)
    cx.define(name, indexed, frame.scope)
    if frame.scope.names.get(name.name) is not indexed:
        raise AlreadyReported
    variable = indexed.variable
    cx.statements.append(
        Completeness(variable.span, frame.loops, frame.entry_guard, variable, indexed.leading)
    )
    _publish(cx, variable)
    return indexed


def _assign(cx: Context, variable: Variable, at: list[Node], value: Value, name: ast.Name) -> None:
    axes = list(variable.axes[len(at) :])
    elements = tuple(ir.fresh_index(axis.size) for axis in axes)
    inner = element_at(over(value, axes), elements)
    assert isinstance(inner, Scalar)
    _agree(cx, variable, _Element(inner.node.type, inner.dimension, ()), name)
    node = ir.convert(inner.node, variable.type)
    cx.statements.append(
        Assignment(cx.user_span(), cx.loops, cx.guard, variable, (*at, *elements), elements, node)
    )


def _agree(cx: Context, variable: Variable, new: _Element, name: ast.Name) -> None:
    """Makes the variable's type hold this definition too."""
    type = ir.common_type([ir.zero(variable.type), ir.zero(new.type)])
    dimension = variable.dimension if variable.dimension is new.dimension else None
    relabelled = dimension is None and (
        is_labelled(variable.dimension) or is_labelled(new.dimension)
    )
    if relabelled:
        was, now = (a(e.dimension.name if e.dimension else e.type.value) for e in (variable, new))
        raise Mistake("E0204", f"each element of `{name.name}` is {was}, but this one is {now}")
    if (type, dimension) != (variable.type, variable.dimension):
        cx.widened[cx.origins[variable]] = type, dimension
        raise Widened
