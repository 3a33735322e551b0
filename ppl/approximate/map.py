"""The mode of the density as the model writes it."""

from ppl.approximate.modes import Search, Summit, names, several_modes, trouble
from ppl.inference.protocol import Draws, LogDensity, Request
from ppl.results.posterior import Finding

_ADVICE = {
    "unbounded": "The scale of a hierarchy does this, and so does a Beta, Gamma or Dirichlet "
    "prior with a shape below 1. `--method laplace` is not affected.",
    "flat": "The posterior may be improper: give these unknowns proper, tighter priors.",
    "unfinished": "The density may have a kink there, or a scale that can shrink to zero. "
    "Try `--method laplace`, or leave out `--method`.",
}


class Map:
    name, kind = "map", "mode"

    def run(self, density: LogDensity, request: Request) -> Draws:
        summits = list(Search(density, request).summits())
        modes = [summit for summit in summits if summit.state in ("mode", "edge", "kink")]
        best = max(modes or summits, key=lambda summit: summit.point.value)
        if modes:
            findings = _remarks(density, best, summits)
        else:
            problem = trouble(density, best)
            message = f"{problem[0].upper()}{problem[1:]}. The values are where the search ended."
            findings = [Finding(message, _ADVICE[best.state], fatal=True)]
        return Draws(best.point.x[None, None], findings)


def _remarks(density: LogDensity, best: Summit, summits: list[Summit]) -> list[Finding]:
    height = best.point.value
    found = [Finding(f"The log density at the mode is {height:.4f}.")]
    if best.state == "edge":
        found.append(
            Finding(f"The mode is at an end of the range of {names(density, best.blamed)}.")
        )
    higher = [s for s in summits if s.point.value > height + 1e-3]
    if higher:
        message = (
            f"This mode is only a local one. From another start, {trouble(density, higher[0])}."
        )
        found.append(Finding(message, _ADVICE[higher[0].state], fatal=True))
    elif ties := [s for s in summits if s is not best and s.point.value > height - 1e-3]:
        advice = "They are equally high. Use priors that say which is meant."
        found.append(several_modes(density, best, ties, advice))
    elif others := sum(s.state == "mode" for s in summits if s is not best):
        message = f"The starts found {others + 1} different modes, and this is the highest."
        found.append(Finding(message, "More `--chains` search more widely."))
    return found
