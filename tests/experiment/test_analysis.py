"""Results, against closed forms and simulated truth."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.commands import pplc

import ppl
from ppl.experiment.history import History


def users(count=6000, seed=0, arms=("control", "b", "c")):
    rng = np.random.default_rng(seed)
    arm = np.arange(count) % len(arms)
    return pl.DataFrame(
        {
            "user": np.arange(count),
            "arm": np.array(arms)[arm],
            "bought": rng.random(count) < 0.2 + 0.01 * arm,
            "seconds": rng.normal(50 - 0.2 * arm, 8),
            "country": "NZ",
        }
    )


def analysed(data, **options):
    return ppl.analyse_experiment(data, **{"arm": "arm", "seed": 1} | options).to_dict()


def messages(result):
    return " ".join(result["diagnostics"]["messages"])


def test_a_weak_prior_gives_the_normal_answer_by_the_conjugate_path():
    frame = users()
    result = analysed(frame, unit="user", lower="seconds")
    assert {step["method"] for step in result["plan"]} == {"conjugate"}
    assert "`country`" in messages(result)
    for name, sign in (("bought", 1), ("seconds", -1)):
        groups = [frame.filter(arm=a)[name].to_numpy() * 1.0 for a in ("control", "b", "c")]
        means, ses = np.mean(groups, axis=1), stats.sem(groups, axis=1)
        draws = np.random.default_rng(0).normal(means, ses, (400_000, 3))
        gains = sign * draws
        for k, arm in ((1, "b"), (2, "c")):
            changes = draws[:, k] - draws[:, 0]
            for kind, truth in (("difference", changes), ("lift", changes / draws[:, 0])):
                found = result["variables"][f"{kind}[{name},{arm}]"]
                assert [found[q] for q in ("q5", "q50", "q95")] == pytest.approx(
                    np.quantile(truth, [0.05, 0.5, 0.95]), abs=0.05 * truth.std()
                )
            found = result["metrics"][name]["arms"][arm]
            shortfall = gains.max(axis=1) - gains[:, k]
            assert found["prob_beats_control"] == pytest.approx(
                np.mean(sign * changes > 0), abs=0.015
            )
            assert found["prob_best"] == pytest.approx(np.mean(shortfall == 0), abs=0.015)
            assert found["expected_loss"] == pytest.approx(shortfall.mean(), abs=0.03 * ses[0])
    assert result["variables"]["difference[bought,b]"]["mcse_mean"] == 0


def test_the_default_prior_is_free_of_units():
    small, large = (
        analysed(users().with_columns(pl.col("seconds") * scale), metrics="seconds")["variables"]
        for scale in (2.0**-40, 2.0**40)
    )
    assert small["lift[seconds,b]"] == pytest.approx(large["lift[seconds,b]"], rel=1e-6)


def test_intervals_cover_effects_drawn_from_a_learned_prior():
    rng, count, size = np.random.default_rng(1), 400, 3000
    history = {"lift": rng.normal(0, np.hypot(0.1, 0.05), 3000), "se": np.full(3000, 0.05)}
    lifts, data = rng.normal(0, 0.1, count), {"arm": np.repeat(["a", "b"], size)}
    for k, lift in enumerate(lifts):
        buys = rng.random(2 * size) < np.repeat([0.1, 0.1 * (1 + lift)], size)
        data[f"m{k}"] = buys * rng.integers(1, 10, 2 * size)
    found = analysed(data, history=history)["variables"]
    own = [found[f"lift[m{k},b]"] for k in range(count)]
    covered = sum(v["q5"] < lift < v["q95"] for v, lift in zip(own, lifts, strict=True))
    assert stats.binomtest(int(covered), count, 0.9).pvalue > 0.01
    # The data alone would leave 0.088.
    assert np.mean([v["sd"] for v in own]) == pytest.approx(0.067, abs=0.005)


def test_history_is_by_metric_and_gives_way_to_a_far_larger_effect():
    history = {"metric": ["seconds"] * 50, "lift": [0.0001, -0.0001] * 25, "se": [0.001] * 50}
    assert 0 < History([history]).lift_sd("seconds") < 0.001
    result = analysed(users(), history=history)
    assert abs(result["variables"]["lift[seconds,c]"]["mean"]) < 1e-4
    assert "under 5 results for `user`, `bought`" in messages(result)
    moved = users().with_columns(pl.col("seconds") + 5 * (pl.col("arm") == "c"))
    result = analysed(moved, history=history)
    assert result["variables"]["difference[seconds,c]"]["mean"] == pytest.approx(4.6, abs=0.8)
    assert "far beyond" in messages(result)


def test_saved_results_serve_as_history(tmp_path):
    paths = [tmp_path / f"{seed}.json" for seed in range(3)]
    for seed, path in enumerate(paths):
        path.write_text(json.dumps(analysed(users(seed=seed), metrics="bought")))
    assert 0.03 < History(paths).lift_sd("bought") < 0.3


def test_rows_are_added_up_by_unit_across_files(tmp_path):
    rng = np.random.default_rng(2)
    ids = rng.integers(2000, size=9000)
    events = pl.DataFrame(
        {"user": ids, "arm": ids % 2, "views": 1, "spent": rng.normal(size=9000) * 300}
    )
    events[:4000].write_csv(tmp_path / "part-1.csv")
    events[4000:].cast({"user": float}).write_csv(tmp_path / "part-2.csv")
    options = {"ratios": "spent/views", "quantiles": "spent:0.75"}
    found = analysed(tmp_path, unit="user", **options)
    totals = events.group_by("user", "arm").sum().drop("user")
    expected = analysed(totals, **options)
    assert found["units"] == expected["units"]
    for name in ("views", "spent", "spent/views", "p75(spent)"):
        ours, theirs = (
            result["variables"][f"difference[{name},1]"] for result in (found, expected)
        )
        assert (ours["mean"], ours["sd"]) == pytest.approx((theirs["mean"], theirs["sd"]))


def test_a_unit_in_two_arms_is_refused_or_left_out():
    frame = pl.concat([users(300), users(300)[7].with_columns(arm=pl.lit("c"))])
    with pytest.raises(ppl.PplError, match="the unit `7` is in more than one arm"):
        analysed(frame, unit="user")
    assert analysed(frame, unit="user", drop_mixed=True)["units"]["b"] == 99


def test_the_sample_ratio_is_tested():
    frame = users(9000, arms=("a", "b", "b"))
    result = analysed(frame, metrics="bought")
    assert result["diagnostics"]["ok"]
    assert "Sample ratio mismatch" in messages(result)
    ratio = analysed(frame, metrics="bought", split={"a": 34, "b": 66})["sample_ratio"]
    assert ratio["p_value"] == pytest.approx(stats.chisquare([3000, 6000], [3060, 5940]).pvalue)
    assert not analysed(frame, metrics="bought", split={"a": 4, "b": 6})["diagnostics"]["ok"]


def test_awkward_metrics_are_named_and_cost_no_other_its_result():
    frame = users(600).with_columns(
        constant=0.1,
        tags=pl.concat_list("user", "user"),
        device=pl.struct("country"),
        raw=pl.lit(b"\xff"),
        rare=pl.col("user") == 1,
        gaps=pl.when(pl.col("user") % 5 > 0).then("seconds"),
        absent=pl.when(pl.col("arm") == "b").then("seconds"),
    )
    result = analysed(frame, unit="user")
    assert list(result["metrics"]) == ["bought", "seconds", "rare", "gaps"]
    assert result["metrics"]["gaps"]["arms"]["b"]["units"] == 160
    filled = analysed(frame, metrics="gaps", empty_is_zero=True)["metrics"]["gaps"]["arms"]["b"]
    assert filled["estimate"] == pytest.approx(frame.filter(arm="b")["gaps"].sum() / 200)
    assert result["variables"]["lift[rare,b]"]["mean"] is None
    for text in ("`constant`: it does not vary", "`rare`: too few non-zero", "left out of `gaps`"):
        assert text in messages(result)


def test_a_difference_is_kept_however_little_the_arms_vary_within():
    frame = users(3000).with_columns(
        far=pl.col("seconds") + 1e4 * (pl.col("arm") == "b"),
        stars=(pl.col("user") % 5 // 2 + (pl.col("arm") == "b")),
    )
    found = analysed(frame, metrics="far", quantiles="stars:0.6")["variables"]
    far, stars = found["difference[far,b]"], found["difference[p60(stars),b]"]
    assert far["mean"] == pytest.approx(1e4, abs=2)
    assert far["sd"] == pytest.approx(8 * (2 / 1000) ** 0.5, rel=0.05)
    assert (stars["q5"], stars["q95"]) == pytest.approx((1, 1), abs=0.01)


def test_the_command_with_a_model_of_ones_own_and_a_page(tmp_path):
    data, model, page = tmp_path / "users.csv", tmp_path / "own.ppl", tmp_path / "page.html"
    users(arms=("control", "<b>,\x1b")).write_csv(data)
    options = "experiment", data, "--arm", "arm", "--unit", "user"
    text = pplc(*options, "--report", page)
    assert "P(best)" in text
    assert "\x1b" not in text
    assert "<svg" in page.read_text()
    assert "<b>," not in page.read_text()
    standard = pplc("experiment", "--show-model")
    model.write_text(standard.replace("Normal(0, a.metric.prior_sd * scale)", "Normal(3, 1e-6)"))
    found = json.loads(pplc(*options, "--model", model, "--json"))["variables"]
    assert found['difference[seconds,"<b>,\\u001b"]']["mean"] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("a,1\nb,2\na,3\nb,oops", [], "row 5, column x"),
        ("a,1\nb,inf", [], "infinite"),
        ("a,1\n,2", [], "`arm` is empty"),
        ("a,1\na,2", [], "only `a`"),
        ("a,1\nA,2\nb,3", [], "could be one arm"),
        ("a,1\nb,2", ["--control", "c"], "no arm `c`"),
        ("a,1\nb,2", ["--ratio", "x/y"], "no column `y`"),
        ("a,1\nb,2", ["--quantile", "x:95"], "not a quantile"),
        ("a,1\nb,2", ["--split", "a=1"], "share above 0 for `b`"),
        ("a,1\nb,2", ["--state", "users.csv"], "E0705"),
        ("a,1\nb,2", ["--history", "users.csv"], "no column `lift`"),
        ("a,u\nb,v", [], "no metric"),
        ("\n".join(f"{k},1" for k in range(300)), [], "over 200"),
    ],
)
def test_a_mistake_is_named(rows, options, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "users.csv").write_text(f"arm,x\n{rows}\n")
    assert expected in pplc("experiment", "users.csv", "--arm", "arm", *options, status=2)
