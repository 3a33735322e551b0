"""Densities, gradients and draws of the distributions of vectors and matrices."""

import math
import re
from importlib import resources

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats
from support.built_laws import LAWS
from support.evaluate import differentiate, draw, evaluate
from support.exact import mp

BEFORE = "dim Three = 3\ndim Four = 4"
POINT = {"a": 0.3, "b": 0.45, "c": 1.7, "d": 1.0}


def matrix(a, b):
    return np.array([[2, a, 0.1], [a, 1 + b, -0.3], [0.1, -0.3, 0.8]])


def correlation(a, b):
    return np.array([[1, a, -0.2], [a, 1, b], [-0.2, b, 1]])


def lkj(eta, r):
    """Lewandowski, Kurowicka and Joe (2009), equation 16."""
    size, total = len(r), (eta - 1) * np.linalg.slogdet(r)[1]
    for k in range(1, size):
        shape = eta + (size - k - 1) / 2
        total -= (size - k) * (
            (2 * eta - 2 + size - k) * math.log(2) + special.betaln(shape, shape)
        )
    return total


MATRIX = "[[2, a, 0.1], [a, 1 + b, -0.3], [0.1, -0.3, 0.8]]"
CORRELATION = "[[1, a, -0.2], [a, 1, b], [-0.2, b, 1]]"
DENSITIES = {
    "Dirichlet(concentration = [c, d, 4]), [a, b, 1 - a - b]": lambda a, b, c, d: stats.dirichlet(
        [c, d, 4]
    ).logpdf([a, b, 1 - a - b]),
    "Multinomial(n = 9, probs = [a, b, 1 - a - b]), [2, 0, 7]": lambda a, b, c, d: (
        stats.multinomial(9, [a, b, 1 - a - b]).logpmf([2, 0, 7])
    ),
    f"MvNormal(mean = [c, 0, 1], cov = {MATRIX}), [1, d, -2]": lambda a, b, c, d: (
        stats.multivariate_normal([c, 0, 1], matrix(a, b)).logpdf([1, d, -2])
    ),
    f"MvNormal([0, 0, 1], sd = [c, 2, 3], corr = {CORRELATION}), [1, d, -2]": lambda a, b, c, d: (
        stats.multivariate_normal(
            [0, 0, 1], correlation(a, b) * np.outer([c, 2, 3], [c, 2, 3])
        ).logpdf([1, d, -2])
    ),
    f"MvStudentT(nu = c, mean = [d, 0, 1], scale = {MATRIX}), [0, d, -2]": lambda a, b, c, d: (
        stats.multivariate_t([d, 0, 1], matrix(a, b), c).logpdf([0, d, -2])
    ),
    f"LKJ(eta = c, Dim = Three), {CORRELATION}": lambda a, b, c, d: lkj(c, correlation(a, b)),
    f"LKJ(d, Three), {CORRELATION}": lambda a, b, c, d: lkj(d, correlation(a, b)),
    f"InverseWishart(nu = 2 + c, scale = d * {MATRIX}), {CORRELATION}": lambda a, b, c, d: (
        stats.invwishart(2 + c, d * matrix(a, b)).logpdf(correlation(a, b))
    ),
    "ZeroSumNormal(sd = c, Dim = Three), [a, b, -a - b]": lambda a, b, c, d: (
        stats.norm(0, c).logpdf(linalg.helmert(3) @ [a, b, -a - b]).sum()
    ),
    "Ordered(D = Gamma(c, d), Dim = Three), [a, b, 2]": lambda a, b, c, d: (
        stats.gamma(c, scale=1 / d).logpdf([a, b, 2]).sum() + math.log(6)
    ),
}


@pytest.mark.parametrize("arguments", DENSITIES)
def test_density_and_gradient(arguments):
    truth, expression = DENSITIES[arguments], f"logpdf({arguments})"
    value, slopes = differentiate(expression, list(POINT), BEFORE, **POINT)
    assert_allclose([value, evaluate(expression, BEFORE, **POINT)], truth(**POINT), rtol=1e-12)
    for name, at in POINT.items():
        before, after = (truth(**{**POINT, name: at + step}) for step in (-1e-5, 1e-5))
        assert_allclose(slopes[name], (after - before) / 2e-5, rtol=1e-7, atol=1e-9, err_msg=name)


def test_uniform_correlations_fill_the_known_volume():
    got = evaluate(
        "[logpdf(LKJ(1, Three), identity(Three)), logpdf(LKJ(1, Four), identity(Four))]", BEFORE
    )
    assert_allclose(np.exp(-got[0]), [math.pi**2 / 2, 32 * math.pi**2 / 27], rtol=1e-13)


