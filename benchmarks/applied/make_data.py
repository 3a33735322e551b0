"""Generate the data of the twelve applied models: DIR/NAME/{model.ppl,data.csv,stan.json}.

Each generator draws a table, and prepares the same table as the Stan program wants it.
"""

import argparse
import csv
import shutil
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "peers"))

from cases import Case, Data, cells, counted, whitened  # noqa: E402

DECIMALS = 4  # as in a real file; both systems get the rounded values


@dataclass
class Generated:
    columns: Data  # the table that pplc reads
    peer: Case


def named(prefix: str, size: int) -> list[str]:
    return [f"{prefix}{i + 1}" for i in range(size)]


def groups(rng: Generator, size: int, rows: int) -> np.ndarray:
    """The group of each row. The groups differ in size, and none is empty."""
    rest = rng.choice(size, rows - size, p=rng.dirichlet(np.full(size, 4.0)))
    return rng.permutation(np.append(np.arange(size), rest))


def predictors(rng: Generator, rows: int, size: int, alike: float, raw: bool = True) -> np.ndarray:
    """Neighbouring columns have correlation `alike`. Raw ones are neither centred nor scaled."""
    index = np.arange(size)
    factor = np.linalg.cholesky(alike ** abs(index[:, None] - index))
    x = rng.normal(size=(rows, size)) @ factor.T
    if raw:
        x = x * rng.uniform(0.5, 2, size) + rng.uniform(-1, 2, size)
    return x.round(DECIMALS)


def with_predictors(x: np.ndarray, columns: Data, peer: Case) -> Generated:
    names = named("v", x.shape[1])
    peer.labels["feature"] = names
    return Generated({f"x_{n}": c for n, c in zip(names, x.T, strict=True)} | columns, peer)


def variation(rng: Generator, x: np.ndarray, sd: float) -> np.ndarray:
    """A linear effect of the predictors, with mean 0 and this standard deviation."""
    effect = x @ rng.normal(size=x.shape[1])
    return sd * (effect - effect.mean()) / effect.std()


def coin(rng: Generator, log_odds: np.ndarray) -> np.ndarray:
    return (rng.logistic(log_odds) > 0).astype(int)


def slopes(rng: Generator) -> Generated:
    rows, schools = 3000, named("s", 80)
    school = groups(rng, len(schools), rows)
    effect = rng.multivariate_normal([12, 3], [[9, 2.4], [2.4, 4]], len(schools))[school]
    status = rng.normal(rng.normal(0, 0.4, len(schools))[school], 0.9).round(DECIMALS)
    female = rng.integers(2, size=rows)
    score = rng.normal(effect[:, 0] + effect[:, 1] * status - 1.2 * female, 5).round(DECIMALS)
    columns = {"status": status, "female": female, "score": score}
    data = {"N": rows, "J": len(schools)} | columns
    labels = {"school": schools, "term": ["intercept", "slope"]}
    peer = Case(data, labels, {"school": school})
    return Generated({"school": np.take(schools, school)} | columns, peer)


def poisson_mixed(rng: Generator) -> Generated:
    rows, sites, years = 2000, named("s", 150), named("y", 15)
    site, year = groups(rng, len(sites), rows), groups(rng, len(years), rows)
    x, hours = predictors(rng, rows, 4, 0.4), rng.integers(2, 9, rows) / 2
    effects = rng.normal(0, 0.7, len(sites))[site] + rng.normal(0, 0.25, len(years))[year]
    birds = rng.poisson(hours * np.exp(0.5 + variation(rng, x, 0.4) + effects))
    data = whitened(x) | {"S": len(sites), "Y": len(years), "hours": hours, "birds": birds}
    peer = Case(data, {"site": sites, "year": years}, {"site": site, "year": year})
    columns = {"site": np.take(sites, site), "year": np.take(years, year)}
    return with_predictors(x, columns | {"hours": hours, "birds": birds}, peer)


def negbin_mixed(rng: Generator) -> Generated:
    rows, clinics, phi = 1000, named("c", 150), 2.0
    clinic, x = groups(rng, len(clinics), rows), predictors(rng, rows, 5, 0.4)
    mean = np.exp(1.2 + variation(rng, x, 0.5) + rng.normal(0, 0.35, len(clinics))[clinic])
    visits = rng.negative_binomial(phi, phi / (phi + mean))
    data = whitened(x) | {"J": len(clinics), "visits": visits}
    peer = Case(data, {"clinic": clinics}, {"clinic": clinic})
    return with_predictors(x, {"clinic": np.take(clinics, clinic), "visits": visits}, peer)


def robust(rng: Generator) -> Generated:
    x = predictors(rng, 3000, 8, 0.6)
    y = (5 + variation(rng, x, 3) + 1.5 * rng.standard_t(3.5, len(x))).round(DECIMALS)
    return with_predictors(x, {"y": y}, Case(whitened(x) | {"y": y}))


def ordinal(rng: Generator) -> Generated:
    ratings, x = ["awful", "poor", "fair", "good", "great"], predictors(rng, 2000, 6, 0.4)
    rating = np.searchsorted([-2.5, -1, 0.3, 2], rng.logistic(variation(rng, x, 1.2)))
    cuts = len(ratings) - 1
    peer = Case(whitened(x) | {"C": cuts}, {"cut": counted(cuts)}, {"rating": rating})
    return with_predictors(x, {"rating": np.take(ratings, rating)}, peer)


