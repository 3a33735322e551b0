"""Room for the compiler's recursive walks."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

# The parser limits a tree to 5,000 levels, and a level takes the checker a handful of frames.
_DEPTH = 200_000
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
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


def remembering(walk: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """`functools.cache` recurses through C, whose depth Python 3.12 limits to a few hundred."""
    found: dict[_Key, _Value] = {}

    def remembered(key: _Key) -> _Value:
        if key not in found:
            found[key] = walk(key)
        return found[key]

    return remembered
