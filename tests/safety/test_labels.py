"""Labels that look like markup, formulas or terminal commands stay text in every output."""

import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from safety.writers import WRITERS, make_project

import ppl
from ppl.cli.shell import execute

MARKUP = '"><x-y z="1">]]>&'
LABELS = ["=1+1", "@a", MARKUP, "$\\b{$", "e\x1b[2J\x07\x9b\u202e", "f\n::error::g"]
# Which a model's text can hold.
QUOTED = json.dumps(MARKUP)
CONTROLS = re.compile("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]|^::error::g", re.MULTILINE)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    make_project(tmp_path, LABELS)
    with open("model.ppl", "a") as model:
        model.write(f"pick ~ Categorical(softmax(mu))\nobserve mu[{QUOTED}] > -9 # \x1b[2J\n")
        model.write(f"check posterior.mean(mu[{QUOTED}]) > 0\n")


def assert_is_text_in(page):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(page)
    assert not {"x-y", "z"} & set(tags)
    assert any("<x-y" in text for text in texts)
    assert not CONTROLS.search(page)


@pytest.mark.parametrize(
    "name", [n for n in WRITERS if not n.endswith((".parquet", ".fit", ".nc"))]
)
def test_in_files_and_on_the_terminal(name, capsys):
    name = name.replace("simulated.csv", "made")
    status = execute(WRITERS.get(name) or [*WRITERS["simulated.csv"][:-1], name])
    printed = "".join(capsys.readouterr())
    assert status in (0, 3), printed
    assert not CONTROLS.search(printed)
    if name.endswith((".html", ".svg", ".xml")):
        assert_is_text_in(Path(name).read_text("utf-8"))
    if name.endswith((".svg", ".xml")):
        ElementTree.parse(name)
    if name.endswith(".csv"):
        with open(name, newline="", encoding="utf-8") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert any("=1+1" in cell for cell in cells)
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    if name == "made":
        assert ppl.load("model.ppl").bind("made").problem.dataset.labels["Shop"] == tuple(
            ppl.load("model.ppl").bind("rows.csv").problem.dataset.labels["Shop"]
        )


@pytest.mark.parametrize("form", ["text", "github", "sarif", "json"])
def test_in_a_finding(form, capsys):
    Path("rows.csv").write_text("shop,y\n" + "".join(f'a,"{x}"\n' for x in LABELS[3:]), "utf-8")
    assert execute(["check", "pooled.ppl", "--data", "rows.csv", "--format", form]) == 2
    printed = "".join(capsys.readouterr())
    assert "[2J" in printed
    assert not CONTROLS.search(printed)


def test_in_a_notebook():
    model = ppl.load("model.ppl")
    fit = model.fit("rows.csv", seed=1)
    comparison = ppl.compare({MARKUP: fit, LABELS[4]: fit})
    for shown in (model, fit, comparison):
        assert_is_text_in(shown._repr_html_())
    for shown in (fit, comparison, fit.loo("Shop"), fit.predict("new.csv")):
        assert not CONTROLS.search(repr(shown))
