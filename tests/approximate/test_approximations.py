"""Laplace and Pathfinder against closed forms, quadrature and NUTS."""

import numpy as np
import pytest
from scipy import special, stats
from support import posteriors
from support.posteriors import ROWS, Grid, nodes

import ppl
from ppl.approximate import curvature
from ppl.approximate.lbfgs import point_at
from ppl.approximate.normal import Normal

both = pytest.mark.parametrize("method", ["laplace", "pathfinder"])


def fit(source, method, data=None, **options):
    return ppl.compile(source).fit(data, method=method, seed=1, **{"threads": 1} | options)


def said(result):
    return " ".join(result.to_dict()["diagnostics"]["messages"])


def assert_near(result, name, mean, sd, within=0.1):
    draws = result[name].astype(float)
    np.testing.assert_allclose((draws.mean(axis=(0, 1)) - mean) / sd, 0, atol=within)
    np.testing.assert_allclose(draws.std(axis=(0, 1)) / sd, 1, atol=within)


@both
def test_weights_correct_a_skewed_posterior_and_give_the_evidence(method):
    result = fit("p ~ Beta(1, 1); observe 0 ~ Binomial(9, p)", method)
    assert result.ok and result.approximate and "Pareto k" in said(result)
    assert posteriors.methods(result) == {"p": method}
    assert_near(result, "p", stats.beta(1, 10).mean(), stats.beta(1, 10).std(), 0.05)
    assert result.posterior.log_evidence == pytest.approx(np.log(0.1), abs=0.02)
    assert "Verdict: these results are approximate." in repr(result)


@both
def test_exact_steps_come_first(method):
    source = """s ~ HalfNormal(1); t[G] ~ Normal(0, s); z ~ Bernoulli(0.4); later ~ Normal(s, 1)
    for r in rows { r.y ~ Normal(t[r.g], 0.7); r.k ~ Poisson(s + z) }"""
    result = posteriors.fit(source, method)
    expected = {"s": method, "t": "conjugate", "z": "enumerate", "later": "forward"}
    assert posteriors.methods(result) == expected
    same = ROWS["g"][:, None] == ROWS["g"]

    def log_density(s, z):
        normals = (stats.multivariate_normal(cov=v**2 * same + 0.49 * np.eye(6)) for v in s[:, 0])
        marginal = np.array([[normal.logpdf(ROWS["y"])] for normal in normals])
        priors = stats.halfnorm.logpdf(s), stats.bernoulli.logpmf(z, 0.4)
        return marginal, *priors, stats.poisson.logpmf(ROWS["k"], s + z)

    grid = Grid(log_density, s=nodes(0, 6, 60), z=posteriors.cases([0, 1]))
    for name, values in grid.point.items():
        mean = grid.weights @ values[:, 0]
        assert_near(result, name, mean, np.sqrt(grid.weights @ (values[:, 0] - mean) ** 2))
    assert result.posterior.log_evidence == pytest.approx(grid.log_evidence, abs=0.02)


def hierarchy(groups, rows):
    random = np.random.default_rng(2)
    g, x = np.arange(rows) % groups, random.normal(1, 1, rows)
    a, b = random.normal([[0.5], [0.1]], [[0.6], [0.3]], (2, groups))
    return ppl.compile("""dim G; data rows { g: G, x: real, k: int }
        m ~ Normal(0, 2); sa ~ HalfNormal(1); sb ~ HalfNormal(1)
        a[G] ~ Normal(m, sa); b[G] ~ Normal(0, sb)
        for r in rows { r.k ~ Poisson(exp(a[r.g] + b[r.g] * r.x)) }
        let at_one = a + b""").bind({"g": g, "x": x, "k": random.poisson(np.exp(a[g] + b[g] * x))})


@pytest.mark.parametrize(("groups", "within"), [(12, 0.2), (800, 0.5)])
def test_a_hierarchy_agrees_with_nuts(groups, within):
    """The larger one is past the dense limit, and `at_one` needs each group's correlation."""
    bound = hierarchy(groups, 12 * groups)
    truth = bound.fit(seed=1, threads=1, draws=1000 if groups < 100 else 200)
    result = bound.fit(method="laplace", seed=1, threads=1)
    assert result.ok, said(result)
    for name in truth:
        assert_near(result, name, truth[name].mean((0, 1)), truth[name].std((0, 1)), within)


