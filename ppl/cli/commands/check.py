"""`pplc check`."""

from pathlib import Path

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Status, show, tell, warn
from ppl.cli.shared import PATH
from ppl.diagnostics import PplError, printable


@click.command("check")
@click.argument("models", nargs=-1, required=True, type=PATH, metavar="MODEL...")
@data_option
@set_option
def command(models: tuple[Path, ...], data: Data | None, scalars: dict[str, str]) -> Status:
    """Find errors in models and their data, without running."""
    status = Status.FINE
    for path in models:
        try:
            model = ppl.load(path)
            if data or scalars:
                bound = model.bind(data, set=scalars)
                warn(bound.warnings)
                bound.plan()
            warn(model.warnings)
        except PplError as error:
            tell(f"{error}\n" if len(models) > 1 else str(error))
            status = Status.USER_ERROR
        else:
            show(printable(f"{path}: no errors{' in the model or its data' if data else ''}"))
    return status
