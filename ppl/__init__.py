"""pplc: a compiler for probabilistic programs.

fit = ppl.load("model.ppl").fit("data.csv", seed=1)
"""

from ppl.version import VERSION as __version__

# The command can catch Ctrl-C only once this file has run, so not even `typing` is imported here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ppl.api import Model, compile, load
    from ppl.bound import BoundModel
    from ppl.comparison.loo import Loo
    from ppl.comparison.ranking import Comparison, compare
    from ppl.diagnostics import Diagnostic, PplError
    from ppl.experiment.analysis import analyse_experiment
    from ppl.experiment.result import Experiment
    from ppl.explain.explanation import Explanation
    from ppl.fit import Fit
    from ppl.forward.prediction import Prediction
    from ppl.forward.simulating import Simulation
    from ppl.forward.simulation import Simulated
    from ppl.inference.protocol import Draws, Engine, LogDensity, Request
    from ppl.results.posterior import Finding
    from ppl.testing.suite import run_tests
    from ppl.training.trained import Trained

__all__ = [
    "BoundModel",
    "Comparison",
    "Diagnostic",
    "Draws",
    "Engine",
    "Experiment",
    "Explanation",
    "Finding",
    "Fit",
    "LogDensity",
    "Loo",
    "Model",
    "PplError",
    "Prediction",
    "Request",
    "Simulated",
    "Simulation",
    "Trained",
    "__version__",
    "analyse_experiment",
    "compare",
    "compile",
    "load",
    "run_tests",
]

_HOMES = {
    "Model": "ppl.api",
    "compile": "ppl.api",
    "load": "ppl.api",
    "BoundModel": "ppl.bound",
    "Diagnostic": "ppl.diagnostics",
    "PplError": "ppl.diagnostics",
    "Explanation": "ppl.explain.explanation",
    "analyse_experiment": "ppl.experiment.analysis",
    "Experiment": "ppl.experiment.result",
    "Loo": "ppl.comparison.loo",
    "Comparison": "ppl.comparison.ranking",
    "compare": "ppl.comparison.ranking",
    "run_tests": "ppl.testing.suite",
    "Fit": "ppl.fit",
    "Trained": "ppl.training.trained",
    "Prediction": "ppl.forward.prediction",
    "Simulated": "ppl.forward.simulation",
    "Simulation": "ppl.forward.simulating",
    "Draws": "ppl.inference.protocol",
    "Engine": "ppl.inference.protocol",
    "LogDensity": "ppl.inference.protocol",
    "Request": "ppl.inference.protocol",
    "Finding": "ppl.results.posterior",
}


def __getattr__(name: str) -> object:
    import importlib

    if name not in _HOMES:
        raise AttributeError(f"module 'ppl' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
