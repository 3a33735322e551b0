"""Problems that share their compiled code and their plans with others of the same model.

What is shared depends on the model and on rounded sizes alone, never on which data came first.
So a seed gives the same draws however the data sets are dealt out to threads and workers.
"""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.backend.kernel import Floats, Kernel
from ppl.binding.problem import Problem
from ppl.data.dataset import Dataset
from ppl.diagnostics import CompilerBug
from ppl.ir import Node
from ppl.ir.model import Model
from ppl.ir.schema import Dimension
from ppl.transform import pipeline
from ppl.transform.compress import Classes

if TYPE_CHECKING:
    from ppl.planning.plan import Plan

_T = TypeVar("_T")
_MOST_KERNELS, _MOST_PLANS = 512, 64
# A plan's caches grow a little with each use.
_MOST_USES = 1000
_LARGEST_EXACT_SIZE = 16
# With more rows than this, merging alike ones saves more time than running the passes takes.
_FEW_ROWS = 256


class Store:
    """The kernels of one model. Plans keep state while in use, so each thread has its own."""

    def __init__(self) -> None:
        self._kernels: OrderedDict[Hashable, Kernel] = OrderedDict()
        self._lock, self._local = threading.RLock(), threading.local()

    def kernel(self, key: Hashable, problem: Problem, build: Callable[[], Kernel]) -> Kernel:
        with self._lock:
            if (known := self._kernels.get(key)) is None:
                built = build()
                self._kernels[key] = built.without_data()
                if len(self._kernels) > _MOST_KERNELS:
                    self._kernels.popitem(last=False)
                return built
            self._kernels.move_to_end(key)
        kernel = known.with_data(problem.inputs)
        problem.running_seconds += kernel.setup_seconds
        return kernel

    @property
    def plans(self) -> dict[Hashable, _KeptPlan]:
        return cast("dict[Hashable, _KeptPlan]", vars(self._local).setdefault("plans", {}))


class _Rounded(Mapping[str, int]):
    """Sizes, rounded down to two binary digits."""

    def __init__(self, exact: Mapping[str, int]) -> None:
        self._exact = exact

    def __getitem__(self, key: str) -> int:
        size = self._exact[key]
        spare = size.bit_length() - 2 if size > _LARGEST_EXACT_SIZE else 0
        return size >> spare << spare

    def __iter__(self) -> Iterator[str]:
        return iter(self._exact)

    def __len__(self) -> int:
        return len(self._exact)


class _Unseen:
    """A `Classifier` that looks at no data."""

    def count(self, columns: Sequence[str], rows: Node | None, most: float) -> int | None:
        return None

    def classes(self, columns: Sequence[str], rows: Node | None) -> Classes:
        raise CompilerBug("rows were merged that were never counted")

    def extremes(self, column: str) -> tuple[float, float]:
        return math.nan, math.nan


class SharingProblem(Problem):
    def __init__(self, model: Model, dataset: Dataset, store: Store, *, cache: bool) -> None:
        super().__init__(model, dataset, cache=cache)
        self._store = store
        self._round_sizes()

    def _round_sizes(self) -> None:
        self._rounded = _Rounded(self.inputs.sizes)
        self.sizes = Sizes(self._rounded)

    def for_one_run(self) -> SharingProblem:
        other = cast(SharingProblem, super().for_one_run())
        other._round_sizes()
        return other

    def _shared(self, key: Hashable, build: Callable[[], Kernel]) -> Kernel:
        try:
            return self._store.kernel((key, *self._rounded.items()), self, build)
        finally:
            self._round_sizes()  # forgets what the passes assumed, if they ran

    def density_kernel(self, density: ir.Program, *, repeated: bool) -> Kernel:
        if max(self._rounded.values(), default=0) > _FEW_ROWS:
            return super().density_kernel(density, repeated=repeated)
        return self._shared(
            ("density", density, repeated),
            lambda: self._kernel(
                pipeline.with_gradient(density, self.sizes, _Unseen()), math.inf if repeated else 1
            ),
        )

    def kernel(self, program: ir.Program, calls: float = 1) -> Kernel:
        build = super().kernel
        return self._shared(("values", program, calls), lambda: build(program, calls))

    def sweep_kernel(self, sweep: ir.Program, start: ir.Program) -> Kernel:
        build = super().sweep_kernel
        return self._shared(("sweep", sweep, start), lambda: build(sweep, start))

    def _kernel(self, program: ir.Program, calls: float, start: ir.Program | None = None) -> Kernel:
        build = super()._kernel
        return self._shared((program, calls, start), lambda: build(program, calls, start))

    def planned(self, method: Hashable, plan: Callable[[Problem], Plan]) -> tuple[Problem, Plan]:
        """An earlier plan will do if this data gives the answers that its planner got."""
        problem, plans = self.for_one_run(), self._store.plans
        key = id(self.model), method, *self._rounded.items()
        kept = plans.get(key)
        if not kept or kept.uses > _MOST_USES or not kept.suits(problem):
            witness = _Witness(problem)
            made = plan(cast(Problem, witness))
            if witness.has_seen_data or self.model is not self.checked:
                return problem, made
            if len(plans) >= _MOST_PLANS:
                del plans[next(iter(plans))]
            kept = plans[key] = _KeptPlan(made, self.model, problem.model, witness.retire())
            problem = self.for_one_run()
        kept.uses += 1
        problem.use(kept.rewritten)
        return problem, replace(
            kept.plan, joint=kept.plan.joint.copy(), choices=dict(kept.plan.choices)
        )


_Question = tuple[Callable[[Problem], Any], Any]


@dataclass
class _KeptPlan:
    """Holding the `model` keeps its id from passing to another."""

    plan: Plan
    model: Model
    rewritten: Model
    questions: list[_Question]
    uses: int = field(default=0, init=False)

    def suits(self, problem: Problem) -> bool:
        return all(
            len(found := ask(problem)) == len(answer) and all(map(np.array_equal, found, answer))
            for ask, answer in self.questions
        )


class _Witness:
    """Stands in for a problem while it is planned, and notes what that reveals of the data."""

    _BLIND = (
        "model",
        "checked",
        "use",
        "dependence",
        "parents",
        "resolve_fixed",
        "sizes",
        "timing",
    )

    def __init__(self, problem: Problem) -> None:
        self._problem, self._questions = problem, list[_Question]()
        self.has_seen_data = self._is_retired = False

    def retire(self) -> list[_Question]:
        self._is_retired = True
        return self._questions

    def __getattr__(self, name: str) -> Any:
        if name not in self._BLIND:
            self._refuse_if_retired()
            self.has_seen_data = True
        return getattr(self._problem, name)

    def _refuse_if_retired(self) -> None:
        if self._is_retired:
            raise CompilerBug("a shared plan reads the data that it was made for")

    def _asked(self, ask: Callable[[Problem], _T]) -> _T:
        self._refuse_if_retired()
        self._questions.append((ask, answer := ask(self._problem)))
        return answer

    def evaluate(self, nodes: Sequence[Node]) -> list[Floats]:
        return self._asked(lambda problem: problem.evaluate(nodes))

    def whole_numbers(self, nodes: Sequence[Node]) -> list[int]:
        return self._asked(lambda problem: problem.whole_numbers(nodes))

    def labels(self, dimension: Dimension | None, size: int | None = None) -> Sequence[str] | range:
        return self._asked(lambda problem: problem.labels(dimension, size))
