"""The process around a command: its exit status, its clock, its streams and Ctrl-C."""

import io
import os
import signal
import sys
import time
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import TextIO

from ppl.diagnostics import Diagnostic, PplError, printable
from ppl.files import unused_beside


class Status(IntEnum):
    FINE = 0
    CHECK_FAILED = 1
    USER_ERROR = 2
    UNTRUSTED = 3
    OWN_FAULT = 4
    INTERRUPTED = 130


class Process:
    def __init__(self) -> None:
        # The interpreter's start-up is all computation, so the CPU time so far dates it.
        self._started = time.perf_counter() - time.process_time()
        self.interrupts = 0
        self._patient = False
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._interrupt)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def finish_despite_interrupt(self) -> None:
        """From here on the run's first Ctrl-C only sets the exit status. A second one stops it."""
        self._patient = True
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            # Polars puts a handler of its own in front when it is imported.
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self.interrupts += 1
        if not self._patient or self.interrupts > 1:
            raise KeyboardInterrupt


def show(text: str, end: str = "\n") -> None:
    """A result, on standard output. A reader that has left, such as `head`, is no error."""
    error = _print(text, sys.stdout, end)
    if error and not isinstance(error, BrokenPipeError):
        message = f"cannot write to standard output: {(error.strerror or str(error)).lower()}"
        raise PplError(Diagnostic("E0704", message))


def tell(text: str) -> None:
    """A message, on standard error."""
    _print(text, sys.stderr)


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        tell(f"{diagnostic}\n")


def destination(path: Path, interrupted: bool) -> Path:
    """The result of an interrupted run does not take the place of an earlier, whole one."""
    if interrupted and (free := unused_beside(path, "interrupted")) != path:
        tell(printable(f"`{path}` is left as it was. The interrupted run goes to `{free}`."))
        return free
    return path


def silence(stream: TextIO) -> None:
    """Keeps the interpreter's last flush from failing again."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _print(text: str, stream: TextIO | None, end: str = "\n") -> OSError | None:
    if stream is not None:
        try:
            print(text, end=end, file=stream, flush=True)
        except OSError as error:
            silence(stream)
            return error
    return None
