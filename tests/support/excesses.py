"""Inputs that are far beyond a limit, each with the code of its refusal."""

import gzip

import ppl
from ppl.bif import to_model
from ppl.diagnostics import Source
from ppl.syntax.formatter import format_source

_MANY = 20_000
_X = "x ~ Normal(0, 1)\n"


def _fit(source, **options):
    return lambda folder: str(ppl.compile(source).fit(seed=1, threads=1, **options))


def _simulate(source, **options):
    return lambda folder: ppl.compile(source).simulate(seed=1, threads=1, **options).data


def _files(texts):
    def load(folder):
        for number, text in enumerate(texts):
            (folder / f"m{number}.ppl").write_text(text)
        ppl.load(folder / "m0.ppl")

    return load


def _network(text):
    def convert(folder):
        (folder / "n.bif.gz").write_bytes(gzip.compress(text().encode(), 1))
        to_model(folder / "n.bif.gz")

    return convert


def _doubling(first, step, count=60):
    return first + "".join(step.format(k + 1, k) for k in range(count))


_GRID = """dim N = 40
for i in N { for j in N { s[i, j] ~ Bernoulli(0.5) } }
for i in 1..40 { for j in 1..40 { factor (s[i, j] == s[i - 1, j]) + (s[i, j] == s[i, j - 1]) } }
"""
_ROWS = "data rows { y: real }\n" + _X + "rows.y ~ Normal(x, 1)"

CASES = {
    "a vast file": ("E0110", lambda folder: _files(["#" * 17_000_000])(folder)),
    "a long name": ("E0110", _fit("let " + "a" * _MANY + " = 1")),
    "a long number": ("E0110", _fit("let a = " + "9" * _MANY)),
    "nested brackets": ("E0110", _fit("let a = " + "(" * _MANY + "1" + ")" * _MANY)),
    "nested blocks": ("E0110", _fit("if true { " * _MANY + "}" * _MANY)),
    "open brackets to format": ("E0110", lambda _: format_source(Source("m", "[" * _MANY))),
    "a long sum": ("E0110", _fit(_X + "let a = x" + " + x" * _MANY)),
    "a run of signs": ("E0110", _fit("let a = " + "- " * _MANY + "1")),
    "a tower of powers": ("E0110", _fit("let a = 1" + "^1" * _MANY)),
    "a nested query": ("E0110", _fit(_X, query="(" * _MANY + "x" + ")" * _MANY)),
    "a cycle of imports": ("E0215", _files([f'import "m{k}.ppl" as m' for k in (1, 2, 0)])),
    "nested imports": ("E0217", _files([f'import "m{k + 1}.ppl" as m' for k in range(200)])),
    "functions that double": (
        "E0217",
        _fit(
            _doubling("fn f0(x) { return sin(x) }\n", "fn f{0}(x) {{ return f{1}(f{1}(x)) }}\n")
            + _X
            + "let a = f60(x)"
        ),
    ),
    "tuples that double": (
        "E0217",
        _fit(_doubling("let t0 = 1\n", "let t{0} = (t{1}, t{1})\n") + "observe t60 == t60"),
    ),
    "lists that double": (
        "E0411",
        _fit(
            _doubling(_X + "let _t0 = [x]\n", "let _t{0} = concat(_t{1}, _t{1})\n", 50)
            + "let a = _t50"
        ),
    ),
    "a vast unknown": ("E0411", _fit("dim K = 1000000\nx[K, K] ~ Normal(0, 1)")),
    "a vast sampled unknown": (
        "E0411",
        _fit("dim K = 1000000\nx[K, K] ~ Cauchy(0, 1)\nfactor sin(sum(x))"),
    ),
    "a vast discrete unknown": (
        "E0411",
        _fit("dim K = 1000000\nx[K, K] ~ Bernoulli(0.5)\nobserve x[0, 0]"),
    ),
    "a product of sizes past 64 bits": (
        "E0411",
        _fit("dim K = 1000000000\nx[K, K, K] ~ Normal(0, 1)"),
    ),
    "a vast size that is set": (
        "E0434",
        _fit("data n: int\ndim K = n\nx[K] ~ Normal(0, 1)", set={"n": 10**15}),
    ),
    "a vast matrix": ("E0411", _fit("dim K = 1000000\nx ~ MvNormal(fill(0, K), identity(K))")),
    "a vast correlation matrix": ("E0411", _fit("dim K = 1000000\nx ~ LKJ(2, K)\nfactor x[0, 1]")),
    "a vast query": ("E0411", _fit(_X, query="[x * i for i in 0..1000000000000]")),
    "a vast sum": ("E0411", _fit(_X + "factor sum(sin(x * i) for i in 0..1000000000000000)")),
    "a vast sum of data": (
        "E0411",
        _fit("x ~ Normal(sum(sin(i) for i in 0..1000000000000000), 1)"),
    ),
    "a vast loop": (
        "E0411",
        _fit(_X + "for i in 0..1000000000000000 { observe 1 ~ Normal(x, i + 1) }"),
    ),
    "too many axes": ("E0411", _fit(f"dim K = 1\nx[{', '.join('K' * 70)}] ~ Normal(0, 1)")),
    "a vast dimension": ("E0211", _fit("dim K = 1000000000000")),
    "a vast range in the data": (
        "E0411",
        _fit(
            "data rows { n: int }\n"
            + _X
            + "for r in rows { factor sum(sin(x * i) for i in 0..r.n) }",
            data={"n": [1, 10**15]},
        ),
    ),
    "a vast simulation": (
        "E0411",
        _simulate(
            "dim K = 1000000\nx[K, K] ~ Normal(0, 1)\n"
            + "data rows { y: real }\nrows.y ~ Normal(x[0, 0], 1)",
            rows=3,
        ),
    ),
    "too many rows to simulate": ("E0740", _simulate(_ROWS, rows=10**12)),
    "too many draws": ("E0650", _fit(_X + "factor sin(x)", draws=10**12)),
    "too many chains": ("E0650", _fit(_X + "factor sin(x)", chains=10**9)),
    "a grid to enumerate": ("E0502", _fit(_GRID, method="enumerate")),
    "a vast range to enumerate": (
        "E0502",
        _fit("n ~ DiscreteUniform(0, 1000000000000)\nobserve n % 7 == 1", method="enumerate"),
    ),
    "endless recursion": ("E0221", _fit("fn f(n) { return f(n + 1) }\nlet a = f(0)")),
    "deep recursion": (
        "E0620",
        _fit(
            "fn f(n) { return if n < 0 { 0 } else { 1 + f(n + 1) } }\n"
            "b ~ Bernoulli(0.5)\nlet a = f(b + 0)"
        ),
    ),
    "a compressed network": ("E0729", _network(lambda: " " * 100_000_000)),
}
