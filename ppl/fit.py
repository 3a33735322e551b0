"""A fitted model, and what can be done with it next."""

from ppl.inference.sample import Sample
from ppl.results.posterior import Posterior
from ppl.results.result import Result


class Fit(Result):
    """Draws from a posterior, with their summaries and the verdict on them."""

    def __init__(self, posterior: Posterior, sample: Sample, threads: int = 1) -> None:
        super().__init__(posterior, threads)
        self.sample, self.threads = sample, threads
