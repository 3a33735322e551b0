"""What a name stands for, across files: by its scope or, after a dot, by the type before it."""

from collections.abc import Iterator

from ppl.check.modules import PRELUDE
from ppl.check.values import DimensionValue, Scalar, Value, is_table, settled, unnest
from ppl.diagnostics import Span
from ppl.lsp.project import STANDARD_FOLDER, Document, Project
from ppl.syntax import ast
from ppl.syntax.names import Symbol


def standard_symbols(project: Project) -> dict[str, Symbol]:
    documents = filter(None, (project.document(STANDARD_FOLDER / f"{f}.ppl") for f in PRELUDE))
    return {n: symbol for found in documents for n, symbol in found.names.file.names.items()}


def symbol_of(project: Project, document: Document, name: ast.Name) -> Symbol | None:
    """None for what is undefined, or built into the compiler."""
    if symbol := document.names.symbols.get(name):
        return symbol
    match document.names.labels.get(name):
        case ast.Field(base=base):
            found = [s for s in fields_of(project, document, base) if s.name == name.name]
            return found[0] if len(found) == 1 else None
        case ast.Call(callee=callee):
            function = symbol_named(project, document, callee)
            symbol = function.members.get(name.name) if function else None
            return symbol if symbol and symbol.kind == "parameter" else None
    return standard_symbols(project).get(name.name)


def symbol_named(project: Project, document: Document, written: ast.Expr) -> Symbol | None:
    name = written.field if isinstance(written, ast.Field) else written
    return symbol_of(project, document, name) if isinstance(name, ast.Name) else None


def fields_of(project: Project, document: Document, base: ast.Expr) -> list[Symbol]:
    """In code that never ran, the base has no type, and any column may be meant."""
    symbol = symbol_named(project, document, base)
    owner = symbol and project.document(symbol.span.source.name)
    match symbol and symbol.definitions[0]:
        case ast.Import() as statement if owner:
            module = project.imported(owner, statement)
            names = module.names.file.names.values() if module else ()
            return [member for member in names if not member.name.startswith("_")]
        case ast.Let(value=ast.Call(callee=callee)) if owner:
            function = symbol_named(project, owner, callee)
            members = function.members.values() if function else ()
            drawn = [member for member in members if _may_draw(member)]
            return [*_columns(project, document, base), *drawn]
    if base in project.checked(document).values:
        return list(_columns(project, document, base))
    tables = [symbol for symbol in document.names.file.names.values() if symbol.kind == "table"]
    named = [table for table in tables if table in (symbol, _domain(document, symbol))]
    return [column for table in named or tables for column in table.members.values()]


def _may_draw(symbol: Symbol) -> bool:
    statement = symbol.definitions[0]
    calls = isinstance(statement, ast.Let) and isinstance(statement.value, ast.Call)
    return calls or symbol.kind == "unknown"


def _domain(document: Document, symbol: Symbol | None) -> Symbol | None:
    match symbol and symbol.definitions[0]:
        case ast.Clause(domain=ast.Name() as name) | ast.Parameter(type=ast.Name() as name):
            return document.names.symbols.get(name)
    return None


def _columns(project: Project, document: Document, base: ast.Expr) -> Iterator[Symbol]:
    values = project.checked(document).values.get(base, ())
    for span in dict.fromkeys(filter(None, map(_table_of, values))):
        owner = project.document(span.source.name)
        if owner and (table := owner.name_at(span.start)) in owner.names.symbols:
            assert table
            yield from owner.names.symbols[table].members.values()


def _table_of(value: Value) -> Span | None:
    element = unnest(settled(value))[2]
    if not isinstance(element, Scalar | DimensionValue):
        return None
    dimension = element.dimension if isinstance(element, Scalar) else element.axis.dimension
    return dimension.span if dimension and is_table(dimension) else None


def mentions(project: Project, symbol: Symbol, documents: list[Document]) -> list[ast.Name]:
    found = (
        name
        for document in documents
        for name in document.all_names
        if name.name == symbol.name and symbol_of(project, document, name) is symbol
    )
    return sorted(found, key=lambda name: (name.span.source.name, name.span.start))


def related(project: Project, document: Document, symbol: Symbol) -> list[Document]:
    """The files that could mention the symbol."""
    home = project.document(symbol.span.source.name) or document
    others = (d for d in project.everything(home) if home.is_standard or _imports(project, d, home))
    return list(dict.fromkeys([home, document, *others]))


def _imports(project: Project, document: Document, wanted: Document) -> bool:
    reached = [document]
    for importer in reached:
        modules = (project.imported(importer, statement) for statement in importer.imports)
        reached += [module for module in modules if module and module not in reached]
    return wanted in reached
