"""Finding the intercept that the mean of a set of group effects trades off against."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.analysis.location_scale import location_scale
from ppl.analysis.terms import Mentions, Term
from ppl.ir import Node
from ppl.ir.model import Variable

# A change for each unit of a shift: numbers times factors that the shift leaves alone.
_Response = dict[Node, float]
_ONE = ir.const(1.0)


class Ridge(NamedTuple):
    """The data sees no change when all effects go up by t and the `intercept` down by `sign` t.

    One that `is_location` of the effects moves them along, so there the data sees the sum of the
    two. Without an intercept, the data sees only differences of the effects.
    """

    intercept: Variable | None
    sign: float = 1.0
    is_location: bool = False


def find_ridge(
    effects: Variable,
    locations: Mapping[Variable, Node],
    intercepts: Sequence[Variable],
    terms: Sequence[Term],
) -> Ridge | None:
    """`locations` are those of all the sets of effects."""

    def follows(variable: Variable, intercept: Variable) -> bool:
        return _Shift({intercept: 1.0}).response(locations[variable]) == {_ONE: 1.0}

    def is_unseen(moves: dict[Variable, float], intercept: Variable | None) -> bool:
        shift, priors = _Shift(moves), (effects, intercept)
        seen = (
            t for t in terms if getattr(t.origin, "variable", None) not in priors or not t.origin
        )
        return all(
            shift.response(term.value) == {}
            for term in seen
            if not moves.keys().isdisjoint(term.variables)
        )

    def is_circular(intercept: Variable, level: Node) -> bool:
        """The intercept is computed from the effects' mean, and that from their level and scale.
        These must not lead back to it, whether directly or through another intercept."""
        sources = _sources(effects, level)
        if intercept in sources:
            return True
        return any(map(_may_be_intercept, sources)) and any(
            intercept in _sources(other, location)
            for other, location in locations.items()
            if other is not effects
        )

    location = locations[effects]
    for intercept in intercepts:
        if follows(effects, intercept):
            rest = ir.replace(location, {intercept.read(()): ir.const(0.0)})
            if not is_circular(intercept, rest):
                return Ridge(intercept, is_location=True)
    if is_unseen({effects: 1.0}, effects):
        return Ridge(None)
    for intercept in intercepts:
        along = [intercept, *(other for other in locations if follows(other, intercept))]
        for sign in (1.0, -1.0):
            moves = {effects: 1.0, **dict.fromkeys(along, -sign)}
            if is_unseen(moves, intercept) and not is_circular(intercept, location):
                return Ridge(intercept, sign)
    return None


def _sources(effects: Variable, level: Node) -> list[Variable]:
    """All that the level and the effects' scale are computed from."""
    (draw,) = effects.draws
    form = location_scale(draw.law.logpdf, effects.read(draw.at), on_log_scale=False)
    assert form
    return list(reachable(variables_read([level, form.scale]), parents))


def _may_be_intercept(variable: Variable) -> bool:
    return not variable.axes and any(d.law.support.low is ir.MINUS_INF for d in variable.draws)


class _Shift:
    def __init__(self, moves: Mapping[Variable, float]) -> None:
        self._moves, self._mentions = moves, Mentions(moves)
        self._known: dict[Node, _Response | None] = {}

    def response(self, node: Node) -> _Response | None:
        """None where it is not linear."""
        if not self._mentions(node):
            return {}
        if node not in self._known:
            self._known[node] = self._find(node)
        return self._known[node]

    def _find(self, node: Node) -> _Response | None:
        if node.op == "read" and node.attr in self._moves:
            return {_ONE: self._moves[node.attr]}
        parts = [self.response(arg) for arg in node.args]
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        if not any(known):
            return {}
        if node.op in ("add", "sub", "neg"):
            signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[node.op]
            total: _Response = {}
            for sign, part in zip(signs, known, strict=True):
                for factor, number in part.items():
                    total[factor] = total.get(factor, 0.0) + sign * number
            return {factor: number for factor, number in total.items() if number}
        if node.op == "mul" and not all(known):
            part, other = (known[0], node.args[1]) if known[0] else (known[1], node.args[0])
            return {ir.mul(factor, other): number for factor, number in part.items()}
        return None
