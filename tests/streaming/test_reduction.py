"""A table reduced to sums, batch by batch, gives the answer of the table in memory."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import ppl
from ppl.data import grid, text
from ppl.streaming import bound_data

ROWS = 1200
TABLE = """dim G; dim F; dim Arm = ["a", "b"]
data t { g: G, arm: Arm, x: real, y: real, w: real, n: int, k: int, b: bool, z: real[F] }
mu ~ Normal(0, 5); slope ~ Normal(0, 5); sigma ~ HalfNormal(2)
"""
REDUCIBLE = {
    "branches": """
        p[Arm] ~ Beta(2, 2); v[Arm] ~ InverseGamma(3, 2)
        for r in t {
          r.b ~ Bernoulli(p[r.arm])
          if r.b { r.w ~ LogNormal(mu, sqrt(v[r.arm])); r.y ~ Normal(slope * r.w, sigma) }
        }""",
    "groups": """
        tau ~ HalfNormal(1); a[G] ~ Normal(mu, tau); c[G] ~ Normal(0, 1)
        for r in t { r.y ~ Normal(a[r.g] + (slope + c[r.g]) * r.x, sigma) }""",
    "standardised": """
        beta[F] ~ Normal(0, 1)
        let centre = [mean(r.z[f] for r in t) for f in F]
        let u = (t.x - mean(t.x)) / sd(t.x)
        for r in t { r.y ~ Normal(mu + slope * u[r] + dot(beta, r.z - centre), sigma) }
        let per_row = mu / len(t)""",
    "whole columns": "beta[F] ~ Normal(0, 1); t.y ~ Normal(mu + t.z @ beta, sigma * sd(t.y))",
    "known errors": "for r in t { r.y ~ Normal(mu + slope * r.x, sigma / sqrt(r.w)) }",
    "exposure": "rate[G] ~ Gamma(2, 1); for r in t { r.k ~ Poisson(rate[r.g] * r.w) }",
    "counts": """
        e[Arm] ~ Normal(0, 1)
        for r in t { r.k ~ Binomial(r.n, sigmoid(mu + e[r.arm] + slope * (r.x > 0))) }""",
    "repeats": "for r in t { r.k ~ NegativeBinomial(exp(mu + 0.1 * slope * r.n), sigma) }",
    "gamma": "shape ~ Gamma(2, 1); for r in t where r.n > 6 { r.w ~ Gamma(shape, sigma) }",
    "joins": """
        let usual = [mean(r.x for r in t where r.g == g) for g in G]
        for g in G { for r in t where r.g == g { r.y ~ Normal(mu + slope * usual[g], sigma) } }""",
    "a hidden choice": """
        z ~ Bernoulli(0.5)
        for r in t { r.y ~ if z { Normal(mu + r.x / 99, sigma) } else { Normal(mu, sigma) } }""",
    "a factor": "factor sum(-0.5 * sigma * (r.y - mu)^2 + 0.5 * log(sigma) for r in t)",
    "a wall": "for r in t { r.y ~ Normal(mu, (slope + 6) * r.w) }",
}
IRREDUCIBLE = {
    "a value for each row": "e[t] ~ Normal(0, 1); for r in t { r.y ~ Normal(e[r], sigma) }",
    "a report for each row": "let m = mu + t.x; t.y ~ Normal(m, sigma)",
    "lags": "for i in 1..len(t) { t[i].y ~ Normal(slope * t[i - 1].y, sigma) }",
    "positions": "for r in t { r.y ~ Normal(mu + 0.001 * slope * r, sigma) }",
    "no repeats": "for r in t { r.b ~ Bernoulli(sigmoid(mu + slope * r.x)) }",
    "a sum of unknowns": "observe 1.0 ~ Normal(sum(exp(0.01 * mu * r.x) for r in t) / 1e3, sigma)",
    "pairs": "for r in t { r.y ~ Normal(mu + slope * sum(q.x < r.x for q in t) / 1e3, sigma) }",
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=ROWS), rng.integers(5, 9, ROWS)
    return pl.DataFrame(
        {
            "g": [f"g{k}" for k in np.sort(rng.integers(0, 12, ROWS))[::-1]],
            "arm": rng.choice(["a", "b"], ROWS),
            "x": x,
            "y": 1 + 0.5 * x + rng.normal(size=ROWS),
            "w": rng.gamma(3, 1, ROWS),
            "n": n,
            "k": rng.binomial(n, 0.3),
            "b": rng.random(ROWS) < 0.4,
            "z_1": rng.normal(size=ROWS),
            "z_2": rng.normal(3, 2, ROWS),
        }
    )


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Writes a frame to a file that counts as large, and has several batches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bound_data, "LARGE_BYTES", 0)
    monkeypatch.setattr(text, "BLOCK_BYTES", 40_000)
    monkeypatch.setattr(grid, "BATCH_CELLS", 3000)

    def write(frame, name="t.parquet"):
        getattr(frame, f"write_{name.partition('.')[2]}")(name)
        return name

    return write


def is_streamed(bound):
    return any("in batches" in note for note in bound.explain().notes)


def assert_same_density(streamed, whole):
    for x in np.random.default_rng(1).normal(0, 0.5, (3, whole.dimension)):
        ours, theirs = streamed.log_density_gradient(x), whole.log_density_gradient(x)
        assert ours[0] == pytest.approx(theirs[0], rel=1e-11)
        assert ours[1] == pytest.approx(theirs[1], rel=1e-9, abs=1e-8)


@pytest.mark.parametrize("name", REDUCIBLE)
def test_the_density_is_that_of_the_rows(frame, saved, name):
    model = ppl.compile(TABLE + REDUCIBLE[name])
    streamed = model.bind(saved(frame, "t.csv" if len(name) % 2 else "t.parquet"))
    whole = model.bind(frame)
    assert is_streamed(streamed)
    assert_same_density(streamed, whole)


@pytest.mark.parametrize("name", IRREDUCIBLE)
def test_a_model_that_needs_the_rows_gets_them(frame, saved, name):
    assert not is_streamed(ppl.compile(TABLE + IRREDUCIBLE[name]).bind(saved(frame)))


CONJUGATE = """dim G; data t { g: G, x: real, y: real, w: real, k: int, b: bool }
p[G] ~ Beta(2, 2); rate ~ Gamma(2, 1); v ~ InverseGamma(3, 2)
a ~ Normal(0, sqrt(9 * v)); slope ~ Normal(0, sqrt(v))
for r in t {
  r.b ~ Bernoulli(p[r.g])
  r.k ~ Poisson(rate * r.w)
  r.y ~ Normal(a + slope * r.x, sqrt(v))
}
check posterior.mean(rate) > 0.1
"""


def with_gaps(frame, column, *rows):
    return frame.with_columns(frame[column].clone().scatter(rows, None))


def test_timestamps_keep_their_digits(frame, saved):
    model = ppl.compile(
        "data t { x: real, y: real }; a ~ Flat(); b ~ Flat(); t.y ~ Normal(a + b * t.x, 1)"
    )
    stamps = frame.with_columns(pl.col("x") + 2.0**31)
    bound = model.bind(saved(stamps))
    residuals = frame["y"].to_numpy() - 1 - 0.5 * (stamps["x"].to_numpy() - 2.0**31)
    expected = -0.5 * (residuals @ residuals + ROWS * np.log(2 * np.pi))
    assert bound.log_density_gradient([1 - 2.0**30, 0.5])[0] == pytest.approx(expected, rel=1e-8)
    assert is_streamed(bound)


def test_exact_answers_stay_exact_with_empty_cells(frame, saved):
    frame = with_gaps(frame, "y", 3, 700, 1100)
    model = ppl.compile(CONJUGATE)
    bound = model.bind(saved(frame))
    ours, theirs = bound.fit(seed=1).to_dict(), model.fit(frame, seed=1).to_dict()
    assert is_streamed(bound)
    assert {step["method"] for step in ours["plan"]} == {"conjugate"}
    assert ours["diagnostics"] == theirs["diagnostics"]
    assert "3 empty cells" in ours["diagnostics"]["messages"][0]
    assert ours["log_evidence"] == pytest.approx(theirs["log_evidence"], rel=1e-8)
    assert list(ours["variables"]) == list(theirs["variables"])
    for name, summary in theirs["variables"].items():
        for statistic in ("mean", "sd", "q5", "q95"):
            assert ours["variables"][name][statistic] == pytest.approx(summary[statistic], rel=1e-9)


def test_cells_to_impute_bring_the_rows_back(frame, saved):
    model = ppl.compile(TABLE + "for r in t { r.x ~ Normal(mu, 1); r.y ~ Normal(r.x, sigma) }")
    assert is_streamed(model.bind(saved(frame)))
    fit = model.fit(saved(with_gaps(frame, "x", 1000)), seed=1)
    assert "t.x[1000]" in fit.to_dict()["variables"]


def test_links_follow_the_sorting_of_the_table_they_lead_to(frame, saved):
    model = ppl.compile("""
        data sites { g: key, height: real } order height
        data t { g: sites, y: real }
        a[sites] ~ Normal(0, 1); slope ~ Normal(0, 1)
        for r in t { r.y ~ Normal(a[r.g] + slope * r.g.height, 1) }""")
    sites = {"g": [f"g{k}" for k in range(12)], "height": np.cos(np.arange(12))}
    streamed = model.bind({"t": saved(frame), "sites": sites})
    assert is_streamed(streamed)
    assert_same_density(streamed, model.bind({"t": frame, "sites": sites}))


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("known errors", "x", None),
        ("known errors", "y", "oops"),
        ("standardised", "z_2", None),
        ("counts", "k", "99"),
        ("counts", "arm", "c"),
        ("groups", "g", "G11"),
    ],
)
def test_a_mistake_in_a_late_batch_gets_the_usual_message(
    frame, saved, monkeypatch, name, column, value
):
    path = saved(frame.with_columns(frame[column].cast(pl.String).scatter(1150, value)), "t.csv")
    messages = []
    for large in (0, 1e9):
        monkeypatch.setattr(bound_data, "LARGE_BYTES", large)
        with pytest.raises(ppl.PplError) as raised:
            ppl.compile(TABLE + REDUCIBLE[name]).bind(path)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
    assert "t.csv, row 1152" in messages[0]


def test_what_needs_the_rows_reads_them_again_unless_they_have_changed(frame, saved):
    model, path = ppl.compile(CONJUGATE), saved(frame)
    first, second = (model.fit(path, seed=1) for _ in range(2))
    problem = first.sample.problem
    assert problem.dataset.arrays["t.y"].tolist() == frame["y"].to_list()
    (draws,) = first.sample.values([v for v in problem.model.unknowns if v.name == "slope"])
    assert np.array_equal(draws, first["slope"])
    saved(frame.head(100))
    with pytest.raises(ppl.PplError, match="E0315"):
        second.sample.problem  # noqa: B018


def test_peak_memory_does_not_grow_with_the_rows(tmp_path):
    rng = np.random.default_rng(0)
    part = pl.DataFrame({"g": rng.integers(0, 50, 500_000), "y": rng.integers(0, 9, 500_000)})
    (tmp_path / "m.ppl").write_text(
        "dim G; data t { g: G, y: real }; a[G] ~ Flat(); for r in t { r.y ~ Normal(a[r.g], 1) }"
    )
    part.write_parquet(tmp_path / "part")
    peaks = []
    for count in (4, 24):
        for k in range(count):
            if not (tmp_path / f"{k}.parquet").exists():
                os.link(tmp_path / "part", tmp_path / f"{k}.parquet")
        command = [sys.executable, "-m", "ppl", "m.ppl", "--data", "*.parquet"]
        child = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        assert status == 0
        peaks.append(usage.ru_maxrss)
    # The further 10 million rows would take 160 MB as bare numbers.
    assert peaks[1] < peaks[0] + 80_000  # in KiB
