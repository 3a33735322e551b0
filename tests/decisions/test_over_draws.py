"""Decisions over a fitted posterior, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import ppl

BETS = """data flips { heads: bool }; dim Bet = ["pass", "play"]
p ~ Beta(2, 2); for f in flips { f.heads ~ Bernoulli(p) }"""
FLIPS = {"heads": [True, True, False, True]}


def decide(source, data=None, **options):
    return ppl.compile(source).fit(data, **{"seed": 1, "threads": 1} | options)


@pytest.mark.parametrize("method", [None, "nuts", "laplace"])
def test_an_action_changes_the_future(method):
    fit = decide(
        """dim Price = 3; rate ~ Gamma(2, 1); observe 30 ~ Poisson(5 * rate)
        decide price in Price
        sold ~ Poisson(rate * [1, 0.8, 0.3][price])
        utility (price + 1) * sold""",
        method=method,
    )
    (only,) = fit.decisions.policy["price"]
    for action, factor in enumerate([1, 1.6, 0.9]):
        assert abs(only.utilities[action] - 32 / 6 * factor) < 4 * only.mcse[action] < 0.35
    assert fit.ok and only.choose == 1 and (fit["price"] == 1).all()
    assert fit.decisions.expected_utility == pytest.approx(2 * fit["sold"].mean())


def test_paying_to_learn_before_a_second_decision():
    fit = decide(
        BETS
        + """; dim Trials = 2; decide buy in Trials
        wins ~ Binomial(4 * buy, p)
        decide bet in Bet given wins
        utility -0.5 * buy + 100 * (bet == "play") * (p - 0.6)""",
        FLIPS,
        draws=5000,
    )
    wins = np.arange(5)
    chances, gains = stats.betabinom.pmf(wins, 4, 5, 3), 100 * ((5 + wins) / 12 - 0.6)
    found = fit.decisions
    assert abs(found.expected_utility - (chances @ gains.clip(0) - 0.5)) < 4 * found.mcse < 0.4
    (first,) = found.policy["buy"]
    assert first.choose == 1 and abs(first.utilities[0] - 2.5) < 4 * first.mcse[0]
    for situation, count in zip(found.policy["bet"], wins, strict=True):
        assert situation.given == {"wins": count}
        assert situation.choose == ("play" if gains[count] > 0 else "pass")
        assert situation.probability == pytest.approx(chances[count], abs=0.015)
        assert abs(situation.utilities["play"] + 0.5 - gains[count]) < 4 * situation.mcse["play"]
    np.testing.assert_array_equal(fit["bet"] == "play", fit["wins"] >= 3)


def test_the_monte_carlo_error_is_the_spread_between_runs():
    """Metropolis steps make the draws far from independent."""
    bound = ppl.compile(BETS + '; decide bet in Bet; utility p * (bet == "play")').bind(FLIPS)
    runs = [
        bound.fit(method="metropolis", seed=s, draws=1000, threads=1).decisions for s in range(40)
    ]
    scores = [(run.expected_utility - 5 / 8) / run.mcse for run in runs]
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_a_near_tie_is_noted():
    fit = decide(BETS + '; decide bet in Bet; utility (p - 0.625) * (bet == "play")', FLIPS)
    assert fit.ok and "less than two Monte Carlo errors" in repr(fit).replace("\n    ", " ")


def test_a_policy_that_follows_noise_fails_the_verdict():
    fit = decide(
        """dim D = 2; x ~ Normal(0, 1); noise ~ DiscreteUniform(1, 2000)
        decide d in D given noise; utility d * x"""
    )
    assert not fit.ok and "follows their noise" in fit.posterior.findings[0].message


def test_checks_and_queries_see_the_policy():
    source = BETS + '; decide bet in Bet; utility p * (bet == "play")\n'
    fit = decide(source + 'check posterior.prob(bet == "play") == 1', FLIPS, query='bet == "pass"')
    assert fit.posterior.checks[0].passed and not fit['bet == "pass"'].any()


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("dim D = 20000; x ~ Normal(0, 1); decide d in D; utility x * d", "E0611"),
        ("dim D = 2; x[0] ~ Normal(0, 1); observe 1 ~ Normal(x[0], 1); decide d in D\n"
         "x[1] ~ Normal(d, 1); utility x[1]", "E0612"),
    ],
)  # fmt: skip
def test_a_refusal(source, code):
    with pytest.raises(ppl.PplError) as caught:
        decide(source)
    assert caught.value.diagnostics[0].code == code


def test_reports_follow_the_policy_under_a_small_memory_budget():
    source = "dim N = 50; dim D = 2; x[N] ~ Normal(1, 1); decide d in D; utility d * sum(x)"
    fit = decide(source, method="nuts", memory=1e-4, draws=500)
    assert fit.to_dict()["variables"]["d"]["mean"] == 1
    assert abs(fit.decisions.expected_utility - 50) < 4 * fit.decisions.mcse
