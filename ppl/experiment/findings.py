"""What a reader of an experiment's results has to be told."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ppl.data.problems import counted, listed, quoted
from ppl.experiment.arms import SampleRatio
from ppl.experiment.evidence import Evidence, Unusable
from ppl.experiment.history import FEWEST_RESULTS
from ppl.experiment.intake import Intake
from ppl.results.posterior import Finding

_DOUBTS_LISTED = 10


def of_sizes(sizes: Mapping[str, int], ratio: SampleRatio) -> Iterator[Finding]:
    """Arms may be unequal on purpose, so only a split that was stated fails the verdict."""
    if not ratio.mismatch:
        return
    total = sum(sizes.values())
    arm = max(sizes, key=lambda arm: abs(sizes[arm] / total - ratio.planned[arm]))
    message = (
        f"Sample ratio mismatch: {quoted(arm)} has {sizes[arm] / total:.2%} of the units, "
        f"not {ratio.planned[arm]:.2%} (p = {ratio.p_value:.1g})."
    )
    advice = "Units were lost or assigned wrongly, which can bias every metric."
    if not ratio.given:
        advice += " If the arms are meant to be unequal, state their shares with `--split`."
    yield Finding(message, advice, fatal=ratio.given)


def of_intake(intake: Intake, passed_over: Sequence[str]) -> Iterator[Finding]:
    if passed_over:
        message = f"Not analysed, as text or IDs: {_names(passed_over)}."
        yield Finding(message, "`--unit` names the units' ID, and `--metric` a column to analyse.")
    if intake.mixed:
        yield Finding(f"Left out for being in several arms: {counted(intake.mixed, 'unit')}.")
    if intake.repeated:
        yield Finding(f"Rows that the state already had were skipped in {_names(intake.repeated)}.")
    if intake.returning and intake.known is None:
        yield Finding(
            f"New rows were added to the totals of {counted(intake.returning, 'known unit')}.",
            "For files that hold each unit's total so far, pass `--known replace`.",
        )


def of_metrics(
    metrics: Sequence[Evidence | Unusable], sizes: Mapping[str, int], has_history: bool
) -> Iterator[Finding]:
    reasons = defaultdict(list)
    for metric in metrics:
        if isinstance(metric, Unusable):
            reasons[metric.reason].append(metric.name)
    for reason, names in reasons.items():
        yield Finding(f"No result for {_names(names)}: {reason}.")
    usable = [metric for metric in metrics if isinstance(metric, Evidence)]
    doubted = [metric for metric in usable if metric.doubt]
    for metric in doubted[:_DOUBTS_LISTED]:
        yield Finding(f"The normal approximation is doubtful for `{metric.name}`: {metric.doubt}.")
    yield from _about(doubted[_DOUBTS_LISTED:], "It is doubtful for {} too.")
    yield from _about(
        (m for m in usable if len(m.arms) < len(sizes)),
        "An arm with under two values was left out of {}.",
    )
    yield from _about(
        (m for m in usable if sum(m.units) < sum(sizes[arm] for arm in m.arms)),
        "Units with no value were left out of {}.",
        "If an empty cell means 0, pass `--empty-is-zero`.",
    )
    yield from _about(
        (m for m in usable if not m.has_lift),
        "There is no lift for {}: the control's value is too near 0.",
    )
    yield from _about(
        (m for m in usable if m.conflicts),
        "The difference in {} is far beyond those in the history, so the weak prior was used.",
    )
    yield from _about(
        (m for m in usable if has_history and m.has_lift and not (m.lift_sd or m.conflicts)),
        f"The history has under {FEWEST_RESULTS} results for {{}}, so the weak prior was used.",
    )


def _about(metrics: Iterable[Evidence], text: str, advice: str | None = None) -> Iterator[Finding]:
    if names := [metric.name for metric in metrics]:
        yield Finding(text.format(_names(names)), advice)


def _names(names: Sequence[str]) -> str:
    return listed(names, len(names))
