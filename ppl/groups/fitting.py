"""One independent fit for each value of a column."""

from __future__ import annotations

import hashlib
import inspect
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ppl.approximate.engines import find_engine
from ppl.bound import BoundModel
from ppl.data.assembly import assemble_given
from ppl.data.problems import Code, refusal
from ppl.data.sources import assign
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import inputs_of
from ppl.groups.executor import Executor, executor
from ppl.groups.results import GroupFits, Outcome
from ppl.groups.shipping import Shipped
from ppl.groups.splitting import Group, Groups
from ppl.ir.model import Model
from ppl.options import check_options, chosen_seed
from ppl.progress import Progress, Silent

# Groups go out several at a time, since a task costs a cluster about as much as a small fit.
_LARGEST_BUNDLE, _BUNDLES_A_WORKER = 16, 8
# Mistakes in the call, which no other group's data would mend.
_OF_THE_CALL = ("E0650", "E0701")


class GroupRun:
    """`paths` are the files that it reads, and `warnings` are about the data as a whole."""

    def __init__(
        self,
        model: Model,
        column: str,
        data: Any,
        scalars: Mapping[str, object] | None,
        cache: bool,
    ) -> None:
        self._started = time.perf_counter()
        given = assign(model.schema, data, scalars or {})
        self._model, self._column = Shipped(model, cache=cache), column
        self._groups = Groups(model.schema, given, column)
        self.paths = inputs_of(model.sources, given.paths)
        self.warnings = tuple(self._groups.warnings)
        if not self._groups.labels:
            raise refusal(Code.NO_GROUPS, "the data has no rows, so there are no groups")

    def fit(
        self,
        *,
        seed: int | None = None,
        threads: int | None = None,
        cluster: str | None = None,
        with_draws: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> GroupFits:
        """After Ctrl-C, or if the cluster is lost, it returns the groups that were finished."""
        check_options(seed=seed, threads=threads, cluster=cluster, progress=progress)
        inspect.signature(BoundModel.fit).bind(None, **options)
        find_engine(options.get("method"))  # refuses a name that is no method's
        if options.get("checkpoint"):
            raise PplError(Diagnostic("E0701", "a checkpoint is for one fit, not for groups"))
        seed = chosen_seed(seed)
        labels, done, interrupted = self._groups.labels, dict[str, Outcome](), False
        unfinished = PplError(Diagnostic("E0734", "the run stopped before this group was fitted"))
        with executor(cluster, threads) as pool:
            own_threads = 1 if cluster else max(pool.workers // len(labels), 1)
            task = _Task(self._model, seed, options | {"threads": own_threads}, with_draws)
            try:
                for outcome in self._outcomes(pool, task):
                    done[outcome.label] = outcome
                    (progress or Silent()).update("groups", len(done), len(labels))
            except KeyboardInterrupt:
                interrupted = True
            except PplError as error:
                if not done or error.diagnostics[0].code in _OF_THE_CALL:
                    raise
                unfinished = error
            finally:
                task.stop.set()
        outcomes = [done.get(label) or Outcome.of_error(label, unfinished) for label in labels]
        seconds = time.perf_counter() - self._started
        return GroupFits(
            self._column, outcomes, seed, seconds, self.warnings, interrupted, self.paths
        )

    def _outcomes(self, pool: Executor, task: _Task) -> Iterator[Outcome]:
        """A worker's death casts doubt on all that it held. Those groups are tried again alone."""
        suspects: list[Group] = []

        def set_aside(bundle: list[Group], error: PplError) -> list[Outcome]:
            suspects.extend(bundle)
            return []

        def give_up(bundle: list[Group], error: PplError) -> list[Outcome]:
            return [Outcome.of_error(bundle[0].label, error)]

        share = len(self._groups.labels) // (_BUNDLES_A_WORKER * pool.workers)
        bundles = _bundles(self._groups, min(max(share, 1), _LARGEST_BUNDLE))
        for outcomes in pool.map(task, bundles, set_aside):
            yield from outcomes
        for group in suspects:
            yield from next(pool.map(task, [[group]], give_up))


def _bundles(groups: Iterable[Group], size: int) -> Iterator[list[Group]]:
    remaining = iter(groups)
    return iter(lambda: list(islice(remaining, size)), [])


def group_seed(seed: int, label: str) -> int:
    """It depends on no other group, so adding or dropping one changes nothing else."""
    return int.from_bytes(hashlib.sha256(f"{seed} {label}".encode()).digest()[:4]) >> 1


class _Stop(threading.Event):
    """As a fit's `Progress`, it passes Ctrl-C on to a thread that would not get it."""

    def update(self, stage: str, done: int, total: int | None, detail: str = "") -> None:
        if self.is_set():
            raise KeyboardInterrupt

    def __reduce__(self) -> tuple[object, ...]:
        return _Stop, ()


@dataclass
class _Task:
    model: Shipped
    seed: int
    options: dict[str, Any]
    with_draws: bool
    stop: _Stop = field(default_factory=_Stop)

    def __call__(self, bundle: list[Group]) -> list[Outcome]:
        return [self._fit(group) for group in bundle if not self.stop.is_set()]

    def _fit(self, group: Group) -> Outcome:
        refitter, label = self.model.refitter, group.label
        try:
            schema = refitter.model.schema
            bound = refitter.bind(assemble_given(schema, group.data(schema)))
            fit = bound.fit(seed=group_seed(self.seed, label), progress=self.stop, **self.options)
            outcome = Outcome.of_fit(label, fit, bound.warnings)
            return replace(outcome, draws=fit.draws()) if self.with_draws else outcome
        except PplError as error:
            if error.diagnostics[0].code in _OF_THE_CALL:
                raise
            return Outcome.of_error(label, error)
        except Exception as error:
            return Outcome.of_fault(label, error)
