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
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="S", help="Makes the run repeatable."
)
threads_option = click.option(
    "--threads", type=int, metavar="T", help="How many threads.  [default: one a core]"
)
