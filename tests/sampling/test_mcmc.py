"""The draws against closed forms, and the running of chains."""

import _thread
import ctypes
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import targets
from support.targets import assert_means

from ppl.diagnostics import PplError
from ppl.progress import Silent
from ppl.results.statistics import summarise
from ppl.sampling import turns
from ppl.sampling.mcmc import sample
from ppl.sampling.settings import METHODS, METRICS, Settings


def run(target, seed=1, progress=None, **options):
    return sample(target, Settings(seed=seed, **options), progress or Silent())


def assert_gaussian(target, result):
    assert not [finding for finding in result.findings if finding.fatal]
    white = (result.positions - target.mean) @ np.linalg.qr(target.root, mode="r").T
    assert_means(white, 0)
    assert_means(white**2, 1)
    assert_means((white**2).mean(axis=2, keepdims=True), 1)


def gradients_per_effective_draw(result):
    return result.gradients / summarise(result.positions).ess_bulk.min()


GAUSSIANS = {
    "one": lambda: targets.independent([3.0], mean=5.0),
    "ill-scaled": lambda: targets.independent(np.logspace(-6, 6, 9)),
    "correlated": lambda: targets.regression(6, 0.99),
    "timestamps": lambda: targets.gaussian([5, 1e-3], [0, 0], [[30, 30 * 1.7e9], [0, 3e4]]),
    "far": lambda: targets.independent([1, 1e-3, 100], mean=1e6),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", GAUSSIANS)
def test_gaussians(method, name):
    target = GAUSSIANS[name]()
    assert_gaussian(target, run(target, method=method, draws=10_000))


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_leaves_the_posterior_alone(metric):
    target = targets.ridge(20)
    assert_gaussian(target, run(target, metric=metric, draws=5000))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 20), st.integers(0, 4), st.integers(0, 10**6))
def test_random_gaussians(dimension, rank, seed):
    random = np.random.default_rng(seed)
    scales = random.lognormal(0, 4, dimension)
    rows = random.normal(0, 30, (rank, dimension)) / scales
    target = targets.gaussian(random.normal(0, 100, dimension) * scales, scales**-2, rows)
    result = run(target, seed)
    assert_gaussian(target, result)
    assert gradients_per_effective_draw(result) < 30


@pytest.mark.parametrize(
    ("make", "metric", "budget"),
    [
        (lambda: targets.independent(np.logspace(-1, 1, 500)), "diagonal", 12),
        (lambda: targets.regression(25, 0.99, np.logspace(-6, 6, 25)), "dense", 10),
        (lambda: targets.ridge(80), "low-rank", 10),
        (lambda: targets.ridge(400), "low-rank", 20),
    ],
)
def test_auto_chooses_the_metric_that_pays(make, metric, budget):
    target = make()
    result = run(target)
    assert_gaussian(target, result)
    assert result.metric.startswith(metric)
    assert gradients_per_effective_draw(result) < budget


def test_a_dear_gradient_buys_more_directions_than_a_cheap_one():
    cheap, dear = targets.regression(100, 0.6), targets.regression(100, 0.6)
    cheap.gradient_cost, dear.gradient_cost = 1.0, 1e6
    assert run(cheap).metric == "diagonal"
    assert run(dear).metric != "diagonal"


@pytest.mark.parametrize("method", METHODS)
def test_a_skewed_posterior_a_billion_sds_from_the_start(method):
    count = 20
    result = run(targets.normal_sample(count, 1e9, 2.0), method=method, draws=10_000)
    mu, log_sigma = result.positions[..., :1], result.positions[..., 1:]
    assert_means(mu, 1e9)
    assert_means(count * 4 * np.exp(-2 * log_sigma), count - 1)  # it is chi-squared


@pytest.mark.parametrize("method", METHODS)
def test_a_wall_is_no_divergence(method):
    result = run(targets.truncated(3, 0, 0.5, np.inf), method=method, draws=20_000)
    assert_means(result.positions, stats.truncnorm(0.5, np.inf).mean())
    assert_means(result.positions**2, stats.truncnorm(0.5, np.inf).moment(2))
    assert result.sampler_statistics["hit_wall"].any()
    assert not result.sampler_statistics["diverging"].any()
    assert not result.findings


def test_metropolis_ignores_the_gradient():
    def density(w, x, g):
        g[0] = np.nan
        return -abs(x[0] - 7) - (1.0 if x[0] > 7 else 0.0)

    result = run(targets.NativeTarget(density, 1), method="metropolis", draws=5000)
    assert_means((result.positions > 7) * 1.0, 1 / (1 + np.e))


@pytest.mark.parametrize(("low", "high"), [(-0.01, 0.01), (1e4, np.inf), (-np.inf, -50)])
def test_a_start_is_found_in_a_narrow_or_distant_support(low, high):
    centre = np.clip(0, low + 10, high - 10) if high - low > 1 else 0
    result = run(targets.truncated(12, centre, low, high))
    assert_means(result.positions, centre)


