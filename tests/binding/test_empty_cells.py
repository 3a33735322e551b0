"""Empty cells: integrated out, imputed, or never touched."""

import numpy as np
import pytest
from scipy import stats
from support.models import assert_density, half_normal, normal

import ppl

TABLE = "data rows { x: real, y: real }\nb ~ Normal(0, 1)\n"
ROWS = {"x": [1.0, None, 2.0], "y": [0.5, 1.5, None]}


def test_a_cell_that_nothing_reads_is_integrated_out():
    source = TABLE + "rows.y ~ Normal(b, 1)"
    assert_density(source, ROWS, 1, lambda b: normal(b) + normal([0.5, 1.5], b))
    findings = ppl.compile(source).fit(ROWS, seed=1).posterior.findings
    assert findings[0].message == "`rows.y` has 1 empty cell, which was integrated out."


@pytest.mark.parametrize(
    "statements",
    [
        "for r in rows { r.x ~ Normal(1, 2); r.y ~ Normal(b * r.x, 1) }",
        "rows.y ~ Normal(b * rows.x, 1)\nrows.x ~ Normal(1, 2)",
        "for r in rows { let m[r] = b * r.x }\nrows.x ~ Normal(1, 2)\nrows.y ~ Normal(m, 1)",
    ],
)
def test_a_cell_that_is_read_is_imputed(statements):
    def truth(u):
        return normal(u[0]) + normal([1, u[1], 2], 1, 2) + normal([0.5, 1.5], [u[0], u[0] * u[1]])

    assert_density(TABLE + statements, ROWS, 2, truth)


def test_an_imputed_cell_keeps_to_its_support():
    source = TABLE + "for r in rows { r.x ~ HalfNormal(1); r.y ~ Normal(b, r.x) }"

    def truth(u):
        seen = stats.halfnorm.logpdf([1, 2]).sum() + normal([0.5, 1.5], u[0], [1, np.exp(u[1])])
        return normal(u[0]) + half_normal(u[1]) + seen

    assert_density(source, ROWS, 2, truth)


@pytest.mark.parametrize(
    "statements",
    [
        "for r in rows where not is_missing(r.x) { r.y ~ Normal(b * r.x, 1) }",
        "for r in rows { if not is_missing(r.x) and r.x > 0 { r.y ~ Normal(b * r.x, 1) } }",
        "for r in rows where r != 1 { r.y ~ Normal(b * r.x, 1) }",
    ],
)
def test_a_cell_that_nothing_touches_may_be_empty(statements):
    assert_density(TABLE + statements, ROWS, 1, lambda b: normal(b) + normal(0.5, b))


def test_a_predictor_may_be_empty_where_the_outcome_is_skipped():
    source = TABLE + "for r in rows { r.y ~ Normal(b * if is_missing(r.x) { 3 } else { r.x }, 1) }"
    assert_density(source, ROWS, 1, lambda b: normal(b) + normal([0.5, 1.5], b * [1, 3]))


def test_part_of_a_vector():
    source = """
    dim K = ["p", "q"]
    data rows { y: real[K] from "y_*" }
    mu[K] ~ Normal(0, 1)
    for r in rows { r.y ~ MvNormal(mu, identity(K) + 1) }
    """

    def truth(u):
        law = stats.multivariate_normal(u[:2], np.eye(2) + 1)
        return normal(u[:2]) + law.logpdf([[1, 3], [u[2], 4]]).sum()

    assert_density(source, {"y_p": [1.0, None], "y_q": [3.0, 4.0]}, 3, truth)


@pytest.mark.parametrize(
    "step", ["rows[t].y ~ Normal(rows[t - 1].y, 1)", "rows[t - 1].y ~ Normal(rows[t].y, 1)"]
)
def test_a_gap_in_a_walk_is_a_bridge_whichever_way_it_is_written(step):
    source = f"data rows {{ y: real }}\nfor t in 1..len(rows) {{ {step} }}"
    found = ppl.compile(source).fit({"y": [10.0, None, None, 16.0]}, seed=1).to_dict()["variables"]
    assert list(found) == ["rows.y[1]", "rows.y[2]"]
    for summary, mean in zip(found.values(), [12, 14], strict=True):
        assert abs(summary["mean"] - mean) <= 5 * summary["mcse_mean"] + 1e-9
        assert summary["sd"] == pytest.approx(np.sqrt(2 / 3), rel=0.1)


def test_a_walk_written_backwards_is_not_drawn_forward():
    source = "data rows { y: real }\nfor t in 1..len(rows) { rows[t - 1].y ~ Normal(rows[t].y, 1) }"
    found = ppl.compile(source).fit({"y": [None, None, 16.0]}, seed=1).to_dict()["variables"]
    for summary in found.values():
        assert abs(summary["mean"] - 16) <= 5 * summary["mcse_mean"] + 1e-9
    assert len(found) == 2


def test_a_query_imputes_what_it_reads():
    source = "data y: real[K]\nb ~ Normal(0, 1)\ny ~ Normal(b, 1)"
    fit = ppl.compile("dim K = 2\n" + source).fit({"y": [2.0, None]}, query="sum(y)", seed=1)
    total = fit.to_dict()["variables"]["sum(y)"]
    assert abs(total["mean"] - 3) <= 5 * total["mcse_mean"] + 1e-9
    assert total["sd"] == pytest.approx(np.sqrt(1.5), rel=0.1)
