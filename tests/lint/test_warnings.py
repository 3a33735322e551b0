from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.analysis.bounds import Range
from ppl.lint.plausible import _random

ROOT = Path(__file__).parents[2]
ROWS = "dim G\ndata rows { g: G, x: real, y: real }\n"
FITTED = ROWS + "mu ~ Normal(0, 1)\nfor r in rows { r.y ~ Normal(mu, 1) }\n"


def warned(source):
    return [(found.code, found.span.text.split(" ~")[0]) for found in ppl.compile(source).warnings]


EFFECTS = "fn effects(D) {\n s ~ HalfNormal(1)\n e[D] ~ Normal(0, s)\n return e\n}\n"


@pytest.mark.parametrize(
    ("extra", "target"),
    [
        ("b ~ Normal(0, 1)", "b"),
        ("tau ~ HalfNormal(1)\nb[G] ~ Normal(0, tau)", "b[G]"),
        ("_hidden ~ Normal(mu, 1)", "_hidden"),
        ("for r in rows { z ~ Normal(mu, 1) }", "z"),
        ("for r in rows { w[r] ~ Normal(if first(r) { 0 } else { w[prev(r)] }, 1) }", "w[r]"),
        (EFFECTS + "let by_g = effects(G)", "let by_g = effects(G)"),
        ("b ~ Normal(0, 1)\nfn f(b) { return b }\nlet c = f(mu)", "b"),
    ],
)
def test_an_unused_unknown(extra, target):
    assert warned(FITTED + extra) == [("W0201", target)]


def test_an_unknown_that_was_meant_as_a_column():
    (found,) = ppl.compile(ROWS + "mu ~ Normal(0, 1)\nfor r in rows { y ~ Normal(mu, 1) }").warnings
    assert "`rows.y ~ ...`" in found.hint


@pytest.mark.parametrize(
    "source",
    [
        FITTED + "y_new ~ Normal(mu, 1)",
        FITTED + "cost ~ LogNormal(0, 1)\nlet profit = mu - cost",
        FITTED + "b ~ Normal(0, 1)\ncheck prior.mean(b) < 1",
        FITTED + "fn f() { a ~ Normal(0, 1); return 1 }\nlet c = f()\nlet d = c.a",
        "rain ~ Bernoulli(0.2)\nwet ~ Bernoulli(if rain { 0.9 } else { 0.1 })",
        "x ~ Normal(0, 1)",
        FITTED + 'dim A = ["a", "b"]\nc ~ Beta(1, 1)\ndecide d in A\nutility c * (d == "a")',
        "fn f() { s ~ Bernoulli(0.5); return if s { 0 } else { 1 + f() } }\nlet n = f()",
        FITTED
        + "b ~ Normal(0, 1)\nfn f(n) { return if n < 1 { b } else { f(n - 1) } }\nlet c = f(3)",
        "rate ~ Normal(100, 0.1)\nobserve 90 ~ Poisson(rate)",
        "x ~ Truncated(Normal(0, 1), lower = 0)\ny ~ Normal(0, x)",
        "x ~ Normal(0, 1)\ny ~ Normal(0, exp(x))\nz ~ Normal(0, abs(x) + x^2)",
        "x ~ Normal(0, 1)\nobserve x > 0\ny ~ Normal(0, x)",
        "x ~ Normal(0, 1)\ny ~ if x > 0 { Normal(0, x) } else { Normal(0, -x) }",
        "x ~ Normal(0, 1)\ny ~ Normal(0, 10 + x)",
        "a ~ HalfNormal(1)\nx ~ Uniform(a, 10)\ny ~ Normal(0, x)",
        "dim K = 2\nc ~ InverseWishart(4, identity(K))\ny ~ Normal(0, sqrt(c[0, 0]))",
        "x ~ Flat()\nfactor -x^2",
        "x ~ Flat()\ny ~ Normal(x, 1)\nobserve 1 ~ Normal(y, 1)",
        "x ~ Flat()\nfor i in 0..2 { let m[i] = x + i }\nobserve 1 ~ Normal(m[1], 1)",
    ],
)
def test_what_a_model_may_well_mean(source):
    assert warned(source) == []


def test_a_queried_unknown_is_used(tmp_path):
    (tmp_path / "m.ppl").write_text(FITTED + "b ~ Normal(0, 1)")
    assert ppl.load(tmp_path / "m.ppl", query=["mu + b"]).warnings == ()


@pytest.mark.parametrize("prior", ["Normal(0, 1)", "Cauchy(0, 5)", "Uniform(-1, 5)", "Flat()"])
@pytest.mark.parametrize(
    "use",
    [
        "for r in rows { r.y ~ Normal(0, s) }",
        "rows.y ~ StudentT(3, 0, 2 * s)",
        "rows.y ~ Normal(0, sqrt(s))",
        "rows.y ~ Exponential(1 / s)",
        "rows.y ~ Truncated(Normal(0, s), lower = 0)",
        "fn noise(width) { return Normal(0, width) }\nrows.y ~ noise(s)",
        "a[G] ~ Normal(0, s)\nfor r in rows { r.y ~ Normal(a[r.g], s) }",
    ],
)
def test_a_scale_that_may_be_negative(prior, use):
    assert warned(f"{ROWS}s ~ {prior}\n{use}") == [("W0202", "s")]


def test_an_array_of_scales_that_may_be_negative():
    source = ROWS + "s[G] ~ Normal(0, 1)\nfor r in rows { r.y ~ Normal(0, s[r.g]) }"
    assert warned(source) == [("W0202", "s[G]")]


