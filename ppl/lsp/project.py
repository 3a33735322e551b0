"""The files that an editor works on: its open texts, and beneath them the disk."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import resources
from pathlib import Path

from ppl.diagnostics import PplError, Source
from ppl.lsp.checking import Checked, check_mended
from ppl.syntax import ast
from ppl.syntax.files import models_under
from ppl.syntax.mending import parse_mended
from ppl.syntax.names import Names
from ppl.syntax.parser import editing, read_source
from ppl.syntax.walk import walk

STANDARD_FOLDER = Path(os.path.realpath(str(resources.files("ppl.stdlib"))))


class Document:
    """One version of a text. Its name is its real path or, if it has never been saved, its URI."""

    def __init__(self, source: Source, folder: Path) -> None:
        self.source, self.folder = source, folder
        self.parsed = parse_mended(source)
        self.checked: Checked | None = None

    @cached_property
    def names(self) -> Names:
        return Names(self.parsed.tree)

    @property
    def is_standard(self) -> bool:
        return self.folder == STANDARD_FOLDER

    @property
    def imports(self) -> list[ast.Import]:
        return [s for s in self.parsed.tree.statements if isinstance(s, ast.Import)]

    def nodes_at(self, offset: int) -> list[ast.Syntax]:
        """Outer ones first. A cursor just after a node is still on it."""
        nodes = (node for node, _ in walk(self.parsed.tree))
        return [node for node in nodes if node.span.start <= offset <= node.span.end]

    @cached_property
    def all_names(self) -> list[ast.Name]:
        return [*self.names.symbols, *self.names.free, *self.names.labels]

    def name_at(self, offset: int) -> ast.Name | None:
        spans = ((name, name.span) for name in self.all_names)
        return next((n for n, s in spans if s.start <= offset <= s.end and s.start < s.end), None)


class Project:
    def __init__(self, roots: Sequence[Path], buffers: Mapping[str, str] = {}) -> None:
        self.roots, self.buffers = roots, dict(buffers)
        self._documents: dict[str, Document] = {}

    def edit(self, name: str, text: str | None) -> None:
        """Without a text, the file is as the disk has it."""
        if text is None:
            self.buffers.pop(name, None)
            self._documents.pop(name, None)
        else:
            self.buffers[name] = text
        self.forget_imports()

    def forget_imports(self) -> None:
        for document in self._documents.values():
            if any(isinstance(statement.module, ast.Literal) for statement in document.imports):
                document.checked = None

    def open_document(self, name: str) -> Document:
        return self._current(name, self.buffers[name])

    def document(self, path: str | Path) -> Document | None:
        name = str(path)
        if name not in self.buffers and name.isprintable():
            name = os.path.realpath(name)
        if name in self.buffers:
            return self.open_document(name)
        try:
            return self._current(name, read_source(name).text) if os.path.isfile(name) else None
        except PplError:
            return None

    def _current(self, name: str, text: str) -> Document:
        if name not in self._documents or self._documents[name].source.text != text:
            folder = Path(name).parent if os.path.isabs(name) else next(iter(self.roots), Path())
            self._documents[name] = Document(Source(name, text), folder)
        return self._documents[name]

    def checked(self, document: Document) -> Checked:
        """The standard library has names of its own, so it cannot be checked as a model."""
        if document.is_standard:
            return Checked(document.parsed.errors, {})
        if document.checked is None:
            with editing(self.buffers):
                document.checked = check_mended(
                    document.source, document.parsed, document.names, document.folder
                )
        return document.checked

    def imported(self, document: Document, statement: ast.Import) -> Document | None:
        if isinstance(statement.module, ast.Name):
            return self.document(STANDARD_FOLDER / f"{statement.module.name}.ppl")
        return self.document(document.folder / str(statement.module.value))

    def everything(self, beside: Document) -> Iterator[Document]:
        """The open texts, and the models in the workspace or, if it is outside, by this one."""
        paths = [path for root in self.roots for path in models_under(root)]
        paths += beside.folder.glob("*.ppl")
        names = {beside.source.name, *self.buffers, *map(os.path.realpath, paths)}
        return filter(None, map(self.document, sorted(names)))
