"""Summing out a discrete chain by the forward algorithm, on scaled probabilities."""

import math
from collections.abc import Callable, Sequence

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.analysis.terms import Mentions, Obstacle, Piece, Share, Term, gathered, regrouped
from ppl.ir import Node
from ppl.ir.model import Variable, expressions
from ppl.transform.chance import key_at, pick_by_weight
from ppl.transform.joint import Joint
from ppl.transform.sum_out import Values, is_visible, narrow_pieces

_WRITTEN_OUT = 6
_LARGEST_LOG = 100


def sum_out_chain(joint: Joint, variable: Variable, values: Values, key: Node) -> None:
    """For a variable whose elements meet only their neighbours, in moves that are all possible
    and have plain probabilities. Scaled probabilities then cannot underflow; the general solver
    takes the other cases."""
    terms, mentions, shape = (
        joint.mentioning([variable]),
        Mentions([variable]),
        joint.shape(variable),
    )
    singles: list[tuple[Piece, Node]] = []
    moves: list[tuple[Piece, Node, Node]] = []
    rest: list[Term] = []
    for term in terms:
        found = list(narrow_pieces(term, mentions))
        rest += regrouped(term, [piece for piece in found if not mentions(piece.node)])
        for piece in found:
            reads = mentions.reads(piece.node)
            if (
                term.wall
                or len(reads) > 2
                or not all(is_visible(read, piece.indices) for read in reads)
            ):
                raise Obstacle("it is not a plain chain", term.span)
            if len(reads) == 2:
                moves.append((piece, *_in_order(reads[0], reads[1], term)))
            singles += [(piece, read) for read in reads[: len(reads) == 1]]
    if len(moves) != 1 or not joint.guarantees.is_finite(moves[0][0].node):
        raise Obstacle("it is not a plain chain", variable.span)
    if not _is_moderate(ir.mul(moves[0][0].weight, moves[0][0].node), mentions):
        raise Obstacle("a move may be too unlikely for scaled probabilities", variable.span)
    count, size = ir.element_count(shape) if len(shape) > 1 else shape[0], values.size

    def place(read: Node) -> tuple[Node]:
        return (ir.flat_position(read.args, shape),)

    def case(k: Node) -> Node:
        return values.at(k, variable.type)

    def log_evidence(t: Node, k: Node) -> Node:
        shares = [
            Share(p.indices, place(read), ir.replace(p.value, {read: case(k)}))
            for p, read in singles
        ]
        if k.op == "const":
            return gathered(shares, [count])([t])
        spread = [Share((*s.indices, k), (k, *s.at), s.value) for s in shares]
        return gathered(spread, [ir.const(size), count])([k, t])

    piece, before, now = moves[0]
    linked = gathered([Share(piece.indices, place(now), ir.real(piece.mask))], [count])

    def log_move(t: Node, j: Node, k: Node) -> Node:
        value = ir.replace(ir.mul(piece.weight, piece.node), {before: case(j), now: case(k)})
        if value.free.isdisjoint(piece.indices):
            return value
        more = [index for index in (j, k) if index.op != "const"]
        share = Share((*piece.indices, *more), (*more, *place(now)), ir.masked(piece.mask, value))
        return gathered([share], [*map(ir.size_of, more), count])([*more, t])

    if piece.mask.varies or len(piece.indices) != len(shape) or not _is_one_each(now, piece):
        raise Obstacle("it is not a plain chain", variable.span)
    chain = _Chain(count, size, log_evidence, log_move, lambda t: ir.ne(linked([t]), 0))
    joint.replace(terms, [*rest, Term(variable.span, (), chain.log_total)])
    path = chain.draw(key)
    joint.recoveries[variable] = lambda at: case(ir.get(path, ir.flat_position(at, shape)))


def _is_moderate(log_move: Node, mentions: Mentions) -> bool:
    """Whether it is made of logs of probabilities as they are given. One that is computed on the
    log scale, such as a penalty or a softmax, can lie below the log of the least double."""

    def parts(node: Node) -> Sequence[Node]:
        if node.op == "select":
            return node.args[1:]
        return node.args if node.op in ("add", "sub", "neg") and mentions(node) else ()

    def is_plain(leaf: Node) -> bool:
        if leaf.op == "const":
            return bool(abs(leaf.attr) < _LARGEST_LOG)
        return leaf.op in ("log", "log1p") and not any(
            n.op in ("exp", "pow") or (n.op == "sigmoid" and _may_be_large(n.args[0]))
            for n in ir.postorder([leaf])
        )

    return all(is_plain(node) for node in ir.postorder([log_move], parts) if not parts(node))


def _may_be_large(logit: Node) -> bool:
    """Whether data or a large number bears on it, or on the priors behind it. If not, evidence
    alone never makes a move so unlikely that underflow would change the posterior."""
    behind = reachable(variables_read([logit]), parents)
    priors = [node for v in behind for d in v.definitions for node in expressions(d)]
    return bool(logit.free) or any(
        (node.op == "input" and node.type is ir.REAL)
        or (node.op == "const" and _LARGEST_LOG < abs(node.attr) < math.inf)
        for node in ir.postorder([logit, *priors])
    )


def _bare(position: Node) -> Node:
    """Where a term counts, its indices are in range, and no first row looks back."""
    while position.op in ("clamp", "within") or (
        position.op == "select" and ir.is_const(position.args[1], -1)
    ):
        position = position.args[2 if position.op == "select" else 0]
    return position


