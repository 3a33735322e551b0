"""Making variables: their axes, their types, and the names under which they are reported."""

from collections.abc import Sequence

from ppl import ir
from ppl.check.context import Context, Element, Key, Site
from ppl.check.extents import existence
from ppl.check.shapes import as_label, is_text
from ppl.check.values import (
    AlreadyReported,
    Indexed,
    Mistake,
    Scalar,
    a,
    axis_of,
    integer,
    is_labelled,
)
from ppl.ir import Node
from ppl.ir.model import Axis, Completeness, Loop, Variable
from ppl.syntax import ast


def _scope(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    """The loops in each iteration of which a script makes a variable anew."""
    return tuple(loops[: max((k + 1 for k, loop in enumerate(loops) if loop.scoped), default=0)])


def _leading(loops: Sequence[Loop]) -> tuple[tuple[Axis, ...], tuple[Node, ...]]:
    """The axes that give each iteration of the loops its own copy of a variable."""
    loops = loops[len(_scope(loops)) :]
    indices = [loop.index for loop in loops]
    if all(ir.size_of(index).free.isdisjoint(indices) for index in indices):
        return tuple(Axis(ir.size_of(lp.index), lp.axis.dimension) for lp in loops), tuple(indices)
    place, count = ir.numbering(indices)
    return (Axis(count),), (place,)


def _site(cx: Context, name: ast.Name) -> Site:
    return name.span.source, name.name, tuple(frame.call for frame in cx.frames)


def create(
    cx: Context, name: ast.Name, loops: Sequence[Loop], keys: Sequence[Key], element: Element
) -> Indexed:
    leading_axes, leading = _leading(loops)
    type, dimension, _ = element
    if keys and (wider := cx.lessons.types.get(_site(cx, name))):
        type, dimension = wider, None
    variable = Variable(cx.frame.label + name.name, cx.user_span(name.span), type, (), dimension)
    variable.scope = _scope(loops)
    variable.internal = bool(cx.next_key) or name.span.source in cx.library_sources
    axes = list(leading_axes)
    for place, (value, written) in enumerate(keys):
        if is_text(value):
            cx.quoted_axes.add(which := (_site(cx, name), place))
            learned = cx.schema.dimensions.get(cx.lessons.axes.get(which, ""))
            value = Scalar(ir.ZERO, learned) if learned else as_label(cx, value, written.span)
        if isinstance(value, Scalar) and value.dimension:
            axes.append(axis_of(value.dimension))
        else:
            integer(value, written.span)
            axes.append(Axis(variable.open_size(len(axes))))
    variable.axes = (*axes, *element.axes)
    if any(axis.size.free - {loop.index for loop in variable.scope} for axis in variable.axes):
        cx.postpone_support("an array variable whose length differs from one iteration to the next")
        raise AlreadyReported
    return Indexed(variable, leading)


def learn_axes(cx: Context, name: ast.Name, keys: Sequence[Key]) -> None:
    """A quoted label in an array's first definition does not say which dimension it is from."""
    for place, (value, _) in enumerate(keys if cx.quoted_axes else ()):
        which = _site(cx, name), place
        if which in cx.quoted_axes and isinstance(value, Scalar) and value.dimension:
            cx.lessons.axes.setdefault(which, value.dimension.name)


def register(cx: Context, name: ast.Name, keys: Sequence[Key], element: Element) -> Indexed:
    """Makes an array that is defined by element. It belongs to the whole function or file."""
    frame = cx.frame
    frame.arrays[name.name] = name, keys, element
    indexed = create(cx, name, frame.loops, keys, element)
    cx.define(name, indexed, frame.scope)
    if frame.scope.names.get(name.name) is not indexed:
        raise AlreadyReported
    variable, exists = indexed.variable, existence(cx, name.name)
    cx.statements.append(
        Completeness(variable.span, frame.loops, exists, variable, indexed.leading)
    )
    cx.publish(variable, exists)
    return indexed


def twin(cx: Context, name: str, element: Element) -> Indexed | None:
    """The like unknown of this name in an earlier branch of an `if`. One statement may take it."""
    for scope in cx.scope.chain(cx.frame.scope):
        if scope.twin and (found := scope.twin.drawn.get(name)):
            variable = found.variable
            own = list(variable.axes[len(found.leading) :])
            alike = (variable.type, variable.dimension, own) == (*element[:2], list(element.axes))
            if not alike or found.leading != _leading(cx.loops)[1] or name in scope.twins_taken:
                return None
            scope.twins_taken.add(name)
            return found
    return None


def agree(cx: Context, variable: Variable, new: Element, name: ast.Name) -> None:
    """Makes the variable's type hold this definition too, when the model is next checked."""
    same = variable.dimension is new.dimension
    if not same and (is_labelled(variable.dimension) or is_labelled(new.dimension)):
        was, now = (a(e.dimension.name if e.dimension else e.type.value) for e in (variable, new))
        raise Mistake("E0204", f"each element of `{name.name}` is {was}, but this one is {now}")
    type = ir.common_type([ir.zero(variable.type), ir.zero(new.type)])
    if type is not variable.type or (variable.dimension and not same):
        site, types = _site(cx, name), cx.lessons.types
        types[site] = ir.common_type([ir.zero(type), ir.zero(types.get(site, type))])
