"""Running an engine, and judging what it gives back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.approximate.centring import settle_coordinates
from ppl.approximate.checking import draws_per_chain
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.budget import MAX_DRAW_BYTES
from ppl.inference.density import Density
from ppl.inference.protocol import Draws, Engine, LogDensity, Outcome, Request
from ppl.inference.scouting import missed_mass
from ppl.native.crew import spare_threads
from ppl.progress import Progress
from ppl.results.posterior import Finding
from ppl.runtime import chain as layout
from ppl.sampling import convergence
from ppl.sampling.findings import Evidence, judge
from ppl.sampling.settings import Settings
from ppl.sampling.target import Floats


def run_engine(engine: Engine, density: Density, settings: Settings, progress: Progress) -> Outcome:
    if not density.dimension:
        message = f"the method `{engine.name}` has nothing to do: its unknowns have no elements"
        raise PplError(Diagnostic("E0502", message, hint="leave out `--method`"))
    # Weighting holds the proposals beside the draws.
    held = 2 * settings.chains * (settings.draws or 0) * density.dimension
    if engine.kind != "mode" and 8 * held > MAX_DRAW_BYTES:
        message = f"{settings.chains} chains of {settings.draws:,} draws of "
        message += f"{density.dimension:,} coordinates do not fit in memory"
        raise PplError(Diagnostic("E0652", message, hint="ask for fewer draws"))
    # Spare cores share each long gradient, or else take gradients of their own.
    helpers = (settings.threads - 1) * density.is_shared
    public = LogDensity(density, settings.threads - helpers)
    random = np.random.default_rng(settings.seed)
    request = Request(
        settings.chains, settings.draws, settings.warmup, random, settings.threads, progress
    )
    density.prepare()
    # A search that runs off gives infinities, which the findings report in their own words.
    with density.problem.timing(), spare_threads(helpers), np.errstate(all="ignore"):
        if density.tunable:
            settle_coordinates(density, public, request)
        draws = engine.run(public, request)
    rows = _checked_rows(engine, draws, density.dimension)
    findings = list(draws.findings)
    statistics = {name: np.asarray(values) for name, values in draws.statistics.items()}
    if engine.kind != "mode" and not any(finding.fatal for finding in findings):
        findings += filter(None, [missed_mass(density, rows)])
    if engine.kind == "chains":
        findings += _convergence(engine, density, rows, statistics, settings)
    elif engine.kind == "approximation":
        unchecked = "" if findings else " Its accuracy was not checked."
        findings.insert(0, Finding(f"The method `{engine.name}` is an approximation.{unchecked}"))
    else:
        message = f"The method `{engine.name}` gives one point, and says nothing of uncertainty."
        if len(density.sampled) < len(density.problem.model.unknowns):
            message += " The other unknowns are drawn given that point."
            shape = request.chains, draws_per_chain(public, request), density.dimension
            rows = np.broadcast_to(rows, shape)
        findings.insert(0, Finding(message))
    return Outcome(rows, findings, statistics, draws.log_evidence)


def _checked_rows(engine: Engine, draws: Draws, dimension: int) -> Floats:
    def refusal(what: str) -> PplError:
        return PplError(Diagnostic("E0511", f"the method `{engine.name}` gave back {what}"))

    if not isinstance(draws, Draws):
        raise refusal(f"a {type(draws).__name__}, and not a `ppl.Draws`")
    rows = np.asarray(draws.positions, np.float64)
    is_point = engine.kind == "mode"
    if rows.shape[2:] != (dimension,) or not rows.size or (is_point and rows.size > dimension):
        leading = "1, 1" if is_point else "chain, draw"
        raise refusal(f"positions of shape {rows.shape}, and not ({leading}, {dimension})")
    if not np.isfinite(rows).all():
        raise refusal("positions that are not finite")
    for name, values in draws.statistics.items():
        if np.shape(values) != rows.shape[:2]:
            raise refusal(f"a statistic `{name}` whose shape is not {rows.shape[:2]}")
    return rows


def _convergence(
    engine: Engine,
    density: Density,
    rows: Floats,
    statistics: dict[str, NDArray[Any]],
    settings: Settings,
) -> list[Finding]:
    """What pplc's own chains are judged by."""
    assessment = convergence.assess(density, rows, settings.threads)
    labels = density.ignore_labels(rows) if assessment.chains_disagree else None
    if labels:
        assessment = convergence.assess(density, rows, settings.threads, relabelled=True)
    reports = np.zeros((*rows.shape[:2], layout.REPORT_COLUMNS))
    diverging = statistics.get("diverging", False)
    reports[..., layout.ENDING] = np.where(diverging, layout.DIVERGED, layout.COMPLETE)
    reports[..., layout.ENERGY] = statistics.get("energy", np.nan)
    evidence = Evidence(
        density, engine.name, rows, reports, assessment, None, 1, length_was_given=True
    )
    return [*judge(evidence), *filter(None, [labels])]
