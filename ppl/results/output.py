"""Files of draws. Whether one can be written is known before there are any draws."""

import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ppl.diagnostics import Diagnostic, PplError
from ppl.files import replacing

if TYPE_CHECKING:
    from ppl.results.result import Result

_FORMATS = (".parquet", ".csv", ".nc")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        message = f"cannot tell what format `{path}` should have"
        raise PplError(Diagnostic("E0703", message, hint="end it in .parquet, .csv or .nc"))
    if path.suffix.lower() == ".nc":
        require_arviz()
    if not os.path.isdir(path.parent):
        raise _unwritable(path, f"there is no folder `{path.parent}`")
    if os.path.isdir(path):
        raise _unwritable(path, "it is a folder")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise _unwritable(path, "it is read-only")
    # Only trying shows it: permissions say nothing of a full or read-only disk, or a long name.
    try:
        with suppress(_Rehearsed), replacing(path) as temporary:
            temporary.touch()
            raise _Rehearsed
    except OSError as error:
        raise _unwritable(path, _reason(error)) from None


def refuse_overwriting(path: Path, inputs: Iterable[Path | int]) -> None:
    """`inputs` are paths or open file descriptors."""
    for source in inputs:
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.stat(source)):
                message = f"`{path}` is an input of this run, and the output would overwrite it"
                raise PplError(Diagnostic("E0705", message, hint="choose another name"))


def require_arviz() -> None:
    if find_spec("arviz") is None:
        hint = "install it with `pip install 'pplc[arviz]'`, or write .parquet or .csv"
        raise PplError(Diagnostic("E0706", "this needs ArviZ, which is not installed", hint=hint))


def write_draws(fit: "Result", path: Path) -> None:
    check_destination(path)
    try:
        with replacing(path) as temporary:
            match path.suffix.lower():
                case ".nc":
                    fit.to_arviz().to_netcdf(str(temporary))
                case ".csv":
                    from ppl.results.frames import write_csv

                    write_csv(fit.draws(), temporary)
                case _:
                    fit.draws().write_parquet(temporary, compression="lz4", statistics=False)
    except OSError as error:
        raise _unwritable(path, _reason(error)) from None


class _Rehearsed(Exception):
    """Leaves `replacing` without replacing anything."""


def _reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def _unwritable(path: Path, reason: str) -> PplError:
    return PplError(Diagnostic("E0704", f"cannot write `{path}`: {reason}"))
