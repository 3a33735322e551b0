"""Every file that pplc writes: it is checked before the work, and replaced only by a whole one."""

import glob
import itertools
import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ppl.diagnostics import Diagnostic, PplError, Source

FilePath = str | os.PathLike[str]
Formats = tuple[str, ...]
DRAWS, TABLE, PAGE = (".parquet", ".csv", ".nc"), (".csv", ".parquet"), (".html", ".htm")
GRAPH: Formats = (".svg", ".dot", ".mmd")
ANY: Formats = ()

# For each extra: a module of it, and what users call it.
_EXTRAS = {
    "arviz": ("arviz", "ArviZ"),
    "cluster": ("distributed", "Dask"),
    "lsp": ("pygls", "pygls"),
    "report": ("matplotlib", "Matplotlib"),
}
_EXTRA_OF_FORMAT = {".nc": "arviz", ".html": "report", ".htm": "report"}
_STREAMS = ("input", "output", "error")
_QUOTED_ERRNO = r"\(os error (\d+)\)"  # in errors of Polars's own
_ABANDONED_SECONDS = 600
_NAME_KEPT = 50  # characters, so that the longest name leaves room for a temporary one


class Outputs:
    """The files that a run will write, each with its formats. Making this checks them."""

    def __init__(self, *outputs: tuple[FilePath | None, Formats]) -> None:
        named = [(Path(path), formats) for path, formats in outputs if path is not None]
        self._paths = [path for path, _ in named]
        for path, formats in named:
            _check(path, formats)
            # Only trying shows it: permissions say nothing of a full or read-only disk.
            with _in_users_terms(path), _temporary(_target(path)) as temporary:
                temporary.write_bytes(b"\n")
            remove_leftovers(path)
        for first, second in itertools.combinations(self._paths, 2):
            if _target(first) == _target(second) or _are_same(first, second):
                raise _clash(f"`{second}` is named for two outputs, and one would be lost")

    def spare(self, inputs: Collection[Path]) -> None:
        """Refuses an output that is one of the `inputs`, under whatever name."""
        for path in self._paths:
            refuse_overwriting(path, inputs)


@contextmanager
def writing(path: FilePath, formats: Formats = ANY, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """`replacing`, after the checks of `Outputs`, and with a failure in the user's terms."""
    path = Path(path)
    _check(path, formats)
    refuse_overwriting(path, inputs)
    with _in_users_terms(path), replacing(_target(path)) as temporary:
        yield temporary


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` if the block succeeds."""
    inherits = not private and os.path.exists(path)
    with _temporary(path, 0o600 if private or inherits else 0o666) as temporary:
        yield temporary
        if inherits:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could cost both the old and the new
            with suppress(FileNotFoundError):
                _copy_access(path, temporary)
        temporary.replace(path)


def inputs_of(sources: Iterable[Source], paths: Iterable[Path]) -> tuple[Path, ...]:
    """A model's files and its data's, under names that outlast a change of directory."""
    return tuple(path.absolute() for path in (*(Path(one.name) for one in sources), *paths))


def refuse_overwriting(path: Path, inputs: Iterable[Path]) -> None:
    if os.path.exists(path) and any(_are_same(path, source) for source in inputs):
        raise _clash(f"`{path}` is an input of this run, and the output would overwrite it")


def remove_leftovers(path: Path, idle_seconds: float = _ABANDONED_SECONDS) -> None:
    """What a kill left half written beside `path`."""
    target = _target(path)
    pattern = f".{glob.escape(target.name[:_NAME_KEPT])}.{'[0-9a-f]' * 12}.tmp"
    for leftover in target.parent.glob(pattern):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime >= idle_seconds:
                leftover.unlink()


def unused_beside(path: Path, mark: str) -> Path:
    """`path` if it is free, or else the first free one of `name.mark.csv`, `name.mark-2.csv`..."""
    marks = itertools.chain([mark], (f"{mark}-{number}" for number in itertools.count(2)))
    others = (path.with_name(f"{path.stem}.{one}{path.suffix}") for one in marks)
    return next(free for free in itertools.chain([path], others) if not os.path.exists(free))


def require_extra(extra: str) -> None:
    from importlib.util import find_spec

    module, name = _EXTRAS[extra]
    if find_spec(module) is None:
        hint = f"install it with `pip install 'pplc[{extra}]'`"
        raise PplError(Diagnostic("E0706", f"this needs {name}, which is not installed", hint=hint))


def _check(path: Path, formats: Formats) -> None:
    suffix = path.suffix.lower()
    if formats and suffix not in formats:
        message = f"cannot tell what format `{path}` should have"
        hint = f"end it in {', '.join(formats[:-1])} or {formats[-1]}"
        raise PplError(Diagnostic("E0703", message, hint=hint))
    if formats and suffix in _EXTRA_OF_FORMAT:
        require_extra(_EXTRA_OF_FORMAT[suffix])
    if not os.path.isdir(path.parent):
        raise _unwritable(path, f"there is no folder `{path.parent}`")
    with _in_users_terms(path), suppress(FileNotFoundError):
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise _unwritable(path, f"it is {'a folder' if stat.S_ISDIR(mode) else 'not a file'}")
        if not os.access(path, os.W_OK):  # A rename would replace it all the same.
            raise _unwritable(path, "it is read-only")
        for descriptor, stream in enumerate(_STREAMS):
            if _are_same(path, descriptor):
                raise _clash(f"`{path}` is this run's standard {stream}, which would be lost")


def _target(path: Path) -> Path:
    """A symbolic link stays, and the file behind it is replaced."""
    return Path(os.path.realpath(path))


def _are_same(path: Path, other: Path | int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.stat(other))
    except (OSError, ValueError):
        return False


@contextmanager
def _temporary(beside: Path, mode: int = 0o600) -> Iterator[Path]:
    temporary = beside.with_name(f".{beside.name[:_NAME_KEPT]}.{os.urandom(6).hex()}.tmp")
    try:
        temporary.touch(mode, exist_ok=False)
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """The owner, the group, the permissions and any access list."""
    import shutil

    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, owner, group)
    with suppress(PermissionError):  # Some file systems have no permissions.
        shutil.copystat(old, new)
        os.utime(new)
        if new.stat().st_gid != status.st_gid:
            new.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)


@contextmanager
def _in_users_terms(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        quoted = re.search(_QUOTED_ERRNO, str(error))
        if isinstance(error, PplError) or not (quoted or isinstance(error, OSError)):
            raise
        number = int(quoted[1]) if quoted else getattr(error, "errno", None)
        raise _unwritable(path, (os.strerror(number) if number else str(error)).lower()) from None


def _unwritable(path: Path, reason: str) -> PplError:
    return PplError(Diagnostic("E0704", f"cannot write `{path}`: {reason}"))


def _clash(message: str) -> PplError:
    return PplError(Diagnostic("E0705", message, hint="choose another name"))
