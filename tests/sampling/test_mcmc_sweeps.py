"""Sweeps of a state, alone and beside transitions of the coordinates."""

import _thread
import ctypes
import itertools
import math
import time

import numpy as np
import pytest
from support.targets import SweptTarget, assert_means, normal, state_of, uniform

from ppl.diagnostics import PplError
from ppl.progress import Silent
from ppl.sampling import chains, convergence, turns
from ppl.sampling.mcmc import sample
from ppl.sampling.settings import METHODS, Settings


def run(target, seed=1, progress=None, **options):
    return sample(target, Settings(seed=seed, **options), progress or Silent())


def messages(result, fatal=True):
    return " ".join(finding.message for finding in result.findings if finding.fatal == fatal)


def warmed_up(target, **settings):
    running = chains.Chains(target, Settings(seed=1, chains=1, **settings), Silent())
    running.warm_up()
    running.draw(1, None)
    running.close()
    return running.members[0]


def _ring_density(w, x, g):
    z, size, value = state_of(w), int(w[2]), 0.0
    for i in range(size):
        value += w[3] * z[i] + w[4] * (z[i] == z[(i + 1) % size])
    return value


def _ring_sweep(w, given, out):
    z, size = state_of(w), int(w[2])
    for i in range(size):
        out[i] = z[i]
    for i in range(size):
        odds = w[3] + w[4] * (2 * (out[(i + size - 1) % size] + out[(i + 1) % size]) - 2)
        if uniform(w, given, size + i) < w[5]:
            out[i] = uniform(w, given, i) * (1 + math.exp(-odds)) < 1
    return 0.0


def ring(size, field, coupling=0.0, visited=1.0, **options):
    """Booleans in a ring, which like to equal their neighbours. A sweep visits a share of them."""
    return SweptTarget(_ring_density, _ring_sweep, 0, size, field, coupling, visited, **options)


def _tied_density(w, x, g):
    z, value = state_of(w), 0.0
    for i in range(int(w[0])):
        g[i] = (z[i] - x[i]) / w[3 + i] ** 2
        value -= 0.5 * (z[i] * z[i] + g[i] * (z[i] - x[i]))
    return value


def _tied_sweep(w, given, out):
    for i in range(int(w[0])):
        variance = w[3 + i] ** 2
        out[i] = (given[i] + normal(w, given, i) * w[3 + i] * math.sqrt(1 + variance)) / (
            1 + variance
        )
    return 0.0


def tied(sds):
    """z ~ Normal(0, 1) in the state, and x ~ Normal(z, sds)."""
    return SweptTarget(_tied_density, _tied_sweep, len(sds), len(sds), sds)


def _mixture_density(w, x, g):
    z = state_of(w)[0]
    g[0] = (w[3] * z - x[0]) / w[4] ** (2 * z)
    return 0.5 * g[0] * (x[0] - w[3] * z) + z * math.log(3 / 7 / w[4])


def _mixture_sweep(w, given, out):
    odds = math.log(3 / 7 / w[4]) + 0.5 * (given[0] ** 2 - ((given[0] - w[3]) / w[4]) ** 2)
    out[0] = uniform(w, given, 0) * (1 + math.exp(-odds)) < 1
    return 0.0


def mixture(mean, sd):
    """z ~ Bernoulli(0.3), and x is Normal(mean, sd) if z, else Normal(0, 1)."""
    return SweptTarget(_mixture_density, _mixture_sweep, 1, 1, mean, sd)


def test_sweeps_alone_match_enumeration():
    result = run(ring(6, -0.4, 1.2), draws=20_000)
    states = np.array(list(itertools.product([0, 1], repeat=6)))

    def lp(z):
        return -0.4 * z.sum(axis=-1) + 1.2 * (z == np.roll(z, 1, axis=-1)).sum(axis=-1)

    weights = np.exp(lp(states)) / np.exp(lp(states)).sum()
    assert not result.findings
    assert list(result.sampler_statistics) == ["lp"]
    np.testing.assert_allclose(result.sampler_statistics["lp"], lp(result.positions), atol=1e-12)
    assert_means(result.positions, weights @ states)
    assert_means(result.sampler_statistics["lp"][..., None], weights @ lp(states))


