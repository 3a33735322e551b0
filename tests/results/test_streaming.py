import numpy as np
import pytest
from scipy import signal, special

from ppl.results.statistics import summarise
from ppl.results.streaming import Stream, count_categories


def streamed(draws, block=8, threads=1, **options):
    stream = Stream(len(draws), draws.shape[2], threads, **options)
    for start in range(0, draws.shape[1], block):
        stream.add(draws[:, start : start + block])
    return stream


def autoregression(memory, shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 200, shape[2]))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=1)[:, 200:]


@pytest.mark.parametrize("length", [5, 64, 333])
@pytest.mark.parametrize("block", [1, 8, 500])
def test_moments_are_exact_even_far_from_zero(length, block):
    draws = 1e9 + autoregression(0.5, (3, length, 7))
    found = streamed(draws, block).statistics()
    np.testing.assert_allclose(found.mean, draws.mean(axis=(0, 1)), rtol=1e-14)
    np.testing.assert_allclose(found.sd, (draws - 1e9).std(axis=(0, 1), ddof=1), rtol=1e-10)


@pytest.mark.parametrize(
    "shape",
    [
        lambda z: z,
        np.exp,
        lambda z: np.exp(4 * z),
        lambda z: np.sinh(2 * z),
        lambda z: -(z**2),
        special.ndtr,
    ],
)
@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_quantiles_are_closer_to_those_of_the_draws_than_these_to_the_truth(shape, memory):
    draws = shape(autoregression(memory, (4, 500, 200)))
    stream = streamed(draws, levels=[0.9])
    for level in (0.05, 0.5, 0.9, 0.95):
        errors = (draws <= stream.quantile(level)).mean(axis=(0, 1)) - level
        chance = (draws <= np.quantile(draws, level)).mean(axis=(0, 1)).std()
        assert np.sqrt(np.mean(errors**2)) < 0.75 * chance


def test_a_point_mass_is_a_quantile():
    draws = np.maximum(autoregression(0.0, (4, 300, 50)) - 0.6, 0.0)
    found = streamed(draws).statistics()
    assert not found.q5.any()
    assert not found.q50.any()


@pytest.mark.parametrize("memory", [-0.3, 0.0, 0.5, 0.9])
def test_errors_and_sizes_agree_with_theory_and_with_stored_draws(memory):
    draws = autoregression(memory, (4, 1024, 400))
    found, stored = streamed(draws).statistics(), summarise(draws)
    assert np.median(found.ess_bulk) == pytest.approx(4096 * (1 - memory) / (1 + memory), rel=0.15)
    assert np.std(found.mean / found.mcse_mean) == pytest.approx(1, abs=0.12)
    assert np.median(found.ess_tail / stored.ess_tail) == pytest.approx(1, abs=0.25)
    halves = draws.reshape(8, 512, -1)
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    rhat = np.sqrt(511 / 512 + halves.mean(axis=1).var(axis=0, ddof=1) / within)
    np.testing.assert_allclose(found.rhat, rhat)


def test_chains_that_stay_apart_or_drift_are_worth_few_draws():
    draws = autoregression(0.0, (4, 600, 2))
    draws[..., 0] += 5 * np.arange(4)[:, None]
    draws[..., 1] += np.linspace(0, 10, 600)
    found = streamed(draws).statistics()
    assert (found.rhat > 1.5).all()
    assert (found.ess_bulk < 20).all()


def test_constants_and_values_that_are_not_finite():
    draws = autoregression(0.0, (2, 100, 4))
    draws[..., 0], draws[1, 50, 1], draws[0, 0, 2] = 3.0, np.nan, np.inf
    stream = streamed(draws)
    found = stream.statistics()
    assert (found.mean[0], found.sd[0], found.q5[0], found.mcse_mean[0]) == (3, 0, 3, 0)
    assert np.isnan([found.rhat[:3], found.ess_bulk[:3], found.ess_tail[:3]]).all()
    assert not np.isfinite([found.mean[1:3], found.q50[1:3]]).any()
    assert stream.undefined.tolist() == [False, True, False, False]
    assert np.isnan(Stream(2, 3).statistics().mean).all()


def test_threads_change_nothing():
    draws = np.random.default_rng(0).normal(size=(2, 32, 70_000))
    alone, shared = (vars(streamed(draws, 16, threads).statistics()) for threads in (1, 3))
    np.testing.assert_equal(alone, shared)


def test_categories_are_counted():
    draws = np.random.default_rng(0).integers(2, 5, (2, 30, 4)).astype(float)
    totals = np.zeros((4, 3))
    count_categories(draws, 2, totals)
    np.testing.assert_array_equal(totals, (draws[..., None] == [2, 3, 4]).sum(axis=(0, 1)))
