"""The warning for a prior that is far from the data's scale."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.bounds import Range
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import Observation, Variable, cell_source, data_cell
from ppl.ir.schema import missing_key
from ppl.lint import rules
from ppl.lint.plausible import PRIOR_REACH, Plausible
from ppl.recursion import deep_recursion

Values = NDArray[np.float64]

_MOSTLY = 1.2  # normal sds, which hold three quarters of the noise
_ENOUGH_FOR_QUARTILES = 20
_TOO_NOISY = 20  # times the spread of the data


@deep_recursion()
def scale_warnings(problem: Problem) -> tuple[Diagnostic, ...]:
    def data_range(source: Node) -> Range:
        values = problem.dataset.arrays.get(source.attr.key)
        if values is None or not values.size or np.isnan(values).all():
            return Range()
        return Range(float(np.nanmin(values)), float(np.nanmax(values)))

    plausible = Plausible(data_range)
    observations = [s for s in problem.model.statements if isinstance(s, Observation)]
    return rules.unsilenced(w for o in observations for w in _compare(problem, plausible, o))


def _compare(
    problem: Problem, plausible: Plausible, observation: Observation
) -> Iterator[Diagnostic]:
    support = observation.law.support
    if support.dimension or support.type is ir.BOOL:
        return
    try:
        drawn = observation.law.sample()
    except PplError:
        return
    values = _observed(problem, observation)
    if not values.size:
        return
    count, (lower, middle, upper) = values.size, np.quantile(values, [0.25, 0.5, 0.75])
    location, noise = _parts(drawn, plausible)
    centre, whole = plausible.of(location, _MOSTLY), plausible.of(drawn, PRIOR_REACH)
    # Were any one setting of the unknowns right, about half of the values would lie on each side.
    lopsided = max(0.8 * count, count / 2 + PRIOR_REACH * math.sqrt(count) / 2)
    one_sided = max(np.sum(values > centre.high), np.sum(values < centre.low))
    if one_sided > lopsided or not whole.low <= middle <= whole.high:
        finding = f"the data is around {middle:.3g}, but the priors put it {_in_words(centre)}"
        yield from _blame(problem, location, finding)
    elif noise and count >= _ENOUGH_FOR_QUARTILES:
        spread, allowed = upper - lower, plausible.of(noise, _MOSTLY)
        explained = centre.high - centre.low if location.free else 0.0
        finding = f"the middle half of the data spans {spread:.3g}, but the priors put its noise "
        if spread > explained + allowed.high - allowed.low:
            yield from _blame(problem, noise, finding + _in_words(allowed))
        elif 0 < _TOO_NOISY * spread < (least := plausible.of(_scale(noise), _MOSTLY).low):
            yield from _blame(problem, noise, finding + _in_words(Range(least)))


def _is_random(node: Node) -> bool:
    return any(part.op == "random" for part in ir.postorder([node]))


def _scale(noise: Node) -> Node:
    """Its factors that are not random."""
    if noise.op == "mul":
        return ir.mul(*map(_scale, noise.args))
    return ir.ONE if _is_random(noise) else noise


def _parts(drawn: Node, plausible: Plausible) -> tuple[Node, Node | None]:
    """A draw's median and the noise that is added to it. Failing that, the draw itself."""

    def is_symmetric(node: Node) -> bool:
        if node.op == "mul":
            return any(map(is_symmetric, node.args))
        low, high = plausible.of(node, _MOSTLY)
        return _is_random(node) and not variables_read([node]) and math.isclose(low, -high)

    if drawn.op == "exp":
        return ir.apply("exp", _parts(drawn.args[0], plausible)[0]), None
    if drawn.op == "add":
        for location, noise in (drawn.args, drawn.args[::-1]):
            if is_symmetric(noise) and not _is_random(location):
                return location, noise
    return (ir.ZERO, drawn) if is_symmetric(drawn) else (drawn, None)


def _observed(problem: Problem, observation: Observation) -> Values:
    """Empty if chance decides what is observed, as in a mixture, where any part may lie far off."""
    value, guard = observation.value, observation.guard
    loops = [*observation.indices, *observation.elements]
    if not all(map(problem.dependence.is_fixed, [value, guard, *loops])):
        return np.empty(0)
    for cell in filter(None, map(data_cell, ir.postorder([value]))):
        source, at = cell_source(cell)
        key = missing_key(source.attr.key)
        if len(at) == len(source.shape) and key in problem.dataset.arrays:
            guard = ir.and_(guard, ir.not_(ir.get(ir.input_(key, ir.BOOL, source.shape), *at)))
    value = ir.select(guard, ir.real(value), ir.NAN)
    if not ir.is_rectangular(loops):
        position, found = ir.enumerated(loops)
        loops, value = [position], ir.substitute(value, found)
    (values,) = problem.evaluate([ir.tabulate(loops, value)])
    finite: Values = values[np.isfinite(values)]
    return finite


def _in_words(allowed: Range) -> str:
    low, high = allowed.closed
    if math.isinf(low) or math.isinf(high):
        return f"below {high:.3g}" if math.isinf(low) else f"above {low:.3g}"
    return f"between {low:.3g} and {high:.3g}"


def _blame(problem: Problem, node: Node, finding: str) -> Iterator[Diagnostic]:
    """Names the intercept, if there is one, and else the first unknown that has no parent."""
    terms = ir.postorder([node], lambda n: n.args if n.op in ("add", "sub", "exp") else ())
    unknowns = problem.dependence.unknowns
    suspects = unknowns(term for term in terms if term.op == "read") or unknowns([node])
    suspects = [v for v in reachable(suspects, parents) if v.draws and v.type is ir.REAL]
    if suspects:
        variable = min(suspects, key=_depth_and_order)
        message = f"the prior of `{variable.name}` is far from the data's scale: {finding}"
        hint = "set the prior in the data's own units, or rescale the data"
        yield rules.warning(rules.OFF_SCALE, message, variable.draws[0].span, hint)


def _depth_and_order(variable: Variable) -> tuple[bool, float]:
    return any(parent is not variable for parent in parents(variable)), variable.draws[0].order
