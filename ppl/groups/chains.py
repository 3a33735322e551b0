"""One fit's chains on a cluster. The workers advance them, and this process steers."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from ppl.diagnostics import Diagnostic, PplError
from ppl.groups.executor import executor
from ppl.groups.shipping import Texts
from ppl.inference.density import Density
from ppl.planning import planner
from ppl.recursion import deep_recursion
from ppl.sampling.legs import Leg, advance
from ppl.sampling.settings import Settings
from ppl.streaming.bound_data import BoundData, bind


@contextmanager
def on_cluster(
    address: str, data: BoundData, method: object, settings: Settings
) -> Iterator[Settings]:
    """Gives settings under which the chains run on the workers."""
    if not isinstance(method, str | None):
        raise PplError(Diagnostic("E0701", "an engine of your own cannot run on a cluster"))
    with executor(address, settings.threads) as pool:
        runner = _Runner(
            Texts.of(data.problem.checked),
            data.portable,
            method,
            replace(settings, checkpoint=None),
        )
        yield replace(settings, elsewhere=partial(pool.map, runner))


class _PerThread(threading.local):
    """A density's tuning is its own state, so threads cannot share one."""

    density: Density | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return _PerThread, ()


@dataclass
class _Runner:
    texts: Texts
    data: object
    method: str | None
    settings: Settings
    own: _PerThread = field(default_factory=_PerThread)

    def __call__(self, leg: Leg) -> Leg:
        self.own.density = self.own.density or self._compiled()
        return advance(self.own.density, self.settings, leg)

    @deep_recursion()
    def _compiled(self) -> Density:
        problem = bind(self.texts.checked(), self.data, None, True).problem.for_one_run()
        plan, pooling = planner.plan(problem, self.method), self.settings.pooling
        return Density(problem, plan.sampled, recentring=True, plan=plan, pooling=pooling)