def test_a_chain_without_a_start_borrows_one():
    target = targets.truncated(1, 0, 1.0, 1.01)
    outcomes = []
    for seed in range(20):
        try:
            outcomes.append(run(target, seed, draws=10).positions)
        except PplError:
            continue
    assert len(outcomes) > 5
    assert np.all((np.array(outcomes) > 1.0) & (np.array(outcomes) < 1.01))


def test_no_start_is_explained_by_the_target():
    with pytest.raises(PplError, match="no density at a point of 2 coordinates"):
        run(targets.truncated(2, 0, 1, -1))


@pytest.mark.parametrize("warmup", [None, 60, 500])
def test_retuning_carries_the_chains_into_new_coordinates(warmup):
    target = targets.Funnel(np.zeros(8), sd=1.0, centring=0.5, tunable=True)
    result = run(target, warmup=warmup)
    assert len(target.retunes) == 2
    for centring, positions, gradients in target.retunes:
        assert 50 < len(positions) < 400
        np.testing.assert_allclose(
            gradients[:, 1:], -positions[:, 1:] * np.exp(-2 * centring * positions[:, :1])
        )
    assert not result.findings
    assert_means(target.unknowns(result.positions)[..., :1] ** 2, 1)
    assert gradients_per_effective_draw(result) < 10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: targets.ridge(40),
        lambda: targets.Funnel(np.zeros(3), sd=1.5),
        lambda: targets.Funnel(np.zeros(3), sd=1.5, centring=0.5, tunable=True),
    ],
)
def test_draws_do_not_depend_on_threads_or_turns(method, make, monkeypatch):
    alone = run(make(), method=method, draws=300)
    monkeypatch.setattr(turns, "_POLL_SECONDS", 1e-4)
    shared = run(make(), method=method, draws=300, threads=2)
    np.testing.assert_array_equal(alone.positions, shared.positions)
    assert alone.findings == shared.findings
    assert not np.array_equal(alone.positions, run(make(), 2, method=method, draws=300).positions)


def test_the_sampler_statistics_describe_the_draws():
    result = run(targets.independent([1, 1, 1]), chains=3, draws=2000, target_accept=0.9)
    found = result.sampler_statistics
    assert {values.shape for values in found.values()} == {(3, 2000)}
    np.testing.assert_allclose(found["lp"], -0.5 * (result.positions**2).sum(axis=2))
    assert_means((found["energy"] + found["lp"])[..., None], 1.5)
    assert np.all(found["n_steps"] >= 2 ** found["tree_depth"] - 1)
    assert np.all(found["n_steps"] < 2 ** (found["tree_depth"] + 1))
    assert found["acceptance_rate"].mean() == pytest.approx(0.9, abs=0.03)


class InterruptWhen:
    def __init__(self, condition):
        self.condition = condition

    def update(self, stage, done, total, detail=""):
        if self.condition(stage, done):
            _thread.interrupt_main()


def test_an_interrupted_run_keeps_draws_of_every_chain(monkeypatch):
    monkeypatch.setattr(turns, "_POLL_SECONDS", 0.002)
    target, calls = targets.ridge(30), iter(range(100))
    progress = InterruptWhen(lambda stage, done: stage == "sampling" and next(calls) == 20)
    result = run(target, progress=progress, draws=500_000)
    kept = result.positions.shape[1]
    assert result.interrupted
    assert 0 < kept < 500_000
    assert result.sampler_statistics["lp"].shape == (4, kept)
    np.testing.assert_array_equal(result.positions, run(target, draws=kept).positions)


@pytest.mark.parametrize("method", METHODS)
def test_an_interrupt_does_not_wait_for_the_trajectory(method):
    evaluations, seen = [], []
    doubles = ctypes.POINTER(ctypes.c_double)

    @ctypes.CFUNCTYPE(ctypes.c_double, doubles, doubles, doubles)
    def slow(workspace, x, gradient):
        evaluations.append(time.sleep(0.1))
        gradient[0] = -x[0]
        return -0.5 * x[0] ** 2

    target = targets.independent([1])
    target.address = ctypes.cast(slow, ctypes.c_void_p).value
    progress = InterruptWhen(lambda stage, done: seen.append(len(evaluations)) or True)
    result = run(target, progress=progress, method=method, threads=2)
    assert result.interrupted
    assert result.positions.shape == (4, 0, 1)
    assert len(evaluations) <= seen[0] + 6


@pytest.mark.parametrize(
    "options",
    [{"method": "gibbs"}, {"metric": "full"}, {"chains": 0}, {"draws": 0}, {"target_accept": 1.0}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(PplError, match=rf"E0650.*`{next(iter(options))}` must be"):
        Settings(seed=1, **options)


def test_a_huge_dense_metric_is_refused():
    with pytest.raises(PplError, match="E0651"):
        run(targets.student(1001, 4), metric="dense")


def test_draws_that_cannot_be_stored_are_refused():
    with pytest.raises(PplError, match="E0652"):
        run(targets.student(100, 4), chains=1000, draws=10**9)


def test_a_run_imports_no_numba_and_settings_no_numpy():
    run(targets.independent([1]), draws=10)
    script = """
import sys
import ppl.sampling.settings
assert "numpy" not in sys.modules
from ppl.sampling.mcmc import load_library
load_library("sampler"), load_library("statistics")
assert not {"numba", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
