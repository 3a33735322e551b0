"""Shortened sums, integrated blocks and changed coordinates leave the posterior as it is."""

import numpy as np
import pytest
from scipy import special, stats
from support.models import half_normal, normal

import ppl
from ppl.inference.density import Density
from ppl.planning import squares
from ppl.recursion import deep_recursion


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.fixture
def shortened(monkeypatch):
    """For each sum of squares that reached the factorisation, whether it was shortened."""
    outcomes, triangle = [], squares._triangle

    def watched(*arguments):
        outcomes.append((found := triangle(*arguments)) is not None)
        return found

    monkeypatch.setattr(squares, "_triangle", watched)
    return outcomes


@deep_recursion()
def planned(source, data, method=None, *, recentring=False):
    """The density that the sampler gets."""
    problem, plan = ppl.compile(source).bind(data)._planned(method)
    return Density(problem, plan.sampled, recentring=recentring, plan=plan)


def assert_marginal(density, names, truth, points):
    assert [variable.name for variable in density.sampled] == names
    for x in np.array(points, float):
        value, gradient = density.kernel.run(x)
        assert value == pytest.approx(truth(x), rel=1e-8, abs=1e-5)
        slopes = [(truth(x + step) - truth(x - step)) / 2e-4 for step in 1e-4 * np.eye(len(x))]
        np.testing.assert_allclose(gradient, slopes, rtol=1e-4, atol=1e-4)


def assert_moments(draws, mean, sd, effective=1000):
    draws = draws.reshape(-1, *np.shape(mean))
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 4 / np.sqrt(effective)
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=4 / np.sqrt(effective))


def with_gaps(values, gaps):
    return [None if gap else value for value, gap in zip(values.tolist(), gaps, strict=True)]


def joint_normal(y, cov):
    root = np.linalg.cholesky(cov)
    return normal(np.linalg.solve(root, y)) - np.log(np.diag(root)).sum()


# Sums of squares


@pytest.mark.parametrize("span", [3e7, 600])
@pytest.mark.parametrize("method", [None, "conjugate"])
def test_a_regression_on_timestamps(shortened, rng, span, method):
    source = """
    data rows { x: real, y: real }
    a ~ Flat()
    b ~ Flat()
    variance ~ InverseGamma(2, 2)
    for r in rows { r.y ~ Normal(a + b * (r.x - 1.7e9), sqrt(variance)) }
    """
    x = 1.7e9 + np.round(span * rng.random(500))
    y = 1e9 + 3 * (x - 1.7e9) / span + rng.normal(size=500)
    dx, dy = x - x.mean(), (y - 1e9) - (y - 1e9).mean()
    slope = dx @ dy / (dx @ dx)
    variance = (2 + ((dy - slope * dx) ** 2).sum() / 2) / (2 + 498 / 2 - 1)
    sources = [source, source.replace("(r.x - 1.7e9)", "r.x")][: 1 + (span > 1e6)]
    for text in sources:
        found = ppl.compile(text).fit({"x": x, "y": y}, method=method, seed=1).to_dict()
        b = found["variables"]["b"]
        assert b["sd"] == pytest.approx(np.sqrt(variance / (dx @ dx)), rel=1e-5)
        assert abs(b["mean"] - slope) < 1e-4 * b["sd"]
        assert found["variables"]["variance"]["mean"] == pytest.approx(variance, rel=1e-5)
    assert shortened == [True] * len(sources)


def test_shortened_squares_keep_their_digits_under_large_offsets(shortened, rng):
    source = """
    data rows { x: real, y: real, se: real }
    a ~ Cauchy(0, 1e9)
    b ~ Cauchy(0, 1)
    for r in rows { r.y ~ Normal(a + b * r.x, r.se) }
    """
    dx, se = np.round(600 * rng.random(300)), rng.uniform(0.5, 2, 300)
    y = 1e9 + 0.25 * dx + se * rng.normal(size=300)
    density = planned(source, {"x": 1.7e9 + dx, "y": y, "se": se})
    for miss, b in [(0, 0.25), (0.5, 0.25 + 2**-10)]:
        a = 1e9 - 1.7e9 * b + miss
        priors = stats.cauchy.logpdf([a, b], 0, [1e9, 1]).sum()
        truth = priors + normal(y - 1e9, miss + b * dx, se)
        assert density.kernel.run(np.array([a, b]))[0] == pytest.approx(truth, abs=1e-4)
    assert shortened == [True]


