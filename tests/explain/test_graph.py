"""The graph of a model, and its drawings."""

import itertools
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

import ppl
from ppl.explain import drawing
from ppl.explain.graph import Plate, Vertex
from ppl.explain.layout import Layout
from ppl.results.text import Page


def graph(source, data=None):
    vertices = ppl.compile(source).explain(data).graph
    return {v.name: (v.kind, v.plates, {vertices[p].name for p in v.parents}) for v in vertices}


def test_plates_chains_and_lets():
    source = """
    dim Group
    data rows { g: Group, x: real, y: real }
    s ~ HalfNormal(1)
    a[Group] ~ Normal(0, s)
    for r in rows {
      level[r] ~ Normal(if first(r) { 0 } else { level[prev(r)] }, 1)
      let mean[r] = a[r.g] + level[r] + r.x
      r.y ~ Normal(mean[r], 1)
    }
    factor -s
    observe s < 5
    """
    assert graph(source) == {
        "s": ("unknown", (), set()),
        "a": ("unknown", ("Group",), {"s"}),
        "level": ("unknown", ("rows",), {"level"}),
        "rows.y": ("observed", ("rows",), {"a", "level"}),
        "factor -s": ("factor", (), {"s"}),
        "s < 5": ("observed", (), {"s"}),
    }


def test_a_vector_is_no_plate_and_ragged_loops_are_two():
    source = """
    dim Word; dim K = 2
    data docs { text: list[Word] }
    mix ~ Dirichlet(fill(1, K))
    words[K] ~ Dirichlet(fill(1, Word))
    for d in docs { for w in d.text { z ~ Categorical(mix); w ~ Categorical(words[z]) } }
    """
    plates = {name: plates for name, (_, plates, _) in graph(source).items()}
    assert plates == {"mix": (), "words": ("K",), "z": ("docs", "w"), "docs.text": ("docs", "w")}


def test_imputed_cells_belong_to_their_column():
    source = """
    data rows { x: real, y: real }
    m ~ Normal(0, 1)
    for r in rows { r.x ~ Normal(m, 1); r.y ~ Normal(r.x, 1) }
    """
    found = graph(source, {"x": [1.0, None], "y": [1.0, 2.0]})
    assert found == graph(source)
    assert found["rows.y"] == ("observed", ("rows",), {"rows.x"})


def test_names_stay_text():
    name = 'x == "</text><script>&amp;\\" ]'
    vertices = [Vertex(name, "observed", (name,), ())]
    texts = ElementTree.fromstring(drawing.as_svg(vertices)).findall("{*}text")
    assert [element.text for element in texts] == [name, name]
    assert drawing.as_dot(vertices).count(r'"x == \"</text><script>&amp;amp;\\\" ]"') == 2
    assert "<" not in drawing.as_mermaid(vertices)
    assert drawing.as_mermaid(vertices).count('"') == 4


def test_the_outlines():
    vertices = [Vertex("p", "unknown", (), ()), Vertex("y", "observed", ("rows",), (0,))]
    assert drawing.as_text(vertices, Page()) == "  p\n  for each rows:\n    [y] <- p"
    assert drawing.as_mermaid(vertices).splitlines()[1:6] == [
        '  v0(["p"])',
        '  subgraph plate0 ["rows"]',
        '    v1(["y"]):::observed',
        "  end",
        "  v0 --> v1",
    ]
    assert "  v0 -> v1\n" in drawing.as_dot(vertices)


@st.composite
def graphs(draw):
    count = draw(st.integers(0, 9))
    plates = st.lists(st.sampled_from(["A", "Longer"]), max_size=2).map(tuple)
    parents = st.sets(st.integers(0, max(count - 1, 0)), max_size=3).map(tuple)
    return [Vertex("v" * (k + 1), "unknown", draw(plates), draw(parents)) for k in range(count)]


@given(graphs())
@settings(max_examples=60, deadline=None, derandomize=True)
def test_members_lie_inside_their_plate_and_apart(vertices):
    boxes = Layout(vertices).boxes
    for plate in (member for member in boxes if isinstance(member, Plate)):
        inner = [boxes[member] for member in plate.members]
        for box in inner:
            reach = complex(box.width, box.height) / 2
            assert boxes[plate].holds(box.centre + reach) and boxes[plate].holds(box.centre - reach)
        for a, b in itertools.combinations(inner, 2):
            gap = a.centre - b.centre
            assert 2 * abs(gap.real) > a.width + b.width or 2 * abs(gap.imag) > a.height + b.height
    arrows = ElementTree.fromstring(drawing.as_svg(vertices)).findall("{*}polygon")
    assert len(arrows) == sum(len(vertex.parents) for vertex in vertices)
