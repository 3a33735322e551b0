"""A fitted model, and what can be done with it next."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl.files import PAGE, Outputs, writing
from ppl.inference.sample import Sample
from ppl.options import check_options, chosen_seed, thread_count
from ppl.progress import Progress
from ppl.results.posterior import Posterior
from ppl.results.result import Result

if TYPE_CHECKING:
    from ppl.comparison.loo import Loo
    from ppl.forward.prediction import Prediction


class Fit(Result):
    """Draws from a posterior, with their summaries and the verdict on them."""

    def __init__(self, posterior: Posterior, sample: Sample, threads: int = 1) -> None:
        super().__init__(posterior, threads)
        self.sample, self.threads = sample, threads

    def array(self, name: str) -> Any:
        """A variable's draws as an xarray `DataArray`, with its dimensions and their labels."""
        from ppl.results.arviz_export import to_arviz

        exported = to_arviz([self._find(name).stored().as_list()], self.posterior)
        (array,) = exported["posterior"].data_vars.values()
        return array

    def loo(self, leave_out: str | None = None, *, refit: bool = False) -> "Loo":
        """How well the model predicts each row, or each group of a dimension, from the rest."""
        from ppl.comparison.loo import loo

        check_options(leave_out=leave_out)
        return loo(self, leave_out, refit)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained page of HTML, with the verdict, the plots and the model."""
        check_options(path=path)
        Outputs((path, PAGE)).spare(self.posterior.inputs)
        from ppl.report.fit_page import fit_page

        with writing(path) as temporary:
            temporary.write_text(fit_page(self), "utf-8")

    def to_arviz(self, log_likelihood: bool | None = None) -> Any:
        """The draws, the sampler's statistics and the observed data, for ArviZ. The pointwise
        `log_likelihood` comes too, by default unless it is vast."""
        from ppl.comparison.export import with_data

        return with_data(self, self._with_draws(), log_likelihood)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the draws and the fitted data to one file, which `Model.load_fit` reads."""
        from ppl.saved.writing import write_fit

        check_options(path=path)
        write_fit(self, self.sample, Path(path))

    def predict(
        self,
        new: Any = None,
        *,
        rows: Mapping[str, int] | int | None = None,
        refit: bool = False,
        draws: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> "Prediction":
        """Predicts the empty cells of `new` rows, which are given as data is, or of so many made-up
        `rows`. With neither, it fills in the fitted data. `refit` fits all the rows together."""
        from ppl.forward.predicting import predict, with_new_rows

        check_options(rows=rows, draws=draws, seed=seed, threads=threads, progress=progress)
        return predict(
            self.sample,
            self.posterior,
            with_new_rows(self.sample.problem, new, rows),
            refit=refit,
            draws=draws,
            seed=chosen_seed(seed),
            threads=self.threads if threads is None else thread_count(threads),
            progress=progress,
        )
