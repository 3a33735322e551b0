"""When a run stops, and what it says."""

import math
import re

import numpy as np
import pytest
from scipy.stats import gamma, norm
from support import targets

from ppl.progress import Silent
from ppl.results.posterior import Finding
from ppl.results.statistics import ebfmi, summarise
from ppl.sampling import convergence
from ppl.sampling.landmarks import abandoned_mode
from ppl.sampling.mcmc import sample
from ppl.sampling.settings import METHODS, Settings

SCHOOLS = np.array([28, 8, -3, 7, -1, 1, 18, 12]) / 5 - 1.5


def run(target, seed=1, **options):
    return sample(target, Settings(seed=seed, **options), Silent())


def messages(result, fatal=True):
    return " ".join(finding.message for finding in result.findings if finding.fatal == fatal)


@pytest.mark.parametrize(
    "make",
    [
        lambda: targets.regression(3, 0.9),
        lambda: targets.student(10, 4),
        lambda: targets.Funnel(SCHOOLS, sd=1.0, information=0.16, centring=0.0),
        lambda: targets.normal_sample(1000, 1e4, 1.0),
    ],
)
def test_sound_models_do_not_cry_wolf(make):
    assert sum(bool(messages(run(make(), seed))) for seed in range(100)) <= 1


def test_many_variables_do_not_trip_the_rhat_veto():
    from scipy.signal import lfilter

    noise = np.random.default_rng(1).normal(size=(4, 1050, 3000))
    draws = lfilter([1], [1, -0.65], noise, axis=1)[:, 50:]
    found = convergence.assess(targets.student(3000, 4), draws, threads=1)
    assert found.statistics.rhat.max() > 1.01
    assert found.converged


def test_rhat_vetoes_a_chain_of_another_width():
    draws = np.random.default_rng(1).normal(size=(4, 4000, 1))
    draws[0] *= 0.6
    found = convergence.assess(targets.student(1, 4), draws, threads=1)
    assert found.least_ess > found.required_ess
    assert not found.converged


def test_an_easy_run_stops_at_once_and_a_slow_one_goes_on():
    assert run(targets.ridge(80)).positions.shape == (4, 1000, 80)
    slow = run(targets.ridge(80), metric="diagonal")
    found = summarise(slow.positions)
    assert slow.positions.shape[1] in (2000, 4000, 8000)
    assert min(found.ess_bulk.min(), found.ess_tail.min()) >= 400
    assert not slow.findings


def test_a_run_that_fills_its_memory_goes_on_and_keeps_every_other_draw():
    result = run(targets.ridge(80), metric="diagonal", memory=2 * 4 * 1100 * 80 * 8 / 1e9)
    assert result.positions.shape[1] <= 1100
    assert result.thinning > 1
    assert not result.findings


@pytest.mark.parametrize("draws", [1, 3, 50])
def test_too_few_draws_are_kept_and_flagged(draws):
    names = [f"{array}[{i}]" for array in "ab" for i in range(10)]
    result = run(targets.independent(np.ones(20), names=names), draws=draws)
    assert result.positions.shape == (4, draws, 20)
    assert "and 16 more are unreliable" in messages(result)
    assert messages(result).count("`a[") == messages(result).count("`b[") == 2


def test_constants_are_no_cause_for_a_warning():
    def with_constants(x):
        one = np.sin(x) ** 2 + np.cos(x) ** 2
        return np.concatenate([x, one, np.zeros_like(x)], axis=-1)

    result = run(targets.independent([1], names=["x", "one", "zero"], unknowns=with_constants))
    assert (result.findings, result.positions.shape[1]) == ((), 1000)


def test_a_stuck_chain_is_no_constant():
    result = run(targets.truncated(2, 0, -1e-200, 1e-200))
    assert "4 of 4 chains got stuck" in messages(result)


