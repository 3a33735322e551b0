"""Ranks of true values among posterior draws, and tests that they are uniform."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ppl.data.dataset import Reals
from ppl.native.library import load_library

# Values that agree to this share of the largest, or to the second number, differ only by rounding.
_GRAIN, _LEAST_GRAIN = 2.0**-36, 1e-13


class Verdict(NamedTuple):
    """Under uniform ranks, `p_value` is below any level with at most that probability."""

    p_value: float
    fault: str


def ranks(truth: Reals, draws: Reals, rng: np.random.Generator) -> Reals:
    """For each element of (draw, element), a rank from 0 to 1, or NaN if it is undefined.

    The truth takes a random place among its ties and within its step. So if it is exchangeable
    with the draws, its rank is exactly uniform, for a discrete quantity too.
    """
    values = np.vstack([truth, draws])
    # The median, since one vast value must not make all others tie.
    sizes = np.median(np.nan_to_num(np.abs(values), posinf=0), axis=0)
    values = np.round(
        values / np.maximum(np.ldexp(_GRAIN, np.frexp(sizes)[1]) * (sizes > 0), _LEAST_GRAIN)
    )
    below, ties = (values < values[0]).sum(axis=0), (values == values[0]).sum(axis=0)
    found = (below + rng.random(len(truth)) * ties) / len(values)
    return np.where(np.isnan(values).any(axis=0), np.nan, found)


def judge(uniform: Reals) -> Verdict:
    """The worst of three tests, with its p-value tripled. Those of the mean and the spread of the
    normal scores are exact; that of the shape is Massart's bound on the greatest gap of the CDF."""
    count, normal = len(uniform), NormalDist()
    ordered = np.sort(np.clip(uniform, 1e-12, 1 - 1e-12))
    scores = np.array(list(map(normal.inv_cdf, ordered.tolist())))
    shift = scores.mean() * math.sqrt(count)
    special, gamma = load_library("special"), ((count - 1) / 2, count * scores.var() / 2)
    narrow, wide = (
        math.exp(special.function(f"log_gamma_{tail}")(*gamma)) for tail in ("ccdf", "cdf")
    )
    gap = np.abs(ordered - (np.arange(count) + 0.5) / count).max() + 0.5 / count
    p_value, fault = min(
        (math.erfc(abs(shift) / math.sqrt(2)), "too low" if shift > 0 else "too high"),
        (2 * narrow, "too narrow"),
        (2 * wide, "too wide"),
        (2 * math.exp(-2 * count * gap**2), "of the wrong shape"),
    )
    return Verdict(min(3 * p_value, 1.0), fault)
