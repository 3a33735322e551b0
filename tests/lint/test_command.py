import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import pplc

FINE = "data rows { y: real }\nmu ~ Normal(0, 1)\nrows.y ~ Normal(mu, 1)\n"
ODD_NAME = "odd, 100%\n::name.ppl"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models/deep").mkdir(parents=True)
    Path("models/fine.ppl").write_text(FINE)
    Path("models/deep/warned.ppl").write_text(FINE + "b ~ Flat(\n)\n")
    Path(ODD_NAME).write_text('dim D = ["😀"]; let x = ["😀": 1]["%0A{](x)\\n::error::"]', "utf-8")


def found(form, *paths):
    done = subprocess.run(
        [sys.executable, "-m", "ppl", "check", "--format", form, *paths], capture_output=True
    )
    assert done.stderr == b""
    return done.returncode, done.stdout.decode()


def test_a_folder():
    lines = ["models/fine.ppl: no errors", "models/deep/warned.ppl: no errors, 1 warning"]
    assert pplc("check", "models", "./models/fine.ppl").splitlines() == lines
    pplc("check", "models", "--strict", status=1)
    pplc("check", "models/fine.ppl", "--strict")
    Path("empty").mkdir()
    assert "no .ppl file" in pplc("check", "empty", status=2)


def test_json():
    status, text = found("json", "models", "missing.ppl")
    result = json.loads(text)
    assert (status, result["errors"], result["warnings"], len(result["files"])) == (2, 1, 1, 3)
    warning, error = result["diagnostics"]
    assert list(warning.values())[:7] == ["models/deep/warned.ppl", 4, 1, 5, 2, "warning", "W0203"]
    assert (error["file"], error["line"], error["code"]) == ("missing.ppl", None, "E0111")


def test_the_data_is_checked_too():
    Path("far.csv").write_text("y\n1000\n1001\n")
    Path("bad.csv").write_text("y\n1\noops\n")
    result = json.loads(pplc("check", "models/fine.ppl", "--data", "far.csv", "--format", "json"))
    assert [(one["code"], one["line"]) for one in result["diagnostics"]] == [("W0430", 2)]
    status, text = found("github", "models/fine.ppl", "--data", "bad.csv")
    assert status == 2 and text.startswith("::error file=models/fine.ppl,line=1,")
    assert "%0Ain bad.csv, row 3" in text


def test_a_mistake_in_an_import_is_listed_once_where_it_is():
    Path("lib.ppl").write_text("fn f() { return oops }")
    Path("models/fine.ppl").write_text('import "../lib.ppl"')
    result = json.loads(found("json", "models/fine.ppl", "lib.ppl")[1])
    assert [one["file"] for one in result["diagnostics"]] == ["lib.ppl"]


def test_github():
    status, text = found("github", "models", ODD_NAME)
    warning, error = text.splitlines()
    assert status == 2
    assert warning.startswith("::warning file=models/deep/warned.ppl,line=4,endLine=5,title=pplc W")
    assert error.startswith("::error file=odd%2C 100%25%0A%3A%3Aname.ppl,line=1,endLine=1,col=33,")
    assert '::"%250A{](x)\\n::error::" is not a label' in error
    assert found("github", "models/fine.ppl") == (0, "")


def test_sarif():
    (run,) = json.loads(found("sarif", "models", ODD_NAME)[1])["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["E0209", "W0203"]
    warning, error = run["results"]
    assert (warning["level"], error["level"]) == ("warning", "error")
    place = error["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "odd%2C%20100%25%0A%3A%3Aname.ppl"
    assert place["region"] == {"startLine": 1, "startColumn": 33, "endLine": 1, "endColumn": 54}
    assert error["message"]["text"].startswith('"%0A{{\\](x)')


@pytest.mark.parametrize("command", [["check", "--format", "sarif"], ["check"], ["fmt"]])
def test_nothing_heavy_is_loaded(command):
    code = (
        "import atexit, sys, ppl.cli; atexit.register(lambda: print(*sys.modules)); ppl.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *command, "models"], capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert done.returncode == 0 and "ppl.syntax.parser" in loaded
    assert not loaded & {"numpy", "llvmlite", "numba", "polars", "pygls"}
