"""`pplc compare`."""

import os
from pathlib import Path
from typing import Any

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Process, Status, show, tell, warn
from ppl.cli.shared import (
    PATH,
    chains_option,
    draws_option,
    json_option,
    method_option,
    seed_option,
    threads_option,
    warmup_option,
)


@click.command("compare")
@click.argument("models", nargs=-1, required=True, type=PATH, metavar="MODEL...")
@data_option
@set_option
@click.option(
    "--fit",
    "saved",
    multiple=True,
    type=PATH,
    metavar="FIT",
    help="A saved fit, in place of fitting. The first is the first model's, and so on.",
)
@click.option(
    "--leave-out", metavar="DIM", help="Leaves out the groups of a dimension.  [default: rows]"
)
@click.option(
    "--refit", is_flag=True, help="Fits again without each unit whose score is unreliable."
)
@method_option
@chains_option
@draws_option
@warmup_option
@seed_option
@threads_option
@json_option
@click.pass_obj
def command(
    process: Process,
    /,
    models: tuple[Path, ...],
    data: Data | None,
    scalars: dict[str, str],
    saved: tuple[Path, ...],
    leave_out: str | None,
    refit: bool,
    as_json: bool,
    **options: Any,
) -> Status:
    """Rank models by how well they predict data left out of the fit."""
    import json
    import sys

    from ppl.cli.progress import terminal_progress
    from ppl.comparison.points import Points
    from ppl.comparison.ranking import common_units
    from ppl.results.elements import unused
    from ppl.results.text import Page

    if len(saved) > len(models):
        raise click.UsageError("there are more saved fits than models")
    if len(saved) == len(models) and (data or scalars):
        raise click.UsageError("saved fits bring their own data, so leave out --data and --set")
    taken: set[str] = set()
    loaded = {unused(str(path), taken): ppl.load(path) for path in models}
    fits = {
        name: loaded.pop(name).load_fit(path)
        for name, path in zip(list(loaded), saved, strict=False)
    }
    bound = _bound(loaded, data or [], scalars)
    problems = {name: fit.sample.problem for name, fit in fits.items()}
    problems |= {name: model.problem for name, model in bound.items()}
    # Models that cannot be compared are refused before any is fitted.
    common_units({name: Points(problem) for name, problem in problems.items()}, leave_out)
    with terminal_progress() as progress:
        for name, model in bound.items():
            fits[name] = model.fit(progress=progress, **options)
            if process.interrupts:
                raise KeyboardInterrupt
            options["seed"] = fits[name].posterior.seed
        comparison = ppl.compare(fits, leave_out=leave_out, refit=refit)
    seed = options["seed"] if bound else None
    if as_json:
        result = comparison.to_dict() | {"seed": seed, "seconds": {"total": process.seconds}}
        show(json.dumps(result, allow_nan=False))
        tell(comparison.verdict(Page.for_stream(sys.stderr)))
    else:
        show(f"{comparison}" + (f"\n\nseed {seed}" if bound else ""))
    return Status.FINE if comparison.ok else Status.UNTRUSTED


def _bound(
    models: "dict[str, ppl.Model]", data: Data, scalars: dict[str, str]
) -> "dict[str, ppl.BoundModel]":
    """A model is spared the tables and the scalars that only others declare."""
    paths = [p for item in data for p in (item.values() if isinstance(item, dict) else [item])]
    if len(models) > 1 and any(isinstance(p, Path) and _is_pipe(p) for p in paths):
        raise click.UsageError(
            "each model reads the data afresh, so give a file and not a named pipe"
        )
    declared = {name: {*m.schema.tables, *m.schema.values} for name, m in models.items()}
    bound = {}
    for name, model in models.items():
        foreign = set().union(*declared.values()) - declared[name]
        own = [item for item in data if not (isinstance(item, dict) and foreign & item.keys())]
        settings = {key: value for key, value in scalars.items() if key not in foreign}
        bound[name] = model.bind(own or None, set=settings)
    warn({found.message: found for model in bound.values() for found in model.warnings}.values())
    return bound


def _is_pipe(path: Path) -> bool:
    """What comes on standard input, or from the shell's `<(...)`, is kept for the next model."""
    return os.path.exists(path) and path.is_fifo() and not path.is_relative_to("/dev")
