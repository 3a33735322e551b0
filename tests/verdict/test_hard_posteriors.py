"""With default settings a hard posterior gets the right answer, or a verdict that fails."""

import math

import numpy as np
import pytest
from scipy import stats
from support.commands import pplc

import ppl
from ppl.planning import augmentation
from ppl.sampling import lengths

SEEDS = (1, 2, 3)
FUNNEL = "v ~ Normal(0, 3); x ~ Flat(); factor -x^4 * exp(-2 * v) - v / 2"


def fits(source, data=None, seeds=SEEDS, **options):
    bound = ppl.compile(source).bind(data)
    return [bound.fit(seed=seed, threads=1, **options) for seed in seeds]


def record(fit, name):
    return fit.to_dict()["variables"][name]


def said(fit):
    return " ".join(f"{each.message} {each.advice}" for each in fit.posterior.findings)


def assert_right(fit, name, mean, sd):
    found = record(fit, name)
    assert fit.ok, said(fit)
    error = sd / math.sqrt(found["ess_bulk"])
    assert abs(found["mean"] - mean) < 4.5 * error
    assert abs(found["sd"] - sd) < 7 * error


def assert_right_or_refused(fit, name, mean, sd):
    if fit.ok:
        assert_right(fit, name, mean, sd)
    else:
        assert any(each.fatal and each.advice for each in fit.posterior.findings)


def on_grid(points, log_density):
    weights = np.exp(log_density - log_density.max())
    mean = np.average(points, weights=weights)
    return mean, math.sqrt(np.average((points - mean) ** 2, weights=weights))


def two_hills(first, second, share):
    parts = f"log({share}) + logpdf(Normal({first}, 1), x), logpdf(Normal({second}, 1), x)"
    return f"x ~ Normal(0, 100); factor logsumexp([{parts}])"


def test_a_funnel_that_can_be_non_centred():
    source = "v ~ Normal(0, 3); x ~ Normal(0, exp(v / 2)); observe 0.0 ~ StudentT(4, x, 1e6)"
    for fit in fits(source):
        assert_right(fit, "v", 0, 3)


@pytest.mark.parametrize("is_dear", [False, True])
def test_a_funnel_that_cannot(is_dear, monkeypatch):
    if is_dear:
        monkeypatch.setattr(lengths, "_AFFORDABLE", 1.0)
    for fit in fits(FUNNEL, seeds=range(6)):
        assert_right_or_refused(fit, "v", 0, 3)


X = np.linspace(-100, 100, 40_001)
normal = stats.norm.logpdf


def hills(first, second, share):
    return normal(X, 0, 100) + np.logaddexp(math.log(share) + normal(X, first), normal(X, second))


MODES = {
    "equal": (two_hills(-8, 8, 1), hills(-8, 8, 1)),
    "unequal": (two_hills(-8, 8, 0.25), hills(-8, 8, 0.25)),
    "one far from every start": (two_hills(0, 50, 1), hills(0, 50, 1)),
    "the near one is a decoy": (two_hills(0, 50, 1e-9), hills(0, 50, 1e-9)),
    "in slice steps": (two_hills(0, 50, 1) + " + 1e-6 * floor(x)", hills(0, 50, 1)),
    "beside sweeps": (
        two_hills(0, 50, 1) + "; n ~ Poisson(3); observe 1.0 ~ Normal(n, 2)",
        hills(0, 50, 1),
    ),
    "two roots": (
        "x ~ Normal(0, 100); observe 0.0 ~ Normal((x - 10) * (x - 40), 10)",
        normal(X, 0, 100) + normal((X - 10) * (X - 40), 0, 10),
    ),
    "a discrete parent": (
        "z ~ Bernoulli(0.5); x ~ Normal(10 + 20 * z, 1); observe true ~ Bernoulli(sigmoid(x))",
        np.logaddexp(normal(X, 10), normal(X, 30)),
    ),
    "heavy tails in conflict": (
        "x ~ StudentT(20, 0, 1); observe 60.0 ~ StudentT(20, x, 1)",
        stats.t.logpdf(X, 20) + stats.t.logpdf(X - 60, 20),
    ),
}


