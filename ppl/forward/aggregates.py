"""Aggregates of the data, such as a column's mean, that keep their values when the data changes."""

from collections.abc import Sequence

from ppl import ir
from ppl.forward.outcomes import Outcome
from ppl.ir import Node
from ppl.ir.model import Model, cell_source, expressions


def circular_aggregates(model: Model, outcomes: Sequence[Outcome]) -> dict[Node, Node]:
    """Those of a whole observed column that the column's own distribution reads, as in a prior
    centred on its mean. They cannot wait for the new cells, so they stay as they are."""
    observed: dict[Node, list[Node]] = {}
    for outcome in outcomes:
        source = cell_source(outcome.cell)[0]
        observed.setdefault(source, []).extend(expressions(outcome.observation))

    def causes(node: Node) -> list[Node]:
        definitions = node.attr.definitions if node.op == "read" else ()
        defining = (part for definition in definitions for part in expressions(definition))
        return [*node.args, *observed.get(node, ()), *defining]

    return {
        node: node
        for source in observed
        for node in ir.postorder([source], causes)
        if node.op == "reduce" and not (node.free or node.varies)
        if ir.size_of(node.args[0]) in source.shape and source in ir.postorder([node])
    }
