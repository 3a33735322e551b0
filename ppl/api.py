"""A checked model. Nothing here loads NumPy or LLVM until there is data."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ppl.check.checker import check
from ppl.diagnostics import Diagnostic, Source
from ppl.options import check_options, chosen_seed, thread_count
from ppl.syntax.parser import parse_cached, read_source

if TYPE_CHECKING:
    from ppl.bound import BoundModel
    from ppl.explain.explanation import Explanation
    from ppl.fit import Fit
    from ppl.forward.simulating import Simulation, Truth
    from ppl.groups.fitting import GroupRun
    from ppl.groups.results import GroupFits
    from ppl.ir import model as ir_model
    from ppl.ir.schema import Schema
    from ppl.training.trained import Trained


def load(
    path: str | os.PathLike[str], *, given: Sequence[str] = (), query: Sequence[str] = ()
) -> Model:
    """Reads and checks a model file. Raises PplError, with all its mistakes, if it has any.

    `given` and `query` are as for `bind`, and become part of the model, which is checked just once.
    """
    check_options(path=path, given=given, query=query)
    return Model(read_source(Path(path)), Path(path), _listed(given), _listed(query))


def compile(source: str, name: str = "<model>") -> Model:
    """Checks a model given as text. Its imports are relative to the working directory."""
    check_options(source=source)
    return Model(Source(name, source), None)


def _listed(texts: Sequence[str] | str) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


class Model:
    def __init__(
        self,
        source: Source,
        path: Path | None,
        given: Sequence[str] = (),
        query: Sequence[str] = (),
    ) -> None:
        started = time.perf_counter()
        self._source, self._path = source, path
        self._folder = path.parent if path else Path()
        self._given, self._query = given, query
        self._checked = check(source, self._folder, given, query)
        self._seconds = time.perf_counter() - started

    def __repr__(self) -> str:
        return f"<ppl.Model {self._source.name}>"

    def _repr_html_(self) -> str:
        from ppl.report.notebook import of_model

        return of_model(self._checked)

    @property
    def checked(self) -> ir_model.Model:
        """The model as the compiler's stages take it."""
        return self._checked

    @property
    def schema(self) -> Schema:
        """The dimensions, tables and data values that the model declares."""
        return self._checked.schema

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What is valid, but cannot be run or is probably a mistake."""
        from ppl.lint.structure import model_warnings
        from ppl.syntax.names import Names

        return model_warnings(self._checked, Names(parse_cached(self._source)))

    def bind(
        self,
        data: Any = None,
        *,
        set: Mapping[str, object] | None = None,
        given: Sequence[str] | str = (),
        query: Sequence[str] | str = (),
        cache: bool = True,
        stand_in: bool = False,
    ) -> BoundModel:
        """Reads the data, and checks it against the model.

        `data` is a path, a Polars or pandas frame, a dict of columns or of tables, or a list of
        these. `set` gives `data` scalars, `given` further conditions to observe, and `query`
        further expressions to report. Without `cache`, the model's code is compiled afresh.
        With `stand_in` and no data, it binds made-up data, which can be planned but not fitted.
        """
        from ppl.bound import BoundModel

        check_options(set=set, given=given, query=query)
        model = self._checked
        if given or query:
            given, query = [*self._given, *_listed(given)], [*self._query, *_listed(query)]
            model = check(self._source, self._folder, given, query)
        paths = (*filter(None, [self._path]), *model.imported)
        return BoundModel(
            model, data, set, paths, cache=cache, seconds=self._seconds, stand_in=stand_in
        )

    def explain(self, data: Any = None, *, method: str | None = None, **inputs: Any) -> Explanation:
        """`bind`, on made-up data if there is none, and then `BoundModel.explain`."""
        return self.bind(data, stand_in=True, **inputs).explain(method)

    def fit(
        self,
        data: Any = None,
        *,
        set: Mapping[str, object] | None = None,
        given: Sequence[str] | str = (),
        query: Sequence[str] | str = (),
        cache: bool = True,
        **options: Any,
    ) -> Fit:
        """`bind`, and then `BoundModel.fit` with the other options."""
        return self.bind(data, set=set, given=given, query=query, cache=cache).fit(**options)

    def fit_by(
        self,
        column: str,
        data: Any,
        *,
        set: Mapping[str, object] | None = None,
        cache: bool = True,
        **options: Any,
    ) -> GroupFits:
        """One independent fit for each value of a column, in parallel, with the options of `fit`.

        Only the summaries are kept, unless `with_draws` is set.
        """
        return self.groups(column, data, set=set, cache=cache).fit(**options)

    def groups(
        self, column: str, data: Any, *, set: Mapping[str, object] | None = None, cache: bool = True
    ) -> GroupRun:
        """Reads and splits the data for `fit_by`."""
        from ppl.groups.fitting import GroupRun

        check_options(column=column, set=set)
        return GroupRun(self._checked, column, data, set, cache)

    def simulate(
        self,
        data: Any = None,
        *,
        set: Mapping[str, object] | None = None,
        rows: Mapping[str, int] | int | None = None,
        truth: Truth | Sequence[Truth] = (),
        datasets: int = 1,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Simulation:
        """Draws the unknowns from their priors, and then every observed cell.

        `data` may lack the columns that are drawn, and `rows` sizes the tables that it lacks.
        `truth` fixes unknowns: a dict by name, a JSON file, or a list of these.
        """
        from ppl.forward.simulating import Simulation

        check_options(
            set=set, rows=rows, truth=truth, datasets=datasets, seed=seed, threads=threads
        )
        return Simulation(
            self._checked,
            data,
            scalars=set or {},
            rows=rows,
            truth=truth if isinstance(truth, list | tuple) else [cast("Truth", truth)],
            datasets=datasets,
            seed=chosen_seed(seed),
            threads=thread_count(threads),
        )

    @property
    def is_trainable(self) -> bool:
        """Whether it has a `param`."""
        return self._checked.is_trainable

    def train(
        self,
        data: Any = None,
        *,
        set: Mapping[str, object] | None = None,
        cache: bool = True,
        **options: Any,
    ) -> Trained:
        """`bind`, and then `BoundModel.train` with the other options."""
        return self.bind(data, set=set, cache=cache).train(**options)

    def load_trained(self, path: str | os.PathLike[str]) -> Trained:
        """What `Trained.save` wrote. Raises PplError if the model has changed since."""
        from ppl.training.saving import read_trained

        check_options(path=path)
        return read_trained(Path(path), self._checked)

    def load_fit(self, path: str | os.PathLike[str]) -> Fit:
        """A fit that `Fit.save` wrote. Raises PplError if the model has changed since."""
        from ppl.fit import Fit
        from ppl.saved.reading import read_fit

        check_options(path=path)
        with_options = partial(check, self._source, self._folder)
        return Fit(*read_fit(Path(path), self._checked, with_options), thread_count(None))
