"""Which arm is the control, and whether the arms have the sizes that were planned."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import polars as pl

from ppl.data.labels import natural_sort
from ppl.data.problems import listed, quoted
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.native.library import load_library

MISMATCH_LEVEL = 0.001
_CONTROL_NAMES = ("control", "ctrl", "baseline", "original", "holdout", "placebo")


class SampleRatio(NamedTuple):
    """`planned` shares are equal unless they were `given`."""

    planned: dict[str, float]
    given: bool
    p_value: float

    @property
    def mismatch(self) -> bool:
        return self.p_value < MISMATCH_LEVEL


def control_first(sizes: Mapping[str, int], column: str, control: str | None) -> dict[str, int]:
    """The arms that have units."""
    labels = natural_sort(pl.Series([arm for arm in sizes if sizes[arm]], dtype=pl.String))
    if len(labels) < 2:
        found = f"only {quoted(labels[0])}" if len(labels) else "none"
        raise _mistake(f"an experiment takes two arms or more, and {quoted(column)} has {found}")
    arms = labels.to_list()
    if control is None:
        control = next((arm for arm in arms if arm.casefold() in _CONTROL_NAMES), arms[0])
    _require_arm(control, arms)
    return {arm: sizes[arm] for arm in (control, *arms)}


def sample_ratio(sizes: Mapping[str, int], split: Mapping[str, float] | None) -> SampleRatio:
    """Pearson's chi-squared test."""
    for arm in split or ():
        _require_arm(arm, list(sizes))
    weights = split or dict.fromkeys(sizes, 1.0)
    for arm in sizes:
        weight = weights.get(arm)
        if not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
            raise _mistake(f"the split needs a share above 0 for {quoted(arm)}")
    planned = {arm: weights[arm] / sum(weights.values()) for arm in sizes}
    total = sum(sizes.values())
    statistic = sum(
        (sizes[a] - total * share) ** 2 / (total * share) for a, share in planned.items()
    )
    log_tail = load_library("special").function("log_gamma_ccdf")
    return SampleRatio(
        planned, bool(split), math.exp(log_tail((len(sizes) - 1) / 2, statistic / 2))
    )


def _require_arm(label: str, arms: list[str]) -> None:
    if label not in arms:
        hint = did_you_mean(label, arms) or f"the arms are {listed(arms, len(arms))}"
        raise _mistake(f"there is no arm {quoted(label)}", hint)


def _mistake(message: str, hint: str | None = None) -> PplError:
    return PplError(Diagnostic("E0761", message, hint=hint))
