"""Recorded posteriors, and whether a new one has moved by more than Monte Carlo error."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ppl.data.dataset import Reals
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import writing
from ppl.fit import Fit
from ppl.results.elements import QUANTILES, Elements
from ppl.results.result import Result
from ppl.testing.labels import switching_dimensions, unlabelled

FORMAT, VERSION = "pplc baseline", 1
FALSE_ALARMS = 0.001
# Monte Carlo errors are themselves estimates.
_CAUTION = 1.15
# Rounding differs between processors. It is relative to the sd, and to the value.
_ROUNDING, _LAST_DIGITS = 1e-6, 1e-9
# A mode has no sd, and is found only so closely.
_SEARCH_TOLERANCE = 1e-3
# A rare value of a discrete unknown can mix far more slowly than the effective size says.
_LEAST_CHANGE_OF_SHARE = 0.01
_NUMBERS = ("mean", "sd", *QUANTILES, "mcse_mean", "ess")

Record = dict[str, Any]


class Summaries(NamedTuple):
    """A record for each element, and the stored draws of those that have any."""

    records: dict[str, Record]
    draws: dict[str, Reals]
    switching: tuple[str, ...]


class Move(NamedTuple):
    """`errors` is its size in Monte Carlo errors, which is infinite between exact answers."""

    errors: float
    element: str
    statistic: str
    old: float
    new: float


class Baseline:
    """A file with the summaries of any number of models, each under its path from the file."""

    def __init__(self, path: Path, *, recording: bool) -> None:
        self.path = path
        self._models: dict[str, dict[str, Record]] = {}
        if not (recording and not os.path.lexists(path)):
            self._read()

    def _read(self) -> None:
        try:
            document = json.loads(self.path.read_bytes())
            if document["format"] == FORMAT and document["version"] != VERSION:
                raise self._unusable(f"its version is not {VERSION}", "delete it, and record again")
            self._models = document["models"]
            records = (record for own in self._models.values() for record in own.values())
            if document["format"] != FORMAT or not all(map(_is_record, records)):
                raise ValueError
        except OSError as error:
            raise self._unusable(str(error.strerror).lower(), "`--record` makes one") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._unusable("it is not a baseline, or is damaged") from None

    def _unusable(self, reason: str, hint: str | None = None) -> PplError:
        return PplError(Diagnostic("E0770", f"cannot use `{self.path}`: {reason}", hint=hint))

    def _key(self, model: Path) -> str:
        return Path(os.path.relpath(model.resolve(), self.path.resolve().parent)).as_posix()

    def recorded(self, model: Path, *, is_alone: bool) -> dict[str, Record]:
        """A model that is tested alone matches the only entry, so a rewritten copy can be tried."""
        if is_alone and len(self._models) == 1:
            return next(iter(self._models.values()))
        if self._key(model) not in self._models:
            raise self._unusable(
                f"it has nothing for `{self._key(model)}`", "add it with `--record`"
            )
        return self._models[self._key(model)]

    def record(self, model: Path, records: dict[str, Record]) -> None:
        self._models[self._key(model)] = records
        document = {
            "format": FORMAT,
            "version": VERSION,
            "models": dict(sorted(self._models.items())),
        }
        with writing(self.path) as temporary:
            temporary.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", "utf-8")


def _is_record(record: Record) -> bool:
    shares = list((record.get("probs") or {}).values())
    numbers = [record[name] for name in _NUMBERS if record[name] is not None]
    is_numeric = all(isinstance(x, Real) and math.isfinite(x) for x in (*numbers, *shares))
    return (
        is_numeric
        and all(0 <= x <= 1 for x in shares)
        and (record["ess"] is None or record["ess"] > 0)
    )


def summaries(fit: Fit) -> Summaries:
    """A record's `ess` is the lesser of its effective sizes, or None if it is exact."""
    switching = switching_dimensions(fit)
    variables = tuple(unlabelled(fit, switching, fit.posterior.variables))
    found = Result(replace(fit.posterior, variables=variables), fit.threads).to_dict()["variables"]
    records, draws = {}, {}
    for variable in variables:
        elements, count = Elements(variable, 1), math.prod(variable.sample_shape)
        for number, name in enumerate(elements.names):
            own = found[name]
            sizes = filter(None, [count, own["ess_bulk"], own["ess_tail"]])
            own["ess"] = (
                None if variable.summary or variable.exact or variable.point else min(sizes)
            )
            records[name] = {key: own[key] for key in (*_NUMBERS, "probs") if key in own}
            if variable.draws.size:
                draws[name] = elements.draws_of(number)
    return Summaries(records, draws, switching)


def moves(old: Mapping[str, Record], new: Summaries) -> list[Move]:
    """The largest first. The more statistics there are, the further one must move to count."""
    found = [
        Move(errors, name, *rest)
        for name in old.keys() & new.records.keys()
        for errors, *rest in _differences(old[name], new.records[name], new.draws.get(name))
    ]
    limit = -_CAUTION * NormalDist().inv_cdf(FALSE_ALARMS / (2 * max(len(found), 1)))
    return sorted((move for move in found if move.errors > limit), reverse=True)


def _differences(old: Record, new: Record, draws: Reals | None) -> Iterator[tuple[Any, ...]]:
    """Each a distance in Monte Carlo errors, the statistic's name, and both its values."""
    inexact = [record["ess"] for record in (old, new) if record["ess"]]
    size = abs(new["mean"] or 0)
    rounding = _ROUNDING * (new["sd"] or 0) + _LAST_DIGITS * size
    if new["sd"] is None and not inexact:
        rounding = _SEARCH_TOLERANCE * (size + _SEARCH_TOLERANCE)
    # The error of a mean with a long tail is often understated, which evens out only between two.
    for name in ("mean", "sd") if not inexact else ("mean",) * (len(inexact) == 2):
        if old[name] is not None and new[name] is not None:
            error = math.hypot(old["mcse_mean"] or 0, new["mcse_mean"] or 0)
            yield _ratio(abs(new[name] - old[name]) - rounding, error), name, old[name], new[name]
    if old.get("probs") and new.get("probs"):
        # Constant draws show no autocorrelation, so the lesser size stands for both.
        error = math.sqrt(len(inexact) / min(inexact, default=1))
        for value in old["probs"] | new["probs"]:
            before, after = (record["probs"].get(value, 0.0) for record in (old, new))
            counts = abs(after - before) > (_LEAST_CHANGE_OF_SHARE if inexact else _ROUNDING)
            yield _ratio(counts * _arc(before, after), error), f"P({value})", before, after
    elif draws is not None and (inexact or old["sd"] is None):
        error = math.sqrt(1 / (old["ess"] or math.inf) + 1 / (new["ess"] or draws.size))
        for name, level in QUANTILES.items():
            if old[name] is not None and new[name] is not None:
                # The share of the new draws below the old quantile, with any ties in its favour.
                ends = np.mean(draws < old[name] - rounding), np.mean(draws <= old[name] + rounding)
                share = min(max(level, float(ends[0])), float(ends[1]))
                yield _arc(level, share) / error, name, old[name], new[name]


def _arc(a: float, b: float) -> float:
    """On this scale, a share of n draws has a variance of 1 / n."""
    return 2 * abs(math.asin(math.sqrt(min(a, 1))) - math.asin(math.sqrt(min(b, 1))))


def _ratio(gap: float, error: float) -> float:
    return 0.0 if gap <= 0 else gap / error if error else math.inf
