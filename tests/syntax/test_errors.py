"""Each file in rejected/ gives the errors beside it. PPLC_UPDATE_GOLDEN=1 rewrites those."""

import os
import re
from pathlib import Path

import pytest

from ppl.diagnostics import PplError, Source
from ppl.syntax import limits
from ppl.syntax.parser import parse, read_source

REJECTED = sorted((Path(__file__).parent / "rejected").glob("*.ppl"))


def errors(text, name="model.ppl"):
    with pytest.raises(PplError) as caught:
        parse(Source(name, text))
    return caught.value


@pytest.mark.parametrize("case", REJECTED, ids=lambda path: path.stem)
def test_golden(case):
    rendered = f"{errors(read_source(case).text, case.name)}\n"
    golden = case.with_suffix(".stderr")
    if os.environ.get("PPLC_UPDATE_GOLDEN"):
        golden.write_text(rendered, encoding="utf-8")
    assert rendered == golden.read_text(encoding="utf-8")


def test_every_code_of_the_parser_has_a_golden_case():
    text = "".join(case.with_suffix(".stderr").read_text(encoding="utf-8") for case in REJECTED)
    numbers = {int(number) for number in re.findall(r"error\[E01(\d\d)\]", text)}
    assert numbers == {*range(1, 10), 12, 13}


@pytest.mark.parametrize(
    "text",
    [
        "let x = " + "(" * 101 + "1" + ")" * 101,
        "if a {" * 101 + "}" * 101,
        "[" * 100_000,
        "let x = " + "+".join(["1"] * 5001),
        "let x = " + "-" * 6000 + "1",
        "let x = a" + ".b" * 6000,
        "let x = " + "1" * 5000,
        'let x = "' + "a" * 1001 + '"',
        "#" * (limits.SOURCE_BYTES + 1),
    ],
    ids=lambda text: text[:12],
)
def test_limits(text):
    assert [error.code for error in errors(text).diagnostics] == ["E0110"]


def test_the_number_of_errors_is_capped():
    assert len(errors("x = 1\n" * 500).diagnostics) == limits.ERRORS_SHOWN


def test_control_characters_are_spelled_out():
    rendered = str(errors("let x = \x1b[2J]"))
    assert "U+001B" in rendered
    assert "\x1b" not in rendered


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "radon.ppl").touch()
    with pytest.raises(PplError, match=r"(?s)E0111.*no such file.*did you mean.*radon\.ppl"):
        read_source(tmp_path / "radno.ppl")


def test_a_folder_is_no_model(tmp_path):
    with pytest.raises(PplError, match="E0111"):
        read_source(tmp_path)


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1)])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding, line):
    path = tmp_path / "model.ppl"
    path.write_text("dim A\n# café\n", encoding=encoding)
    with pytest.raises(PplError, match=rf"(?s)E0114.*UTF-8.*model\.ppl:{line}"):
        read_source(path)


def test_an_oversized_file_is_refused(tmp_path):
    path = tmp_path / "model.ppl"
    path.write_bytes(b"#" * (limits.SOURCE_BYTES + 1))
    with pytest.raises(PplError, match="E0110"):
        read_source(path)