@pytest.mark.parametrize("name", MODES)
def test_several_modes(name):
    source, log_density = MODES[name]
    for fit in fits(source):
        assert_right_or_refused(fit, "x", *on_grid(X, log_density))


def test_a_mode_that_was_missed_is_named_and_exits_with_3(tmp_path):
    (tmp_path / "model.ppl").write_text(two_hills(0, 50, 1))
    assert "`x` is near 50" in " ".join(pplc(tmp_path / "model.ppl", "--seed", 1, status=3).split())
    assert not fits(two_hills(0, 50, 1), seeds=[1], method="laplace")[0].ok


def test_a_far_mode_without_mass_raises_no_alarm():
    for fit in fits(two_hills(50, 0, 1e-4)):
        assert_right(fit, "x", 0, 1)


@pytest.mark.parametrize(
    "source",
    [
        "a ~ Flat(); b ~ Flat(); observe 1.0 ~ Normal(a + b, 1)",
        "b ~ Flat(); for i in 1..3 { observe true ~ Bernoulli(sigmoid(b * i)) }",
        "s ~ HalfNormal(1); m ~ Normal(0, 1); for i in 0..2 { observe 1.0 ~ Normal(m, s) }",
        "b ~ Flat(); observe 300 ~ Binomial(600, 0.1 + 0.8 * sigmoid(b))",
    ],
    ids=["flat direction", "separation", "infinite density", "low plateau"],
)
def test_improper_posteriors_fail(source):
    for fit in fits(source, seeds=(1, 2), draws=500):
        assert not fit.ok
        assert "prior" in said(fit) or "scale" in said(fit)


@pytest.mark.parametrize(
    ("source", "has_mean"),
    [
        ("x ~ Cauchy(0, 1)", False),
        ("x ~ Cauchy(0, 1); observe true ~ Bernoulli(sigmoid(x))", False),
        ("x ~ HalfCauchy(1); observe true ~ Bernoulli(sigmoid(x))", False),
        ("x ~ StudentT(2, 0, 1); observe true ~ Bernoulli(sigmoid(x))", True),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); let x = a / b", False),
    ],
)
def test_moments_that_do_not_exist_are_left_out(source, has_mean):
    for fit in fits(source):
        found = record(fit, "x")
        assert (found["mean"] is not None, found["sd"]) == (has_mean, None)
        assert found["q5"] < found["q50"] < found["q95"]
        assert "tails of `x`" in said(fit)


@pytest.mark.parametrize("law", ["Beta(0.02, 5)", "StudentT(5, 0, 1)", "Gamma(0.5, 1)"])
def test_moments_that_exist_are_kept(law):
    for fit in fits(f"p ~ {law}; let x = 2 * p"):
        assert record(fit, "x")["sd"] > 0
        assert not fit.posterior.findings


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_extreme_scales(scale):
    for fit in fits(f"m ~ Normal(0, {scale}); observe {scale} ~ StudentT(1e4, m, {scale})"):
        assert_right(fit, "m", scale / 2, scale / math.sqrt(2))
    mean = scale / math.sqrt(2 * math.pi)
    for fit in fits(f"m ~ Normal(0, {scale}); observe true ~ Bernoulli(0.25 + 0.5 * (m > 0))"):
        assert_right(fit, "m", mean, math.sqrt(scale**2 - mean**2))


def test_a_large_offset():
    for fit in fits("m ~ Normal(0, 1e13); observe 1e12 ~ StudentT(10, m, 1)"):
        assert_right(fit, "m", 1e12, math.sqrt(10 / 8))


def test_a_hard_tie_is_solved_by_weighting():
    source = "dim D = 40; z[D] ~ Bernoulli(0.3); observe sum(z) == 8"
    assert_right(fits(source, seeds=[1])[0], "z[0]", 0.2, 0.4)


