"""The best choices and what they are worth, as plain data, text and JSON."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ppl.results.text import Page, align, finite_or_none, number, probability

Value = str | bool | int
_SITUATIONS_SHOWN = 20
_ACTIONS_ACROSS = 5


class Situation(NamedTuple):
    """What a decision may know, how likely that is, and each action's expected total utility
    there if later decisions are the best. `mcse` holds their Monte Carlo errors."""

    given: dict[str, Value]
    probability: float
    choose: Value
    utilities: dict[Value, float]
    mcse: dict[Value, float]


@dataclass(frozen=True)
class Decisions:
    """`policy` lists, for each decision, the situations that can arise when it is followed."""

    expected_utility: float
    mcse: float
    policy: dict[str, list[Situation]]
    exact: bool

    def choose(self, decision: str, given: dict[str, Value] | None = None) -> Value:
        """The best action. What the policy does not depend on may be in `given` too."""
        for situation in self.policy[decision]:
            if situation.given.items() <= (given or {}).items():
                return situation.choose
        needed = ", ".join(self.policy[decision][0].given)
        raise KeyError(f"the policy for `{decision}` has no such situation; it is given {needed}")

    def to_dict(self) -> dict[str, Any]:
        return {
            "expected_utility": finite_or_none(self.expected_utility),
            "expected_utility_mcse": finite_or_none(self.mcse),
            "policy": {
                name: [{"given": dict(s.given), "choose": s.choose} for s in situations]
                for name, situations in self.policy.items()
            },
            "actions": {name: list(map(_record, rows)) for name, rows in self.policy.items()},
        }

    def text(self, page: Page) -> str:
        how = "exact" if self.exact else f"Monte Carlo error {number(self.mcse, self.mcse)}"
        total = f"Expected utility of the best choices: {number(self.expected_utility, self.mcse)}"
        tables = (_table(name, rows, page) for name, rows in self.policy.items())
        return "\n\n".join([*tables, page.wrap(f"{total} ({how})")])


def _record(situation: Situation) -> dict[str, Any]:
    return {
        "given": dict(situation.given),
        "probability": situation.probability,
        "expected_utility": {str(a): finite_or_none(u) for a, u in situation.utilities.items()},
        "mcse": {str(a): finite_or_none(error) for a, error in situation.mcse.items()},
    }


def described(situation: Situation) -> str:
    shown = ((k, str(v).lower() if isinstance(v, bool) else v) for k, v in situation.given.items())
    return ", ".join(f"{name} = {value}" for name, value in shown)


def _worth(situation: Situation, action: Value) -> str:
    utility, error = situation.utilities[action], situation.mcse[action]
    if error > 0:
        return f"{number(utility, error)} +- {number(error, error)}"
    return number(float(f"{utility:.6g}"), 0)


def _table(name: str, situations: list[Situation], page: Page) -> str:
    """A row for each action where there is one situation, and else one for each situation."""
    if len(situations) == 1:
        (only,) = situations
        ranked = sorted(only.utilities, key=lambda action: -only.utilities[action])
        actions = [a for a in only.utilities if a in ranked[:_SITUATIONS_SHOWN] or a == only.choose]
        rows = [[f"  {a}", _worth(only, a), "<- choose" * (a == only.choose)] for a in actions]
        header, rest = [f"decide {name}", "expected utility", ""], len(ranked) - len(actions)
        return align(
            [header, *rows, *[f"  ... {rest:,} worse actions"] * bool(rest)], page, ragged=2
        )
    likeliest = sorted(range(len(situations)), key=lambda k: -situations[k].probability)
    shown = [situations[k] for k in sorted(likeliest[:_SITUATIONS_SHOWN])]
    actions = list(shown[0].utilities)
    across = actions if len(actions) <= _ACTIONS_ACROSS else []
    header = [f"decide {name}", "chance", "choose", *([f"if {a}" for a in across] or ["utility"])]
    rows = [
        [
            f"  {described(s)}",
            probability(s.probability),
            str(s.choose),
            *(_worth(s, action) for action in across or [s.choose]),
        ]
        for s in shown
    ]
    rest = len(situations) - len(shown)
    return align(
        [header, *rows, *[f"  ... {rest:,} rarer situations"] * bool(rest)], page, ragged=2
    )
