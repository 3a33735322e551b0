"""A joint log density as a function of unconstrained coordinates."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ppl import ir
from ppl.analysis.conjugacy import conjugacy
from ppl.analysis.ridges import Ridge, find_ridge
from ppl.analysis.terms import Obstacle, Term
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Variable
from ppl.transform.centring import Centring, Guess, Recentred, recentre, scalar_form
from ppl.transform.constrain import (
    Constrained,
    Coordinates,
    assigning,
    constrain,
    coordinate_shape,
    is_unbounded,
)
from ppl.transform.joint import Joint
from ppl.transform.resolve import Resolver

NEXT = ".next"
_FOLDED_SHAPES = 0.2, 0.5


class Block(NamedTuple):
    """The coordinates of one draw statement. Those of an iteration lie at `at`."""

    draw: Draw
    coordinates: Node
    at: tuple[Node, ...]
    centring: Centring | None
    is_folded: bool = False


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
        jacobians: bool = True,
        folding: bool = True,
        pooling: bool = True,
    ) -> None:
        self._jacobians, self._folding = jacobians, folding
        self._dependence, self._held = joint.dependence, set(held)
        self._assignments: dict[Draw, list[Assignment]] = {}
        self.resolve = Resolver(self.assignments_for, joint.recoveries, self._held.__contains__)
        self.blocks: list[Block] = []
        draws = sorted(
            (draw for variable in sampled for draw in variable.draws), key=lambda d: d.order
        )
        own: dict[object, Term] = {
            term.origin: term for term in joint.terms if term.intact and term.origin in draws
        }
        self.terms = [term for term in joint.terms if own.get(term.origin) is not term]
        # Unless its term is intact, a draw's density has gone into a sum or an integral.
        free = [draw for draw in draws if recentring and draw in own and self._ignores_state(draw)]
        self._ridges = _ridges(joint, free if pooling else [])
        self._priors = {draw: own[draw] for draw in free}
        # For each intercept: the means of its effects, under the present guesses and the next.
        self._means: dict[Variable, list[tuple[Node, Node]]] = {}
        for draw in draws:
            flat = replace(draw.law, logpdf=ir.const(0.0))
            self._add_block(draw, draw if draw in own else replace(draw, law=flat))
        # An intercept's coordinate is for the level that the data sees: itself plus those means.
        self._lifts: dict[Variable | None, Node] = {}
        for intercept, means in self._means.items():
            self._pool(intercept, *map(ir.total, zip(*means, strict=True)))

    @property
    def levels(self) -> Collection[Variable]:
        """The intercepts whose coordinates take in the means of group effects."""
        return self._means.keys()

    def _pool(self, intercept: Variable, mean: Node, next_mean: Node) -> None:
        (assignment,) = self._assignments[intercept.draws[0]]
        place = next(k for k, block in enumerate(self.blocks) if block.draw.variable is intercept)
        u = ir.get(self.blocks[place].coordinates)
        slope = ir.sub(*(ir.replace(assignment.value, {u: ir.const(end)}) for end in (1.0, 0.0)))
        self._lifts[intercept] = lift = ir.sub(next_mean, mean)
        follows = Centring(u, lambda g: g(), lambda *_: ir.add(u, ir.div(lift, slope)))
        self.blocks[place] = self.blocks[place]._replace(centring=follows)
        assignment.value = ir.sub(assignment.value, mean)

    def _ignores_state(self, draw: Draw) -> bool:
        """A sweep must leave the sampled unknowns as they are, so none is centred on its state."""
        return not self._held or self._held.isdisjoint(self._dependence.unknowns([draw.law.logpdf]))

    def _level(self, draw: Draw) -> Node | None:
        if not (ridge := self._ridges.get(draw)):
            return None
        form = scalar_form(draw)
        assert form
        if not (ridge.intercept and ridge.is_location):
            return form.location
        (assignment,) = self._assignments[ridge.intercept.draws[0]]
        return ir.replace(form.location, {ridge.intercept.read(()): assignment.value})

    def assignments_for(self, draw: Draw) -> list[Assignment]:
        return self._assignments.get(draw) or drawn_forward(draw)

    def _add_block(self, original: Draw, draw: Draw) -> None:
        exists, taken = self._dependence.split(draw.guard)
        at, sizes = tuple(draw.indices), [ir.size_of(index) for index in draw.indices]
        if exists is not ir.TRUE or not ir.is_rectangular(draw.indices):
            position, count = ir.numbering(draw.indices, self.resolve(exists))
            at, sizes = (position,), [count]
        own_shape, name = coordinate_shape(draw), f"#{len(self.blocks)}"
        coordinates = ir.input_(name, ir.REAL, [*sizes, *own_shape], "argument")
        u, guess = _reader(coordinates, at), _guess(coordinates, at, "")
        recentred = folded = None
        if prior := self._priors.get(original):
            folded = _folded(draw, prior, u) if self._folding else None
            recentred = folded or recentre(draw, u, guess, self._dependence, self._level(draw))
        constrained, logpdf, centring, mean = recentred or Recentred(
            constrain(draw, u), draw.law.logpdf, None
        )
        if mean and (ridge := self._ridges[draw]).intercept:
            now, then = (
                ir.mul(ridge.sign, mean(g)) for g in (guess, _guess(coordinates, at, NEXT))
            )
            self._means.setdefault(ridge.intercept, []).append((now, then))
        # Where an unknown rules the statement out, its coordinates get a harmless prior.
        own = [ir.fresh_index(size) for size in own_shape]
        idle = ir.mul(-0.5, ir.sum_over(own, ir.add(ir.square(u(*own)), math.log(2 * math.pi))))
        if self._jacobians:
            logpdf = ir.add(logpdf, constrained.log_jacobian)
        value = ir.masked(exists, ir.select(taken, logpdf, idle))
        self._assignments[original] = constrained.assignments
        self.blocks.append(Block(draw, coordinates, at, centring, folded is not None))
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
        for draw, coordinates, at, centring, _ in self.blocks:
            gradient = ir.input_(
                f"{coordinates.attr.key}.gradient", ir.REAL, coordinates.shape, "argument"
            )
            gradients.append(self.resolve(gradient))
            if centring is None:
                continue
            ridge = self._ridges.get(draw)
            lift = self._lifts[ridge.intercept] if ridge and ridge.is_location else ir.const(0.0)
            moved = centring.coordinate(_guess(coordinates, at, NEXT), lift)
            for value in (centring.free, centring.pull(_reader(gradient, at)), moved):
                idle = _reader(coordinates, at)(*draw.elements) if value is moved else 0.0
                exists, taken = self._dependence.split(draw.guard)
                put = ir.put(
                    ir.masked(exists, ir.select(taken, value, idle)), [*at, *draw.elements]
                )
                update = ir.loop_over([*draw.indices, *draw.elements], put)
                outputs.append(self.resolve(ir.array(ir.REAL, coordinates.shape, update)))
        return ir.Program((*self.arguments, *gradients), tuple(outputs))


def _ridges(joint: Joint, draws: list[Draw]) -> dict[Draw, Ridge]:
    is_fixed = joint.dependence.is_fixed
    plain = [
        draw
        for draw in draws
        if len(draw.variable.definitions) == 1
        and draw.guard is ir.TRUE
        and not draw.elements
        and is_unbounded(draw.law.support)
    ]
    forms = {draw: form for draw in plain if draw.loops and (form := scalar_form(draw))}
    effects = [
        draw
        for draw, (location, scale, _) in forms.items()
        if ir.is_rectangular(draw.indices)
        and not scale.free
        and not is_fixed(scale)
        and draw.variable not in joint.dependence.unknowns([location])
    ]
    intercepts = [
        d.variable
        for d in plain
        if not d.at
        and not d.loops
        and joint.dependence.unknowns([d.law.logpdf]) in ([], [d.variable])
    ]
    locations = {draw.variable: forms[draw].location for draw in forms}
    found = {}
    for draw in effects:
        if ridge := find_ridge(draw.variable, locations, intercepts, joint.terms):
            found[draw] = ridge
    return found


def _folded(draw: Draw, prior: Term, u: Coordinates) -> Recentred | None:
    """A prior like x^(a - 1) with a small a has a long tail on the log scale, and then a cliff.
    With x = |u|^(1 / a) near 0 it is flat there instead. Both signs of u stand for the same x."""
    if draw.elements or len(draw.variable.definitions) > 1:
        return None
    try:
        exponents = [
            share.value for share in conjugacy(draw.variable, [prior]).shares.get("log", [])
        ]
    except Obstacle:
        return None
    exponent = ir.total(exponents)
    if exponent.op != "const" or not _FOLDED_SHAPES[0] <= exponent.attr + 1 <= _FOLDED_SHAPES[1]:
        return None
    power, log_size = 1 / (exponent.attr + 1), ir.log(ir.abs_(u()))
    assignments, log_jacobian = constrain(draw, lambda: ir.mul(power, log_size))
    log_jacobian = ir.add(log_jacobian, ir.sub(math.log(power / 2), log_size))
    return Recentred(Constrained(assignments, log_jacobian), draw.law.logpdf, None)


def guess_keys(coordinates: Node, which: str) -> list[str]:
    """The names of the settings that hold a block's guess: the current one, or the `NEXT`."""
    return [f"{coordinates.attr.key}.{part}{which}" for part in Guess._fields]


def _guess(coordinates: Node, at: tuple[Node, ...], which: str) -> Guess:
    keys = guess_keys(coordinates, which)
    return Guess(*(_reader(ir.input_(k, ir.REAL, coordinates.shape, "setting"), at) for k in keys))


def _reader(source: Node, at: tuple[Node, ...]) -> Coordinates:
    return lambda *element: ir.get(source, *at, *element)
