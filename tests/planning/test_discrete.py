"""Discrete unknowns against enumeration: their sums, their joint recovery and their Gibbs steps."""

import numpy as np
import pytest
from scipy import special, stats
from support.posteriors import ROWS, Grid, bind, cases, fit, methods, nodes, refusal

import ppl

b, k, n, x, y, w, g, c = ROWS.values()
BITS, UNIT, LINE = cases([0, 1], 6), nodes(0, 1, 24), nodes(-6, 6, 60)
bernoulli, beta, normal = stats.bernoulli.logpmf, stats.beta.logpdf, stats.norm.logpdf


@pytest.mark.parametrize(
    ("likelihood", "method"),
    [
        ("r.y ~ Normal(z[r] * m, 1)", None),
        ("if z[r] { r.y ~ Normal(m, 1) } else { r.y ~ Normal(0, 1) }", None),
        ("r.y ~ match z[r] { true => Normal(m, 1), false => Normal(0, 1) }", "gibbs"),
    ],
)
def test_a_mixture(likelihood, method):
    source = f"""p ~ Beta(2, 2); m ~ Normal(1, 1)
    for r in rows {{ z[r] ~ Bernoulli(p); {likelihood} }}
    let total = sum(z)"""
    found = fit(source, method)
    assert methods(found) == {
        "p": method or "nuts",
        "m": method or "nuts",
        "z": method or "enumerate",
    }
    truth = Grid(
        lambda p, m, z: [beta(p, 2, 2), normal(m, 1), bernoulli(z, p), normal(y, z * m)],
        p=UNIT, m=LINE, z=BITS,
    )  # fmt: skip
    truth.assert_matches(found, total=lambda z, **_: z.sum(-1))


def test_nested_plates_across_a_join():
    found = fit("""p ~ Beta(2, 2); u[G] ~ Bernoulli(p)
    for r in rows { z[r] ~ Bernoulli(if u[r.g] { 0.8 } else { 0.1 }); r.y ~ Normal(z[r], 0.7) }
    let alike = sum(z[r] == u[r.g] for r in rows)""")
    assert methods(found) == {"p": "nuts", "u": "enumerate", "z": "enumerate"}

    def density(p, u, z):
        return beta(p, 2, 2), bernoulli(u, p), bernoulli(z, 0.1 + 0.7 * u[:, g]), normal(y, z, 0.7)

    truth = Grid(density, p=UNIT, u=cases([0, 1], 4), z=BITS)
    truth.assert_matches(found, alike=lambda u, z, **_: (z == u[:, g]).sum(-1))


@pytest.mark.parametrize("order", ["", "by g"])
def test_hidden_markov_chains(order):
    source = """p ~ Beta(3, 1)
    for r in rows {
      z[r] ~ Bernoulli(if first(r) { 0.5 } else if z[prev(r)] { p } else { 1 - p })
      r.y ~ Normal(z[r], 0.7)
    }
    let moves = sum(z[r] != z[prev(r)] for r in rows where not first(r))"""
    found = fit(source, order=order)
    rows = np.argsort(g, kind="stable") if order else np.arange(6)
    linked = np.diff(g[rows]) == 0 if order else np.ones(5, bool)

    def density(p, z):
        moves = bernoulli(np.diff(z) == 0, p)[:, linked]
        return beta(p, 3, 1), moves, normal(y[rows], z, 0.7)

    assert methods(found)["z"] == "enumerate"
    truth = Grid(density, p=UNIT, z=BITS)
    truth.assert_matches(found, moves=lambda z, **_: (np.diff(z) != 0)[:, linked].sum(-1))


ABSORBING = """let z[0] = 0
for t in 1..6 { z[t] ~ Categorical([[0.5, 0.5], [0, 1]][z[t - 1]]) }"""


def absorbing(z):
    return np.log(np.c_[z[:, :1] == 0, np.array([[0.5, 0.5], [0, 1]])[z[:, :-1], z[:, 1:]]])


def test_a_chain_that_starts_with_let_is_exact():
    found = fit(ABSORBING + "\nfor r in rows { r.y ~ Normal(z[r], 0.7) }")
    assert found.posterior.log_evidence is not None
    Grid(lambda z: [absorbing(z), normal(y, z, 0.7)], z=BITS).assert_matches(found)


