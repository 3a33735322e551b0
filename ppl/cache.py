"""The cache of parser tables, syntax trees and object code, keyed by content."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ppl.files import replacing
from ppl.version import VERSION

MOST_BYTES = 256 * 2**20
_BLOCK_BYTES, _DIGEST_BYTES = 4096, 32
# The folder may hold the user's files too. A temporary file has only the start of an entry's name.
_OWN_NAME = re.compile(r"[\w-]+-[0-9a-f]{40}(\.lock)?|\.[\w-]+-[0-9a-f]+\.[0-9a-f]{12}\.tmp")
# A process that is building may have been suspended.
_PATIENCE_SECONDS, _POLL_SECONDS = 300, 0.02


def cached(
    kind: str, key: Iterable[str | bytes], build: Callable[[], bytes], *, refresh: bool = False
) -> bytes:
    """The stored bytes for `key`. A missing or damaged entry is built and, if possible, stored."""
    digest = hashlib.sha256(repr([VERSION, sys.version, *key]).encode()).hexdigest()
    for folder in _private_folders():
        path = folder / f"{kind}-{digest[:40]}"
        if not refresh and (content := _read(path)) is not None:
            return content
        if os.access(folder, os.W_OK):
            with _turn_to_build(path):
                if refresh or (content := _read(path)) is None:
                    _store(path, content := build())
            return content
    return build()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if stored[:_DIGEST_BYTES] != _checksum(path, content := stored[_DIGEST_BYTES:]):
        return None
    with suppress(OSError):
        os.utime(path)  # What was used last is removed last.
    return content


def _store(path: Path, content: bytes) -> None:
    checksum = _checksum(path, content)
    with suppress(OSError), replacing(path, private=True) as temporary:
        temporary.write_bytes(checksum + content)
    # Listing the folder is slow, so it is done by lot, about once for each 1% that is added.
    if int.from_bytes(checksum) % (MOST_BYTES // 100) < len(content) + _BLOCK_BYTES:
        _trim(path.parent)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name[-40:].encode() + content).digest()


def _trim(folder: Path) -> None:
    """Libraries are few and slow to build, so the ones in use outlast any number of models."""
    entries, lately = [], time.time() - 30 * 86400
    with suppress(OSError):
        for name in filter(_OWN_NAME.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                status = os.stat(folder / name)
                is_dear = name.startswith("runtime-") and status.st_mtime > lately
                entries.append((is_dear, status.st_mtime, status.st_size + _BLOCK_BYTES, name))
    room = MOST_BYTES
    for *_, size, name in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            with suppress(OSError):
                os.unlink(folder / name)


@contextmanager
def _turn_to_build(path: Path) -> Iterator[None]:
    """Waits for whoever builds the same entry. This only saves work: entries appear whole."""
    import fcntl

    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _PATIENCE_SECONDS
    with ExitStack() as stack:
        with suppress(OSError):
            file = stack.enter_context(lock.open("ab"))
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    stack.callback(lock.unlink, missing_ok=True)
                    break
                time.sleep(_POLL_SECONDS)
        yield


def _private_folders() -> Iterator[Path]:
    """The user's cache, and then a stand-in, without which every run would build its libraries."""
    import platformdirs

    folder = Path(os.environ.get("PPLC_CACHE") or platformdirs.user_cache_dir("pplc"))
    if _is_private(folder, follow_symlinks=True):
        yield folder
    import tempfile

    with suppress(FileNotFoundError):
        folder = Path(tempfile.gettempdir(), f"pplc-cache-{os.geteuid()}")
        if _is_private(folder, follow_symlinks=False):
            yield folder


def _is_private(folder: Path, *, follow_symlinks: bool) -> bool:
    """Entries are run as code, so a folder that others can write is not used."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat(follow_symlinks=follow_symlinks)
    except OSError:
        return False
    is_link = not follow_symlinks and folder.is_symlink()
    return status.st_uid == os.geteuid() and not (is_link or status.st_mode & 0o022)
