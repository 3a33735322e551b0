"""Importance sampling and sequential Monte Carlo against exact answers."""

import math

import numpy as np
from scipy import stats

import ppl

LEVEL = """
data steps { y: real }
for t in steps {
  x[t] ~ Normal(if first(t) { 0 } else { x[prev(t)] }, 1)
  t.y ~ Normal(x[t], 1)
}"""
WALK = """
fn walk(at) { stop ~ Bernoulli(0.4); if stop { return at }; next ~ Normal(at, 1); walk(next) }
start ~ Normal(0, 1)
let end = walk(start)
observe 2 ~ Normal(end, 1)"""


def run(source, data=None, **options):
    return ppl.compile(source).fit(data, **{"seed": 1, "draws": 250} | options)


def assert_near(fit, name, truth):
    found = fit.to_dict()["variables"][name]
    assert abs(found["mean"] - truth) < 5 * found["mcse_mean"]


def assert_evidence(fit, truth):
    assert abs(fit.posterior.log_evidence - truth) < 5 * fit.facts["log_evidence_se"] < 0.3


def test_importance_on_a_walk_of_unknown_length():
    fit, n = run(WALK), np.arange(100)
    joint = stats.geom.pmf(n + 1, 0.4) * stats.norm.pdf(2, 0, np.sqrt(n + 2))
    assert fit.ok and fit.posterior.plan[0].method == "importance"
    assert_near(fit, "start", joint @ (2 / (n + 2)) / joint.sum())
    assert_evidence(fit, math.log(joint.sum()))


def test_smc_on_a_state_space_model():
    y = np.random.default_rng(0).normal(size=12).cumsum()
    fit, t = run(LEVEL, {"y": y}, method="smc"), np.arange(1, 13)
    prior = np.minimum.outer(t, t)
    means = prior @ np.linalg.solve(prior + np.eye(12), y)
    for k in (0, 6, 11):
        assert_near(fit, f"x[{k}]", means[k])
    assert_evidence(fit, stats.multivariate_normal.logpdf(y, cov=prior + np.eye(12)))
    assert fit.ok


def test_smc_is_chosen_where_particles_end_at_different_times():
    source = """
    fn count(rate) { more ~ Bernoulli(0.8); if not more { return 0 }
      x ~ Gamma(2, rate); factor -x; 1 + count(rate) }
    let n = count(4)"""
    fit, ratio = run(source), 0.8 * (4 / 5) ** 2
    assert fit.posterior.plan[0].method == "smc"
    assert_near(fit, "n", ratio / (1 - ratio))
    assert_evidence(fit, math.log(0.2 / (1 - ratio)))


def test_a_random_number_of_continuous_draws():
    fit = run("n ~ Poisson(3)\nx[0..n] ~ Normal(1, 1)\nobserve 6 ~ Normal(sum(x), 1)", top=2)
    n = np.arange(60)
    joint = stats.poisson.pmf(n, 3) * stats.norm.pdf(6, n, np.sqrt(n + 1))
    assert_near(fit, "n", n @ joint / joint.sum())
    assert fit.top[0].values == {"n": joint.argmax()}


def test_whole_arrays_are_drawn_within_recursion():
    source = """
    dim K = 3
    fn f() { p ~ Dirichlet(fill(1, K)); k ~ Categorical(p); if k == 0 { p } else { f() } }
    let p = f()"""
    assert_near(run(source), "p[0]", 0.5)


def test_sampling_takes_over_from_a_search_that_cannot_finish(monkeypatch):
    monkeypatch.setattr("ppl.programs.running.TRIAL_STEPS", 500_000)
    source = "fn size() { split ~ Bernoulli(0.4); if split { size() + size() } else { 1 } }"
    fit = run(source + "\nlet n = min(size(), 2)")
    assert fit.posterior.plan[0].method == "importance"
    assert_near(fit, "n", 1.4)


def test_threads_do_not_change_the_draws():
    one, three = (run(WALK, threads=threads)["end"] for threads in (1, 3))
    assert np.array_equal(one, three)
    assert not np.array_equal(one, run(WALK, seed=2)["end"])


def test_too_little_worth_is_not_trusted(monkeypatch):
    monkeypatch.setattr("ppl.programs.weighting.MOST_PARTICLES", 40_000)
    fit = run(WALK.replace("Normal(end, 1)", "Normal(end, 0.001)"))
    assert not fit.ok and fit.facts["ess"] < 400


def test_a_run_that_cannot_be_worth_enough_stops_early():
    source = """fn walk(n) { if n == 0 { return 0.0 }; x ~ Normal(0, 1); return x + walk(n - 1) }
    let end = walk(100)
    observe 0.0 ~ Normal(end, 0.00001)"""
    fit = run(source, method="importance")
    assert not fit.ok
    assert fit.facts["particles"] <= 80_000
