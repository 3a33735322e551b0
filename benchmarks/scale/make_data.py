"""Data for the two regressions. The suite's generate.py makes that of the other cases."""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl

PREDICTORS = 20


def radon(out: Path, rows: int, seed: int = 1) -> None:
    """A county has a hundred homes on average, and some have a handful."""
    rng, counties = np.random.default_rng(seed), rows // 100
    truth = {"mu": 1.2, "tau": 0.3, "b_uranium": 0.7, "b_floor": -0.6, "sigma": 0.8}
    shares = rng.gamma(2, size=counties)
    county = rng.choice(counties, rows, p=shares / shares.sum())
    uranium = rng.normal(0, 0.4, counties).round(4)[county]
    floor = (rng.random(rows) < 0.2).astype(int)
    mean = rng.normal(truth["mu"], truth["tau"], counties)[county]
    mean += truth["b_uranium"] * uranium + truth["b_floor"] * floor
    log_radon = rng.normal(mean, truth["sigma"]).round(4)
    homes = pl.DataFrame(
        {"county": county, "floor": floor, "log_uranium": uranium, "log_radon": log_radon}
    )
    _write(out, homes.with_columns(county=pl.format("c{}", "county")), truth)


def logistic(out: Path, rows: int, seed: int = 1) -> None:
    """Every two predictors have a correlation of about 0.3."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(0, 0.4, PREDICTORS)
    x = (rng.normal(size=(rows, PREDICTORS)) + 0.65 * rng.normal(size=(rows, 1))).round(4)
    y = rng.logistic(size=rows) < x @ slopes - 0.5
    columns = {f"x_{k + 1}": x[:, k] for k in range(PREDICTORS)}
    truth = {"intercept": -0.5} | {f"b[{k + 1}]": slope for k, slope in enumerate(slopes)}
    _write(out, pl.DataFrame(columns | {"y": y.astype(int)}), truth)


def _write(out: Path, table: pl.DataFrame, truth: dict[str, float]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    table.write_csv(out / "data.csv")
    (out / "truth.json").write_text(json.dumps(truth) + "\n")


MAKERS = {"radon": radon, "logistic": logistic}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=MAKERS)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=int, required=True, help="the number of rows")
    options = parser.parse_args()
    MAKERS[options.case](options.out, options.scale)
