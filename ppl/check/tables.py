"""Declarations of dimensions and data, and reading the cells that they declare."""

from functools import partial

from ppl import ir
from ppl.check.context import Context
from ppl.check.shapes import misfit
from ppl.check.values import (
    VOID,
    Array,
    DimensionValue,
    Mistake,
    Scalar,
    Text,
    Value,
    axis_of,
    is_labelled,
    nest,
    scalar,
    size_node,
    wrong_type,
)
from ppl.diagnostics import did_you_mean
from ppl.ir import Node
from ppl.ir.model import Axis
from ppl.ir.schema import (
    CellKind,
    CellType,
    Column,
    DataValue,
    Dimension,
    Table,
    column_key,
    starts_key,
)
from ppl.syntax import ast

MAX_DECLARED_SIZE = 1_000_000_000
MAX_DEFAULT_LENGTH = 1_000

_KINDS: dict[str, CellKind] = {k: k for k in ("real", "int", "bool", "date", "key")}
_OTHER_NAMES = {"float": "real", "double": "real", "number": "real", "integer": "int",
                "count": "int", "boolean": "bool", "datetime": "date"}  # fmt: skip
_TYPES = {"real": ir.REAL, "bool": ir.BOOL}


def _refuse_taken(cx: Context, name: ast.Name) -> None:
    """Data is given by these names, so they are one set across all files."""
    other = cx.schema.dimensions.get(name.name) or cx.schema.values.get(name.name)
    if other and other.span.source != name.span.source:
        message = f"`{name.name}` is already declared at {other.span}"
        raise Mistake("E0202", message, "dimensions and data are shared by all files", name.span)


def declare_dimension(cx: Context, declaration: ast.DimDecl) -> Value:
    name, span, values = declaration.name.name, declaration.name.span, declaration.values
    _refuse_taken(cx, declaration.name)
    if values is None:
        dimension = Dimension(name, "found", span)
    elif isinstance(values, ast.Array):
        dimension = Dimension(name, "declared", span, labels=_labels(values))
    else:
        dimension = Dimension(name, "sized", span, size=_size(cx, values))
    cx.schema.dimensions.setdefault(name, dimension)
    return DimensionValue(axis_of(dimension))


def _labels(listed: ast.Array) -> tuple[str, ...]:
    labels: dict[str, None] = {}
    for item in listed.items:
        if listed.labels or not (isinstance(item, ast.Literal) and isinstance(item.value, str)):
            raise Mistake("E0211", "a label is text in double quotes", span=item.span)
        if item.value in labels:
            raise Mistake("E0211", f'the label "{item.value}" is listed twice', span=item.span)
        labels[item.value] = None
    if not labels:
        raise Mistake("E0211", "a dimension needs at least one label", span=listed.span)
    return tuple(labels)


def _size(cx: Context, expression: ast.Expr) -> int | str:
    value = cx.evaluate(expression)
    if isinstance(value, Scalar) and value.node.type is ir.INT and not value.dimension:
        node = value.node
        if node.op == "input" and node.attr.key in cx.schema.values:
            return str(node.attr.key)
        if node.op == "const":
            if not 0 < node.attr <= MAX_DECLARED_SIZE:
                message = f"a dimension's size must be from 1 to {MAX_DECLARED_SIZE:,}"
                raise Mistake("E0211", message, span=expression.span)
            return int(node.attr)
    raise wrong_type(
        value, "a fixed whole number, a `data` int or a list of labels", expression.span
    )


def table_dimension(declaration: ast.TableDecl) -> Dimension:
    keyed = any(isinstance(c.type, ast.Name) and c.type.name == "key" for c in declaration.columns)
    return Dimension(declaration.name.name, "table", declaration.name.span, keyed=keyed)


def declare_table(cx: Context, declaration: ast.TableDecl) -> None:
    _refuse_taken(cx, declaration.name)
    dimension = cx.tables_ahead.setdefault(declaration.name.name, table_dimension(declaration))
    cx.define(declaration.name, DimensionValue(axis_of(dimension)))
    columns: dict[str, Column] = {}

    def add(written: ast.ColumnDecl) -> Value:
        name = written.name.name
        if name in columns:
            raise Mistake("E0202", f"the column `{name}` is declared twice", span=written.name.span)
        columns[name] = column = _column(cx, written)
        if column.type.kind == "key" and sum(c.type.kind == "key" for c in columns.values()) > 1:
            raise Mistake("E0211", "a table has at most one `key` column")
        return VOID

    for written in declaration.columns:
        cx.attempt(written.span, partial(add, written))
        if written.name.name not in columns:
            cx.broken_columns.add(column_key(dimension.name, written.name.name))
    for name in (declaration.by, declaration.order):
        if name and not any(c.name.name == name.name for c in declaration.columns):
            message = f"`{dimension.name}` has no column `{name.name}`"
            cx.report(Mistake("E0218", message, did_you_mean(name.name, columns), name.span))
        elif name and (c := columns.get(name.name)) and (c.group or c.type.kind == "list"):
            cx.report(Mistake("E0211", "rows are sorted by a single column", span=name.span))
    by, order = (name.name if name else None for name in (declaration.by, declaration.order))
    table = Table(dimension.name, tuple(columns.values()), declaration.name.span, by, order)
    cx.schema.dimensions.setdefault(dimension.name, dimension)
    cx.schema.tables.setdefault(dimension.name, table)


