"""Simulation-based calibration: the truth behind simulated data ranks uniformly among the draws."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ppl.binding.problem import Problem
from ppl.data.dataset import Dataset
from ppl.data.problems import counted
from ppl.diagnostics import Diagnostic, PplError
from ppl.explain.stand_in import lacks_data, stand_in_dataset
from ppl.fit import Fit
from ppl.forward.design import load_design
from ppl.forward.outcomes import find_outcomes
from ppl.forward.simulation import Simulator
from ppl.groups.executor import Executor
from ppl.groups.refit import Refitter
from ppl.groups.shipping import Shipped
from ppl.ir.model import DECIDE, Model
from ppl.ir.schema import missing_key
from ppl.progress import Progress
from ppl.recursion import deep_recursion
from ppl.results import report
from ppl.results.elements import Elements
from ppl.results.posterior import Variable
from ppl.testing import uniformity
from ppl.testing.labels import switching_dimensions, switching_note, unlabelled
from ppl.testing.outcomes import Case
from ppl.testing.quantities import with_quantities

FALSE_ALARMS = 0.001
# A trusted fit is worth at least four times as many draws, so these are nearly independent.
_RANKED_DRAWS = 99
_ELEMENTS_A_VARIABLE = 20
_MOST_SET_ASIDE = 0.1
_TRIALS = 5
_FAULTS_SHOWN, _BINS = 8, 10


class Replication(NamedTuple):
    dataset: Dataset
    truth: tuple[Variable, ...]
    seed: int


@dataclass
class Ranker:
    """Fits a replication, and gives the ranks by name, or else why the fit is of no use."""

    model: Shipped
    options: Mapping[str, Any]
    switching: tuple[str, ...] = ()

    @functools.cached_property
    def refitter(self) -> Refitter:
        return Refitter(with_quantities(self.model.refitter.model))

    def __reduce__(self) -> tuple[object, ...]:
        """A worker compiles the model for itself."""
        return Ranker, (self.model, self.options, self.switching)

    def fit(self, replication: Replication) -> Fit:
        fit = self.refitter.fit(
            replication.dataset, seed=replication.seed, threads=1, **self.options
        )
        if fit.posterior.interrupted:
            raise KeyboardInterrupt
        return fit

    def __call__(self, replication: Replication) -> dict[str, float] | str:
        try:
            fit = self.fit(replication)
            if not fit.ok:
                return report.findings(fit.posterior)[0].message
            return dict(self._ranks(fit, replication))
        except PplError as error:
            return f"{error.diagnostics[0].code}: {error.diagnostics[0].message}."

    def _ranks(self, fit: Fit, replication: Replication) -> Iterator[tuple[str, float]]:
        rng = np.random.default_rng([replication.seed, 1])
        drawn = {v.name: v for v in unlabelled(fit, self.switching, fit.posterior.variables)}
        for truth in unlabelled(fit, self.switching, replication.truth):
            if truth.name not in drawn:
                continue
            true, own = Elements(truth, 1), Elements(drawn[truth.name], 1)
            chosen, draws = _spaced(len(true), _ELEMENTS_A_VARIABLE), own.draws
            chain, draw = np.divmod(
                _spaced(draws.shape[0] * draws.shape[1], _RANKED_DRAWS), draws.shape[1]
            )
            found = uniformity.ranks(true.draws[0, 0, chosen], draws[chain, draw][:, chosen], rng)
            yield from zip(map(true.name, chosen.tolist()), found.tolist(), strict=True)


def _spaced(size: int, most: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


@deep_recursion()
def design(model: Model, data: Any, scalars: Mapping[str, object]) -> tuple[Dataset, bool]:
    """The covariates and sizes, and whether they had to be made up."""
    if model.unsupported:
        raise PplError(*model.unsupported)
    if any(draw.law.name == DECIDE for draw in model.draws):
        message = "a fit follows the best policy and a simulation does not, so their ranks differ"
        raise PplError(Diagnostic("E0771", message, hint="calibrate the model without `decide`"))
    if data is None and lacks_data(model, scalars):
        return stand_in_dataset(model, dict(scalars)), True
    drawn = {outcome.key for outcome in find_outcomes(model)[0]}
    return load_design(model.schema, drawn, data, scalars, None), False


def calibrate(
    model: Model,
    given: Dataset,
    pool: Executor,
    *,
    count: int,
    seed: int,
    options: Mapping[str, Any],
    progress: Progress,
) -> list[Case]:
    ranker = Ranker(Shipped(model), options)
    simulator = _simulator(ranker.refitter.model, given, count, seed)
    seeds = np.random.default_rng(seed).integers(2**31, size=count).tolist()
    replications = (
        Replication(simulated.dataset, simulated.variables, own)
        for simulated, own in zip(simulator, seeds, strict=True)
    )
    first = list(itertools.islice(replications, _TRIALS))
    trial = _first_fit(ranker, first)
    if any(variable.point for variable in trial.posterior.variables):
        raise PplError(
            Diagnostic("E0771", "a single point has no ranks, so it cannot be calibrated")
        )
    ranker.switching = switching_dimensions(trial)
    ranks, refusals = defaultdict[str, list[float]](list), list[str]()
    for done, found in enumerate(pool.map(ranker, itertools.chain(first, replications)), 1):
        if isinstance(found, str):
            refusals.append(found)
        else:
            for name, rank in found.items():
                ranks[name] += [rank] * (not np.isnan(rank))
        progress.update("calibrating", done, count)
    methods = list(dict.fromkeys(step.method for step in trial.posterior.plan))
    notes = (*simulator.notes, *switching_note(ranker.switching))
    return [_fits(count, refusals, methods), _uniformity(ranks, notes)]


def _first_fit(ranker: Ranker, replications: list[Replication]) -> Fit:
    """An error that several data sets give is the model's, or the options'."""
    for replication in replications[:-1]:
        with suppress(PplError):
            return ranker.fit(replication)
    return ranker.fit(replications[-1])


def _simulator(model: Model, given: Dataset, count: int, seed: int) -> Simulator:
    """A column that is wholly empty is filled first, or the log likelihood would leave it out."""
    masks = (given.arrays.get(missing_key(key)) for key in given.arrays)
    try:
        if any(mask is not None and mask.all() for mask in masks):
            given = next(iter(Simulator(Problem(model, given, cache=True), 1, seed=seed))).dataset
        return Simulator(Problem(model, given, cache=True), count, seed=seed)
    except PplError as error:
        hint = "calibration draws the true values from the prior, so give it a proper one"
        found = (replace(d, hint=hint) if d.code == "E0502" else d for d in error.diagnostics)
        raise PplError(*found) from None


def _fits(count: int, refusals: list[str], methods: list[str]) -> Case:
    """A fit never sees the truth, so setting aside those that fail leaves the ranks uniform."""
    details = [
        f"{counted(count, 'simulated data set')}, fitted by {', '.join(methods) or 'nothing'}."
    ]
    if refusals:
        example = Counter(refusals).most_common(1)[0][0]
        details.append(f"Set aside as not trusted: {len(refusals):,}. For example: {example}")
    is_many = len(refusals) > _MOST_SET_ASIDE * count
    if is_many:
        details.append("Vague priors can make data that is far harder to fit than any real data.")
    facts = {"replications": count, "set_aside": len(refusals), "methods": methods}
    return Case("diagnostics", "untrusted" if is_many else "passed", tuple(details), facts)


def _uniformity(ranks: Mapping[str, list[float]], notes: Iterable[str]) -> Case:
    usable = {name: np.array(own) for name, own in ranks.items() if len(own) > 1}
    if not usable:
        return Case("calibration", "skipped", ("There is nothing to rank.", *notes))
    verdicts = {name: uniformity.judge(own) for name, own in usable.items()}
    adjusted = {name: min(v.p_value * len(usable), 1.0) for name, v in verdicts.items()}
    counts = {name: np.histogram(own, _BINS, (0, 1))[0].tolist() for name, own in usable.items()}
    failed = sorted(
        (name for name in usable if adjusted[name] < FALSE_ALARMS), key=adjusted.__getitem__
    )
    details = [
        f"{name}: the posterior is {verdicts[name].fault} (p = {adjusted[name]:.1g}); "
        f"ranks by tenths {' '.join(map(str, counts[name]))}"
        for name in failed[:_FAULTS_SHOWN]
    ]
    details.append(
        f"Of {len(usable):,} ranked, {len(failed) or 'none'} failed the test of uniformity. "
        f"A correct method fails in at most 1 run of {1 / FALSE_ALARMS:,.0f}."
    )
    quantities = {name: {"p_value": adjusted[name], "ranks": counts[name]} for name in usable}
    facts = {"quantities": quantities}
    return Case("calibration", "failed" if failed else "passed", (*details, *notes), facts)
