"""A saved fit comes back as it was, and only for the model that it was made with."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.commands import pplc

import ppl
from ppl.inference import sample
from ppl.saved import reading

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
TEXT, FIRST_VERSION = (HERE / "model.ppl").read_text("utf-8"), HERE / "version-1.fit"
DATA = {"shop": list("baab"), "day": [2, 1, 2, 1], "sales": [3.0, -1.0, None, 5.0]}


def refusal(path, text=TEXT):
    with pytest.raises(ppl.PplError) as caught:
        ppl.compile(text).load_fit(path)
    return caught.value.diagnostics[0]


def test_a_file_of_the_first_version_is_read():
    fit = ppl.compile(TEXT).load_fit(FIRST_VERSION)
    assert fit.to_dict()["variables"]["level[b]"]["mean"] == pytest.approx(8 / 2.25)
    assert fit["level"].shape == (2, 50, 2)
    new = {"shop": ["b", "c"], "day": [3, 1]}
    table = fit.predict(new, draws=2000, seed=1).table()
    np.testing.assert_allclose(table["sales_mean"], [8 / 2.25, 0], atol=0.2)
    np.testing.assert_allclose(table["sales_sd"], np.sqrt([1 + 1 / 2.25, 5]), rtol=0.1)


@pytest.mark.parametrize("name", ["ads_lift", "hidden_markov", "kalman", "relational", "topics"])
def test_a_fit_comes_back_as_it_was(name, tmp_path):
    model = ppl.load(EXAMPLES / name / "model.ppl")
    fit = model.fit(EXAMPLES / name / "data", seed=1, chains=2, draws=50, warmup=50)
    fit.save(tmp_path / "fit")
    back = model.load_fit(tmp_path / "fit")
    assert back.to_dict() == fit.to_dict()
    for variable in fit:
        np.testing.assert_allclose(back[variable], fit[variable], rtol=1e-12)
    np.testing.assert_equal(back.sample.problem.dataset.arrays, fit.sample.problem.dataset.arrays)


def test_evidence_and_queries_are_saved_with_the_fit(tmp_path):
    model = ppl.load(EXAMPLES / "bayesian_network/model.ppl")
    fit = model.fit(given="slow", query="errors or slow", seed=1)
    fit.save(tmp_path / "fit")
    assert model.load_fit(tmp_path / "fit").to_dict() == fit.to_dict()


def test_a_large_fit_keeps_fewer_draws_and_its_whole_summary(tmp_path, monkeypatch):
    model = ppl.compile(TEXT)
    fit = model.fit(DATA, seed=1)
    monkeypatch.setattr(sample, "MOST_VALUES", 2000)
    monkeypatch.setattr(reading, "_FEW_VALUES", 0)
    fit.save(tmp_path / "fit")
    back = model.load_fit(tmp_path / "fit")
    np.testing.assert_array_equal(back["level"], fit["level"][:, ::4])
    assert back.to_dict()["variables"] == fit.to_dict()["variables"]


def test_draws_that_are_saved_in_pieces_are_the_same(tmp_path, monkeypatch):
    model = ppl.compile("n ~ Poisson(110)\nx ~ Normal(n, 1)")
    fit = model.fit(seed=1, draws=101)
    monkeypatch.setattr(sample, "_PIECE_VALUES", 30)
    fit.save(tmp_path / "fit")
    assert model.load_fit(tmp_path / "fit").draws().equals(fit.draws())


def test_comments_and_layout_are_no_change():
    text = TEXT.replace("The model", "A model").replace("{ d.sales", "{\n\n  d.sales")
    assert ppl.compile(text.replace(", day:", "\n day :")).load_fit(FIRST_VERSION).ok


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 2", "= 3"), ("by shop ", ""), ("Normal(0", "Cauchy(0"), (" > level", " < level")],
)
def test_a_changed_model_is_refused(old, new):
    assert refusal(FIRST_VERSION, TEXT.replace(old, new)).code == "E0747"


def test_a_changed_import_is_refused_even_if_it_changed_during_the_fit(tmp_path):
    (tmp_path / "priors.ppl").write_text("let scale = 1")
    (tmp_path / "m.ppl").write_text('import "priors.ppl"\nx ~ Normal(0, priors.scale)')
    fit = ppl.load(tmp_path / "m.ppl").fit()
    (tmp_path / "priors.ppl").write_text("let scale = 2")
    fit.save(tmp_path / "fit")
    with pytest.raises(ppl.PplError, match=r"E0747.*priors\.ppl"):
        ppl.load(tmp_path / "m.ppl").load_fit(tmp_path / "fit")


def rewritten(path, change):
    with zipfile.ZipFile(FIRST_VERSION) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


def test_a_later_version_is_refused(tmp_path):
    path = rewritten(tmp_path / "fit", lambda manifest, _: manifest.update(version=2))
    assert refusal(path).code == "E0746"


@pytest.mark.parametrize(
    "shops",
    [np.array([0, 0, 1, 9]), np.array([0, 1]), np.array([0, 0, 1, 1], object)],
    ids=["range", "shape", "pickle"],
)
def test_an_array_that_does_not_suit_the_model_is_refused(shops, tmp_path):
    def change(manifest, members):
        np.save(content := io.BytesIO(), shops)
        members[manifest["data"]["arrays"]["days.shop"]] = content.getvalue()

    assert refusal(rewritten(tmp_path / "fit", change)).code == "E0745"


def test_damage_is_refused_or_harmless(tmp_path):
    content, path, model = FIRST_VERSION.read_bytes(), tmp_path / "fit", ppl.compile(TEXT)
    whole = model.load_fit(FIRST_VERSION)
    for end in (0, 100, len(content) - 30):
        path.write_bytes(content[:end])
        assert refusal(path).code == "E0745"
    codes = []
    for place in range(0, len(content), 53):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :])
        try:
            back = model.load_fit(path)
        except ppl.PplError as error:
            codes.append(error.diagnostics[0].code)
        else:
            assert back.to_dict() == whole.to_dict()
            np.testing.assert_array_equal(back["level"], whole["level"])
    assert set(codes) == {"E0745"}
    assert refusal(tmp_path / "absent").code == "E0745"


def test_saving_never_replaces_an_input_and_fails_before_the_fit(tmp_path):
    (model := tmp_path / "m.ppl").write_text("x ~ Normal(0, 1)")
    assert "E0705" in pplc(model, "--save", model, status=2)
    assert "E0704" in pplc(model, "--save", tmp_path / "no/fit", status=2)
    with pytest.raises(ppl.PplError, match="E0705"):
        ppl.load(model).fit().save(model)
    assert [path.name for path in tmp_path.iterdir()] == ["m.ppl"]


def test_a_fit_that_is_not_trusted_stays_so_and_so_do_its_predictions(tmp_path):
    model = ppl.load(EXAMPLES / "hierarchical/model.ppl")
    model.fit(EXAMPLES / "hierarchical/data", seed=1, chains=1, draws=10).save(tmp_path / "fit")
    back = model.load_fit(tmp_path / "fit")
    assert not back.ok
    assert not back.predict({"depot": ["north"], "km": [1]}).ok


DECISIONS = {
    "exact": """
    dim Act = ["stay", "go"]
    rain ~ Bernoulli(0.3)
    cloud ~ Bernoulli(if rain { 0.9 } else { 0.2 })
    decide act in Act given cloud
    let soaked = rain and act == "go"
    utility (act == "go") - 3 * soaked
    """,
    "over a posterior": """
    dim Act = ["stay", "go"]
    gain ~ Normal(1, 1)
    decide act in Act
    let paid = (act == "go") * gain
    utility paid
    """,
}


@pytest.mark.parametrize("kind", DECISIONS)
def test_decisions_are_saved(kind, tmp_path):
    model = ppl.compile(DECISIONS[kind])
    fit = model.fit(seed=1)
    fit.save(tmp_path / "fit")
    back = model.load_fit(tmp_path / "fit")
    assert back.to_dict() == fit.to_dict()
    assert back.draws().equals(fit.draws())
