"""Room for the compiler's recursive walks."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The parser limits a tree to 5,000 levels, and a level takes the checker a handful of frames.
_DEPTH = 200_000
_lock = threading.Lock()
_saved_limits: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Lifts Python's recursion limit until the last thread that asked for this is done."""
    with _lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_DEPTH, _saved_limits[0]))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_saved_limits.pop())