@pytest.mark.parametrize("method", METHODS)
def test_sweeps_beside_each_method(method):
    result = run(mixture(2.0, 0.5), method=method, draws=20_000)
    x, z = result.positions[..., :1], result.positions[..., 1:]
    assert not messages(result)
    assert_means(np.concatenate([z, x, x**2, x * z], axis=-1), [0.3, 0.6, 0.7 + 0.3 * 4.25, 0.6])
    lp = -0.5 * ((x - 2 * z) / 0.5**z) ** 2 + z * math.log(6 / 7)
    np.testing.assert_allclose(result.sampler_statistics["lp"], lp[..., 0], atol=1e-12)


class Retuned(SweptTarget):
    tunable = True

    def retune(self, positions, gradients, current):
        assert positions.shape[1] == current.shape[1] == self.dimension
        return current


@pytest.mark.parametrize("kind", [SweptTarget, Retuned])
def test_the_metric_fits_the_distribution_given_the_state(kind):
    sds = np.logspace(-1, 1, 12)
    target = tied(sds)
    target.__class__ = kind
    member = warmed_up(target)
    assert member.rows("scales")[0] == pytest.approx(sds, rel=1e-6)
    assert member.state.rank == 0
    result = run(target)
    assert not messages(result)
    assert result.sampler_statistics["n_steps"].mean() < 8
    assert_means(result.positions**2, np.concatenate([1 + sds**2, np.ones(12)]))


def test_warm_up_waits_for_a_slow_state():
    quick, slow, endless = (warmed_up(ring(2000, 3.0, visited=v)) for v in (1, 0.005, 1e-4))
    assert 200 <= quick.state.iterations < 500
    assert 800 < slow.state.iterations <= endless.state.iterations == 3000
    assert slow.row.mean() == pytest.approx(1 / (1 + math.exp(-3)), abs=0.02)


@pytest.mark.parametrize("dimension", [0, 1])
@pytest.mark.parametrize("warmup", [0, 1, 77])
def test_a_sweep_is_told_of_warm_up_and_gets_a_fresh_key(dimension, warmup):
    result = run(
        SweptTarget(_normal, _count, dimension, 4, start=_zeros, recorded=3),
        warmup=warmup,
        draws=500,
    )
    warm, later, keys = np.moveaxis(result.positions[..., dimension:], -1, 0)
    if "started again" not in messages(result, fatal=False):
        assert np.all(warm == warmup)
        assert np.all(later == np.arange(1, 501))
    assert len(np.unique(keys)) == keys.size
    assert np.all((keys % 1 == 0) & (keys >= 0) & (keys < 2**52))
    assert_means(keys[..., None] / 2**52, 0.5)


def _normal(w, x, g):
    g[0] = -x[0] * w[0]
    return 0.5 * g[0] * x[0]


def _zeros(w, given, out):
    for i in range(int(w[2])):
        out[i] = 0.0
    return 0.0


def _count(w, given, out):
    z, warming = state_of(w), given[int(w[0]) + 1]
    out[0], out[1], out[2], out[3] = z[0] + warming, z[1] + 1 - warming, given[int(w[0])], 0.0
    return 0.0


def _needs_a_count(w, x, g):
    g[0] = -x[0] * w[0]
    return 0.5 * g[0] * x[0] if state_of(w)[0] >= w[3] else -math.inf


@pytest.mark.parametrize("dimension", [0, 1])
def test_a_few_sweeps_look_for_an_allowed_start(dimension):
    def needing(count):
        return SweptTarget(_needs_a_count, _count, dimension, 4, count, start=_zeros, recorded=2)

    assert np.isfinite(run(needing(3), draws=10).sampler_statistics["lp"]).all()
    with pytest.raises(PplError, match=f"a row of {dimension + 2} columns"):
        run(needing(100))


