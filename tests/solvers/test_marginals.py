import itertools
from dataclasses import astuple
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ppl.solvers import marginals

LEVELS = (0.05, 0.5, 0.95)
SHAPES = [1e-3, 0.02, 0.5, 1.0, 1.6, 7.0, 300.0, 9999.0, 10001.0, 1e6, 1e10]
TOLERANCE = 1e-11


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(40):
        yield


def assert_close(found, expected):
    np.testing.assert_allclose(found, np.array(expected, float), rtol=TOLERANCE, atol=1e-305)


def assert_brackets(cdf, quantile, level):
    """The true quantile is within the tolerance, or beyond the range of a double."""
    x = mp.mpf(float(quantile))
    assert x < 1e-305 or cdf(min(x, 1e308) * (1 - mp.mpf(TOLERANCE))) <= level
    assert x == mp.inf or cdf(max(x, 1e-305) * (1 + mp.mpf(TOLERANCE))) >= level


def beta_cdf(a, b, x):
    a, b = mp.mpf(a), mp.mpf(b)
    if x >= 1:
        return 1
    if min(a, b) > 200:
        mean, sd, constant = a / (a + b), mp.sqrt(a * b / (a + b) ** 3), mp.log(mp.beta(a, b))
        return mp.quad(
            lambda t: mp.exp((a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - constant),
            [max(mean - 25 * sd, 0), x],
            method="gauss-legendre",
        )
    if x > 0.5:
        return 1 - beta_cdf(b, a, 1 - x)
    term, total, k = mp.mpf(1), 0, 0
    while term > 1e-30 * total:
        total, term, k = total + term, term * x * (a + b + k) / (a + 1 + k), k + 1
    return total * x**a * (1 - x) ** b / (a * mp.beta(a, b))


def gamma_cdf(a, x):
    if a < 1000:
        return mp.gammainc(a, 0, x, regularized=True)
    a, constant = mp.mpf(a), mp.loggamma(a)
    return mp.quad(
        lambda t: mp.exp((a - 1) * mp.log(t) - t - constant),
        [a - 15 * mp.sqrt(a), x],
        method="gauss-legendre",
    )


@pytest.mark.parametrize("a", SHAPES)
def test_beta_quantiles_match_mpmath(a):
    for b, *quantiles in zip(SHAPES, *astuple(marginals.beta(a, SHAPES))[2:], strict=True):
        for level, quantile in zip(LEVELS, quantiles, strict=True):
            assert_brackets(lambda x, b=b: beta_cdf(a, b, x), quantile, level)


@pytest.mark.parametrize("power", [1.0, -1.0, 2.0, -2.0, 0.5, -0.3, 40.0])
def test_powers_of_a_gamma_match_mpmath(power):
    rate, k = 3.7, 1 / mp.mpf(power)
    found = astuple(marginals.gamma_power(SHAPES, rate, power))
    for shape, mean, sd, *quantiles in zip(SHAPES, *found, strict=True):
        first, second = (
            mp.rf(shape, j) / mp.mpf(rate) ** j if shape + j > 0 else mp.nan for j in (k, 2 * k)
        )
        assert_close([mean, sd], [first, mp.sqrt(second - first**2)])

        def cdf(x, shape=shape):
            below = gamma_cdf(shape, rate * mp.mpf(x) ** power)
            return below if power > 0 else 1 - below

        for level, quantile in zip(LEVELS, quantiles, strict=True):
            assert_brackets(cdf, quantile, level)


@pytest.mark.parametrize("nu", [*SHAPES, 0.005, 2.0])
def test_student_quantiles_match_mpmath(nu):
    found = marginals.student(nu, 0, 1)
    assert (found.q5, found.q50) == (-found.q95, 0)
    assert_brackets(lambda z: 1 - beta_cdf(nu / 2, 0.5, nu / (nu + z * z)) / 2, found.q95, 0.95)
    assert (np.isnan(found.mean), np.isnan(found.sd)) == (nu <= 1, nu <= 2)


def test_random_parameters_match_scipy():
    a, b = 10 ** np.random.default_rng(0).uniform(-1, 4.5, (2, 40, 50))
    for found, law in [
        (marginals.beta(a, b), stats.beta(a, b)),
        (marginals.gamma_power(a, b, 1), stats.gamma(a, scale=1 / b)),
        (marginals.gamma_power(a + 2, b, -1), stats.invgamma(a + 2, scale=b)),
        (marginals.student(a + 2, -9 * b, b), stats.t(a + 2, -9 * b, b)),
        (marginals.normal(9 * a, a), stats.norm(9 * a, a)),
    ]:
        assert_close(astuple(found), [law.mean(), law.std(), *map(law.ppf, LEVELS)])


def test_the_search_ends_in_order_over_the_whole_range():
    a, b = 10 ** np.random.default_rng(1).uniform(-3, 10, (2, 50_000))
    for found in marginals.beta(a, b), marginals.gamma_power(a, b, -2), marginals.student(a, 0, b):
        assert np.all((found.q5 <= found.q50) & (found.q50 <= found.q95))


def test_results_have_the_shape_of_the_parameters():
    for shape in (), (0,), (2, 3):
        ones = np.ones(shape[::-1]).T
        for found in (
            marginals.beta(ones, 2),
            marginals.gamma_power(2, ones, -1),
            marginals.normal(0, ones),
            marginals.student(np.inf, ones, 1),
            marginals.finite([0, 1], np.ones((*shape, 2)) / 2),
        ):
            assert all(type(a) is np.ndarray and a.shape == shape for a in astuple(found))


def test_a_student_with_infinite_nu_is_normal():
    assert_close(astuple(marginals.student(np.inf, 1, 2)), astuple(marginals.normal(1, 2)))


@pytest.mark.parametrize("bad", [0.0, -1.0, np.nan, np.inf])
def test_an_invalid_shape_has_no_quantiles(bad):
    assert np.isnan([marginals.beta(bad, 1).q50, marginals.gamma_power(bad, 1, 1).q50]).all()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(1, 10)), min_size=1, max_size=8))
def test_finite_matches_exact_arithmetic(cases):
    total = sum(count for _, count in cases)
    law = sorted((value, Fraction(count, total)) for value, count in cases)
    mean = sum(value * p for value, p in law)
    sd = float(sum((value - mean) ** 2 * p for value, p in law)) ** 0.5
    cdf = list(zip(law, itertools.accumulate(p for _, p in law), strict=True))
    quantiles = [next(v for (v, _), c in cdf if c >= Fraction(str(level))) for level in LEVELS]
    values = [np.nan, *(value for value, _ in cases), np.inf, -np.inf]
    found = marginals.finite([values], [[0, *(count / total for _, count in cases), 0, 0]])
    np.testing.assert_allclose(np.ravel(astuple(found)), [float(mean), sd, *quantiles], atol=1e-14)


def test_finite_keeps_certainty_and_reports_what_is_undefined():
    values = [[0.1, 0.1, 0.1], [1, 2, np.inf], [1, 2, np.nan], [1e15, 1e15 + 2, 0]]
    found = marginals.finite(
        values, [[0.3, 0.3, 0.4], [0.4, 0.4, 0.2], [0.5, 0.49, 0.01], [0.5, 0.5, 0]]
    )
    expected = [
        [0.1, 0, 0.1, 0.1, 0.1],
        [np.nan, np.nan, 1, 2, np.inf],
        [np.nan] * 5,
        [1e15 + 1, 1, 1e15, 1e15, 1e15 + 2],
    ]
    np.testing.assert_array_equal(np.transpose(astuple(found)), expected)