@pytest.mark.parametrize("method", METHODS)
def test_an_improper_posterior_is_given_up(method):
    rows = [[5, 5, 0]]
    result = run(targets.gaussian([0] * 3, [0, 0, 1], rows, names=["a", "b", "c"]), method=method)
    assert "improper" in messages(result)
    assert "`a`" in messages(result)
    assert result.positions.shape[1] <= 2000
    assert result.gradients < 30e6


def test_a_posterior_that_runs_off_is_fatal():
    def separation(w, x, g):
        g[0] = 1 / (1 + math.exp(x[0]))
        return -math.log1p(math.exp(-x[0]))

    for seed in range(5):
        assert "`x[0]`" in messages(run(targets.NativeTarget(separation, 1), seed))


def test_chains_in_different_modes():
    for seed in range(20):
        assert "different modes of `mu` (" in messages(run(targets.bimodal(3, 0.3), seed))


def test_modes_that_chains_cross_are_weighed_rightly():
    result = run(targets.bimodal(2, 1))
    found = summarise((result.positions[..., :1] > 0) * 1.0)
    assert not result.findings
    assert abs(found.mean[0] - 0.5) < 4 * found.mcse_mean[0]


def test_an_abandoned_mode_is_told_from_a_tail():
    draws = np.random.default_rng(1).normal(size=(4, 1000, 2)) * [0.3, 1] + [3, 0]
    landmarks = np.array([[3.2, 1.0], [-3.1, 0.5]])
    assert abandoned_mode(targets.bimodal(3, 0.3), landmarks, draws).tolist() == [-3.1, 0.5]
    assert abandoned_mode(targets.student(2, 2), landmarks * 10, draws) is None


class Herded(targets.NativeTarget):
    """Its first retuning moves every chain, but not its past, to the right-hand mode."""

    tunable = True

    def retune(self, positions, gradients, current):
        moved = current.copy()
        lost = [i for i, row in enumerate(current) if (positions == row).all(axis=1).any()]
        moved[lost, 0] = np.abs(moved[lost, 0])
        return moved


def with_labels(target, invariant):
    target.asked = 0

    def ignore_labels(positions):
        target.asked += 1
        target.unknowns, target.unknown_names = invariant, ["size", "other"]
        return Finding("Labels switch.")

    target.ignore_labels = ignore_labels
    return target


@pytest.mark.parametrize("kind", [targets.NativeTarget, Herded])
def test_relabelled_modes_are_one_mode(kind):
    for seed in range(10):
        target = with_labels(targets.bimodal(3, 0.3), np.abs)
        target.__class__ = kind
        result = run(target, seed)
        assert result.findings == (Finding("Labels switch."),) * target.asked
        assert result.positions.shape[1] == 1000
        assert target.asked == 1 or kind is Herded


@pytest.mark.parametrize("kind", [targets.NativeTarget, Herded])
def test_modes_that_labels_do_not_explain_are_still_fatal(kind):
    target = with_labels(targets.bimodal(3, 0.3), np.negative)
    target.__class__ = kind
    assert "of `size`" in messages(run(target))
    assert target.asked == 1


def test_chains_that_agree_keep_their_labels():
    target = with_labels(targets.independent([1, 1]), np.abs)
    assert (run(target).findings, target.asked) == ((), 0)


@pytest.mark.filterwarnings("error")
def test_huge_energies_do_not_overflow():
    energy = np.random.default_rng(1).normal(size=(2, 100))
    assert ebfmi(energy * 1e307) == pytest.approx(ebfmi(energy))
    assert np.isnan(ebfmi(energy * np.inf)).all()


def test_a_mode_abandoned_in_warm_up_is_reported():
    target = targets.bimodal(3, 0.3)
    target.__class__ = Herded
    assert "another mode of `mu` and abandoned it" in messages(run(target))


@pytest.mark.parametrize("dimension", [1, 9])
def test_a_funnel_is_fatal(dimension):
    for seed in range(3):
        result = run(targets.Funnel(np.zeros(dimension), sd=3.0), seed, draws=3000)
        assert "`log_tau`" in messages(result)
        assert "started again" in messages(result, fatal=False)


