"""Imports point one way: a stage may use only those that are listed before it."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "ppl"
_ORDER = """
    version diagnostics files cache options progress recursion
    syntax ir analysis check bif data transform runtime native backend results solvers sampling
    machine binding planning inference approximate decisions streaming lint explain forward saved
    fit comparison programs report training bound groups api experiment testing lsp cli __main__
"""
STAGES = _ORDER.split()
# Methods of what users hold, such as `fit.report`, load a later stage when they are called.
CONVENIENCES = {
    ("fit.py", "comparison"),
    ("fit.py", "report"),
    ("bound.py", "groups"),
    ("results/result.py", "report"),
    ("comparison/ranking.py", "report"),
}


def imported(node, in_function=False):
    """Each stage that is imported at run time, and whether only when a function is called."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        paths = [(prefix + alias.name).split(".") for alias in node.names]
        yield from ((path[1], in_function) for path in paths if path[0] == "ppl" and path[1:])
    for child in ast.iter_child_nodes(node):
        yield from imported(child, in_function or isinstance(node, ast.FunctionDef))


def test_imports_point_one_way():
    backward = set()
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        name = path.relative_to(SOURCE)
        own = STAGES.index(name.parts[0].removesuffix(".py"))
        for stage, is_late in imported(ast.parse(path.read_text("utf-8"))):
            if stage in STAGES[own + 1 :]:
                backward.add((name.as_posix(), stage if is_late else f"{stage}, at its top"))
    assert backward == CONVENIENCES


@pytest.mark.parametrize("stage", ["syntax", "ir", "runtime"])
def test_a_foundation_imports_no_other_stage(stage):
    trees = (ast.parse(path.read_text("utf-8")) for path in (SOURCE / stage).glob("*.py"))
    used = {name for tree in trees for name, _ in imported(tree)}
    assert stage in used and used.isdisjoint(set(STAGES[STAGES.index("syntax") :]) - {stage})
