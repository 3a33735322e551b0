"""Where the log density jumps in a continuous unknown, so that a gradient misleads."""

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
    for term in terms:
        if term.wall and not is_cliff(term):
            continue
        for variable in variables_read(_steps(term), through_jumps=False):
            found.setdefault(variable, term.span)
    return found


def is_cliff(term: Term) -> bool:
    return isinstance(term.origin, Requirement) and term.origin.code in _CLIFFS


def _steps(term: Term) -> Iterator[Node]:
    """The reals whose crossing of some threshold changes the term."""
    nodes = ir.postorder([term.value], lambda node: node.args if node.varies else ())
    seamless = {node for node in nodes if node.op == "select" and _is_seamless(node)}
    tests = {arg for node in nodes if node not in seamless for arg in node.args}
    for node in nodes:
        if not node.varies:
            continue
        if node.op in ("floor", "ceil", "round"):
            yield node.args[0]
        elif node.op == "threshold" and node in tests:
            yield from node.args[0].args
        elif (node.op in ("lt", "le") and term.wall) or _compares_unknowns(node):
            yield from node.args


def _compares_unknowns(node: Node) -> bool:
    """As `argmax` does."""
    return node.op == "eq" and all(arg.varies and arg.type is ir.REAL for arg in node.args)


def _is_seamless(choice: Node) -> bool:
    """Whether both branches plainly agree at the threshold, as in a hinge."""
    test, then, otherwise = choice.args
    if test.op != "threshold" or test.args[0].op not in ("lt", "le"):
        return False
    a, b = test.args[0].args
    old, new = (b, a) if a.op == "const" else (a, b)

    def rule(node: Node) -> Node | None:
        if node.op == "sub" and node.args[0] is node.args[1]:
            return ir.zero(node.type)
        is_zero = node.op in ("mul", "div") and any(
            ir.is_const(x, 0) for x in node.args[: 1 + (node.op == "mul")]
        )
        return ir.zero(node.type) if is_zero else None

    at_threshold = ir.Rewriter(rule, {old: new})
    return at_threshold(then) is at_threshold(otherwise)