def survival(rng: Generator) -> Generated:
    x = predictors(rng, 5000, 6, 0.4)
    death = np.exp(3.5 + variation(rng, x, 0.6)) * rng.weibull(1.4, len(x))
    last_seen = rng.uniform(12, 72, len(x))
    months, alive = np.minimum(death, last_seen).round(DECIMALS), (last_seen < death).astype(int)
    peer = Case(whitened(x) | {"months": months, "died": 1 - alive})
    return with_predictors(x, {"months": months, "alive": alive}, peer)


def volatility(rng: Generator) -> Generated:
    days, mu, phi, sigma = 500, -1.0, 0.95, 0.25
    h = [rng.normal(mu, sigma / np.sqrt(1 - phi**2))]
    while len(h) < days:
        h.append(rng.normal(mu + phi * (h[-1] - mu), sigma))
    columns = {"change": rng.normal(0, np.exp(np.array(h) / 2)).round(DECIMALS)}
    return Generated(columns, Case({"N": days} | columns, {"day": counted(days)}))


def horseshoe(rng: Generator) -> Generated:
    rows, size = 100, 50
    x, b = predictors(rng, rows, size, 0.3, raw=False), np.zeros(size)
    b[rng.choice(size, 5, replace=False)] = [2, -1.5, 1, -0.6, 0.4]
    y = rng.normal(1 + x @ b, 1).round(DECIMALS)
    centre = x.mean(axis=0)
    data = {"N": rows, "K": size, "X": x - centre, "centre": centre, "y": y, "relevant": 5}
    return with_predictors(x, {"y": y}, Case(data))


def bradley_terry(rng: Generator) -> Generated:
    """For the peer, the games of one pair at one ground pool into a cell."""
    games, teams = 4000, named("t", 60)
    home = groups(rng, len(teams), games)
    away = (home + rng.integers(1, len(teams), games)) % len(teams)
    strength = rng.normal(0, 0.8, len(teams))
    won = coin(rng, 0.3 + strength[home] - strength[away])
    first, cell = cells(home, away)
    data = {"N": first.size, "T": len(teams), "played": np.bincount(cell), "home_wins": won.sum()}
    data["surplus"] = np.bincount(home, won, len(teams)) - np.bincount(away, won, len(teams))
    peer = Case(data, {"team": teams}, {"home": home[first], "away": away[first]})
    columns = {"home": np.take(teams, home), "away": np.take(teams, away), "home_won": won}
    return Generated(columns, peer)


def mv_mixture(rng: Generator) -> Generated:
    rows = 1000
    centres = np.array([[-3, 0], [0, 2.5], [3, -0.5]])
    covariances = [[[1, 0.4], [0.4, 0.6]], [[0.7, -0.3], [-0.3, 1]], [[1.2, 0.2], [0.2, 0.8]]]
    z = rng.choice(3, rows, p=[0.3, 0.25, 0.45])
    position = np.array([rng.multivariate_normal(centres[k], covariances[k]) for k in z])
    position = position.round(DECIMALS)
    thirds = np.array_split(position[position[:, 0].argsort()], 3)
    east, north = np.transpose([third.mean(axis=0) for third in thirds])
    inits = {"east": east, "north": north, "spread": np.ones((3, 2)), "rho": np.zeros(3)}
    labels = {"cluster": counted(3), "axis": counted(2)}
    peer = Case({"N": rows, "K": 3, "position": position}, labels, inits=inits)
    return Generated({"position_0": position[:, 0], "position_1": position[:, 1]}, peer)


def gp_regression(rng: Generator) -> Generated:
    x = np.sort(rng.uniform(0, 20, 200)).round(DECIMALS)
    covariance = 1.5**2 * np.exp(-0.5 * ((x[:, None] - x) / 1.2) ** 2) + 0.4**2 * np.eye(x.size)
    y = (np.linalg.cholesky(covariance) @ rng.normal(size=x.size)).round(DECIMALS)
    columns = {"x": x, "y": y}
    return Generated(columns, Case({"N": x.size} | columns))


def logistic(rng: Generator) -> Generated:
    x = predictors(rng, 3000, 100, 0.6)
    y = coin(rng, -0.5 + variation(rng, x, 1.5))
    return with_predictors(x, {"y": y}, Case(whitened(x) | {"y": y}))


GENERATORS: dict[str, Callable[[Generator], Generated]] = {
    generator.__name__: generator
    for generator in (
        slopes,
        poisson_mixed,
        negbin_mixed,
        robust,
        ordinal,
        survival,
        volatility,
        horseshoe,
        bradley_terry,
        mv_mixture,
        gp_regression,
        logistic,
    )
}


def write(name: str, folder: Path) -> Case:
    """Write one model and its data. A model's data is always the same: its name is the seed."""
    made = GENERATORS[name](np.random.default_rng(zlib.crc32(name.encode())))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / name / "model.ppl", folder)
    with (folder / "data.csv").open("w", newline="") as file:
        rows = zip(*(column.tolist() for column in made.columns.values()), strict=True)
        csv.writer(file, lineterminator="\n").writerows([made.columns, *rows])
    made.peer.write_json(folder)
    return made.peer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    target = parser.parse_args().folder
    for model in GENERATORS:
        write(model, target / model)
