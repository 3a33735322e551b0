"""What expressions evaluate to while a model is checked. Numbers are IR nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ppl import ir
from ppl.diagnostics import Span
from ppl.ir import Node
from ppl.ir.model import Axis, Loop, Support, Variable
from ppl.ir.schema import Dimension, size_key
from ppl.syntax import ast

if TYPE_CHECKING:
    from ppl.check.context import Scope


class Mistake(Exception):
    """An error in the model. Without a span, it belongs to the expression being evaluated."""

    def __init__(
        self, code: str, message: str, hint: str | None = None, span: Span | None = None
    ) -> None:
        self.code, self.message, self.hint, self.span = code, message, hint, span


class AlreadyReported(Exception):
    """An operand is the result of an earlier error, so there is nothing new to say."""


class Marker(NamedTuple):
    description: str


POISON = Marker("an earlier error")
VOID = Marker("nothing")
# The value of a branch that returned, and the element of an empty list: it fits any type.
NEVER = Marker("no value")
ABSENT = Marker("`none`")


class Scalar(NamedTuple):
    node: Node
    dimension: Dimension | None = None
    is_date: bool = False


class Text(NamedTuple):
    text: str


class Array(NamedTuple):
    """`element` is written in terms of `position`, an open index over the axis."""

    axis: Axis
    position: Node
    element: Value

    def at(self, position: Node) -> Value:
        if position is self.position:
            return self.element
        return substitute(self.element, {self.position: position})


class Group(NamedTuple):
    """A tuple."""

    items: tuple[Value, ...]


class Choice(NamedTuple):
    """One of two distributions, functions or texts, which cannot be merged into one."""

    condition: Node
    then: Value
    otherwise: Value


class Stream(NamedTuple):
    """The elements that a generator gives to a reduction."""

    loops: tuple[Loop, ...]
    guard: Node
    element: Value


class DimensionValue(NamedTuple):
    axis: Axis


class Function(NamedTuple):
    """A `fn`, or a `dist` that has not yet been given its arguments."""

    declaration: ast.FnDecl | ast.DistDecl
    scope: Scope


class Given(NamedTuple):
    """An argument of a call."""

    value: Value
    span: Span
    name: ast.Name | None = None


class Builtin(NamedTuple):
    """A name in `parameters` that ends in `?` is optional."""

    name: str
    parameters: tuple[str, ...]
    run: Callable[..., Value]


class Constraint(NamedTuple):
    condition: Node
    message: str
    span: Span
    shown: Node = ir.NAN


class Distribution(NamedTuple):
    """`members` are its arguments and its `let`s."""

    family: Function
    members: dict[str, Value]
    support: Support
    constraints: tuple[Constraint, ...]

    @property
    def name(self) -> str:
        return self.family.declaration.name.name


class SupportValue(NamedTuple):
    support: Support


class Module(NamedTuple):
    name: str
    names: Mapping[str, Value]


class Indexed(NamedTuple):
    """A variable under its name. `leading` are its positions for the loops around its owner."""

    variable: Variable
    leading: tuple[Node, ...]

    def whole(self) -> Value:
        variable = self.variable
        axes = variable.axes[len(self.leading) :]
        positions = [ir.fresh_index(axis.size) for axis in axes]
        element = scalar(variable.read([*self.leading, *positions]), variable.dimension)
        return nest(axes, positions, element)


Value = (
    Marker | Scalar | Text | Array | Group | Choice | Stream | DimensionValue | Function | Builtin
    | Distribution | SupportValue | Module | Indexed
)  # fmt: skip


def settled(value: Value) -> Value:
    """What a name stands for in an expression."""
    return value.whole() if isinstance(value, Indexed) else value


def size_node(dimension: Dimension) -> Node:
    if dimension.kind == "declared":
        return ir.const(len(dimension.labels))
    if isinstance(dimension.size, int):
        return ir.const(dimension.size)
    return ir.input_(size_key(dimension.name), ir.INT)


def axis_of(dimension: Dimension) -> Axis:
    return Axis(size_node(dimension), dimension)


def scalar(node: Node, dimension: Dimension | None) -> Scalar:
    """A value of a dimension is always in its range."""
    return Scalar(ir.within(node, size_node(dimension)), dimension) if dimension else Scalar(node)


def nest(axes: Sequence[Axis], positions: Sequence[Node], element: Value) -> Value:
    for axis, position in zip(reversed(axes), reversed(positions), strict=True):
        element = Array(axis, position, element)
    return element


def axes_of(value: Value) -> list[Axis]:
    axes = []
    while isinstance(value, Array):
        axes.append(value.axis)
        value = value.element
    return axes


def element_at(value: Value, positions: Sequence[Node]) -> Value:
    for position in positions:
        assert isinstance(value, Array)
        value = value.at(position)
    return value


def unnest(value: Value, rank: int | None = None) -> tuple[list[Axis], list[Node], Value]:
    """An array's axes, a fresh index for each, and its element there."""
    axes: list[Axis] = []
    positions: list[Node] = []
    while isinstance(value, Array) and len(axes) != rank:
        axes.append(value.axis)
        positions.append(ir.fresh_index(value.axis.size))
        value = value.at(positions[-1])
    return axes, positions, value


