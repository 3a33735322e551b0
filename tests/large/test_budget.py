import _thread
import json

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import ppl
from ppl.diagnostics import PplError
from ppl.inference import budget, budget_layout
from ppl.results import result


def statistics(fit, name):
    return next(elements for elements in fit.elements if elements.variable.name == name).statistics


def stored(fit):
    return [elements.variable.name for elements in fit.elements if elements.is_stored]


def assert_like_stored(found, whole, name):
    own, truth = statistics(found, name), statistics(whole, name)
    np.testing.assert_allclose([own["mean"], own["sd"]], [truth["mean"], truth["sd"]], rtol=1e-9)
    for quantile in ("q5", "q50", "q95"):
        assert np.abs((own[quantile] - truth[quantile]) / truth["sd"]).mean() < 0.03
    assert np.median(own["mcse_mean"] / truth["mcse_mean"]) == pytest.approx(1, abs=0.15)
    assert own["rhat"].max() < 1.02


def test_derived_values_beyond_the_budget_are_summarised_and_can_be_had_again(groups):
    whole, found = groups.fit(seed=1, draws=500), groups.fit(seed=1, draws=500, memory=0.0012)
    assert stored(found) == ["mu", "tau", "theta"]
    assert_like_stored(found, whole, "odds")
    np.testing.assert_array_equal(found["odds"], whole["odds"])
    np.testing.assert_array_equal(found["odds[7]"], whole["odds[7]"])
    assert found.draws().equals(whole.draws())
    assert found.ok
    assert "the draws of `odds` are not stored" in repr(found)
    assert "odds[" in repr(found)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_run_whose_own_rows_do_not_fit_takes_the_same_draws(groups, threads):
    whole = groups.fit(seed=1, draws=700)
    found = groups.fit(seed=1, draws=700, memory=0.0003, threads=threads)
    assert found.ok
    assert stored(found) == found.exported == ["mu", "tau"]
    np.testing.assert_array_equal(found["tau"], whole["tau"])
    for name in ("theta", "odds"):
        assert_like_stored(found, whole, name)
    unknowns, (chains, rows) = found.sample.problem.model.unknowns, found.sample.shape
    stride = 700 // rows
    assert 8 * chains * rows * 62 < 300_000
    for own, every in zip(
        found.sample.values(unknowns), whole.sample.values(unknowns), strict=True
    ):
        np.testing.assert_array_equal(own, every[:, stride - 1 :: stride][:, :rows])
    with pytest.raises(PplError, match="E0654"):
        found["theta"]
    kept = groups.fit(seed=1, draws=700, memory=0.0003, keep="theta")
    np.testing.assert_array_equal(kept["theta"], whole["theta"])
    assert {name.partition("[")[0] for name in kept.draws().columns} == {"chain", "draw", "theta"}


def test_a_streamed_run_goes_on_until_it_passes_or_says_that_it_does_not(groups):
    slow = groups.fit(seed=1, memory=0.0003, method="metropolis")
    assert slow.ok
    assert statistics(slow, "theta")["ess_bulk"].min() >= 400
    assert not groups.fit(seed=1, memory=1e-5, draws=50).ok


def test_a_summed_out_variable_averages_its_conditional_probabilities(labelers, votes):
    fit = labelers.fit(seed=1, draws=200, memory=0.0005)
    skill = fit["skill"][..., votes["labeler"]]
    evidence = np.where(votes["says"], 1, -1) * special.logit(skill)
    odds = special.logit(fit["prevalence"])[..., None] + evidence.reshape(4, 200, 300, 3).sum(-1)
    chance, found = special.expit(odds).mean(axis=(0, 1)), statistics(fit, "fake")
    np.testing.assert_allclose(found["mean"], chance, rtol=1e-9)
    np.testing.assert_allclose(found["sd"], np.sqrt(chance * (1 - chance)), rtol=1e-7)
    np.testing.assert_array_equal(found["q50"], chance > 0.5)
    assert fit.to_dict()["variables"]["fake[3]"]["probs"]["true"] == pytest.approx(chance[3])
    np.testing.assert_array_equal(fit["fake"].sum(axis=-1), fit["fakes"])
    assert "average the conditional probabilities" in fit.posterior.findings[-1].message


@pytest.mark.parametrize("method", [None, "gibbs"])
def test_labels_get_their_probabilities(method, tmp_path):
    y = np.linspace(-3, 3, 80)
    source = """
    dim Kind = ["=low", "middle", "high"]
    data rows { y: real }
    shift ~ Normal(0, 0.001)
    let centre = ["=low": -2, "middle": 0, "high": 2]
    for r in rows {
      kind[r] ~ Categorical(fill(1, Kind))
      r.y ~ Normal(centre[kind[r]] + shift, 1)
    }
    """
    fit = ppl.compile(source).fit({"y": y}, seed=1, draws=1000, memory=0.0005, method=method)
    assert stored(fit) == ["shift"]
    assert fit.ok
    truth = special.softmax(stats.norm.logpdf(y[:, None], [-2, 0, 2]), axis=1)
    fit.write_summary(tmp_path / "summary.csv")
    table = pl.read_csv(tmp_path / "summary.csv")[1:]
    found = table.select("p[=low]", "p[middle]", "p[high]").to_numpy()
    np.testing.assert_allclose(found, truth, atol=0.035 if method else 1e-3)
    assert table["mode"].gather([0, 40, 79]).to_list() == ["'=low", "middle", "high"]