def test_finer_steps_reach_the_neck_of_a_mild_funnel():
    result = run(targets.Funnel(np.zeros(1), sd=0.8), draws=30_000, target_accept=0.7)
    assert "started again" not in messages(result, fatal=False)
    z = result.positions[..., :1] / 0.8
    moments = np.concatenate([z, z**2, z < -2, z < -3], axis=-1)
    targets.assert_means(moments, [0, 1, norm.cdf(-2), norm.cdf(-3)])


@pytest.mark.parametrize(("dimension", "shape", "steps"), [(2, 20.0, 1), (30, 25.0, 3)])
def test_rotations_keep_a_skewed_posterior_exact(dimension, shape, steps):
    def log_gammas(w, x, g):
        total = 0.0
        for i in range(dimension):
            g[i] = shape - math.exp(x[i])
            total += shape * x[i] - math.exp(x[i])
        return total

    result = run(targets.NativeTarget(log_gammas, dimension), draws=20_000)
    rotated = result.sampler_statistics["tree_depth"] == 0
    assert np.median(result.sampler_statistics["n_steps"][rotated]) == steps
    assert rotated.mean() > 0.4
    x, low = np.exp(result.positions[..., :2]), gamma(shape).ppf(0.01)
    moments = np.concatenate([x, (x - shape) ** 2, x < low], axis=-1)
    targets.assert_means(moments, np.repeat([shape, shape, 0.01], 2))


@pytest.mark.parametrize("correlation", [0.9, 1 - 1e-6, 1 - 1e-10])
def test_rotations_keep_the_variances_of_a_narrow_ridge(correlation):
    target = targets.regression(6, correlation)
    result = run(target, draws=20_000)
    z = np.linalg.solve(
        np.linalg.cholesky(targets.covariance(target)), (result.positions - target.mean)[..., None]
    )[..., 0]
    targets.assert_means(z**2, np.ones(6))


def test_a_chain_in_a_minor_mode_starts_again():
    def lopsided(w, x, g):
        side = 1.5 if x[0] > 0 else -1.5
        g[0] = -400 * (x[0] - side)
        return -200 * (x[0] - side) ** 2 + 20 * side

    for seed in range(5):
        result = run(targets.NativeTarget(lopsided, 1), seed)
        assert not messages(result)
        assert "minor modes" in messages(result, fatal=False)
        targets.assert_means(result.positions, [1.5])


def test_divergences_are_placed():
    """Whether a chain meets the neck at all is chance, which rounding decides anew on each CPU."""
    funnel = targets.Funnel(np.zeros(1), sd=3.0)
    told = [messages(run(funnel, seed, draws=4000)) for seed in range(1, 9)]
    places = [
        place for text in told for place in re.findall(r"diverged, often at (.*?`)[ .,]", text)
    ]
    assert len(places) >= 3 and set(places) == {"low values of `log_tau`"}


def test_broken_arithmetic_is_a_divergence():
    result = run(targets.truncated(1, 0, -1, np.inf, outside=np.nan))
    assert "diverged" in messages(result)


def test_a_retry_can_cure_divergences():
    result = run(targets.Funnel(np.zeros(1), sd=1.5))
    assert "started again" in messages(result, fatal=False)
    assert not messages(result)
    assert result.sampler_statistics["acceptance_rate"].mean() > 0.9


def test_saturated_depth_is_reported():
    result = run(targets.regression(2, 1 - 1e-8), metric="diagonal", draws=100, warmup=200)
    assert "cut off at 1,023 steps" in messages(result, fatal=False)


def test_the_quantiles_of_heavy_tails_are_right():
    result = run(targets.student(1, 1), draws=8000)
    inside = summarise((np.abs(result.positions) < 1) * 1.0)
    assert abs(inside.mean[0] - 0.5) < 4 * inside.mcse_mean[0]
