"""`pplc test`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from ppl.cli.groups import cluster_option
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Status, show, warn
from ppl.cli.shared import (
    PATH,
    chains_option,
    json_option,
    method_option,
    threads_option,
    warmup_option,
)

# The first that applies.
_STATUSES = {
    "error": Status.USER_ERROR,
    "failed": Status.CHECK_FAILED,
    "untrusted": Status.UNTRUSTED,
}


@click.command("test")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@data_option
@set_option
@click.option("--junit", type=PATH, metavar="FILE", help="Writes the outcomes as JUnit XML.")
@click.option("--baseline", type=PATH, metavar="FILE", help="Fails if the posterior has moved.")
@click.option("--record", is_flag=True, help="Writes the baseline in place of comparing with it.")
@click.option("--strict", is_flag=True, help="Fails an undecided check.")
@click.option(
    "--max-draws",
    default=64_000,
    metavar="N",
    help="The most draws a chain, to decide a close check.  [default: 64000]",
)
@click.option("--calibrate", is_flag=True, help="Tests inference on data that the model simulates.")
@click.option(
    "--replications", default=500, metavar="N", help="How many simulated datasets.  [default: 500]"
)
@cluster_option
@method_option
@chains_option
@click.option("--draws", type=int, metavar="N", help="Draws a chain, in a first fit.")
@warmup_option
@click.option("--seed", default=1, metavar="S", help="Makes the run repeatable.  [default: 1]")
@threads_option
@json_option
def command(
    paths: tuple[Path, ...],
    data: Data | None,
    scalars: dict[str, str],
    as_json: bool,
    **options: Any,
) -> Status:
    """Test models in CI: diagnostics, checks, baseline, calibration.

    PATH is a model, or a folder of models. Without --data, a model takes the data file or folder
    beside it that has its name, or the name `data`.
    """
    from ppl.cli.progress import terminal_progress
    from ppl.results.text import Page
    from ppl.testing.outcomes import Tested
    from ppl.testing.suite import run_tests

    page = Page.for_stream(sys.stdout)
    with terminal_progress() as progress:

        def tell_result(tested: Tested) -> None:
            progress.clear()
            warn(tested.warnings)
            if not as_json:
                show(f"{tested.text(page)}\n")

        outcomes = run_tests(
            paths, data, set=scalars, progress=progress, on_result=tell_result, **options
        )
    show(json.dumps(outcomes.to_dict(), allow_nan=False) if as_json else outcomes.headline)
    return next((s for outcome, s in _STATUSES.items() if outcome in outcomes.counts), Status.FINE)
