"""The report on a fit: what each section says, and in what order."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ppl.backend.kernel import Floats
from ppl.diagnostics import PplError
from ppl.forward.prior import prior_draws
from ppl.forward.replication import replicate
from ppl.ir.model import Observation
from ppl.programs.fit import ProgramFit
from ppl.recursion import deep_recursion
from ppl.report import estimates, notebook, overview
from ppl.report.curves import finite
from ppl.report.markup import Html, Tone, badge, folded, paragraph, prose, table, tag, tiles
from ppl.report.page import Section, page
from ppl.report.predictive import Column
from ppl.report.sampling import sampling
from ppl.report.sensitivity import THRESHOLD, Sensitivity, sensitivities
from ppl.results.elements import Elements

if TYPE_CHECKING:
    from ppl.fit import Fit

# Of the unknowns or of the data, times draws. A larger model is looked at in fewer draws.
_MOST_VALUES = 2e7
_PRIOR_DRAWS, _COPIES, _FEWEST = 4000, 200, 20
_MOST_COLUMNS, _NAMES_LISTED = 6, 4
_ENOUGH_FOR_WEIGHTS = 100

# What was asked, how it came out, and the answer.
Glance = tuple[str, Tone, str, str]


@deep_recursion()
@np.errstate(all="ignore")
def fit_page(fit: Fit) -> str:
    return _Report(fit).text()


class _Report:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._posterior, self._problem = fit, fit.posterior, fit.sample.problem
        model, sizes = self._problem.model, self._problem.sizes
        self._width = sum(sizes.elements(variable.shape) for variable in model.unknowns)
        step = math.ceil(math.prod(fit.sample.shape) * self._width / _MOST_VALUES)
        step = min(step, math.prod(fit.sample.shape) // _FEWEST)
        # A run of a program keeps only its reported values, so nothing can be redrawn from it.
        self._is_whole = not isinstance(fit, ProgramFit) and math.prod(fit.sample.shape) > 0
        self._sample = fit.sample.thinned(step) if step > 1 and self._is_whole else fit.sample
        self._has_data = any(isinstance(s, Observation) for s in model.statements)
        self._has_data &= self._is_whole
        self._shown = estimates.featured(fit.elements)
        self._glances: list[Glance] = []

    def text(self) -> str:
        model = self._problem.model
        sections = [
            Section("Decisions", list(filter(None, [overview.decisions(self._posterior)]))),
            Section("Estimates", list(self._estimates())),
            Section("Fit to the data", list(self._predictive())),
            Section("Priors", list(self._sensitivity())),
            Section("Sampling", list(sampling(self._fit.elements, self._posterior))),
            Section("Model", list(self._model())),
        ]
        files = [path.name for path in self._problem.dataset.paths]
        data = f"Fitted to {_some(files, quoted=False)}. " if files else ""
        return page(
            Path(model.source.name).name,
            f"{data}Seed {self._posterior.seed}.",
            [Section("Verdict", list(self._verdict())), *sections],
        )

    def _verdict(self) -> Iterator[Html]:
        meaning = "The numbers below are what this model and this data imply."
        if not self._fit.ok:
            meaning = "The computation failed its own tests, so the numbers below may be wrong."
        elif self._posterior.approximate:
            meaning = "A quick method stood in for the full computation, and may be off."
        yield overview.verdict(self._posterior, paragraph(meaning))
        if self._glances:
            rows = [[ask, badge(tone, word), prose(why)] for ask, tone, word, why in self._glances]
            yield table([], rows, (0, 1, 2))
        yield overview.checks(self._posterior)
        yield tiles(self._facts())

    def _facts(self) -> Iterator[tuple[str, str]]:
        variables, posterior = self._fit.elements, self._posterior
        if tables := self._problem.model.schema.tables:
            yield f"{sum(len(self._problem.dataset.labels[t]) for t in tables):,}", "rows of data"
        yield f"{sum(map(len, variables)):,}", "values reported"
        if posterior.sampler_statistics and variables:
            yield "{} × {:,}".format(*variables[0].variable.sample_shape), "chains × draws"
            if len(rhat := _known(variables, "rhat")):
                yield f"{rhat.max():.3f}", "worst R-hat"
            if len(ess := _known(variables, "ess_bulk", "ess_tail")):
                yield f"{ess.min():,.0f}", "least ESS"
        if "diverging" in posterior.sampler_statistics:
            yield f"{np.count_nonzero(posterior.sampler_statistics['diverging']):,}", "divergences"
        if posterior.log_evidence is not None:
            yield f"{posterior.log_evidence:,.2f}", "log evidence"

    def _estimates(self) -> Iterator[Html]:
        priors: dict[str, Floats] = {}
        if self._has_data and self._shown:
            names = {elements.variable.name for elements, _ in self._shown}
            count = int(
                np.clip(10 * _MOST_VALUES / max(self._width, 1), 10 * _FEWEST, _PRIOR_DRAWS)
            )
            try:
                priors = prior_draws(self._problem, count, names, threads=self._fit.threads)
            except PplError as error:
                yield _lacking("The priors cannot be shown", error)
        yield from estimates.against_priors(self._shown, priors)
        yield from estimates.forests(self._fit.elements)
        if tables := overview.estimates(self._fit):
            yield tag("h3", "In numbers")
            yield from tables
            yield folded(
                "How to read this",
                paragraph(
                    "The `mean` is the estimate, and the `sd` says how far off it may well be. "
                    "Given the model, the true value lies between `5%` and `95%` nine times in "
                    "ten. `ESS` is how many independent draws the estimate is worth, and `R-hat` "
                    "is close to 1 if the chains agree."
                ),
            )

    def _predictive(self) -> Iterator[Html]:
        if not self._has_data:
            return
        cells = max((array.size for array in self._problem.dataset.arrays.values()), default=1)
        copies = int(np.clip(_MOST_VALUES / max(cells, 1), _FEWEST, _COPIES))
        try:
            found = replicate(self._sample, copies, threads=self._fit.threads)
        except PplError as error:
            yield _lacking("The model cannot make up data", error)
            return
        columns = [Column(name, own, self._problem) for name, own in found.items()]
        if not (columns := [column for column in columns if column.features]):
            return
        missed = {c.name: [f.name for f in c.features if f.is_missed] for c in columns}
        listed = [
            f"the {_some(names, quoted=False)} of `{c}`" for c, names in missed.items() if names
        ]
        ask = "Does it reproduce the data?"
        if listed:
            self._glances.append(
                (ask, "doubtful", "in part", f"It misses {'; '.join(listed[:3])}.")
            )
        else:
            self._glances.append((ask, "good", "yes", "In every feature that was checked."))
        yield paragraph(
            f"The fitted model made up {len(columns[0].copies):,} copies of the data. If it is a "
            "good description, the real data looks like one more copy. A miss matters if your "
            "question depends on that feature."
        )
        for column in sorted(columns, key=lambda c: not missed[c.name])[:_MOST_COLUMNS]:
            yield from column.shown()

    def _sensitivity(self) -> Iterator[Html]:
        if not self._has_data or math.prod(self._sample.shape) < _ENOUGH_FOR_WEIGHTS:
            return
        variables = list(dict.fromkeys(elements for elements, _ in self._shown))
        try:
            found = sensitivities(self._sample, variables, self._fit.threads)
        except PplError as error:
            yield _lacking("Their weight cannot be varied", error)
            return
        if not found:
            return
        ask = "Do the priors matter?"
        if names := [own.name for own in found if own.is_sensitive]:
            self._glances.append((ask, "doubtful", "yes", f"They have a say in {_some(names)}."))
        else:
            why = "Slightly stronger or weaker ones give the same estimates."
            self._glances.append((ask, "good", "hardly", why))
        yield paragraph(
            "The priors, and then the data, were given slightly more and slightly less weight "
            f"(power scaling). A sensitivity above {THRESHOLD} means that the estimate moves. "
            "That is expected of the data. If the priors move it, make sure that you believe them."
        )
        header = ["", "to the priors", "to the data", "", ""]
        rows = [[s.name, f"{s.prior:.3f}", f"{s.likelihood:.3f}", *_reading(s)] for s in found]
        yield table(header, rows, (0, 3, 4))
        if any(len(elements) > 1 for elements in variables):
            yield paragraph("An array is represented by the element that moves most.", "aside")

    def _model(self) -> Iterator[Html]:
        yield overview.listing(self._problem.model.source)
        if graph := notebook.graph(self._problem.model):
            yield graph
            legend = "Arrows lead to what a value affects. Grey is observed, and frames repeat."
            yield paragraph(legend, "aside")
        if plan := overview.plan(self._posterior):
            yield tag("h3", "How it was computed")
            yield plan


def _known(variables: list[Elements], *statistics: str) -> Floats:
    parts = (v.statistics[name] for v in variables if v.has_summary for name in statistics)
    return finite(np.concatenate([[], *parts]))


def _reading(found: Sensitivity) -> tuple[Html, Html]:
    if not found.is_sensitive:
        is_noise = found.prior > THRESHOLD
        return badge("plain", "within noise") if is_noise else badge("good", "robust"), Html()
    word = "priors and data both count" if found.likelihood > THRESHOLD else "the data says little"
    effect = f"pulls it {'up' if found.shift > 0 else 'down'}" if abs(found.shift) > 0.1 else ""
    cause = f"the prior of `{found.cause}` {effect}" if effect else "the priors set its spread"
    return badge("doubtful", word), prose(cause)


def _lacking(what: str, error: PplError) -> Html:
    return paragraph(f"{what}: {error.diagnostics[0].message.rstrip('.')}.", "aside")


def _some(names: list[str], *, quoted: bool = True) -> str:
    shown = [f"`{name}`" if quoted else name for name in names[:_NAMES_LISTED]]
    shown += [f"{len(names) - _NAMES_LISTED:,} more"] * (len(names) > _NAMES_LISTED)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
