"""Supports and parameter constraints: their names, their algebra, and what lies inside them."""

from collections.abc import Callable

from ppl import ir
from ppl.check.access import checked_position, dimension_axis
from ppl.check.context import Context
from ppl.check.operators import as_array_node, over
from ppl.check.shapes import fit, is_text, label, refuse_ragged
from ppl.check.values import (
    ABSENT,
    Array,
    Builtin,
    Choice,
    DimensionValue,
    Distribution,
    Mistake,
    Scalar,
    SupportValue,
    Value,
    a,
    axes_of,
    describe,
    describe_axis,
    element_at,
    integer,
    is_labelled,
    nest,
    number,
    scalar,
    size_node,
    truth,
    unnest,
    wrong_type,
)
from ppl.diagnostics import show_number
from ppl.ir import Node
from ppl.ir.model import Axis, Structure, Support

# Files hold rounded numbers, so a sum or a symmetry is only ever nearly exact.
TOLERANCE = 1e-6

_MAX_UNROLLED = 64
_ZERO, _ONE = ir.const(0.0), ir.const(1.0)
_SCALARS = {
    "real": Support(),
    "positive": Support(low=_ZERO, open_low=True),
    "nonnegative": Support(low=_ZERO),
    "unit": Support(low=_ZERO, high=_ONE),
    "bool": Support(ir.BOOL, ir.ZERO, ir.ONE),
    "int": Support(ir.INT),
    "count": Support(ir.INT, ir.ZERO),
}
STRUCTURE_RANKS = {"simplex": 1, "zero_sum": 1, "ordered": 1, "correlation": 2, "covariance": 2}
_STRUCTURE_WORDS = {
    "simplex": "probabilities that add up to 1",
    "zero_sum": "numbers that add up to 0",
    "ordered": "in increasing order",
    "correlation": "a correlation matrix (symmetric, positive definite, ones on the diagonal)",
    "covariance": "a covariance matrix (symmetric and positive definite)",
}


def as_support(value: Value) -> Support:
    if isinstance(value, DimensionValue):
        return Support(ir.INT, ir.ZERO, ir.sub(value.axis.size, 1), dimension=value.axis.dimension)
    if not isinstance(value, SupportValue):
        raise wrong_type(value, "a type, such as `real`, `positive` or `interval(a, b)`")
    return value.support


def support_of(cx: Context, value: Value) -> Support:
    """Of a distribution, of a choice between two, or of all those in an array."""
    if isinstance(value, Distribution):
        return value.support
    if isinstance(value, Choice):
        first, second = support_of(cx, value.then), support_of(cx, value.otherwise)
        return _joined(cx, first, second, lambda x, y, _: ir.select(value.condition, x, y))
    if not isinstance(value, Array):
        raise wrong_type(value, "a distribution")
    size = value.axis.size
    if size.op == "const" and 0 < size.attr <= _MAX_UNROLLED:
        hull = support_of(cx, value.at(ir.ZERO))
        for place in range(1, size.attr):
            hull = _joined(cx, hull, support_of(cx, value.at(ir.const(place))), _widest)
        return hull
    index = ir.fresh_index(size)
    each = support_of(cx, value.at(index))
    low, high = (
        ir.reduce(kind, index, bound) if index in bound.free else bound
        for kind, bound in (("min", each.low), ("max", each.high))
    )
    return each._replace(low=low, high=high)


def _widest(x: Node, y: Node, kind: str) -> Node:
    infinite = ir.MINUS_INF if kind == "min" else ir.INF
    return infinite if infinite in (x, y) else ir.apply(kind, x, y)


def _joined(
    cx: Context, first: Support, second: Support, bound: Callable[[Node, Node, str], Node]
) -> Support:
    other_dimension = first.dimension is not second.dimension
    if (
        len(first.axes) != len(second.axes)
        or first.structure != second.structure
        or (other_dimension and (is_labelled(first.dimension) or is_labelled(second.dimension)))
    ):
        message = f"one distribution gives {kind_of(first)} and another {kind_of(second)}"
        raise Mistake("E0204", message)
    types = {first.type, second.type}
    return Support(
        ir.common_type(map(ir.zero, types)),
        bound(first.low, second.low, "min"),
        bound(first.high, second.high, "max"),
        first.open_low and second.open_low,
        None if other_dimension else first.dimension,
        tuple(fit(cx, x, y) for x, y in zip(first.axes, second.axes, strict=True)),
        first.structure,
        first.atoms or second.atoms or (ir.REAL in types and len(types) > 1),
    )


