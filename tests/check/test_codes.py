"""The codes in the source, in docs/errors.md and in the golden cases agree."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHECKS = [
    *ROOT.glob("ppl/check/*.py"),
    *(ROOT / f"ppl/binding/{name}.py" for name in ("validation", "definitions", "failures")),
]


def codes(pattern, paths):
    return [code for path in paths for code in re.findall(pattern, path.read_text("utf-8"))]


def test_the_docs_list_the_codes_of_the_checks_and_none_that_is_unused():
    listed = codes(r"\n\| ([EW]\d{4}) \|", [ROOT / "docs/errors.md"])
    checked, used = (set(codes(r'"([EW]\d{4})"', p)) for p in (CHECKS, ROOT.glob("ppl/**/*.py")))
    assert listed == sorted(set(listed))
    assert checked <= set(listed) <= used


def test_each_code_of_the_checks_has_a_golden_case():
    shown = codes(r"error\[(E\d{4})\]", ROOT.glob("tests/*/rejected.txt"))
    assert set(codes(r'"(E\d{4})"', CHECKS)) <= set(shown)