def _column(cx: Context, written: ast.ColumnDecl) -> Column:
    type, dimensions = _type(cx, written.type)
    source = str(written.source.value) if written.source else None
    if len(dimensions) > 1 or (dimensions and type.kind in ("key", "list")):
        message = "a group of columns has one dimension, and holds numbers or labels"
        raise Mistake("E0211", message, span=written.type.span)
    if dimensions and source is not None and source.count("*") != 1:
        message = "the pattern of a group of columns needs one `*`, which matches the label"
        raise Mistake("E0211", message, f'for example `from "{written.name.name}_*"`')
    if dimensions and source is None:
        source = f"{written.name.name}_*"
    return Column(written.name.name, type, written.span, source, *dimensions)


def _type(cx: Context, written: ast.Expr) -> tuple[CellType, tuple[Dimension, ...]]:
    if isinstance(written, ast.Index) and isinstance(written.base, ast.Name):
        dimensions = tuple(_dimension(cx, index) for index in written.indices)
        if written.base.name == "list" and len(dimensions) == 1:
            return CellType("list", dimensions[0]), ()
        return _type(cx, written.base)[0], dimensions
    if isinstance(written, ast.Field):
        return CellType("label", _dimension(cx, written)), ()
    if not isinstance(written, ast.Name):
        raise Mistake("E0211", "this is not a type of data", _TYPES_HINT, written.span)
    if written.name in _KINDS:
        return CellType(_KINDS[written.name]), ()
    if written.name in cx.tables_ahead:
        return CellType("label", cx.tables_ahead[written.name]), ()
    if written.name not in cx.frame.scope.names:
        known = [*_KINDS, *cx.schema.dimensions, *cx.tables_ahead]
        hint = did_you_mean(_OTHER_NAMES.get(written.name, written.name) + " ", known)
        raise Mistake(
            "E0211", f"there is no type `{written.name}`", hint or _TYPES_HINT, written.span
        )
    return CellType("label", _dimension(cx, written)), ()


_TYPES_HINT = "the types are real, int, bool, date, key, and the name of a `dim` or a table"


def _dimension(cx: Context, written: ast.Expr) -> Dimension:
    if isinstance(written, ast.Name) and written.name in cx.tables_ahead:
        return cx.tables_ahead[written.name]
    value = cx.evaluate(written)
    if not isinstance(value, DimensionValue) or value.axis.dimension is None:
        raise wrong_type(value, "a dimension", written.span)
    return value.axis.dimension


def declare_value(cx: Context, declaration: ast.ValueDecl) -> Value:
    name = declaration.name.name
    _refuse_taken(cx, declaration.name)
    type, dimensions = _type(cx, declaration.type)
    if type.kind in ("key", "list"):
        message = f"only a table's column can be a `{type.kind}`"
        raise Mistake("E0211", message, span=declaration.type.span)
    default = None
    if written := declaration.default:
        given = cx.evaluate(written)
        with cx.at(written.span):
            default = _default(given, type, dimensions)
    value = DataValue(name, type, declaration.name.span, dimensions, default)
    cx.schema.values.setdefault(name, value)
    axes = [axis_of(dimension) for dimension in dimensions]
    positions = [ir.fresh_index(axis.size) for axis in axes]
    return nest(axes, positions, _cell(name, type, [axis.size for axis in axes], positions))


def _default(value: Value, type: CellType, dimensions: tuple[Dimension, ...]) -> object:
    if dimensions:
        size = value.axis.size if isinstance(value, Array) else None
        if not isinstance(value, Array) or not size or size.op != "const":
            raise wrong_type(value, "a fixed array such as `[1, 2]`")
        if value.axis.dimension not in (None, dimensions[0]):
            raise misfit(value.axis, axis_of(dimensions[0]))
        if size.attr > MAX_DEFAULT_LENGTH:
            raise Mistake("E0217", f"a default has at most {MAX_DEFAULT_LENGTH:,} elements a side")
        return [_default(value.at(ir.const(k)), type, dimensions[1:]) for k in range(size.attr)]
    if isinstance(value, Text) and (type.kind == "date" or is_labelled(type.dimension)):
        return value.text
    allowed = {"real": (ir.REAL, ir.INT), "bool": (ir.BOOL,)}.get(type.kind, (ir.INT,))
    if isinstance(value, Scalar) and value.node.op == "const" and value.node.type in allowed:
        return value.node.attr
    raise wrong_type(value, f"a fixed {type.kind} as the default")


def _cell(key: str, type: CellType, shape: list[Node], at: list[Node]) -> Scalar:
    node = ir.get(ir.input_(key, _TYPES.get(type.kind, ir.INT), shape), *at)
    return scalar(node, type.dimension)._replace(is_date=type.kind == "date")


def read_cell(table: Dimension, row: Node, column: Column) -> Value:
    key, rows = column_key(table.name, column.name), size_node(table)
    if column.type.kind == "key":
        return Scalar(row, table)
    if column.type.kind == "list":
        starts = ir.input_(starts_key(key), ir.INT, [ir.add(rows, 1)])
        start, total = ir.get(starts, row), ir.get(starts, rows)
        word = ir.fresh_index(ir.sub(ir.get(starts, ir.add(row, 1)), start))
        cell = _cell(key, column.type, [total], [ir.within(ir.add(start, word), total)])
        return Array(Axis(ir.size_of(word)), word, cell)
    if column.group:
        axis = axis_of(column.group)
        member = ir.fresh_index(axis.size)
        return Array(axis, member, _cell(key, column.type, [rows, axis.size], [row, member]))
    return _cell(key, column.type, [rows], [row])
