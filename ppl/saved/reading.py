"""Loading a saved fit for the model that it was made with."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.binding.validation import validate
from ppl.data.dataset import Array
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import inputs_of
from ppl.forward.evaluation import at_draws
from ppl.inference.reporting import described
from ppl.inference.sample import Sample, identities
from ppl.ir.model import Model, Report, Variable
from ppl.recursion import deep_recursion
from ppl.results import posterior
from ppl.results.elements import STATISTICS
from ppl.results.posterior import CheckResult, Exact, Finding, PlanStep, Posterior, Streamed
from ppl.results.statistics import Statistics
from ppl.saved.archive import Reader, opening, require
from ppl.saved.datasets import read_dataset
from ppl.saved.decisions import read_decisions
from ppl.saved.fingerprint import fingerprint
from ppl.transform.free_draws import free_draws

# The draws of a reported value with more than this are computed only when they are asked for.
_FEW_VALUES = 1 << 22


@dataclass(frozen=True)
class SavedSample:
    problem: Problem
    shape: tuple[int, int]
    draws: dict[Variable, Array]

    def values(self, variables: Sequence[Variable]) -> list[Floats]:
        return [self.draws[variable].astype(float, copy=False) for variable in variables]

    def part(self, draws: slice) -> "SavedSample":
        kept = {variable: values[:, draws] for variable, values in self.draws.items()}
        return SavedSample(self.problem, (self.shape[0], len(range(self.shape[1])[draws])), kept)

    def thinned(self, step: int) -> "SavedSample":
        return self.part(slice(None, None, step))


@deep_recursion()
def read_fit(
    path: Path, model: Model, with_options: Callable[[list[str], list[str]], Model]
) -> tuple[Posterior, Sample]:
    """`with_options` checks the model again, with the fit's `--given` and `--query`."""
    with opening(path) as reader:
        saved = reader.manifest["model"]
        refuse_changed(path, model, saved)
        given, queries = (list(map(str, saved[name])) for name in ("given", "query"))
        if (list(model.given), list(model.queries)) != (given, queries):
            queries += [query for query in model.queries if query not in queries]
            model = with_options(given, queries)
        dataset = read_dataset(reader, reader.manifest["data"], model.schema, str(path))
        problem = Problem(model, replace(dataset, paths=(path,)), cache=True)
        validate(problem)
        problem.use(free_draws(problem.model))
        sample = _sample(reader, problem, path)
        inputs = inputs_of(model.sources, [path])
        return replace(_posterior(reader, sample), inputs=inputs), sample


def refuse_changed(path: Path, model: Model, saved: dict[str, Any]) -> None:
    hint = "fit it again with `--save`, or go back to the text that was fitted"
    for source, file in zip(model.sources, saved["files"], strict=False):
        if fingerprint(source) != file["sha256"]:
            message = f"`{source.name}` is not the model that `{path}` was fitted with"
            if source is not model.sources[0]:
                message = f"the imported `{source.name}` has changed since `{path}` was saved"
            raise PplError(Diagnostic("E0747", message, hint=hint))
    if model.given and list(model.given) != saved["given"]:
        raise PplError(Diagnostic("E0747", f"`{path}` was fitted with other `--given` conditions"))


def _sample(reader: Reader, problem: Problem, path: Path) -> SavedSample:
    manifest, unknowns = reader.manifest, identities(problem.model)
    names = {(entry["name"], entry["number"]): entry["draws"] for entry in manifest["unknowns"]}
    if set(names) != set(unknowns.values()):
        message = f"this pplc finds other unknowns in the model than the one that saved `{path}`"
        raise PplError(Diagnostic("E0747", message, hint="fit it again with `--save`"))
    leading, draws = (int(manifest["chains"]), int(manifest["draws"])), {}
    require(min(leading) > 0, "it has no draws")
    sizes = iter(problem.whole_numbers([size for v in unknowns for size in v.shape]))
    for variable, name in unknowns.items():
        shape = (*leading, *(max(next(sizes), 0) for _ in variable.shape))
        values = draws[variable] = reader.array(names[name], shape)
        if variable.dimension and values.size:
            count = len(problem.labels(variable.dimension))
            require(0 <= values.min() <= values.max() < count, f"{variable.name} is out of range")
    return SavedSample(problem, leading, draws)


def _posterior(reader: Reader, sample: SavedSample) -> Posterior:
    manifest, reports = reader.manifest, {r.name: r for r in sample.problem.model.reports}
    evidence = manifest["log_evidence"]
    return Posterior(
        _variables(reader, sample, [(reports[e["name"]], e) for e in manifest["reported"]]),
        tuple(PlanStep(tuple(s["variables"]), s["method"], s["why"]) for s in manifest["plan"]),
        tuple(Finding(f["message"], f["advice"], f["fatal"]) for f in manifest["findings"]),
        tuple(map(_check, manifest["checks"])),
        {name: reader.array(file, sample.shape) for name, file in manifest["sampler"].items()},
        int(manifest["seed"]),
        {stage: float(seconds) for stage, seconds in manifest["seconds"].items()},
        interrupted=bool(manifest["interrupted"]),
        log_evidence=None if evidence is None else float(evidence),
        decisions=read_decisions(manifest["decisions"]) if manifest.get("decisions") else None,
        approximate=bool(manifest["approximate"]),
    )


def _check(entry: dict[str, Any]) -> CheckResult:
    statistics, errors = (
        {name: math.nan if value is None else float(value) for name, value in entry[part].items()}
        for part in ("statistics", "errors")
    )
    return CheckResult(
        entry["text"], entry["place"], entry["passed"], statistics, entry["decided"], errors
    )


def _variables(
    reader: Reader, sample: SavedSample, entries: Sequence[tuple[Report, dict[str, Any]]]
) -> tuple[posterior.Variable, ...]:
    problem, (chains, length) = sample.problem, sample.shape
    sizes = iter(problem.whole_numbers([axis.size for r, _ in entries for axis in r.axes]))
    shapes = {report: tuple(max(next(sizes), 0) for _ in report.axes) for report, _ in entries}

    def computed(reports: Sequence[Report]) -> list[Floats]:
        found = at_draws(sample).values([ir.tabulate(r.indices, r.element) for r in reports])
        return [draws.reshape(chains, length, *draws.shape[1:]) for draws in found]

    small = [
        r for r in shapes if chains * length * math.prod(shapes[r]) <= _FEW_VALUES or length == 1
    ]
    stored = dict(zip(small, computed(small), strict=True))
    variables = []
    for report, entry in entries:
        shape = shapes[report]

        def optional(name: str, shape: tuple[int, ...], entry: Any = entry) -> Array | None:
            return reader.array(entry[name], shape) if name in entry else None

        draws = stored.get(report, np.empty((chains, 0, *shape)))
        variable = described(problem, report, draws, optional("present", shape))
        categories = range(*entry["range"]) if entry["range"] else variable.categories
        statistics = reader.array(entry["statistics"], (len(STATISTICS), *shape))
        exact = optional("exact", (5, *shape))
        recompute = functools.partial(lambda own: computed([own])[0], report)
        variables.append(
            replace(
                variable,
                categories=categories,
                point=bool(entry["point"]),
                exact=report in stored and (variable.exact or bool(entry["point"])),
                statistics=Statistics(*statistics.reshape(len(STATISTICS), -1)),
                summary=None if exact is None else Exact(*exact),
                probabilities=optional("probabilities", (*shape, len(categories or "01"))),
                streamed=None if report in stored else Streamed(length, recompute),
            )
        )
    return tuple(variables)
