"""A model in a form that can be sent to a worker, which compiles it for its own processor."""

from __future__ import annotations

import functools
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from ppl.check.checker import check
from ppl.diagnostics import Source
from ppl.groups.refit import Refitter
from ppl.ir.model import Model
from ppl.syntax.parser import editing

_KEPT_MODELS = 8
_checking = threading.Lock()


@dataclass(frozen=True)
class Texts:
    """The model's own file comes first, and then those that it imports."""

    sources: tuple[Source, ...]
    given: tuple[str, ...]
    queries: tuple[str, ...]

    @staticmethod
    def of(model: Model) -> Texts:
        return Texts(tuple(model.sources), tuple(model.given), tuple(model.queries))

    def checked(self) -> Model:
        main = self.sources[0]
        with editing({os.path.realpath(source.name): source.text for source in self.sources}):
            return check(main, Path(main.name).parent, self.given, self.queries)


class Shipped:
    """It pickles as its texts, and a process that gets them compiles them once."""

    def __init__(self, model: Model, *, cache: bool = True) -> None:
        self.refitter, self._cache = Refitter(model, cache=cache), cache

    def __reduce__(self) -> tuple[object, ...]:
        return _received, (Texts.of(self.refitter.model), self._cache)


def _received(texts: Texts, cache: bool) -> Shipped:
    with _checking:
        return _compiled(texts, cache)


@functools.lru_cache(_KEPT_MODELS)
def _compiled(texts: Texts, cache: bool) -> Shipped:
    return Shipped(texts.checked(), cache=cache)
