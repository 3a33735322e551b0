"""The cache of parser tables, syntax trees and object code, keyed by content."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ppl.files import replacing
from ppl.version import VERSION

_DIGEST_BYTES = 32


def cached(
    kind: str, key: Iterable[str | bytes], build: Callable[[], bytes], *, refresh: bool = False
) -> bytes:
    """The stored bytes for `key`. A missing or damaged entry is built and, if possible, stored."""
    name = hashlib.sha256(repr([VERSION, sys.version, *key]).encode()).hexdigest()[:40]
    folder = _private_folder()
    if folder is None:
        return build()
    path = folder / f"{kind}-{name}"
    if not refresh:
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:_DIGEST_BYTES] == _digest(name, stored[_DIGEST_BYTES:]):
                return stored[_DIGEST_BYTES:]
    content = build()
    with suppress(OSError), replacing(path) as temporary:
        temporary.write_bytes(_digest(name, content) + content)
    return content


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _private_folder() -> Path | None:
    """Entries are run as code, so a folder that others can write is not used."""
    import platformdirs

    folder = Path(os.environ.get("PPLC_CACHE") or platformdirs.user_cache_dir("pplc"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        return None
    return folder
