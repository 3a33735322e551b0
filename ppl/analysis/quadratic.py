"""Is the log density quadratic in a block of unknowns? Then they are jointly normal."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.terms import Mentions, Piece, Term, element_of, pieces, split, whole
from ppl.ir import Node

# Inverting a covariance that changes at every step pays only while it is small.
_LARGEST_MOVING_COVARIANCE = 8
_ONE = ir.const(1.0)


class Affine(NamedTuple):
    """`value` is a constant plus the `slopes`, pieces whose nodes are reads."""

    value: Node
    slopes: tuple[Piece, ...]


class Product(NamedTuple):
    """A piece whose node is `left` times `right`. A linear one has the constant 1 on the right."""

    piece: Piece
    left: Affine
    right: Affine


class NotQuadratic(Exception):
    """`node` is the part that is not."""

    def __init__(self, node: Node) -> None:
        self.node = node


def products(term: Term, mentions: Mentions) -> tuple[list[Product], list[Piece]]:
    """The parts of a term that hold the block, and the others."""

    def step(piece: Piece) -> list[Piece] | None:
        node = piece.node
        if not mentions(node):
            return None
        if node.op == "square" and (scaled := _single(split(whole(node.args[0]), mentions))):
            return [piece.holding(ir.square(scaled.node), ir.square(scaled.weight))]
        return split(piece, mentions)

    found, others = [], []
    for piece in pieces(whole(term.value, term.indices), step):
        node = piece.node
        if not mentions(node):
            others.append(piece)
        elif node.op in ("square", "mul"):
            left = affine(node.args[0], mentions)
            right = left if node.op == "square" else affine(node.args[1], mentions)
            found.append(Product(piece, left, right))
        else:
            found.append(Product(piece, affine(node, mentions), Affine(_ONE, ())))
    return found, others


def _single(parts: Sequence[Piece] | None) -> Piece | None:
    is_scaling = parts and len(parts) == 1 and not parts[0].indices and parts[0].mask is ir.TRUE
    return parts[0] if parts and is_scaling else None


def affine(node: Node, mentions: Mentions) -> Affine:
    def step(piece: Piece) -> list[Piece] | None:
        node = piece.node
        if not mentions(node):
            return None
        if node.op == "get" and not any(map(mentions, node.args[1:])):
            return _of_element(piece, mentions)
        if node.op == "read" and node.attr in mentions.variables:
            return _over_choices(piece, mentions)
        return split(piece, mentions)

    slopes = tuple(piece for piece in pieces(whole(node), step) if mentions(piece.node))
    for slope in slopes:
        if slope.node.op != "read" or any(position.varies for position in slope.node.args):
            raise NotQuadratic(_culprit(slope.node, mentions))
    return Affine(node, slopes)


def _culprit(node: Node, mentions: Mentions) -> Node:
    """Of a product, it is enough to leave one side out: a coefficient, and not the states."""
    if node.op == "div":
        return node.args[1]
    if node.op == "mul":
        ranks = [max(len(read.args) for read in mentions.reads(side)) for side in node.args]
        return node if ranks[0] == ranks[1] else node.args[ranks[1] < ranks[0]]
    return node


def _over_choices(piece: Piece, mentions: Mentions) -> list[Piece] | None:
    """A read at a position that a discrete unknown picks, as a sum over all positions."""
    read = piece.node
    for axis, position in enumerate(read.args):
        size = ir.extent(position)
        if position.varies and size and not size.varies and not mentions(position):
            k = ir.fresh_index(size)
            each = read.attr.read([*read.args[:axis], k, *read.args[axis + 1 :]])
            inside = piece._replace(indices=(*piece.indices, k))
            return [inside.holding(each, mask=ir.eq(k, position))]
    return None


def _of_element(piece: Piece, mentions: Mentions) -> list[Piece] | None:
    source, *at = piece.node.args
    if ir.dense_form(source):
        return [piece.holding(element_of(source, *at))]
    if source.op != "routine" or source.attr != "solve_lower" or mentions(source.args[0]):
        return None
    root, gap = source.args
    size = root.shape[0]
    if root.varies and (size.op != "const" or size.attr > _LARGEST_MOVING_COVARIANCE):
        return None
    i, j = ir.fresh_index(size), ir.fresh_index(size)
    inverse = ir.routine("solve", root, ir.tabulate([i, j], ir.real(ir.eq(i, j))))
    inside = piece._replace(indices=(*piece.indices, j))
    return [inside.holding(element_of(gap, j), ir.get(inverse, at[0], j))]
