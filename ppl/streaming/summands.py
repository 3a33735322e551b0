"""A term of the log density, taken apart into what rows can be added up in.

Each summand is a weight that the data fixes, times a part that depends on the unknowns. Rows that
agree in all the data which that part reads, its keys, have their weights added. A square of a sum
keeps the sum's columns out of its keys, since those reduce to a triangle.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.terms import Mentions, Obstacle, Piece, Term, pieces, split, whole
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.planning.squares import Columns, linear_columns
from ppl.streaming.rows import Rows
from ppl.transform.joint import split_guard

_ONE = ir.const(1.0)


class Summand(NamedTuple):
    """Where `guard` holds, each iteration of `loops` adds `weight` times `factor`. With `columns`
    that is also times the square of `scale` times their sum, and the weight is not negative."""

    loops: tuple[Node, ...]
    weight: Node
    guard: Node
    factor: Node
    scale: Node = _ONE
    columns: Sequence[Columns] = ()

    @property
    def varying(self) -> list[Node]:
        return [self.guard, self.factor, self.scale, *(family.node for family in self.columns)]

    @property
    def keys(self) -> list[Node]:
        """The largest parts of what varies that the data fixes, and that differ between rows."""

        def is_key(node: Node) -> bool:
            return not node.varies and not node.shape and node.type is not ir.UPDATE

        def further(node: Node) -> Sequence[Node]:
            return () if node.free.isdisjoint(self.loops) or is_key(node) else node.args

        reached = ir.postorder(self.varying, further)
        keys = [node for node in reached if is_key(node) and not node.free.isdisjoint(self.loops)]
        for index in (index for key in keys for index in key.free if index not in self.loops):
            if index.op != "index" or ir.size_of(index).free:
                raise Obstacle("each row has a loop or a recurrence of its own")
        return keys


class _Measured(Mentions):
    """Whether a node mixes the unknowns with the rows' numbers, which seldom repeat."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._known = rows, {}

    def __call__(self, root: Node) -> bool:
        return root.varies and self._has_numbers(root)

    def _has_numbers(self, node: Node) -> bool:
        if node not in self._known:
            if not self._rows.touches(node) or self._rows.is_loop(node):
                self._known[node] = False
            elif node.varies:
                is_sum = node.op == "reduce" and self._rows.is_loop(node.args[0])
                self._known[node] = is_sum or any(map(self._has_numbers, node.args))
            else:
                self._known[node] = node.type is ir.REAL
        return self._known[node]


class Splitter:
    def __init__(self, rows: Rows, unknowns: Collection[Variable]) -> None:
        self._rows, self._measured, self._mentions = rows, _Measured(rows), Mentions(unknowns)

    def summands(self, term: Term) -> Iterator[Summand]:
        """A wall's one summand has its condition for a guard."""
        if term.wall:
            (allowed,) = ir.rewrite([term.allowed], self._by_sign)
            yield Summand(term.indices, _ONE, allowed, _ONE)
            return
        for piece in pieces(whole(term.value, term.indices), self._step):
            mask, guard = split_guard(piece.mask)
            yield self._square(piece, mask, guard) or self._plain(piece, mask, guard)

    def _step(self, piece: Piece) -> list[Piece] | None:
        node = piece.node
        if node.op == "log" and self._measured(node):
            fixed, rest = self._product(node.args[0])
            if fixed is not _ONE:
                parts = ir.abs_(fixed), _signed(fixed, rest)
                return [piece.holding(ir.log(part)) for part in parts]
        return split(piece, self._measured) if self._measured(node) else None

    def _by_sign(self, node: Node) -> Node | None:
        """Only the signs of a product's factors matter in comparing it with zero."""
        if node.op in ("lt", "le", "eq", "ne") and any(ir.is_const(arg, 0) for arg in node.args):
            sides = [_signed(*self._product(arg)) if arg.varies else arg for arg in node.args]
            return ir.rebuild(node, sides)
        return None

    def _plain(self, piece: Piece, mask: Node, guard: Node) -> Summand:
        fixed, rest = self._product(ir.mul(piece.weight, piece.node))
        return Summand(piece.indices, ir.masked(mask, fixed), guard, rest)

    def _square(self, piece: Piece, mask: Node, guard: Node) -> Summand | None:
        if piece.node.op != "square" or not self._measured(piece.node):
            return None
        residual, scale = self._residual(piece.node.args[0])
        found = linear_columns(residual, piece.indices, self._mentions) if residual.varies else None
        if found is None:
            return None
        columns = []
        for family in found:
            fixed, rest = self._product(family.node)
            columns.append(Columns(family.indices, ir.mul(family.cells, fixed), rest))
        (outer, factor), (inner, scale) = self._product(piece.weight), self._product(scale)
        weight = ir.masked(mask, ir.mul(ir.abs_(outer), ir.square(inner)))
        return Summand(piece.indices, weight, guard, _signed(outer, factor), scale, columns)

    def _residual(self, node: Node) -> tuple[Node, Node]:
        """A product as the factor that holds a sum, and the rest."""
        if node.op not in ("mul", "div") or not node.varies:
            return node, _ONE
        first, second = node.args
        if node.op == "mul" and not self._measured(first):
            first, second = second, first
        residual, scale = self._residual(first)
        return residual, ir.apply(node.op, scale, second)

    def _product(self, node: Node) -> tuple[Node, Node]:
        """A node as the factor that its row's data fixes, and the rest."""
        if not self._rows.touches(node) or node.type is not ir.REAL:
            return _ONE, node
        if not node.varies:
            return node, _ONE
        if node.op in ("mul", "div", "square"):
            fixed, rest = zip(*map(self._product, node.args), strict=True)
            return ir.apply(node.op, *fixed), ir.apply(node.op, *rest)
        if node.op in ("neg", "sqrt"):
            own, other = self._product(node.args[0])
            if node.op == "neg":
                return own, ir.neg(other)
            return ir.apply("sqrt", ir.abs_(own)), ir.apply("sqrt", _signed(own, other))
        return _ONE, node


def _signed(sign: Node, node: Node) -> Node:
    if sign is _ONE:
        return node
    return ir.select(ir.lt(0, sign), node, ir.masked(ir.lt(sign, 0), ir.neg(node)))
