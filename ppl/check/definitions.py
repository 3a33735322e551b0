"""`x ~ D`, `x[i] ~ D` and `let x[i] = e`: variables, and the statements that define them."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from ppl import ir
from ppl.check import distributions, supports
from ppl.check.access import position, values_of
from ppl.check.context import Context, Element, Key, Scope, loop_over
from ppl.check.extents import mentions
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
    axes_of,
    describe_axis,
    element_at,
    is_distribution,
    is_function,
    nest,
    nodes_of,
    unnest,
    wrong_type,
)
from ppl.check.variables import agree, create, learn_axes, register, twin
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Loop, Variable
from ppl.syntax import ast


def _describe(cx: Context, value: Value, random: bool) -> tuple[Element, Value]:
    if random:
        if not is_distribution(value):
            hint = "for a computed value, write `let x = ...`"
            if is_function(value):
                hint = "give it its arguments in `( )`"
            error = wrong_type(value, "a distribution")
            raise Mistake("E0204", error.message, hint) if isinstance(error, Mistake) else error
        support = supports.support_of(cx, value)
        return Element(support.type, support.dimension, support.axes), value
    axes, positions, inner = unnest(value)
    inner = as_label(cx, inner) if is_text(inner) else inner
    if not isinstance(inner, Scalar):
        raise wrong_type(inner, "a number, a label or an array of them")
    return Element(inner.node.type, inner.dimension, axes), nest(axes, positions, inner)


def draw_plain(cx: Context, name: ast.Name, written: ast.Expr) -> None:
    """`x ~ D`. Twin statements in the branches of an `if` define one unknown."""
    loops: list[Loop] = []
    distribution = cx.evaluate(written)
    with cx.at(written.span):
        distribution = align(cx, distribution, len(axes_of(distribution)), loops)
    with cx.looping(loops), cx.at(written.span):
        element, _ = _describe(cx, distribution, random=True)
        if cx.next_key:
            drawn = distributions.draw(cx, distribution)
            cx.define(name, nest([lp.axis for lp in loops], [lp.index for lp in loops], drawn))
            return
    element = element._replace(axes=[*(loop.axis for loop in loops), *element.axes])
    indexed = twin(cx, name.name, element) or create(cx, name, cx.loops, [], element)
    with cx.looping(loops):
        _draw(cx, indexed.variable, (*indexed.leading, *(lp.index for lp in loops)), distribution)
    cx.define(name, indexed.whole())
    cx.scope.drawn[name.name] = indexed
    if cx.scope is cx.frame.scope:
        cx.publish(indexed.variable, cx.guard)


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
        keys.append(Key(key, index))

    def right_side() -> tuple[list[Loop], Element, Value]:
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
    learn_axes(cx, name, keys)
    if not isinstance(owner.names.get(name.name), Indexed):
        cx.frame.arrays.setdefault(name.name, (name, keys, Element()))
        if owner.names.get(name.name) is POISON:
            cx.evaluate(written)
            return
        _declare(cx, name, keys, written, lambda: right_side()[1])
    extra, element, value = right_side()
    if not isinstance(indexed := owner.names.get(name.name), Indexed):
        indexed = register(cx, name, keys, element)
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
            agree(cx, variable, element, name)
            _refuse_own_reading(variable, at, value)
            _draw(cx, variable, at, value)
        else:
            _assign(cx, variable, at, value, name)


def _refuse_stray_axes(
    loops: Sequence[Loop], extra: Sequence[Loop], keys: Sequence[Key], name: ast.Name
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
    cx: Context, name: ast.Name, keys: list[Key], written: ast.Expr, probe: Callable[[], Element]
) -> None:
    """An array whose first definition reads it gets its type from the part that does not."""
    if not any(mentions(written, name.name)):
        return
    restore = cx.checkpoint()
    with cx.inside(Scope(cx.scope)) as scope:
        scope.names[name.name] = POISON
        try:
            element = probe()
        except (Mistake, AlreadyReported):
            element = Element()
    restore()
    register(cx, name, keys, element)


def with_arrays_ahead(cx: Context, run_loop: Callable[[], None]) -> None:
    """A loop may read earlier elements of an array that it defines further down. A first run then
    shows what the array holds, and a second has it from the start."""
    frame, restore = cx.frame, cx.checkpoint()
    frame.indexed_early.clear()
    known = len(frame.arrays)
    run_loop()
    made = list(frame.arrays.values())[known:] if frame.indexed_early else []
    if ahead := [array for array in made if array[0].name in frame.indexed_early]:
        restore()
        for array in ahead:
            with suppress(Mistake, AlreadyReported):
                register(cx, *array)
        run_loop()


def _refuse_own_reading(variable: Variable, at: Sequence[Node], distribution: Value) -> None:
    """In the density, this could not be told from the value that is drawn."""
    for node in ir.postorder(nodes_of(distribution), lambda n: n.args if n.varies else ()):
        if node.op == "read" and node.attr is variable and node.args[: len(at)] == tuple(at):
            message = f"this element of `{variable.name}` is used in its own distribution"
            raise Mistake("E0406", message, "an element may read only earlier ones")


def _assign(cx: Context, variable: Variable, at: list[Node], value: Value, name: ast.Name) -> None:
    axes = list(variable.axes[len(at) :])
    elements = tuple(ir.fresh_index(axis.size) for axis in axes)
    inner = element_at(over(value, axes), elements)
    assert isinstance(inner, Scalar)
    agree(cx, variable, Element(inner.node.type, inner.dimension, ()), name)
    node = ir.convert(inner.node, variable.type)
    cx.statements.append(
        Assignment(cx.user_span(), cx.loops, cx.guard, variable, (*at, *elements), elements, node)
    )
