"""Statements of evidence that follow each other, as the weight and the fault of one block."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.faults import NO_FAULT, first
from ppl.ir import Node
from ppl.ir.model import Factor, Observation, Requirement, expressions, source_key
from ppl.machine.cells import Cells
from ppl.machine.flow import Flow
from ppl.machine.mistakes import Mistakes
from ppl.machine.tree import Leaf
from ppl.transform.missing import is_missing

# Whatever execution breaks one of these with fixed values, it is the model's mistake.
_OF_ARGUMENTS = ("E0401", "E0408")


class Weighing(NamedTuple):
    weight: Node
    fault: Node
    shown: Node


def weighed(
    leaves: Sequence[Leaf], cells: Cells, flow: Flow, mistakes: Mistakes, *, is_certain: bool
) -> Weighing:
    """`is_certain` is false within a procedure, which chance may never call. What follows evidence
    that rules an execution out can have no fault in it."""
    alive, weight, fault, shown = ir.TRUE, ir.const(0.0), NO_FAULT, ir.NAN
    for leaf in leaves:
        statement, indices = leaf.statement, [loop.index for loop in leaf.loops]
        guard, own = _guard_and_fault(leaf, mistakes)

        def over(kind: str, node: Node, indices: Sequence[Node] = indices) -> Node:
            # The library's arrays may depend on the indices, so they come in first.
            return ir.reduce_over(kind, [cells.resolved(i) for i in indices], cells.resolved(node))

        holds = ir.TRUE
        if isinstance(statement, Requirement):
            each = ir.implies(guard, statement.condition)
            is_always = is_certain and flow.is_fixed(statement.guard, *statement.indices)
            is_reached = is_always or statement.code in _OF_ARGUMENTS
            if is_reached and flow.is_fixed(statement.condition):
                own = ir.select(ir.eq(own, NO_FAULT), mistakes.unless(each, statement), own)
                offender = over("min", ir.select(each, ir.INF, ir.real(statement.shown or ir.NAN)))
                shown = ir.select(ir.eq(fault, NO_FAULT), offender, shown)
            elif statement.advisory:
                continue
            else:
                holds = over("and", each)
        else:
            assert isinstance(statement, Observation | Factor)
            term = statement.value if isinstance(statement, Factor) else statement.law.logpdf
            weight = ir.add(weight, over("add", ir.masked(guard, term)))
        of_length = mistakes.faults.of(indices[0].args if indices else ())
        if (own := first([over("min", own), cells.resolved(of_length)])) is not NO_FAULT:
            fault = ir.select(ir.and_(alive, ir.eq(fault, NO_FAULT)), own, fault)
        alive = ir.and_(alive, holds)
    return Weighing(ir.select(alive, weight, ir.MINUS_INF), fault, shown)


def _guard_and_fault(leaf: Leaf, mistakes: Mistakes) -> tuple[Node, Node]:
    """An empty cell is no evidence."""
    statement, guard, faults = leaf.statement, leaf.guard, mistakes.faults
    observation = statement.observation if isinstance(statement, Requirement) else statement
    if isinstance(observation, Observation) and not observation.elements:
        cell = observation.cell
        if cell and source_key(cell) in mistakes.incomplete:
            guard = ir.and_(guard, ir.not_(is_missing(cell)))
    nodes = expressions(statement)[1 + len(statement.loops) :]
    return guard, faults.under(guard, faults.of(nodes))
