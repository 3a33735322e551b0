"""Each rewrite for speed fires, and leaves the density and its gradient as NumPy has them."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from support.models import assert_density, half_normal, normal

import ppl
from ppl.transform import pipeline

FORWARD = "a discrete chain, summed out by the forward algorithm"


@pytest.fixture
def fired(monkeypatch):
    """The names of the passes that changed a log density."""
    names, run = set(), pipeline._run

    def watched(program, passes):
        is_density = any(name == "differentiate" for name, _ in passes)
        for name, step in passes:
            before, program = program, run(program, [(name, step)])
            if is_density and program != before:
                names.add(name)
        return program

    monkeypatch.setattr(pipeline, "_run", watched)
    return names


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def with_gaps(values, gaps):
    return [None if gap else value for value, gap in zip(values.tolist(), gaps, strict=True)]


# Alike rows, and sums by key


CROSSED = """
dim A = 5
dim B = 3
data rows { a: A, b: B, x: real, hit: bool, keep: bool }
u[A] ~ Normal(0, 1)
v[B] ~ Normal(0, 1)
w ~ Normal(0, 1)
for r in rows where r.keep { r.hit ~ Bernoulli(sigmoid(u[r.a] + v[r.b] + w * r.x)) }
"""


def crossed(rng, count, x, kept=0.8, empty=0.1):
    """The last value of A has no rows."""
    a, b = rng.integers(4, size=count), rng.integers(3, size=count)
    hit, keep, gaps = rng.random((3, count)) < [[0.4], [kept], [empty]]

    def truth(p):
        score = p[a] + p[5 + b] + p[8] * x
        return normal(p) + special.log_expit(np.where(hit, score, -score))[keep & ~gaps].sum()

    return {"a": a, "b": b, "x": x, "hit": with_gaps(hit, gaps), "keep": keep}, truth


@pytest.mark.parametrize("count", [0, 1, 63, 700])
def test_merged_rows_with_a_filter_and_empty_cells(fired, rng, count):
    data, truth = crossed(rng, count, rng.choice([-1.5, -0.0, 0.0, 2.0], count))
    assert_density(CROSSED, data, 9, truth)
    assert ("compress" in fired) == (count == 700)


def test_rows_that_differ_share_a_table(fired, rng):
    data, truth = crossed(rng, 700, rng.normal(size=700), kept=1, empty=0)
    assert_density(CROSSED.replace(" where r.keep", ""), data, 9, truth)
    assert "compress" in fired


def test_a_costly_term_is_merged_though_its_rows_differ(fired, rng):
    source = """
    data rows { x: real, n: int }
    a ~ Normal(0, 1)
    spread ~ Normal(0, 1)
    for r in rows where r.x > -1 { r.n ~ NegativeBinomial(exp(a * r.x), exp(spread)) }
    """
    x, n = rng.normal(size=700), rng.poisson(3, 700)

    def truth(point):
        mean, phi = np.exp(point[0] * x), np.exp(point[1])
        return normal(point) + stats.nbinom.logpmf(n, phi, phi / (phi + mean))[x > -1].sum()

    assert_density(source, {"x": x, "n": n}, 2, truth)
    assert "compress" in fired


def test_a_quotient_of_whole_unknowns_is_exact_at_a_multiple():
    source = """
    data rows { width: real }
    k ~ DiscreteUniform(47, 49)
    a ~ Normal(0, 1)
    for r in rows { factor a * floor((k + 1.0) / 49.0 * r.width) }
    """
    value, _ = ppl.compile(source).bind({"width": [1.0]}).log_density_gradient([0.5])
    assert value == pytest.approx(normal(0.5) + np.log(np.exp([0, 0.5, 0.5]).mean()))


def test_a_table_whose_skipped_rows_are_not_numbers(fired, rng):
    source = """
    dim A = 2
    dim B = 200
    data rows { a: A, b: B, x: real, n: int }
    u[A] ~ Normal(0, 1)
    v[B] ~ Normal(0, 1)
    w ~ HalfNormal(1)
    for r in rows where not is_missing(r.x) and r.x > 0 {
      r.n ~ Poisson(exp(u[r.a] + sqrt(w * r.x) + v[r.b]))
    }
    """
    a, b, n = rng.integers(2, size=4000), rng.integers(200, size=4000), rng.poisson(2, 4000)
    x = rng.choice([np.nan, -1, 0, 0.5, 2], 4000)
    bound = ppl.compile(source).bind({"a": a, "b": b, "n": n, "x": with_gaps(x, np.isnan(x))})
    p, (a, b, n, x) = rng.normal(size=203), (column[x > 0] for column in (a, b, n, x))
    root = np.sqrt(np.exp(p[-1]) * x)
    rate = np.exp(p[a] + root + p[2 + b])
    value, gradient = bound.log_density_gradient(p)
    truth = normal(p[:-1]) + half_normal(p[-1]) + stats.poisson.logpmf(n, rate).sum()
    assert value == pytest.approx(truth, rel=1e-12)
    slopes = np.bincount([*a, *(2 + b)], np.tile(n - rate, 2), 202) - p[:-1]
    np.testing.assert_allclose(gradient, [*slopes, (n - rate) @ root / 2 + 1 - np.exp(2 * p[-1])])
    assert "compress" in fired


def test_merged_rows_far_in_the_tails(fired, rng):
    data, truth = crossed(rng, 700, rng.choice([0.0, 1.0], 700))
    bound = ppl.compile(CROSSED).bind(data)
    for x in 900 * rng.normal(size=(4, 9)):
        value, gradient = bound.log_density_gradient(x)
        assert value == pytest.approx(truth(x), rel=1e-12)
        slopes = [(truth(x + step) - truth(x - step)) / 2e-3 for step in 1e-3 * np.eye(9)]
        np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-4)
    assert "compress" in fired


def test_merged_rows_beside_a_vast_score(fired):
    source = """
    data rows { x: real, hit: bool }
    a ~ Normal(0, 1)
    for r in rows { r.hit ~ Bernoulli(sigmoid(a * r.x)) }
    """
    data = {"x": [1e17, -1e17, -1.0, -1.0] * 50, "hit": [True, False, False, True] * 50}
    value, (slope,) = ppl.compile(source).bind(data).log_density_gradient([1.3])
    assert value == pytest.approx(normal(1.3) + 50 * special.log_expit([1.3, -1.3]).sum())
    assert slope == pytest.approx(-1.3 + 50 * (1 - 2 * special.expit(1.3)))
    assert "compress" in fired


def test_merged_counts_keep_their_own_exposures_and_weights(fired, rng):
    source = """
    dim G = 4
    data rows { g: G, n: int, time: real, weight: real }
    a[G] ~ Normal(0, 1)
    for r in rows {
      if r.time > 0 { factor r.weight * logpdf(Poisson(r.time * exp(a[r.g])), r.n) }
    }
    """
    g, n, weight = rng.integers(4, size=300), rng.poisson(2, 300), rng.normal(size=300)
    time = rng.choice([-1.0, 0.0, 0.5, 2.0], 300)

    def truth(a):
        return normal(a) + (weight * stats.poisson.logpmf(n, time * np.exp(a[g])))[time > 0].sum()

    assert_density(source, {"g": g, "n": n, "time": time, "weight": weight}, 4, truth)
    assert "compress" in fired


@pytest.mark.parametrize("is_sorted", [False, True])
def test_sums_by_key_for_groups_of_every_size(fired, rng, is_sorted):
    source = """
    dim G = 27
    dim H = 2
    data rows { g: G, h: H, y: real, keep: bool }
    a[G] ~ Normal(0, 1)
    b[H, G] ~ Normal(0, 1)
    for r in rows {
      r.y ~ StudentT(4, a[r.g], 1)
      if r.keep { factor -(b[r.h, r.g] * r.y - a[r.g])^2 }
    }
    """
    g = np.repeat(np.arange(26), np.arange(26))
    g = g if is_sorted else rng.permutation(g)
    h, y, keep = rng.integers(2, size=g.size), rng.normal(size=g.size), rng.random(g.size) < 0.7

    def truth(x):
        misses = x[27:].reshape(2, 27)[h, g] * y - x[g]
        return normal(x) + stats.t.logpdf(y - x[g], 4).sum() - (misses[keep] ** 2).sum()

    assert_density(source, {"g": g, "h": h, "y": y, "keep": keep}, 81, truth)
    assert "gather scatters" in fired


# Recurrences

# The first value, a step in the language, and the same step in Python.
STEPS = {
    "garch": (
        "0.5",
        "sqrt(a + 0.2 * days[t - 1].y^2 + b * h[t - 1]^2)",
        lambda a, b, h, y: np.sqrt(a + 0.2 * y**2 + b * h[-1] ** 2),
    ),
    "negative start": (
        "-a",
        "sqrt(a + b * h[t - 1]^2)",
        lambda a, b, h, y: np.sqrt(a + b * h[-1] ** 2),
    ),
    "two lags": (
        "a",
        "if t < 2 { b } else { sqrt(a + b * h[t - 1]^2 + 0.1 * h[t - 2]^2) }",
        lambda a, b, h, y: b if len(h) < 2 else np.sqrt(a + b * h[-1] ** 2 + 0.1 * h[-2] ** 2),
    ),
    "egarch": (
        "a",
        "exp(0.1 * days[t - 1].y + b * log(h[t - 1]))",
        lambda a, b, h, y: np.exp(0.1 * y) * h[-1] ** b,
    ),
    "square of a square": (
        "0.5",
        "sqrt(a + b / (1 + (h[t - 1]^2)^2))",
        lambda a, b, h, y: np.sqrt(a + b / (1 + h[-1] ** 4)),
    ),
    "log of a log": (
        "3",
        "exp(1 + a + b * log(log(h[t - 1])))",
        lambda a, b, h, y: np.exp(1 + a) * np.log(h[-1]) ** b,
    ),
    "log of a zero start": (
        "0",
        "exp(a + b * max(log(h[t - 1]), -2))",
        lambda a, b, h, y: np.exp(a + b * np.log(max(h[-1], np.exp(-2)))),
    ),
}
LAYOUTS = {
    "apart": "let h[0] = START\nfor t in 1..len(days) { let h[t] = STEP }",
    "one value": "for t in days { let h[t] = if t == 0 { START } else { STEP } }",
    "guarded": "let h[0] = START\nfor t in days { if t == 0 { } else { let h[t] = STEP } }",
    "branches": "for t in days { if t == 0 { let h[t] = START } else { let h[t] = STEP } }",
}


def assert_recurrence(rng, name, layout, count):
    start, text, step = STEPS[name]
    source = f"""
    data days {{ y: real }}
    a ~ HalfNormal(1)
    b ~ Uniform(0, 1)
    {LAYOUTS[layout].replace("START", start).replace("STEP", text)}
    for d in days {{ d.y ~ Normal(h[d], 2) }}
    """
    y = rng.normal(size=count)

    def truth(x):
        a, b = np.exp(x[0]), special.expit(x[1])
        h = [{"a": a, "-a": -a}.get(start) or float(start)]
        for before in y[:-1]:
            h.append(step(a, b, h, before))
        return half_normal(x[0]) + np.log(b * (1 - b)) + normal(y, h, 2)

    assert_density(source, {"y": y}, 2, truth)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", STEPS)
def test_a_recurrence_that_carries_squares_or_logs(fired, rng, name, layout):
    assert_recurrence(rng, name, layout, 21)
    if layout == "apart" or (layout == "one value" and name != "log of a zero start"):
        assert "carry cheaper values" in fired


@pytest.mark.parametrize("count", [1, 2])
def test_a_recurrence_shorter_than_its_lags(rng, count):
    assert_recurrence(rng, "two lags", "apart", count)


@pytest.mark.parametrize("count", [1, 3, 37])
def test_errors_that_feed_back_with_several_lags(rng, count):
    source = """
    data days { y: real }
    dim Lag = 3
    c[Lag] ~ Normal(0, 1)
    for t in days {
      let e[t] = t.y - sum(if t > k { 0.2 * c[k] * e[t - 1 - k] } else { 0 } for k in Lag)
      factor -abs(e[t])^2
    }
    """
    y = rng.normal(size=count)

    def truth(c):
        e = []
        for value in y:
            e.append(value - 0.2 * sum(w * past for w, past in zip(c, e[::-1], strict=False)))
        return normal(c) - np.sum(np.square(e))

    assert_density(source, {"y": y}, 3, truth)


# Hidden chains


def paths(size, count):
    return np.array(list(itertools.product(range(size), repeat=count)))


def forward(starts, log_moves, log_evidence):
    """`log_moves` is one matrix, or one for each step."""
    moves = np.broadcast_to(log_moves, (len(starts), *np.shape(log_moves)[-2:]))
    known = np.zeros(1)
    for is_start, move, evidence in zip(starts, moves, log_evidence, strict=True):
        step = np.full((1, len(move)), -np.log(len(move))) if is_start else move
        known = special.logsumexp(known[:, None] + step, axis=0) + evidence
    return special.logsumexp(known)


def takes_the_forward_algorithm(bound):
    return any(step.why == FORWARD for step in bound.plan())


@pytest.mark.parametrize(
    ("size", "lengths"), [(2, [1]), (2, [9, 1, 1, 14]), (3, [30]), (7, [1, 12, 5])]
)
def test_the_forward_algorithm_over_several_sequences(rng, size, lengths):
    source = f"""
    dim Unit
    dim S = {size}
    data rows {{ unit: Unit, time: int, y: real }} by unit order time
    weight[S, S] ~ HalfNormal(1)
    mean[S] ~ Normal(0, 1)
    for r in rows {{
      z[r] ~ Categorical(if first(r) {{ fill(1, S) }} else {{ weight[z[prev(r)]] }})
      r.y ~ Normal(mean[z[r]], 0.05)
    }}
    """
    unit, time = np.repeat(range(len(lengths)), lengths), np.concatenate([*map(np.arange, lengths)])
    y, gaps, order = rng.normal(size=unit.size), time % 4 == 3, rng.permutation(unit.size)
    data = {"unit": unit[order], "time": time[order], "y": with_gaps(y[order], gaps[order])}

    def truth(x):
        logs, mean = x[:-size].reshape(size, size), x[-size:]
        evidence = np.where(gaps[:, None], 0, stats.norm.logpdf(y[:, None], mean, 0.05))
        likelihood = forward(time == 0, special.log_softmax(logs, axis=1), evidence)
        return half_normal(logs) + normal(mean) + likelihood

    assert takes_the_forward_algorithm(ppl.compile(source).bind(data))
    assert_density(source, data, size * size + size, truth)


@pytest.mark.parametrize("last_row", [[0.3, 0.1, 0.6], [0.0, 0.0, 1.0]])
def test_the_states_of_a_chain_against_every_path(last_row):
    moves = np.array([[0.7, 0.2, 0.1], [0.1, 0.5, 0.4], last_row])
    source = f"""
    dim S = 3
    data rows {{ y: real }}
    let move = {moves.tolist()}
    spread ~ LogNormal(0, 1e-4)
    for r in rows {{
      z[r] ~ Categorical(if first(r) {{ fill(1, S) }} else {{ [move[z[prev(r)], k] for k in S] }})
      r.y ~ Normal(z[r], spread)
    }}
    """
    y, every = np.array([0.2, 2.5, 1.0, -0.5, 1.7]), paths(3, 5)
    chances = moves[every[:, :-1], every[:, 1:]].prod(1) * stats.norm.pdf(y, every).prod(1)
    bound = ppl.compile(source).bind({"y": y})
    assert takes_the_forward_algorithm(bound) == (min(last_row) > 0)
    z = bound.fit(seed=1, draws=2500, threads=1)["z"].reshape(-1, 5).astype(int)
    seen = np.bincount(z @ 3 ** np.arange(4, -1, -1), minlength=3**5) / len(z)
    chances /= chances.sum()
    assert not seen[chances == 0].any()
    assert (np.abs(seen - chances) < 4 * np.sqrt(chances / len(z)) + 2 / len(z)).all()


def test_a_chain_whose_evidence_rules_states_out():
    source = """
    data rows { alarm: bool }
    stay ~ Uniform(0, 1)
    rate ~ Uniform(0, 1)
    for r in rows {
      on[r] ~ Bernoulli(if first(r) { 0.5 } else if on[prev(r)] { stay } else { 1 - stay })
      r.alarm ~ Bernoulli(if on[r] { rate } else { 0 })
    }
    """
    alarm, every = np.array([0, 1, 0, 0, 1, 1], bool), paths(2, 6)

    def truth(x):
        stay, rate = p = special.expit(x)
        moves = np.where(every[:, 1:] == every[:, :-1], stay, 1 - stay).prod(1)
        evidence = stats.bernoulli.pmf(alarm, rate * every).prod(1)
        return np.log(p * (1 - p)).sum() + np.log(0.5 * moves @ evidence)

    assert takes_the_forward_algorithm(ppl.compile(source).bind({"alarm": alarm}))
    assert_density(source, {"alarm": alarm}, 2, truth)


UNLIKELY_MOVES = {
    "a penalty": "z[r] ~ Categorical(fill(1, S))\nif not first(r) { factor -900 * (z[r] - Z)^2 }",
    "a softmax": """z[r] ~ Categorical(
        if first(r) { fill(1, S) } else { softmax([-900.0 * (k - Z)^2 for k in S]) })""",
    "an observation": """z[r] ~ Categorical(fill(1, S))
        if not first(r) { observe 0 ~ Normal(z[r] - Z, sqrt(1 / 1800)) }""",
}


@pytest.mark.parametrize("name", UNLIKELY_MOVES)
def test_a_chain_that_must_make_a_move_too_unlikely_for_a_double(name):
    source = f"""
    dim S = 2
    data rows {{ y: real }}
    shift ~ Normal(0, 1)
    for r in rows {{
      {UNLIKELY_MOVES[name].replace("Z", "z[prev(r)]")}
      r.y ~ Normal(z[r] + 0.01 * shift, 0.05)
    }}
    """
    y = np.repeat([0.0, 1.0], [6, 9])
    offset = {"a penalty": 0.5, "a softmax": 1, "an observation": 0.5 * np.sqrt(900 / np.pi)}[name]

    def truth(x):
        evidence = stats.norm.logpdf(y[:, None], np.arange(2) + 0.01 * x, 0.05)
        moves = np.log(offset) - 900 * (1 - np.eye(2))
        return normal(x) + forward(np.arange(15) == 0, moves, evidence)

    assert_density(source, {"y": y}, 1, truth)


# Small matrices


@pytest.mark.parametrize(("size", "count"), [(2, 0), (2, 1), (2, 19), (3, 19), (4, 19), (5, 3)])
def test_a_multivariate_normal_with_an_unknown_correlation(fired, rng, size, count):
    source = f"""
    dim K = {size}
    data rows {{ y: real[K] from "y*" }}
    mean[K] ~ Normal(0, 1)
    spread[K] ~ HalfNormal(1)
    corr ~ LKJ(1, K)
    for r in rows {{ r.y ~ MvNormal(mean, sd = spread, corr = corr) }}
    """
    y, below = rng.normal(size=(count, size)), np.tril_indices(size, -1)
    # The volume of the correlation matrices, on which LKJ(1) is uniform.
    volume = {2: 2, 3: np.pi**2 / 2, 4: 32 * np.pi**2 / 27, 5: 3 * np.pi**6 / 128}[size]

    def truth(x):
        partial, sd = np.zeros((size, size)), np.exp(x[size : 2 * size])
        partial[below] = np.tanh(x[2 * size :])
        rest = 1 - partial**2
        root = (partial + np.eye(size)) * np.sqrt(np.cumprod(rest, axis=1) / rest)
        jacobian = ((size - below[1]) / 2 * np.log(rest[below])).sum()
        root *= sd[:, None]
        whitened = np.linalg.solve(root, (y - x[:size]).T)
        likelihood = normal(whitened) - count * np.log(np.diag(root)).sum()
        priors = normal(x[:size]) + half_normal(np.log(sd)) - np.log(volume)
        return priors + jacobian + likelihood

    data = {f"y{k}": y[:, k] for k in range(size)}
    assert_density(source, data, size * (size + 3) // 2, truth)
    assert size > 4 or "write out small matrices" in fired


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_small_matrices_that_differ_by_row(fired, rng, size):
    source = f"""
    dim K = {size}
    data rows {{ x: real, k: K }}
    m[K, K] ~ Normal(0, 1)
    for r in rows {{
      let square = m @ transpose(m) + exp(r.x) * identity(K)
      let root = cholesky(square)
      factor (root @ m)[r.k, 0] + root[0, r.k] - logdet(square)
    }}
    """
    x, k = rng.normal(size=9), rng.integers(size, size=9)

    def truth(p):
        m = p.reshape(size, size)
        squares = m @ m.T + np.exp(x)[:, None, None] * np.eye(size)
        roots, rows = np.linalg.cholesky(squares), np.arange(9)
        terms = (roots @ m)[rows, k, 0] + roots[rows, 0, k] - np.linalg.slogdet(squares)[1]
        return normal(p) + terms.sum()

    assert_density(source, {"x": x, "k": k}, size * size, truth)
    assert "write out small matrices" in fired


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_small_determinant_beyond_the_range_of_a_double(unit):
    source = f"a ~ Normal(0, 1)\nfactor logdet([[{unit} * exp(a), 0], [{unit}, {unit}]])"
    assert_density(source, None, 1, lambda x: normal(x) + x[0] + 2 * np.log(unit))


# Powers


def test_powers_by_logs_with_a_dose_of_zero(fired):
    source = """
    data rows { dose: real, y: real }
    half ~ HalfNormal(1)
    hill ~ HalfNormal(1)
    for r in rows {
      r.y ~ Normal(1 / (1 + (r.dose / half)^hill) + (half * r.dose)^1.5 + (r.y - half)^3, 1)
    }
    """
    dose, y = np.array([0, 1e-200, 0.3, 1, 4]), np.array([1, 0.9, -0.4, 0.5, 2])

    def truth(x):
        half, hill = np.exp(x)
        mean = 1 / (1 + (dose / half) ** hill) + (half * dose) ** 1.5 + (y - half) ** 3
        return half_normal(x) + normal(y, mean)

    assert_density(source, {"dose": dose, "y": y}, 2, truth)
    assert "powers by logs" in fired


@pytest.mark.parametrize("power", ["2 + b * r.d", "max(2, b - 9) + b * r.d"])
def test_a_negative_base_keeps_a_power_that_is_whole_in_its_row(power):
    source = f"""
    data rows {{ x: real, d: real }}
    b ~ Normal(0, 1)
    for r in rows {{ factor -(r.x^({power})) }}
    """
    data = {"x": np.array([-2, 1.5]), "d": np.array([0.0, 1.0])}
    bound = ppl.compile(source).bind(data)
    assert bound.log_density_gradient([0.3])[0] == pytest.approx(normal(0.3) - 4 - 1.5**2.3)


@pytest.mark.parametrize("lowest", [-1.0, 0.0, 0.5])
@pytest.mark.parametrize("test", ["r.x < 0", "r.x <= 0", "0 < r.x", "0 <= r.x", "r.x == 0"])
def test_a_comparison_is_dropped_only_where_the_whole_column_agrees(fired, test, lowest):
    source = f"""
    data rows {{ x: real }}
    a ~ Normal(0, 1)
    for r in rows {{ factor if {test} {{ -exp(a * r.x + a) }} else {{ a * r.x }} }}
    """
    x = np.array([2.0, lowest, 1.0])
    holds = {"r.x < 0": x < 0, "r.x <= 0": x <= 0, "0 < r.x": x > 0, "0 <= r.x": x >= 0}
    holds = holds.get(test, x == 0)

    def truth(a):
        return normal(a) + np.where(holds, -np.exp(a * x + a), a * x).sum()

    assert_density(source, {"x": x}, 1, truth)
    assert lowest <= 0 or "decide by data" in fired
