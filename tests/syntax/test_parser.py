import ast as python_ast
import os
import random
import subprocess
import sys
from importlib.resources import files

import pytest

from ppl.diagnostics import PplError, Source
from ppl.syntax import ast, limits
from ppl.syntax.parser import parse, parse_cached, read_source
from ppl.syntax.walk import walk

EVERYTHING = """
import gp; import "priors.ppl" as priors
dim County
dim Arm = ["control", "test",]
data sales { id: key, in: real from "Sale Price"
  x: real[Feature] from "x_*"
} by store order time
data topics: int = 20
param w: real[Out, In] = fill(0, Out)
dist D(scale: positive, k = 2) on interval(0, scale) {
  let half = scale / 2
  fn draw() { u ~ Uniform(0, 1); return half * sqrt(-2 * log(u)) }
}
for s in sales where s.in > 1e-10 and not first(s) {
  let (a, b) = (1..n, [x^-2 for x in xs])
  if a { s.y ~ Normal(mean = 0, sd = 1) } else if b { factor -1 }
  else { observe log(s.y) ~ D(2) }
}
let p[0] = match (a, b) { (true, "x") => ["dry": 0.7], (_, -1) => sum(y for y in ys where y)
  _ => m @ v // 2 % 3 }
decide d in Arm given a, b
utility if d == "test" { 1 } else { 0 }
check posterior.prob(p[0] >= 0) != 0.5
"""


def show(node):
    match node:
        case tuple():
            return f"[{' '.join(map(show, node))}]"
        case ast.Name():
            return node.name
        case ast.Literal():
            return repr(node.value)
        case ast.Binary():
            return f"({show(node.left)} {node.operator} {show(node.right)})"
        case ast.Unary():
            return f"({node.operator} {show(node.operand)})"
        case ast.Block():
            return f"{{{'; '.join(map(show, node.statements))}}}"
        case ast.ExprStatement() | ast.Argument(name=None):
            return show(node.value)
        case ast.Syntax():
            parts = [show(part) for field, part in vars(node).items() if field != "span"]
            return f"{type(node).__name__}({' '.join(parts)})"
    return "-" if node is None else str(node)


def tree(text):
    return parse(Source("model.ppl", text))


