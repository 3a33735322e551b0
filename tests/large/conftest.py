import numpy as np
import pytest

import ppl

LABELERS = """
dim Account
dim Labeler
data votes { account: Account, labeler: Labeler, says: bool }
prevalence ~ Beta(2, 6)
skill[Labeler] ~ Beta(16, 4)
fake[Account] ~ Bernoulli(prevalence)
for v in votes {
  v.says ~ Bernoulli(if fake[v.account] { skill[v.labeler] } else { 1 - skill[v.labeler] })
}
let fakes = sum(fake)
"""

GROUPS = """
dim Group
data rows { group: Group, y: real }
mu ~ Normal(0, 5)
tau ~ HalfNormal(2)
theta[Group] ~ Normal(mu, tau)
for r in rows { r.y ~ StudentT(5, theta[r.group], 1) }
let odds = exp(theta)
"""


@pytest.fixture(scope="session")
def votes():
    random = np.random.default_rng(0)
    account, fake = np.repeat(np.arange(300), 3), random.random(300) < 0.3
    says = fake[account] ^ (random.random(900) < 0.15)
    return {"account": account, "labeler": random.integers(5, size=900), "says": says}


@pytest.fixture(scope="session")
def labelers(votes):
    return ppl.compile(LABELERS).bind(votes)


@pytest.fixture(scope="session")
def rows():
    random, group = np.random.default_rng(1), np.repeat(np.arange(60), 4)
    return {"group": group, "y": random.normal(1, 1, 60)[group] + random.normal(size=240)}


@pytest.fixture(scope="session")
def groups_source():
    return GROUPS


@pytest.fixture(scope="session")
def groups(rows):
    return ppl.compile(GROUPS).bind(rows)
