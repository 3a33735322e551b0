"""A variable's scalar elements: their names, their draws and their statistics."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic, PplError
from ppl.results.posterior import Axis, Exact, Variable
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
        self._shape = variable.shape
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

    def unpacked(self) -> NDArray[np.float64]:
        """(chain, draw, *axes)."""
        variable = self.stored().variable
        if not variable.packed:
            return variable.draws
        whole = np.zeros((*variable.draws.shape[:2], *self._shape))
        whole[:, :, variable.present] = variable.draws
        return whole

    def as_list(self) -> "Elements":
        """A packed variable with one axis, of the elements that exist. Others stay as they are."""
        variable = self.variable
        if not variable.packed:
            return self
        labels = [name[len(variable.name) + 1 : -1] for name in self.names]
        axis = Axis(f"{variable.name}_element", labels)
        return Elements(
            Variable(variable.name, variable.kind, (axis,), variable.draws, variable.categories), 1
        )

    def existing(self, values: NDArray[Any]) -> NDArray[Any]:
        """The entries of the elements that exist, from a last axis like that of the statistics."""
        is_spread = self.is_partial and not self.variable.packed
        return values[..., self._positions] if is_spread else values

    @cached_property
    def _draws(self) -> NDArray[np.float64]:
        whole = self.variable.draws
        return self.existing(whole.reshape(*whole.shape[:2], math.prod(whole.shape[2:])))

    @property
    def has_summary(self) -> bool:
        variable = self.variable
        is_known = variable.statistics or (variable.summary and variable.streamed)
        return bool(len(self) and (variable.draws.size or is_known))

    def draws_of(self, element: int) -> NDArray[np.float64]:
        """(chain, draw) of those that are stored, without touching the other elements."""
        index: tuple[Any, ...] = (
            ...,
            *([element] if self.variable.packed else self._place(element)),
        )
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
        elif known := self.variable.statistics:
            found = {name: self.existing(values) for name, values in vars(known).items()}
        else:
            found = dict(vars(summarise(self._draws, self._threads)))
        if self.variable.kind == "label":
            found |= dict.fromkeys((*_LOCATIONS, "sd", "mcse_mean"), undefined)
        if self.variable.summary is not None:
            found["mcse_mean"] = np.zeros(len(self))
        elif self.variable.kind != "real" and not self.variable.exact and self._draws.size:
            # A value that never came up may still be possible, and only an exact answer has 0.
            one_draw = 1 / math.prod(self.variable.sample_shape)
            found["mcse_mean"] = np.where(found["mcse_mean"] == 0, one_draw, found["mcse_mean"])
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
        is_long = len(self) > ALL_CATEGORIES >= len(categories)
        if draws.size and is_long and (table := self._table) is not None:
            return dict(zip(zeros, table[element].tolist(), strict=True))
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

    def probability_table(self) -> NDArray[np.float64] | None:
        """(element, category), for a finite variable, unless that is too large."""
        return self._table

    @cached_property
    @np.errstate(all="ignore")
    def _table(self) -> NDArray[np.float64] | None:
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
        if kind == "int" and -(2.0**63) < draws.min(initial=0) <= draws.max(initial=0) < 2.0**63:
            return draws.astype(np.int64)
        return draws


class NamedArray(NamedTuple):
    """`axes` are the labels of each. If only some elements count, `chosen` has their positions."""

    name: str
    axes: Sequence[Sequence[str] | range]
    chosen: NDArray[np.intp] | None = None


class ElementNames(Sequence[str]):
    """The names of the elements of several arrays in a row, each made when it is asked for."""

    def __init__(self, arrays: Iterable[NamedArray]) -> None:
        self._arrays = list(arrays)
        self.sizes = [
            math.prod(map(len, array.axes)) if array.chosen is None else len(array.chosen)
            for array in self._arrays
        ]
        self._starts = [0, *accumulate(self.sizes)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, element: Any) -> Any:
        number = bisect_right(self._starts, element) - 1
        (name, axes, chosen), place = self._arrays[number], element - self._starts[number]
        at = np.unravel_index(place if chosen is None else chosen[place], list(map(len, axes)))
        labels = [str(axis[int(along)]) for axis, along in zip(axes, at, strict=True)]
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
