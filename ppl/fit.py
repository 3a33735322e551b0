"""A fitted model, and what can be done with it next."""

from typing import TYPE_CHECKING

from ppl.inference.sample import Sample
from ppl.options import check_options
from ppl.results.posterior import Posterior
from ppl.results.result import Result

if TYPE_CHECKING:
    from ppl.comparison.loo import Loo


class Fit(Result):
    """Draws from a posterior, with their summaries and the verdict on them."""

    def __init__(self, posterior: Posterior, sample: Sample, threads: int = 1) -> None:
        super().__init__(posterior, threads)
        self.sample, self.threads = sample, threads

    def loo(self, leave_out: str | None = None) -> "Loo":
        """How well the model predicts each row, or each group of a dimension, from the rest."""
        from ppl.comparison.loo import loo

        check_options(leave_out=leave_out)
        return loo(self, leave_out)
