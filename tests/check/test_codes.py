"""The codes in the source, in docs/errors.md and in the golden cases agree."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHECKS = [
    *ROOT.glob("ppl/check/*.py"),
    *(ROOT / f"ppl/inference/{name}.py" for name in ("validation", "definitions", "failures")),
]


def codes(pattern, paths):
    return [code for path in paths for code in re.findall(pattern, path.read_text("utf-8"))]


def test_the_docs_list_exactly_the_codes_in_the_source():
    listed = codes(r"\n\| ([EW]\d{4}) \|", [ROOT / "docs/errors.md"])
    assert listed == sorted(set(codes(r'"([EW]\d{4})"', ROOT.glob("ppl/**/*.py"))))


def test_each_code_of_the_checks_has_a_golden_case():
    shown = codes(r"error\[(E\d{4})\]", ROOT.glob("tests/*/rejected.txt"))
    assert set(codes(r'"(E\d{4})"', CHECKS)) <= set(shown)
