"""What can be compared between fits of a model whose labels can switch, as a mixture's do."""

from collections.abc import Iterable, Iterator, Sequence

from ppl.analysis.dependence import reachable, variables_read
from ppl.fit import Fit
from ppl.inference import symmetry
from ppl.inference.exact import reported_unknown
from ppl.inference.reporting import Reporter
from ppl.recursion import deep_recursion
from ppl.results.posterior import Axis, Variable
from ppl.transform.joint import Joint

LOG_LIKELIHOOD = "log likelihood"
_POINTS_A_CHAIN = 2


@deep_recursion()
def switching_dimensions(fit: Fit) -> tuple[str, ...]:
    """Those that a Markov chain numbers in whichever way it first finds."""
    sample = fit.sample
    if not (isinstance(sample, Reporter) and fit.posterior.sampler_statistics):
        return ()
    problem, unknowns = sample.problem, sample.problem.model.unknowns
    if not (candidates := symmetry.candidates(problem, unknowns)):
        return ()
    joint = Joint(problem.model)
    for unknown in unknowns:
        joint.add_prior(unknown)
    values = sample.part(slice(_POINTS_A_CHAIN)).values(unknowns)
    points = {
        v: x.reshape(-1, *x.shape[2:]) for v, x in zip(unknowns, values, strict=True) if x.size
    }
    return tuple(d.name for d in symmetry.interchangeable(problem, joint, points, candidates))


def unlabelled(
    fit: Fit, switching: Sequence[str], variables: Iterable[Variable]
) -> Iterator[Variable]:
    """Unknowns are sorted across the labels, and what is computed from them is left out."""
    if not switching:
        yield from variables
        return
    problem = fit.sample.problem
    dimensions = [problem.model.schema.dimensions[name] for name in switching]
    reports = {report.name: report for report in problem.model.reports}
    for variable in variables:
        report = reports[variable.name]
        read = reachable(
            variables_read([report.element]), lambda v: () if v.draws else problem.parents(v)
        )
        is_affected = any(symmetry.is_affected(v, dimensions) for v in read)
        if not is_affected or variable.name == LOG_LIKELIHOOD:
            yield variable
        elif (unknown := reported_unknown(report)) and unknown.draws and variable.draws.size:
            rows = variable.draws.reshape(-1, *variable.draws.shape[2:])
            values = symmetry.invariants(problem, unknown, rows, dimensions)
            draws = values.reshape(*variable.draws.shape[:2], -1)
            axes = (Axis("position", range(draws.shape[2])),)
            yield Variable(f"sorted {variable.name}", "real", axes, draws)


def switching_note(switching: Sequence[str]) -> tuple[str, ...]:
    note = (
        f"The labels of {' and '.join(switching)} can switch, so unknowns are sorted across them, "
        "and values computed from those are left out."
    )
    return (note,) if switching else ()
