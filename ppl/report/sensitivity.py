"""How far the estimates move if the priors, or the likelihood, are raised to a power near 1.

The draws are weighted, not made again. Only priors that read no other unknown are raised: the rest
say how the unknowns relate to each other, and belong to the model's structure.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.analysis.kinds import is_chain
from ppl.analysis.terms import Term
from ppl.backend.kernel import Floats
from ppl.forward.evaluation import at_draws
from ppl.inference.sample import Sample
from ppl.ir import Node
from ppl.recursion import deep_recursion
from ppl.results.elements import Elements
from ppl.transform.joint import Joint

THRESHOLD = 0.05
_POWER = 1.01
_MOST_PRIORS, _SHUFFLES = 200, 5


class Sensitivity(NamedTuple):
    """`prior` and `likelihood` are distances for each doubling of the power, and `chance` is what
    Monte Carlo error alone would give for the first. `shift` is the slope of the mean in the
    priors' power, in standard deviations, and `cause` the unknown whose prior adds most to it."""

    name: str
    prior: float
    likelihood: float
    chance: float
    shift: float
    cause: str

    @property
    def is_sensitive(self) -> bool:
        return self.prior > max(THRESHOLD, 3 * self.chance)


@deep_recursion()
def sensitivities(
    sample: Sample, shown: Sequence[tuple[Elements, int]], threads: int
) -> list[Sensitivity]:
    problem = sample.problem
    joint, reports = Joint(problem.model), {r.name: r for r in problem.model.reports}
    evidence = [term for term in joint.terms if not term.wall]
    priors: dict[str, list[Term]] = {}
    for variable in problem.model.unknowns:
        known = set(joint.terms) if variable.type is ir.REAL and not is_chain(variable) else None
        if known is not None and len(priors) < _MOST_PRIORS:
            joint.add_prior(variable)
            own = [term for term in joint.mentioning([variable]) if term not in known]
            if own and all(term.variables == [variable] for term in own):
                priors.setdefault(variable.name, []).extend(own)
    shown = [(e, k) for e, k in shown if e.variable.kind != "label" and not e.is_partial]
    if not (evidence and priors and shown):
        return []
    wanted = []
    for elements, k in shown:
        report = reports[elements.variable.name]
        at = np.unravel_index(k, elements.variable.draws.shape[2:] or 1)
        place = {i: ir.const(int(p)) for i, p in zip(report.indices, at, strict=False)}
        wanted.append(ir.substitute(report.element, place))
    totals = [_total(evidence), *map(_total, priors.values())]
    likelihood, *rest = at_draws(sample, threads=threads).values([*totals, *wanted])
    each, found = np.array(rest[: len(priors)]), []
    each = np.where(np.isfinite(each).all(axis=1, keepdims=True), each, 0.0)
    prior = each.sum(axis=0)
    for (elements, k), draws in zip(shown, rest[len(priors) :], strict=True):
        if np.isfinite(draws).all() and np.isfinite(likelihood).all() and draws.std() > 0:
            pulls = each @ (draws - draws.mean()) / (len(draws) * draws.std())
            turns = np.arange(1, _SHUFFLES + 1) * len(draws) // (_SHUFFLES + 1)
            found.append(
                Sensitivity(
                    elements.name(k),
                    distance(draws, prior),
                    distance(draws, likelihood),
                    float(np.mean([distance(draws, np.roll(prior, turn)) for turn in turns])),
                    float(pulls.sum()),
                    list(priors)[int(np.argmax(np.abs(pulls)))],
                )
            )
    return found


def _total(terms: Sequence[Term]) -> Node:
    return ir.real(ir.total(ir.sum_over(term.indices, term.value) for term in terms))


def distance(draws: Floats, log_density: Floats) -> float:
    """The cumulative Jensen-Shannon distance that scaling a log density moves the draws by."""
    order = np.argsort(draws)
    gaps, logs, found = np.diff(draws[order]), log_density[order], []
    for power in (1 / _POWER, _POWER):
        weights = np.exp((power - 1) * logs - ((power - 1) * logs).max())
        weights /= weights.sum()
        found.append(max(_between(gaps, weights), _between(gaps[::-1], weights[::-1])))
    return float(np.mean(found)) / math.log2(_POWER)


def _between(gaps: Floats, weights: Floats) -> float:
    plain = np.arange(1, len(weights)) / len(weights)
    weighted = np.maximum(np.cumsum(weights)[:-1], 1e-300)
    middle = (plain + weighted) / 2
    divergence = plain * np.log2(plain / middle) + weighted * np.log2(weighted / middle)
    return math.sqrt(max(divergence @ gaps, 0.0) / ((plain + weighted) @ gaps))
