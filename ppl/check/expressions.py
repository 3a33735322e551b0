"""Expressions: which part of the checker takes each kind."""

from ppl import ir
from ppl.check import access, branches, calls, iteration, operators
from ppl.check.context import Context, Scope
from ppl.check.shapes import dimensions_with, elementwise, listed
from ppl.check.values import (
    POISON,
    VOID,
    AlreadyReported,
    Array,
    Builtin,
    Group,
    Mistake,
    Scalar,
    Text,
    Value,
    axis_of,
    number,
    truth,
)
from ppl.diagnostics import did_you_mean
from ppl.ir.model import Axis, Report, Statistic
from ppl.syntax import ast

_STATISTICS = {"mean": ("e",), "sd": ("e",), "prob": ("condition",), "quantile": ("e", "q")}


def evaluate(cx: Context, written: ast.Expr) -> Value:
    match written:
        case ast.Name():
            return access.look_up(cx, written)
        case ast.Literal(value=value):
            return Text(value) if isinstance(value, str) else Scalar(ir.const(value))
        case ast.Binary(operator="and" | "or"):
            return branches.short_circuit(cx, written)
        case ast.Binary():
            left, right = cx.evaluate(written.left), cx.evaluate(written.right)
            if left is POISON or right is POISON:
                return POISON
            if written.operator in operators.ON_NUMBERS:
                _refuse_other_than_numbers(left, written.left)
                _refuse_other_than_numbers(right, written.right)
            return operators.binary(cx, written.operator, left, right)
        case ast.Call():
            return calls.call(cx, written)
        case ast.Field(base=ast.Name(name="posterior" | "prior" as source)) if (
            cx.statistics is not None
        ):
            return _statistic(source, written.field)
        case ast.Field():
            return access.field(cx, written)
        case ast.Index():
            return access.index(cx, written)
        case ast.Unary(operator="not"):
            operand = cx.evaluate(written.operand)
            return elementwise(cx, [operand], lambda value: Scalar(ir.not_(truth(value))))
        case ast.Unary():
            operand = cx.evaluate(written.operand)
            return elementwise(cx, [operand], lambda value: Scalar(ir.neg(number(value))))
        case ast.If():
            return branches.run_if(cx, written, for_value=True)
        case ast.Match():
            return branches.run_match(cx, written)
        case ast.Comprehension():
            return iteration.comprehension(cx, written)
        case ast.Tuple():
            return Group(tuple(_items(cx, written.items)))
        case ast.Array():
            return _array(cx, written)
    assert isinstance(written, ast.Block)
    with cx.inside(Scope(cx.scope)):
        return cx.run_block(written, for_value=True)


def _refuse_other_than_numbers(value: Value, written: ast.Expr) -> None:
    while isinstance(value, Array):
        value = value.element
    number(value, written.span)


def _items(cx: Context, written: tuple[ast.Expr, ...]) -> list[Value]:
    items = [cx.evaluate(item) for item in written]
    for item, source in zip(items, written, strict=True):
        if item is VOID:
            raise Mistake("E0219", "this has no value", span=source.span)
        if item is POISON:
            raise AlreadyReported
    return items


def _array(cx: Context, written: ast.Array) -> Value:
    items = _items(cx, written.items)
    if written.labels is None:
        return listed(cx, Axis(ir.const(len(items))), items)
    texts = [str(label.value) for label in written.labels]
    by_label = dict(zip(texts, items, strict=True))
    if len(by_label) < len(texts):
        raise Mistake("E0209", "a label is listed twice")
    exact = [d for d in dimensions_with(cx, texts) if len(d.labels) == len(texts)]
    hint: str | None
    if len(exact) > 1:
        hint = f"write `[match i {{ ... }} for i in {exact[0].name}]`, or share one dimension"
        raise Mistake("E0209", f"both {exact[0].name} and {exact[1].name} have these labels", hint)
    if not exact:
        declared = [d for d in cx.schema.dimensions.values() if set(d.labels) & set(texts)]
        hint = None
        if declared:
            near = max(declared, key=lambda d: len(set(d.labels) & set(texts)))
            hint = f"{near.name} has " + ", ".join(f'"{text}"' for text in near.labels[:12])
        raise Mistake("E0209", "no declared dimension has exactly these labels", hint)
    return listed(cx, axis_of(exact[0]), [by_label[text] for text in exact[0].labels])


def _statistic(source: str, name: ast.Name) -> Builtin:
    """`posterior.mean` and the like, inside a `check`."""
    kind = name.name
    if kind not in _STATISTICS:
        hint = did_you_mean(kind, _STATISTICS) or "it has mean, sd, prob and quantile"
        raise Mistake("E0218", f"`{source}` has no `{kind}`", hint, name.span)

    def run(cx: Context, value: Value, level: Value = VOID) -> Value:
        probability = 0.0
        if kind == "quantile":
            if (q := number(level)).op != "const" or not 0 <= q.attr <= 1:
                raise Mistake("E0204", "the level of a quantile must be a fixed number from 0 to 1")
            probability = q.attr
        return elementwise(cx, [value], lambda element: one(cx, element, probability))

    def one(cx: Context, value: Value, probability: float) -> Value:
        assert cx.statistics is not None
        node = truth(value) if kind == "prob" else number(value)
        if any(s.result in ir.postorder([node]) for s in cx.statistics):
            raise Mistake("E0212", "one statistic cannot stand inside another")
        # What a filter rules out is not evaluated.
        node = ir.masked(ir.conjunction(t for t in ir.conjuncts(cx.guard) if not t.varies), node)
        indices = tuple(loop.index for loop in cx.loops)
        if not ir.is_rectangular(indices):
            cx.postpone_support("a `check` inside a join")
            raise AlreadyReported
        axes = tuple(Axis(ir.size_of(loop.index), loop.axis.dimension) for loop in cx.loops)
        report = Report(cx.span.text, cx.user_span(), axes, indices, node, None)
        key = f"#statistic{len(cx.statistics)}"
        result = ir.input_(key, ir.REAL, [axis.size for axis in axes], "argument")
        cx.statistics.append(Statistic(source == "prior", kind, probability, report, result))
        return Scalar(ir.get(result, *indices))

    return Builtin(f"{source}.{kind}", _STATISTICS[kind], run)
