"""Ordering the work of one scope, so that loops over the same index are fused."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.backend.instructions import LIBRARY_CALLS
from ppl.ir import Node

Condition = tuple[Node, bool]


class Write(NamedTuple):
    """An update of `target`: an array, or the state of a recurrence."""

    update: Node
    target: Node


class Fused(NamedTuple):
    """Everything that one pass over an index does."""

    variable: Node
    reductions: list[Node]
    writes: list[Write]


class Body:
    """The values that a scope owns and must compute, and the writes that it must make."""

    def __init__(
        self, roots: Sequence[Node], writes: Sequence[Write], owns: Callable[[Node], bool]
    ) -> None:
        self._writes = [Write(part, w.target) for w in writes for part in ir.parts(w.update)]
        roots = [*roots, *(value for w in self._writes for value in ir.operands(w.update))]
        # Where alone a costly call's value is used.
        self.conditions: dict[Node, list[Condition]] = {}
        self.values = self._reached(roots, owns)
        if any(node.op in LIBRARY_CALLS for node in self.values):
            self.conditions = _conditions_of_use(roots, self.values)
            self.values = self._reached(roots, owns)

    def needs(self, step: Node | Write | Fused) -> Sequence[Node]:
        if isinstance(step, Write):
            return ir.operands(step.update)
        if isinstance(step, Fused):
            loops = [*step.reductions, *(write.update for write in step.writes)]
            return [value for loop in loops for value in ir.operands(loop)]
        return step.shape if step.op == "array" else self._needs(step)

    def _needs(self, node: Node) -> Sequence[Node]:
        tests = self.conditions.get(node)
        return [*ir.operands(node), *(test for test, _ in tests)] if tests else ir.operands(node)

    def _reached(self, roots: Sequence[Node], owns: Callable[[Node], bool]) -> list[Node]:
        order = ir.postorder(roots, lambda node: self._needs(node) if owns(node) else ())
        return [node for node in order if owns(node) and node.op != "index"]

    @property
    def is_straight(self) -> bool:
        """Whether it has no loops or arrays of its own, so that it can run on vector lanes."""
        loops = (node.shape or node.op in ("reduce", "recurrence") for node in self.values)
        return not any(loops) and all(write.update.op == "put" for write in self._writes)

    def steps(self) -> Iterator[Node | Write | Fused]:
        """An array's own step only makes room for it. Its writes come later."""
        jobs = self._jobs()
        for job in reversed(jobs):
            job.height += job.index is not None
            for need in job.needs:
                need.height = max(need.height, job.height)
                need.users.append(job)
        simple = [job.number for job in jobs if not job.waiting and job.index is None]
        loops = [job for job in jobs if not job.waiting and job.index is not None]
        while simple or loops:
            if simple:
                done = [jobs[heapq.heappop(simple)]]
                if done[0].work is not None:
                    yield done[0].work
            else:
                # The loop with the longest chain of loops behind it goes first, so others can wait
                # for the rest of their kind.
                index = max(loops, key=lambda job: job.height).index
                assert index
                done = sorted((job for job in loops if job.index is index), key=lambda j: j.number)
                loops = [job for job in loops if job.index is not index]
                reductions = [job.work for job in done if isinstance(job.work, Node)]
                yield Fused(index, reductions, [j.work for j in done if isinstance(j.work, Write)])
            for user in (user for job in done for user in job.users):
                user.waiting -= 1
                if not user.waiting and user.index is None:
                    heapq.heappush(simple, user.number)
                elif not user.waiting:
                    loops.append(user)

    def _jobs(self) -> list[_Job]:
        jobs: list[_Job] = []
        giving: dict[Node, _Job] = {}

        def add(
            work: Node | Write | None, values: Sequence[Node], after: Sequence[_Job] = ()
        ) -> _Job:
            needs = [*after, *(giving[value] for value in values if value in giving)]
            jobs.append(_Job(len(jobs), work, needs))
            return jobs[-1]

        for node in self.values:
            if node.op == "array":
                room = add(node, node.shape)
                writes = [
                    add(Write(u, node), ir.operands(u), [room]) for u in ir.parts(node.args[0])
                ]
                giving[node] = add(None, (), [room, *writes])
            else:
                giving[node] = add(node, self._needs(node))
        for write in self._writes:
            add(write, ir.operands(write.update))
        return jobs


class _Job:
    def __init__(self, number: int, work: Node | Write | None, needs: list[_Job]) -> None:
        self.number, self.work, self.needs = number, work, needs
        node = work.update if isinstance(work, Write) else work
        self.index = node.args[0] if node and node.op in ("reduce", "for") else None
        self.waiting, self.height = len(needs), 0
        self.users: list[_Job] = []


def _conditions_of_use(roots: Sequence[Node], values: list[Node]) -> dict[Node, list[Condition]]:
    demands: dict[Node, list[Condition]] = {root: [] for root in roots}

    def demand(node: Node, conditions: list[Condition]) -> None:
        if (known := demands.get(node)) is not None:
            conditions = list(filter(set(conditions).__contains__, known)) if known else known
        demands[node] = conditions

    for node in reversed(values):
        own = demands[node]
        if node.op == "select":
            test, then, otherwise = node.args
            demand(test, own)
            demand(then, [*own, *map(_condition, ir.conjuncts(test))])
            demand(otherwise, [*own, (test, False)])
        else:
            for operand in ir.operands(node):
                demand(operand, own)
    return {node: demands[node] for node in values if node.op in LIBRARY_CALLS}


def _condition(test: Node) -> Condition:
    return (test.args[0], False) if test.op == "not" else (test, True)


def carried_reads(loop: Node) -> list[Node]:
    """The reads, in an ordered loop of one step, of just what the turn before wrote."""
    index, step = loop.args
    if step.op != "step" or any(part.op != "put" for part in ir.parts(step.args[1])):
        return []
    state, puts = step.args[0], ir.parts(step.args[1])

    def offset(position: Node) -> dict[Node, int] | None:
        terms = ir.linear(position.args[0] if position.op == "clamp" else position)
        return (
            terms
            if terms.pop(index, 0) == 1 and all(atom.op in ("const", "input") for atom in terms)
            else None
        )

    found = []
    for node in ir.postorder(
        ir.operands(step.args[1]), lambda n: ir.operands(n) if state in n.free else ()
    ):
        if (
            node.op == "get"
            and node.args[0].op == "view"
            and node.args[0].args[0] is state
            and len(node.args) == 2
        ):
            own = [put for put in puts if put.attr == node.args[0].attr]
            read = offset(node.args[1])
            if len(own) == 1 and read is not None and node.type is not ir.BOOL:
                read[ir.ONE] = read.get(ir.ONE, 0) + loop.attr
                if offset(own[0].args[1]) == {
                    atom: factor for atom, factor in read.items() if factor
                }:
                    found.append(node)
    return found
