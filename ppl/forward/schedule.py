"""Ordering the steps of a recurrence by what each one reads, whatever the order of the text.

In a fit, observed cells are known from the start, so the text may read them before their `~`.
Run forward, each must be drawn first. The order is found once, from the data.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.binding.problem import Problem
from ppl.data.dataset import Integers
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import Assignment, Axis, Loop, Variable, mapped
from ppl.ir.nodes import BINDERS
from ppl.native.library import load_library
from ppl.recursion import remembering

CIRCULAR = "E0524"


def scheduled(problem: Problem, assignments: list[Assignment]) -> list[Assignment]:
    """The same assignments under one loop, each turn of which makes one iteration of one."""
    variables = list(dict.fromkeys(assignment.variable for assignment in assignments))
    if not all(problem.dependence.is_fixed(i) for a in assignments for i in a.indices):
        raise _unknown_order(assignments[0])
    guards = [problem.dependence.split(assignment.guard)[0] for assignment in assignments]
    spaces = [ir.enumerated(a.indices, guard) for a, guard in zip(assignments, guards, strict=True)]
    sizes = [ir.size_of(number) for number, _ in spaces]
    starts = np.cumsum(
        [0, *problem.whole_numbers([*sizes, *(ir.element_count(v.shape) for v in variables)])]
    ).tolist()
    steps = starts[len(assignments)]
    first_elements = dict(zip(variables, starts[len(assignments) :], strict=False))
    edges = [
        column
        for assignment, guard, start in zip(assignments, guards, starts, strict=False)
        for column in _edges(problem, assignment, guard, start, first_elements)
    ]
    found = [values.astype(np.int64) for values in problem.evaluate(edges)]
    order = _sorted(starts[-1], np.concatenate(found[::2]), np.concatenate(found[1::2]))
    order = order[order < steps]
    if len(order) < steps:
        stuck = np.setdiff1d(np.arange(steps), order)[0]
        raise _circular(assignments[int(np.searchsorted(starts, stuck, "right")) - 1], variables)

    plan = problem.provide(order)
    turn = ir.fresh_index(plan.shape[0])
    loop, step = Loop(turn, turn, Axis(plan.shape[0])), ir.get(plan, turn)

    def in_its_turn(assignment: Assignment, k: int) -> Assignment:
        number, indices = spaces[k]
        own = ir.sub(step, problem.provide_number(starts[k]))
        at = {i: ir.substitute(v, {number: ir.clamp(own, sizes[k])}) for i, v in indices.items()}
        moved = mapped(assignment, lambda node: ir.substitute(node, at))
        guard = ir.conjunction([ir.le(0, own), ir.lt(own, sizes[k]), moved.guard])
        return replace(moved, loops=(loop,), guard=guard)

    return [in_its_turn(assignment, k) for k, assignment in enumerate(assignments)]


def _edges(
    problem: Problem,
    assignment: Assignment,
    guard: Node,
    first_step: int,
    first_elements: Mapping[Variable, int],
) -> Iterator[Node]:
    """Arrays of sources and of targets, by turns: from steps to the elements that they write, and
    from elements to the steps that read them."""
    is_fixed = problem.dependence.is_fixed
    step = ir.add(ir.numbering(assignment.indices, guard)[0], problem.provide_number(first_step))
    outer = [*assignment.indices, *assignment.elements]

    def element(variable: Variable, at: Sequence[Node]) -> Node:
        if not all(map(is_fixed, at)):
            raise _unknown_order(assignment)
        start = problem.provide_number(first_elements[variable])
        return ir.add(ir.flat_position(at, variable.shape), start)

    def listed(loops: Sequence[Node], condition: Node, *ends: Node) -> Iterator[Node]:
        if not all(map(is_fixed, loops)):
            raise _unknown_order(assignment)
        place, count = ir.numbering(loops, condition)
        for end in ends:
            puts = ir.loop_over(loops, ir.put(ir.masked(condition, end), [place]))
            yield ir.array(ir.INT, [count], puts)

    yield from listed(outer, guard, step, element(assignment.variable, assignment.at))
    for loops, condition, read in _reads(problem, assignment, guard, first_elements):
        yield from listed([*outer, *loops], condition, element(read.attr, read.args), step)


def _reads(
    problem: Problem, assignment: Assignment, guard: Node, variables: Mapping[Variable, int]
) -> Iterator[tuple[tuple[Node, ...], Node, Node]]:
    """Each read of these variables, with the inner loops and the fixed condition it is under."""

    @remembering
    def leads_to_one(node: Node) -> bool:
        is_one = node.op == "read" and node.attr in variables
        return is_one or (node.varies and True in [leads_to_one(arg) for arg in node.args])

    seen = set()
    pending: list[tuple[tuple[Node, ...], Node, Node]]
    pending = [((), guard, assignment.guard), ((), guard, assignment.value)]
    while pending:
        loops, condition, node = visit = pending.pop()
        if not leads_to_one(node) or visit in seen:
            continue
        seen.add(visit)
        parts = [(loops, condition, arg) for arg in node.args]
        if node.op == "read" and node.attr in variables:
            yield visit
        elif node.op in BINDERS and node.op != "recurrence":
            index = ir.fresh_index(ir.size_of(node.args[0]))
            parts[1] = (
                (*loops, index),
                condition,
                ir.substitute(node.args[1], {node.args[0]: index}),
            )
        elif node.op in ("select", "and", "or"):
            test = node.args[0]
            sides = [ir.not_(test)] if node.op == "or" else [test, ir.not_(test)]
            for k, side in zip(range(1, len(parts)), sides, strict=False):
                parts[k] = (
                    loops,
                    ir.and_(condition, problem.dependence.split(side)[0]),
                    node.args[k],
                )
        pending += parts


def _sorted(count: int, sources: Integers, targets: Integers) -> Integers:
    order, waiting = np.empty(count, np.int64), np.bincount(targets, minlength=count)
    starts = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=count))])
    sort = load_library("topological").function("sort")
    return order[: sort(order, count, starts, targets[np.argsort(sources)], waiting)]


def _circular(assignment: Assignment, variables: Sequence[Variable]) -> PplError:
    names = ", ".join(dict.fromkeys(f"`{variable.name}`" for variable in variables))
    message = f"the model cannot run forward: no element of {names} can be drawn first"
    hint = "a cell's distribution must not depend on that cell, be it through others"
    return PplError(Diagnostic(CIRCULAR, message, assignment.span, hint))


def _unknown_order(assignment: Assignment) -> PplError:
    name = assignment.variable.name
    message = f"the model cannot run forward: chance decides which elements `{name}` follows from"
    return PplError(Diagnostic(CIRCULAR, message, assignment.span))
