"""Gibbs updates of discrete variables, with their Dirichlet neighbours integrated out."""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.analysis.conjugacy import Conjugacy
from ppl.analysis.terms import Mentions, Obstacle, Share, Term, gathered, is_aligned
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.transform.chance import key_at, pick_by_weight
from ppl.transform.joint import Joint, split_guard
from ppl.transform.resolve import Reader
from ppl.transform.sum_out import Values, is_visible
from ppl.transform.sweeps import Site

# In elements. Rows that start on one are read sooner after a count has changed.
_CACHE_LINE = 8


class Counts:
    """Each element of a discrete variable adds 1 to one cell of the counts of `proportions`, as
    long as `is_one_each` holds. The `others` of its shares add up to its prior."""

    def __init__(
        self, joint: Joint, proportions: Variable, share: Share, read: Node, others: list[Share]
    ) -> None:
        self.proportions, self.share, self.read = proportions, share, read
        self.shape, self._own_shape = joint.shape(proportions), joint.shape(read.attr)
        self._others = gathered(others, self.shape)
        self._counted = split_guard(_where_one(share.value) or ir.FALSE)[0]
        is_whole = len(read.args) == len(share.indices)
        self._is_aligned = is_whole and is_aligned(share.indices, read.args, self._own_shape)

    def prior(self, at: Sequence[Node]) -> Node:
        return ir.add(self._others(at), 1)

    @property
    def is_one_each(self) -> Node:
        if self._is_aligned:
            return ir.TRUE
        at = [ir.fresh_index(size) for size in self._own_shape]
        return ir.reduce_over("and", at, ir.le(self._total(ir.ONE, at), 1))

    def iteration(self, at: Sequence[Node]) -> tuple[dict[Node, Node], Node]:
        """The iteration of the share that reads this element, and whether any does."""
        if self._is_aligned:
            return dict(zip(self.read.args, at, strict=True)), ir.TRUE
        found: dict[Node, Node] = {}
        for index in self.share.indices:
            found[index] = ir.clamp(self._total(index, at), ir.substitute(ir.size_of(index), found))
        return found, ir.ne(self._total(ir.ONE, at), 0)

    def _total(self, value: Node, at: Sequence[Node]) -> Node:
        """Over the iterations that read this element."""
        put = ir.put(ir.masked(self._counted, value), self.read.args)
        return ir.get(ir.array(ir.INT, self._own_shape, ir.loop_over(self.share.indices, put)), *at)


def too_many_counts(variable: Variable, proportions: Variable) -> Obstacle:
    reason = f"an element of `{variable.name}` is not just one count for `{proportions.name}`"
    return Obstacle(reason)


def counts_of(joint: Joint, found: Conjugacy, variable: Variable) -> Counts | None:
    """None if the discrete variable has no say in this Dirichlet one."""
    mentions, shares = Mentions([variable]), found.shares.get("log", [])
    own = [share for share in shares if any(map(mentions, (*share.at, share.value)))]
    if not own:
        return None
    share, where = own[0], _where_one(own[0].value)
    reads = list({read for position in share.at for read in mentions.reads(position)})
    is_one = len(own) == len(reads) == 1 and where and not mentions(where)
    if not (is_one and is_visible(reads[0], share.indices)):
        raise too_many_counts(variable, found.variable)
    return Counts(joint, found.variable, share, reads[0], [s for s in shares if s is not share])


def _where_one(value: Node) -> Node | None:
    """Of a value that is 1 under some masks, and otherwise 0."""
    if value.op != "select":
        return ir.TRUE if ir.is_const(value, 1) else None
    test, then, otherwise = value.args
    if ir.is_const(then, 0):
        test, then, otherwise = ir.not_(test), otherwise, then
    inner = _where_one(then) if ir.is_const(otherwise, 0) else None
    return inner and ir.and_(test, inner)


