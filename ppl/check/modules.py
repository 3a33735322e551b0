"""Files: the standard library, imports, and the names that each file defines."""

import functools
import itertools
import os
from importlib import resources
from pathlib import Path

from ppl import ir
from ppl.check.access import unknown_name
from ppl.check.builtins import BUILTINS
from ppl.check.context import Context, Frame, Scope
from ppl.check.statements import defined_names, unused_hint
from ppl.check.tables import table_dimension
from ppl.check.values import POISON, AlreadyReported, Function, Mistake, Module, settled
from ppl.diagnostics import PplError, Source, did_you_mean
from ppl.syntax import ast
from ppl.syntax.parser import parse_cached, read_source, source_exists
from ppl.syntax.walk import walk

PRELUDE = ("functions", "continuous", "discrete", "arrays", "combinators", "inversion")
MAX_IMPORT_DEPTH = 50


@functools.cache
def _standard_file(name: str) -> tuple[Source, ast.Block]:
    text = resources.files("ppl.stdlib").joinpath(f"{name}.ppl").read_text(encoding="utf-8")
    source = Source(f"stdlib/{name}.ppl", text)
    return source, parse_cached(source)


@functools.cache
def prelude() -> tuple[Scope, Scope]:
    """The standard names as the library sees them, and as models do: without the private ones."""
    library, public = Scope(None), Scope(None)
    library.names |= BUILTINS
    for name in PRELUDE:
        for statement in _standard_file(name)[1].statements:
            assert isinstance(statement, ast.FnDecl | ast.DistDecl)
            library.names[statement.name.name] = Function(statement, library)
    public.names = {name: v for name, v in library.names.items() if not name.startswith("_")}
    return library, public


def prelude_sources() -> set[Source]:
    return {_standard_file(name)[0] for name in PRELUDE}


def run_file(cx: Context, tree: ast.Block) -> None:
    """Runs a file in the current frame. Its functions can be used in any order."""
    for statement in tree.statements:
        if isinstance(statement, ast.FnDecl | ast.DistDecl):
            cx.define(statement.name, Function(statement, cx.scope))
        elif isinstance(statement, ast.TableDecl):
            cx.tables_ahead.setdefault(statement.name.name, table_dimension(statement))
    own = tree.span.source not in cx.library_sources
    if own:
        for node, _ in walk(tree):
            if isinstance(node, ast.Statement):
                for name in defined_names(node):
                    cx.definitions.setdefault((name.span.source, name.name), name.span)
            if isinstance(node, ast.FnDecl | ast.DistDecl):
                _refuse_repeated_parameters(cx, node.parameters)
            elif isinstance(node, ast.Block) and node is not tree:
                _refuse_dead_code(cx, node)
    cx.run_block(tree, for_value=False)
    if own:
        for statement in tree.statements:
            _find_unknown_names(cx, statement)


def _refuse_repeated_parameters(cx: Context, parameters: tuple[ast.Parameter, ...]) -> None:
    seen = set()
    for name in (parameter.name for parameter in parameters):
        if name.name in seen:
            cx.report(Mistake("E0202", f"two parameters are named `{name.name}`", span=name.span))
        seen.add(name.name)


def _refuse_dead_code(cx: Context, block: ast.Block) -> None:
    for statement, following in itertools.pairwise(block.statements):
        if isinstance(statement, ast.Return):
            message = "this follows a `return`, so it never runs"
            cx.report(Mistake("E0207", message, unused_hint(following), following.span))


def _find_unknown_names(cx: Context, statement: ast.Statement) -> None:
    """Catches typing errors in code that never ran, such as a function that nothing calls."""
    if isinstance(statement, ast.TableDecl | ast.ValueDecl | ast.Import):
        return
    bound, used, labels = {"_", "posterior", "prior", "require"}, [], set()
    for node, _ in walk(statement):
        match node:
            case ast.Name():
                used.append(node)
            case ast.Field(field=label) | ast.Argument(name=ast.Name() as label):
                labels.add(label)
            case ast.Clause(variable=name):
                bound.add(name.name)
            case ast.Parameter():
                bound |= {part.name for part, _ in walk(node) if isinstance(part, ast.Name)}
            case ast.Statement():
                bound |= {name.name for name in defined_names(node)}
    reported = {found.span for found in cx.diagnostics}
    for name in used:
        known = name in labels or name.name in bound or cx.scope.find(name.name) is not None
        if not known and name.span not in reported:
            cx.report(unknown_name(cx, name, [*bound, *cx.scope.visible()]))


class Importer:
    """Runs each imported file once."""

    def __init__(self) -> None:
        self.folders: dict[Source, Path] = {}
        self.files: dict[Path | str, Module] = {}
        self._open: list[Path | str] = []

    def start(self, main: Source, folder: Path) -> None:
        self.folders[main] = folder
        self._open.append(folder.resolve() / Path(main.name).name)

    def run(self, cx: Context, statement: ast.Import) -> None:
        written = statement.module
        if isinstance(written, ast.Name):
            key: Path | str = written.name
            default = written
        else:
            path = self.folders.get(statement.span.source, Path()) / str(written.value)
            key = Path(os.path.realpath(path)) if str(path).isprintable() else path
            default = ast.Name(written.span, path.stem)
        name = statement.alias or default
        try:
            if key not in self.files:
                self.files[key] = self._load(cx, key, written, name.name)
        finally:
            cx.define(name, self.files.get(key, POISON))

    def _load(self, cx: Context, key: Path | str, written: ast.Expr, name: str) -> Module:
        if key in self._open:
            raise Mistake("E0215", "this file imports itself, directly or not", span=written.span)
        if len(self._open) >= MAX_IMPORT_DEPTH:
            raise Mistake("E0217", f"imports are nested more than {MAX_IMPORT_DEPTH} deep")
        library, public = prelude()
        if isinstance(key, str):
            source, tree = _standard_module(key, written)
            cx.library_sources.add(source)
        else:
            source, tree = self._read(cx, key, written)
        scope = Scope(library if isinstance(key, str) else public)
        frame = Frame(scope, (), ir.TRUE)
        frame.label = f"{name}."
        self._open.append(key)
        cx.frames.append(frame)
        try:
            with cx.inside(scope):
                run_file(cx, tree)
        finally:
            cx.frames.pop()
            self._open.pop()
        return Module(
            name, {n: settled(v) for n, v in scope.names.items() if not n.startswith("_")}
        )

    def _read(self, cx: Context, path: Path, written: ast.Expr) -> tuple[Source, ast.Block]:
        assert isinstance(written, ast.Literal)
        shown = self.folders.get(written.span.source, Path()) / str(written.value)
        if not source_exists(path):
            hint = "the path is relative to the file that imports it"
            raise Mistake("E0215", f"there is no file {shown}", hint, written.span)
        try:
            source = read_source(shown)
            self.folders[source] = shown.parent
            return source, parse_cached(source)
        except PplError as error:
            cx.diagnostics += error.diagnostics
            raise AlreadyReported from None


def _standard_module(name: str, written: ast.Expr) -> tuple[Source, ast.Block]:
    files = [file.name for file in resources.files("ppl.stdlib").iterdir()]
    modules = sorted({f.removesuffix(".ppl") for f in files if f.endswith(".ppl")} - {*PRELUDE})
    if name not in modules:
        hint = did_you_mean(name, modules) or f'for a file of your own, write `import "{name}.ppl"`'
        raise Mistake("E0215", f"there is no standard module `{name}`", hint, written.span)
    return _standard_file(name)
