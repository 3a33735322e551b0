"""Hands a finished fit to the user: the file of draws, the summary and the exit status."""

import itertools
import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ppl.cli.process import Process, Status, destination, show, tell
from ppl.results import report
from ppl.results.result import Result
from ppl.results.text import Page, in_prose


def deliver(
    fit: Result, process: Process, out: Path | None, as_json: bool, summary: Path | None = None
) -> Status:
    process.finish_despite_interrupt()
    try:
        with ExitStack() as later:
            if summary:
                later.callback(fit.write_summary, destination(summary, fit.posterior.interrupted))
            if out:
                _write(fit, out)
    finally:
        # A file that cannot be written does not cost the other results too.
        if process.interrupts < 2:
            (_print_json if as_json else _print_summary)(fit, process)
    if fit.posterior.interrupted:
        return Status.INTERRUPTED
    if not fit.ok:
        return Status.UNTRUSTED
    passed = all(check.passed for check in fit.posterior.checks)
    return Status.FINE if passed else Status.CHECK_FAILED


def _write(fit: Result, out: Path) -> None:
    posterior = fit.posterior
    if posterior.interrupted and not any(variable.draws.size for variable in posterior.variables):
        tell("Nothing was drawn, so no file of draws is written.")
        return
    fit.write(out := destination(out, posterior.interrupted))
    exported = set(fit.exported)
    if rest := [name for name in posterior.keep or fit if name not in exported]:
        tell(f"`{out}` leaves out {in_prose(rest)}, whose draws were not stored.")


def _print_json(fit: Result, process: Process) -> None:
    for piece in itertools.chain(['{"variables": '], fit.variables_json()):
        show(piece, end="")
    rest = fit.about_run()
    rest["seconds"]["total"] = process.seconds
    show(", " + json.dumps(rest, allow_nan=False).removeprefix("{"))
    page = Page.for_stream(sys.stderr)
    tell(report.paragraphs(report.checks(fit.posterior, page), report.verdict(fit.posterior, page)))


def _print_summary(fit: Result, process: Process) -> None:
    page = Page.for_stream(sys.stdout)
    estimates = fit.estimates(page)
    timed = replace(fit.posterior, seconds=fit.posterior.seconds | {"total": process.seconds})
    show(report.paragraphs(estimates, report.conclusion(timed, page)))
