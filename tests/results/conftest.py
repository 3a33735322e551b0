import numpy as np
import pytest

from ppl.results.posterior import Axis, PlanStep, Posterior, Variable
from ppl.results.result import Result


@pytest.fixture
def make_fit():
    def make(*variables, **fields):
        defaults = {
            "plan": (PlanStep(("mu", "theta"), "nuts", "continuous and differentiable"),),
            "findings": (),
            "checks": (),
            "sampler_statistics": {},
            "seed": 7,
            "seconds": {"compile": 0.2, "inference": 0.05, "total": 0.7},
        }
        return Result(Posterior(variables, **defaults | fields), threads=1)

    return make


@pytest.fixture
def variables():
    """One of each kind, with two chains of 200 draws."""
    rng = np.random.default_rng(0)
    school, state = Axis("School", ["A", "B"]), Axis("State", range(2))

    def codes(count, *shape):
        return rng.integers(count, size=(2, 200, *shape)).astype(float)

    return (
        Variable("mu", "real", (), rng.normal(4, 3, (2, 200))),
        Variable("theta", "real", (school,), rng.normal([0, 10], 1, (2, 200, 2))),
        Variable("move", "real", (state, state), rng.random((2, 200, 2, 2))),
        Variable("wins", "bool", (), codes(2)),
        Variable("n", "int", (), codes(30)),
        Variable("z", "int", (), codes(2), categories=range(3)),
        Variable("oil", "label", (), codes(2), categories=["dry", "wet", "soaking"]),
        Variable(
            "y", "int", (Axis("rows", range(3)),), codes(9, 3), present=np.array([0, 0, 1], bool)
        ),
        Variable("fixed", "real", (), np.full((2, 200), 0.1), exact=True),
    )
