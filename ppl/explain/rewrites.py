"""What the compiler changes in a model, read from the IR before and after its passes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import Support
from ppl.planning.plan import Plan
from ppl.transform.stabilise import stabilise
from ppl.transform.unconstrain import Unconstrained


class Rewrite(NamedTuple):
    """`kind` is one of the keys of `HEADINGS`. Its `subjects` are unknowns, or lines."""

    kind: str
    what: str
    subjects: tuple[str, ...]


HEADINGS = {
    "summed-out": "summed out",
    "integrated-out": "integrated out",
    "transform": "transformed",
    "non-centring": "non-centred",
    "stabilise": "stabilised",
}
_STRUCTURES = {
    "simplex": "the softmax of coordinates that sum to zero",
    "zero_sum": "a reflection of one coordinate fewer",
    "ordered": "each element is bounded below by the one before it",
    "correlation": "built from partial correlations, each the tanh of a coordinate",
    "covariance": "built from a Cholesky factor whose diagonal is on the log scale",
}
# What a logarithm is taken into, by the operation that it meets.
_LOGS = {
    "sigmoid": "the log of a sigmoid is a softplus",
    "exp": "the log of an exponential is its argument",
    "expm1": "the log of 1 - exp(x) keeps its digits near 0",
    "pow": "the log of a power is a product",
    "reduce mul": "the log of a product is a sum of logs",
    "reduce add": "the log of a sum of exponentials is a logsumexp",
    "add": "the log of a sum does not round its small terms away",
}
_SUCCESSORS = {
    ("div", "sigmoid"): "1 / (1 + exp(-x)) is a sigmoid",
    ("sub", "expm1"): "exp(x) - 1 is expm1(x)",
    ("sub", "sigmoid"): "1 - sigmoid(x) is sigmoid(-x)",
}


def rewrites_of(plan: Plan) -> tuple[Rewrite, ...]:
    subjects: dict[tuple[str, str], dict[str, None]] = {}
    for kind, what, subject in (*_taken_out(plan), *_of_coordinates(plan), *_stabilised(plan)):
        subjects.setdefault((kind, what), {})[subject] = None
    found = (Rewrite(*key, tuple(names)) for key, names in subjects.items())
    return tuple(sorted(found, key=lambda rewrite: list(HEADINGS).index(rewrite.kind)))


def _taken_out(plan: Plan) -> Iterator[tuple[str, str, str]]:
    for variable in filter(plan.joint.recoveries.__contains__, plan.choices):
        kind = "integrated-out" if variable.type is ir.REAL else "summed-out"
        yield kind, "drawn back afterwards, given the rest", variable.name


def _of_coordinates(plan: Plan) -> Iterator[tuple[str, str, str]]:
    swept = [update.variable for update in plan.updates]
    space = Unconstrained(plan.joint, plan.sampled, swept, recentring=True)
    for block in space.blocks:
        draw = block.draw
        if transform := _transform(draw.law.support):
            yield "transform", transform, draw.variable.name
        if draw.variable in space.levels:
            yield "transform", "sampled together with the mean of its effects", draw.variable.name
        elif block.centring:
            yield "non-centring", "as far as warm-up finds best", draw.variable.name


def _transform(support: Support) -> str | None:
    if support.structure:
        return _STRUCTURES[support.structure]
    has_low, has_high = support.low is not ir.MINUS_INF, support.high is not ir.INF
    if has_low and has_high:
        return "sampled on the logit scale, between the bounds"
    if has_low and ir.is_const(support.low, 0):
        return "sampled on the log scale"
    return "sampled as the log of the distance to the bound" if has_low or has_high else None


def _stabilised(plan: Plan) -> Iterator[tuple[str, str, str]]:
    """Unknowns are still plain reads here, so the algebra of their transforms does not show."""
    terms = [term for term in plan.joint.terms if term.origin and not term.wall]
    for term in sorted(terms, key=lambda term: term.span.start):
        nodes = [node for node in ir.postorder([term.value]) if node.varies and not node.shape]
        after = dict(zip(nodes, stabilise(ir.Program((), tuple(nodes))).outputs, strict=True))
        for node in nodes:
            for what in _changes(node, after):
                yield "stabilise", what, f"line {term.span.line}"


def _changes(node: Node, after: dict[Node, Node]) -> Iterator[str]:
    new = after[node]
    if new.op == node.op and new.args == tuple(after.get(arg, arg) for arg in node.args):
        return
    if node.op in ("log", "log1p"):
        for inner in ir.postorder([after[node.args[0]]], _log_passes_through):
            name = f"reduce {inner.attr}" if inner.op == "reduce" else inner.op
            # The log went inside only if its result does without this node.
            if name in _LOGS and inner.varies and inner not in _logged(new):
                yield _LOGS[name]
    elif what := _SUCCESSORS.get((node.op, (new.args[0] if new.op == "neg" else new).op)):
        yield what


def _log_passes_through(node: Node) -> Sequence[Node]:
    if node.op == "select" or (node.op == "sub" and ir.is_const(node.args[0], 1)):
        return node.args[1:]
    return node.args if node.op in ("mul", "div", "neg", "sqrt", "square") else ()


def _logged(node: Node) -> list[Node]:
    """What is still under a plain logarithm."""
    logs = [n.args[0] for n in ir.postorder([node]) if n.op in ("log", "log1p")]
    return ir.postorder(logs, _log_passes_through)
