"""Expressions on fixed data, against NumPy."""

import numpy as np
import pytest
from scipy import special, stats
from support.models import assert_values

TABLE = "dim G\ndata rows { g: G, x: real, n: int, b: bool }\n"
X, N = np.array([0.5, -1.5, 2.0, 4.0, 3.0]), np.array([3, 0, 2, 3, 1])
G, B = np.array([1, 0, 1, 2, 0]), np.array([True, False, True, True, False])
ROWS = {"g": ["a2", "a1", "a2", "a10", "a1"], "x": X, "n": N, "b": B}


def test_operators():
    expected = {
        "-2^2": -4, "2^3^2": 512, "2^-1": 0.5, "7 / 2": 3.5, "-7 // 2": -4, "-7 % 3": 2,
        "7.5 // 2": 3, "-7.5 % 2": 0.5, "true + true": 2, "not 1 > 2 and true": 1,
        "1 + 1..2 + 3": [2, 3, 4], "len(3..1)": 0, "round(2.5)": 2, "1000000^4": 1e24,
        "1000000000000^60 == inf": 1, "rows.n // 2": N // 2, "(-rows.n) % 2": -N % 2,
        "rows.x ^ 2": X**2, "2 ^ rows.n": 2**N, "rows.b and rows.x > 1": B & (X > 1),
        "not rows.b": ~B, "max(rows.x, 1)": np.maximum(X, 1), "floor(rows.x)": np.floor(X),
        "atan2(x = 2, y = rows.x)": np.arctan2(X, 2), 'rows.g == "a2"': G == 1,
    }  # fmt: skip
    assert_values(TABLE, ROWS, expected)


def test_reductions():
    expected = {
        "sum(rows.x)": X.sum(), "prod(rows.x)": X.prod(), "sd(rows.x)": X.std(ddof=1),
        "mean(rows.b)": B.mean(), "min(rows.n)": 0, "max(r.x for r in rows where not r.b)": 3,
        "logsumexp(rows.x)": special.logsumexp(X), "any(r.x > 9 for r in rows)": 0,
        "all(r.x > 0 for r in rows where r.b)": 1, "len(r for r in rows where r.b)": 3,
        "argmax(rows.x)": 3, "cumsum(rows.x)": X.cumsum(), "cumsum([1, 2, 3])": [1, 3, 6],
        "softmax(rows.x)": special.softmax(X), "sum([[1, 2], [3, 4]])": 10,
        "sum(a.x * b.x for a in rows for b in rows where a < b)": np.triu(np.outer(X, X), 1).sum(),
        "sum(r.x * [1, 2] for r in rows)": [X.sum(), 2 * X.sum()],
        "max([r.x, r.n] for r in rows where r.b)": [4, 3], "sum([])": 0,
        "prod(1..31)": special.factorial(30),
        "sum(r.x for r in rows where false)": 0, "rows[argmax(rows.x)].n": 3,
    }  # fmt: skip
    assert_values(TABLE, ROWS, expected)


def test_lists():
    source = TABLE + """
    let xs = [r.x for r in rows where r.b]
    fn total(v) { if len(v) == 0 { return 0 }; return v[0] + total(v[1..len(v)]) }
    fn reverse(v) { if len(v) == 0 { [] } else { concat(reverse(v[1..len(v)]), [v[0]]) } }
    """  # fmt: skip
    expected = {
        "xs": X[B], "xs[1..len(xs)]": X[B][1:], "concat(xs, [7])": [*X[B], 7], "xs[len(xs) - 1]": 4,
        "concat([], xs) == xs": 1, "xs == [0.5, 2]": 0, "xs != [0.5, 2, 4]": 0, "[] == []": 1,
        "total([1, 2, 4])": 7, "reverse([1, 2, 4])": [4, 2, 1], "xs[[2, 0]]": [4, 0.5],
        "[10 * i + j for i in 0..3 for j in 0..i]": [10, 20, 21], "xs * [1, 2, 3]": [0.5, 4, 12],
        "[len(if r.b { [1, 2] } else { [] }) for r in rows]": 2 * B, "cumsum(xs)": X[B].cumsum(),
        "[r.x for r in rows where r.x > 9]": [], "[sum(rows.x[0..r.n]) for r in rows]":
        [X[:n].sum() for n in N], "[sum(v) for v in [[1], [2, 3]]]": [1, 5],
    }  # fmt: skip
    assert_values(source, ROWS, expected)


