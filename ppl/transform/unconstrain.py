"""A joint log density as a function of unconstrained coordinates."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ppl import ir
from ppl.analysis.terms import Term
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Variable
from ppl.transform.centring import Centring, Guess, recentre
from ppl.transform.constrain import Coordinates, assigning, constrain, coordinate_shape
from ppl.transform.joint import Joint
from ppl.transform.resolve import Resolver

NEXT = ".next"


class Block(NamedTuple):
    """The coordinates of one draw statement. Those of an iteration lie at `at`."""

    draw: Draw
    coordinates: Node
    at: tuple[Node, ...]
    centring: Centring | None


def drawn_forward(draw: Draw) -> list[Assignment]:
    return [assigning(draw, ir.convert(draw.law.sample(), draw.variable.type))]


class Unconstrained:
    """The `sampled` unknowns are functions of coordinates, and reads of the `held` ones stay as
    they are. Any other is recovered, if it was taken out of `joint`, or else drawn forward."""

    def __init__(
        self,
        joint: Joint,
        sampled: Sequence[Variable],
        held: Collection[Variable] = (),
        *,
        recentring: bool,
    ) -> None:
        self._dependence, self._held = joint.dependence, set(held)
        self._assignments: dict[Draw, list[Assignment]] = {}
        self.resolve = Resolver(self.assignments_for, joint.recoveries, self._held.__contains__)
        self.blocks: list[Block] = []
        draws = sorted(
            (draw for variable in sampled for draw in variable.draws), key=lambda d: d.order
        )
        own = {term.origin: term for term in joint.terms if term.intact and term.origin in draws}
        self.terms = [term for term in joint.terms if own.get(term.origin) is not term]
        for draw in draws:
            # Unless its term is intact, the draw's density has gone into a sum or an integral.
            flat = replace(draw.law, logpdf=ir.const(0.0))
            self._add_block(draw, draw if draw in own else replace(draw, law=flat), recentring)

    def assignments_for(self, draw: Draw) -> list[Assignment]:
        return self._assignments.get(draw) or drawn_forward(draw)

    def _add_block(self, original: Draw, draw: Draw, recentring: bool) -> None:
        exists, taken = self._dependence.split(draw.guard)
        at, sizes = tuple(draw.indices), [ir.size_of(index) for index in draw.indices]
        if exists is not ir.TRUE or not ir.is_rectangular(draw.indices):
            position, count = ir.numbering(draw.indices, exists)
            at, sizes = (position,), [count]
        own_shape, name = coordinate_shape(draw), f"#{len(self.blocks)}"
        coordinates = ir.input_(name, ir.REAL, [*sizes, *own_shape], "argument")
        u, guess = _reader(coordinates, at), _guess(coordinates, at, "")
        # A sweep must leave the sampled unknowns as they are, so they cannot be centred on its own.
        if self._held and not self._held.isdisjoint(self._dependence.unknowns([draw.law.logpdf])):
            recentring = False
        recentred = recentre(draw, u, guess, self._dependence) if recentring else None
        constrained, logpdf, centring = recentred or (constrain(draw, u), draw.law.logpdf, None)
        # Where an unknown rules the statement out, its coordinates get a harmless prior.
        own = [ir.fresh_index(size) for size in own_shape]
        idle = ir.mul(-0.5, ir.sum_over(own, ir.add(ir.square(u(*own)), math.log(2 * math.pi))))
        value = ir.masked(exists, ir.select(taken, ir.add(logpdf, constrained.log_jacobian), idle))
        self._assignments[original] = constrained.assignments
        self.blocks.append(Block(draw, coordinates, at, centring))
        self.terms.append(Term(draw.span, tuple(draw.indices), value, original, intact=True))

    @property
    def arguments(self) -> tuple[Node, ...]:
        return tuple(self.resolve(block.coordinates) for block in self.blocks)

    def log_density(self) -> ir.Program:
        """Its one output says whether the point is within all walls. The result assumes so."""
        total = ir.total(ir.sum_over(t.indices, t.value) for t in self.terms if not t.wall)
        allowed = ir.conjunction(
            ir.reduce_over("and", t.indices, t.allowed) for t in self.terms if t.wall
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
