"""What a notebook shows of results, comparisons and models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ppl.explain.drawing import as_svg
from ppl.explain.graph import graph_of
from ppl.ir.model import Model
from ppl.recursion import deep_recursion
from ppl.report import overview
from ppl.report.markup import Html, folded, paragraph, table, tag
from ppl.report.page import fragment
from ppl.results.result import Result

if TYPE_CHECKING:
    from ppl.comparison.ranking import Comparison

# A larger graph cannot be read, and is slow to lay out.
_MOST_VERTICES = 80


def of_result(result: Result) -> str:
    posterior, plan = result.posterior, overview.plan(result.posterior)
    return fragment(
        overview.verdict(posterior),
        *overview.estimates(result),
        overview.decisions(posterior),
        overview.checks(posterior),
        plan and folded(f"Methods (seed {posterior.seed})", plan),
    )


def of_comparison(comparison: Comparison) -> str:
    header, *rows = comparison.rows
    return fragment(
        overview.judged(comparison.headline, comparison.findings),
        table(header, rows),
        paragraph(comparison.description, "aside"),
    )


def of_model(model: Model) -> str:
    return fragment(tag("strong", model.source.name), overview.listing(model.source), graph(model))


@deep_recursion()
def graph(model: Model) -> Html:
    vertices = graph_of(model)
    if len(vertices) > _MOST_VERTICES:
        return paragraph(
            "The graph is too large to show: `pplc explain --graph` draws it.", "aside"
        )
    return tag("figure", Html(as_svg(vertices))) if vertices else Html()
