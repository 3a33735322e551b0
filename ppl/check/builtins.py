"""The functions that the compiler provides itself. The rest are in the standard library."""

import math
from collections.abc import Callable

from ppl import ir
from ppl.check import distributions, supports
from ppl.check.access import as_value_of, dimension_axis, values_of
from ppl.check.context import Context
from ppl.check.distributions import number_of
from ppl.check.operators import as_array_node, from_array_node, over
from ppl.check.shapes import elementwise, entry, fit, merge, refuse_ragged, texts_of
from ppl.check.values import (
    ABSENT,
    NEVER,
    Array,
    Builtin,
    DimensionValue,
    Group,
    Mistake,
    Scalar,
    Stream,
    Value,
    axes_of,
    integer,
    is_labelled,
    is_table,
    nest,
    number,
    size_node,
    truth,
    unnest,
    wrong_type,
)
from ppl.ir import Node
from ppl.ir.catalogue import RANDOM, SPECIAL
from ppl.ir.model import Axis, cell_source, data_cell
from ppl.ir.schema import Dimension, first_key, missing_key


def _of_numbers(name: str, parameters: tuple[str, ...], build: Callable[..., Node]) -> Builtin:
    def on_scalars(*values: Value) -> Value:
        return Scalar(build(*map(number, values)))

    return Builtin(name, parameters, lambda cx, *values: elementwise(cx, values, on_scalars))


def _primitive(op: str, name: str | None = None, parameters: tuple[str, ...] = ("x",)) -> Builtin:
    return _of_numbers(name or op, parameters, lambda *nodes: ir.apply(op, *nodes))


def _rounding(op: str) -> Builtin:
    def build(x: Node) -> Node:
        return ir.convert(ir.apply(op, x) if x.type is ir.REAL else x, ir.INT)

    return _of_numbers(op, ("x",), build)


def _special(name: str) -> Builtin:
    return _of_numbers(f"_{name}", SPECIAL[name].parameters, lambda *x: ir.special(name, *x))


def _random(name: str) -> Builtin:
    def run(cx: Context, *values: Value) -> Value:
        assert cx.next_key, "only a distribution's `draw` makes random numbers"
        return Scalar(ir.random(name, cx.next_key(), *map(number, values)))

    return Builtin(f"_random_{name}", tuple("abc"[: RANDOM[name]]), run)


class _Elements:
    """All the elements of an array or a generator."""

    def __init__(self, value: Value) -> None:
        self.indices: list[Node] = []
        self.guard = ir.TRUE
        if isinstance(value, Stream):
            self.indices, self.guard = [loop.index for loop in value.loops], value.guard
            value = value.element
        elif isinstance(value, DimensionValue):
            value = values_of(value.axis)
        elif not isinstance(value, Array):
            raise wrong_type(value, "an array, or a generator such as `r.y for r in rows`")
        _, positions, self.element = unnest(value)
        self.indices += positions

    def reduce(self, kind: str, node: Node) -> Node:
        if node.type is ir.BOOL and kind not in ("and", "or"):
            node = ir.convert(node, ir.INT)
        each = ir.select(self.guard, node, ir.identity_of(kind, node.type))
        return ir.reduce_over(kind, self.indices, each)

    def mean(self, node: Node) -> Node:
        return ir.div(self.reduce("add", node), self.reduce("add", ir.ONE))


def _reduction(name: str, build: Callable[[_Elements], Node]) -> Builtin:
    return Builtin(name, ("values",), lambda cx, value: _reduced(value, build))


def _reduced(value: Value, build: Callable[[_Elements], Node]) -> Value:
    """A generator of arrays is reduced element by element, as by Python's `sum`."""
    if not (isinstance(value, Stream) and isinstance(value.element, Array)):
        return Scalar(build(_Elements(value)))
    axes, positions, element = unnest(value.element)
    if any(loop.index in axis.size.free for loop in value.loops for axis in axes):
        hint = "reduce each of them first, as in `sum(sum(...) for ...)`"
        raise Mistake("E0205", "the arrays of this generator are not all of one length", hint)
    return nest(axes, positions, Scalar(build(_Elements(value._replace(element=element)))))


def _product(values: _Elements) -> Node:
    """Of ints it is a real, since a few dozen factors would overflow."""
    x = number(values.element)
    return values.reduce("mul", x if x.type is ir.BOOL else ir.real(x))


