"""What could be typed at the cursor: completions, and the parameters of the call around it."""

from collections.abc import Iterator

from lsprotocol import types as lsp

from ppl.check.modules import PRELUDE
from ppl.check.supports import TYPE_NAMES
from ppl.diagnostics import Source
from ppl.lsp import builtins, describe, lookup
from ppl.lsp.project import STANDARD_FOLDER, Document, Project
from ppl.syntax import ast
from ppl.syntax.names import Symbol
from ppl.syntax.tokens import ERROR, NUMBER, RESERVED, STRING, Token, scan

Kind = lsp.CompletionItemKind
_KINDS = {
    "dimension": Kind.Enum,
    "table": Kind.Struct,
    "column": Kind.Field,
    "function": Kind.Function,
    "distribution": Kind.Class,
    "module": Kind.Module,
}


def completions(project: Project, document: Document, offset: int) -> list[lsp.CompletionItem]:
    """Best first."""
    text = document.source.text
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    tokens = scan(Source("", line))
    if "#" in line[tokens[-1].end if tokens else 0 :]:
        return []
    if tokens and tokens[-1].end == len(line):
        if tokens[-1].kind in (NUMBER, STRING, ERROR):
            return []
        if isinstance(tokens[-1].value, ast.Name):
            tokens.pop()
    items: dict[str, lsp.CompletionItem] = {}
    for item in _candidates(project, document, offset, tokens[-1] if tokens else None):
        item.sort_text = f"{len(items):04}"
        items.setdefault(item.label, item)
    return list(items.values())


def _candidates(
    project: Project, document: Document, offset: int, previous: Token | None
) -> Iterator[lsp.CompletionItem]:
    nodes, after = document.nodes_at(offset), previous.kind if previous else ""
    visible = _visible(document, offset)
    if after == ".":
        fields = [n for n in nodes if isinstance(n, ast.Field) and n.base.span.end < offset]
        yield from _fields(project, document, fields[-1].base) if fields else ()
    elif after == "import":
        modules = sorted({path.stem for path in STANDARD_FOLDER.glob("*.ppl")} - {*PRELUDE})
        yield from (lsp.CompletionItem(name, kind=Kind.Module) for name in modules)
    elif after == ":" and not any(isinstance(node, ast.Array) for node in nodes):
        is_parameter = any(isinstance(n, ast.FnDecl | ast.DistDecl) for n in nodes)
        types = TYPE_NAMES if is_parameter else builtins.COLUMN_TYPES
        yield from (_built_in(name, Kind.TypeParameter) for name in types)
        declared = document.names.file.names.values()
        yield from (_item(s) for s in declared if s.kind in ("dimension", "table"))
    elif after not in ("let", "fn", "dist", "dim", "data", "for", "param", "decide"):
        standard = [s for name, s in lookup.standard_symbols(project).items() if name[0] != "_"]
        if after == "~":
            hidden = {symbol.name for symbol in visible}
            usable = [*visible, *(symbol for symbol in standard if symbol.name not in hidden)]
            yield from (_item(symbol) for symbol in usable if symbol.kind == "distribution")
        yield from map(_item, visible)
        if after in ("(", ",", "") and (call := _call_at(nodes, offset)):
            signature = describe.signature_at(project, document, call.callee)
            for name, written in signature.parameters.items() if signature else ():
                yield lsp.CompletionItem(f"{name} = ", kind=Kind.Property, detail=written)
        yield from map(_item, standard)
        yield from (_built_in(name) for name in builtins.built_in() if name not in TYPE_NAMES)
        in_check = after == "check" or any(isinstance(node, ast.Check) for node in nodes)
        for word in [*["posterior", "prior"] * in_check, *sorted(RESERVED)]:
            yield lsp.CompletionItem(word, kind=Kind.Keyword)


def _fields(project: Project, document: Document, base: ast.Expr) -> Iterator[lsp.CompletionItem]:
    if base.span.text in ("posterior", "prior"):
        for name in builtins.STATISTICS:
            if signature := describe.statistic(base.span.text, name):
                yield _documented(name, Kind.Method, str(signature), signature.about)
    else:
        yield from map(_item, lookup.fields_of(project, document, base))


def _visible(document: Document, offset: int) -> list[Symbol]:
    """Inner names first. A function sees the file's later names too."""
    names = document.names
    around = [scope for scope in names.scopes if scope.span.start <= offset <= scope.span.end]
    innermost = min(reversed(around), key=lambda s: s.span.end - s.span.start, default=names.file)
    found, anywhere = [], False
    for scope in innermost.chain():
        found += [s for s in scope.names.values() if anywhere or _is_ready(s, offset)]
        anywhere = anywhere or scope.is_frame
    return found


def _is_ready(symbol: Symbol, offset: int) -> bool:
    statement = symbol.definitions[0]
    if isinstance(statement, ast.Tilde | ast.Let) and not isinstance(statement.target, ast.Index):
        between = statement.span.source.text[statement.span.end : offset]
        return "\n" in between or ";" in between
    return symbol.kind in ("function", "distribution", "loop variable") or symbol.span.end < offset


def _item(symbol: Symbol) -> lsp.CompletionItem:
    detail = describe.declaration_of(symbol).partition("\n")[0]
    kind = _KINDS.get(symbol.kind, Kind.Variable)
    return _documented(symbol.name, kind, detail, describe.comment_on(symbol))


def _built_in(name: str, kind: Kind | None = None) -> lsp.CompletionItem:
    signature = describe.built_in_signature(name)
    kind = kind or (Kind.Function if signature else Kind.Constant)
    return _documented(name, kind, str(signature or name), builtins.ABOUT.get(name, ""))


def _documented(label: str, kind: Kind, detail: str, about: str) -> lsp.CompletionItem:
    return lsp.CompletionItem(label, kind=kind, detail=detail, documentation=markdown(about))


def markdown(text: str) -> lsp.MarkupContent | None:
    return lsp.MarkupContent(lsp.MarkupKind.Markdown, describe.as_markdown(text)) if text else None


def _call_at(nodes: list[ast.Syntax], offset: int) -> ast.Call | None:
    """One that is still open ends in no `)` of its own."""
    for call in reversed(nodes):
        if isinstance(call, ast.Call) and call.callee.span.end < offset:
            is_open = call.span.text.count("(") > call.span.text.count(")")
            if offset < call.span.end or is_open:
                return call
    return None


def signature_help(project: Project, document: Document, offset: int) -> lsp.SignatureHelp | None:
    call = _call_at(document.nodes_at(offset), offset)
    if not call or not (signature := describe.signature_at(project, document, call.callee)):
        return None
    text, names = document.source.text, list(signature.parameters)
    active = sum("," in text[argument.span.end : offset] for argument in call.arguments)
    if active < len(call.arguments) and (named := call.arguments[active].name):
        active = names.index(named.name) if named.name in names else len(names)
    # A client finds a parameter in the label by its text, and `x` is also in `exp(x)`.
    start, parameters = _units(signature.name) + 1, []
    for written in signature.parameters.values():
        parameters.append(lsp.ParameterInformation((start, start + _units(written))))
        start += _units(written) + len(", ")
    shown = lsp.SignatureInformation(str(signature), markdown(signature.about), parameters)
    return lsp.SignatureHelp([shown], active_signature=0, active_parameter=active)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
