"""The `pplc` command, run in this process to spare its start-up."""

import io
import signal
from contextlib import redirect_stderr, redirect_stdout

from ppl.cli.shell import execute


def pplc(*arguments, status=0):
    """What it printed on standard output or, if it refused, on standard error."""
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGINT)
    try:
        with redirect_stdout(out), redirect_stderr(err):
            found = execute(list(map(str, arguments)))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert found == status, f"{arguments}\n{out.getvalue()[-2000:]}\n{err.getvalue()}"
    return (err if status == 2 else out).getvalue()
