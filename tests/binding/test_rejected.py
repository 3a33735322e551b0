"""Data that a model cannot have made. Every case in rejected.txt is bound to the same table."""

from pathlib import Path

import pytest
from support.models import Golden, errors

import ppl

GOLDEN = Golden(Path(__file__).with_name("rejected.txt"))
TABLE = """\
g,n,x,y,gap,p_u,p_v
a,1,0.5,1,2,0.5,0.5
b,0,-1.5,2,,0.1,
a,3,2,3,1,0.2,0.8
"""


@pytest.mark.parametrize("title", GOLDEN.cases)
def test_rejected(title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(TABLE)
    source = GOLDEN.cases[title][0]
    model = ppl.compile(source, "model.ppl")
    GOLDEN.compare(title, errors(lambda: model.bind("rows.csv" if "data" in source else None)))


def test_an_index_that_an_unknown_puts_out_of_range():
    model = ppl.compile("n ~ Poisson(3)\nlet x = [1, 2, 3][n]")
    assert [found.code for found in errors(lambda: model.fit(seed=1))] == ["E0404"]


def test_a_query_is_never_dropped_silently():
    model = ppl.compile("c ~ Bernoulli(0.5)")
    (found,) = errors(lambda: model.bind(query="if c { [1] } else { [] }"))
    assert found.code == "E0501"
