"""Matplotlib figures in the page's style, as SVG within the page."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl.diagnostics import printable
from ppl.report.markup import Html, prose, tag

BLUE, PALE, GREY, INK, RED = "#2563a8", "#a9c6e8", "#9aa7b5", "#1d2733", "#cf3a3a"
WIDTH = 9.6  # inches

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label such as `$5 to $10` is text
    "svg.fonttype": "none",
    "svg.hashsalt": "pplc",
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.edgecolor": GREY,
    "axes.labelcolor": "#46566a",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#46566a",
    "ytick.labelcolor": "#46566a",
    "grid.color": "#e8ecf1",
    "axes.axisbelow": True,
    "legend.frameon": False,
}
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.Lock()
_ROW, _LETTER = 0.24, 0.075  # inches

Panel = Callable[[Axes], None]


def label(text: str, longest: int = 34) -> str:
    text = printable(text)
    return text if len(text) <= longest else f"{text[: longest - 13]}…{text[-12:]}"


def figure(draw: Callable[[Figure], None], height: float, caption: str) -> Html:
    """`draw` fills a figure of the page's width. `height` is in inches."""
    text = io.StringIO()
    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser has the fonts, and an axis of no width is widened.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently|Attempting to set identical")
        canvas = Figure((WIDTH, height))
        draw(canvas)
        canvas.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(_METADATA))
    return framed(_inline(text.getvalue()), caption)


def framed(svg: str, caption: str) -> Html:
    return tag("figure", Html(svg), tag("figcaption", prose(caption)) if caption else "")


_METADATA = ("Creator", "Date", "Format", "Type")


def _inline(svg: str) -> str:
    """Without what would clash between figures, or is finer than a screen can show."""
    svg = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :])
    # A `<` or `>` in a label is escaped, so this meets only tags.
    return re.sub(r"<(?:path|use|text)\b[^>]*>", _shortened, svg)


def _shortened(element: re.Match[str]) -> str:
    text = re.sub(r"font-family: [^;\"]*;?", "", " ".join(element[0].split()))
    return re.sub(r"(\.\d\d)\d+", r"\1", text)


def panels(drawers: Sequence[Panel], caption: str, columns: int = 4, height: float = 1.55) -> Html:
    """A grid of small plots. The margins are fixed, since fitting them would draw it all twice."""
    rows = -(-len(drawers) // columns)
    left, below, above = (0.2, 0.35, 0.3) if columns > 3 else (0.7, 0.5, 0.3)

    def draw(canvas: Figure) -> None:
        for number, drawer in enumerate(drawers):
            row, column = divmod(number, columns)
            axes = canvas.add_axes(
                (
                    column / columns + left / WIDTH,
                    (rows - 1 - row + below / height) / rows,
                    1 / columns - (left + 0.2) / WIDTH,
                    (1 - (below + above) / height) / rows,
                )
            )
            axes.xaxis.set_major_locator(MaxNLocator(4 if columns > 3 else 6))
            axes.yaxis.set_major_locator(MaxNLocator(4))
            drawer(axes)

    return figure(draw, rows * height, caption)


class Interval(NamedTuple):
    """A row of a forest plot. `inner` is drawn thicker than `outer`."""

    name: str
    centre: float
    outer: tuple[float, float]
    inner: tuple[float, float] | None = None
    colour: str = BLUE


def forest(
    rows: Sequence[Interval], caption: str, *, reference: float | None = None, unit: str = ""
) -> Html:
    """Labelled intervals, the first on top. `reference` is marked, and `unit` ends each tick."""
    names = [label(row.name, 44) for row in rows]
    height = _ROW * len(rows) + 0.5

    def draw(canvas: Figure) -> None:
        left = (_LETTER * max(map(len, names), default=0) + 0.3) / WIDTH
        axes = canvas.add_axes((left, 0.4 / height, 0.97 - left, 1 - 0.45 / height))
        places, colours = np.arange(len(rows)), [row.colour for row in rows]
        if reference is not None:
            axes.axvline(reference, color=GREY, linewidth=1, linestyle="--")
        for ends, width in (([r.outer for r in rows], 1.3), ([r.inner for r in rows], 4.0)):
            low, high = np.array([pair or (np.nan, np.nan) for pair in ends]).reshape(-1, 2).T
            axes.hlines(places, low, high, colours, linewidth=width)
        centres = [row.centre for row in rows]
        axes.scatter(centres, places, 26, "white", edgecolors=colours, linewidths=1.4, zorder=3)
        # Ticks are many times slower to draw than plain text.
        for place, name in enumerate(names):
            axes.text(
                -0.012, place, name, ha="right", va="center", transform=axes.get_yaxis_transform()
            )
        axes.set(ylim=(len(rows) - 0.4, -0.6), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        if unit:
            axes.xaxis.set_major_formatter(lambda value, _: f"{value:.6g}{unit}")

    return figure(draw, height, caption)
