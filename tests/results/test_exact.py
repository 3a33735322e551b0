import json

import numpy as np
import pytest

from ppl.results import elements
from ppl.results.posterior import Axis, Exact, Variable

SITE = Axis("Site", ["a", "b"])
NO_DIAGNOSTICS = {"mcse_mean": 0, "ess_bulk": None, "ess_tail": None, "rhat": None}


def exact(*figures):
    return Exact(*np.array(figures, float))


def normal(*shape):
    return np.random.default_rng(0).normal(size=(2, 200, *shape))


def records(fit):
    return json.loads(json.dumps(fit.to_dict(), allow_nan=False))["variables"]


def row(fit, name):
    return next(line.split() for line in str(fit).splitlines() if line.startswith(f"{name} "))


def test_a_summary_replaces_that_of_the_draws(make_fit, monkeypatch):
    monkeypatch.delattr(elements, "summarise")
    figures = np.arange(20.0).reshape(5, 2, 2)
    present = np.array([[False, True], [True, False]])
    fit = make_fit(
        Variable("x", "real", (SITE, SITE), normal(2, 2), present=present, summary=exact(*figures))
    )
    assert records(fit) == {
        "x[a,b]": {"mean": 1, "sd": 5, "q5": 9, "q50": 13, "q95": 17} | NO_DIAGNOSTICS,
        "x[b,a]": {"mean": 2, "sd": 6, "q5": 10, "q50": 14, "q95": 18} | NO_DIAGNOSTICS,
    }
    assert fit.summary()["mean"].to_list() == [1, 2]
    assert row(fit, "x[b,a]")[1:7] == ["2.0", "6.0", "10.0", "14.0", "18.0", "exact"]


def test_the_draws_supply_only_missing_quantiles(make_fit):
    draws, summary = normal(2), exact([np.nan, 0], [np.nan, 1], [-2, np.nan], [0, 0], [2, 2])
    fit = make_fit(Variable("x", "real", (SITE,), draws, summary=summary))
    a, b = records(fit).values()
    assert a == {"mean": None, "sd": None, "q5": -2, "q50": 0, "q95": 2} | NO_DIAGNOSTICS
    assert (b["q5"], b["q95"]) == (pytest.approx(np.quantile(draws[..., 1], 0.05)), 2)
    assert np.isnan(summary.q5[1])
    assert row(fit, "x[a]")[1:6] == ["-", "-", "-2.0", "0.0", "2.0"]
    assert row(fit, "x[b]")[3:6] == [f"~{b['q5']:.1f}", "0.0", "2.0"]
    assert "estimated from the draws" in str(fit)


def test_probabilities_replace_the_shares_of_the_draws(make_fit):
    zeros, summary = np.zeros((2, 200)), exact(0.25, 0.433, 0, 0, 1)
    rare = np.where(np.arange(1, 201) == 7, 1.0, 0.0)
    fit = make_fit(
        Variable("wet", "bool", (), zeros, summary=summary, probabilities=np.array([0.75, 0.25])),
        Variable(
            "oil",
            "label",
            (),
            zeros,
            ["no", "some", "much"],
            summary=summary,
            probabilities=np.array([0.75, 0.25, 0]),
        ),
        Variable(
            "day",
            "int",
            (SITE,),
            np.ones((2, 200, 2)),
            range(1, 201),
            probabilities=np.array([rare, rare[::-1]]),
        ),
    )
    found = records(fit)
    assert found["wet"]["probs"] == {"false": 0.75, "true": 0.25}
    assert found["oil"]["probs"] == {"no": 0.75, "some": 0.25, "much": 0}
    assert (found["oil"]["mean"], found["oil"]["mcse_mean"]) == (None, 0)
    assert (found["day[a]"]["probs"], found["day[b]"]["probs"]) == ({"7": 1}, {"194": 1})
    assert row(fit, "wet") == ["wet", "true", "0.250", "exact"]


def test_an_integer_s_categories_may_start_anywhere(make_fit):
    fit = make_fit(
        Variable("k", "int", (), np.array([[-1.0, 2, 2, 2]]), range(-1, 3)),
        Variable("fixed", "int", (), np.full((1, 4), 99.0), range(1, 100), exact=True),
    )
    assert records(fit)["k"]["probs"] == {"-1": 0.25, "0": 0, "1": 0, "2": 0.75}
    assert records(fit)["fixed"]["probs"]["99"] == 1
    assert row(fit, "fixed") == ["fixed", "99"]


def test_a_long_exact_array_shows_its_extremes(make_fit):
    means = np.arange(50.0)
    summary = exact(means, np.ones(50), means - 2, means, means + 2)
    text = str(
        make_fit(Variable("x", "real", (Axis("A", range(50)),), normal(50), summary=summary))
    )
    assert "x[49]" in text and "44 more of x (shown: lowest, highest)" in text


def test_only_a_run_with_mcmc_speaks_of_chains(make_fit):
    solved = Variable("x", "real", (), normal(), summary=exact(0, 1, -2, 0, 2))
    text = str(make_fit(solved, log_evidence=-123456.789))
    assert "400 draws, seed 7, log evidence -123456.7890" in text
    assert "computed exactly" in text and "chain" not in text
    text = str(make_fit(solved, Variable("y", "real", (), normal())))
    assert "exactly" not in text and "chain" not in text
    text = str(make_fit(solved, sampler_statistics={"lp": normal()}))
    assert "2 chains of 200 draws" in text and "exactly" not in text
