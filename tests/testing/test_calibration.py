"""Calibration passes each sound method, and fails samplers that are biased on purpose."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.testing import uniformity
from ppl.testing.suite import run_tests

ROWS = "data rows { y: real }\n"
NORMAL = ROWS + "mu ~ Normal(0, 1)\nrows.y ~ Normal(mu, 2)"
ROBUST = ROWS + "mu ~ Normal(0, 1)\n_sd ~ LogNormal(0, 0.3)\nrows.y ~ StudentT(5, mu, _sd)"
MODELS = {
    "conjugate": "data rows { y: int }\nrate ~ Gamma(3, 1)\nrows.y ~ Poisson(rate)",
    "enumerate": """data rows { y: bool }
        k ~ DiscreteUniform(1, 3)
        rare ~ Bernoulli(0.1)
        rows.y ~ Bernoulli(k / 5 + rare / 4)""",
    "kalman": ROWS
    + """for r in rows {
          x[r] ~ if first(r) { Normal(0, 1) } else { Normal(0.8 * x[prev(r)], 0.5) }
          r.y ~ Normal(x[r], 1)
        }""",
    "gibbs": """data rows { y: bool }
        p ~ Beta(2, 2)
        for r in rows { z[r] ~ Bernoulli(p); r.y ~ Bernoulli(if z[r] { 0.9 } else { 0.2 }) }""",
    "collapsed-gibbs": """dim Topic = 2
        dim Word = ["a", "b", "c"]
        data rows { y: Word }
        mix ~ Dirichlet(fill(1, Topic))
        words[Topic] ~ Dirichlet(fill(0.5, Word))
        for r in rows { topic ~ Categorical(mix); r.y ~ Categorical(words[topic]) }""",
    **dict.fromkeys(["nuts", "hmc", "mala", "metropolis", "slice"], ROBUST),
    "smc": NORMAL,
    "forward": "a ~ Exponential(1)\nb ~ Poisson(a)",
}


@pytest.fixture
def calibrated(tmp_path):
    def run(text, replications=50, **options):
        (tmp_path / "model.ppl").write_text(text)
        data = options.pop("data", {"y": [None] * 6} if "rows" in text else None)
        found = run_tests(tmp_path, data, calibrate=True, replications=replications, **options)
        return found.models[0].cases

    return run


@pytest.mark.parametrize("method", MODELS)
def test_a_sound_method_passes(method, calibrated):
    fits, ranks = calibrated(MODELS[method], 20 if method == "smc" else 50, method=method)
    assert method in fits.facts["methods"]
    assert (fits.outcome, ranks.outcome) == ("passed", "passed")
    assert "log likelihood" in ranks.facts["quantities"] or method == "forward"


class Tampered:
    """Draws from the normal posterior of NORMAL, with its centre and spread changed."""

    name, kind = "tampered", "chains"

    def __init__(self, change):
        self.change = change

    def run(self, density, request):
        slopes = [density([x])[1][0] for x in (0.0, 1.0)]
        precision = slopes[0] - slopes[1]
        mean, sd = self.change(slopes[0] / precision, precision**-0.5)
        return ppl.Draws(request.random.normal(mean, sd, (request.chains, 500, 1)))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda mean, sd: (mean, sd), None),
        (lambda mean, sd: (mean + 0.5 * sd, sd), "mu: the posterior is too high"),
        (lambda mean, sd: (mean, 0.6 * sd), "mu: the posterior is too narrow"),
        (lambda mean, sd: (mean, 1.7 * sd), "mu: the posterior is too wide"),
        # The ranks of mu cannot show that the data was ignored.
        (lambda mean, sd: (0, 1), "log likelihood: the posterior is too low"),
    ],
)
def test_a_biased_sampler_fails(change, fault, calibrated):
    _, ranks = calibrated(NORMAL, 130, method=Tampered(change))
    assert ranks.outcome == ("failed" if fault else "passed")
    assert fault is None or fault in " ".join(ranks.details)


def test_the_model_file_alone_will_do_and_the_threads_change_nothing(calibrated):
    one, two = (calibrated(ROBUST, 20, data=None, threads=threads) for threads in (1, 2))
    assert one == two
    assert list(one[1].facts["quantities"]) == ["mu", "_sd", "log likelihood"]


def test_a_cluster_gives_the_same_ranks(calibrated):
    assert calibrated(ROBUST, 20, cluster="local") == calibrated(ROBUST, 20)


def test_an_improper_prior_is_named(calibrated):
    (case,) = calibrated(NORMAL.replace("Normal(0, 1)", "Flat()"))
    assert case.outcome == "error"
    assert "`mu`" in case.details[0]


def test_a_program_does_not_rank_a_likelihood_that_it_cannot_compute(calibrated):
    text = ROWS + "mu ~ Normal(0, 1)\nfor r in rows { e ~ Bernoulli(0.5); r.y ~ Normal(mu + e, 3) }"
    _, ranks = calibrated(text, 20, method="smc", draws=200)
    assert list(ranks.facts["quantities"]) == ["mu"]


def test_a_model_with_decisions_is_refused(calibrated):
    (case,) = calibrated('dim Way = ["l", "r"]\nx ~ Bernoulli(0.5)\ndecide d in Way\nutility x')
    assert "E0771" in case.details[0]


def test_ranks_are_uniform_despite_ties_and_rounding():
    rng = np.random.default_rng(1)
    values = 0.1 * rng.poisson(0.3, (20, 20_000)) + 0.7
    truth = values[0] * (1 + 1e-15)
    assert stats.kstest(uniformity.ranks(truth, values[1:], rng), "uniform").pvalue > 0.01


def test_the_test_of_uniformity_keeps_its_level():
    rng = np.random.default_rng(2)
    p_values = np.array([uniformity.judge(rng.random(40)).p_value for _ in range(3000)])
    assert 0.03 < np.mean(p_values < 0.05) <= 0.05
    assert np.mean(p_values < 0.005) <= 0.008