def shown(text):
    return show(tree(text))[1:-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("\n;# nothing\n", ""),
        ("-x^2", "(- (x ^ 2))"),
        ("2^-x^y", "(2 ^ (- (x ^ y)))"),
        ("1..n-1", "(1 .. (n - 1))"),
        ("a < 1..2", "(a < (1 .. 2))"),
        ("1.5..2.", "(1.5 .. 2.0)"),
        ("[1e-10, .5, 1_000, 1E3, 0.0, true]", "Array([1e-10 0.5 1000 1000.0 0.0 True] -)"),
        (r'"a\"#\\\n"', repr('a"#\\\n')),
        ("σ ~ N(x̄, 名前)", "Tilde(σ Call(N [x̄ 名前]))"),
        ("e\u0301", "é"),
        ("a.b[c, d,](e, f = 1,)", "Call(Index(Field(a b) [c d]) [e Argument(f 1)])"),
        ("(a); (a,); []", "a; Tuple([a]); Array([] -)"),
        ('["a": 1, "b": 2,]', "Array([1 2] ['a' 'b'])"),
        (
            "f(x for a in A where p for b in B)",
            "Call(f [Comprehension(x [Clause(a A p) Clause(b B -)] False)])",
        ),
        ("[x for a in A]", "Comprehension(x [Clause(a A -)] True)"),
        ("1 + if a { 2 } else { 3 } * 4", "(1 + (If(a {2} {3}) * 4))"),
        ("if a {} else if b { 1 }", "If(a {} If(b {1} -))"),
        ("match a { -1 => b, _ => { c; d }, }", "Match(a [Arm(-1 b) Arm(_ {c; d})])"),
        ("if x<-1 { y<-1 }", "If((x < (- 1)) {(y < (- 1))} -)"),
        ("dim A; dim B = 2", "DimDecl(A -); DimDecl(B 2)"),
        ("data n: int = 2", "ValueDecl(n int 2)"),
        ("param w: real[A]", "ParamDecl(w Index(real [A]) -)"),
        ('data t { a: b from "c" } order d', "TableDecl(t [ColumnDecl(a b 'c')] - d)"),
        ('import a; import "b" as c', "Import(a -); Import('b' c)"),
        ("let (a, b) = c; let x[i] = 1", "Let(Tuple([a b]) c); Let(Index(x [i]) 1)"),
        ("observe a; observe a ~ b", "Observe(a -); Observe(a b)"),
        ("factor a; check b; utility c", "Factor(a); Check(b); Utility(c)"),
        ("decide d in D given a, b", "Decide(d D [a b])"),
        ("for i in D where c { a }", "For(Clause(i D c) {a})"),
        (
            "fn f(a, b: real = 1) { return a }",
            "FnDecl(f [Parameter(a - -) Parameter(b real 1)] {Return(a)})",
        ),
        ("dist D() on f(a) { 1 }", "DistDecl(D [] Call(f [a]) {1})"),
        ("dim True; f(True, r.False)", "DimDecl(True -); Call(f [True Field(r False)])"),
        ("fn f(TRUE) { TRUE }", "FnDecl(f [Parameter(TRUE - -)] {TRUE})"),
    ],
)
def test_tree(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        ("a +  # why\n\n b", "a + b"),
        ("a and\n b ..\n c", "a and b .. c"),
        ("let a =\n b\nx ~\n D", "let a = b; x ~ D"),
        ("f(\n a\n + b\n)[\n c\n]", "f(a + b)[c]"),
        ("a\n- b", "a; -b"),
        ("a\n(b)\n[c]", "a; (b); [c]"),
        ("if a { 1 }\n# or\nelse { 2 }", "if a { 1 } else { 2 }"),
        ("f(if a {\n b\n -c\n}\n)", "f(if a { b; -c })"),
        ("f(match a {\n 1 => b\n (2, 3) => c,\n})", "f(match a { 1 => b, (2, 3) => c })"),
        ("decide d in D given a,\n b", "decide d in D given a, b"),
        ("r.and\nr.else\nb", "r.and; r.else; b"),
        ("data t {\n a: b\n else: c\n} order or\nx", "data t { a: b, else: c } order or; x"),
    ],
)
def test_line_ends(broken, whole):
    assert shown(broken) == shown(whole)


@pytest.mark.parametrize("word", ["by", "order", "from", "as", "on", "given", "key"])
def test_contextual_words_are_names(word):
    template = """data W { W: W from "x" } by W order W
        W ~ W(W = W); import W as W; dist W(W) on W { W }; decide W in W given W"""
    assert shown(template.replace("W", word)) == shown(template).replace("W", word)


@pytest.mark.parametrize("word", ["and", "if", "else", "data", "true", "match", "check"])
def test_reserved_words_name_columns(word):
    template = "data t { a: real\n W: real } by W order W\nfor r in t { r.W ~ D }"
    assert shown(template.replace("W", word)) == shown(template).replace("W", word)


def test_precedence_agrees_with_python():
    spellings = {
        "Or": "or", "And": "and", "Not": "not", "Lt": "<", "Eq": "==", "Add": "+", "Sub": "-",
        "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "MatMult": "@", "Pow": "^",
        "USub": "-",
    }  # fmt: skip

    def python_show(node):
        if isinstance(node, python_ast.Name):
            return node.id
        if isinstance(node, python_ast.Compare):
            (operator,), operands = node.ops, [node.left, *node.comparators]
        elif isinstance(node, python_ast.UnaryOp):
            return f"({spellings[type(node.op).__name__]} {python_show(node.operand)})"
        else:
            operator, operands = node.op, getattr(node, "values", None) or [node.left, node.right]
        text = python_show(operands[0])
        for operand in operands[1:]:
            text = f"({text} {spellings[type(operator).__name__]} {python_show(operand)})"
        return text

    rng, accepted = random.Random(1), 0
    binary = sorted(set(spellings.values()) - {"not"})
    for _ in range(1000):
        operands = [rng.choice(["", "", "", "", "- ", "not "]) + name for name in "abcde"]
        text = "".join(f"{x} {rng.choice(binary)} " for x in operands[:-1]) + operands[-1]
        try:
            expected = python_show(python_ast.parse(text.replace("^", "**"), mode="eval").body)
        except (SyntaxError, ValueError):  # the latter for a chain of comparisons
            with pytest.raises(PplError):
                tree(text)
        else:
            assert shown(text) == expected
            accepted += 1
    assert accepted > 400


