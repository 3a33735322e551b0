"""Empty cells that have a model."""

import numpy as np
import pytest
from scipy import stats
from support.posteriors import ROWS, Grid, assert_exact, assert_moments, cases, fit, methods, nodes

import ppl

x, y, c = ROWS["x"], ROWS["y"], ROWS["c"]
OTHERS = np.arange(6) != 2


def test_a_missing_outcome_drops_out():
    found = fit("m ~ Normal(0, 1); rows.y ~ Normal(m, 1)", empty={"y": [2]})
    assert_exact(found, "m", stats.norm(y[OTHERS].sum() / 6, 6**-0.5))


def test_a_missing_predictor_is_imputed():
    source = "v ~ Normal(0, 1); for r in rows { r.x ~ Normal(0, 1); r.y ~ Normal(v * r.x, 1) }"

    def density(v, cell):
        filled = np.where(OTHERS, x, cell)
        return stats.norm.logpdf(v), stats.norm.logpdf(filled), stats.norm.logpdf(y, v * filled)

    truth = Grid(density, v=nodes(-5, 5, 80), cell=nodes(-6, 6, 80))
    truth.assert_matches(fit(source, empty={"x": [2]}), **{"rows.x": lambda cell, **_: cell})


@pytest.mark.parametrize(("sd", "method"), [(1, None), (1, "importance"), (np.inf, None)])
def test_a_missing_category(sd, method):
    """With no evidence on it, it is drawn forward."""
    likelihood = 'r.y ~ Normal(["u": 0, "v": 1, "w": 2][r.c], 1)' if sd == 1 else ""
    source = f"""p ~ Dirichlet(fill(1, C))
    for r in rows {{ r.c ~ Categorical(p); {likelihood} }}
    let is_v = rows.c[2] == "v" """
    found = fit(source, method, empty={"c": [2]})
    weights = (1 + np.bincount(c[OTHERS])) * np.exp(-0.5 * ((y[2] - np.arange(3)) / sd) ** 2)
    share = weights[1] / weights.sum()
    assert_moments(found, "is_v", share, np.sqrt(share * (1 - share)))


def test_a_missing_count_that_another_row_reads():
    source = "for r in rows { r.k ~ Poisson(2); r.y ~ Normal(r.k / 2, 1) }"
    found = fit(source, empty={"k": [2]})
    assert methods(found) == {"rows.k": "slice"}
    truth = Grid(
        lambda k: [stats.poisson.logpmf(k, 2), stats.norm.logpdf(y[2], k / 2)], k=cases(range(30))
    )
    truth.assert_matches(found, **{"rows.k": lambda k: k})


def test_part_of_a_vector():
    source = """dim K = 2; data rows { x: real[K] from "x_*" }
    m[K] ~ Normal(0, 1); for r in rows { r.x ~ MvNormal(m, [[1, 0.8], [0.8, 1]]) }"""
    found = ppl.compile(source).fit({"rows": {"x_0": [1.0, None], "x_1": [0.2, 0.5]}}, seed=1)
    pair = np.linalg.inv([[1, 0.8], [0.8, 1]])
    spread = np.linalg.inv(np.eye(2) + pair + np.diag([0, 1]))
    assert_exact(
        found, "m", stats.norm(spread @ (pair @ [1, 0.2] + [0, 0.5]), np.diag(spread) ** 0.5)
    )
