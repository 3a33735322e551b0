"""Random small models, each written twice: as text, and as NumPy draws with their weights.

Every expression carries its value in a great many draws from the prior, as (draw, element), so
the posterior follows by brute force from the likelihood of each draw.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

DRAWS = 100_000
# Standard errors. A run of hundreds of models makes some ten thousand comparisons.
LIMIT = 5.0
SCALAR, GROUP, ROW = range(3)
GROUPS, CATEGORIES = "abc", 3
_LOOPS = {SCALAR: "{}", GROUP: "for g in G {{ {} }}", ROW: "for r in rows {{ {} }}"}
_OWN_INDEX = {SCALAR: "", GROUP: "[g]", ROW: "[r]"}
_KINDS = ["unit", "positive", "real", "simplex", "bool", "count", "category"]
# Kinds of unknown that are likely to meet. A `table` has a simplex for each category.
_THEMES = [
    ["unit", "unit"],
    ["positive", "real"],
    ["positive", "real", "real"],
    ["unit", "bool", "real"],
    ["unit", "count", "positive"],
    ["bool", "count", "category"],
    ["simplex", "category", "table"],
]


class Expression(NamedTuple):
    text: str
    value: np.ndarray | float


class Unknown(NamedTuple):
    name: str
    kind: str
    scope: int
    draws: np.ndarray


def write(template, function, *parts):
    texts, values = zip(*parts, strict=True)
    return Expression(template.format(*texts), function(*values))


def choice(condition, then, otherwise):
    return write("(if {} {{ {} }} else {{ {} }})", np.where, condition, then, otherwise)


class RandomModel:
    """`truth` has the draws of each reported element, and `log_weights` their likelihoods."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.rows = int(random.choice([0, 1, 3, 4, 5], p=[0.04, 0.06, 0.3, 0.3, 0.3]))
        self.groups = random.integers(len(GROUPS), size=self.rows)
        self.columns = {
            "g": ("G", [GROUPS[g] for g in self.groups]),
            "x": ("real", random.normal(size=self.rows).round(2).tolist()),
            "w": ("real", random.uniform(0.5, 2, self.rows).round(2).tolist()),
            "flag": ("bool", (random.random(self.rows) < 0.6).tolist()),
        }
        self.lines, self.unknowns, self.truth = [], [], {}
        self.log_weights = np.zeros(DRAWS)
        kinds = self._one_of(*_THEMES)
        kinds = [*kinds, *(self._one_of(*_KINDS) for _ in range(random.integers(3)))]
        for number, kind in enumerate(kinds):
            self._add_unknown(f"v{number}", kind)
        for number in range(random.integers(1, 4)):
            self._add_observation(f"y{number}")
        self._add_extras()

    @property
    def source(self):
        fields = ", ".join(f"{name}: {type}" for name, (type, _) in self.columns.items())
        head = ['dim G = ["a", "b", "c"]', f"dim K = {CATEGORIES}", f"data rows {{ {fields} }}"]
        return "\n".join([*head, *self.lines])

    @property
    def data(self):
        return {"rows": {name: cells for name, (_, cells) in self.columns.items()}}

    def _one_of(self, *options):
        return options[self.random.integers(len(options))]

    def _chance(self, probability):
        return self.random.random() < probability

    def _number(self, low, high):
        value = round(float(self.random.uniform(low, high)), 1)
        return Expression(f"({value})", value)

    def _column(self, name, scope, otherwise):
        if scope != ROW:
            return otherwise
        type, cells = self.columns[name]
        return Expression(f"r.{name}", np.array(cells, bool if type == "bool" else float))

    def _read(self, kind, scope):
        """Some unknown of this kind that the scope can see."""
        known = [u for u in self.unknowns if u.kind == kind and u.scope <= scope]
        if not known or self._chance(0.1):
            return None
        name, _, own, draws = self._one_of(*known)
        if (own, scope) == (GROUP, ROW):
            return Expression(f"{name}[r.g]", draws[:, self.groups])
        return Expression(name + _OWN_INDEX[own], draws)

    def _condition(self, scope):
        if flag := self._read("bool", scope):
            return flag
        if whole := self._read("category", scope) or self._read("count", scope):
            return write("{} == 1", lambda k: k == 1, whole)
        if self._chance(0.3) and (cut := self._read("real", scope)):
            return write("{} > {}", np.greater, self._column("x", scope, self._number(-1, 1)), cut)
        return self._column("flag", scope, None)

    def _branching(self, make, scope):
        if self._chance(0.45) and (condition := self._condition(scope)):
            return choice(condition, make(scope), make(scope))
        return make(scope)

    def _unit(self, scope):
        p = self._read("unit", scope) or self._number(0.2, 0.8)
        if self._chance(0.15):
            return write("(0.1 + 0.7 * {})", lambda p: 0.1 + 0.7 * p, p)
        return write("(1 - {})", lambda p: 1 - p, p) if self._chance(0.3) else p

    def _rate(self, scope):
        rate = self._read("positive", scope) or self._number(0.5, 2)
        if self._chance(0.15):
            return write("({} + 0.5)", lambda rate: rate + 0.5, rate)
        factor = self._column("w", scope, self._number(0.5, 2))
        return write("({} * {})", np.multiply, rate, factor) if self._chance(0.5) else rate

    def _spread(self, scope):
        scale = self._read("positive", scope)
        if not scale or self._chance(0.3):
            return self._number(0.7, 1.5)
        return self._one_of(
            write("sqrt({})", np.sqrt, scale),
            write("(1 / sqrt({}))", lambda precision: precision**-0.5, scale),
        )

    def _mean(self, scope):
        mean = self._read("real", scope) or self._number(-1, 1)
        other = self._read(self._one_of("real", "real", "bool", "count", "category"), scope)
        if not other:
            return mean
        if self._chance(0.15) and other.text != mean.text:  # A square would have two modes.
            return write("({} * {} / 2)", lambda a, b: a * b / 2, mean, other)
        slope = self._column("x", scope, self._number(-1, 1))
        return write("({} + {} * {})", lambda a, x, b: a + x * b, mean, slope, other)

    def _weights(self, scope):
        """Its value has a last axis over the categories."""
        table = next((u for u in self.unknowns if u.kind == "table"), None)
        if table and (k := self._read("category", scope)):
            rows = table.draws[np.arange(DRAWS)[:, None], k.value]
            return Expression(f"{table.name}[{k.text}]", rows)
        return self._read("simplex", scope) or Expression(
            "[0.5, 0.2, 0.3]", np.array([0.5, 0.2, 0.3])
        )

    def _categories(self, weights, shape):
        levels = self.random.random((*shape, 1))
        return (np.cumsum(weights, axis=-1)[..., :-1] < levels).sum(axis=-1)

    def _law(self, kind, scope):
        """A prior's text, and draws from it."""
        random, shape = self.random, (DRAWS, (1, len(GROUPS), self.rows)[scope])
        if kind == "unit":
            if self._chance(0.15):
                draws = special.betaincinv(2, 2, random.random(shape) * special.betainc(2, 2, 0.7))
                return "Truncated(Beta(2, 2), upper = 0.7)", draws
            a, b = self._number(1, 4), self._number(1, 4)
            return write("Beta({}, {})", lambda a, b: random.beta(a, b, shape), a, b)
        if kind == "positive":
            if self._chance(0.3):
                return "InverseGamma(12, 11)", 11 / random.gamma(12, size=shape)
            rate = self._rate(scope) if self._chance(0.2) else self._number(0.7, 1.5)
            return write("Gamma(8, 6 * {})", lambda b: random.gamma(8, size=shape) / 6 / b, rate)
        if kind == "real":
            parts = self._branching(self._mean, scope), self._spread(scope)
            return write("Normal({}, {})", lambda m, s: random.normal(m, s, shape), *parts)
        if kind == "simplex":
            return "Dirichlet([1, 2, 1.5])", random.dirichlet([1, 2, 1.5], shape)
        if kind == "category":
            weights = self._weights(scope)
            return write("Categorical({})", lambda p: self._categories(p, shape), weights)
        p = self._branching(self._unit, scope)
        if kind == "bool":
            return write("Bernoulli({})", lambda p: random.random(shape) < p, p)
        if self._chance(0.25):
            return write("Poisson({})", lambda rate: random.poisson(rate, shape), p)
        return write("Binomial(2, {})", lambda p: random.binomial(2, p, shape), p)

    def _chain(self, kind, name):
        draws = np.zeros((DRAWS, self.rows), bool if kind == "bool" else float)
        if kind == "bool":
            stay = self._unit(SCALAR)
            step = f"if {name}[prev(r)] {{ {stay.text} }} else {{ 0.3 }}"
            for t in range(self.rows):
                p = np.where(draws[:, t - 1], np.ravel(stay.value), 0.3) if t else 0.5
                draws[:, t] = self.random.random(DRAWS) < p
            return f"Bernoulli(if first(r) {{ 0.5 }} else {step})", draws
        sd = self._spread(SCALAR)
        for t in range(self.rows):
            draws[:, t] = self.random.normal(0.6 * draws[:, t - 1] * (t > 0), np.ravel(sd.value))
        return f"Normal(if first(r) {{ 0 }} else {{ 0.6 * {name}[prev(r)] }}, {sd.text})", draws

    def _add_unknown(self, name, kind):
        is_discrete = kind in ("bool", "count", "category")
        scope = self._one_of(SCALAR, GROUP, ROW, ROW if is_discrete else SCALAR)
        if kind == "table":
            self.lines.append(f"{name}[K] ~ Dirichlet(fill(1.5, K))")
            draws = self.random.dirichlet([1.5] * CATEGORIES, (DRAWS, CATEGORIES))
            labels = [range(CATEGORIES)]
        else:
            is_chain = scope == ROW and kind in ("bool", "real") and self._chance(0.4)
            law, draws = self._chain(kind, name) if is_chain else self._law(kind, scope)
            self.lines.append(_LOOPS[scope].format(f"{name}{_OWN_INDEX[scope]} ~ {law}"))
            labels = [[None], GROUPS, range(self.rows)][scope : scope + 1]
        self.unknowns.append(Unknown(name, kind, scope, draws))
        labels += [range(CATEGORIES)] * (draws.ndim - 2)
        for at in np.ndindex(draws.shape[1:]):
            parts = [
                str(axis[k]) for axis, k in zip(labels, at, strict=True) if axis[k] is not None
            ]
            self.truth[f"{name}[{','.join(parts)}]" if parts else name] = draws[:, *at]

    def _outcome(self):
        """The column's type, the law's text, a draw of the cells, and their log likelihood."""
        kind, shape = self._one_of(*self.unknowns).kind, (DRAWS, self.rows)
        if kind in ("simplex", "table") or (kind == "category" and self._chance(0.6)):
            text, p = self._weights(ROW)
            p = np.broadcast_to(p, (*shape, CATEGORIES))
            cells = self._categories(p[0], shape[1:])
            return "K", f"Categorical({text})", cells, np.log(p[:, np.arange(self.rows), cells])
        if kind == "unit":
            type, name, family, parts = "int", "Binomial(3, {})", stats.binom, [self._unit]
        elif kind == "positive" and self._chance(0.6):
            type, name, family, parts = "int", "Poisson({})", stats.poisson, [self._rate]
        else:
            type, name, family, parts = (
                "real",
                "Normal({}, {})",
                stats.norm,
                [self._mean, self._spread],
            )
        parts = [self._branching(make, ROW) for make in parts]
        values = [3] * (family is stats.binom) + [part.value for part in parts]
        values = [np.broadcast_to(value, shape) for value in values]
        cells = family.rvs(*(v[0] for v in values), size=self.rows, random_state=self.random)
        log_density = family.logpdf if type == "real" else family.logpmf
        return type, name.format(*(part.text for part in parts)), cells, log_density(cells, *values)

    def _add_observation(self, name):
        type, law, cells, log_likelihood = self._outcome()
        counted, cells, guard = np.ones(self.rows, bool), cells.tolist(), ""
        if self._chance(0.2):
            counted, guard = np.array(self.columns["flag"][1], bool), " where r.flag"
        if self.rows > 1 and self._chance(0.25):
            counted[1], cells[1] = False, None
        self.columns[name] = type, cells
        self.lines.append(f"for r in rows{guard} {{ r.{name} ~ {law} }}")
        self.log_weights += log_likelihood[:, counted].sum(axis=1)

    def _add_extras(self):
        """A constraint, and a value that only the joint distribution gets right."""
        if self._chance(0.15) and (p := self._read("unit", SCALAR)):
            self.lines.append(f"observe {p.text} > 0.3")
            self.log_weights[p.value[:, 0] <= 0.3] = -np.inf
        kinds = [u.kind for u in self.unknowns if u.kind not in ("simplex", "table")]
        parts = [self._read(self._one_of(*kinds), ROW) for _ in range(2)] if kinds else [None]
        if all(parts) and self.rows:
            text, value = write("sum(tanh({} * {}) for r in rows)", np.multiply, *parts)
            self.lines.append(f"let together = {text}")
            self.truth["together"] = np.tanh(np.broadcast_to(value * 1.0, (DRAWS, self.rows))).sum(
                1
            )


