"""The results of an experiment, as the user meets them."""

import math
import os
import sys
from dataclasses import dataclass
from typing import Any

import polars as pl

from ppl.diagnostics import Diagnostic
from ppl.experiment import tables
from ppl.experiment.arms import SampleRatio
from ppl.experiment.effects import Effects
from ppl.files import PAGE, writing
from ppl.results import report
from ppl.results.elements import among_labels
from ppl.results.posterior import Posterior
from ppl.results.result import Result
from ppl.results.text import Page

_SUMMARY = ("mean", "q5", "q95")


@dataclass(frozen=True, repr=False)
class Experiment:
    """`units` counts each arm's, the control's first. `posterior` has the plan and the findings,
    and `warnings` are about the files."""

    units: dict[str, int]
    sample_ratio: SampleRatio
    effects: tuple[Effects, ...]
    posterior: Posterior
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def control(self) -> str:
        return next(iter(self.units))

    @property
    def ok(self) -> bool:
        return report.is_trusted(self.posterior)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        variables = {
            f"{kind}[{among_labels(effects.evidence.name)},{among_labels(arm)}]": summary
            for kind in ("difference", "lift")
            for effects in self.effects
            for arm, summary in zip(effects.evidence.arms[1:], getattr(effects, kind), strict=True)
        }
        ratio = self.sample_ratio
        own = {
            "variables": variables,
            "control": self.control,
            "units": self.units,
            "sample_ratio": {
                "planned": ratio.planned,
                "p_value": ratio.p_value,
                "mismatch": ratio.mismatch,
            },
            "metrics": {effects.evidence.name: _metric(effects) for effects in self.effects},
        }
        return dict(Result(self.posterior).to_dict() | _strict(own))

    def summary(self) -> pl.DataFrame:
        """A row for each metric in each arm. What is undefined is null."""
        rows = []
        for effects in self.effects:
            for k, (arm, facts) in enumerate(_metric(effects)["arms"].items()):
                compared = {
                    f"{kind}_{name}": getattr(effects, kind)[k - 1][name] if k else None
                    for kind in ("difference", "lift")
                    for name in _SUMMARY
                }
                facts.pop("bootstrap", None)
                rows.append({"metric": effects.evidence.name, "arm": arm} | facts | compared)
        return pl.DataFrame(_strict(rows), infer_schema_length=None)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One self-contained HTML page."""
        with writing(path, PAGE, self.posterior.inputs) as temporary:
            from ppl.experiment.page import experiment_page

            page = experiment_page(self.units, self.sample_ratio, self.effects, self.posterior)
            temporary.write_text(page, "utf-8")

    def text(self, page: Page) -> str:
        return report.paragraphs(
            page.wrap(tables.overview(self.units, self.sample_ratio)),
            *(tables.terminal_table(effects, page) for effects in self.effects),
            page.wrap(tables.LEGEND),
            report.conclusion(self.posterior, page),
        )

    def __repr__(self) -> str:
        return self.text(Page.for_stream(sys.stdout))


def _metric(effects: Effects) -> dict[str, Any]:
    evidence, arms = effects.evidence, {}
    control, control_se = evidence.estimates[0], evidence.ses[0]
    for k, arm in enumerate(evidence.arms):
        estimate, se = evidence.estimates[k], evidence.ses[k]
        has_lift = k and evidence.has_lift
        arms[arm] = {
            "units": evidence.units[k],
            "estimate": estimate,
            "se": se,
            "prob_beats_control": effects.beats_control[k - 1] if k else None,
            "prob_best": effects.best[k],
            "expected_loss": effects.loss[k],
            # Thompson sampling sends each unit to the arm that is best in one posterior draw.
            "traffic_share": effects.best[k],
            "observed_lift": (estimate - control) / abs(control) if has_lift else None,
            "observed_lift_se": (
                math.hypot(se, control_se * estimate / control) / abs(control) if has_lift else None
            ),
        }
        if k:
            levels = ("q2.5", "q5", "q95", "q97.5")
            arms[arm]["bootstrap"] = {
                "difference": estimate - control,
                **dict(zip(levels, evidence.intervals[k - 1], strict=True)),
            }
    return {
        "better": "lower" if effects.lower_is_better else "higher",
        "prior": {"sd": evidence.prior_sd, "lift_sd": evidence.lift_sd},
        "doubt": evidence.doubt,
        "arms": arms,
    }


def _strict(value: Any) -> Any:
    """Plain values, with None for what is undefined."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
