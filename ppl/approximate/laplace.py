"""A normal approximation from the curvature at the mode."""

from dataclasses import replace

from ppl.approximate import checking
from ppl.approximate.curvature import LARGEST_DENSE, Curvature
from ppl.approximate.modes import Search, Summit, several_modes, trouble
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.protocol import Draws, LogDensity, Request

# A mode whose mass is smaller by this much, on the log scale, changes no summary.
_NEGLIGIBLE = 5.0


class Laplace:
    name, kind = "laplace", "approximation"

    def run(self, density: LogDensity, request: Request) -> Draws:
        summits = list(Search(density, request).summits())
        modes = sorted((s for s in summits if s.state == "mode"), key=_log_mass, reverse=True)
        if not modes:
            message = (
                f"the method `laplace` needs a smooth mode, but {trouble(density, summits[0])}"
            )
            hint = "leave out `--method`; if the posterior is improper, give it proper priors"
            raise PplError(Diagnostic("E0610", message, hint=hint))
        best, what = modes[0], "the normal approximation"
        normal = best.normal
        if density.dimension > LARGEST_DENSE:
            normal = Curvature(density, best.point, request.random).with_true_spreads(normal)
            what += f" (sparse, plus rank {len(normal.stretches)})"
        draws = checking.draw(density, [normal], request, what, curved=True)
        rivals = [mode for mode in modes[1:] if _log_mass(mode) > _log_mass(best) - _NEGLIGIBLE]
        if not rivals:
            return draws
        advice = "`--method pathfinder` with more `--chains` can blend them."
        findings = [*draws.findings, several_modes(density, best, rivals, advice)]
        return replace(draws, findings=findings, log_evidence=None)


def _log_mass(mode: Summit) -> float:
    return mode.point.value + mode.normal.log_volume
