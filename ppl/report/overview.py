"""The parts of a report that need no plot, which a notebook shows too."""

import re
from collections.abc import Sequence

from ppl.diagnostics import Source
from ppl.programs.fit import ProgramFit
from ppl.programs.top import as_text
from ppl.report.markup import Html, Tone, badge, bullets, callout, join, prose, table, tag
from ppl.results import report
from ppl.results.posterior import CheckResult, Finding, Posterior
from ppl.results.result import Result
from ppl.results.tables import contents
from ppl.results.text import Page

_WIDE = Page(width=1000)
_MOST_ROWS, _MOST_NAMES, _MOST_LINES = 150, 30, 400
_COMMENT = re.compile(r'((?:[^"#]|"(?:[^"\\]|\\.)*")*)(#.*)')


def judged(headline: str, findings: Sequence[Finding], *body: str, doubtful: bool = False) -> Html:
    tone: Tone = "doubtful" if doubtful else "good"
    items = (
        join([prose(f.message), " ", tag("span", prose(f.advice or ""), class_="aside")])
        for f in findings
    )
    return callout(
        "bad" if any(finding.fatal for finding in findings) else tone,
        headline[0].upper() + headline[1:],
        *body,
        bullets(items),
    )


def verdict(posterior: Posterior, *body: str) -> Html:
    headline, findings = report.headline(posterior), report.findings(posterior)
    return judged(headline, findings, *body, doubtful=posterior.approximate)


def estimates(result: Result) -> list[Html]:
    found = []
    for (header, *rows), ragged, _ in contents(result.elements, _WIDE):
        if not header[-1]:
            rows = [r if isinstance(r, str) else [*r[:-1], _sketch(r[-1])] for r in rows]
        rest = [f"… {len(rows) - _MOST_ROWS:,} more rows"] * (len(rows) > _MOST_ROWS)
        found.append(table(header, [*rows[:_MOST_ROWS], *rest], (0, ragged)))
    if isinstance(result, ProgramFit) and result.top:
        found.append(_verbatim(f"Likeliest results\n{as_text(result.top, _WIDE)}"))
    return found


def _sketch(bars: str) -> Html:
    return tag("span", bars, class_="sketch")


def decisions(posterior: Posterior) -> Html:
    return _verbatim(posterior.decisions.text(Page(width=100))) if posterior.decisions else Html()


def _verbatim(text: str) -> Html:
    return tag("pre", *(join([line, Html("\n")]) for line in text.split("\n")))


def checks(posterior: Posterior) -> Html:
    rows = [
        [
            _outcome(check),
            tag("code", " ".join(check.text.split())),
            ", ".join(f"{value:.4g}" for value in check.statistics.values()),
        ]
        for check in posterior.checks
    ]
    return table(["", "the model's own check", "found"], rows, (0, 1)) if rows else Html()


def _outcome(check: CheckResult) -> Html:
    word = "passed" if check.passed else "failed"
    if not check.decided:
        return badge("doubtful", f"{word}, within Monte Carlo error")
    return badge("good" if check.passed else "bad", word)


def plan(posterior: Posterior) -> Html:
    rows = []
    for step in posterior.plan:
        rest = len(step.variables) - _MOST_NAMES
        names = ", ".join(step.variables[:_MOST_NAMES]) + f" and {rest:,} more" * (rest > 0)
        rows.append([names, badge("plain", step.method), prose(step.why)])
    return table(["unknowns", "method", "why"], rows, (0, 1, 2)) if rows else Html()


def listing(source: Source) -> Html:
    lines = source.text.expandtabs(4).rstrip().split("\n")
    shown = []
    for number, line in enumerate(lines[:_MOST_LINES], 1):
        line = line.rstrip()
        code, comment = found.groups() if (found := _COMMENT.fullmatch(line)) else (line, "")
        remark = tag("span", comment, class_="comment") if comment else ""
        shown += [tag("span", str(number), class_="number"), code, remark, Html("\n")]
    rest = len(lines) - _MOST_LINES
    return tag("pre", *shown, f"… {rest:,} more lines" * (rest > 0))
