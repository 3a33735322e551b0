"""Opening a data file, in whichever format its first bytes show."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from ppl.data.delimited import DelimitedText
from ppl.data.frames import from_records, is_records
from ppl.data.grid import TableSource
from ppl.data.parquet import Parquet
from ppl.data.problems import MOST_BYTES, Code, quoted, refusal, too_large
from ppl.data.text import BLOCK_BYTES, File, unreadable, utf8_blocks
from ppl.diagnostics import did_you_mean

STANDARD_INPUT = Path("-")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_SUFFIXES = (*_TEXT_SUFFIXES, ".json", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls")
_GLANCE_BYTES = 1 << 16
_DESCRIPTORS = ("/dev/fd/", "/dev/stdin", "/proc/self/fd/")
_MOST_PIPES = 8
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def file_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def file_title(path: Path) -> str:
    return _unzipped(path).stem


def is_data_file(path: Path) -> bool:
    return _suffix(path) in _SUFFIXES and not path.name.startswith((".", "~$"))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _suffix(path: Path) -> str:
    return _unzipped(path).suffix.lower()


def is_parquet(path: Path) -> bool:
    return _suffix(path) in (".parquet", ".pq")


def is_empty_text(path: Path) -> bool:
    return not is_parquet(path) and path.is_file() and not path.stat().st_size


def open_file(path: Path, name: str | None = None) -> list[TableSource] | dict[str, Any]:
    """The tables that a file holds (a workbook may have several), or a JSON file's object."""
    file, title = _found(path, name or file_name(path)), file_title(path)
    with file.open() as stream:
        start = stream.read(_GLANCE_BYTES)
    if is_parquet(path) or (
        start.startswith(b"PAR1") and (b"\0" in start or start.endswith(b"PAR1"))
    ):
        return [Parquet(file.name, title, _whole(file) if file.zipped else file.content)]
    if start.startswith(_WORKBOOK_MARKS):
        from ppl.data.sheets import open_workbook

        return list(open_workbook(file.name, _whole(file)))
    text = next(utf8_blocks(file, _GLANCE_BYTES), b"")
    if _suffix(path) != ".json" and (
        _suffix(path) in _TEXT_SUFFIXES or text[:256].lstrip()[:1] not in (b"{", b"[")
    ):
        return [DelimitedText(file, title)]
    document = _parse_json(file.name, _bounded(file.name, utf8_blocks(file, BLOCK_BYTES)))
    if isinstance(document, dict):
        return document
    if not is_records(document):
        hint = 'name each array, as in {"y": [1, 2, 3]}'
        raise refusal(Code.MALFORMED, "the JSON is not an object of named values", file.name, hint)
    source = from_records(file.name, document)
    source.title = title
    return [source]


def _found(path: Path, name: str) -> File:
    try:
        if path == STANDARD_INPUT:
            return File(name, _standard_input(sys.stdin.buffer))
        if str(path).startswith(_DESCRIPTORS) and path.is_fifo():
            return File(name, _unnamed_pipe(path, path.stat().st_ino))
        with path.open("rb") as stream:
            return File(
                name, path.absolute() if path.is_file() else _bounded(name, _blocks(stream))
            )
    except (OSError, ValueError) as error:
        hint = _similar_file(path) if isinstance(error, FileNotFoundError) else None
        raise unreadable(name, error, hint) from None


# These two can be read only once, and a command may have several models to give them to.
@lru_cache(1)
def _standard_input(stream: IO[bytes]) -> bytes:
    return _bounded(file_name(STANDARD_INPUT), _blocks(stream))


@lru_cache(_MOST_PIPES)
def _unnamed_pipe(path: Path, _inode: int) -> bytes:
    with path.open("rb") as stream:
        return _bounded(str(path), _blocks(stream))


def _similar_file(path: Path) -> str | None:
    return did_you_mean(path.name, (p.name for p in path.parent.glob("*") if is_data_file(p)))


def _whole(file: File) -> bytes:
    with file.open() as stream:
        return _bounded(file.name, _blocks(stream))


def _blocks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK_BYTES), b"")


def _bounded(name: str, blocks: Iterator[bytes]) -> bytes:
    content = io.BytesIO()
    for block in blocks:
        if content.tell() + len(block) > MOST_BYTES:
            raise too_large(name)
        content.write(block)
    return content.getvalue()


def _parse_json(name: str, content: bytes) -> Any:
    import json

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries:
                message = f"{quoted(key)} is given twice in one object"
                raise refusal(Code.GIVEN_TWICE, message, name, "remove one of them")
            entries[key] = value
        return entries

    try:
        return json.loads(content, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"{name}, line {error.lineno}, column {error.colno}"
        raise refusal(Code.MALFORMED, f"this is not valid JSON: {error.msg}", place) from None
    except (RecursionError, ValueError):
        message = "the JSON is nested too deeply, or has a number with thousands of digits"
        raise refusal(Code.TOO_LARGE, message, name) from None
