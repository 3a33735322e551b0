"""A seed gives the same draws on any number of threads."""

import numpy as np
import pytest

import ppl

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
