"""The log density of each kind of statement, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats
from support.models import assert_density, half_normal, normal

TABLE = "dim G\ndata rows { g: G, x: real, y: real, b: bool }\n"
X, Y = np.array([0.5, -1.5, 2.0, 1.0]), np.array([1.0, 0.3, 2.5, 0.7])
G, B = np.array([1, 0, 1, 0]), np.array([True, False, True, True])
ROWS = {"g": ["v", "u", "v", "u"], "x": X, "y": Y, "b": B}


@pytest.mark.parametrize(
    "likelihood",
    [
        "for r in rows { r.y ~ Normal(a[r.g] * r.x, 2) }",
        "rows.y ~ Normal(a[rows.g] * rows.x, 2)",
        "rows.y[rows] ~ Normal(sd = 2, mean = [a[r.g] * r.x for r in rows])",
        "rows.y ~ [Normal(a[r.g] * r.x, 2) for r in rows]",
        "for t in 0..len(rows) { rows[t].y ~ Normal(a[rows[t].g] * rows.x[t], 2) }",
        "for g in G { for r in rows where r.g == g { r.y ~ Normal(a[g] * r.x, 2) } }",
        "fn see(y, m) { y ~ Normal(m, 2) }\nfor r in rows { see(r.y, a[r.g] * r.x) }",
        "fn see(y: real, m: real) { y ~ Normal(m, 2) }\nsee(rows.y, a[rows.g] * rows.x)",
        "for r in rows { observe r.y + 1 ~ Normal(a[r.g] * r.x + 1, 2) }",
        "factor logpdf(Normal(a[rows.g] * rows.x, 2), rows.y)",
        "rows.y ~ MvNormal(a[rows.g] * rows.x, 4 * identity(rows))",
        "rows.y ~ Normal([[r.x * (r.g == g) for g in G] for r in rows] @ a, 2)",
        'for r in rows { r.y ~ match r.g { "u" => Normal(a["u"] * r.x, 2), _ => Normal(a["v"] * r.x, 2) } }',  # noqa: E501
    ],
)
def test_ways_to_write_one_regression(likelihood):
    source = f"{TABLE}a[G] ~ Normal(0, 1)\n{likelihood}"
    assert_density(source, ROWS, 2, lambda a: normal(a) + normal(Y, a[G] * X, 2))


def test_twin_draws_under_data():
    source = TABLE + """
    for r in rows {
      if r.x > 1 { e ~ Normal(3, 1) } else if r.b { e ~ HalfNormal(1) } else { let e = 0 }
      r.y ~ Normal(e, 1)
    }
    """  # fmt: skip

    def truth(x):
        e = [np.exp(x[1]), 0, x[0], np.exp(x[2])]
        return normal(x[0], 3) + half_normal(x[1:]) + normal(Y, e)

    assert_density(source, ROWS, 3, truth)


def test_draws_that_only_share_a_name_stay_apart():
    source = """
    data on: bool = true
    if not on { x ~ Normal(0, 1) } else {
      if on { x ~ Normal(1, 1); observe 1 ~ Normal(x, 1) }
      if on { x ~ Normal(2, 1); observe 5 ~ Normal(x, 1) }
    }
    """
    assert_density(source, None, 2, lambda x: normal(x, [1, 2]) + normal([1, 5], x))


@pytest.mark.parametrize(
    "leave",
    [
        "if not r.b { return 0 }",
        "let _ = match r.b { false => { return 0 }, true => 1 }",
        "let _ = r.b or if r.x < 9 { return 0 } else { true }",
    ],
)
def test_nothing_runs_after_a_return(leave):
    source = f"""{TABLE}
    fn noise(r) {{
      {leave}
      e ~ Normal(0, 1)
      r.x ~ Normal(e, 1)
      return e
    }}
    for r in rows {{ r.y ~ Normal(noise(r), 1) }}
    """
    truth = lambda e: normal(e) + normal(X[B], e) + normal(Y, np.insert(e, 1, 0))  # noqa: E731
    assert_density(source, ROWS, 3, truth)


def test_a_function_draws_afresh_in_a_join():
    source = TABLE + """
    fn effect(D) { e ~ D; return e }
    for g in G {
      let shared = effect(Normal(0, 1))
      for r in rows where r.g == g and r.b { r.y ~ Normal(effect(Normal(shared, 2)), 1) }
    }
    """  # fmt: skip

    def truth(x):
        return normal(x[:2]) + normal(x[2:], x[[0, 1, 1]], 2) + normal(Y[[3, 0, 2]], x[2:])

    assert_density(source, ROWS, 5, truth)


def test_members_of_a_call():
    source = TABLE + """
    fn effects(D) { scale ~ HalfNormal(1); e[D] ~ Normal(0, scale); return e }
    let _by_g = effects(G)
    rows.y ~ Normal(_by_g[rows.g], _by_g.scale)
    """  # fmt: skip

    def truth(x):
        scale = np.exp(x[0])
        return half_normal(x[0]) + normal(x[1:], 0, scale) + normal(Y, x[1:][G], scale)

    assert_density(source, ROWS, 3, truth)


@pytest.mark.parametrize("pooled", [False, True])
def test_an_array_that_one_branch_needs(pooled):
    source = TABLE + """
    data pooled: bool
    mu ~ Normal(0, 1)
    if pooled { let a[G] = mu } else { z[G] ~ Normal(0, 1); let a[G] = mu + z }
    rows.y ~ Normal(a[rows.g], 1)
    """  # fmt: skip

    def truth(x):
        return normal(x) + normal(Y, x[0] + (0 if pooled else x[1:][G]))

    assert_density(source, ROWS, 1 if pooled else 3, truth, set={"pooled": pooled})


def test_arguments_align_by_dimension():
    source = """
    dim A = 2
    dim B = 3
    let m = [b for b in B]
    let s = [a + 1 for a in A]
    x[A, B] ~ Normal(m, s)
    w[A] ~ MvNormal(m, identity(B))
    v ~ Normal(m, 1)
    """
    m = np.arange(3)

    def truth(x):
        return normal(x[:6].reshape(2, 3), m, [[1], [2]]) + normal(x[6:].reshape(3, 3), m)

    assert_density(source, None, 15, truth)


def test_mutual_recurrences():
    source = TABLE + """
    for r in rows {
      level[r] ~ Normal(if first(r) { 0 } else { level[prev(r)] + trend[prev(r)] }, 1)
      trend[r] ~ if first(r) { Normal(0, 1) } else { Normal(trend[prev(r)] - level[r], 2) }
      r.y ~ Normal(level[r], 1)
    }
    """  # fmt: skip

    def truth(x):
        level, trend = x[:4], x[4:]
        steps = normal(level[1:], (level + trend)[:-1]) + normal(
            trend[1:], trend[:-1] - level[1:], 2
        )
        return normal(x[[0, 4]]) + steps + normal(Y, level)

    assert_density(source, ROWS, 8, truth)


def test_an_epidemic_over_several_statements():
    source = TABLE + """
    beta ~ Normal(0, 1)
    let S[0] = 1
    let I[0] = 0.1
    for t in 1..len(rows) {
      let new = beta * S[t - 1] * I[t - 1]
      let S[t] = S[t - 1] - new
      let I[t] = 0.8 * I[t - 1] + new
    }
    rows.y ~ Normal(I, 1)
    """  # fmt: skip

    def truth(x):
        s, i = 1, [0.1]
        for _ in range(3):
            new = x[0] * s * i[-1]
            s, i = s - new, [*i, 0.8 * i[-1] + new]
        return normal(x) + normal(Y, i)

    assert_density(source, ROWS, 1, truth)


@pytest.mark.parametrize("step", ["Normal(A @ x[t - 1], 1)", "MvNormal(A @ x[t - 1], identity(K))"])
def test_a_chain_of_vectors(step):
    source = f"""
    dim K = 2
    let A = [[0.5, 1], [0, -1]]
    x[0] ~ Normal(fill(0, K), 1)
    for t in 1..3 {{ x[t] ~ {step} }}
    """

    def truth(x):
        x = x.reshape(3, 2)
        return normal(x[0]) + normal(x[1:], x[:-1] @ np.array([[0.5, 1], [0, -1]]).T)

    assert_density(source, None, 6, truth)


def test_a_walk_of_another_length_in_each_call():
    source = """
    data rows { n: int, y: real }
    fn walk(n) {
      x[0] ~ Normal(0, 1)
      for t in 1..n { x[t] ~ Normal(x[t - 1], 1) }
      return mean(x)
    }
    for r in rows { r.y ~ Normal(walk(r.n), 1) }
    """

    def truth(x):
        walks = normal(x[:2]) + normal(x[2:], x[[1, 2]])
        return walks + normal([1, 2], [x[0], x[1:].mean()])

    assert_density(source, {"n": [1, 3], "y": [1.0, 2.0]}, 4, truth)


@pytest.mark.parametrize(
    "likelihood",
    [
        "for d in docs { for w in d.words { w ~ D } }",
        "for d in docs { d.words ~ D }",
        "docs.words ~ D",
    ],
)
def test_a_list_column_is_observed(likelihood):
    source = "dim W\ndata docs { words: list[W] }\nu[W] ~ Normal(0, 1)\n"
    source += f"let D = Categorical(softmax(u))\n{likelihood}"
    docs = {"words": ["b a b", "c", "a b"]}
    assert_density(source, docs, 3, lambda u: normal(u) + special.log_softmax(u) @ [2, 3, 1])


def test_data_scalars_and_arrays_are_observed():
    source = """
    dim K = 2
    data k: int = 3
    data m: real[K, K]
    u ~ Normal(0, 1)
    k ~ Poisson(exp(u))
    m ~ Normal(u, 1)
    observe [1, 2] ~ Normal(u, 3)
    """
    m = np.array([[1.0, 2.0], [3.0, 5.0]])

    def truth(u):
        return (
            normal(u) + stats.poisson.logpmf(3, np.exp(u[0])) + normal(m, u) + normal([1, 2], u, 3)
        )

    assert_density(source, {"m": m}, 1, truth)


def test_only_the_branch_taken_counts():
    source = TABLE + """
    u ~ Normal(0, 1)
    for r in rows {
      if u > 0 { r.y ~ Normal(sqrt(u), 1) } else { r.y ~ Exponential(-u); factor log(-u) }
    }
    """  # fmt: skip

    def truth(x):
        (u,) = x
        return normal(u) + (normal(Y, np.sqrt(u)) if u > 0 else np.sum(2 * np.log(-u) + u * Y))

    assert_density(source, ROWS, 1, truth)


def test_a_distribution_of_ones_own():
    source = TABLE + """
    dist Rayleigh(scale: positive = 1) on positive {
      let variance = scale^2
      fn logpdf(x) { return log(x) - log(variance) - exponent(x) }
      fn logccdf(x) { return -exponent(x) }
      fn exponent(x) { x^2 / (2 * variance) }
    }
    s ~ Rayleigh()
    for r in rows { r.y ~ Censored(Rayleigh(s), right = r.b) }
    """  # fmt: skip

    def truth(x):
        prior, law = stats.rayleigh.logpdf(np.exp(x[0])) + x[0], stats.rayleigh(0, np.exp(x[0]))
        return prior + np.where(B, law.logsf(Y), law.logpdf(Y)).sum()

    assert_density(source, ROWS, 1, truth)


def test_names_that_hide_the_librarys():
    source = """
    data rows { if: real, count: int from "n" }
    mean ~ Normal(0, 1)
    let exp = 2
    fn log(x) { x }
    let first = log(mean)
    σ ~ HalfNormal(1)
    for sum in rows { sum.if ~ Normal(first + sum.count, exp * σ) }
    """

    def truth(x):
        return normal(x[0]) + half_normal(x[1]) + normal(0.5, x[0] + 3, 2 * np.exp(x[1]))

    assert_density(source, {"if": [0.5], "n": [3]}, 2, truth)


def test_a_table_without_rows_leaves_the_prior():
    source = """
    data rows { y: real }
    mu ~ Normal(0, 1)
    for r in rows { x[r] ~ Normal(if first(r) { mu } else { x[prev(r)] }, 1) }
    rows.y ~ Normal(x, 1)
    for t in 1..len(rows) { e ~ Normal(mu, 1); observe 1 ~ Normal(e, 1) }
    """
    assert_density(source, {"y": np.empty(0)}, 1, normal)
