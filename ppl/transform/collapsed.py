"""Gibbs updates of discrete variables, with their Dirichlet neighbours integrated out."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.conjugacy import Conjugacy
from ppl.analysis.terms import Mentions, Obstacle, Share, Term, gathered, is_aligned
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.transform.chance import key_at, pick_by_weight
from ppl.transform.joint import Joint
from ppl.transform.resolve import Reader
from ppl.transform.sum_out import Values
from ppl.transform.sweeps import Site


class Counts(NamedTuple):
    """Each element of a discrete variable adds 1 to one cell of a Dirichlet variable's counts.
    `prior` gives the concentration that all else adds up to."""

    share: Share
    read: Node
    shape: list[Node]
    prior: Reader


def counts_of(joint: Joint, found: Conjugacy, variable: Variable) -> Counts | None:
    """None if the discrete variable has no say in this Dirichlet one."""
    mentions, shape = Mentions([variable]), joint.shape(found.variable)
    shares = found.shares.get("log", [])
    own = [share for share in shares if any(map(mentions, (*share.at, share.value)))]
    if not own:
        return None
    share = own[0]
    reads = list({read for position in share.at for read in mentions.reads(position)})
    is_one_count = len(own) == len(reads) == 1 and _is_one(share.value)
    if not (
        is_one_count
        and not mentions(share.value)
        and len(reads[0].args) == len(share.indices)
        and is_aligned(share.indices, reads[0].args, joint.shape(variable))
    ):
        names = variable.name, found.variable.name
        raise Obstacle("an element of `{}` is not just one count for `{}`".format(*names))
    rest = gathered([other for other in shares if other is not share], shape)
    return Counts(share, reads[0], shape, lambda at: ir.add(rest(at), 1))


def _is_one(value: Node) -> bool:
    """Or else zero, under a mask."""
    if value.op == "select" and ir.is_const(value.args[2], 0):
        return _is_one(value.args[1])
    if value.op == "select" and ir.is_const(value.args[1], 0):
        return _is_one(value.args[2])
    return ir.is_const(value, 1)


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
    steps = [
        ir.together([tally.add(site.old, -1.0) for tally in tallies]),
        site.write(site.new, new, site.at),
        ir.together([tally.add(written, 1.0) for tally in tallies]),
    ]
    return site.finish(steps, ir.together([tally.start() for tally in tallies]))(site.new)


class _Tally:
    """Concentrations, and their totals. The axes that the variable picks from come last, so that
    its candidates' cells are neighbours."""

    def __init__(self, site: Site, counts: Counts) -> None:
        self._site, self._counts = site, counts
        self._renaming = dict(zip(counts.read.args, site.at, strict=True))
        self._mask = ir.substitute(counts.share.value, self._renaming)
        mentions = Mentions([site.variable])
        picked = [mentions(position) for position in counts.share.at]
        self._order = sorted(range(len(picked)), key=picked.__getitem__)
        self._cells = site.array(ir.REAL, [counts.shape[axis] for axis in self._order])
        self._totals = site.array(ir.REAL, counts.shape[:-1]) if any(picked[:-1]) else None

    def _cell(self, value: Node) -> list[Node]:
        places = (
            ir.replace(position, {self._counts.read: value}) for position in self._counts.share.at
        )
        return [ir.substitute(place, self._renaming) for place in places]

    def _put(self, amount: Node, at: Sequence[Node]) -> Node:
        site, cell = self._site, [at[axis] for axis in self._order]
        total = site.write(self._totals, amount, at[:-1]) if self._totals else ir.NOTHING
        return ir.together([site.write(self._cells, amount, cell), total])

    def start(self) -> Node:
        at = [ir.fresh_index(size) for size in self._counts.shape]
        prior = ir.loop_over(at, self._put(self._counts.prior(at), at))
        return ir.together([prior, ir.loop_over(self._site.at, self.add(self._site.old, 1.0))])

    def add(self, value: Node, amount: float) -> Node:
        return self._put(ir.mul(amount, self._mask), self._cell(value))

    def predictive(self, value: Node) -> Node:
        at = self._cell(value)
        # Adding 1 and taking it away again can round a tiny concentration below zero.
        share = ir.abs_(ir.get(self._cells, *[at[axis] for axis in self._order]))
        share = ir.div(share, ir.get(self._totals, *at[:-1])) if self._totals else share
        return ir.select(ir.ne(self._mask, 0), share, 1.0)
