import runpy
import sys
from pathlib import Path

import pytest

import ppl

APPLIED = Path(__file__).parents[2] / "benchmarks" / "applied"
NAMES = sorted(path.parent.name for path in APPLIED.glob("*/model.ppl"))


@pytest.fixture(scope="module")
def script():
    """A script's globals. The scripts extend the import path, which is put back afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        yield lambda name: runpy.run_path(str(APPLIED / name))


def test_every_model_has_a_generator_a_stan_program_and_an_entry(script):
    assert len(NAMES) >= 12
    assert sorted(script("make_data.py")["GENERATORS"]) == NAMES
    assert sorted(script("race.py")["MODELS"]) == NAMES
    assert sorted(path.parent.name for path in APPLIED.glob("*/model.stan")) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_model_binds_to_its_generated_data(script, name, tmp_path):
    script("make_data.py")["write"](name, tmp_path)
    model = ppl.load(tmp_path / "model.ppl")
    assert not model.warnings
    assert not model.bind(tmp_path / "data.csv").warnings


def test_data_is_the_same_each_time(script, tmp_path):
    for copy in "ab":
        script("make_data.py")["write"]("slopes", tmp_path / copy)
    for file in ("data.csv", "stan.json"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()
