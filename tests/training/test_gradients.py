"""Log probabilities against NumPy, and their gradients against finite differences."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import ppl
from ppl.training.examples import examples_of
from ppl.training.objective import OUTSIDE, Objective

CALCULATOR = (Path(__file__).parents[2] / "examples/calculator/calculator.ppl").read_text("utf-8")
SMALL = CALCULATOR.replace("Feature = 16", "Feature = 3").replace("Hidden = 32", "Hidden = 5")
TEXTS = ["what is two plus three", "five", "what is the average of two and five minus one", ""]
ANSWERS = [5.0, 5.0, 3.0, 7.0]
CHAIN = """
dim State = 2
data rows { a: real, b: real, c: real }
param start: simplex(State)
param move: simplex(State)[State]
param level: real[State]
param noise: positive
for r in rows {
  let y = [r.a, r.b, r.c]
  emit(y)
}
fn emit(y) {
  for t in 0..3 {
    z[t] ~ Categorical(if t == 0 { start } else { move[z[t - 1]] })
    observe y[t] ~ Normal(level[z[t]], noise)
  }
}"""
READINGS = {"a": [0.3, -1.0], "b": [1.2, 0.1], "c": [0.9, -0.4]}
MODELS = {
    "an LSTM and a recursive generator": (
        SMALL,
        {"text": TEXTS, "program": ["+ 2 3", "5", "avg 2 - 5 1", "7"], "answer": ANSWERS},
        8,
    ),
    "matrices that fill whole vectors, and several strips of them": (
        SMALL.replace("Feature = 3", "Feature = 104").replace("Hidden = 5", "Hidden = 8"),
        {"text": TEXTS, "program": ["+ 2 3", "5", "avg 2 - 5 1", "7"], "answer": ANSWERS},
        8,
    ),
    "the sum over a beam that drops some": (
        SMALL,
        {"text": TEXTS, "program": [""] * 4, "answer": ANSWERS},
        20,
    ),
    "a matrix that is computed and then multiplied": (
        """dim K = 8
        data rows { x: real }
        param v: real[K]
        for r in rows {
          let m = [[v[j] * v[k] * r.x for k in K] for j in K]
          factor sum(sigmoid([m @ (v * v[j]) for j in K][2]))
          factor sum(sigmoid(cholesky(m * m + identity(K)) @ v))
        }""",
        {"x": [1.5, -2.0]},
        1,
    ),
    "an array of hidden choices": (CHAIN, READINGS, 8),
    "an array that branches fill with parameters": (
        """data rows { y: real }
        param w: real
        param p: unit
        fn path() {
          for t in 0..3 {
            up ~ Bernoulli(p)
            let x[t] = if t == 0 { w } else { x[t - 1] * (w + up) }
          }
          return sum(x)
        }
        for r in rows { r.y ~ Normal(path(), 1) }""",
        {"y": [0.5, 2.0]},
        8,
    ),
    "choices without end, and evidence outside the rows": (
        """data rows { y: real }
        param rate: positive
        param w: interval(0, 2)
        fn power(n) { if n == 0 { 1.0 } else { w * power(n - 1) } }
        factor -w^2
        for r in rows { n ~ Poisson(rate); r.y ~ Normal(power(n) + n, 1) }""",
        {"y": [0.5, 3.0]},
        50,
    ),
    "a product from the left, and a branch that is not a number": (
        """import nn
        dim K = 9
        data rows { x: real }
        param m: real[K, K]
        param v: real[K]
        for r in rows {
          let h = nn.relu((v * r.x) @ m) @ m
          r.x ~ Normal(if r.x > 0 { sqrt(r.x * dot(h, h) + r.x) } else { h[0] }, 1)
        }""",
        {"x": [1.5, -2.0]},
        1,
    ),
}


def objective_at_random(source, data, width):
    problem = ppl.compile(source).bind(data).problem
    objective, random = Objective(problem, examples_of(problem), width), np.random.default_rng(0)
    for value in objective.values:
        value[...] = random.normal(0, 0.5, value.shape)
    return objective, np.array([*range(len(next(iter(data.values())))), OUTSIDE])


@pytest.mark.parametrize("title", MODELS)
def test_finite_differences(title):
    objective, rows = objective_at_random(*MODELS[title])
    random, step = np.random.default_rng(1), 1e-6
    scales = random.uniform(0.5, 1.5, len(rows))
    assert np.isfinite(objective.add_gradient(rows, scales)).all()
    for value, gradient in zip(objective.values, objective.gradients, strict=True):
        direction, start, ends = random.normal(size=value.shape), value.copy(), []
        for sign in (1, -1):
            value[...] = start + sign * step * direction
            ends.append(scales @ objective.log_probabilities(rows))
        value[...] = start
        slope = np.sum(gradient * direction)
        assert abs(slope) > 1e-6
        assert slope == pytest.approx((ends[0] - ends[1]) / (2 * step), rel=1e-5, abs=1e-8)


def test_a_wide_beam_is_the_whole_sum():
    objective, rows = objective_at_random(CHAIN, READINGS, 8)
    start, move, level, noise = objective.values
    start, move = special.softmax(start), special.softmax(move, axis=1)
    truth = [
        sum(
            start[a]
            * move[a, b]
            * move[b, c]
            * stats.norm.pdf(y, level[[a, b, c]], np.exp(noise)).prod()
            for a, b, c in itertools.product(range(2), repeat=3)
        )
        for y in zip(*READINGS.values(), strict=True)
    ]
    assert objective.log_probabilities(rows[:2]) == pytest.approx(np.log(truth))


def test_the_lstm_is_the_textbook_one():
    source = """import nn
    dim Word = ["a", "b"]
    dim In = 104; dim Hidden = 8; dim Gates = 32
    data rows { text: list[Word] }
    param e: real[Word, In]; param w: real[Gates, In]; param u: real[Gates, Hidden]
    param b: real[Gates]
    for r in rows { factor sum(nn.lstm(nn.lstm_start(Hidden), nn.embed(e, r.text), w, u, b)[0]) }"""
    objective, rows = objective_at_random(source, {"text": ["b a b b"]}, 1)
    e, w, u, b = objective.values
    h = c = np.zeros(8)
    for word in (1, 0, 1, 1):
        i, f, g, o = np.split(w @ e[word] + u @ h + b, 4)
        c = special.expit(f) * c + special.expit(i) * np.tanh(g)
        h = special.expit(o) * np.tanh(c)
    assert objective.log_probabilities(rows[:1]) == pytest.approx([h.sum()])


@pytest.mark.parametrize(
    "title", ["an LSTM and a recursive generator", "an array of hidden choices"]
)
def test_parts_and_slices_take_the_textbook_steps_of_adam(title):
    (whole, rows), (divided, _) = (objective_at_random(*MODELS[title]) for _ in range(2))
    divided.divide(rows, 10**6, 3)
    assert len(divided.machines) > len(rows)
    scales, moments = np.linspace(0.5, 1.5, len(rows)), np.zeros((2, whole.size))
    for step in (1, 2, 3):
        found = whole.add_gradient(rows, scales)
        assert divided.add_gradient(rows, scales) == pytest.approx(found)
        slope = np.concatenate([gradient.ravel() for gradient in whole.gradients])
        moments = [[0.9], [0.999]] * moments + [0.1 * slope, 0.001 * slope**2]
        mean, square = moments / [[1 - 0.9**step], [1 - 0.999**step]]
        truth = np.concatenate([value.ravel() for value in whole.values])
        truth += 0.01 * mean / (np.sqrt(square) + 1e-8)
        for objective in (whole, divided):
            objective.ascend(0.01)
            values = np.concatenate([value.ravel() for value in objective.values])
            assert values == pytest.approx(truth, abs=1e-8)


@pytest.mark.parametrize(
    "use",
    [
        "sum(nn.bag(e, r.text))",
        "sum(e[w, 1] * e[r.text[0], 2] for w in r.text)",
        "sum(e[r.text[0]]) + sum(e^2)",
        "sum(e[r.text[0]]) + last(e, r.text, len(r.text))",
    ],
)
def test_adam_moves_just_the_rows_with_a_gradient(use):
    source = f"""import nn
    dim Word; dim K = 8
    data rows {{ text: list[Word] }}
    param e: real[Word, K]
    fn last(m, ws, n) {{ if n == 0 {{ 0.0 }} else {{ sum(m[ws[n - 1]]) + last(m, ws, n - 1) }} }}
    for r in rows {{ factor {use} }}"""
    objective, _ = objective_at_random(source, {"text": ["a b b", "c d", "e a"]}, 1)
    (value,), (gradient,) = objective.values, objective.gradients
    for row in (0, 1, 2, 0):
        objective.add_gradient(np.array([row]), np.ones(1))
        before, reached = value.copy(), gradient.any(axis=1)
        objective.ascend(0.01)
        assert reached.sum() >= 2 and not gradient.any()
        assert np.array_equal((value != before).any(axis=1), reached)
