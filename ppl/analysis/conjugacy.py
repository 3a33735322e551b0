"""Conjugacy, read from the log density: is each term linear in one family's statistics?"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ppl import ir
from ppl.analysis.guarantees import whole_matrix
from ppl.analysis.monomials import monomials
from ppl.analysis.terms import (
    Mentions,
    Obstacle,
    Piece,
    Share,
    Term,
    element_of,
    opened,
    pieces,
    regrouped,
    split,
    whole,
)
from ppl.ir import Node
from ppl.ir.model import Variable

Family = Literal["beta", "gamma", "dirichlet", "inverse-wishart"]
# log x, log(1 - x), log det X, the elements of the inverse of X, or a power of x.
Statistic = Literal["log", "log1m", "logdet", "inverse"] | float

_ONE = ir.const(1.0)
_ALLOWED = {
    "beta": {"log", "log1m"},
    "dirichlet": {"log"},
    "inverse-wishart": {"logdet", "inverse"},
}


class Conjugacy(NamedTuple):
    """The terms that hold the variable are the `rest`, plus each statistic times its shares."""

    variable: Variable
    family: Family
    shares: dict[Statistic, list[Share]]
    rest: list[Term]

    @property
    def power(self) -> float:
        """Of a gamma family: the power of the variable that has a gamma distribution."""
        return next(statistic for statistic in self.shares if isinstance(statistic, float))

    @property
    def name(self) -> str:
        return "inverse gamma" if self.family == "gamma" and self.power == -1 else self.family


def family_of(variable: Variable) -> Family | None:
    """The family that its support would allow."""
    supports = [draw.law.support for draw in variable.draws]
    if len(supports) != len(variable.definitions) or variable.type is not ir.REAL:
        return None
    found: set[Family | None] = set()
    for support in supports:
        if support.structure:
            by_structure: dict[str, Family] = {
                "simplex": "dirichlet",
                "covariance": "inverse-wishart",
            }
            found.add(by_structure.get(support.structure))
        elif support.atoms or not ir.is_const(support.low, 0):
            found.add(None)
        else:
            is_unit = ir.is_const(support.high, 1)
            found.add("beta" if is_unit else "gamma" if support.high is ir.INF else None)
    return found.pop() if len(found) == 1 else None


def conjugacy(variable: Variable, terms: Sequence[Term]) -> Conjugacy:
    """Raises an Obstacle that names the first term in the way."""
    family = family_of(variable)
    if family is None:
        raise Obstacle("no conjugate family has its support", variable.span)
    expansion, rest = _Expansion(variable), []
    shares: dict[Statistic, list[Share]] = {}
    for term in terms:
        if term.wall:
            raise Obstacle("a condition on it cuts its distribution off", term.span)
        others = []
        for piece in pieces(whole(term.value, term.indices), expansion.step):
            if not expansion.mentions(piece.node):
                others.append(piece)
                continue
            found = expansion.statistic(piece)
            if found is None or not _fits(family, found[0], shares):
                raise Obstacle(f"it enters the density in a way that no {family} allows", term.span)
            shares.setdefault(found[0], []).append(found[1])
        rest += regrouped(term, others)
    if family == "gamma" and not any(isinstance(statistic, float) for statistic in shares):
        raise Obstacle("nothing in the density keeps it from growing", variable.span)
    return Conjugacy(variable, family, shares, rest)


def _fits(family: Family, statistic: Statistic, known: dict[Statistic, list[Share]]) -> bool:
    if family != "gamma":
        return statistic in _ALLOWED[family]
    powers = {s for s in (*known, statistic) if isinstance(s, float)}
    return len(powers) <= 1 and (statistic == "log" or isinstance(statistic, float))


def _raised(read: Node, power: float) -> Node:
    """A form that the constructors leave alone, so that `statistic` can find it again."""
    return read if power == 1 else ir.special("power", read, power)


class _Expansion:
    def __init__(self, variable: Variable) -> None:
        self.mentions = Mentions([variable])

    def step(self, piece: Piece) -> list[Piece] | None:
        node, mentions = piece.node, self.mentions
        if not mentions(node) or node.op == "read":
            return None
        if node.op in ("log", "log1p"):
            return self._of_log(piece)
        if node.op == "times" and not mentions(node.args[1]):
            return [piece.holding(node.args[0], node.args[1])]
        if self._matrix_share(piece) is not None:
            return None
        if parts := split(piece, mentions):
            return parts
        if (found := monomials(node, mentions)) is None:
            return None
        return [
            piece.holding(_raised(m.read, m.power) if m.read else _ONE, m.factor, m.mask)
            for m in found
        ]

    def _of_log(self, piece: Piece) -> list[Piece] | None:
        node, mentions = piece.node, self.mentions
        (inner,) = node.args
        if node.op == "log1p":
            if inner.op != "neg":
                return None
            return None if inner.args[0].op == "read" else self._of_complement(piece, inner.args[0])
        args = inner.args
        if inner.op == "read":
            return None
        if inner.op == "sub" and ir.is_const(args[0], 1):
            return [piece.holding(ir.log1p(ir.neg(args[1])))]
        if inner.op == "exp":
            return [piece.holding(args[0])]
        if inner.op == "select" and not mentions(args[0]):
            return [piece.holding(ir.select(args[0], ir.log(args[1]), ir.log(args[2])))]
        if found := monomials(inner, mentions):
            logs = [(m, ir.mul(m.power, ir.log(m.read)) if m.read else 0.0) for m in found]
            return [piece.holding(ir.add(ir.log(m.factor), log), mask=m.mask) for m, log in logs]
        # Any factor of a density's log that is no monomial is 1 - x, or else the search fails.
        if inner.op in ("mul", "div"):
            combine = ir.add if inner.op == "mul" else ir.sub
            return [piece.holding(combine(ir.log(args[0]), ir.log(args[1])))]
        if inner.op == "square":
            return [piece.holding(ir.log(args[0]), ir.const(2.0))]
        if inner.op == "pow" and not mentions(args[1]):
            return [piece.holding(ir.times(args[1], ir.log(args[0])))]
        return None

    def _of_complement(self, piece: Piece, p: Node) -> list[Piece] | None:
        """log(1 - p)."""
        args = p.args
        if p.op == "sub" and ir.is_const(args[0], 1):
            return [piece.holding(ir.log(args[1]))]
        if p.op == "select" and not self.mentions(args[0]):
            return [
                piece.holding(ir.select(args[0], *(ir.log1p(ir.neg(side)) for side in args[1:])))
            ]
        for flag, other in (args, args[::-1]) if p.op == "mul" else ():
            if flag.op == "convert" and flag.args[0].type is ir.BOOL and not self.mentions(flag):
                return [piece.holding(ir.log1p(ir.neg(other)), mask=flag.args[0])]
        return None

    def statistic(self, piece: Piece) -> tuple[Statistic, Share] | None:
        if found := self._matrix_share(piece):
            return found
        read = node = piece.node
        kind: Statistic = 1.0
        if node.op == "special" and node.attr == "power":
            read, kind = node.args[0], node.args[1].attr
        elif node.op == "log":
            read, kind = node.args[0], "log"
        elif node.op == "log1p" and node.args[0].op == "neg":
            read, kind = node.args[0].args[0], "log1m"
        if read.op != "read" or any(map(self.mentions, read.args)):
            return None
        return kind, Share(piece.indices, read.args, ir.masked(piece.mask, piece.weight))

    def _matrix_share(self, piece: Piece) -> tuple[Statistic, Share] | None:
        """The forms in which normal and Wishart densities hold a covariance matrix X."""
        node = piece.node

        def share(
            kind: Statistic, matrix: Node, at: list[Node], value: Node | float
        ) -> tuple[Statistic, Share] | None:
            read = whole_matrix(matrix)
            if read is None or any(map(self.mentions, (*read.args, ir.as_node(value)))):
                return None
            weight = ir.masked(piece.mask, ir.mul(piece.weight, value))
            return kind, Share((*piece.indices, *at), (*read.args[:-2], *at), weight)

        if _routine(node, "logdet"):
            return share("logdet", node.args[0].args[0], [], 1.0)
        if node.op != "reduce" or node.attr != "add":
            return None
        k, body = opened(node)
        i, j = ir.fresh_index(ir.size_of(k)), ir.fresh_index(ir.size_of(k))
        element = body.args[0] if body.op in ("log", "square") else body
        if element.op != "get" or k in element.args[0].free or {*element.args[1:]} != {k}:
            return None
        source = element.args[0]
        if source.shape[0] is not ir.size_of(k):
            return None
        if body.op == "log" and _routine(element, "cholesky"):
            return share("logdet", source.args[0], [], 0.5)
        if body is element and _routine(element, "solve") and len(source.shape) == 2:
            return share("inverse", source.args[0], [i, j], ir.get(source.args[1], j, i))
        if body.op == "square" and _routine(element, "solve_lower"):
            root, gap = source.args
            if root.op == "routine" and root.attr == "cholesky":
                return share(
                    "inverse", root.args[0], [i, j], ir.mul(element_of(gap, i), element_of(gap, j))
                )
        return None


def _routine(element: Node, name: str) -> bool:
    return element.op == "get" and element.args[0].op == "routine" and element.args[0].attr == name
