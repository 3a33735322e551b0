from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from support.by_arviz import arviz

from ppl.results.statistics import ebfmi, summarise


def autoregressive(seed, chains, draws, correlation):
    noise = np.random.default_rng(seed).normal(size=(chains, draws + 500))
    return lfilter([1], [1, -correlation], noise)[:, 500:]


def by_arviz(x):
    q5, q50, q95 = np.quantile(x, [0.05, 0.5, 0.95])
    return {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        "q5": q5,
        "q50": q50,
        "q95": q95,
        "mcse_mean": np.ravel(arviz.mcse(x))[0],
        "ess_bulk": float(arviz.ess(x, method="bulk")),
        "ess_tail": float(arviz.ess(x, method="tail", prob=(0.05, 0.95))),
        "rhat": float(arviz.rhat(x)),
    }


def ours(x):
    return {name: values[0] for name, values in asdict(summarise(x[:, :, None])).items()}


SHAPES = {
    "plain": lambda x: x,
    "skewed": np.exp,
    "ties": np.round,
    "boolean": lambda x: (x > 0.4).astype(float),
    "rare": lambda x: (x > 2.2).astype(float),
    "one chain wider": lambda x: x * np.array([[1], [1], [1], [3]]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("correlation", [-0.6, 0.0, 0.8])
@pytest.mark.parametrize("draws", [1000, 251])
def test_agrees_with_arviz(shape, correlation, draws):
    x = SHAPES[shape](autoregressive(1, 4, draws, correlation))
    assert ours(x) == pytest.approx(by_arviz(x), rel=1e-9)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([2, 4, 6]), st.integers(4, 90), st.floats(-0.9, 0.99))
def test_agrees_with_arviz_on_short_chains(seed, chains, draws, correlation):
    x = autoregressive(seed, chains, draws, correlation)
    assert ours(x) == pytest.approx(by_arviz(x), rel=1e-9)


@pytest.mark.parametrize("apart", [0, 30])
def test_skipping_long_lags_stays_close_to_arviz(apart):
    x = autoregressive(2, 4, 8000, 0.995) + apart * np.arange(4)[:, None]
    assert ours(x) == pytest.approx(by_arviz(x), rel=0.02)


@pytest.mark.parametrize(("offset", "scale"), [(2.0**40, 1.0), (0, 2.0**600), (0, 2.0**-600)])
def test_survives_offsets_and_extreme_scales(offset, scale):
    x = np.round(autoregressive(3, 4, 500, 0.3) * 1024) / 1024
    plain, moved = ours(x), ours(offset + scale * x)
    assert moved["mean"] == pytest.approx(offset + scale * plain["mean"], rel=1e-14, abs=0)
    assert moved["sd"] / scale == pytest.approx(plain["sd"], rel=1e-12)
    assert moved["mcse_mean"] / scale == pytest.approx(plain["mcse_mean"], rel=1e-9)


def test_what_is_undefined_is_nan():
    x = np.random.default_rng(4).normal(size=(2, 50, 4))
    x[..., 0], x[1, 7, 1], x[0, 3, 2] = 0.1, np.nan, -np.inf
    found = summarise(x)
    assert (found.mean[0], found.q5[0], found.sd[0], found.mcse_mean[0]) == (0.1, 0.1, 0, 0)
    assert np.isnan([found.ess_bulk[:3], found.ess_tail[:3], found.rhat[:3]]).all()
    assert np.isnan(found.mean[1:3]).all()
    assert np.isfinite(found.rhat[3])

    short = summarise(x[:, :3, 3:])
    assert short.mean == pytest.approx(x[:, :3, 3].mean())
    assert np.isnan([short.rhat, short.ess_bulk, short.mcse_mean]).all()
    assert summarise(x[:1, :1]).mean[3] == x[0, 0, 3]
    assert np.isnan(summarise(x[:, :0]).mean).tolist() == [True] * 4
    assert summarise(x[:, :, :0]).mean.shape == (0,)


def test_chains_stuck_apart_have_a_huge_rhat():
    assert ours(np.repeat(np.arange(4.0)[:, None], 100, axis=1))["rhat"] > 1e6


def test_chunks_threads_and_views_change_nothing():
    view = np.random.default_rng(5).normal(size=(700, 4, 600)).transpose(1, 2, 0)[:, ::-2]
    whole = asdict(summarise(view, threads=2))
    for name, values in asdict(summarise(view.copy())).items():
        np.testing.assert_array_equal(whole[name], values)
    assert ours(view[:, :, 699]) == {name: values[699] for name, values in whole.items()}


def test_ebfmi_agrees_with_arviz():
    energy = autoregressive(6, 4, 1000, 0.7)
    assert ebfmi(energy) == pytest.approx(arviz.bfmi(energy), rel=1e-9)
