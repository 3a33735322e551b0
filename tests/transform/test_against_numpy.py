"""Densities from source text against the same model in NumPy, which covers the checker too.

Many are the shrunk forms of faults that random programs found.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from support.programs_checks import WIDTHS, check_model, compiling, density_of, slope

HEAD = """
data size: int = 3
dim K = size
data groups { id: key, z: real }
data rows { g: groups, x: real, dose: real, n: int, b: bool }
data steps { g: groups, t: int, x: real } by g order t
a ~ Flat()
b ~ Flat()
v[K] ~ Flat()
w[groups] ~ Flat()
"""
RNG = np.random.default_rng(5)
LABELS = np.array([f"g{k}" for k in range(9)])
G, X, Z = RNG.integers(0, 8, 21), RNG.normal(size=21), RNG.normal(size=9)
DOSE, N, B = RNG.integers(0, 3, 21) * 0.7, RNG.integers(0, 5, 21), RNG.random(21) < 0.5
STEP_G, STEP_T, STEP_X = RNG.integers(0, 3, 11), RNG.permutation(11), RNG.normal(size=11)
DATA = {
    "groups": {"id": LABELS, "z": Z},
    "rows": {"g": LABELS[G], "x": X, "dose": DOSE, "n": N, "b": B},
    "steps": {"g": LABELS[STEP_G], "t": STEP_T, "x": STEP_X},
}
normal = stats.norm.logpdf


def by_groups(p):
    total = 0
    for g in range(3):
        level = p.w[g]
        for x in STEP_X[g == STEP_G][np.argsort(STEP_T[g == STEP_G])]:
            total, level = total + level * x, np.tanh(p.a * level + x)
    return total


def forward_algorithm(p):
    move, belief = np.log(softmax(np.outer(p.v, [1, 2, 3]), axis=1)), p.v
    for x in X[1:]:
        belief = logsumexp(belief[:, None] + move, axis=0) + normal(x, p.a * np.arange(3))
    return logsumexp(belief)


def matrices(p):
    m = np.outer(p.v, np.sin(p.v)) + 2 * np.eye(3)
    s = m @ m.T
    return np.linalg.slogdet(m)[1] + p.v @ np.linalg.solve(m, p.v) + np.linalg.cholesky(s)[2, 1]


def hill(p):
    effect = (DOSE / np.exp(p.a)) ** expit(p.b)
    return np.sum(X * effect / (1 + effect))


CASES = {
    "regression": (
        "for r in rows { r.x ~ Normal(w[r.g] + a * r.g.z, exp(b)) }",
        lambda p: normal(X, p.w[G] + p.a * Z[G], np.exp(p.b)).sum(),
    ),
    "counts": (
        "for r in rows { r.n ~ Poisson(exp(a * r.x)); r.b ~ Bernoulli(sigmoid(w[r.g])) }",
        lambda p: np.sum(
            stats.poisson.logpmf(N, np.exp(p.a * X)) + stats.bernoulli.logpmf(B, expit(p.w[G]))
        ),
    ),
    "join": (
        "for g in groups { factor sin(w[g] * sum(a + r.x for r in rows where r.g == g and r.b)) }",
        lambda p: np.sin(p.w * np.bincount(G, (p.a + X) * B, 9)).sum(),
    ),
    "reductions": (
        "factor max(w) * min(v) + logsumexp(w * a) + sd(w) * mean(v) + dot(cumsum(v), softmax(v))",
        lambda p: (
            p.w.max() * p.v.min()
            + logsumexp(p.w * p.a)
            + p.w.std(ddof=1) * p.v.mean()
            + p.v.cumsum() @ softmax(p.v)
        ),
    ),
    "product with zeros": (
        "for g in groups { factor prod(r.dose * a + r.b * b for r in rows where r.g == g) }",
        lambda p: sum(np.prod((DOSE * p.a + B * p.b)[g == G]) for g in range(9)),
    ),
    "untaken NaN": (
        "for r in rows { factor if r.x > a { log(r.x - a) } else { sqrt(a - r.x) * b } }",
        lambda p: np.where(p.a < X, np.log(X - p.a), np.sqrt(p.a - X) * p.b).sum(),
    ),
    "integers": (
        "for r in rows { factor v[(r.n - 7) % 3] * ((r.n - 2) // 3) + a * floor(r.x) + b * -2^2 }",
        lambda p: np.sum(p.v[(N - 7) % 3] * ((N - 2) // 3) + p.a * np.floor(X) - 4 * p.b),
    ),
    "recurrence by groups": (
        """for s in steps {
          let level[s] = if first(s) { w[s.g] } else { tanh(a * level[prev(s)] + prev(s).x) }
          factor level[s] * s.x
        }""",
        by_groups,
    ),
    "vector state": (
        """let move = [softmax([v[i] * (j + 1) for j in K]) for i in K]
        for r in rows {
          let belief[r] = if first(r) { v } else {
            [logsumexp(belief[prev(r)][i] + log(move[i, j]) for i in K) +
              logpdf(Normal(a * j, 1), r.x) for j in K]
          }
        }
        factor logsumexp(belief[len(rows) - 1])""",
        forward_algorithm,
    ),
    "matrices": (
        """let m = [[v[i] * sin(v[j]) for j in K] for i in K] + 2 * identity(K)
        factor logdet(m) + dot(v, solve(m, v)) + cholesky(m @ transpose(m))[2, 1]""",
        matrices,
    ),
    "a matrix for each group": (
        "for r in rows { factor logpdf(MvNormal(v, exp(w[r.g]) * identity(K)), fill(r.x, K)) }",
        lambda p: normal(X[:, None], p.v, np.exp(p.w[G, None] / 2)).sum(),
    ),
    "a mixture for each group": (
        "for r in rows { r.x ~ Mixture(exp(sin(v * w[r.g])), [Normal(w[r.g] + k, 2) for k in K]) }",
        lambda p: logsumexp(
            normal(X[:, None], p.w[G, None] + np.arange(3), 2),
            b=softmax(np.sin(p.v * p.w[G, None]), axis=1),
            axis=1,
        ).sum(),
    ),
    "a root at a dose of zero": (
        "for r in rows { factor r.x * sqrt(r.dose * exp(a)) }",
        lambda p: np.sum(X * np.sqrt(DOSE * np.exp(p.a))),
    ),
    "distances, with the diagonal": (
        "factor sum(sum(exp(-sqrt((w[g] - w[h])^2)) for g in groups) for h in groups)",
        lambda p: np.exp(-np.abs(p.w[:, None] - p.w)).sum(),
    ),
    "a power at a dose of zero": (
        "for r in rows { let e = (r.dose / exp(a))^sigmoid(b); factor r.x * e / (1 + e) }",
        hill,
    ),
    "a log at a dose of zero": (
        "for r in rows { factor r.x * sigmoid(sigmoid(b) * (log(r.dose) - a)) }",
        hill,
    ),
    "a log of a ratio at a dose of zero": (
        "for r in rows { factor r.x * sigmoid(log(r.dose / exp(a)) / (1 + exp(-b))) }",
        hill,
    ),
    "one less a power of zero": (
        "for r in rows { factor log(1 - abs(r.dose / 2)^exp(a)) }",
        lambda p: np.log(1 - (DOSE / 2) ** np.exp(p.a)).sum(),
    ),
    "the largest of computed values": (
        """for r in rows {
          let score = [a * r.x + w[g] * b + exp(w[g] * r.x) for g in groups]
          factor w[argmax(score)] + max(score)
          factor sum(w[g] for g in groups where score[g] == min(score))
        }""",
        lambda p: sum(
            p.w[s.argmax()] + s.max() + p.w[s.argmin()]
            for s in (p.a * x + p.w * p.b + np.exp(p.w * x) for x in X)
        ),
    ),
    "a product with an unused row of NaN": (
        "factor ([sqrt(i - 0.5) * v for i in K] @ [a * v for i in K])[2, 1]",
        lambda p: np.sqrt(1.5) * p.v.sum() * p.a * p.v[1],
    ),
    "an array under an unknown condition": (
        """fn cube(x) { let s[0] = x; for t in 1..3 { let s[t] = s[t - 1] * x }; return s[2] }
        factor if abs(a) > 0.01 { cube(a) } else { 0 }""",
        lambda p: p.a**3,
    ),
    "a small inner sum of logs": (
        "factor log(sum(softplus(a - 50 + r.x) for r in rows))",
        lambda p: logsumexp(p.a - 50 + X),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    text, formula = CASES[name]

    def truth(x):
        return formula(SimpleNamespace(a=x[0], b=x[1], v=x[2:5], w=x[5:]))

    for lanes in (1, 8):
        with compiling(lanes):
            kernel = density_of(HEAD + text, DATA).kernel
            x = np.random.default_rng(lanes).normal(0, 0.7, kernel.input_size)
            value, gradient = kernel.run(x)
            assert value == pytest.approx(truth(x), rel=1e-12)
            expected = [slope(truth, x, direction, 2e-5) for direction in np.eye(len(x))]
        assert gradient == pytest.approx(expected, rel=1e-7, abs=1e-7)


# Each must be the same model with and without recentring.
HIERARCHIES = {
    "filtered": "for r in rows where r.b { e ~ Normal(a, exp(b)); factor e * r.x }",
    "a filter that comes to nothing": """for g in groups { let half[g] = 0.5 }
      for r in rows where half[r.g] > 0 { e ~ Normal(a, 2); factor e }""",
    "effects beside an intercept": """m ~ Normal(0, 2)
      u[groups] ~ Normal(0, exp(b))
      y[K] ~ Normal(0, exp(a))
      for r in rows { r.x ~ Normal(m + u[r.g] + y[r.n % 3], 1) }""",
    "small shapes": "p ~ Beta(0.2, 2)\ny[K] ~ Gamma(0.2, 1)\nfactor sin(p * sum(y))",
    "ragged": "for g in groups { for r in rows where r.g == g { e ~ Normal(w[g], 2); factor e } }",
    "a vector for each group": "for g in groups { y[g] ~ MvNormal(v, exp(w[g]) * identity(K)) }",
    "a deviation that both branches have": """for r in rows {
      let wide = Mixture([1, 2], [Normal(a, 1 + k) for k in 0..2])
      y[r] ~ if r.b { Normal(a, exp(b)) } else { wide }
    }""",
    "a negative divisor": """
      dist Mirrored(m: real, s: real) on real { fn logpdf(x) { return -((x - m) / s)^2 } }
      y ~ Mirrored(a, -exp(b))""",
    "a scale that only some rows use": """
      dist Tilted(m: real, s: real) on real {
        fn logpdf(x) { return -x^2 - (if s > 0 { ((x - m) / s)^2 } else { 0 }) }
      }
      for r in rows { y[r] ~ Tilted(a + log(r.dose), r.dose * exp(b)) }""",
    "argmax": "for k in K { y[k] ~ Cauchy(a, 0.8) }\nfactor y[argmax(y)]",
}


@pytest.mark.parametrize(
    "law",
    [
        *(f"{name}(a, exp(b))" for name in ("Normal", "Cauchy", "Laplace", "Logistic", "Gumbel")),
        *("LogNormal(a, exp(b))", "StudentT(3, a, exp(b))", "StudentT(exp(a), 0, exp(b))"),
        *("HalfNormal(exp(b))", "HalfCauchy(exp(b))", "MvNormal(v, exp(b) * identity(K))"),
        "if a > 0 { Normal(a, exp(b)) } else { Normal(0, 1) }",
    ],
)
def test_a_location_and_a_scale_are_found(law):
    assert density_of(f"{HEAD}y ~ {law}", DATA, recentring=True).tunable


@pytest.mark.parametrize("name", HIERARCHIES)
def test_recentring(name):
    for seed, lanes in enumerate(WIDTHS[::3]):
        check_model(HEAD + HIERARCHIES[name], DATA, seed, lanes)
