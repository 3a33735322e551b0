import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax
from support import by_arviz

from ppl.sampling.pareto import smoothed, trustworthy

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


# Version 1 rounds the tail's length down, so it agrees only where three times the root is whole.
@pytest.mark.parametrize("draws", [100, 900, 10_000, *[1000, 4001] * by_arviz.IS_VERSION_0])
@pytest.mark.parametrize("sd", [0.1, 1, 4])
def test_it_agrees_with_arviz(draws, sd):
    raw = np.random.default_rng(draws).normal(-300, sd, draws)
    expected, expected_k = by_arviz.psis(raw)
    weights, k = smoothed(raw)
    assert k == pytest.approx(float(expected_k), abs=1e-8)
    np.testing.assert_allclose(log_softmax(weights), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [0.2, 0.5, 0.9])
def test_the_shape_of_a_pareto_tail_is_recovered(shape):
    k = smoothed(np.random.default_rng(1).exponential(shape, 400_000))[1]
    assert k == pytest.approx(shape, abs=0.1)
    assert trustworthy(k, 400_000) == (shape < 0.7)


def test_zero_weights_change_nothing():
    raw = np.random.default_rng(1).normal(size=500)
    weights, k = smoothed(np.concatenate([raw, np.full(100_000, -np.inf)]))
    assert k == smoothed(raw)[1]
    np.testing.assert_array_equal(weights[:500], smoothed(raw)[0])
    assert np.all(weights[500:] == -np.inf)


@pytest.mark.parametrize(
    "chances", [[1, 0, 0], [0.5, 0.3, 0.2], [0.98, 0.015, 0.005], [0.99, 0.0095, 0.0005]]
)
@pytest.mark.parametrize("levels", [[0.0, 1.0, 2.0], [-np.inf, 0.0, 1.0]])
def test_a_few_distinct_weights_are_no_heavy_tail(chances, levels):
    for seed in range(20):
        random = np.random.default_rng(seed)
        raw = random.choice(levels, 10_000, p=chances) + random.normal(0, 1e-15, 10_000)
        weights, k = smoothed(raw)
        np.testing.assert_array_equal(weights, raw)
        assert trustworthy(k, 10_000) == np.isfinite(raw).any()


@pytest.mark.parametrize(
    "raw", [[], [0.0, 1.0], [np.nan] + [0.0] * 99, [np.inf] + [0.0] * 99, [30.0] + [0.0] * 999]
)
def test_weights_that_cannot_be_judged_or_that_one_draw_decides(raw):
    assert smoothed(np.array(raw))[1] == np.inf


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.floats(-3, 4), st.integers(0, 12), st.integers(0, 10**6))
def test_smoothing_keeps_the_order_and_the_bound(draws, log_sd, digits, seed):
    raw = np.random.default_rng(seed).normal(0, 10**log_sd, draws).round(digits)
    weights, k = smoothed(raw)
    assert not np.isnan(k)
    assert np.isfinite(weights).all()
    assert weights.max() <= raw.max()
    assert np.all(np.diff(weights[np.lexsort([weights, raw])]) >= -1e-9)
