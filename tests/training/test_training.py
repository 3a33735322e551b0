"""Training, saving and predicting, on the examples and on models whose best values are known."""

import json
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.commands import pplc
from support.models import errors

import ppl

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTIMENT = EXAMPLES / "sentiment/sentiment.ppl"
COIN = EXAMPLES / "trained_coin/coin.ppl"


def test_the_coin():
    heads = pl.read_csv(EXAMPLES / "coin/data/flips.csv")["heads"].mean()
    result = json.loads(pplc("train", COIN, "--data", EXAMPLES / "coin/data", "--json"))
    assert result["values"]["bias"] == pytest.approx(heads, abs=1e-3)


def test_ridge_regression_counts_its_penalty_once():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    source = """data rows { x: real, y: real }
    param w: real
    factor -10 * w^2
    rows.y ~ Normal(w * rows.x, 1)"""
    trained = ppl.compile(source).train({"x": x, "y": 2 * x + noise}, seed=1, batch=10, patience=10)
    assert trained["w"] == pytest.approx(x @ (2 * x + noise) / (x @ x + 20), abs=0.02)


def test_a_model_without_a_table():
    source = """param p: unit = 0.9
    fn tries() { hit ~ Bernoulli(p); if hit { 0 } else { 1 + tries() } }
    observe tries() == 3"""
    assert ppl.compile(source).train(seed=1)["p"] == pytest.approx(0.25, abs=1e-3)


def test_a_mixture_and_the_component_of_new_rows():
    source = """dim Kind = ["low", "high"]
    data rows { y: real }
    param share: simplex(Kind)
    param centre: real[Kind] = ["low": -1, "high": 1]
    for r in rows { kind ~ Categorical(share); r.y ~ Normal(centre[kind], 0.5) }"""
    trained = ppl.compile(source).train({"y": [-4.2, -3.8, -4.0, 5.0]}, seed=1)
    assert trained["centre"] == pytest.approx([-4, 5], abs=0.01)
    assert trained["share"] == pytest.approx([0.75, 0.25], abs=0.01)
    high, midway = trained.predict({"y": [4.0, 0.5]}, top=2).top
    assert high[0].values == {"kind": "high"}
    assert [outcome.probability for outcome in midway] == pytest.approx([0.75, 0.25], abs=0.05)


