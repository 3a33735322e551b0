"""A fitted model carried on into new rows: old unknowns keep their draws, new ones are drawn."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.analysis.definedness import visit_of
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.data.dataset import Dataset, Integers, Mask
from ppl.data.problems import listed
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.aggregates import Kept, circular_aggregates, fitted_aggregates, needs_filling
from ppl.forward.evaluation import Counterparts, Evaluator, spread
from ppl.forward.new_rows import Extension
from ppl.forward.outcomes import Outcome, find_outcomes
from ppl.forward.redrawing import Redrawing, empty_cells, may_be_reached
from ppl.inference.sample import Sample
from ppl.ir import Node
from ppl.ir.model import Draw, Factor, Loop, Model, Observation, Statement, Variable, expressions
from ppl.ir.schema import missing_key, starts_key

REFIT = "add `--refit` to fit the old and the new rows together"
_DRAWS_PROBED = 200


def uncensored(model: Model) -> list[Outcome]:
    """What is predicted is the true value, whatever may cut its record short."""
    outcomes, refusals = find_outcomes(model, censored=False)
    if errors := model.unsupported or refusals:
        raise PplError(*errors)
    return outcomes


def kept_aggregates(problem: Problem, fitted: Dataset, extension: Extension) -> dict[Node, Node]:
    model, outcomes = problem.checked, uncensored(problem.checked)
    imputed = [o.key for o in outcomes if empty_cells(fitted, o.key).any()]
    circular = circular_aggregates(model, outcomes).replacements
    unchanged = {node: node for node in circular if not needs_filling(node, imputed)}
    if not extension.added:
        return unchanged
    roots = [node for statement in model.statements for node in expressions(statement)]
    roots += [report.element for report in model.reports]
    samplers = [draw.law.sample for draw in model.draws]
    samplers += [functools.partial(outcome.draw, lambda node: node) for outcome in outcomes]
    for sample in samplers:
        with suppress(PplError):
            roots.append(sample())
    is_fitted = {
        name: np.isin(np.arange(len(extension.dataset.labels[name])), moved)
        for name, moved in extension.moved.items()
    }
    return unchanged | fitted_aggregates(problem, roots, is_fitted, imputed)


class Continuation:
    """`sample` was fitted to the old rows or, if it `has_seen_all`, to the whole extension.

    For each observed input, `is_new` marks the cells of new rows, and `is_empty` the empty ones.
    """

    def __init__(
        self,
        sample: Sample,
        fitted: Dataset,
        extension: Extension,
        numbers: Integers,
        *,
        has_seen_all: bool = False,
        seed: int = 0,
        threads: int = 1,
    ) -> None:
        model, dataset = sample.problem.checked, extension.dataset
        outcomes = uncensored(model)
        self._sample = sample
        self.is_empty = {outcome.key: empty_cells(dataset, outcome.key) for outcome in outcomes}
        self.is_new = {key: _new_cells(model, extension, key) for key in self.is_empty}
        dataset = self._not_skipped(dataset, outcomes)
        self.problem = problem = Problem(model, dataset, cache=True)
        aggregates = kept_aggregates(problem, fitted, extension)
        kept = {key: ~empty for key, empty in self.is_empty.items()}
        self.redrawing = Redrawing(problem, model, outcomes, Kept(aggregates), kept)
        self.redrawing.refuse_resized_unknowns()
        self._matching = Extension(dataset, {}, {}, {}) if has_seen_all else extension
        self._theirs = Counterparts(sample, problem.model)
        self._known = self._places()
        self.evaluator = Evaluator(
            problem,
            numbers,
            self._known,
            self._fetch,
            seed=seed,
            threads=threads,
            cells=self.redrawing.variables,
        )

    def _not_skipped(self, dataset: Dataset, outcomes: Sequence[Outcome]) -> Dataset:
        """A model that skips rows without an outcome does not mean those that it is to predict."""
        arrays = dict(dataset.arrays)
        for outcome in outcomes:
            key = outcome.key
            tested = (
                n.attr.key for n in ir.postorder([outcome.observation.guard]) if n.op == "input"
            )
            if missing_key(key) in tested:
                arrays[missing_key(key)] = np.array(
                    self.is_empty[key] & ~self.is_new[key], np.int64
                )
        return replace(dataset, arrays=arrays)

    def _places(self) -> dict[Variable, Integers | None]:
        """Where each element is among the sample's values."""
        pairs, fitted = self._theirs.pairs, self._sample.problem
        sizes = iter(self.problem.whole_numbers([n for v in pairs for n in v.shape]))
        old_sizes = iter(fitted.whole_numbers([n for v in pairs.values() for n in v.shape]))
        known: dict[Variable, Integers | None] = {}
        for variable in pairs:
            places, is_same = np.zeros((), np.int64), True
            for axis, size, old in zip(variable.axes, sizes, old_sizes, strict=False):
                own = self._matching.origins(axis.dimension, size, old)
                is_first = not places.ndim and variable not in self.redrawing.variables
                if size != old and is_first and _ragged_loops(variable):
                    own = self._ragged_origins(variable)
                outer, is_same = places[..., None], is_same and size == old
                places = np.where((outer < 0) | (own < 0), -1, outer * old + own)
            if variable in self.redrawing.variables:
                places, is_same = np.where(self.is_empty[variable.name], places, -1), False
            elif (is_late := self._newly_drawn(variable, places)).any():
                places, is_same = np.where(is_late, -1, places), False
            known[variable] = None if is_same else places
            self._refuse_new_elements(variable, places < 0)
        return known

    def _newly_drawn(self, variable: Variable, places: Integers) -> Mask:
        """The fitted elements that a condition on the data skipped then, and does not now."""
        if all(self.problem.dependence.split(d.guard)[0] is ir.TRUE for d in variable.draws):
            return np.zeros((), bool)
        then = _is_drawn(self._sample.problem, self._theirs.pairs[variable])
        return np.asarray(_is_drawn(self.problem, variable) & ~np.append(then, True)[places])

    def _ragged_origins(self, variable: Variable) -> Integers:
        """An axis that numbers the turns of uneven loops is matched by what those loops are at."""
        ours, theirs = (
            _turns(self.problem, variable),
            _turns(self._sample.problem, self._theirs.pairs[variable]),
        )
        for column, loop in enumerate(_ragged_loops(variable)):
            if (dimension := loop.axis.dimension) and dimension.name in self._matching.moved:
                theirs[:, column] = self._matching.moved[dimension.name][theirs[:, column]]
        codes = np.unique(np.concatenate([theirs, ours]), axis=0, return_inverse=True)[1].ravel()
        origins = np.full(len(codes), -1)
        origins[codes[: len(theirs)]] = np.arange(len(theirs))
        return origins[codes[len(theirs) :]]

    def _refuse_new_elements(self, variable: Variable, is_new: Mask) -> None:
        if variable in self.redrawing.variables or not is_new.any():
            return
        for draw in variable.draws:
            joint = tuple(range(-len(draw.elements), 0))
            if draw.law.improper:
                why = "its prior is improper, so there is no population to draw them from"
            elif joint and (is_new.any(axis=joint) != is_new.all(axis=joint)).any():
                why = f"{draw.law.name} draws its elements together, so none can be added"
            else:
                continue
            dimensions = [a.dimension for a in variable.axes if a.dimension]
            added = [d for d in dimensions if d.name in self._matching.added]
            what = "the new rows"
            if added and not added[-1].positional:
                labels, places = (
                    self.problem.labels(added[-1]),
                    self._matching.added[added[-1].name],
                )
                what = listed((str(labels[place]) for place in places), len(places), most=5)
            message = f"`{variable.name}` has no value for {what}: {why}"
            raise PplError(Diagnostic("E0525", message, draw.span, REFIT))

    def _fetch(self, variables: Sequence[Variable]) -> list[Floats]:
        """A value that is a label follows it to its new position."""
        moves = [
            self._matching.moved.get(v.dimension.name) if v.dimension else None for v in variables
        ]
        pairs = zip(self._theirs(variables), moves, strict=True)
        return [
            x if moved is None else moved.astype(float)[x.astype(np.int64)] for x, moved in pairs
        ]

    def _total(self, draw: Draw, counted: Mask, value: Node, needs: str = "and") -> Node:
        """Over the turns in which all that is drawn together is `counted`, or with "or" any."""
        mask = self.problem.provide(np.asarray(counted))
        is_counted = ir.reduce_over(needs, draw.elements, ir.ne(ir.get(mask, *draw.at), 0))
        return ir.sum_over(draw.indices, ir.real(ir.masked(ir.and_(draw.guard, is_counted), value)))

    def fitted_terms(self) -> dict[Statement, Floats]:
        """Each statement's share in the log density of all that the fit saw, at each draw."""
        terms: dict[Statement, Node] = {}
        for s in self.problem.model.statements:
            if isinstance(s, Factor | Observation):
                value = s.value if isinstance(s, Factor) else s.law.logpdf
                terms[s] = ir.sum_over(s.indices, ir.masked(s.guard, value))
            elif isinstance(s, Draw):
                name, places = s.variable.name, self._known.get(s.variable)
                if s.variable in self.redrawing.variables:
                    seen = ~self.is_new[name] & (~self.is_empty[name] | (places is not None))
                    terms[s] = self._total(s, seen, s.law.logpdf)
                elif places is None:
                    terms[s] = ir.sum_over(s.indices, ir.masked(s.guard, s.law.logpdf))
                else:
                    terms[s] = self._total(s, places >= 0, s.law.logpdf)
        return dict(zip(terms, self.evaluator.values(list(terms.values())), strict=True))

    def refuse_changes(self, before: "Continuation") -> None:
        """The fit stands only if the new rows leave the density of the old ones as it was."""
        pairs = zip(self.fitted_terms().items(), before.fitted_terms().values(), strict=True)
        for (statement, now), then in pairs:
            if not np.allclose(now, then, rtol=1e-9, atol=1e-9, equal_nan=True):
                message = (
                    "the new rows change what this statement says, so the fit does not cover them"
                )
                hint = (
                    f"new rows must follow the fitted ones and leave them as they were; or {REFIT}"
                )
                raise PplError(Diagnostic("E0526", message, statement.span, hint))

    def probe_new_cells(self) -> tuple[bool, bool]:
        """Whether any empty cell of the new rows gets drawn, and whether the given ones are
        evidence on anything that does."""
        draws = [d for cells in self.redrawing.variables for d in cells.draws]
        empty = {key: self.is_new[key] & mask for key, mask in self.is_empty.items()}
        given = {key: self.is_new[key] & ~mask for key, mask in self.is_empty.items()}
        if not any(mask.any() for mask in empty.values()):
            return False, False
        drawn = ir.total(self._total(d, empty[d.variable.name], ir.ONE, "or") for d in draws)
        density = ir.total(
            self._total(d, given[d.variable.name], d.law.logpdf, "or") for d in draws
        )
        some = np.resize(spread(self._sample, _DRAWS_PROBED), _DRAWS_PROBED)
        # The same draws of the fit, under other random keys.
        twice = np.tile(some, 2) + np.prod(self._sample.shape) * np.arange(2 * len(some))
        counts, densities = self.evaluator.values([drawn, density], twice)
        first, second = densities.reshape(2, -1)
        return bool(counts.any()), not np.array_equal(first, second, equal_nan=True)