def test_tuples_and_match():
    source = TABLE + """
    fn both(r) { return (r.x, r.n * 2) }
    fn joined(r) { let (x, n) = both(r); x + n }
    fn kind(r) { if r.x > 1 { "high" } else { "low" } }
    fn early(r) {
      let y = match r.n { 0 => { return -1 }, 1 => 10, _ => { let z = r.x; z * 2 } }
      return y + 1
    }
    """  # fmt: skip
    expected = {
        "[joined(r) for r in rows]": X + 2 * N,
        "[both(r)[1] for r in rows]": 2 * N,
        "[match (r.b, r.n) { (true, 3) => 1, (_, 0) => 2, _ => 3 } for r in rows]": [1, 2, 3, 1, 3],
        '[match r.g { "a1" => 5, _ => r.x } for r in rows]': np.where(G == 0, 5, X),
        '[match kind(r) { "high" => 1, "low" => 0 } for r in rows]': X > 1,
        "[early(r) for r in rows]": [2, -1, 5, 9, 11],
        "[(r.n, r.b) == (3, true) for r in rows]": (N == 3) & B,
    }
    assert_values(source, ROWS, expected)


def test_functions():
    source = TABLE + """
    fn twice(f, x) { f(f(x)) }
    fn shift(x: real, by: real = one()) { x + by }
    fn one() { 1 }
    fn ones(D) { fill(1, D) }
    fn norm(v: real[K]) { sqrt(sum(v[k]^2 for k in K)) }
    fn tail(D, x) { exp(logccdf(D, x)) }
    fn sign(x: real) { if x < 0 { return -1 }; if x < 1 { return 0 }; 1 }
    fn factorial(n) { if n == 0 { 1 } else { n * factorial(n - 1) } }
    fn halvings(x, left) { if left == 0 or x < 1 { 0 } else { 1 + halvings(x / 2, left - 1) } }
    let link = if rows[0].b { sigmoid } else { exp }
    """  # fmt: skip
    expected = {
        "twice(shift, 1)": 3, "twice(exp, 0)": np.e, "shift(by = 2, x = rows.x)": X + 2,
        "ones(G)": [1, 1, 1], "norm(rows.x)": np.linalg.norm(X), "norm([[3, 4], [0, 1]])": [5, 1],
        "tail(Normal(0, 2), rows.x)": stats.norm.sf(X, 0, 2), "sign(rows.x)": [0, -1, 1, 1, 1],
        "factorial(10)": 3628800, "[halvings(r.x, 10) for r in rows]": [0, 0, 2, 3, 2],
        "link(rows.x)": special.expit(X),
    }  # fmt: skip
    assert_values(source, ROWS, expected)


def test_arrays_of_another_length_in_each_call():
    source = TABLE + """
    fn powers(x, n) {
      let p[0] = 1
      for k in 1..n + 1 { let p[k] = p[k - 1] * x }
      return p
    }
    fn guarded(r) {
      if not r.b { return 0 }
      for g in G { let v[g] = r.x }
      return sum(v)
    }
    """  # fmt: skip
    expected = {
        "[len(powers(r.x, r.n)) for r in rows]": N + 1,
        "[mean(powers(r.x, r.n)) for r in rows]": [
            np.mean(x ** np.arange(n + 1)) for x, n in zip(X, N, strict=True)
        ],
        "[mean(cumsum([r.x for r in rows where r.g == g])) for g in G]": [
            X[g == G].cumsum().mean() for g in range(3)
        ],
        "[guarded(r) for r in rows]": 3 * X * B,
    }
    assert_values(source, ROWS, expected)