def test_a_state_without_a_density_is_refused_and_reported():
    def density(w, x, g):
        g[0] = -x[0]
        return math.nan if state_of(w)[0] else -0.5 * x[0] ** 2

    result = run(SweptTarget(density, _mixture_sweep, 1, 1, 0.0, 1.0))
    assert not result.positions[..., 1].any()
    assert "diverged" in messages(result)


@pytest.mark.parametrize("make", [lambda: ring(300, 0.1, 1.0), lambda: tied([0.5, 1, 2])])
def test_draws_do_not_depend_on_threads_or_turns(make, monkeypatch):
    alone = run(make(), memory=8e-5)
    monkeypatch.setattr(turns, "_POLL_SECONDS", 1e-4)
    assert alone.thinning > 1
    np.testing.assert_array_equal(alone.positions, run(make(), threads=2, memory=8e-5).positions)


def test_a_large_state_is_thinned_and_the_precision_is_stated():
    result = run(ring(1000, -1.0), memory=0.0064)
    assert (result.positions.shape, result.thinning) == ((4, 100, 1000), 10)
    assert not messages(result)
    assert "kept 100 draws, one in 10" in messages(result, fatal=False)
    assert_means(result.positions.mean(axis=2, keepdims=True), 1 / (1 + math.e))
    assert run(ring(1000, -1.0), draws=150).positions.shape == (4, 150, 1000)


def test_going_on_thins_further_and_keeps_an_even_spacing():
    result = run(ring(100, 0.0, visited=0.02), memory=0.00064)
    assert result.positions.shape == (4, 100, 100)
    assert result.thinning in (20, 40, 80, 160)
    assert not messages(result)
    every = run(ring(100, 0.0, visited=0.02), draws=100 * result.thinning).positions
    np.testing.assert_array_equal(
        result.positions, every[:, result.thinning - 1 :: result.thinning]
    )


@pytest.mark.parametrize(("field", "visited"), [(-50, 1), (-8, 1), (-6, 0.1), (6, 0.1)])
def test_constant_and_rare_booleans_are_no_cause_for_a_warning(field, visited):
    for seed in range(5):
        result = run(ring(100, field, visited=visited), seed)
        assert not result.findings
        assert result.positions.shape[1] <= (1000 if visited == 1 else 4000)


def test_booleans_frozen_at_different_values_are_modes():
    assert "different modes of `z[" in messages(run(ring(20, 0.0, visited=0.0)))


def test_one_frozen_chain_among_many_is_noticed():
    draws = np.zeros((40, 1000, 1))
    draws[7] = 1
    assert not convergence.assess(ring(1, 0.0), draws, 1).converged


def test_the_log_density_is_monitored():
    result = run(ring(200, 1.0, visited=0.02, recorded=0), draws=1000)
    assert "the log density" in messages(result)


def test_chains_at_different_levels_are_given_up_at_once():
    def sweep(w, given, out):
        for i in range(int(w[2])):
            out[i] = uniform(w, given, i) < 0.5 if i < 4 else state_of(w)[i]
        return 0.0

    result = run(SweptTarget(_ring_density, sweep, 0, 500, 2.0, 0.0, recorded=4))
    best = result.sampler_statistics["lp"].mean(axis=1).argmax() + 1
    assert result.positions.shape[1] == 1000
    assert "settled in different local modes" in messages(result)
    assert f"Chain {best} has the highest" in result.findings[0].advice


def test_an_interrupt_waits_for_one_sweep_at_most():
    sweeps, seen = [], []

    @ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)
    def slow(workspace, given, out):
        sweeps.append(time.sleep(0.1))
        return 0.0

    class Interrupt:
        def update(self, *progress):
            seen.append(len(sweeps))
            _thread.interrupt_main()

    target = ring(3, 0.0)
    target.sweeps = target.sweeps._replace(sweep_address=ctypes.cast(slow, ctypes.c_void_p).value)
    result = run(target, progress=Interrupt(), threads=2)
    assert result.interrupted
    assert result.positions.shape == (4, 0, 3)
    assert len(sweeps) <= seen[0] + 4