def _sd(values: _Elements) -> Node:
    x = number(values.element)
    squares = values.reduce("add", ir.square(ir.sub(x, values.mean(x))))
    return ir.sqrt(ir.div(squares, ir.sub(values.reduce("add", ir.ONE), 1)))


def _truths(kind: str) -> Callable[[_Elements], Node]:
    return lambda e: e.reduce(kind, truth(e.element))


def _extreme(kind: str) -> Builtin:
    pairwise = _primitive(kind, parameters=("a", "b"))

    def run(cx: Context, a: Value, b: Value) -> Value:
        if b is not ABSENT:
            return pairwise.run(cx, a, b)
        return _reduced(a, lambda values: of_all(cx, values))

    def of_all(cx: Context, values: _Elements) -> Node:
        node = number(values.element)
        if node.type is not ir.REAL:
            # An int has no infinity to stand for the extreme of nothing.
            some = values.reduce("or", ir.TRUE)
            if requirement := cx.require(some, "E0401", f"`{kind}` is given no values here"):
                requirement.advisory = True
        return values.reduce(kind, node)

    return Builtin(kind, ("a", "b?"), run)


def _length(cx: Context, value: Value) -> Value:
    if isinstance(value, Stream):
        return Scalar(_Elements(value._replace(element=NEVER)).reduce("add", ir.ONE))
    if isinstance(value, Group):
        return Scalar(ir.const(len(value.items)))
    if not isinstance(value, Array | DimensionValue):
        raise wrong_type(value, "an array, a dimension or a table")
    size = value.axis.size
    return Scalar(size if size.op in ("input", "open_size") else ir.maximum(size, 0))


def _fill(cx: Context, value: Value, dimension: Value) -> Value:
    return values_of(dimension_axis(dimension))._replace(element=value)


def _identity(cx: Context, dimension: Value) -> Value:
    axis = dimension_axis(dimension)
    i, j = ir.fresh_index(axis.size), ir.fresh_index(axis.size)
    return nest([axis, axis], [i, j], Scalar(ir.real(ir.eq(i, j))))


def _concat(cx: Context, a: Value, b: Value) -> Value:
    if not (isinstance(a, Array) and isinstance(b, Array)):
        raise wrong_type(b if isinstance(a, Array) else a, "a list")
    split = ir.maximum(a.axis.size, 0)
    position = ir.fresh_index(ir.add(split, ir.maximum(b.axis.size, 0)))
    first, second = entry(a, position), entry(b, ir.sub(position, split))
    element = merge(cx, ir.lt(position, split), first, second)
    return Array(Axis(ir.size_of(position)), position, element)


def _square(cx: Context, value: Value) -> tuple[Axis, Node]:
    axes = axes_of(value)
    if len(axes) != 2:
        raise wrong_type(value, "a square matrix")
    refuse_ragged(value)
    axis = fit(cx, axes[0], axes[1])
    return axis, as_array_node(over(value, [axis, axis]), 2, "a square matrix")[1]


def _cholesky(cx: Context, value: Value) -> Value:
    axis, matrix = _square(cx, value)
    return from_array_node([axis, axis], ir.routine("cholesky", matrix))


def _logdet(cx: Context, value: Value) -> Value:
    return Scalar(ir.get(ir.routine("logdet", _square(cx, value)[1]), ir.ZERO))


def _solver(routine: str) -> Callable[[Context, Value, Value], Value]:
    def run(cx: Context, a: Value, b: Value) -> Value:
        rows, matrix = _square(cx, a)
        axes = axes_of(b)
        if len(axes) not in (1, 2):
            raise wrong_type(b, "a vector or a matrix")
        axes[0] = Axis(rows.size, fit(cx, rows, axes[0]).dimension)
        _, positions, element = unnest(over(b, axes))
        # The general solver takes a matrix, so a vector becomes its one column.
        column = [ir.fresh_index(1)] if routine == "solve" and len(axes) == 1 else []
        right = ir.tabulate([*positions, *column], ir.real(number(element)))
        solved = ir.get(ir.routine(routine, matrix, right), *positions, *[ir.ZERO] * len(column))
        return nest(axes, positions, Scalar(solved))

    return run


def _sort(cx: Context, value: Value) -> Value:
    axes, vector = as_array_node(value, 1, "a vector")
    return from_array_node(axes, ir.routine("sort", ir.frozen(vector)))


