"""The options of a Markov chain run. Loads no NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppl.diagnostics import Diagnostic, PplError
from ppl.options import MOST_THREADS, chosen_seed

METHODS = ("nuts", "hmc", "mala", "metropolis")
METRICS = ("auto", "diagonal", "low-rank", "dense")
GIGABYTE = 10**9


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`draws` and `warmup` are for each chain. Where one is `None`, the run decides.

    `memory` is the budget for stored draws in gigabytes, and `keep` names those to store anyway.
    """

    method: str = "nuts"
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    seed: int
    threads: int = 1
    metric: str = "auto"
    target_accept: float | None = None
    memory: float = 1.0
    keep: tuple[str, ...] = ()
    checkpoint: Path | None = None
    # Whether an intercept's coordinate takes in the mean of its group effects.
    pooling: bool = True
    # Advances the chains' `legs` in other processes, in place of threads.
    elsewhere: Callable[[list[Any]], Iterable[Any]] | None = None

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("metric", METRICS)):
            if getattr(self, name) not in choices:
                raise self._invalid(name, f"one of {', '.join(choices)}")
        for name, least, most in _RANGES:
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                raise self._invalid(name, f"between {least:,} and {most:,}")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise self._invalid("target_accept", "above 0 and below 1")
        if not 0 < self.memory < 1e6:
            raise self._invalid("memory", "a number of gigabytes above 0")

    def _invalid(self, name: str, expected: str) -> PplError:
        message = f"`{name}` must be {expected}, but it is {getattr(self, name)!r}"
        return PplError(Diagnostic("E0650", message))


def pick_seed(checkpoint: Path | None) -> int:
    """That of the run to resume, or else one at random."""
    if checkpoint:
        from ppl.sampling.checkpoint import read_header

        header = read_header(checkpoint)
        seed = header["identity"].get("`seed`") if header else None
        if isinstance(seed, int) and seed >= 0:
            return seed
    return chosen_seed(None)


_RANGES = (
    ("chains", 1, 1000),
    ("draws", 1, 10**9),
    ("warmup", 0, 10**9),
    ("threads", 1, MOST_THREADS),
)
