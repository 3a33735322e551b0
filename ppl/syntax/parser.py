"""Reading and parsing a model."""

import io
import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ppl.cache import cached
from ppl.diagnostics import PplError, Source
from ppl.syntax import ast, limits
from ppl.syntax.files import decode, read_bytes
from ppl.syntax.tables import fingerprint
from ppl.syntax.walk import walk

if TYPE_CHECKING:
    from ppl.syntax.tokens import Token

_buffers: ContextVar[Mapping[str, str]] = ContextVar("buffers")


@contextmanager
def editing(buffers: Mapping[str, str]) -> Iterator[None]:
    """Reads an editor's texts, by their real paths, in place of the files."""
    token = _buffers.set(buffers)
    try:
        yield
    finally:
        _buffers.reset(token)


def source_exists(path: Path) -> bool:
    return os.path.isfile(path) or str(path) in _buffers.get({})


def read_source(path: str | os.PathLike[str]) -> Source:
    name = os.fspath(path)
    if (buffers := _buffers.get({})) and (real := os.path.realpath(name)) in buffers:
        return Source(name, buffers[real])
    return decode(name, read_bytes(name))


def parse(source: Source, scanned: "list[Token] | None" = None) -> ast.Block:
    """Raises a PplError that holds every independent syntax error."""
    # Imported here so that a cached tree does not pay for them.
    from ppl.syntax.driver import Stuck, run
    from ppl.syntax.lexer import tokenize

    if len(source.text) > limits.SOURCE_BYTES:
        raise PplError(limits.too_large(source.name))
    tokens = tokenize(source, scanned)
    try:
        tree: ast.Block = run(source, tokens, "program")
    except (Stuck, PplError) as failure:
        from ppl.syntax.recovery import describe_stuck, find_errors

        sound = (
            tokens[failure.index - 1].start if isinstance(failure, Stuck) and failure.index else 0
        )
        errors = list(islice(find_errors(source, tokens, "program", sound), limits.ERRORS_SHOWN))
        if not errors and isinstance(failure, Stuck):
            errors = [describe_stuck(source, tokens, failure.index, "program")]
        if not errors:
            raise
        errors.sort(key=lambda error: error.span.start if error.span else 0)
        raise PplError(*errors) from None
    if 2 * len(tokens) > limits.TREE_DEPTH:
        _check_depth(tree)
    return tree


def parse_cached(source: Source) -> ast.Block:
    """As `parse`, keeping the tree on disk. Its spans point into `source`, whatever its name."""
    if source.text in _buffers.get({}).values():
        return parse(source)  # Or each keystroke would leave a file.
    parsed: list[ast.Block] = []

    def build() -> bytes:
        parsed.append(parse(source))
        stream = io.BytesIO()
        try:
            _TreePickler(stream, pickle.HIGHEST_PROTOCOL).dump(parsed[0])
        except RecursionError:
            return b""  # Too deep to pickle, so it is parsed each time.
        return stream.getvalue()

    stored = cached("tree", [*fingerprint(), source.text], build)
    if parsed:
        return parsed[0]
    return _TreeUnpickler(stored, source).load() if stored else parse(source)


class _TreePickler(pickle.Pickler):
    def persistent_id(self, obj: object) -> int | None:
        return 0 if isinstance(obj, Source) else None


class _TreeUnpickler(pickle.Unpickler):
    def __init__(self, stored: bytes, source: Source) -> None:
        super().__init__(io.BytesIO(stored))
        self._source = source

    def persistent_load(self, pid: object) -> Source:
        return self._source


def _check_depth(tree: ast.Block) -> None:
    for node, depth in walk(tree):
        if depth > limits.TREE_DEPTH:
            message = f"this chain of operations is more than {limits.TREE_DEPTH:,} long"
            hint = "use `sum` over an array, or split it with `let`"
            raise PplError(limits.past_limit(message, node.span, hint))
