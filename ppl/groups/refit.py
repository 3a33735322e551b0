"""One model, fitted to many data sets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ppl.binding.problem import Problem
from ppl.bound import BoundModel
from ppl.data import binding
from ppl.fit import Fit
from ppl.ir.model import Model
from ppl.planning.plan import Plan
from ppl.streaming.bound_data import BoundData
from ppl.streaming.reuse import SharingProblem, Store

if TYPE_CHECKING:
    from ppl.inference.protocol import Engine


class Refitter:
    """Compiles the model once for each rough size of data, and plans it once where the data leaves
    the plan as it was. Threads may share one."""

    def __init__(self, model: Model, *, cache: bool = True) -> None:
        self.model, self._cache, self._store = model, cache, Store()

    def bind(self, data: Any, scalars: Mapping[str, object] | None = None) -> BoundModel:
        """`data` is what `ppl.Model.bind` takes, or a `Dataset`."""
        return _Rebound(self.model, data, scalars, self._store, cache=self._cache)

    def fit(self, data: Any, scalars: Mapping[str, object] | None = None, **options: Any) -> Fit:
        return self.bind(data, scalars).fit(**options)


class _Rebound(BoundModel):
    def __init__(
        self,
        model: Model,
        data: Any,
        scalars: Mapping[str, object] | None,
        store: Store,
        *,
        cache: bool,
    ) -> None:
        self._store = store
        super().__init__(model, data, scalars, (), cache=cache, seconds=0.0, stand_in=False)

    def _bind(
        self, model: Model, data: Any, scalars: Mapping[str, object] | None, cache: bool
    ) -> BoundData:
        dataset = binding.load(model.schema, data, scalars)
        return BoundData.checked(SharingProblem(model, dataset, self._store, cache=cache))

    def _planned(self, method: str | Engine | None) -> tuple[Problem, Plan]:
        problem = self._data.problem
        if not isinstance(problem, SharingProblem) or not isinstance(method, str | None):
            return super()._planned(method)
        return problem.planned(method, lambda witness: self._plan(witness, method))
