"""An experiment from its files to its results."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppl import api
from ppl.data.batches import open_table, parts_of
from ppl.data.headers import folded
from ppl.data.problems import quoted
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.experiment import arms, findings, standard_model
from ppl.experiment.bootstrap import resamples_for
from ppl.experiment.columns import Request, choose_layout
from ppl.experiment.effects import infer_effects
from ppl.experiment.evidence import Evidence, Unusable, weigh
from ppl.experiment.history import History
from ppl.experiment.intake import Intake
from ppl.experiment.layout import Layout
from ppl.experiment.result import Experiment
from ppl.experiment.state import opened
from ppl.experiment.tally import Tallies
from ppl.files import ANY, PAGE, FilePath, Outputs, inputs_of
from ppl.groups.executor import executor
from ppl.options import check_options, chosen_seed, thread_count
from ppl.progress import Progress, Silent
from ppl.results.posterior import Finding, PlanStep, Posterior


def analyse_experiment(
    data: Any = None,
    *,
    arm: str | None = None,
    control: object = None,
    unit: str | None = None,
    metrics: Sequence[str] | str = (),
    ratios: Sequence[str] | str = (),
    quantiles: Sequence[str] | str = (),
    lower: Sequence[str] | str = (),
    split: Mapping[str, float] | None = None,
    history: Any = None,
    model: FilePath | None = None,
    state: FilePath | None = None,
    known: str | None = None,
    drop_mixed: bool = False,
    empty_is_zero: bool = False,
    report: FilePath | None = None,
    cluster: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Experiment:
    """Compares each arm with the control, on every metric. The options are the command's.

    `data` is a path, a glob, a folder of parts, a list of these, a frame or a dict of columns.
    """
    started, progress = time.perf_counter(), progress or Silent()
    check_options(seed=seed, threads=threads, progress=progress)
    if known not in (None, "add", "replace"):
        raise PplError(
            Diagnostic("E0701", f'`known` must be "add" or "replace", not {known!r:.60}')
        )
    outputs = Outputs((state, ANY), (report, PAGE))
    request = Request(arm, unit, _texts(metrics), _texts(ratios), _texts(quantiles), empty_is_zero)
    fitted = api.load(model) if model else api.compile(standard_model(), "stdlib/experiment.ppl")
    past = History([] if history is None else history if isinstance(history, list) else [history])
    if (data is None or arm is None) and not (state and os.path.exists(state)):
        raise _incomplete()
    table = None if data is None else open_table(data, [name for name in (arm, unit) if name])
    inputs = inputs_of(fitted.checked.sources, [*(table.paths if table else ()), *past.paths])
    outputs.spare(inputs)

    with opened(Path(state) if state else None) as stored:
        passed_over: list[str] = []
        if loaded := stored.load():
            _require_same_layout(loaded[0].layout, request, stored.name)
        elif table and arm is not None:
            layout, passed_over = choose_layout(table, request)
            loaded = Tallies(layout), 0
        else:
            raise _incomplete()
        downward = _metric_names(loaded[0].layout, _texts(lower))
        intake = Intake(stored, *loaded, bool(state), known, drop_mixed, progress)
        intake.add(parts_of(table) if table else [], cluster)
        read = time.perf_counter()
        result = analyse_tallies(
            intake.tallies,
            fitted,
            past,
            control=None if control is None else str(control),
            lower=downward,
            split=split and {str(label): share for label, share in split.items()},
            notes=list(findings.of_intake(intake, passed_over)),
            seed=chosen_seed(seed),
            threads=thread_count(threads),
            progress=progress,
        )
    seconds = result.posterior.seconds | {"total": time.perf_counter() - started}
    inputs += (Path(state).absolute(),) if state else ()
    posterior = replace(
        result.posterior, seconds={"reading": read - started} | seconds, inputs=inputs
    )
    result = replace(result, posterior=posterior, warnings=tuple(dict.fromkeys(intake.warnings)))
    if report:
        result.write_report(report)
    return result


def analyse_tallies(
    tallies: Tallies,
    model: api.Model,
    history: History,
    *,
    control: str | None,
    lower: set[str],
    split: Mapping[str, float] | None,
    notes: list[Finding],
    seed: int,
    threads: int,
    progress: Progress,
) -> Experiment:
    started, layout = time.perf_counter(), tallies.layout
    counts = {label: arm.units for label, arm in tallies.arms.items()}
    sizes = arms.control_first(counts, layout.arm, control)
    ratio = arms.sample_ratio(sizes, split)
    positions = {series: k for k, series in enumerate(layout.series)}
    resamples = resamples_for(len(layout.metrics) * len(sizes))

    def weighed(number: int) -> Evidence | Unusable:
        metric = layout.metrics[number]
        own = {arm: tallies.arms[arm].tallies[positions[metric.series]] for arm in sizes}
        return weigh(metric, own, history, np.random.default_rng([seed, number]), resamples)

    metrics = []
    with executor(threads=threads) as pool:
        for metric in pool.map(weighed, range(len(layout.metrics))):
            metrics.append(metric)
            progress.update("bootstrap", len(metrics), len(layout.metrics))
    seconds = {"bootstrap": time.perf_counter() - started, "compile": 0.0, "inference": 0.0}
    found = [*findings.of_sizes(sizes, ratio), *findings.of_metrics(metrics, sizes, bool(history))]
    usable = [metric for metric in metrics if isinstance(metric, Evidence)]
    if not usable:
        found.append(Finding("No metric could be analysed.", fatal=True))
    effects, steps = [], dict[PlanStep, None]()
    for fit, some in infer_effects(model, usable, lower, seed, threads) if usable else ():
        effects += some
        steps |= dict.fromkeys(fit.posterior.plan)
        found += fit.posterior.findings
        for stage in ("compile", "inference"):
            seconds[stage] += fit.posterior.seconds[stage]
        progress.update("inference", len(effects), len(usable))
    posterior = Posterior(
        (), tuple(steps), tuple(dict.fromkeys(found + notes)), (), {}, seed, seconds
    )
    return Experiment(sizes, ratio, tuple(effects), posterior)


def _texts(given: Sequence[str] | str) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def _incomplete() -> PplError:
    message = "an experiment needs its data and the column of the arms, or a state that has them"
    return PplError(
        Diagnostic("E0701", message, hint="as in `pplc experiment users.csv --arm version`")
    )


def _require_same_layout(layout: Layout, request: Request, state: str) -> None:
    """Rows that were counted cannot be read again, so what is measured cannot change."""
    hint = "to measure something else, start a new state file from all the data"
    for role, given in (("arm", request.arm), ("unit", request.unit)):
        stored = getattr(layout, role)
        if given is not None and folded(given) != folded(stored or ""):
            message = f"this state was started with {quoted(stored) if stored else 'no column'}"
            raise PplError(Diagnostic("E0763", f"{message} as its {role}", None, hint, state))
    if request.empty_is_zero and not layout.empty_is_zero:
        message = "this state was started without `--empty-is-zero`"
        raise PplError(Diagnostic("E0763", message, None, hint, state))
    for metric in request.named_metrics(layout.columns):
        if metric not in layout.metrics:
            message = f"this state was started without the metric {quoted(metric.name)}"
            raise PplError(Diagnostic("E0763", message, None, hint, state))


def _metric_names(layout: Layout, wanted: Sequence[str]) -> set[str]:
    """A column stands for its quantiles too."""
    names = set()
    for name in wanted:
        found = {m.name for m in layout.metrics if name in (m.name, m.quantile and m.column)}
        if not found:
            hint = did_you_mean(name, (metric.name for metric in layout.metrics))
            raise PplError(Diagnostic("E0760", f"there is no metric {quoted(name)}", hint=hint))
        names |= found
    return names
