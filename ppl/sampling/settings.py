"""The options of a Markov chain run. Loads no NumPy."""

from dataclasses import dataclass

from ppl.diagnostics import Diagnostic, PplError

METHODS = ("nuts", "hmc", "mala", "metropolis")
METRICS = ("auto", "diagonal", "low-rank", "dense")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`draws` and `warmup` are for each chain. Where one is `None`, the run decides."""

    method: str = "nuts"
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    seed: int
    threads: int = 1
    metric: str = "auto"
    target_accept: float | None = None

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

    def _invalid(self, name: str, expected: str) -> PplError:
        message = f"`{name}` must be {expected}, but it is {getattr(self, name)!r}"
        return PplError(Diagnostic("E0650", message))


_RANGES = (
    ("chains", 1, 1000),
    ("draws", 1, 10**9),
    ("warmup", 0, 10**9),
    ("threads", 1, 10_000),
)
