"""`pplc fmt`."""

import difflib
import sys
from pathlib import Path

import click

from ppl.cli.process import Status, show, tell
from ppl.cli.shared import PATH
from ppl.diagnostics import PplError, printable
from ppl.files import writing
from ppl.syntax.files import as_stored, decode, model_files, read_bytes
from ppl.syntax.formatter import format_source

_STANDARD_INPUT = 0


@click.command("fmt")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--check", is_flag=True, help="Writes nothing; status 1 if a file would change.")
@click.option("--diff", is_flag=True, help="As --check, and prints the changes.")
def command(paths: tuple[Path, ...], check: bool, diff: bool) -> Status:
    """Format models in place.

    PATH is a model, a folder of models, or - to format standard input to standard output.
    """
    status = Status.FINE
    for path in model_files(paths):
        try:
            status = max(status, _format(path, check, diff))
        except PplError as error:
            tell(f"{error}\n")
            status = Status.USER_ERROR
    return status


def _format(path: Path, check: bool, diff: bool) -> Status:
    piped = str(path) == "-"
    name = "<stdin>" if piped else str(path)
    stored = read_bytes(name, _STANDARD_INPUT if piped else None)
    formatted = as_stored(format_source(decode(name, stored)), like=stored)
    if piped and not (check or diff):
        _write(formatted)
    elif formatted == stored:
        pass
    elif diff:
        _write(_difference(name, stored, formatted))
    elif check:
        show(printable(f"{name}: would be reformatted"))
    else:
        with writing(path) as temporary:
            temporary.write_bytes(formatted)
        show(printable(f"{name}: reformatted"))
    return Status.CHECK_FAILED if (check or diff) and formatted != stored else Status.FINE


def _write(content: bytes) -> None:
    """A file or a pipe gets the very bytes. A terminal must not be driven by them."""
    if sys.stdout.isatty():
        show("\n".join(map(printable, content.decode().expandtabs().splitlines())))
    else:
        click.echo(content, nl=False)


def _difference(name: str, old: bytes, new: bytes) -> bytes:
    label = printable(name).encode()
    sides = (text.splitlines(keepends=True) for text in (old, new))
    lines = difflib.diff_bytes(difflib.unified_diff, next(sides), next(sides), label, label)
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)