def _is_drawn(problem: Problem, variable: Variable) -> Mask:
    return may_be_reached(problem, list(map(visit_of, variable.draws)), variable.shape)


def _ragged_loops(variable: Variable) -> list[Loop]:
    """Those whose turns its first axis numbers, if they are uneven."""
    draw = variable.draws[0]
    loops = [loop for loop in draw.loops if loop.index in draw.at[0].free]
    is_numbered = variable.axes[0].dimension is None and variable.shape[0].op != "open_size"
    return loops if is_numbered and not ir.is_rectangular([lp.index for lp in loops]) else []


def _turns(problem: Problem, variable: Variable) -> Integers:
    """(position on the first axis, loop)."""
    loops, place = _ragged_loops(variable), variable.draws[0].at[:1]
    indices = [loop.index for loop in loops]
    puts = (ir.loop_over(indices, ir.put(loop.position, place)) for loop in loops)
    columns = problem.evaluate([ir.array(ir.INT, variable.shape[:1], put) for put in puts])
    return np.column_stack(columns).astype(np.int64)


def _new_cells(model: Model, extension: Extension, key: str) -> Mask:
    arrays, table = extension.dataset.arrays, key.partition(".")[0]
    if table not in extension.added:
        return np.zeros(arrays[key].shape, bool)
    rows = np.isin(np.arange(len(extension.dataset.labels[table])), extension.added[table])
    if starts_key(key) in arrays:
        return np.repeat(rows, np.diff(arrays[starts_key(key)]))
    return np.broadcast_to(rows.reshape(-1, *[1] * (arrays[key].ndim - 1)), arrays[key].shape)
