"""A model's discrete part as an influence diagram: numbered nodes, and tables over them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.analysis.terms import Obstacle, Piece, Term, whole
from ppl.binding.failures import Test, requirement_test
from ppl.binding.problem import Problem
from ppl.binding.validation import fault_tests
from ppl.decisions.elimination import Elimination, Table
from ppl.decisions.stages import MAX_TABLE, Stage, grouped
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import Requirement, Utility, Variable, expressions
from ppl.planning.discrete import finite_values
from ppl.planning.grounding import Ground
from ppl.sampling.target import Floats
from ppl.transform.joint import Joint, is_moving
from ppl.transform.sum_out import narrow_pieces

_MAX_NODES, _MAX_ENTRIES = 20_000, 5e7


def affected(problem: Problem, stages: Sequence[Stage]) -> set[Variable]:
    """The decisions, and all variables that depend on one."""
    children: dict[Variable, list[Variable]] = {}
    read = variables_read(node for s in problem.model.statements for node in expressions(s))
    for variable in reachable([*read, *problem.model.unknowns], parents):
        for parent in problem.parents(variable):
            children.setdefault(parent, []).append(variable)
    return set(reachable((s.draw.variable for s in stages), lambda v: children.get(v, ())))


def future_requirements(problem: Problem, stages: Sequence[Stage]) -> list[Requirement]:
    """Those that a choice could break. They are no evidence: the future cannot be ruled out."""
    later = affected(problem, stages)
    return [
        s
        for s in problem.model.statements
        if isinstance(s, Requirement) and not s.advisory and is_moving(s, problem.dependence)
        if not later.isdisjoint(variables_read(expressions(s))) and s.order > stages[0].draw.order
    ]


class Diagram:
    """Raises Obstacle unless all that bears on the decisions is finite, and small enough.

    `places` gives each fact its node, and its value in each of that node's cases.
    """

    def __init__(self, problem: Problem, stages: Sequence[Stage]) -> None:
        self._problem, self._stages = problem, stages
        self._joint = joint = Joint(problem.model)
        stated = [s for s in problem.model.statements if isinstance(s, Utility)]
        facts = [fact for stage in stages for fact in (*stage.learnt, stage.outcome)]
        wanted = [*(node for s in stated for node in expressions(s)), *(f.node for f in facts)]
        self._variables = variables = self._bearing_on(variables_read(wanted))
        finite = finite_values(problem, joint, variables)
        for variable in variables:
            if variable not in finite:
                why = "is continuous" if variable.type is ir.REAL else "has too many values"
                raise Obstacle(f"`{variable.name}` {why}")
            joint.add_prior(variable)
            joint.confine(variable, finite[variable].ends)
        self._ground = Ground(problem, joint, finite)
        self.sizes: list[int] = self._ground.cardinalities.tolist()
        if len(self.sizes) > _MAX_NODES:
            raise Obstacle(f"over {_MAX_NODES:,} discrete elements bear on the utility")
        own = [stage.draw for stage in stages]
        terms = [term for term in joint.mentioning(variables) if term.origin not in own]
        worths = [self._term(s, ir.masked(s.guard, s.value)) for s in stated]
        pieces = [list(narrow_pieces(t, self._ground.mentions)) for t in (*terms, *worths)]
        pieces += [[whole(joint.symbolic(fact.node))] for fact in facts]
        found = self._tables(pieces)
        self._by_term = {
            t: list(map(_possible, tables)) for t, tables in zip(terms, found, strict=False)
        }
        self.chances = [table for tables in self._by_term.values() for table in tables]
        self.utilities = [
            t for tables in found[len(terms) : len(terms) + len(worths)] for t in tables
        ]
        self.places = {
            fact: self._place(table)
            for fact, (table,) in zip(facts, found[len(terms) + len(worths) :], strict=True)
        }

    def _bearing_on(self, start: Iterable[Variable]) -> list[Variable]:
        """Their ancestors, and those of any evidence that shares one with them."""
        found = dict.fromkeys(reachable(start, self._problem.parents))
        evidence = [set(reachable(t.variables, self._problem.parents)) for t in self._joint.terms]
        while joined := [
            group for group in evidence if not group.isdisjoint(found) and group - found.keys()
        ]:
            found |= dict.fromkeys(set().union(*joined))
        return [variable for variable in self._problem.model.unknowns if variable in found]

    def _term(self, statement: Utility, value: Node) -> Term:
        indices = tuple(map(self._joint.symbolic, statement.indices))
        depth = next((k for k, index in enumerate(indices) if index.varies), len(indices))
        total = ir.sum_over(indices[depth:], self._joint.symbolic(value))
        return Term(statement.span, indices[:depth], total)

    def _tables(self, groups: Sequence[Sequence[Piece]]) -> list[list[Table]]:
        """Iterations that read the same nodes are added up."""
        factors = [[self._ground.factor(piece, MAX_TABLE) for piece in group] for group in groups]
        every = [factor for group in factors for factor in group]
        if sum(self._problem.sizes.elements(f.table.shape) for f in every) > _MAX_ENTRIES:
            raise Obstacle("the tables of an exact sum would be too large")
        wanted = [node for f in every for node in (f.keep, f.table, *f.variables)]
        arrays = dict(zip(wanted, self._problem.evaluate(wanted), strict=True))
        found: list[list[Table]] = []
        for group in factors:
            found.append([])
            for factor in group:
                if not (keep := arrays[factor.keep].ravel() != 0).any():
                    continue
                columns = [arrays[node].ravel()[keep] for node in factor.variables]
                scopes = np.reshape(columns, (len(columns), keep.sum())).T
                firsts, kinds = grouped(scopes)
                entries = arrays[factor.table].reshape(-1, factor.cases)
                if factor.shared:
                    sums = np.bincount(kinds)[:, None] * entries
                else:
                    sums = np.zeros((len(firsts), factor.cases))
                    np.add.at(sums, kinds, entries[keep])
                found[-1] += map(self._table, scopes[firsts].astype(int).tolist(), sums)
        return found

    def _table(self, scope: list[int], entries: Floats) -> Table:
        """Where a node is read twice, only the diagonal counts."""
        distinct = list(dict.fromkeys(scope))
        values = entries.reshape([self.sizes[node] for node in scope])
        if len(distinct) < len(scope):
            cases = np.indices([self.sizes[node] for node in distinct], sparse=True)
            values = values[*(cases[distinct.index(node)] for node in scope)]
        return Table(tuple(distinct), values)

    def _place(self, table: Table) -> tuple[int, Floats]:
        """A fact that tells less than one whole node gets a node of its own."""
        values = np.unique(table.values)
        if len(table.scope) == 1 and len(values) == table.values.size:
            return table.scope[0], table.values
        if table.values.size * len(values) > MAX_TABLE:
            raise Obstacle("what a decision is given has too many values to list")
        self.sizes.append(len(values))
        logs = np.where(table.values[..., None] == values, 0.0, -np.inf)
        self.chances.append(Table((*table.scope, len(self.sizes) - 1), logs))
        return len(self.sizes) - 1, values

    def refuse_broken_futures(self) -> None:
        """Whatever is chosen, what follows must have a total probability of one."""
        problem, later = self._problem, affected(self._problem, self._stages)
        tests = [requirement_test(problem, r) for r in future_requirements(problem, self._stages)]
        tests += fault_tests(problem, {}, of_draws=True)
        tests = [test for test in tests if self._concerns(test, later)]
        found = self._tables(
            [[self._piece(t, ir.select(t.failing, ir.MINUS_INF, 0.0))] for t in tests]
        )
        suspects = [
            (t, own)
            for t, own in zip(tests, found, strict=True)
            if any(x.values.any() for x in own)
        ]
        if not suspects:
            return
        first = self._stages[0].draw.order
        past = {
            term: tables
            for term, tables in self._by_term.items()
            if later.isdisjoint(term.variables) or (term.origin and term.origin.order < first)
        }
        evenly = [
            Table((self.places[s.outcome][0],), np.full(s.actions, -np.log(s.actions)))
            for s in self._stages
        ]
        whole_mass = self._log_mass([table for tables in past.values() for table in tables])

        def is_lost(walls: list[Table]) -> bool:
            return self._log_mass([*self.chances, *evenly, *walls]) < whole_mass - 1e-9

        if is_lost([table for _, own in suspects for table in own]):
            raise PplError(self._explained(next((t for t, own in suspects if is_lost(own)))))

    def _concerns(self, test: Test, later: set[Variable]) -> bool:
        read = self._problem.dependence.unknowns([test.failing])
        is_fixed = all(self._problem.dependence.is_fixed(loop.index) for loop in test.loops)
        return is_fixed and not later.isdisjoint(read) and set(read) <= set(self._variables)

    def _piece(self, test: Test, value: Node) -> Piece:
        symbolic = self._joint.symbolic
        return whole(symbolic(value), [symbolic(loop.index) for loop in test.loops])

    def _log_mass(self, chances: list[Table]) -> float:
        return float(Elimination(self.sizes, chances, ()).rest(())[0])

    def _explained(self, test: Test) -> Diagnostic:
        indices = [loop.index for loop in test.loops]
        shown = ir.select(test.failing, ir.real(test.shown[0]), ir.MINUS_INF)
        ((table,),) = self._tables(
            [[whole(self._joint.symbolic(ir.reduce_over("max", indices, shown)))]]
        )
        return under_some_choice(
            replace(test.explain(table.values.max(), *[0] * (len(test.shown) - 1)), place=None)
        )


def _possible(table: Table) -> Table:
    """Beyond a wall, the other terms need not be numbers."""
    return Table(table.scope, np.where(table.values < np.inf, table.values, -np.inf))


def under_some_choice(found: Diagnostic) -> Diagnostic:
    return replace(found, message=f"under some choice, {found.message}")
