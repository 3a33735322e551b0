"""One editor's connection: its open texts, and the diagnostics that it is sent."""

import asyncio
import gc
import os
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from ppl.diagnostics import Diagnostic, Source, Span
from ppl.lint import rules
from ppl.lsp.plans import Planner
from ppl.lsp.positions import Lines, with_plain_line_ends
from ppl.lsp.project import Document, Project
from ppl.syntax import ast
from ppl.version import VERSION

# Long enough to read the edits that queued up during a check, so that only the last is checked.
_SETTLING_SECONDS = 0.003


class Session(LanguageServer):
    def __init__(self) -> None:
        # Models are short, and whole texts cannot drift apart from the editor's.
        super().__init__("pplc", VERSION, text_document_sync_kind=lsp.TextDocumentSyncKind.Full)
        self.project, self.planner = Project([]), Planner()
        self.was_shut_down = False
        self._names: dict[str, str] = {}  # by the URI under which the editor has it open
        self._lines: dict[str, tuple[Source, Lines]] = {}
        self._due: dict[str, asyncio.TimerHandle] = {}

    def find_roots(self) -> None:
        uris = [folder.uri for folder in self.workspace.folders.values()]
        paths = map(to_fs_path, uris or filter(None, [self.workspace.root_uri]))
        self.project.roots = [Path(path) for path in paths if path]

    def edited(self, uri: str) -> None:
        path = to_fs_path(uri)
        name = self._names[uri] = os.path.realpath(path) if path else uri
        text = self.workspace.get_text_document(uri).source
        self.project.edit(name, with_plain_line_ends(text))
        self._schedule(uri)
        self._refresh_importers()

    def closed(self, uri: str) -> None:
        name = self._names.pop(uri, uri)
        if timer := self._due.pop(uri, None):
            timer.cancel()
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))
        if name not in self._names.values():
            self.project.edit(name, None)
        self._refresh_importers()

    def disk_changed(self) -> None:
        self.project.forget_imports()
        self.planner.forget()
        self._refresh_importers()

    def _refresh_importers(self) -> None:
        for uri in self._names:
            if uri not in self._due and self.document(uri).imports:
                self._schedule(uri)

    def _schedule(self, uri: str) -> None:
        if timer := self._due.get(uri):
            timer.cancel()
        self._due[uri] = asyncio.get_running_loop().call_later(
            _SETTLING_SECONDS, self._publish, uri
        )

    def _publish(self, uri: str) -> None:
        del self._due[uri]
        document = self.document(uri)
        try:
            found = self.project.checked(document).diagnostics
        except Exception as error:  # Stale diagnostics would be worse than this one.
            message = f"internal error, a fault in pplc and not in your model: {error!r}"
            found = (*document.parsed.errors, Diagnostic("internal", message))
        version = self.workspace.get_text_document(uri).version
        shown = [self.diagnostic(document, one) for one in found]
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, shown, version))
        gc.collect(0)  # between keystrokes, and not in the middle of a later check

    def document(self, uri: str) -> Document:
        """One that is not open is read from the disk, and is empty if that fails."""
        name = self._names.get(uri) or to_fs_path(uri) or uri
        return self.project.document(name) or Document(Source(uri, ""), Path())

    def cursor(self, uri: str, position: lsp.Position) -> tuple[Document, int]:
        document = self.document(uri)
        return document, self.lines(document.source).offset(position)

    def lines(self, source: Source) -> Lines:
        if source.name not in self._lines or self._lines[source.name][0] != source:
            self._lines[source.name] = source, Lines(source.text, self.workspace.position_codec)
        return self._lines[source.name][1]

    def range(self, span: Span) -> lsp.Range:
        return self.lines(span.source).range(span)

    def location(self, span: Span) -> lsp.Location:
        name = span.source.name
        uri = next((uri for uri, known in self._names.items() if known == name), None)
        return lsp.Location(uri or Path(name).resolve().as_uri(), self.range(span))

    def diagnostic(self, document: Document, found: Diagnostic) -> lsp.Diagnostic:
        """A mistake in an imported file is shown at the `import`."""
        span, message, related = found.span, found.message, None
        if span is None or span.source != document.source:
            if span:
                message = f"in {Path(span.source.name).name}, line {span.line}: {message}"
                related = [lsp.DiagnosticRelatedInformation(self.location(span), found.message)]
            span = self._import_of(document, span)
        is_error = found.severity == "error"
        return lsp.Diagnostic(
            self.range(span),
            f"{message}\nhint: {found.hint}" if found.hint else message,
            lsp.DiagnosticSeverity.Error if is_error else lsp.DiagnosticSeverity.Warning,
            code=found.code,
            source="pplc",
            tags=[lsp.DiagnosticTag.Unnecessary] if found.code == rules.UNUSED else None,
            related_information=related,
        )

    def _import_of(self, document: Document, span: Span | None) -> Span:
        files = [s for s in document.imports if isinstance(s.module, ast.Literal)]
        wanted = span and self.project.document(span.source.name)
        direct = [s for s in files if self.project.imported(document, s) is wanted]
        return (direct or files)[0].span if files else Span(document.source, 0, 0)
