"""How long work tells its caller what it is doing."""

import sys
import time
from collections import deque
from typing import Protocol

_SECONDS_TO_TELL = 2.0


class Progress(Protocol):
    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        """Called from the thread that started the work, a few times a second at most."""


class Silent:
    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        pass


class Pace:
    """Estimates the time that work has left, from the rate of its later half."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, int]] = deque()
        self._started = 0.0

    def left(self, done: int, total: int) -> str:
        """Such as "3 min", or empty if it is too early to tell."""
        now, readings = time.perf_counter(), self._readings
        if readings and done < readings[-1][1]:
            readings.clear()
        if not readings:
            self._started = now
        readings.append((now, done))
        while len(readings) > 2 and readings[1][0] < (self._started + now) / 2:
            readings.popleft()
        then, earlier = readings[0]
        if now - self._started < _SECONDS_TO_TELL or not earlier < done < total:
            return ""
        return duration((total - done) * (now - then) / (done - earlier))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60:,} h {minutes % 60} min"


def announce(message: str) -> None:
    """Explains a one-time wait, which every interface should show."""
    print(message, file=sys.stderr, flush=True)