def test_spans_cover_their_text():
    (statement,) = tree("  let x = (a + b) * f(c)[1]  # why\n").statements
    assert statement.span.text == "let x = (a + b) * f(c)[1]"
    assert statement.value.span.text == "(a + b) * f(c)[1]"
    assert statement.value.left.span.text == "a + b"
    assert statement.value.right.base.span.text == "f(c)"
    for node, _ in walk(tree(EVERYTHING)):
        assert all(
            node.span.start <= n.span.start <= n.span.end <= node.span.end for n, _ in walk(node)
        )


@pytest.mark.parametrize(
    ("text", "depth"),
    [
        (" + ".join(["x"] * 2000), 2002),
        (" else ".join(["if a { 1 }"] * 300), 305),
        ("(" * limits.NESTING + "1" + ")" * limits.NESTING, 3),
        ("[" + "1," * 20_000 + "]", 4),
    ],
    ids=["sum", "else-if", "nested", "wide"],
)
def test_long_texts_parse_and_cache(text, depth, tmp_path, monkeypatch):
    monkeypatch.setenv("PPLC_CACHE", str(tmp_path))
    for _ in range(2):
        assert max(level for _, level in walk(parse_cached(Source("m", text)))) == depth


def test_the_standard_library_parses():
    modules = [entry for entry in files("ppl.stdlib").iterdir() if entry.name.endswith(".ppl")]
    assert modules
    assert all(tree(module.read_text(encoding="utf-8")).statements for module in modules)


def test_windows_files_read_like_others(tmp_path):
    path = tmp_path / "model.ppl"
    path.write_bytes(b"\xef\xbb\xbf" + EVERYTHING.replace("\n", "\r\n").encode())
    assert read_source(path) == Source(str(path), EVERYTHING)


def test_a_cached_tree_points_into_the_source_given(tmp_path, monkeypatch):
    monkeypatch.setenv("PPLC_CACHE", str(tmp_path))
    first = parse_cached(Source("first.ppl", EVERYTHING))
    source = Source("second.ppl", EVERYTHING)
    second = parse_cached(source)
    assert len(list(tmp_path.glob("tree-*"))) == 1
    assert show(second) == show(first)
    assert all(node.span.source is source for node, _ in walk(second))


def test_lark_is_imported_only_to_build_the_tables(tmp_path):
    program = (
        "import sys; from ppl.syntax.parser import Source, parse_cached;"
        "parse_cached(Source('m', sys.argv[1]));"
        "print(*(name in sys.modules for name in ('lark', 'ppl.syntax.driver')))"
    )
    environment = os.environ | {"PPLC_CACHE": str(tmp_path)}
    loaded = [
        subprocess.check_output([sys.executable, "-c", program, text], env=environment, text=True)
        for text in ("a", "b", "b")
    ]
    assert loaded == ["True True\n", "False True\n", "False False\n"]


def test_only_user_errors_escape_from_mangled_text():
    rng = random.Random(2)
    words = [*EVERYTHING.split(), *"()[]{}\n;,.:=~\"'\\#!\x00\u2028σ²", "<-", "True", "elif"]
    lines, refused = EVERYTHING.splitlines(keepends=True), 0
    for _ in range(int(os.environ.get("PPLC_FUZZ_CASES", 3000))):
        first = rng.randrange(len(lines))
        text = "".join(lines[first : first + rng.randrange(8)])
        for _ in range(rng.randrange(1, 6)):
            at = rng.randrange(len(text) + 1)
            inserted = rng.choice(["", " "]).join(rng.choices(words, k=rng.randrange(4)))
            text = text[:at] + inserted + text[at + rng.choice([0, 0, 1, 5]) :]
        try:
            tree(text)
        except PplError as error:
            refused += 1
            assert error.diagnostics
            assert all(0 <= d.span.start <= d.span.end <= len(text) for d in error.diagnostics)
            assert not any(word in str(error) for word in ("NAME", "NEWLINE", "$END", "STRING"))
    assert refused > 1000
