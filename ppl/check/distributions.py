"""Using a distribution: its density, its tails and its draws, from the methods of its `dist`."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ppl import ir
from ppl.check import supports
from ppl.check.calls import apply
from ppl.check.context import Abandoned, Context, Frame, Scope
from ppl.check.shapes import align, merge
from ppl.check.values import (
    POISON,
    AlreadyReported,
    Builtin,
    Choice,
    Distribution,
    Function,
    Given,
    Mistake,
    Scalar,
    Value,
    axes_of,
    element_at,
    first_option,
    is_labelled,
    nest,
    number,
    unnest,
    wrong_type,
)
from ppl.diagnostics import PplError, Span
from ppl.ir import Node
from ppl.ir.model import (
    DRAW_NUMBER,
    SEED,
    Censoring,
    Law,
    Loop,
    Requirement,
    attach_definitions,
    next_order,
)
from ppl.syntax import ast


def each_option(cx: Context, value: Value, use: Callable[[Distribution], Value]) -> Value:
    """Uses a distribution or, under their conditions, each of those that an `if` chose between."""
    if isinstance(value, Choice):
        with cx.assuming(value.condition):
            then = each_option(cx, value.then, use)
        with cx.assuming(ir.not_(value.condition)):
            otherwise = each_option(cx, value.otherwise, use)
        return merge(cx, value.condition, then, otherwise)
    if not isinstance(value, Distribution):
        raise wrong_type(value, "a distribution")
    return use(value)


def _method(cx: Context, distribution: Distribution, name: str, *arguments: Value) -> Value:
    family = distribution.family
    scope = Scope(family.scope)
    scope.names |= distribution.members
    for statement in family.declaration.body.statements:
        if isinstance(statement, ast.FnDecl):
            # A method's name still means the built-in function, which takes a distribution.
            key = statement.name.name
            scope.names[f".{key}" if key in _METHODS else key] = Function(statement, scope)
    method = scope.names.get(f".{name}")
    if not isinstance(method, Function):
        hint = (
            None
            if family.declaration.span.source in cx.library_sources
            else f"add `fn {name}` to it"
        )
        raise Mistake(
            "E0216", f"this needs the `{name}` of {distribution.name}, which has none", hint
        )
    result = apply(cx, method, [Given(value, cx.span) for value in arguments])
    if result is POISON:
        raise AlreadyReported
    return result


_METHODS = ("logpdf", "logcdf", "logccdf", "draw")


def _state_constraints(cx: Context, distribution: Distribution, *, advisory: bool) -> Node:
    for c in distribution.constraints:
        if requirement := cx.require(c.condition, "E0401", c.message, c.shown, c.span):
            requirement.advisory = advisory
    return ir.conjunction(c.condition for c in distribution.constraints)


def _logpdf(cx: Context, distribution: Distribution, value: Value) -> Value:
    valid = _state_constraints(cx, distribution, advisory=True)
    value, tests, _ = supports.conform(cx, value, distribution.support)
    inside = ir.conjunction([valid, *tests])
    if inside is ir.FALSE:
        return Scalar(ir.MINUS_INF)
    with cx.assuming(inside):
        density = ir.real(number(_method(cx, distribution, "logpdf", value)))
    return Scalar(ir.select(inside, density, ir.MINUS_INF))


def _log_tail(cx: Context, distribution: Distribution, value: Value, name: str) -> Value:
    valid, support = _state_constraints(cx, distribution, advisory=True), distribution.support
    if support.axes:
        raise Mistake("E0216", f"{distribution.name} gives arrays, so it has no `{name}`")
    if is_labelled(support.dimension) and not (isinstance(value, Scalar) and not value.dimension):
        value = Scalar(number_of(supports.conform(cx, value, support)[0]))
    point = number(value)
    if support.type is ir.REAL:
        point = ir.real(point)
        below = (ir.lt if support.atoms else ir.le)(point, support.low)
        below = ir.or_(below, ir.eq(point, ir.MINUS_INF)) if support.atoms else below
        above = ir.le(support.high, point)
    else:
        below, above = ir.lt(point, support.low), ir.le(support.high, point)
        if point.type is ir.REAL:
            # Short of the largest int, so that a distribution's own `x + 1` cannot wrap round.
            point = ir.minimum(ir.apply("floor", point), 2.0**62)
        point = ir.convert(point, ir.INT)
    inside = ir.and_(ir.not_(below), ir.not_(above))
    with cx.assuming(ir.and_(valid, inside)):
        tail = ir.real(number(_method(cx, distribution, name, Scalar(point))))
    first, last = (ir.MINUS_INF, 0.0) if name == "logcdf" else (0.0, ir.MINUS_INF)
    tail = ir.select(below, first, ir.select(above, last, tail))
    return Scalar(ir.select(valid, tail, ir.MINUS_INF))


def number_of(value: Value) -> Node:
    """A scalar's node, be it a label's position."""
    return value.node if isinstance(value, Scalar) else number(value)


def _over_arrays(name: str, use: Callable[[Context, Distribution, Value], Value]) -> Builtin:
    def run(cx: Context, distribution: Value, value: Value) -> Value:
        loops: list[Loop] = []
        distribution = align(cx, distribution, len(axes_of(distribution)), loops)
        rank = len(supports.support_of(cx, distribution).axes)
        value = align(cx, value, len(axes_of(value)) - rank, loops)
        with cx.looping(loops):
            result = each_option(cx, distribution, lambda option: use(cx, option, value))
        return nest([loop.axis for loop in loops], [loop.index for loop in loops], result)

    return Builtin(name, ("D", "x"), run)


BUILTINS = (
    _over_arrays("logpdf", _logpdf),
    _over_arrays("logcdf", functools.partial(_log_tail, name="logcdf")),
    _over_arrays("logccdf", functools.partial(_log_tail, name="logccdf")),
)


def draw(cx: Context, distribution: Value) -> Value:
    """A random value. Only the `draw` of a distribution can ask for one."""

    def from_option(option: Distribution) -> Value:
        axes, positions, element = unnest(_method(cx, option, "draw"))
        support = option.support
        if len(axes) != len(support.axes):
            raise Mistake(
                "E0204", f"the `draw` of {option.name} must give {supports.kind_of(support)}"
            )
        return supports.conform(cx, nest(axes, positions, element), support)[0]

    return each_option(cx, distribution, from_option)


def law(
    cx: Context, distribution: Value, value: Value, elements: Sequence[Node], observed: Span | None
) -> tuple[Law, list[Requirement]]:
    """States what `value ~ distribution` requires. Also gives the requirements on the value."""
    on_value: list[Requirement] = []

    def density(option: Distribution) -> Value:
        _state_constraints(cx, option, advisory=False)
        conformed, tests, offender = supports.conform(cx, value, option.support)
        if observed:
            message = f"{option.name} cannot give the observed value"
            message += "" if offender is ir.NAN else " {}"
            hint = f"a value must be {supports.in_words(option.support)}"
            found = (cx.require(test, "E0402", message, offender, observed, hint) for test in tests)
            on_value.extend(filter(None, found))
        return Scalar(ir.real(number(_method(cx, option, "logpdf", conformed))))

    support = supports.support_of(cx, distribution)
    logpdf = number(each_option(cx, distribution, density))
    first = first_option(distribution)
    assert isinstance(first, Distribution)
    sample = functools.cache(_sampler(cx, distribution, elements))
    censoring = _censoring(cx, first, elements) if distribution is first else None
    return Law(first.name, support, logpdf, sample, _is_improper(distribution), censoring), on_value


def _censoring(cx: Context, option: Distribution, elements: Sequence[Node]) -> Censoring | None:
    if option.name != "Censored" or option.family.declaration.span.source not in cx.library_sources:
        return None
    above, below = (number_of(option.members[name]) for name in ("is_right", "is_left"))
    if above is below is ir.FALSE:
        return None
    return Censoring(above, below, _sampler(cx, option.members["D"], elements))


def _is_improper(value: Value) -> bool:
    if isinstance(value, Choice):
        return _is_improper(value.then) or _is_improper(value.otherwise)
    if not isinstance(value, Distribution):
        return False
    flag = value.members.get("improper")
    flagged = isinstance(flag, Scalar) and flag.node is ir.TRUE
    return flagged or any(_is_improper(member) for member in value.members.values())


def _sampler(cx: Context, distribution: Value, elements: Sequence[Node]) -> Callable[[], Node]:
    """Most statements are never run forward, so their draws are written out only on demand."""
    loops, guard, span, site = cx.loops, cx.guard, cx.user_span(), next(cx.site_numbers)
    order = next_order()
    if cx.in_order:
        loops = tuple(replace(loop, scoped=True) for loop in loops)

    def written_out() -> tuple[Context, Value]:
        later = cx.fork()
        later.loops, later.span = loops, span
        later.frames = [Frame(later.scope, loops, guard)]
        calls = itertools.count()

        def next_key() -> Node:
            parts = [SEED, DRAW_NUMBER, ir.const(site), ir.const(next(calls))]
            return ir.combine("mix", [*parts, *(loop.index for loop in later.loops)], 0)

        later.next_key = next_key
        try:
            return later, later.attempt(span, lambda: draw(later, distribution))
        except Abandoned:
            return later, POISON

    def sample() -> Node:
        later, value = cx.lessons.settle(written_out)
        if errors := later.diagnostics or later.unsupported:
            raise PplError(*errors)
        # Within a recurrence they must run just before the draw.
        for place, statement in enumerate(later.statements):
            statement.order = order + place / len(later.statements)
        attach_definitions(later.statements)
        return number_of(element_at(value, elements))

    return sample
