"""How well one model predicts data that it has not seen, by leaving out one unit at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.backend.kernel import Floats
from ppl.comparison.iterations import NONE
from ppl.comparison.likelihood import Likelihood
from ppl.comparison.points import Points, Units
from ppl.comparison.psis import Estimates, leave_out
from ppl.comparison.refitting import bridged, without
from ppl.data.dataset import Integers
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.forward.evaluation import Evaluator
from ppl.results import report
from ppl.results.posterior import Finding
from ppl.results.text import Page, finite_or_none

if TYPE_CHECKING:
    import polars as pl

    from ppl.fit import Fit

_LISTED, _HIGHEST_K = 3, 0.7
_FURTHER_TRIES, _MOST_RETRIED = 3, 10_000
_FEWEST_DRAWS = 25


class Loo:
    """`elpd` is the total log density of the units, each predicted from the rest, and `se` its
    standard error. `p_loo` is the effective number of unknowns. `pointwise` and `pareto_k` have an
    entry for each unit, and `marginalised` names the unknowns that were left out with their units.
    """

    def __init__(self, fit: Fit, points: Points, units: Units, refit: bool) -> None:
        _require_draws(fit)
        likelihood, self._units = Likelihood(fit.sample, points, units), units
        self.marginalised = tuple(dict.fromkeys(v.name for v in likelihood.marginalised))
        draws = likelihood.at(fit.sample, fit.threads)
        self.draws, self.refitted = len(draws.numbers), 0
        self.pointwise, fitted, self.pareto_k = _estimates(likelihood, draws, fit.threads)
        for _ in range(_FURTHER_TRIES):
            if not self._try_again(fit, points, draws):
                break
        self._vetoed, self._vetoing = likelihood.vetoes(draws)
        self.pareto_k[self._vetoing] = math.inf
        for unit in self.unreliable if refit else ():
            self._refit(fit, points, unit)
        self.elpd, self.se = float(self.pointwise.sum()), standard_error(self.pointwise)
        self.p_loo = float(fitted.sum()) - self.elpd
        self.findings = (*_of_fit(fit), *self._of_weights(refit), *_of_supports(likelihood))

    def _try_again(self, fit: Fit, points: Points, draws: Evaluator) -> bool:
        """A unit in a small group has a large say in the group's effect, and so wild weights. They
        are tamed by integrating the effect out. Says whether any unit's were."""
        if not 0 < len(some := self.unreliable) <= _MOST_RETRIED:
            return False
        likelihood = Likelihood(fit.sample, points, self._units.only(some), sharing=True)
        if {variable.name for variable in likelihood.marginalised} <= set(self.marginalised):
            return False
        elpd, _, k = _estimates(likelihood, draws, fit.threads)
        better = (k < self.pareto_k[some]) & np.isfinite(elpd)
        self.pointwise[some[better]], self.pareto_k[some[better]] = elpd[better], k[better]
        return len(self.unreliable) < len(some)

    def _refit(self, fit: Fit, points: Points, unit: int) -> None:
        alone, threads = self._units.only(np.array([unit])), fit.threads
        if sample := without(points, alone.of_point != NONE, fit.posterior.seed, threads):
            likelihood = Likelihood(fit.sample, points, alone, sharing=True)
            logs = (
                np.concatenate([*likelihood.blocks(likelihood.at(own, threads), range(1))])
                for own in (sample, fit.sample)
            )
            if (elpd := bridged(*map(np.ravel, logs))) is not None:
                self.pointwise[unit], self.pareto_k[unit] = elpd, -math.inf
                self.refitted += 1

    @property
    def unreliable(self) -> Integers:
        """The positions of the units whose Pareto k is too high for the number of draws."""
        return np.flatnonzero(~(self.pareto_k < min(1 - 1 / math.log10(self.draws), _HIGHEST_K)))

    @property
    def ok(self) -> bool:
        """Whether the fit and every unit's weights can be trusted."""
        return not any(finding.fatal for finding in self.findings)

    def _of_weights(self, refit: bool) -> Iterator[Finding]:
        if self.refitted:
            yield Finding(f"Units that were scored by fitting without them: {self.refitted:,}.")
        if not math.isfinite(self.elpd):
            unit = self._units.label(int(np.argmin(np.isfinite(self.pointwise))))
            yield Finding(f"Some draws give `{unit}` no probability at all.", fatal=True)
            return
        if len(some := np.intersect1d(self.unreliable, self._vetoing)):
            names = ", ".join(f"`{variable.name}`" for variable in self._vetoed)
            yield Finding(
                f"The score may be too high for {len(some):,} of {self._units.size:,} units, such "
                f"as `{self._units.label(int(some[0]))}`, which rule out some values of {names}.",
                "`--refit` fits the model again without each." * (not refit),
                fatal=True,
            )
        if len(some := np.setdiff1d(self.unreliable, self._vetoing)):
            worst = some[np.argsort(-self.pareto_k[some])][:_LISTED].tolist()
            listed = ", ".join(
                f"`{self._units.label(u)}` (k = {self.pareto_k[u]:.2f})" for u in worst
            )
            advice = "Look at them for mistakes, or try a model with heavier tails."
            advice = advice if self.pareto_k[some].max() >= _HIGHEST_K else "Take more draws."
            yield Finding(
                f"The score is unreliable for {len(some):,} of {self._units.size:,} units, which "
                f"the fit leans on heavily: {listed}.",
                advice + " `--refit` fits the model again without each." * (not refit),
                fatal=True,
            )

    def frame(self) -> pl.DataFrame:
        """A row for each unit: `unit`, `elpd` and `pareto_k`."""
        import polars as pl

        labels = list(map(self._units.label, range(self._units.size)))
        return pl.DataFrame({"unit": labels, "elpd": self.pointwise, "pareto_k": self.pareto_k})

    def to_dict(self) -> dict[str, Any]:
        return {
            "elpd": finite_or_none(self.elpd),
            "se": finite_or_none(self.se),
            "p_loo": finite_or_none(self.p_loo),
            "pareto_k": {
                "max": finite_or_none(self.pareto_k.max()),
                "unreliable": len(self.unreliable),
            },
            "marginalised": list(self.marginalised),
            "draws": self.draws,
            "refitted": self.refitted,
            "ok": self.ok,
        }

    def __repr__(self) -> str:
        page = Page.for_stream(sys.stdout)
        score = f"elpd {self.elpd:.1f}, standard error {self.se:.1f}, p_loo {self.p_loo:.1f}"
        lines = [page.wrap(left_out(self._units)), page.wrap(score)]
        return "\n".join([*lines, *report.listed(self.findings, page)])


