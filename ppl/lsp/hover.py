"""What the editor shows for the name under the pointer."""

from collections.abc import Iterator

from ppl.ir.model import Variable
from ppl.lsp import builtins, describe, lookup
from ppl.lsp.describe import as_code, as_markdown
from ppl.lsp.plans import Plan, Planner
from ppl.lsp.project import Document, Project
from ppl.syntax import ast

_PATIENCE_SECONDS = 2.0
_METHODS = {"enumerate": "summed out", "nuts": "NUTS", "kalman": "integrated out"}


async def hover(project: Project, planner: Planner, document: Document, name: ast.Name) -> str:
    paragraphs, unknowns = _about(project, document, name)
    if unknowns and not project.checked(document).errors:
        plan = await planner.plan(document, project.buffers, _PATIENCE_SECONDS)
        paragraphs += _methods(plan, unknowns)
    return "\n\n".join(filter(None, paragraphs))


def _about(
    project: Project, document: Document, name: ast.Name
) -> tuple[list[str], list[Variable]]:
    symbol = lookup.symbol_of(project, document, name)
    if symbol is None:
        return _built_in(project, document, name), []
    declaration = as_code(describe.declaration_of(symbol))
    comment = as_markdown(describe.comment_on(symbol))
    if symbol.kind in ("function", "distribution", "module", "dimension", "table"):
        return [declaration, comment], []
    values = describe.values_of(project, document, name)
    unknowns = describe.unknowns_of(values)
    facts = ", ".join(filter(None, [describe.type_of(values), describe.support_of(unknowns)]))
    kind = f"**{'unknown' if unknowns and symbol.kind == 'value' else symbol.kind}**"
    return [declaration, f"{kind}: {facts}" if facts else kind, comment], unknowns


def _built_in(project: Project, document: Document, name: ast.Name) -> list[str]:
    label = document.names.labels.get(name)
    if isinstance(label, ast.Call):
        return []
    if signature := describe.signature_at(project, document, label or name):
        return [as_code(str(signature)), as_markdown(signature.about)]
    if not label and name.name in builtins.ABOUT:
        return [as_code(name.name), as_markdown(builtins.ABOUT[name.name])]
    return []


def _methods(plan: Plan | None, unknowns: list[Variable]) -> Iterator[str]:
    if plan is None:
        yield "*Its method is still being worked out.*"
        return
    if "failure" in plan:
        yield f"No method could be planned without your data: {as_markdown(plan['failure'])}"
        return
    names = {unknown.name for unknown in unknowns}
    found = [unknown for unknown in plan["unknowns"] if unknown["name"] in names]
    for unknown in found:
        method = unknown["method"]
        title = f"**{_METHODS[method]}** (`{method}`)" if method in _METHODS else f"**{method}**"
        owner = f"`{unknown['name']}`: " * (len(found) > 1)
        yield f"{owner}{title}: {as_markdown(unknown['why'])}"
        if unknown["closed_form"]:
            yield f"Posterior: `{unknown['closed_form']}`"
    if found and plan["stand_in"]:
        yield "*Planned on made-up data: the method may differ with yours.*"
