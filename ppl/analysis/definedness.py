"""How often statements reach each element of an array."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Observation, cell_source


class Visit(NamedTuple):
    """Where `guard` holds, each iteration of `indices` reaches the element `at`."""

    indices: tuple[Node, ...]
    at: tuple[Node, ...]
    guard: Node


def visit_of(statement: Assignment | Draw | Observation) -> Visit:
    if isinstance(statement, Observation):
        assert statement.cell
        at = cell_source(statement.cell)[1]
    else:
        at = statement.at
    return Visit((*statement.indices, *statement.elements), at, statement.guard)


def merged(visits: Sequence[Visit], dependence: Dependence) -> list[Visit]:
    """Joins the branches of an `if` on an unknown, where each reaches the same elements."""
    found: list[Visit] = []
    for visit in reversed(visits):
        found.append(visit)
        if not dependence.is_fixed(visit.guard):
            while both := next(_unions(found), None):
                place, union = both
                del found[place]
                found[-1] = union
    return found


def placed_visits(observations: Sequence[Observation], dependence: Dependence) -> list[Visit]:
    """Those of observations whose cells no unknown picks."""
    visits = merged([visit_of(observation) for observation in observations], dependence)
    return [v for v in visits if all(map(dependence.is_fixed, (*v.at, *v.indices)))]


def possible(visits: Sequence[Visit], dependence: Dependence) -> list[Visit]:
    """As if every condition on an unknown held."""
    return [visit._replace(guard=dependence.split(visit.guard)[0]) for visit in visits]


def _unions(visits: list[Visit]) -> Iterator[tuple[int, Visit]]:
    last = visits[-1]
    for place, other in enumerate(visits[:-1]):
        if len(other.indices) == len(last.indices):
            renaming = dict(zip(other.indices, last.indices, strict=True))
            sizes = [ir.substitute(ir.size_of(index), renaming) for index in other.indices]
            same = sizes == [ir.size_of(index) for index in last.indices]
            at = [_unchecked(ir.substitute(position, renaming)) for position in other.at]
            if same and at == list(map(_unchecked, last.at)):
                guard = ir.substitute(other.guard, renaming)
                union = ir.or_(last.guard, guard)
                if guard is not last.guard and len(ir.conjuncts(union)) < len(ir.conjuncts(guard)):
                    yield place, last._replace(guard=union)


def _unchecked(position: Node) -> Node:
    """The same position is checked under another span in each branch."""
    return position.args[0] if position.op == "checked" else position


def reaches_each_once(visits: Sequence[Visit], shape: Sequence[Node]) -> bool:
    """True if that is plain without looking at the data."""
    if len(visits) != 1 or visits[0].guard is not ir.TRUE:
        return False
    return is_one_to_one(visits[0]) and [ir.size_of(p) for p in visits[0].at] == list(shape)


def is_one_to_one(visit: Visit) -> bool:
    return len(visit.at) == len(visit.indices) and set(visit.at) == set(visit.indices)


def reach(definitions: Sequence[Assignment | Draw], axis: int, depth: int, given: Node) -> Node:
    """How far definitions fill an axis, in one iteration of their first `depth` loops."""
    ends, taken = [], set(ir.conjuncts(given))
    for definition in definitions:
        position = definition.at[axis]
        position = position.args[0] if position.op in ("checked", "clamp") else position
        tests = (t for t in ir.conjuncts(definition.guard) if not t.varies and t not in taken)
        end = ir.masked(ir.conjunction(tests), ir.add(position, 1))
        ends.append(ir.reduce_over("max", [*definition.indices[depth:], *definition.elements], end))
    return ir.combine("max", [*ends, ir.ZERO], 0)


def counter(visits: Sequence[Visit], shape: Sequence[Node]) -> Callable[..., Node]:
    """How many visits an element gets."""
    puts = (ir.loop_over(v.indices, ir.put(v.guard, v.at)) for v in visits)
    counts = ir.array(ir.INT, shape, ir.together(puts))
    return lambda *at: ir.get(counts, *at)
