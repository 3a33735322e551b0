"""Seeded random models with their data, and a shrinker for those that expose a fault."""

import random
from typing import NamedTuple

import numpy as np
from support.programs_expressions import FUNCTIONS, Name, Scope

_DECLARATIONS = [
    "data groups { id: key, z: real }",
    "data rows { g: groups, h: groups, k: int, x: real, w: real, p: real, n: int, b: bool }",
    "data steps { g: groups, t: int, x: real } by g order t",
]

# The kind of value that each gives.
_PRIORS = [
    *(("r", "Normal({r}, {p})"),) * 4,
    ("r", "Normal(0, 1)"),
    ("r", "Normal(3, 0.5)"),
    ("r", "StudentT(2 + {p}, {r}, {p})"),
    ("r", "Cauchy({r}, {p})"),
    ("r", "Laplace({r}, {p})"),
    ("r", "Logistic({r}, {p})"),
    ("r", "Flat()"),
    ("r", "Uniform({0} - {p}, {0} + {p})"),
    ("r", "Truncated(Normal({r}, 2), lower = sin({r}))"),
    ("r", "Truncated(Logistic({r}, {p}), upper = {r})"),
    ("r", "Truncated(Normal(0, 2), lower = -{u}, upper = if {c} {{ inf }} else {{ {p} }})"),
    ("r", "VonMises({r}, {p})"),
    ("r", "Mixture([{u}, {u}], [Normal({r}, {p}), Normal({r}, {p})])"),
    ("r", "if {c} {{ Normal({r}, {p}) }} else {{ Cauchy({r}, {p}) }}"),
    (
        "r",
        "if {c} {{ Normal({0}, 2) }} else {{ Mixture([1, 2], [Normal({0}, j) for j in 1..3]) }}",
    ),
    ("r", "if {0} > 0.1 {{ Normal(log({0}), sqrt({0})) }} else {{ Normal(0, 1) }}"),
    ("r", "if {c} {{ Exponential({p}) }} else {{ Normal({r}, 1) }}"),
    ("p", "HalfNormal({p})"),
    ("p", "HalfCauchy({p})"),
    ("p", "LogNormal(sin({r}), {u})"),
    ("p", "Gamma({p}, {p})"),
    ("p", "Weibull(1 + {u}, {p})"),
    ("p", "Pareto({p}, {p})"),
    ("u", "Beta({p}, {p})"),
    ("u", "Uniform(0, {u})"),
]
_ARRAY_PRIORS = [
    ("v", "Dirichlet(exp(sin({v})))"),
    ("v", "ZeroSumNormal({p}, K)"),
    ("v", "Ordered(Normal({r}, {p}), K)"),
    ("v", "Ordered(Beta(2, {p}), K)"),
    ("v", "MvNormal({v}, {s})"),
    ("v", "MvNormal({v}, {s})"),
    ("v", "MvStudentT(4, {v}, {s})"),
    ("s", "LKJ({p}, K)"),
    ("s", "InverseWishart(len(K) + {p}, {s})"),
]
# A value computed from a cell may be observed twice, which the cell itself may not.
_OBSERVATIONS = [
    "observe abs(@.x) ~ Normal({r}, {p})",
    "observe abs(@.x) ~ Normal({r}, {p})",
    "observe abs(@.x) ~ StudentT(3, {r}, {p})",
    "observe not @.b ~ Bernoulli({u})",
    "observe not @.b ~ Bernoulli(sigmoid(tanh({r}) * 4))",
    "observe abs(@.n) ~ Poisson({p})",
    "observe abs(@.n) ~ Binomial(6, {u})",
    "observe abs(@.n) ~ NegativeBinomial({p}, {p})",
    "observe abs(@.n) ~ ZeroInflated({u}, Poisson({p}))",
    "observe abs(@.k) ~ Categorical(softmax({v}))",
    "observe abs(@.p) ~ Gamma({p}, {p})",
    "observe abs(@.x) ~ Mixture(exp(sin({v})), [Normal({r} + j, 2) for j in K])",
]


class Case(NamedTuple):
    statements: list[str]
    data: dict

    @property
    def source(self):
        return "\n".join(self.statements)


def random_case(seed):
    rng = random.Random(seed)
    data, size = _data(rng), rng.choice([1, 2, 3, 3, 4, 5, 9])
    data["rows"]["k"] %= size
    if rng.random() < 0.5:
        statements = [f"dim K = {size}"]
    else:
        statements = [f"data size: int = {size}", "dim K = size"]
    statements += [*_DECLARATIONS, *FUNCTIONS, "a ~ Normal(0, 1)"]
    scope = Scope(rng, [Name("r", "a")])
    definitions = [_unknown, _unknown, _unknown, _array_unknown, _let, _recurrence, _guarded]
    statements += [rng.choice(definitions)(scope) for _ in range(rng.randint(1, 3))]
    statements += [rng.choice([_factor, _observation])(scope) for _ in range(rng.randint(1, 2))]
    return Case(statements, data)


