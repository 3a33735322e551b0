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
from ppl.ir.model import Model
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
def sensitivities(sample: Sample, variables: Sequence[Elements], threads: int) -> list[Sensitivity]:
    """For each numeric variable, that of the element whose mean the priors move most."""
    model = sample.problem.model
    joint, reports = Joint(model), {report.name: report for report in model.reports}
    evidence, priors = [term for term in joint.terms if not term.wall], _priors(joint, model)
    variables = [v for v in variables if v.variable.kind in ("real", "int") and not v.is_partial]
    if not (evidence and priors and variables):
        return []
    own = [reports[elements.variable.name] for elements in variables]
    wanted = [_total(evidence), *map(_total, priors.values())]
    wanted += [ir.tabulate(report.indices, report.element) for report in own]
    likelihood, *rest = at_draws(sample, threads=threads).values(wanted)
    each, found = np.array(rest[: len(priors)]), []
    prior = each.sum(axis=0)
    turns = np.arange(1, _SHUFFLES + 1) * len(prior) // (_SHUFFLES + 1)
    for elements, values in zip(variables, rest[len(priors) :], strict=True):
        draws = values.reshape(len(values), -1)
        pulls = each @ ((draws - draws.mean(axis=0)) / (len(draws) * draws.std(axis=0)))
        shifts = pulls.sum(axis=0)
        k = int(np.argmax(np.where(np.isfinite(shifts), np.abs(shifts), -1)))
        if np.isfinite(shifts[k]) and np.isfinite(likelihood).all():
            chance = np.mean([distance(draws[:, k], np.roll(prior, turn)) for turn in turns])
            moved = (distance(draws[:, k], prior), distance(draws[:, k], likelihood), float(chance))
            cause = list(priors)[int(np.argmax(np.abs(pulls[:, k])))]
            found.append(Sensitivity(elements.name(k), *moved, float(shifts[k]), cause))
    return found


def _priors(joint: Joint, model: Model) -> dict[str, list[Term]]:
    continuous = [v for v in model.unknowns if v.type is ir.REAL and not is_chain(v)]
    priors: dict[str, list[Term]] = {}
    for variable in continuous[:_MOST_PRIORS]:
        earlier = set(joint.mentioning([variable]))
        joint.add_prior(variable)
        own = [term for term in joint.mentioning([variable]) if term not in earlier]
        if own and all(term.variables == [variable] for term in own):
            priors.setdefault(variable.name, []).extend(own)
    return priors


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
