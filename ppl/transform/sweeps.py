"""Gibbs and slice updates, one element after another, derived from the terms that read each."""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.analysis.terms import Mentions, Piece, Term, is_aligned
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.transform.chance import key_at, pick, uniform
from ppl.transform.joint import split_guard
from ppl.transform.resolve import Reader
from ppl.transform.sum_out import Values, is_visible, narrow_pieces

# An impossible term counts as this, so that a chain which starts among walls moves to fewer.
_FLOOR = -1e14
_SHRINKS = 60


class Site:
    """The element that is being updated. Earlier ones have their new values, in slot 0."""

    def __init__(self, variable: Variable, shape: Sequence[Node], old: Reader) -> None:
        self.variable, self.shape = variable, list(shape)
        self.at = [ir.fresh_index(size) for size in shape]
        self.state = ir.fresh_state(varies=True)
        self.layout: list[tuple[ir.Type, Sequence[Node]]] = []
        self.old, self._old_at = old(self.at), old
        self.new = self.array(variable.type, shape)

    def array(self, type: ir.Type, shape: Sequence[Node]) -> Node:
        self.layout.append((type, shape or [ir.ONE]))
        return ir.view(self.state, len(self.layout) - 1, *self.layout[-1])

    def write(self, array: Node, value: Node, at: Sequence[Node]) -> Node:
        return ir.put(value, at or [ir.ZERO], array.attr)

    def finish(self, steps: Sequence[Node], first: Sequence[Node] = ()) -> Callable[[Node], Reader]:
        """Runs the steps at every element. Gives readers of the finished arrays."""
        update = ir.together([ir.step(self.state, step) for step in steps])
        for index in reversed(self.at):
            update = ir.loop(index, update, ir.UP)
        done = ir.recurrence(
            self.state,
            ir.together([*(ir.step(self.state, step) for step in first), update]),
            self.layout,
        )
        return lambda array: lambda at: ir.get(ir.part(done, array.attr), *(at or [ir.ZERO]))

    def log_density(self, terms: Sequence[Term], candidate: Node) -> Node:
        """Of the terms that read this element, with `candidate` in its place."""
        mentions = Mentions([self.variable])
        found = (piece for term in terms for piece in narrow_pieces(term, mentions))
        return ir.real(
            ir.total(self._local(p, mentions, candidate) for p in found if mentions(p.node))
        )

    def _local(self, piece: Piece, mentions: Mentions, candidate: Node) -> Node:
        reads, here = mentions.reads(piece.node), ir.flat_position(self.at, self.shape)

        def value(own: Node | None) -> Node:
            def rule(node: Node) -> Node | None:
                if node.op != "read" or node.attr is not self.variable:
                    return None
                if node is own or not node.args:
                    return candidate
                there = ir.flat_position(node.args, self.shape)
                other = ir.select(
                    ir.lt(there, here), ir.get(self.new, *node.args), self._old_at(node.args)
                )
                return ir.select(ir.eq(there, here), candidate, other)

            total = ir.Rewriter(rule)(piece.value)
            return ir.select(ir.and_(ir.lt(_FLOOR, total), ir.lt(total, ir.INF)), total, _FLOOR)

        if not self.shape or not all(is_visible(read, piece.indices) for read in reads):
            return ir.sum_over(piece.indices, value(None))
        parts = []
        for place, read in enumerate(reads):
            # An iteration that reads this element twice still counts once.
            earlier = (ir.ne(ir.flat_position(r.args, self.shape), here) for r in reads[:place])
            loops, renaming = self.iterations(piece, read)
            parts.append(
                ir.sum_over(
                    loops, ir.substitute(ir.masked(ir.conjunction(earlier), value(read)), renaming)
                )
            )
        return ir.total(parts)

    def iterations(self, piece: Piece, read: Node) -> tuple[list[Node], dict[Node, Node]]:
        """Loops over just those iterations of a piece in which `read` is this element."""
        if is_aligned(piece.indices, read.args, self.shape):
            renaming = dict(zip(read.args, self.at, strict=True))
            return [
                ir.substitute(i, renaming) for i in piece.indices if i not in renaming
            ], renaming
        row, loops = ir.enumerated(piece.indices)
        element = ir.select(split_guard(piece.mask)[0], ir.flat_position(read.args, self.shape), -1)
        count, here = ir.element_count(self.shape), ir.flat_position(self.at, self.shape)
        index, found = ir.rows_with_key(row, ir.substitute(element, loops), count, here)
        return [index], {old: ir.substitute(new, {row: found}) for old, new in loops.items()}


