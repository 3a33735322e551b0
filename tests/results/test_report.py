import io

import numpy as np
import pytest

from ppl.results.posterior import Axis, CheckResult, Finding, Variable
from ppl.results.tables import histogram
from ppl.results.text import Page, cells, number, probability


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"{name} ")).split()


def normal(*shape):
    return np.random.default_rng(1).normal(size=(2, 200, *shape))


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (6.234, 5.6, "6.2"),
        (1700000000.312, 0.1, "1700000000.31"),
        (3.04e-9, 2e-10, "3.04e-9"),
        (-0.001, 1.0, "0.0"),
        (0.0996, 0.0996, "0.10"),
        (-2.2, 108, "-2"),
        (12345.6, 321, "12346"),
        (2.53e12, 3e11, "2.53e12"),
        (1e-12, 3e-9, "0"),
        (0.30000000000000004, 0, "0.3"),
        (float("nan"), 1, "-"),
        (-float("inf"), 1, "-inf"),
    ],
)
def test_numbers(value, spread, text):
    assert number(value, spread) == text


def test_a_number_is_right_to_a_twentieth_of_its_spread():
    rng = np.random.default_rng(2)
    for _ in range(3000):
        spread = 10 ** rng.uniform(-250, 250) if rng.random() < 0.3 else 10 ** rng.uniform(-9, 9)
        value = rng.normal() * spread * 10 ** rng.uniform(-3, 11)
        text = number(value, spread)
        assert abs(float(text) - value) <= 0.051 * spread
        assert len(text) <= 22


def test_probabilities_never_round_to_certainty():
    shown = [probability(p) for p in (0, 1e-4, 0.25, 0.9999, 1)]
    assert shown == ["0.000", "<0.001", "0.250", ">0.999", "1.000"]


def test_histograms():
    assert histogram(np.repeat([3.0, 4, 6], [8, 4, 1]), True, " 12345678") == "84 1"
    assert histogram(np.linspace(0, 1, 12_000), False, " 12345678") == "8" * 12


def test_the_summary_says_everything_in_80_columns(make_fit, variables):
    fit = make_fit(
        *variables,
        Variable("timestamp", "real", (), 1700000000.3 + 0.1 * normal()),
        Variable("a_query_of_some_length and another_of_the_same_length", "real", (), normal()),
        findings=(Finding("The chains disagree. " * 6, "Try tighter priors.", fatal=True),),
        checks=(
            CheckResult("posterior.mean(mu) > 9", "m.ppl:4", False, {"posterior.mean(mu)": 4.0}),
        ),
    )
    text = str(fit)
    assert max(map(len, text.splitlines())) <= 80
    assert row(text, "mu")[1:3] == [f"{fit['mu'].mean():.1f}", f"{fit['mu'].std(ddof=1):.1f}"]
    assert row(text, "timestamp")[1].startswith("1700000000.2")
    assert row(text, "wins")[1:3] == ["true", f"{fit['wins'].mean():.3f}"]
    assert row(text, "fixed") == ["fixed", "0.1"]
    for phrase in [
        "continuous and differentiable", "soaking", "FAILED  posterior.mean(mu) > 9", "seed 7",
        "total 0.70 s", "do not trust", "Try tighter priors.", "1 of 1 check failed",
    ]:  # fmt: skip
        assert phrase in text


def test_a_long_array_shows_its_extremes_and_its_worst_element(make_fit):
    draws = normal(500) + 3 * np.arange(500)[::-1]
    draws[0, :, 250] += 2
    text = str(make_fit(Variable("a", "real", (Axis("A", range(500)),), draws)))
    shown = [line.split()[0] for line in text.splitlines() if line.startswith("a[")]
    assert shown == [f"a[{i}]" for i in (499, 498, 497, 250, 2, 1, 0)]
    assert "493 more of a" in text


def test_a_heavy_tail_does_not_round_the_quantiles_away(make_fit):
    draws = normal()
    draws[0, 0] = 1e12
    text = str(make_fit(Variable("x", "real", (), draws)))
    assert float(row(text, "x")[3]) == pytest.approx(np.quantile(draws, 0.05), abs=0.05)


def test_undefined_draws_are_counted(make_fit):
    draws = normal()
    draws[0, :3] = np.nan
    assert "3 of 400 draws" in str(make_fit(Variable("x", "real", (), draws)))


def test_control_characters_never_reach_the_terminal(make_fit):
    label = "a\x1b[2J\r\n\u202e"
    text = str(
        make_fit(
            Variable("x", "real", (Axis("A", [label]),), normal(1)),
            Variable(label, "label", (), np.zeros((2, 200)), categories=[label]),
            findings=(Finding(label, label),),
            checks=(CheckResult(label, label, True, {label: 1.0}),),
        )
    )
    assert text.replace("\n", "").isprintable()


def test_wide_labels_stay_aligned(make_fit):
    draws = normal(1).repeat(2, axis=-1)
    text = str(make_fit(Variable("x", "real", (Axis("A", ["東京", "Rome"]),), draws)))
    assert len({cells(line) for line in text.splitlines() if line.startswith("x[")}) == 1


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_bars_fall_back_to_ascii(make_fit, variables, encoding):
    page = Page.for_stream(io.TextIOWrapper(io.BytesIO(), encoding=encoding))
    text = make_fit(*variables).estimates(page)
    assert text.isascii()
    assert "#" in text
