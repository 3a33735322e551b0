"""The types of the Python API's options. Their ranges are checked where they are used."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real

from ppl.diagnostics import Diagnostic, PplError

MOST_THREADS = 10_000

_Rule = tuple[str, Callable[[object], bool]]


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _are_texts(value: object) -> bool:
    return isinstance(value, Sequence) and all(isinstance(item, str) for item in value)


def _is_named(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(name, str) for name in value)


def _is_truth(value: object) -> bool:
    parts = value if isinstance(value, list | tuple) else [value]
    return all(_is_named(part) or isinstance(part, str | os.PathLike) for part in parts)


def _optional(rule: _Rule) -> _Rule:
    return rule[0], lambda value: value is None or rule[1](value)


_TEXT: _Rule = "text", lambda value: isinstance(value, str)
_WHOLE: _Rule = "a whole number", _is_whole
_TEXTS: _Rule = "text or a list of texts", _are_texts
_PATH: _Rule = "a path", lambda value: isinstance(value, str | os.PathLike)
_RULES: dict[str, _Rule] = {
    "path": _PATH,
    "source": ("a model's text (`ppl.load` takes a path)", _TEXT[1]),
    "set": _optional(("a dict of names and values", lambda value: isinstance(value, Mapping))),
    "given": _TEXTS,
    "query": _TEXTS,
    "method": _optional(("a name or an engine", lambda v: isinstance(v, str) or hasattr(v, "run"))),
    "leave_out": _optional(_TEXT),
    "metric": _TEXT,
    "column": _TEXT,
    "cluster": _optional(_TEXT),
    "chains": _WHOLE,
    "draws": _optional(_WHOLE),
    "warmup": _optional(_WHOLE),
    "beam": _optional(_WHOLE),
    "top": _optional(_WHOLE),
    "threads": _optional(_WHOLE),
    "seed": _optional(("a whole number from 0", lambda v: _is_whole(v) and str(v).isdecimal())),
    "target_accept": _optional(("a number", lambda value: isinstance(value, Real))),
    "keep": _TEXTS,
    "memory": ("a number of gigabytes", lambda value: isinstance(value, Real)),
    "checkpoint": _optional(_PATH),
    "progress": _optional(("an object with an `update` method", lambda v: hasattr(v, "update"))),
    "datasets": _WHOLE,
    "rows": _optional(("a number, or a dict of them", lambda v: _is_whole(v) or _is_named(v))),
    "truth": ("a dict of names and values, a path, or a list of these", _is_truth),
    "form": ('"ir" or "llvm"', lambda value: isinstance(value, str) and value in ("ir", "llvm")),
}


def check_options(**options: object) -> None:
    errors = [
        Diagnostic("E0701", f"`{name}` must be {_RULES[name][0]}, but it is {value!r:.60}")
        for name, value in options.items()
        if not _RULES[name][1](value)
    ]
    if errors:
        raise PplError(*errors)


def chosen_seed(seed: int | None) -> int:
    return int.from_bytes(os.urandom(4)) >> 1 if seed is None else int(seed)


def thread_count(threads: int | None) -> int:
    """One for each core, by default."""
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        message = f"`threads` must be between 1 and {MOST_THREADS:,}, but it is {threads}"
        raise PplError(Diagnostic("E0650", message))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threads or cores or 1
