"""A trained model: its values, how it came by them, and what can be done with it next."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.files import inputs_of
from ppl.options import check_options
from ppl.progress import Progress, Silent
from ppl.results.posterior import Finding
from ppl.results.report import paragraphs
from ppl.results.text import Page, align
from ppl.training.examples import examples_of
from ppl.training.objective import constrained
from ppl.training.trainer import Round

if TYPE_CHECKING:
    from ppl.training.predictions import Predictions

# A longer array is described by its shape alone.
_LISTED = 20


class Record(NamedTuple):
    """`best` is the round whose values were kept."""

    rows: int
    held_out: int
    batch: int
    beam: int
    rounds: Sequence[Round]
    best: Round
    findings: Sequence[Finding]
    interrupted: bool
    seed: int
    seconds: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {
            "rounds": [one._asdict() for one in self.rounds],
            "best": self.best._asdict(),
            "findings": list(map(asdict, self.findings)),
        }


class Trained:
    """`trained["w"]` is the value of a `param`. `free` are the values before any constraint."""

    def __init__(self, problem: Problem, free: Sequence[Floats], record: Record) -> None:
        self.problem, self.free, self.record = problem, free, record
        self.examples = examples_of(problem)
        self.inputs = inputs_of(problem.checked.sources, problem.dataset.paths)

    @functools.cached_property
    def _values(self) -> dict[str, Floats]:
        parameters = self.examples.script.parameters
        values = constrained(self.problem, parameters, self.free)
        return {p.variable.name: value for p, value in zip(parameters, values, strict=True)}

    @property
    def ok(self) -> bool:
        return not any(finding.fatal for finding in self.record.findings)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __getitem__(self, name: str) -> Floats:
        return self._values[name]

    def labels(self, name: str) -> tuple[Sequence[str] | range, ...]:
        """The labels of each axis of a `param`."""
        variables = {p.variable.name: p.variable for p in self.examples.script.parameters}
        return tuple(self.problem.labels(axis.dimension) for axis in variables[name].axes)

    def predict(
        self, new: Any, *, top: int = 1, beam: int | None = None, progress: Progress | None = None
    ) -> Predictions:
        """The `top` likeliest results for each new row. The `beam` is that of the training."""
        from ppl.training.predicting import predict

        check_options(progress=progress)
        return predict(self, new, top, beam, progress or Silent())

    def save(self, path: str | os.PathLike[str]) -> None:
        """For `Model.load_trained` and `pplc predict`."""
        from ppl.training.saving import write_trained

        check_options(path=path)
        write_trained(self, Path(path))

    def _elements(self, name: str) -> dict[str, float]:
        if not self[name].ndim:
            return {name: float(self[name])}
        places = (",".join(map(str, at)) for at in itertools.product(*self.labels(name)))
        return {f"{name}[{at}]": float(x) for at, x in zip(places, self[name].flat, strict=True)}

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it. `values` has the elements of the short arrays."""
        record, short = self.record.to_dict(), (name for name in self if self[name].size <= _LISTED)
        messages = [
            " ".join(filter(None, [f["message"], f["advice"]])) for f in record.pop("findings")
        ]
        return {
            "values": {
                k: x if np.isfinite(x) else None
                for name in short
                for k, x in self._elements(name).items()
            },
            "shapes": {name: list(self[name].shape) for name in self},
            "diagnostics": {"ok": self.ok, "messages": messages},
        } | record

    def text(self, page: Page) -> str:
        rows = [["param", "value"]]
        for name in self:
            if self[name].size <= _LISTED:
                rows += [[element, f"{x:.6g}"] for element, x in self._elements(name).items()]
            else:
                rows.append([name, " x ".join(f"{size:,}" for size in self[name].shape)])
        return paragraphs(align(rows, page, ragged=1), self._progress(page), self.verdict(page))

    def _progress(self, page: Page) -> str:
        record, best = self.record, self.record.best
        run = f"Epochs: {record.rounds[-1].epoch:,}, with the best at {best.epoch:,}. "
        run += f"Examples: {record.rows:,} in batches of {record.batch:,}, "
        run += f"and {record.held_out:,} held out."
        scores = f"Mean log probability: {best.training:.4f} in training"
        scores += "." if best.held_out is None else f", {best.held_out:.4f} held out."
        times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in record.seconds.items())
        return "\n".join(map(page.wrap, [run, scores, f"seed {record.seed}, {times}"]))

    def verdict(self, page: Page) -> str:
        findings = self.record.findings
        headline = "training has ended, with these notes." if findings else "training has settled."
        lines = [f"Verdict: {headline if self.ok else 'do not trust these values.'}"]
        for finding in findings:
            text = " ".join(filter(None, [finding.message, finding.advice]))
            lines.append(page.wrap(text, "  ! " if finding.fatal else "  - "))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.text(Page.for_stream(sys.stdout))
