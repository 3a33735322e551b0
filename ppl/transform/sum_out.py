"""Summing out a discrete variable whose elements are independent of each other, given the rest."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.terms import (
    Mentions,
    Obstacle,
    Piece,
    Share,
    Term,
    gathered,
    is_aligned,
    pieces,
    regrouped,
    split,
    whole,
)
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.transform import change_points
from ppl.transform.chance import key_at, pick, probability
from ppl.transform.joint import Joint

# The sum is written out for each combination of the other discrete values that it reads.
MAX_NEIGHBOUR_CASES = 64
_WRITTEN_OUT = 8


class Values(NamedTuple):
    """A finite variable takes the `size` whole numbers from `low`."""

    low: int
    size: int

    @property
    def ends(self) -> tuple[int, int]:
        return self.low, self.low + self.size - 1

    def at(self, case: Node, type: ir.Type) -> Node:
        return ir.convert(ir.add(case, self.low), type)


def is_visible(read: Node, indices: Sequence[Node]) -> bool:
    """Whether the data alone says which element each iteration reads."""
    return read.free <= set(indices) and not any(position.varies for position in read.args)


def narrow_pieces(term: Term, mentions: Mentions) -> Iterator[Piece]:
    """The term, taken apart only as far as that lets each piece read fewer of the variables."""

    def step(piece: Piece) -> list[Piece] | None:
        node, reads = piece.node, mentions.reads(piece.node)
        visible = all(is_visible(read, piece.indices) for read in reads)
        if visible and len(reads) <= 1:
            return None
        if (
            node.op == "select"
            and not visible
            and any(ir.is_const(side, 0) for side in node.args[1:])
        ):
            # The condition goes along with each part of the sum that it guards.
            taken = node.args[0] if ir.is_const(node.args[2], 0) else ir.not_(node.args[0])
            inner = split(
                whole(node.args[1 + ir.is_const(node.args[1], 0)], piece.indices), mentions
            )
            if inner and mentions(taken):
                return [
                    piece.holding(ir.masked(taken, p.value))._replace(indices=p.indices)
                    for p in inner
                ]
        parts = split(piece, mentions)
        if parts and visible and node.op != "select":
            # Weights that may be zero or infinite are best left where they stand.
            is_safe = node.op in ("add", "sub", "neg") or node.args[0].op == "const"
            return parts if is_safe and len(reads) > 2 else None
        return parts

    return pieces(whole(term.value, term.indices), step)


def sum_out(
    joint: Joint,
    variable: Variable,
    finite: Mapping[Variable, Values],
    key: Node,
    is_affordable: Callable[[list[tuple[Node, ...]]], bool],
) -> None:
    """`finite` holds the discrete variables that are still there, this one among them.

    `is_affordable` gets the nests of loops that would be run for each of its values.
    """
    terms, mentions, shape = (
        joint.mentioning([variable]),
        Mentions([variable]),
        joint.shape(variable),
    )
    others = Mentions([other for other in finite if other is not variable])
    own: list[tuple[Piece, Node]] = []
    rest: list[Term] = []
    for term in terms:
        found = list(narrow_pieces(term, mentions))
        rest += regrouped(term, [piece for piece in found if not mentions(piece.node)])
        for piece in found:
            reads = mentions.reads(piece.node)
            if len(reads) > 1 or (reads and not is_visible(reads[0], piece.indices)):
                raise Obstacle("its elements depend on each other", term.span)
            if reads and others(piece.value) and not _is_local(piece, reads[0], shape, others):
                raise Obstacle("it is tied to many elements of another discrete unknown", term.span)
            own += [(piece, read) for read in reads]
    values = finite[variable]
    at = tuple(ir.fresh_index(size) for size in shape)
    case = ir.fresh_index(values.size)
    turns = {}
    if values.size > _WRITTEN_OUT:
        turns = {pair: turn for pair in own if (turn := change_points.turn_of(*pair, mentions))}
    turning = [turns[pair] for pair in own if pair in turns]
    own = [pair for pair in own if pair not in turns]
    if not is_affordable(list(dict.fromkeys(piece.indices for piece, _ in own))):
        raise Obstacle(f"a sum over its {values.size:,} values would be too costly")

    def shares(case: Node) -> list[Share]:
        value = values.at(case, variable.type)
        return [Share(p.indices, read.args, ir.replace(p.value, {read: value})) for p, read in own]

    is_scattered = not all(is_aligned(p.indices, read.args, shape) for p, read in own)
    if (
        values.size == 2
        and is_scattered
        and all(joint.guarantees.is_finite(p.value) for p, _ in own)
    ):
        # Only the difference between the two cases has to be gathered for each element.
        first, second = shares(ir.ZERO), shares(ir.ONE)
        rest += [Term(variable.span, share.indices, share.value) for share in first]
        gaps = [
            a._replace(value=ir.sub(b.value, a.value)) for a, b in zip(first, second, strict=True)
        ]
        score = ir.masked(ir.eq(case, 1), gathered(gaps, shape)(at))
    elif values.size <= _WRITTEN_OUT:
        score = ir.MINUS_INF
        for k in reversed(range(values.size)):
            each = gathered(shares(ir.const(k)), shape)(at)
            score = each if k == values.size - 1 else ir.select(ir.eq(case, k), each, score)
    else:
        spread = [Share((*s.indices, case), (*s.at, case), s.value) for s in shares(case)]
        score = gathered(spread, [*shape, ir.size_of(case)])((*at, case))
        if turning:
            score = ir.add(score, change_points.totals(turning, at, values.low, case))
    if math.prod(finite[read.attr].size for read in others.reads(score)) > MAX_NEIGHBOUR_CASES:
        raise Obstacle("it is tied to too many other discrete unknowns", variable.span)
    if any(term.wall for term in terms):
        # Beyond a wall, the other terms need not be numbers.
        score = ir.select(ir.lt(score, ir.INF), score, ir.MINUS_INF)
    joint.replace(terms, [*rest, Term(variable.span, at, ir.reduce("logsumexp", case, score))])
    drawn = values.at(pick(case, score, key_at(key, at)), variable.type)
    joint.recoveries[variable] = lambda where: ir.substitute(
        drawn, dict(zip(at, where, strict=True))
    )
    joint.conditionals[variable] = lambda where: ir.substitute(
        probability(case, score), dict(zip((*at, case), where, strict=True))
    )


def _is_local(piece: Piece, read: Node, shape: Sequence[Node], others: Mentions) -> bool:
    """Whether one element's sum reads the same few elements of the others throughout."""
    reads = others.reads(piece.value)
    if not any(other.free for other in reads):
        return True
    return is_aligned(piece.indices, read.args, shape) and all(
        is_visible(r, read.args) for r in reads
    )
