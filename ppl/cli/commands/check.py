"""`pplc check`."""

from pathlib import Path

import click

import ppl
from ppl.cli.inputs import Data, data_option, set_option
from ppl.cli.process import Status, show, warn
from ppl.cli.shared import PATH
from ppl.diagnostics import Diagnostic, PplError, printable
from ppl.syntax.files import model_files


@click.command("check")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@data_option
@set_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "github", "sarif"]),
    default="text",
    help="Prints the findings for another program.",
)
@click.option("--strict", is_flag=True, help="Status 1 if there is a warning.")
def command(
    paths: tuple[Path, ...], data: Data | None, scalars: dict[str, str], form: str, strict: bool
) -> Status:
    """Find errors in models and their data, without running.

    PATH is a model, or a folder of models.
    """
    findings: dict[Path, list[Diagnostic]] = {}
    for path in model_files(paths):
        findings[path] = _findings(path, data, scalars)
        if form == "text":
            _tell(path, findings[path], with_data=bool(data))
    if form != "text":
        from ppl.lint.formats import FORMATS

        if text := FORMATS[form](findings):
            show(text)
    severities = {found.severity for all_ in findings.values() for found in all_}
    if "error" in severities:
        return Status.USER_ERROR
    return Status.CHECK_FAILED if strict and severities else Status.FINE


def _findings(path: Path, data: Data | None, scalars: dict[str, str]) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    try:
        model = ppl.load(path)
        found += model.warnings
        if data or scalars:
            bound = model.bind(data, set=scalars)
            found += (*bound.warnings, *bound.prior_warnings)
            bound.plan()
    except PplError as error:
        # What cannot be run is a warning until the planner refuses it.
        refused = {(one.code, one.span) for one in error.diagnostics}
        return [*(one for one in found if (one.code, one.span) not in refused), *error.diagnostics]
    return found


def _tell(path: Path, found: list[Diagnostic], *, with_data: bool) -> None:
    warn(found)
    if all(one.severity == "warning" for one in found):
        scope = " in the model or its data" * with_data
        count = f", {len(found)} warning{'s' * (len(found) > 1)}" * bool(found)
        show(printable(f"{path}: no errors{scope}{count}"))
