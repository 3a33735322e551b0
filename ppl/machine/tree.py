"""The nesting of branches and loops that a list of guarded statements stands for."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.ir import Node
from ppl.ir.model import Assignment, Completeness, Draw, Loop, Requirement, Statement, Variable
from ppl.ir.procedures import Call, evaluated


@dataclass(eq=False)
class Nest:
    """Its items run if a condition holds, or once for each turn of a loop."""

    head: Node | Loop | None
    items: list[Item] = field(default_factory=list)


@dataclass(eq=False)
class Leaf:
    """What is left of a statement's loops and guard runs within one block.

    For a draw, `allowed` is the `observe` that comes straight after it.
    """

    statement: Statement
    loops: Sequence[Loop]
    guard: Node
    allowed: Node = ir.TRUE


# A variable stands where room is made for its elements.
Item = Nest | Leaf | Variable


def is_inlined(variable: Variable) -> bool:
    """The library's own arrays are formulas, as they are in a model without recursion."""
    return variable.internal and bool(variable.definitions) and not variable.draws


def is_filled(variable: Variable) -> bool:
    """Whether it is an array whose elements are set one after another."""
    return bool(variable.axes and variable.definitions) and not is_inlined(variable)


def nested(statements: Sequence[Statement], stepped: Collection[Loop] = ()) -> Nest:
    """A loop runs turn by turn if it sets a variable, or is `stepped`. Any other only adds up
    evidence, and stays a loop of the IR."""
    kept = [s for s in statements if not isinstance(s, Completeness)]
    kept = [s for s in kept if not (isinstance(s, Assignment) and is_inlined(s.variable))]
    setting = (s for s in kept if isinstance(s, Assignment | Draw | Call))
    stepped = {*stepped, *(loop for statement in setting for loop in statement.loops)}
    path = [Nest(None)]
    for statement in kept:
        heads, leaf = _placed(statement, stepped)
        shared = 0
        while shared < min(len(heads), len(path) - 1) and path[shared + 1].head is heads[shared]:
            shared += 1
        del path[shared + 1 :]
        for head in heads[shared:]:
            path.append(Nest(head))
            path[-2].items.append(path[-1])
        last = path[-1].items[-1] if path[-1].items else None
        if isinstance(last, Leaf) and isinstance(last.statement, Draw) and not leaf.loops:
            last.allowed = _condition_on(last.statement.variable, statement)
        path[-1].items.append(leaf)
    defined = (s.variable for s in kept if isinstance(s, Assignment | Draw))
    for variable in filter(is_filled, dict.fromkeys(defined)):
        _make_room(path[0], variable)
    return path[0]


def _condition_on(variable: Variable, statement: Statement) -> Node:
    if variable.axes or not isinstance(statement, Requirement) or statement.code != "E0409":
        return ir.TRUE
    return statement.condition if variable in variables_read([statement.condition]) else ir.TRUE


def _placed(statement: Statement, stepped: Collection[Loop]) -> tuple[list[Node | Loop], Leaf]:
    heads: dict[Node | Loop, None] = {}
    rest: Sequence[Loop] = ()
    for depth, loop in enumerate(statement.loops):
        heads |= dict.fromkeys(ir.conjuncts(loop.entry or ir.TRUE))
        if loop not in stepped:
            rest = statement.loops[depth:]
            break
        heads[loop] = None
    tests = [test for test in ir.conjuncts(statement.guard) if test not in heads]
    if rest:
        return list(heads), Leaf(statement, rest, ir.conjunction(tests))
    return [*heads, *tests], Leaf(statement, (), ir.TRUE)


def statements_in(item: Item) -> Iterator[Statement]:
    if isinstance(item, Leaf):
        yield item.statement
    elif isinstance(item, Nest):
        for inner in item.items:
            yield from statements_in(inner)


def _may_enclose(head: Node | Loop | None, variable: Variable) -> bool:
    return isinstance(head, Node) or head in variable.scope


def _make_room(nest: Nest, variable: Variable) -> None:
    """As late as can be, since its length may be drawn just before."""

    def defines(item: Item) -> bool:
        return any(getattr(s, "variable", None) is variable for s in statements_in(item))

    def reads(item: Item) -> bool:
        read = variables_read(node for s in statements_in(item) for node in evaluated(s))
        return variable in reachable(read, lambda v: parents(v) if is_inlined(v) else ())

    first, *others = filter(defines, nest.items)
    if not others and isinstance(first, Nest) and _may_enclose(first.head, variable):
        _make_room(first, variable)
        return
    place = next(k for k, item in enumerate(nest.items) if item is first or reads(item))
    nest.items.insert(place, variable)
