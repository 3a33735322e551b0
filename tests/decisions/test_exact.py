"""Exact policies against brute force, and against dynamic programming."""

import itertools
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from support.commands import pplc

import ppl

EXAMPLES = Path(__file__).parents[2] / "examples"


def decide(source, data=None, **options):
    return ppl.compile(source).fit(data, seed=1, threads=1, **options)


class RandomDiagram:
    """Nodes in order. Each is a chance or a decision, with up to two earlier ones as parents."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.sizes = random.integers(2, 4, 8).tolist()
        self.decisions = sorted(random.choice(range(1, 8), random.integers(1, 4), False).tolist())
        self.parents = [
            random.choice(k, min(k, random.integers(3)), False).tolist() for k in range(8)
        ]
        self.tables = {}
        for k in set(range(8)) - set(self.decisions):
            shape = [self.sizes[p] for p in (*self.parents[k], k)]
            weights = random.integers(0, 5, shape)
            weights[..., 0] += weights.sum(axis=-1) == 0
            self.tables[k] = weights
        scopes = [random.choice(8, 2, False).tolist() for _ in range(4)]
        self.utilities = [(s, random.integers(-9, 10, [self.sizes[k] for k in s])) for s in scopes]
        self.likelihood = random.uniform(0.1, 0.9, self.sizes[0]).round(2)
        # One decision in two is told only whether its first parent is zero.
        self.is_coarse = {k: bool(random.integers(2)) for k in self.decisions}

    def given(self, k):
        return [(p, self.is_coarse[k] and place == 0) for place, p in enumerate(self.parents[k])]

    @property
    def source(self):
        def at(table, scope):
            return f"{table.tolist()}" + "".join(f"[x{k}]" for k in scope)

        lines = [f"dim D{k} = {size}" for k, size in enumerate(self.sizes)]
        for k in range(8):
            if k in self.tables:
                lines.append(f"x{k} ~ Categorical({at(self.tables[k], self.parents[k])})")
            else:
                told = ", ".join(f"x{p}" + " == 0" * coarse for p, coarse in self.given(k))
                lines.append(f"decide x{k} in D{k}" + f" given {told}" * bool(told))
        lines += [f"utility {at(table, scope)}" for scope, table in self.utilities]
        return "\n".join([*lines, f"observe true ~ Bernoulli({at(self.likelihood, [0])})"])

    def worlds(self):
        for x in itertools.product(*map(range, self.sizes)):
            weight = self.likelihood[x[0]]
            for k, table in self.tables.items():
                row = table[tuple(x[p] for p in self.parents[k])]
                weight *= row[x[k]] / row.sum()
            if weight:
                yield x, weight, sum(t[tuple(x[k] for k in s)] for s, t in self.utilities)

    def told(self, k, x):
        return {f"x{p}" + " == 0" * c: x[p] == 0 if c else x[p] for p, c in self.given(k)}

    def best(self, worlds, decisions):
        """The whole decision tree, with each total weighted by its probability."""
        if not decisions:
            return sum(weight * utility for _, weight, utility in worlds)
        k, branches = decisions[0], defaultdict(lambda: defaultdict(list))
        for world in worlds:
            branches[tuple(self.told(k, world[0]).values())][world[0][k]].append(world)
        return sum(
            max(self.best(w, decisions[1:]) for w in by.values()) for by in branches.values()
        )

    def follows(self, decisions, x):
        known = {}
        for k in self.decisions:
            known |= self.told(k, x)
            if decisions.choose(f"x{k}", known) != x[k]:
                return False
            known[f"x{k}"] = x[k]
        return True


@pytest.mark.parametrize("seed", range(25))
def test_a_random_diagram(seed):
    diagram = RandomDiagram(seed)
    fit, worlds = decide(diagram.source), list(diagram.worlds())
    followed = [world for world in worlds if diagram.follows(fit.decisions, world[0])]
    mass = sum(weight for _, weight, _ in followed)
    best = diagram.best(worlds, diagram.decisions) / mass
    assert fit.decisions.exact
    assert fit.decisions.expected_utility == pytest.approx(best, abs=1e-10)
    assert sum(w * utility for _, w, utility in followed) / mass == pytest.approx(best, abs=1e-10)
    for situations in fit.decisions.policy.values():
        mean = sum(s.probability * s.utilities[s.choose] for s in situations)
        assert mean == pytest.approx(best, abs=1e-10)
    last = sum(weight * x[7] for x, weight, _ in followed) / mass
    assert fit.to_dict()["variables"]["x7"]["mean"] == pytest.approx(last, abs=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_draws_find_the_same_worth(seed):
    source = RandomDiagram(seed).source
    exact, drawn = decide(source).decisions, decide(source, method="importance").decisions
    assert not drawn.exact and 0 < drawn.mcse < 0.3
    assert abs(drawn.expected_utility - exact.expected_utility) < 4 * drawn.mcse


def test_thirty_decisions_need_no_list_of_policies():
    """A machine is worn or not, and each period it is kept or mended."""
    lines = ['dim Act = ["keep", "mend"]', "worn[0] ~ Bernoulli(0.5)"]
    for t in range(30):
        lines += [
            f"decide act{t} in Act given worn[{t}]",
            f'worn[{t + 1}] ~ Bernoulli(0.2 + 0.7 * (act{t} == "keep" and worn[{t}]))',
            f'utility -3 * worn[{t}] - 4 * (act{t} == "mend")',
        ]
    found, value = decide("\n".join(lines)).decisions, np.zeros(2)
    for t in reversed(range(30)):
        fresh, stale = value @ [0.8, 0.2], value @ [0.1, 0.9]
        worths = np.array([[fresh, fresh - 4], [stale - 3, fresh - 7]])
        value = worths.max(axis=1)
        assert [(s.given, s.choose) for s in found.policy[f"act{t}"]] == [
            ({f"worn[{t}]": bool(worn)}, ("keep", "mend")[worths[worn].argmax()]) for worn in (0, 1)
        ]
    assert found.expected_utility == pytest.approx(value.mean())


def test_data_arrays_loops_and_forbidden_actions():
    source = """dim Site; data sites { site: Site, seen: bool, gain: real }
    rich[Site] ~ Bernoulli(0.5); hint[Site] ~ Bernoulli(0.3 + 0.4 * rich)
    for s in sites { s.seen ~ Bernoulli(if rich[s.site] { 0.8 } else { 0.2 }) }
    decide dig in Site given hint
    for s in sites { if s.site == dig { utility s.gain * rich[s.site] } }
    utility if dig == "c" { -inf } else { 0 }"""
    data = {"site": ["a", "b", "c"], "seen": [True, False, True], "gain": [1.0, 3.0, 9.0]}
    found, expected = decide(source, data).decisions, 0.0
    for a, b in itertools.product([False, True], repeat=2):
        joint = np.array([[0.2, 0.8], [0.8, 0.2]]) * [[0.7, 0.3][:: 1 - 2 * h] for h in (a, b)]
        worths = joint[:, 1] / joint.sum(axis=1) * [1, 3]
        expected += joint.sum(axis=1).prod() * worths.max()
        known = {"hint[a]": a, "hint[b]": b, "hint[c]": True}
        assert found.choose("dig", known) == "ab"[worths.argmax()]
    assert found.expected_utility == pytest.approx(expected)
    assert found.to_dict()["actions"]["dig"][0]["expected_utility"]["c"] is None


def test_what_is_remembered_is_listed_only_if_it_matters():
    source = """dim D = 2; a ~ Bernoulli(0.5); b ~ Bernoulli(0.5); c ~ Bernoulli(0.5)
    decide first in D given a, b; decide second in D given c
    utility (second == a) + 2 * (first == b)"""
    found = decide(source).decisions
    assert [list(s.given) for s in found.policy["second"]] == [["a", "c"]] * 4
    assert found.expected_utility == 3
    with pytest.raises(KeyError, match="it is given a, c"):
        found.choose("second", {"c": True})


def test_a_utility_needs_no_decision():
    found = decide("n ~ Binomial(10, 0.3); utility n^2").decisions
    assert (found.expected_utility, found.policy) == (pytest.approx(2.1 + 9), {})


def test_the_example():
    model = EXAMPLES / "decision" / "release.ppl"
    result = json.loads(pplc(model, "--json"))
    # With a canary: ship on quiet, where the joint chances are 0.765 if sound and 0.03 if faulty.
    assert result["expected_utility"] == pytest.approx(-2 + 0.765 * 20 - 0.03 * 150)
    assert result["policy"] == {
        "canary": [{"given": {}, "choose": "yes"}],
        "ship": [
            {"given": {"alarm": False}, "choose": "yes"},
            {"given": {"alarm": True}, "choose": "no"},
        ],
    }
    text = pplc(model)
    assert "alarm = true" in text and "best choices: 8.8 (exact)" in text
    assert pplc(model, "--json", "--given", "not faulty").count('"choose": "no"') == 1


@pytest.mark.parametrize("method", [None, "forward"])
@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("x ~ Bernoulli(0.4 * d + 0.4); utility x", "E0401", "under some choice"),
        ("utility [1, 2, 3][d + 1]", "E0404", "3"),
        ("utility log(d - 1)", "E0613", "not a number"),
        ("utility 1 / d", "E0613", "infinite"),
    ],
)
def test_a_choice_that_breaks_the_model(source, code, words, method):
    with pytest.raises(ppl.PplError) as caught:
        decide(f"dim D = 3; decide d in D; {source}", method=method)
    (found,) = caught.value.diagnostics
    assert found.code == code and words in found.message


@pytest.mark.parametrize(
    "middle",
    [
        "decide d in D given x",
        "let y[0] = x[1]; decide d in D given y[0]",
        "observe x[1]; decide d in D",
        "decide c in D given x[1]; decide d in D",
    ],
)
def test_a_decision_cannot_know_its_own_effect(middle):
    with pytest.raises(ppl.PplError) as caught:
        decide(f"dim D = 2; x[0] ~ Bernoulli(0.5); {middle}; x[1] ~ Bernoulli(d / 2); utility x[1]")
    assert caught.value.diagnostics[0].code == "E0230"


def test_evidence_on_the_start_of_a_chain():
    source = """dim D = 2; x[0] ~ Bernoulli(0.5); observe x[0]; decide d in D
    x[1] ~ Bernoulli(0.1 + 0.3 * x[0] + 0.5 * d); utility x[1] - 0.2 * d"""
    assert decide(source).decisions.expected_utility == pytest.approx(0.7)
