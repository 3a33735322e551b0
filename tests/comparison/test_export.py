"""What ArviZ, before and since its version 1, makes of a fit."""

from pathlib import Path

import arviz
import numpy as np
import polars as pl
import pytest
from scipy import stats

import ppl
from ppl.comparison import export

EXAMPLES = Path(__file__).parents[2] / "examples"
IS_OLD = arviz.__version__.startswith("0.")


def fit_of(name):
    model = ppl.load(EXAMPLES / name / "model.ppl")
    return model.fit(EXAMPLES / name / "data", seed=1, draws=900, threads=1)


@pytest.fixture(scope="module")
def fit():
    return fit_of("hierarchical")


@pytest.fixture(scope="module")
def opened(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "fit.nc"
    fit.write(path)
    return arviz.from_netcdf(str(path))


def test_the_summaries_agree(fit, opened):
    theirs = arviz.summary(opened, var_names=["handling", "per_km", "noise"], round_to="none")
    ours = {row["variable"]: row for row in fit.summary().to_dicts()}
    assert "handling[airport]" in theirs.index
    for name, row in theirs.iterrows():
        for column in ("mean", "sd", "mcse_mean", "ess_bulk"):
            assert ours[name][column] == pytest.approx(row[column], rel=0.01), (name, column)
        assert ours[name]["rhat"] == pytest.approx(row["r_hat"], abs=1e-4)
    tail = arviz.ess(opened, var_names=["noise"], method="tail", prob=(0.05, 0.95))
    assert ours["noise"]["ess_tail"] == pytest.approx(float(tail["noise"]), rel=0.01)
    assert {"diverging", "energy", "lp"} <= set(opened.sample_stats.data_vars)


def test_the_data_and_its_log_likelihood(fit, opened):
    rows = pl.read_csv(EXAMPLES / "hierarchical/data/deliveries.csv")
    depots = [fit.labels("handling")[0].index(depot) for depot in rows["depot"]]
    means = fit["handling"][..., depots] + fit["per_km"][..., None] * rows["km"].to_numpy()
    expected = stats.norm.logpdf(rows["minutes"].to_numpy(), means, fit["noise"][..., None])
    found = opened.log_likelihood["deliveries.minutes"]
    assert found.dims == ("chain", "draw", "deliveries")
    np.testing.assert_allclose(found.values, expected, rtol=1e-9)
    assert opened.observed_data["deliveries.minutes"].values.tolist() == rows["minutes"].to_list()


@pytest.mark.parametrize("name", ["logistic_regression", "labelers", "kalman", "hidden_markov"])
def test_loo_agrees(name):
    fit = fit_of(name)
    ours, theirs = fit.loo(), arviz.loo(fit.to_arviz(), pointwise=True, reff=1.0)
    elpd, p_loo = (theirs.elpd_loo, theirs.p_loo) if IS_OLD else (theirs.elpd, theirs.p)
    # Where a chain has stood still, version 1 counts weights that tie with the cut-off as tail.
    slack = 1 if IS_OLD else 100
    assert (ours.elpd, ours.p_loo) == pytest.approx((elpd, p_loo), abs=1e-5 * slack)
    assert ours.se == pytest.approx(theirs.se, rel=0.01)
    gaps = np.abs(np.sort(ours.pareto_k) - np.sort(theirs.pareto_k.values))
    assert gaps.max() < 1e-4 if IS_OLD else gaps.mean() < 0.002


def test_sorted_rows_empty_cells_and_labels(tmp_path):
    model = ppl.compile("""dim Side = ["up", "down"]
    data rows { id: key, t: int, y: real, side: Side } order t
    mu ~ Normal(0, 1)
    for r in rows { r.y ~ Normal(mu, 1); r.side ~ Categorical(["up": 0.25, "down": 0.75]) }""")
    data = {"id": list("abc"), "t": [3, 1, 2], "y": [1.0, None, 2.0], "side": ["up", "up", "down"]}
    fit = model.fit(data, seed=1, draws=50)
    fit.write(tmp_path / "fit.nc")
    opened = arviz.from_netcdf(str(tmp_path / "fit.nc"))
    observed, pointwise = opened.observed_data, opened.log_likelihood["observations"]
    assert observed["rows.y"].sel(rows="a") == 1 and np.isnan(observed["rows.y"].sel(rows="b"))
    assert list(observed["rows.side"].attrs["labels"]) == ["up", "down"]
    assert pointwise.sel(rows="b").values == pytest.approx(np.log(0.25))
    expected = stats.norm.logpdf(2, fit["mu"]) + np.log(0.75)
    assert pointwise.sel(rows="c").values == pytest.approx(expected)


def test_a_vast_log_likelihood_comes_only_if_asked_for(fit, monkeypatch, capsys):
    monkeypatch.setattr(export, "_TOO_MANY_VALUES", 1000)
    monkeypatch.setattr(export, "_MANY_VALUES", 100)
    assert not hasattr(fit.to_arviz(), "log_likelihood")
    assert "log likelihood is left out" in capsys.readouterr().err
    assert fit.to_arviz(True).log_likelihood["deliveries.minutes"].dtype == np.float32
