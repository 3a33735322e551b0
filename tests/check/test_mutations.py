"""However a valid model is damaged, the result is a model or a PplError."""

import random
import re
from contextlib import suppress

import pytest

import ppl

HEADER = """\
dim G
dim Arm = ["a", "b"]
dim K = 2
data n: int = 2
data rows { g: G, arm: Arm, x: real, y: real, k: int, v: real[K], words: list[G] } by g order x
"""
ROWS = {
    "g": ["u", "v", "u"], "arm": ["a", "b", "b"], "x": [1.0, 2.0, 3.0], "y": [0.5, None, 2.0],
    "k": [0, 1, 1], "v_0": [1.0, 2.0, 3.0], "v_1": [0.0, 1.0, 4.0], "words": ["u v", "v", "u u v"],
}  # fmt: skip
BODIES = [
    """fn effects(D, width: real = 1) { s ~ HalfNormal(width); e[D] ~ Normal(0, s); return e }
    let a = effects(G)
    b[K] ~ Normal([0, 1], 1)
    for r in rows where r.x > 0 { r.y ~ Normal(a[r.g] + dot(b, r.v) + b[r.k], a.s) }
    let (lo, hi) = (min(a), max(b))
    check posterior.prob(lo < hi) > 0.1 and all(prior.mean(b) < 3)""",
    """for r in rows {
      m[r] ~ if first(r) { Normal(0, 1) } else { Normal(m[prev(r)] + t[prev(r)], 1) }
      let t[r] = match (r.arm, r.k) { ("a", _) => 1, (_, 0) => m[r], _ => 0 }
      if is_missing(r.y) { factor -m[r]^2 } else { observe log(r.y) ~ Normal(m[r], 1) }
    }
    let z[0] = [1, 2]
    for i in 1..n { let z[i] = [[1, 0], [m[0], 2]] @ z[i - 1] }""",
    """p[G] ~ Dirichlet(fill(1, G))
    for g in G { for r in rows where r.g == g { r.words ~ Categorical(p[g]) } }
    let w = ["a": 1, "b": 2]
    let xs = concat([r.x for r in rows where r.arm == "b"], [w["a"]])
    let total = sum(cumsum(xs[1..len(xs)])) // 2 + p["u", "v"]
    observe total > 0 or xs == []""",
    """dist Own(s: positive, c: real[J]) on interval(0, 9) {
      let q = sum(c) * s
      fn logpdf(x) { return -x * q }
      fn draw() { u ~ Uniform(0, 1); 9 * u }
    }
    u ~ Own(1, [1, 2])
    c ~ LKJ(2, K)
    for r in rows { r.v ~ MvNormal(fill(u, K), sd = [1, 2], corr = c) }
    rows.y ~ Mixture([0.5, 0.5], [Truncated(Normal(u, 1), lower = 0), Gamma(2, 1)])
    fn f(k) { if k == 0 { return 0 }; h ~ Bernoulli(0.5); h + f(k - 1) }
    let heads = f(2)""",
]
TOKEN = re.compile(r'"\w*"|\d+\.\d+|\w+|\.\.|//|==|[-+*/^<>@]')
OPERATORS = ["+", "-", "*", "/", "//", "%", "^", "@", "==", "<", "..", " and ", " or "]
VALUES = """0 -1 2.5 true inf none [] [1,2] [[1],[2,3]] (1,2) "a" "zz" G K Arm rows rows.y rows.g
rows.v rows.words (0..n) (3..0) n real simplex(K) Normal Normal(0,1) Flat() Poisson(1) exp sum len
fill(1,G) identity(K) 9223372036854775807 logpdf support prev diag argmax transpose solve""".split()  # noqa: SIM905


def mutated(body, rng):
    for _ in range(rng.choice([1, 1, 2, 3])):
        lines, tokens = body.split("\n"), list(TOKEN.finditer(body))
        if rng.random() < 0.15:
            line = rng.choice(lines) if rng.random() < 0.5 else lines.pop(rng.randrange(len(lines)))
            lines.insert(rng.randrange(len(lines) + 1), line)
            body = "\n".join(lines)
            continue
        token = rng.choice(tokens)
        words = [t.group() for t in tokens if t.group() not in OPERATORS]
        pool = OPERATORS if token.group() in OPERATORS else rng.choice([words, VALUES])
        body = body[: token.start()] + rng.choice(pool) + body[token.end() :]
    return body


@pytest.mark.parametrize("number", range(len(BODIES)))
def test_mutations(number):
    ppl.compile(HEADER + BODIES[number]).bind(ROWS)
    rng, accepted = random.Random(number), 0
    for _ in range(150):
        with suppress(ppl.PplError):
            model = ppl.compile(HEADER + mutated(BODIES[number], rng))
            accepted += 1
            if accepted <= 5:
                model.bind(ROWS)
    assert 0 < accepted < 150
