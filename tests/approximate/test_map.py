"""The mode of the density as written, against closed forms and SciPy."""

import json

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import posteriors
from support.commands import pplc
from support.posteriors import ROWS

import ppl
from ppl.approximate.modes import Search
from ppl.progress import Silent


def mode(source, **data):
    return ppl.compile(source).fit(data or None, method="map", seed=1, threads=1)


def said(fit):
    return " ".join(fit.to_dict()["diagnostics"]["messages"])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x ~ Beta(2, 3); observe 7 ~ Binomial(10, x)", 8 / 13),
        ("x ~ Gamma(3, 2)", 1.0),
        ("x ~ LogNormal(1, 0.5)", np.exp(0.75)),
        ("x ~ Dirichlet([2, 3, 5])", [1 / 7, 2 / 7, 4 / 7]),
        ("dim K = 2; x ~ InverseWishart(5, 8 * identity(K))", np.eye(2)),
        ("x ~ HalfNormal(1e-9); observe 1e-9 ~ Normal(0, x)", 1e-9 * ((5**0.5 - 1) / 2) ** 0.5),
        ("x ~ Normal(0, 1e10); observe 3e9 ~ Normal(x, 1e6)", 3e9 / (1 + 1e-8)),
        ("y ~ Laplace(0, 0.1); x ~ Laplace(0, 1); observe 3 ~ Normal(x + y, 1)", 2.0),
    ],
)
def test_no_jacobian_moves_the_mode(source, expected):
    fit = mode(source)
    assert fit.ok and fit.approximate
    np.testing.assert_allclose(fit["x"][0, 0], expected, rtol=1e-5, atol=1e-6 * np.max(expected))


def test_flat_priors_give_least_squares_on_badly_scaled_columns():
    random = np.random.default_rng(1)
    year = np.arange(1990.0, 2030.0)
    y = 3e4 + 50 * year + random.normal(0, 20, 40)
    fit = mode(
        "data rows { year: real, y: real }; a ~ Flat(); b ~ Flat(); s ~ HalfFlat()\n"
        "for r in rows { r.y ~ Normal(a + b * r.year, s) }",
        year=year,
        y=y,
    )
    b, a = np.polyfit(year, y, 1)
    found = [fit[name].item() for name in "abs"]
    np.testing.assert_allclose(found, [a, b, np.std(y - a - b * year)], rtol=1e-6)


def test_discrete_unknowns_are_summed_out_and_drawn_given_the_mode():
    fit = posteriors.fit(
        "m ~ Normal(1, 1); for r in rows { z[r] ~ Bernoulli(0.3); r.y ~ Normal(z[r] * m, 0.5) }",
        "map",
    )

    def parts(m):
        return np.log([[0.7], [0.3]]) + stats.norm.logpdf(ROWS["y"], [[0], [m]], 0.5)

    best = optimize.minimize_scalar(
        lambda m: -stats.norm.logpdf(m, 1) - special.logsumexp(parts(m), axis=0).sum(), (0, 2)
    )
    assert fit["m"][0, 0] == pytest.approx(best.x, abs=1e-6)
    assert f"at the mode is {-best.fun:.4f}" in said(fit)
    shares = special.softmax(parts(best.x), axis=0)[1]
    np.testing.assert_allclose(fit["z"].mean(axis=(0, 1)), shares, atol=0.03)


def test_a_mode_on_the_edge_is_reported_as_such():
    fit = mode("p ~ Dirichlet([1, 1, 1]); observe [3, 0, 1] ~ Multinomial(4, p)")
    assert fit.ok and "at an end of the range of `p`" in said(fit)
    np.testing.assert_allclose(fit["p"][0, 0], [0.75, 0, 0.25], atol=1e-6)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("p ~ Beta(0.5, 2); observe 0 ~ Binomial(5, p)", "towards an end of the range of `p`"),
        (
            "dim G = 4; s ~ HalfNormal(1); t[G] ~ Normal(0, s)\n"
            "for g in G { observe 0.1 ~ Normal(t[g], 1) }",
            "towards an end of the range of `s`",
        ),
        ("a ~ Flat(); b ~ Flat(); observe 1 ~ Normal(a + b, 1)", "fall away along `a` and `b`"),
        ("a ~ Flat(); observe true ~ Bernoulli(sigmoid(a))", "fall away along `a`"),
        ("p ~ Uniform(0, 1)", "fall away along `p`"),
        ("x ~ Flat(); factor x", "did not converge"),
        ("x ~ Normal(0, 10); observe 4 ~ Normal(x^2, 0.3)", "several modes in `x`"),
    ],
)
def test_the_verdict_fails_without_one_mode(source, words):
    fit = mode(source)
    assert not fit.ok and words in said(fit)


def test_many_coordinates():
    counts = np.random.default_rng(1).poisson(5, 3000)
    fit = mode(
        "data rows { k: int }; for r in rows { rate[r] ~ Gamma(2, 0.5); r.k ~ Poisson(rate[r]) }",
        k=counts,
    )
    assert fit.ok
    np.testing.assert_allclose(fit["rate"][0, 0], (counts + 1) / 1.5, rtol=1e-3)


def test_the_command_shows_a_point_and_claims_no_spread(tmp_path):
    model = tmp_path / "model.ppl"
    model.write_text("x ~ Gamma(3, 2)")
    text = pplc(model, "--method", "map")
    assert "value at the mode" in text and "these results are approximate" in text
    result = json.loads(pplc(model, "--method", "map", "--json"))
    assert result["approximate"] and result["plan"][0]["method"] == "map"
    assert result["variables"]["x"]["mean"] == pytest.approx(1)
    assert result["variables"]["x"]["sd"] is result["variables"]["x"]["q5"] is None


def test_the_noise_of_probes_is_not_taken_for_a_kink():
    """Neighbours are so strongly tied that single probes of the curvature differ vastly."""
    source = """dim T = 2000; x[T] ~ Normal(0.5, 1)
    for t in 2..2000 { factor -10 * (x[t] + x[t - 1] + x[t - 2] - 1.5)^2 }"""
    density = ppl.compile(source).bind().density
    request = ppl.Request(1, None, None, np.random.default_rng(1), 1, Silent())
    (summit,) = Search(density, request).summits()
    assert summit.state == "mode"
