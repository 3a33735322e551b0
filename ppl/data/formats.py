"""Opening a data file, in whichever format its first bytes show."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import IO, Any

from ppl.data.delimited import DelimitedText
from ppl.data.frames import from_parquet, from_records, is_records
from ppl.data.grid import TableSource
from ppl.data.problems import MOST_BYTES, Code, quoted, refusal, too_large
from ppl.diagnostics import did_you_mean

STANDARD_INPUT = Path("-")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_SUFFIXES = (*_TEXT_SUFFIXES, ".json", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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


def open_file(path: Path) -> list[TableSource] | dict[str, Any]:
    """The tables that a file holds (a workbook may have several), or a JSON file's object."""
    name, content = file_name(path), _read_bytes(path)
    if _suffix(path) in (".parquet", ".pq") or (content[:4] == content[-4:] == b"PAR1"):
        source = from_parquet(name, content)
    elif content.startswith(_WORKBOOK_MARKS):
        from ppl.data.sheets import open_workbook

        return list(open_workbook(name, content))
    else:
        content = _to_utf8(name, content)
        if _suffix(path) != ".json" and (
            _suffix(path) in _TEXT_SUFFIXES or content[:256].lstrip()[:1] not in (b"{", b"[")
        ):
            return [DelimitedText(name, file_title(path), content)]
        document = _parse_json(name, content)
        if isinstance(document, dict):
            return document
        if not is_records(document):
            hint = 'name each array, as in {"y": [1, 2, 3]}'
            raise refusal(Code.MALFORMED, "the JSON is not an object of named values", name, hint)
        source = from_records(name, document)
    source.title = file_title(path)
    return [source]


def _read_bytes(path: Path) -> bytes:
    name = file_name(path)
    try:
        if path == STANDARD_INPUT:
            content = _read_bounded(name, sys.stdin.buffer)
        elif path.stat().st_size > MOST_BYTES:
            raise too_large(name)
        else:
            with path.open("rb") as file:
                content = file.read() if path.is_file() else _read_bounded(name, file)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        hint = _similar_file(path) if isinstance(error, FileNotFoundError) else None
        raise refusal(Code.UNREADABLE, f"cannot read the data: {reason}", name, hint) from None
    return _gunzip(name, content) if content.startswith(b"\x1f\x8b") else content


def _similar_file(path: Path) -> str | None:
    return did_you_mean(path.name, (p.name for p in path.parent.glob("*") if is_data_file(p)))


def _gunzip(name: str, content: bytes) -> bytes:
    import gzip
    import zlib

    try:
        return _read_bounded(name, gzip.GzipFile(fileobj=io.BytesIO(content)))
    except (OSError, EOFError, zlib.error) as error:
        raise refusal(Code.MALFORMED, f"the gzip file is damaged ({error})", name) from None


def _read_bounded(name: str, stream: IO[bytes] | io.BufferedIOBase) -> bytes:
    content = io.BytesIO()
    while block := stream.read(1 << 22):
        if content.tell() + len(block) > MOST_BYTES:
            raise too_large(name)
        content.write(block)
    return content.getvalue()


def _to_utf8(name: str, content: bytes) -> bytes:
    if not content.isascii():  # ASCII is UTF-8 already, which spares large files two copies
        from charset_normalizer import from_bytes

        # Tables are not prose, so no reading is dropped for looking messy.
        readings = from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
        )
        best = min(readings, key=lambda r: _ENCODINGS.index(r.encoding), default=None)
        content = str(best).encode() if best else b"\0"
    if b"\0" in content:
        message = "this is not text in UTF-8, UTF-16 or Windows-1252"
        hint = "save it as CSV in UTF-8; Parquet, xlsx and JSON can be read too"
        raise refusal(Code.MALFORMED, message, name, hint)
    return content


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
