"""The answer to `pplc explain`, as data and as text."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppl.binding.problem import Problem
from ppl.explain import drawing
from ppl.explain.graph import Vertex, graph_of
from ppl.explain.rewrites import HEADINGS, Rewrite, rewrites_of
from ppl.explain.unknowns import Unknown, unknowns_of
from ppl.files import GRAPH, inputs_of, writing
from ppl.ir.model import Model
from ppl.planning.plan import Plan
from ppl.recursion import deep_recursion
from ppl.results.report import paragraphs
from ppl.results.text import Page

_STAND_IN = (
    "No data was given, so this plan is for made-up data with no empty cells. Choices that depend "
    "on the sizes or the pattern of the data may differ with yours."
)
_LABEL_WIDTH = 16


@dataclass(frozen=True)
class Explanation:
    """`sizes` are those of the dimensions. With `stand_in`, the data was made up."""

    unknowns: tuple[Unknown, ...]
    rewrites: tuple[Rewrite, ...]
    graph: tuple[Vertex, ...]
    sizes: dict[str, int]
    notes: tuple[str, ...]
    stand_in: bool
    inputs: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return self.text(Page.for_stream(sys.stdout))

    def text(self, page: Page) -> str:
        sizes = ", ".join(f"{name} {size:,}" for name, size in self.sizes.items())
        unknowns = ["\n".join(_lines(unknown, page)) for unknown in self.unknowns]
        rewrites = [
            _entry(HEADINGS[kind], f"{', '.join(subjects)}: {what}", page)
            for kind, what, subjects in self.rewrites
        ]
        graph = ["Graph (evidence is in brackets)", drawing.as_text(self.graph, page)]
        return paragraphs(
            *map(page.wrap, self.notes),
            page.wrap(sizes, "Made-up sizes: " if self.stand_in else "Sizes: "),
            *(unknowns or ["The model has no unknowns."]),
            "\n".join(["Rewrites", *rewrites]) if rewrites else "",
            "\n".join(graph) if self.graph else "",
        )

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {
            "unknowns": [_record(unknown) for unknown in self.unknowns],
            "rewrites": [_record(rewrite) for rewrite in self.rewrites],
            "graph": [_record(vertex) for vertex in self.graph],
            "sizes": dict(self.sizes),
            "notes": list(self.notes),
            "stand_in": self.stand_in,
        }

    @deep_recursion()
    def draw(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph as `.svg`, `.dot` (Graphviz) or `.mmd` (Mermaid), by the extension."""
        with writing(path, GRAPH, self.inputs) as temporary:
            temporary.write_text(drawing.FORMATS[Path(path).suffix.lower()](self.graph), "utf-8")


def explain(
    problem: Problem,
    plan: Plan,
    notes: Sequence[str],
    *,
    stand_in: bool,
    drawn: Model | None = None,
) -> Explanation:
    """The graph is that of `drawn`, if the problem's model is too far from the text."""
    return Explanation(
        unknowns_of(problem, plan, stand_in=stand_in),
        rewrites_of(plan),
        graph_of(drawn or problem.model),
        {name: len(problem.dataset.labels[name]) for name in problem.model.schema.dimensions},
        (_STAND_IN,) if stand_in else tuple(notes),
        stand_in,
        inputs_of(problem.checked.sources, problem.dataset.paths),
    )


def _record(item: Unknown | Rewrite | Vertex) -> dict[str, Any]:
    return {k: list(v) if isinstance(v, tuple) else v for k, v in item._asdict().items()}


def _lines(unknown: Unknown, page: Page) -> Iterator[str]:
    axes = f"[{', '.join(unknown.dimensions)}]" if unknown.dimensions else ""
    kind = ", ".join(filter(None, [unknown.type + axes, unknown.support]))
    yield page.wrap(f"{unknown.name}: {kind}", rest="    ")
    yield _entry(f"line {unknown.line}", unknown.statement, page)
    yield _entry("method", f"{unknown.method}: {unknown.why}", page)
    if unknown.closed_form:
        yield _entry("posterior", unknown.closed_form + " for the first element" * bool(axes), page)
    for method, reason in unknown.passed_over.items():
        yield _entry("passed over", f"{method}: {reason}", page)


def _entry(label: str, text: str, page: Page) -> str:
    return page.wrap(text, f"  {label:<{_LABEL_WIDTH}}")