def gibbs(site: Site, terms: Sequence[Term], values: Values, key: Node) -> Reader:
    case = ir.fresh_index(values.size)
    score = site.log_density(terms, values.at(case, site.variable.type))
    new = values.at(pick(case, score, key_at(key, site.at)), site.variable.type)
    return site.finish([site.write(site.new, new, site.at)])(site.new)


def slice_step(
    site: Site, terms: Sequence[Term], old_width: Reader, adapting: Node, key: Node
) -> tuple[Reader, Reader]:
    """Shrinks an interval of random length until a point in it is above the slice (Neal, 2003).

    A whole number takes part as a real whose fraction is random. Gives the new values and widths.
    """
    key, is_real = key_at(key, site.at), site.variable.type is ir.REAL
    height, place, fraction, stretch = (uniform(key_at(key, [-k])) for k in range(1, 5))

    def value_at(point: Node) -> Node:
        return point if is_real else ir.convert(ir.apply("floor", point), site.variable.type)

    start = site.old if is_real else ir.add(site.old, fraction)
    level = ir.add(site.log_density(terms, site.old), ir.log(height))
    # Now and then a far longer interval, for heavy tails and other modes.
    length = ir.div(old_width(site.at), stretch)
    state, k = ir.fresh_state(varies=True), ir.fresh_index(_SHRINKS)
    ends = [ir.add(ir.const(_SHRINKS), 1)]
    layout = [(ir.REAL, ends), (ir.REAL, ends), (ir.INT, ends), (ir.REAL, [ir.ONE])]
    lows, highs, done = (ir.view(state, slot, *layout[slot]) for slot in range(3))
    low, high, finished = (ir.get(array, k) for array in (lows, highs, done))
    point = ir.add(low, ir.mul(uniform(key_at(key, [k])), ir.sub(high, low)))
    # A loop of one turn or none, so that a finished search evaluates no more densities.
    once = ir.fresh_index(ir.sub(1, finished))
    accepted = ir.reduce(
        "or", once, ir.lt(level, site.log_density(terms, value_at(ir.add(point, once))))
    )
    following, is_left = [ir.add(k, 1)], ir.lt(point, start)
    shrink = [
        ir.put(ir.select(is_left, point, low), following, 0),
        ir.put(ir.select(is_left, high, point), following, 1),
        ir.put(ir.add(finished, accepted), following, 2),
        ir.put(ir.masked(accepted, point), [ir.ZERO], 3),
    ]
    first_low = ir.sub(start, ir.mul(place, length))
    opening = [ir.put(first_low, [ir.ZERO], 0), ir.put(ir.add(first_low, length), [ir.ZERO], 1)]
    steps = [
        ir.step(state, ir.together(opening)),
        ir.loop(k, ir.step(state, ir.together(shrink)), ir.UP),
    ]
    search = ir.recurrence(state, ir.together(steps), layout)
    moved = ir.ne(ir.get(ir.part(search, 2), ir.const(_SHRINKS)), 0)
    end = ir.select(moved, ir.get(ir.part(search, 3), ir.ZERO), start)
    widths, before = site.array(ir.REAL, site.shape), old_width(site.at)
    learnt = ir.add(ir.mul(0.9, before), ir.mul(0.4, ir.abs_(ir.sub(end, start))))
    writes = [
        site.write(site.new, value_at(end), site.at),
        site.write(widths, ir.select(adapting, learnt, before), site.at),
    ]
    reader = site.finish([ir.together(writes)])
    return reader(site.new), reader(widths)
