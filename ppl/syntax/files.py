"""Models on disk: finding them, and their bytes."""

import codecs
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ppl.diagnostics import Diagnostic, PplError, Source, did_you_mean
from ppl.syntax import limits

_INSTALLED = frozenset({"node_modules", "site-packages"})


def model_files(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and the models in the folders, each once."""
    found: dict[str, Path] = {}
    for path in paths:
        files = list(models_under(path)) if os.path.isdir(path) else [path]
        if not files:
            raise PplError(Diagnostic("E0111", f"there is no .ppl file in `{path}`"))
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def models_under(folder: Path) -> Iterator[Path]:
    """Leaves out what is hidden, and installed packages."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _INSTALLED)
        paths = (Path(parent, f) for f in sorted(files) if f.endswith(".ppl") and f[0] != ".")
        yield from filter(os.path.isfile, paths)


def read_bytes(name: str, descriptor: int | None = None) -> bytes:
    """From the open `descriptor`, if there is one."""
    try:
        with open(name if descriptor is None else os.dup(descriptor), "rb") as file:
            content = file.read(limits.SOURCE_BYTES + 1)
    except OSError as error:
        raise PplError(_unopened(name, error)) from None
    if len(content) > limits.SOURCE_BYTES:
        raise PplError(limits.too_large(name))
    return content


def decode(name: str, content: bytes) -> Source:
    try:
        return Source(name, io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read())
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message, hint = "the model is not UTF-8 text", "save it with the UTF-8 encoding"
        raise PplError(Diagnostic("E0114", message, hint=hint, place=f"{name}:{line}")) from None


def as_stored(text: str, like: bytes) -> bytes:
    """With the byte order mark and the line ends that a file has."""
    ending = "\r\n" if like.partition(b"\n")[0].endswith(b"\r") else "\n"
    encoding = "utf-8-sig" if like.startswith(codecs.BOM_UTF8) else "utf-8"
    return text.replace("\n", ending).encode(encoding)


def _unopened(name: str, error: OSError) -> Diagnostic:
    hint = None
    if isinstance(error, FileNotFoundError):
        hint = did_you_mean(name, map(str, Path(name).parent.glob("*.ppl")))
    reason = (error.strerror or "it cannot be opened").lower()
    return Diagnostic("E0111", f"cannot read the model `{name}`: {reason}", hint=hint)
