"""`pplc predict`."""

from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.inputs import Data, data_option, rows_option, set_option, sources
from ppl.cli.process import Process, Status, warn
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
    **options: Any,
) -> Status:
    """Predict new rows, or empty cells, from a saved fit or after fitting."""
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
    for name, path in files:
        prediction.write_table(path, name)
    return deliver(prediction, process, out, as_json)


def _named(item: object) -> list[tuple[str | None, Path]]:
    return list(item.items()) if isinstance(item, dict) else [(None, Path(str(item)))]
