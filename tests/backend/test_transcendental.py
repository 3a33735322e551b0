"""The inline exp, expm1, log and log1p, in units in the last place."""

import math

import numpy as np
import pytest
from support.exact import mp
from support.programs_scalar import natively

from ppl import ir

ULPS = {"exp": 1.1, "expm1": 2.1, "log": 0.9, "log1p": 0.9}
EDGES = [0.0, 5e-324, 1e-310, 2.0**-1022, 1e-17, 0.5, 1.0, 2.0, 709.78, 709.79, 745.13, 745.14]
EDGES += [746.0, 1e300, np.finfo(float).max, np.inf, np.nan, 1 - 2**-53, 1 + 2**-52]


def arguments(name, count=4000):
    rng = np.random.default_rng(1)
    magnitudes = rng.integers(1, 0x7FF << 52, count).view(float)
    small = np.exp(rng.uniform(-45, 0, count)) * rng.choice([-1, 1], count)
    near = rng.uniform(-1, 1, count)
    if name.startswith("exp"):
        # Range reduction changes its mind at the odd multiples of log(2) / 2.
        seams = (rng.integers(-3, 3, count) + 0.5) * math.log(2) + 0.03 * near
        anywhere, subnormal = rng.uniform(-745, 709.78, count), rng.uniform(-745, -708, count)
        return np.concatenate([anywhere, subnormal, small, near, seams])
    subnormal = rng.integers(1, 2**52, count).view(float)
    around_one = [small, near, near + 1] if name == "log1p" else [1 + small, near + 1, near + 2]
    return np.concatenate([magnitudes, subnormal, *around_one])


def ulps(name, x, got):
    exact = [getattr(mp, name)(value) for value in x]
    return max(float(abs(g - e) / math.ulp(float(e))) for g, e in zip(got, exact, strict=True))


@pytest.mark.parametrize("name", ULPS)
def test_error_over_the_whole_range(name):
    x = arguments(name)
    assert ulps(name, x, natively(getattr(ir, name), x)) <= ULPS[name]


@pytest.mark.parametrize("lanes", [1, 2, 4, 8])
@pytest.mark.parametrize("name", ULPS)
def test_special_values(name, lanes):
    x = np.array([*EDGES, *np.negative(EDGES)])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    got = natively(getattr(ir, name), x, lanes=lanes)
    np.testing.assert_allclose(got, expected, rtol=5e-16, atol=0)
