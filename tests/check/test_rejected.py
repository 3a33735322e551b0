"""Mistakes in a model, as they are shown."""

from pathlib import Path

import pytest
from support.models import Golden, errors

import ppl

GOLDEN = Golden(Path(__file__).with_name("rejected.txt"))


@pytest.mark.parametrize("title", GOLDEN.cases)
def test_rejected(title):
    GOLDEN.compare(title, errors(lambda: ppl.compile(GOLDEN.cases[title][0], "model.ppl")))


@pytest.mark.parametrize(
    ("option", "text", "code"),
    [
        ("query", "y", "E0201"),
        ("query", "let y = x", "E0212"),
        ("query", "", "E0212"),
        ("query", "Normal(x, 1)", "E0204"),
        ("given", "x + 1", "E0204"),
        ("given", "x == 1", "E0214"),
    ],
)
def test_a_mistake_in_an_option(option, text, code):
    model = ppl.compile("x ~ Normal(0, 1)")
    (found,) = errors(lambda: model.bind(**{option: [text]}))
    assert (found.code, found.span.source.name) == (code, f"--{option}")


def test_what_cannot_be_run_is_valid_with_a_warning():
    source = "data rows { n: int }\nfor r in rows { x ~ Normal([0 for i in 0..r.n], 1) }"
    assert [found.code for found in ppl.compile(source).warnings] == ["E0501"]