def test_a_large_normal_has_its_true_spreads():
    """A chain's correlations are neither in groups nor of low rank."""
    size = curvature.LARGEST_DENSE + 100
    source = f"""dim T = {size}; x[T] ~ Normal(0, 1)
    for t in 1..{size} {{ factor -(x[t] - x[t - 1])^2 }}"""
    density = ppl.compile(source).bind().density
    measured = curvature.Curvature(
        density, point_at(density, np.zeros(size)), np.random.default_rng(1)
    )
    normal = measured.measure(Normal.diagonal(np.zeros(size), np.ones(size))).normal
    # The variance of a stationary chain whose precision has 5 on the diagonal and -2 beside it.
    assert np.median(normal.sd) < 0.85 / 3**0.5
    assert np.median(measured.with_true_spreads(normal).sd) == pytest.approx(3**-0.5, rel=0.02)


def test_the_dense_normal_is_the_inverse_of_the_hessian():
    source = """a ~ Normal(0, 1e4); b ~ Normal(0, 1e-3)
    for r in rows { r.b ~ Bernoulli(sigmoid(1e-3 * a + 100 * b * (r.x + 50))) }"""
    density, x = posteriors.bind(source).density, np.array([30.0, 1e-4])
    design = np.column_stack([np.full(6, 1e-3), 100 * (ROWS["x"] + 50)])
    p = special.expit(design @ x)
    hessian = design.T * (p * (1 - p)) @ design + np.diag([1e-8, 1e6])
    measured = curvature.Curvature(density, point_at(density, x), np.random.default_rng(1))
    normal = measured.measure(measured.diagonal(np.array([1.0, 1e-3]), 1)).normal
    np.testing.assert_allclose(normal.covariance_times(np.eye(2)), np.linalg.inv(hessian), 1e-5)
    assert 2 * normal.log_volume == pytest.approx(-np.linalg.slogdet(hessian / 2 / np.pi)[1])


def test_two_modes_are_blended_by_pathfinder_and_reported_by_laplace():
    source = "x ~ Normal(1, 3); observe 4 ~ Normal(x^2, 0.3)"
    blended = fit(source, "pathfinder")
    assert blended.ok and (blended["x"] > 0).mean() == pytest.approx(special.expit(4 / 9), abs=0.03)
    single = fit(source, "laplace")
    assert not single.ok and "several modes in `x`" in said(single)
    assert single.posterior.log_evidence is None


@both
def test_swapped_labels_are_only_a_note(method):
    y = np.random.default_rng(1).normal(np.repeat([-2, 2], 50))
    source = """dim K = 2; data rows { y: real }; m[K] ~ Normal(0, 5)
    for r in rows { z ~ Categorical(fill(1, K)); r.y ~ Normal(m[z], 1) }"""
    result = fit(source, method, {"y": y})
    assert result.ok and "trade their labels" in said(result)
    assert sorted(result["m"].mean((0, 1))) == pytest.approx([-2, 2], abs=0.4)


@both
def test_a_poor_approximation_fails_the_verdict(method):
    result = fit("dim D = 30; x[D] ~ Flat(); for d in D { factor -log1p(x[d]^2) }", method)
    assert not result.ok and "may be well off" in said(result)
    assert result.posterior.log_evidence is None


def test_the_gradients_find_a_poor_approximation_of_many_coordinates():
    result = fit("dim D = 1100; x[D] ~ Normal(0, 1); factor -50 * x^4", "laplace", draws=100)
    assert not result.ok and "1,100 coordinates, in `x`" in said(result)


@both
def test_a_seed_gives_the_same_draws_at_any_thread_count(method):
    bound = hierarchy(12, 5000)
    one, two = (bound.fit(method=method, seed=3, threads=count, draws=50) for count in (1, 2))
    assert one["a"].shape == (4, 50, 12)
    np.testing.assert_array_equal(one["a"], two["a"])


@pytest.mark.parametrize(
    ("source", "method", "code", "words"),
    [
        ("b ~ Bernoulli(0.5)", "map", "E0502", "for continuous unknowns"),
        ("n ~ Poisson(9); observe 3 ~ Normal(n, 1)", "laplace", "E0502", "cannot take `n`"),
        ("x ~ Normal(0, 1); observe x > 1", "pathfinder", "E0502", "the density jumps"),
        ("a ~ Flat(); b ~ Flat(); observe 1 ~ Normal(a + b, 1)", "laplace", "E0610", "`a` and `b`"),
        ("x ~ Laplace(0, 1); observe 0.1 ~ Normal(x, 1)", "laplace", "E0610", "kink"),
        ("x ~ Flat(); factor x", "pathfinder", "E0610", "no normal approximation"),
        ("x ~ Normal(0, 1); factor log(x - 50)", "laplace", "E0601", "no starting point"),
    ],
)
def test_a_refusal(source, method, code, words):
    found = posteriors.refusal(source, method)
    assert found.code == code and words in found.message


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(ppl.PplError, match="E0652"):
        fit("dim D = 20000; x[D] ~ Normal(0, 1)", "laplace", draws=10**5)
