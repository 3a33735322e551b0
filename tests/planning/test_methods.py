"""Methods that are asked for by name."""

import numpy as np
import pytest
from scipy import special, stats
from support.posteriors import ROWS, Grid, assert_moments, fit, methods, nodes, refusal

y = ROWS["y"]
COIN, HALF = (f"p ~ Beta(2, 3); rows.b ~ Bernoulli({p})" for p in ("p", "p / 2"))
COUNT = "n ~ Poisson(3); observe 2 ~ Normal(n, 1)"


@pytest.mark.parametrize("method", ["nuts", "hmc", "mala", "metropolis", "slice", "gibbs"])
def test_each_sampler_gives_the_same_posterior(method):
    found = fit("m ~ Normal(0, 1); t ~ Gamma(3, 2); rows.y ~ Normal(m, 1 / sqrt(t))", method)
    assert methods(found) == {"m": method, "t": method}

    def density(m, t):
        prior = stats.norm.logpdf(m) + stats.gamma.logpdf(t, 3, scale=0.5)
        return prior, stats.norm.logpdf(y, m, t**-0.5)

    Grid(density, m=nodes(-5, 5, 80), t=nodes(0, 12, 80)).assert_matches(found)


@pytest.mark.parametrize(
    ("source", "method", "reason"),
    [
        (HALF, "conjugate", "in a way that no beta allows (line 2)"),
        (HALF, "enumerate", "it is not discrete"),
        (COUNT, "enumerate", "too many values"),
        (COUNT, "nuts", "too many values"),
        (COIN, "kalman", "not a linear-Gaussian chain"),
        (COIN, "collapsed-gibbs", "a Dirichlet one's counts"),
        (COIN, "forward", "evidence bears on it"),
        ("p ~ Dirichlet(fill(1, C)); rows.c ~ Categorical(p)", "slice", "constrain each other"),
        ("R ~ LKJ(2, K); observe [1, 1] ~ MvNormal([0, 0], R)", "gibbs", "no conjugate family"),
        ("m ~ Flat(); rows.y ~ Normal(m, 1)", "importance", "improper"),
        (COIN, "search", "it is continuous"),
        (COIN, "gibs", "there is no method"),
    ],
)
def test_a_method_that_cannot_apply_says_why(source, method, reason):
    error = refusal(source, method)
    assert error.code == "E0502"
    assert reason in error.message


def test_an_unknown_with_point_masses_is_refused():
    assert refusal("x ~ ZeroInflated(0.3, Gamma(2, 2)); observe 1 ~ Normal(x, 1)").code == "E0501"


def test_importance_gives_the_evidence_and_its_pareto_k():
    found = fit(COIN, "importance")
    assert found.ok
    assert_moments(found, "p", stats.beta.mean(6, 5), stats.beta.std(6, 5))
    evidence = special.betaln(6, 5) - special.betaln(2, 3)
    assert found.posterior.log_evidence == pytest.approx(evidence, abs=0.01)
    assert "Pareto k" in found.posterior.findings[0].message


def test_importance_far_from_the_prior_is_not_trusted(monkeypatch):
    monkeypatch.setattr("ppl.inference.importance.MAX_PROPOSALS", 100_000)
    assert not fit("m ~ Normal(0, 1); observe 9 ~ Normal(m, 0.3)", "importance").ok
    error = refusal("m ~ Normal(0, 1); observe m > 9", "importance")
    assert "none of 100,000 draws" in error.message


def test_what_no_evidence_bears_on_is_drawn_forward():
    found = fit(f"{COIN}; next ~ Poisson(p * rows.w[0])")
    assert methods(found) == {"p": "conjugate", "next": "forward"}
    mean, variance = stats.beta.mean(6, 5) / 2, stats.beta.var(6, 5) / 4
    assert_moments(found, "next", mean, np.sqrt(mean + variance))