def test_joins():
    source = """
    dim G
    data shops { id: key, g: G, code: int, size: real }
    data sales { shop: shops, code: int, x: real }
    """
    shops = {"id": ["p", "q", "r"], "g": ["u", "v", "u"], "code": [70, -3, 5], "size": [1, 2, 4]}
    sales = {"shop": ["q", "p", "q", "q"], "code": [5, 5, -3, 9], "x": [1.0, 2.0, 4.0, 8.0]}
    expected = {
        "[sum(s.x for s in sales where s.shop == p) for p in shops]": [2, 13, 0],
        "[sum(s.x for s in sales where s.x > 1 and p.id == s.shop) for p in shops]": [2, 12, 0],
        "[sum(s.x for s in sales where s.shop == p and s.x > p.size) for p in shops]": [2, 12, 0],
        "[sum(s.x for s in sales where s.shop == p or s.x > 4) for p in shops]": [10, 13, 8],
        "[sum(s.x for s in sales where s.shop != p) for p in shops]": [13, 2, 15],
        "[sum(s.x for s in sales where s.code == p.code) for p in shops]": [0, 4, 3],
        "[sum(s.x for s in sales where s.x == p.size) for p in shops]": [1, 2, 4],
        "[sum(s.x for s in sales where s.shop.g == g) for g in G]": [2, 13],
        "[sum(s.x for p in shops where p.g == g for s in sales where s.shop == p) for g in G]":
        [2, 13],
        "[len(t for t in sales where t.shop == s.shop and t < s) for s in sales]": [0, 0, 1, 2],
        "[s.x for p in shops for s in sales where s.shop == p]": [2, 1, 4, 8],
        "sales.shop.size": [2, 1, 2, 2],
        'shops["q"].size + shops.size["r"]': 6,
    }  # fmt: skip
    assert_values(source, {"shops": shops, "sales": sales}, expected)


def test_list_columns_and_groups():
    source = """
    dim Word
    dim F
    data docs { words: list[Word], x: real[F] from "x_*" }
    let weight = [sum(w == v for d in docs for w in d.words) for v in Word]
    """
    docs = {"words": ["b a b", "c", "a a c b"], "x_p": [1, 2, 3], "x_q": [4, 5, 6]}
    expected = {
        "weight": [3, 3, 2],
        "[len(d.words) for d in docs]": [3, 1, 4],
        "[sum(weight[d.words]) for d in docs]": [9, 2, 11],
        '[d.words[0] == "b" for d in docs]': [1, 0, 0],
        "[[len(w for w in d.words where w == v) for v in Word] for d in docs]": [
            [1, 2, 0], [0, 0, 1], [2, 1, 1],
        ],
        'docs.x[docs, "q"]': [4, 5, 6],
        'docs.x @ [if f == "p" { 1 } else { -1 } for f in F]': [-3, -3, -3],
    }  # fmt: skip
    assert_values(source, docs, expected)


def test_matrices():
    source = "dim A = 3\ndim B = m\ndata a: real[A, A]\ndata b: real[A, B]\ndata v: real[A]"
    rng = np.random.default_rng(0)
    root, b, v = rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), rng.normal(size=3)
    a = root @ root.T
    expected = {
        "a @ b": a @ b, "a @ a": a @ a, "v @ b": v @ b, "v @ a @ v": v @ a @ v, "b[1]": b[1],
        "transpose(b) @ v": b.T @ v, "b[A, 1]": b[:, 1], "b[2][0] + b[2, 1]": b[2].sum(),
        "solve(a, v)": np.linalg.solve(a, v), "solve(a, b)": np.linalg.solve(a, b),
        "cholesky(a)": np.linalg.cholesky(a), "logdet(a)": np.linalg.slogdet(a)[1],
        "diag(a)": np.diag(a), "diag(v) + identity(A)": np.diag(v + 1), "dot(v, [1, 2, 3])":
        v @ [1, 2, 3], "[[1, 2], [3, 4]] @ b[0]": np.array([[1, 2], [3, 4]]) @ b[0],
        "a[0..2, 1..3]": a[:2, 1:],
    }  # fmt: skip
    assert_values("data m: int = 2\n" + source, {"a": a, "b": b, "v": v}, expected)


