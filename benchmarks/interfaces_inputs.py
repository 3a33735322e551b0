"""Writes the models and the data of interfaces.py. Each input grows in proportion to `size`."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

COUNTS = """dim Shop
data sales { shop: Shop, price: real, units: int }
typical ~ Normal(1, 1)
spread ~ HalfNormal(1)
appeal[Shop] ~ Normal(typical, spread)
elasticity ~ Normal(0, 1)
for s in sales { s.units ~ Poisson(exp(appeal[s.shop] + elasticity * s.price)) }
check posterior.prob(elasticity < 0) > 0.9
"""
MODELS = {
    "counts": COUNTS,
    "pooled": """data sales { price: real, units: int }
typical ~ Normal(1, 1)
elasticity ~ Normal(0, 1)
for s in sales { s.units ~ Poisson(exp(typical + elasticity * s.price)) }
""",
    "series": """data days { day: int, gauge: real } order day
drift ~ HalfNormal(1)
noise ~ HalfNormal(2)
for d in days {
  level[d] ~ if first(d) { Normal(0, 10) } else { Normal(level[prev(d)], drift) }
  d.gauge ~ Normal(level[d], noise)
}
""",
    "wide": """dim Feature
data cases { x: real[Feature] from "x_*", y: real }
weight[Feature] ~ Normal(0, 1)
noise ~ HalfNormal(2)
for c in cases { c.y ~ Normal(dot(weight, c.x), noise) }
""",
    "mixture": """dim Kind = 2
data parts { length: real }
share ~ Dirichlet(fill(2, Kind))
centre ~ Ordered(Normal(0, 5), Kind)
noise ~ HalfNormal(2)
for p in parts {
  kind ~ Categorical(share)
  p.length ~ Normal(centre[kind], noise)
}
""",
    "learned": """dim Shop
data sales { shop: Shop, price: real, units: int }
param appeal: real[Shop]
param elasticity: real
for s in sales { s.units ~ Poisson(exp(appeal[s.shop] + elasticity * s.price)) }
""",
}
OUTBREAK = """spread ~ Uniform(0, 0.9)
fn cases() {{
  infected ~ Poisson(spread)
  return 1 + sum(cases() for i in 0..infected)
}}
let size = cases()
observe {reports} ~ Binomial(size, 0.6)
"""


def tables(size: int) -> dict[str, pl.DataFrame]:
    random = np.random.default_rng(size)
    rows, shops, days, features = 500 * size, 20 * size, 100 * size, 5 * size
    shop, price = random.integers(shops, size=rows), random.normal(size=rows).round(3)
    labels = np.array([f"{'Grocer on the long road, ' * 3}no. {k}" for k in range(shops)])
    units = random.poisson(np.exp(random.normal(1, 0.5, shops)[shop] - 0.3 * price))
    sales = pl.DataFrame({"shop": labels[shop], "price": price, "units": units})
    gauge = random.normal(0, 0.5, days).cumsum() + random.normal(size=days)
    x = random.normal(size=(2000, features)).round(3)
    y = x @ random.normal(size=features) + random.normal(size=len(x))
    metrics = {f"metric_{k}": random.gamma(2, size=5000).round(2) for k in range(2 * size)}
    return {
        "sales": sales,
        "new_sales": sales.drop("units"),
        "days": pl.DataFrame({"day": range(days), "gauge": gauge}),
        "cases": pl.DataFrame(x, [f"x_{k}" for k in range(features)]).with_columns(y=y),
        "parts": pl.DataFrame({"length": random.normal(4 * random.integers(2, size=rows // 2))}),
        "users": pl.DataFrame({"arm": random.choice(["control", "test"], 5000), **metrics}),
        "regions": sales.with_columns(region=shop % (2 * size)),
    }


def long_model(size: int) -> str:
    lines = ["data sales { price: real }"]
    for k in range(1, 10 * size + 1):
        lines += [f"m{k} ~ Normal(0, {k})", f"s{k} ~ Gamma(2, {k})"]
        lines += [f"for s in sales {{ observe s.price + {k} ~ StudentT(4, m{k}, s{k}) }}"]
    return "\n".join(lines) + "\n"


def network(size: int) -> str:
    """A chain of binary variables, in BIF."""
    names = [f"v{k}" for k in range(20 * size)]
    lines = ["network chain { }"]
    lines += [f"variable {name} {{ type discrete [ 2 ] {{ on, off }}; }}" for name in names]
    lines += ["probability ( v0 ) { table 0.3, 0.7; }"]
    rows = "{ (on) 0.9, 0.1; (off) 0.2, 0.8; }"
    lines += [f"probability ( {child} | {parent} ) {rows}" for parent, child in pairwise(names)]
    return "\n".join(lines)


def write(folder: Path, size: int) -> None:
    outbreak = OUTBREAK.format(reports=3 + size // 4)
    for name, text in (MODELS | {"long": long_model(size), "outbreak": outbreak}).items():
        (folder / f"{name}.ppl").write_text(text, "utf-8")
    (folder / "chain.bif").write_text(network(size), "utf-8")
    made = tables(size)
    for name, table in made.items():
        table.write_csv(folder / f"{name}.csv")
    for name in ("daily", "models"):
        (folder / name).mkdir()
    for number, part in enumerate(made["sales"].iter_slices(50)):
        part.write_csv(folder / "daily" / f"{number}.csv")
    for number in range(5 * size):
        text = COUNTS.replace("Normal(1, 1)", f"Normal(1, {number + 1})")
        (folder / "models" / f"{number}.ppl").write_text(text, "utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
