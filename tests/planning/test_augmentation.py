"""Gibbs steps that draw summed-out variables afresh: when they are chosen, and their answers."""

import numpy as np
import pytest
from scipy import stats
from support.posteriors import ROWS, Grid, bind, cases, fit, methods, nodes

import ppl
from ppl.planning import augmentation

b, k, n, x, y, w, g, c = ROWS.values()
BITS, UNIT = cases([0, 1], 6), nodes(0, 1, 24)
bernoulli, beta = stats.bernoulli.logpmf, stats.beta.logpdf


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(augmentation, "_GIBBS_GRADIENTS", 0)
    monkeypatch.setattr(augmentation, "_WORTH_GIBBS", 0)


def test_each_update_sees_the_same_hidden_values(any_size):
    found = fit("""p ~ Beta(2, 2); q ~ Beta(3, 1)
    for r in rows { z[r] ~ Bernoulli(p); r.k ~ Binomial(r.n, if z[r] { q } else { 0.3 }) }
    let total = sum(z)
    let both = p * q""")
    assert methods(found) == {"p": "gibbs", "q": "gibbs", "z": "enumerate"}
    truth = Grid(
        lambda p, q, z: [
            beta(p, 2, 2), beta(q, 3, 1), bernoulli(z, p),
            stats.binom.logpmf(k, n, np.where(z, q, 0.3)),
        ],
        p=UNIT, q=UNIT, z=BITS,
    )  # fmt: skip
    truth.assert_matches(
        found, total=lambda z, **_: z.sum(-1), both=lambda p, q, **_: (p * q)[..., 0]
    )


def test_a_hidden_chain(any_size):
    found = fit("""stay ~ Beta(2, 2)
    for r in rows {
      z[r] ~ Bernoulli(if first(r) { 0.5 } else if z[prev(r)] { stay } else { 0.2 })
      r.y ~ Normal(z[r], 0.7)
    }""")
    assert methods(found) == {"stay": "gibbs", "z": "enumerate"}
    truth = Grid(
        lambda stay, z: [
            beta(stay, 2, 2), stats.norm.logpdf(y, z, 0.7),
            bernoulli(z[..., 1:], np.where(z[..., :-1], stay, 0.2)),
        ],
        stay=UNIT, z=BITS,
    )  # fmt: skip
    truth.assert_matches(found)


def test_one_unknown_that_is_not_conjugate_leaves_all_to_nuts(any_size):
    source = """p ~ Beta(2, 2); m ~ Cauchy(0, 1)
    for r in rows { z[r] ~ Bernoulli(p); r.y ~ Normal(z[r] * m, 1) }"""
    assert methods(bind(source).plan())["p"] == "nuts"


VOTES = """
dim Item
dim Judge
data votes { item: Item, judge: Judge, yes: bool }
share ~ Beta(1, 3)
skill[Judge] ~ Beta(8, 2)
good[Item] ~ Bernoulli(share)
for v in votes {
  v.yes ~ Bernoulli(if good[v.item] { skill[v.judge] } else { 1 - skill[v.judge] })
}
"""


@pytest.mark.parametrize(
    ("judges", "items", "method"),
    [(30, 30_000, "nuts"), (2000, 3000, "nuts"), (2000, 30_000, "gibbs")],
)
def test_the_choice_follows_the_size(judges, items, method):
    rng, count = np.random.default_rng(1), 3 * items
    votes = {
        "item": np.arange(count) // 3,
        "judge": np.arange(count) % judges,
        "yes": rng.random(count) < 0.3,
    }
    assert methods(ppl.compile(VOTES).bind(votes).plan())["skill"] == method
