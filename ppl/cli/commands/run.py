"""`pplc run`."""

from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.groups import by_option, cluster_option, refuse_with_groups, run_groups
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Process, Status, warn
from ppl.cli.shared import (
    PATH,
    chains_option,
    draws_option,
    given_option,
    json_option,
    method_option,
    no_cache_option,
    out_option,
    report_option,
    seed_option,
    threads_option,
    warmup_option,
)
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import ANY, DRAWS, PAGE, TABLE, Outputs
from ppl.sampling.settings import METRICS


@click.command("run")
@click.argument("model", type=PATH)
@data_option
@set_option
@given_option
@click.option(
    "--query", multiple=True, metavar="EXPR", help="An extra value to report. Repeatable."
)
@method_option
@chains_option
@draws_option
@warmup_option
@seed_option
@threads_option
@click.option(
    "--metric",
    type=click.Choice(METRICS),
    default="auto",
    help="The sampler's mass matrix.  [default: auto]",
)
@click.option(
    "--target-accept", type=float, metavar="P", help="The acceptance rate that warm-up aims at."
)
@by_option
@cluster_option
@click.option("--beam", type=int, metavar="N", help="Searches with a beam of this width.")
@click.option("--top", type=int, metavar="K", help="Lists the likeliest results.")
@json_option
@out_option
@click.option(
    "--summary", type=PATH, metavar="FILE", help="Writes every element's summary: .csv or .parquet."
)
@click.option("--keep", multiple=True, metavar="NAME", help="A variable to store. Repeatable.")
@click.option(
    "--memory",
    type=float,
    default=1.0,
    metavar="GB",
    help="The memory for stored draws.  [default: 1]",
)
@click.option("--checkpoint", type=PATH, metavar="FILE", help="Saves the run, or resumes it.")
@click.option("--save", type=PATH, metavar="FIT", help="Saves the fit, for predict and compare.")
@report_option
@no_cache_option
@click.pass_obj
def command(
    process: Process,
    /,
    model: Path,
    data: Data | None,
    scalars: dict[str, str],
    given: tuple[str, ...],
    query: tuple[str, ...],
    by: str | None,
    as_json: bool,
    out: Path | None,
    summary: Path | None,
    save: Path | None,
    report: Path | None,
    no_cache: bool,
    **options: Any,
) -> Status:
    """Infer, then print a summary and a verdict."""
    from ppl.cli.progress import terminal_progress

    outputs = Outputs(
        (out, DRAWS), (summary, TABLE), (save, ANY), (report, PAGE), (options["checkpoint"], ANY)
    )
    loaded = ppl.load(model, given=given, query=query)
    if by is not None:
        refuse_with_groups(out, save=save, report=report, checkpoint=options["checkpoint"])
        groups = loaded.groups(by, data, set=scalars, cache=not no_cache)
        outputs.spare(groups.paths)
        return run_groups(groups, process, as_json, out, summary, options)
    bound = loaded.bind(data, set=scalars, cache=not no_cache)
    outputs.spare(bound.paths)
    is_search = options["beam"] is not None or options["top"] is not None
    if save and not loaded.is_trainable and (is_search or bound.is_program(options["method"])):
        message = "a run of a program keeps only its reported values, so it cannot be saved"
        raise PplError(Diagnostic("E0551", message, hint="write the draws with `--out`"))
    # The model's own warnings are of what cannot be run, which the fit refuses.
    warn(bound.warnings)

    from ppl.cli.delivery import deliver

    with terminal_progress() as progress:
        fit = bound.fit(progress=progress, **options)
    process.finish_despite_interrupt()
    try:
        # An interrupted run does not take the place of an earlier, whole one.
        if save and not fit.posterior.interrupted:
            fit.save(save)
    finally:
        status = deliver(fit, process, out, as_json, summary)
    if report and not process.interrupts:
        fit.report(report)
    return status
