"""Arguments and options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False)

chains_option = click.option(
    "--chains", type=int, default=4, metavar="N", help="How many chains.  [default: 4]"
)
draws_option = click.option(
    "--draws", type=int, metavar="N", help="Draws a chain.  [default: until the diagnostics pass]"
)
warmup_option = click.option(
    "--warmup", type=int, metavar="N", help="Warm-up iterations a chain.  [default: until adapted]"
)
no_cache_option = click.option("--no-cache", is_flag=True, help="Compiles the model afresh.")
out_option = click.option(
    "--out", type=PATH, metavar="FILE", help="Writes the draws: .parquet, .csv or .nc."
)
report_option = click.option(
    "--report", type=PATH, metavar="FILE", help="Writes a page with plots: .html."
)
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
