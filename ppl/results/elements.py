"""A variable's scalar elements: their names, their draws and their statistics."""

import json
import math
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.inference.statistics import Statistics, summarise
from ppl.results.posterior import Variable

STATISTICS = tuple(field.name for field in fields(Statistics))
_LOCATIONS = ("mean", "q5", "q50", "q95")
# With more categories than this, those that were never drawn are left out.
_ALL_CATEGORIES = 100


class Elements:
    """The elements that exist, numbered in row-major order."""

    def __init__(self, variable: Variable, threads: int) -> None:
        self.variable, self._threads = variable, threads
        self._shape = variable.draws.shape[2:]
        size, present = math.prod(self._shape), variable.present
        self.is_partial = present is not None and not present.all()
        self._positions = np.arange(size) if present is None else np.flatnonzero(present)

    def __len__(self) -> int:
        return len(self._positions)

    @cached_property
    def draws(self) -> NDArray[np.float64]:
        """(chain, draw, element)."""
        whole = self.variable.draws
        flat = whole.reshape(*whole.shape[:2], math.prod(self._shape))
        return flat[..., self._positions] if self.is_partial else flat

    @cached_property
    def names(self) -> list[str]:
        if self.is_partial or not self._shape:
            return [self.name(element) for element in range(len(self))]
        axes = ([self._spelled(label) for label in axis.labels] for axis in self.variable.axes)
        return [f"{self.variable.name}[{','.join(labels)}]" for labels in product(*axes)]

    def name(self, element: int) -> str:
        if not self._shape:
            return self.variable.name
        place = zip(self.variable.axes, self._place(element), strict=True)
        return f"{self.variable.name}[{','.join(self._spelled(a.labels[i]) for a, i in place)}]"

    def _place(self, element: int) -> list[int]:
        return [int(i) for i in np.unravel_index(self._positions[element], self._shape)]

    def _spelled(self, label: str | int) -> str:
        """Quotes keep ("a,b", "c") and ("a", "b,c") from sharing a name."""
        text = str(label)
        if len(self._shape) > 1 and ("," in text or text.startswith('"')):
            return json.dumps(text, ensure_ascii=False)
        return text

    @cached_property
    def statistics(self) -> dict[str, NDArray[np.float64]]:
        """One value an element, NaN where undefined. Labels have no mean and no quantiles."""
        undefined = np.full(len(self), np.nan)
        if self.variable.exact and self.draws.size:
            found = dict.fromkeys(STATISTICS, undefined)
            found |= dict.fromkeys(_LOCATIONS, self.draws[0, 0])
            found |= dict.fromkeys(("sd", "mcse_mean"), np.zeros(len(self)))
        else:
            computed = summarise(self.draws, self._threads)
            found = {name: getattr(computed, name) for name in STATISTICS}
        if self.variable.kind == "label":
            found |= dict.fromkeys((*_LOCATIONS, "sd", "mcse_mean"), undefined)
        return found

    @property
    def categories(self) -> Sequence[str] | range | None:
        """The values of a finite variable."""
        return ("false", "true") if self.variable.kind == "bool" else self.variable.categories

    def probabilities(self, element: int) -> dict[str, float]:
        """For a finite variable with at least one draw."""
        categories, draws = self.categories or (), self.draws[..., element]
        if self.variable.kind == "bool":
            true = int(np.count_nonzero(draws))
            return {"false": (draws.size - true) / draws.size, "true": true / draws.size}
        drawn, counts = np.unique(draws, return_counts=True)
        listed = map(str, categories) if len(categories) <= _ALL_CATEGORIES else ()
        return dict.fromkeys(listed, 0.0) | {
            str(categories[int(position)]): count / draws.size
            for position, count in zip(drawn.tolist(), counts.tolist(), strict=True)
        }

    def typed(self, draws: NDArray[np.float64]) -> NDArray[Any]:
        """Some of this variable's draws as booleans, integers or text, if that is what they are."""
        kind = self.variable.kind
        if kind == "label":
            return np.array(self.variable.categories, dtype=str)[draws.astype(np.intp)]
        if kind == "bool":
            return draws.astype(bool)
        if kind == "int" and (np.abs(draws) < 2.0**63).all():
            return draws.astype(np.int64)
        return draws


def unused(name: str, taken: set[str]) -> str:
    """`name`, with underscores added until it is not taken. It is then marked as taken."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
