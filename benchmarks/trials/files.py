"""Saves one table in random ways, and gives each file to a command that reads data.

    python benchmarks/trials/files.py 600

A harmless form must give the clean file's answer. A flaw, put in a random row, must stop the
command with its code and that row.
"""

import argparse
import csv
import datetime
import io
import itertools
import json
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from ppl.cli.shell import execute
from ppl.data import text
from ppl.streaming import bound_data

Rows = list[list[str]]
HEADER = ["store", "day", "unit_price", "units", "returned", "change"]
STORE, DAY, PRICE, UNITS, RETURNED, CHANGE = range(6)
MODEL = """dim Store
data sales { store: Store, day: date, unit_price: real, units: int, returned: bool, change: real }
p[Store] ~ Beta(2, 2); rate ~ Gamma(2, 0.001); a ~ Normal(0, 1); b ~ Normal(0, 1)
for s in sales {
  s.returned ~ Bernoulli(p[s.store])
  s.units ~ Poisson(rate)
  s.change ~ Normal(a * (s.day - 20150) / 10 + b * s.unit_price / 1000, 1)
}
"""
MODELS = {
    "m.ppl": MODEL,
    "wide.ppl": MODEL.replace("Beta(2, 2)", "Beta(1, 1)"),
    "trained.ppl": MODEL.split("p[Store]")[0]
    + "param b: real\nfor s in sales { s.units ~ Poisson(exp(b) * s.unit_price) }",
}
_FIT = "--seed 1 --draws 100 --json"
COMMANDS = {
    "run": f"run m.ppl --data FILE {_FIT}",
    "in batches": f"run m.ppl --data FILE {_FIT}",
    "parts": f"run m.ppl --data parts/*.csv {_FIT}",
    "standard input": f"run m.ppl --data - {_FIT}",
    "--by": f"run m.ppl --data FILE --by store {_FIT}",
    "check": "check m.ppl wide.ppl --data -",
    "explain": "explain m.ppl --data FILE --json",
    "simulate": "simulate m.ppl --data FILE --datasets 2 --seed 1 --json",
    "predict": "predict m.ppl --fit m.fit --new FILE --seed 1 --json",
    "compare": f"compare m.ppl wide.ppl --data FILE {_FIT}",
    "test": "test m.ppl --data FILE --json",
    "train": "train trained.ppl --data FILE --epochs 2 --seed 1 --json",
    "experiment": "experiment FILE --arm store --seed 1 --json",
}
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]
TRUTHS = [("false", "true"), ("no", "Yes"), ("FALSE", "TRUE"), ("0.0", "1.0"), ("N", "Y")]
FLAWS = {
    "a totals row": "E0306",
    "a subtotal": "E0306",
    "the header again": "E0304",
    "a label in capitals": "E0310",
    "a label with two spaces": "E0310",
    "the other decimal mark": "E0308",
    "a row cut short": "E0303",
}


