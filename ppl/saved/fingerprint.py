"""What tells one model from another: all of its text but for comments and layout."""

import hashlib
import json

from ppl.diagnostics import Source, Span
from ppl.syntax import ast
from ppl.syntax.parser import parse_cached
from ppl.syntax.walk import walk


def fingerprint(source: Source) -> str:
    """A digest of the syntax tree. Parts that are absent leave no trace in it, so that a later
    addition to the language does not change it."""
    digest = hashlib.sha256()
    for node, depth in walk(parse_cached(source)):
        parts = {name: _outline(part) for name, part in vars(node).items() if _is_there(part)}
        digest.update(json.dumps([depth, type(node).__name__, parts], sort_keys=True).encode())
    return digest.hexdigest()


def _is_there(part: object) -> bool:
    return not (part is None or part == () or isinstance(part, Span))


def _outline(part: object) -> object:
    if isinstance(part, tuple):
        return list(map(_outline, part))
    return "node" if isinstance(part, ast.Syntax) else repr(part)
