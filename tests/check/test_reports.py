"""What is reported, queried and checked, and what imports bring."""

import numpy as np
import pytest
from support.models import assert_density, draws, errors, normal

import ppl


def assert_mean(values, truth):
    """Of independent draws, within five standard errors."""
    assert np.all(np.abs(values.mean(0) - truth) <= 5 * values.std(0) / np.sqrt(len(values)))


def test_which_names_are_reported():
    source = """
    dim G = ["a", "b"]
    data on: bool = true
    fn effects(D) {
      if on { scale ~ HalfNormal(1) } else { scale ~ Exponential(1) }
      _scratch ~ Normal(0, 1)
      e[D] ~ Normal(0, scale)
      return e
    }
    fn nested() { let inner = effects(G); shift ~ Normal(0, 1); inner + shift }
    fn maybe() { if on { return 1 }; unused ~ Normal(0, 1); unused }
    let by_g = effects(G)
    let _private = effects(G)
    let outer = nested()
    let perhaps = maybe()
    let fixed = 3
    for g in G { local ~ Normal(0, 1); let kept[g] = local }
    let pair = (kept["a"], fixed)
    """
    assert set(draws(source, count=2)) == {
        "by_g", "by_g.scale", "outer", "outer.inner", "outer.inner.scale", "outer.shift", "perhaps",
        "kept", "pair[0]",
    }  # fmt: skip


def test_the_calls_that_fill_an_array_keep_their_own_unknowns():
    source = """
    dim K = 2
    fn step(m) { z ~ Normal(m, 1); 2 * z }
    for k in K { let a[k] = step(0) }
    let b[0] = step(0)
    for t in 1..3 { let b[t] = step(5) }
    """
    found = draws(source, count=5)
    np.testing.assert_allclose(found["a"], 2 * found["a.z"])
    np.testing.assert_allclose(found["b"], 2 * np.column_stack([found["b[0].z"], found["b[t].z"]]))


@pytest.mark.parametrize("on", [False, True])
def test_an_array_is_reported_only_where_it_exists(on):
    model = ppl.compile("dim K = 2\ndata on: bool\nx ~ Normal(0, 1)\nif on { z[K] ~ Normal(0, 1) }")
    names = model.fit(set={"on": on}, seed=1).to_dict()["variables"]
    assert list(names) == ["x", "z[0]", "z[1]"][: 1 + 2 * on]


def test_discrete_programs_run_forward():
    source = """
    dim Sky = ["sun", "rain"]
    sky ~ Categorical(["rain": 1, "sun": 3])
    if sky == "rain" { n ~ Poisson(4) } else { n ~ Binomial(2, 0.5) }
    late ~ Bernoulli(match (sky, n > 0) { ("rain", true) => 0.9, (_, false) => 0.1, _ => 0.2 })
    fn streak(left) { if left == 0 { return 0 }; c ~ Bernoulli(0.5); if c { 1 + streak(left - 1) } else { 0 } }
    let run = streak(3)
    let word = if late { "rain" } else { "sun" }
    let size = len(concat([1], if late { [2, 3] } else { [] }))
    s[0] ~ Bernoulli(0)
    for t in 1..3 { s[t] ~ if s[t - 1] { Bernoulli(1) } else { Bernoulli(0.5) } }
    """  # noqa: E501
    found = draws(source, method="forward")
    late = 0.25 * (0.9 - 0.8 * np.exp(-4)) + 0.75 * (0.25 * 0.1 + 0.75 * 0.2)
    truths = {"sky": 0.25, "n": 1.75, "late": late, "run": 0.875, "s": [0, 0.5, 0.75]}
    for name, truth in truths.items():
        assert_mean(found[name], truth)
    assert np.array_equal(found["word"], found["late"])
    assert np.array_equal(found["size"], 1 + 2 * found["late"])


