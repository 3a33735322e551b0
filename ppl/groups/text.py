"""The results of all groups, for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from ppl.data.problems import counted
from ppl.results.report import paragraphs
from ppl.results.text import Page, align, number, probability

if TYPE_CHECKING:
    from ppl.groups.results import GroupFits, Outcome

_MOST_ROWS, _MOST_NAMED = 60, 5


def estimates(fits: GroupFits, page: Page) -> str:
    rows = list(islice(_rows(fits.outcomes), _MOST_ROWS))
    if not rows:
        return ""
    header = [fits.column, "variable", "mean", "sd", "5%", "95%", "ESS", "R-hat"]
    table = align([header, *rows], page, ragged=1, optional=(6, 7, 3))
    if rest := sum(len(outcome.result["variables"]) for outcome in fits.outcomes) - len(rows):
        table += f"\n  ... {counted(rest, 'more row')}: `--summary FILE` writes them all"
    plans = Counter(_plan(outcome) for outcome in fits.outcomes if not outcome.error)
    methods = (page.wrap(f"{plan} ({counted(n, 'group')})") for plan, n in plans.most_common(3))
    return paragraphs("\n".join(methods), table)


def _plan(outcome: Outcome) -> str:
    steps = outcome.result["plan"]
    return "; ".join(f"{step['method']}: {', '.join(step['variables'])}" for step in steps)


def _rows(outcomes: Sequence[Outcome]) -> Iterator[list[str]]:
    for outcome in outcomes:
        label = outcome.label + " !" * (not outcome.ok)
        for name, record in outcome.result["variables"].items():
            yield [label, name, *_cells(record, outcome.ok)]
            label = ""


def _cells(record: dict[str, Any], is_trusted: bool) -> list[str]:
    mean, sd, low, high, ess, rhat = (
        float("nan") if record[name] is None else record[name]
        for name in ("mean", "sd", "q5", "q95", "ess_bulk", "rhat")
    )
    is_exact = is_trusted and record["mcse_mean"] == 0
    checks = ["exact", ""] if is_exact else [_plain(ess, 0), _plain(rhat, 2)]
    if record["mean"] is None and (shares := record.get("probs")):
        likeliest = max(shares, key=shares.get)
        return [f"{likeliest} ({probability(shares[likeliest])})", "", "", "", *checks]
    return [*(number(value, sd) for value in (mean, sd, low, high)), *checks]


def _plain(value: float, digits: int) -> str:
    return f"{value:.{digits}f}".replace("nan", "-")


def conclusion(fits: GroupFits, page: Page) -> str:
    outcomes = fits.outcomes
    fitted = [outcome for outcome in outcomes if not outcome.error]
    kinds = {
        "could not be fitted": [(o, _messages(o)) for o in outcomes if o.error],
        "should not be trusted": [(o, _messages(o)) for o in fitted if not o.ok],
        "failed a check": [(o, o.failed_checks) for o in fitted if o.failed_checks],
        "passed the diagnostics, with notes": [
            (o, _messages(o)) for o in fitted if o.ok and _messages(o)
        ],
    }
    lines = [page.wrap(f"Verdict: {_headline(fits)}")]
    for what, found in kinds.items():
        if found:
            lines.append(f"{counted(len(found), 'group')} {what}:")
            lines += [page.wrap(f"{o.label}: {why[0]}", "  - ") for o, why in found[:_MOST_NAMED]]
        if len(found) > _MOST_NAMED:
            lines.append(f"  ... {len(found) - _MOST_NAMED:,} more: `--json` has them all")
    facts = f"{counted(len(outcomes), 'group')}, seed {fits.seed}, total {fits.seconds:.2f} s"
    return paragraphs(page.wrap(facts), "\n".join(lines))


def _messages(outcome: Outcome) -> list[str]:
    return list(outcome.result["diagnostics"]["messages"])


def _headline(fits: GroupFits) -> str:
    if not fits.ok:
        trusted = sum(outcome.ok for outcome in fits.outcomes)
        return f"the diagnostics pass in {trusted:,} of {counted(len(fits), 'group')}."
    if any(result["approximate"] for result in fits.values()):
        return "these results are approximate."
    return "the diagnostics pass in every group."
