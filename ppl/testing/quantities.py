"""What calibration ranks: a model's reports, its unreported unknowns, and its log likelihood."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ppl import ir
from ppl.analysis.dependence import Dependence, variables_read
from ppl.inference.exact import reported_unknown
from ppl.inference.sample import identities
from ppl.ir.model import Assignment, Draw, Model, Observation, Report, Statement
from ppl.ir.procedures import Script
from ppl.recursion import deep_recursion
from ppl.testing.labels import LOG_LIKELIHOOD
from ppl.transform.missing import is_missing


@deep_recursion()
def with_quantities(model: Model) -> Model:
    """As reports, they are computed alike in a simulation and in a fit, by code compiled once."""
    reports = [*model.reports, *_unreported(model), *_log_likelihood(model.statements)]
    script = model.script and partial(_ranked_script, model.script)
    return replace(model, reports=reports, checks=[], script=script)


def _ranked_script(given: Callable[[], Script]) -> Script:
    """A program forgets what is local to a loop, and a likelihood that reads it cannot be had."""
    script = given()
    definitions = [s for s in script.statements if isinstance(s, Draw | Assignment)]
    kept = {d.variable for d in definitions if not d.loops}
    kept.update(filter(None, map(reported_unknown, script.reports)))
    found = _log_likelihood(script.statements)
    added = [report for report in found if kept.issuperset(variables_read([report.element]))]
    return script._replace(reports=[*script.reports, *added], checks=())


def _unreported(model: Model) -> Iterator[Report]:
    """Those that always exist."""
    shown, is_fixed = set(map(reported_unknown, model.reports)), Dependence().is_fixed
    taken = {report.name for report in model.reports}
    for variable, (name, earlier) in identities(model).items():
        shaping = [node for draw in variable.draws for node in (draw.guard, *draw.indices)]
        if variable not in shown and all(map(is_fixed, [*shaping, *variable.shape])):
            at = tuple(map(ir.fresh_index, variable.shape))
            if ir.is_rectangular(at) and not any(size.free for size in variable.shape):
                name += f" ({earlier + 1})" * (earlier > 0 or name in taken)
                yield Report(
                    name, variable.span, variable.axes, at, variable.read(at), variable.dimension
                )


def _log_likelihood(statements: Sequence[Statement]) -> Iterator[Report]:
    """Without it, a sampler that ignored the data and drew from the prior would pass."""
    observations = [s for s in statements if isinstance(s, Observation)]
    terms = []
    for seen in observations:
        guard = seen.guard
        if seen.cell and not seen.elements:
            guard = ir.and_(guard, ir.not_(is_missing(seen.cell)))
        terms.append(ir.sum_over(seen.indices, ir.masked(guard, seen.law.logpdf)))
    if observations:
        yield Report(LOG_LIKELIHOOD, observations[0].span, (), (), ir.real(ir.total(terms)), None)
