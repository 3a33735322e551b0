"""The best policy of a discrete influence diagram, by variable elimination."""

import numpy as np

from ppl.binding.problem import Problem
from ppl.decisions.diagram import Diagram
from ppl.decisions.elimination import Elimination, Table
from ppl.decisions.stages import Cases, Fact, Rule, Stage
from ppl.diagnostics import Diagnostic, PplError


@np.errstate(all="ignore")
def solve(problem: Problem, stages: list[Stage]) -> tuple[float, list[Rule]]:
    """The expected utility, and a rule for each stage. Raises Obstacle if that is out of reach."""
    diagram = Diagram(problem, stages)
    diagram.refuse_broken_futures()
    # Nodes go in the reverse of the order in which they become known.
    seen: dict[int, Fact] = {}
    revealed = []
    for stage in stages:
        known = len(seen)
        for fact in stage.learnt:
            seen.setdefault(diagram.places[fact][0], fact)
        revealed.append(list(seen)[known:])
        seen[diagram.places[stage.outcome][0]] = stage.outcome
    elimination = Elimination(diagram.sizes, diagram.chances, diagram.utilities)
    elimination.average_out(set(range(len(diagram.sizes))) - seen.keys())
    policies: dict[int, Table] = {}
    for stage, nodes in zip(reversed(stages), reversed(revealed), strict=True):
        node = diagram.places[stage.outcome][0]
        policies[node] = elimination.decide(node)
        elimination.average_out(nodes)
    log_mass, expected = elimination.rest(())
    if log_mass == -np.inf:
        message = "the observations cannot all hold: together they have probability zero"
        raise PplError(Diagnostic("E0409", message))
    return float(expected), [Rule(s, _cases(diagram, s, policies, seen)) for s in stages]


def _cases(
    diagram: Diagram, stage: Stage, policies: dict[int, Table], seen: dict[int, Fact]
) -> Cases:
    """One more elimination, in which every other decision follows its policy."""
    own = diagram.places[stage.outcome][0]
    followed = [
        Table((*p.scope, node), np.log(p.values[..., None] == np.arange(diagram.sizes[node])))
        for node, p in policies.items()
        if node != own
    ]
    learnt = [diagram.places[fact][0] for fact in stage.learnt]
    remembered = [node for node in seen if node in policies[own].scope and node not in learnt]
    facts, scope = (
        [*(seen[node] for node in remembered), *stage.learnt],
        [*dict.fromkeys([*remembered, *learnt])],
    )
    elimination = Elimination(diagram.sizes, [*diagram.chances, *followed], diagram.utilities)
    logs, utilities = elimination.rest([*scope, own])
    logs = logs.max(axis=-1)
    possible = logs > -np.inf
    positions = np.argwhere(possible)
    values = np.empty((len(positions), len(facts)))
    for column, (node, levels) in enumerate(map(diagram.places.__getitem__, facts)):
        values[:, column] = levels[positions[:, scope.index(node)]]
    choices = np.broadcast_to(policies[own].over(scope), logs.shape)[possible]
    weights = np.maximum(np.exp(logs[possible] - logs.max()), 1e-300)
    return Cases(facts, values, weights, utilities[possible], choices.astype(np.intp))
