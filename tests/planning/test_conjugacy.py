"""Closed forms, however the model is written, and the near misses that have none."""

import numpy as np
import pytest
from scipy import special, stats
from support.posteriors import (
    ROWS,
    Grid,
    assert_exact,
    assert_moments,
    bind,
    fit,
    methods,
    nodes,
    refusal,
)  # fmt: skip

b, k, n, x, y, w, g, c = ROWS.values()
IN_GROUP = np.eye(4)[g].T

OWN = """dist Coin(p: unit) on bool { fn logpdf(x) { return log(p^x * (1 - p)^(1 - x)) } }\n"""
COINS = [
    "rows.b ~ Bernoulli(p)",
    "fn flip(q) { return 1 - q }\nfor r in rows { let q = flip(p); r.b ~ Bernoulli(flip(q)) }",
    "for r in rows { if r.x > 0.4 { r.b ~ Bernoulli(p) }\n"
    "else { observe not r.b ~ Bernoulli(1 - p) } }",
    'for r in rows { r.b ~ match r.c { "u" => Bernoulli(p), _ => Coin(p) } }',
    "for r in rows { let q[r] = p }\nfor r in rows { r.b ~ Bernoulli(q[r]) }",
    "for g in G { for r in rows where r.g == g { r.b ~ Coin(p) } }",
    "for r in rows { observe r.b + 0 ~ Categorical([1 - p, p]) }",
    "factor 4 * log(p) + 2 * log(1 - p)",
]


@pytest.mark.parametrize("likelihood", COINS)
def test_a_coin_is_beta_however_it_is_written(likelihood):
    found = fit(f"{OWN}p ~ Beta(2, 3)\n{likelihood}")
    assert methods(found)["p"] == "conjugate"
    assert_exact(found, "p", stats.beta(6, 5))
    assert found.posterior.log_evidence == pytest.approx(
        special.betaln(6, 5) - special.betaln(2, 3)
    )


@pytest.mark.parametrize("count", [6, 0])
def test_groups_without_rows_keep_their_prior(count):
    source = """
    p[G] ~ Beta(2, 3); q[G] ~ Uniform(0, 1); rate[G] ~ Gamma(2, 1)
    shares[G] ~ Dirichlet(fill(0.5, C))
    for r in rows {
      r.k ~ Binomial(r.n, p[r.g]); r.n ~ Geometric(q[r.g]); r.w ~ Exponential(rate[r.g])
      r.c ~ Categorical(shares[r.g])
    }"""
    found, member = fit(source, count=count), IN_GROUP * (np.arange(6) < count)
    assert_exact(found, "p", stats.beta(2 + member @ k, 3 + member @ (n - k)))
    assert_exact(found, "q", stats.beta(1 + member.sum(1), 1 + member @ n))
    assert_exact(found, "rate", stats.gamma(2 + member.sum(1), scale=1 / (1 + member @ w)))
    counts = 0.5 + member @ np.eye(3)[c]
    assert_exact(found, "shares", stats.beta(counts, counts.sum(1, keepdims=True) - counts))


POSITIVE = {
    "for r in rows { r.k ~ Poisson(v * r.w) }": lambda v: stats.poisson.logpmf(k, v * w),
    "rows.k ~ Poisson(exp(log(v) + rows.x))": lambda v: stats.poisson.logpmf(k, v * np.exp(x)),
    "for r in rows where r.x > 0 { r.k ~ Poisson(r.x * v / 2) }": lambda v: stats.poisson.logpmf(
        k[x > 0], v * x[x > 0] / 2
    ),
    "for r in rows { r.k ~ Poisson(v * r.k) }": lambda v: stats.poisson.logpmf(k, v * k),
    "rows.y ~ Normal(rows.x, 1 / sqrt(v * rows.w))": lambda v: stats.norm.logpdf(
        y, x, (v * w) ** -0.5
    ),
    "rows.y ~ Laplace(0, 1 / v)": lambda v: stats.laplace.logpdf(y, 0, 1 / v),
    "for r in rows { r.w ~ Censored(Exponential(v), right = r.b) }": lambda v: (
        ~b * np.log(v) - v * w
    ),
}


