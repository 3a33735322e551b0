"""Functions whose recursion cannot be written out. Each becomes a procedure.

Its body is checked again and again, under wider types, until they hold for every call.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ppl import ir
from ppl.check.context import Context, Element, Frame
from ppl.check.signatures import (
    NOTHING_YET,
    Fixed,
    Holder,
    Kind,
    Number,
    first_kind,
    flattened,
    rebuilt,
    widened,
)
from ppl.check.values import (
    POISON,
    VOID,
    AlreadyReported,
    Function,
    Given,
    Mistake,
    Value,
    nodes_of,
)
from ppl.check.variables import create
from ppl.ir import Node
from ppl.ir.model import Assignment, Axis, Variable
from ppl.ir.procedures import Call, Procedure
from ppl.syntax import ast

# What to try if no path gives a value without knowing what a call gives.
_GUESSES: tuple[Kind, ...] = (Fixed(VOID), Number(ir.BOOL))


@dataclass(eq=False)
class Instance:
    """A function whose body is being checked, for one set of the functions given to it."""

    function: Function
    arguments: dict[str, Kind]
    procedure: Procedure
    result: Kind = NOTHING_YET


def call(
    cx: Context,
    function: Function,
    bound: dict[str, Given],
    run_body: Callable[[dict[str, Given]], Value],
) -> Value:
    name = function.declaration.name
    if cx.next_key:
        cx.postpone_support(f"recursion in a distribution's `draw`, as in `{name.name}`")
        return POISON
    if instance := next((i for i in cx.instances if _serves(i, function, bound)), None):
        for key, argument in bound.items():
            with cx.at(argument.span):
                instance.arguments[key] = widened(cx, instance.arguments[key], argument.value)
    else:
        kinds = {key: _first_kind(cx, argument) for key, argument in bound.items()}
        instance = Instance(function, kinds, Procedure(name.name, cx.user_span(name.span)))
        _settle(cx, instance, bound, run_body)
    return POISON if instance.result is NOTHING_YET else _called(cx, instance, bound)


def _serves(instance: Instance, function: Function, bound: dict[str, Given]) -> bool:
    return instance.function.declaration is function.declaration and all(
        kind.value == bound[key].value
        for key, kind in instance.arguments.items()
        if isinstance(kind, Fixed) and isinstance(kind.value, Function)
    )


def _first_kind(cx: Context, argument: Given) -> Kind:
    with cx.at(argument.span):
        kind = first_kind(cx, argument.value)
    # A body can reach the file's values, but not those of the procedure that calls it.
    if cx.instances and isinstance(kind, Fixed):
        own = {k.value is argument.value for i in cx.instances for k in i.arguments.values()
               if isinstance(k, Fixed)}  # fmt: skip
        is_local = any(n.varies for n in nodes_of(argument.value)) and True not in own
        if is_local:
            message = "one recursive function cannot give another a distribution that it made"
            raise Mistake("E0220", message, "pass the numbers that it is made from", argument.span)
    return kind


def _settle(
    cx: Context,
    instance: Instance,
    bound: dict[str, Given],
    run_body: Callable[[dict[str, Given]], Value],
) -> None:
    procedure, guesses, known = instance.procedure, list(_GUESSES), len(cx.diagnostics)
    is_guessed = False
    while True:
        restore, before = cx.checkpoint(), [instance.result, *instance.arguments.values()]
        with _apart(cx, instance):
            hold = _holder(procedure, procedure.parameters)
            given = {
                k: bound[k]._replace(value=rebuilt(v, hold)) for k, v in instance.arguments.items()
            }
            value = run_body(given)
            cx.attempt(procedure.span, lambda value=value: _returned(cx, instance, value))  # type: ignore[misc]
        after, failed = [instance.result, *instance.arguments.values()], len(cx.diagnostics) > known
        if all(old is new for old, new in zip(before, after, strict=True)):
            if not guesses or not (instance.result is NOTHING_YET or (failed and is_guessed)):
                break
            instance.result, is_guessed = guesses.pop(0), True
        restore()
    if failed:
        raise AlreadyReported
    for statement in procedure.statements:
        is_own = isinstance(statement, Call) and statement.procedure is procedure
        if is_own and statement.guard is ir.TRUE and not statement.loops:
            message = f"`{procedure.name}` always calls itself, so it never returns"
            hint = "put the call under an `if`, with a case that stops"
            raise Mistake("E0221", message, hint, statement.span)


def _returned(cx: Context, instance: Instance, value: Value) -> Value:
    instance.result = widened(cx, instance.result, value)
    if isinstance(instance.result, Fixed) and nodes_of(instance.result.value):
        message = f"the recursive function `{instance.procedure.name}` returns a distribution"
        raise Mistake("E0220", message, "return the numbers that it is made from")
    instance.procedure.results = list(flattened(cx, instance.result, value))
    return VOID


@contextmanager
def _apart(cx: Context, instance: Instance) -> Iterator[None]:
    """Checks code outside all loops and conditions, and gives its statements to the procedure."""
    outer = cx.statements, cx.loops, cx.in_order
    instance.procedure.parameters = []
    cx.statements = instance.procedure.statements = []
    cx.loops, cx.in_order = (), True
    cx.frames.append(Frame(cx.scope, (), ir.TRUE))
    cx.instances.append(instance)
    try:
        yield
    finally:
        cx.instances.pop()
        cx.frames.pop()
        cx.statements, cx.loops, cx.in_order = outer


def _holder(procedure: Procedure, made: list[Variable]) -> Holder:
    def hold(type: ir.Type, axes: Sequence[Axis]) -> Callable[[Sequence[Node]], Node]:
        made.append(Variable(f"{procedure.name}()", procedure.span, type, tuple(axes)))
        return made[-1].read

    return hold


def _called(cx: Context, instance: Instance, bound: dict[str, Given]) -> Value:
    procedure, kinds = instance.procedure, instance.arguments
    arguments = [n for key, kind in kinds.items() for n in flattened(cx, kind, bound[key].value)]
    results: list[Variable] = []
    value = rebuilt(instance.result, _holder(procedure, results))
    cx.statements.append(
        Call(cx.user_span(), cx.loops, cx.guard, procedure, tuple(arguments), tuple(results))
    )
    if cx.in_order and (not cx.loops or cx.loops[-1].scoped):
        return value
    return rebuilt(instance.result, _keeper(cx, procedure, iter(results)))


def _keeper(cx: Context, procedure: Procedure, results: Iterator[Variable]) -> Holder:
    """Copies each result to an array with a place for each iteration."""

    def hold(type: ir.Type, axes: Sequence[Axis]) -> Callable[[Sequence[Node]], Node]:
        name = ast.Name(cx.span, f"{procedure.name}()")
        result = next(results)
        variable, leading = create(cx, name, cx.loops, [], Element(type, None, axes))
        variable.internal = False
        at = tuple(ir.fresh_index(axis.size) for axis in axes)
        value = result.read([ir.clamp(*pair) for pair in zip(at, result.shape, strict=True)])
        cx.statements.append(
            Assignment(cx.user_span(), cx.loops, cx.guard, variable, (*leading, *at), at, value)
        )
        return lambda at: variable.read([*leading, *at])

    return hold
