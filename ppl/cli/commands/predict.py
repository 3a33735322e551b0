"""`pplc predict`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.inputs import Data, data_option, rows_option, set_option, sources
from ppl.cli.process import Process, Status, show, tell, warn
from ppl.cli.shared import (
    PATH,
    json_option,
    out_option,
    seed_option,
    threads_option,
)
from ppl.files import DRAWS, TABLE, Outputs, inputs_of


@click.command("predict")
@click.argument("model", type=PATH)
@click.option("--fit", "saved", type=PATH, metavar="FIT", help="A fit that --save wrote.")
@data_option
@set_option
@click.option(
    "--new",
    multiple=True,
    metavar="[TABLE=]PATH",
    callback=sources,
    help="The new rows, as for --data. Without any, the fitted data's empty cells are filled in.",
)
@rows_option
@click.option("--refit", is_flag=True, help="Fits the old and the new rows together.")
@click.option("--draws", type=int, metavar="N", help="Draws a chain.  [default: the fit's]")
@click.option("--top", type=int, metavar="K", help="Of a trained model: results for each row.")
@click.option("--beam", type=int, metavar="N", help="Of a trained model: executions for each row.")
@seed_option
@threads_option
@json_option
@click.option(
    "--table",
    "tables",
    multiple=True,
    metavar="[TABLE=]FILE",
    callback=sources,
    help="Writes the rows with their intervals: .csv or .parquet. Repeatable.",
)
@out_option
@click.pass_obj
def command(
    process: Process,
    /,
    model: Path,
    saved: Path | None,
    data: Data | None,
    scalars: dict[str, str],
    new: Data | None,
    rows: dict[str, int] | int | None,
    as_json: bool,
    tables: Data | None,
    out: Path | None,
    top: int | None,
    beam: int | None,
    **options: Any,
) -> Status:
    """Predict new rows or empty cells, from a fit or from data."""
    if saved and (data or scalars):
        raise click.UsageError("--fit has its own data, so leave out --data and --set")
    if not (saved or data or scalars):
        raise click.UsageError("give a saved fit with --fit, or the data to fit with --data")

    from ppl.cli.delivery import deliver
    from ppl.cli.progress import terminal_progress
    from ppl.forward.predicting import with_new_rows

    files = [pair for item in tables or () for pair in _named(item)]
    outputs = Outputs((out, DRAWS), *((path, TABLE) for _, path in files))
    loaded = ppl.load(model)
    if loaded.is_trainable:
        if not new or rows or out or options["refit"] or options["draws"]:
            raise click.UsageError("a trained model needs --new, and has no draws or --rows")
        if saved:
            trained = loaded.load_trained(saved)
        else:
            bound = loaded.bind(data, set=scalars)
            outputs.spare(bound.paths)
            warn(bound.warnings)
            with terminal_progress() as progress:
                trained = bound.train(seed=options["seed"], progress=progress)
        if trained.record.interrupted and not saved:
            raise KeyboardInterrupt
        return _predict_trained(
            trained, new, [path for _, path in files], as_json, top=top, beam=beam
        )
    if (top, beam) != (None, None):
        raise click.UsageError("--top and --beam are for a model with a `param`")
    start = loaded.load_fit(saved) if saved else loaded.bind(data, set=scalars)
    problem = start.sample.problem if isinstance(start, ppl.Fit) else start.problem
    # Mistakes in the new rows are found before any fitting.
    extension = with_new_rows(problem, new, rows)
    outputs.spare(inputs_of(problem.checked.sources, problem.dataset.paths))
    outputs.spare(extension.dataset.paths)
    warn(dict.fromkeys([*problem.dataset.warnings, *extension.dataset.warnings]))

    with terminal_progress() as progress:
        if not isinstance(start, ppl.Fit):
            start = start.fit(seed=options["seed"], threads=options["threads"], progress=progress)
        if start.posterior.interrupted and not saved:
            raise KeyboardInterrupt
        prediction = start.predict(extension, progress=progress, **options)
    process.finish_despite_interrupt()
    try:
        for name, path in files:
            prediction.write_table(path, name)
    finally:
        status = deliver(prediction, process, out, as_json)
    return status


def _predict_trained(
    trained: "ppl.Trained", new: Data, tables: list[Path], as_json: bool, **options: Any
) -> Status:
    from ppl.cli.progress import terminal_progress
    from ppl.results.text import Page

    with terminal_progress() as progress:
        given = {name: value for name, value in options.items() if value is not None}
        predictions = trained.predict(new, progress=progress, **given)
    warn(predictions.warnings)
    for path in tables:
        predictions.write_table(path)
    show(json.dumps(predictions.to_dict(), allow_nan=False) if as_json else repr(predictions))
    page = Page.for_stream(sys.stderr)
    if as_json and (notes := predictions.notes(page)):
        tell(notes)
    if not trained.ok:
        tell(trained.verdict(page))
    return Status.FINE if trained.ok else Status.UNTRUSTED


def _named(item: object) -> list[tuple[str | None, Path]]:
    return list(item.items()) if isinstance(item, dict) else [(None, Path(str(item)))]
