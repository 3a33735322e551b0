"""The executor on Dask `distributed`."""

from __future__ import annotations

import logging
import operator
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import distributed
from distributed.comm import CommClosedError
from distributed.protocol.pickle import dumps

from ppl.diagnostics import Diagnostic, PplError
from ppl.groups.executor import ahead
from ppl.version import VERSION

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
CONNECT_SECONDS, WORKER_SECONDS = 10, 120
_DISCONNECTED = CancelledError, CommClosedError
_SAME_VERSION = "install one version of pplc on every machine that has workers"
_WHICH_ADDRESS = "give `local`, or the tcp://HOST:PORT that `dask scheduler` prints"


@contextmanager
def connected(address: str, processes: int) -> Iterator[Cluster]:
    if address != "local" and ":" not in address:
        message = f"`{address}` is not a scheduler's address"
        raise PplError(Diagnostic("E0732", message, hint=_WHICH_ADDRESS))
    with ExitStack() as stack:
        # It would log a traceback beside each error that is reported here.
        log = logging.getLogger("distributed.client")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        target = stack.enter_context(_local(processes)) if address == "local" else address
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, ImportError, RuntimeError, TypeError) as error:
            message = f"cannot reach a Dask scheduler at `{address}`: {error}"
            raise PplError(Diagnostic("E0732", message, hint=_WHICH_ADDRESS)) from None
        stack.enter_context(client)
        if address == "local":
            client.run(os.setpgrp)  # so that Ctrl-C in a terminal reaches only this process
        yield Cluster(client)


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
        self._function: object = None
        self._wait_for_a_worker()
        self._count_workers()

    def _count_workers(self) -> None:
        self.workers = max(int(sum(self._client.nthreads().values())), 1)
        self._counted = time.monotonic()

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Iterable[_Item],
        otherwise: Callable[[_Item, PplError], _Result] | None = None,
    ) -> Iterator[_Result]:
        try:
            # The function may hold much data, so it is sent once, and workers keep it.
            if self._function is not function:
                self._function, self._sent = function, self._send(function)
            pairs = ((x, self._submit(operator.call, self._sent, dumps(x))) for x in items)
            for item, future in ahead(pairs, lambda: self.workers):
                if not isinstance(self._failure(future), distributed.KilledWorker):
                    yield future.result()
                    continue
                message = "this piece of the work ended every worker that took it"
                error = PplError(Diagnostic("E0733", message, hint="give them more memory"))
                if otherwise is None:
                    raise error
                yield otherwise(item, error)
        except Exception as failure:
            if self._client.status == "running" and not isinstance(failure, _DISCONNECTED):
                raise
            message = "the connection to the scheduler was lost"
            raise PplError(Diagnostic("E0732", message)) from None

    def _send(self, function: Callable[[Any], Any]) -> Any:
        """As bytes, which only workers open: the scheduler needs no pplc."""
        sent = self._submit(pickle.loads, dumps(_Parcel(function)))
        if isinstance(failure := self._failure(sent), ImportError):
            message = f"a worker cannot load the work: {failure}"
            raise PplError(Diagnostic("E0733", message, hint=_SAME_VERSION))
        return sent

    def _submit(self, *call: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, pure=False)

    def _failure(self, future: Any) -> BaseException | None:
        while True:
            if time.monotonic() > self._counted + CONNECT_SECONDS:
                self._count_workers()  # some may have joined
            try:
                return future.exception(timeout=CONNECT_SECONDS)  # type: ignore[no-any-return]
            except TimeoutError:
                self._wait_for_a_worker()

    def _wait_for_a_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            message = f"the cluster has had no worker for {WORKER_SECONDS} seconds"
            hint = "start some with `dask worker ADDRESS`"
            raise PplError(Diagnostic("E0733", message, hint=hint)) from None


class _Parcel:
    """A function of pickled items, which refuses to be opened by another version of pplc."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __call__(self, item: bytes) -> Any:
        return self._function(pickle.loads(item))

    def __reduce__(self) -> tuple[object, ...]:
        return _opened, (VERSION, dumps(self._function))


def _opened(version: str, function: bytes) -> _Parcel:
    if version != VERSION:
        message = f"a worker on {os.uname().nodename} has pplc {VERSION}, not {version}"
        raise PplError(Diagnostic("E0733", message, hint=_SAME_VERSION))
    return _Parcel(pickle.loads(function))
