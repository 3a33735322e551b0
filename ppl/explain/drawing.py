"""The graph as plain text, Graphviz, Mermaid and SVG. In each, a name stays text."""

import html
from collections.abc import Callable, Iterator, Sequence

from ppl.explain.graph import Plate, Vertex, edges, nested
from ppl.explain.layout import FONT_SIZE, Box, Layout, text_width
from ppl.results.text import Page

_SHADE = "#d9d9d9"


def as_text(vertices: Sequence[Vertex], page: Page) -> str:
    def lines(plate: Plate, indent: str) -> Iterator[str]:
        for member in plate.members:
            if isinstance(member, Plate):
                yield page.wrap(f"for each {member.name}:", indent)
                yield from lines(member, indent + "  ")
                continue
            name, kind, _, parents = vertices[member]
            read = ", ".join(
                vertices[p].name + " (other elements)" * (p == member) for p in parents
            )
            text = name if kind == "unknown" else f"[{name}]"
            yield page.wrap(f"{text} <- {read}" if read else text, indent, indent + "    ")

    return "\n".join(lines(nested(vertices), "  "))


def _outline(
    vertices: Sequence[Vertex],
    vertex: Callable[[int], str],
    opening: Callable[[int, str], str],
    closing: str,
) -> Iterator[str]:
    numbers: dict[Plate, int] = {}

    def lines(plate: Plate, indent: str) -> Iterator[str]:
        for member in plate.members:
            if isinstance(member, Plate):
                yield indent + opening(numbers.setdefault(member, len(numbers)), member.name)
                yield from lines(member, indent + "  ")
                yield indent + closing
            else:
                yield indent + vertex(member)

    return lines(nested(vertices), "  ")


def as_dot(vertices: Sequence[Vertex]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'

    styles = {
        "unknown": "",
        "observed": f', style=filled, fillcolor="{_SHADE}"',
        "factor": ", shape=box",
    }
    body = _outline(
        vertices,
        lambda k: f"v{k} [label={quoted(vertices[k].name)}{styles[vertices[k].kind]}]",
        lambda k, name: f"subgraph cluster_{k} {{ label={quoted(name)}; labelloc=b; labeljust=r",
        "}",
    )
    arrows = (f"  v{parent} -> v{child}" for parent, child in edges(vertices))
    return "\n".join(["digraph model {", *body, *arrows, "}\n"])


def as_mermaid(vertices: Sequence[Vertex]) -> str:
    def quoted(text: str) -> str:
        return '"' + "".join(c if c.isalnum() or c in " ." else f"#{ord(c)};" for c in text) + '"'

    shapes = {"unknown": "([{}])", "observed": "([{}]):::observed", "factor": "[{}]"}
    body = _outline(
        vertices,
        lambda k: f"v{k}" + shapes[vertices[k].kind].format(quoted(vertices[k].name)),
        lambda k, name: f"subgraph plate{k} [{quoted(name)}]",
        "end",
    )
    arrows = (f"  v{parent} --> v{child}" for parent, child in edges(vertices))
    style = f"  classDef observed fill:{_SHADE},color:#000\n"
    return "\n".join(["flowchart TD", *body, *arrows, style])


def as_svg(vertices: Sequence[Vertex]) -> str:
    layout = Layout(vertices)
    (_, whole), *boxes = layout.boxes.items()
    bulges = [curve.blossom(0.5, 0.5) for curve in layout.curves]
    width = max([whole.width, *(2 * abs(point.real) + 20 for point in bulges)])
    height = max([whole.height, *(2 * abs(point.imag) + 20 for point in bulges)])
    parts = [_rectangle(Box(0j, width, height), 'fill="white"')]
    captions = []
    for member, box in boxes:
        if isinstance(member, Plate):
            corner = box.centre + complex(box.width / 2 - 8, box.height / 2 - 8)
            parts.append(_rectangle(box, 'rx="6" fill="none" stroke="#888"'))
            length = text_width(member.name)
            backing = Box(corner - complex(length / 2, 4), length + 2, FONT_SIZE)
            captions.append(_rectangle(backing, 'fill="white" fill-opacity="0.85"'))
            captions.append(_text(corner, member.name, 'text-anchor="end" fill="#555"'))
    for start, control, end in layout.curves:
        way = (end - control) / abs(end - control)
        head = " ".join(map(_point, (end, end - way * (9 + 4j), end - way * (9 - 4j))))
        path = f"M{_point(start)} Q{_point(control)} {_point(end)}"
        parts.append(f'<path d="{path}" fill="none" stroke="#333"/>')
        parts.append(f'<polygon points="{head}" fill="#333"/>')
    for member, box in boxes:
        if isinstance(member, int):
            name, kind, _, _ = vertices[member]
            radius, fill = 0 if kind == "factor" else 16, _SHADE if kind == "observed" else "white"
            parts.append(_rectangle(box, f'rx="{radius}" fill="{fill}" stroke="black"'))
            parts.append(_text(box.centre + 4.5j, name, 'text-anchor="middle"'))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="{-width / 2:.0f} {-height / 2:.0f} {width:.0f} {height:.0f}" '
        f'font-family="monospace" font-size="{FONT_SIZE}">'
    )
    return "\n".join([opening, *parts, *captions, "</svg>\n"])


def _point(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _rectangle(box: Box, style: str) -> str:
    corner = box.centre - complex(box.width, box.height) / 2
    size = f'width="{box.width:.1f}" height="{box.height:.1f}"'
    return f'<rect x="{corner.real:.1f}" y="{corner.imag:.1f}" {size} {style}/>'


def _text(at: complex, text: str, style: str) -> str:
    return f'<text x="{at.real:.1f}" y="{at.imag:.1f}" {style}>{html.escape(text)}</text>'


FORMATS = {".dot": as_dot, ".mmd": as_mermaid, ".svg": as_svg}
