"""Simulated cells have the distributions that the model gives them."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats

import ppl
from ppl.forward.censoring import limits
from ppl.forward.prior import prior_draws
from ppl.forward.replication import replicate


def simulated(text, data=None, **options):
    return ppl.compile(text).simulate(data, seed=1, **options)


def refusal(text, data=None, **options):
    with pytest.raises(ppl.PplError) as caught:
        list(simulated(text, data, **options))
    return caught.value.diagnostics[0]


def assert_standard_normal(values):
    assert stats.kstest(np.asarray(values), "norm").pvalue > 1e-3


MEAN = """
data rows { y: real }
mu ~ Normal(3, 2)
for r in rows { r.y ~ Normal(mu, 1) }
"""


def test_truths_follow_the_prior_and_cells_follow_their_truths():
    runs = list(simulated(MEAN, rows=4, datasets=1000))
    mu = np.array([run["mu"] for run in runs])
    y = np.array([run.dataset.arrays["rows.y"] for run in runs])
    assert_standard_normal((mu - 3) / 2)
    assert_standard_normal((y - mu[:, None]).ravel())


def test_a_seed_gives_the_same_datasets_whatever_their_number_and_the_threads():
    few = [run.truth for run in simulated(MEAN, rows=30_000, datasets=2, threads=1)]
    many = [run.truth for run in simulated(MEAN, rows=30_000, datasets=5, threads=2)]
    assert few == many[:2]
    assert few[0] != few[1]


def test_drawn_cells_decide_conditions_and_feed_other_cells():
    text = """
    data users { bought: bool, spend: real, tax: real }
    for u in users {
      u.tax ~ Normal(if u.bought { u.spend / 10 } else { 0 }, 1)
      if u.bought { u.spend ~ Normal(100, 30) }
      u.bought ~ Bernoulli(0.3)
    }
    """
    users = simulated(text, rows=5000).data["users"]
    assert users["bought"].mean() == pytest.approx(0.3, abs=0.03)
    assert_standard_normal((users.filter("bought")["spend"] - 100) / 30)
    assert_standard_normal(users["tax"] - users["spend"].fill_null(0) / 10)
    ppl.compile(text).bind(users)


def test_a_cell_that_chance_skips_is_empty_or_zero_as_in_the_given_data():
    text = """
    data users { bought: bool, spend: real }
    for u in users { u.bought ~ Bernoulli(0.5); if u.bought { u.spend ~ Gamma(2, 1) } }
    """
    users = simulated(text).data["users"]
    assert users["spend"].is_not_null().equals(users["bought"], check_names=False)
    padded = simulated(text, users.fill_null(0)).data["users"]
    assert (padded["spend"] != 0).equals(padded["bought"], check_names=False)


def test_a_recurrence_is_interleaved_with_the_cells_that_it_reads():
    text = """
    data days { y: real }
    let _sd[0] = 1.0
    for t in 1..len(days) { let _sd[t] = sqrt(0.2 + 0.5 * days[t - 1].y^2 + 0.3 * _sd[t - 1]^2) }
    for d in days { d.y ~ Normal(0, _sd[d]) }
    """
    y = simulated(text, rows=3000).data["days"]["y"].to_numpy()
    variances = itertools.accumulate(y[:-1], lambda v, x: 0.2 + 0.5 * x**2 + 0.3 * v, initial=1)
    assert_standard_normal(y / np.sqrt(list(variances)))


PEDIGREE = """
data animals { id: key, parent: animals, size: real }
for a in animals {
  a.size ~ if is_missing(a.parent) { Normal(0, 1) } else { Normal(a.parent.size + 5, 1) }
}
"""


def test_cells_are_drawn_after_their_parents_in_any_order_of_rows():
    random = np.random.default_rng(0)
    parents = [None, *(str(random.integers(k)) for k in range(1, 500))]
    given = pl.DataFrame({"id": map(str, range(500)), "parent": parents}).sample(500, shuffle=True)
    animals = simulated(PEDIGREE, given).data["animals"]
    assert animals["id"].equals(given["id"])
    pairs = animals.join(animals, left_on="parent", right_on="id")
    assert_standard_normal(pairs["size"] - pairs["size_right"] - 5)


def test_cells_that_depend_on_each_other_are_refused():
    assert refusal(PEDIGREE, {"id": ["a", "b"], "parent": ["b", "a"]}).code == "E0524"


def test_cells_that_no_statement_draws_keep_their_values():
    text = """
    data days { y: real }
    for t in 2..len(days) { days[t].y ~ Normal(days[t - 1].y + days[t - 2].y, 1e-6) }
    """
    y = simulated(text, {"y": [1, 2, 0, 0, 0]}).data["days"]["y"]
    np.testing.assert_allclose(y, [1, 2, 3, 5, 8], atol=1e-4)


def test_a_sum_over_all_earlier_cells_waits_for_them():
    text = """
    data days { y: real }
    for d in days { d.y ~ Normal(1 + sum(days[k].y for k in 0..d), 1e-6) }
    """
    np.testing.assert_allclose(simulated(text, rows=5).data["days"]["y"], [1, 2, 4, 8, 16], 1e-4)


def test_empty_cells_stay_empty_unless_all_are():
    assert simulated(MEAN, {"y": [1, None, 2]}).data["rows"]["y"].null_count() == 1
    assert simulated(MEAN, {"y": [None, None]}).data["rows"]["y"].null_count() == 0


@pytest.mark.parametrize(
    ("value", "again"),
    [
        ("log(r.y)", np.log),
        ("log10(r.y / 7) - 1", lambda y: np.log10(y / 7) - 1),
        ("log1p(-r.y)", lambda y: np.log1p(-y)),
        ("2 * logit(r.y)", lambda y: 2 * np.log(y / (1 - y))),
        ("3 / r.y", lambda y: 3 / y),
    ],
)
def test_a_computed_observation_is_solved_for_its_cell(value, again):
    text = f"data rows {{ y: real }}\nfor r in rows {{ observe {value} ~ Normal(0, 1) }}"
    assert_standard_normal(again(simulated(text, rows=1000).data["rows"]["y"].to_numpy()))


def test_a_difference_is_solved_for_its_later_cell():
    text = """
    data days { y: real }
    for d in days where not first(d) { observe log(d.y / prev(d).y) ~ Normal(0, 0.01) }
    """
    y = simulated(text, {"y": [5.0] * 500}).data["days"]["y"].to_numpy()
    assert y[0] == 5
    assert_standard_normal(np.diff(np.log(y)) / 0.01)


@pytest.mark.parametrize("value", ["r.y^2", "r.x + r.y", "sqrt(r.y)", "r.y * log(r.y)"])
def test_an_observation_that_cannot_be_solved_is_refused(value):
    text = f"data rows {{ x: real, y: real }}\nfor r in rows {{ observe {value} ~ Normal(0, 1) }}"
    assert refusal(text, {"x": [1.0], "y": [2.0]}).code == "E0521"


def test_a_summary_of_new_cells_feeds_later_ones_but_not_its_own_prior():
    text = """
    data rows { y: real }
    data total: real
    mu ~ Normal(mean(rows.y) + 100, 1e-6)
    rows.y ~ Normal(mu, 1e-6)
    total ~ Normal(sum(rows.y), 1e-6)
    """
    simulation = simulated(text, {"y": [1, 2, 3]})
    assert simulation.data["total"] == pytest.approx(306)
    assert "keeps the value" in simulation.notes[0]


def test_a_condition_truncates_the_prior():
    runs = simulated("x ~ Normal(0, 1)\nobserve x > 1", datasets=500)
    assert stats.kstest([run["x"] for run in runs], stats.truncnorm(1, np.inf).cdf).pvalue > 1e-3


def test_a_constraint_on_a_parameter_truncates_the_prior_as_it_does_in_a_fit():
    text = "data rows { y: real }\nscale ~ Normal(0, 1)\nrows.y ~ Normal(0, scale)"
    runs = simulated(text, rows=2, datasets=500)
    assert stats.kstest([run["scale"] for run in runs], "halfnorm").pvalue > 1e-3
    assert "took their place" in runs.notes[0]


def test_a_condition_that_seldom_holds_is_left_to_inference():
    runs = simulated(
        "x ~ Normal(0, 1)\nobserve x > 1\ny ~ Normal(x, 1)\nobserve y > 5", datasets=300
    )
    assert min(run["y"] for run in runs) > 5
    assert np.mean([run["x"] for run in runs]) == pytest.approx(2.69, abs=0.2)


def test_a_factor_shapes_the_prior_given_the_chosen_values():
    text = "a ~ Normal(0, 1)\nx ~ Normal(0, 1)\nfactor -(x - a)^2 / 2"
    runs = simulated(text, truth={"a": 4}, datasets=400)
    assert_standard_normal([(run["x"] - 2) * 2**0.5 for run in runs])


def test_evidence_that_cannot_be_honoured_is_refused():
    assert refusal(MEAN + "factor sum(rows.y)").code == "E0522"
    likelihood = MEAN.replace("r.y ~ Normal(mu, 1)", "factor -(r.y - mu)^2")
    assert refusal(likelihood, {"y": [1.0]}).code == "E0522"
    assert refusal(MEAN + "observe all(r.y > 50 for r in rows)").code == "E0522"


def test_an_improper_prior_is_named_until_it_is_given_a_value():
    text = MEAN.replace("Normal(3, 2)", "Flat()")
    found = refusal(text)
    assert (found.code, "`mu`" in found.message) == ("E0502", True)
    assert_standard_normal(simulated(text, truth={"mu": 7}).data["rows"]["y"] - 7)


KINDS = """
dim G = ["a", "b", "c"]
scale ~ HalfNormal(1)
effect[G] ~ Normal(0, scale)
share ~ Dirichlet(fill(1, G))
pick ~ Categorical(share)
on ~ Bernoulli(0.5)
count ~ Poisson(3)
let twice = 2 * scale
"""


def test_true_values_can_be_chosen_whole_or_by_element():
    chosen = {"scale": 2, "effect[b]": 9, "share": [0.5, 0.5, 0], "pick": "b", "on": True}
    runs = list(simulated(KINDS, truth=chosen, datasets=300))
    expected = {"effect[b]": 9, "share[a]": 0.5, "pick": "b", "on": True, "twice": 4}
    assert expected.items() <= runs[7].truth.items()
    assert_standard_normal([run["effect"][0] / 2 for run in runs])
    assert simulated(KINDS, truth={"effect": {"c": 1.5}}).truth["effect[c]"] == 1.5


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ({"scal": 1}, "no unknown"),
        ({"twice": 1}, "not drawn"),
        ({"scale": -1}, "cannot give"),
        ({"scale": "big"}, "a number"),
        ({"scale": float("nan")}, "a number"),
        ({"effect[d]": 1}, "no element"),
        ({"effect": [1, 2]}, "3 elements"),
        ({"share[a]": 0.5}, "together"),
        ({"share": 0.5}, "add up to 1"),
        ({"pick": "d"}, "a value of G"),
        ({"count": 1.5}, "whole"),
    ],
)
def test_a_true_value_that_does_not_suit_is_refused(truth, words):
    found = refusal(KINDS, truth=truth)
    assert (found.code, words in found.message) == ("E0523", True), found


LINE = (
    "data rows { x: real, y: real }\nb ~ Normal(0, 1)\nfor r in rows { r.y ~ Normal(b * r.x, 1) }"
)


def test_mistakes_in_the_data_are_named():
    assert refusal(LINE).code == "E0520"
    assert refusal(LINE, {"x": [1]}, rows=5).code == "E0740"
    found = refusal(LINE, {"x": [1, None]})
    assert (found.code, found.place) == ("E0403", "data, x[1]")
    text = "data rows { y: real }\nk ~ Poisson(3)\nrows.y ~ Normal([1, 2][k], 1)"
    assert refusal(text, datasets=20).code == "E0404"


def test_a_run_that_overflows_is_never_written():
    text = "data rows { n: int }\nb ~ Normal(0, 100)\nrows.n ~ Poisson(exp(b))"
    model = ppl.compile(text)
    for run in model.simulate(rows=3, datasets=20, seed=1):
        assert 0 <= run.data["rows"]["n"].max() < 2**53


def test_censoring_limits_follow_their_distribution():
    random = np.random.default_rng(0)
    lives, ends = random.exponential(2, 20_000), random.uniform(0, 3, 20_000)
    found = limits(np.minimum(lives, ends), ends < lives)
    assert (found >= np.minimum(lives, ends)).all()
    np.testing.assert_allclose(np.quantile(found, [0.1, 0.5, 0.9]), [0.3, 1.5, 2.7], atol=0.04)


def test_a_censored_value_is_redrawn_with_its_flag():
    text = """
    data pumps { months: real, failed: bool }
    for p in pumps { p.months ~ Censored(Exponential(0.5), right = not p.failed) }
    """
    given = {"months": [1.0, 2.0] * 2000, "failed": [True, False] * 2000}
    pumps = simulated(text, given).data["pumps"]
    assert (pumps["months"] < 2).equals(pumps["failed"], check_names=False)
    assert pumps["failed"].mean() == pytest.approx(1 - np.exp(-1), abs=0.03)


def test_replicates_follow_the_posterior_predictive():
    fit = ppl.compile(MEAN).fit({"y": [1.0, None, 2.0]}, seed=1)
    (found,) = replicate(fit.sample, 2000).values()
    precision = 1 / 4 + 2
    assert np.isnan(found.draws[:, 1]).all()
    assert_standard_normal((found.draws[:, 0] - 3.75 / precision) / np.sqrt(1 + 1 / precision))


def test_draws_from_the_prior_leave_out_what_is_improper():
    bound = ppl.compile(MEAN + "c ~ Flat()\nobserve 1 ~ Normal(c, 1)\nd ~ Flat()").bind({"y": [9]})
    draws = prior_draws(bound.problem)
    assert set(draws) == {"mu", "c"}
    assert_standard_normal((draws["mu"] - 3) / 2)


def test_a_column_that_orders_the_rows_must_be_drawn_in_order():
    start = "data calls { at: real } order at\n"
    gaps = (
        start + "for c in calls where not first(c) { observe c.at - prev(c).at ~ Exponential(2) }"
    )
    times = simulated(gaps, rows=1000).data["calls"]["at"]
    assert stats.kstest(2 * np.diff(times), "expon").pvalue > 1e-3
    assert refusal(start + "calls.at ~ Exponential(2)", rows=1000).code == "E0522"


def test_a_column_that_recursion_reads_ahead_is_not_redrawn():
    text = """
    data rows { n: int, y: real }
    fn steps(n) { return if n <= 0 { 0 } else { 1 + steps(n - 1) } }
    for r in rows { r.n ~ Poisson(3); r.y ~ Normal(steps(r.n), 1) }
    """
    assert refusal(text, {"n": [1], "y": [1.0]}).code == "E0521"