def _row(value: Value) -> tuple[Node, Dimension]:
    if not isinstance(value, Scalar) or not value.dimension:
        raise wrong_type(value, "a row of a table, or a value of a dimension")
    if (
        is_labelled(value.dimension)
        and not is_table(value.dimension)
        and not value.dimension.labels
    ):
        message = (
            f"the labels of {value.dimension.name} come from the data, so they have no set order"
        )
        raise Mistake("E0204", message, "list them in its `dim`, or use a table with `order`")
    return value.node, value.dimension


def _is_first(cx: Context, row: Node, dimension: Dimension) -> Node:
    table = cx.schema.tables.get(dimension.name)
    if table and table.by:
        return ir.get(ir.input_(first_key(table.name), ir.BOOL, [size_node(dimension)]), row)
    return ir.eq(row, 0)


def _previous(cx: Context, value: Value) -> Value:
    row, dimension = _row(value)
    before = ir.sub(row, 1)
    if (first := _is_first(cx, row, dimension)).op == "get":
        before = ir.select(first, -1, before)
    return Scalar(ir.checked(before, size_node(dimension), cx.user_span()), dimension)


def _is_missing(cx: Context, value: Value) -> Value:
    def test(element: Value) -> Value:
        cell = data_cell(element.node) if isinstance(element, Scalar) else None
        if cell is None:
            raise wrong_type(element, "a cell of the data, such as `row.y`")
        source, at = cell_source(cell)
        return Scalar(ir.get(ir.input_(missing_key(source.attr.key), ir.BOOL, source.shape), *at))

    return elementwise(cx, [value], test)


def _fail(cx: Context, message: Value) -> Value:
    raise Mistake("E0206", "".join(texts_of(message)))


def _dimension_of(cx: Context, value: Value) -> Value:
    if not isinstance(value, Array):
        raise wrong_type(value, "an array")
    return DimensionValue(value.axis)


_FUNCTIONS = (
    *map(_primitive, ("exp", "log", "log1p", "expm1", "sqrt", "abs", "sigmoid", "softplus")),
    *map(_rounding, ("floor", "ceil", "round")),
    *map(_extreme, ("min", "max")),
    *map(_special, SPECIAL),
    *map(_random, RANDOM),
    _primitive("times", "_times", ("a", "b")),
    _primitive("logaddexp", "_logaddexp", ("a", "b")),
    _primitive("refined", "_refined", ("plain", "precise")),
    _of_numbers("_int", ("x",), lambda x: ir.convert(x, ir.INT)),
    _of_numbers("_from_ordinal", ("position",), ir.from_ordinal),
    _reduction("sum", lambda e: e.reduce("add", number(e.element))),
    _reduction("prod", _product),
    _reduction("logsumexp", lambda e: e.reduce("logsumexp", ir.real(number(e.element)))),
    _reduction("mean", lambda e: e.mean(number(e.element))),
    _reduction("sd", _sd),
    _reduction("any", _truths("or")),
    _reduction("all", _truths("and")),
    Builtin("len", ("values",), _length),
    Builtin("fill", ("value", "Dim"), _fill),
    Builtin("identity", ("Dim",), _identity),
    Builtin("concat", ("a", "b"), _concat),
    Builtin("cholesky", ("matrix",), _cholesky),
    Builtin("logdet", ("matrix",), _logdet),
    Builtin("solve", ("a", "b"), _solver("solve")),
    Builtin("_solve_lower", ("a", "b"), _solver("solve_lower")),
    Builtin("_sort", ("values",), _sort),
    Builtin("first", ("row",), lambda cx, value: Scalar(_is_first(cx, *_row(value)))),
    Builtin("prev", ("row",), _previous),
    Builtin("is_missing", ("cell",), _is_missing),
    Builtin("_position", ("value",), lambda cx, value: Scalar(number_of(value))),
    Builtin("_at", ("Dim", "place"), lambda cx, d, k: as_value_of(dimension_axis(d), integer(k))),
    Builtin("_dimension", ("array",), _dimension_of),
    Builtin("_rank", ("value",), lambda cx, value: Scalar(ir.const(len(axes_of(value))))),
    Builtin("_given", ("value",), lambda cx, value: Scalar(ir.const(value is not ABSENT))),
    Builtin("_fail", ("message",), _fail),
    *supports.BUILTINS,
    *distributions.BUILTINS,
)

BUILTINS: dict[str, Value] = {
    "pi": Scalar(ir.const(math.pi)),
    "inf": Scalar(ir.INF),
    "none": ABSENT,
    **supports.TYPE_NAMES,
    **{builtin.name: builtin for builtin in _FUNCTIONS},
}
