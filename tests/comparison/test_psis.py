"""The smoothing of weights that arrive in blocks, against ArviZ's on the whole matrix."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp
from support import by_arviz

from ppl.comparison import psis


def smoothed(logs):
    """The normalised log weights (draw, unit), and each unit's k."""
    weights, k = by_arviz.psis(-logs.T)
    return weights.T, k


def in_blocks(logs, length, threads=1):
    def blocks(units):
        return (logs[k : k + length, units.start : units.stop] for k in range(0, len(logs), length))

    return psis.leave_out(blocks, logs.shape[1], len(logs), threads)


# Three times the root of each is whole, since ArviZ's versions round the tail's length apart.
@pytest.mark.parametrize(("draws", "length"), [(3600, 37), (900, 900), (100, 1)])
def test_light_and_heavy_tails(draws, length, monkeypatch):
    monkeypatch.setattr(psis, "_TAIL_BYTES", 10_000)
    noise = np.random.default_rng(draws).normal(size=(draws, 40))
    logs = np.linspace(-2000, 2000, 40) - np.geomspace(0.001, 3, 40) * noise**2
    found, (weights, k) = in_blocks(logs, length, threads=3), smoothed(logs)
    assert k.min() < 0.3 and k.max() > 2
    assert found.k == pytest.approx(k, abs=1e-6)
    assert found.elpd == pytest.approx(logsumexp(weights + logs, axis=0), abs=1e-6)
    assert found.fitted == pytest.approx(logsumexp(logs, axis=0) - np.log(draws), abs=1e-9)


def test_weights_with_few_values_are_bounded_and_stay_as_they_are():
    logs = np.log(np.random.default_rng(0).choice([0.1, 0.5], size=(1000, 2)))
    logs[:, 1] = -3
    found = in_blocks(logs, 64)
    assert (found.k == -np.inf).all()
    assert found.elpd == pytest.approx(-np.log(np.exp(-logs).mean(axis=0)))


def test_a_draw_that_rules_a_unit_out_is_not_passed_over():
    logs = np.random.default_rng(0).normal(size=(1000, 2))
    logs[700, 0], logs[700, 1] = -np.inf, np.nan
    assert not np.isfinite(in_blocks(logs, 64).elpd).any()


def test_memory_is_a_small_part_of_the_matrix():
    block, units, draws = np.random.default_rng(0).normal(size=(40, 2000)), 2000, 4000
    in_blocks(block, 40)
    tracemalloc.start()
    psis.leave_out(lambda some: (block + k for k in range(100)), units, draws, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * units * draws
