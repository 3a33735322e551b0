"""A file's bytes as UTF-8 text, a block of whole lines at a time."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ppl.data.problems import Code, refusal
from ppl.diagnostics import PplError

BLOCK_BYTES = 1 << 22
_LONGEST_LINE = 1 << 28
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# A Latin letter, a dash or a quotation mark. As Windows-1252 these would be nonsense, such as `Ã¶`.
_UTF8_LETTER = re.compile(
    rb"\xc3[\xa1-\xaa\xac-\xba\xbc-\xbf\x84-\x89\x98\x9c\x9f]|\xe2\x80[\x90-\xa6]"
)
_GZIP_MARK = b"\x1f\x8b"
_USUAL_COMPRESSION = 4


@dataclass(frozen=True)
class File:
    """`content` is a path, or the bytes of what can be read only once, such as a pipe."""

    name: str
    content: Path | bytes

    @contextmanager
    def open(self, *, unzip: bool = True) -> Iterator[IO[bytes] | gzip.GzipFile]:
        content = self.content
        try:
            with ExitStack() as stack:
                raw = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
                zipped = stack.enter_context(raw).read(2) == _GZIP_MARK
                raw.seek(0)
                yield stack.enter_context(gzip.GzipFile(fileobj=raw)) if zipped and unzip else raw
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            message = f"the gzip file is damaged ({error})"
            raise refusal(Code.MALFORMED, message, self.name) from None
        except OSError as error:
            raise unreadable(self.name, error) from None

    @property
    def zipped(self) -> bool:
        with self.open(unzip=False) as stream:
            return stream.read(2) == _GZIP_MARK

    @property
    def size(self) -> int:
        """A guess, if it is zipped."""
        with self.open(unzip=False) as stream:
            return stream.seek(0, io.SEEK_END) * (_USUAL_COMPRESSION if self.zipped else 1)


def unreadable(name: str, error: Exception, hint: str | None = None) -> PplError:
    reason = getattr(error, "strerror", None) or error
    return refusal(Code.UNREADABLE, f"cannot read the data: {reason}", name, hint)


def line_blocks(file: File, size: int) -> Iterator[bytes]:
    """Every line ends in a line feed, but perhaps the last. No block is empty."""
    rest = b""
    for block in utf8_blocks(file, size):
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        if end:
            yield _with_line_feeds(b"".join([rest, memoryview(block)[:end]]))
            rest = b""
        rest += block[end:]
        if len(rest) > _LONGEST_LINE:
            message = f"a line is longer than the limit of {_LONGEST_LINE >> 20} MiB"
            raise refusal(Code.TOO_LARGE, message, file.name)
    if rest:
        yield _with_line_feeds(rest)


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def utf8_blocks(file: File, size: int) -> Iterator[bytes]:
    """The first block that is not ASCII settles the encoding."""
    decoder, encoding = None, None
    with file.open() as stream:
        try:
            while block := stream.read(size):
                if decoder is None and not block.isascii():
                    if not block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                        block += stream.readline(BLOCK_BYTES)  # so as to end on a whole character
                    encoding = _encoding(file.name, block)
                    decoder = codecs.getincrementaldecoder(encoding)()
                if encoding == "cp1252" and _UTF8_LETTER.search(block):
                    raise _mixed_encodings(file)
                block = decoder.decode(block).encode() if decoder else block
                if b"\0" in block:
                    raise _not_text(file.name)
                yield block
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError:
            raise (
                _mixed_encodings(file) if encoding == "utf_8_sig" else _not_text(file.name)
            ) from None


def _encoding(name: str, sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Tables are not prose, so no reading is dropped for looking messy.
    readings = from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    if not (found := [reading.encoding for reading in readings]):
        raise _not_text(name)
    return min(found, key=_ENCODINGS.index).replace("utf_8", "utf_8_sig")


def _mixed_encodings(file: File) -> PplError:
    """As when one program has added rows to another's file. A label would become two."""
    with file.open() as stream:
        odd = (
            n for n, line in enumerate(stream, 1) if line.decode(errors="ignore").encode() != line
        )
        place = f"{file.name}, row {next(odd, 1)}"
    message = "this row is not UTF-8 text, though other text in the file is"
    return refusal(Code.MALFORMED, message, place, "type its accents again, and save all as UTF-8")


def _not_text(name: str) -> PplError:
    message = "this is not text in UTF-8, UTF-16 or Windows-1252"
    hint = "save it as CSV in UTF-8; Parquet, xlsx and JSON can be read too"
    return refusal(Code.MALFORMED, message, name, hint)
