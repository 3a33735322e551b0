"""What the tests of some models found, and its forms for people and for programs."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal
from xml.etree import ElementTree

from ppl.diagnostics import Diagnostic, printable
from ppl.results.text import Page

Outcome = Literal["passed", "failed", "undecided", "untrusted", "skipped", "error"]
_JUNIT = {
    "failed": "failure",
    "untrusted": "failure",
    "error": "error",
    "undecided": "skipped",
    "skipped": "skipped",
}
_LOUD = ("failed", "untrusted", "error")


@dataclass(frozen=True)
class Case:
    """One test. `details` are sentences, and `facts` are further values for the JSON."""

    name: str
    outcome: Outcome
    details: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Tested:
    """The tests of one model. `warnings` are about its data."""

    model: str
    cases: tuple[Case, ...]
    seconds: float
    warnings: tuple[Diagnostic, ...] = ()

    def text(self, page: Page) -> str:
        lines = [printable(self.model)]
        for case in self.cases:
            word = case.outcome.upper() if case.outcome in _LOUD else case.outcome
            lines.append(page.wrap(case.name, f"  {word:11}"))
            for detail in case.details:
                if case.outcome == "error":
                    lines += [f"    {printable(line)}" for line in detail.splitlines()]
                else:
                    lines.append(page.wrap(detail, " " * 13))
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Outcomes:
    models: tuple[Tested, ...]
    seed: int

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(case.outcome for tested in self.models for case in tested.cases)

    @property
    def passed(self) -> bool:
        """An undecided check does not count against it."""
        return not any(outcome in _LOUD for outcome in self.counts)

    @property
    def headline(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts.most_common())
        return f"{counts} (seed {self.seed})"

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        models = {
            tested.model: {
                "tests": [
                    {"name": case.name, "outcome": case.outcome, "details": list(case.details)}
                    | case.facts
                    for case in tested.cases
                ],
                "seconds": tested.seconds,
            }
            for tested in self.models
        }
        return {"models": models, "passed": self.passed, "seed": self.seed}

    def junit(self) -> bytes:
        root = ElementTree.Element("testsuites", name="pplc")
        for tested in self.models:
            suite = ElementTree.SubElement(root, "testsuite", name=printable(tested.model))
            suite.set("time", f"{tested.seconds:.3f}")
            suite.extend(_junit_case(tested.model, case) for case in tested.cases)
        for element in (root, *root):
            tags = ("tests", "testcase"), ("failures", "failure"), ("errors", "error")
            for name, tag in (*tags, ("skipped", "skipped")):
                element.set(name, str(len(element.findall(f".//{tag}"))))
        ElementTree.indent(root)
        document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
        return document + b"\n"

    def __repr__(self) -> str:
        page = Page.for_stream(sys.stdout)
        return "\n\n".join([*(tested.text(page) for tested in self.models), self.headline])


def _junit_case(model: str, case: Case) -> ElementTree.Element:
    """XML cannot hold control characters at all, so they are spelled out."""
    element = ElementTree.Element("testcase", classname=printable(model), name=printable(case.name))
    lines = [printable(line) for detail in case.details for line in detail.splitlines()]
    if tag := _JUNIT.get(case.outcome):
        message = ": ".join([case.outcome, *lines[:1]])
        ElementTree.SubElement(element, tag, message=message).text = "\n".join(lines)
    elif lines:
        ElementTree.SubElement(element, "system-out").text = "\n".join(lines)
    return element
