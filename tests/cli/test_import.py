import gzip
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl
from ppl.bif import to_model
from ppl.diagnostics import PplError

GARDEN = """\
network garden { }
variable wet { type discrete [ 2 ] { no, yes }; }
variable rain { type discrete [ 2 ] { yes, no }; }
variable hose { type discrete [ 3 ] { off, <5, very high }; }
probability ( rain ) { table 0.2, 0.8; }
probability ( hose | rain ) {
  (yes) 1, 0, 0;
  (no) 0.5, 0.3, 0.2;
}
probability ( wet | rain, hose ) {
  table 0.1, 0.2, 0.3, 1, 0.6, 0.25, 0.9, 0.8, 0.7, 0, 0.4, 0.75;
}
"""
MODEL = """\
# A Bayesian network, imported from garden.bif.
dim YesNo = ["yes", "no"]
dim Off5VeryHigh = ["off", "<5", "very high"]

rain ~ Categorical(["yes": 0.2, "no": 0.8])

hose ~ Categorical(match rain {
  "yes" => ["off": 1.0, "<5": 0.0, "very high": 0.0]
  "no" => ["off": 0.5, "<5": 0.3, "very high": 0.2]
})

wet ~ Categorical(match (rain, hose) {
  ("yes", "off") => ["no": 0.1, "yes": 0.9]
  ("yes", "<5") => ["no": 0.2, "yes": 0.8]
  ("yes", "very high") => ["no": 0.3, "yes": 0.7]
  ("no", "off") => ["no": 1.0, "yes": 0.0]
  ("no", "<5") => ["no": 0.6, "yes": 0.4]
  ("no", "very high") => ["no": 0.25, "yes": 0.75]
})
"""
ANOTHER_DIALECT = """\
// Written by another tool
NETWORK "My garden" { property "author; unknown" ; property see http://example.org/{x}; };
probability ( "rain" ) { default .2 8E-1 ; }
variable "wet" { /* two
  values */ type discrete[2] { "no" "yes" }; property position = (1, 2) ; }
variable rain{type discrete[2]{yes no}}
variable "hose" { type discrete[3] = { "off" "<5" "very high" }; }
probability ( "hose" "rain" ) { table 1 .5 0 .3 0 .2 ; default 1 0 0; } // unused default
probability (wet|rain hose) {
  (yes off) .1 .9; (yes, <5) .2 .8; (yes, very high) .3 .7;
  property note; ("no" "off") 1 0; (no <5) .6 .4; (no "very high") .25 .75;
}"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("networks") / "garden.bif"


def imported(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    model = to_model(path)
    ppl.compile(model)
    return model


def chain(names, labels=("a", "b")):
    listed, row = " ".join(f'"{label}"' for label in labels), f"{1 / len(labels)} " * len(labels)
    return "".join(
        f'variable "{name}" {{ type discrete [{len(labels)}] {{ {listed} }}; }}\n'
        f'probability ("{name}" {parent}) {{ default {row}; }}\n'
        for name, parent in zip(names, ["", *(f'"{name}"' for name in names)], strict=False)
    )


@pytest.mark.parametrize("text", [GARDEN, ANOTHER_DIALECT, ANOTHER_DIALECT.replace("\n", "\r\n")])
def test_dialects_give_the_same_model(path, text):
    assert imported(path, text) == MODEL


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(path, encoding):
    assert imported(path, GARDEN.replace("wet", "été"), encoding) == MODEL.replace("wet", "été")


def test_a_gzipped_file(tmp_path):
    path = tmp_path / "garden.bif.gz"
    path.write_bytes(content := gzip.compress(GARDEN.encode()))
    assert to_model(path) == MODEL.replace(".bif", ".bif.gz")
    for broken, code in [(content[:-20], "E0720"), (gzip.compress(b" " * 17_000_000), "E0729")]:
        path.write_bytes(broken)
        with pytest.raises(PplError, match=code):
            to_model(path)


def test_a_default_becomes_the_last_arm(path):
    model = imported(path, GARDEN.replace("(yes) 1,", "default 1,"))
    assert '0.2]\n  _ => ["off": 1.0, "<5": 0.0, "very high": 0.0]\n})' in model


def test_renaming(path):
    changed = {"dog-out": "dog_out_2", "_age": "age", "2nd": "v2nd", "data": "data_", "_": "v"}
    changed |= {"Categorical": "Categorical_", "dog out": "dog_out_3"}
    kept = ["dog_out", "AB", "mean", "log", "sum", "True", "posterior", "real", "σ"]
    model = imported(path, chain([*changed, *kept]))
    for old, new in changed.items():
        assert f'# Named "{old}" in the network.\n{new} ~ ' in model
    for name in kept:
        assert f"\n\n{name} ~ " in model
    assert 'dim AB_2 = ["a", "b"]' in model


def test_a_dimension_hides_nothing(path):
    assert "dim Categorical_ = " in imported(path, chain(["x"], ["categorical"]))
    assert "dim HalfNormal_2 = " in imported(path, chain(["x"], ["half", "normal"]))
    assert "dim AgeValue = " in imported(path, chain(["age"], ["0", "1"]))


TEXT = st.text(st.sampled_from("ab_1 -\\#{}/*²ßσ·\u0301") | st.characters(), max_size=5).filter(
    lambda text: text.isprintable() and '"' not in text
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(*[st.lists(TEXT, min_size=1, max_size=4, unique=True)] * 2)
def test_any_names_and_labels_give_a_valid_model(path, names, labels):
    assert imported(path, chain(names, labels)).count(" ~ Categorical(") == len(names)


@pytest.mark.parametrize(
    ("old", "new", "code", "line", "cause"),
    [
        (GARDEN, "", "E0721", 1, "found the end of the file"),
        (GARDEN, "<?xml version='1.0'?>", "E0721", 1, "XMLBIF"),
        ("1, 0, 0;", "1, 0, 0", "E0721", 8, "expected a number or `;`, but found `(`"),
        ("0.2, 0.8;", "nan, 0.8;", "E0721", 5, "found `nan`"),
        ("discrete [ 3 ]", "continuous", "E0721", 4, "expected `discrete`"),
        ("[ 3 ]", "[ 0 ]", "E0721", 4, "the number of labels"),
        ("off,", '"off,', "E0721", 4, "an unclosed quote"),
        ("off,", "/* off,", "E0721", 4, "an unclosed comment"),
        ("off,", "o\x1bff,", "E0721", 4, "`o\\x1bff` holds an unprintable"),
        ("hose | rain", "hose | rian", "E0722", 6, "did you mean `rain`?"),
        ("(no)", "(No)", "E0723", 8, "`No` is not a label of `rain`"),
        ("(no) 0.5, 0.3, 0.2;", "", "E0724", 6, "the row (no) of `hose` is missing"),
        ("table 0.2, 0.8;", "", "E0724", 5, "the table of `rain` is missing"),
        ("probability ( rain )", "//", "E0724", 3, "no `probability` block"),
        ("type discrete [ 2 ] { no, yes };", "", "E0724", 2, "no `type`"),
        ("[ 3 ]", "[ 5 ]", "E0725", 4, "should have 5 labels"),
        ("1, 0, 0;", "1, 0;", "E0725", 7, "needs 3 numbers here, not 2"),
        (", 0.75;", ";", "E0725", 11, "needs 12 numbers here, not 11"),
        ("(no)", "(no, no)", "E0725", 8, "a label for each parent: 1, not 2"),
        ("0.2, 0.8;", "20, 80;", "E0726", 5, "sums to 100"),
        ("0.2, 0.8;", "1e999, 0;", "E0726", 5, "sums to inf"),
        ("0.2, 0.8;", "-0.2, 1.2;", "E0726", 5, "negative"),
        (", 0.75;", ", 0.5;", "E0726", 11, "the row (no, very high) of `wet` sums to 0.75"),
        ("( rain ) { table", "( rain | rain ) { default", "E0727", 5, "rain -> rain"),
        ("( rain ) { table", "( rain | wet ) { default", "E0727", 10, "wet -> rain -> "),
        ("(no)", "(yes)", "E0728", 8, "the row (yes) of `hose` is given twice"),
        ("no, yes", "no, no", "E0728", 2, "the label `no` appears twice"),
        ("variable wet", "variable rain", "E0728", 3, "the variable `rain`"),
        ("( hose |", "( rain |", "E0728", 6, "the `probability` of `rain`"),
        ("rain, hose", "rain, rain", "E0728", 10, "the parent `rain`"),
        ("off,", "o" * 401 + ",", "E0729", 4, "at most 400 characters"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_files(path, old, new, code, line, cause):
    with pytest.raises(PplError) as caught:
        imported(path, GARDEN.replace(old, new))
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.code, diagnostic.span.line) == (code, line)
    assert cause in str(diagnostic)


def test_a_file_that_is_cut_short_is_refused(path):
    for length in range(len(ANOTHER_DIALECT)):
        path.write_text(ANOTHER_DIALECT[:length])
        with pytest.raises(PplError, match="E072"):
            to_model(path)


def test_the_command(path):
    def run(network):
        command = [sys.executable, "-m", "ppl", "import", network]
        # A model is UTF-8, whatever the console's encoding.
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)

    path.write_text(GARDEN.replace("wet", "été"), "utf-8")
    done, refused = run(path), run(path.with_name("absent.bif"))
    assert (done.returncode, done.stdout, done.stderr) == (0, MODEL.replace("wet", "été"), "")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("error[E0720]: cannot read the network")
