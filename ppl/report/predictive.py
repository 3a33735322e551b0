"""The data beside data that the fitted model makes up."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.data.dataset import Integers
from ppl.forward.replication import Replicated
from ppl.report.curves import density, finite, span, without_heights
from ppl.report.figures import BLUE, INK, PALE, Panel, label, panels
from ppl.report.markup import Html, badge, table, tag
from ppl.results.text import number

_CURVES, _MOST_VALUES, _MOST_LABELS, _GROUPS = 30, 40, 12, 12
_CURVE_CELLS = 20_000
_FAR = 3.0


class Feature(NamedTuple):
    """Something measured on the data, and on each made-up copy."""

    name: str
    observed: float
    copies: Floats

    @property
    def is_missed(self) -> bool:
        """Several features are tried, so it takes a clear miss."""
        low, high = np.quantile(self.copies, [0.005, 0.995])
        gap = abs(self.observed - np.median(self.copies))
        spread = np.ptp(np.quantile(self.copies, [0.16, 0.84])) / 2
        return not low <= self.observed <= high and gap > _FAR * spread + 1e-9 * abs(high)

    @property
    def outcome(self) -> Html:
        low, high = np.quantile(self.copies, [0.025, 0.975])
        if self.is_missed:
            return badge("bad", "missed")
        is_usual = low <= self.observed <= high or np.isclose(low, high)
        return badge("good", "matched") if is_usual else badge("plain", "on the edge")


def _skew(cells: Floats) -> float:
    scores = (cells - cells.mean()) / (cells.std() or 1.0)
    return float((scores * scores * scores).mean())


class Column:
    """`observed` is (cell) and `copies` is (copy, cell). Either may have gaps, as NaN."""

    def __init__(self, name: str, replicated: Replicated, problem: Problem) -> None:
        self.name, self.observed = name, replicated.observed.ravel()
        self.copies = replicated.draws.reshape(len(replicated.draws), -1)
        dimension = replicated.type.dimension
        self._labels = problem.labels(dimension) if dimension else None
        if replicated.type.kind == "bool":
            self._labels = ("false", "true")
        self._is_whole = replicated.type.kind != "real"
        self._has_order = dimension is None or dimension.positional
        self.features = list(self._features())

    def _measures(self) -> dict[str, Callable[[Floats], float]]:
        def share(value: float) -> Callable[[Floats], float]:
            return lambda cells: float((cells == value).mean())

        seen = finite(self.observed)
        if self._labels is not None:
            common = self._commonest(4) if len(self._labels) > 2 else [len(self._labels) - 1]
            return {f"share of {self._labels[k]}": share(k) for k in common}
        if len(seen) == 1:
            return {"value": np.mean}
        zeros = {"share of zeros": share(0)} if (seen == 0).mean() > 0.02 else {}
        usual: dict[str, Callable[[Floats], float]] = {"mean": np.mean, "sd": np.std, "skew": _skew}
        return usual | {"smallest": np.min, "largest": np.max} | zeros

    def _features(self) -> Iterator[Feature]:
        copies = [cells for cells in map(finite, self.copies) if len(cells)]
        if copies and len(seen := finite(self.observed)):
            for name, measure in self._measures().items():
                yield Feature(name, float(measure(seen)), np.array(list(map(measure, copies))))

    def _commonest(self, count: int) -> list[int]:
        counts = np.bincount(finite(self.observed).astype(int), minlength=len(self._labels or ()))
        return sorted(np.argsort(-counts, kind="stable")[:count].tolist())

    def shown(self) -> Iterator[Html]:
        yield tag("h3", tag("code", self.name))
        seen, drawers = finite(self.observed), list[Panel]()
        if len(seen) == 1:
            drawers.append(self._single)
        elif self._labels is not None:
            values = self._commonest(_MOST_LABELS)
            drawers.append(partial(self._shares, values, [str(self._labels[k]) for k in values]))
        elif self._is_whole and np.ptp(ends := self._span()) <= _MOST_VALUES:
            drawers.append(partial(self._shares, range(int(ends[0]), int(ends[1]) + 2), None))
        else:
            drawers.append(self._densities)
        caption = "Black: the data. Blue: copies that the model made up."
        if self._has_order and len(seen) > 1 and len(groups := self._groups()) > 1:
            drawers.append(partial(self._by_prediction, groups))
            caption += " On the right, rows are grouped by what the model expects of them."
        yield panels(drawers, caption, columns=2, height=2.5)
        rows = []
        for feature in self.features:
            low, high = np.quantile(feature.copies, [0.05, 0.95]).tolist()
            spread = high - low or abs(feature.observed - high)
            seen_text, *ends_text = (number(x, spread) for x in (feature.observed, low, high))
            rows.append([feature.name, seen_text, " to ".join(ends_text), feature.outcome])
        yield table(["", "in the data", "in 90% of the copies", ""], rows)

    def _span(self) -> tuple[float, float]:
        ends = span(finite(self.observed)), span(finite(self.copies[:_CURVES]), 0.005)
        return float(np.min(ends)), float(np.max(ends))

    def _single(self, axes: Axes) -> None:
        copies = finite(self.copies)
        axes.hist(copies, 20, range=span(copies), color=PALE)
        axes.axvline(finite(self.observed)[0], color=INK, linewidth=1.8)
        without_heights(axes)

    def _densities(self, axes: Axes) -> None:
        ends, step = self._span(), len(self.observed) // _CURVE_CELLS + 1
        for cells in self.copies[:: max(len(self.copies) // _CURVES, 1), ::step]:
            axes.plot(*density(finite(cells), *ends), color=BLUE, alpha=0.22, linewidth=0.8)
        axes.plot(*density(finite(self.observed[::step]), *ends), color=INK, linewidth=1.8)
        axes.set(title="How the values are spread", xlabel=label(self.name))
        without_heights(axes)

    def _shares(self, values: Sequence[int], names: list[str] | None, axes: Axes) -> None:
        def shares(cells: Floats) -> list[float]:
            return [np.count_nonzero(cells == value) / max(len(cells), 1) for value in values]

        copies = [shares(finite(cells)) for cells in self.copies]
        low, middle, high = np.quantile(copies, [0.05, 0.5, 0.95], axis=0)
        places = np.arange(len(values)) if names else np.array(values)
        axes.bar(places, middle, 0.75, color=PALE)
        axes.vlines(places, low, high, BLUE, linewidth=1.5)
        axes.plot(places, shares(finite(self.observed)), "o", color=INK, markersize=4)
        if names:
            slant = {"rotation": 25, "ha": "right", "size": 7.5} if len(names) > 4 else {}
            axes.set_xticks(places, [label(name, 14) for name in names], **slant)  # type: ignore[arg-type]
        axes.set_title("The share of each value")

    def _groups(self) -> list[Integers]:
        """By the first half of the copies, so that the other half is as new to them as the data."""
        first = self.copies[::2]
        counts = np.isfinite(first).sum(axis=0)
        cells = np.flatnonzero(np.isfinite(self.observed) & (counts > 0))
        expected = np.nansum(first, axis=0)[cells] / counts[cells]
        least = 1 if self._labels is None else 20
        return np.array_split(cells[np.argsort(expected)], np.clip(len(cells) // least, 1, _GROUPS))

    def _by_prediction(self, groups: list[Integers], axes: Axes) -> None:
        means = [np.ma.masked_invalid(self.copies[1::2, cells]).mean(axis=1) for cells in groups]
        ends = [
            np.quantile(m.compressed() if m.count() else [np.nan], [0.05, 0.5, 0.95]) for m in means
        ]
        low, middle, high = np.transpose(ends)
        axes.plot(np.sort(middle), np.sort(middle), color=PALE, linewidth=1)
        axes.vlines(middle, low, high, PALE, linewidth=5)
        observed = [self.observed[cells].mean() for cells in groups]
        axes.plot(middle, observed, "o", color=INK, markersize=4)
        axes.set(title="Averages in the data", xlabel="expected by the model")
