"""A variable's scalar elements: their names, their draws and their statistics."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic, PplError
from ppl.results.posterior import Exact, Variable
from ppl.results.statistics import Statistics, summarise
from ppl.results.streaming import count_categories

STATISTICS = tuple(field.name for field in fields(Statistics))
QUANTILES = {"q5": 0.05, "q50": 0.5, "q95": 0.95}
_LOCATIONS = ("mean", *QUANTILES)
# With more categories than this, those of probability 0 are left out.
ALL_CATEGORIES = 100
# Elements times categories. No table of probabilities is larger.
MAX_PROBABILITIES = 1 << 25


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

    @property
    def is_stored(self) -> bool:
        return self.variable.streamed is None

    def stored(self) -> "Elements":
        """The same with its draws, which are computed again if they were not stored."""
        variable = self.variable
        if variable.streamed is None:
            return self
        if variable.streamed.recompute is None:
            message = f"the draws of `{variable.name}` were too many to store"
            hint = f'fit again with `keep=["{variable.name}"]`, or with more `memory`'
            raise PplError(Diagnostic("E0654", message, hint=hint))
        whole = replace(variable, draws=variable.streamed.recompute(), streamed=None)
        return Elements(whole, self._threads)

    @property
    def draws(self) -> NDArray[np.float64]:
        """(chain, draw, element)."""
        return self.stored()._draws

    @cached_property
    def _draws(self) -> NDArray[np.float64]:
        whole = self.variable.draws
        flat = whole.reshape(*whole.shape[:2], math.prod(self._shape))
        return flat[..., self._positions] if self.is_partial else flat

    @property
    def has_summary(self) -> bool:
        variable = self.variable
        is_known = variable.statistics or (variable.summary and variable.streamed)
        return bool(len(self) and (variable.draws.size or is_known))

    def draws_of(self, element: int) -> NDArray[np.float64]:
        """(chain, draw) of those that are stored, without touching the other elements."""
        index: tuple[Any, ...] = (..., *self._place(element))
        return np.asarray(self.variable.draws[index])

    @cached_property
    def names(self) -> list[str]:
        if not self._shape:
            return [self.variable.name][: len(self)]
        axes = [list(map(self._spelled, axis.labels)) for axis in self.variable.axes]
        places: Iterable[Sequence[str]] = product(*axes)
        if self.is_partial:
            indices = np.unravel_index(self._positions, self._shape)
            chosen = (np.array(a, object)[i].tolist() for a, i in zip(axes, indices, strict=True))
            places = zip(*chosen, strict=True)
        start = f"{self.variable.name}["
        return [f"{start}{place}]" for place in map(",".join, places)]

    def name(self, element: int) -> str:
        if not self._shape:
            return self.variable.name
        place = zip(self.variable.axes, self._place(element), strict=True)
        return f"{self.variable.name}[{','.join(self._spelled(a.labels[i]) for a, i in place)}]"

    def _place(self, element: int) -> list[int]:
        return [int(i) for i in np.unravel_index(self._positions[element], self._shape)]

    def _spelled(self, label: str | int) -> str:
        return among_labels(str(label)) if len(self._shape) > 1 else str(label)

    @cached_property
    def statistics(self) -> dict[str, NDArray[np.float64]]:
        """One value an element, NaN where undefined. Labels have no mean and no quantiles."""
        undefined = np.full(len(self), np.nan)
        if self.variable.summary is not None:
            found = dict.fromkeys(STATISTICS, undefined) | self._from_summary(self.variable.summary)
        elif self.variable.point:
            found = dict.fromkeys(STATISTICS, undefined) | {"mean": self._draws[0, 0]}
        elif self.variable.exact and self._draws.size:
            found = dict.fromkeys(STATISTICS, undefined)
            found |= dict.fromkeys(_LOCATIONS, self._draws[0, 0])
            found |= dict.fromkeys(("sd", "mcse_mean"), np.zeros(len(self)))
        else:
            known = self.variable.statistics
            known = known[self._positions] if known and self.is_partial else known
            computed = known or summarise(self._draws, self._threads)
            found = {name: getattr(computed, name) for name in STATISTICS}
        if self.variable.kind == "label":
            found |= dict.fromkeys((*_LOCATIONS, "sd", "mcse_mean"), undefined)
        if self.variable.summary is not None:
            found["mcse_mean"] = np.zeros(len(self))
        return found

    def _from_summary(self, summary: Exact) -> dict[str, NDArray[np.float64]]:
        found = {
            field.name: np.ravel(getattr(summary, field.name))[self._positions].astype(np.float64)
            for field in fields(Exact)
        }
        lacking = np.flatnonzero(np.isnan([found[name] for name in QUANTILES]).any(axis=0))
        if len(lacking) and self._draws.size and self.variable.kind != "label":
            drawn = summarise(self._draws[..., lacking], self._threads)
            for name in QUANTILES:
                known = found[name][lacking]
                found[name][lacking] = np.where(np.isnan(known), getattr(drawn, name), known)
        return found

    def is_stand_in(self, quantile: str, element: int) -> bool:
        """Whether the draws supply a quantile that an exact summary lacks."""
        summary = self.variable.summary
        if summary is None or math.isnan(self.statistics[quantile][element]):
            return False
        return math.isnan(np.asarray(getattr(summary, quantile))[*self._place(element)])

    @property
    def categories(self) -> Sequence[str] | range | None:
        """The values of a finite variable."""
        return ("false", "true") if self.variable.kind == "bool" else self.variable.categories

    def category(self, draw: float) -> str:
        """An integer's draw is its value, and any other's is a position among the categories."""
        categories = self.categories or ()
        return str(int(draw) if self.variable.kind == "int" else categories[int(draw)])

    def probabilities(self, element: int) -> dict[str, float]:
        """For a finite variable. With neither its probabilities nor any draws, it is empty."""
        categories = self.categories or ()
        listed = map(str, categories) if len(categories) <= ALL_CATEGORIES else ()
        zeros = dict.fromkeys(listed, 0.0)
        if self.variable.probabilities is not None:
            shares = self.variable.probabilities[*self._place(element)].tolist()
            return zeros | {str(c): p for c, p in zip(categories, shares, strict=True) if p != 0}
        draws = self.draws_of(element)
        if not draws.size:
            return {}
        if self.variable.kind == "bool":
            true = int(np.count_nonzero(draws))
            return {"false": (draws.size - true) / draws.size, "true": true / draws.size}
        drawn, counts = np.unique(draws, return_counts=True)
        return zeros | {
            self.category(draw): count / draws.size
            for draw, count in zip(drawn.tolist(), counts.tolist(), strict=True)
        }

    @np.errstate(all="ignore")
    def probability_table(self) -> NDArray[np.float64] | None:
        """(element, category), for a finite variable, unless that is too large."""
        variable, count = self.variable, len(self.categories or ())
        if variable.probabilities is not None:
            return variable.probabilities.reshape(-1, count)[self._positions]
        if not count or len(self) * count > MAX_PROBABILITIES:
            return None
        total, counts = math.prod(variable.draws.shape[:2]), np.zeros((len(self), count))
        if variable.kind == "bool":
            counts[:, 1] = self._draws.sum(axis=(0, 1))
            counts[:, 0] = total - counts[:, 1]
        else:
            low = int((self.categories or "0")[0]) if variable.kind == "int" else 0
            count_categories(self._draws, low, counts)
        return counts / total

    def typed(self, draws: NDArray[np.float64]) -> NDArray[Any]:
        """Some of this variable's draws as booleans, integers or text, if that is what they are."""
        kind = self.variable.kind
        if kind in ("label", "bool") and np.isnan(draws).any():
            return draws  # A predicted cell is NaN in the draws in which it does not exist.
        if kind == "label":
            return np.array(self.variable.categories, dtype=str)[draws.astype(np.intp)]
        if kind == "bool":
            return draws.astype(bool)
        if kind == "int" and (np.abs(draws) < 2.0**63).all():
            return draws.astype(np.int64)
        return draws


class ElementNames(Sequence[str]):
    """The names of the elements of several arrays in a row, each made when it is asked for."""

    def __init__(self, arrays: Iterable[tuple[str, Sequence[Sequence[str] | range]]]) -> None:
        """Each array is a name, and the labels of its axes."""
        self._arrays = list(arrays)
        self.sizes = [math.prod(map(len, axes)) for _, axes in self._arrays]
        self._starts = [0, *accumulate(self.sizes)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, element: Any) -> Any:
        number = bisect_right(self._starts, element) - 1
        name, axes = self._arrays[number]
        at = np.unravel_index(element - self._starts[number], list(map(len, axes)))
        labels = [str(axis[int(place)]) for axis, place in zip(axes, at, strict=True)]
        return f"{name}[{','.join(labels)}]" if labels else name


def among_labels(label: str) -> str:
    """Quotes keep ("a,b", "c") and ("a", "b,c") from sharing a name."""
    return json.dumps(label, ensure_ascii=False) if "," in label or label[:1] == '"' else label


def unused(name: str, taken: set[str]) -> str:
    """`name`, with underscores added until it is not taken. It is then marked as taken."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
