import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ppl.results.posterior import Axis, CheckResult, Finding, Variable

NAMES = [
    "mu", "theta[A]", "theta[B]", "move[0,0]", "move[0,1]", "move[1,0]", "move[1,1]",
    "wins", "n", "z", "oil", "y[2]", "fixed",
]  # fmt: skip


def strict(fit):
    return json.loads(json.dumps(fit.to_dict(), allow_nan=False))


def test_draws_have_their_natural_type(make_fit, variables):
    fit = make_fit(*variables)
    assert [fit[name].dtype.kind for name in fit] == list("fffbiiUif")
    assert fit["move"].shape == (2, 200, 2, 2)
    np.testing.assert_array_equal(fit["oil"] == "wet", variables[6].draws == 1)
    np.testing.assert_array_equal(fit["theta[B]"], variables[1].draws[..., 1])
    np.testing.assert_array_equal(fit["move[1,0]"], variables[2].draws[..., 1, 0])
    assert fit.labels("theta") == (["A", "B"],)
    assert fit.labels("mu") == ()


def test_absent_elements_are_masked(make_fit, variables):
    fit = make_fit(*variables)
    assert fit["y"].mask[0, 0].tolist() == [True, True, False]
    np.testing.assert_array_equal(fit["y[2]"], variables[7].draws[..., 2])
    with pytest.raises(KeyError):
        fit["y[0]"]


@pytest.mark.parametrize(("typed", "meant"), [("thta", "theta"), ("theta[a]", "theta[A]")])
def test_a_wrong_name_gets_a_suggestion(make_fit, variables, typed, meant):
    with pytest.raises(KeyError) as caught:
        make_fit(*variables)[typed]
    assert f"did you mean `{meant}`?" in str(caught.value)


def test_the_json_agrees_with_numpy(make_fit, variables):
    fit = make_fit(*variables, sampler_statistics={"diverging": np.eye(2, 200, dtype=bool)})
    result = strict(fit)
    assert list(result["variables"]) == NAMES
    for name in ("mu", "theta[B]", "move[0,1]", "wins", "y[2]"):
        draws, got = fit[name].astype(float), result["variables"][name]
        expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.05, 0.5, 0.95])]
        assert [got[key] for key in ("mean", "sd", "q5", "q50", "q95")] == pytest.approx(expected)
    assert result["diagnostics"] == {"ok": True, "divergences": 2, "messages": []}
    assert result["plan"][0]["variables"] == ["mu", "theta"]
    assert (result["seed"], result["log_evidence"], result["checks"]) == (7, None, [])


def test_finite_variables_have_probabilities(make_fit, variables):
    fit = make_fit(*variables)
    got = strict(fit)["variables"]
    wins, wet, one = fit["wins"].mean(), (fit["oil"] == "wet").mean(), fit["z"].mean()
    assert got["wins"]["probs"] == pytest.approx({"false": 1 - wins, "true": wins})
    assert got["oil"]["probs"] == pytest.approx({"dry": 1 - wet, "wet": wet, "soaking": 0})
    assert got["z"]["probs"] == pytest.approx({"0": 1 - one, "1": one, "2": 0})
    assert got["oil"]["mean"] is None
    assert "probs" not in got["n"]


def test_exact_and_undefined_values(make_fit, variables):
    broken = Variable("broken", "real", (), np.full((2, 200), np.inf))
    check = CheckResult("a > b", "m.ppl:3", False, {"a": float("nan")})
    result = strict(make_fit(variables[-1], broken, checks=(check,)))
    fixed = result["variables"]["fixed"]
    assert (fixed["mean"], fixed["sd"], fixed["mcse_mean"], fixed["rhat"]) == (0.1, 0, 0, None)
    assert result["variables"]["broken"]["mean"] is None
    assert result["checks"] == [
        {"text": "a > b", "place": "m.ppl:3", "passed": False, "statistics": {"a": None}}
        | {"decided": True, "errors": {}}
    ]


def test_what_fails_the_verdict(make_fit):
    assert make_fit(findings=(Finding("A note."),)).ok
    assert not make_fit(interrupted=True).ok
    fit = make_fit(findings=(Finding("A note."), Finding("Bad.", "Try this.", fatal=True)))
    assert strict(fit)["diagnostics"]["messages"] == ["Bad. Try this.", "A note."]
    assert not fit.ok


def test_frames(make_fit, variables):
    fit = make_fit(*variables)
    summary, draws = fit.summary(), fit.draws()
    assert summary["variable"].to_list() == NAMES
    assert summary["mean"].to_list() == [v["mean"] for v in strict(fit)["variables"].values()]
    assert draws.columns == ["chain", "draw", *NAMES]
    assert draws.row(203)[:3] == (1, 3, fit["mu"][1, 3])
    for name in NAMES:
        assert draws[name].to_list() == fit[name].ravel().tolist()
    assert [draws.schema[name] for name in ("wins", "n", "oil")] == [
        pl.Boolean,
        pl.Int64,
        pl.String,
    ]


def test_labels_with_commas_keep_their_elements_apart(make_fit):
    axes = (Axis("A", ["a,b", "a"]), Axis("B", ["c", "b,c"]))
    fit = make_fit(Variable("x", "real", axes, np.arange(4.0).reshape(1, 1, 2, 2)))
    assert len(strict(fit)["variables"]) == 4
    assert fit['x[a,"b,c"]'] == 3


def test_a_query_may_repeat_an_element(make_fit, variables):
    fit = make_fit(variables[2], Variable("move[0,1]", "real", (), variables[2].draws[..., 0, 1]))
    assert fit.summary().height == fit.draws().width - 2 == len(strict(fit)["variables"]) == 4


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_an_interrupted_run_with_hardly_any_draws(make_fit, variables, count):
    fit = make_fit(*(replace(v, draws=v.draws[:, :count]) for v in variables), interrupted=True)
    assert list(strict(fit)["variables"]) == NAMES
    assert fit.draws().shape == (2 * count, 2 + len(NAMES))
    assert fit.summary().height == len(NAMES)
    assert "interrupted" in str(fit)
