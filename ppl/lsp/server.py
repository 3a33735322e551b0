"""`pplc lsp`: each request of the protocol, and the part that answers it."""

import gc

from lsprotocol import types as lsp

from ppl.check.modules import prelude
from ppl.diagnostics import PplError, Span
from ppl.lsp import completion, lookup, rename
from ppl.lsp.fixes import fixes, line_edits
from ppl.lsp.hover import hover
from ppl.lsp.outline import outline
from ppl.lsp.project import Document
from ppl.lsp.session import Session
from ppl.syntax import ast
from ppl.syntax.formatter import format_source
from ppl.syntax.names import Symbol

server = Session()
project = server.project


@server.feature(lsp.INITIALIZED)
@server.feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def _start(_: lsp.InitializedParams | lsp.DidChangeWorkspaceFoldersParams) -> None:
    server.find_roots()
    prelude()
    gc.freeze()  # Or each full collection would go through all that the imports made.


@server.feature(lsp.SHUTDOWN)
def _shut_down(_: None) -> None:
    server.was_shut_down = True
    server.planner.forget()


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _edited(params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams) -> None:
    server.edited(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: lsp.DidCloseTextDocumentParams) -> None:
    server.closed(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _disk_changed(_: lsp.DidSaveTextDocumentParams | lsp.DidChangeWatchedFilesParams) -> None:
    server.disk_changed()


_AtName = (
    lsp.HoverParams | lsp.DefinitionParams | lsp.ReferenceParams | lsp.DocumentHighlightParams
    | lsp.PrepareRenameParams | lsp.RenameParams
)  # fmt: skip


def _name_at(params: _AtName) -> tuple[Document, ast.Name | None]:
    document, offset = server.cursor(params.text_document.uri, params.position)
    return document, document.name_at(offset)


def _symbol_at(params: _AtName) -> tuple[Document, Symbol | None]:
    document, name = _name_at(params)
    return document, lookup.symbol_of(project, document, name) if name else None


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
async def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    document, name = _name_at(params)
    if name and (text := await hover(project, server.planner, document, name)):
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text), server.range(name.span))
    return None


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["."]))
def _completion(params: lsp.CompletionParams) -> lsp.CompletionList:
    cursor = server.cursor(params.text_document.uri, params.position)
    return lsp.CompletionList(False, completion.completions(project, *cursor))


@server.feature(
    lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(trigger_characters=["(", ","])
)
def _signature_help(params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
    cursor = server.cursor(params.text_document.uri, params.position)
    return completion.signature_help(project, *cursor)


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    document, symbol = _symbol_at(params)
    if symbol is None:
        return None
    statement = symbol.definitions[0]
    home = project.document(symbol.span.source.name) or document
    if isinstance(statement, ast.Import) and (module := project.imported(home, statement)):
        return server.location(Span(module.source, 0, 0))
    return server.location(symbol.span)


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
def _references(params: lsp.ReferenceParams) -> list[lsp.Location]:
    document, symbol = _symbol_at(params)
    if symbol is None:
        return []
    names = lookup.mentions(project, symbol, lookup.related(project, document, symbol))
    everywhere = params.context.include_declaration
    return [server.location(n.span) for n in names if everywhere or n.span is not symbol.span]


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT)
def _highlights(params: lsp.DocumentHighlightParams) -> list[lsp.DocumentHighlight]:
    document, symbol = _symbol_at(params)
    names = lookup.mentions(project, symbol, [document]) if symbol else []
    return [lsp.DocumentHighlight(server.range(name.span)) for name in names]


@server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(params: lsp.PrepareRenameParams) -> lsp.Range | None:
    document, name = _name_at(params)
    if name is None or not name.span.text.isidentifier():
        return None
    rename.renamable(project, document, name)
    return server.range(name.span)


@server.feature(lsp.TEXT_DOCUMENT_RENAME, lsp.RenameOptions(prepare_provider=True))
def _rename(params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    document, name = _name_at(params)
    return _edit(rename.rename(project, document, name, params.new_name)) if name else None


def _edit(edits: list[rename.Edit]) -> lsp.WorkspaceEdit:
    changes: dict[str, list[lsp.TextEdit]] = {}
    for span, text in edits:
        place = server.location(span)
        changes.setdefault(place.uri, []).append(lsp.TextEdit(place.range, text))
    return lsp.WorkspaceEdit(changes=changes)


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    document = server.document(params.text_document.uri)
    return outline(document, server.lines(document.source))


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    """A text that does not parse is left alone: its errors are on show already."""
    source = server.document(params.text_document.uri).source
    try:
        formatted = format_source(source)
    except PplError:
        return None
    return [lsp.TextEdit(server.range(span), text) for span, text in line_edits(source, formatted)]


@server.feature(
    lsp.TEXT_DOCUMENT_CODE_ACTION,
    lsp.CodeActionOptions(code_action_kinds=[lsp.CodeActionKind.QuickFix]),
)
def _quick_fixes(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    document = server.document(params.text_document.uri)
    first, last = params.range.start.line, params.range.end.line
    return [
        lsp.CodeAction(
            fix.title,
            lsp.CodeActionKind.QuickFix,
            [shown],
            is_preferred=fix.preferred,
            edit=_edit([(fix.span, fix.text)]),
        )
        for found in project.checked(document).diagnostics
        if found.span and found.span.source == document.source
        for shown in [server.diagnostic(document, found)]
        if shown.range.start.line <= last and first <= shown.range.end.line
        for fix in fixes(found)
    ]
