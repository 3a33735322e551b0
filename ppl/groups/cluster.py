"""The executor on Dask `distributed`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import distributed
from distributed.comm import CommClosedError

from ppl.diagnostics import Diagnostic, PplError
from ppl.groups.executor import ahead
from ppl.version import VERSION

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
CONNECT_SECONDS, WORKER_SECONDS = 10, 120


@contextmanager
def connected(address: str, processes: int) -> Iterator[Cluster]:
    with ExitStack() as stack:
        target = stack.enter_context(_local(processes)) if address == "local" else address
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, ImportError, RuntimeError, TypeError) as error:
            message = f"cannot reach a Dask scheduler at `{address}`: {error}"
            hint = "give the address that `dask scheduler` prints, or `local`"
            raise PplError(Diagnostic("E0732", message, hint=hint)) from None
        yield Cluster(stack.enter_context(client))


def _local(processes: int) -> Any:
    return distributed.LocalCluster(
        n_workers=processes,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


class Cluster:
    """Implements `Executor`. The scheduler itself runs again what a dead worker held."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._wait_for_a_worker()
        self.workers = max(sum(client.nthreads().values()), 1)

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        futures = (self._client.submit(_run, _Sealed(function, item), pure=False) for item in items)
        for future in ahead(futures, lambda: self.workers):
            yield self._result(future)

    def _result(self, future: Any) -> Any:
        try:
            while not future.done():
                try:
                    future.exception(timeout=CONNECT_SECONDS)
                except TimeoutError:
                    self._wait_for_a_worker()
            return future.result()
        except distributed.KilledWorker:
            message = "one piece of the work ended every worker that took it"
            raise PplError(Diagnostic("E0733", message, hint="give them more memory")) from None
        except (CancelledError, CommClosedError, distributed.client.FutureCancelledError):
            raise PplError(
                Diagnostic("E0732", "the connection to the scheduler was lost")
            ) from None

    def _wait_for_a_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            message = f"the cluster has had no worker for {WORKER_SECONDS} seconds"
            hint = "start some with `dask worker ADDRESS`"
            raise PplError(Diagnostic("E0733", message, hint=hint)) from None


class _Sealed:
    """Keeps Dask from looking through an item for tasks of its own."""

    def __init__(self, function: Callable[[Any], Any], item: object) -> None:
        self.function, self.item, self.version = function, item, VERSION


def _run(work: _Sealed) -> Any:
    if work.version != VERSION:
        message = f"a worker on {os.uname().nodename} has pplc {VERSION}, not {work.version}"
        raise PplError(Diagnostic("E0733", message, hint="install one version everywhere"))
    return work.function(work.item)
