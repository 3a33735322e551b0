"""What `explain` says of methods and rewrites, with data and without."""

import json
from pathlib import Path

import pytest
from support.commands import pplc
from support.models import errors

import ppl

EXAMPLES = Path(__file__).parents[2] / "examples"
COIN = "data flips { heads: bool }\np ~ Beta(2, 3)\nfor f in flips { f.heads ~ Bernoulli(p) }"
FLIPS = {"heads": [True, True, True, False]}


def rewrites(source, kind, **options):
    found = ppl.compile(source).explain(**options).rewrites
    return {subject: r.what for r in found if r.kind == kind for subject in r.subjects}


def test_a_closed_form():
    explanation = ppl.compile(COIN).explain(FLIPS)
    (p,) = explanation.unknowns
    assert (p.type, p.support, p.distribution, p.line) == ("real", "from 0 to 1", "Beta", 2)
    assert (p.method, p.closed_form) == ("conjugate", "Beta(5, 4)")
    assert "Beta(5, 4)" in str(explanation)
    assert "made-up" not in str(explanation)


def test_made_up_data_shows_no_numbers_and_cannot_be_fitted():
    model = ppl.compile(COIN)
    explanation = model.explain()
    assert explanation.unknowns[0].closed_form == "Beta(...)"
    assert "made-up data" in str(explanation)
    bound = model.bind(stand_in=True)
    assert errors(bound.fit)[0].code == errors(lambda: bound.dimension)[0].code == "E0701"


def test_the_line_that_prevents_a_better_method():
    source = "p ~ Beta(2, 2)\nobserve 7 ~ Binomial(10, p)\nobserve 3 ~ Binomial(20, 0.1 + 0.5 * p)"
    (p,) = ppl.compile(source).explain().unknowns
    assert (p.method, p.closed_form) == ("nuts", None)
    assert "line 3" in p.passed_over["conjugate"]


def test_transforms_and_non_centring():
    source = """
    dim K = 3
    free ~ Normal(0, 1); scale ~ HalfNormal(1); share ~ Beta(2, 2); above ~ Pareto(2, 3)
    parts ~ Dirichlet(fill(1, K))
    effect[K] ~ Normal(free, scale)
    """
    found = rewrites(source, "transform", method="nuts")
    words = {"scale": "log scale", "share": "logit", "above": "distance", "parts": "softmax"}
    words["free"] = "mean of its effects"
    assert found.keys() == words.keys()
    assert all(word in found[name] for name, word in words.items())
    assert list(rewrites(source, "non-centring", method="nuts")) == ["effect"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("observe true ~ Bernoulli(sigmoid(x))", "log of a sigmoid"),
        ("observe 3 ~ Poisson(exp(x))", "log of an exponential"),
        ("factor log(exp(x) + exp(-x))", "log of a sum"),
        ("observe 2 ~ Normal(1 / (1 + exp(-x)), 1)", "is a sigmoid"),
        ("observe 1 ~ Cauchy(x, 1)", None),
        ("observe 2 ~ Normal(sigmoid(x), 1)", None),
    ],
)
def test_stabilised_forms(statement, words):
    found = rewrites(f"x ~ Normal(0, 1)\n{statement}", "stabilise")
    assert words in found["line 2"] if words else not found


def test_what_is_taken_out():
    source = """
    z ~ Bernoulli(0.5); m ~ Normal(0, 1); unseen ~ Normal(m, 1)
    observe 1 ~ Cauchy(z, 1); observe 1 ~ Normal(m, 1)
    """
    assert list(rewrites(source, "summed-out")) == ["z"]
    assert list(rewrites(source, "integrated-out")) == ["m"]


@pytest.mark.parametrize("data", sorted(EXAMPLES.glob("*/data")), ids=lambda p: p.parent.name)
def test_an_example_has_the_same_graph_and_methods_without_its_data(data):
    model = ppl.load(data.parent / "model.ppl")
    real, made_up = model.explain(data), model.explain()
    assert made_up.stand_in and not real.stand_in
    assert made_up.graph == real.graph
    assert [u.method for u in made_up.unknowns] == [u.method for u in real.unknowns]


def test_every_kind_of_data_can_be_made_up():
    source = """
    dim City; dim Visit; dim Word; dim Feature; dim Arm = ["a", "b"]
    data k: int; dim K = k
    data limit: real; data on: bool; data cov: real[City, City]; data counts: int[K, Arm]
    data shops { id: key, city: City, opened: date, parent: shops } order opened
    data visits {
      shop: shops, visit: Visit, x: real[Feature] from "x_*", z: real[K], note: list[Word]
      price: real from "Sale Price", slot: K
    } by shop order visit
    level ~ MvNormal(fill(0, City), cov)
    for v in visits { v.price ~ Normal(level[v.shop.city] + v.x["size"], limit) }
    let oslo = level["Oslo"]
    """
    explanation = ppl.compile(source).explain(set={"k": 7})
    assert explanation.sizes["K"] == 7
    assert explanation.unknowns[0].method == "conjugate"


def test_made_up_data_that_the_model_rules_out_is_named_as_the_cause():
    source = "data rows { y: bool }\nz ~ Bernoulli(0.5)\nfor r in rows { observe r.y == z }"
    assert "made-up data" in errors(ppl.compile(source).explain)[0].hint


def test_the_command(tmp_path):
    model = tmp_path / "coin.ppl"
    model.write_text(COIN)
    result = json.loads(pplc("explain", model, "--json", "--graph", tmp_path / "g.dot"))
    assert result == ppl.load(model).explain().to_dict()
    assert (tmp_path / "g.dot").read_text().startswith("digraph")
    assert "nuts" in pplc("explain", model, "--given", "p > 0.5", "--method", "nuts")
    assert "define " in pplc("explain", model, "--emit", "llvm", "--method", "nuts")
    assert "E0701" in pplc("explain", model, "--emit", "ir", "--json", status=2)
    assert "E0703" in pplc("explain", model, "--graph", tmp_path / "g.png", status=2)
    assert "E0704" in pplc("explain", model, "--graph", tmp_path / "no/g.svg", status=2)
    odd = model.rename(tmp_path / "coin.dot")
    assert "E0705" in pplc("explain", odd, "--graph", odd, status=2)


def test_check_with_data_reports_what_the_planner_refuses(tmp_path):
    model, data = tmp_path / "model.ppl", tmp_path / "rows.csv"
    model.write_text(
        "data rows { y: bool }\nz ~ Bernoulli(0.5)\nfor r in rows { observe r.y == z }"
    )
    data.write_text("y\ntrue\nfalse\n")
    assert "no errors" in pplc("check", model)
    assert "E0409" in pplc("check", model, "--data", data, status=2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("draws", "100"), ("draws", 1e3), ("chains", None), ("chains", True), ("seed", -1),
        ("method", 3), ("target_accept", "high"), ("set", "k=1"), ("given", [True]),
        ("query", None), ("progress", True),
    ],
)  # fmt: skip
def test_an_option_of_the_wrong_type(name, value):
    (error,) = errors(lambda: ppl.compile(COIN).fit(FLIPS, **{name: value}))
    assert error.code == "E0701"
    assert f"`{name}` must be" in error.message


def test_a_path_is_no_source():
    assert "ppl.load" in errors(lambda: ppl.compile(Path("coin.ppl")))[0].message
