"""`pplc train`, and what `pplc predict` does with a trained model."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Process, Status, show, tell, warn
from ppl.cli.shared import PATH, json_option, seed_option
from ppl.files import ANY, TABLE, Outputs, inputs_of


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
@json_option
@click.option("--save", type=PATH, metavar="FIT", help="Saves the trained model, for predict.")
@click.option("--no-cache", is_flag=True, help="Compiles the model afresh.")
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
            trained.save(save)
    finally:
        show(json.dumps(trained.to_dict(), allow_nan=False) if as_json else repr(trained))
        if as_json:
            tell(trained.verdict(Page.for_stream(sys.stderr)))
    if trained.record.interrupted:
        return Status.INTERRUPTED
    return Status.FINE if trained.ok else Status.UNTRUSTED


def predict_trained(
    trained: "ppl.Trained", new: Data | None, tables: list[Path], as_json: bool, **options: Any
) -> Status:
    from ppl.cli.progress import terminal_progress
    from ppl.results.text import Page

    outputs = Outputs(*((path, TABLE) for path in tables))
    with terminal_progress() as progress:
        given = {name: value for name, value in options.items() if value is not None}
        predictions = trained.predict(new, progress=progress, **given)
    warn(predictions.warnings)
    sources, dataset = trained.problem.checked.sources, trained.problem.dataset
    outputs.spare([*inputs_of(sources, dataset.paths), *predictions.paths])
    for path in tables:
        predictions.write_table(path)
    page = Page.for_stream(sys.stderr)
    show(json.dumps(predictions.to_dict(), allow_nan=False) if as_json else repr(predictions))
    for text in filter(
        None, [predictions.notes(page) * as_json, trained.verdict(page) * (not trained.ok)]
    ):
        tell(text)
    return Status.FINE if trained.ok else Status.UNTRUSTED
