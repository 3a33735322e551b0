"""Saving a fit."""

import math
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np

from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.sample import Sample, affordable_step, compact_values, identities
from ppl.ir.model import Model
from ppl.recursion import deep_recursion
from ppl.results.elements import STATISTICS, Elements
from ppl.results.posterior import Finding
from ppl.results.result import Result
from ppl.saved.archive import Writer, creating
from ppl.saved.datasets import write_dataset
from ppl.saved.decisions import write_decisions
from ppl.saved.fingerprint import fingerprint


@deep_recursion()
def write_fit(result: Result, sample: Sample, path: Path) -> None:
    problem, posterior = sample.problem, result.posterior
    model = problem.checked
    if not math.prod(sample.shape):
        raise PplError(Diagnostic("E0742", "the fit has no draws to save"))
    unknowns = identities(problem.model)
    step = affordable_step(sample)
    findings = list(posterior.findings)
    sample = sample.thinned(step)
    if (spacing := step * posterior.stride) > 1:
        findings.append(Finding(f"To limit its size, the saved fit has one draw in {spacing:,}."))
    about = result.about_run()
    with creating(path, posterior.inputs) as writer:
        draws = zip(unknowns.values(), compact_values(sample, list(unknowns)), strict=True)
        writer.manifest |= {
            "model": identity_of(model),
            "data": write_dataset(writer, problem.dataset),
            "chains": sample.shape[0],
            "draws": sample.shape[1],
            "unknowns": [
                {"name": name, "number": number, "draws": writer.add("draws", x)}
                for (name, number), x in draws
            ],
            "reported": [_reported(writer, elements) for elements in result.elements],
            "sampler": {
                name: writer.add("sampler", values[:, posterior.at_rows][:, ::step])
                for name, values in posterior.sampler_statistics.items()
            },
            "plan": list(map(asdict, posterior.plan)),
            "findings": list(map(asdict, findings)),
            "checks": about["checks"],
            "decisions": posterior.decisions and write_decisions(posterior.decisions),
            "seed": posterior.seed,
            "seconds": posterior.seconds,
            "interrupted": posterior.interrupted,
            "approximate": posterior.approximate,
            "log_evidence": about["log_evidence"],
        }


def identity_of(model: Model) -> dict[str, Any]:
    files = [{"name": Path(s.name).name, "sha256": fingerprint(s)} for s in model.sources]
    return {"files": files, "given": model.given, "query": model.queries}


def _reported(writer: Writer, elements: Elements) -> dict[str, Any]:
    """The summary of a reported value. Its draws follow from those of the unknowns."""
    variable = elements.variable
    shape = variable.shape
    present = np.ones(shape, bool) if variable.present is None else variable.present
    statistics = np.full((len(STATISTICS), *shape), np.nan)
    statistics[:, present] = [elements.statistics[name] for name in STATISTICS]
    probabilities = variable.probabilities
    if probabilities is None and (table := elements.probability_table()) is not None:
        probabilities = np.full((*shape, table.shape[1]), np.nan)
        probabilities[present] = table
    arrays = {
        "statistics": statistics,
        "present": variable.present,
        "exact": None if variable.summary is None else np.array(astuple(variable.summary)),
        "probabilities": probabilities,
    }
    values = variable.categories
    return {
        "name": variable.name,
        "point": variable.point,
        "range": [values.start, values.stop] if isinstance(values, range) else None,
    } | {name: writer.add("reported", a) for name, a in arrays.items() if a is not None}
