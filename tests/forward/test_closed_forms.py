"""Predictions and scores on left-out data, against posteriors that are known in closed form."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import gammaln

import ppl


def assert_moments(draws, means, variances):
    draws = draws.reshape(-1, draws.shape[-1])
    assert np.abs((draws.mean(axis=0) - means) / np.sqrt(variances / len(draws))).max() < 5
    assert draws.var(axis=0) == pytest.approx(variances, rel=0.15)


def conditional(covariance, values, wanted, given):
    """The mean and covariance of some elements of a normal vector about 0, given others."""
    across = covariance[np.ix_(wanted, given)]
    gain = np.linalg.solve(covariance[np.ix_(given, given)], across.T).T
    return gain @ values[given], covariance[np.ix_(wanted, wanted)] - gain @ across.T


def left_out(covariance, values, units):
    everything = np.arange(len(values))
    laws = [conditional(covariance, values, u, np.setdiff1d(everything, u)) for u in units]
    return [
        stats.multivariate_normal(*law).logpdf(values[u])
        for law, u in zip(laws, units, strict=True)
    ]


def test_counts_with_exposures_and_a_reporting_step():
    model = ppl.compile("""dim Ward
        data stays { ward: Ward, days: real, falls: int, reported: int }
        rate[Ward] ~ Gamma(3, 2)
        for s in stays {
          s.falls ~ Poisson(rate[s.ward] * s.days)
          s.reported ~ Binomial(s.falls, 0.6)
        }""")
    random = np.random.default_rng(1)
    ward, days = np.repeat(["w10", "w2", "w7"], 12), random.uniform(0.5, 3, 36)
    falls = random.poisson(days * np.repeat([0.5, 2, 4], 12))
    reported = random.binomial(falls, 0.6)
    fit = model.fit({"ward": ward, "days": days, "falls": falls, "reported": reported}, seed=1)

    def posterior(wards):
        same = np.array(wards)[:, None] == ward
        return 3 + same @ falls, 2 + same @ days

    new = {"ward": ["w7", "w1", "w10", "w3", "w2"], "days": np.array([1.0, 2, 3, 4, 5])}
    shape, rate = posterior(new["ward"])
    prediction = fit.predict(new, seed=1)
    for column, share in (("falls", 1), ("reported", 0.6)):
        law = stats.nbinom(shape, rate / (rate + share * new["days"]))
        assert_moments(prediction[f"stays.{column}"], *law.stats())

    shape, rate = posterior(ward)
    thinning = stats.binom.logpmf(reported, falls, 0.6)
    exact = stats.nbinom.logpmf(falls, shape - falls, (rate - days) / rate) + thinning
    assert fit.loo().pointwise == pytest.approx(exact, abs=0.06)
    shape, rate = posterior(["w2", "w7", "w10"])
    of_rates = gammaln(shape) - shape * np.log(rate) - gammaln(3) + 3 * np.log(2)
    total = of_rates.sum() + (falls * np.log(days) - gammaln(falls + 1) + thinning).sum()
    assert fit.loo("Ward").elpd == pytest.approx(total, abs=0.01)


def test_shuffled_autoregressive_series_with_a_shared_trend_on_the_log_scale():
    model = ppl.compile("""dim Site
        data visits { site: Site, week: int, size: real } by site order week
        trend ~ Normal(0, 0.1)
        for v in visits {
          _state[v] ~ if first(v) { Normal(0, 1) } else { Normal(0.8 * _state[prev(v)], 0.6) }
          observe log(v.size) ~ Normal(_state[v] + trend * v.week, 0.5)
        }""")
    random = np.random.default_rng(2)
    cells = [(s, w) for s, weeks in (("b", 11), ("c", 8), ("a", 2)) for w in range(weeks)]
    site, week = map(np.array, zip(*random.permutation(np.array(cells, object)), strict=True))
    covariance = (site[:, None] == site) * 0.8 ** np.abs(week[:, None] - week)
    covariance += 0.01 * np.outer(week, week) + 0.25 * np.eye(len(week))
    logs = random.multivariate_normal(np.zeros(len(week)), covariance)
    is_old = (site == "b") & (week < 8) | (site == "c") & (week < 6)
    old, new = np.flatnonzero(is_old), np.flatnonzero(~is_old)
    rows = pl.DataFrame({"site": site, "week": week, "size": np.exp(logs)})
    fit = model.fit(rows[old], seed=1)

    drawn = np.log(fit.predict(rows[new].drop("size"), seed=1)["visits.size"])
    mean, joint = conditional(covariance, logs, new, old)
    assert_moments(drawn, mean, np.diag(joint))
    assert np.cov(drawn.reshape(-1, len(new)).T) == pytest.approx(joint, abs=0.15)
    exact = left_out(covariance[np.ix_(old, old)], logs[old], np.arange(len(old))[:, None])
    assert np.sort(fit.loo().pointwise) == pytest.approx(np.sort(exact), abs=0.06)


def test_crossed_effects_of_which_one_or_both_are_new():
    model = ppl.compile("""dim Judge
        dim Wine
        data marks { judge: Judge, wine: Wine, mark: real }
        bias[Judge] ~ Normal(0, 1)
        quality[Wine] ~ Normal(0, 2)
        for m in marks { m.mark ~ Normal(bias[m.judge] + quality[m.wine], 1) }""")
    random = np.random.default_rng(3)
    judge = np.array([*np.repeat(list("bdfh"), 6), *"aabhz"])
    wine = np.array([*np.tile(list("mnopqr"), 4), *"mlllr"])
    covariance = (judge[:, None] == judge) + 4.0 * (wine[:, None] == wine) + np.eye(len(wine))
    marks = random.multivariate_normal(np.zeros(len(wine)), covariance)
    rows, old, new = pl.DataFrame({"judge": judge, "wine": wine, "mark": marks}), 24, 5
    fit = model.fit(rows.head(old), seed=1)

    drawn = fit.predict(rows.tail(new).drop("mark"), seed=1)["marks.mark"]
    mean, joint = conditional(covariance, marks, old + np.arange(new), np.arange(old))
    assert_moments(drawn, mean, np.diag(joint))
    assert np.cov(drawn.reshape(-1, new).T) == pytest.approx(joint, abs=0.4)
    units = [np.flatnonzero(wine[:old] == label) for label in "mnopqr"]
    exact = left_out(covariance[:old, :old], marks[:old], units)
    assert fit.loo("Wine").pointwise == pytest.approx(exact, abs=0.1)


def test_a_mixture_of_regressions_with_an_unknown_share():
    model = ppl.compile("""data rows { x: real, y: real }
        share ~ Beta(2, 2)
        for r in rows {
          rises ~ Bernoulli(share)
          r.y ~ if rises { Normal(2 * r.x, 1) } else { Laplace(-r.x, 0.5) }
        }""")
    random = np.random.default_rng(4)
    x = random.uniform(0, 2, 30)
    y = random.normal(np.where(random.random(30) < 0.7, 2 * x, -x))
    fit = model.fit({"x": x, "y": y}, seed=1)
    share = np.linspace(0, 1, 2001)[:, None]
    each = share * stats.norm.pdf(y, 2 * x) + (1 - share) * stats.laplace.pdf(y, -x, 0.5)
    weights = share * (1 - share) * each.prod(axis=1, keepdims=True)
    weights /= weights.sum()

    assert fit.loo().pointwise == pytest.approx(-np.log((weights / each).sum(axis=0)), abs=0.03)
    new, rising = np.array([0.0, 1, 5]), (weights * share).sum()
    mean = (3 * rising - 1) * new
    square = rising * (4 * new**2 + 1) + (1 - rising) * (new**2 + 0.5)
    assert_moments(fit.predict({"x": new}, seed=1)["rows.y"], mean, square - mean**2)
