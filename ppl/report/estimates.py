"""Posteriors against their priors, and forest plots of arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ppl.backend.kernel import Floats
from ppl.report.curves import density, finite, span, without_heights
from ppl.report.figures import BLUE, GREY, PALE, Interval, forest, label, panels
from ppl.report.markup import Html, paragraph, tag
from ppl.results.elements import Elements
from ppl.results.text import number

_MOST_PANELS, _MOST_FORESTS = 20, 8
_ALL_IN_PANELS, _LONGEST_WITH_PRIOR = 3, 1000
_WHOLE_FOREST, _EXTREMES, _CURVE_POINTS = 30, 8, 300
_MOST_BARS, _COLUMNS = 6, 4

Element = tuple[Elements, int]


def featured(variables: Sequence[Elements]) -> list[Element]:
    """Single values and short arrays first, and then a few elements of the longer arrays."""
    random = [v for v in variables if v.is_stored and v.has_summary and not v.variable.exact]
    short = [(v, k) for v in random if len(v) <= _ALL_IN_PANELS for k in range(len(v))]
    long = [v for v in random if _ALL_IN_PANELS < len(v) <= _LONGEST_WITH_PRIOR]
    long = [elements for elements in long if elements.variable.kind == "real"]
    full_rows = math.ceil((len(short) + len(long)) / _COLUMNS) * _COLUMNS
    some = [(elements, k) for k in range(_COLUMNS) for elements in long]
    return (short + some)[: min(full_rows, _MOST_PANELS)]


def against_priors(shown: Sequence[Element], priors: Mapping[str, Floats]) -> Iterator[Html]:
    drawers = []
    for elements, k in shown:
        prior = priors.get(elements.variable.name) if not elements.is_partial else None
        own = np.empty(0) if prior is None else finite(prior.reshape(len(prior), -1)[:, k])
        is_real = elements.variable.kind == "real" or (
            elements.variable.kind == "int" and np.ptp(elements.draws_of(k)) > 40
        )
        drawers.append(partial(_curves if is_real else _bars, elements, k, own))
    caption = "Blue: how plausible each value is after the evidence (the posterior)."
    if priors:
        caption += " Grey: before it (the prior)."
    if drawers:
        yield panels(drawers, caption, _COLUMNS)


def _curves(elements: Elements, k: int, prior: Floats, axes: Axes) -> None:
    draws = finite(elements.draws_of(k))
    mean, sd = (float(elements.statistics[name][k]) for name in ("mean", "sd"))
    _title(axes, elements.name(k), f"{number(mean, sd)} ± {number(sd, sd)}" if sd > 0 else "")
    if len(draws):
        low, high = span(draws)
        if len(prior):
            # The prior gets some room, but never so much that the posterior shrinks to a line.
            (least, most), room = span(prior), 0.6 * (high - low)
            left, right = np.clip(least, low - room, low), np.clip(most, high, high + room)
            near = prior[np.argsort(np.abs(prior - np.median(draws)))[: len(prior) // 4 + 1]]
            places = np.linspace(left, right, 80)
            heights = np.interp(places, *density(prior, min(left, *near), max(right, *near)))
            axes.fill_between(places, heights, color=GREY, alpha=0.3, linewidth=0)
            axes.plot(places, heights, color=GREY, linewidth=1.2)
        places, heights = density(draws, low, high)
        axes.fill_between(places, heights, color=PALE, alpha=0.75, linewidth=0)
        axes.plot(places, heights, color=BLUE, linewidth=1.4)
    without_heights(axes)


def _bars(elements: Elements, k: int, prior: Floats, axes: Axes) -> None:
    _title(axes, elements.name(k), "")
    draws = elements.draws_of(k).ravel()
    if elements.variable.kind == "int":
        values, counts = np.unique(draws, return_counts=True)
        axes.bar(values, counts / len(draws), 0.6, color=BLUE)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        if len(prior):
            axes.plot(
                values, (prior[:, None] == values).mean(axis=0), "o", color=GREY, markersize=3
            )
        without_heights(axes)
        return
    shares, names = elements.probabilities(k), list(map(str, elements.categories or ()))
    likeliest = set(sorted(shares, key=lambda name: -shares[name])[:_MOST_BARS])
    for row, name in enumerate(name for name in shares if name in likeliest):
        axes.barh(row, shares[name], 0.8, color=PALE)
        axes.text(0.02, row, label(name, 20), va="center", size=8.5)
        axes.text(1, row, f"{shares[name]:.1%}", va="center", ha="right", size=8.5)
        if len(prior):
            share = (prior == names.index(name)).mean()
            axes.plot(
                [0, share], [row + 0.44] * 2, color=GREY, linewidth=2.5, solid_capstyle="butt"
            )
    axes.set(xlim=(0, 1), ylim=(max(len(likeliest), 3) - 0.4, -0.5))
    axes.set_axis_off()


def _title(axes: Axes, name: str, value: str) -> None:
    axes.set_title(label(name, 24), weight="bold")
    axes.text(1, 0.99, value, ha="right", va="top", size=8, color=BLUE, transform=axes.transAxes)
    axes.margins(y=0.22)


def forests(variables: Sequence[Elements]) -> Iterator[Html]:
    arrays = [v for v in variables if len(v) > 1 and v.has_summary and v.variable.kind != "label"]
    arrays = [v for v in arrays if np.isfinite(_ends(v)[1]).any()]
    for elements in arrays[:_MOST_FORESTS]:
        yield tag("h3", tag("code", elements.variable.name))
        yield from _forest(elements)
    if rest := arrays[_MOST_FORESTS:]:
        yield paragraph(f"Another {len(rest):,} arrays are only in the table.")


def _ends(elements: Elements) -> Floats:
    """(3, element): the low end, the centre and the high end."""
    statistics = elements.statistics
    if elements.variable.kind == "bool" or elements.variable.point:
        return np.array([statistics["mean"]] * 3)
    return np.array([statistics[name] for name in ("q5", "q50", "q95")])


def _forest(elements: Elements) -> Iterator[Html]:
    ends, variable = _ends(elements), elements.variable
    caption = "Medians and 90% intervals."
    if variable.kind == "bool" or variable.exact:
        caption = "The value of each." if variable.exact else "The probability that each is true."
    chosen = np.flatnonzero(np.isfinite(ends[1]))
    if len(chosen) > _WHOLE_FOREST:
        ranked = chosen[np.argsort(-ends[1, chosen], kind="stable")]
        in_order = len(variable.axes) == 1 and isinstance(variable.axes[0].labels, range)
        whole = partial(_band, ends[:, chosen if in_order else ranked[::-1]])
        order = "in their own order" if in_order else "from the lowest to the highest"
        yield panels([whole], f"All {len(chosen):,}, {order}. {caption}", columns=1, height=2.2)
        chosen = np.concatenate([ranked[:_EXTREMES], ranked[-_EXTREMES:]])
        caption = f"The {_EXTREMES} highest and the {_EXTREMES} lowest."
    rows = [
        Interval(elements.name(k), centre, (low, high), _quartiles(elements, k))
        for k, (low, centre, high) in zip(chosen.tolist(), ends[:, chosen].T.tolist(), strict=True)
    ]
    caption += " Thick lines hold the middle half." * any(row.inner for row in rows)
    yield forest(rows, caption, reference=0 if ends[0].min() < 0 < ends[2].max() else None)


def _quartiles(elements: Elements, k: int) -> tuple[float, float] | None:
    if elements.variable.kind == "bool" or not len(draws := finite(elements.draws_of(k))):
        return None
    low, high = np.quantile(draws, [0.25, 0.75]).tolist()
    return low, high


def _band(ends: Floats, axes: Axes) -> None:
    """Neighbours are averaged, so that the plot stays small however long the array."""
    starts = np.unique(np.linspace(0, ends.shape[1], _CURVE_POINTS, endpoint=False).astype(int))
    low, centre, high = np.add.reduceat(ends, starts, axis=1) / np.diff([*starts, ends.shape[1]])
    axes.fill_between(starts, low, high, color=PALE, alpha=0.75, linewidth=0)
    axes.plot(starts, centre, color=BLUE, linewidth=1.4)
    axes.margins(x=0)
    axes.grid(axis="y")
