"""The edges of supports and of parameter ranges, and uses that must be refused."""

from math import e, inf, log, pi, sqrt

import pytest
from support.evaluate import differentiate, draw, evaluate

import ppl
from ppl.diagnostics import PplError

VALUES = {
    "logpdf(Flat(), 1e9)": 0,
    "logpdf(HalfFlat(), 1e9)": 0,
    "logpdf(HalfFlat(), -1)": -inf,
    "logpdf(Normal(0, 1), inf)": -inf,
    "logcdf(Normal(0, 1), -inf)": -inf,
    "logcdf(Normal(0, 1), inf)": 0,
    "logpdf(Cauchy(0, 1), 1e200)": -log(pi) - 400 * log(10),
    "logcdf(Cauchy(0, 1), -1e200)": -log(pi) - 200 * log(10),
    "logpdf(Gumbel(0, 1), -800)": -inf,
    "logpdf(HalfNormal(1), 0)": log(sqrt(2 / pi)),
    "logpdf(LogNormal(0, 1), 0)": -inf,
    "logpdf(InverseGamma(2, 1), 0)": -inf,
    "logpdf(Gamma(1, 3), 0)": log(3),
    "logpdf(Gamma(2, 3), 0)": -inf,
    "logpdf(Gamma(0.5, 3), 0)": inf,
    "logpdf(Weibull(1, 2), 0)": -log(2),
    "logpdf(Weibull(2, 2), 0)": -inf,
    "logpdf(Pareto(2, 3), 2)": log(1.5),
    "logpdf(Pareto(2, 3), 1.9)": -inf,
    "logpdf(Beta(1, 4), 0)": log(4),
    "logpdf(Beta(4, 1), 1)": log(4),
    "logpdf(Beta(2, 2), 1)": -inf,
    "logpdf(Uniform(1, 3), 3)": -log(2),
    "logccdf(Uniform(1, 3), 3)": -inf,
    "logpdf(VonMises(1, 0), pi)": -log(2 * pi),
    "logpdf(Bernoulli(0), false)": 0,
    "logpdf(Bernoulli(1), false)": -inf,
    "logpdf(Bernoulli(sigmoid(far)), false)": -800,
    "logpdf(Binomial(0, 0.3), 0)": 0,
    "logpdf(Binomial(5, 1), 5)": 0,
    "logpdf(Binomial(5, 0), 1)": -inf,
    "logpdf(Binomial(5, 0.3), 6)": -inf,
    "logcdf(Binomial(5, 0), 2)": 0,
    "logcdf(Binomial(5, 1), 2)": -inf,
    "logpdf(BetaBinomial(1000000000, 1, 1), 7)": -log(1e9 + 1),
    "logpdf(Poisson(0), 0)": 0,
    "logpdf(Poisson(0), 1)": -inf,
    "logpdf(Poisson(2), 1.5)": -inf,
    "logcdf(Poisson(2), 0.7)": -2,
    "logccdf(Poisson(0), 0)": -inf,
    "logpdf(Poisson(exp(-far)), 1)": -800,
    "logpdf(NegativeBinomial(0, 2), 0)": 0,
    "logcdf(NegativeBinomial(0, 2), 0)": 0,
    "logpdf(Geometric(1), 0)": 0,
    "logcdf(Geometric(1), 3)": 0,
    "logpdf(Categorical([0, 1]), 0)": -inf,
    "logpdf(Categorical(softmax([0, 900])), 0)": -900,
    "logpdf(Dirichlet([1, 2]), [0, 1])": log(2),
    "logpdf(Multinomial(2, [0, 1]), [0, 2])": 0,
    "logpdf(Multinomial(3, [0.5, 0.5]), [1, 1])": -inf,
    "logpdf(Truncated(Exponential(1), lower = 2), 2)": 0,
    "logpdf(Truncated(Exponential(1), lower = -5, upper = inf), 2)": -2,
    "logpdf(Truncated(Exponential(1), upper = 2), 2.1)": -inf,
    "logpdf(Truncated(Geometric(0.5), lower = 1.5, upper = 3.5), 2)": log(2 / 3),
    "logpdf(Truncated(Poisson(3), lower = 4, upper = 4), 4)": 0,
    "logpdf(Truncated(Hurdle(0.25, Exponential(1)), lower = 0), 0)": log(0.25),
    "logpdf(Truncated(ZeroInflated(0.5, Normal(0, 1)), lower = 0), 0)": log(2 / 3),
    "logpdf(Censored(Exponential(2), right = true), 3)": -6,
    "logpdf(Censored(Exponential(2), right = false), 3)": log(2) - 6,
    "logpdf(Censored(Exponential(1), left = true, right = false), 1)": log(1 - 1 / e),
    "logpdf(Censored(Geometric(0.5), right = true), 1)": log(0.25),
    "logpdf(Censored(Geometric(0.5), left = true), 1)": log(0.5),
    "logpdf(Mixture([0, 1], [Normal(0, 1), Exponential(1)]), 2)": -2,
    "logpdf(ZeroInflated(0, Poisson(2)), 0)": -2,
    "logpdf(ZeroInflated(1, Poisson(2)), 0)": 0,
    "logpdf(Hurdle(0.25, LogNormal(0, 1)), 0)": log(0.25),
    "logpdf(Hurdle(0.25, Gamma(0.5, 1)), 0)": log(0.25),
}


