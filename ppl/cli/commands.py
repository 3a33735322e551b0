"""The commands. Each imports what it needs only when it runs."""

import io
import sys
from pathlib import Path
from typing import Any, Literal

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Process, Status, show, tell, warn
from ppl.diagnostics import PplError, printable
from ppl.sampling.settings import METRICS
from ppl.version import VERSION

_STANDARD_INPUT = 0
_PATH = click.Path(path_type=Path, readable=False)

given_option = click.option(
    "--given", multiple=True, metavar="COND", help="Extra evidence. Repeatable."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Prints the result as JSON.")
method_option = click.option("--method", metavar="NAME", help="Overrides the choice of method.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="pplc %(version)s")
def pplc() -> None:
    """A compiler for probabilistic programs.

    \b
    `pplc MODEL` is short for `pplc run MODEL`:
      pplc radon.ppl --data homes.csv
    """


@pplc.command()
@click.argument("model", type=_PATH)
@data_option
@set_option
@given_option
@click.option(
    "--query", multiple=True, metavar="EXPR", help="An extra value to report. Repeatable."
)
@method_option
@click.option("--chains", type=int, default=4, metavar="N", help="How many chains.  [default: 4]")
@click.option(
    "--draws", type=int, metavar="N", help="Draws a chain.  [default: until the diagnostics pass]"
)
@click.option(
    "--warmup", type=int, metavar="N", help="Warm-up iterations a chain.  [default: until adapted]"
)
@click.option("--seed", type=click.IntRange(min=0), metavar="S", help="Makes the run repeatable.")
@click.option("--threads", type=int, metavar="T", help="How many threads.  [default: one a core]")
@click.option(
    "--metric", type=click.Choice(METRICS), default="auto", help="The sampler's mass matrix."
)
@click.option(
    "--target-accept", type=float, metavar="P", help="The acceptance rate that warm-up aims at."
)
@json_option
@click.option("--out", type=_PATH, metavar="FILE", help="Writes the draws: .parquet, .csv or .nc.")
@click.option("--no-cache", is_flag=True, help="Compiles the model afresh.")
@click.pass_obj
def run(
    process: Process,
    /,
    model: Path,
    data: Data | None,
    scalars: dict[str, str],
    given: tuple[str, ...],
    query: tuple[str, ...],
    as_json: bool,
    out: Path | None,
    no_cache: bool,
    **options: Any,
) -> Status:
    """Infer, then print a summary and a verdict."""
    from ppl.cli.progress import terminal_progress
    from ppl.results.output import check_destination, refuse_overwriting

    if out:
        check_destination(out)
    loaded = ppl.load(model, given=given, query=query)
    bound = loaded.bind(data, set=scalars, cache=not no_cache)
    if out:
        refuse_overwriting(out, [*bound.paths, _STANDARD_INPUT])
    # The model's own warnings are of what cannot be run, which the fit refuses.
    warn(bound.warnings)

    from ppl.cli.delivery import deliver

    with terminal_progress() as progress:
        fit = bound.fit(progress=progress, **options)
    return deliver(fit, process, out, as_json)


@pplc.command()
@click.argument("models", nargs=-1, required=True, type=_PATH, metavar="MODEL...")
@data_option
@set_option
def check(models: tuple[Path, ...], data: Data | None, scalars: dict[str, str]) -> Status:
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


@pplc.command()
@click.argument("model", type=_PATH)
@data_option
@set_option
@given_option
@method_option
@json_option
@click.option("--graph", type=_PATH, metavar="FILE", help="Draws the model: .svg, .dot or .mmd.")
@click.option(
    "--emit", type=click.Choice(["ir", "llvm"]), help="Prints the compiled log density instead."
)
def explain(
    model: Path,
    data: Data | None,
    scalars: dict[str, str],
    given: tuple[str, ...],
    method: str | None,
    as_json: bool,
    graph: Path | None,
    emit: Literal["ir", "llvm"] | None,
) -> Status:
    """Show each unknown's method and why, the rewrites and the graph."""
    import json

    from ppl.results.output import refuse_overwriting

    if emit and as_json:
        raise click.UsageError("--emit prints code, so it cannot go with --json")
    bound = ppl.load(model, given=given).bind(data, set=scalars, stand_in=True)
    warn(bound.warnings)
    explanation = bound.explain(method)
    if graph:
        refuse_overwriting(graph, [*bound.paths, _STANDARD_INPUT])
        explanation.draw(graph)
    if emit:
        show("\n".join(map(printable, bound.emit(emit, method).split("\n"))))
    else:
        show(json.dumps(explanation.to_dict()) if as_json else str(explanation))
    return Status.FINE


@pplc.command("import")
@click.argument("network", type=_PATH)
def import_network(network: Path) -> Status:
    """Print a Bayesian network, from a BIF file, as a model."""
    from ppl.bif import to_model

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The only encoding that a model may have.
    show(to_model(network).removesuffix("\n"))
    return Status.FINE