def _in_order(a: Node, b: Node, term: Term) -> tuple[Node, Node]:
    gap = ir.linear(ir.sub(_bare(b.args[-1]), _bare(a.args[-1])))
    if a.args[:-1] != b.args[:-1] or gap not in ({ir.ONE: 1}, {ir.ONE: -1}):
        raise Obstacle("it is not a plain chain", term.span)
    return (a, b) if gap[ir.ONE] == 1 else (b, a)


def _is_one_each(read: Node, piece: Piece) -> bool:
    """Whether each iteration of the piece is about another element."""
    atoms = [[atom for atom in ir.linear(_bare(position)) if atom.free] for position in read.args]
    return all(len(own) == 1 for own in atoms) and {own[0] for own in atoms} == set(piece.indices)


class _Chain:
    """Each step is scaled by numbers that carry no gradient, and that the total gives back."""

    def __init__(
        self,
        count: Node,
        size: int,
        log_evidence: Callable[[Node, Node], Node],
        log_move: Callable[[Node, Node, Node], Node],
        linked: Callable[[Node], Node],
    ) -> None:
        self._count, self._size, self._log_move, self._linked = count, size, log_move, linked
        state, t = ir.fresh_state(varies=True), ir.fresh_index(count)
        rows = ir.add(ir.maximum(count, 0), 1)
        self._is_small = size <= _WRITTEN_OUT
        layout = (
            [(ir.REAL, [rows])] * size if self._is_small else [(ir.REAL, [rows, ir.const(size)])]
        )
        views = [ir.view(state, slot, *array) for slot, array in enumerate(layout)]
        peak = ir.frozen(self._over("max", lambda k: log_evidence(t, k)))

        def advanced(k: Node) -> Node:
            reached = self._over(
                "add", lambda j: ir.mul(self._element(views, t, j), self._move(t, j, k))
            )
            shrink = ir.frozen(ir.div(1, self._over("add", lambda j: self._element(views, t, j))))
            return ir.mul(ir.mul(reached, ir.exp(ir.sub(log_evidence(t, k), peak))), shrink)

        start = self._fill(ir.ZERO, lambda k: ir.const(1 / size))
        steps = [
            ir.step(state, start),
            ir.loop(t, ir.step(state, self._fill(ir.add(t, 1), advanced)), ir.UP),
        ]
        whole = ir.recurrence(state, ir.together(steps), layout)
        self._forward = [ir.part(whole, slot) for slot in range(len(layout))]

        def log_sum(row: Node) -> Node:
            return ir.log(self._over("add", lambda k: self._element(self._forward, row, k)))

        scales = ir.add(
            ir.add(peak, ir.frozen(log_sum(t))), ir.masked(linked(t), self._highest_move(t))
        )
        self.log_total = ir.add(ir.reduce("add", t, scales), log_sum(ir.sub(rows, 1)))

    def _cases(self) -> list[Node]:
        return (
            [ir.const(k) for k in range(self._size)]
            if self._is_small
            else [ir.fresh_index(self._size)]
        )

    def _over(self, kind: str, each: Callable[[Node], Node]) -> Node:
        cases = self._cases()
        return (
            ir.combine(kind, map(each, cases), 0)
            if self._is_small
            else ir.reduce(kind, cases[0], each(cases[0]))
        )

    def _element(self, arrays: Sequence[Node], row: Node, k: Node) -> Node:
        return ir.get(arrays[k.attr], row) if self._is_small else ir.get(arrays[0], row, k)

    def _fill(self, row: Node, each: Callable[[Node], Node]) -> Node:
        cases = self._cases()
        if self._is_small:
            return ir.together(ir.put(each(k), [row], k.attr) for k in cases)
        return ir.loop(cases[0], ir.put(each(cases[0]), [row, cases[0]]))

    def _highest_move(self, t: Node) -> Node:
        return ir.frozen(
            self._over("max", lambda j: self._over("max", lambda k: self._log_move(t, j, k)))
        )

    def _move(self, t: Node, j: Node, k: Node) -> Node:
        return ir.select(
            self._linked(t), ir.exp(ir.sub(self._log_move(t, j, k), self._highest_move(t))), 1.0
        )

    def draw(self, key: Node) -> Node:
        """Backwards, each element given the next."""
        state, t, j = (
            ir.fresh_state(varies=True),
            ir.fresh_index(self._count),
            ir.fresh_index(self._size),
        )
        following = ir.clamp(ir.add(t, 1), self._count)
        path = ir.view(state, 0, ir.INT, [self._count])
        chosen = ir.within(ir.get(path, following), ir.const(self._size))

        def at(case: Node, each: Callable[[Node], Node]) -> Node:
            first, *others = self._cases()
            value = each(first) if self._is_small else ir.substitute(each(first), {first: case})
            for k in others:
                value = ir.select(ir.eq(case, k), each(k), value)
            return value

        def weight(j: Node) -> Node:
            move = ir.select(
                ir.lt(ir.add(t, 1), self._count),
                at(chosen, lambda k: self._move(following, j, k)),
                1.0,
            )
            return ir.mul(self._element(self._forward, ir.add(t, 1), j), move)

        step = ir.step(state, ir.put(pick_by_weight(j, at(j, weight), key_at(key, [t])), [t]))
        return ir.part(
            ir.recurrence(state, ir.loop(t, step, ir.DOWN), [(ir.INT, [self._count])]), 0
        )
