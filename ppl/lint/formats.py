"""The findings of `pplc check` for other programs: JSON, GitHub's annotations and SARIF 2.1.0."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ppl.diagnostics import Diagnostic, Span, printable
from ppl.lint.rules import TITLES
from ppl.version import VERSION

Findings = Mapping[Path, Sequence[Diagnostic]]


class Finding(NamedTuple):
    """Lines and columns count characters from 1, and `end_column` is the first one left out.

    `file` is the model that was checked, unless the finding is in a file that it imports.
    """

    file: str
    line: int | None
    column: int | None
    end_line: int | None
    end_column: int | None
    severity: str
    code: str
    message: str
    hint: str | None
    place: str | None

    @property
    def text(self) -> str:
        lines = [
            self.message,
            self.place and f"in {self.place}",
            self.hint and f"hint: {self.hint}",
        ]
        return "\n".join(printable(line) for line in lines if line)


def _flattened(findings: Findings) -> list[Finding]:
    """A mistake in a file that several models import is listed once."""
    found = (_finding(model, one) for model, all_ in findings.items() for one in all_)
    return list(dict.fromkeys(found))


def _finding(model: Path, found: Diagnostic) -> Finding:
    words = found.severity, found.code, found.message, found.hint, found.place
    if (span := found.span) is None:
        return Finding(_relative(str(model)), None, None, None, None, *words)
    end = Span(span.source, span.end, span.end)
    return Finding(
        _relative(span.source.name), span.line, span.column, end.line, end.column, *words
    )


def _relative(name: str) -> str:
    """Code hosts match paths from the repository's root, where CI runs."""
    path = Path(os.path.abspath(name))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def as_json(findings: Findings) -> str:
    found = _flattened(findings)
    return json.dumps(
        {
            "version": 1,
            "files": [_relative(str(model)) for model in findings],
            "errors": sum(one.severity == "error" for one in found),
            "warnings": sum(one.severity == "warning" for one in found),
            "diagnostics": [one._asdict() for one in found],
        }
    )


def as_github(findings: Findings) -> str:
    return "\n".join(map(_annotation, _flattened(findings)))


def _annotation(found: Finding) -> str:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(c):02X}" if c in special else c for c in text)

    properties: dict[str, object] = {"file": found.file, "line": found.line}
    properties["endLine"] = found.end_line
    if found.line == found.end_line:  # GitHub takes columns only within one line.
        properties |= {"col": found.column, "endColumn": found.end_column}
    properties["title"] = f"pplc {found.code}"
    listed = ",".join(
        f"{key}=" + printable(escaped(str(value), "%\r\n:,"))
        for key, value in properties.items()
        if value is not None
    )
    return f"::{found.severity} {listed}::" + escaped(found.text, "%\r\n")


def as_sarif(findings: Findings) -> str:
    found = _flattened(findings)
    rules = [
        {"id": code} | ({"shortDescription": {"text": TITLES[code]}} if code in TITLES else {})
        for code in sorted({one.code for one in found})
    ]
    run = {
        "tool": {"driver": {"name": "pplc", "version": VERSION, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": list(_results(found)),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _results(findings: list[Finding]) -> Iterator[dict[str, Any]]:
    for found in findings:
        path = Path(found.file)
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(found.file))
        region = {"startLine": 1}
        if found.line:
            keys = ("startLine", "startColumn", "endLine", "endColumn")
            region = dict(zip(keys, filter(None, found[1:5]), strict=True))
        # In a message, braces make a placeholder and `[text](target)` makes a link.
        text = found.text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")
        yield {
            "ruleId": found.code,
            "level": found.severity,
            "message": {"text": text},
            "locations": [
                {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
            ],
        }


FORMATS: dict[str, Callable[[Findings], str]] = {
    "json": as_json,
    "github": as_github,
    "sarif": as_sarif,
}