def test_values():
    got = evaluate(f"[{', '.join(VALUES)}]", far=800.0)[0]
    assert dict(zip(VALUES, got, strict=True)) == pytest.approx(VALUES, rel=1e-12, abs=1e-14)


@pytest.mark.parametrize(
    ("expression", "t", "slope"),
    [
        ("logpdf(Gamma(1, t), 0)", 4.0, 0.25),
        ("logpdf(Gamma(1, 3), t)", 0.0, -3),
        ("logccdf(Gamma(0.5, t), 0)", 2.0, 0),
        ("logpdf(Weibull(1, t), 0)", 4.0, -0.25),
        ("logccdf(Weibull(t, 2), 0)", 0.5, 0),
        ("logccdf(Weibull(2, t), 1)", 1.0, 2),
        ("logpdf(Beta(1, t), 0)", 4.0, 0.25),
        ("logpdf(Beta(1, 4), t)", 0.0, -3),
        ("logcdf(Laplace(0, 1), t)", 0.0, 1),
        ("logccdf(Gumbel(0, 1), t)", -800.0, 0),
        ("logpdf(VonMises(0, t), 1.0471975511965976)", 0.0, 0.5),
        ("logpdf(Bernoulli(t), false)", 0.0, -1),
        ("logpdf(Binomial(5, t), 0)", 0.0, -5),
        ("logpdf(Binomial(5, t), 5)", 1.0, 5),
        ("logcdf(Binomial(5, t), 0)", 0.0, -5),
        ("logccdf(Binomial(5, t), 4)", 1.0, 5),
        ("logpdf(Poisson(t), 0)", 0.0, -1),
        ("logcdf(Poisson(t), 0)", 0.0, -1),
        ("logpdf(NegativeBinomial(t, 2), 0)", 0.0, -1),
        ("logpdf(Geometric(t), 0)", 1.0, 1),
        ("logpdf(Categorical([t, 1]), 1)", 0.0, -1),
        ("logpdf(Truncated(Exponential(t), lower = 0, upper = inf), 1)", 2.0, -0.5),
        ("logpdf(Truncated(Geometric(t), lower = 0, upper = 1), 0)", 0.5, 2 / 3),
        ("logpdf(Mixture([0, 1], [Normal(t, 1), Normal(t, 2)]), 0)", 1.0, -0.25),
        ("logpdf(ZeroInflated(t, Binomial(3, 1)), 0)", 0.5, 2),
        ("logpdf(Hurdle(0.3, Gamma(t, 1)), 0)", 2.0, 0),
    ],
)
def test_gradients(expression, t, slope):
    assert differentiate(expression, ["t"], t=t)[1]["t"][0] == pytest.approx(slope, rel=1e-12)


@pytest.mark.parametrize(
    ("distribution", "complaint"),
    [
        ("Uniform(0, inf)", "finite"),
        ("Geometric(0)", "above zero"),
        ("DiscreteUniform(3, 2)", "must not be above"),
        ("Categorical([0, 0])", "all be zero"),
        ("OrderedLogistic(0, [0, 1], Two)", "one cutpoint fewer"),
        ("MvNormal([0, 0])", "either `cov`"),
        ("MvNormal([0, 0], identity(Two), sd = [1, 1])", "either `cov`"),
        ("InverseWishart(1, identity(Two))", "`nu` must be above"),
        ("Truncated(Normal(0, 1))", "needs `lower`"),
        ("Truncated(Normal(0, 1), lower = 2, upper = 1)", "some probability"),
        ("Truncated(BetaBinomial(20000000, 1, 1), lower = 1)", "cannot be computed"),
        ("Censored(Normal(0, 1))", "either limits"),
        ("Censored(Normal(0, 1), lower = 0, right = true)", "either limits"),
        ("Censored(Normal(0, 1), right = true)", "no draws|cannot be drawn"),
        ("Censored(Poisson(1), upper = 2.5)", "whole numbers"),
        ("Ordered(Poisson(1), Two)", "continuous"),
        ("Hurdle(0.5, Poisson(0))", "other than zero"),
        ("Mixture([1, 1], [Poisson(0), Exponential(1)])", "point masses"),
        ("ZeroInflated(0.5, Censored(Normal(0, 1), lower = 0))", "point masses"),
    ],
)
def test_refusals(distribution, complaint):
    with pytest.raises(PplError, match=complaint):
        draw(distribution, 10, "dim Two = 2")


def test_a_tail_far_beyond_the_ints_does_not_wrap_round():
    source = """
    dist Halving() on count {
      fn logpdf(x) { return -(x + 1) * log(2) }
      fn logccdf(x) { return -(x + 1) * log(2) }
    }
    u ~ Uniform(1, 2)
    let far = logccdf(Halving(), 1e100 * u)
    """
    assert ppl.compile(source).fit(seed=1)["far"].max() < -1e18
