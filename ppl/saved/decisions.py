"""The best choices of a saved fit, as JSON."""

import math
from typing import Any

from ppl.results.policy import Decisions, Situation


def write_decisions(decisions: Decisions) -> dict[str, Any]:
    def situation(s: Situation) -> dict[str, Any]:
        actions = [[action, _text(u), _text(s.mcse[action])] for action, u in s.utilities.items()]
        return {
            "given": s.given,
            "probability": s.probability,
            "choose": s.choose,
            "actions": actions,
        }

    return {
        "expected_utility": _text(decisions.expected_utility),
        "mcse": _text(decisions.mcse),
        "exact": decisions.exact,
        "policy": {name: list(map(situation, rows)) for name, rows in decisions.policy.items()},
    }


def _text(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


def read_decisions(entry: dict[str, Any]) -> Decisions:
    def situation(s: dict[str, Any]) -> Situation:
        utilities, errors = ({row[0]: float(row[k]) for row in s["actions"]} for k in (1, 2))
        return Situation(dict(s["given"]), float(s["probability"]), s["choose"], utilities, errors)

    policy = {name: list(map(situation, rows)) for name, rows in entry["policy"].items()}
    return Decisions(float(entry["expected_utility"]), float(entry["mcse"]), policy, entry["exact"])
