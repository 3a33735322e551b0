"""What a checkpoint must have in common with the run that resumes it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ppl.inference.density import Density
from ppl.ir.printer import show
from ppl.runtime.chain import FIELDS
from ppl.sampling.checkpoint import Checkpoint
from ppl.sampling.settings import Settings
from ppl.version import VERSION


def open_checkpoint(path: Path, density: Density, settings: Settings) -> Checkpoint:
    model, dataset = density.problem.model, density.problem.dataset
    spans = [part.span for parts in (model.statements, model.reports) for part in parts]
    arrays = sorted(dataset.arrays.items())
    # Comments and blank lines count too, since random keys are made from places in the text.
    texts = dict.fromkeys(span.source.text for span in spans)
    options = {f"`{name}`": value for name, value in vars(settings).items()}
    del options["`threads`"], options["`checkpoint`"], options["`elsewhere`"]
    identity = {
        "version of pplc": [VERSION, _digest(FIELDS)],
        "model": _digest(texts),
        "data": _digest(part for key, a in arrays for part in (f"{key}{a.shape}", a)),
        **options,
        "plan": [[list(step.variables), step.method] for step in density.plan.steps],
        "compiled model": _digest([show(density.kernel.program)]),
    }
    return Checkpoint(path, identity)


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{part}\0".encode() if isinstance(part, str) else np.ravel(part).data)
    return digest.hexdigest()
