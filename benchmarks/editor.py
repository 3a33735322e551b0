"""How soon diagnostics follow an edit, and how long `pplc check` takes beside importing NumPy.

Run `python benchmarks/editor.py`. The status is 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median, quantiles

from ppl.diagnostics import Source
from ppl.syntax.names import Names
from ppl.syntax.parser import parse
from ppl.syntax.tokens import NAME, scan

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from lsp.client import Client  # noqa: E402

LINES, DELAY_TARGET, RATIO_TARGET, RUNS = 300, 0.1, 4, 15
KEYSTROKE_SECONDS = 0.05
TYPED = "let contrast = exp(log(2) - 1)"


def examples_joined() -> str:
    """The examples end to end, each with names of its own."""
    texts = (path.read_text("utf-8") for path in sorted(ROOT.glob("examples/*/model.ppl")))
    lines: list[str] = []
    for number, text in enumerate(cycle(text for text in texts if "import " not in text)):
        source = Source("", text)
        own = {name.name for name in Names(parse(source)).symbols}
        for token in reversed(scan(source)):
            if token.kind == NAME and token.value.name in own:
                text = f"{text[: token.end]}_{number}{text[token.end :]}"
        lines += text.splitlines()
        if len(lines) >= LINES:
            break
    return "\n".join(lines)


def a_distribution_on_every_line() -> str:
    def lines() -> Iterator[str]:
        yield from ["dim G", "data rows { g: G, x: real, y: real }"]
        for k in count(1):
            yield from [f"mu{k} ~ Normal(0, {k})", f"tau{k} ~ HalfNormal({k})"]
            yield from [f"a{k}[G] ~ Normal(mu{k}, tau{k})", f"s{k} ~ Gamma(2, {k})"]
            yield f"for r in rows {{ observe r.y + {k} ~ StudentT(4, a{k}[r.g] + r.x, s{k}) }}"

    return "\n".join(islice(lines(), LINES + 2))


def delays(text: str, folder: Path) -> list[float]:
    """Types a line into the middle, so most of the texts are half written. Then retypes numbers."""
    client, uri = Client(folder), (folder / "model.ppl").as_uri()
    middle = parse(Source("", text)).statements
    at = middle[len(middle) // 2].span.start
    edits = [TYPED[:length] for length in range(1, len(TYPED))]
    edits += [TYPED.replace("2", str(number)) for number in range(2, 2 + RUNS)]
    found = []
    try:
        client.write(uri, text)
        for line in edits:
            time.sleep(KEYSTROKE_SECONDS)
            started = time.perf_counter()
            diagnostics = client.write(uri, f"{text[:at]}{line}\n{text[at:]}")
            found.append(time.perf_counter() - started)
        assert not any(one["severity"] == 1 for one in diagnostics), diagnostics
    finally:
        client.stop()
    return found


def seconds(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def check_and_import(text: str, folder: Path) -> tuple[float, float]:
    """Each run gets a new text, as after an edit, so no syntax tree is cached."""
    path, pairs = folder / "model.ppl", []
    for _ in range(RUNS):
        path.write_text(f"{text}\n# {os.urandom(8).hex()}\n", "utf-8")
        pairs.append((seconds("-m", "ppl", "check", str(path)), seconds("-c", "import numpy")))
    return median(check for check, _ in pairs), median(numpy for _, numpy in pairs)


def main() -> int:
    large = {"the examples joined": examples_joined()}
    large["a distribution on every line"] = a_distribution_on_every_line()
    small = {"the hierarchical example": (ROOT / "examples/hierarchical/model.ppl").read_text()}
    met = True
    with tempfile.TemporaryDirectory() as name:
        os.environ["PPLC_CACHE"] = name
        for title, text in large.items():
            found = delays(text, Path(name))
            slow = quantiles(found, n=20)[-1]
            met &= slow <= DELAY_TARGET
            figures = f"median {median(found) * 1000:.0f} ms, 95% within {slow * 1000:.0f} ms"
            print(f"diagnostics, {title} ({len(text.splitlines())} lines): {figures}")
        for title, text in (small | large).items():
            check, numpy = check_and_import(text, Path(name))
            met &= check <= RATIO_TARGET * numpy
            figures = f"{check * 1000:.0f} ms, {check / numpy:.1f} times `import numpy`"
            print(f"pplc check, {title}: {figures}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
