"""Which unknowns the model's form gives reason to expect several modes in."""

from collections.abc import Sequence

from ppl import ir
from ppl.analysis.terms import Mentions
from ppl.binding.problem import Problem
from ppl.ir import Node
from ppl.ir.model import Factor, Observation, Variable
from ppl.transform.joint import Joint

_WAVES = ("sin", "cos", "tan")
_MIXING = ("logaddexp", "logsumexp")


def rugged(problem: Problem, variables: Sequence[Variable]) -> list[Variable]:
    """Those in a `factor`, with a mixture for a prior, or in which an observation's density turns
    more often than a normal one does."""
    joint = Joint(problem.model)
    for variable in variables:
        joint.add_prior(variable)

    def is_rugged(variable: Variable) -> bool:
        if any(parent.type is not ir.REAL for parent in problem.parents(variable)):
            return True
        mentions = Mentions([variable])
        for term in joint.mentioning([variable]):
            nodes = list(ir.postorder([term.value], lambda n: n.args if mentions(n) else ()))
            nodes = list(filter(mentions, nodes))
            if isinstance(term.origin, Factor) or any(_name(node) in _MIXING for node in nodes):
                return True
            if isinstance(term.origin, Observation) and _turns(nodes, joint) > 1:
                return True
        return False

    return list(filter(is_rugged, variables))


def _name(node: Node) -> object:
    return node.attr if node.op in ("special", "reduce") else node.op


def _turns(nodes: Sequence[Node], joint: Joint) -> int:
    """How many times in a row scalar arithmetic folds the unknown. Each node follows its own."""
    turns: dict[Node, int] = {}
    for node in nodes:
        name, moving = _name(node), [arg for arg in node.args if arg in turns]
        values = moving[-2:] if name == "select" and node.args[0] in turns else moving
        inner = 0 if name == "get" else max((turns[arg] for arg in values), default=0)
        if name in ("square", "abs", "pow") or (node.op == "mul" and len(moving) == 2):
            ranges = map(joint.guarantees.bounds, moving)
            inner += any(low < 0 < high for low, high in ranges)
        elif name in _WAVES or (name in ("log", "log1p") and inner):
            # The log of a fold has heavy tails, and each outlier then makes a hill of its own.
            inner = 2
        turns[node] = 0 if node.type is ir.BOOL else inner
    return turns[nodes[-1]]