def step(
    site: Site, terms: Sequence[Term], families: Sequence[Counts], values: Values, key: Node
) -> Reader:
    """Each Dirichlet variable is integrated out, and stands in by its counts."""
    case, type = ir.fresh_index(values.size), site.variable.type
    candidate = values.at(case, type)
    score = site.log_density(terms, candidate)
    weight = (
        ir.exp(ir.sub(score, ir.reduce("max", case, score)))
        if case in score.free
        else ir.const(1.0)
    )
    tallies = [_Tally(site, family) for family in families]
    for tally in tallies:
        weight = ir.mul(weight, tally.predictive(candidate))
    new = values.at(pick_by_weight(case, weight, key_at(key, site.at)), type)
    written = ir.get(site.new, *(site.at or [ir.ZERO]))
    # The next element leaves the counts before this one enters them, so as not to wait for it.
    leaving = ir.together([tally.add(site.old, -1.0) for tally in tallies])
    steps = [
        site.write(site.new, new, site.at),
        ir.substitute(
            leaving, _element_number(site, ir.add(ir.flat_position(site.at, site.shape), 1))
        ),
        ir.together([tally.add(written, 1.0) for tally in tallies]),
    ]
    first = [ir.together(map(stage, tallies)) for stage in (_Tally.count, _Tally.add_up)]
    first.append(ir.substitute(leaving, _element_number(site, ir.ZERO)))
    return site.finish(steps, first)(site.new)


def _element_number(site: Site, number: Node) -> dict[Node, Node]:
    """Past the end it is any element, since the counts have no more use."""
    at = {}
    for index, size in reversed(list(zip(site.at, site.shape, strict=True))):
        own = number if index is site.at[0] else ir.apply("mod", number, size)
        at[index], number = ir.clamp(own, size), ir.apply("floordiv", number, size)
    return at


class _Tally:
    """Concentrations, and their totals. The axes that the variable picks from come last, so that
    its candidates' cells are neighbours."""

    def __init__(self, site: Site, counts: Counts) -> None:
        self._site, self._counts = site, counts
        self._renaming, is_counted = counts.iteration(site.at)
        self._mask = ir.masked(is_counted, ir.substitute(counts.share.value, self._renaming))
        mentions = Mentions([site.variable])
        picked = [mentions(position) for position in counts.share.at]
        self._order = sorted(range(len(picked)), key=picked.__getitem__)
        *rows, width = (counts.shape[axis] for axis in self._order)
        if width.op == "const" and width.attr > _CACHE_LINE:
            width = ir.const(-(-width.attr // _CACHE_LINE) * _CACHE_LINE)
        self._cells = site.array(ir.REAL, [*rows, width])
        self._totals = site.array(ir.REAL, counts.shape[:-1]) if any(picked[:-1]) else None

    def _cell(self, value: Node) -> list[Node]:
        places = (
            ir.replace(position, {self._counts.read: value}) for position in self._counts.share.at
        )
        return [ir.substitute(place, self._renaming) for place in places]

    def _put(self, amount: Node, at: Sequence[Node]) -> Node:
        return self._site.write(self._cells, amount, [at[axis] for axis in self._order])

    def _put_total(self, amount: Node, at: Sequence[Node]) -> Node:
        return self._site.write(self._totals, amount, at[:-1]) if self._totals else ir.NOTHING

    def _every_cell(self, update: Callable[[list[Node]], Node]) -> Node:
        at = [ir.fresh_index(size) for size in self._counts.shape]
        return ir.loop_over([at[axis] for axis in self._order], update(at))

    def count(self) -> Node:
        prior = self._every_cell(lambda at: self._put(self._counts.prior(at), at))
        each = self._put(ir.real(self._mask), self._cell(self._site.old))
        return ir.together([prior, ir.loop_over(self._site.at, each)])

    def add_up(self) -> Node:
        return self._every_cell(
            lambda at: self._put_total(ir.get(self._cells, *[at[k] for k in self._order]), at)
        )

    def add(self, value: Node, amount: float) -> Node:
        change, at = ir.mul(amount, self._mask), self._cell(value)
        return ir.together([self._put(change, at), self._put_total(change, at)])

    def predictive(self, value: Node) -> Node:
        at = self._cell(value)
        # Adding 1 and taking it away again can round a tiny concentration below zero.
        share = ir.abs_(ir.get(self._cells, *[at[axis] for axis in self._order]))
        share = ir.div(share, ir.get(self._totals, *at[:-1])) if self._totals else share
        return ir.select(ir.ne(self._mask, 0), share, 1.0)
