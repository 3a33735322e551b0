"""`pplc import`."""

import io
import sys
from pathlib import Path

import click

from ppl.cli.process import Status, show
from ppl.cli.shared import PATH


@click.command("import")
@click.argument("network", type=PATH)
def command(network: Path) -> Status:
    """Print a Bayesian network, from a BIF file, as a model."""
    from ppl.bif import to_model

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The only encoding that a model may have.
    show(to_model(network).removesuffix("\n"))
    return Status.FINE
