"""Runs a command line, and turns whatever goes wrong into a message and an exit status."""

import os
import sys

import click

from ppl.cli.commands import NAMES, pplc
from ppl.cli.inputs import with_globs_gathered
from ppl.cli.process import Process, Status, silence, tell
from ppl.diagnostics import Diagnostic, PplError, did_you_mean, printable
from ppl.version import VERSION


def execute(arguments: list[str]) -> int:
    process = Process()
    try:
        status = _dispatch(arguments, process)
    except KeyboardInterrupt:
        tell("Interrupted.")
        return Status.INTERRUPTED
    except PplError as error:
        tell(str(error))
        status = Status.USER_ERROR
    except MemoryError:
        hint = "look for an array over large dimensions, or take fewer `--chains` or `--draws`"
        tell(str(Diagnostic("E0411", "this run does not fit in memory", hint=hint)))
        status = Status.USER_ERROR
    except BaseException as error:  # a panic in Polars is no Exception
        # Libraries turn Ctrl-C into errors of their own, above all while they are imported.
        tell("Interrupted." if process.interrupts else _own_fault(error))
        status = Status.OWN_FAULT
    return Status.INTERRUPTED if process.interrupts else status


def _dispatch(arguments: list[str], process: Process) -> int:
    try:
        with pplc.make_context(
            "pplc", _with_command(with_globs_gathered(arguments)), obj=process
        ) as context:
            return int(pplc.invoke(context))
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        tell(error.format_message())
        return Status.USER_ERROR
    except click.UsageError as error:
        hint = f"see `{error.ctx.command_path if error.ctx else 'pplc'} --help`"
        raise PplError(Diagnostic("E0701", error.format_message(), hint=hint)) from None
    except BrokenPipeError:  # while click printed the help
        silence(sys.stdout)
        return Status.FINE


def _with_command(arguments: list[str]) -> list[str]:
    """`pplc MODEL` is short for `pplc run MODEL`."""
    if not arguments or arguments[0] in (*NAMES, "-h", "--help", "--version"):
        return arguments
    first = arguments[0]
    if first.isalpha() and not os.path.isfile(first):
        known = [*NAMES, *(name for name in os.listdir() if name.endswith(".ppl"))]
        hint = did_you_mean(first, known) or "see `pplc --help`"
        raise PplError(Diagnostic("E0701", f"`{first}` is no command and no file", hint=hint))
    return ["run", *arguments]


def _own_fault(error: BaseException) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    lines = [
        "internal error: this is a fault in pplc, not in your model or data",
        printable(f"  {type(error).__name__}: {str(error)[:500]}"),
        f"  in {frame.name}, {os.path.basename(frame.filename)}:{frame.lineno} (pplc {VERSION})",
    ]
    if os.environ.get("PPLC_DEBUG"):
        return "".join(traceback.format_exception(error)) + "\n".join(lines)
    return "\n".join([*lines, "hint: please report it, with the output under PPLC_DEBUG=1"])