def kind_of(support: Support) -> str:
    if support.axes:
        return "an array over " + ", ".join(map(describe_axis, support.axes))
    return a(support.dimension.name if support.dimension else support.type.value)


def in_words(support: Support) -> str:
    """Completes `must be ...`."""
    if support.structure:
        return _STRUCTURE_WORDS[support.structure]

    def show(bound: Node, otherwise: str) -> str:
        return show_number(bound.attr) if bound.op == "const" else otherwise

    low, high = show(support.low, "its lower limit"), show(support.high, "its upper limit")
    if support.type is ir.BOOL:
        return "true or false"
    if support.high is ir.INF:
        above = "positive" if low == "0" else f"above {low}"
        words = (
            "" if support.low is ir.MINUS_INF else above if support.open_low else f"at least {low}"
        )
    else:
        words = f"at most {high}" if support.low is ir.MINUS_INF else f"from {low} to {high}"
    return words if support.type is ir.REAL else ", ".join(filter(None, ["a whole number", words]))


def conform(cx: Context, value: Value, support: Support) -> tuple[Value, list[Node], Node]:
    """The value in the support's own type, the conditions for it to lie there, and an offender."""
    if not support.axes:
        element, tests = _conform_scalar(cx, value, support)
        return element, tests, value.node if isinstance(value, Scalar) else element.node
    given = axes_of(value)
    refuse_ragged(value)
    if len(given) != len(support.axes):
        raise wrong_type(value, kind_of(support))
    axes = [fit(cx, wanted, axis) for wanted, axis in zip(support.axes, given, strict=True)]
    _, positions, raw = unnest(over(value, axes))
    element, tests = _conform_scalar(cx, raw, support)
    whole = nest(axes, positions, element)
    each = ir.conjunction(tests)
    tests = [ir.reduce_over("and", positions, test) for test in tests]
    if support.structure:
        return whole, [*tests, *_structure_tests(whole, axes, support.structure)], ir.NAN
    offender = ir.select(each, ir.INF, ir.real(number(raw) if tests else ir.NAN))
    return whole, tests, ir.reduce_over("min", positions, offender)


def _conform_scalar(cx: Context, value: Value, support: Support) -> tuple[Scalar, list[Node]]:
    dimension = support.dimension
    if dimension and is_text(value):
        value = label(cx, value, dimension)
    given = value.dimension if isinstance(value, Scalar) else None
    if dimension and given is dimension:
        assert isinstance(value, Scalar)
        return value, []
    if dimension and (given or is_labelled(dimension)):
        raise wrong_type(value, a(dimension.name))
    node, tests = number(value), []
    if support.type is not ir.REAL and node.type is ir.REAL:
        tests += [ir.eq(ir.apply("floor", node), node), ir.is_finite(node)]
    if node.type is not ir.BOOL or support.type is not ir.BOOL:
        if support.low is not ir.MINUS_INF:
            tests.append((ir.lt if support.open_low else ir.le)(support.low, node))
        if support.high is not ir.INF:
            tests.append(ir.le(node, support.high))
    node = ir.convert(node, support.type)
    if dimension:
        node = ir.clamp(node, ir.add(support.high, 1))
    return scalar(node, dimension), [test for test in tests if test is not ir.TRUE]


def _structure_tests(value: Value, axes: list[Axis], structure: Structure) -> list[Node]:
    def near(x: Node, y: Node, scale: Node = _ONE) -> Node:
        return ir.le(ir.abs_(ir.sub(x, y)), ir.mul(TOLERANCE, scale))

    def at(*positions: Node) -> Node:
        return number(element_at(value, positions))

    size = axes[0].size
    i, j = ir.fresh_index(size), ir.fresh_index(size)
    if structure == "simplex":
        return [near(ir.reduce("add", i, at(i)), _ONE)]
    if structure == "zero_sum":
        return [near(ir.reduce("add", i, at(i)), _ZERO, ir.reduce("add", i, ir.abs_(at(i))))]
    if structure == "ordered":
        k = ir.fresh_index(ir.sub(size, 1))
        return [ir.reduce("and", k, ir.le(at(k), at(ir.add(k, 1))))]
    _, matrix = as_array_node(value, 2, "a matrix")
    scale = ir.add(ir.abs_(ir.get(matrix, i, i)), ir.abs_(ir.get(matrix, j, j)))
    symmetric = near(ir.get(matrix, i, j), ir.get(matrix, j, i), scale)
    root = ir.routine("cholesky", matrix)
    tests = [
        ir.reduce_over("and", [i, j], symmetric),
        ir.reduce("and", i, ir.lt(0, ir.get(root, i, i))),
    ]
    if structure == "correlation":
        tests.append(ir.reduce("and", i, near(ir.get(matrix, i, i), _ONE)))
    return tests