def test_labels_and_defaults():
    source = """
    dim Soil = ["wet", "dry"]
    data cost: real[Soil] = ["dry": 1, "wet": -2.5]
    data soil: Soil = "dry"
    data σ: real = 1 / 4
    data on: bool = true
    let p = ["dry": ["wet": 1, "dry": 2], "wet": ["wet": 3, "dry": 4]]
    """
    expected = {
        "cost": [-2.5, 1], "cost[soil]": 1, "p": [[3, 4], [1, 2]], 'p["dry", "wet"] * σ': 0.5,
        'cost[if on { "wet" } else { soil }]': -2.5, '[cost[s] for s in ["dry", "wet"]]': [1, -2.5],
        'argmax(cost) == "dry"': 1,
    }  # fmt: skip
    assert_values(source, None, expected, set={"σ": 0.5})


def test_sequences():
    source = """
    dim Animal
    data steps { animal: Animal, day: date, x: real } by animal order day
    for s in steps { let total[s] = s.x + if first(s) { 0 } else { total[prev(s)] } }
    """
    days = ["2024-03-05", "2024-03-02", "2024-03-01", "2024-02-28"]
    steps = {"animal": ["b", "a", "b", "a"], "day": days, "x": [1.0, 2.0, 4.0, 8.0]}
    expected = {
        "total": [8, 10, 4, 5],
        "[s.day - prev(s).day for s in steps where not first(s)]": [3, 4],
        '[s.day >= "2024-03-02" for s in steps]': [0, 1, 0, 1],
        "[not first(s) and prev(s).x > 5 for s in steps]": [0, 1, 0, 0],
    }
    assert_values(source, steps, expected)


def test_recurrences():
    source = TABLE + """
    let fib[0] = 0
    let fib[1] = 1
    for k in 2..8 { let fib[k] = fib[k - 1] + fib[k - 2] }
    let v[0] = [1, 0]
    for k in 1..4 { let v[k] = [[1, 0.5], [2, 0]] @ v[k - 1] }
    let back[4] = 1
    for k in 0..4 { let back[3 - k] = 2 * back[4 - k] }
    for i in 0..4 { for j in 0..4 {
      let paths[i, j] = if i == 0 or j == 0 { 1 } else { paths[i - 1, j] + paths[i, j - 1] }
    } }
    for r in rows {
      let place[r] = if first(r) { 0 } else { place[prev(r)] + sd[prev(r)] }
      let sd[r] = r.x - place[r]
    }
    for g in G { let mean[g] = mean(r.x for r in rows where r.g == g) }
    let effect["a1"] = 0
    for g in G where g != "a1" { let effect[g] = 0.5 }
    """  # fmt: skip
    step = np.array([[1, 0.5], [2, 0]])
    expected = {
        "fib": [0, 1, 1, 2, 3, 5, 8, 13],
        "v": [np.linalg.matrix_power(step, k)[:, 0] for k in range(4)],
        "back": [16, 8, 4, 2, 1],
        "paths[3]": [1, 4, 10, 20],
        "place": [0, *X[:-1]],
        "mean": [0.75, 1.25, 4],
        "effect": [0, 0.5, 0.5],
    }
    assert_values(source, ROWS, expected)


@pytest.mark.parametrize("count", [0, 1])
def test_tables_with_few_rows(count):
    source = "data rows { x: real }\nfor t in 1..len(rows) { let d[t - 1] = rows[t].x }"
    expected = {
        "sum(rows.x)": count, "len(1..len(rows))": 0, "d": [], "cumsum(rows.x)": [1] * count,
        "[t for t in 1..len(rows)]": [], "rows.x[1..len(rows)] - rows.x[0..len(rows) - 1]": [],
        "rows.x[1..len(rows)] + d": [],
    }  # fmt: skip
    assert_values(source, {"x": np.ones(count)}, expected)
