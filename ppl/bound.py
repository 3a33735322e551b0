"""A model with its data."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppl.approximate.engines import find_engine, plan_for
from ppl.binding.problem import Problem
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import ANY, Outputs, inputs_of
from ppl.fit import Fit
from ppl.inference.density import Density
from ppl.inference.engine import infer
from ppl.inference.fallback import Attempt, with_fallback
from ppl.inference.protocol import Engine, LogDensity
from ppl.ir.model import Model, Utility
from ppl.ir.printer import show
from ppl.options import check_options, thread_count
from ppl.planning import planner
from ppl.planning.plan import Plan
from ppl.progress import Progress, Silent
from ppl.recursion import deep_recursion
from ppl.results.posterior import PlanStep, Posterior
from ppl.sampling.settings import Settings, pick_seed
from ppl.streaming.bound_data import BoundData, bind

if TYPE_CHECKING:
    from ppl.explain.explanation import Explanation
    from ppl.training.trained import Trained


class BoundModel:
    """`warnings` are about the data, and `paths` are the files that were read."""

    @deep_recursion()
    def __init__(
        self,
        model: Model,
        data: Any,
        scalars: Mapping[str, object] | None,
        paths: tuple[Path, ...],
        *,
        cache: bool,
        seconds: float,
        stand_in: bool,
    ) -> None:
        started = time.perf_counter()
        made_up = _made_up(model, dict(scalars or {})) if stand_in and data is None else None
        self._is_made_up = made_up is not None
        self._data = (
            BoundData(Problem(model, made_up, cache=cache))
            if made_up
            else self._bind(model, data, scalars, cache)
        )
        dataset, self._notes = self._data.problem.dataset, self._data.notes
        self.warnings = () if made_up else dataset.warnings
        self.paths = inputs_of(model.sources, (*paths, *dataset.paths))
        self._binding_seconds = seconds + time.perf_counter() - started
        self._checking_seconds = seconds + self._data.checking_seconds

    def _bind(
        self, model: Model, data: Any, scalars: Mapping[str, object] | None, cache: bool
    ) -> BoundData:
        return bind(model, data, scalars, cache)

    @property
    def _problem(self) -> Problem:
        """With every row: a table that was reduced to sums is read again."""
        return self._data.whole

    @property
    def problem(self) -> Problem:
        """For one run of other code on the model and its data."""
        return self._problem.for_one_run()

    @property
    def prior_warnings(self) -> tuple[Diagnostic, ...]:
        """The priors that are far from the data's scale."""
        from ppl.lint.scales import scale_warnings

        unfit = self._is_made_up or self._data.glance.model.unsupported
        return () if unfit else scale_warnings(self._data.glance.for_one_run())

    @deep_recursion()
    def plan(self, method: str | Engine | None = None) -> tuple[PlanStep, ...]:
        """Which method each unknown would get, and why."""
        if self.is_program(method):
            from ppl.programs.explaining import plan_of

            return plan_of(self.problem, method)
        return self._planned(method)[1].steps

    @deep_recursion()
    def explain(self, method: str | Engine | None = None) -> Explanation:
        """Each unknown's kind and method, the rewrites, and the model's graph."""
        from ppl.explain.explanation import explain

        notes, drawn = self._data.remarks, self._data.unreduced
        if self.is_program(method):
            from ppl.programs.explaining import explain_program

            return explain_program(self.problem, method, notes, stand_in=self._is_made_up)
        return explain(*self._planned(method), notes, stand_in=self._is_made_up, drawn=drawn)

    def is_program(self, method: str | Engine | None = None) -> bool:
        """Whether it would run as a program, of which a fit keeps only what is reported."""
        check_options(method=method)
        return self._data.problem.checked.is_open or method in ("search", "smc")

    def _planned(self, method: str | Engine | None) -> tuple[Problem, Plan]:
        problem = self._data.problem.for_one_run()
        return problem, self._plan(problem, method)

    def _plan(self, problem: Problem, method: str | Engine | None) -> Plan:
        check_options(method=method)

        def plan() -> Plan:
            if engine := find_engine(method):
                return plan_for(problem, engine)
            return planner.plan(problem, cast("str | None", method))

        try:
            model = problem.model
            if model.unsupported or not any(isinstance(s, Utility) for s in model.statements):
                return plan()
            from ppl.decisions.planning import plan_decisions

            return plan_decisions(problem, plan, may_be_exact=method in (None, "enumerate"))
        except PplError as error:
            if not self._is_made_up or error.diagnostics[0].code.startswith("E05"):
                raise
            hint = "this happened on made-up data, which may not suit the model: give your own"
            raise PplError(*(replace(found, hint=hint) for found in error.diagnostics)) from None

    def _require_real_data(self) -> None:
        if self._is_made_up:
            raise PplError(Diagnostic("E0701", "made-up data can be planned, but not fitted"))

    @deep_recursion()
    def fit(
        self,
        *,
        method: str | Engine | None = None,
        chains: int = 4,
        draws: int | None = None,
        warmup: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        metric: str = "auto",
        target_accept: float | None = None,
        keep: Sequence[str] | str = (),
        memory: float = 1.0,
        checkpoint: str | os.PathLike[str] | None = None,
        cluster: str | None = None,
        beam: int | None = None,
        top: int | None = None,
        progress: Progress | None = None,
    ) -> Fit:
        """Infers the posterior. Without `draws` (a chain), it runs until diagnostics pass.

        Draws are stored for the variables to `keep`, and for others within `memory` gigabytes.
        A run that was killed goes on from its `checkpoint` file.
        The chains run on a Dask `cluster` if one is given: a scheduler's address, or `local`.
        `beam` is the width of a search, and `top` how many of the likeliest results to list.
        After Ctrl-C it returns what was drawn, in a fit that is not `ok`.
        """
        check_options(chains=chains, draws=draws, warmup=warmup, seed=seed, threads=threads)
        check_options(metric=metric, target_accept=target_accept, progress=progress)
        check_options(keep=keep, memory=memory, checkpoint=checkpoint, cluster=cluster)
        check_options(beam=beam, top=top)
        path = None if checkpoint is None else Path(checkpoint)
        Outputs((path, ANY)).spare(self.paths)
        self._require_real_data()
        started = time.perf_counter()
        settings = Settings(
            chains=chains,
            draws=draws,
            warmup=warmup,
            seed=pick_seed(path) if seed is None else int(seed),
            threads=thread_count(threads),
            metric=metric,
            target_accept=target_accept,
            keep=(keep,) if isinstance(keep, str) else tuple(sorted(keep)),
            memory=float(memory),
            checkpoint=path,
        )

        def timed(posterior: Posterior) -> Posterior:
            elapsed, running = time.perf_counter() - started, posterior.seconds["running"]
            seconds = {
                "compile": self._checking_seconds + elapsed - running,
                "inference": posterior.seconds["inference"],
                "total": self._binding_seconds + elapsed,
            }
            return replace(posterior, seconds=seconds, inputs=self.paths)

        if self.is_program(method) or (beam, top) != (None, None):
            from ppl.programs.methods import Request
            from ppl.programs.running import run_program

            if cluster is not None:
                raise PplError(Diagnostic("E0701", "a program cannot run on a cluster"))
            request = Request(method, beam, top)
            return run_program(
                self.problem, request, settings, self._notes, progress or Silent(), timed
            )
        attempt = functools.partial(self._attempt, cluster, progress or Silent())
        posterior, sample = with_fallback(attempt, method, settings)
        return Fit(timed(posterior), self._data.with_rows(sample), settings.threads)

    def _attempt(
        self,
        cluster: str | None,
        progress: Progress,
        method: str | Engine | None,
        settings: Settings,
    ) -> Attempt:
        problem, plan = self._planned(method)
        settings = replace(settings, method=plan.kernel)
        with ExitStack() as stack:
            if cluster is not None:
                from ppl.groups.chains import on_cluster

                settings = stack.enter_context(on_cluster(cluster, self._data, method, settings))
            return plan, *infer(problem, plan, settings, self._notes, progress)

    def train(
        self, *, seed: int | None = None, progress: Progress | None = None, **options: Any
    ) -> Trained:
        """Learns the `param`s, with `epochs`, `batch`, `rate`, `holdout`, `patience` and `beam`."""
        from ppl.training.options import Options
        from ppl.training.training import train

        self._require_real_data()
        return train(self.problem, Options(**options), seed, progress)

    @functools.cached_property
    @deep_recursion()
    def density(self) -> LogDensity:
        """The normalised log density, with the transforms' Jacobians, on native code.

        The coordinates follow the model's `~` statements in order, without non-centring.
        """
        self._require_real_data()
        problem, plan = self._planned("nuts")
        return LogDensity(
            Density(problem, plan.sampled, recentring=False, plan=plan), thread_count(None)
        )

    @property
    def dimension(self) -> int:
        """How many unconstrained coordinates the continuous unknowns take."""
        return self.density.dimension

    def log_density_gradient(self, x: ArrayLike) -> tuple[float, NDArray[np.float64]]:
        """The value of `density`, and its gradient."""
        return self.density(x)

    def constrain(self, x: ArrayLike) -> dict[str, NDArray[np.float64]]:
        """The unknowns at these coordinates, behind any leading axes of `x`."""
        return self.density.constrain(x)

    @deep_recursion()
    def emit(self, form: Literal["ir", "llvm"], method: str | Engine | None = None) -> str:
        """The log density and its gradient, as the sampler would run them."""
        check_options(form=form)
        if self.is_program(method):
            from ppl.programs.explaining import emit_program

            return emit_program(self.problem, form, method)
        problem, plan = self._planned(method)
        kernel = Density(problem, plan.sampled, recentring=True, plan=plan).kernel
        return kernel.text if form == "llvm" else show(kernel.program)


def _made_up(model: Model, scalars: dict[str, object]) -> Dataset | None:
    from ppl.explain.stand_in import lacks_data, stand_in_dataset

    return stand_in_dataset(model, scalars) if lacks_data(model, scalars) else None
