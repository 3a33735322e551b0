"""The `--by` and `--cluster` options, and `pplc run --by`."""

from __future__ import annotations

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ppl.cli.process import Process, Status, destination, show, tell, warn
from ppl.diagnostics import Diagnostic, PplError

if TYPE_CHECKING:
    from ppl.groups.fitting import GroupRun
    from ppl.groups.results import GroupFits

by_option = click.option("--by", metavar="COLUMN", help="Fits once for each value of this column.")
cluster_option = click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Spreads the work over a Dask cluster: its scheduler's address, or `local`.",
)


def refuse_with_groups(out: Path | None, **outputs: object) -> None:
    """The `outputs` are those that only a single fit has."""
    names = [f"--{name}" for name, value in outputs.items() if value]
    names += ["--out FILE.nc"] * bool(out and out.suffix.lower() == ".nc")
    if names:
        hint = "with `--by`, write .csv or .parquet by `--summary` or `--out`"
        raise PplError(
            Diagnostic("E0701", f"`{names[0]}` is for one fit, not for groups", hint=hint)
        )


def run_groups(
    run: GroupRun,
    process: Process,
    as_json: bool,
    out: Path | None,
    summary: Path | None,
    options: dict[str, Any],
) -> Status:
    from ppl.cli.progress import terminal_progress

    warn(run.warnings)
    with terminal_progress() as progress:
        fits = run.fit(progress=progress, with_draws=bool(out), **options)
    process.finish_despite_interrupt()
    fits.seconds, any_fitted = process.seconds, len(fits.errors) < len(fits)
    if not (any_fitted or fits.interrupted):
        tell(f"{next(iter(fits.errors.values()))}\n")
    # A file that cannot be written does not cost the other results too.
    with ExitStack() as later:
        later.callback(_print, fits, as_json)
        if summary and any_fitted:
            later.callback(fits.write_summary, destination(summary, fits.interrupted))
        if out and any_fitted:
            fits.write(destination(out, fits.interrupted))
    return _status(fits)


def _print(fits: GroupFits, as_json: bool) -> None:
    from ppl.groups import text
    from ppl.results.report import paragraphs
    from ppl.results.text import Page

    if as_json:
        show(json.dumps(fits.to_dict(), allow_nan=False))
        tell(text.conclusion(fits, Page.for_stream(sys.stderr)))
    else:
        page = Page.for_stream(sys.stdout)
        show(paragraphs(text.estimates(fits, page), text.conclusion(fits, page)))


def _status(fits: GroupFits) -> Status:
    from ppl.groups.results import OWN_FAULT

    if fits.interrupted:
        return Status.INTERRUPTED
    if any(error.diagnostics[0].code == OWN_FAULT for error in fits.errors.values()):
        return Status.OWN_FAULT
    if not fits.ok:
        return Status.USER_ERROR if len(fits.errors) == len(fits) else Status.UNTRUSTED
    return Status.CHECK_FAILED if any(o.failed_checks for o in fits.outcomes) else Status.FINE
