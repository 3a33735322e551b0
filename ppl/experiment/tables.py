"""An experiment's results in words and cells, for the terminal and the page."""

import math
from collections.abc import Mapping

from ppl.experiment.arms import SampleRatio
from ppl.experiment.effects import Effects, Summary
from ppl.results.text import Page, align, number, probability

LEGEND = (
    "Differences and lifts are against the control, with 90% intervals. P(beats) is the "
    "probability of beating it. P(best) is also the arm's traffic share under Thompson sampling. "
    "Loss is what choosing the arm is expected to cost, a unit, against the best one."
)
COMPARISON = ("estimate", "difference", "90% interval", "lift", "90% interval")
DECISION = ("P(beats)", "P(best)", "loss")


def overview(units: Mapping[str, int], ratio: SampleRatio) -> str:
    (control, size), *others = units.items()
    arms = "".join(f", {arm} {count:,}" for arm, count in others)
    split = "the planned split" if ratio.given else "an equal split"
    return (
        f"{sum(units.values()):,} units: {control} (control) {size:,}{arms}. "
        f"Against {split}, p = {ratio.p_value:.2g}."
    )


def remarks(effects: Effects) -> list[str]:
    evidence = effects.evidence
    learned = evidence.lift_sd and f"prior from history: lifts of ±{100 * evidence.lift_sd:.2g}%"
    texts = effects.lower_is_better and "lower is better", learned, evidence.doubt and "doubtful"
    return [text for text in texts if isinstance(text, str)]


def rows(effects: Effects) -> list[list[str]]:
    """For each arm: its name, then the cells of COMPARISON and of DECISION."""
    evidence, table = effects.evidence, []
    spread = min(summary["q95"] - summary["q5"] for summary in effects.difference) / 3.3
    for k, arm in enumerate(evidence.arms):
        compared = [""] * 5
        if k:
            compared = [
                *_interval(effects.difference[k - 1], 1, ""),
                *_interval(effects.lift[k - 1], 100, "%"),
                probability(_uncertain(effects.beats_control[k - 1])),
            ]
        best, loss = probability(_uncertain(effects.best[k])), number(effects.loss[k], spread / 10)
        table.append([arm, number(evidence.estimates[k], spread), *compared, best, loss])
    return table


def _uncertain(share: float) -> float:
    """That every draw agrees does not make a thing certain."""
    return min(max(share, 1e-9), 1 - 1e-9)


def _interval(summary: Summary, scale: float, unit: str) -> tuple[str, str]:
    """The median, since a lift need not have a mean."""
    low, middle, high = (scale * summary[name] for name in ("q5", "q50", "q95"))
    if math.isnan(middle):
        return "-", "-"

    def shown(value: float) -> str:
        return "+" * (value > 0) + number(value, (high - low) / 3.3) + unit

    return shown(middle), f"{shown(low)} to {shown(high)}"


def terminal_table(effects: Effects, page: Page) -> str:
    """Where one table is too wide for the page, there are two."""
    notes = remarks(effects)
    title = page.wrap(effects.evidence.name + (f"  ({'; '.join(notes)})" if notes else ""))
    table = [["", *COMPARISON, *DECISION], *([f"  {row[0]}", *row[1:]] for row in rows(effects))]
    whole = align(table, page._replace(width=10_000), ragged=-1)
    if max(map(len, whole.splitlines())) <= page.width:
        return f"{title}\n{whole}"
    cut = 1 + len(COMPARISON)
    halves = [row[:cut] for row in table], [[row[0], *row[cut:]] for row in table]
    return "\n".join([title, *(align(half, page, ragged=-1) for half in halves)])
