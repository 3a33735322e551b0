"""Predictions agree with closed forms."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support.commands import pplc

import ppl
from ppl.forward import evaluation, intervals

DRAWS = 5000


def fitted(text, data, **options):
    return ppl.compile(text).fit(data, seed=1, draws=DRAWS, **options)


def assert_normal(prediction, name, means, sds):
    """Its summary, within Monte Carlo error."""
    means, sds = np.broadcast_arrays(means, sds)
    summary = prediction.summary().filter(pl.col("variable").str.starts_with(f"{name}["))
    assert len(summary) == means.size
    assert np.abs((summary["mean"].to_numpy() - means) / sds).max() < 0.035
    np.testing.assert_allclose(summary["sd"], sds, rtol=0.025)
    assert np.abs((summary["q95"].to_numpy() - means) / sds - 1.6449).max() < 0.07


def refusal(fit, new=None, **options):
    with pytest.raises(ppl.PplError) as caught:
        fit.predict(new, **options)
    return caught.value.diagnostics[0]


def conditional(covariance, seen):
    """Of the later elements of a normal vector of mean zero, given the first."""
    n = len(seen)
    weights = np.linalg.solve(covariance[:n, :n], covariance[:n, n:])
    return seen @ weights, np.sqrt(np.diag(covariance[n:, n:] - covariance[n:, :n] @ weights))


GROUPS = """
dim G
data rows { g: G, x: real, y: real }
mu ~ Normal(0, 5)
effect[G] ~ Normal(mu, 2)
slope ~ Normal(0, 3)
for r in rows { r.y ~ Normal(effect[r.g] + slope * r.x, 1) }
"""
OLD = {"g": list("dbfbdb"), "x": [0.0, 1, 2, -1, 3, 0], "y": [4.0, -1, 12, -3, 7, -2]}


def groups_truth(g, x, y):
    g, x = np.array(g), np.array(x, float)
    covariance = 25 + 4 * (g[:, None] == g) + 9 * np.outer(x, x) + np.eye(len(g))
    return conditional(covariance, np.array(y))


@pytest.fixture(scope="module")
def groups():
    return fitted(GROUPS, OLD)


@pytest.mark.parametrize("labels", ["fdb", "f", "cfac", "zb"])
def test_labels_are_matched_by_name_and_new_ones_drawn_from_the_population(groups, labels):
    x = list(range(len(labels)))
    prediction = groups.predict(pl.DataFrame({"x": x, "g": list(labels)}), seed=1)
    truth = groups_truth(OLD["g"] + list(labels), OLD["x"] + x, OLD["y"])
    assert_normal(prediction, "rows.y", *truth)
    assert prediction.new_labels.get("G", []) == sorted(set(labels) - set("bdf"))


def test_rows_of_one_new_label_share_its_effect(groups):
    prediction = groups.predict(pd.DataFrame({"g": list("aac"), "x": 0.0}), seed=1)
    y = prediction["rows.y"]
    assert np.var(y[..., 0] - y[..., 1]) == pytest.approx(2, rel=0.05)
    assert np.var(y[..., 0] - y[..., 2]) == pytest.approx(10, rel=0.05)
    assert prediction.labels("effect") == (["a", "c"],)
    assert np.var(y[..., 2] - prediction["effect[c]"]) == pytest.approx(1, rel=0.05)


def test_rows_that_give_all_outcomes_are_predicted_without_them(groups):
    new = {"g": ["b", "a"], "x": [1.0, 0], "y": [50.0, 60]}
    prediction = groups.predict(new, seed=1)
    assert_normal(
        prediction, "rows.y", *groups_truth([*OLD["g"], *"ba"], [*OLD["x"], 1, 0], OLD["y"])
    )
    assert prediction.table().select("row", "g", "y").rows() == [(0, "b", 50), (1, "a", 60)]


def test_cells_given_for_a_new_label_are_evidence(groups):
    prediction = groups.predict(
        {"g": ["a", "a"], "x": [0.0, 1], "y": [9.0, None]}, seed=1, draws=DRAWS
    )
    (mean,), (sd,) = groups_truth([*OLD["g"], *"aa"], [*OLD["x"], 0, 1], [*OLD["y"], 9])
    found = prediction.to_dict()["variables"]
    assert set(found) == {"rows.y[1]", "effect[a]"}
    assert (found["rows.y[1]"]["mean"], found["rows.y[1]"]["sd"]) == pytest.approx(
        (mean, sd), abs=0.05
    )


def test_empty_cells_of_the_fitted_data_are_filled_in():
    fit = fitted(GROUPS, {"g": ["a", *OLD["g"]], "x": [2.0, *OLD["x"]], "y": [None, *OLD["y"]]})
    prediction = fit.predict(seed=1)
    assert list(prediction.to_dict()["variables"]) == ["rows.y[0]"]
    assert_normal(prediction, "rows.y", *groups_truth([*OLD["g"], "a"], [*OLD["x"], 2], OLD["y"]))


def test_counts_follow_the_beta_binomial():
    text = """
    dim Arm
    data trials { id: key, arm: Arm, n: int, won: int }
    p[Arm] ~ Beta(2, 3)
    for t in trials where not is_missing(t.won) { t.won ~ Binomial(t.n, p[t.arm]) }
    """
    fit = fitted(text, {"id": ["s", "t"], "arm": ["x", "y"], "n": [10, 10], "won": [9, 1]})
    prediction = fit.predict({"id": ["v", "u"], "arm": ["y", "new"], "n": [8, 6]}, seed=1)
    for key, law in {"v": stats.betabinom(8, 3, 12), "u": stats.betabinom(6, 2, 3)}.items():
        shares = np.bincount(prediction[f"trials.won[{key}]"].ravel(), minlength=9) / (4 * DRAWS)
        np.testing.assert_allclose(shares, law.pmf(range(9)), atol=0.012)


@pytest.mark.parametrize(
    "centred",
    [
        "(r.x - mean(rows.x)) / sd(rows.x)",
        "(r.x - sum(rows.x) / len(rows)) * 2 / (max(rows.x) - min(rows.x))",
        "_centred[r] / sqrt(sum(_centred^2) / 2)",
        "r.x - mean(o.x for o in rows where o.g == r.g)",
    ],
)
def test_aggregates_keep_their_fitted_values(centred):
    text = f"""
    dim G
    data rows {{ g: G, x: real, y: real }}
    for r in rows {{ let _centred[r] = r.x - mean(rows.x) }}
    b ~ Normal(0, 1)
    for r in rows {{ r.y ~ Normal(b * ({centred}), 1) }}
    """
    fit = fitted(text, {"g": list("aaa"), "x": [1.0, 2, 3], "y": [-2.0, 0, 2]})
    z = np.array([-1, 0, 1, 8, 28])
    truth = conditional(np.outer(z, z) + np.eye(5), np.array([-2, 0, 2]))
    assert_normal(fit.predict({"g": list("aa"), "x": [10, 30]}, seed=1), "rows.y", *truth)


def test_a_new_group_takes_its_own_aggregate():
    text = """
    dim G
    data rows { g: G, x: real, y: real }
    let level = [mean(r.x for r in rows where r.g == g) for g in G]
    for r in rows { r.y ~ Normal(level[r.g], 1) }
    """
    fit = fitted(text, {"g": list("bb"), "x": [1.0, 3], "y": [0.0, 0]})
    prediction = fit.predict({"g": list("aba"), "x": [10, 100, 20]}, seed=1)
    assert_normal(prediction, "rows.y", [15, 2, 15], 1)


def test_a_standardised_outcome_is_predicted_on_its_own_scale():
    text = """
    data rows { y: real }
    for r in rows { observe (r.y - mean(rows.y)) / sd(rows.y) ~ Normal(1, 1) }
    """
    assert_normal(
        fitted(text, {"y": [10.0, 20, 30]}).predict(rows=2, seed=1), "rows.y", [30, 30], 10
    )


LEVELS = """
dim Site
data days { site: Site, day: int, y: real } by site order day
for d in days {
  level[d] ~ if first(d) { Normal(0, 3) } else { Normal(level[prev(d)], 1) }
  d.y ~ Normal(level[d], 0.5)
}
"""
SERIES = {"site": list("dbdbb"), "day": [2, 1, 1, 3, 2], "y": [-4.0, 1, -3, 5, 2]}


def levels_truth(site, day):
    site, day = np.array([*SERIES["site"], *site]), np.array([*SERIES["day"], *day])
    covariance = (site[:, None] == site) * (8 + np.minimum.outer(day, day))
    return conditional(covariance + np.eye(len(day)) / 4, np.array(SERIES["y"]))


def test_each_sequence_goes_on_from_its_own_level():
    new = {"site": list("dbcbc"), "day": [3, 5, 2, 4, 1]}
    prediction = fitted(LEVELS, SERIES).predict(new, seed=1)
    assert_normal(prediction, "days.y", *levels_truth(*new.values()))
    assert prediction.table()["day"].to_list() == new["day"]


def test_a_row_inside_a_fitted_sequence_needs_a_refit():
    fit, new = fitted(LEVELS, SERIES), {"site": ["b"], "day": [0]}
    assert refusal(fit, new).code == "E0526"
    tie = refusal(fit, {"site": ["b"], "day": [3]})
    assert (tie.code, tie.place) == ("E0431", "data, index 0, column day")
    assert 0.5 < fit.predict(new, refit=True, seed=1)["days.y"].mean() < 1.5


def test_an_autoregression_goes_on_from_its_last_cell_or_from_a_given_one():
    text = (
        "data days { y: real }\nfor t in 1..len(days) { days[t].y ~ Normal(days[t - 1].y / 2, 1) }"
    )
    fit = fitted(text, {"y": [1.0, 8]})
    assert_normal(fit.predict(rows=3, seed=1), "days.y", [4, 2, 1], np.sqrt([1, 1.25, 1.3125]))
    assert_normal(
        fit.predict({"y": [20, None, None]}, seed=1), "days.y", [10, 5], np.sqrt([1, 1.25])
    )
    assert_normal(fit.predict({"y": [20, 6]}, seed=1), "days.y", [4, 10], 1)
    ends_empty = fitted(text, {"y": [8.0, None]})
    assert_normal(ends_empty.predict(rows=1, seed=1), "days.y", [2], np.sqrt(1.25))


def test_a_hidden_chain_goes_on_from_its_last_state():
    text = """
    data days { day: date, wet: bool } order day
    for d in days {
      _rainy[d] ~ Bernoulli(if first(d) { 0.5 } else if _rainy[prev(d)] { 0.9 } else { 0.2 })
      d.wet ~ Bernoulli(if _rainy[d] { 0.8 } else { 0.1 })
    }
    """
    fit = fitted(text, {"day": ["2024-01-08", "2024-01-01"], "wet": [False, False]})
    move, wet = np.array([[0.8, 0.2], [0.1, 0.9]]), np.array([0.1, 0.8])
    state = (0.5 * (1 - wet)) @ move * (1 - wet)
    expected = [state @ np.linalg.matrix_power(move, k) @ wet / state.sum() for k in (1, 2, 3)]
    table = fit.predict(rows=3, seed=1).table()
    np.testing.assert_allclose(table["wet_prob"], expected, atol=0.012)
    assert str(table["day"][0]) == "2024-01-15"


LINKED = """
data parts { name: key }
data kits { id: key, weight: real }
data uses { kit: kits, part: parts }
mass[parts] ~ Normal(0, 2)
for k in kits { k.weight ~ Normal(sum(mass[u.part] for u in uses where u.kit == k), 1) }
"""
KITS = {
    "parts": {"name": ["p", "q"]},
    "kits": {"id": ["k1", "k2"], "weight": [3.0, 8]},
    "uses": {"kit": ["k1", "k2", "k2"], "part": ["p", "p", "q"]},
}


def test_new_rows_can_refer_to_fitted_and_to_new_rows_of_other_tables():
    fit = fitted(LINKED, KITS)
    new = [pl.DataFrame({"name": ["a"]}), pl.DataFrame({"id": ["k0"]})]
    new.append(pl.DataFrame({"kit": ["k0", "k0"], "part": ["q", "a"]}))
    design = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1]])
    truth = conditional(4 * design @ design.T + np.eye(3), np.array([3, 8]))
    prediction = fit.predict(new, seed=1)
    assert_normal(prediction, "kits.weight", *truth)
    assert prediction.table().columns[:3] == ["row", "id", "weight_mean"]
    assert prediction.table("parts").columns[:3] == ["row", "name", "mass_mean"]
    assert refusal(fit, {"uses": {"kit": ["k1"], "part": ["q"]}}).code == "E0526"
    assert refusal(fit, {"uses": {"kit": ["k9"], "part": ["q"]}}).code == "E0427"
    assert refusal(fit, {"kits": {"id": ["k1"]}}).code == "E0429"


def test_unknowns_inside_a_join_follow_their_rows():
    text = """
    dim G
    data rows { g: G, y: real }
    for g in G {
      mu[g] ~ Normal(0, 2)
      for r in rows where r.g == g { own ~ Normal(mu[g], 1); r.y ~ Normal(own, 1) }
    }
    """
    fit, g = fitted(text, {"g": list("cbc"), "y": [1.0, 5, 2]}), np.array(list("cbcbac"))
    truth = conditional(4 * (g[:, None] == g) + 2 * np.eye(6), np.array([1, 5, 2]))
    assert_normal(fit.predict({"g": list("bac")}, seed=1), "rows.y", *truth)


def test_a_cell_under_a_condition_has_a_chance():
    text = """
    data users { bought: bool, spend: real }
    p ~ Beta(1, 1)
    for u in users { u.bought ~ Bernoulli(p); if u.bought { u.spend ~ Normal(50, 2) } }
    """
    fit = fitted(text, {"bought": [True, False, False], "spend": [40, None, None]})
    prediction = fit.predict({"bought": [None, True, False]}, seed=1)
    table = prediction.table()
    np.testing.assert_allclose(table["spend_chance"], [0.4, 1, 0], atol=0.015)
    np.testing.assert_allclose(table["spend_q5"], [46.71, 46.71, np.nan], atol=0.2)
    assert np.isnan(prediction["users.spend"][..., 2]).all()
    assert json.dumps(prediction.to_dict(), allow_nan=False)


def test_a_label_is_inferred_from_the_cells_that_depend_on_it():
    text = """
    dim Kind
    dim Word = ["buy", "hello"]
    data mails { kind: Kind, words: list[Word] }
    for m in mails {
      m.kind ~ Categorical(fill(1, Kind))
      let odds = if m.kind == "spam" { 3 } else { 1 }
      for w in m.words { w ~ Categorical(["buy": odds, "hello": 1]) }
    }
    """
    fit = fitted(text, {"kind": ["spam", "ham"], "words": ["buy", "hello"]})
    table = fit.predict({"words": ["buy buy", "hello"]}, seed=1).table()
    np.testing.assert_allclose(table["kind_prob_spam"], [9 / 13, 1 / 3], atol=0.03)
    assert table["kind_mode"].to_list() == ["spam", "ham"]


def test_a_censored_value_is_predicted_whole():
    text = """
    data pumps { months: real, running: bool }
    rate ~ Gamma(3, 2)
    for p in pumps { p.months ~ Censored(Exponential(rate), right = p.running) }
    """
    fit = fitted(text, {"months": [1.0, 4], "running": [False, True]})
    median = fit.predict(rows=1, seed=1).table()["months_q50"][0]
    assert median == pytest.approx(stats.lomax(4, scale=7).median(), rel=0.05)


@pytest.mark.parametrize("prior", ["effect ~ ZeroSumNormal(2, G)", "effect[G] ~ Flat()"])
def test_a_new_label_without_a_population_is_refused(prior):
    text = GROUPS.replace("effect[G] ~ Normal(mu, 2)", prior)
    fit = ppl.compile(text).fit(OLD, seed=1, draws=100)
    found = refusal(fit, {"g": ["b", "z"], "x": [0, 0]})
    assert (found.code, "`z`" in found.message or '"z"' in found.message) == ("E0525", True)
    assert fit.predict({"g": ["b"], "x": [0]})["rows.y"].shape == (4, 100, 1)


def test_mistakes_in_the_new_rows_are_named(groups):
    empty = refusal(groups, {"g": ["b", "b"], "x": [1, None]})
    assert (empty.code, empty.place) == ("E0403", "data, index 1, column x")
    assert refusal(groups, {"g": ["b"]}).code == "E0425"
    assert refusal(groups, {"g": ["B"], "x": [1]}).code == "E0310"
    assert refusal(groups, rows=3).code == "E0520"
    assert refusal(groups).code == "E0742"


def test_a_parameter_that_new_rows_take_out_of_range_is_refused():
    text = "data rows { x: real, y: real }\nb ~ HalfNormal(1)\nrows.y ~ Normal(0, 1 + b * rows.x)"
    fit = ppl.compile(text).fit({"x": [1.0], "y": [1.0]}, seed=1)
    assert refusal(fit, {"x": [-3]}).code == "E0527"


@pytest.mark.parametrize(("text", "old", "new"), [
    (GROUPS, OLD, {"g": list("bad") * 20, "x": range(60)}),
    (LEVELS, SERIES, {"site": ["b"] * 60, "day": range(4, 64)}),
], ids=["by rows", "through a file"])  # fmt: skip
def test_small_blocks_and_quick_summaries_change_nothing(text, old, new, monkeypatch):
    fit = ppl.compile(text).fit(old, seed=1, draws=250)
    whole = fit.predict(new, seed=1, threads=1).summary()
    monkeypatch.setattr(evaluation, "BLOCK_VALUES", 7000)
    monkeypatch.setattr(intervals, "MOST_DIAGNOSED", 0)
    parts = fit.predict(new, seed=1, threads=2).summary()
    columns = ["mean", "sd", "q5", "q50", "q95"]
    np.testing.assert_allclose(parts[columns], whole[columns], rtol=1e-9)
    assert (parts["mcse_mean"] / whole["mcse_mean"]).mean() == pytest.approx(1, abs=0.3)


def test_the_command_gives_the_same_from_a_saved_fit_as_from_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.ppl").write_text(GROUPS)
    pl.DataFrame(OLD).write_csv("old.csv")
    pl.DataFrame({"G": ["=a", "d"], "x": [1, 2]}).write_csv("new.csv")
    pplc("m.ppl", "--data", "old.csv", "--save", "m.fit", "--seed", 1)
    common = ["predict", "m.ppl", "--new", "new.csv", "--seed", 1]
    saved = json.loads(
        pplc(*common, "--fit", "m.fit", "--json", "--table", "t.csv", "--out", "d.parquet")
    )
    assert (
        saved["variables"] == json.loads(pplc(*common, "--data", "old.csv", "--json"))["variables"]
    )
    mean, table = saved["variables"]["rows.y[1]"]["mean"], pl.read_csv("t.csv")
    assert (table["y_mean"][1], table["g"][0]) == (mean, "'=a")
    assert pl.read_parquet("d.parquet")["rows.y[1]"].mean() == pytest.approx(mean)
    assert "never saw" in pplc(*common, "--fit", "m.fit")
    assert "E0705" in pplc(*common, "--fit", "m.fit", "--table", "new.csv", status=2)
    assert "E0701" in pplc(*common, status=2)


def test_made_up_rows_go_on_from_keys_that_order_the_table():
    text = "data years { year: key, y: real } order year\nyears.y ~ Normal(0, 1)"
    prediction = fitted(text, {"year": [2010, 2000], "y": [0.0, 1]}).predict(rows=2)
    assert prediction.labels("years.y") == (["2020", "2030"],)


def test_rows_that_the_model_skips_for_want_of_an_outcome_are_predicted_after_a_refit():
    text = """
    data rows { y: real }
    mu ~ Normal(0, 1)
    for r in rows where not is_missing(r.y) { own ~ Normal(mu, 1); r.y ~ Normal(own, 1) }
    """
    prediction = fitted(text, {"y": [4.0]}).predict(
        {"y": [8, None]}, refit=True, draws=DRAWS, seed=1
    )
    assert_normal(prediction, "rows.y", [3], np.sqrt(2.5))


def test_a_mode_predicts_the_noise_alone():
    fit = ppl.compile(GROUPS).fit(OLD, method="map", seed=1)
    prediction = fit.predict({"g": ["b"], "x": [0]}, seed=1)
    assert prediction.approximate
    assert prediction["rows.y"].std() == pytest.approx(1, abs=0.1)


def test_the_given_part_of_a_vector_tells_of_the_rest():
    text = """
    dim Part = 2
    data rows { x: real[Part] }
    for r in rows { r.x ~ MvNormal([0, 0], [[1, 0.8], [0.8, 1]]) }
    """
    fit = fitted(text, {"x_0": [0.0], "x_1": [0.0]})
    prediction = fit.predict({"x_0": [2.0], "x_1": [None]}, draws=DRAWS, seed=1)
    row = prediction.table().row(0, named=True)
    assert (row["x_1_mean"], row["x_1_sd"]) == pytest.approx((1.6, 0.6), abs=0.04)


def test_unknowns_whose_number_follows_a_cell_need_that_cell():
    text = """
    data rows { n: int, y: real }
    for r in rows {
      r.n ~ Poisson(3)
      for k in 0..r.n { part ~ Normal(0, 1) }
      r.y ~ Normal(r.n, 1)
    }
    """
    fit = fitted(text, {"n": [1, 3], "y": [0.0, 3]})
    assert_normal(fit.predict({"n": [4]}, seed=1), "rows.y", [4], 1)
    assert refusal(fit, rows=1).code == "E0521"


def test_no_new_rows_give_an_empty_table(groups):
    assert groups.predict(pl.DataFrame(OLD).clear()).table().is_empty()


def test_a_prediction_that_overflows_is_not_trusted():
    text = "data rows { x: real, y: real }\nb ~ HalfNormal(1)\nrows.y ~ LogNormal(b * rows.x, 1)"
    fit = ppl.compile(text).fit({"x": [1.0], "y": [1.0]}, seed=1)
    assert fit.predict({"x": [2.0]}).ok
    assert not fit.predict({"x": [1e4]}).ok
