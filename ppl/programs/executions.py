"""The weighted executions that a method has found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppl.backend.kernel import Floats
from ppl.machine.outputs import Output
from ppl.results.posterior import Finding

# A search counts as exact if it leaves less than this share of the posterior.
GOOD_ENOUGH = 1e-6


@dataclass
class Executions:
    """`values` and `lists` are as a machine gives them, and the `shares` add up to 1.

    Those of a search are `listed` once each. `facts` go into the result as they are.
    """

    outputs: Sequence[Output]
    shares: Floats
    values: Floats
    lists: Floats
    log_evidence: float
    listed: bool
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, float] = field(default_factory=dict)

    @property
    def is_approximate(self) -> bool:
        return self.facts.get("mass_left", 0) >= GOOD_ENOUGH

    @property
    def is_exact(self) -> bool:
        return self.listed and not self.is_approximate


def log_total(logs: Floats) -> float:
    top = float(logs.max(initial=-np.inf))
    return top + float(np.log(np.exp(logs - top).sum())) if top > -np.inf else top


def spread_evenly(shares: Floats, count: int, random: np.random.Generator) -> np.ndarray:
    """Systematic resampling. Repeats stay side by side, where the diagnostics can see them."""
    totals = np.cumsum(shares)
    chosen = np.searchsorted(totals, (np.arange(count) + random.random()) * totals[-1] / count)
    return np.asarray(np.minimum(chosen, len(shares) - 1))
