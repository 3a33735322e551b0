"""Each unit's score against the exact answer of fitting without it."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import ppl

RANDOM = np.random.default_rng(5)
GROUPS = np.repeat(np.arange(8), [1, 2, 3, 4, 4, 5, 5, 6])
X = RANDOM.normal(size=len(GROUPS))
Y = 1 + RANDOM.normal(size=8)[GROUPS] + 0.5 * X + 0.5 * RANDOM.normal(size=len(GROUPS))
ROWS = {"g": [f"g{g}" for g in GROUPS], "x": X, "y": Y}
TABLE = "dim G\ndata rows { g: G, x: real, y: real }\n"
SAME = GROUPS[:, None] == GROUPS


def loo(source, data, leave_out=None, draws=2000):
    return ppl.compile(source).fit(data, seed=1, draws=draws, threads=1).loo(leave_out)


def refits(log_evidence, units):
    """`log_evidence` is that of the rows that a mask keeps."""
    whole = log_evidence(np.ones(len(units), bool))
    return np.array([whole - log_evidence(units != unit) for unit in np.unique(units)])


def normal_refits(covariance, y, units=None):
    def log_evidence(kept):
        return stats.multivariate_normal(cov=covariance[np.ix_(kept, kept)]).logpdf(y[kept])

    return refits(log_evidence, np.arange(len(y)) if units is None else units)


def test_a_regression():
    model = "a ~ Normal(0, 2)\nb ~ Normal(0, 1)\nfor r in rows { r.y ~ Normal(a + b * r.x, 1) }"
    score = loo(TABLE + model, ROWS)
    exact = normal_refits(4 + np.outer(X, X) + np.eye(len(Y)), Y)
    assert score.pointwise == pytest.approx(exact, abs=0.03)
    assert score.se == pytest.approx(np.sqrt(len(Y)) * exact.std(ddof=1), rel=0.02)
    assert score.ok and not score.marginalised


INTERCEPTS = """mu ~ Normal(0, 2)
a[G] ~ Normal(mu, 3)
for r in rows { r.y ~ Normal(a[r.g], 0.5) }"""


def test_a_row_alone_in_its_group_gets_a_second_try():
    score = loo(TABLE + INTERCEPTS, ROWS)
    exact = normal_refits(4 + 9 * SAME + 0.25 * np.eye(len(Y)), Y)
    assert score.ok
    assert score.pointwise[0] == pytest.approx(exact[0], abs=0.02)
    assert score.pointwise == pytest.approx(exact, abs=0.2)


def test_groups_with_their_own_intercepts_and_slopes():
    model = """dim K = 2
    mu ~ Normal(0, 2)
    b[G] ~ MvNormal([mu, 0], [[1, 0.3], [0.3, 0.5]])
    for r in rows { r.y ~ Normal(b[r.g, 0] + b[r.g, 1] * r.x, 0.5) }"""
    score = loo(TABLE + model, ROWS, "G")
    within = 1 + 0.3 * np.add.outer(X, X) + 0.5 * np.outer(X, X)
    exact = normal_refits(4 + SAME * within + 0.25 * np.eye(len(Y)), Y, GROUPS)
    assert score.marginalised == ("b",)
    assert score.pointwise == pytest.approx(exact, abs=0.04)
    assert score.frame()["unit"].to_list() == [f"g{g}" for g in range(8)]


def test_random_walks_with_gaps_in_sorted_rows():
    model = """dim G
    data rows { g: G, t: int, y: real } by g order t
    for r in rows {
      level[r] ~ if first(r) { Normal(0, 2) } else { Normal(level[prev(r)], 1) }
      r.y ~ Normal(level[r], 0.7)
    }"""
    t = np.arange(len(Y)) - np.searchsorted(GROUPS, GROUPS)
    order = np.random.default_rng(0).permutation(len(Y))
    seen = order[order % 7 != 3]
    data = {"g": np.array(ROWS["g"])[order], "t": t[order]}
    data["y"] = [Y[k] if k in seen else None for k in order]
    covariance = SAME * (4 + np.minimum.outer(t, t)) + 0.49 * np.eye(len(Y))
    for leave_out, units in ((None, None), ("G", GROUPS[seen])):
        score = loo(model, data, leave_out)
        exact = normal_refits(covariance[np.ix_(seen, seen)], Y[seen], units)
        assert score.pointwise == pytest.approx(exact, abs=0.15)


def test_one_normal_vector_over_all_rows():
    model = """mu ~ Normal(0, 2)
    let _k = [[exp(-(a.x - b.x)^2) for b in rows] for a in rows] + identity(rows)
    rows.y ~ MvNormal(fill(mu, rows), _k)"""
    covariance = 4 + np.exp(-(np.subtract.outer(X, X) ** 2)) + np.eye(len(Y))
    score = loo(TABLE + model, ROWS)
    assert score.pointwise == pytest.approx(normal_refits(covariance, Y), abs=0.02)


def test_vectors_with_empty_cells():
    model = """dim K
    data rows { y: real[K] from "y_*" }
    mu ~ Normal(0, 2)
    for r in rows { r.y ~ MvNormal(fill(mu, K), 0.5 * identity(K) + 0.5) }"""
    cells, seen = Y.reshape(-1, 3), np.arange(len(Y)) % 7 != 2
    data = {
        f"y_{k}": [y if s else None for y, s in zip(cells[:, k], seen[k::3], strict=True)]
        for k in range(3)
    }
    row = np.arange(len(Y))[seen] // 3
    covariance = 4 + 0.5 * (row[:, None] == row) + 0.5 * np.eye(len(row))
    exact = normal_refits(covariance, Y[seen], row)
    assert loo(model, data).pointwise == pytest.approx(exact, abs=0.05)


def on_a_grid(log_prior, log_likelihoods):
    """For rows that are independent given one unknown: (row, node) on an even grid."""
    return lambda kept: special.logsumexp(log_prior + log_likelihoods[kept].sum(axis=0))


COUNTS = np.array([0, 0, 1, 7, 2, 0, 15, 3, 1, 0, 4, 2])
SCALE = np.linspace(0.002, 15, 4000)
SHARE = np.linspace(0.0005, 0.9995, 1000)
OWN_EFFECTS = {
    "positive": (
        "s ~ Gamma(3, 1)\nfor r in rows { u ~ Gamma(0.7, 1 / s); r.n ~ Poisson(u) }",
        stats.gamma.logpdf(SCALE, 3),
        stats.nbinom.logpmf(COUNTS[:, None], 0.7, 1 / (1 + SCALE)),
    ),
    "bounded": (
        "s ~ Gamma(3, 1)\nfor r in rows { u ~ Beta(1, s); r.n ~ Binomial(20, u) }",
        stats.gamma.logpdf(SCALE, 3),
        stats.betabinom.logpmf(COUNTS[:, None], 20, 1, SCALE),
    ),
    "two": (
        """s ~ Gamma(3, 1)
        for r in rows { u ~ Gamma(2, 1 / s); v ~ Gamma(1, 1 / s); r.n ~ Poisson(u + v) }""",
        stats.gamma.logpdf(SCALE, 3),
        stats.nbinom.logpmf(COUNTS[:, None], 3, 1 / (1 + SCALE)),
    ),
    "a branch that rules values out": (
        """p ~ Beta(2, 2)
        for r in rows {
          there ~ Bernoulli(p)
          if there { r.n ~ Poisson(3) } else { r.n ~ DiscreteUniform(0, 0) }
        }""",
        stats.beta.logpdf(SHARE, 2, 2),
        np.log(SHARE * stats.poisson.pmf(COUNTS[:, None], 3) + np.outer(COUNTS == 0, 1 - SHARE)),
    ),
    "two choices": (
        """p ~ Beta(2, 2)
        for r in rows { a ~ Bernoulli(p); b ~ Binomial(2, p); r.n ~ Poisson(0.2 + 3 * (a + b)) }""",
        stats.beta.logpdf(SHARE, 2, 2),
        np.log(
            stats.poisson.pmf(COUNTS[:, None], 0.2 + 3 * np.arange(4))
            @ stats.binom.pmf(np.arange(4)[:, None], 3, SHARE)
        ),
    ),
}


@pytest.mark.parametrize("name", OWN_EFFECTS)
def test_an_unknown_of_each_row(name):
    model, log_prior, log_likelihoods = OWN_EFFECTS[name]
    score = loo("data rows { n: int }\n" + model, {"n": COUNTS})
    exact = refits(on_a_grid(log_prior, log_likelihoods), np.arange(len(COUNTS)))
    assert score.marginalised and score.ok
    assert score.pointwise == pytest.approx(exact, abs=0.06)


@pytest.mark.parametrize("leave_out", [None, "Site", "Visitor"])
def test_a_class_that_rows_share_and_one_row_can_settle(leave_out):
    model = """dim Site
    dim Visitor
    data visits { site: Site, visitor: Visitor, seen: bool }
    p ~ Beta(3, 3)
    occupied[Site] ~ Bernoulli(0.6)
    for v in visits { v.seen ~ Bernoulli(occupied[v.site] * p) }"""
    seen = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 0], [1, 0, 1]], bool)
    site, visitor = np.indices(seen.shape).reshape(2, -1)

    def log_evidence(kept):
        hits, misses = ((kept.reshape(seen.shape) & s).sum(axis=1)[:, None] for s in (seen, ~seen))
        sites = 0.6 * SHARE**hits * (1 - SHARE) ** misses + 0.4 * (hits == 0)
        return np.log(sites.prod(axis=0) @ stats.beta.pdf(SHARE, 3, 3))

    data = {"site": site.astype(str), "visitor": visitor.astype(str), "seen": seen.ravel()}
    units = {None: np.arange(seen.size), "Site": site, "Visitor": visitor}[leave_out]
    exact = refits(log_evidence, units)
    assert loo(model, data, leave_out).pointwise == pytest.approx(exact, abs=0.04)


@pytest.mark.parametrize("leave_out", [None, "G"])
def test_hidden_chains(leave_out):
    model = """dim G
    dim State = 2
    data rows { g: G, y: real } by g
    let _move = [[0.9, 0.1], [0.3, 0.7]]
    for r in rows {
      s[r] ~ Categorical(if first(r) { [0.2, 0.8] } else { _move[s[prev(r)]] })
      r.y ~ Normal(2 * s[r], 0.5)
    }"""
    groups, y = GROUPS[:10], Y[:10]
    paths = np.array(list(itertools.product([0, 1], repeat=10)))
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])[np.roll(paths, 1, axis=1), paths]
    starts = np.diff(groups, prepend=-1) > 0
    log_prior = np.log(np.where(starts, np.array([0.2, 0.8])[paths], moves)).sum(axis=1)
    log_evidence = on_a_grid(log_prior, stats.norm.logpdf(y, 2 * paths, 0.5).T)
    exact = refits(log_evidence, groups if leave_out else np.arange(10))
    score = loo(model, {"g": ROWS["g"][:10], "y": y}, leave_out, draws=100)
    assert score.pointwise == pytest.approx(exact, abs=1e-9)


def test_a_network_whose_states_rule_values_out():
    model = """data nodes { id: key, seen: bool }
    data links { a: nodes, b: nodes }
    on[nodes] ~ Bernoulli(0.4)
    for l in links { factor 0.7 * on[l.a] * on[l.b] }
    for n in nodes { n.seen ~ Bernoulli(0.7 * on[n]) }"""
    seen = np.array([True, False, False, True, False])
    a, b = np.array([0, 0, 1, 2, 4, 3, 2]), np.array([1, 3, 2, 4, 0, 1, 2])
    states = np.array(list(itertools.product([0, 1], repeat=5)))
    log_prior = stats.bernoulli.logpmf(states, 0.4).sum(axis=1)
    log_prior += 0.7 * (states[:, a] * states[:, b]).sum(axis=1)
    log_evidence = on_a_grid(log_prior, stats.bernoulli.logpmf(seen, 0.7 * states).T)
    data = {"nodes": {"id": np.arange(5), "seen": seen}, "links": {"a": a, "b": b}}
    assert loo(model, data).pointwise == pytest.approx(refits(log_evidence, np.arange(5)), abs=0.01)


def test_alike_rows_that_the_fit_merged():
    heads = np.arange(600) % 3 == 0
    model = "data flips { heads: bool }\np ~ Beta(1, 1)\nfor f in flips { f.heads ~ Bernoulli(p) }"
    fit = ppl.compile(model).fit({"heads": heads}, seed=1, method="nuts")
    exact = np.log(np.where(heads, 200, 400) / 601)
    assert fit.loo().pointwise == pytest.approx(exact, abs=0.006)


def test_a_support_that_the_data_pushes_out_is_not_trusted():
    model = "data rows { n: real }\ntop ~ Gamma(3, 0.1)\nfor r in rows { r.n ~ Uniform(-1, top) }"
    score = loo(model, {"n": COUNTS})
    assert not score.ok and "`top`" in score.findings[-1].message


@pytest.mark.parametrize("start", ["Poisson(3)", "Exponential(0.3)"])
def test_a_row_that_rules_out_values_of_an_unknown_is_refitted(start):
    model = f"data rows {{ t: int, seen: bool }}\nstart ~ {start}\n"
    model += "for r in rows { r.seen ~ Bernoulli(if r.t >= start { 0.5 } else { 0 }) }"
    fit = ppl.compile(model).fit({"t": [2, 9], "seen": [True, True]}, seed=1)
    assert "rule out" in fit.loo().findings[-1].message
    prior = stats.poisson(3) if "Poisson" in start else stats.expon(scale=1 / 0.3)
    score = fit.loo(refit=True)
    assert score.pointwise == pytest.approx(np.log(0.5 * prior.cdf([2, 9]) / prior.cdf(9)), abs=0.1)


def test_units_that_weights_cannot_reach_are_refitted():
    fit = ppl.compile(TABLE + "mu ~ Normal(0, 2)\nrows.y ~ Normal(mu, 1)").fit(
        {**ROWS, "g": np.where(GROUPS < 2, "few", "most")}, seed=1
    )
    assert not fit.loo("G").ok
    score = fit.loo("G", refit=True)
    exact = normal_refits(4 + np.eye(len(Y)), Y, GROUPS >= 2)
    assert score.ok and score.refitted == 1
    assert score.pointwise == pytest.approx(exact, abs=0.1)
