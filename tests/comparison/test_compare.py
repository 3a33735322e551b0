"""`pplc compare` and `ppl.compare`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.commands import pplc

import ppl

PRIORS = "mu ~ Normal(0, 3)\nsd ~ HalfNormal(2)\n"
PLAIN = "data rows { y: real }\n" + PRIORS
SEEN = "for r in rows where not is_missing(r.y)"
MODELS = {
    "pooled": PLAIN + "rows.y ~ LogNormal(mu, sd)",
    "again": 'data r { t: int, v: real from "y" } order t\n' + PRIORS + "r.v ~ LogNormal(mu, sd)",
    "shops": "dim Shop\ndata rows { shop: Shop, y: real }\ndata wide: real = 1\n"
    + PRIORS
    + "a[Shop] ~ Normal(mu, wide)\nfor r in rows { r.y ~ LogNormal(a[r.shop], sd) }",
    "logs": PLAIN + SEEN + " { observe log(r.y) ~ Normal(mu, sd) }",
    "heavy_logs": PLAIN + SEEN + " { observe log(r.y) ~ StudentT(2, mu, sd) }",
    "some": PLAIN + SEEN + " and r.y > 1 { r.y ~ Normal(mu, sd) }",
    "normal": PLAIN + "rows.y ~ Normal(mu, sd)",
    "nothing": PRIORS,
    "pairs": "dim Shop\ndata rows { shop: Shop, rival: Shop, y: real }\n"
    + PRIORS
    + "rows.y ~ LogNormal(mu, sd)",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in MODELS.items():
        Path(f"{name}.ppl").write_text(text)
    random, shops = np.random.default_rng(1), np.arange(122) % 12
    y = np.exp(random.normal(size=12)[shops] + 0.5 * random.normal(size=122)).tolist()
    y[5] = y[40] = None
    columns = {"shop": shops, "rival": shops // 2, "t": random.permutation(122), "y": y}
    pl.DataFrame(columns).write_csv("rows.csv")


def compare(*words, status=0):
    models = [f"{word}.ppl" if word in MODELS else word for word in words]
    return pplc("compare", *models, "--data", "rows.csv", "--seed", 1, status=status)


def test_the_better_model_wins_by_the_paired_difference():
    result = json.loads(compare("pooled", "shops", "--json", "--set", "wide=1"))
    fits = [ppl.load(f"{name}.ppl").fit("rows.csv", seed=1) for name in ("pooled", "shops")]
    gaps = fits[0].loo().pointwise - fits[1].loo().pointwise
    best, other = result["models"]
    assert (result["best"], result["units"], best["elpd_diff"]) == ("shops.ppl", 120, 0)
    assert other["elpd_diff"] == pytest.approx(gaps.sum())
    assert other["se_diff"] == pytest.approx(gaps.std(ddof=1) * np.sqrt(120))
    comparison = ppl.compare({"<a>": fits[0], "b": fits[1]})
    assert comparison.summary()["model"].to_list() == list(comparison) == ["b", "<a>"]
    assert "`b` predicts best" in repr(comparison)
    assert "&lt;a&gt;" in comparison._repr_html_() and "<a>" not in comparison._repr_html_()


def test_rows_are_paired_whatever_their_order_and_their_names():
    assert "cannot tell" in compare("pooled", "again")
    assert json.loads(compare("pooled", "again", "--json"))["models"][1]["se_diff"] < 0.05


def test_a_model_without_the_groups_borrows_them():
    result = json.loads(compare("pooled", "shops", "--leave-out", "Shop", "--json", status=3))
    assert (result["leave_out"], result["units"]) == ("Shop", 12)
    shops = result["models"][0]
    assert shops["model"] == "shops.ppl" and shops["marginalised"] == ["a"] and shops["ok"]
    assert "`pooled.ppl`: The score is unreliable" in result["diagnostics"]["messages"][0]
    assert "fitting without them" in compare("pooled", "shops", "--leave-out", "Shop", "--refit")


def test_saved_fits_give_the_same_scores():
    for name in ("pooled", "shops"):
        pplc(f"{name}.ppl", "--data", "rows.csv", "--seed", 1, "--save", name)
    fits = ("--fit", "pooled", "--fit", "shops", "--json")
    saved = json.loads(pplc("compare", "pooled.ppl", "shops.ppl", *fits))["models"]
    fresh = json.loads(compare("pooled", "shops", "--json"))["models"]
    assert [m["elpd"] for m in saved] == pytest.approx([m["elpd"] for m in fresh])
    assert "error[" in pplc("compare", "shops.ppl", "pooled.ppl", *fits, status=2)


def test_values_on_one_computed_scale_can_be_compared():
    assert json.loads(compare("logs", "heavy_logs", "--json"))["best"] == "logs.ppl"


@pytest.mark.parametrize(
    ("words", "code", "text"),
    [
        (["pooled", "logs"], "E0542", "`y ~ LogNormal(m, s)`"),
        (["pooled", "some"], "E0542", "120 in 120 rows, against"),
        (["pooled", "shops", "--leave-out", "Shops"], "E0541", "did you mean `Shop`?"),
        (["pairs", "--leave-out", "Shop"], "E0541", "`rows.shop` and `rows.rival`"),
        (["pooled", "--method", "map"], "E0543", "--method map"),
        (["pooled", "shops", "--set", "width=1"], "E0423", "width"),
    ],
)
def test_a_refusal(words, code, text):
    message = compare(*words, status=2)
    assert f"error[{code}" in message and text in message


def test_a_model_without_data_is_refused():
    assert "E0540" in pplc("compare", "nothing.ppl", status=2)


def test_a_column_picks_among_groupings():
    assert len(ppl.load("pairs.ppl").fit("rows.csv", seed=1).loo("rival").pointwise) == 6


def test_fits_of_other_data_are_refused():
    model = ppl.load("normal.ppl")
    fits = [model.fit({"y": y}, seed=1, draws=50) for y in ([1.0, 2, 3], [1.0, 3, 2])]
    with pytest.raises(ppl.PplError, match=r"first differ at `rows\[1\]`"):
        ppl.compare(fits)


def test_an_outlier_is_named():
    y = [*np.linspace(-1, 1, 20), 40]
    score = ppl.load("normal.ppl").fit({"y": y}, seed=1).loo()
    assert not score.ok and score.unreliable.tolist() == [20]
    assert "`rows[20]`" in repr(score)
