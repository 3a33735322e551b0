"""Smooth densities of draws, and the axes that they stand on."""

import numpy as np
from matplotlib.axes import Axes

from ppl.backend.kernel import Floats

_BINS = 128


def span(values: Floats, tail: float = 0.002) -> tuple[float, float]:
    """The bulk of some finite values. It is never empty."""
    low, lower, upper, high = np.quantile(values, [tail, 0.05, 0.95, 1 - tail]).tolist()
    if reach := 2 * (upper - lower):  # A heavy tail would squeeze the rest into a line.
        low, high = max(low, lower - reach), min(high, upper + reach)
    room = 0.0 if high - low > 1e-12 * abs(high) else max(abs(high), 1.0) * 0.01
    return low - room, high + room


def density(values: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """Between these ends, where it is mirrored, so that a bound shows as a step."""
    counts, edges = np.histogram(values, _BINS, (low, high))
    inside, step = values[(values >= low) & (values <= high)], edges[1] - edges[0]
    spread = min(inside.std(), np.ptp(np.quantile(inside, [0.25, 0.75]))) if len(inside) else 0.0
    width = float(np.clip(spread * max(len(inside), 1) ** -0.2 / step, 1.0, _BINS / 8))
    reach = int(4 * width)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    smooth = np.convolve(np.pad(counts, reach, "symmetric"), bell / bell.sum(), "valid")
    return edges[:-1] + step / 2, smooth / (max(len(values), 1) * step)


def without_heights(axes: Axes) -> None:
    axes.set_yticks([])
    axes.set_ylim(bottom=0)
    axes.spines["left"].set_visible(False)


def finite(values: Floats) -> Floats:
    """Those that a plot can hold, in a row."""
    return values[np.abs(values) < 1e150]
