"""Power scaling, against a closed form and against ArviZ."""

import arviz
import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.report.sensitivity import sensitivities


@pytest.fixture(scope="module")
def fit():
    model = ppl.compile("data rows { y: real }\nmu ~ Normal(0, 1)\nrows.y ~ Normal(mu, 1)")
    return model.fit({"y": [3.0, 4.0, 5.0]}, seed=1, draws=5000)


def test_the_slope_of_the_mean(fit):
    # At power p the mean is 12 / (3 + p), and at 1 the standard deviation is 1 / 2.
    (found,) = sensitivities(fit.sample, fit.elements, 1)
    assert found.shift == pytest.approx(-12 / 16 * 2, rel=0.03)
    assert found.is_sensitive and found.cause == "mu"


def test_the_distances(fit):
    (found,), exported = sensitivities(fit.sample, fit.elements, 1), fit.to_arviz()
    log_prior = {"mu": stats.norm.logpdf(fit["mu"])}
    if arviz.__version__.startswith("0."):
        exported.add_groups(log_prior=exported.posterior.copy(data=log_prior))
        theirs = [arviz.psens(exported, component=part) for part in ("prior", "likelihood")]
    else:
        exported["log_prior"] = exported.posterior.to_dataset().copy(data=log_prior)
        theirs = [arviz.psense(exported, group=part) for part in ("prior", "likelihood")]
    expected = [float(np.asarray(own["mu"])) for own in theirs]
    assert [found.prior, found.likelihood] == pytest.approx(expected, rel=0.02)
