"""Arguments and options that several commands share."""

from pathlib import Path

import click

STANDARD_INPUT = 0
PATH = click.Path(path_type=Path, readable=False)

given_option = click.option(
    "--given", multiple=True, metavar="COND", help="Extra evidence. Repeatable."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Prints the result as JSON.")
method_option = click.option("--method", metavar="NAME", help="Overrides the choice of method.")
