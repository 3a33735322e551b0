"""Writes each example's data, and the true values behind it: python examples/make_data.py [FOLDER]

Each function below gives an example's tables and its truth, named as `pplc --json` names them.
"""

import csv
import json
import sys
import zlib
from pathlib import Path

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def named(name, labels, values):
    return {f"{name}[{label}]": value for label, value in zip(labels, values, strict=True)}


def numbered(prefix, count):
    return np.array([f"{prefix}{k + 1}" for k in range(count)])


def coin(rng):
    return {"flips": {"heads": rng.random(100) < 0.7}}, {"p": 0.7}


def linear_regression(rng):
    area, balcony = rng.integers(25, 120, 80), rng.random(80) < 0.4
    rent = rng.normal(250 + 11 * area + 90 * balcony, 80).round().astype(int)
    truth = {"base": 250, "per_metre": 11, "for_balcony": 90, "noise": 80}
    return {"flats": {"area": area, "balcony": balcony, "rent": rent}}, truth


def hierarchical(rng):
    depots = np.array(["airport", "centre", "east", "harbour", "hills", "north", "south", "west"])
    handling = np.array([32, 22, 17, 30, 27, 24, 20, 28])
    depot = rng.permutation(np.repeat(np.arange(len(depots)), [20, 40, 25, 8, 2, 30, 20, 5]))
    km = rng.uniform(1, 15, len(depot)).round(1)
    minutes = rng.normal(handling[depot] + 2 * km, 6).round(1)
    truth = {"typical": 25, "spread": 5, "per_km": 2, "noise": 6}
    table = {"depot": depots[depot], "km": km, "minutes": minutes}
    return {"deliveries": table}, truth | named("handling", depots, handling)


def logistic_regression(rng):
    effects = {"complaints": 0.9, "tenure": -0.6, "usage": 0.0}
    x = rng.normal(size=(400, len(effects))).round(2)
    left = rng.random(400) < sigmoid(-1 + x @ list(effects.values()))
    table = {f"x_{name}": column for name, column in zip(effects, x.T, strict=True)}
    truth = {"intercept": -1} | named("effect", effects, effects.values())
    return {"customers": table | {"left": left}}, truth


def survival(rng):
    design, scale = rng.integers(2, size=200), np.array([24, 36])
    life, watched = scale[design] * rng.weibull(1.8, 200), rng.uniform(6, 48, 200)
    designs = np.array(["old", "new"])
    months = np.minimum(life, watched).round(2)
    table = {"design": designs[design], "months": months, "running": life > watched}
    return {"pumps": table}, {"shape": 1.8} | named("scale", designs, scale)


def gaussian_process(rng):
    hour = np.arange(0, 24, 1.5)
    rate = np.exp(3 + 0.8 * np.sin((hour - 8) * np.pi / 12))
    return {"hours": {"hour": hour, "calls": rng.poisson(rate)}}, named("rate", range(16), rate)


def ads_lift(rng):
    count, arms = 1500, np.array(["control", "test"])
    reach, rate, log_mean = np.array([0.7, 0.8]), np.array([0.08, 0.13]), np.array([3.0, 3.1])
    arm = rng.integers(2, size=count)
    shown = rng.random(count) < reach[arm]
    converted = shown & (rng.random(count) < rate[arm])
    spend = rng.lognormal(log_mean[arm], 0.6).round(2)
    profit = rng.normal(0.25 * spend, 2).round(2)
    table = {
        "arm": arms[arm],
        "shown": shown,
        "converted": converted,
        "spend": np.where(converted, spend, None),
        "profit": np.where(converted, profit, None),
    }
    revenue = reach * rate * np.exp(log_mean)
    truth = {"margin": 0.25, "profit_var": 4, "lift": revenue[1] / revenue[0] - 1}
    return {"users": table}, truth | named("reach", arms, reach) | named("rate", arms, rate)


def labelers(rng):
    accounts, people = numbered("account", 150), numbered("labeler", 6)
    fake = rng.random(len(accounts)) < 0.2
    sensitivity, specificity = rng.beta(8, 2, (2, len(people)))
    account = np.repeat(np.arange(len(accounts)), 5)
    labeler = np.concatenate([rng.choice(len(people), 5, replace=False) for _ in accounts])
    chance = np.where(fake[account], sensitivity[labeler], 1 - specificity[labeler])
    says_fake = rng.random(len(chance)) < chance
    table = {"account": accounts[account], "labeler": people[labeler], "says_fake": says_fake}
    truth = {"prevalence": 0.2, "fakes": fake.sum()} | named("fake", accounts, fake)
    truth |= named("sensitivity", people, sensitivity) | named("specificity", people, specificity)
    return {"votes": table}, truth