@pytest.mark.parametrize("likelihood", POSITIVE)
def test_gamma_pairs(likelihood):
    found = fit(f"v ~ Gamma(2, 1)\n{likelihood}")
    assert methods(found)["v"] == "conjugate"
    truth = Grid(lambda v: [stats.gamma.logpdf(v, 2), POSITIVE[likelihood](v)], v=nodes(0, 30))
    truth.assert_matches(found)


def test_an_exposure_of_the_wrong_sign_is_an_error():
    error = refusal("v ~ Gamma(2, 1)\nfor r in rows { r.k ~ Poisson(v * r.x) }")
    assert (error.code, error.span.line) == ("E0401", 3)


def test_dirichlet_with_multinomial_and_a_branch():
    found = fit("""
    p ~ Dirichlet(fill(1.5, C)); q ~ Dirichlet(fill(1, C))
    for r in rows { r.c ~ Categorical(if r.b { p } else { q }) }
    observe ["u": 2, "v": 0, "w": 3] ~ Multinomial(5, q)""")
    first, second = 1.5 + b @ np.eye(3)[c], 1 + ~b @ np.eye(3)[c] + [2, 0, 3]
    assert_exact(found, "p", stats.beta(first, first.sum() - first))
    assert_exact(found, "q", stats.beta(second, second.sum() - second))

    def log_beta(a):
        return special.gammaln(a).sum() - special.gammaln(np.sum(a))

    evidence = log_beta(first) - log_beta([1.5] * 3) + log_beta(second) - log_beta([1] * 3)
    assert found.posterior.log_evidence == pytest.approx(evidence + np.log(10))


@pytest.mark.parametrize(
    "mean",
    [
        "v[0] + v[1] * r.x",
        "dot(v, [1, r.x])",
        "sum(v[j] * r.x^j / 2 + v[j] * r.x^j / 2 for j in K)",
    ],
)
def test_a_normal_vector_with_a_linear_mean(mean):
    prior = "v ~ MvNormal([0, 1], [[1, 0.5], [0.5, 2]])"
    found = fit(f"{prior}\nfor r in rows {{ r.y ~ Normal({mean}, r.w) }}")
    design, centre, spread = np.c_[np.ones(6), x], np.array([0, 1]), np.array([[1, 0.5], [0.5, 2]])
    marginal = design @ spread @ design.T + np.diag(w**2)
    gain = spread @ design.T @ np.linalg.inv(marginal)
    sds = np.sqrt(np.diag(spread - gain @ design @ spread))
    assert_exact(found, "v", stats.norm(centre + gain @ (y - design @ centre), sds))
    evidence = stats.multivariate_normal.logpdf(y, design @ centre, marginal)
    assert found.posterior.log_evidence == pytest.approx(evidence)


def test_normal_inverse_gamma_by_group():
    found = fit("""
    for g in G { v[g] ~ InverseGamma(4, 3); m[g] ~ Normal(0, sqrt(v[g] / 2)) }
    for r in rows { r.y ~ Normal(m[r.g], sqrt(v[r.g])) }""")
    counts = IN_GROUP.sum(1)
    centre = IN_GROUP @ y / (2 + counts)
    shape, scale = 4 + counts / 2, 3 + (IN_GROUP @ y**2 - (2 + counts) * centre**2) / 2
    assert_exact(found, "v", stats.invgamma(shape, scale=scale))
    assert_exact(found, "m", stats.t(2 * shape, centre, np.sqrt(scale / shape / (2 + counts))))
    evidence = sum(
        stats.multivariate_t.logpdf(y[g == j], shape=0.75 * (np.eye(int(size)) + 0.5), df=8)
        for j, size in enumerate(counts[:3])
    )
    assert found.posterior.log_evidence == pytest.approx(evidence)


def test_inverse_wishart_by_group():
    found = fit("""
    S[G] ~ InverseWishart(12, [[5, 1], [1, 6]])
    for r in rows { observe [r.x, r.y] ~ MvNormal([0, 0], S[r.g]) }""")
    prior, points = stats.invwishart(12, [[5, 1], [1, 6]]), np.c_[x, y]
    laws = [
        stats.invwishart(12 + (g == j).sum(), prior.scale + points[g == j].T @ points[g == j])
        for j in range(4)
    ]
    assert_moments(found, "S", [law.mean() for law in laws], [law.var() ** 0.5 for law in laws])
    # Bayes' rule, at the identity.
    evidence = sum(prior.logpdf(np.eye(2)) - law.logpdf(np.eye(2)) for law in laws)
    assert found.posterior.log_evidence == pytest.approx(evidence + stats.norm.logpdf(points).sum())


