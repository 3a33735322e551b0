"""Where a gradient would mislead, and where it only seems so."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support.posteriors import ROWS, Grid, assert_moments, bind, cases, fit, methods, nodes

x, y, w = ROWS["x"], ROWS["y"], ROWS["w"]


def between(ends):
    """Quadrature that respects the jumps."""
    parts = [nodes(low, high, 20) for low, high in itertools.pairwise(ends)]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


JUMPS = {
    "for r in rows { r.y ~ Normal(if r.x > v { 1 } else { 0 }, 1) }": lambda v: x > v,
    "for r in rows { if r.x > v { r.y ~ Normal(1, 1) } else { r.y ~ Normal(0, 1) } }": lambda v: (
        x > v
    ),
    "rows.y ~ Normal(floor(v), 1)": np.floor,
    "rows.y ~ Normal(v % 1, 1)": lambda v: v % 1,
}


@pytest.mark.parametrize("likelihood", JUMPS)
def test_a_jump_gets_slice_steps(likelihood):
    found = fit(f"v ~ Normal(0, 1)\n{likelihood}")
    assert methods(found) == {"v": "slice"}
    assert "line 3" in found.posterior.plan[0].why
    Grid(
        lambda v: [stats.norm.logpdf(v), stats.norm.logpdf(y, JUMPS[likelihood](v))],
        v=between(np.union1d(x, np.arange(-6, 7))),
    ).assert_matches(found)


@pytest.mark.parametrize(
    "likelihood",
    [
        "r.y ~ Normal(max(r.x - v, 0), 1)",
        "r.y ~ Normal(if r.x > v { 2 * (r.x - v) } else { 0 }, 1)",
        "r.y ~ Normal((r.x > v) * (r.x - v), 1)",
        "r.y ~ Normal(if v < 0 { -v } else { v }, 1)",
        "if r.x > v { r.y ~ Normal(r.x - v, 1) } else { r.y ~ Normal(0, 1) }",
        "r.y ~ Truncated(Laplace(v, 1), lower = -2, upper = 3)",
    ],
)
def test_a_hinge_is_no_jump(likelihood):
    assert methods(bind(f"v ~ Normal(0, 1); for r in rows {{ {likelihood} }}").plan()) == {
        "v": "nuts"
    }


def test_data_bound_an_unknown_from_below():
    found = fit("end ~ Gamma(3, 1); rows.w ~ Uniform(0, end)")
    assert methods(found) == {"end": "slice"}
    truth = Grid(lambda end: [stats.gamma.logpdf(end, 3), -6 * np.log(end)], end=nodes(w.max(), 30))
    truth.assert_matches(found)


def test_an_observed_order():
    found = fit("a ~ Normal(0, 1); b ~ Normal(0, 1); observe a < b")
    assert set(methods(found).values()) == {"slice"}
    assert_moments(found, "b", np.pi**-0.5, np.sqrt(1 - 1 / np.pi))


def test_unbounded_counts_move_beside_nuts():
    found = fit("rate ~ HalfCauchy(2); n ~ Poisson(rate); observe 3 ~ Binomial(n, 0.8)")
    assert methods(found) == {"rate": "nuts", "n": "slice"}

    def density(rate, n):
        prior = stats.halfcauchy.logpdf(rate, scale=2) + stats.poisson.logpmf(n, rate)
        return prior, stats.binom.logpmf(3, n, 0.8)

    Grid(density, rate=nodes(0, 60), n=cases(range(3, 30))).assert_matches(found)


def test_slice_steps_on_a_density_that_sums_out_a_chain():
    found = fit("""n ~ Poisson(1)
    for r in rows {
      z[r] ~ Bernoulli(if first(r) { 0.5 } else if z[prev(r)] { 0.7 } else { 0.3 })
      r.y ~ Normal(z[r] * n, 1)
    }""")

    def density(n, z):
        moves = stats.bernoulli.logpmf(np.diff(z) == 0, 0.7)
        return stats.poisson.logpmf(n, 1), moves, stats.norm.logpdf(y, z * n)

    assert methods(found) == {"n": "slice", "z": "enumerate"}
    Grid(density, n=cases(range(15)), z=cases([0, 1], 6)).assert_matches(found)


def test_slice_steps_learn_their_width():
    found = fit("a ~ DiscreteUniform(0, 5000000); observe 2500000 ~ Normal(a, 100000)")
    assert found.ok
    assert_moments(found, "a", 2.5e6, 1e5)


def test_a_wide_integer_stays_in_its_range():
    found = fit("""dim D = 500; a ~ DiscreteUniform(0, 5000); u ~ Normal(0, 1)
    for d in D { factor a * (d + 0.5) / 125000000 + tanh(u) * (a == -1) }""")
    assert methods(found)["a"] == "slice"
    Grid(lambda a: [a / 1000], a=cases(range(5001))).assert_matches(found)
