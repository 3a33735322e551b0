"""`for` clauses: loops, filters and joins, and the comprehensions made of them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ppl import ir
from ppl.check.access import values_of
from ppl.check.context import Context, Scope
from ppl.check.values import (
    POISON,
    VOID,
    Array,
    DimensionValue,
    Mistake,
    Scalar,
    Stream,
    Value,
    describe,
    nest,
    substitute,
    truth,
)
from ppl.ir import Node
from ppl.ir.model import Axis, Loop
from ppl.syntax import ast


def condition(cx: Context, written: ast.Expr) -> Node:
    """After an error it is a stand-in, so that both branches are still checked."""
    value = cx.attempt(written.span, lambda: Scalar(truth(cx.evaluate(written))))
    return value.node if isinstance(value, Scalar) else ir.input_("#error", ir.BOOL)


@contextmanager
def iterating(cx: Context, clause: ast.Clause) -> Iterator[tuple[Loop, Node]]:
    """Enters a loop. Yields it, and what is left of its filter."""
    domain = _domain(cx, clause.domain)
    name = clause.variable.name
    index = ir.fresh_index(domain.axis.size)
    loop, guard = Loop(index, index, domain.axis, name), ir.TRUE
    with cx.inside(Scope(cx.scope)) as scope:
        scope.names[name], scope.spans[name] = domain.at(index), clause.variable.span
        if clause.condition:
            with cx.looping([loop]):
                guard = condition(cx, clause.condition)
            loop, guard = _joined(cx, loop, guard)
            scope.names[name] = domain.at(loop.position)
        value = scope.names[name]
        loop.value = value.node if isinstance(value, Scalar) and not value.dimension else None
        with cx.looping([loop]), cx.assuming(guard):
            yield loop, guard


def _domain(cx: Context, written: ast.Expr) -> Array:
    value = cx.evaluate(written)
    if isinstance(value, DimensionValue):
        return values_of(value.axis)
    if isinstance(value, Array):
        return value
    if value is not POISON:
        is_int = isinstance(value, Scalar) and value.node.type is ir.INT
        hint = f"for a count, write `0..{written.span.text}`" if is_int else None
        message = (
            f"a loop runs over a dimension, a table, a range or an array, not {describe(value)}"
        )
        cx.report(Mistake("E0204", message, hint, written.span))
    return values_of(Axis(ir.ONE))._replace(element=POISON)


def _joined(cx: Context, loop: Loop, guard: Node) -> tuple[Loop, Node]:
    """Turns the filter `key of this row == value from outside` into a loop over just those rows."""
    row, tests = loop.index, ir.conjuncts(guard)

    def of_row_alone(node: Node) -> bool:
        return node.free == {row} and not node.varies

    for place, test in enumerate(tests):
        if test.op != "eq":
            continue
        key, wanted = test.args if of_row_alone(test.args[0]) else reversed(test.args)
        if not of_row_alone(key) or row in wanted.free or not wanted.free:
            continue
        count = cx.key_counts.get(test)
        if count is None:
            # Plain numbers have no known range, so they share buckets, and the test stays.
            count = ir.maximum(loop.axis.size, 1)
            key, wanted = _bucket(key, count), _bucket(wanted, count)
        else:
            del tests[place]
        earlier = ir.conjunction(filter(of_row_alone, tests[:place]))
        index, found = ir.rows_with_key(row, ir.select(earlier, key, -1), count, wanted)
        rest = ir.substitute(ir.conjunction(tests), {row: found})
        return Loop(index, found, loop.axis, loop.name), rest
    return loop, guard


def _bucket(value: Node, count: Node) -> Node:
    scrambled = ir.apply("mix", 0, ir.convert(value, ir.INT))
    return ir.within(ir.apply("mod", scrambled, count), count)


def comprehension(cx: Context, written: ast.Comprehension) -> Value:
    with ExitStack() as stack:
        entered = [stack.enter_context(iterating(cx, clause)) for clause in written.clauses]
        element = cx.evaluate(written.element)
    loops = tuple(loop for loop, _ in entered)
    guard = ir.conjunction(guard for _, guard in entered)
    if element is POISON:
        return POISON
    if element is VOID:
        raise Mistake("E0219", "this has no value", span=written.element.span)
    if not written.bracketed:
        return Stream(loops, guard, element)
    if len(loops) == 1 and guard is ir.TRUE:
        (loop,) = loops
        axis = loop.axis if loop.position is loop.index else Axis(ir.size_of(loop.index))
        return nest([axis], [loop.index], element)
    return _flattened([loop.index for loop in loops], guard, element)


def _flattened(indices: Sequence[Node], guard: Node, element: Value) -> Array:
    """The list of the elements that pass the guard."""
    position, found = ir.enumerated(indices, guard)
    return Array(Axis(ir.size_of(position)), position, substitute(element, found))
