"""Each highlighter against the compiler's own reading of the same texts."""

import json
import re
import shutil
import subprocess
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from pygments.token import Token
from syntax.test_parser import EVERYTHING

from ppl.check.supports import TYPE_NAMES
from ppl.diagnostics import Source
from ppl.lsp.builtins import COLUMN_TYPES
from ppl.syntax import ast
from ppl.syntax.lexer import tokenize
from ppl.syntax.parser import parse
from ppl.syntax.tables import load_tables
from ppl.syntax.tokens import NAME, NEWLINE, NUMBER, RESERVED, STRING
from ppl.syntax.walk import walk

ROOT = Path(__file__).parents[2]
GRAMMAR = ROOT / "grammar"
KEYWORDS = {word for word in load_tables().terminals if word.islower()}
AWKWARD = r"""
data t { if: real, from: int from "a \"#\" b", by: bool,
  order: date  # "not text
} by if order order
data u { for: int } order for
import gp as as
let (by, order, from, on, given, iffy, for_, σ2, _in, in1) = (1..2, .5, 1., 1_000, 2e-3..x1)
let z = t.if + t.true * x1 // on - given % by @ from; let y = a <= b or a < b or a == false
fn f(
  x: real = 1
) { return x }
"""
TYPES = {*TYPE_NAMES, *COLUMN_TYPES, "distribution", "dimension", "function"}
MODELS = [path for f in ("examples", "benchmarks", "stdlib") for path in (ROOT / f).rglob("*.ppl")]
TEXTS = [EVERYTHING, AWKWARD, *(f"fn f(x: {name}) {{}}\n" for name in sorted(TYPES))]
TEXTS += [path.read_text("utf-8") for path in sorted(MODELS)]


def truth(text):
    """The start, the end and the kind of each token and comment. Punctuation has no kind."""
    source, done = Source("", text), 0
    nodes = [node for node, _ in walk(parse(source))]
    names = {node.span.start for node in nodes if isinstance(node, ast.Name)}
    typed = [node.type for node in nodes if isinstance(node, ast.Parameter | ast.ColumnDecl)]
    types = {written.span.start for written in typed if written}
    for kind, start, end, _ in tokenize(source):
        word = text[start:end]
        for comment in re.finditer("#.*", text[done:start]):
            yield done + comment.start(), done + comment.end(), {"comment"}
        done = end
        if kind == NAME and start in names:
            may_be_type = {"name", "type"} if word in TYPES else {"name"}
            yield start, end, {"type"} if start in types and word in TYPES else may_be_type
        elif kind == NAME or kind in RESERVED:
            yield start, end, {"keyword"}
        elif kind in (NUMBER, STRING):
            yield start, end, {kind.lower()}
        elif kind != NEWLINE and kind not in ".,:;()[]{}":
            yield start, end, {"operator"}


def check(scopes, kinds):
    """`scopes` has one for each character of each text. `kinds` goes by how they begin."""
    seen = set()
    for text, found in zip(TEXTS, scopes, strict=True):
        for start, end, wanted in truth(text):
            for scope in set(found[start:end]):
                kind = next((k for begin, k in kinds.items() if scope.startswith(begin)), scope)
                assert kind in wanted, (text[start:end], text[max(start - 30, 0) : end + 10])
            seen.add(text[start:end] * (wanted in ({"keyword"}, {"operator"})))
    symbols = {symbol for symbol in load_tables().terminals if not re.search(r"\w", symbol)}
    assert seen >= KEYWORDS | symbols - set(".,:;()[]{}"), "a text should use each of the grammar's"


@pytest.mark.parametrize("file", ["vscode/syntaxes/ppl.tmLanguage.json", "vim/syntax/ppl.vim"])
def test_the_keywords_are_the_grammars(file):
    """Needs neither Node nor Vim. A word in a pattern is a keyword or a type."""
    text = (GRAMMAR / file).read_text("utf-8")
    if file.endswith(".json"):
        patterns = map(json.loads, re.findall(r'"(?:match|begin|end)": ("(?:[^"\\]|\\.)*")', text))
    else:
        patterns = re.findall(r'^syntax match ppl(?!Comment)\w+ (".*")', text, re.MULTILINE)
    plain = re.sub(r"\\p\{\w+\}|\\z?.|\[[^\]]*\]", " ", " ".join(patterns))
    assert set(re.findall(r"[a-z][a-z_]+", plain)) == KEYWORDS | TYPES


def test_pygments():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lexer = EntryPoint("ppl", project["entry-points"]["pygments.lexers"]["ppl"], "").load()()
    kinds = {
        Token.Keyword.Type: "type", Token.Keyword: "keyword", Token.Name: "name",
        Token.Number: "number", Token.String: "string", Token.Comment: "comment",
        Token.Operator: "operator",
    }  # fmt: skip
    scopes = [
        [str(kind) for _, kind, part in lexer.get_tokens_unprocessed(text) for _ in part]
        for text in TEXTS
    ]
    check(scopes, {str(token): kind for token, kind in kinds.items()})


@pytest.mark.skipif(not (GRAMMAR / "vscode/node_modules").is_dir(), reason="see `make editors`")
def test_textmate():
    command = ["node", GRAMMAR / "vscode/tokenise.js"]
    done = subprocess.run(
        command, input=json.dumps(TEXTS).encode(), capture_output=True, check=True
    )
    kinds = {
        "keyword.operator": "operator", "keyword": "keyword", "storage": "keyword",
        "constant.language": "keyword", "constant.numeric": "number", "string": "string",
        "constant.character": "string", "comment": "comment", "support.type": "type",
        "variable": "name", "entity": "name", "support.class": "name",
    }  # fmt: skip
    check(json.loads(done.stdout), kinds)


VIM_SCRIPT = r"""
let found = []
for file in argv()
  execute 'edit' file
  let groups = []
  for row in range(1, line('$'))
    let column = 1
    for character in split(getline(row), '\zs') + ["\n"]
      call add(groups, synIDattr(synID(row, column, 0), 'name'))
      let column += len(character)
    endfor
  endfor
  call add(found, groups)
endfor
call writefile([json_encode(found)], 'found.json')
qall!
"""


@pytest.mark.parametrize("editor", ["vim", "nvim"])
def test_vim(editor, tmp_path):
    if not shutil.which(editor):
        pytest.skip(f"{editor} is not installed")
    for number, text in enumerate(TEXTS):
        (tmp_path / f"{number}.ppl").write_text(text, "utf-8")
    setup = f"set nocompatible encoding=utf-8 runtimepath^={GRAMMAR / 'vim'} | syntax on"
    (tmp_path / "vimrc").write_text(setup)
    (tmp_path / "script.vim").write_text(VIM_SCRIPT)
    files = [f"{number}.ppl" for number in range(len(TEXTS))]
    command = [editor, "-u", "vimrc", "-i", "NONE", "-n", "-es", "-S", "script.vim", *files]
    subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=300, check=True)
    kinds = {
        "keyword": "Declaration Control Statement Keyword Boolean", "string": "String Escape",
        "name": "Name Function Distribution Label Field Sorter", "number": "Number",
        "comment": "Comment", "operator": "Operator", "type": "Type",
    }  # fmt: skip
    groups = {f"ppl{group}": kind for kind, names in kinds.items() for group in names.split()}
    check(json.loads((tmp_path / "found.json").read_text()), groups)


def test_the_keywords_for_emacs():
    page = (ROOT / "docs/editors.md").read_text("utf-8")
    listed = re.search(r"regexp-opt '\(([^)]*)\)", page)[1]
    assert set(re.findall(r"\w+", listed)) == RESERVED <= KEYWORDS
