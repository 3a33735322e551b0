"""What `pplc simulate` writes is read back as it was drawn, and a fit of it finds the truth."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.commands import pplc

import ppl
from ppl.forward.prior import prior_draws

EXAMPLES = Path(__file__).parents[2] / "examples"
COIN = EXAMPLES / "coin/model.ppl"

EVERYTHING = """
dim Shop
dim Word = ["red", "blue"]
dim Part
data slots: int
dim Slot = slots
data start: date
data weight: real[Shop, Slot]
data seen: int[Slot]
data visits { shop: Shop, at: date, spent: real from "Money Spent", n: int } by shop order at
data notes { id: key, visit: visits, words: list[Word], x: real[Part] from "x (*)" }
seen ~ Poisson(4)
for v in visits { v.spent ~ Normal(weight[v.shop, 0] + (v.at - start), 1) }
for n in notes {
  for w in n.words { w ~ Categorical(fill(1, Word)) }
  n.x ~ MvNormal(fill(n.visit.spent, Part), identity(Part))
}
"""


def everything(shops):
    a, b = shops
    return {
        "slots": 2,
        "start": "2024-01-01",
        "weight": {a: [1, 2], b: [3, None]},
        "visits": {
            "shop": [b, a, b, a],
            "at": ["2024-01-02 15:00", "2024-03-01 00:00", "2024-01-02 09:00", "2024-01-05 00:00"],
            "n": [1, None, 3, 4],
        },
        "notes": {
            "id": ["n2", "n1"],
            "visit": [2, 1],
            "words": ["red red blue", "blue"],
            "x (u)": [None, None],
            "x (v)": [None, None],
        },
    }


@pytest.mark.parametrize(
    ("shops", "suffix"),
    [
        (['a, "b"', "007"], "csv"),
        (["-1", "2"], "csv"),
        (["=1+1", "x"], "parquet"),
        (["NA", "EU"], "parquet"),
    ],
)
def test_files_are_read_back_exactly(shops, suffix, tmp_path):
    model = ppl.compile(EVERYTHING)
    simulation = model.simulate(everything(shops), seed=1)
    assert tmp_path / f"visits.{suffix}" in simulation.write(tmp_path)
    (drawn,), back = simulation, model.bind(tmp_path).problem.dataset
    assert back.labels == drawn.dataset.labels
    np.testing.assert_equal(back.arrays, drawn.dataset.arrays)
    visits = simulation.data["visits"]
    assert visits.columns == ["shop", "at", "Money Spent", "n"]
    assert visits["n"].to_list() == [1, None, 3, 4]
    assert simulation.data["notes"]["visit"].to_list() == [2, 1]


def arguments(example):
    data = example / "data"
    return [example / "model.ppl", *["--data", data] * data.exists()]


WITH_DATA = [data.parent for data in sorted(EXAMPLES.glob("*/data"))]


@pytest.mark.parametrize("example", WITH_DATA, ids=lambda path: path.name)
def test_a_fit_of_an_example_recovers_its_true_values(example, tmp_path):
    problem = ppl.load(example / "model.ppl").bind(example / "data").problem
    if problem.checked.unsupported:
        pytest.skip("it is trained, or makes decisions, or runs only as a program")
    pplc("simulate", *arguments(example), "--out", tmp_path, "--seed", 1)
    truth = json.loads((tmp_path / "truth.json").read_text("utf-8"))
    fit = ppl.load(example / "model.ppl").fit(tmp_path, seed=1)
    found = fit.to_dict()["variables"]
    if example.name == "topics":
        # Topics have no names, and a fit has only the words that were drawn.
        truth = {k: x for k, x in truth.items() if k.startswith("beside_goal") and k in found}
    ranks = []
    for name, value in truth.items():
        if isinstance(value, float):
            ranks.append((fit[name] < value).mean())
        elif "probs" in found[name]:
            assert found[name]["probs"].get(json.dumps(value).strip('"'), 0) > 1e-3, name
    if ranks:
        assert 0 < min(ranks) <= max(ranks) < 1
        assert np.mean(np.abs(np.array(ranks) - 0.5) < 0.475) >= 0.75
    # A posterior that is as vague as the prior would pass the tests above.
    priors = prior_draws(problem, 300)
    assert (
        min(
            np.var(fit[name], (0, 1)).mean() / x.var(0).mean()
            for name, x in priors.items()
            if fit[name].dtype.kind != "U"
        )
        < 0.5
    )


def test_simulations_of_the_network_example_have_its_exact_probabilities():
    model = ppl.load(EXAMPLES / "bayesian_network/model.ppl", given=["slow"])
    truths = pl.DataFrame(run.truth for run in model.simulate(datasets=2000, seed=1))
    for name, exact in model.fit().to_dict()["variables"].items():
        assert truths[name].mean() == pytest.approx(exact["mean"], abs=0.035)


def test_several_datasets_get_a_folder_each(tmp_path):
    result = json.loads(
        pplc("simulate", COIN, "--rows", "flips=7", "--datasets", 10, "--out", tmp_path, "--json")
    )
    assert sorted(path.name for path in tmp_path.iterdir())[::9] == ["01", "10"]
    assert len(pl.read_csv(tmp_path / "10/flips.csv")) == 7
    assert len(result["files"]) == 20


def test_a_look_at_the_prior_sets_it_beside_the_data():
    result = json.loads(pplc("simulate", *arguments(COIN.parent), "--datasets", 2000, "--json"))
    shares = result["statistics"]["flips.heads: share true"]
    assert shares["given"] == pl.read_csv(COIN.parent / "data/flips.csv")["heads"].mean()
    assert (shares["q5"], shares["q95"]) == pytest.approx((0.05, 0.95), abs=0.03)


def test_an_earlier_truth_can_be_used_again(tmp_path):
    example = arguments(EXAMPLES / "ads_lift")
    pplc("simulate", *example, "--out", tmp_path / "one.csv")
    pplc("simulate", *example, "--truth", tmp_path / "one.truth.json", "--out", tmp_path / "two")
    assert (tmp_path / "one.truth.json").read_text() == (tmp_path / "two/truth.json").read_text()


def test_only_an_earlier_simulation_is_replaced(tmp_path):
    (own := tmp_path / "flips.csv").write_text("heads\ntrue\n")
    assert "E0705" in pplc("simulate", COIN, "--data", own, "--out", tmp_path, status=2)
    assert "E0744" in pplc("simulate", COIN, "--out", tmp_path, status=2)
    assert "E0744" in pplc("simulate", COIN, "--out", own, status=2)
    assert own.read_text() == "heads\ntrue\n"
    own.unlink()
    pplc("simulate", COIN, "--out", tmp_path)
    pplc("simulate", COIN, "--out", tmp_path, "--format", "parquet")
    assert {path.name for path in tmp_path.iterdir()} == {"flips.parquet", "truth.json"}


def test_a_label_that_the_model_names_is_always_drawn():
    model = ppl.compile("""
    dim Word
    data tokens { word: Word }
    share ~ Dirichlet(fill(0.3, Word))
    for t in tokens { t.word ~ Categorical(share) }
    let ours = share["a"]
    """)
    simulation = model.simulate({"word": list("abcd")}, datasets=20, seed=1)
    assert all("a" in run.data["tokens"]["word"] for run in simulation)
    assert "never drawn" in simulation.notes[-1]
