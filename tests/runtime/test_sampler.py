import math

import numpy as np
import pytest
from scipy import stats
from support import targets

from ppl.native.library import load_library
from ppl.progress import Silent
from ppl.sampling.chain_memory import ChainMemory
from ppl.sampling.chains import Chains
from ppl.sampling.settings import Settings


def normals(count, seed, index=0):
    member = ChainMemory(targets.independent([1]), Settings(seed=seed), index)
    out = np.empty(count)
    load_library("sampler").function("normals")(member.address, out, count)
    return out


def test_the_generator_is_normal_into_the_tails():
    x = normals(4_000_000, seed=1)
    inner = np.linspace(-4.4, 4.4, 177)
    edges = np.concatenate([[-np.inf], inner, [np.inf]])
    expected = np.diff(stats.norm.cdf(edges)) * len(x)
    assert stats.chisquare(np.histogram(x, edges)[0], expected).pvalue > 0.001
    assert abs(np.mean(x[1:] * x[:-1])) < 4 / np.sqrt(len(x))


def test_each_seed_and_chain_has_a_stream_of_its_own():
    streams = [normals(10_000, seed, index) for seed in (0, 1, 2**70) for index in (0, 1)]
    assert np.abs(np.corrcoef(streams) - np.eye(6)).max() < 0.04


def warmed_up(target, **settings):
    chains = Chains(target, Settings(seed=1, chains=1, **settings), Silent())
    chains.draw(1, None)
    chains.close()
    return chains.members[0]


def whitened_scales(target, member):
    """The posterior's principal standard deviations in the coordinates of the metric."""
    rank = member.state.rank
    directions, stretches = member.rows("directions")[:rank], member.values("stretches")[:rank]
    bracket = np.eye(target.dimension) + directions.T * stretches @ directions
    return 1 / np.linalg.svd(target.root * member.rows("scales") @ bracket, compute_uv=False)


@pytest.mark.parametrize("dimension", [2, 7, 8, 9, 25, 60])
def test_a_dense_metric_recovers_a_gaussian_exactly(dimension):
    target = targets.regression(dimension, 0.95, np.logspace(-6, 6, dimension))
    assert whitened_scales(target, warmed_up(target, metric="dense")) == pytest.approx(1, abs=0.01)


def test_a_diagonal_metric_recovers_independent_scales_exactly():
    sds = np.logspace(-8, 8, 17)
    member = warmed_up(targets.independent(sds), metric="diagonal")
    assert member.rows("scales")[0] == pytest.approx(sds, rel=1e-6, abs=0)


@pytest.mark.parametrize("metric", ["auto", "low-rank"])
@pytest.mark.parametrize("dimension", [80, 400])
def test_a_few_directions_remove_a_ridge(metric, dimension):
    target = targets.ridge(dimension)
    member = warmed_up(target, metric=metric)
    # Only `auto` weighs what a direction costs.
    assert 1 <= member.state.rank <= (4 if metric == "auto" else 16)
    assert whitened_scales(target, member).max() < 2
    assert whitened_scales(target, warmed_up(target, metric="diagonal")).max() > 3


def starts(target, count):
    """Where chains are before their first transition."""
    chains = Chains(target, Settings(seed=1, chains=count, warmup=0), Silent())
    chains.draw(0, None)
    chains.close()
    return np.array([member.position for member in chains.members])


def test_no_chain_starts_on_a_cliff():
    def density(w, x, g):
        rate = math.exp(math.exp(x[0]) * x[1])
        g[1] = -rate * math.exp(x[0]) - x[1]
        g[0] = -rate * math.exp(x[0]) * x[1] - x[0]
        return -rate - 0.5 * (x[0] ** 2 + x[1] ** 2)

    log_scale, deviation = starts(targets.NativeTarget(density, 2), 200).T
    assert np.exp(np.exp(log_scale) * deviation).max() < 1100


@pytest.mark.parametrize("mean", [0, 0.3, -1, 50])
def test_starts_stay_dispersed_however_narrow_a_normal_is(mean):
    narrow, wide = (targets.independent([sd], mean) for sd in (1e-6, 1e6))
    np.testing.assert_array_equal(starts(narrow, 200), starts(wide, 200))


def test_warm_up_is_short_when_it_can_be_and_longer_when_it_must_be():
    easy = warmed_up(targets.independent(np.ones(5))).state.iterations
    hard = warmed_up(targets.regression(25, 0.99), metric="diagonal").state.iterations
    assert easy < 150 < 500 < hard


@pytest.mark.parametrize("method", ["nuts", "hmc", "mala", "metropolis"])
@pytest.mark.parametrize("warmup", [0, 1, 11, 30, 777])
def test_a_given_warm_up_has_exactly_that_length(method, warmup):
    member = warmed_up(targets.regression(3, 0.5), method=method, warmup=warmup)
    assert (member.state.iterations, member.state.drawn) == (warmup, 1)
