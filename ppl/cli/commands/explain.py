"""`pplc explain`."""

import json
from pathlib import Path
from typing import Literal

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Status, show, warn
from ppl.cli.shared import PATH, given_option, json_option, method_option
from ppl.diagnostics import printable
from ppl.files import GRAPH, Outputs


@click.command("explain")
@click.argument("model", type=PATH)
@data_option
@set_option
@given_option
@method_option
@json_option
@click.option("--graph", type=PATH, metavar="FILE", help="Draws the model: .svg, .dot or .mmd.")
@click.option(
    "--emit", type=click.Choice(["ir", "llvm"]), help="Prints the compiled log density instead."
)
def command(
    model: Path,
    data: Data | None,
    scalars: dict[str, str],
    given: tuple[str, ...],
    method: str | None,
    as_json: bool,
    graph: Path | None,
    emit: Literal["ir", "llvm"] | None,
) -> Status:
    """Show each unknown's method, the rewrites and the graph."""
    if emit and as_json:
        raise click.UsageError("--emit prints code, so it cannot go with --json")
    outputs = Outputs((graph, GRAPH))
    bound = ppl.load(model, given=given).bind(data, set=scalars, stand_in=True)
    outputs.spare(bound.paths)
    warn(bound.warnings)
    explanation = bound.explain(method)
    if graph:
        explanation.draw(graph)
    if emit:
        show("\n".join(map(printable, bound.emit(emit, method).split("\n"))))
    else:
        show(json.dumps(explanation.to_dict()) if as_json else str(explanation))
    return Status.FINE
