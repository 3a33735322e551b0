"""The models and the commands in the README and the docs work as written.

Every `ppl` block is checked and explained. It is fitted too if it needs no data, or if the line
before it is `<!-- data: PATH -->`. On the `WALKED` pages, the blocks run in order in one folder: a
model that starts with `# NAME.ppl` is saved under that name, a line of an `sh` block that starts
with `pplc` must end with status 0 or with that of its `# exit status N`, and `python` blocks run.
"""

import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from support.commands import pplc

import ppl

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_WALKED_DOCS = """
    approximations comparison decisions experiments extending inference large prediction python
    report saved-fits simulation testing training tutorial
"""
WALKED = ["README.md", *(f"docs/{name}.md" for name in _WALKED_DOCS.split())]
FENCE = re.compile(r"^(?:<!-- data: (\S+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


class Block(NamedTuple):
    data: str
    language: str
    text: str


def blocks(page):
    return [Block(*parts) for parts in FENCE.findall(page.read_text("utf-8"))]


MODELS = {
    f"{page.name}-{number}": block
    for page in PAGES
    for number, block in enumerate((b for b in blocks(page) if b.language == "ppl"), 1)
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name, tmp_path):
    data, _, text = MODELS[name]
    path = tmp_path / "model.ppl"
    path.write_text(text, "utf-8")
    assert "no errors" in pplc("check", path)
    explanation = ppl.load(path).explain()
    assert explanation.unknowns
    if data or not explanation.stand_in:
        assert "Verdict" in pplc(path, "--seed", 1, *(["--data", ROOT / data] if data else []))


@pytest.mark.parametrize("page", WALKED)
def test_a_page_from_top_to_bottom(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, steps = {}, 0
    for _, language, text in blocks(ROOT / page):
        if language == "ppl" and (title := re.match(r"# (\w+\.ppl)\n", text)):
            Path(title[1]).write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, page, "exec"), names)
            steps += 1
        elif language == "sh":
            steps += sum(map(run_line, text.replace("\\\n", "").splitlines()))
    assert steps


def run_line(line):
    """Commands that install or build are not run."""
    program, *arguments = shlex.split(line, comments=True) or [""]
    if program == "cp":
        shutil.copy(*arguments)
    elif program == "pplc":
        status = re.search(r"# exit status (\d)", line)
        is_run = arguments[0].endswith(".ppl")
        pplc(*arguments, *["--seed", 1] * is_run, status=int(status[1]) if status else 0)
    return program == "pplc"