def _data(rng):
    groups = rng.choice([1, 2, 3, 5, 9])
    rows, steps = rng.choice([0, 1, 2, 7, 8, 9, 13, 19]), rng.choice([0, 1, 3, 6, 11])
    numbers = np.random.default_rng(rng.getrandbits(32))
    # A long table with few distinct values is one whose rows can be merged.
    rows, digits = (rng.choice([67, 90]), 0) if rng.random() < 0.12 else (rows, 12)
    labels = np.array([f"g{k}" for k in range(groups)])
    return {
        "groups": {"id": labels, "z": numbers.normal(size=groups)},
        "rows": {
            "g": numbers.choice(labels, rows),
            "h": numbers.choice(labels, rows),
            "k": numbers.integers(0, 100, rows),
            "x": numbers.normal(size=rows).round(digits) + 0.03,
            "w": numbers.normal(size=rows) * (numbers.random(rows) < 0.7),
            "p": numbers.uniform(0.6, 2, rows).round(digits),
            "n": numbers.integers(0, 6, rows),
            "b": numbers.random(rows) < 0.5,
        },
        "steps": {
            "g": numbers.choice(labels, steps),
            "t": numbers.permutation(steps),
            "x": numbers.normal(size=steps),
        },
    }


def _depth(scope):
    return scope.rng.choice([0, 1, 1, 2])


def _elementwise(scope, dimensions, kind, form, value):
    """Defines a new name under one loop for each dimension."""
    name, inner, places = scope.fresh("x"), scope, []
    for dimension in dimensions:
        at, inner = inner.inside(dimension)
        places.append(at)
    text = form.format(f"{name}[{', '.join(places)}]" if places else name, value(inner))
    for at, dimension in reversed(list(zip(places, dimensions, strict=True))):
        text = f"for {at} in {dimension} {{ {text} }}"
    _declare(scope, kind, name, tuple(dimensions))
    return text


def _declare(scope, kind, name, dimensions):
    scope.names.append(Name(kind, name, dimensions))
    if kind in "rpu" and dimensions[-1:] == ("K",):
        scope.names.append(Name("v", name, dimensions[:-1]))
    if kind in "vs":
        scope.names.append(Name("r", name, dimensions + ("K",) * (1 if kind == "v" else 2)))


def _dimensions(rng):
    return rng.choice([[], [], ["groups"], ["groups"], ["K"], ["rows"], ["groups", "K"]])


def _unknown(scope):
    kind, law = scope.rng.choice(_PRIORS)
    return _elementwise(
        scope, _dimensions(scope.rng), kind, "{} ~ {}", lambda s: s.fill(law, _depth(s))
    )


