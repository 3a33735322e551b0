"""Densities, tails, gradients and draws of the distributions of one value."""

import numpy as np
import pytest
from scipy import stats
from support import exact
from support.built_laws import BUILT, LAWS
from support.evaluate import differentiate, draw, evaluate
from support.exact import mp

METHODS = ("logpdf", "logcdf", "logccdf")
BEFORE = "dim Three = 3"

each_law = pytest.mark.parametrize("call", LAWS)


def rows_of(law):
    return [(x, *parameters) for parameters, places in law.points.items() for x in places]


def columns_of(law):
    return dict(zip(["x", *law.parameters.split()], zip(*rows_of(law), strict=True), strict=True))


@each_law
def test_reported_values(call):
    law = LAWS[call]
    got = evaluate(f"[{', '.join(f'{m}({call}, x)' for m in METHODS)}]", BEFORE, **columns_of(law))
    for row, values in zip(rows_of(law), got, strict=True):
        for method, value in zip(METHODS, values, strict=True):
            truth = float(getattr(law, method)(*map(mp.mpf, row)))
            # A sum of several terms has only absolute accuracy near zero.
            floor = 1e-12 if method == "logpdf" or call in BUILT else 1e-300
            assert value == pytest.approx(truth, rel=1e-10, abs=floor), (method, row)


@pytest.mark.parametrize("call", [call for call, law in LAWS.items() if law.scipy])
def test_the_truth_agrees_with_scipy(call):
    law = LAWS[call]
    parameters, places = next(iter(law.points.items()))
    frozen = law.scipy(*parameters)
    theirs = [getattr(frozen, "logpmf", None) or frozen.logpdf, frozen.logcdf, frozen.logsf]
    for x in places:
        ours = [float(getattr(law, m)(*map(mp.mpf, (x, *parameters)))) for m in METHODS]
        assert ours == pytest.approx([function(x) for function in theirs], rel=1e-9)


@each_law
@pytest.mark.parametrize("method", METHODS)
def test_gradients(call, method):
    law, columns = LAWS[call], columns_of(LAWS[call])
    has_atoms = call.startswith(("Censored", "ZeroInflated", "Hurdle"))
    names = [
        n for n, v in columns.items() if isinstance(v[0], float) and not (n == "x" and has_atoms)
    ]
    if not names:
        return
    values, slopes = differentiate(f"{method}({call}, x)", names, BEFORE, **columns)
    function = getattr(law, method)
    for i, row in enumerate(rows_of(law)):
        at = [mp.mpf(value) for value in row]
        truth = function(*at)
        if truth == -mp.inf:
            assert values[i] == -np.inf, row
            continue
        # Samplers need only absolute accuracy, and use the textbook density, whose terms grow
        # with the counts and shapes.
        terms = min(max(map(abs, row)), 1e10) if method == "logpdf" else 0
        noise = 1e-14 * (1 + terms) if method == "logpdf" or call in BUILT else 1e-300
        assert values[i] == pytest.approx(float(truth), rel=1e-10, abs=100 * noise + 1e-15), row
        for name in names:
            k = list(columns).index(name)
            slope = float(exact.derivative(function, at, k))
            floor = (100 * noise + 1e-14 * abs(float(truth))) / (abs(row[k]) or 1)
            assert slopes[name][i] == pytest.approx(slope, rel=1e-8, abs=floor), (name, row)


def with_ordinary_parameters(law):
    parameters = zip(law.parameters.split(), next(iter(law.points)), strict=True)
    return "\n".join([BEFORE, *(f"let {name} = {value}" for name, value in parameters)])


@each_law
def test_tails_are_monotone_over_all_doubles(call):
    """Truncated draws bisect that whole range."""
    sizes = 10.0 ** np.arange(-320, 308.1, 0.25)
    x = np.array([-np.inf, *-sizes[::-1], 0, *sizes, np.inf])
    both = f"[logcdf({call}, x), logccdf({call}, x)]"
    below, above = evaluate(both, with_ordinary_parameters(LAWS[call]), x=x).T
    np.testing.assert_allclose(np.exp(below) + np.exp(above), 1, rtol=1e-13)
    for tail in (below, above[::-1]):
        assert np.all(tail <= 0)
        assert np.all(tail[:-1] <= tail[1:] * (1 - 1e-13) + 1e-14)


def assert_draws_follow_the_cdf(call, before):
    x = draw(call, 20_000, before).astype(float)
    both = f"[logcdf({call}, x), logcdf({call}, under)]"
    at, under = np.exp(evaluate(both, before, x=x, under=np.nextafter(x, -np.inf))).T
    # A point mass is spread evenly over its step of the CDF.
    levels = under + (at - under) * np.random.default_rng(1).random(len(x))
    assert stats.kstest(levels, "uniform").pvalue > 1e-4
    tails = np.histogram(levels, [0, 0.002, 0.998, 1 + 1e-9])[0]
    assert stats.chisquare(tails, len(x) * np.array([0.002, 0.996, 0.002])).pvalue > 1e-4


@each_law
def test_draws(call):
    assert_draws_follow_the_cdf(call, with_ordinary_parameters(LAWS[call]))


@pytest.mark.parametrize(
    "call",
    [
        "Truncated(Normal(0, 1), lower = 50, upper = 60)",
        "Truncated(Normal(0, 1), lower = -60, upper = -50)",
        "Truncated(Poisson(0.01), lower = 29.5)",
        "Truncated(Binomial(40, 0.9), upper = 6)",
        "Truncated(Hurdle(0.4, Exponential(1)), lower = 0, upper = 2)",
        "Truncated(ZeroInflated(0.4, Normal(0, 1)), lower = 0)",
        "Censored(Truncated(Cauchy(0, 1), lower = 0), upper = 3)",
        "Hurdle(0.2, Poisson(1e-12))",
        "Mixture([1, 0, 2], [Poisson(2), Poisson(50), Binomial(9, 0.8)])",
        "Categorical([0, 3, 0, 1, 0])",
        "VonMises(3, 1.5)",
        "Beta(0.3, 0.4)",
        "StudentT(0.3, 0, 1)",
        "NegativeBinomial(1e6, 0.2)",
    ],
)
def test_awkward_draws(call):
    assert_draws_follow_the_cdf(call, "")
