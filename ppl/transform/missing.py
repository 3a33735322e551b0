"""Empty cells on the left of `~`: left out of the likelihood, or made into unknowns."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import (
    Axis,
    Draw,
    Law,
    Loop,
    Model,
    Observation,
    Report,
    Requirement,
    Statement,
    Variable,
    cell_source,
    mapped,
    source_key,
)
from ppl.ir.schema import Dimension, missing_key
from ppl.transform.copying import Copier


def is_missing(cell: Node) -> Node:
    source, at = cell_source(cell)
    return ir.get(ir.input_(missing_key(source.attr.key), ir.BOOL, source.shape), *at)


def with_missing(
    model: Model,
    incomplete: Collection[str],
    imputed: dict[str, tuple[Dimension | None, ...]],
    unordered: Collection[str] = (),
) -> Model:
    """`incomplete` inputs have empty cells. Those of the `imputed` ones, given with the dimensions
    of their axes, become unknowns; the others' observations are integrated out.

    An `unordered` cell's distribution reads later cells, so it cannot be drawn from it."""
    unknowns: dict[str, Variable] = {}
    observations = [s for s in model.statements if isinstance(s, Observation) and s.cell]
    affected = {s: s.cell for s in observations if s.cell and source_key(s.cell) in incomplete}
    reports = []
    for seen, cell in affected.items():
        key = source_key(cell)
        if key in imputed and key not in unknowns:
            source, _ = cell_source(cell)
            axes = tuple(map(Axis, source.shape, imputed[key]))
            support = seen.law.support
            type = support.type if source.type is ir.REAL else source.type
            variable = unknowns[key] = Variable(key, seen.span, type, axes, support.dimension)
            at = tuple(ir.fresh_index(size) for size in source.shape)
            present = is_missing(ir.get(source, *at))
            reports.append(
                Report(key, variable.span, axes, at, variable.read(at), support.dimension, present)
            )

    def rule(node: Node) -> Node | None:
        source, at = cell_source(node)
        if source.op == "input" and source.attr.key in unknowns and not node.shape:
            return ir.select(is_missing(node), unknowns[source.attr.key].read(at), node)
        return None

    copier = Copier(model, rule)
    filled = copier.expression
    statements: list[Statement] = []
    for statement in model.statements:
        observation = statement.observation if isinstance(statement, Requirement) else statement
        new = copier.statement(statement)
        if isinstance(observation, Observation) and observation in affected:
            cell = affected[observation]
            unknown = unknowns.get(source_key(cell))
            stays_observed = bool(observation.elements) or source_key(cell) in unordered
            if unknown and statement is observation:
                assert isinstance(new, Observation)
                statements.append(_draw(new, cell, unknown, filled(cell), stays_observed))
            if not stays_observed:
                new.guard = ir.and_(new.guard, ir.not_(is_missing(cell)))
                new = mapped(new, partial(ir.replace, replacements={filled(cell): cell}))
        statements.append(new)
    return copier.model(statements, reports)


def _draw(
    observation: Observation, cell: Node, unknown: Variable, filled: Node, flat: bool
) -> Draw:
    """A `flat` one, such as a part of a vector, gets its density from the observation."""
    at, law = cell_source(cell)[1], observation.law
    loops = [Loop(index, index, Axis(ir.size_of(index))) for index in observation.elements]
    if flat:
        law = Law(law.name, law.support._replace(axes=()), ir.const(0.0), law.sample, improper=True)
    else:
        own = ir.convert(unknown.read(at), cell.type)
        law = replace(law, logpdf=ir.replace(law.logpdf, {filled: own}))
    guard = ir.and_(observation.guard, is_missing(cell))
    return Draw(
        observation.span,
        (*observation.loops, *loops),
        guard,
        unknown,
        at,
        (),
        law,
        order=observation.order,
    )
