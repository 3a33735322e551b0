"""Aggregates of the data, such as a column's mean, that keep their values when the data changes."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.binding.problem import Problem
from ppl.data.dataset import Mask
from ppl.forward.outcomes import Outcome
from ppl.ir import Node
from ppl.ir.model import Model, Requirement, Statement, cell_source, expressions
from ppl.ir.schema import missing_key, size_key

_ARITHMETIC = ("add", "sub", "mul", "neg", "min", "max", "floordiv", "mod")


class Kept(NamedTuple):
    """The aggregates, each with what takes its place and reads the data as it was given. If there
    are `statements`, that happens only in them."""

    replacements: Mapping[Node, Node]
    statements: Collection[Statement] | None = None


def circular_aggregates(model: Model, outcomes: Sequence[Outcome]) -> Kept:
    """Those of a whole observed column that the column's own distribution reads, as in a prior
    centred on its mean. There they cannot wait for the new cells, so they stay as they are."""
    observed: dict[Node, list[Statement]] = {}
    for outcome in outcomes:
        observed.setdefault(cell_source(outcome.cell)[0], []).append(outcome.observation)

    def defining(node: Node) -> list[Statement]:
        return node.attr.definitions if node.op == "read" else observed.get(node, [])

    def causes(node: Node) -> list[Node]:
        return [*node.args, *(part for s in defining(node) for part in expressions(s))]

    found: dict[Node, Node] = {}
    statements: set[Statement] = {s for s in model.statements if isinstance(s, Requirement)}
    for source in observed:
        nodes = ir.postorder([source], causes)
        own = {
            node: node
            for node in nodes
            if node.op == "reduce" and not (node.free or node.varies)
            if ir.size_of(node.args[0]) in source.shape and source in ir.postorder([node])
        }
        found |= own
        statements |= {statement for node in nodes for statement in defining(node) if own}
    return Kept(found, statements)


def needs_filling(aggregate: Node, incomplete: Collection[str]) -> bool:
    """Whether it reads the empty cells of these inputs, so that the data alone does not give it."""
    inputs = {node.attr.key for node in ir.postorder([aggregate]) if node.op == "input"}
    return any(key in inputs and missing_key(key) not in inputs for key in incomplete)


def fitted_aggregates(
    problem: Problem, roots: Sequence[Node], is_fitted: Mapping[str, Mask], imputed: Collection[str]
) -> dict[Node, Node]:
    """For the sums, extremes and counts of data among the `roots`, the same without the new rows
    and labels. `is_fitted` marks the old elements of each dimension that has grown.

    One over the rows that share a key keeps its value if any fitted row has that key. One over a
    whole table that depends on the row at hand is no summary, and takes in the new rows. So does
    one that says where a loop ends.
    """
    masks = {size_key(name): problem.provide(mask) for name, mask in is_fitted.items()}
    sizes = {size_key(name): problem.provide_number(int(m.sum())) for name, m in is_fitted.items()}
    found: dict[Node, Node] = {}

    def grown(size: Node) -> str | None:
        return size.attr.key if size.op == "input" and size.attr.key in masks else None

    def counts(index: Node) -> Node | None:
        """Whether this turn of a loop is taken into account."""
        size = ir.size_of(index)
        if key := grown(size):
            return ir.ne(ir.get(masks[key], index), 0)
        if not (is_joined(size) and (key := grown(size.args[0].args[0].args[0].shape[0]))):
            return None
        start = size.args[1]
        grouped, other = start.args[0], ir.fresh_index(size)

        def is_old(turn: Node) -> Node:
            row = ir.get(grouped, ir.add(ir.add(start, ir.add(grouped.args[1], 1)), turn))
            return ir.ne(ir.get(masks[key], ir.clamp(row, masks[key].shape[0])), 0)

        return ir.or_(is_old(index), ir.not_(ir.reduce("or", other, is_old(other))))

    def is_joined(size: Node) -> bool:
        return size.op == "sub" and all(
            n.op == "get" and n.args[0].op == "group" for n in size.args
        )

    def as_number(node: Node) -> Node:
        """A length that is computed with, as opposed to one that ends a loop."""
        if key := grown(node):
            return sizes[key]
        if is_joined(node) and (counted := counts(index := ir.fresh_index(node))):
            return ir.reduce("add", index, counted)
        if node.op in _ARITHMETIC and node.type is ir.INT:
            return ir.rebuild(node, list(map(as_number, node.args)))
        return node

    def kept(node: Node) -> Node | None:
        if node in ends:
            return None
        if node.op == "convert" and node.type is ir.REAL:
            return ir.real(as_number(node.args[0]))
        if node.op != "reduce" or not problem.dependence.is_fixed(node):
            return None
        index, body = node.args
        if grown(ir.size_of(index)) and any(grown(ir.size_of(i)) for i in node.free if i.args):
            return None
        counted = counts(index)
        nothing = ir.identity_of(node.attr, node.type)
        return counted and ir.reduce(node.attr, index, ir.select(counted, body, nothing))

    rewritten = ir.Rewriter(kept)
    nodes = ir.postorder(roots)
    ends = set(ir.postorder(ir.size_of(node) for node in nodes if node.op == "index"))
    for node in nodes:
        is_fixed = node.op in ("convert", "reduce") and problem.dependence.is_fixed(node)
        if is_fixed and not needs_filling(node, imputed) and (kept(node) or node) is not node:
            found[node] = rewritten(problem.resolve_fixed(node))
    return found
