import numpy as np
import polars as pl
import pytest

import ppl


@pytest.fixture(scope="session")
def logistic():
    return ppl.compile("""
        data visits { x: real, y: bool }
        a ~ Normal(0, 2); b ~ Normal(0, 2)
        for v in visits { v.y ~ Bernoulli(sigmoid(a + b * v.x)) }""")


@pytest.fixture(scope="session")
def visits():
    """Its 40 stores have from about 10 to 100 rows."""
    rng = np.random.default_rng(0)
    store = rng.choice(40, 2000, p=np.linspace(5, 45, 40) / 1000)
    x = rng.normal(size=len(store))
    y = rng.logistic(size=len(store)) < x * (store - 20) / 10
    return pl.DataFrame({"store": [f"s{k}" for k in store], "x": x, "y": y})
