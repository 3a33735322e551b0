"""Threads that run chains. Chains take turns, so that they stay about level."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol

import numpy as np

from ppl.native import crew
from ppl.native.library import load_library
from ppl.runtime.chain import RUN, STOP, YIELD
from ppl.sampling.chain_memory import ChainMemory

_POLL_SECONDS = 0.2


class Saver(Protocol):
    @property
    def is_due(self) -> bool: ...

    def save(self) -> None:
        """No chain is running, and the call that made them run can be made again."""


class Turns:
    """Where the target `is_shared`, there is work for more threads than chains."""

    def __init__(
        self,
        members: Sequence[ChainMemory],
        threads: int,
        is_shared: bool,
        report: Callable[[], None],
    ) -> None:
        self._members, self._is_shared, self._report = members, is_shared, report
        self._kernel = load_library("sampler").function("run")
        self._threads = threads if is_shared else min(threads, len(members))
        self.pool, self._lock = ThreadPoolExecutor(self._threads), threading.Lock()
        self._stopped, self._pausing, self._busy = False, False, np.zeros(1, np.int64)

    def close(self) -> None:
        """Abandons the transitions under way, and waits for the threads."""
        with self._lock:
            self._stopped, self._busy[0] = True, 0
            self._signal(STOP)
        self.pool.shutdown(cancel_futures=True)

    def run(self, waiting: deque[ChainMemory], saver: Saver | None) -> None:
        """Until no chain is waiting, or it is time to save. Ctrl-C saves too."""
        self._pausing, self._busy[0] = False, self._threads
        workers = [self.pool.submit(self._work, waiting) for _ in range(self._threads)]
        try:
            self._watch(workers, waiting, saver)
        except KeyboardInterrupt:
            if saver:
                self._pause()
                wait(workers)
                saver.save()
            raise

    def _watch(
        self, workers: list[Future[None]], waiting: deque[ChainMemory], saver: Saver | None
    ) -> None:
        while wait(workers, _POLL_SECONDS).not_done:
            self._report()
            if saver and saver.is_due:
                self._pause()
            elif waiting:
                self._signal(YIELD)
        for worker in workers:
            worker.result()

    def _pause(self) -> None:
        with self._lock:
            self._pausing = True
            self._signal(YIELD)

    def _work(self, waiting: deque[ChainMemory]) -> None:
        """A thread that is left without a chain helps with those of the others."""
        while True:
            with self._lock:
                if self._stopped or self._pausing or not waiting:
                    self._busy -= 1
                    break
                member = waiting.popleft()
                member.state.signal = RUN
            if self._kernel(member.address):
                waiting.append(member)
        if self._is_shared:
            crew.assist(self._busy)

    def _signal(self, signal: int) -> None:
        for member in self._members:
            member.state.signal = signal
