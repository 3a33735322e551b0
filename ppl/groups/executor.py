"""Mapping a function over items, on threads of this process or on a cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol, TypeVar

from ppl.diagnostics import PplError
from ppl.files import require_extra
from ppl.options import thread_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_QUEUED_A_WORKER = 3


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many items can be under way at once."""

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Iterable[_Item],
        otherwise: Callable[[_Item, PplError], _Result] | None = None,
    ) -> Iterator[_Result]:
        """The results in the items' order. Only a few items are taken ahead of them.

        For a cluster, all three must be picklable, and an item may be run again if its worker dies.
        One that ends worker after worker is an error, or gets its result from `otherwise`.
        """


@contextmanager
def executor(cluster: str | None = None, threads: int | None = None) -> Iterator[Executor]:
    """`cluster` is a Dask scheduler's address, or `local` for `threads` processes on loopback."""
    count = thread_count(threads)
    if cluster is None:
        pool = ThreadPoolExecutor(count)
        try:
            yield _Threads(pool, count)
        finally:
            pool.shutdown(cancel_futures=True)
        return
    require_extra("cluster")
    from ppl.groups.cluster import connected

    with connected(cluster, count) as found:
        yield found


def ahead(futures: Iterator[Any], workers: Callable[[], int]) -> Iterator[Any]:
    """Each future, once enough later ones are made to keep the workers busy."""
    queued: deque[Any] = deque()
    while True:
        queued += islice(futures, max(_QUEUED_A_WORKER * workers() - len(queued), 0))
        if not queued:
            return
        yield queued.popleft()


class _Threads:
    def __init__(self, pool: ThreadPoolExecutor, workers: int) -> None:
        self._pool, self.workers = pool, workers

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Iterable[_Item],
        otherwise: Callable[[_Item, PplError], _Result] | None = None,
    ) -> Iterator[_Result]:
        futures = (self._pool.submit(function, item) for item in items)
        return (future.result() for future in ahead(futures, lambda: self.workers))
