"""A progress line, once the run has lasted a moment. In a log, a long run adds a few lines."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.cli.process import tell
from ppl.progress import Pace, duration
from ppl.results.text import Page

_PATIENCE_SECONDS = 0.5
_LOG_SECONDS = 30.0
_BAR_WIDTH = 16


@contextmanager
def terminal_progress() -> Iterator["ProgressLine"]:
    line = ProgressLine(bool(sys.stderr and sys.stderr.isatty()))
    try:
        yield line
    finally:
        line.clear()


class ProgressLine:
    def __init__(self, is_terminal: bool) -> None:
        self._started, self._is_terminal = time.perf_counter(), is_terminal
        self._due = _PATIENCE_SECONDS if is_terminal else _LOG_SECONDS
        self._paces: dict[str, Pace] = defaultdict(Pace)
        self._shown = False

    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        elapsed = time.perf_counter() - self._started
        left = self._paces[stage].left(done, total) if total else ""
        if elapsed < self._due:
            return
        amount = f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""
        if total and self._is_terminal:
            bar = Page.for_stream(sys.stderr).bars[-1] * (_BAR_WIDTH * min(done, total) // total)
            amount = f"[{bar:<{_BAR_WIDTH}}] {amount}"
        parts = [stage, amount, duration(elapsed), left and f"about {left} left", detail]
        if self._is_terminal:
            self._draw("  ".join(filter(None, parts)))
        else:
            tell("  ".join(filter(None, parts)))
            self._due = elapsed + max(_LOG_SECONDS, elapsed / 10)

    def clear(self) -> None:
        if self._shown:
            self._draw("")

    def _draw(self, text: str) -> None:
        # The cursor stays at the start, so that an echoed ^C is drawn over too.
        width = Page.for_stream(sys.stderr).width - 1
        print(f"\r{text[:width]:<{width}}\r", end="", file=sys.stderr, flush=True)
        self._shown = True