def weighted(values, weights):
    """The mean, and its standard error."""
    mean = weights @ values
    return mean, np.sqrt(weights**2 @ (values - mean) ** 2)


def assert_agrees(fit, model):
    result = fit.to_dict()
    assert fit.ok, result["diagnostics"]["messages"]
    likelihoods = np.exp(model.log_weights - model.log_weights.max())
    weights = likelihoods / likelihoods.sum()
    for name, values in model.truth.items():
        found, values = result["variables"][name], values.astype(float)
        mean, error = weighted(values, weights)
        sd = np.sqrt(weights @ (values - mean) ** 2)
        draws = fit[name].astype(float)
        # A rare value that no draw took leaves the reported error at zero.
        own_error = max(found["mcse_mean"], sd / np.sqrt(draws.size))
        is_exact = found["mcse_mean"] == 0 and found["sd"]
        assert (
            abs(found["mean"] - mean)
            <= LIMIT * np.hypot(error, 0 if is_exact else own_error) + 1e-9
        ), name
        assert abs(draws.mean() - mean) <= LIMIT * np.hypot(error, own_error) + 1e-9, name
        # The spread, as a share, whose error has a bound whatever the tails are.
        share, error = weighted(abs(values - mean) > 0.7 * sd, weights)
        effective = min(found["ess_bulk"] or np.inf, found["ess_tail"] or np.inf, draws.size) / 2
        gap = (abs(draws - mean) > 0.7 * sd).mean() - share
        assert abs(gap) <= LIMIT * np.hypot(error, 0.5 / np.sqrt(effective)), name
    if result["log_evidence"] is not None:
        truth = model.log_weights.max() + np.log(likelihoods.mean())
        error = likelihoods.std() / likelihoods.mean() / np.sqrt(len(likelihoods))
        error = np.hypot(error, result.get("log_evidence_se", 0))
        assert abs(result["log_evidence"] - truth) <= LIMIT * error + 1e-9
