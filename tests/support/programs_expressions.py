"""Random well-typed expressions, of moderate size and defined wherever they are used.

Every compound expression is in parentheses, which is what the shrinker cuts along.
"""

import itertools
from typing import NamedTuple

COLUMNS = {"rows": ["x", "w", "g.z"], "groups": ["z"], "steps": ["x", "g.z"], "K": []}

# {r} is a real, {p} a positive one, {u} one in (0, 1), {c} a condition, {i} an int, {v} a vector
# over K, {m} a matrix and {s} a positive definite one. {0} is the same real each time it stands.
_REALS = [
    *("{r} + {r}", "{r} - {r}", "{r} * {r}", "{r} * {r}", "{r} / {p}", "-{r}", "{0} * {0} - {0}"),
    *("{r}^2", "tanh({r})^3", "{p}^-1", "{p}^0.5", "{p}^tanh({r})", "abs({r})", "{r} * {i}"),
    *("log({p})", "log({u})", "log(1 - {u})", "log1p({p})", "log1p(-{u})", "log10({p})"),
    *("expm1(sin({r}))", "exp(cos({r})) - 1", "logit({u})", "tan({u})", "atan2({r}, {p})"),
    *("lgamma({p})", "erf({r})", "erfc({r})", "min({r}, {r})", "max({r}, {r})", "{r} * {c}"),
    *("floor({r}) + {r}", "ceil({r}) * {r}", "round({r}) - {r}", "{0} % 1.37", "{r} // 0.77"),
    *("if {c} {{ {r} }} else {{ {r} }}", "if {c} {{ {r} }} else {{ 0 }}", "{p}", "{u}"),
    "if {0} > 0.1 {{ log({0}) * {r} }} else {{ {r} }}",
    "if {0} < 0.1 {{ {r} }} else {{ sqrt({0}) + lgamma({0}) }}",
    "if {0} > 0.1 and log({0}) < 1 {{ {r} / sqrt({0}) }} else {{ sqrt(4 + abs({0})) }}",
    "if {0} > 0.1 {{ sum(sqrt({0}) * {v}) }} else {{ {r} }}",
    "if {0} > 0.1 {{ logdet(cholesky({0} * {s})) }} else {{ {r} }}",
    "match ({c}, {c}) {{ (true, false) => {r}, (_, true) => {r}, _ => {r} }}",
    *("blend({r}, {r})", "blend({r}, {r}, weight = {u})", "clipped({r})", "twice(clipped, {r})"),
    *("power({r}, 3)", "[{r}, {r}, {r}][{i} % 3]", "[0.5, -1.5, 2][{i} % 3] * {r}"),
    *("log({u} * exp(-{p}) + {u} * exp(-{p}))", "log(exp(sin({r})) + exp(sin({r})))"),
    *("dot({v}, {v})", "sum({v})", "max({v})", "logsumexp({v})", "{v}[{i} % len(K)]", "mean({v})"),
    *("{v}[argmax({v})]", "logdet({s})", "sum({m})", "norm({v})", "prod({v})"),
    *("sqrt({c} * {p})", "({c} * {p})^{u}", "sigmoid({p} * (log({c} * {p}) - {r}))"),
    *("concat({v}, [{r}, {r}])[{i} % (len(K) + 2)]", "sum({v}[1..len(K)])", "smoothed({v}, {u})"),
    "(if {0} > 0.1 {{ solve({0} * {s}, sqrt({0}) * {v}) }} else {{ {v} }})[0]",
    "if {0} > 0.1 {{ smoothed(log({0}) * {v}, sqrt({0})) + max(log({0}) * {v}) }} else {{ 0 }}",
    "if {0} > 0.1 {{ prod(log({0}) * sin({v})) + logsumexp(sqrt({0}) * {v}) }} else {{ {r} }}",
    *("logpdf(Normal({r}, {p}), {r})", "logcdf(Logistic({r}, {p}), {r})"),
]
_POSITIVES = [
    *("exp(2 * sin({r}))", "softplus(tanh({r}))", "0.3 + {r}^2", "sqrt({p})", "{p} * {p}"),
    *("{p} + {p}", "{p} / {p}", "{u}", "1 + abs({r})", "if {c} {{ {p} }} else {{ {p} }}"),
    *("{p}^1.5", "max({p}, {r})", "sum(exp(sin({v})))", "{p}^2"),
]
_UNITS = [
    *("sigmoid(3 * sin({r}))", "1 / (1 + exp(-tanh({r})))", "normal_cdf(sin({r}))", "1 - {u}"),
    *("exp(sin({0})) / (1 + exp(sin({0})))", "{u} * {u}", "1 - exp(-{u})", "exp(-{u})"),
    *("if {c} {{ {u} }} else {{ {u} }}", "{u}^{u}", "prod(sigmoid(1 + sin({v})))"),
]
_CONDITIONS = [
    *("{r} < {r} + 0.013", "{r} > 0.21", "{p} >= 0.93", "{u} <= 0.47", "not {c}", "{c} and {c}"),
    *("{c} or {c}", "{i} == {i}", "{i} != 1", "{i} < {i}", "any({v} > 0.31)", "{c} == {c}"),
]
_INTS = [
    *("{i} + {i}", "{i} - {i}", "{i} * {i}", "{i} // 2", "{i} % 3", "{i} // -3", "abs({i})"),
    *("min({i}, {i})", "max({i}, 1)", "-{i}", "if {c} {{ {i} }} else {{ {i} }}", "{c} + 1"),
    "floor(2.3 * sin({r}) + 0.011)",
]
_VECTORS = [
    *("{v} + {v}", "{v} * {r}", "{v} * {v}", "tanh({v})", "softmax({v})", "cumsum({v})"),
    *("{m} @ {v}", "{v} @ {m}", "solve({s}, {v})", "diag({m})", "{m}[{i} % len(K)]"),
    *("if {c} {{ {v} }} else {{ {v} }}", "fill({r}, K)", "log(softmax({v}))"),
]
_MATRICES = [
    *("{m} @ {m}", "transpose({m})", "cholesky({s})", "solve({s}, {m})", "diag({v})", "{s}"),
    *("{m} + {m}", "{r} * {m}", "sin({m})"),
]
_DEFINITE = ["gram({m})", "gram({m})", "{s} + {s}", "{p} * {s}", "gp.exp_quad({v}, {p}, {p}, 0.5)"]
_FORMS = {
    "r": _REALS,
    "p": _POSITIVES,
    "u": _UNITS,
    "c": _CONDITIONS,
    "i": _INTS,
    "v": _VECTORS,
    "m": _MATRICES,
    "s": _DEFINITE,
}

