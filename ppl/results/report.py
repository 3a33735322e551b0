"""The terminal summary: methods, tables, checks and the verdict."""

from collections.abc import Sequence

from ppl.results.elements import Elements
from ppl.results.posterior import Finding, PlanStep, Posterior
from ppl.results.tables import tables
from ppl.results.text import Page

_NAMES_LISTED = 12


def is_trusted(posterior: Posterior) -> bool:
    return not any(finding.fatal for finding in findings(posterior))


def findings(posterior: Posterior) -> list[Finding]:
    """The fatal ones come first, and an interrupted run always has one."""
    found = sorted(posterior.findings, key=lambda finding: not finding.fatal)
    if posterior.interrupted and not (found and found[0].fatal):
        found.insert(0, Finding("The run was interrupted before it had finished.", fatal=True))
    return found


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def estimates(variables: Sequence[Elements], posterior: Posterior, page: Page) -> str:
    nothing = "The model reports nothing: it has no unknowns, or their names start with `_`."
    decisions = posterior.decisions.text(page) if posterior.decisions else ""
    shown = tables(variables, page) if variables else [page.wrap(nothing)]
    return paragraphs(methods(posterior.plan, page, _NAMES_LISTED), *shown, decisions)


def methods(plan: Sequence[PlanStep], page: Page, most_names: int | None = None) -> str:
    width = max((len(step.method) for step in plan), default=0) + 2
    lines = []
    for step in plan:
        listed = step.variables[:most_names]
        rest = len(step.variables) - len(listed)
        names = ", ".join(listed) + (f" and {rest:,} more" if rest else "")
        lines += [
            page.wrap(names, step.method.ljust(width)),
            page.wrap(f"({step.why})", " " * width),
        ]
    return "\n".join(lines)


def conclusion(posterior: Posterior, page: Page) -> str:
    return paragraphs(checks(posterior, page), _run(posterior, page), verdict(posterior, page))


def checks(posterior: Posterior, page: Page) -> str:
    lines = []
    for check in posterior.checks:
        outcome = "passed  " if check.passed else "FAILED  "
        lines.append(page.wrap(f"{' '.join(check.text.split())}  ({check.place})", outcome))
        for name, value in check.statistics.items():
            lines.append(page.wrap(f"{name} = {value:.6g}", " " * len(outcome)))
        if not check.decided:
            lines.append(page.wrap("Monte Carlo error could turn this.", " " * len(outcome)))
    return "\n".join(lines)


def _run(posterior: Posterior, page: Page) -> str:
    facts = [f"seed {posterior.seed}"]
    if posterior.plan and posterior.variables:
        chains, length = posterior.variables[0].sample_shape
        if posterior.sampler_statistics:
            facts.insert(0, f"{_counted(chains, 'chain')} of {_counted(length, 'draw')}")
        else:
            facts.insert(0, _counted(chains * length, "draw"))
    if posterior.log_evidence is not None:
        facts.append(f"log evidence {posterior.log_evidence:.4f}")
    times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in posterior.seconds.items())
    return "\n".join(page.wrap(line) for line in (", ".join(facts), times) if line)


def headline(posterior: Posterior) -> str:
    if not is_trusted(posterior):
        return "do not trust these results."
    if posterior.approximate:
        return "these results are approximate."
    if findings(posterior):
        return "the diagnostics pass, with these notes."
    if _is_solved(posterior):
        return "the posterior was computed exactly."
    return "the diagnostics found no problem."


def listed(found: Sequence[Finding], page: Page) -> list[str]:
    lines = []
    for finding in found:
        lines.append(page.wrap(finding.message, "  ! " if finding.fatal else "  - "))
        if finding.advice:
            lines.append(page.wrap(finding.advice, "    "))
    return lines


def verdict(posterior: Posterior, page: Page) -> str:
    lines = [page.wrap(f"Verdict: {headline(posterior)}"), *listed(findings(posterior), page)]
    if failed := sum(not check.passed for check in posterior.checks):
        lines.append(f"{failed} of {_counted(len(posterior.checks), 'check')} failed.")
    return "\n".join(lines)


def _is_solved(posterior: Posterior) -> bool:
    summaries = [variable.summary for variable in posterior.variables if not variable.exact]
    return bool(summaries) and all(summaries) and not posterior.sampler_statistics


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
