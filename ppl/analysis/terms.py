"""The terms of a log density, and how they come apart."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ppl import ir
from ppl.analysis.dependence import variables_read
from ppl.diagnostics import Span
from ppl.ir import Node
from ppl.ir.model import Statement, Variable

_ONE = ir.const(1.0)


class Obstacle(Exception):
    """Why a method does not apply to a variable, and the statement that prevents it."""

    def __init__(self, reason: str, span: Span | None = None) -> None:
        super().__init__(reason)
        self.reason, self.span = reason, span

    def __str__(self) -> str:
        return f"{self.reason} (line {self.span.line})" if self.span else self.reason


@dataclass(eq=False)
class Term:
    """Each iteration of `indices` adds `value`, in which only unknowns are still read.

    A term that is `intact` is all that its `origin` adds. A `wall` is 0 or minus infinity.
    """

    span: Span
    indices: tuple[Node, ...]
    value: Node
    origin: Statement | None = None
    intact: bool = False
    wall: bool = False

    @functools.cached_property
    def variables(self) -> list[Variable]:
        return variables_read([self.value, *self.indices])

    @property
    def allowed(self) -> Node:
        """Of a wall: where it is 0."""
        if (
            self.value.op == "select"
            and ir.is_const(self.value.args[1], 0)
            and self.value.args[2] is ir.MINUS_INF
        ):
            return self.value.args[0]
        return ir.eq(self.value, 0)

    def part(self, indices: Sequence[Node], value: Node) -> Term:
        return Term(self.span, tuple(indices), value, self.origin, wall=self.wall)


class Mentions:
    """Whether a node reads any of some variables."""

    def __init__(self, variables: Collection[Variable]) -> None:
        self.variables = variables
        self._known: dict[Node, bool] = {}

    def __call__(self, root: Node) -> bool:
        known = self._known
        if root.varies and root not in known:
            for node in ir.postorder(
                [root], lambda n: n.args if n.varies and n not in known else ()
            ):
                if node.varies and node not in known:
                    own = node.op == "read" and node.attr in self.variables
                    known[node] = own or any(known.get(arg) for arg in node.args)
        return known.get(root, False)

    def reads(self, root: Node) -> list[Node]:
        found = ir.postorder([root], lambda node: node.args if self(node) else ())
        return [node for node in found if node.op == "read" and node.attr in self.variables]


class Piece(NamedTuple):
    """Where `mask` holds, each iteration of `indices` adds `weight` times `node`."""

    indices: tuple[Node, ...]
    mask: Node
    weight: Node
    node: Node

    @property
    def value(self) -> Node:
        return ir.masked(self.mask, ir.mul(self.weight, self.node))

    def holding(self, node: Node, factor: Node = _ONE, mask: Node = ir.TRUE) -> Piece:
        return Piece(self.indices, ir.and_(self.mask, mask), ir.mul(self.weight, factor), node)


def whole(node: Node, indices: Sequence[Node] = ()) -> Piece:
    return Piece(tuple(indices), ir.TRUE, _ONE, node)


def opened(binder: Node) -> tuple[Node, Node]:
    """A loop's body under a fresh index."""
    index = ir.fresh_index(ir.size_of(binder.args[0]))
    return index, ir.substitute(binder.args[1], {binder.args[0]: index})


def element_of(array: Node, *at: Node) -> Node:
    """The formula of an array's element, where it has one."""
    if dense := ir.dense_form(array):
        return ir.substitute(dense[1], dict(zip(dense[0], at, strict=True)))
    return ir.get(array, *at)


def split(piece: Piece, mentions: Mentions) -> list[Piece] | None:
    """One step of taking a sum apart. Masks and weights stay free of the variables."""
    node, args = piece.node, piece.node.args
    match node.op:
        case "add" if node.type is ir.REAL:
            return [piece.holding(args[0]), piece.holding(args[1])]
        case "sub" if node.type is ir.REAL:
            return [piece.holding(args[0]), piece.holding(args[1], ir.const(-1.0))]
        case "neg" if node.type is ir.REAL:
            return [piece.holding(args[0], ir.const(-1.0))]
        case "mul" | "times" if not mentions(args[0]):
            mask = ir.ne(args[0], 0) if node.op == "times" else ir.TRUE
            return [piece.holding(args[1], args[0], mask)]
        case "mul" if not mentions(args[1]):
            return [piece.holding(args[0], args[1])]
        case "div" if not mentions(args[1]):
            return [piece.holding(args[0], ir.div(1, args[1]))]
        case "select" if not mentions(args[0]):
            sides = (args[1], args[0]), (args[2], ir.not_(args[0]))
            return [piece.holding(side, mask=taken) for side, taken in sides]
        case "reduce" if node.attr == "add" and not args[0].varies:
            index, body = opened(node)
            return [piece._replace(indices=(*piece.indices, index), node=ir.real(body))]
    return None


def pieces(start: Piece, step: Callable[[Piece], Iterable[Piece] | None]) -> Iterator[Piece]:
    """Splits for as long as `step` can."""
    pending = [start]
    while pending:
        piece = pending.pop()
        if piece.mask is not ir.FALSE and not ir.is_const(piece.node, 0):
            if (parts := step(piece)) is None:
                yield piece
            else:
                pending += reversed(list(parts))


def regrouped(term: Term, found: Iterable[Piece]) -> list[Term]:
    """Pieces of a term as terms, one for each nest of loops."""
    values: dict[tuple[Node, ...], list[Node]] = {}
    for piece in found:
        values.setdefault(piece.indices, []).append(piece.value)
    return [term.part(indices, ir.total(parts)) for indices, parts in values.items()]


class Share(NamedTuple):
    """Each iteration of `indices` adds `value` to the element `at` of some array."""

    indices: tuple[Node, ...]
    at: tuple[Node, ...]
    value: Node


def is_aligned(indices: Sequence[Node], at: Sequence[Node], shape: Sequence[Node]) -> bool:
    """Whether the positions are loops of their own, over the whole array."""
    is_loops = len(set(at)) == len(at) and all(position in indices for position in at)
    return is_loops and [ir.size_of(position) for position in at] == list(shape)


def gathered(shares: Sequence[Share], shape: Sequence[Node]) -> Callable[[Sequence[Node]], Node]:
    """The total that each element gets. It stays a formula where it can, and is else an array."""
    formulas, updates = [], []
    for share in shares:
        if is_aligned(share.indices, share.at, shape):
            others = [index for index in share.indices if index not in share.at]
            formulas.append((share.at, ir.sum_over(others, share.value)))
        else:
            updates.append(ir.loop_over(share.indices, ir.put(ir.real(share.value), share.at)))
    scattered = ir.array(ir.REAL, shape, ir.together(updates))

    def total(at: Sequence[Node]) -> Node:
        own = (ir.substitute(value, dict(zip(loops, at, strict=True))) for loops, value in formulas)
        return ir.real(ir.total([*own, ir.get(scattered, *at)]))

    return total


def connected(variables: Sequence[Variable], terms: Iterable[Term]) -> list[list[Variable]]:
    """The groups of these variables that terms tie together, in their own order."""
    leader = {variable: variable for variable in variables}

    def find(variable: Variable) -> Variable:
        while leader[variable] is not variable:
            leader[variable] = leader[leader[variable]]
            variable = leader[variable]
        return variable

    for term in terms:
        own = [variable for variable in term.variables if variable in leader]
        for variable in own[1:]:
            leader[find(variable)] = find(own[0])
    groups: dict[Variable, list[Variable]] = {}
    for variable in variables:
        groups.setdefault(find(variable), []).append(variable)
    return list(groups.values())
