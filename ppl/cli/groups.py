"""The `--by` and `--cluster` options."""

import click

cluster_option = click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Spreads the work over a Dask cluster: its scheduler's address, or `local`.",
)
