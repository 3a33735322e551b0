"""What simulated datasets look like, beside the given data: a check of the priors."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl.backend.kernel import Floats
from ppl.data.dataset import Dataset, Mask
from ppl.forward.redrawing import empty_cells
from ppl.ir.schema import CellType
from ppl.results.elements import QUANTILES, Elements
from ppl.results.posterior import Variable
from ppl.results.text import Page, align, number

_MOST_LABELS, _MOST_ELEMENTS = 8, 4


class Survey:
    """A few statistics of each redrawn input, over the cells that `reachable` marks."""

    def __init__(
        self, given: Dataset, types: dict[str, CellType], reachable: dict[str, Mask]
    ) -> None:
        self._types, self._reachable = types, reachable
        self._given = self._measured(given)
        self._simulated: dict[str, list[float]] = {name: [] for name in self._given}
        self._truths: dict[str, tuple[Variable, list[Floats]]] = {}

    def add(self, dataset: Dataset, truths: Sequence[Variable]) -> None:
        for name, value in self._measured(dataset).items():
            self._simulated[name].append(value)
        for variable in (v for v in truths if v.draws.size <= _MOST_ELEMENTS):
            self._truths.setdefault(variable.name, (variable, []))[1].append(variable.draws.copy())

    def truths(self) -> list[Elements]:
        """The smaller of the reported values, with a draw from each dataset."""
        return [
            Elements(replace(variable, draws=np.concatenate(draws, axis=1)), 1)
            for variable, draws in self._truths.values()
        ]

    @np.errstate(all="ignore")
    def _measured(self, dataset: Dataset) -> dict[str, float]:
        found: dict[str, float] = {}
        for key, type in self._types.items():
            x = dataset.arrays[key][self._reachable[key] & ~empty_cells(dataset, key)]
            x = x.astype(float) if x.size else np.full(1, np.nan)
            labels = dataset.labels[type.dimension.name] if type.dimension else ()
            if type.kind == "bool":
                own = {"share true": x.mean()}
            elif len(labels) > _MOST_LABELS:
                own = {"distinct values": len(np.unique(x)) + 0 * x[0]}
            elif labels:
                own = {f"share {name}": (x == k).mean() + 0 * x[0] for k, name in enumerate(labels)}
            else:
                own = {"mean": x.mean(), "sd": x.std(), "min": x.min(), "max": x.max()}
            found |= {f"{key}: {name}": float(value) for name, value in own.items()}
        return found

    def records(self) -> dict[str, dict[str, float | None]]:
        """For each statistic, its value in the `given` data and its quantiles over the datasets."""
        found = {}
        for name, values in self._simulated.items():
            known = [value for value in values if math.isfinite(value)] or [math.nan]
            own = {q: float(np.quantile(known, level)) for q, level in QUANTILES.items()}
            own["given"] = self._given[name]
            found[name] = {q: x if math.isfinite(x) else None for q, x in own.items()}
        return found

    def text(self, page: Page, count: int) -> str:
        records = self.records()
        titles = {"q5": "5%", "q50": "50%", "q95": "95%"} if count > 1 else {"q50": "simulated"}
        if any(record["given"] is not None for record in records.values()):
            titles["given"] = "given data"
        rows: list[Sequence[str]] = [["", *titles.values()]]
        for name, record in records.items():
            values = (record[column] for column in titles)
            rows.append([name, *("-" if x is None else number(x, abs(x) / 10) for x in values)])
        return align(rows, page, ragged=0) if records else ""
