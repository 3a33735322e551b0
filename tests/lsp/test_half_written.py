"""Whatever state a text is in, each feature answers, and the diagnostics are the compiler's."""

import os
import random
from pathlib import Path

import pytest
from pygls.workspace import PositionCodec
from syntax.test_parser import EVERYTHING

import ppl
from ppl.diagnostics import Source
from ppl.lsp import builtins, completion, lookup
from ppl.lsp.fixes import fixes
from ppl.lsp.hover import _about
from ppl.lsp.outline import outline
from ppl.lsp.positions import Lines
from ppl.lsp.project import STANDARD_FOLDER, Project
from ppl.syntax import ast
from ppl.syntax.tokens import scan
from ppl.syntax.walk import walk

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(ROOT.glob("examples/*/model.ppl"))
TEXTS = [EVERYTHING, *(path.read_text("utf-8") for path in EXAMPLES)]
NAME = "untitled:1"


def edits(text, rng):
    """Texts that stop early or have a token changed, each with a cursor at that place."""
    tokens = scan(Source("", text))
    for _ in range(int(os.environ.get("EDITS", 3))):
        token, other = rng.choice(tokens), rng.choice(tokens)
        line_end = text.find("\n", token.end)
        yield text[: token.end], token.end
        yield text[: token.end] + text[line_end:], token.end
        yield text[: token.start] + text[token.end :], token.start
        yield text[: token.start] + text[other.start : other.end] + text[token.end :], token.start


def by_the_compiler(text):
    try:
        return ppl.compile(text, NAME).warnings
    except ppl.PplError as error:
        return error.diagnostics


@pytest.mark.parametrize("number", range(len(TEXTS)))
def test_every_feature_answers(number):
    project = Project([])
    for text, cursor in edits(TEXTS[number], random.Random(number)):
        project.edit(NAME, text)
        document = project.open_document(NAME)
        found, expected = project.checked(document).diagnostics, by_the_compiler(text)
        assert (found[: len(expected)] if document.parsed.errors else found) == expected, text
        assert all(fix.span.end <= len(text) for one in found for fix in fixes(one))
        completion.completions(project, document, cursor)
        completion.signature_help(project, document, cursor)
        outline(document, Lines(text, PositionCodec()))
        for name in document.all_names:
            _about(project, document, name)


@pytest.mark.parametrize("path", [*EXAMPLES, *sorted(STANDARD_FOLDER.glob("*.ppl"))], ids=str)
def test_every_name_of_a_sound_file_is_resolved(path):
    project = Project([])
    document = project.document(path)
    names = [node for node, _ in walk(document.parsed.tree) if isinstance(node, ast.Name)]
    assert {name for name in names if name.name != "_"} <= set(document.all_names)
    unresolved = {n.name for n in names if not lookup.symbol_of(project, document, n)}
    built_in = {*builtins.built_in(), *builtins.COLUMN_TYPES, *builtins.STATISTICS}
    built_in |= {"posterior", "prior", "require", "distribution", "dimension", "function"}
    assert {name for name in unresolved if name[0] != "_"} <= built_in


def test_every_standard_name_is_documented():
    assert builtins.built_in().keys() == builtins.ABOUT.keys()
    project = Project([])
    project.edit(NAME, "")
    items = completion.completions(project, project.open_document(NAME), 0)
    assert [i.label for i in items if i.detail and not i.documentation] == []
