"""A file from which a run that was killed goes on to the same draws.

It is a ZIP archive of `run.json` and of arrays in NumPy's format, so nothing in it is ever run.
"""

import json
import os
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic, PplError
from ppl.files import ANY, Outputs, remove_leftovers, writing

FORMAT, VERSION = "pplc checkpoint", 1
# Saving takes at most one part in `_PATIENCE` of a run.
_INTERVAL_SECONDS, _PATIENCE = 2.0, 30
_HEADER = "run.json"
_START_AFRESH = "delete it to start afresh, or name another file"


class Checkpoint:
    """`identity` says what run this is. `course` is how far the saved one had come, if any."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        Outputs((path, ANY))
        self._path, self._identity = path, json.loads(json.dumps(identity))
        self._due = time.monotonic() + _INTERVAL_SECONDS
        self.course: dict[str, Any] | None = None
        if header := read_header(path):
            for key, value in self._identity.items():
                if header["identity"].get(key) != value:
                    message = f"the checkpoint `{path}` is of another run: its {key} differs"
                    raise PplError(Diagnostic("E0656", message, hint=_START_AFRESH))
            self.course = header["course"]
        remove_leftovers(path, idle_seconds=0)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, course: dict[str, Any], arrays: Iterable[NDArray[Any]]) -> None:
        started = time.monotonic()
        header = {"format": FORMAT, "version": VERSION, "identity": self._identity}
        with writing(self._path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_HEADER, json.dumps(header | {"course": course}))
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        now = time.monotonic()
        self._due = now + max(_INTERVAL_SECONDS, _PATIENCE * (now - started))

    def restore(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Fills each array before it asks for the next, whose shape may depend on it."""
        with _reading(self._path) as archive:
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy") as member:
                    saved = np.lib.format.read_array(member, allow_pickle=False)
                if (saved.shape, saved.dtype) != (array.shape, array.dtype):
                    raise _unusable(self._path)
                array[...] = saved


def read_header(path: Path) -> dict[str, Any] | None:
    """None if nothing has been saved there yet."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return None
    with _reading(path) as archive:
        header = dict(json.loads(archive.read(_HEADER)))
        if header["format"] != FORMAT:
            raise _unusable(path)
        if header["version"] != VERSION:
            message = f"the checkpoint `{path}` was written by another version of pplc"
            raise PplError(Diagnostic("E0656", message, hint=_START_AFRESH))
        return {"identity": dict(header["identity"]), "course": dict(header["course"])}


@contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile):
        raise _unusable(path) from None


def _unusable(path: Path) -> PplError:
    message = f"`{path}` cannot be read as a checkpoint: it is damaged, or another kind of file"
    return PplError(Diagnostic("E0655", message, hint="name another file, or delete this one"))
