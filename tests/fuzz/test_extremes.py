"""Numbers at the ends of their types give the right answer, or an error that names the place."""

import numpy as np
import pytest
from scipy import stats
from support.models import assert_density, assert_values, errors, normal

import ppl

TABLE = "data rows { a: int, b: int, x: real }\nm ~ Normal(0, 1)\n"
CELLS = {"a": [5, 2**52], "b": [2, 0], "x": [1.0, 0.0]}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("r.a // r.b", "divisor of `//` is 0"),
        ("r.a % r.b", "divisor of `%` is 0"),
        ("r.a // r.x", "divisor of `//` is 0"),
        ("r.a % r.x", "divisor of `%` is 0"),
        ("r.a * r.a", "beyond 64 bits"),
        ("r.a * 2047 + r.a", "beyond 64 bits"),
        ("-r.a * 2047 - 2 * r.a", "beyond 64 bits"),
        ("sum(r.a + k for k in 0..3000)", "beyond 64 bits"),
    ],
)
def test_arithmetic_without_an_answer_names_its_row(value, words):
    model = ppl.compile(f"{TABLE}for r in rows {{ observe 1 ~ Normal(m + ({value}), 1) }}")
    (found,) = errors(lambda: model.bind(CELLS))
    assert (found.code, found.place) == ("E0401", "data, index 1")
    assert words in found.message


def test_arithmetic_that_just_fits_or_is_not_reached():
    expected = {
        "rows.a * 2047 % 1000": [235, 2**52 * 2047 % 1000],
        "[if r.b > 0 { r.a * r.a // r.b } else { 0 } for r in rows]": [12, 0],
    }
    assert_values(TABLE, CELLS, expected)


def test_a_recurrence_that_overflows():
    source = "dim N = 30\nfor n in N { let f[n] = if n == 0 { 1 } else { n * f[n - 1] } }"
    (found,) = errors(lambda: ppl.compile(source + "\nx ~ Normal(f[29], 1)").bind())
    assert (found.code, found.place) == ("E0401", "N 21")


def test_an_unknown_divisor_of_zero():
    model = ppl.compile("k ~ DiscreteUniform(0, 2)")
    (found,) = errors(lambda: model.fit(query="6 // k", seed=1))
    assert found.message == "the divisor of `//` is 0"
    assert set(
        model.fit(query="if k > 0 { 6 // k } else { 1 }", seed=1)
        .posterior.variables[-1]
        .draws.ravel()
    ) == {1, 3, 6}


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e160, 1e200])
def test_a_scale_whose_square_is_no_double(unit):
    z = np.random.default_rng(0).normal(size=70)
    source = f"data rows {{ y: real }}\nm ~ Normal(0, 1)\nrows.y ~ Normal(m * {unit}, {unit})"
    assert_density(
        source, {"y": z * unit}, 1, lambda x: normal(x) + normal(z, x) - len(z) * np.log(unit)
    )
    fit = ppl.compile(source).fit({"y": z * unit}, seed=1, threads=1)
    assert fit["m"].mean() == pytest.approx(z.sum() / 71, abs=0.02)


@pytest.mark.parametrize("logit", ["let l = 800", "data l: real = -800", "l ~ Normal(800, 1)"])
def test_a_move_that_underflows(logit):
    source = f"""data rows {{ y: real }}\n{logit}\nm ~ Normal(20, 1)
    for t in rows {{
      z[t] ~ Bernoulli(if first(t) {{ 0.5 }}
        else if z[prev(t)] {{ sigmoid(l) }} else {{ sigmoid(-l) }})
      t.y ~ Normal(m * z[t], 0.3)
    }}"""
    y = np.array([0, 0, 0, 20, 20, 20.0])
    bound = ppl.compile(source).bind({"y": y})
    # All other paths are less likely by a factor of exp(1000) or more.
    moves = -3200 if "-" in logit else -800
    truth = np.log(0.5) + moves + (6 * stats.norm.logpdf(0, 0, 0.3)) + bound.dimension * normal(0)
    value, gradient = bound.log_density_gradient([800.0, 20.0][-bound.dimension :])
    assert value == pytest.approx(truth)
    assert np.isfinite(gradient).all()


def test_a_ruinous_action_does_not_blur_the_others():
    source = "dim A = 3\ndecide d in A\nutility [-1e20, 1, 2][d]"
    assert ppl.compile(source).fit(seed=1).decisions.choose("d") == 2


def test_a_shortened_regression_that_cannot_start():
    source = "data rows { y: real }\nm ~ Cauchy(0, 1)\nrows.y ~ Normal(m, 1)\nfactor log(-1 - m^2)"
    (found,) = errors(lambda: ppl.compile(source).fit({"y": np.arange(100.0)}, seed=1))
    assert (found.code, found.span.line) == ("E0601", 4)