def _array_unknown(scope):
    kind, law = scope.rng.choice(_ARRAY_PRIORS)
    dimensions = scope.rng.choice([[], [], ["groups"]]) if kind == "v" else []
    return _elementwise(scope, dimensions, kind, "{} ~ {}", lambda s: s.fill(law, _depth(s) // 2))


def _let(scope):
    kind = scope.rng.choice("rrrpucivs")
    dimensions = _dimensions(scope.rng)[:1]
    return _elementwise(scope, dimensions, kind, "let {} = {}", lambda s: s.make(kind, 2))


def _guarded(scope):
    """Unknowns that exist only in some iterations, or that several statements define."""
    loop, inner = scope.generator()
    name = scope.fresh("x")
    if scope.rng.random() < 0.5 and "where" not in loop and ".." not in loop:
        at, _, dimension = loop.split()
        sign = scope.rng.choice(["{0}[{1}] ~ Normal({{r}}, {{p}})", "let {0}[{1}] = {{r}}"])
        sides = [inner.fill(sign.format(name, at), 1) for _ in range(2)]
        test = inner.make("c", 1)
        _declare(scope, "r", name, (dimension,))
        return f"for {loop} {{ if {test} {{ {sides[0]} }} else {{ {sides[1]} }} }}"
    loop, inner = Scope(scope.rng).generator() if ".." in loop else (loop, inner)
    law = inner.fill("Normal({r}, {p})", 1)
    inner.names.append(Name("r", name))
    return f"for {loop} {{ {name} ~ {law}; factor {inner.make('r', 2)} }}"


def _recurrence(scope):
    rng, x, y = scope.rng, scope.fresh("x"), scope.fresh("x")
    dimension = rng.choice(["steps", "rows", "K"])
    t, inner = scope.inside(dimension)
    start, before = (f"first({t})", f"prev({t})") if dimension != "K" else (f"{t} == 0", f"{t} - 1")

    def step(scope, kind, *earlier):
        later = Scope(rng, scope.names, scope.places, scope._numbers)
        later.names += [Name(kind, text) for text in earlier] * 2
        following = f"0.6 * {rng.choice(earlier)} + sin({later.make(kind, rng.choice([1, 2]))})"
        return f"if {start} {{ {scope.make(kind, 1)} }} else {{ {following} }}"

    own, other = f"{x}[{before}]", f"{y}[{before}]"
    match rng.choice(["one", "two", "drawn", "vector", "nested", "inner", "history"]):
        case "one":
            body, made = f"let {x}[{t}] = {step(inner, 'r', own)}", [("r", x, ())]
        case "two":
            body = f"if {start} {{ let {y}[{t}] = {inner.make('r', 1)} }}\n"
            body += f"let {x}[{t}] = {step(inner, 'r', own, other)}\n"
            body += f"if not ({start}) {{ let {y}[{t}] = {step(inner, 'r', other, f'{x}[{t}]')} }}"
            made = [("r", x, ()), ("r", y, ())]
        case "drawn":
            body = f"if {start} {{ {x}[{t}] ~ Normal(0, 1) }}\n"
            body += f"let {y}[{t}] = {step(inner, 'r', own, other)}\n"
            body += f"if not ({start}) {{ {x}[{t}] ~ Normal({y}[{t}], {inner.make('p', 1)}) }}"
            made = [("r", x, ()), ("r", y, ())]
        case "vector":
            body, made = f"let {x}[{t}] = {step(inner, 'v', own)}", [("v", x, ())]
        case "nested":
            k, nested = inner.inside("K")
            mixed = f"(logsumexp({x}[{before}, j] * cos(j + {k}) for j in K))"
            value = step(nested, "r", f"{x}[{before}, {k}]", mixed)
            body, made = f"for {k} in K {{ let {x}[{t}, {k}] = {value} }}", [("r", x, ("K",))]
        case "inner":
            g, nested = inner.inside("groups")
            value = step(nested, "r", f"{x}[{g}, {before}]")
            _declare(scope, "r", x, ("groups", dimension))
            return (
                f"for {g} in groups {{ for {t} in {dimension} {{ let {x}[{g}, {t}] = {value} }} }}"
            )
        case _:
            past = f"(sum(sin({x}[j]) for j in 0..{t}) / 3)"
            body, made = f"let {x}[{t}] = {step(inner, 'r', own, past)}", [("r", x, ())]
    for kind, name, rest in made:
        _declare(scope, kind, name, (dimension, *rest))
    return f"for {t} in {dimension} {{ {body} }}"


def _factor(scope):
    if scope.rng.random() < 0.3:
        return f"factor {scope.make('r', 3)}"
    # The newest name is read whole, so that nothing is generated in vain.
    newest, inner, places = scope.names[-1], scope, []
    for dimension in newest.dimensions:
        at, inner = inner.inside(dimension)
        places.append(at)
    text = f"factor {inner.make('r', 2)}"
    if newest.kind in "rpu":
        text += f" * cos({newest.text}{f'[{chr(44).join(places)}]' if places else ''})"
    if scope.rng.random() < 0.3:
        text = f"if {inner.make('c', 1)} {{ {text} }}"
    for at, dimension in reversed(list(zip(places, newest.dimensions, strict=True))):
        text = f"for {at} in {dimension} {{ {text} }}"
    return text


def _observation(scope):
    at, inner = scope.inside("rows")
    text = inner.fill(scope.rng.choice(_OBSERVATIONS).replace("@", at), _depth(scope))
    where = f" where {inner.make('c', 1)}" if scope.rng.random() < 0.3 else ""
    return f"for {at} in rows{where} {{ {text} }}"


def shrink(case, fails):
    """A smaller case of which `fails` still holds."""
    while smaller := next(filter(fails, _smaller(case)), None):
        case = smaller
    return case


def _smaller(case):
    lines = case.statements

    def replacing(k, *new):
        return case._replace(statements=[*lines[:k], *new, *lines[k + 1 :]])

    yield from (replacing(k) for k in reversed(range(len(lines))))
    for k, line in enumerate(lines):
        spans = list(_parenthesised(line))
        for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
            parts = [line[a:b] for a, b in spans if start < a and b < end]
            for new in ("a", "0.5", "true", *parts[-2:]):
                if len(new) < end - start:
                    yield replacing(k, line[:start] + new + line[end:])


def _parenthesised(text):
    opened = []
    for k, character in enumerate(text):
        if character == "(":
            opened.append(k)
        elif character == ")" and not text[(start := opened.pop()) - 1].isalnum():
            yield start, k + 1
