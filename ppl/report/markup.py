"""HTML from parts. Any plain `str` is text and is escaped; only `Html` passes as it is."""

import html
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from ppl.diagnostics import printable

Tone = Literal["good", "doubtful", "bad", "plain"]


class Html(str):
    """Text that is markup already."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(printable(p)) for p in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    """`class_` gives `class`, and `aria_label` gives `aria-label`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{join([value])}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{listed}>{join(children)}</{name}>")


def prose(text: str) -> Html:
    """A sentence in which backticks mark code, as in a diagnostic."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return join([text])
    return join(tag("code", part) if k % 2 else part for k, part in enumerate(parts))


def paragraph(text: str, class_: str = "") -> Html:
    return tag("p", prose(text), class_=class_)


def table(
    header: Sequence[str], rows: Iterable[Sequence[str] | str], text_columns: Collection[int] = (0,)
) -> Html:
    """Columns hold numbers, except the `text_columns`. A row that is one text spans them all."""

    def line(cells: Sequence[str] | str, kind: str) -> Html:
        if isinstance(cells, str):
            return tag("tr", tag(kind, cells, colspan=str(len(header)), class_="text aside"))
        return tag(
            "tr",
            *(tag(kind, cell, class_="text" * (k in text_columns)) for k, cell in enumerate(cells)),
        )

    body = tag("tbody", *(line(row, "td") for row in rows))
    head = tag("thead", line(header, "th")) if header else ""
    return tag("div", tag("table", head, body), class_="scroll")


def callout(tone: Tone, headline: str, *body: str) -> Html:
    """A coloured box, for a verdict."""
    return tag("div", tag("strong", prose(headline)), *body, class_=f"callout {tone}")


def bullets(items: Iterable[str]) -> Html:
    listed = [tag("li", item) for item in items]
    return tag("ul", *listed) if listed else Html()


def badge(tone: Tone, text: str) -> Html:
    return tag("span", text, class_=f"badge {tone}")


def tiles(facts: Iterable[tuple[str, str]]) -> Html:
    """A row of headline figures: each a value, and what it is."""
    each = (tag("div", tag("b", value), tag("span", what)) for value, what in facts)
    return tag("div", *each, class_="tiles")


def folded(summary: str, *body: str) -> Html:
    return tag("details", tag("summary", summary), *body)
