"""Testing the models in some files and folders."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ppl import api
from ppl.data.formats import file_title, is_data_file
from ppl.diagnostics import Diagnostic, PplError
from ppl.explain.stand_in import lacks_data
from ppl.files import ANY, FilePath, Outputs, refuse_overwriting, writing
from ppl.groups.executor import Executor, executor
from ppl.options import check_options
from ppl.progress import Progress, Silent
from ppl.syntax.files import model_files
from ppl.testing import calibration
from ppl.testing.baseline import Baseline, summaries
from ppl.testing.fitting import Fits, against_baseline, fit_cases
from ppl.testing.outcomes import Case, Outcomes, Tested

_RANGES = {"replications": (20, 10**6), "max_draws": (1, 10**9)}


def run_tests(
    models: FilePath | Iterable[FilePath],
    data: Any = None,
    *,
    set: Mapping[str, object] | None = None,
    baseline: FilePath | None = None,
    record: bool = False,
    strict: bool = False,
    max_draws: int = 64_000,
    calibrate: bool = False,
    replications: int = 500,
    cluster: str | None = None,
    junit: FilePath | None = None,
    method: Any = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    seed: int = 1,
    threads: int | None = None,
    progress: Progress | None = None,
    on_result: Callable[[Tested], None] = lambda tested: None,
) -> Outcomes:
    """Tests each model, or each in a folder. The options are those of `pplc test`.

    A mistake in one model is an outcome like any other. `on_result` gets each as it is done.
    """
    options = {"method": method, "chains": chains, "draws": draws, "warmup": warmup}
    check_options(**options, set=set, seed=seed, threads=threads, progress=progress)
    _check_numbers(replications=replications, max_draws=max_draws)
    _check_modes(calibrate=calibrate, baseline=bool(baseline), record=record, cluster=bool(cluster))
    paths = model_files(map(Path, [models] if isinstance(models, str | os.PathLike) else models))
    Outputs((junit, ANY), (baseline if record else None, ANY)).spare(paths)
    if junit:
        refuse_overwriting(Path(junit), [Path(baseline)] if baseline else [])
        _refuse_other_file(Path(junit))
    run = _Run(
        data,
        dict(set or {}),
        options,
        Baseline(Path(baseline), recording=record) if baseline else None,
        record,
        strict,
        seed,
        progress or Silent(),
    )
    results = []
    with ExitStack() as stack:
        test = partial(run.fit, most_draws=max_draws, threads=threads, is_alone=len(paths) == 1)
        if calibrate:
            pool = stack.enter_context(executor(cluster, threads))
            test = partial(run.calibrate, pool=pool, count=replications)
        for path in paths:
            results.append(_tested(path, test))
            on_result(results[-1])
    outcomes = Outcomes(tuple(results), seed)
    if junit:
        with writing(Path(junit)) as temporary:
            temporary.write_bytes(outcomes.junit())
    return outcomes


_Found = tuple[list[Case], tuple[Diagnostic, ...]]


class _Run(NamedTuple):
    data: Any
    scalars: dict[str, object]
    options: dict[str, Any]
    baseline: Baseline | None
    record: bool
    strict: bool
    seed: int
    progress: Progress

    def _data_of(self, path: Path, model: api.Model) -> Any:
        if self.data is None and lacks_data(model.checked, self.scalars):
            return _data_beside(path)
        return self.data

    def fit(
        self, path: Path, model: api.Model, *, most_draws: int, threads: int | None, is_alone: bool
    ) -> _Found:
        compare: Callable[[Fits], Case] | None = None
        if self.baseline and self.record:
            compare = partial(_record, self.baseline, path)
        elif self.baseline:
            compare = partial(against_baseline, self.baseline.recorded(path, is_alone=is_alone))
        bound = model.bind(self._data_of(path, model), set=self.scalars)
        options = self.options | {"seed": self.seed, "threads": threads, "progress": self.progress}
        return fit_cases(Fits(bound, most_draws, options), compare, self.strict), bound.warnings

    def calibrate(self, path: Path, model: api.Model, *, pool: Executor, count: int) -> _Found:
        given, is_made_up = calibration.design(
            model.checked, self._data_of(path, model), self.scalars
        )
        cases = calibration.calibrate(
            model.checked,
            given,
            pool,
            count=count,
            seed=self.seed,
            options=self.options,
            progress=self.progress,
        )
        if is_made_up:
            note = "The sizes and covariates are made up. `--data` gives your own."
            cases[0] = replace(cases[0], details=(*cases[0].details, note))
        return cases, () if is_made_up else given.warnings


def _tested(path: Path, test: Callable[[Path, api.Model], _Found]) -> Tested:
    started = time.perf_counter()
    try:
        model = api.load(path)
        reason = _why_untestable(model)
        cases, warnings = (
            ([Case("model", "skipped", (reason,))], ()) if reason else test(path, model)
        )
    except PplError as error:
        cases, warnings = [Case("model", "error", tuple(map(str, error.diagnostics)))], ()
    return Tested(str(path), tuple(cases), time.perf_counter() - started, warnings)


def _why_untestable(model: api.Model) -> str | None:
    checked = model.checked
    if checked.is_trainable:
        return "It has `param` values, so it has no posterior until it is trained."
    return (
        None
        if checked.statements or checked.checks or checked.unsupported
        else "It only has definitions."
    )


def _record(baseline: Baseline, path: Path, fits: Fits) -> Case:
    baseline.record(path, summaries(fits.latest).records)
    return Case("baseline", "passed", (f"Recorded in {baseline.path}.",))


def _data_beside(model: Path) -> Path | None:
    """A data file or a folder that has the model's name, or else the name `data`."""
    for name in (model.stem, "data"):
        found = [
            path
            for path in sorted(model.parent.iterdir())
            if (
                path.name == name
                if path.is_dir()
                else is_data_file(path) and file_title(path) == name
            )
        ]
        if len(found) > 1:
            message = f"both `{found[0]}` and `{found[1]}` could be the data"
            raise PplError(Diagnostic("E0772", message, hint="name it with `--data`"))
        if found:
            return found[0]
    return None


def _refuse_other_file(junit: Path) -> None:
    """Inputs come to light only model by model, so nothing but an earlier report is replaced."""
    if junit.is_file() and os.access(junit, os.R_OK):
        with junit.open("rb") as file:
            start = file.read(1024)
        if start and b"<testsuite" not in start:
            message = f"`{junit}` is no JUnit file, and the output would overwrite it"
            raise PplError(Diagnostic("E0705", message, hint="choose another name"))


def _check_numbers(**numbers: int) -> None:
    for name, value in numbers.items():
        least, most = _RANGES[name]
        if not (isinstance(value, int) and least <= value <= most):
            message = f"`{name}` must be a whole number from {least} to {most:,}, not {value!r:.60}"
            raise PplError(Diagnostic("E0701", message))


def _check_modes(*, calibrate: bool, baseline: bool, record: bool, cluster: bool) -> None:
    for is_wrong, message in (
        (record and not baseline, "`--record` needs a `--baseline` file to write"),
        (calibrate and baseline, "`--calibrate` fits no real data, so it takes no `--baseline`"),
        (cluster and not calibrate, "`--cluster` is for `--calibrate`"),
    ):
        if is_wrong:
            raise PplError(Diagnostic("E0701", message))
