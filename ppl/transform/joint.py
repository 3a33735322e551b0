"""The joint log density as a list of terms, from which variables are taken out one by one."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Sequence

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.dependence import Dependence
from ppl.analysis.guarantees import Guarantees
from ppl.analysis.terms import Term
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
from ppl.transform.resolve import Reader, Resolver


def holds(requirement: Requirement) -> Node:
    return ir.implies(requirement.guard, requirement.condition)


def is_moving(requirement: Requirement, dependence: Dependence) -> bool:
    """Whether it takes an unknown to tell if the requirement holds."""
    return not all(map(dependence.is_fixed, [holds(requirement), *requirement.indices]))


def _plain(node: Node) -> Node | None:
    if node.op == "refined":
        return node.args[0]
    return ir.clamp(*node.args) if node.op == "checked" else None


class Joint:
    """It starts with the evidence alone; `add_prior` brings in a variable's own statements.

    `recoveries` draw the variables that were taken out, given those that were left at the time.
    `conditionals` give some of them the probability of a case, which is the last position.
    """

    def __init__(self, model: Model) -> None:
        self.dependence, self.guarantees = Dependence(), Guarantees()
        self._resolve = Resolver(lambda draw: [], kept=lambda variable: bool(variable.draws))
        self._plain = ir.Rewriter(_plain)
        self.recoveries: dict[Variable, Reader] = {}
        self.conditionals: dict[Variable, Reader] = {}
        self._terms: dict[Term, None] = {}
        self._by_variable: dict[Variable, dict[Term, None]] = {}
        for statement in model.statements:
            match statement:
                case Observation(law=law):
                    self._add_statement(statement, law.logpdf)
                case Factor(value=value):
                    self._add_statement(statement, value)
                case Requirement(advisory=False) if is_moving(statement, self.dependence):
                    self.add_wall(statement, statement.indices, holds(statement), intact=True)

    def copy(self) -> "Joint":
        other = copy.copy(self)
        other.recoveries, other._terms = dict(self.recoveries), dict(self._terms)
        other.conditionals = dict(self.conditionals)
        other._by_variable = {v: dict(terms) for v, terms in self._by_variable.items()}
        return other

    def symbolic(self, node: Node) -> Node:
        """With `let` arrays written out, so that only unknowns are read."""
        return self._plain(self._resolve(node))

    def shape(self, variable: Variable) -> list[Node]:
        return [self.symbolic(size) for size in variable.shape]

    @property
    def terms(self) -> list[Term]:
        return list(self._terms)

    def mentioning(self, variables: Iterable[Variable]) -> list[Term]:
        return list({term: None for v in variables for term in self._by_variable.get(v, ())})

    def replace(self, old: Iterable[Term], new: Iterable[Term]) -> None:
        for term in old:
            del self._terms[term]
            for variable in term.variables:
                del self._by_variable[variable][term]
        for term in new:
            if not ir.is_const(term.value, 0):
                self._terms[term] = None
                for variable in term.variables:
                    self._by_variable.setdefault(variable, {})[term] = None

    def _add_statement(self, statement: Statement, value: Node) -> None:
        value = self.guarantees.simplified(self.symbolic(ir.masked(statement.guard, value)))
        indices, inner = self._fixed_loops(statement.indices)
        value = ir.real(ir.sum_over(inner, value))
        self.replace([], [Term(statement.span, indices, value, statement, intact=True)])

    def _fixed_loops(self, indices: Sequence[Node]) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        """The loops of a term, and those that go inside it since an unknown sets their length."""
        loops = tuple(map(self.symbolic, indices))
        depth = next((k for k, index in enumerate(loops) if index.varies), len(loops))
        return loops[:depth], loops[depth:]

    def add_wall(
        self, origin: Statement, indices: Sequence[Node], allowed: Node, *, intact: bool = False
    ) -> None:
        allowed, (loops, inner) = self.symbolic(allowed), self._fixed_loops(indices)
        allowed = self.guarantees.simplified(allowed) if intact else allowed
        value = ir.select(ir.reduce_over("and", inner, allowed), 0.0, ir.MINUS_INF)
        self.replace([], [Term(origin.span, loops, value, origin, intact, wall=True)])

    def add_prior(self, variable: Variable) -> None:
        for draw in variable.draws:
            self._add_statement(draw, draw.law.logpdf)

    def confine(self, variable: Variable, known: tuple[int, int] | None = None) -> None:
        """Adds what a transform to its support would have seen to: the variable stays inside it,
        equals what `let` gives it, and is harmless where it does not exist. Values outside
        `known` are never tried."""
        for definition in variable.definitions:
            x, loops = variable.read(definition.at), [*definition.indices, *definition.elements]
            if isinstance(definition, Assignment):
                tests = [ir.eq(x, definition.value)]
            elif definition.law.support.dimension:
                tests = []
            else:
                low, high = definition.law.support.low, definition.law.support.high
                tests = []
                if low is not ir.MINUS_INF and not (known and ir.le(low, known[0]) is ir.TRUE):
                    tests.append(ir.le(low, x))
                if high is not ir.INF and not (known and ir.le(known[1], high) is ir.TRUE):
                    tests.append(ir.le(x, high))
            self.add_wall(definition, loops, ir.implies(definition.guard, ir.conjunction(tests)))
        for indices, at, idle in self.idle(variable):
            x = variable.read(at)
            if variable.type is ir.REAL:
                density = ir.mul(-0.5, ir.add(ir.square(x), math.log(2 * math.pi)))
            else:
                density = ir.select(ir.eq(x, known[0] if known else 0), 0.0, ir.MINUS_INF)
            self.replace([], [Term(variable.span, indices, ir.masked(idle, density))])

    def keep_within(self, variable: Variable, low: int, high: int) -> None:
        """For a method that does try values outside those that `confine` was told of."""
        at = [ir.fresh_index(size) for size in variable.shape]
        x = variable.read(at)
        self.add_wall(variable.definitions[0], at, ir.and_(ir.le(low, x), ir.le(x, high)))

    def idle(
        self, variable: Variable, among: Callable[[Statement], bool] = lambda statement: True
    ) -> list[definedness.Visit]:
        """The elements that no definition reaches, with the condition for that."""
        written = [definedness.visit_of(d) for d in variable.definitions if among(d)]
        visits = [
            definedness.Visit(
                tuple(map(self.symbolic, v.indices)),
                tuple(map(self.symbolic, v.at)),
                self.symbolic(v.guard),
            )
            for v in definedness.merged(written, self.dependence)
        ]
        shape, found, certain = self.shape(variable), [], []
        for visit in visits:
            fixed, random = split_guard(visit.guard)
            certain.append(visit._replace(guard=fixed))
            if random is not ir.TRUE:
                found.append(visit._replace(guard=ir.and_(fixed, ir.not_(random))))
        if not definedness.reaches_each_once(certain, shape):
            at = tuple(ir.fresh_index(size) for size in shape)
            found.append(
                definedness.Visit(at, at, ir.eq(definedness.counter(certain, shape)(*at), 0))
            )
        return found

    def existence(self, variable: Variable) -> Reader:
        """Whether an element is drawn at all."""
        idle = self.idle(variable, lambda statement: isinstance(statement, Draw))
        count = definedness.counter(idle, self.shape(variable))
        return lambda at: ir.eq(count(*at), 0)

    def shaping(self, variables: Collection[Variable]) -> dict[Variable, list[Draw]]:
        """The continuous draws among these whose support or existence each variable sets."""
        found: dict[Variable, list[Draw]] = {}
        for draw in (d for v in variables if v.type is ir.REAL for d in v.draws):
            for other in self.dependence.unknowns(
                [draw.guard, draw.law.support.low, draw.law.support.high]
            ):
                found.setdefault(other, []).append(draw)
        return found


def split_guard(guard: Node) -> tuple[Node, Node]:
    """The part of a condition that the data fixes, and the rest."""
    tests = ir.conjuncts(guard)
    fixed = ir.conjunction(test for test in tests if not test.varies)
    return fixed, ir.conjunction(test for test in tests if test.varies)
