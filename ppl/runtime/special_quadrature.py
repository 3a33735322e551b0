"""Adaptive integration of a smooth function that dies away from where it starts."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from ppl.runtime.jit import kernel

_ORDER = 20
_ROOTS, _WEIGHTS = legendre.leggauss(_ORDER)
# For each node on [0, 1]: its place, its weight, and its weights in the last two Legendre
# coefficients. The rule's error is about the square of those coefficients.
_RULE = np.column_stack(
    [(_ROOTS + 1) / 2, _WEIGHTS / 2, legendre.legvander(_ROOTS, _ORDER - 1)[:, -2:]]
)
_RULE[:, 2:] *= _WEIGHTS[:, None] / 2
_TOLERANCE = 1e-10
_MOST_PANELS = 1200

Integrand = Callable[[float, Any], tuple[float, float]]


def integrator(integrand: Integrand) -> Callable[[float, float, Any], tuple[float, float]]:
    """A kernel of (length, width, parameters) that integrates from 0 to `length`.

    `integrand(s, parameters)` gives a density and a score. The results are the integral of the
    density and the mean of the score under it. `width` is the size of the first feature.
    """

    @kernel
    def integrate(length: float, width: float, parameters: Any) -> tuple[float, float]:
        start = total = total_score = 0.0
        panels = 0
        while panels < _MOST_PANELS and width > 0.0:
            panels += 1
            is_last = width >= length - start
            if is_last:
                width = length - start
            mass = score = even = odd = 0.0
            i = 0
            while i < _ORDER:
                density, value = integrand(start + width * _RULE[i, 0], parameters)
                if density != 0.0:
                    mass += _RULE[i, 1] * density
                    score += _RULE[i, 1] * density * value
                    even += _RULE[i, 2] * density
                    odd += _RULE[i, 3] * density
                i += 1
            if (abs(even) + abs(odd)) * width > _TOLERANCE * (total + mass * width):
                width *= 0.5
                continue
            total += mass * width
            total_score += score * width
            if is_last or not mass * width > 1e-17 * total:
                return total, total_score / total
            start += width
            width *= 2.0
        return nan, nan

    return integrate
