"""Lending spare cores to the long loops of whichever kernels are running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library
from ppl.runtime.crew_board import JOB_WORDS, JOBS

BOARD = np.zeros((1 + JOBS) * JOB_WORDS, np.int64)


def assist(wanted: NDArray[np.int64]) -> None:
    """Lends this thread for as long as `wanted[0]` is above zero."""
    load_library("crew").function("assist")(BOARD, wanted)


@contextmanager
def spare_threads(count: int) -> Iterator[None]:
    """Only a kernel that `is_shared` has a use for them. They never change its results."""
    wanted = np.ones(1, np.int64)
    threads = [threading.Thread(target=assist, args=[wanted], daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        wanted[0] = 0
    for thread in threads:
        thread.join()