def reviews(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(5, size=count)
    words = [[f"grade{k}", *(f"noise{j}" for j in random.integers(300, size=4))] for k in labels]
    noisy = np.where(random.random(count) < 0.2, random.integers(5, size=count), labels)
    return pl.DataFrame({"sentence": [" ".join(own) for own in words], "label": noisy})


def test_sentiment_from_training_to_a_table_of_predictions(tmp_path):
    reviews(1500, 0).write_csv(old := tmp_path / "old.csv")
    new = reviews(200, 1).with_columns(pl.col("sentence") + " unheard")
    new.write_csv(tmp_path / "new.csv")
    saved, table = tmp_path / "s.fit", tmp_path / "out.csv"
    record = json.loads(
        pplc("train", SENTIMENT, "--data", old, "--save", saved, "--seed", 1, "--json")
    )
    assert record["held_out"] == 150 and record["best"]["epoch"] < record["rounds"][-1]["epoch"]
    assert record["best"]["held_out"] == max(one["held_out"] for one in record["rounds"])
    options = [
        "--fit",
        saved,
        "--new",
        tmp_path / "new.csv",
        "--top",
        5,
        "--table",
        table,
        "--json",
    ]
    result = json.loads(pplc("predict", SENTIMENT, *options))
    assert result["accuracy"]["label"] > 0.75
    assert result["unseen"] == {"sentence": {"new": 200, "total": 1200, "examples": ["unheard"]}}
    written = pl.read_csv(table)
    assert np.allclose(written.group_by("row").agg(pl.sum("probability"))["probability"], 1)

    trained = ppl.load(SENTIMENT).load_trained(saved)
    assert not len(trained.problem.dataset.labels["reviews"])
    (words, _), sentence = trained.labels("vectors"), new["sentence"][0].split()[:-1]
    mean = trained["vectors"][[words.index(word) for word in sentence]].mean(axis=0)
    weights = np.exp(trained["weights"] @ mean * len(sentence) ** 0.5 / 20 + trained["bias"])
    (top,) = trained.predict(new.select("sentence").head(1)).top
    assert top == [(pytest.approx(weights.max() / weights.sum()), {"label": weights.argmax()})]


def test_a_seed_repeats_the_training():
    model, data = ppl.load(SENTIMENT), reviews(200, 0)
    first, again, other = (model.train(data, seed=seed, epochs=2)["weights"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("supervised", [True, False])
def test_the_calculator_learns_single_operations(supervised):
    maker = runpy.run_path(str(EXAMPLES / "calculator/make_questions.py"))
    trees = [(sign, a, b) for sign in "+-" for a in range(5) for b in range(5)]
    rows = pl.DataFrame(maker["questions"](trees), ["text", "program", "answer"], orient="row")
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    source = (EXAMPLES / "calculator/calculator.ppl").read_text("utf-8")
    model = ppl.compile(
        source.replace("Hidden = 32", "Hidden = 24").replace("// 5, 2)", "// 5, 1)")
    )
    old = rows[40:] if supervised else rows[40:].with_columns(program=pl.lit(""))
    trained = model.train(old, seed=1, epochs=20, holdout=0, batch=8, beam=8)
    accuracy = trained.predict(rows[:40]).accuracy
    assert accuracy["program" if supervised else "answer"] >= 0.9


def test_a_regression_on_linked_tables_is_predicted_from_a_file(tmp_path):
    model = ppl.compile("""data shops { id: key, size: real }
    data sales { id: key, shop: shops, amount: real }
    param slope: real
    for s in sales { let expected = slope * s.shop.size; s.amount ~ Normal(expected, 1) }""")
    shops = {"id": ["a", "b", "c"], "size": [1.0, 2.0, 5.0]}
    sales = {"id": ["s1", "s2"], "shop": ["b", "a"], "amount": [6.0, 3.0]}
    model.train({"shops": shops, "sales": sales}, seed=1).save(tmp_path / "m.fit")
    found = model.load_trained(tmp_path / "m.fit").predict({"id": ["n", "m"], "shop": ["c", "a"]})
    assert found.table()["row"].to_list() == ["n", "m"]
    assert found.table()["expected"].to_list() == pytest.approx([15, 3], abs=0.02)


LABELLED = """dim Shop
data rows { shop: Shop, sold: bool }
param lean: real[Shop]
for r in rows { r.sold ~ Bernoulli(sigmoid(lean[r.shop])) }"""
SALES = {"shop": ["b", "b", "b", "c"], "sold": [True, True, False, False]}


def test_a_row_with_an_unknown_label_gets_no_result():
    found = ppl.compile(LABELLED).train(SALES, seed=1, epochs=200).predict({"shop": ["a", "b"]})
    assert found.top == [(), [(pytest.approx(2 / 3, abs=1e-3), {"sold": True})]]
    assert found.unseen["shop"].new == 1 and "Rows without a result: 1" in repr(found)


def test_rows_that_nothing_fits_are_not_passed_over_in_silence():
    source = (
        "data rows { y: int }\nparam p: unit\nfor r in rows { c ~ Bernoulli(p); observe c == r.y }"
    )
    trained = ppl.compile(source).train({"y": [0, 1, 2]}, seed=1)
    assert not trained.ok and "1 of the 3 rows" in trained.record.findings[0].message


ROWS = "data rows { y: real }\nparam m: real\n"


@pytest.mark.parametrize(
    ("source", "options", "code"),
    [
        ("data rows { y: real }\nrows.y ~ Normal(0, 1)", {}, "E0552"),
        (ROWS + "let x = m + rows.y[0]", {}, "E0552"),
        (ROWS + "for r in rows { z ~ Normal(m, 1); r.y ~ Normal(z, 1) }", {}, "E0553"),
        (ROWS + "z ~ Bernoulli(0.5)\nrows.y ~ Normal(m * z, 1)", {}, "E0553"),
        (ROWS + "for r in rows { z[r] ~ Bernoulli(0.5); r.y ~ Normal(m * z[r], 1) }", {}, "E0553"),
        (ROWS + "param s: positive = 0\nrows.y ~ Normal(m, s)", {}, "E0222"),
        (ROWS + "rows.y ~ Normal(m, 1)", {"holdout": 0.9}, "E0554"),
        (ROWS + "rows.y ~ Normal(m, 1)", {"rate": float("nan")}, "E0701"),
        (ROWS + "rows.y ~ Normal(m, 1)", {"batch": 0}, "E0701"),
    ],
)
def test_what_cannot_be_trained(source, options, code):
    found = errors(lambda: ppl.compile(source).train({"y": [1.0, 2.0]}, **options))
    assert [one.code for one in found] == [code]


def test_a_prediction_never_uses_the_mean_of_the_new_rows():
    source = """data rows { x: real, y: bool }
    param w: real
    for r in rows { r.y ~ Bernoulli(sigmoid(w * (r.x - mean(rows.x)))) }"""
    trained = ppl.compile(source).train({"x": [1, 2, 3], "y": [False, True, False]}, epochs=1)
    assert [found.code for found in errors(lambda: trained.predict({"x": [5.0]}))] == ["E0555"]


def test_a_saved_model_is_refused_for_a_changed_one(tmp_path):
    ppl.compile(LABELLED).train(SALES, epochs=1).save(path := tmp_path / "m.fit")
    changed = ppl.compile(LABELLED.replace("sigmoid(", "sigmoid(2 * "))
    assert [found.code for found in errors(lambda: changed.load_trained(path))] == ["E0747"]
    path.write_bytes(path.read_bytes()[:-40])
    assert [found.code for found in errors(lambda: changed.load_trained(path))] == ["E0745"]


def test_a_seed_gives_the_same_values_on_any_number_of_threads():
    source = """dim K = 64
    data rows { x: real }
    param m: real[K, K]
    param v: real[K]
    for r in rows { r.x ~ Normal(sum(sigmoid(m @ sigmoid(m @ (v * r.x)))) - 32, 1) }"""
    bound = ppl.compile(source).bind({"x": np.random.default_rng(0).normal(size=1200)})
    one, *others = (bound.train(seed=1, epochs=3, batch=500, threads=t) for t in (1, 2, 5))
    for other in others:
        assert other.record.rounds == one.record.rounds
        assert np.array_equal(other["m"], one["m"])


def test_a_fault_in_any_part_of_a_batch_is_reported():
    source = """data rows { x: real }
    param w: real
    for r in rows { factor -(w - log(r.x))^2 }"""
    with pytest.raises(ppl.PplError, match="not a number"):
        ppl.compile(source).train({"x": [1.0] * 8999 + [-1.0]}, seed=1, threads=2)
