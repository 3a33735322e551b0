"""`pplc train`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Process, Status, destination, show, tell, warn
from ppl.cli.shared import PATH, json_option, no_cache_option, seed_option, threads_option
from ppl.files import ANY, Outputs


@click.command("train")
@click.argument("model", type=PATH)
@data_option
@set_option
@click.option("--epochs", type=int, metavar="N", help="The most passes.  [default: until settled]")
@click.option("--batch", type=int, metavar="N", help="Rows a step.  [default: 32, or all]")
@click.option("--rate", type=float, metavar="R", help="Adam's first rate.  [default: 0.01 or 0.1]")
@click.option("--holdout", type=float, metavar="P", help="The share of rows to judge by.")
@click.option("--patience", type=int, metavar="N", help="Rounds without progress.  [default: 5]")
@click.option("--beam", type=int, metavar="N", help="Executions for each row.  [default: 32]")
@seed_option
@threads_option
@json_option
@click.option("--save", type=PATH, metavar="FIT", help="Saves the trained model, for predict.")
@no_cache_option
@click.pass_obj
def command(
    process: Process,
    /,
    model: Path,
    data: Data | None,
    scalars: dict[str, str],
    as_json: bool,
    save: Path | None,
    no_cache: bool,
    **options: Any,
) -> Status:
    """Learn the values of a model's `param`s."""
    from ppl.cli.progress import terminal_progress
    from ppl.results.text import Page

    outputs = Outputs((save, ANY))
    bound = ppl.load(model).bind(data, set=scalars, cache=not no_cache)
    outputs.spare(bound.paths)
    warn(bound.warnings)
    with terminal_progress() as progress:
        trained = bound.train(
            progress=progress, **{k: v for k, v in options.items() if v is not None}
        )
    process.finish_despite_interrupt()
    try:
        if save:
            trained.save(destination(save, trained.record.interrupted))
    finally:
        show(json.dumps(trained.to_dict(), allow_nan=False) if as_json else repr(trained))
        if as_json:
            tell(trained.verdict(Page.for_stream(sys.stderr)))
    if trained.record.interrupted:
        return Status.INTERRUPTED
    return Status.FINE if trained.ok else Status.UNTRUSTED