@pytest.mark.parametrize("width", [1, 4])
def test_shortened_squares_with_collinear_columns_a_filter_and_gaps(shortened, rng, width):
    source = f"""
    dim K = {width}
    data rows {{ y: real, keep: bool, t: real }}
    data x: real[rows, K]
    b[K] ~ Laplace(0, 1)
    c ~ Laplace(0, 1)
    s ~ HalfNormal(1)
    for r in rows where r.keep {{
      r.y ~ Normal(dot(x[r], b) + c * r.t + exp(c) + (if r.t > 9 {{ log(c) }} else {{ 0 }}), s)
    }}
    """
    t, y = rng.normal(size=(2, 200))
    x = np.column_stack([t, 2 * t, np.zeros(200), np.ones(200)])[:, :width]
    keep, gaps = rng.random((2, 200)) < [[0.8], [0.1]]

    def truth(p):
        mean = x @ p[:-2] + p[-2] * t + np.exp(p[-2])
        terms = stats.norm.logpdf(y, mean, np.exp(p[-1]))[keep & ~gaps]
        return stats.laplace.logpdf(p[:-1]).sum() + half_normal(p[-1]) + terms.sum()

    data = {"rows": {"y": with_gaps(y, gaps), "keep": keep, "t": t}, "x": x}
    points = [[*rng.normal(size=width), c, 0.3] for c in (0.7, -0.4)]
    assert_marginal(planned(source, data), ["b", "c", "s"], truth, points)
    assert shortened == [True]


# Sparse normal blocks

INTERCEPTS = """
dim G = 12
data rows { g: G, y: real }
mu ~ Normal(OFFSET, 3)
tau ~ HalfNormal(1)
sigma ~ HalfNormal(1)
a[G] ~ Normal(mu, tau)
for r in rows { r.y ~ Normal(a[r.g], sigma) }
"""


def intercepts(rng):
    """Group 10 has one row, and group 11 has none."""
    g = np.append(rng.integers(10, size=69), 10)
    return g, rng.normal(size=12)[g] + 0.7 * rng.normal(size=70)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_marginal_density_of_varying_intercepts(rng, offset):
    g, y = intercepts(rng)
    y = (y + offset) - offset

    def truth(x):
        tau, sigma = np.exp(x)
        cov = 9 + tau**2 * (g[:, None] == g) + sigma**2 * np.eye(70)
        return half_normal(x) + joint_normal(y, cov)

    density = planned(INTERCEPTS.replace("OFFSET", str(offset)), {"g": g, "y": y + offset})
    assert_marginal(density, ["tau", "sigma"], truth, [[0, 0], [-7, 0.5], [2, -2]])


def test_varying_intercepts_against_quadrature(rng):
    g, y = intercepts(rng)
    grid = np.stack(np.meshgrid(np.linspace(-3, 1.5, 40), np.linspace(-1, 0.5, 30)), -1)
    logs, firsts, seconds = [], [], []
    for x in grid.reshape(-1, 2):
        tau, sigma = scales = np.exp(x)
        prior = 9 + tau**2 * np.eye(12)
        cov = prior[np.ix_(g, g)] + sigma**2 * np.eye(70)
        gain = np.linalg.solve(cov, prior[g]).T
        logs.append(-(scales**2).sum() / 2 + x.sum() + joint_normal(y, cov))
        firsts.append([*scales, *(gain @ y)])
        seconds.append(np.square(firsts[-1]) + np.r_[0, 0, np.diag(prior - gain @ prior[g])])
    mean, square = special.softmax(logs) @ np.array([firsts, seconds])
    fit = ppl.compile(INTERCEPTS.replace("OFFSET", "0")).fit({"g": g, "y": y}, seed=1, draws=1000)
    assert_moments(np.dstack([fit["tau"], fit["sigma"], fit["a"]]), mean, np.sqrt(square - mean**2))


@pytest.mark.parametrize("count", [1, 2, 60])
def test_a_local_level_against_the_kalman_filter(rng, count):
    source = """
    data days { y: real }
    drift ~ HalfNormal(1)
    noise ~ HalfNormal(1)
    for t in days {
      level[t] ~ if first(t) { Normal(1e6, 10) } else { Normal(level[t - 1], drift) }
      t.y ~ Normal(level[t], noise)
    }
    """
    y, gaps = 1e6 + rng.normal(size=count).cumsum(), np.arange(count) % 7 > 4

    def truth(x):
        (drift, noise), mean, variance, total = np.exp(2 * x), 0.0, 100.0, half_normal(x)
        for value, gap in zip(y - 1e6, gaps, strict=True):
            if not gap:
                total += normal(value, mean, np.sqrt(variance + noise))
                gain = variance / (variance + noise)
                mean, variance = mean + gain * (value - mean), gain * noise
            variance += drift
        return total

    density = planned(source, {"y": with_gaps(y, gaps)})
    assert_marginal(density, ["drift", "noise"], truth, [[0, 0], [-5, 1], [1, -6]])


# Long normal vectors

