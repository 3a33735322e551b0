"""A zip file of one JSON manifest and NumPy arrays. docs/saved-fits.md describes it."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.diagnostics import Diagnostic, PplError
from ppl.files import ANY, writing
from ppl.inference.sample import narrowed
from ppl.version import VERSION

FORMAT, FORMAT_VERSION = "pplc-fit", 1
_MANIFEST = "manifest.json"
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, RuntimeError,
    ValueError, LookupError, TypeError, AttributeError, OverflowError, MemoryError,
)  # fmt: skip


class Writer:
    """What is put in `manifest` is written last."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.manifest: dict[str, Any] = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "pplc": VERSION,
        }

    def add(self, folder: str, array: NDArray[Any]) -> str:
        """Gives the array's name in the file. Whole numbers take as few bytes as they need."""
        name = f"{folder}/{len(self._archive.filelist)}.npy"
        array = narrowed(array) if array.dtype.kind == "i" else array
        with self._archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
        return name


@contextmanager
def creating(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Writer]:
    with writing(path, ANY, inputs) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        yield (writer := Writer(archive))
        text = json.dumps(writer.manifest, indent=1, allow_nan=False, default=lambda x: x.item())
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)


class Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.manifest: dict[str, Any] = json.loads(archive.read(_MANIFEST))

    def array(self, name: str, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
        with self._archive.open(name) as member:
            array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
            # Reading to the end is what verifies the checksum.
            require(not member.read(1) and array.dtype.kind in "biuf", f"{name} is not of numbers")
        require(shape in (None, array.shape), f"{name} has the wrong shape")
        return array


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


@contextmanager
def opening(path: Path) -> Iterator[Reader]:
    """Whatever goes wrong with the file's contents inside the block is reported as damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            reader = Reader(archive)
            require(reader.manifest["format"] == FORMAT, "it is of another format")
            _refuse_later(path, reader.manifest)
            yield reader
    except _SIGNS_OF_DAMAGE as error:
        raise _damaged(path, error) from None
    except OSError as error:
        if error.filename is None:
            raise _damaged(path, error) from None
        message = f"cannot read `{path}`: {str(error.strerror).lower()}"
        raise PplError(Diagnostic("E0745", message)) from None


def _damaged(path: Path, error: Exception) -> PplError:
    message = f"`{path}` is damaged, or is not a saved fit ({error!s:.100})"
    return PplError(Diagnostic("E0745", message, hint="fit the model again, with `--save`"))


def _refuse_later(path: Path, manifest: dict[str, Any]) -> None:
    require(manifest["version"] >= 1, "it has no version")
    if manifest["version"] > FORMAT_VERSION:
        message = (
            f"`{path}` is in version {manifest['version']} of the format, "
            f"and this pplc reads up to version {FORMAT_VERSION}"
        )
        hint = (
            f"upgrade to pplc {manifest.get('pplc')!s:.30}, which wrote it, or fit the model again"
        )
        raise PplError(Diagnostic("E0746", message, hint=hint))
