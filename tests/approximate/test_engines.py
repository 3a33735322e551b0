"""Methods from outside the package, and the native density that they use."""

import ctypes
import json
import runpy
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import posteriors
from support.commands import pplc

import ppl

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "examples" / "extension"
RandomWalk = runpy.run_path(str(EXTENSION / "random_walk.py"))["RandomWalk"]
MIXED = """s ~ HalfNormal(1); t[G] ~ Normal(0, s); z ~ Bernoulli(0.4)
for r in rows { r.y ~ Normal(t[r.g], 0.7); r.k ~ Poisson(s + z) }"""


def engine(make, kind="chains"):
    return SimpleNamespace(name="mine", kind=kind, run=make)


def test_an_engine_gets_recovered_variables_and_diagnostics():
    result, truth = posteriors.fit(MIXED, RandomWalk()), posteriors.fit(MIXED)
    assert result.ok and not result.approximate
    assert posteriors.methods(result) == {"s": "random-walk", "t": "conjugate", "z": "enumerate"}
    for name in "stz":
        gap = result[name].mean((0, 1)) - truth[name].mean((0, 1))
        assert np.all(np.abs(gap) < 0.12 * truth[name].std((0, 1)))


def test_chains_that_disagree_or_diverge_fail_the_verdict():
    def apart(density, request):
        noise = request.random.normal(size=(4, 500, 1))
        diverging = noise[..., 0] > 1
        return ppl.Draws(
            noise + 9 * np.arange(4)[:, None, None], statistics={"diverging": diverging}
        )

    diagnostics = posteriors.fit("x ~ Normal(0, 1)", engine(apart)).to_dict()["diagnostics"]
    assert not diagnostics["ok"] and diagnostics["divergences"] > 200
    assert "different modes of `x`" in diagnostics["messages"][0]


def test_an_approximation_without_findings_is_called_unchecked():
    guess = engine(lambda d, r: ppl.Draws(r.random.normal(size=(1, 99, 1))), "approximation")
    result = posteriors.fit("x ~ Normal(0, 1)", guess)
    assert result.approximate and "not checked" in result.posterior.findings[0].message


@pytest.mark.parametrize(
    ("method", "code", "words"),
    [
        (RandomWalk, "E0510", "an engine is an object"),
        (engine(print, "exact"), "E0510", "its `kind` one of"),
        (engine(lambda d, r: np.zeros((1, 1, 1))), "E0511", "not a `ppl.Draws`"),
        (engine(lambda d, r: ppl.Draws(np.zeros((5, 1)))), "E0511", "(chain, draw, 1)"),
        (engine(lambda d, r: ppl.Draws(np.zeros((1, 2, 1))), "mode"), "E0511", "(1, 1, 1)"),
        (engine(lambda d, r: ppl.Draws([[[np.nan]]])), "E0511", "not finite"),
        (engine(lambda d, r: ppl.Draws([[[0]]], statistics={"a": [1]})), "E0511", "`a`"),
    ],
)
def test_a_faulty_engine(method, code, words):
    found = posteriors.refusal("x ~ Normal(0, 1)", method)
    assert found.code == code and words in found.message


def test_the_command_finds_an_installed_engine(tmp_path, monkeypatch):
    project = tomllib.loads((EXTENSION / "pyproject.toml").read_text())["project"]
    points = project["entry-points"]["pplc.engines"] | {"broken": "no_such_module:Engine"}
    installed = tmp_path / "pplc_random_walk-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in points.items()]
    (installed / "entry_points.txt").write_text("\n".join(["[pplc.engines]", *lines]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXTENSION)
    (model := tmp_path / "model.ppl").write_text("p ~ Beta(3, 5)")
    result = json.loads(pplc(model, "--method", "random-walk", "--json", "--seed", 1))
    assert result["plan"][0]["method"] == "random-walk"
    assert result["variables"]["p"]["mean"] == pytest.approx(3 / 8, abs=0.015)
    assert "did you mean `random-walk`?" in pplc(model, "--method", "randomwalk", status=2)
    assert "no_such_module" in pplc(model, "--method", "broken", status=2)


def test_the_density_is_the_same_from_many_threads_and_through_its_address():
    density = posteriors.bind(MIXED).density
    points = np.random.default_rng(1).normal(size=(2000, density.dimension))
    values, gradients = density.each(points)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(density, points))
    np.testing.assert_array_equal([value for value, _ in found], values)
    np.testing.assert_array_equal([gradient for _, gradient in found], gradients)
    function = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)(density.address)
    workspace, gradient = density.new_workspace(), np.empty(density.dimension)
    assert function(*(a.ctypes.data for a in (workspace, points[0], gradient))) == values[0]
    np.testing.assert_array_equal(gradient, gradients[0])
    with pytest.raises(ValueError, match="expected rows of 5"):
        density.each(points[:, :2])


def test_the_page_shows_the_example_as_it_is():
    code = (EXTENSION / "random_walk.py").read_text().partition('"""\n\n')[2]
    assert code in (ROOT / "docs" / "extending.md").read_text("utf-8")
