"""Where the log density jumps in a continuous unknown, so that a gradient misleads."""

import functools
from collections.abc import Iterator, Sequence

from ppl import ir
from ppl.analysis.dependence import variables_read
from ppl.analysis.terms import Term
from ppl.diagnostics import Span
from ppl.ir import Node
from ppl.ir.model import Requirement, Variable

# The edge of an observed value's support, and `observe`. At the edge of a parameter's range the
# density has usually faded already.
_CLIFFS = ("E0402", "E0409")


def jumps(terms: Sequence[Term]) -> dict[Variable, Span]:
    found: dict[Variable, Span] = {}
    # The branches of an `if` statement are terms of their own, under the same loops.
    nests: dict[tuple[Node, ...], list[Node]] = {}
    for term in terms:
        nests.setdefault(term.indices, []).append(term.value)

    @functools.cache
    def cancels(test: Node, indices: tuple[Node, ...]) -> bool:
        total = ir.total(value for value in nests[indices] if test in ir.postorder([value]))
        return _agree(test, *(ir.replace(total, {test: side}) for side in (ir.TRUE, ir.FALSE)))

    for term in terms:
        for step in _steps(term) if is_cliff(term) or not term.wall else ():
            is_test = step.op == "threshold"
            if not (is_test and not term.wall and cancels(step, term.indices)):
                crossing = step.args[0].args if is_test else step.args
                for variable in variables_read(crossing, through_jumps=False):
                    found.setdefault(variable, term.span)
    return found


def is_cliff(term: Term) -> bool:
    return isinstance(term.origin, Requirement) and term.origin.code in _CLIFFS


def _steps(term: Term) -> Iterator[Node]:
    """The operations whose result changes when a real crosses some threshold."""
    nodes = ir.postorder([term.value], lambda node: node.args if node.varies else ())
    seamless = {node for node in nodes if node.op == "select" and _agree(*node.args)}
    tests = {arg for node in nodes if node not in seamless for arg in node.args}
    for node in nodes:
        if node.varies and (
            node.op in ("floor", "ceil", "round")
            or (node.op == "threshold" and node in tests)
            or (node.op in ("lt", "le") and term.wall)
            or _compares_unknowns(node)
        ):
            yield node


def _compares_unknowns(node: Node) -> bool:
    """As `argmax` does."""
    return node.op == "eq" and all(arg.varies and arg.type is ir.REAL for arg in node.args)


def _agree(test: Node, then: Node, otherwise: Node) -> bool:
    """Whether both branches plainly agree at the threshold, as in a hinge."""
    if test.op != "threshold" or test.args[0].op not in ("lt", "le"):
        return False
    a, b = test.args[0].args
    old, new = (a, b) if a.varies else (b, a)
    at_threshold = ir.Rewriter(_vanishing, {old: new})
    return at_threshold(then) is at_threshold(otherwise)


def _vanishing(node: Node) -> Node | None:
    args = node.args
    is_zero = (
        ir.is_const(node, 0)
        or (node.op == "sub" and args[0] is args[1])
        or (node.op in ("mul", "div") and ir.is_const(args[0], 0))
        or (node.op == "mul" and ir.is_const(args[1], 0))
    )
    return ir.zero(node.type) if is_zero else None
