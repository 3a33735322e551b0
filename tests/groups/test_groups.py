"""One fit for each value of a column."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import ppl
from ppl.backend import kernel
from ppl.groups.refit import Refitter
from ppl.groups.results import Outcome
from ppl.planning import planner

COIN = "data flips { heads: bool }; p ~ Beta(2, 3); flips.heads ~ Bernoulli(p)"


def means(fits, name):
    return {label: result["variables"][name]["mean"] for label, result in fits.items()}


def variables(fits):
    return {label: result["variables"] for label, result in fits.items()}


def code_of(call):
    with pytest.raises(ppl.PplError) as raised:
        call()
    return raised.value.diagnostics[0].code


def test_each_group_gets_its_own_posterior():
    rng = np.random.default_rng(0)
    flips = pl.DataFrame({"Coin No": rng.integers(1, 13, 900), "heads": rng.random(900) < 0.6})
    fits = ppl.compile(COIN).fit_by("coin_no", flips, seed=1)
    assert list(fits) == [str(k) for k in range(1, 13)]
    for (coin,), own in flips.group_by("Coin No"):
        truth = stats.beta(2 + own["heads"].sum(), 3 + (~own["heads"]).sum())
        found = fits[str(coin)]["variables"]["p"]
        assert (found["mean"], found["q95"]) == pytest.approx((truth.mean(), truth.ppf(0.95)))


def test_sampled_groups_agree_with_quadrature(logistic, visits):
    fits = logistic.fit_by("store", visits, seed=1)
    a, b = np.meshgrid(*[np.linspace(-8, 8, 161)] * 2)
    for (store,), own in visits.group_by("store"):
        signs = 2 * own["y"].to_numpy() - 1
        scores = signs * (a[..., None] + b[..., None] * own["x"].to_numpy())
        weights = np.exp(-np.logaddexp(0, -scores).sum(axis=-1) - (a**2 + b**2) / 8)
        found = fits[store]["variables"]["b"]
        assert abs(found["mean"] - np.average(b, weights=weights)) < 4.5 * found["mcse_mean"]


def test_a_group_depends_on_no_other_group_and_on_no_thread_count(logistic, visits):
    everything = variables(logistic.fit_by("store", visits, seed=1, threads=3, draws=100))
    some = visits.filter(pl.col("store").str.ends_with("7"))
    found = variables(logistic.fit_by("store", some, seed=1, threads=1, draws=100))
    assert found == {label: everything[label] for label in ("s7", "s17", "s27", "s37")}


def test_groups_of_a_size_are_planned_and_compiled_once(logistic, visits, monkeypatch):
    calls = []

    def counting(function):
        return lambda *given: calls.append(function.__name__) or function(*given)

    monkeypatch.setattr(planner, "plan", counting(planner.plan))
    monkeypatch.setattr(kernel, "lower", counting(kernel.lower))
    counts = []
    for groups in (1, 12):
        calls.clear()
        stores = np.repeat(np.arange(groups), 50 + np.arange(groups))
        data = visits.head(len(stores)).with_columns(store=stores)
        logistic.fit_by("store", data, threads=1, draws=50)
        counts.append((calls.count("plan"), calls.count("lower")))
    assert counts[0] == counts[1]
    assert counts[0][0] == 1


@pytest.mark.parametrize(
    "text",
    [
        "n ~ DiscreteUniform(0, max(t.k) + 3); for r in t { r.y ~ Normal(n, 3) }",
        "m ~ Normal(0, 3); v ~ InverseGamma(3, 2); for r in t { r.y ~ Normal(m * r.k, sqrt(v)) }",
        "z ~ Categorical([1 for g in G]); for r in t { r.y ~ Normal(r.g == z, 3) }",
        "rate[G] ~ Gamma(2, 1); for r in t { r.k ~ Poisson(rate[r.g]) }",
    ],
)
def test_a_plan_is_not_reused_for_data_that_it_does_not_suit(text):
    model = ppl.compile("dim G; data t { g: G, k: int, y: real }\n" + text)
    refitter, rng = Refitter(model._checked), np.random.default_rng(0)
    for most in (3, 6, 3, 4):
        k = rng.integers(0, most, 70)
        data = {"g": rng.integers(0, 4, 70) + most, "k": k, "y": rng.normal(k / 2)}
        ours, alone = (f.fit(data, seed=1).summary(probabilities=True) for f in (refitter, model))
        assert_frame_equal(ours, alone, rel_tol=1e-7)


def test_a_program_with_no_fixed_set_of_unknowns():
    model = ppl.compile("""
        data t { k: int }
        fn failures() { stop ~ Bernoulli(0.5); return if stop { 0 } else { 1 + failures() } }
        let n = failures()
        for r in t { r.k ~ Poisson(n + 1) }""")
    n = np.arange(60)
    expected = {
        label: np.average(n, weights=0.5**n * stats.poisson.pmf(k, n + 1))
        for label, k in (("a", 1), ("b", 5))
    }
    fits = model.fit_by("g", {"g": ["a", "b"], "k": [1, 5]}, seed=1)
    assert means(fits, "n") == pytest.approx(expected, rel=0.05)


def test_a_failing_group_loses_no_other(tmp_path, monkeypatch):
    path = tmp_path / "d.csv"
    path.write_text("g,k,n\na,1,4\nword,x,4\nmany,5,4\ngap,1,\nbug,1,1\nz,3,4\n")
    model = ppl.compile("data t { k: int, n: int }; p ~ Beta(1, 1); t.k ~ Binomial(t.n, p)")
    of_fit = Outcome.of_fit
    monkeypatch.setattr(Outcome, "of_fit", lambda g, *rest: 1 / (g != "bug") and of_fit(g, *rest))
    fits = model.fit_by("g", path)
    codes = {label: error.diagnostics[0].code for label, error in fits.errors.items()}
    assert codes == {"bug": "E0735", "gap": "E0403", "many": "E0402", "word": "E0307"}
    assert f"{path}, row 4, column k" in fits["many"]["error"]["message"]
    table = fits.summary()
    assert table.filter("ok")["mean"].to_list() == pytest.approx([1 / 3, 2 / 3])
    assert table.filter(pl.col("error").is_not_null())["g"].to_list() == sorted(codes)


def test_keys_orders_and_labels_are_each_groups_own():
    model = ppl.compile("""
        dim Kind
        data t { day: key, kind: Kind, y: real } order day
        m[Kind] ~ Flat()
        for r in t where r.day != "1" { r.y ~ Normal(m[r.kind], 1) }""")
    data = {"g": list("aabbb"), "day": [2, 1, 3, 1, 2], "kind": list("uuvvv"), "y": [1, 9, 2, 9, 4]}
    found = variables(model.fit_by("g", data))
    assert {g: {k: v["mean"] for k, v in own.items()} for g, own in found.items()} == {
        "a": {"m[u]": pytest.approx(1)},
        "b": {"m[v]": pytest.approx(3)},
    }


def test_linked_tables_follow_their_rows_and_others_are_shared():
    model = ppl.compile("""
        data units { id: key, size: real }
        data shops { id: key }
        data sales { shop: shops, unit: units, y: real }
        m ~ Flat()
        for s in sales { s.y ~ Normal(m + s.unit.size, 1) }""")
    data = {
        "units": {"id": ["kg", "g"], "size": [10, 0]},
        "shops": {"id": ["x", "y", "z"], "region": ["north", "south", "north"]},
        "sales": {"shop": ["z", "y", "x"], "unit": ["kg", "g", "g"], "y": [11, 5, 3]},
    }
    assert means(model.fit_by("region", data), "m") == pytest.approx({"north": 2, "south": 5})


def test_the_whole_file_settles_the_decimal_mark(tmp_path):
    (tmp_path / "d.csv").write_text("g;y\na;1.234\nb;0,5\nc;oops\n")
    model = ppl.compile("data t { y: real }; m ~ Flat(); t.y ~ Normal(m, 1)")
    fits = model.fit_by("g", tmp_path / "d.csv")
    assert fits["a"]["variables"]["m"]["mean"] == pytest.approx(1234)
    assert list(fits.errors) == ["c"]


def test_partitions_are_groups(logistic, visits, tmp_path):
    visits.write_parquet(tmp_path / "parts", partition_by="store")
    visits.head(3).write_parquet(tmp_path / "parts/store=s1/stray.parquet")
    (tmp_path / "parts/store=s2/damaged.parquet").write_text("PAR1")
    found, whole = (
        logistic.fit_by("store", data, seed=1, draws=50) for data in (tmp_path / "parts", visits)
    )
    assert {g: e.diagnostics[0].code for g, e in found.errors.items()} == {
        "s1": "E0731",
        "s2": "E0302",
    }
    assert variables(found) == variables(whole) | {"s1": {}, "s2": {}}


@pytest.mark.parametrize(
    ("column", "labels", "options", "code"),
    [
        ("coim", ["a", "b"], {}, "E0730"),
        ("coin", ["a", None], {}, "E0430"),
        ("coin", ["a", "A"], {}, "E0310"),
        ("coin", ["a", "b"], {"method": "nutz"}, "E0502"),
        ("coin", ["a", "b"], {"cluster": "locl"}, "E0732"),
        ("coin", ["a", "b"], {"chains": 0}, "E0650"),
        ("coin", ["a", "b"], {"checkpoint": "run.zip"}, "E0701"),
    ],
)
def test_refusals(column, labels, options, code):
    data = {"coin": labels, "heads": [1, 0]}
    assert code_of(lambda: ppl.compile(COIN).fit_by(column, data, **options)) == code


def test_after_an_interrupt_the_finished_groups_are_kept(logistic, visits):
    class Impatient:
        def update(self, stage, done, total, detail=""):
            if done == 3:
                raise KeyboardInterrupt

    fits = logistic.fit_by("store", visits, progress=Impatient(), draws=50)
    assert fits.interrupted
    assert list(fits.errors) == list(fits)[3:]


def test_the_command(tmp_path):
    (tmp_path / "m.ppl").write_text(COIN)
    (tmp_path / "d.csv").write_text("coin,heads\n=a,1\nb,0\n=a,1\nc,2\n")

    def run(*more):
        command = [sys.executable, "-m", "ppl", "m.ppl", "--data", "d.csv", "--by", "coin", *more]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    done = run("--json", "--summary", "s.csv", "--out", "draws.parquet")
    groups = json.loads(done.stdout)["groups"]
    assert done.returncode == 3
    assert groups["=a"]["variables"]["p"]["mean"] == pytest.approx(4 / 7)
    assert groups["c"]["error"]["code"] == "E0307"
    assert "1 group could not be fitted" in done.stderr
    assert pl.read_csv(tmp_path / "s.csv")["coin"].to_list() == ["'=a", "b", "c"]
    draws = pl.read_parquet(tmp_path / "draws.parquet")
    assert draws.columns == ["coin", "chain", "draw", "p"]
    assert draws.filter(coin="b")["p"].mean() == pytest.approx(1 / 3, abs=0.02)
    assert "0.57" in run().stdout
    assert "E0705" in run("--summary", "d.csv").stderr