def outage(rng):
    """Three pods of two rack and two spine switches, and two cores. One spine is failing."""
    pods = numbered("pod", 3)
    home = {f"{p}-{part}": p for p in pods for part in ("rack1", "rack2", "spine1", "spine2")}
    home |= {"core1": "core", "core2": "core"}
    drop = dict(zip(home, rng.uniform(0.0005, 0.003, len(home)), strict=True))
    drop["pod2-spine1"] = 0.04
    paths = []
    for _ in range(80):
        (a, b), (r, s, t, u, c) = rng.choice(pods, 2), rng.integers(1, 3, 5)
        across = [f"core{c}", f"{b}-spine{t}", f"{b}-rack{u}"] if a != b else []
        paths.append([f"{a}-rack{r}", f"{a}-spine{s}", *across][rng.integers(2) :])
    ids = numbered("probe", len(paths))
    received = rng.binomial(500, [np.prod([(1 - drop[n]) ** 2 for n in path]) for path in paths])
    tables = {
        "nodes": {"name": list(home), "pod": list(home.values())},
        "probes": {"id": ids, "sent": [500] * len(ids), "received": received},
        "hops": {"probe": np.repeat(ids, list(map(len, paths))), "node": np.concatenate(paths)},
    }
    by_pod = [np.mean([drop[n] for n in home if home[n] == pod]) for pod in pods]
    truth = named("drop", drop, drop.values()) | named("pod_drop", pods, by_pod)
    return tables, truth | named("failing", drop, np.array(list(drop.values())) > 0.01)


def topics(rng):
    vocabulary = np.array([
        ["goal", "team", "match", "coach", "league"],
        ["bread", "oven", "flour", "salt", "butter"],
        ["orbit", "moon", "rocket", "launch", "star"],
    ])  # fmt: skip
    weights = np.array([0.3, 0.25, 0.2, 0.15, 0.1])
    texts = [
        vocabulary[rng.choice(3, 25, p=mix), rng.choice(5, 25, p=weights)]
        for mix in rng.dirichlet([0.3] * 3, 30)
    ]
    table = {"doc": np.repeat(numbered("doc", len(texts)), 25), "word": np.concatenate(texts)}
    return {"tokens": table}, named("beside_goal", vocabulary[0], weights)


def hidden_markov(rng):
    move, watts = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([60, 110])
    states = []
    for minute in np.tile(np.arange(80), 3):
        states.append(rng.choice(2, p=move[states[-1]] if minute else None))
    table = {
        "machine": np.repeat(["lathe", "mill", "press"], 80),
        "minute": np.tile(np.arange(80), 3),
        "watts": rng.normal(watts[states], 15).round(1),
    }
    truth = {"move[idle,busy]": 0.1, "move[busy,idle]": 0.2, "noise": 15}
    truth |= {"share_busy": np.mean(states)} | named("watts", ["idle", "busy"], watts)
    return {"readings": table}, truth


def kalman(rng):
    day = np.arange(150)
    level = 50 + np.cumsum(rng.normal(0, 0.8, len(day)))
    gauge = np.where((day >= 60) & (day < 70), None, rng.normal(level, 2).round(1))
    truth = {"drift": 0.8, "noise": 2} | named("level", day, level)
    return {"days": {"day": day, "gauge": gauge}}, truth


def markov_network(rng):
    row, column = np.divmod(np.arange(64), 8)
    ink = (column < 3) | (row > 4)  # the letter L
    table = {"row": row, "column": column, "dark": ink ^ (rng.permutation(64) < 6)}
    return {"pixels": table}, named("ink", map("{},{}".format, row, column), ink)


def relational(rng):
    teachers, years = numbered("teacher", 6), np.array([1, 4, 8, 12, 17, 22])
    courses, teacher = numbered("course", 12), np.arange(12) % 6
    students = numbered("student", 50)
    ability, difficulty = rng.normal(0, 1, len(students)), rng.normal(0, 0.6, len(courses))
    student = np.repeat(np.arange(len(students)), 8)
    course = np.concatenate([rng.choice(len(courses), 8, replace=False) for _ in students])
    score = ability[student] - difficulty[course] + 0.12 * (years[teacher[course]] - 10)
    grade = np.array(["C", "B", "A"])[np.searchsorted([-1, 1], rng.logistic(score))]
    tables = {
        "teachers": {"name": teachers, "years": years},
        "courses": {"code": courses, "teacher": teachers[teacher]},
        "students": {"id": students},
        "results": {"student": students[student], "course": courses[course], "grade": grade},
    }
    truth = {"per_year": 0.12, "spread": 0.6, "cuts[0]": -1, "cuts[1]": 1}
    truth |= named("difficulty", courses, difficulty) | named("ability", students, ability)
    return tables, truth


EXAMPLES = [
    coin, linear_regression, hierarchical, logistic_regression, survival, gaussian_process,
    ads_lift, labelers, outage, topics, hidden_markov, kalman, markov_network, relational,
]  # fmt: skip


def write_table(path, columns):
    def cell(value):
        return str(value).lower() if isinstance(value, bool) else value

    rows = zip(*(map(cell, np.asarray(c).tolist()) for c in columns.values()), strict=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *rows])


def main(root):
    for example in EXAMPLES:
        name = example.__name__
        tables, truth = example(np.random.default_rng(zlib.crc32(name.encode())))
        (root / name / "data").mkdir(parents=True, exist_ok=True)
        for table, columns in tables.items():
            write_table(root / name / "data" / f"{table}.csv", columns)
        truth = {
            key: bool(value) if isinstance(value, np.bool_) else round(float(value), 5)
            for key, value in truth.items()
        }
        (root / name / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