PROCESS = """
import gp
dim Site = 10
data rows { site: Site, y: real, gain: real }
length ~ LogNormal(0, 0.3)
noise ~ HalfNormal(1)
f ~ MvNormal(fill(2, Site), gp.matern32([0.7 * s for s in Site], 1.5, length, jitter = 0))
for r in rows { r.y ~ Normal(r.gain * f[r.site] + 1, noise) }
"""


def matern(length):
    s = np.sqrt(3) * 0.7 * np.abs(np.arange(10)[:, None] - np.arange(10)) / length
    return 1.5**2 * (1 + s) * np.exp(-s)


def assert_process(site, y, gain, points, gaps=None):
    gaps = np.zeros(len(y), bool) if gaps is None else gaps

    def truth(x):
        cov = np.outer(gain, gain) * matern(np.exp(x[0]))[np.ix_(site, site)]
        cov = (cov + np.exp(2 * x[1]) * np.eye(len(y)))[np.ix_(~gaps, ~gaps)]
        likelihood = joint_normal((y - 1 - 2 * gain)[~gaps], cov)
        return normal(x[0], 0, 0.3) + half_normal(x[1]) + likelihood

    density = planned(PROCESS, {"site": site, "y": with_gaps(y, gaps), "gain": gain})
    assert "cholesky" in ppl.ir.printer.show(density.kernel.program)
    assert_marginal(density, ["length", "noise"], truth, points)


@pytest.mark.parametrize("count", [1, 25])
def test_a_gaussian_process_with_repeated_and_unseen_sites(rng, count):
    site, gain = rng.integers(8, size=count), np.resize([1.0, -2.0, 0.0], count)
    gaps = np.arange(count) % 5 == 4
    assert_process(site, rng.normal(size=count), gain, [[0, 0], [1, -2], [-2, 3]], gaps)


def test_a_gaussian_process_with_next_to_no_noise(rng):
    points = [[0.2, log_noise] for log_noise in (-8, -14, -20)]
    assert_process(np.arange(10), rng.normal(size=10), np.ones(10), points)


def test_a_gaussian_process_is_drawn_back_given_each_draw_of_the_rest(rng):
    site, y = rng.integers(8, size=25), rng.normal(size=25)
    data = {"site": site, "y": y, "gain": np.ones(25)}
    fit = ppl.compile(PROCESS).fit(data, seed=1, chains=2, draws=1000)
    whitened = []
    for length, noise, f in zip(*map(np.concatenate, (fit[name] for name in fit)), strict=True):
        prior = matern(length)
        gain = np.linalg.solve(prior[np.ix_(site, site)] + noise**2 * np.eye(25), prior[site]).T
        root = np.linalg.cholesky(prior - gain @ prior[site])
        whitened.append(np.linalg.solve(root, f - 2 - gain @ (y - 3)))
    assert_moments(np.array(whitened), np.zeros(10), 1, effective=2000)


# Group means pooled into the intercept

# The priors of `a` and `b` and the log rate; then, in NumPy, each location and scale, and the rate.
RIDGES = {
    "crossed": (
        ("Normal(0, s)", "Normal(0, s)", "m + a[r.g] - b[r.h]"),
        lambda m, k, s, a, b: (0, s, 0, s, m + a - b),
    ),
    "located": (
        ("Normal(m, s)", "Normal(k, 2 * s)", "a[r.g] + b[r.h]"),
        lambda m, k, s, a, b: (m, s, k, 2 * s, a + b),
    ),
    "one located": (
        ("Normal(m + k^2, s)", "Normal(0, s)", "a[r.g] + b[r.h]"),
        lambda m, k, s, a, b: (m + k**2, s, 0, s, a + b),
    ),
    "scale from another intercept": (
        ("Normal(m, exp(k))", "Normal(k, s)", "a[r.g] + b[r.h]"),
        lambda m, k, s, a, b: (m, np.exp(k), k, s, a + b),
    ),
    "half located": (
        ("Normal(0.5 * m, s)", "Normal(0, s)", "m + a[r.g] + b[r.h]"),
        lambda m, k, s, a, b: (0.5 * m, s, 0, s, m + a + b),
    ),
    "located on each other's intercepts": (
        ("Normal(m + k^2, s)", "Normal(k + m^2, s)", "a[r.g] + b[r.h]"),
        lambda m, k, s, a, b: (m + k**2, s, k + m**2, s, a + b),
    ),
    "one intercept in both locations": (
        ("Normal(m, s)", "Normal(k + 0.5 * m, s)", "a[r.g] - b[r.h]"),
        lambda m, k, s, a, b: (m, s, k + 0.5 * m, s, a - b),
    ),
    "scales from each other's intercepts": (
        ("Normal(m, exp(k))", "Normal(k, exp(m))", "a[r.g] + b[r.h] + s"),
        lambda m, k, s, a, b: (m, np.exp(k), k, np.exp(m), a + b + s),
    ),
}


