"""The file of a page. Whether one can be written is known before any long work."""

from importlib.util import find_spec
from pathlib import Path

from ppl.diagnostics import Diagnostic, PplError
from ppl.results.output import check_writable, writing


def check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        message = f"a report is a web page, but `{path}` is not named as one"
        raise PplError(Diagnostic("E0703", message, hint="end it in .html"))
    if find_spec("matplotlib") is None:
        message = "a report needs Matplotlib, which is not installed"
        hint = "install it with `pip install 'pplc[report]'`"
        raise PplError(Diagnostic("E0706", message, hint=hint))
    check_writable(path)


def write_page(path: Path, text: str) -> None:
    with writing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
