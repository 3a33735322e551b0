"""The values that the priors leave plausible, by interval arithmetic on each distribution's `draw`.

A range errs on the wide side, and is unbounded under a heavy tail, which the data can overrule.
"""

import math
from collections.abc import Callable

from ppl import ir
from ppl.analysis.bounds import Bounds, Range
from ppl.diagnostics import PplError
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Variable

PRIOR_REACH = 5.0


class Plausible:
    """`data` gives the range of an input."""

    def __init__(self, data: Callable[[Node], Range] = lambda source: Range()) -> None:
        self._data = data
        self._variables: dict[Variable, Range] = {}
        self._bounds: dict[float, Bounds] = {}

    def of(self, node: Node, reach: float) -> Range:
        """With each random number of `node` itself within `reach` normal sds of its median."""
        if reach not in self._bounds:
            self._bounds[reach] = Bounds(lambda leaf: self._known(leaf, reach))
        return self._bounds[reach](node)

    def variable(self, variable: Variable) -> Range:
        if variable not in self._variables:
            self._variables[variable] = Range()  # for a recurrence that reads itself
            ranges = [self._defined(definition) for definition in variable.definitions] or [Range()]
            self._variables[variable] = Range(
                min(r.low for r in ranges), max(r.high for r in ranges)
            )
        return self._variables[variable]

    def _defined(self, definition: Assignment | Draw) -> Range:
        if isinstance(definition, Assignment):
            return self.of(definition.value, PRIOR_REACH)
        law = definition.law
        try:
            drawn = self.of(law.sample(), PRIOR_REACH)
        except PplError:
            drawn = Range()
        low, high = (self.of(bound, PRIOR_REACH) for bound in (law.support.low, law.support.high))
        return Range(max(drawn.low, low.low), min(drawn.high, high.high))

    def _known(self, node: Node, reach: float) -> Range | None:
        source = node.args[0] if node.op == "get" else node
        if source.op == "input" and source.attr.role == "data":
            return self._data(source)
        if node.op == "read":
            return self.variable(node.attr)
        if node.op in ("convert", "floor", "ceil", "round") and node.args[0].type is ir.REAL:
            low, high = self.of(node.args[0], reach)
            return Range(low - 1 if low < 0 else max(low - 1, 0), high + 1)
        if node.op == "random":
            return _random(node.attr, [self.of(arg, reach) for arg in node.args[1:]], reach)
        return None


def _random(name: str, parameters: list[Range], reach: float) -> Range:
    tail = math.erfc(reach / math.sqrt(2)) / 2
    match name, parameters:
        case "normal", _:
            return Range(-reach, reach)
        case "uniform", _:
            return Range(tail, 1 - tail)
        case "log_gamma", [Range(low, high)] if low > 1e-3:
            # The left tail is below x^shape / shape!, and a gamma's root has an sd of at most 1/2.
            least = (math.log(tail) + math.lgamma(low + 1)) / low
            if (root := math.sqrt(low) - reach / 2 - 0.5) > 0:
                least = max(least, 2 * math.log(root))
            return Range(least, 2 * math.log(math.sqrt(high) + reach * 0.6 + 0.1))
        case "poisson", [Range(low, high)] if low >= 0:
            least = max(math.sqrt(low) - reach * 0.6 - 1, 0)
            return Range(least**2, (math.sqrt(high) + reach * 0.6 + 1) ** 2)
    return Range()
