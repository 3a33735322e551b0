"""`check` statements, and the statistics of the prior and the posterior that they read."""

from dataclasses import replace

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.check.context import Context
from ppl.check.shapes import elementwise
from ppl.check.values import VOID, AlreadyReported, Builtin, Mistake, Scalar, Value, number, truth
from ppl.diagnostics import did_you_mean
from ppl.ir import Node
from ppl.ir.model import Axis, Check, Report, Requirement, Statement, Statistic, expressions
from ppl.syntax import ast

_STATISTICS = {"mean": ("e",), "sd": ("e",), "prob": ("condition",), "quantile": ("e", "q")}


def run_check(cx: Context, statement: ast.Check) -> None:
    if cx.statistics is not None:
        raise Mistake("E0212", "a `check` cannot stand inside another")
    cx.statistics, start = [], len(cx.statements)
    try:
        condition = truth(cx.evaluate(statement.condition), statement.condition.span)
        statistics = tuple(cx.statistics)
    finally:
        cx.statistics = None
    cx.statements[start:] = _before_inference(cx.statements[start:], {s.result for s in statistics})
    condition = ir.reduce_over(
        "and", [lp.index for lp in cx.loops], ir.implies(cx.guard, condition)
    )
    span = cx.user_span(statement.condition.span)
    cx.checks.append(Check(span, condition, statistics))

    def test() -> Value:
        for variable in Dependence().unknowns([condition]):
            hint = "wrap it in `posterior.mean(...)`, `posterior.prob(...)` or the like"
            raise Mistake("E0204", f"`{variable.name}` is unknown, so this has no one value", hint)
        return VOID

    cx.postponed.append((span, test))


def _before_inference(statements: list[Statement], results: set[Node]) -> list[Statement]:
    """What a check's expression adds to the model, which cannot wait for a statistic."""

    def waits(*nodes: Node) -> bool:
        return not results.isdisjoint(ir.postorder(nodes))

    kept = []
    for statement in statements:
        if isinstance(statement, Requirement):
            tests = (test for test in ir.conjuncts(statement.guard) if not waits(test))
            statement = replace(statement, guard=ir.conjunction(tests))
        if not waits(*expressions(statement)):
            kept.append(statement)
        elif not (isinstance(statement, Requirement) and statement.advisory):
            message = "only plain arithmetic and comparisons can use a statistic"
            raise Mistake("E0212", message, span=statement.span)
    return kept


def statistic(source: str, name: ast.Name) -> Builtin:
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
