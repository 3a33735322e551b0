"""`pplc experiment`."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ppl.cli.groups import cluster_option
from ppl.cli.process import Process, Status, show, tell, warn
from ppl.cli.shared import PATH, json_option, report_option, seed_option, threads_option


def _split(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    shares = {}
    for text in texts:
        arm, _equals, share = text.rpartition("=")
        if not arm or arm in shares:
            raise click.BadParameter(f"`{text}` is not ARM=SHARE for a further arm")
        shares[arm] = click.FLOAT(share.removesuffix("%"))
    return shares


def _show_model(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from ppl.experiment import standard_model

        show(standard_model().rstrip())
        context.exit()


def _repeatable(
    name: str, target: str, metavar: str, text: str, **more: Any
) -> Callable[[Any], Any]:
    help = f"{text} Repeatable."
    return click.option(name, target, multiple=True, metavar=metavar, help=help, **more)


@click.command("experiment")
@click.argument("data", type=PATH, nargs=-1)
@click.option("--arm", metavar="COLUMN", help="The column that says which arm a row is in.")
@click.option("--control", metavar="LABEL", help="[default: `control`, or else the first arm]")
@click.option("--unit", metavar="COLUMN", help="The ID of a unit, whose rows are added up.")
@_repeatable("--metric", "metrics", "COLUMN", "In place of every column of numbers.")
@_repeatable("--ratio", "ratios", "COLUMN/COLUMN", "The ratio of two totals.")
@_repeatable("--quantile", "quantiles", "COLUMN:LEVEL", "As in latency:0.95.")
@_repeatable("--lower", "lower", "METRIC", "A metric for which lower is better.")
@_repeatable("--split", "split", "ARM=SHARE", "An arm's planned share.", callback=_split)
@_repeatable("--history", "history", "FILE", "Past results, to learn the prior from.", type=PATH)
@click.option("--model", type=PATH, metavar="FILE", help="A model in place of the standard one.")
@click.option(
    "--show-model",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_model,
    help="Prints the standard model.",
)
@click.option("--state", type=PATH, metavar="FILE", help="Adds the data to what this file holds.")
@click.option(
    "--known",
    type=click.Choice(["add", "replace"]),
    help="What new rows do to the totals of a unit in the state.  [default: add]",
)
@click.option("--drop-mixed", is_flag=True, help="Leaves out units that are in several arms.")
@click.option("--empty-is-zero", is_flag=True, help="Takes an empty cell for 0, not for no value.")
@cluster_option
@seed_option
@threads_option
@json_option
@report_option
@click.pass_obj
def command(
    process: Process,
    /,
    data: tuple[Path, ...],
    history: tuple[Path, ...],
    as_json: bool,
    **options: Any,
) -> Status:
    """Analyse every metric of an A/B test, with no model file.

    DATA is a file, a glob or a folder of parts.
    """
    from ppl.cli.progress import terminal_progress
    from ppl.experiment.analysis import analyse_experiment
    from ppl.results import report
    from ppl.results.text import Page

    with terminal_progress() as progress:
        result = analyse_experiment(
            list(data) or None, history=list(history), progress=progress, **options
        )
    warn(result.warnings)
    seconds = result.posterior.seconds | {"total": process.seconds}
    result = replace(result, posterior=replace(result.posterior, seconds=seconds))
    if as_json:
        show(json.dumps(result.to_dict(), allow_nan=False))
        tell(report.verdict(result.posterior, Page.for_stream(sys.stderr)))
    else:
        show(result.text(Page.for_stream(sys.stdout)))
    return Status.FINE if result.ok else Status.UNTRUSTED
