"""How large lifts have been in past experiments."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ppl.data.batches import Kind, column_names, open_table, typed_batches
from ppl.data.headers import folded
from ppl.data.problems import counted
from ppl.diagnostics import Diagnostic, PplError

FEWEST_RESULTS = 5
_GRID = 600
# A metric's name, or None if it holds for all; an observed lift; and its standard error.
_Result = tuple[str | None, float, float]


class History:
    """`sources` are tables of `lift`, `se` and perhaps `metric`, or results saved as JSON."""

    def __init__(self, sources: Sequence[object]) -> None:
        self.paths: list[Path] = []
        results = defaultdict(list)
        for source in sources:
            for metric, lift, se in self._read(source):
                results[metric and folded(metric)].append((lift, se))
        self._spreads = {
            metric: _spread(*np.array(own).T)
            for metric, own in results.items()
            if len(own) >= FEWEST_RESULTS
        }
        if sources and not self._spreads:
            most = counted(max(map(len, results.values()), default=0), "result")
            message = (
                f"the history has at most {most} for a metric, and a prior takes {FEWEST_RESULTS}"
            )
            raise PplError(Diagnostic("E0765", message, hint="add more, or leave out `--history`"))

    def __bool__(self) -> bool:
        return bool(self._spreads)

    def lift_sd(self, metric: str) -> float | None:
        return self._spreads.get(folded(metric), self._spreads.get(None))

    def _read(self, source: object) -> Iterator[_Result]:
        if isinstance(source, str | Path) and (saved := _saved_results(Path(source))) is not None:
            self.paths.append(Path(source))
            yield from saved
            return
        kinds: dict[str, Kind] = {"lift": "real", "se": "real"}
        table = open_table(source, list(kinds))
        self.paths += table.paths
        if "metric" in map(folded, column_names(table, list(kinds))):
            kinds["metric"] = "label"
        for batch in typed_batches(table, kinds):
            for row, (lift, se, *metric) in enumerate(batch.frame.iter_rows()):
                if not _is_usable(lift, se):
                    message = "a past result needs a finite `lift`, and an `se` above 0"
                    raise PplError(Diagnostic("E0765", message, place=batch.locate(row)))
                yield (metric[0] if metric else None), lift, se


def _is_usable(lift: float | None, se: float | None) -> bool:
    return lift is not None and se is not None and abs(lift) < 1e50 and 1e-50 < se < 1e50


def _saved_results(path: Path) -> list[_Result] | None:
    """Any other file is left to the reader of tables, which says what is wrong with it."""
    if path.suffix.lower() != ".json":
        return None
    try:
        return [
            (metric, arm["observed_lift"], arm["observed_lift_se"])
            for metric, found in json.loads(path.read_bytes())["metrics"].items()
            for arm in found["arms"].values()
            if _is_usable(arm.get("observed_lift"), arm.get("observed_lift_se"))
        ]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _spread(lifts: np.ndarray, ses: np.ndarray) -> float:
    """The sd of a new true lift, if each observed one is Normal(0, sqrt(tau² + se²)).

    It averages tau² over its posterior under a flat prior on tau, so a short history gives a wide
    prior, and never one of no width.
    """
    taus = np.geomspace(ses.min() / 1e3, 30 * np.hypot(lifts, ses).max(), _GRID)
    log_weights = np.log(taus)
    for k, tau in enumerate(taus):
        variances = tau**2 + ses**2
        log_weights[k] -= 0.5 * np.sum(np.log(variances) + lifts**2 / variances)
    return math.sqrt(np.average(taus**2, weights=np.exp(log_weights - log_weights.max())))
