"""The tables of the terminal summary: numbers, probabilities and exact values."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.results.elements import QUANTILES, Elements
from ppl.results.text import Page, align, number, probability

_SHOWN_WHOLE = 20
_EXTREMES = 3
_BINS = 12
_LABELS_SHOWN = 4
# The distance from the 5% to the 95% quantile of a normal distribution, in standard deviations.
_NORMAL_SPAN = 3.29
_ROUNDING = 1e-14
_STAND_IN = "~"

Row = Sequence[str] | str


class Table(NamedTuple):
    """The first row is the header. `ragged` and `optional` are columns, as `align` takes them."""

    rows: list[Row]
    ragged: int
    optional: tuple[int, ...] = ()


def tables(variables: Sequence[Elements], page: Page) -> Iterator[str]:
    for rows, ragged, optional in contents(variables, page):
        yield align(rows, page, ragged=ragged, optional=optional)


def contents(variables: Sequence[Elements], page: Page) -> Iterator[Table]:
    drawn = [elements for elements in variables if elements.has_summary]
    exact = [elements for elements in drawn if elements.variable.exact]
    random = [elements for elements in drawn if not elements.variable.exact]
    numeric = [elements for elements in random if elements.variable.kind in ("real", "int")]
    finite = [elements for elements in random if elements.variable.kind in ("bool", "label")]
    if numeric:
        header = ["", "mean", "sd", "5%", "50%", "95%", "ESS", "R-hat", ""]
        rows = [header, *_rows(numeric, _numeric_rows, page)]
        if any(
            cell.startswith(_STAND_IN) for row in rows if isinstance(row, list) for cell in row[3:6]
        ):
            rows.append(f"  ({_STAND_IN} marks a quantile that is estimated from the draws)")
        yield Table(rows, 8, (4, 8))
    if finite:
        header = ["", "value", "probability", "ESS", "R-hat"]
        yield Table([header, *_rows(finite, _probability_rows, page)], 1)
    for point, title in ((True, "value at the mode"), (False, "exact value")):
        if fixed := [elements for elements in exact if elements.variable.point == point]:
            yield Table([["", title], *_rows(fixed, _exact_rows, page)], 1)


def _rows(
    variables: Sequence[Elements], rows_of: Callable[[Elements, int, Page], list[Row]], page: Page
) -> Iterator[Row]:
    for elements in variables:
        if len(elements) <= _SHOWN_WHOLE:
            chosen, how = list(range(len(elements))), ""
        else:
            chosen, how = _notable(elements)
        for element in chosen:
            yield from rows_of(elements, element, page)
        if how:
            rest = len(elements) - len(chosen)
            yield page.wrap(f"... {rest:,} more of {elements.variable.name} (shown: {how})", "  ")
            if elements.variable.kind == "bool" and not elements.variable.exact:
                yield page.wrap(_certainties(elements), "      ")


def _certainties(elements: Elements) -> str:
    chances = elements.statistics["mean"]
    high, low = (np.count_nonzero(side) for side in (chances >= 0.95, chances <= 0.05))
    rest = len(elements) - high - low
    return f"{high:,} at 0.95 or more, {low:,} at 0.05 or less, and {rest:,} in between"


def _notable(elements: Elements) -> tuple[list[int], str]:
    """The elements of a long array that are worth a row, and what they are."""
    statistics = elements.statistics
    if elements.variable.kind == "label":
        order, how = np.arange(len(elements)), "first, last"
    else:
        order, how = np.argsort(statistics["mean"], kind="stable"), "lowest, highest"
    chosen = {*order[:_EXTREMES].tolist(), *order[-_EXTREMES:].tolist()}
    ess = np.fmin(statistics["ess_bulk"], statistics["ess_tail"])
    worst = [int(np.nanargmax(v)) for v in (statistics["rhat"], -ess) if not np.isnan(v).all()]
    chosen.update(worst)
    ranked = order[np.isin(order, list(chosen))].tolist()
    return ranked, how + (", worst mixed" if worst else "")


def _diagnostics(elements: Elements, element: int) -> list[str]:
    if elements.variable.summary is not None:
        return ["exact", ""]
    statistics = elements.statistics
    ess = np.fmin(statistics["ess_bulk"][element], statistics["ess_tail"][element])
    rhat = statistics["rhat"][element]
    shown_rhat = "-" if math.isnan(rhat) else ">99" if rhat > 99 else f"{rhat:.2f}"
    return [f"{ess:.0f}" if math.isfinite(ess) else "-", shown_rhat]


def _numeric_rows(elements: Elements, element: int, page: Page) -> list[Row]:
    mean, sd, *quantiles = (
        float(elements.statistics[name][element]) for name in ("mean", "sd", *QUANTILES)
    )
    if sd <= _ROUNDING * abs(mean):
        sd = 0.0
    # A heavy tail inflates the standard deviation, which would round the quantiles away.
    bulk = (quantiles[2] - quantiles[0]) / _NORMAL_SPAN
    spread = bulk if sd and bulk > 0 and not bulk > sd / 2 else sd
    is_integer = elements.variable.kind == "int"
    draws = elements.draws_of(element).ravel()
    finite = bool(np.isfinite(draws).all())
    row = [
        elements.name(element),
        number(mean, spread if math.isnan(sd) else sd),
        number(sd, sd),
        *(
            _STAND_IN * elements.is_stand_in(name, element)
            + number(value, max(spread, 10) if is_integer else spread)
            for name, value in zip(QUANTILES, quantiles, strict=True)
        ),
        *_diagnostics(elements, element),
        histogram(draws, is_integer, page.bars) if finite and sd and draws.size else "",
    ]
    if finite:
        return [row]
    share = f"{np.count_nonzero(~np.isfinite(draws)):,} of {draws.size:,}"
    return [row, f"  ({share} draws are infinite or undefined)"]


def _probability_rows(elements: Elements, element: int, page: Page) -> list[Row]:
    shares = list(elements.probabilities(element).items()) or [("-", math.nan)]
    if elements.variable.kind == "bool":
        shares = shares[-1:]
    elif len(shares) > _LABELS_SHOWN + 1:
        shares.sort(key=lambda pair: -pair[1])
        rest = sum(share for _, share in shares[_LABELS_SHOWN:])
        shares[_LABELS_SHOWN:] = [("(others)", rest)]
    (label, share), *others = shares
    first = [elements.name(element), label, probability(share), *_diagnostics(elements, element)]
    return [first, *(["", label, probability(share), "", ""] for label, share in others)]


def _exact_rows(elements: Elements, element: int, page: Page) -> list[Row]:
    value = float(elements.draws[0, 0, element])
    if elements.categories is not None:
        text = elements.category(value)
    elif elements.variable.kind == "int" and abs(value) < 2**63:
        text = str(int(value))
    elif elements.variable.point and math.isfinite(value):
        text = number(value, abs(value) / 1e4)
    else:
        text = "undefined" if math.isnan(value) else number(value, 0)
    return [[elements.name(element), text]]


def histogram(draws: NDArray[np.float64], is_integer: bool, bars: str) -> str:
    """The middle 99% of the draws. Each bin of an integer's holds equally many values."""
    ordered = np.sort(draws)
    tail = len(ordered) // 200
    low, high = float(ordered[tail]), float(ordered[-1 - tail])
    if not math.isfinite(high - low):
        return ""
    if is_integer:
        step = math.ceil((high - low + 1) / _BINS)
        edges = low + float(step) * np.arange(math.ceil((high - low + 1) / step) + 1)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    ends = np.searchsorted(ordered, edges)
    if not is_integer:
        ends[-1] = len(ordered) - tail
    counts = np.diff(ends)
    heights = np.ceil(counts / max(counts.max(), 1) * (len(bars) - 1)).astype(int)
    return "".join(bars[height] for height in heights)
