"""Searches against closed forms, and against the same programs enumerated in Python."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import ppl

GEOMETRIC = "fn tries(p) { hit ~ Bernoulli(p); if hit { 0 } else { 1 + tries(p) } }\n"
TOKENS = """
dim Op = ["1", "2", "+"]
fn tree(depth) {
  op ~ Categorical(["1": 2, "2": 1, "+": if depth > 0 { 1 } else { 0 }])
  if op != "+" { return ([op], if op == "1" { 1 } else { 2 }) }
  let (left, a) = tree(depth - 1)
  let (right, b) = tree(depth - 1)
  return (concat([op], concat(left, right)), a + b)
}
data depth: int = 2
let (program, value) = tree(depth)
"""


def run(source, data=None, **options):
    return ppl.compile(source).fit(data, seed=1, **options)


def mean(fit, name):
    return fit.to_dict()["variables"][name]["mean"]


def trees(depth):
    total = 4 if depth else 3
    yield ["1"], 1, 2 / total
    yield ["2"], 2, 1 / total
    for (x, a, p), (y, b, q) in itertools.product(
        list(trees(depth - 1)) if depth else [], repeat=2
    ):
        yield ["+", *x, *y], a + b, p * q / total


def test_a_finite_program_is_listed_exactly():
    fit = run(TOKENS + "observe value == 4", top=100)
    fitting = {tuple(tokens): p for tokens, value, p in trees(2) if value == 4}
    evidence = sum(fitting.values())
    assert {tuple(o.values["program"]): o.probability * evidence for o in fit.top} == pytest.approx(
        fitting
    )
    assert [o.probability for o in fit.top] == sorted(
        (o.probability for o in fit.top), reverse=True
    )
    assert fit.posterior.log_evidence == pytest.approx(math.log(evidence))
    assert (fit.facts["mass_left"], fit.posterior.findings) == (0, ())
    assert 'program = ["+", "2", "2"]' in repr(fit)


def test_an_endless_one_stops_at_a_bound():
    fit = run(GEOMETRIC + "let n = tries(0.3)\nobserve 4.2 ~ Normal(n, 2)")
    n = np.arange(200)
    joint = stats.geom.pmf(n + 1, 0.3) * stats.norm.pdf(4.2, n, 2)
    assert mean(fit, "n") == pytest.approx(n @ joint / joint.sum(), rel=1e-10)
    assert fit.posterior.log_evidence == pytest.approx(math.log(joint.sum()))
    assert 0 < fit.facts["mass_left"] < 1e-12 and fit.ok


@pytest.mark.parametrize("width", [1, 3])
def test_a_beam_bounds_what_it_drops(width):
    fit = run(TOKENS, beam=width, top=100)
    truth = {tuple(tokens): p for tokens, _, p in trees(2)}
    found = sum(truth[tuple(o.values["program"])] for o in fit.top)
    assert fit.facts["mass_left"] == pytest.approx(1 - found)
    assert fit.top[0].values["program"] == ["1"] and not fit.ok


POISSON = stats.poisson(70).pmf(np.arange(300)) * stats.binom.pmf(30, np.arange(300), 0.5)
MEANS = {
    "mutual recursion": (
        """fn even() { go ~ Bernoulli(0.5); if go { odd() } else { true } }
        fn odd() { go ~ Bernoulli(0.5); if go { even() } else { false } }
        let x = even()""",
        2 / 3,
    ),
    "a value only through `or`": (
        "fn f() { a ~ Bernoulli(0.2); b ~ Bernoulli(0.5); a or (b and f()) }\nlet x = f()",
        1 / 3,
    ),
    "no value": (
        """x ~ Bernoulli(0.5)
        fn look() { go ~ Bernoulli(0.5); if go { observe true ~ Bernoulli(0.1 + 0.8 * x); look() } }
        look()""",
        (1 / 0.55) / (1 / 0.55 + 1 / 0.95),
    ),
    "a default and a wider type": (
        "fn f(s = 0) { go ~ Bernoulli(0.5); if go { f(s + 0.25) } else { s } }\nlet x = f()",
        0.25,
    ),
    "a function and a distribution as arguments": (
        """fn until(D, g) { k ~ D; if k == 0 { 0 } else { g(k) + until(D, g) } }
        fn twice(k) { 2 * k }
        let x = until(Binomial(1, 0.25), twice)""",
        2 / 3,
    ),
    "values without end": (
        "x ~ Poisson(70)\nobserve 30 ~ Binomial(x, 0.5)\n" + GEOMETRIC + "let _y = tries(0.99)",
        np.arange(300) @ POISSON / POISSON.sum(),
    ),
    "recursion that only a loop ends": (
        "fn f() { k ~ Bernoulli(0.25); 1 + sum(f() for i in 0..k) }\nlet x = f()",
        4 / 3,
    ),
    "fixed evidence in a loop that may be empty": (
        """data no: bool = false
        x ~ DiscreteUniform(0, 2)
        for i in 0..x { c ~ Bernoulli(0.5); observe no }""",
        0.0,
    ),
    "calls in a generator": (GEOMETRIC + "let x = sum(tries(0.9) for i in 0..3)", 1 / 3),
    "calls over an array": (
        GEOMETRIC.replace("(p) {", "(p: real) {") + "let x = sum(tries([0.9, 0.8]))",
        1 / 9 + 1 / 4,
    ),
    "a random number of draws": (
        "n ~ DiscreteUniform(0, 4)\nfor i in 0..n { c[i] ~ Bernoulli(0.3) }\nlet x = sum(c)",
        0.6,
    ),
    "an array in a branch": (
        """fn some() { n ~ Binomial(3, 0.5); c[0..n] ~ Bernoulli(0.5); sum(c) }
        go ~ Bernoulli(0.5)
        let x = if go { some() } else { 10 }""",
        5.375,
    ),
    "a list that grows": (
        """fn grow(xs) { go ~ Bernoulli(0.5); if go { grow(concat(xs, [len(xs)])) } else { xs } }
        let x = sum(grow([]))""",
        1.0,
    ),
    "a list of lists": (
        """fn rows() { n ~ DiscreteUniform(0, 1); go ~ Bernoulli(0.1)
          concat([[2 for i in 0..n]], if go { rows() } else { [] }) }
        let x = sum(sum(row) for row in rows())""",
        1 / 0.9,
    ),
    "a list of pairs": (
        """fn pairs() { go ~ Bernoulli(0.5); if go { concat([(1, 0.5)], pairs()) } else { [] } }
        let x = sum(p[0] + p[1] for p in pairs())""",
        1.5,
    ),
    "quoted labels": (
        """dim Side = ["left", "right"]
        fn flip(side) { go ~ Bernoulli(0.5)
          if go { flip(if side == "left" { "right" } else { "left" }) } else { side } }
        let x = flip("left") == "left" """,
        2 / 3,
    ),
    "the library's own arrays": (
        """fn f(w) { go ~ Bernoulli(0.5); if go { f(cumsum(w)) } else { w[1] } }
        let x = f([1, 0])""",
        1.0,
    ),
    "deep but certain": (
        "fn f(n) { if n == 0 { c ~ Bernoulli(0.25); return c }; 1 + f(n - 1) }\nlet x = f(50000)",
        50000.25,
    ),
}


@pytest.mark.parametrize("title", MEANS)
def test_means(title):
    source, truth = MEANS[title]
    fit = run(source)
    assert fit.posterior.plan[0].method == "search"
    assert mean(fit, "x") == pytest.approx(truth, rel=1e-7)


def test_calls_for_each_row_with_an_empty_cell():
    source = (
        GEOMETRIC
        + """
    data rows { y: real }
    fair ~ Bernoulli(0.5)
    for r in rows { let n[r] = tries(if fair { 0.8 } else { 0.9 }); r.y ~ Normal(n[r], 1) }"""
    )
    fit = run(source, {"y": [1.5, None, 0.2]})
    n = np.arange(60)
    joint = [
        math.prod(stats.geom.pmf(n + 1, p) @ stats.norm.pdf(y, n) for y in (1.5, 0.2))
        for p in (0.8, 0.9)
    ]
    assert mean(fit, "fair") == pytest.approx(joint[0] / sum(joint))
    assert fit.posterior.log_evidence == pytest.approx(math.log(sum(joint) / 2))


def test_a_search_of_an_ordinary_model_agrees_with_elimination():
    source = """
    data days { wet: bool }
    for d in days {
      rain[d] ~ Bernoulli(if first(d) { 0.5 } else if rain[prev(d)] { 0.7 } else { 0.3 })
      d.wet ~ Bernoulli(if rain[d] { 0.9 } else { 0.2 })
    }"""
    data = {"wet": [True, True, False, True, True]}
    searched, summed = run(source, data, method="search", top=1), run(source, data)
    assert searched.posterior.log_evidence == pytest.approx(summed.posterior.log_evidence)
    assert mean(searched, "rain[2]") == pytest.approx(mean(summed, "rain[2]"), abs=0.03)
    assert searched.top[0].values == {"rain": [True, True, False, True, True]}


def test_checks_and_queries():
    source = (
        GEOMETRIC
        + """let n = tries(0.5)
    observe true ~ Bernoulli(0.5^n)
    check abs(posterior.mean(n) - 1 / 3) < 1e-9
    check prior.mean(n) < 0.9"""
    )
    fit = run(source, query=["n > 0"])
    assert [check.passed for check in fit.posterior.checks] == [True, False]
    assert mean(fit, "n > 0") == pytest.approx(0.25)