def test_huge_counts_keep_their_digits():
    counts, probs = [10**10 + 5, 10**10 - 5, 2 * 10**10], [0.25, 0.25, 0.5]
    multinomial = mp.loggamma(sum(counts) + 1)
    dirichlet = mp.loggamma(sum(counts))
    for k, p in zip(counts, probs, strict=True):
        multinomial += k * mp.log(p) - mp.loggamma(k + 1)
        dirichlet += (k - 1) * mp.log(p) - mp.loggamma(k)
    of_counts = f"logpdf(Multinomial({sum(counts)}, {probs}), {counts})"
    got = evaluate(f"[{of_counts}, logpdf(Dirichlet({counts}), {probs})]")
    assert_allclose(got[0], [float(multinomial), float(dirichlet)], rtol=1e-12)


def follows(values, law):
    return stats.kstest(values, law.cdf).pvalue > 1e-4


def sample(distribution):
    return draw(distribution, 20_000, f"{BEFORE}\nlet a = 0.3\nlet b = 0.45")


DIRECTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 0], [1, 2, -3]])


def test_dirichlet_draws():
    x = sample("Dirichlet([0.2, 1, 4])")
    assert_allclose(x.sum(axis=1), 1)
    assert all(follows(x[:, k], stats.beta(c, 5.2 - c)) for k, c in enumerate([0.2, 1, 4]))
    assert_allclose(sample("Dirichlet(fill(1e-5, Three))").sum(axis=1), 1, rtol=1e-9)


def test_multinomial_draws():
    probs = [0.2, 0, 0.5, 0.3, 0]
    outcomes, counts = np.unique(sample(f"Multinomial(4, {probs})"), axis=0, return_counts=True)
    assert stats.chisquare(counts, 20_000 * stats.multinomial(4, probs).pmf(outcomes)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("distribution", "scale", "standard"),
    [
        (f"MvNormal([1, 2, 3], {MATRIX})", matrix(0.3, 0.45), stats.norm),
        (
            f"MvNormal([1, 2, 3], sd = [3, 1, 2], corr = {CORRELATION})",
            correlation(0.3, 0.45) * np.outer([3, 1, 2], [3, 1, 2]),
            stats.norm,
        ),
        (f"MvStudentT(2.5, [1, 2, 3], {MATRIX})", matrix(0.3, 0.45), stats.t(2.5)),
    ],
)
def test_elliptical_draws(distribution, scale, standard):
    x = sample(distribution) - [1, 2, 3]
    assert all(follows(x @ v / math.sqrt(v @ scale @ v), standard) for v in DIRECTIONS)


@pytest.mark.parametrize("eta", [0.6, 3])
def test_lkj_draws(eta):
    r = sample(f"LKJ({eta}, Four)")
    assert np.all(r == r.transpose(0, 2, 1))
    assert np.all(np.diagonal(r, axis1=1, axis2=2) == 1)
    marginal = stats.beta(eta + 1, eta + 1, -1, 2)
    assert all(follows(r[:, i, j], marginal) for i in range(4) for j in range(i))


def test_inverse_wishart_draws():
    x, scale = sample(f"InverseWishart(4.5, {MATRIX})"), matrix(0.3, 0.45)
    assert all(follows(v @ x @ v, stats.invgamma(1.25, 0, v @ scale @ v / 2)) for v in DIRECTIONS)


def test_zero_sum_draws():
    x = sample("ZeroSumNormal(2, Four)")
    assert_allclose(x.sum(axis=1), 0, atol=1e-13)
    assert all(follows(x @ v, stats.norm(0, 2)) for v in linalg.helmert(4))


def test_ordered_draws():
    levels = stats.norm(1, 2).cdf(sample("Ordered(Normal(1, 2), Four)"))
    assert all(follows(levels[:, k], stats.beta(k + 1, 4 - k)) for k in range(4))


def test_every_distribution_has_a_case():
    files = [file for file in resources.files("ppl.stdlib").iterdir() if file.name.endswith(".ppl")]
    text = "\n".join(file.read_text("utf-8") for file in files)
    covered = {call.partition("(")[0] for call in [*LAWS, *DENSITIES]}
    # The improper two have nothing but a constant density, which test_edges.py checks.
    assert set(re.findall(r"^dist ([^_]\w*)", text, re.MULTILINE)) == {*covered, "Flat", "HalfFlat"}