def test_a_constraint_that_holds_in_every_case_is_no_evidence():
    found = fit(ABSORBING, "forward")
    assert methods(found) == {"z": "forward"}
    Grid(lambda z: [absorbing(z)], z=BITS).assert_matches(found)
    assert refusal("a ~ Binomial(2, 0.5); z ~ Bernoulli(0.6 * a)", "forward").code == "E0502"


@pytest.mark.parametrize(
    "likelihood",
    [
        "for r in rows { r.y ~ Normal(r >= change, 1) }",
        "for t in 0..change { observe rows.y[t] + 0 ~ Normal(0, 1) }\n"
        "for t in change..6 { observe rows.y[t] + 0 ~ Normal(1, 1) }",
    ],
)
def test_a_change_point(likelihood):
    found = fit(f"change ~ DiscreteUniform(1, 5)\n{likelihood}")
    truth = Grid(
        lambda change: [np.log([0.2]), normal(y, np.arange(6) >= change)], change=cases(range(1, 6))
    )
    truth.assert_matches(found)


def test_a_network_with_given_and_query():
    source = """cloudy ~ Bernoulli(0.5); coin ~ Bernoulli(0.5)
    rain ~ Bernoulli(if cloudy { 0.8 } else { 0.2 }); hose ~ Binomial(2, 0.5 - 0.4 * cloudy)"""
    found = fit(source, given="rain + hose > 0", query="rain * hose")

    def density(cloudy, coin, rain, hose):
        prior = bernoulli(rain, 0.2 + 0.6 * cloudy) + stats.binom.logpmf(
            hose, 2, 0.5 - 0.4 * cloudy
        )
        return prior + np.log(0.25), np.log(rain + hose > 0)

    flag = cases([0, 1])
    truth = Grid(density, cloudy=flag, coin=flag, rain=flag, hose=cases(range(3)))
    truth.assert_matches(found, **{"rain * hose": lambda rain, hose, **_: rain * hose})
    assert found.to_dict()["variables"]["rain * hose"]["mcse_mean"] == 0


def test_a_fair_coin_that_nothing_reads_leaves_the_evidence_alone():
    found = fit("coin[G] ~ Bernoulli(0.5); p ~ Beta(1, 1); observe 1 ~ Binomial(3, p)")
    assert found.posterior.log_evidence == pytest.approx(np.log(0.25))


def test_a_variable_without_a_draw_is_not_taken_forward():
    own = "dist Tilted(p: unit) on bool { fn logpdf(x) { return log(if x { p } else { 1 - p }) } }"
    found = fit(f"{own}\np ~ Beta(2, 3); z ~ Tilted(p)")
    assert methods(found)["z"] == "enumerate"
    Grid(lambda p, z: [beta(p, 2, 3), bernoulli(z, p)], p=UNIT, z=cases([0, 1])).assert_matches(
        found
    )


def grid(side):
    return f"""dim Side = {side}
    lit[Side, Side] ~ Bernoulli(0.4)
    for i in Side {{
      for j in 1..{side} {{
        factor 0.6 * (lit[i, j] == lit[i, j - 1]) + 0.6 * (lit[j, i] == lit[j - 1, i])
      }}
    }}"""


@pytest.mark.parametrize("method", [None, "gibbs"])
def test_a_markov_network(method):
    def density(lit):
        square = lit.reshape(-1, 3, 3)
        alike = [(np.diff(square, axis=axis) == 0).reshape(-1, 6) for axis in (1, 2)]
        return bernoulli(lit, 0.4), 0.6 * np.hstack(alike)

    Grid(density, lit=cases([0, 1], 9)).assert_matches(fit(grid(3), method))


def test_past_the_cost_bound_it_is_gibbs_and_says_why():
    (step,) = bind(grid(30)).plan()
    assert step.method == "gibbs"
    assert "an exact sum would take over 200,000,000 steps" in step.why
    assert "an exact sum would take" in refusal(grid(30), "enumerate").message


def test_gibbs_steps_that_a_constraint_freezes_are_not_trusted():
    found = fit("dim D = 30; z[D] ~ Bernoulli(0.3); observe sum(z) == 8", "gibbs")
    assert methods(found) == {"z": "gibbs"}
    assert not found.ok


@pytest.mark.parametrize(
    "slab",
    [
        "v ~ Normal(0, 1); let effect[0] = on * v",
        "if on { effect[0] ~ Normal(0, 1) } else { let effect[0] = 0.0 }",
    ],
)
def test_spike_and_slab(slab):
    found = fit(f"on ~ Bernoulli(0.2); {slab}\nrows.y ~ Normal(effect[0], 1)")
    truth = Grid(
        lambda on, slab: [bernoulli(on, 0.2), normal(slab), normal(y, on * slab)],
        on=cases([0, 1]), slab=LINE,
    )  # fmt: skip
    truth.assert_matches(found, effect=lambda on, slab: on * slab)


