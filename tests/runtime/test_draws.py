"""The random variates, against their exact CDFs."""

import itertools
import math
from math import inf, nan

import numpy as np
import pytest
from scipy import special, stats

from ppl.ir.catalogue import RANDOM
from ppl.native.library import load_library, symbol_name

KEYS = np.random.default_rng(1).integers(0, 2**64, 60_000, dtype=np.uint64).tolist()


def draw(name, *arguments):
    function = load_library("draws").function(name)
    return np.array([function(key, *arguments) for key in KEYS])


def assert_uniform(levels):
    """The bins are narrow at the ends, where a fault in a tail would show."""
    edges = np.array([0, 0.001, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999, 1])
    assert stats.chisquare(np.histogram(levels, edges)[0], np.diff(edges) * len(KEYS)).pvalue > 1e-4
    assert stats.kstest(levels, "uniform").pvalue > 1e-4


def assert_counts(counts, cdf):
    assert np.all(counts == np.floor(counts))
    share = np.random.default_rng(2).random(len(counts))
    assert_uniform(share * cdf(counts - 1) + (1 - share) * cdf(counts))


def test_the_library_holds_the_catalogue():
    assert set(load_library("draws").symbols) == {symbol_name("draws", name) for name in RANDOM}


def test_uniform():
    assert_uniform(draw("uniform"))
    assert np.array_equal(draw("uniform"), draw("uniform"))


def test_uniform_is_never_zero():
    # The stream's first state is then zero, which the mixing leaves as it is.
    assert 0 < load_library("draws").function("uniform")(2**64 - 0x9E3779B97F4A7C15) < 1e-15


def test_normal():
    assert_uniform(special.ndtr(draw("normal")))


@pytest.mark.parametrize("shape", [0.05, 0.5, 1, 1.3, 12, 1e5])
def test_log_gamma(shape):
    assert_uniform(special.gammainc(shape, np.exp(draw("log_gamma", shape))))


def test_log_gamma_at_its_limits():
    assert_uniform(np.exp(1e-8 * draw("log_gamma", 1e-8)))
    assert_uniform(special.ndtr((draw("log_gamma", 1e14) - math.log(1e14)) * 1e7))


@pytest.mark.parametrize("rate", [0, 1e-8, 0.3, 9.99, 10, 37.5, 1e4])
def test_poisson(rate):
    assert_counts(draw("poisson", rate), stats.poisson(rate).cdf)


@pytest.mark.parametrize(
    ("n", "p"),
    [(0, 0.3), (1, 0.5), (7, 0), (7, 1), (19, 0.5), (20, 0.5), (60, 0.8), (5000, 0.003)],
)
def test_binomial(n, p):
    assert_counts(draw("binomial", n, p), stats.binom(n, p).cdf)


def test_huge_counts():
    assert_counts(draw("poisson", 1e14), stats.norm(1e14, 1e7).cdf)
    assert_counts(draw("binomial", 1e15, 0.9), stats.norm(9e14, math.sqrt(9e13)).cdf)
    assert_counts(draw("binomial", 1e15, 3e-15), stats.poisson(3).cdf)
    assert_counts(draw("binomial", 1e15, 3e-14), stats.poisson(30).cdf)


@pytest.mark.parametrize("kappa", [1e-8, 0.4, 0.5, 3, 1e12])
def test_von_mises(kappa):
    assert_uniform(stats.vonmises(kappa).cdf(draw("von_mises", kappa)))


@pytest.mark.parametrize("name", [name for name, count in RANDOM.items() if count])
def test_only_invalid_arguments_give_nan(name):
    function = load_library("draws").function(name)
    awkward = [nan, -inf, -1.0, 0.0, 1e-300, 0.5, 1.0, 1e30, 1e300, inf]
    for point in itertools.product(awkward, repeat=RANDOM[name]):
        valid = all(0 <= x < inf for x in point)
        if name == "log_gamma":
            valid = valid and point[0] > 0
        if name == "binomial":
            valid = valid and point[0] % 1 == 0 and point[1] <= 1
        assert all(math.isnan(function(key, *point)) != valid for key in KEYS[:50]), point
