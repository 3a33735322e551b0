import numpy as np
import pytest
from scipy import signal
from support import targets

import ppl
from ppl import progress
from ppl.diagnostics import PplError
from ppl.progress import Silent
from ppl.sampling import convergence
from ppl.sampling.landmarks import abandoned_mode
from ppl.sampling.mcmc import sample
from ppl.sampling.settings import Settings


class Arrays(targets.NativeTarget):
    def __init__(self, *sizes):
        self.dimension, self.sizes = sum(sizes), sizes
        self.unknowns = lambda positions: positions

    @property
    def array_sizes(self):
        return self.sizes


def sticky(memory, draws, elements):
    noise = np.random.default_rng(0).normal(size=(4, draws + 100, elements))
    return signal.lfilter([1], [1, -memory], noise, axis=1)[:, 100:]


def test_the_least_of_many_effective_sizes_raises_no_false_alarm():
    found = convergence.assess(Arrays(5000), sticky(0.2, 250, 5000), 1)
    assert found.least_ess < found.required_ess
    assert found.converged


def test_a_slow_scalar_element_or_array_still_does():
    draws = sticky(0.2, 250, 2001)
    draws[..., :1] = sticky(0.55, 250, 1)
    assert convergence.assess(Arrays(1, 2000), draws, 1).troubled.nonzero()[0].tolist() == [0]
    draws[..., :1] = sticky(0.9, 250, 1)
    assert convergence.assess(Arrays(2001), draws, 1).troubled.nonzero()[0].tolist() == [0]
    assert not convergence.assess(Arrays(2000), sticky(0.2, 130, 2000), 1).converged


def test_a_dear_model_stops_as_soon_as_it_passes():
    target = targets.student(20, 10)
    target.gradient_cost = 1e7
    run = sample(target, Settings(seed=1), Silent())
    assert 150 <= run.positions.shape[1] <= 400
    assert not run.findings
    assert min(run.statistics.ess_bulk.min(), run.statistics.ess_tail.min()) >= 400


def test_the_mirror_image_of_a_folded_coordinate_is_no_other_mode():
    source = "data k: int\ndata n: int\np ~ Beta(0.5, 200)\nk ~ Binomial(n, 1 - (1 - p)^2)"
    fit = ppl.compile(source).fit({"k": 100, "n": 5000}, seed=1, chains=1, method="nuts")
    density, rows = fit.sample.density, fit.sample.rows
    np.testing.assert_allclose(density.unknowns(-rows), density.unknowns(rows))
    assert abandoned_mode(density, -rows[0, :5], rows) is None


def test_endless_draws_are_refused_at_once():
    with pytest.raises(PplError, match="E0652"):
        ppl.compile("x ~ Normal(0, 1)").fit(draws=10**9)


def test_the_time_left_follows_the_recent_pace(monkeypatch):
    clock, pace = iter([0, 1, 100, 200, 300, 301]), progress.Pace()
    monkeypatch.setattr(progress.time, "perf_counter", lambda: next(clock))
    left = [pace.left(done, 10_000) for done in (0, 900, 1000, 1100, 1200, 5)]
    assert left == ["", "", "2 h 28 min", "2 h 28 min", "2 h 27 min", ""]
