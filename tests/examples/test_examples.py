"""Each command in the table of examples takes the methods it lists, and recovers the truth."""

import itertools
import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from support.commands import pplc

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
ROWS = re.findall(
    r"^\| \[(\w+)\].*? \| `pplc (.*?)` \| (.*?) \|",
    (EXAMPLES / "README.md").read_text("utf-8"),
    re.MULTILINE,
)
TABLE = {name: (command, set(re.findall(r"[\w-]+", methods))) for name, command, methods in ROWS}


def run(name, monkeypatch):
    command, methods = TABLE[name]
    monkeypatch.chdir(ROOT)
    result = json.loads(pplc(*shlex.split(command), "--seed", 1, "--json"))
    assert {step["method"] for step in result["plan"]} == methods
    return result["variables"]


def test_the_table_lists_every_example():
    assert set(TABLE) == {path.parent.name for path in EXAMPLES.glob("*/model.ppl")}


def test_the_script_makes_the_committed_data(tmp_path):
    runpy.run_path(str(EXAMPLES / "make_data.py"))["main"](tmp_path)

    def contents(root):
        paths = [*root.glob("*/data/*"), *root.glob("*/truth.json")]
        return {path.relative_to(root): path.read_text("utf-8") for path in paths}

    assert contents(tmp_path) == contents(EXAMPLES)


@pytest.mark.parametrize("name", [name for name in TABLE if name != "bayesian_network"])
def test_the_truth_is_recovered(name, monkeypatch):
    found = run(name, monkeypatch)
    truth = json.loads((EXAMPLES / name / "truth.json").read_text("utf-8"))
    facts = {key: value for key, value in truth.items() if isinstance(value, bool)}
    numbers = {key: value for key, value in truth.items() if key not in facts}
    scores = {key: abs(found[key]["mean"] - x) / found[key]["sd"] for key, x in numbers.items()}
    assert not {key: score for key, score in scores.items() if score > 4}
    if numbers:
        # A posterior that is merely vague would pass the test above.
        assert (
            np.median([found[key]["sd"] for key in numbers]) < max(map(abs, numbers.values())) / 3
        )
    if facts:
        right = [(found[key]["mean"] > 0.5) == value for key, value in facts.items()]
        assert np.mean(right) >= 0.9
        assert np.mean(right) > max(
            np.mean(list(facts.values())), 1 - np.mean(list(facts.values()))
        )


def test_the_network_agrees_with_brute_force(monkeypatch):
    found = run("bayesian_network", monkeypatch)
    cases = np.array(list(itertools.product([0, 1], repeat=3)))
    deploy, spike, busy = cases.T
    chance = np.array([[0.02, 0.5], [0.6, 0.95]])[deploy, spike]
    prior = np.where(deploy, 0.05, 0.95) * np.where(spike, 0.1, 0.9)
    evidence = np.where(busy, 0.9, 0.03) * np.where(deploy, 0.3, 0.99)
    weights = prior * np.where(busy, chance, 1 - chance) * evidence
    for name, values in [
        ("bad_deploy", deploy),
        ("database_busy", busy),
        ("bad_deploy or traffic_spike", deploy | spike),
    ]:
        assert found[name]["mean"] == pytest.approx(np.average(values, weights=weights), abs=1e-12)


def test_the_picture_agrees_with_a_transfer_matrix_and_is_cleaner(monkeypatch):
    found, folder = run("markov_network", monkeypatch), EXAMPLES / "markov_network"
    truth = json.loads((folder / "truth.json").read_text("utf-8"))
    ink = np.reshape([found[key]["mean"] for key in truth], (8, 8))
    lines = (folder / "data/pixels.csv").read_text("utf-8").splitlines()[1:]
    dark = np.reshape([line.endswith("true") for line in lines], (8, 8))
    rows = np.array(list(itertools.product([False, True], repeat=8)))
    between = np.exp(0.9 * (rows[:, None] == rows).sum(axis=-1))
    own = np.exp(0.9 * (rows[:, 1:] == rows[:, :-1]).sum(axis=-1))
    own = own * np.where(dark[:, None] == rows, 0.9, 0.1).prod(axis=-1)
    above, below = np.ones((2, 8, 256))
    for k in range(1, 8):
        above[k] = between @ (above[k - 1] * own[k - 1])
        below[7 - k] = between @ (below[8 - k] * own[8 - k])
    weights = above * own * below
    np.testing.assert_allclose(ink, weights @ rows / weights.sum(axis=1)[:, None], rtol=1e-9)
    picture = np.reshape(list(truth.values()), (8, 8))
    assert np.sum((ink > 0.5) != picture) < np.sum(dark != picture)