FUNCTIONS = [
    "import gp",
    "fn blend(a, b, weight = 0.25) { return weight * a + (1 - weight) * b }",
    "fn clipped(x) { if x < 0.05 { return x }; let y = log(x); return y / (1 + y^2) }",
    "fn twice(f, x) { return f(f(x)) }",
    "fn power(x, n) { return if n == 0 { 1 } else { sin(x) * power(x, n - 1) } }",
    "fn norm(v) { return sqrt(1 + sum(v^2)) }",
    """fn smoothed(v, rate) {
      let s[0] = v[0]
      for t in 1..len(v) { let s[t] = sin(rate * s[t - 1]) + v[t] }
      return s[len(v) - 1]
    }""",
    "fn gram(m) { return sin(m) @ transpose(sin(m)) + identity(K) }",
]


class Name(NamedTuple):
    """Something to read: `text`, indexed by one value of each of `dimensions`."""

    kind: str
    text: str
    dimensions: tuple[str, ...] = ()


class Scope:
    """`places` are the (dimension, text) pairs that can index an array here."""

    def __init__(self, rng, names=(), places=(), numbers=None):
        self.rng, self.names, self.places = rng, list(names), list(places)
        self._numbers = numbers or itertools.count()

    def fresh(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def inside(self, dimension):
        """A loop's variable, and the scope of its body."""
        at = self.fresh(dimension[0].lower())
        inner = Scope(self.rng, self.names, [*self.places, (dimension, at)], self._numbers)
        inner.names += [Name("r", f"{at}.{column}") for column in COLUMNS[dimension]]
        if dimension == "rows":
            inner.places += [("groups", f"{at}.g"), ("groups", f"{at}.h"), ("K", f"{at}.k")]
            inner.places.append(("rows", f"(({at} * 3 + 1) % len(rows))"))
            inner.names += [Name("c", f"{at}.b"), Name("i", f"{at}.n"), Name("p", f"{at}.p")]
            inner.names.append(Name("c", f"({at}.g == {at}.h)"))
        elif dimension == "steps":
            inner.places.append(("groups", f"{at}.g"))
            inner.names.append(Name("c", f"first({at})"))
        elif dimension == "K":
            inner.names.append(Name("i", at))
        return at, inner

    def fill(self, form, depth):
        """`form`, with an expression in each of its holes."""
        shared = self.make("r", depth) if "{0}" in form else None
        return form.format(shared, **{kind: _Hole(self, kind, depth) for kind in _FORMS})

    def make(self, kind, depth):
        if depth <= 0 or self.rng.random() < 0.2:
            return self._leaf(kind)
        if kind in "rci" and self.rng.random() < 0.22 and len(self.places) < 9:
            return f"({self._reduction(kind, depth - 1)})"
        if kind in "vm" and self.rng.random() < 0.3:
            return self._comprehension(kind, depth - 1)
        return f"({self.fill(self.rng.choice(_FORMS[kind]), depth - 1)})"

    def _comprehension(self, kind, depth):
        at, inner = self.inside("K")
        return f"([{inner.make('r' if kind == 'v' else 'v', depth)} for {at} in K])"

    def _leaf(self, kind):
        rng, kinds = self.rng, {"r": "rpu", "p": "pu", "m": "ms"}.get(kind, kind)
        known = {dimension for dimension, _ in self.places}
        usable = [n for n in self.names if n.kind in kinds and known.issuperset(n.dimensions)]
        if usable and rng.random() < 0.9:
            # Elements of arrays, and the newest names, make the more demanding programs.
            weights = [(k + 3) * (3 if n.dimensions else 1) for k, n in enumerate(usable)]
            name = rng.choices(usable, weights)[0]
            at = [rng.choice([t for d, t in self.places if d == want]) for want in name.dimensions]
            return f"{name.text}[{', '.join(at)}]" if at else name.text
        if kind in "vm":
            return self._comprehension(kind, 0)
        return rng.choice(
            {
                "r": ["0", "1", "(-1)", "2", "0.37", "(-0.81)"],
                "p": ["1", "2", "0.6"],
                "u": ["0.5", "0.2"],
                "c": ["true", "false", f"({self._leaf('r')} > 0.17)" if kind == "c" else ""],
                "i": ["0", "1", "2", "(-3)", "len(K)"],
                "s": ["identity(K)", f"gram({self._leaf('m')})" if kind == "s" else ""],
            }[kind]
        )

    def generator(self):
        """The text after `for`, and the scope of the element."""
        rng = self.rng
        if rng.random() < 0.15:
            at, inner = self.fresh("j"), Scope(rng, self.names, self.places, self._numbers)
            inner.names.append(Name("i", at))
            return f"{at} in {rng.choice([0, 1])}..min({self._leaf('i')}, 11)", inner
        dimension = rng.choice(["rows", "rows", "groups", "K", "K", "steps"])
        at, inner = self.inside(dimension)
        groups = [text for d, text in self.places if d == "groups"]
        tests = [inner.make("c", 1)] if rng.random() < 0.35 else []
        if groups and dimension in ("rows", "steps") and rng.random() < 0.8:
            tests.insert(0, f"{at}.g == {rng.choice(groups)}")
        return f"{at} in {dimension}" + (f" where {' and '.join(tests)}" if tests else ""), inner

    def _reduction(self, kind, depth):
        forms = {
            "c": ["any({c} for @)", "all({c} for @)"],
            "i": ["sum({c} for @) % 5", "sum({i} for @) % 4"],
            "r": [
                *("0.3 * sum({r} for @)", "sin(sum({r} for @))", "sum({r} * {r} for @) / 7"),
                *("prod(1.3 * sin({r}) for @)", "prod({u} for @)", "log(prod({u} for @))"),
                *("prod(sin({r}) * {c} for @)", "max(-3.1, max(1.0 * {r} for @))"),
                *("min(3.1, min(1.0 * {r} for @))", "softplus(logsumexp({r} for @))"),
                *("log(0.5 + sum(exp(sin({r})) for @))", "log(1.5 - prod({u} for @))"),
                "if len(1 for @) > 0 {{ mean({r} for @) }} else {{ 0.5 }}",
                "if len(1 for @) > 1 {{ sd({r} for @) }} else {{ 0.5 }}",
                "if any(true for @) {{ log(sum(exp(sin({r})) for @)) }} else {{ 0 }}",
            ],
        }
        loop, inner = self.generator()
        return inner.fill(self.rng.choice(forms[kind]), depth).replace("for @", f"for {loop}")


class _Hole:
    """Formats as a new expression each time."""

    def __init__(self, scope, kind, depth):
        self._scope, self._kind, self._depth = scope, kind, depth

    def __format__(self, spec):
        return self._scope.make(self._kind, self._depth)
