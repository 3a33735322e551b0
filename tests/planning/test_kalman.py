"""Linear-Gaussian chains against a plain Kalman filter and smoother."""

import numpy as np
import pytest
from scipy import stats
from support.posteriors import ROWS, Grid, assert_exact, assert_moments, fit, methods, nodes

GAPS = {"y": [2, 3]}
SEEN = [None if t in GAPS["y"] else value for t, value in enumerate(ROWS["y"])]


def smoother(move, noise):
    """The state starts as a standard normal, and its first element is seen with unit noise."""
    move, noise = np.atleast_2d(move), np.atleast_2d(noise)
    mean, spread, evidence, filtered = np.zeros(len(move)), np.eye(len(move)), 0.0, []
    for value in SEEN:
        if value is not None:
            evidence += stats.norm.logpdf(value, mean[0], np.sqrt(spread[0, 0] + 1))
            gain = spread[:, 0] / (spread[0, 0] + 1)
            mean, spread = mean + gain * (value - mean[0]), spread - np.outer(gain, spread[0])
        filtered.append((mean, spread))
        mean, spread = move @ mean, move @ spread @ move.T + noise
    smoothed = [filtered.pop()]
    for mean, spread in reversed(filtered):
        ahead, (later_mean, later_spread) = move @ spread @ move.T + noise, smoothed[0]
        gain = spread @ move.T @ np.linalg.inv(ahead)
        step = gain @ (later_mean - move @ mean), gain @ (later_spread - ahead) @ gain.T
        smoothed.insert(0, (mean + step[0], spread + step[1]))
    means, spreads = map(np.array, zip(*smoothed, strict=True))
    return evidence, means, np.sqrt(np.diagonal(spreads, axis1=1, axis2=2))


VECTOR = "MvNormal([[1, 0.5], [0, 0.9]] @ x[t - 1], [[0.3, 0.1], [0.1, 0.2]])"
CHAINS = {
    """x[0] ~ Normal(0, 1); for t in 1..6 { x[t] ~ Normal(0.8 * x[t - 1], 0.5) }
    for r in rows { r.y ~ Normal(x[r], 1) }""": (0.8, 0.25),
    """for r in rows {
      x[r] ~ if first(r) { Normal(0, 1) } else { Normal(x[prev(r)], 2) }
      r.y ~ Normal(x[r], 1)
    }""": (1, 4),
    f"""x[0] ~ MvNormal([0, 0], identity(K)); for t in 1..6 {{ x[t] ~ {VECTOR} }}
    for r in rows {{ r.y ~ Normal(x[r][0], 1) }}""": (
        [[1, 0.5], [0, 0.9]],
        [[0.3, 0.1], [0.1, 0.2]],
    ),
}


@pytest.mark.parametrize("source", CHAINS, ids=["scalar", "prev", "vector"])
def test_a_chain_with_gaps_is_exact(source):
    found, (evidence, means, sds) = fit(source, empty=GAPS), smoother(*CHAINS[source])
    assert methods(found) == {"x": "kalman"}
    assert_exact(found, "x", stats.norm(means, sds))
    assert found.posterior.log_evidence == pytest.approx(evidence)


@pytest.mark.parametrize(
    ("prior", "step", "law", "ends", "system"),
    [
        ("HalfNormal(1)", "x[t - 1], v", stats.halfnorm, (0, 7), lambda v: (1, v**2)),
        ("Normal(0, 1)", "v * x[t - 1], 0.5", stats.norm, (-5, 5), lambda v: (v, 0.25)),
    ],
    ids=["scale", "coefficient"],
)
def test_a_chain_under_a_sampled_parameter(prior, step, law, ends, system):
    source = f"""v ~ {prior}; x[0] ~ Normal(0, 1); for t in 1..6 {{ x[t] ~ Normal({step}) }}
    for r in rows {{ r.y ~ Normal(x[r], 1) }}"""
    found, points = fit(source, empty=GAPS), nodes(*ends, 100)
    assert methods(found) == {"v": "nuts", "x": "kalman"}
    evidence, means, sds = map(
        np.array, zip(*(smoother(*system(v)) for v in points[0]), strict=True)
    )
    truth = Grid(lambda v: [law.logpdf(v), evidence[:, None]], v=points)
    truth.assert_matches(found)
    mean, square = (truth.weights @ part[..., 0] for part in (means, means**2 + sds**2))
    assert_moments(found, "x", mean, np.sqrt(square - mean**2))


def test_a_chain_may_start_at_another_unknown():
    source = """m ~ Normal(0, 1); let x[0] = m; for t in 1..6 { x[t] ~ Normal(x[t - 1], 0.5) }
    for r in rows { r.y ~ Normal(x[r], 1) }"""
    assert_moments(fit(source, empty=GAPS), "x", *smoother(1, 0.25)[1:])
