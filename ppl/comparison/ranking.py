"""Models of the same observations, in the order of how well they predict."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl import ir
from ppl.comparison.loo import Loo, left_out, standard_error, units_of
from ppl.comparison.points import Points, Units
from ppl.diagnostics import Diagnostic, PplError
from ppl.fit import Fit
from ppl.options import check_options
from ppl.results import report
from ppl.results.elements import unused
from ppl.results.posterior import Finding
from ppl.results.text import Page, align, finite_or_none

if TYPE_CHECKING:
    import polars as pl

# A difference in elpd counts if it is this large, and this many standard errors.
_LEAST_DIFFERENCE, _STANDARD_ERRORS = 4.0, 2.0
_FEW_UNITS = 100
_HEADER = ("", "elpd", "se", "difference", "se", "p_loo", "worst k")


def compare(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    leave_out: str | None = None,
    refit: bool = False,
) -> Comparison:
    """Ranks fits of the same observed values by PSIS-LOO. A dict gives them names.

    `leave_out` names a dimension, to leave out its groups in place of single rows. With
    `refit`, a model is fitted again without each unit whose weights are unreliable.
    """
    check_options(leave_out=leave_out)
    named = _named(fits)
    points = {name: Points(fit.sample.problem) for name, fit in named.items()}
    units = common_units(points, leave_out)
    scores = {name: Loo(fit, points[name], units, refit) for name, fit in named.items()}
    return Comparison(scores, units, tuple(_of_measures(points)))


def _named(given: Sequence[Fit | Sequence[Fit] | Mapping[str, Fit]]) -> dict[str, Fit]:
    pairs: list[tuple[str | None, object]] = []
    for item in given:
        if isinstance(item, Mapping):
            pairs += [(str(name), fit) for name, fit in item.items()]
        else:
            pairs += [(None, fit) for fit in (item if isinstance(item, list | tuple) else [item])]
    fits = [(name, fit) for name, fit in pairs if isinstance(fit, Fit)]
    if not fits or len(fits) < len(pairs):
        raise PplError(Diagnostic("E0701", "`compare` takes fits, or a dict of names and fits"))
    taken: set[str] = set()
    return {unused(name or fit.sample.problem.model.source.name, taken): fit for name, fit in fits}


def common_units(points: Mapping[str, Points], leave_out: str | None) -> Units:
    """Raises PplError unless all observe the same values at the same points."""
    (first, ours), *others = points.items()
    for name, theirs in others:
        if difference := _difference(first, ours, name, theirs):
            raise PplError(difference)
    return units_of(list(points.values()), leave_out)


def _difference(first: str, ours: Points, second: str, theirs: Points) -> Diagnostic | None:
    start = f"`{first}` and `{second}` do not observe the same values: "
    if (len(ours.values), ours.count) != (len(theirs.values), theirs.count):
        message = f"{len(ours.values):,} in {ours.count:,} rows, "
        message += f"against {len(theirs.values):,} in {theirs.count:,}"
        hint = "each must put `~` on the same cells; look for a `where`, an `if` or another column"
        return Diagnostic("E0542", start + message, theirs.span(0), hint)
    differs = (ours.owners != theirs.owners) | (ours.rows != theirs.rows)[ours.owners]
    differs |= ~np.isclose(ours.values, theirs.values, rtol=1e-9, atol=0)
    if not differs.any():
        return None
    point = int(ours.owners[np.argmax(differs)])
    hint = "give both the same data, and put `~` on the same cells"
    if any(seen.observation.cell is None for seen in (*ours.seen, *theirs.seen)):
        hint = (
            "densities on different scales cannot be compared, so observe the column itself: "
            "`y ~ LogNormal(m, s)` says the same as `observe log(y) ~ Normal(m, s)`"
        )
    message = f"{start}they first differ at `{ours.label(point)}`"
    return Diagnostic("E0542", message, theirs.span(point), hint)


def _of_measures(points: Mapping[str, Points]) -> Iterator[Finding]:
    def counted(own: Points) -> frozenset[bool]:
        return frozenset(s.observation.law.support.type is not ir.REAL for s in own.seen)

    if len(set(map(counted, points.values()))) > 1:
        yield Finding(
            "Some models give whole numbers a probability, and others a density.",
            "That is fair only if the densities change little from one number to the next.",
        )


class Comparison:
    """`comparison[name]` is a model's `Loo`. Iterating gives the names, the best first."""

    def __init__(self, scores: dict[str, Loo], units: Units, notes: Sequence[Finding]) -> None:
        order = sorted(scores, key=lambda name: -np.nan_to_num(scores[name].elpd, nan=-math.inf))
        self._scores, self.units = {name: scores[name] for name in order}, units
        self.best = order[0]
        own = [
            replace(finding, message=f"`{name}`: {finding.message}")
            for name in order
            for finding in scores[name].findings
        ]
        if len(order) > 1 and 1 < units.size < _FEW_UNITS:
            own.append(Finding("With so few units, the standard errors are only rough."))
        self.findings = sorted([*own, *notes], key=lambda finding: not finding.fatal)

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __getitem__(self, name: str) -> Loo:
        return self._scores[name]

    @property
    def ok(self) -> bool:
        return not any(finding.fatal for finding in self.findings)

    def difference(self, name: str) -> tuple[float, float]:
        """In elpd from the best model, and its standard error."""
        gaps = self[name].pointwise - self[self.best].pointwise
        return float(gaps.sum()), standard_error(gaps)

    @property
    def headline(self) -> str:
        others = list(self)[1:]
        gaps = {name: self.difference(name) for name in others}
        close = [
            f"`{name}`"
            for name, (gap, se) in gaps.items()
            if not (-gap >= _LEAST_DIFFERENCE and -gap >= _STANDARD_ERRORS * se)
        ]
        if not self.ok:
            return "do not trust this comparison." if others else "do not trust this score."
        if close:
            return f"the data cannot tell `{self.best}` from {' or '.join(close)}."
        return f"`{self.best}` predicts best." if others else "the diagnostics found no problem."

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"model": name}
            | dict(
                zip(
                    ("elpd_diff", "se_diff"),
                    map(finite_or_none, self.difference(name)),
                    strict=True,
                )
            )
            | score.to_dict()
            for name, score in self._scores.items()
        ]

    def summary(self) -> pl.DataFrame:
        """A row for each model, the best first."""
        import polars as pl

        columns = ("model", "elpd", "se", "elpd_diff", "se_diff", "p_loo", "pareto_k", "ok")
        records = [r | {"pareto_k": r["pareto_k"]["max"]} for r in self._records()]
        return pl.DataFrame(records).select(columns)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        messages = [" ".join(filter(None, [f.message, f.advice])) for f in self.findings]
        return {
            "models": self._records(),
            "best": self.best,
            "leave_out": self.units.name,
            "units": self.units.size,
            "diagnostics": {"ok": self.ok, "messages": messages},
        }

    @property
    def rows(self) -> list[list[str]]:
        """The table's header, and a row for each model."""

        def shown(value: float, places: int = 1) -> str:
            return f"{value:z.{places}f}" if math.isfinite(value) else "-"

        return [list(_HEADER)] + [
            [
                name,
                *map(shown, (score.elpd, score.se, *self.difference(name), score.p_loo)),
                shown(score.pareto_k.max(), 2),
            ]
            for name, score in self._scores.items()
        ]

    @property
    def description(self) -> str:
        sentences = [left_out(self.units), "A higher elpd is better."]
        for name, score in self._scores.items():
            if score.marginalised:
                names = ", ".join(f"`{variable}`" for variable in score.marginalised)
                sentences.append(f"In `{name}`, a unit is predicted without knowing its {names}.")
        return " ".join(sentences)

    def verdict(self, page: Page) -> str:
        lines = [page.wrap(f"Verdict: {self.headline}"), *report.listed(self.findings, page)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        page = Page.for_stream(sys.stdout)
        table = align(self.rows, page, ragged=0)
        return report.paragraphs(page.wrap(self.description), table, self.verdict(page))

    def _repr_html_(self) -> str:
        from ppl.report.notebook import of_comparison

        return of_comparison(self)