def _estimates(likelihood: Likelihood, draws: Evaluator, threads: int) -> Estimates:
    blocks, count = partial(likelihood.blocks, draws), likelihood.units.size
    return leave_out(blocks, count, len(draws.numbers), threads, separable=likelihood.is_separable)


def loo(fit: Fit, leave_out: str | None, refit: bool = False) -> Loo:
    points = Points(fit.sample.problem)
    return Loo(fit, points, units_of([points], leave_out), refit)


def units_of(alike: Sequence[Points], leave_out: str | None) -> Units:
    """Any of the models may be the one that knows the groups, but those that do must agree."""
    if leave_out is None:
        return alike[0].singly
    found = [units for points in alike if (units := points.grouped(leave_out)) and units.size]
    if not found:
        known = list(dict.fromkeys(name for points in alike for name in points.groupings()))
        hint = did_you_mean(leave_out, known) or f"they have: {', '.join(known) or 'none'}"
        message = f"the observations have no dimension `{leave_out}` to be left out by"
        raise PplError(Diagnostic("E0541", message, hint=hint))
    for other in found[1:]:
        pairs = np.unique(found[0].of_point * (other.size + 1) + other.of_point + 1)
        if not len(pairs) == len(np.unique(other.of_point)) == len(np.unique(found[0].of_point)):
            message = f"the models group the observations by `{leave_out}` in different ways"
            raise PplError(Diagnostic("E0541", message))
    return found[0]


def left_out(units: Units) -> str:
    kept = int(np.count_nonzero(units.of_point == NONE))
    rest = f" Another {kept:,} rows have no {units.name}, and always stay in." if kept else ""
    return f"Leaving out one of {units.size:,} units at a time ({units.name}).{rest}"


def standard_error(pointwise: Floats) -> float:
    """Of their total."""
    if len(pointwise) < 2 or not np.isfinite(pointwise).all():
        return math.nan
    return float(math.sqrt(len(pointwise)) * pointwise.std(ddof=1))


def _require_draws(fit: Fit) -> None:
    if math.prod(fit.sample.shape) < _FEWEST_DRAWS:
        message = f"leaving data out takes at least {_FEWEST_DRAWS} draws from the posterior"
        is_point = any(step.method == "map" for step in fit.posterior.plan)
        hint = "leave out `--method map`" if is_point else "take more draws"
        raise PplError(Diagnostic("E0543", message, hint=hint))


def _of_fit(fit: Fit) -> Iterator[Finding]:
    if not fit.ok:
        first = report.findings(fit.posterior)[0]
        yield Finding(f"The fit cannot be trusted. {first.message}", first.advice, fatal=True)
    elif fit.posterior.approximate:
        yield Finding("The fit is approximate, and so is its score.")


def _of_supports(likelihood: Likelihood) -> Iterator[Finding]:
    """No weight can make up for values that the left-out unit itself has ruled out."""
    dependence = likelihood.points.problem.dependence
    for seen in likelihood.points.seen:
        support = seen.observation.law.support
        for variable in dependence.unknowns([support.low, support.high]):
            if variable not in likelihood.marginalised:
                yield Finding(
                    f"`{variable.name}` sets which values line {seen.observation.span.line} "
                    "allows, so the most extreme of them score too well.",
                    "Fit the model without those, to see how well it predicts them.",
                    fatal=True,
                )
