"""The settings of a training run, and their defaults."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real

from ppl.diagnostics import Diagnostic, PplError
from ppl.options import MOST_THREADS
from ppl.programs.methods import MOST_WIDTH

DEFAULT_BEAM = 32
# With fewer numbers to train than this a model cannot learn its rows by heart.
_FEW_PARAMETERS, _FEW_ROWS, _MOST_ROWS_IN_A_WHOLE_BATCH = 100, 100, 10_000
_MOST = {
    "threads": MOST_THREADS,
    "beam": MOST_WIDTH,
    "epochs": 10**9,
    "batch": 10**9,
    "patience": 10**9,
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where one is `None`, the sizes of the model and the data decide."""

    epochs: int | None = None
    batch: int | None = None
    rate: float | None = None
    holdout: float | None = None
    patience: int = 5
    beam: int = DEFAULT_BEAM
    threads: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None or field.default is not None:
                check_option(field.name, value)

    def settled(self, parameters: int, rows: int) -> "Settled":
        is_small = parameters < _FEW_PARAMETERS
        share = 0.0 if is_small or rows < _FEW_ROWS else 0.1
        held_out = math.ceil(rows * (share if self.holdout is None else self.holdout))
        if held_out >= rows:
            message = f"of the {rows:,} examples, none is left to train on"
            raise PplError(Diagnostic("E0554", message))
        is_whole = is_small and rows <= _MOST_ROWS_IN_A_WHOLE_BATCH
        batch = min(self.batch or (rows if is_whole else 32), rows - held_out)
        return Settled(held_out, batch, self.rate or (0.1 if is_whole else 0.01))


@dataclass(frozen=True)
class Settled:
    held_out: int
    batch: int
    rate: float


def check_option(name: str, value: object) -> None:
    if name in ("rate", "holdout"):
        wanted = "from 0 up to 1" if name == "holdout" else "a number above 0"
        number = float(value) if isinstance(value, Real) else math.nan
        is_valid = 0 <= number < 1 if name == "holdout" else 0 < number < math.inf
    else:
        most = _MOST.get(name, MOST_WIDTH)
        wanted = f"a whole number from 1 to {most:,}"
        is_valid = isinstance(value, Integral) and 1 <= int(value) <= most
    if not is_valid:
        raise PplError(Diagnostic("E0701", f"`{name}` must be {wanted}, but it is {value!r:.60}"))