def clean_rows() -> Rows:
    """The first twelve days could be read with day and month swapped."""
    rng, first = random.Random(0), datetime.date(2025, 3, 1)
    return [
        [
            ["Malmö", "New York", "Zürich"][row % 3],
            str(first + datetime.timedelta(row // 2)),
            f"{rng.uniform(200, 3000):.2f}",
            str(rng.randrange(1, 4000)),
            rng.choice(["false", "true"]),
            "" if row % 20 == 7 else f"{rng.gauss(0, 1):.2f}",
        ]
        for row in range(48)
    ]


def respelled(rng: random.Random, decimal: str) -> Rows:
    thousands = rng.choice(["", "\u00a0", "'", {".": ",", ",": "."}[decimal]])
    date, truths, minus = rng.choice(DATES), rng.choice(TRUTHS), rng.choice("-−")
    empty = rng.choice(["", "NA", "n/a", "#N/A", "null"])
    marks = str.maketrans({",": thousands, ".": decimal, "-": minus})
    rows = clean_rows()
    for row in rows:
        row[STORE] = row[STORE].replace(" ", rng.choice(" \u00a0"))
        row[DAY] = datetime.date.fromisoformat(row[DAY]).strftime(date)
        row[PRICE] = f"{float(row[PRICE]):,.2f}".translate(marks)
        row[UNITS] = f"{int(row[UNITS]):,}".translate(marks)
        row[RETURNED] = truths[row[RETURNED] == "true"].replace(".", decimal)
        row[CHANGE] = row[CHANGE].translate(marks) or empty
    return rows


def spoil(rows: Rows, header: list[str], flaw: str, rng: random.Random) -> int:
    """Gives the row that has the flaw."""
    at = len(rows) if flaw == "a totals row" else 3 * rng.randrange(4, len(rows) // 3 - 1) + 1
    if flaw in ("a totals row", "a subtotal"):
        units = sum(int(row[UNITS]) for row in clean_rows()[:at])
        rows.insert(at, ["Total" if at == len(rows) else "Subtotal", "", "", str(units), "", ""])
    elif flaw == "the header again":
        rows.insert(at, list(header))
    elif flaw == "a row cut short":
        del rows[at][-2:]
    elif flaw == "the other decimal mark":
        rows[at][PRICE] = "12.5" if rows[at][PRICE][-3] == "," else "12,5"
    else:
        rows[at][STORE] = "NEW YORK" if flaw == "a label in capitals" else "New  York"
    return at


def save(rng: random.Random, flaw: str | None, in_parts: bool) -> str:
    """Writes the file, or the parts, and gives the place of the flaw."""
    separator, decimal = rng.choice([",.", ",,", ";,", ";.", "\t.", "\t,", "|."])
    header = [rng.choice([name, name.upper(), name.replace("_", " ").title()]) for name in HEADER]
    rows = respelled(rng, decimal)
    at = spoil(rows, header, flaw, rng) if flaw else -1
    pad, ends = rng.choice(["", "", " "]), rng.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    title = rng.choice([[], [["Sales in March"], []], [["Exported", "2025-04-01"]]])
    pieces = {"parts/1.csv": range(8), "parts/2.csv": range(8, len(rows))}
    place = ""
    for name, numbers in (pieces if in_parts else {"sales.csv": range(len(rows))}).items():
        lines = [*title, header]
        for number in numbers:
            lines += rng.choices([[], [[]], [[""] * len(header)]], [40, 1, 1])[0]
            lines.append([pad + cell + pad for cell in rows[number]])
            place = f"{name}, row {len(lines)}" if number == at else place
        content = io.StringIO()
        for line in lines:
            end = rng.choice(ends)
            csv.writer(content, delimiter=separator, quoting=quoting, lineterminator=end).writerow(
                line
            )
        encodings = ["utf-8", "utf-8-sig", "utf-16"] + ["cp1252"] * ("−" not in content.getvalue())
        Path(name).write_bytes(content.getvalue().encode(rng.choice(encodings)))
    return place


def run(command: str, line: str | None = None) -> tuple[int, str, str]:
    out, err = io.StringIO(), io.StringIO()
    small = command in ("in batches", "parts")
    with (
        open("sales.csv") as piped,
        mock.patch.object(sys, "stdin", piped),
        mock.patch.object(bound_data, "LARGE_BYTES", 0 if small else bound_data.LARGE_BYTES),
        mock.patch.object(text, "BLOCK_BYTES", 700 if small else text.BLOCK_BYTES),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        status = execute((line or COMMANDS[command]).replace("FILE", "sales.csv").split())
    return status, out.getvalue(), err.getvalue()


def numbers_in(value: object) -> Iterator[str]:
    """Names are left out, since an experiment's are spelled as in the file."""
    if isinstance(value, dict):
        value = [own for key, own in value.items() if key != "seconds"]
    if isinstance(value, list):
        for own in value:
            yield from numbers_in(own)
    elif isinstance(value, int | float):
        yield f"{value:.6g}"


def answer(command: str) -> tuple[int, list[str]]:
    status, out, err = run(command)
    if status in (2, 4):
        return status, [out + err]
    return status, list(numbers_in(json.loads(out))) if "--json" in COMMANDS[command] else []


def trials(count: int, seed: int = 0) -> Iterator[tuple[str, bool, str | None]]:
    """The command, whether the file had a flaw, and what went wrong. It works in this folder."""
    for name, source in MODELS.items():
        Path(name).write_text(source)
    Path("parts").mkdir()
    clean = "".join(",".join(row) + "\n" for row in [HEADER, *clean_rows()])
    for name in ("sales.csv", "parts/1.csv"):
        Path(name).write_text(clean, encoding="utf-8")
    run("run", COMMANDS["run"] + " --save m.fit")
    expected = {command: answer(command) for command in COMMANDS}
    assert all(status in (0, 3) for status, _ in expected.values()), expected
    for number, command in zip(range(count), itertools.cycle(COMMANDS)):
        rng = random.Random(f"{seed} {number}")
        flaw = rng.choice(list(FLAWS)) if number % 2 else None
        place = save(rng, flaw, command == "parts")
        status, found = answer(command)
        if flaw:
            place = place.replace("sales.csv", "(sales.csv|standard input)")
            is_right = status == 2 and re.search(rf"{FLAWS[flaw]}.*\s+--> {place}\b", found[0])
        else:
            is_right = (status, found) == expected[command]
        problem = f"trial {number}, {flaw or 'harmless'} {place}: status {status}, {found[:1]}"
        yield command, bool(flaw), None if is_right else problem


def main() -> int:
    parser = argparse.ArgumentParser(description="Gives files saved in random ways to commands.")
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options, tally = parser.parse_args(), Counter[str]()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command, is_flawed, problem in trials(options.count, options.seed):
            tally["wrong" if problem else "refused" if is_flawed else "same answer"] += 1
            if problem:
                print(f"{command}: {problem:.400}", flush=True)
    print(", ".join(f"{tally[kind]} {kind}" for kind in ("same answer", "refused", "wrong")))
    return bool(tally["wrong"])


if __name__ == "__main__":
    sys.exit(main())
