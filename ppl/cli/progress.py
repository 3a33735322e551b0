"""A progress line, shown only on a terminal and only once the run has lasted a moment."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.progress import Progress, Silent
from ppl.results.text import Page

_PATIENCE_SECONDS = 0.5
_BAR_WIDTH = 24


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield Silent()
        return
    line = _ProgressLine()
    try:
        yield line
    finally:
        line.clear()


class _ProgressLine:
    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._shown = False

    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        elapsed = time.perf_counter() - self._started
        if elapsed < _PATIENCE_SECONDS:
            return
        page = Page.for_stream(sys.stderr)
        amount = f"{done:,}" if done else ""
        if total:
            filled = _BAR_WIDTH * min(done, total) // total
            amount = f"[{page.bars[-1] * filled:<{_BAR_WIDTH}}] {done:,}/{total:,}"
        self._draw("  ".join(filter(None, [stage, amount, f"{elapsed:.0f} s", detail])))

    def clear(self) -> None:
        if self._shown:
            self._draw("")

    def _draw(self, text: str) -> None:
        # The cursor stays at the start, so that an echoed ^C is drawn over too.
        width = Page.for_stream(sys.stderr).width - 1
        print(f"\r{text[:width]:<{width}}\r", end="", file=sys.stderr, flush=True)
        self._shown = True