def substitute(value: Value, mapping: Mapping[Node, Node]) -> Value:
    def node(old: Node) -> Node:
        return ir.substitute(old, mapping)

    def axis(old: Axis) -> Axis:
        return Axis(node(old.size), old.dimension)

    def support(old: Support) -> Support:
        axes = tuple(map(axis, old.axes))
        return old._replace(low=node(old.low), high=node(old.high), axes=axes)

    match value:
        case Scalar():
            return value._replace(node=node(value.node))
        case Array():
            return Array(axis(value.axis), node(value.position), substitute(value.element, mapping))
        case Group(items):
            return Group(tuple([substitute(item, mapping) for item in items]))
        case Choice(condition, then, otherwise):
            condition = node(condition)
            if condition.op == "const":
                return substitute(then if condition.attr else otherwise, mapping)
            return Choice(condition, substitute(then, mapping), substitute(otherwise, mapping))
        case DimensionValue():
            return DimensionValue(axis(value.axis))
        case SupportValue():
            return SupportValue(support(value.support))
        case Distribution():
            members = {name: substitute(item, mapping) for name, item in value.members.items()}
            constraints = tuple(
                c._replace(condition=node(c.condition), shown=node(c.shown))
                for c in value.constraints
            )
            return Distribution(value.family, members, support(value.support), constraints)
    return value


def nodes_of(value: Value) -> list[Node]:
    """The numbers that a value is made of."""
    match value:
        case Scalar():
            return [value.node]
        case Array():
            return nodes_of(value.element)
        case Group(items):
            return [node for item in items for node in nodes_of(item)]
        case Choice(condition, then, otherwise):
            return [condition, *nodes_of(then), *nodes_of(otherwise)]
        case Distribution():
            return [node for item in value.members.values() for node in nodes_of(item)]
    return []


def is_function(value: Value) -> bool:
    return isinstance(first_option(value), Function | Builtin)


def is_distribution(value: Value) -> bool:
    return isinstance(first_option(value), Distribution)


def first_option(value: Value) -> Value:
    while isinstance(value, Choice):
        value = value.then
    return value


def a(noun: str) -> str:
    return f"an {noun}" if noun[0] in "AEIOaeio" else f"a {noun}"


def describe(value: Value) -> str:
    """What a value is, in the user's terms."""
    match first_option(value):
        case Marker(description):
            return description
        case Scalar(node, dimension, is_date):
            return a(dimension.name if dimension else "date" if is_date else node.type.value)
        case Array() as array:
            return "an array over " + ", ".join(map(describe_axis, axes_of(array)))
        case Group(items):
            return f"a tuple of {len(items)}"
        case DimensionValue(axis):
            return f"the {'table' if is_table(axis.dimension) else 'dimension'} {axis.name}"
        case Function(ast.DistDecl(name=name)):
            return f"the distribution {name.name} without its arguments"
        case Function() | Builtin():
            return "a function"
        case Text():
            return "text"
        case Distribution():
            return "a distribution"
        case Stream():
            return "a generator"
        case Module():
            return "a module"
    return "a type"


def describe_axis(axis: Axis) -> str:
    if axis.dimension:
        return axis.dimension.name
    return f"{axis.size.attr} positions" if axis.size.op == "const" else "positions"


def is_table(dimension: Dimension | None) -> bool:
    return dimension is not None and dimension.kind == "table"


def is_labelled(dimension: Dimension | None) -> bool:
    return dimension is not None and not dimension.positional


def wrong_type(value: Value, wanted: str, span: Span | None = None) -> Exception:
    if value is POISON:
        return AlreadyReported()
    hint = None
    if is_distribution(value) and wanted != "a distribution":
        hint = "draw from it with `x ~ ...`, then use `x`"
    elif isinstance(value, Scalar) and is_labelled(value.dimension):
        hint = "labels index arrays and compare with `==`, but they are not numbers"
    elif wanted == "true or false" and isinstance(value, Scalar):
        hint = "compare it, as in `x > 0`, or declare a column of 0s and 1s as `bool`"
    elif wanted == "true or false" and isinstance(value, Array):
        hint = "reduce it with `all(...)` or `any(...)`, or test each element in a loop"
    elif wanted == "a dimension" and isinstance(value, Scalar):
        hint = "declare one, as in `dim K = 3`, and give its name"
    return Mistake("E0204", f"expected {wanted}, but this is {describe(value)}", hint, span)


def number(value: Value, span: Span | None = None) -> Node:
    if value is NEVER:
        return ir.ZERO
    if not isinstance(value, Scalar) or is_labelled(value.dimension):
        raise wrong_type(value, "a number", span)
    return value.node


def integer(value: Value, span: Span | None = None) -> Node:
    node = number(value, span)
    if node.type is ir.REAL:
        hint = "`floor`, `round` and `a // b` give whole numbers"
        raise Mistake("E0204", "expected a whole number, but this is a real", hint, span)
    return ir.convert(node, ir.INT)


def truth(value: Value, span: Span | None = None) -> Node:
    if value is NEVER:
        return ir.FALSE
    if not isinstance(value, Scalar) or value.node.type is not ir.BOOL:
        raise wrong_type(value, "true or false", span)
    return value.node
