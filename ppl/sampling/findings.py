"""The verdict on a run, in plain words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ppl.results.posterior import Finding, Sighting
from ppl.results.statistics import ebfmi, summarise
from ppl.results.text import in_prose
from ppl.runtime.chain import DIVERGED, ENDING, ENERGY, HIT_WALL, MAX_DEPTH, TOO_DEEP
from ppl.sampling.convergence import (
    FAR_APART,
    LOW_EBFMI,
    Assessment,
    Mask,
    separate_levels,
    tolerable_divergences,
    usual_ess,
)
from ppl.sampling.target import Floats, Target

# Below this, funnels whose draws pass every other check were still biased.
_FATAL_EBFMI = 0.25
_RESHAPE = "tighter priors on scales, or another way to write the model, often remove the cause"


@dataclass(frozen=True)
class Evidence:
    target: Target
    method: str
    positions: Floats
    reports: Floats
    assessment: Assessment
    abandoned_mode: Floats | None
    thinning: int
    length_was_given: bool
    about_lp: bool = False
    stride: int = 1  # draws to one row of `positions`

    def ended(self, ending: int) -> Mask:
        return np.asarray(self.reports[..., ENDING] == ending)

    def names(self, chosen: Mask, badness: Floats) -> str:
        if self.about_lp:
            return "the log density"
        elements = np.flatnonzero(chosen)
        return _list_names(self.target.unknown_names, elements[np.argsort(-badness[elements])])


def judge(evidence: Evidence) -> list[Finding]:
    """The gravest come first."""
    checks = (
        _mixing,
        _divergences,
        _abandoned_mode,
        _energy,
        _depth,
        _walls,
        _thinning,
    )
    with np.errstate(all="ignore"):
        findings = [finding for check in checks for finding in check(evidence)]
    return sorted(findings, key=lambda finding: not finding.fatal)


def _list_names(names: Sequence[str], elements: NDArray[np.intp]) -> str:
    """Two elements each of the first three arrays, and a count of the rest."""
    arrays: dict[str, list[str]] = defaultdict(list)
    for element in elements[:1000].tolist():
        name = names[element]
        arrays[name.partition("[")[0]].append(name)
    shown = [name for array in list(arrays.values())[:3] for name in array[:2]]
    return in_prose(shown, len(elements))


def _mixing(evidence: Evidence) -> Iterator[Finding]:
    """At most one finding: the likeliest cause of draws that do not agree or are too few."""
    found = evidence.assessment
    rhat, draws = found.statistics.rhat, evidence.reports.shape[1]
    iterations, swept = draws * evidence.thinning, evidence.target.sweeps is not None
    if (levels := separate_levels(found)) is not None:
        yield Finding(
            "The chains settled in different local modes: their log densities differ by up to "
            f"{np.ptp(levels):,.{0 if np.ptp(levels) >= 10 else 2}f}, so they describe different "
            "answers, and their shares of the draws mean nothing.",
            f"Chain {levels.argmax() + 1} has the highest density. More draws will not help, "
            "but fewer components or priors that say which answer is meant may.",
            fatal=True,
        )
        return
    if found.overflowing.any():
        yield Finding(
            f"Some draws of {evidence.names(found.overflowing, -found.ess)} are not finite.",
            "The posterior may be improper: give these unknowns proper, tighter priors.",
            fatal=True,
        )
        return
    if found.converged:
        return
    troubled = found.troubled
    if found.lp and not troubled.any():
        yield from _mixing(replace(evidence, assessment=found.lp, about_lp=True))
        return
    names = evidence.names(troubled, -found.ess)
    apart = (rhat > FAR_APART) & troubled
    coordinates = evidence.positions[..., : evidence.target.dimension]
    if iterations >= 100 and coordinates.size and (stuck := _stuck_chains(coordinates)):
        yield Finding(
            f"{stuck} of {len(evidence.positions)} chains got stuck, so the draws of {names} "
            "do not cover the posterior.",
            "Look for a scale that can shrink to zero, or a density that jumps or has no bound.",
            fatal=True,
        )
    elif iterations >= 100 and apart.any() and (modal := _mix_alone(found, apart)).any():
        yield Sighting(
            f"The chains sit in different modes of {evidence.names(modal, rhat)} "
            f"(R-hat {rhat[modal].max():.3g}), and their shares of the draws mean nothing.",
            "If the modes mirror each other, rule all but one out with an order or a sign. "
            "Otherwise use priors that say which is meant.",
            fatal=True,
        )
    elif iterations >= 500 and apart.any() and swept:
        yield Finding(
            f"The chains move too slowly to agree on {evidence.names(apart, rhat)} "
            f"(R-hat {rhat[apart].max():.3g}).",
            "Unknowns that are updated in turn may depend strongly on each other, or the "
            "posterior may have several modes or be improper.",
            fatal=True,
        )
    elif iterations >= 500 and apart.any():
        yield Finding(
            f"The chains wander without settling on {evidence.names(apart, rhat)} "
            f"(R-hat {rhat[apart].max():.3g}): the posterior may be improper or unidentified.",
            "Check that the data can tell these unknowns apart, and give them proper priors.",
            fatal=True,
        )
    else:
        if draws < 4:
            symptom = "there are too few draws to tell how well the chains mix"
        elif (short := found.ess[found.ess < found.needed]).size:
            symptom = (
                f"{draws:,} draws a chain are worth as few as {short.min():.0f} independent "
                f"ones in all, and {found.required_ess} are needed"
            )
        else:
            symptom = f"the chains disagree (R-hat {rhat[found.disagreeing].max():.3f})"
        # Chains that get so little from so many draws have a cause, whoever chose their length.
        is_slow = iterations >= 500 and 2 * found.ess.min(initial=math.inf) < found.required_ess
        advice = (
            "Take more draws, or leave their number open."
            if evidence.length_was_given and not is_slow
            else f"More draws may be enough; {_RESHAPE}."
        )
        yield Finding(f"The estimates of {names} are unreliable: {symptom}.", advice, fatal=True)


def _stuck_chains(positions: Floats) -> int:
    some = positions[..., :8]
    return int(((some[:, 1:] == some[:, :-1]).all(axis=2).mean(axis=1) > 0.9).sum())


def _mix_alone(found: Assessment, apart: Mask) -> Mask:
    """Those of the worst elements on which most chains, taken alone, seem to have converged."""
    worst = np.argsort(np.where(apart, -found.statistics.rhat, 0.0))[: min(apart.sum(), 100)]
    alone = [summarise(chain[None][..., worst]).ess_bulk for chain in found.values]
    modal = np.zeros_like(apart)
    # A discrete element that never changes has no effective size, and has settled.
    sizes = np.where(np.isnan(alone), np.where(found.discrete[worst], 1e9, 0.0), alone)
    modal[worst] = np.median(sizes, axis=0) > 30
    return modal


def _divergences(evidence: Evidence) -> Iterator[Finding]:
    diverged = evidence.ended(DIVERGED)
    count = int(diverged.sum())
    if count == 0:
        return
    what = f"{count:,} of {diverged.size:,} transitions diverged"
    if count <= tolerable_divergences(evidence.assessment, evidence.reports[..., ENERGY]):
        yield Finding(f"{what}, too few to affect the estimates.")
        return
    places = _places(evidence, diverged[:, evidence.stride - 1 :: evidence.stride])
    where = f", often at {' and at '.join(places)}" if places else ""
    yield Finding(
        f"{what}{where}, so part of the posterior may be missing from the draws.",
        f"The posterior narrows sharply there, or its arithmetic breaks down; {_RESHAPE}.",
        fatal=True,
    )


def _places(evidence: Evidence, diverged: Mask) -> list[str]:
    """Away from any cause, one divergence in ten starts from each outer tenth of a variable."""
    if not (count := int(diverged.sum())):
        return []
    values, sample = evidence.assessment.values, np.flatnonzero(diverged)[:: count // 200 + 1]
    values = values.reshape(diverged.size, -1)
    low, high = np.quantile(values[:: len(values) // 400 + 1], [0.1, 0.9], axis=0)
    shares = np.stack([(values[sample] < low).mean(axis=0), (values[sample] > high).mean(axis=0)])
    by_chance = 0.1 + 0.3 * np.sqrt(2 * np.log(50 * shares.size) / len(sample))
    clustered = shares > max(by_chance, 0.25, 0.7 * shares.max(initial=0.0))
    return [
        f"{word} values of {evidence.names(side, share)}"
        for word, side, share in zip(("low", "high"), clustered, shares, strict=True)
        if side.any()
    ]


def _abandoned_mode(evidence: Evidence) -> Iterator[Finding]:
    found, mode = evidence.assessment, evidence.abandoned_mode
    if mode is not None:
        summary = found.statistics
        distance = np.abs(evidence.target.unknowns(mode[None])[0] - summary.mean) / summary.sd
        distance = np.where(np.isfinite(found.ess), np.nan_to_num(distance), 0.0)
        names = evidence.names(distance >= min(4.0, distance.max()), distance)
        yield Sighting(
            f"In warm-up a chain found another mode of {names} and abandoned it, "
            "so the draws may leave out much of the posterior.",
            "Run more chains to see the modes, and use priors that say which is meant.",
            fatal=True,
        )


def _energy(evidence: Evidence) -> Iterator[Finding]:
    hamiltonian = evidence.method in ("nuts", "hmc") and evidence.target.dimension
    if not hamiltonian or evidence.reports.shape[1] < 100:
        return
    fractions = ebfmi(evidence.reports[..., ENERGY])
    if fractions.min() < LOW_EBFMI:
        found = evidence.assessment
        slowest = found.ess <= 1.5 * found.ess.min()
        # A slow state has the same mark, and the monitored log density tells if it is too slow.
        swept = evidence.target.sweeps is not None
        cause = ", of slowly changing discrete unknowns" if swept else ""
        yield Finding(
            f"The chains move slowly between levels of energy (E-BFMI {fractions.min():.2f}), and "
            f"may miss the tails of {evidence.names(slowest, -found.ess)}.",
            f"This is the mark of a funnel{cause} or of heavy tails; {_RESHAPE}.",
            fatal=bool(np.median(fractions) < _FATAL_EBFMI and not swept),
        )


def _depth(evidence: Evidence) -> Iterator[Finding]:
    share = evidence.ended(TOO_DEEP).mean()
    if share > 0.05:
        yield Finding(
            f"{share:.0%} of trajectories were cut off at {2**MAX_DEPTH - 1:,} steps, "
            "which makes sampling slow.",
            "Look for unknowns that the data can hardly tell apart, and give them tighter priors.",
        )


def _walls(evidence: Evidence) -> Iterator[Finding]:
    share = evidence.ended(HIT_WALL).mean()
    if share > 0.05 and evidence.method != "metropolis" and not evidence.assessment.converged:
        yield Finding(
            f"{share:.0%} of trajectories ended at values that the model rules out.",
            "That is valid but slow. Priors that allow only the possible values avoid it.",
        )


def _thinning(evidence: Evidence) -> Iterator[Finding]:
    found, (chains, draws) = evidence.assessment, evidence.positions.shape[:2]
    if found.converged and max(found.least_ess, found.required_ess) < usual_ess(chains):
        yield Finding(
            f"To save memory each chain kept {draws:,} draws, one in "
            f"{evidence.thinning * evidence.stride:,}, so "
            f"some estimates are rough: they rest on as few as {found.least_ess:.0f} independent "
            "draws.",
            "Ask for a number of draws to keep more.",
        )
