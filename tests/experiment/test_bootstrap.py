"""Tallies and the bootstrap, against NumPy and plain resampling."""

import numpy as np
import pytest
from scipy import stats

from ppl.experiment.bootstrap import bootstrap
from ppl.experiment.layout import Metric
from ppl.experiment.tally import Tally

SAMPLES = {
    "binary": lambda rng, n: 1.0 * (rng.random(n) < 0.1),
    "counts": lambda rng, n: 1.0 * rng.geometric(0.02, n),
    "revenue": lambda rng, n: (rng.random(n) < 0.05) * rng.lognormal(3, 1.5, n),
    "outlier": lambda rng, n: np.append(rng.normal(size=n - 1), -400),
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "tiny": lambda rng, n: 1e-100 * rng.exponential(size=n),
}


def tallied(xs, ys=None, fine=False):
    tally, ys = Tally(fine), np.zeros(len(xs)) if ys is None else ys
    for part in np.array_split(np.arange(len(xs)), 3):
        tally.add(xs[part], ys[part])
    return tally


def assert_alike(ours, plain):
    assert stats.ks_2samp(ours, plain).pvalue > 1e-3


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_mean_is_distributed_as_under_plain_resampling(kind):
    rng = np.random.default_rng(1)
    xs = SAMPLES[kind](rng, 5000)
    run = bootstrap(Metric("x"), tallied(xs), rng)
    assert run.estimate == pytest.approx(xs.mean(), rel=1e-13, abs=0)
    assert run.resampled.std() == pytest.approx(xs.std() / len(xs) ** 0.5, rel=0.03, abs=0)
    assert run.variance == pytest.approx(xs.var() / len(xs), rel=1e-7, abs=0)
    plain, grain = rng.choice(xs, (2000, len(xs))).mean(axis=1), xs.std() * 1e-9
    assert_alike(np.round(run.resampled / grain), np.round(plain / grain))


def test_a_ratio_keeps_the_correlation_of_its_columns():
    rng = np.random.default_rng(2)
    ys = rng.lognormal(0, 1, 6000)
    xs = ys * rng.normal(0.3, 0.001, len(ys))
    tally = tallied(xs, ys)
    run = bootstrap(Metric("x", "y"), tally, rng)
    assert tally.dropped_bits
    assert run.estimate == pytest.approx(xs.sum() / ys.sum(), rel=1e-13)
    rows = rng.integers(len(xs), size=(2000, len(xs)))
    assert_alike(run.resampled, xs[rows].sum(axis=1) / ys[rows].sum(axis=1))


@pytest.mark.parametrize(("kind", "level"), [("counts", 0.5), ("offset", 0.1), ("revenue", 0.99)])
def test_a_quantile_is_distributed_as_under_plain_resampling(kind, level):
    rng = np.random.default_rng(3)
    xs = SAMPLES[kind](rng, 1000)
    run = bootstrap(Metric("x", quantile=level), tallied(xs, fine=True), rng)
    assert run.estimate == np.quantile(xs, level, method="inverted_cdf")
    plain = np.quantile(rng.choice(xs, (3000, len(xs))), level, axis=1, method="inverted_cdf")
    assert_alike(run.resampled, plain)


def test_a_million_distinct_values_fit_a_small_tally_and_lose_no_moment():
    xs = np.random.default_rng(4).lognormal(0, 2, 1_000_000)
    counts, points, covariances = tallied(xs).distribution()
    assert len(counts) <= 4096
    mean = counts @ points[:, 0] / len(xs)
    variance = counts @ ((points[:, 0] - mean) ** 2 + covariances[:, 0, 0]) / len(xs)
    assert (mean, variance) == pytest.approx((xs.mean(), xs.var()), rel=1e-12)
    run = bootstrap(Metric("x", quantile=0.9), tallied(xs, fine=True), np.random.default_rng(0))
    assert abs(run.estimate - np.quantile(xs, 0.9)) < 0.02 * run.resampled.std()


def test_taking_out_a_vast_value_leaves_no_trace():
    xs, vast = np.random.default_rng(5).normal(size=20_000), np.array([1e18])
    tally = tallied(np.append(vast, xs))
    tally.add(vast, np.zeros(1), -1)
    assert np.array_equal(tally.distribution()[1], tallied(xs).distribution()[1])
