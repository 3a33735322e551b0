"""pplc: a compiler for probabilistic programs.

fit = ppl.load("model.ppl").fit("data.csv", seed=1)
"""

import importlib
from typing import TYPE_CHECKING, Any

from ppl.diagnostics import Diagnostic, PplError
from ppl.version import VERSION as __version__

if TYPE_CHECKING:
    from ppl.api import Model, compile, load
    from ppl.bound import BoundModel
    from ppl.results.fit import Fit

__all__ = ["BoundModel", "Diagnostic", "Fit", "Model", "PplError", "__version__", "compile", "load"]

# Start-up is part of the speed, so each is imported when it is first used.
_HOMES = {
    "Model": "ppl.api",
    "compile": "ppl.api",
    "load": "ppl.api",
    "BoundModel": "ppl.bound",
    "Fit": "ppl.results.fit",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ppl' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