def test_checks_and_undefined_values_are_seen_without_stored_draws():
    source = """
    dim Place = 100
    x[Place] ~ Gamma(3, 1)
    n[Place] ~ Poisson(x)
    let root = sqrt(x - 0.2)
    check min(posterior.quantile(x, 0.8)) > 4.0 and max(prior.quantile(x, 0.8)) < 4.6
    check max(posterior.sd(x)) < 1.85 and min(posterior.mean(x)) > 2.9
    check min(posterior.prob(x > 1)) > 0.95
    """
    fit = ppl.compile(source).fit(seed=1, memory=1e-4)
    assert not stored(fit)
    assert [check.passed for check in fit.posterior.checks] == [True, True, False]
    assert "`root` is not a number in some of the draws" in repr(fit)
    assert set(statistics(fit, "n")["q95"]) <= {7, 8}


def test_an_exact_summary_needs_no_draws():
    source = "data t { k: int }\nfor r in t { p[r] ~ Beta(1, 1); r.k ~ Binomial(9, p[r]) }"
    fit = ppl.compile(source).fit({"k": np.arange(200) % 10}, memory=1e-4)
    assert not stored(fit)
    np.testing.assert_allclose(statistics(fit, "p")["mean"], (np.arange(200) % 10 + 1) / 11)
    assert "p[" in repr(fit)
    assert "computed exactly" in repr(fit)
    assert fit["p"].shape == (4, 1000, 200)


@pytest.mark.parametrize(("name", "hint"), [("thet", "`theta`"), ("theta[3]", "the whole of")])
def test_a_name_to_keep_must_be_reported(groups, name, hint):
    with pytest.raises(PplError, match="E0653") as error:
        groups.fit(keep=[name])
    assert hint in str(error.value)


def test_ctrl_c_while_values_are_derived_leaves_the_draws(groups):
    class Impatient:
        def update(self, stage, done, total, detail=""):
            if stage == "summarising":
                _thread.interrupt_main()

    fit = groups.fit(seed=1, draws=500, memory=0.0012, progress=Impatient())
    assert fit.posterior.interrupted
    assert "interrupted after sampling" in repr(fit)
    assert fit.exported == ["mu", "tau", "theta"]
    np.testing.assert_array_equal(fit["theta"], groups.fit(seed=1, draws=500)["theta"])
    assert fit.to_dict()["variables"]["odds[0]"]["mean"] is None


def test_long_arrays_give_the_same_json_as_short_ones(monkeypatch):
    source = """
    dim Name
    dim Kind = ["é", "v"]
    data t { name: Name }
    x[Name, Kind] ~ Normal(0, 1)
    b[Name] ~ Bernoulli(0.3)
    k[Name] ~ Categorical(fill(1, Kind))
    let odd = [if b[n] { inf } else { x[n, "v"] } for n in Name]
    """
    names = ['a"b', "c,d", "😀\\", "{}"]
    fit = ppl.compile(source).fit({"name": names}, seed=1, draws=10, query='b["c,d"]')
    monkeypatch.setattr(result, "_LONG_ARRAY", 2)
    text = "".join(fit.variables_json())
    assert text.isascii()
    assert json.loads(text, parse_constant=pytest.fail) == fit.to_dict()["variables"]


@pytest.mark.parametrize("memory", [1, 1e-5])
def test_a_few_empty_cells_of_a_long_column_take_little_room(memory, monkeypatch):
    source = """
    data t { x: real, on: bool, z: real }
    b ~ Normal(0, 1)
    for r in t { r.x ~ Laplace(0, 1); r.on ~ Bernoulli(0.5); r.z ~ Normal(b * r.x + r.on, 1) }
    """
    x, on = np.linspace(-2, 2, 40).tolist(), [True, False] * 20
    z = np.add(x, on)
    x[3] = x[30] = on[7] = on[8] = None
    bound = ppl.compile(source).bind({"x": x, "on": on, "z": z})
    whole = bound.fit(seed=1, draws=500)
    monkeypatch.setattr(budget_layout, "_LONG_ARRAY", 10)
    packed = bound.fit(seed=1, draws=500, memory=memory, keep=["t.x"] * (memory < 1))
    assert packed.ok
    assert packed.posterior.variables[1].draws.shape[2:] == (2,)
    np.testing.assert_array_equal(packed["t.x"].mask, whole["t.x"].mask)
    np.testing.assert_array_equal(packed["t.x"].compressed(), whole["t.x"].compressed())
    assert packed.draws()["t.x[30]"].equals(whole.draws()["t.x[30]"])
    assert packed.to_arviz().posterior["t.x"].shape == (4, 500, 2)
    found, truth = (fit.to_dict()["variables"] for fit in (packed, whole))
    assert list(found) == list(truth)
    assert found["t.x[3]"] == truth["t.x[3]"]
    assert found["t.on[7]"]["probs"] == pytest.approx(truth["t.on[7]"]["probs"])
    assert "t.x[30]" in repr(packed)
    assert "`t.x[3" in repr(bound.fit(seed=1, draws=20))


def test_what_is_kept_never_costs_a_finished_run(groups, monkeypatch):
    monkeypatch.setattr(budget, "MAX_DRAW_BYTES", 8 * 4 * 60 * 600)
    late = groups.fit(seed=1, keep="odds")
    assert late.ok
    assert "odds" not in stored(late)
    streamed = groups.fit(seed=1, keep="odds", memory=0.0003)
    assert streamed["odds"].shape == (4, 600, 60)
    with pytest.raises(PplError, match="E0411"):
        groups.fit(keep="odds", draws=601)
