"""A change point is summed out by running totals, against the plain sum over its values."""

import numpy as np
import pytest
from scipy import special, stats
from support.models import assert_density, normal
from support.programs_checks import compiling, cutting

import ppl

RNG = np.random.default_rng(0)
ROWS = {
    "g": RNG.choice(["a", "b"], 23),
    "day": RNG.integers(-3, 20, 23),
    "time": np.r_[RNG.uniform(-3, 20, 19), 4.0, 7.0, -1e30, 1e30],
    "y": RNG.normal(size=23),
}
HEAD = "dim G\ndata rows { g: G, day: int, time: real, y: real }\nm ~ Normal(0, 1)\n"
VALUES = np.arange(2, 15)[:, None]
POSITION, DAY, TIME, Y = np.arange(23), ROWS["day"], ROWS["time"], ROWS["y"]


def summed(logs):
    return special.logsumexp(logs.sum(axis=1)) - np.log(len(VALUES))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("r < c", POSITION < VALUES),
        ("r >= c + 2", POSITION >= VALUES + 2),
        ("c - r.day < 1", VALUES - DAY < 1),
        ("r.day <= c", DAY <= VALUES),
        ("r.time < c", TIME < VALUES),
        ("r.time <= c", TIME <= VALUES),
        ("r.time > c", TIME > VALUES),
        ("r.time >= c", TIME >= VALUES),
        ("r >= c and r < c + 3", (POSITION >= VALUES) & (POSITION < VALUES + 3)),
        ("r < 2 * c", POSITION < 2 * VALUES),
    ],
)
def test_each_way_to_compare(condition, holds):
    source = f"""{HEAD}c ~ DiscreteUniform(2, 14)
    for r in rows {{ r.y ~ Normal(if {condition} {{ m }} else {{ 1 - m }}, 1) }}"""

    def truth(x):
        return normal(x) + summed(stats.norm.logpdf(Y, np.where(holds, x, 1 - x)))

    assert_density(source, ROWS, 1, truth)


def test_one_for_each_group_with_rows_that_rule_values_out():
    source = f"""{HEAD}c[G] ~ DiscreteUniform(2, 14)
    for r in rows {{
      r.y ~ Normal(m * (r < c[r.g]), 1)
      if r == 5 {{ observe r < c[r.g] }}
    }}"""

    def truth(x):
        logs = stats.norm.logpdf(Y, x * (POSITION < VALUES))
        logs[VALUES[:, 0] <= 5, 5] = -np.inf
        return normal(x) + sum(summed(logs[:, ROWS["g"] == g]) for g in "ab")

    assert_density(source, ROWS, 1, truth)
    with compiling(8), cutting():
        assert_density(source, ROWS, 1, truth)


def test_a_long_series_is_still_summed_out():
    y = np.random.default_rng(1).poisson(np.where(np.arange(50_000) < 7000, 3, 3.5))
    source = """data rows { y: int }\nc ~ DiscreteUniform(0, len(rows) - 1)\na ~ Gamma(3, 1)
    for t in rows { t.y ~ Poisson(if t < c { a } else { 3.5 }) }"""
    bound = ppl.compile(source).bind({"y": y})
    gains = np.r_[0, np.cumsum(stats.poisson.logpmf(y, 3) - stats.poisson.logpmf(y, 3.5))[:-1]]
    truth = stats.poisson.logpmf(y, 3.5).sum() + special.logsumexp(gains) - np.log(len(y))
    truth += stats.gamma.logpdf(3, 3) + np.log(3)
    assert bound.log_density_gradient([np.log(3)])[0] == pytest.approx(truth, rel=1e-11)
