"""Recursion on data within ordinary models, and programs that go wrong."""

import math
from pathlib import Path

import pytest
from support.models import Golden, errors

import ppl

GOLDEN = Golden(Path(__file__).with_name("rejected.txt"))
FACTORIAL = "fn factorial(n) { if n <= 1 { 1.0 } else { n * factorial(n - 1) } }\n"
GEOMETRIC = "fn tries(p) { hit ~ Bernoulli(p); if hit { 0 } else { 1 + tries(p) } }\n"


def test_recursion_on_data_leaves_a_model_ordinary():
    source = (
        FACTORIAL
        + """
    data rows { k: int }
    rate ~ Gamma(2, 1)
    for r in rows { factor r.k * log(rate) - rate - log(factorial(r.k)) }"""
    )
    data = {"k": [3, 0, 7, 120]}
    written = ppl.compile(source).bind(data)
    plain = ppl.compile(source.replace("log(factorial(r.k))", "lgamma(r.k + 1)")).bind(data)
    assert written.log_density_gradient([0.3])[0] == pytest.approx(
        plain.log_density_gradient([0.3])[0]
    )


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        ("fn fib(n) { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }\nlet v = fib(25)", 75025),
        ("fn gcd(a, b) { if b == 0 { a } else { gcd(b, a % b) } }\nlet v = gcd(n, 18)", 6),
        (
            "fn f(k) { if k == 0 { [] } else { concat([k], f(k - 1)) } }\nlet v = sum(f(n))",
            78,
        ),
        (
            FACTORIAL
            + "for i in 0..3 { let z[i] = n - i }\nlet v = factorial(z[2]) / factorial(z[1])",
            1 / 11,
        ),
    ],
)
def test_values_computed_ahead(source, truth):
    fit = ppl.compile(
        f"data n: int = 12\n{source}\nx ~ Normal(v, 1)\nobserve v ~ Normal(x, 1)"
    ).fit(seed=1)
    assert fit.posterior.plan[0].method != "importance"
    assert fit.to_dict()["variables"]["x"]["mean"] == pytest.approx(truth)


def test_a_simulation_does_not_reuse_what_was_computed_from_redrawn_cells():
    source = "data rows { k: int, y: real }\n"
    source += "for r in rows { r.k ~ Poisson(2); r.y ~ Normal(factorial(r.k), 1) }"
    model = ppl.compile(FACTORIAL + source)
    (found,) = errors(lambda: model.simulate({"k": [1, 3], "y": [1.0, 6.0]}))
    assert (found.code, "recursive" in found.message) == ("E0521", True)


def test_recursion_on_an_unknown_runs_as_a_program():
    fit = ppl.compile(FACTORIAL + "n ~ DiscreteUniform(0, 5)\nlet f = factorial(n)").fit(seed=1)
    assert fit.to_dict()["variables"]["f"]["mean"] == pytest.approx(
        sum(map(math.factorial, range(6))) / 6
    )


@pytest.mark.parametrize("title", GOLDEN.cases)
def test_mistakes_while_running(title):
    model = ppl.compile(GOLDEN.cases[title][0], "model.ppl")
    GOLDEN.compare(title, errors(lambda: model.fit(seed=1)))


def test_a_run_that_takes_too_long_names_its_function(monkeypatch):
    monkeypatch.setattr("ppl.machine.memory.MAX_STEPS", 100_000)
    source = "fn fib(n) { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }\nx ~ Normal(fib(80), 1)"
    (found,) = errors(lambda: ppl.compile(source).fit())
    assert (found.code, "`fib`" in found.message) == ("E0621", True)


@pytest.mark.parametrize(
    ("options", "code"),
    [({"method": "nuts"}, "E0502"), ({"method": "search"}, "E0502"), ({"top": 0}, "E0701")],
)
def test_options_that_cannot_apply(options, code):
    model = ppl.compile(GEOMETRIC + "p ~ Beta(5, 1)\nlet n = tries(p)")
    assert [found.code for found in errors(lambda: model.fit(**options))] == [code]


def test_explain():
    bound = ppl.compile(GEOMETRIC + "let n = tries(0.5)").bind()
    assert [(u.name, u.method) for u in bound.explain().unknowns] == [("tries().hit", "search")]
    assert bound.plan("smc")[0].method == "smc"
    assert "block 0" in bound.emit("ir") and "define double @block0" in bound.emit("llvm")
