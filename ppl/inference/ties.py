"""Conditions that no update of a single element can keep, such as `sum(z) == 8`."""

from ppl import ir
from ppl.analysis.terms import Mentions, Term
from ppl.ir import Node
from ppl.planning.plan import Plan
from ppl.results.posterior import Finding
from ppl.results.text import in_prose

_ARITHMETIC = ("add", "sub", "neg", "mul", "times", "convert", "mod")


def hard_tie(plan: Plan) -> Finding | None:
    """Chains that are caught in one may agree, so their draws cannot show it."""
    mentions = Mentions([u.variable for u in plan.updates if u.variable.type is not ir.REAL])
    for term in plan.joint.terms:
        if term.wall and _is_tie(term.allowed, mentions):
            return _finding(term, mentions)
    return None


def _finding(term: Term, mentions: Mentions) -> Finding:
    names = [variable.name for variable in term.variables if variable in mentions.variables]
    return Finding(
        f"The condition on line {term.span.line} ties values of {in_prose(names, len(names))} "
        "together. They are updated one at a time, so each chain keeps those that it found first.",
        "Define one of them by `let` as what the others leave, or observe the total with noise.",
        fatal=True,
    )


def _is_tie(condition: Node, mentions: Mentions) -> bool:
    moving = list(filter(mentions, condition.args))
    is_all = condition.op == "and" or (condition.op == "reduce" and condition.attr == "and")
    if is_all or (condition.op == "or" and len(moving) == 1):
        return any(_is_tie(part, mentions) for part in moving)
    if condition.op == "eq" or (condition.op == "ne" and all(map(_is_bit, condition.args))):
        return len({part for side in moving for part in _addends(side, mentions)}) > 1
    return False


def _is_bit(node: Node) -> bool:
    return (node.args[0] if node.op == "convert" else node).type is ir.BOOL


def _addends(node: Node, mentions: Mentions) -> set[Node]:
    """The parts of a total that can change. A loop's index stands for its other iterations."""
    if not mentions(node):
        return set()
    if node.op == "reduce" and node.attr in ("add", "mul"):
        return {node.args[0], *_addends(node.args[1], mentions)}
    if node.op in _ARITHMETIC or (node.op == "select" and not mentions(node.args[0])):
        return {part for arg in node.args for part in _addends(arg, mentions)}
    return {node}
