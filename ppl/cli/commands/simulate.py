"""`pplc simulate`."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.inputs import Data, assignments, data_option, rows_option, set_option
from ppl.cli.process import Status, show, tell, warn
from ppl.cli.shared import (
    PATH,
    given_option,
    json_option,
    seed_option,
    threads_option,
)
from ppl.diagnostics import printable

_FOR_A_LOOK = 100


@click.command("simulate")
@click.argument("model", type=PATH)
@data_option
@set_option
@given_option
@rows_option
@click.option(
    "--true",
    "chosen",
    multiple=True,
    metavar="NAME=VALUE",
    callback=assignments,
    help="The true value of an unknown, or of one element. Repeatable.",
)
@click.option("--truth", type=PATH, metavar="FILE", help="True values, as a JSON object.")
@click.option(
    "--datasets", type=int, metavar="N", help="How many.  [default: 1 with --out, or else 100]"
)
@click.option("--out", type=PATH, metavar="FOLDER", help="Writes the tables and the true values.")
@click.option(
    "--format",
    type=click.Choice(["csv", "parquet"]),
    default="csv",
    help="The tables' format.  [default: csv]",
)
@seed_option
@threads_option
@json_option
def command(
    model: Path,
    data: Data | None,
    scalars: dict[str, str],
    given: tuple[str, ...],
    chosen: dict[str, str],
    truth: Path | None,
    datasets: int | None,
    out: Path | None,
    format: str,
    as_json: bool,
    **options: Any,
) -> Status:
    """Draw data from the model, with the true values behind it."""
    from ppl.results.text import Page

    simulation = ppl.load(model, given=given).simulate(
        data,
        set=scalars,
        truth=[*filter(None, [truth]), {name: _value(text) for name, text in chosen.items()}],
        datasets=(1 if out else _FOR_A_LOOK) if datasets is None else datasets,
        **options,
    )
    warn(simulation.warnings)
    files = simulation.write(out, format) if out else []
    if as_json:
        show(json.dumps(simulation.to_dict() | {"files": list(map(str, files))}, allow_nan=False))
        return Status.FINE
    page = Page.for_stream(sys.stdout)
    show(simulation.text(page))
    if len(simulation) > 1 and files:
        tell("\n" + printable(f"Wrote {files[0].parent} to {files[-1].parent}"))
    elif files:
        tell("".join(f"\nWrote {printable(str(file))}" for file in files))
    return Status.FINE


def _value(text: str) -> object:
    """JSON, or else a label."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
