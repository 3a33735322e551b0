"""A small project, and a command line for each file that pplc can write."""

import random
from pathlib import Path

MODEL = """import "prior.ppl"
dim Shop
data rows { shop: Shop, y: real }
mu[Shop] ~ Normal(0, prior.spread)
for r in rows { r.y ~ Normal(mu[r.shop], 1) }
"""
POOLED = "data rows { y: real }\nmu ~ Normal(0, 10)\nfor r in rows { r.y ~ Normal(mu, 1) }\n"
TRAINABLE = "data rows { y: real }\nparam mu: real = 0\nfor r in rows { r.y ~ Normal(mu, 1) }\n"
_RUN = "model.ppl --data rows.csv --seed 1"
_GROUPS = "pooled.ppl --data rows.csv --seed 1 --by shop"
_PREDICT = "predict model.ppl --data rows.csv --new new.csv --seed 1"
_EXPERIMENT = "experiment rows.csv --arm shop --metric y --seed 1"

# By the name of the file, which is the last word.
WRITERS = {
    name: [*command.split(), name]
    for name, command in {
        "draws.csv": f"{_RUN} --out",
        "draws.parquet": f"{_RUN} --out",
        "draws.nc": f"{_RUN} --out",
        "summary.csv": f"{_RUN} --summary",
        "summary.parquet": f"{_RUN} --summary",
        "saved.fit": f"{_RUN} --save",
        "report.html": f"{_RUN} --report",
        "groups.csv": f"{_GROUPS} --summary",
        "groups.parquet": f"{_GROUPS} --out",
        "graph.svg": "explain model.ppl --data rows.csv --graph",
        "table.csv": f"{_PREDICT} --table",
        "predicted.parquet": f"{_PREDICT} --out",
        "junit.xml": f"test {_RUN} --junit",
        "baseline.json": f"test {_RUN} --record --baseline",
        "experiment.html": f"{_EXPERIMENT} --report",
        "simulated.csv": f"simulate {_RUN} --out",
        "trained.fit": "train trainable.ppl --data rows.csv --seed 1 --save",
    }.items()
}


def make_project(folder, shops=("a", "b")):
    noise = random.Random(1)
    quoted = ['"' + shop.replace('"', '""') + '"' for shop in shops]
    rows = "".join(f"{shop},{noise.gauss(5, 1):.3f}\n" for shop in quoted * 40)
    for name, text in {
        "model.ppl": MODEL,
        "prior.ppl": "let spread = 10\n",
        "pooled.ppl": POOLED,
        "trainable.ppl": TRAINABLE,
        "rows.csv": f"shop,y\n{rows}",
        "new.csv": "\n".join(["shop", *quoted]),
    }.items():
        (folder / name).write_text(text, "utf-8")


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