@pytest.mark.parametrize(("prior", "method"), [("Beta(1, 1)", "nuts"), ("Beta(1, s)", "slice")])
def test_an_unknown_that_exists_in_one_branch(prior, method):
    """It is drawn in the other branch too, but only if its parameters are valid there."""
    found = fit(f"""s ~ Binomial(1, 0.5)
    if s == 1 {{ p ~ {prior}; rows.b ~ Bernoulli(p) }}
    else {{ rows.b ~ Bernoulli(0.5) }}""")
    assert methods(found)["p"] == method
    truth = Grid(lambda s, q: [bernoulli(b, np.where(s, q, 0.5))], s=cases([0, 1]), q=UNIT)
    truth.assert_matches(found)


TOPICS = "mix[G] ~ Dirichlet([0.5, 1]); words[K] ~ Dirichlet(fill(0.7, C))\n"
TOKEN = "z ~ Categorical(mix[r.g]); r.c ~ Categorical(words[z])"


def topic_posterior():
    """With the Dirichlet variables integrated out, and their means given the topics."""

    def concentrations(z):
        topics = np.eye(2)[z]
        mix = np.einsum("rg,srk->sgk", np.eye(4)[g], topics) + np.array([0.5, 1])
        return mix, np.einsum("srk,rc->skc", topics, np.eye(3)[c]) + 0.7

    def density(z):
        return [special.gammaln(a).sum(-1) - special.gammaln(a.sum(-1)) for a in concentrations(z)]

    truth = Grid(density, z=BITS)
    shares = (a / a.sum(-1, keepdims=True) for a in concentrations(truth.point["z"]))
    return [np.tensordot(truth.weights, share, 1) for share in shares]


@pytest.mark.parametrize(
    ("loops", "method"),
    [
        (f"for r in rows {{ {TOKEN} }}", "collapsed-gibbs"),
        (f"for g in G {{ for r in rows where r.g == g {{ {TOKEN} }} }}", "collapsed-gibbs"),
        (f"for r in rows {{ {TOKEN} }}", "gibbs"),
    ],
)
def test_a_topic_model(loops, method):
    found = fit(TOPICS + loops, method if method == "gibbs" else None)
    assert found.ok
    assert set(methods(found).values()) == {method}
    summary = found.summary()
    truth = np.concatenate([means.ravel() for means in topic_posterior()])
    assert (abs(summary["mean"].to_numpy() - truth) < 4.5 * summary["mcse_mean"].to_numpy()).all()


def test_documents_as_lists_of_words_get_collapsed_gibbs():
    source = """dim Word; dim Topic = 2; data docs { text: list[Word] }
    mix[docs] ~ Dirichlet(fill(0.5, Topic)); words[Topic] ~ Dirichlet(fill(0.1, Word))
    for d in docs { for w in d.text { z ~ Categorical(mix[d]); w ~ Categorical(words[z]) } }
    let apart = abs(words[0, "a"] - words[1, "a"])"""
    found = ppl.compile(source).fit({"docs": {"text": ["a b " * 30, "c d " * 30] * 4}}, seed=1)
    assert set(methods(found).values()) == {"collapsed-gibbs"}
    assert found["apart"].mean() == pytest.approx(0.5, abs=0.01)
    assert any("labels can switch" in finding.message for finding in found.posterior.findings)


@pytest.mark.parametrize(("centres", "switches"), [("0", True), ("[-3, 3]", False)])
def test_labels_switch_only_where_the_model_cannot_tell_them_apart(centres, switches):
    source = f"""dim K = 2; data rows {{ y: real }}
    w ~ Dirichlet(fill(2, K)); m[K] ~ Normal({centres}, {5 if switches else 0.5})
    for r in rows {{ z ~ Categorical(w); r.y ~ Normal(m[z], 1) }}"""
    heights = np.r_[np.linspace(-4, -2, 20), np.linspace(2, 4, 30)]
    found = ppl.compile(source).fit({"rows": {"y": heights}}, seed=1, threads=1)
    assert found.ok
    assert any("labels can switch" in f.message for f in found.posterior.findings) == switches
    np.testing.assert_allclose(np.sort(found["m"]).mean(axis=(0, 1)), [-3, 3], atol=0.05)
