"""Loop indices, and the proofs and clamps that keep every array index in range."""

from __future__ import annotations

import itertools

from ppl.diagnostics import Span
from ppl.ir.nodes import INT, Node, make
from ppl.ir.scalars import ONE, Operand, as_node, const, mul, total

# An int as a sum of coefficient * atom. The constant term has the atom ONE.
Linear = dict[Node, int]

# Bound indices are numbered from 0, so that equal loops are one node. Open ones count down.
_open_numbers = itertools.count(-1, -1)
_RANGED = ("within", "clamp", "checked")


def fresh_index(size: Operand) -> Node:
    """A new variable that runs from 0 up to `size`."""
    return make("index", INT, (as_node(size),), next(_open_numbers))


def fresh_state(*, varies: bool = False) -> Node:
    """A new variable that stands for the arrays of a recurrence, as far as they are filled."""
    return make("state", INT, (), next(_open_numbers), varies=varies)


def size_of(index: Node) -> Node:
    return index.args[0]


def extent(node: Node) -> Node | None:
    """The size of the range that `node` is marked as lying in."""
    return node.args[-1] if node.op == "index" or node.op in _RANGED else None


def within(position: Node, size: Node) -> Node:
    """Marks a position that is known, for a reason outside the graph, to be in range."""
    return position if in_range(position, size) else make("within", INT, (position, size))


def clamp(position: Node, size: Node) -> Node:
    if position.op == size.op == "const":
        return const(max(0, min(position.attr, size.attr - 1)))
    return position if in_range(position, size) else make("clamp", INT, (position, size))


def checked(position: Node, size: Node, span: Span) -> Node:
    """A clamp that is the user's mistake, at `span`, if it takes effect on a value that is used."""
    return position if in_range(position, size) else make("checked", INT, (position, size), span)


def linear(node: Node) -> Linear:
    terms: Linear = {}
    pending = [(node, 1)]
    while pending:
        node, factor = pending.pop()
        if node.op == "add":
            pending += [(node.args[1], factor), (node.args[0], factor)]
        elif node.op == "sub":
            pending += [(node.args[1], -factor), (node.args[0], factor)]
        elif node.op == "neg":
            pending.append((node.args[0], -factor))
        elif node.op == "mul" and node.args[0].op == "const":
            pending.append((node.args[1], factor * node.args[0].attr))
        elif node.op == "const":
            terms[ONE] = terms.get(ONE, 0) + factor * node.attr
        else:
            terms[node] = terms.get(node, 0) + factor
    return {atom: factor for atom, factor in terms.items() if factor}


def from_linear(terms: Linear) -> Node:
    return total(mul(factor, atom) for atom, factor in terms.items())


def in_range(position: Node, size: Node) -> bool:
    if extent(position) is size:
        return True
    if size.op == "max":
        return any(in_range(position, part) for part in size.args)
    terms = linear(position)
    slack = _plus(_plus(linear(size), terms, -1), {ONE: 1}, -1)
    return _never_negative(terms) and _never_negative(slack)


def _plus(a: Linear, b: Linear, factor: int) -> Linear:
    terms = dict(a)
    for atom, coefficient in b.items():
        terms[atom] = terms.get(atom, 0) + factor * coefficient
    return {atom: coefficient for atom, coefficient in terms.items() if coefficient}


def _has_room(size: Node) -> bool:
    """In an empty range a clamp gives 0, which is not below the size."""
    return _never_negative(_plus(linear(size), {ONE: 1}, -1))


def _never_negative(terms: Linear) -> bool:
    """Replaces each ranged atom, innermost first, by the end of its range that does most harm."""
    while ranged := [atom for atom in terms if extent(atom)]:
        atom = max(ranged, key=lambda atom: len(atom.free))
        factor = terms[atom]
        terms = _plus(terms, {atom: factor}, -1)
        if factor < 0 and atom.op in ("clamp", "checked") and not _has_room(atom.args[-1]):
            return False
        if factor < 0:
            terms = _plus(terms, _plus(linear(atom.args[-1]), {ONE: 1}, -1), factor)
    return terms.keys() <= {ONE} and terms.get(ONE, 0) >= 0
