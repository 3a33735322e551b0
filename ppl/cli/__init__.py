"""The `pplc` command: a thin shell over the Python API."""

import gc
import os
import sys


def main() -> None:
    # The chains fill the cores, and idle BLAS threads would spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(200_000)
    try:
        from ppl.cli.shell import execute

        status = execute(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # spares the interpreter a last collection
    sys.exit(status)