@pytest.mark.parametrize(
    "extra", ["b ~ Flat()", "b ~ HalfFlat()\nlet c = b + mu", "b ~ Flat()\nc ~ Normal(b + mu, 1)"]
)
def test_an_improper_prior_that_no_data_reaches(extra):
    assert warned(FITTED + extra) == [("W0203", "b")]


def test_a_utility_is_no_evidence():
    source = 'dim A = ["a", "b"]\nb ~ Flat()\ndecide d in A\nutility b * (d == "a")'
    assert warned(source) == [("W0203", "b")]


@pytest.mark.parametrize(
    ("line", "silent"),
    [
        ("b ~ Flat()  # pplc: ignore", True),
        ("b ~ Flat()  # on purpose # pplc: ignore[W0201, W0203]", True),
        ("b ~ Flat(  # pplc: ignore[W0203]\n)", True),
        ("b ~ Flat()  # pplc: ignore[W0201]", False),
        ("# pplc: ignore\nb ~ Flat()\n# pplc: ignore", False),
        ('b ~ Flat(); dim D = ["# pplc: ignore"]', False),
    ],
)
def test_silencing(line, silent):
    assert warned(FITTED + line) == ([] if silent else [("W0203", "b")])


def off_scale(priors, likelihood, y):
    rows = len(y)
    kind = "int" if np.asarray(y).dtype.kind == "i" else "real"
    source = ROWS.replace("y: real", f"y: {kind}") + f"{priors}\nfor r in rows {{ {likelihood} }}"
    data = {"g": ["a", "b"] * (rows // 2), "x": np.linspace(-1, 1, rows), "y": y}
    found = ppl.compile(source).bind(data).prior_warnings
    assert {one.code for one in found} <= {"W0430"}
    return [one.span.text.split(" ~")[0] for one in found]


Z = np.random.default_rng(1).normal(size=200)
UNIT = "mu ~ Normal(0, 1)\ns ~ HalfNormal(1)"
NORMAL = "r.y ~ Normal(mu, s)"


@pytest.mark.parametrize(
    ("priors", "likelihood", "y", "blamed"),
    [
        (UNIT, NORMAL, 170 + 10 * Z, ["mu"]),
        (UNIT, NORMAL, [1000.0, 1010.0], ["mu"]),
        (UNIT, NORMAL, [*(170 + 10 * Z[:50]), *[None] * 150], ["mu"]),
        (UNIT, NORMAL, 500 * Z, ["s"]),
        ("mu ~ Normal(0, 10)\ns ~ HalfCauchy(5)", "r.y ~ StudentT(4, mu, s)", 5e4 + Z, ["mu"]),
        ("mu ~ Normal(0, 1e4)\ns ~ Exponential(1)", NORMAL, 2000 + 300 * Z, ["s"]),
        ("b ~ Normal(0, 1)\n" + UNIT, "r.y ~ Normal(b * r.x + mu, s)", -900 + Z, ["mu"]),
        (UNIT + "\na[G] ~ Normal(mu, s)", "r.y ~ Normal(a[r.g], 1)", 900 + Z, ["mu"]),
        (UNIT, "r.y ~ LogNormal(mu, s)", np.exp(12 + Z), ["mu"]),
        ("k ~ Gamma(2, 1)", "r.y ~ Poisson(k)", (5000 + 70 * Z).astype(int), ["k"]),
        ("mu ~ Normal(0, 1)\ns ~ Uniform(10, 100)", NORMAL, Z / 100, ["s"]),
        (UNIT, NORMAL, Z / 100, []),
        (UNIT, NORMAL, 3 + 2 * Z, []),
        (UNIT, NORMAL, [*Z[:190], *[1e6] * 10], []),
        (UNIT, "r.y ~ HalfNormal(s)", abs(Z), []),
        (UNIT, "r.y ~ SkewNormal(mu, 100 * s, 20)", 100 * abs(Z), []),
        (UNIT, "observe log(r.y) ~ Normal(10 + mu, s)", np.exp(12 + Z), []),
        (UNIT, "if r.y < 100 { r.y ~ Normal(mu, s) }", [*Z[:30], *[1e6] * 170], []),
        (UNIT, "r.y ~ Normal(mu + 1000 * r.x, s)", 1000 * np.linspace(-1, 1, 200) + Z, []),
        ("mu ~ Cauchy(0, 1)\ns ~ HalfCauchy(1)", NORMAL, 170 + 10 * Z, []),
        ("mu ~ Normal(0, 1)", "r.y ~ Normal(mu, 100)", [150.0, 90.0], []),
        ("mu ~ Normal(0, 1)  # pplc: ignore[W0430]", "r.y ~ Normal(mu, 1)", 170 + Z, []),
    ],
)
def test_a_prior_far_from_the_data(priors, likelihood, y, blamed):
    assert off_scale(priors, likelihood, y) == blamed


@pytest.mark.parametrize("reach", [1.2, 5.0])
@pytest.mark.parametrize("size", [0.01, 0.5, 1, 3, 40, 1e4])
def test_random_numbers_stay_in_their_ranges(reach, size):
    tail = stats.norm.sf(reach)
    for name, law in [("log_gamma", stats.loggamma(size)), ("poisson", stats.poisson(size))]:
        low, high = _random(name, [Range(size, size)], reach)
        assert low <= law.ppf(tail) + 1e-9
        assert law.isf(tail) <= high


@pytest.mark.parametrize(
    "path",
    [*sorted(ROOT.glob("examples/*/model.ppl")), *sorted(ROOT.glob("benchmarks/**/*.ppl"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_the_examples_raise_none(path):
    model = ppl.load(path)
    assert model.warnings == ()
    if path.is_relative_to(ROOT / "examples") and (path.parent / "data").is_dir():
        assert model.bind(path.parent / "data").prior_warnings == ()
