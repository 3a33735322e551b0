"""A seed gives the same draws on any number of threads."""

import numpy as np
import pytest
from scipy.special import expit, log_expit
from scipy.stats import norm

import ppl
from ppl.native.crew import spare_threads

DATA = "dim G = 6\ndim S = 2\ndata rows { g: G, y: real, hit: bool }\n"
# Each model, under a method that its plan must use.
MODELS = {
    "nuts": """
        m ~ Normal(0, 1)
        s ~ HalfNormal(1)
        a[G] ~ Normal(0, s)
        for r in rows { r.hit ~ Bernoulli(sigmoid(m + a[r.g])) }
        again ~ Normal(m, s)
    """,
    "kalman": """
        s ~ HalfNormal(1)
        for r in rows {
          level[r] ~ Normal(if first(r) { 0 } else { level[prev(r)] }, s)
          r.y ~ Normal(level[r], 1)
        }
    """,
    "enumerate": """
        move[S] ~ Dirichlet(fill(2, S))
        for r in rows {
          z[r] ~ Categorical(if first(r) { fill(1, S) } else { move[z[prev(r)]] })
          r.y ~ Normal(z[r], 1)
        }
    """,
    "slice": """
        n ~ Poisson(3)
        s ~ HalfNormal(1)
        for r in rows { r.y ~ StudentT(4, 0.1 * n, s) }
    """,
}


@pytest.mark.parametrize("method", MODELS)
def test_threads_leave_the_draws_as_they_are(method):
    rng = np.random.default_rng(3)
    rows = {"g": rng.integers(6, size=90), "y": rng.normal(size=90), "hit": rng.random(90) < 0.4}
    bound = ppl.compile(DATA + MODELS[method]).bind(rows)
    assert method in [step.method for step in bound.plan()]
    one, two = (bound.fit(seed=5, chains=3, threads=threads) for threads in (1, 2))
    other = bound.fit(seed=6, chains=3, threads=2)
    for name in one:
        np.testing.assert_array_equal(one[name], two[name])
        assert not np.array_equal(one[name], other[name])


LONG = """
    dim F = 12
    dim G = 40
    data rows { x: real[F] from "x_*", g: G, hit: bool }
    b[F] ~ Normal(0, 1)
    a[G] ~ Normal(0, 1)
    for r in rows { r.hit ~ Bernoulli(sigmoid(a[r.g] + dot(b, r.x))) }
"""


@pytest.fixture(scope="module")
def long_table():
    rng, count = np.random.default_rng(4), 200_003
    x, g, hit = rng.normal(size=(count, 12)), rng.integers(40, size=count), rng.random(count) < 0.4
    columns = {f"x_{k}": x[:, k] for k in range(12)} | {"g": g, "hit": hit}
    return x, g, hit, ppl.compile(LONG).bind(columns)


def test_spare_threads_share_a_long_sum_and_leave_it_as_it_is(long_table):
    x, g, hit, bound = long_table
    assert "pplc_crew_share" in bound.emit("llvm")
    point = np.random.default_rng(5).normal(0, 0.3, 52)
    value, slopes = bound.log_density_gradient(point)
    score = x @ point[:12] + point[12:][g]
    rest = hit - expit(score)
    expected = log_expit(np.where(hit, score, -score)).sum() + norm.logpdf(point).sum()
    assert value == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(slopes, np.r_[rest @ x, np.bincount(g, rest)] - point, rtol=1e-9)
    with spare_threads(3):
        for _ in range(30):
            again = bound.log_density_gradient(point)
            assert again[0] == value
            np.testing.assert_array_equal(again[1], slopes)


def test_one_chain_draws_the_same_with_spare_threads(long_table):
    options = {"seed": 1, "chains": 1, "warmup": 10, "draws": 5}
    one, three = (long_table[3].fit(threads=threads, **options) for threads in (1, 3))
    np.testing.assert_array_equal(one["b"], three["b"])
