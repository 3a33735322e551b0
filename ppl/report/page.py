"""A page that needs no other file and runs no script, and its styles."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl.report.markup import Html, join, tag
from ppl.version import VERSION

# For all that lies within `.pplc`. It takes the text's colour from its host, such as a notebook.
PART_STYLES = """
.pplc { line-height: 1.5 }
.pplc code, .pplc pre { font: .88em/1.55 ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
.pplc code { background: #8881; border-radius: 4px; padding: .1em .3em; overflow-wrap: anywhere }
.pplc pre { background: #8881; border-radius: 8px; padding: 12px 16px; margin: 12px 0; overflow-x: auto }
.pplc pre .number { display: inline-block; width: 3em; opacity: .4; user-select: none }
.pplc pre .comment { opacity: .6 }
.pplc .scroll { overflow-x: auto; margin: 12px 0 }
.pplc table { border-collapse: collapse; font-size: .9em; font-variant-numeric: tabular-nums }
.pplc th, .pplc td { padding: 5px 12px; text-align: right; white-space: nowrap; border-bottom: 1px solid #8883 }
.pplc th { font-weight: 600; opacity: .7; border-bottom-color: #8888 }
.pplc th.text, .pplc td.text { text-align: left; white-space: normal; overflow-wrap: break-word }
.pplc .sketch { color: #6f9fd6; font-size: .8em; white-space: pre }
.pplc .aside { opacity: .7; font-size: .92em }
.pplc .good { --tone: #1a8552 } .pplc .doubtful { --tone: #b7740a }
.pplc .bad { --tone: #cf3a3a } .pplc .plain { --tone: #5f7185 }
.pplc .callout, .pplc .badge { background: color-mix(in srgb, var(--tone) 10%, transparent) }
.pplc .callout { border-left: 5px solid var(--tone); border-radius: 8px; padding: 14px 20px; margin: 14px 0 }
.pplc .callout > strong { font-size: 1.15em; color: var(--tone) }
.pplc .callout p, .pplc .callout ul { margin: 6px 0 0 }
.pplc .badge { color: var(--tone); border-radius: 1em; padding: .15em .7em; font-size: .85em; font-weight: 600; white-space: nowrap }
.pplc summary { cursor: pointer; opacity: .75; margin: 8px 0 }
"""  # noqa: E501

_PAGE_STYLES = """
body { margin: 0; background: #f3f5f8; color: #1d2733; font: 15px system-ui, -apple-system, "Segoe UI", Roboto, Helvetica, Arial, sans-serif }
header, main, footer, nav div { max-width: 980px; margin: 0 auto; padding: 0 20px }
header { padding-top: 32px; padding-bottom: 14px }
h1 { font-size: 1.9em; margin: 0; letter-spacing: -.02em; overflow-wrap: anywhere }
header p, footer { color: #5f7185; margin-top: 2px; margin-bottom: 0 }
footer { font-size: .85em; padding-bottom: 32px }
nav { position: sticky; top: 0; z-index: 1; background: #f3f5f8ee; padding: 8px 0 }
nav a { color: #2563a8; text-decoration: none; margin-right: 20px; font-size: .92em; display: inline-block }
section { background: white; border: 1px solid #e1e6ec; border-radius: 12px; padding: 20px 28px; margin: 8px 0 20px; scroll-margin-top: 48px }
h2 { font-size: 1.3em; margin: 0 0 6px } h3 { font-size: 1.02em; margin: 24px 0 4px }
section > p { margin: 6px 0; color: #46566a }
section table { width: 100% }
figure { margin: 12px 0; overflow-x: auto } figure svg { display: block; max-width: 100%; height: auto; margin: auto }
figcaption { color: #5f7185; font-size: .88em; margin-top: 4px }
.tiles { display: flex; flex-wrap: wrap; gap: 10px; margin: 14px 0 }
.tiles div { flex: 1 1 110px; background: #f6f8fa; border-radius: 8px; padding: 10px 14px }
.tiles b { display: block; font-size: 1.3em } .tiles span { color: #5f7185; font-size: .85em }
@media (max-width: 640px) { section { padding: 14px } nav { position: static } }
@media print { nav { display: none } body { background: white } figure, tr { break-inside: avoid } }
"""  # noqa: E501

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
)


class Section(NamedTuple):
    """One with no `body` is left out."""

    title: str
    body: Sequence[str]


def page(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    shown = {f"section-{k}": s for k, s in enumerate(filter(lambda s: s.body, sections), 1)}
    links = (tag("a", section.title, href=f"#{name}") for name, section in shown.items())
    parts = (tag("section", tag("h2", s.title), *s.body, id=name) for name, s in shown.items())
    head = tag("head", _HEAD, tag("title", title), tag("style", Html(PART_STYLES + _PAGE_STYLES)))
    body = [
        tag("header", tag("h1", title), tag("p", subtitle)),
        tag("nav", tag("div", *links)),
        tag("main", *parts),
        tag("footer", f"Made by pplc {VERSION}."),
    ]
    return "<!DOCTYPE html>\n" + tag("html", head, tag("body", *body, class_="pplc"), lang="en")


def fragment(*parts: str) -> str:
    """Parts to show within another page, such as a notebook."""
    return str(join([tag("style", Html(PART_STYLES)), tag("div", *parts, class_="pplc")]))
