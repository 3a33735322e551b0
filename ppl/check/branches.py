"""`if`, `match`, and the short-circuit operators."""

from collections.abc import Sequence
from functools import partial

from ppl import ir
from ppl.check.context import Context, Scope
from ppl.check.iteration import condition
from ppl.check.operators import equal
from ppl.check.shapes import elementwise, is_text, merge, texts_of
from ppl.check.values import (
    NEVER,
    POISON,
    VOID,
    Array,
    Group,
    Marker,
    Mistake,
    Scalar,
    Value,
    describe,
    size_node,
    truth,
)
from ppl.ir import Node
from ppl.syntax import ast


def run_if(cx: Context, written: ast.If, *, for_value: bool) -> Value:
    test = condition(cx, written.condition)
    frame, before, exits = cx.frame, cx.frame.path, len(cx.frame.exits)

    def branch(body: ast.Block | ast.If | None, taken: Node, scope: Scope) -> tuple[Value, Node]:
        if taken is ir.FALSE:
            return NEVER, ir.FALSE
        frame.path = before
        with cx.inside(scope), cx.assuming(taken):
            if isinstance(body, ast.If):
                value = run_if(cx, body, for_value=for_value)
            else:
                value = cx.run_block(body, for_value=for_value) if body else VOID
            return value, frame.path

    first = Scope(cx.scope)
    second = Scope(cx.scope, twin=first)
    then, then_path = branch(written.then, test, first)
    otherwise, otherwise_path = branch(written.otherwise, ir.not_(test), second)
    frame.path = before if len(frame.exits) == exits else ir.or_(then_path, otherwise_path)
    if not written.otherwise and not isinstance(then, Marker):
        raise Mistake(
            "E0219", "this `if` has no value where it is false", "give it an `else`", written.span
        )
    if written.otherwise:
        _keep_common_names(cx, test, (first, then_path), (second, otherwise_path))
    return POISON if then is POISON and otherwise is VOID else merge(cx, test, then, otherwise)


def _keep_common_names(
    cx: Context, test: Node, a: tuple[Scope, Node], b: tuple[Scope, Node]
) -> None:
    """A plain name that every branch defines outlives the `if`."""
    reached = [scope for scope, path in (a, b) if path is not ir.FALSE]
    if not reached:
        return
    first, last = reached[0], reached[-1]
    for name, value in first.names.items():
        if name in last.names:
            try:
                cx.scope.names[name] = merge(cx, test, value, last.names[name])
            except Mistake as mistake:
                cx.clashes[name] = mistake  # No mistake if they only happen to share a name.
                continue
            cx.scope.spans[name] = first.spans[name]
            if name in first.drawn and first.drawn[name] == last.drawn.get(name):
                cx.scope.drawn[name] = first.drawn[name]
                if cx.scope is cx.frame.scope:
                    cx.publish(first.drawn[name].variable, cx.guard)


def short_circuit(cx: Context, written: ast.Binary) -> Value:
    operator = written.operator

    def combine(a: Value, b: Value) -> Value:
        return Scalar(ir.apply(operator, truth(a, written.left.span), truth(b, written.right.span)))

    left = cx.evaluate(written.left)
    if isinstance(left, Array) or left is POISON:
        return elementwise(cx, [left, cx.evaluate(written.right)], combine)
    test = truth(left, written.left.span)
    goes_on = test if operator == "and" else ir.not_(test)
    if goes_on is ir.FALSE:
        return left
    with cx.assuming(goes_on):
        return elementwise(cx, [left, cx.evaluate(written.right)], combine)


def run_match(cx: Context, written: ast.Match) -> Value:
    subject = cx.evaluate(written.subject)
    arms: list[tuple[Node, Value]] = []
    untaken, sound = ir.TRUE, subject is not POISON
    frame, before, exits = cx.frame, cx.frame.path, len(cx.frame.exits)
    going_on = []
    for arm in written.arms:
        tested = cx.attempt(arm.pattern.span, partial(_test, cx, subject, arm.pattern))
        sound = sound and isinstance(tested, Scalar)
        test = tested.node if isinstance(tested, Scalar) else ir.input_("#error", ir.BOOL)
        if (taken := ir.and_(untaken, test)) is not ir.FALSE:
            with cx.assuming(untaken if arm is written.arms[-1] else taken):
                arms.append((test, cx.evaluate(arm.value)))
                going_on.append(frame.path)
            frame.path = before
        untaken = ir.and_(untaken, ir.not_(test))
    if len(frame.exits) > exits:
        frame.path = ir.combine("or", reversed(going_on), False)
    if sound and (case := _missing([subject], [[arm.pattern] for arm in written.arms])):
        message = f"this `match` has no arm for {case[0]}"
        raise Mistake("E0208", message, "add it, or end with `_ => ...`", written.subject.span)
    result: Value = NEVER
    for test, value in reversed(arms):
        result = merge(cx, test, value, result)
    return result


def _test(cx: Context, subject: Value, pattern: ast.Expr) -> Value:
    if isinstance(pattern, ast.Name):
        return Scalar(ir.TRUE)
    if subject is POISON:
        return POISON
    if not isinstance(pattern, ast.Tuple):
        return Scalar(equal(cx, subject, cx.evaluate(pattern)))
    if not isinstance(subject, Group) or len(subject.items) != len(pattern.items):
        message = f"this pattern has {len(pattern.items)} parts, but matches {describe(subject)}"
        raise Mistake("E0204", message, span=pattern.span)
    tests = map(_test, [cx] * len(pattern.items), subject.items, pattern.items)
    return Scalar(ir.conjunction(map(truth, tests)))


def _missing(subjects: Sequence[Value], rows: list[list[ast.Expr]]) -> list[str] | None:
    """One spelled-out value for each subject, which together no row of patterns matches."""
    if any(all(isinstance(pattern, ast.Name) for pattern in row) for row in rows):
        return None
    if not subjects:
        return []
    subject, others = subjects[0], subjects[1:]
    if isinstance(subject, Group):
        width = len(subject.items)
        spread = [
            [*(row[0].items if isinstance(row[0], ast.Tuple) else [row[0]] * width), *row[1:]]
            for row in rows
        ]
        case = _missing([*subject.items, *others], spread)
        return case and [f"({', '.join(case[:width])})", *case[width:]]
    cases = _cases(subject, len(rows))
    is_tested = any(isinstance(row[0], ast.Literal) for row in rows)
    for value, spelled in cases if is_tested else cases[:1]:
        matching = [
            row[1:] for row in rows if not isinstance(row[0], ast.Literal) or row[0].value == value
        ]
        if (case := _missing(others, matching)) is not None:
            return [spelled, *case]
    return None


def _cases(subject: Value, arm_count: int) -> list[tuple[object, str]]:
    if is_text(subject):
        return [(text, f'"{text}"') for text in dict.fromkeys(texts_of(subject))]
    if isinstance(subject, Scalar):
        if subject.node.type is ir.BOOL:
            return [(False, "false"), (True, "true")]
        if subject.dimension and subject.dimension.labels:
            return [(text, f'"{text}"') for text in subject.dimension.labels]
        if subject.dimension and (size := size_node(subject.dimension)).op == "const":
            return [(place, str(place)) for place in range(min(size.attr, arm_count + 1))]
    return [(None, "other values")]
