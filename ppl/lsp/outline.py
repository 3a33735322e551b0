"""A file's outline."""

from lsprotocol import types as lsp

from ppl.diagnostics import Span
from ppl.lsp.positions import Lines
from ppl.lsp.project import Document
from ppl.syntax import ast
from ppl.syntax.names import Symbol

_KINDS = {
    "dimension": lsp.SymbolKind.Enum,
    "table": lsp.SymbolKind.Struct,
    "column": lsp.SymbolKind.Field,
    "data": lsp.SymbolKind.Constant,
    "function": lsp.SymbolKind.Function,
    "distribution": lsp.SymbolKind.Class,
    "module": lsp.SymbolKind.Module,
}


def outline(document: Document, lines: Lines) -> list[lsp.DocumentSymbol]:
    def entries(symbols: dict[str, Symbol]) -> list[lsp.DocumentSymbol]:
        shown = (s for s in symbols.values() if not isinstance(s.definitions[0], ast.Parameter))
        return [entry(s) for s in sorted(shown, key=lambda s: s.span.start) if s.name.strip()]

    def entry(symbol: Symbol) -> lsp.DocumentSymbol:
        statement = symbol.definitions[0]
        return lsp.DocumentSymbol(
            symbol.name,
            _KINDS.get(symbol.kind, lsp.SymbolKind.Variable),
            lines.range(statement.span),
            lines.range(symbol.span),
            _detail(statement) or symbol.kind,
            children=entries(symbol.members),
        )

    return entries(document.names.file.names)


def _detail(statement: ast.Syntax) -> str | None:
    match statement:
        case ast.Tilde(distribution=ast.Call(callee=name)):
            return f"~ {_one_line(name.span)}"
        case ast.ColumnDecl() | ast.ValueDecl() | ast.ParamDecl():
            return _one_line(statement.type.span)
    return None


def _one_line(span: Span) -> str:
    return " ".join(span.text.split())
