"""Whether the chains agree, and where they diverged."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ppl.backend.kernel import Floats
from ppl.data.dataset import Mask
from ppl.report.estimates import Element
from ppl.report.figures import BLUE, GREY, PALE, RED, label, panels
from ppl.report.markup import Html, paragraph, tag
from ppl.results.elements import Elements
from ppl.results.posterior import Posterior

_RANK_PLOTS, _RANK_BINS, _MOST_CHAINS = 8, 20, 8
_WORST_OF_EACH, _MOST_CANDIDATES, _MOST_POINTS = 2, 200, 3000


def sampling(variables: Sequence[Elements], posterior: Posterior) -> Iterator[Html]:
    drawn = [v for v in variables if v.is_stored and v.has_summary and v.variable.kind != "label"]
    if not posterior.sampler_statistics or not (worst := _least_mixed(drawn)):
        return
    yield paragraph(
        "Several independent runs, called chains, explored the posterior. If they agree, each "
        "has its fair share of low, middle and high draws, and its row below is flat."
    )
    drawers = [partial(_ranks, *element) for element in worst[:_RANK_PLOTS]]
    yield panels(drawers, "Rank plots of the values that mixed least well, a row for each chain.")
    if (diverging := posterior.sampler_statistics.get("diverging")) is not None:
        yield tag("h3", "Divergences")
        yield from _divergences(worst[:_MOST_CANDIDATES], diverging.astype(bool))


def _least_mixed(variables: Sequence[Elements]) -> list[Element]:
    found = []
    for elements in variables:
        ess = _ess(elements)
        for k in np.argsort(ess)[:_WORST_OF_EACH].tolist():
            if np.isfinite(ess[k]) and np.ptp(elements.draws_of(k)) > 0:
                found.append((ess[k], (elements, k)))
    return [element for _, element in sorted(found, key=lambda pair: pair[0])]


def _ess(elements: Elements) -> Floats:
    return np.fmin(elements.statistics["ess_bulk"], elements.statistics["ess_tail"])


def _ranked(draws: Floats) -> Floats:
    """From 0 to 1. Equal draws come in a random order, which favours no chain."""
    order = np.lexsort((np.random.default_rng(0).random(draws.size), draws.ravel()))
    return (np.argsort(order).reshape(draws.shape) + 0.5) / draws.size


def _ranks(elements: Elements, k: int, axes: Axes) -> None:
    ranks, edges = _ranked(elements.draws_of(k))[:_MOST_CHAINS], np.linspace(0, 1, _RANK_BINS + 1)
    counts = np.array([np.histogram(chain, edges)[0] for chain in ranks])
    scale = 0.92 / max(counts.max(), 1.6 * counts.mean())
    for chain, own in enumerate(counts):
        axes.stairs(chain + scale * own, edges, baseline=chain, fill=True, color=PALE)
    axes.hlines(np.arange(len(counts)) + scale * counts.mean(), 0, 1, BLUE, linewidth=0.7)
    statistics = elements.statistics
    axes.set_title(label(elements.name(k), 24), weight="bold")
    facts = f"R-hat {statistics['rhat'][k]:.3f}, ESS {_ess(elements)[k]:,.0f}"
    axes.text(0, -0.05, facts, va="top", size=8, color="#46566a", transform=axes.transAxes)
    axes.set(xlim=(0, 1), ylim=(0, len(counts)))
    axes.set_axis_off()


def _divergences(candidates: Sequence[Element], diverging: Mask) -> Iterator[Html]:
    if not diverging.any():
        yield paragraph("There are none: no step met a bend too sharp for the sampler to follow.")
        return
    text = (
        f"In {diverging.sum():,} of {diverging.size:,} steps the sampler met a bend too sharp to "
        "follow. Where such steps gather, the posterior may not have been explored."
    )
    draws = {e.name(k): e.draws_of(k) for e, k in candidates if e.variable.kind == "real"}
    leanings = {
        name: _ranked(own)[diverging].mean() - 0.5
        for name, own in draws.items()
        if own.shape == diverging.shape
    }
    names = sorted(leanings, key=lambda name: -abs(leanings[name]))
    # Three standard errors of a mean of ranks.
    if names and abs(leanings[names[0]]) > max(3 / np.sqrt(12 * diverging.sum()), 0.15):
        text += f" They gather where `{names[0]}` is {'high' if leanings[names[0]] > 0 else 'low'}."
    yield paragraph(text)
    if names:
        numbers = np.broadcast_to(np.arange(diverging.shape[1], dtype=float), diverging.shape)
        others = [(name, draws[name]) for name in names[1:4]] or [("draw", numbers)]
        first = names[0], draws[names[0]]
        drawers = [partial(_scatter, other, first, diverging) for other in others]
        yield panels(drawers, "Each dot is a draw, and the red ones diverged.", 3, 2.7)


def _scatter(x: tuple[str, Floats], y: tuple[str, Floats], diverging: Mask, axes: Axes) -> None:
    for taken, colour, size in ((~diverging, GREY, 4), (diverging, RED, 12)):
        step = int(taken.sum()) // _MOST_POINTS + 1
        across, up = x[1][taken][::step], y[1][taken][::step]
        axes.scatter(across, up, size, colour, alpha=0.6, linewidths=0, rasterized=True)
    axes.set(xlabel=label(x[0]), title=label(y[0]))
    for values, scale, axis in (
        (x[1], axes.set_xscale, axes.xaxis),
        (y[1], axes.set_yscale, axes.yaxis),
    ):
        if 0 < 100 * values.min() < values.max():
            scale("log")
            axis.set_major_formatter("{x:g}")
            axis.minorticks_off()
