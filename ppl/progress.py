"""How long work tells its caller what it is doing."""

import sys
from typing import Protocol


class Progress(Protocol):
    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        """Called from the thread that started the work, a few times a second at most."""


class Silent:
    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        pass


def announce(message: str) -> None:
    """Explains a one-time wait, which every interface should show."""
    print(message, file=sys.stderr, flush=True)
