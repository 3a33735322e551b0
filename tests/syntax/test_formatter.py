import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import pplc
from syntax.test_parser import EVERYTHING, show

from ppl.diagnostics import PplError, Source
from ppl.syntax.formatter import format_source
from ppl.syntax.parser import parse
from ppl.syntax.tokens import scan

ROOT = Path(__file__).parents[2]
MODELS = sorted(p for f in ("examples", "benchmarks", "stdlib") for p in (ROOT / f).rglob("*.ppl"))


def formatted(text):
    return format_source(Source("m.ppl", text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("\n\n # only\n\n\n# comments  ", "# only\n\n# comments\n"),
        ("x[ A,B ]~Normal (0,sd=- 1 ,)", "x[A, B] ~ Normal(0, sd = -1)\n"),
        ("let y=a ^ - 2*-b- -c . d", "let y = a^-2 * -b - -c.d\n"),
        ("let r=(1 .. n,1. .. 2,1 .x,(a ,))", "let r = (1..n, 1. ..2, 1 .x, (a,))\n"),
        ("let a=not(b)and[1][0]", "let a = not (b) and [1][0]\n"),
        ('let w=["a" :1,"#":2]#c', 'let w = ["a": 1, "#": 2]  #c\n'),
        ("dim A;dim B;\n\n\n\ndim C", "dim A\ndim B\n\ndim C\n"),
        ("fn f(a:real=1){u~D();return u;}", "fn f(a: real = 1) { u ~ D(); return u }\n"),
        ("fn f() {\n\n}", "fn f() {}\n"),
        ("for i in D { a;\n\n\t\tb\n\n}", "for i in D {\n  a\n\n  b\n}\n"),
        ("data t{a:real,b:int,}by a", "data t { a: real, b: int } by a\n"),
        ("data t { a: real, # one\nin: int, }", "data t {\n  a: real  # one\n  in: int\n}\n"),
        ("decide d in D given(a),-b", "decide d in D given (a), -b\n"),
        ("if a { b }\nelse { c }", "if a {\n  b\n} else {\n  c\n}\n"),
        ("if a { b } # why\nelse { c }", "if a {\n  b\n}  # why\nelse {\n  c\n}\n"),
        ("if a and\nb {\nc\n# end\n}", "if a and\n  b {\n  c\n  # end\n}\n"),
        ("let a = b +\nc *\n# d\nd", "let a = b +\n  c *\n  # d\n  d\n"),
        ("f(\na,\nb +\nc,)", "f(\n  a,\n  b +\n    c\n)\n"),
        ("f(a,\n        b\n)", "f(a,\n  b)\n"),
        ("f(match a {1=>2,\n-1=>3})", "f(match a {\n  1 => 2\n  -1 => 3\n})\n"),
    ],
)
def test_the_style(text, expected):
    assert formatted(text) == expected
    assert formatted(expected) == expected


def test_the_models_here_are_in_style():
    texts = {path: path.read_text("utf-8") for path in MODELS}
    assert [path for path, text in texts.items() if formatted(text) != text] == []


def comments(text):
    return re.findall(r"#c\d+", text)


def disturbed(text, rng, fillers, rate):
    """With something else between its tokens, and without the comments that it had."""
    parts = []
    for token in scan(Source("", text)):
        filler = rng.choice(fillers) if rng.random() < rate else " "
        parts += [text[token.start : token.end], filler.replace("#", f"#c{len(parts)}")]
    return "".join(parts)


def statements():
    texts = [EVERYTHING, *(path.read_text("utf-8") for path in MODELS)]
    return [s.span.text for text in texts for s in parse(Source("", text)).statements]


def test_any_layout_keeps_its_parse_and_its_comments():
    rng, tried = random.Random(int(os.environ.get("SEED", 1))), 0
    fillers = ["", "\t ", "\n", "\n\n\n", "#\n", "\n #\n", "\n\n#\n\n", ";", ",", ", #\n", ";\n"]
    for statement in statements() * 4:
        text = disturbed(statement, rng, fillers, 3 / len(scan(Source("", statement))))
        try:
            tree = parse(Source("", text))
        except PplError:
            continue
        once, tried = formatted(text), tried + 1
        assert show(parse(Source("", once))) == show(tree), text
        assert comments(once) == comments(text), text
        assert formatted(once) == once, text
    assert tried > 200


def test_spacing_makes_no_difference():
    rng = random.Random(2)
    for text in statements():
        if "#" not in text:
            assert formatted(disturbed(text, rng, ["\t", "    "], 0.5)) == formatted(text)


def test_folders_check_and_diff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in [("a/m.ppl", "dim  A"), ("a/ok.ppl", "dim A\n"), (".venv/m.ppl", "dim  A")]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    assert pplc("fmt", "--check", ".", status=1) == "a/m.ppl: would be reformatted\n"
    difference = command("--diff", "a", status=1)
    assert difference.endswith(b"@@\n-dim  A\n\\ No newline at end of file\n+dim A\n")
    assert Path("a/m.ppl").read_text() == "dim  A"
    assert pplc("fmt", ".", "a/m.ppl") == "a/m.ppl: reformatted\n"
    assert pplc("fmt", "--check", ".") == ""
    assert Path(".venv/m.ppl").read_text() == "dim  A"


def test_a_file_keeps_its_line_ends_its_mode_and_its_links(tmp_path):
    path, link = tmp_path / "m.ppl", tmp_path / "link.ppl"
    path.write_bytes("\ufeffdim  σ\r\ndim B".encode())
    path.chmod(0o640)
    link.symlink_to(path)
    pplc("fmt", link)
    assert path.read_bytes() == "\ufeffdim σ\r\ndim B\r\n".encode()
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_a_file_that_does_not_parse_is_left_and_the_rest_are_done(tmp_path):
    (tmp_path / "a.ppl").write_text("x ~ (")
    (tmp_path / "b.ppl").write_text("dim  B")
    assert "a.ppl:1:5" in pplc("fmt", tmp_path, status=2)
    assert [(tmp_path / name).read_text() for name in ("a.ppl", "b.ppl")] == ["x ~ (", "dim B\n"]


def command(*arguments, text=b"", status=0):
    line = [sys.executable, "-m", "ppl", "fmt", *arguments]
    done = subprocess.run(line, input=text, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def test_standard_input():
    assert command("-", text="σ~D( )".encode()) == "σ ~ D()\n".encode()
    assert command("-", text=b"x ~", status=2) == b""