def test_chains_that_agree_within_a_tie_fail():
    source = "a ~ Poisson(0.02); b ~ Poisson(1); observe a + b == 1"
    for fit in fits(source, method="slice"):
        assert not fit.ok
        assert "ties values of `a` and `b`" in said(fit)
    assert "Try `--method importance`" in said(fits(source, seeds=[1], draws=500)[0])


def test_an_inequality_is_no_tie():
    (fit,) = fits("a ~ Poisson(3); b ~ Poisson(3); observe a + b > 4", seeds=[1])
    assert fit.ok
    assert [step.method for step in fit.posterior.plan] == ["slice"]


def test_a_second_attempt_cannot_hide_the_modes_that_the_first_saw(monkeypatch):
    monkeypatch.setattr(augmentation, "_GIBBS_GRADIENTS", 0)
    monkeypatch.setattr(augmentation, "_WORTH_GIBBS", 0)
    source = """data rows { k: int }
    a ~ Beta(1, 1); b ~ Beta(1, 1)
    for r in rows { _z[r] ~ Bernoulli(0.5); r.k ~ Binomial(40, if _z[r] { a } else { b }) }"""
    (fit,) = fits(source, {"rows": {"k": [4, 36] * 20}}, seeds=[1], chains=12)
    assert not fit.ok and "different modes" in said(fit)
    assert "second run" not in said(fit) and "started again" not in said(fit)


def test_gibbs_steps_that_mix_too_slowly_give_way_to_nuts(monkeypatch):
    monkeypatch.setattr(augmentation, "_GIBBS_GRADIENTS", 0)
    monkeypatch.setattr(augmentation, "_WORTH_GIBBS", 0)
    monkeypatch.setattr(lengths, "MAX_ITERATIONS", 1000)
    source = """data rows { y: real }
    p ~ Beta(2, 2)
    for r in rows { _z[r] ~ Bernoulli(p); r.y ~ Normal(1e-6 * _z[r], 1) }"""
    (fit,) = fits(source, {"rows": {"y": np.zeros(500)}}, seeds=[1])
    assert_right(fit, "p", 0.5, math.sqrt(0.05))
    assert "started again with `--method nuts`" in said(fit)


def test_a_level_that_drifts_too_little_for_the_filter():
    source = """data rows { y: real }
    size ~ Normal(-18, 1)
    for r in rows {
      x[r] ~ if first(r) { Normal(0, 10) } else { Normal(x[prev(r)], exp(size)) }
      r.y ~ Normal(x[r], 1)
    }"""
    y = np.linspace(4, 6, 10)
    (fit,) = fits(source, {"rows": {"y": y}}, seeds=[1])
    assert_right(fit, "size", -18, 1)
    assert_right(fit, "x[5]", y.sum() / 10.01, 10.01**-0.5)


def test_group_effects_that_dwarf_the_prior_of_their_intercept():
    source = """data rows { y: real }
    mu ~ Normal(0, 5); tau ~ HalfCauchy(5); theta[rows] ~ Normal(mu, tau)
    for r in rows { r.y ~ Normal(theta[r], 10) }"""
    y, tau = np.array([1131.0, 811, -1291, -2705, 4782, -428, 5189, -1858]), np.arange(1.0, 5e4)
    # Beside such effects, the noise and the intercept are next to nothing.
    log_density = stats.cauchy.logpdf(tau, 0, 5) + normal(y[:, None], 0, tau).sum(axis=0)
    for fit in fits(source, {"rows": {"y": y}}, seeds=[2]):
        assert_right(fit, "tau", *on_grid(tau, log_density))


def test_a_mean_of_bounded_values_keeps_its_moments():
    source = """data rows { y: real }
    _p[rows] ~ Beta(0.02, 50); let x = mean(_p[r] for r in rows where r.y > 0)"""
    (fit,) = fits(source, {"rows": {"y": [1.0, 2.0, -1.0]}}, seeds=[1])
    assert record(fit, "x")["sd"] > 0
    assert not fit.posterior.findings