@pytest.mark.parametrize(("name", "groups"), [*((name, 4) for name in RIDGES), ("crossed", 1)])
def test_the_jacobian_of_pooled_effects(rng, name, groups):
    (of_a, of_b, rate), parts = RIDGES[name]
    source = f"""
    dim G = {groups}
    dim H = 3
    data rows {{ g: G, h: H, n: int }}
    m ~ Normal(0, 1)
    k ~ Normal(0, 1)
    s ~ HalfNormal(1)
    a[G] ~ {of_a}
    b[H] ~ {of_b}
    for r in rows {{ r.n ~ Poisson(exp({rate})) }}
    """
    g, h, n = rng.integers(groups, size=20), rng.integers(2, size=20), rng.poisson(2, 20)
    density = planned(source, {"g": g, "h": h, "n": n}, "nuts", recentring=True)
    assert density.space._means or name not in ("crossed", "located")
    # Whatever warm-up guesses about the data, the density must be right.
    shapes = [density.kernel.argument_shapes[block] for block in density._tuned]
    density._adopt([(rng.uniform(0, 3, shape), rng.normal(size=shape)) for shape in shapes], "")
    for x in 0.5 * rng.normal(size=(3, density.dimension)):
        m, k, s, a, b = density.values(x)
        mean_a, sd_a, mean_b, sd_b, log_rate = parts(m, k, s, a[g], b[h])
        joint = normal([m, k]) + stats.halfnorm.logpdf(s) + normal(a, mean_a, sd_a)
        joint += normal(b, mean_b, sd_b) + stats.poisson.logpmf(n, np.exp(log_rate)).sum()
        steps = 1e-6 * np.eye(len(x))
        jacobian = (density.unknowns(x + steps) - density.unknowns(x - steps)) / 2e-6
        value, gradient = density.kernel.run(x)
        assert value == pytest.approx(joint + np.linalg.slogdet(jacobian)[1], abs=1e-6)
        slopes = [density.kernel.run(x + d)[0] - density.kernel.run(x - d)[0] for d in steps]
        np.testing.assert_allclose(gradient, np.array(slopes) / 2e-6, rtol=1e-5, atol=1e-5)


def test_a_crossed_logistic_model_against_weighted_draws_from_the_prior(rng):
    source = """
    dim G = 3
    dim H = 2
    data rows { g: G, h: H, hits: int }
    m ~ Normal(0, 1)
    s ~ HalfNormal(1)
    a[G] ~ Normal(0, s)
    b[H] ~ Normal(0, s)
    for r in rows { r.hits ~ Binomial(6, sigmoid(m + a[r.g] + b[r.h])) }
    """
    data = {"g": [0, 0, 1, 1], "h": [0, 1, 0, 1], "hits": [1, 3, 4, 6]}
    assert planned(source, data, recentring=True).space._means
    prior = rng.normal(size=(400_000, 7))
    prior[:, 1] = np.abs(prior[:, 1])
    prior[:, 2:] *= prior[:, 1:2]
    p = special.expit(prior[:, :1] + prior[:, 2:5][:, data["g"]] + prior[:, 5:][:, data["h"]])
    weights = (p ** data["hits"] * (1 - p) ** (6 - np.array(data["hits"]))).prod(axis=1)
    mean, square = weights / weights.sum() @ np.array([prior, prior**2])
    fit = ppl.compile(source).fit(data, seed=1, draws=2000)
    assert_moments(np.dstack([fit[name] for name in "msab"]), mean, np.sqrt(square - mean**2), 2000)


# Priors with a pole at zero


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        ("x ~ Beta(0.25, 2)\nobserve 0 ~ Binomial(30, x)", stats.beta(0.25, 32)),
        ("x ~ Beta(0.5, 0.5)\nobserve 9 ~ Binomial(12, x)", stats.beta(9.5, 3.5)),
        ("x ~ Gamma(0.3, 2)\nobserve 0 ~ Poisson(3 * x)", stats.gamma(0.3, scale=1 / 5)),
        ("x ~ Gamma(0.4, 1)\nobserve 500 ~ Poisson(x)", stats.gamma(500.4, scale=1 / 2)),
    ],
)
def test_a_folded_prior_gives_the_closed_form(source, truth):
    density = planned(source, None, "nuts", recentring=True)
    assert density.values(np.array([0.7])) == density.values(np.array([-0.7]))
    fit = ppl.compile(source).fit(method="nuts", seed=1, draws=2000)
    assert fit.ok
    assert stats.kstest(fit["x"].ravel(), truth.cdf).statistic < 0.04