def test_a_draw_of_ones_own_may_build_an_array():
    source = """
    dist Erlang(n: count) on positive {
      fn logpdf(x) { logpdf(Gamma(n, 1), x) }
      fn draw() {
        let t[0] = 0
        for k in 0..n { wait ~ Exponential(1); let t[k + 1] = t[k] + wait }
        return t[n]
      }
    }
    for i in 0..2 { x[i] ~ Erlang(2 + i) }
    """
    x = draws(source, method="forward")["x"]
    assert_mean(x, [2, 3])
    assert_mean(x**2, [6, 12])


def test_given_and_query():
    source = "fn f() { z ~ Normal(0, 1); 2 * z }\nlet x = f()"
    found = draws(source, query=["x / x.z", " [x, -x] "])
    np.testing.assert_allclose(found["x / x.z"], 2)
    np.testing.assert_allclose(found["[x, -x]"][:, 1], -found["x"])
    bound = ppl.compile(source).bind(given="x > 1")
    assert bound.log_density_gradient([0.4])[0] == -np.inf
    assert bound.log_density_gradient([0.6])[0] == pytest.approx(normal(0.6))


def test_checks():
    source = """
    dim K = 3
    data n: int = 4
    mu ~ Normal(0, 1)
    observe 4 ~ Normal(mu, 1)
    x[K] ~ Normal([0, 10, 20], 1)
    check abs(posterior.mean(mu) - 2) < 0.1 and abs(prior.mean(mu)) < 0.1
    check posterior.sd(mu) < 0.8 * prior.sd(mu)
    check abs(prior.quantile(mu, 0.975) - 1.96) < 0.2
    check all(posterior.prob(x > -6) == 1)
    for k in K where k > 0 { check posterior.mean(x[k] - x[k - 1]) > 9 }
    check posterior.mean(mu) > 0 and all(posterior.mean(x) < 15 * (1..n))
    check posterior.prob(mu < 0) > 0.5
    for k in K { check posterior.mean(x[k]) < 15 }
    """
    checks = ppl.compile(source).fit(seed=1).posterior.checks
    assert [check.passed for check in checks] == [True] * 6 + [False] * 2


def test_imports(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/base.ppl").write_text(
        'dim Arm = ["a", "b"]\nlet width = 2\ntau ~ Normal(0, 1)'
    )
    (tmp_path / "lib/priors.ppl").write_text(
        'import "base.ppl"\nfn wide() { Normal(base.tau, _twice(base.width)) }\n'
        "fn _twice(x) { 2 * x }"
    )
    (tmp_path / "main.ppl").write_text(
        'import "lib/priors.ppl" as p\nimport "lib/base.ppl"\n'
        "data rows { arm: base.Arm, y: real }\n"
        "x[base.Arm] ~ p.wide()\nrows.y ~ Normal(x[rows.arm], 1)"
    )
    bound = ppl.load(tmp_path / "main.ppl").bind({"arm": ["b"], "y": [3.0]})
    x = np.array([0.1, 0.2, 0.3])
    truth = normal(x[0]) + normal(x[1:], x[0], 4) + normal(3, x[2])
    assert bound.log_density_gradient(x)[0] == pytest.approx(truth)


def test_a_standard_module():
    source = "import gp as k\nf ~ MvNormal([0, 0], k.exp_quad([0, 1], 2, 1, jitter = 0))"
    rho = np.exp(-0.5)

    def truth(f):
        return normal(f[0], 0, 2) + normal(f[1], rho * f[0], 2 * np.sqrt(1 - rho**2))

    assert_density(source, None, 2, truth)


@pytest.mark.parametrize(
    ("other", "code"),
    [
        ('import "main.ppl"', "E0215"),
        ('import "other.ppl" as me', "E0215"),
        ('dim A = ["x"]', "E0202"),
        ("let x = (", "E0105"),
        ("fn f() { nothing }", "E0201"),
    ],
)
def test_a_mistake_in_an_imported_file_is_given_once(tmp_path, other, code):
    (tmp_path / "other.ppl").write_text(other)
    (tmp_path / "main.ppl").write_text('dim A = 2\nimport "other.ppl"\nimport "other.ppl" as again')
    (found,) = errors(lambda: ppl.load(tmp_path / "main.ppl"))
    assert (found.code, found.span.source.name) == (code, str(tmp_path / "other.ppl"))
