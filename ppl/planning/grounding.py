"""From terms over arrays of discrete variables to the tables of a ground factor graph."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.terms import Mentions, Obstacle, Piece
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.solvers import factor_graph
from ppl.transform.joint import Joint, split_guard
from ppl.transform.sum_out import Values, is_visible

MAX_NODES = 500_000


class Cases(NamedTuple):
    """The exact distribution of a reported value. Each array is (element, case)."""

    values: Floats
    probabilities: Floats


class Factor(NamedTuple):
    """Arrays over its instances. One that is `shared` has the same table in all of them."""

    keep: Node
    variables: list[Node]
    table: Node
    cases: int
    shared: bool


class Ground:
    """Numbers the elements of some variables, and turns pieces into factors over them."""

    def __init__(self, problem: Problem, joint: Joint, finite: Mapping[Variable, Values]) -> None:
        self._finite, self.mentions = finite, Mentions(finite)
        self._shapes = {variable: joint.shape(variable) for variable in finite}
        counts = problem.whole_numbers([ir.element_count(s) for s in self._shapes.values()])
        if sum(counts) > MAX_NODES:
            raise Obstacle(f"there are over {MAX_NODES:,} discrete elements")
        self._counts = dict(zip(finite, counts, strict=True))
        starts = np.cumsum([0, *counts]).tolist()
        self._starts = {
            v: problem.provide_number(s) if s and self._shapes[v] else ir.const(s)
            for v, s in zip(finite, starts, strict=False)
        }
        self.cardinalities = np.repeat([values.size for values in finite.values()], counts)

    def node(self, variable: Variable, at: Sequence[Node]) -> Node:
        return ir.add(self._starts[variable], ir.flat_position(at, self._shapes[variable]))

    def factor(self, piece: Piece, largest: int) -> Factor:
        keep, mask = split_guard(piece.mask)
        value = ir.real(piece._replace(mask=mask).value)
        reads = self.mentions.reads(value)
        # Where the data does not say which element is read, the table is over all of them.
        hidden = dict.fromkeys(read.attr for read in reads if not is_visible(read, piece.indices))
        scope = [
            (read.attr, self.node(read.attr, read.args))
            for read in reads
            if read.attr not in hidden
        ]
        if sum(self._counts[v] * math.log2(self._finite[v].size) for v in hidden) > math.log2(
            largest
        ):
            raise Obstacle("one term reads too many of its elements")
        scope += [(v, ir.add(self._starts[v], k)) for v in hidden for k in range(self._counts[v])]
        cases = [ir.fresh_index(self._finite[variable].size) for variable, _ in scope]
        if (case_count := math.prod(self._finite[v].size for v, _ in scope)) > largest:
            raise Obstacle("one term reads too many discrete values")
        chosen = {
            node: self._finite[v].at(k, v.type) for (v, node), k in zip(scope, cases, strict=True)
        }

        def rule(read: Node) -> Node | None:
            if read.op != "read" or read.attr not in self._finite:
                return None
            wanted = self.node(read.attr, read.args)
            if wanted in chosen:
                return chosen[wanted]
            result = ir.zero(read.type)
            for variable, node in scope:
                if variable is read.attr:
                    result = ir.select(ir.eq(wanted, node), chosen[node], result)
            return result

        entry = ir.Rewriter(rule)(value)
        instance, count = ir.numbering(piece.indices)

        def by_instance(element: Node, *more: Node) -> Node:
            if ir.is_rectangular(piece.indices):
                return ir.tabulate([*piece.indices, *more], element)
            update = ir.loop_over([*piece.indices, *more], ir.put(element, [instance, *more]))
            return ir.array(element.type, [count, *map(ir.size_of, more)], update)

        shared = entry.free.isdisjoint(piece.indices)
        table = ir.tabulate(cases, entry) if shared else by_instance(entry, *cases)
        return Factor(
            by_instance(keep), [by_instance(node) for _, node in scope], table, case_count, shared
        )


class Layout:
    """Where each table lies in the solver's one vector of values."""

    def __init__(
        self, problem: Problem, factors: list[Factor], queries: list[Factor], *, with_tables: bool
    ) -> None:
        every = [*factors, *queries]
        wanted = [node for factor in every for node in (factor.keep, *factor.variables)]
        wanted = list(dict.fromkeys([*wanted, *(factor.table for factor in every if with_tables)]))
        self._arrays = dict(zip(wanted, problem.evaluate(wanted), strict=True))
        self._starts: dict[Node, int] = {}
        self._queries: list[tuple[Factor, int, int]] = []
        self.size = 0
        self.groups: list[factor_graph.Factors] = []
        for place, factor in enumerate(every):
            keep = self._arrays[factor.keep].ravel().astype(bool)
            own_tables = place >= len(factors) or not factor.shared
            start = (
                self.size
                if place >= len(factors)
                else self._starts.setdefault(factor.table, self.size)
            )
            if start == self.size:
                self.size += factor.cases * (len(keep) if own_tables else 1)
            if place >= len(factors):
                self._queries.append((factor, start, len(keep)))
            offsets = start + np.arange(len(keep)) * factor.cases * own_tables
            nodes = np.stack([self._arrays[node].ravel() for node in factor.variables], axis=-1)
            self.groups.append(factor_graph.Factors(nodes[keep].astype(np.int64), offsets[keep]))

    def values(self, has_walls: bool) -> Floats:
        values = np.zeros(self.size)
        for table, start in self._starts.items():
            entries = self._arrays[table].ravel()
            values[start : start + len(entries)] = entries
        # Beyond a wall, the other terms need not be numbers.
        return np.where(values < np.inf, values, -np.inf) if has_walls else values

    def values_node(self, problem: Problem) -> Node:
        size, updates = problem.provide_number(self.size), []
        for table, start in self._starts.items():
            at = [ir.fresh_index(length) for length in table.shape]
            place = ir.add(problem.provide_number(start), ir.flat_position(at, table.shape))
            updates.append(ir.loop_over(at, ir.put(ir.get(table, *at), [place])))
        return ir.array(ir.REAL, [size], ir.together(updates))

    def answers(self, marginals: Floats) -> list[Cases]:
        found = []
        for factor, start, count in self._queries:
            probabilities = marginals[start : start + count * factor.cases].reshape(
                count, factor.cases
            )
            values = self._arrays[factor.table].reshape(-1, factor.cases)
            found.append(Cases(np.broadcast_to(values, probabilities.shape), probabilities))
        return found
