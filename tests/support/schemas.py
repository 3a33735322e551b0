"""Schemas for tests of the data layer, from declarations on one line each, with no checker."""

import ast
import re

import numpy as np
import pytest

from ppl.data.binding import load
from ppl.diagnostics import PplError, Source, Span
from ppl.ir.schema import CellType, Column, DataValue, Dimension, Schema, Table

_TABLE = re.compile(r"data (\w+) \{(.*?)\}(?: by (\w+))?(?: order (\w+))?", re.S)
_COLUMN = re.compile(r'(\w+): (\w+)(?:\[(\w+)\])?(?: from "(.*?)")?')
_VALUE = re.compile(r"data (\w+): (\w+)(?:\[(.*?)\])?(?: = ([^;\n]*))?")
_DIMENSION = re.compile(r"\bdim (\w+)(?: = ([^;\n]*))?")


def schema_of(text):
    source, schema = Source("model.ppl", text), Schema()
    dimensions = schema.dimensions

    def span(match):
        return Span(source, *match.span())

    def cell_type(name, inner):
        if name == "list":
            return CellType("list", dimensions[inner]), ()
        over = tuple(dimensions[each] for each in inner.split(", ")) if inner else ()
        return CellType("label", dimensions[name]) if name in dimensions else CellType(name), over

    for match in _DIMENSION.finditer(text):
        name, given = match.groups()
        if given is None:
            dimensions[name] = Dimension(name, "found", span(match))
        elif given.startswith("["):
            labels = tuple(ast.literal_eval(given))
            dimensions[name] = Dimension(name, "declared", span(match), labels)
        else:
            size = int(given) if given.isdigit() else given
            dimensions[name] = Dimension(name, "sized", span(match), size=size)
    for match in _TABLE.finditer(text):
        dimensions[match[1]] = Dimension(match[1], "table", span(match), keyed=": key" in match[2])
    for match in _TABLE.finditer(text):
        columns = []
        for column in _COLUMN.finditer(text, *match.span(2)):
            kind, over = cell_type(column[2], column[3])
            columns.append(Column(column[1], kind, span(column), column[4], *over))
        schema.tables[match[1]] = Table(match[1], tuple(columns), span(match), match[3], match[4])
    for match in _VALUE.finditer(text):
        kind, over = cell_type(match[2], match[3])
        default = match[4] and ast.literal_eval(match[4])
        schema.values[match[1]] = DataValue(match[1], kind, span(match), over, default)
    return schema


def bind(declarations, data=None, **settings):
    return load(schema_of(declarations), data, settings)


def errors_of(declarations, data=None, **settings):
    with pytest.raises(PplError) as caught:
        bind(declarations, data, **settings)
    return caught.value.diagnostics


def error_of(declarations, data=None, **settings):
    (only,) = errors_of(declarations, data, **settings)
    return only


def plain(dataset):
    """Arrays and labels as lists, with None for NaN, so that datasets can be compared."""
    arrays = {k: np.where(np.isnan(a), None, a).tolist() for k, a in dataset.arrays.items()}
    return arrays | {name + "#labels": list(labels) for name, labels in dataset.labels.items()}
