"""Loops as one numbered run of iterations, which NumPy can sort into groups for code to sum."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.terms import Mentions, Obstacle
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.data.dataset import Integers
from ppl.ir import Node

NONE = -1
# An iteration that reads more elements than this, as through a recurrence, has none of its own.
_MOST_READS = 64

Lookup = Callable[[Node], Node]


class Iterations:
    def __init__(self, problem: Problem, loops: Sequence[Node]) -> None:
        self.problem, self.loops = problem, tuple(loops)
        self.index, self._indices = ir.enumerated(loops)

    def flat(self, node: Node) -> Node:
        """As a function of `index`."""
        return ir.substitute(node, self._indices)

    def evaluate(self, *nodes: Node) -> list[Floats]:
        """At each iteration, for expressions that the data fixes."""
        return self.problem.evaluate([ir.tabulate([self.index], self.flat(n)) for n in nodes])

    def summed(self, value: Node, chosen: Integers, keys: Integers, key: Node) -> Node:
        """The total of `value`, a function of `index`, over the `chosen` iterations whose entry
        in `keys` is `key`. The range of `key` must be marked."""
        if not len(chosen):
            return ir.const(0.0)
        problem, size = self.problem, ir.size_of(self.index)
        (count,) = problem.whole_numbers([key.args[-1]])
        lengths = np.bincount(keys, minlength=count)
        if len(keys) == count and lengths.max() == 1 and np.array_equal(chosen, keys):
            return ir.substitute(value, {self.index: ir.within(key, size)})
        if lengths.max() == 1:
            only = np.full(count, NONE)
            only[keys] = chosen
            found = lookup(problem, only)(key)
            own = ir.substitute(value, {self.index: ir.clamp(found, size)})
            return own if lengths.min() else ir.masked(ir.ne(found, NONE), own)
        step = ir.fresh_index(ir.get(table := problem.provide(lengths), _in(key, table)))
        problem.sizes.assume(ir.size_of(step), len(keys) / count)
        place = ir.add(lookup(problem, np.cumsum(lengths) - lengths)(key), step)
        found = lookup(problem, chosen[np.argsort(keys, kind="stable")])(place)
        return ir.reduce("add", step, ir.substitute(value, {self.index: ir.within(found, size)}))


def lookup(problem: Problem, numbers: Integers) -> Lookup:
    """Code for `numbers[position]`, which needs no array if they are all alike or just count."""
    if not len(numbers) or (numbers == numbers[0]).all():
        return lambda position: ir.const(int(numbers[0]) if len(numbers) else 0)
    if np.array_equal(numbers, np.arange(len(numbers))):
        return lambda position: position
    table = problem.provide(numbers)
    return lambda position: ir.get(table, _in(position, table))


def _in(position: Node, table: Node) -> Node:
    return ir.within(position, table.shape[0])


class Part(NamedTuple):
    """A term of the log density. `value` is a function of `iterations.index`, and `units` has the
    unit whose observation each iteration is, or `NONE`."""

    iterations: Iterations
    value: Node
    units: Integers


class Use(NamedTuple):
    """A read takes `elements[k]` of its variable, as a flat position, in iteration `where[k]`."""

    read: Node
    where: Integers
    elements: Integers


def uses(part: Part, mentions: Mentions) -> list[Use]:
    """Raises Obstacle unless the data alone says which few elements each iteration reads."""
    problem, index, found = part.iterations.problem, part.iterations.index, []
    for read, condition in _conditions(part.value, mentions, {}).items():
        position = ir.flat_position(read.args, list(map(problem.resolve_fixed, read.attr.shape)))
        inner = sorted((read.free | condition.free) - {index}, key=lambda i: (len(i.free), i.attr))
        if position.varies or any(i.varies or i.op != "index" for i in inner):
            raise Obstacle("which element is read depends on an unknown")
        if problem.sizes.iterations(inner) > _MOST_READS:
            raise Obstacle("too many elements are read at once")
        fresh: dict[Node, Node] = {}
        for bound in inner:
            fresh[bound] = ir.fresh_index(ir.substitute(ir.size_of(bound), fresh))
        element = ir.substitute(ir.select(condition, position, NONE), fresh)
        where, elements = Iterations(problem, [index, *fresh.values()]).evaluate(index, element)
        taken = elements != NONE
        found.append(Use(read, where[taken].astype(np.int64), elements[taken].astype(np.int64)))
    return found


def _conditions(
    node: Node, mentions: Mentions, known: dict[Node, dict[Node, Node]]
) -> dict[Node, Node]:
    """Each read below a node, with what the data must satisfy for it to have any effect."""
    if not mentions(node):
        return {}
    if node not in known:
        is_read = node.op == "read" and node.attr in mentions.variables
        found = known[node] = {node: ir.TRUE} if is_read else {}
        for number, operand in enumerate(node.args):
            taken = ir.TRUE
            if node.op == "select" and number == 1:
                taken = ir.conjunction(t for t in ir.conjuncts(node.args[0]) if not t.varies)
            elif node.op == "select" and number == 2 and not node.args[0].varies:
                taken = ir.not_(node.args[0])
            for read, condition in _conditions(operand, mentions, known).items():
                found[read] = ir.or_(found.get(read, ir.FALSE), ir.and_(taken, condition))
    return known[node]


def distinct_pairs(first: Integers, second: Integers) -> tuple[Integers, Integers, Integers]:
    """The pairs that occur, in order, and the place of each given pair among them."""
    width = int(second.max(initial=0)) + 1
    codes, places = np.unique(first * width + second, return_inverse=True)
    return codes // width, codes % width, places


def end_to_end(arrays: Sequence[Integers]) -> Integers:
    return np.concatenate([np.empty(0, np.int64), *arrays])
