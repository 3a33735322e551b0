"""Files of draws. Whether one can be written is known before there are any draws."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ppl.diagnostics import Diagnostic, PplError
from ppl.files import replacing

if TYPE_CHECKING:
    import polars as pl


_FORMATS = (".parquet", ".csv", ".nc")
SUMMARY_FORMATS = (".csv", ".parquet")


def check_destination(path: Path, formats: tuple[str, ...] = _FORMATS) -> None:
    if path.suffix.lower() not in formats:
        message = f"cannot tell what format `{path}` should have"
        hint = f"end it in {', '.join(formats[:-1])} or {formats[-1]}"
        raise PplError(Diagnostic("E0703", message, hint=hint))
    if path.suffix.lower() == ".nc":
        require_arviz()
    check_writable(path)


def check_writable(path: Path) -> None:
    if not os.path.isdir(path.parent):
        raise _unwritable(path, f"there is no folder `{path.parent}`")
    if os.path.isdir(path):
        raise _unwritable(path, "it is a folder")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise _unwritable(path, "it is read-only")
    # Only trying shows it: permissions say nothing of a full or read-only disk, or a long name.
    with suppress(_Rehearsed), writing(path) as temporary:
        temporary.touch()
        raise _Rehearsed


def refuse_overwriting(path: Path, inputs: Iterable[Path | int]) -> None:
    """`inputs` are paths or open file descriptors."""
    for source in inputs:
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.stat(source)):
                message = f"`{path}` is an input of this run, and the output would overwrite it"
                raise PplError(Diagnostic("E0705", message, hint="choose another name"))


def refuse_sharing(*outputs: Path | None) -> None:
    paths = [os.path.realpath(path) for path in outputs if path]
    for path in paths:
        if paths.count(path) > 1:
            message = f"`{path}` is named for two outputs, and one would overwrite the other"
            raise PplError(Diagnostic("E0705", message, hint="choose another name"))


def require_arviz() -> None:
    if find_spec("arviz") is None:
        hint = "install it with `pip install 'pplc[arviz]'`, or write .parquet or .csv"
        raise PplError(Diagnostic("E0706", "this needs ArviZ, which is not installed", hint=hint))


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`replacing`, with a failure in the user's terms."""
    try:
        with replacing(path) as temporary:
            yield temporary
    except OSError as error:
        raise _unwritable(path, _reason(error)) from None


def write_table(frame: "pl.DataFrame", path: Path) -> None:
    from ppl.results import frames

    frames.write_table(frame, path, ())


class _Rehearsed(Exception):
    """Leaves `replacing` without replacing anything."""


def _reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def _unwritable(path: Path, reason: str) -> PplError:
    return PplError(Diagnostic("E0704", f"cannot write `{path}`: {reason}"))