def coin(p):
    return stats.bernoulli.logpmf(b, p)


NEAR_MISSES = {
    "p ~ Truncated(Beta(2, 3), upper = 0.5); rows.b ~ Bernoulli(p)": (0.5, coin),
    "p ~ Beta(2, 3); observe p < 0.5; rows.b ~ Bernoulli(p)": (0.5, coin),
    "p ~ Beta(2, 3); rows.b ~ Bernoulli(p / 2)": (1, lambda p: coin(p / 2)),
    "p ~ Beta(2, 3); rows.b ~ Bernoulli(p); observe 1 ~ Normal(p, 0.3)": (
        1,
        lambda p: np.c_[coin(p), stats.norm.logpdf(1, p, 0.3)],
    ),
    "p ~ Beta(2, 3); observe 1 ~ Truncated(Binomial(9, p), lower = 1)": (
        1,
        lambda p: stats.binom.logpmf(1, 9, p) - stats.binom.logsf(0, 9, p),
    ),
    "p ~ Beta(2, 3); observe 0.4 ~ Uniform(0, 1 - p)": (0.6, lambda p: -np.log(1 - p)),
}


@pytest.mark.parametrize("source", NEAR_MISSES)
def test_a_near_miss_is_no_pair(source):
    found, (end, likelihood) = fit(source), NEAR_MISSES[source]
    assert methods(found)["p"] in ("nuts", "slice")
    truth = Grid(lambda p: [stats.beta.logpdf(p, 2, 3), likelihood(p)], p=nodes(0, end))
    truth.assert_matches(found)


@pytest.mark.parametrize(
    "source",
    [
        "v ~ Gamma(2, 1); rows.k ~ Poisson(v + 1)",
        "v ~ Gamma(2, 1); rows.y ~ Normal(0, v)",
        "v ~ Gamma(2, 1); rows.w ~ Gamma(v, 2)",
        "v ~ Gamma(2, 1); u ~ Uniform(0, v); rows.w ~ Exponential(u)",
        "v ~ Normal(0, 1); rows.w ~ Truncated(Normal(v, 1), lower = 0)",
        "v ~ Normal(1, 1); x ~ Exponential(v)",
        'v ~ Dirichlet(fill(1, C)); rows.c ~ Categorical(v * ["u": 1, "v": 2, "w": 3])',
        'v ~ Dirichlet(fill(1, C)); rows.b ~ Bernoulli(v["u"])',
        "v ~ InverseWishart(8, identity(K)); observe 1 ~ Normal(v[0, 1], 1)",
    ],
)
def test_more_near_misses_are_sampled(source):
    assert methods(bind(source).plan())["v"] == "nuts"


def test_a_conjugate_layer_is_integrated_out_under_a_sampled_one():
    found = fit("a ~ Gamma(3, 1); p ~ Beta(a, 3); rows.b ~ Bernoulli(p)")
    assert methods(found) == {"a": "nuts", "p": "conjugate"}
    Grid(
        lambda a, p: [stats.gamma.logpdf(a, 3), stats.beta.logpdf(p, a, 3), coin(p)],
        a=nodes(0, 25),
        p=nodes(0, 1),
    ).assert_matches(found)


def test_an_improper_posterior_is_refused():
    error = refusal("a[G] ~ HalfFlat(); for r in rows { r.k ~ Poisson(a[r.g]) }")
    assert "improper" in error.message


def test_a_variance_stays_conjugate_under_weights_from_the_data():
    found = fit("v ~ InverseGamma(3, 2); for r in rows { r.y ~ Normal(0, sqrt(v / r.w)) }")
    assert methods(found) == {"v": "conjugate"}
    assert_exact(found, "v", stats.invgamma(3 + len(y) / 2, scale=2 + w @ y**2 / 2))
