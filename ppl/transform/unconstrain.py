"""A model's log density as a function of unconstrained coordinates."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.ir import Node
from ppl.ir.model import (
    Assignment,
    Draw,
    Factor,
    Model,
    Observation,
    Requirement,
    Statement,
    Variable,
)
from ppl.transform.centring import Centring, Guess, recentre
from ppl.transform.constrain import Coordinates, assigning, constrain, coordinate_shape
from ppl.transform.resolve import Resolver

NEXT = ".next"


class Block(NamedTuple):
    """The coordinates of one draw statement. Those of an iteration lie at `at`."""

    draw: Draw
    coordinates: Node
    at: tuple[Node, ...]
    centring: Centring | None


class Term(NamedTuple):
    """What one iteration of a statement adds to the log density."""

    statement: Statement
    value: Node


class Unconstrained:
    """The `sampled` unknowns are functions of coordinates; any others are drawn forward."""

    def __init__(self, model: Model, sampled: Collection[Variable], *, recentring: bool) -> None:
        self._dependence = Dependence()
        self._assignments: dict[Draw, list[Assignment]] = {}
        self.resolve = Resolver(self._assignments_for)
        self.blocks: list[Block] = []
        self.terms: list[Term] = []
        self.requirements: list[Requirement] = []
        for statement in model.statements:
            match statement:
                case Draw(variable=variable) if variable in sampled:
                    self._add_block(statement, recentring)
                case Observation(law=law):
                    self.terms.append(Term(statement, ir.masked(statement.guard, law.logpdf)))
                case Factor(value=value):
                    self.terms.append(Term(statement, ir.masked(statement.guard, value)))
                case Requirement(advisory=False) if is_moving(statement, self._dependence):
                    if set(self._dependence.unknowns([holds(statement)])) <= set(sampled):
                        self.requirements.append(statement)

    def _assignments_for(self, draw: Draw) -> Sequence[Assignment]:
        if draw in self._assignments:
            return self._assignments[draw]
        return [assigning(draw, ir.convert(draw.law.sample(), draw.variable.type))]

    def _add_block(self, draw: Draw, recentring: bool) -> None:
        exists, taken = self._dependence.split(draw.guard)
        at, sizes = tuple(draw.indices), [ir.size_of(index) for index in draw.indices]
        if exists is not ir.TRUE or not ir.is_rectangular(draw.indices):
            position, count = ir.numbering(draw.indices, exists)
            at, sizes = (position,), [count]
        own_shape, name = coordinate_shape(draw), f"#{len(self.blocks)}"
        coordinates = ir.input_(name, ir.REAL, [*sizes, *own_shape], "argument")

        u, guess = _reader(coordinates, at), _guess(coordinates, at, "")
        recentred = recentre(draw, u, guess, self._dependence) if recentring else None
        constrained, logpdf, centring = recentred or (constrain(draw, u), draw.law.logpdf, None)
        # Where an unknown rules the statement out, its coordinates get a harmless prior.
        own = [ir.fresh_index(size) for size in own_shape]
        idle = ir.mul(-0.5, ir.sum_over(own, ir.add(ir.square(u(*own)), math.log(2 * math.pi))))
        value = ir.select(taken, ir.add(logpdf, constrained.log_jacobian), idle)
        self._assignments[draw] = constrained.assignments
        self.blocks.append(Block(draw, coordinates, at, centring))
        self.terms.append(Term(draw, ir.masked(exists, value)))

    @property
    def arguments(self) -> tuple[Node, ...]:
        return tuple(self.resolve(block.coordinates) for block in self.blocks)

    def log_density(self) -> ir.Program:
        """Its one output says whether the requirements hold. The result assumes that they do."""
        total = ir.total(ir.sum_over(term.statement.indices, term.value) for term in self.terms)
        allowed = ir.conjunction(
            ir.reduce_over("and", r.indices, holds(r)) for r in self.requirements
        )
        return ir.Program(self.arguments, (self.resolve(allowed),), ir.real(self.resolve(total)))

    def recentring(self) -> ir.Program:
        """From the coordinates and then their gradient, to the three values of each `Centring`."""
        gradients, outputs = [], []
        for draw, coordinates, at, centring in self.blocks:
            gradient = ir.input_(
                f"{coordinates.attr.key}.gradient", ir.REAL, coordinates.shape, "argument"
            )
            gradients.append(self.resolve(gradient))
            if centring is None:
                continue
            moved = centring.coordinate(_guess(coordinates, at, NEXT))
            for value in (centring.free, centring.pull(_reader(gradient, at)), moved):
                idle = _reader(coordinates, at)(*draw.elements) if value is moved else 0.0
                exists, taken = self._dependence.split(draw.guard)
                put = ir.put(
                    ir.masked(exists, ir.select(taken, value, idle)), [*at, *draw.elements]
                )
                update = ir.loop_over([*draw.indices, *draw.elements], put)
                outputs.append(self.resolve(ir.array(ir.REAL, coordinates.shape, update)))
        return ir.Program((*self.arguments, *gradients), tuple(outputs))


def guess_keys(coordinates: Node, which: str) -> list[str]:
    """The names of the settings that hold a block's guess: the current one, or the `NEXT`."""
    return [f"{coordinates.attr.key}.{part}{which}" for part in Guess._fields]


def _guess(coordinates: Node, at: tuple[Node, ...], which: str) -> Guess:
    keys = guess_keys(coordinates, which)
    return Guess(*(_reader(ir.input_(k, ir.REAL, coordinates.shape, "setting"), at) for k in keys))


def _reader(source: Node, at: tuple[Node, ...]) -> Coordinates:
    return lambda *element: ir.get(source, *at, *element)


def holds(requirement: Requirement) -> Node:
    return ir.implies(requirement.guard, requirement.condition)


def is_moving(requirement: Requirement, dependence: Dependence) -> bool:
    """Whether it takes an unknown to tell if the requirement holds."""
    return not all(map(dependence.is_fixed, [holds(requirement), *requirement.indices]))
