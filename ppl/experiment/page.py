"""An experiment's results as an HTML page."""

from collections.abc import Iterator, Mapping, Sequence

from ppl.experiment import tables
from ppl.experiment.arms import SampleRatio
from ppl.experiment.effects import Effects
from ppl.report import figures, markup
from ppl.report.page import Section, page
from ppl.results import report
from ppl.results.posterior import Posterior

_MOST_PLOTTED = 60
_CLEAR = 0.95


def experiment_page(
    units: Mapping[str, int], ratio: SampleRatio, metrics: Sequence[Effects], posterior: Posterior
) -> str:
    sizes = markup.tiles((f"{count:,}", f"units in {arm}") for arm, count in units.items())
    rows = [row for effects in metrics for row in _rows(effects)]
    header = ("metric", "arm", *tables.COMPARISON, *tables.DECISION)
    details = [markup.table(header, rows, (0, 1)), markup.paragraph(tables.LEGEND)]
    method = [f"{', '.join(step.variables)}: {step.method} ({step.why})" for step in posterior.plan]
    sections = [
        Section("Verdict", [_verdict(posterior), sizes]),
        Section("Lifts", list(_forest(metrics))),
        Section("Metrics", details if metrics else []),
        Section("Method", [markup.bullets([*method, f"seed {posterior.seed}"])]),
    ]
    return page("Experiment", tables.overview(units, ratio), sections)


def _verdict(posterior: Posterior) -> str:
    found = report.findings(posterior)
    notes = markup.bullets(markup.prose(f"{note.message} {note.advice or ''}") for note in found)
    if not report.is_trusted(posterior):
        return markup.callout("bad", "Do not trust these results.", notes)
    if found:
        return markup.callout("doubtful", "Read the results with these notes.", notes)
    return markup.callout("good", "The diagnostics found no problem.")


def _rows(effects: Effects) -> Iterator[list[str]]:
    badges = (markup.join([" ", markup.badge("plain", text)]) for text in tables.remarks(effects))
    name = markup.join([effects.evidence.name, *badges])
    for k, row in enumerate(tables.rows(effects)):
        yield ["" if k else name, *row]


def _forest(metrics: Sequence[Effects]) -> Iterator[str]:
    found = [
        (effects.evidence.name, arm, lift, beats)
        for effects in metrics
        for arm, lift, beats in zip(
            effects.evidence.arms[1:], effects.lift, effects.beats_control, strict=True
        )
        if effects.evidence.has_lift
    ]
    caption = (
        "Lifts over the control, with 90% intervals. Blue is better and red is worse, "
        f"with a probability of {_CLEAR:.0%} or more."
    )
    if len(found) > _MOST_PLOTTED:
        caption += f" These are the {_MOST_PLOTTED} clearest of {len(found):,}."
        found.sort(key=lambda row: -abs(row[2]["q50"]) / (row[2]["q95"] - row[2]["q5"] or 1))
    intervals = [
        figures.Interval(
            f"{metric}: {arm}",
            100 * lift["q50"],
            (100 * lift["q5"], 100 * lift["q95"]),
            colour=_colour(beats),
        )
        for metric, arm, lift, beats in found[:_MOST_PLOTTED]
    ]
    if intervals:
        yield figures.forest(intervals, caption, reference=0, unit="%")


def _colour(beats: float) -> str:
    return figures.BLUE if beats >= _CLEAR else figures.RED if beats <= 1 - _CLEAR else figures.GREY