def check_type(cx: Context, value: Value, support: Support) -> Value:
    """A function's argument: its type must fit, but its range is not the compiler's concern."""
    axes, positions, element = unnest(value)
    if support.type is ir.BOOL:
        truth(element)
    elif support.type is ir.INT and isinstance(element, Scalar) and element.node.type is ir.REAL:
        raise Mistake("E0204", f"expected a whole number, but this is {describe(value)}")
    if support.dimension and support.dimension.positional and _is_plain_number(element):
        size = size_node(support.dimension)
        place = checked_position(cx, integer(element), size, cx.span)
        value = nest(axes, positions, Scalar(place, support.dimension))
    return conform(cx, value, support)[0]


def _is_plain_number(value: Value) -> bool:
    return isinstance(value, Scalar) and value.dimension is None


def _restrict(cx: Context, of: Value, lower: Value, upper: Value) -> Value:
    support = as_support(of)
    if support.axes or is_labelled(support.dimension):
        raise Mistake("E0204", f"limits apply to one number, not to {kind_of(support)}")
    whole = support.type is not ir.REAL
    if lower is not ABSENT:
        low = ir.apply("ceil", number(lower)) if whole else number(lower)
        stays_open = support.open_low and ir.le(low, support.low) is ir.TRUE
        support = support._replace(low=ir.maximum(support.low, low), open_low=stays_open)
    if upper is not ABSENT:
        high = ir.apply("floor", number(upper)) if whole else number(upper)
        support = support._replace(high=ir.minimum(support.high, high))
    return SupportValue(support._replace(dimension=None))


def _including(cx: Context, of: Value, point: Value) -> Value:
    support, node = as_support(of), number(point)
    return SupportValue(_joined(cx, support, Support(support.type, node, node), _widest))


def _with_atoms(cx: Context, of: Value) -> Value:
    support = as_support(of)
    return SupportValue(support._replace(atoms=support.type is ir.REAL))


def _structured(structure: Structure, element: Support) -> Builtin:
    def run(cx: Context, dimension: Value) -> Value:
        axes = (dimension_axis(dimension),) * STRUCTURE_RANKS[structure]
        return SupportValue(element._replace(axes=axes, structure=structure))

    return Builtin(structure, ("Dim",), run)


def _ordered(cx: Context, of: Value, dimension: Value) -> Value:
    if (element := as_support(of)).axes:
        raise Mistake("E0204", f"only single numbers can be ordered, not {kind_of(element)}")
    return _structured("ordered", element).run(cx, dimension)


def _between(name: str, type: ir.Type) -> Builtin:
    return Builtin(
        name, ("low", "high"), lambda cx, x, y: SupportValue(Support(type, number(x), number(y)))
    )


TYPE_NAMES: dict[str, Value] = {name: SupportValue(s) for name, s in _SCALARS.items()}
TYPE_NAMES |= {
    builtin.name: builtin
    for builtin in (
        _between("interval", ir.REAL),
        _between("integers", ir.INT),
        Builtin(
            "above", ("low",), lambda cx, x: SupportValue(Support(low=number(x), open_low=True))
        ),
        Builtin("ordered", ("element", "Dim"), _ordered),
        _structured("simplex", _SCALARS["nonnegative"]),
        _structured("zero_sum", Support()),
        _structured("correlation", Support()),
        _structured("covariance", Support()),
    )
}

BUILTINS = (
    Builtin("support", ("D",), lambda cx, value: SupportValue(support_of(cx, value))),
    Builtin("_restrict", ("support", "lower", "upper"), _restrict),
    Builtin("_including", ("support", "point"), _including),
    Builtin("_has_atoms", ("D",), lambda cx, d: Scalar(ir.const(support_of(cx, d).atoms))),
    Builtin("_with_atoms", ("support",), _with_atoms),
    Builtin("_lowest", ("support",), lambda cx, value: Scalar(as_support(value).low)),
    Builtin("_highest", ("support",), lambda cx, value: Scalar(as_support(value).high)),
    Builtin(
        "_is_discrete",
        ("D",),
        lambda cx, d: Scalar(ir.const(support_of(cx, d).type is not ir.REAL)),
    ),
)
