"""Renaming, which is refused wherever it would change what a model means."""

import json
import re
import unicodedata
from itertools import groupby

from lsprotocol.types import LSPErrorCodes
from pygls.exceptions import JsonRpcException

from ppl.diagnostics import Span
from ppl.lsp import lookup
from ppl.lsp.project import Document, Project
from ppl.syntax import ast
from ppl.syntax.names import METHODS, Symbol
from ppl.syntax.tokens import RESERVED

Edit = tuple[Span, str]


class Refused(JsonRpcException):
    CODE = LSPErrorCodes.RequestFailed


def renamable(project: Project, document: Document, name: ast.Name) -> Symbol:
    symbol = lookup.symbol_of(project, document, name)
    home = symbol and project.document(symbol.span.source.name)
    if not symbol or not home or home.is_standard:
        raise Refused(f"`{name.name}` is not defined in one of your files")
    if symbol.kind == "function" and symbol.name in METHODS and len(symbol.mentions) == 1:
        raise Refused(f"a distribution's `{name.name}` must have that name")
    return symbol


def rename(project: Project, document: Document, name: ast.Name, new: str) -> list[Edit]:
    symbol, new = renamable(project, document, name), unicodedata.normalize("NFC", new)
    if not new.isidentifier() or new in RESERVED or new == "_":
        raise Refused(f"`{new}` cannot be a name")
    documents = lookup.related(project, document, symbol)
    names = lookup.mentions(project, symbol, documents)
    edits = [_edit(symbol, mention, new) for mention in names] if new != symbol.name else []
    texts = {
        file: _edited(list(group))
        for file, group in groupby(edits, key=lambda edit: edit[0].source.name)
    }
    after = Project(project.roots, project.buffers | texts)
    for old in documents:
        _compare(project, old, after, symbol, new)
    return edits


def _edit(symbol: Symbol, name: ast.Name, new: str) -> Edit:
    """A module or a column that went by its own name must still find its file or its header."""
    statement, span = symbol.definitions[0], name.span
    if span is symbol.span and isinstance(statement, ast.Import) and not statement.alias:
        return span, f"{span.text} as {new}"
    if span is symbol.span and isinstance(statement, ast.ColumnDecl) and not statement.source:
        if isinstance(statement.type, ast.Index) and statement.type.base.span.text != "list":
            return span, new
        rest = span.source.text[span.end : statement.span.end]
        return statement.span, f"{new}{rest} from {json.dumps(name.name, ensure_ascii=False)}"
    return span, new


def _edited(edits: list[Edit]) -> str:
    text, parts, done = edits[0][0].source.text, [], 0
    for span, new in edits:
        parts += [text[done : span.start], new]
        done = span.end
    return "".join([*parts, text[done:]])


def _compare(project: Project, old: Document, after: Project, symbol: Symbol, new: str) -> None:
    was = symbol.name
    if any(was in re.findall(r"\w+", span.text) for span in old.parsed.damage):
        raise Refused(f"`{was}` is in a statement that does not parse: mend that first")
    labels = (n for n, node in old.names.labels.items() if isinstance(node, ast.Field))
    for label in labels if symbol.kind == "column" else ():
        if label.name == was and not lookup.symbol_of(project, old, label):
            raise Refused(f"it is not clear which `{was}` is meant on line {label.span.line}")
    edited = after.document(old.source.name)
    assert edited
    if _bindings(project, old, was, new) != _bindings(after, edited, was, new):
        raise Refused(f"`{new}` already means something else where `{was}` is in scope")
    errors = after.checked(edited).errors
    if len(errors) > len(project.checked(old).errors):
        raise Refused(f"that would be an error: {errors[-1].message}")


def _bindings(project: Project, document: Document, *words: str) -> list[int | None]:
    """For each mention of these words, the number of what it stands for."""
    names = sorted((n for n in document.all_names if n.name in words), key=lambda n: n.span.start)
    numbers: dict[Symbol, int] = {}
    symbols = (lookup.symbol_of(project, document, name) for name in names)
    return [numbers.setdefault(symbol, len(numbers)) if symbol else None for symbol in symbols]
