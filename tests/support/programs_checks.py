"""What must hold of every model: its native code agrees with the interpreter."""

import contextlib
from unittest import mock

import numpy as np
from support.interpreter import interpret

import ppl
from ppl import ir
from ppl.backend import kernel, sharing, stages
from ppl.binding import problem as problems
from ppl.inference.density import Density
from ppl.native import machine
from ppl.recursion import deep_recursion

WIDTHS = (1, 2, 4, 8)


class Inconclusive(Exception):
    """The point is impossible, or too near a jump or a kink for finite differences."""


@contextlib.contextmanager
def compiling(lanes):
    """Compiles for vectors of this width, and keeps throwaway code out of the cache.

    With more than one lane, even the smallest kernel is optimised as a large one would be.
    """
    worth = -1 if lanes > 1 else problems._WORTH_OPTIMISING
    with (
        mock.patch.object(machine, "lanes", lambda: lanes),
        mock.patch.object(kernel, "cached", lambda kind, key, build, refresh: build()),
        mock.patch.object(problems, "_WORTH_OPTIMISING", worth),
        deep_recursion(),
        np.errstate(all="ignore"),
    ):
        yield


@contextlib.contextmanager
def cutting():
    """Cuts even the shortest loops into parts, and those into tiles."""
    with (
        mock.patch.multiple(stages, _PART_WORK=1e-9, _WORK_FOR_A_COPY=0, _PART_COUNTS=(3, 2)),
        mock.patch.object(sharing, "_TILE_ROWS", 2),
    ):
        yield


def density_of(source, data=None, *, recentring=False):
    problem = ppl.compile(source).bind(data)._problem
    return Density(problem, problem.model.unknowns, recentring=recentring)


def oracle(density):
    """The log density of the unoptimised program, by the interpreter."""
    program, inputs = density.space.log_density(), density.problem.inputs._arrays

    def log_density(x):
        value, (allowed, *_) = interpret(program, inputs, x)
        return value if allowed else -np.inf

    return log_density


def slope(function, x, direction, step=1e-4):
    """Richardson's estimate from central differences, which must agree with each other."""
    near, far = (
        (function(x + h * direction) - function(x - h * direction)) / (2 * h)
        for h in (step / 2, step)
    )
    if not np.all(np.abs(near - far) <= 1e-6 * (1 + np.abs(near))):
        raise Inconclusive("not smooth")
    return (4 * near - far) / 3


def check_model(source, data, seed, lanes, *, recentring=True):
    rng = np.random.default_rng(seed)
    with compiling(lanes):
        plain = density_of(source, data)
        _check_plain(plain, rng)
        if recentring:
            problem = plain.problem
            _check_recentred(Density(problem, plain.sampled, recentring=True), plain, rng)


def _assert_close(what, got, expected, tolerance):
    assert np.all(np.abs(got - expected) <= tolerance * (1 + np.abs(expected))), (
        f"{what}: {got}, not {expected}"
    )


def _check_gradient(what, function, x, gradient, rng):
    direction = rng.uniform(0.5, 1, len(x)) * rng.choice([-1, 1], len(x))
    expected = slope(function, x, direction, 2e-5)
    _assert_close(what, gradient @ direction, expected, 1e-6 + 1e-9 * abs(function(x)))


def _check_plain(density, rng):
    truth, workspace = oracle(density), density.new_workspace()
    # The call that counts finds another's leavings in the workspace.
    density.kernel.run(np.full(density.dimension, np.nan), workspace)
    x = rng.normal(0, 0.6, density.dimension)
    expected, (value, gradient) = truth(x), density.kernel.run(x, workspace)
    if not abs(expected) < 1e7:
        raise Inconclusive(f"the density is {expected}")
    # This comes first, since it tells when a chaotic recurrence leaves the value in doubt too.
    _check_gradient("gradient", truth, x, gradient, rng)
    _assert_close("value", value, expected, 1e-9)
    precise, (allowed, *_) = density.problem.kernel(density.space.log_density()).run(x)
    assert allowed, "precise value: not allowed"
    _assert_close("precise value", precise, expected, 1e-9)


def _check_recentred(density, plain, rng):
    if density.space.log_density() == plain.space.log_density():
        return
    v, point = rng.normal(0, 0.4, density.dimension), _constraining(density)
    if density.tunable:
        # Made-up gradients give arbitrary guesses, and any guess must leave the model the same.
        positions = rng.normal(0, 0.4, (12, len(v)))
        gradients = rng.normal(0, 0.5, len(v)) - rng.uniform(0.5, 4, len(v)) * positions
        before = point(v)
        v = density.retune(positions, gradients, v)
        if not np.all(np.abs(before) < 1e3):
            raise Inconclusive("the point is far out")
        _assert_close("point after retuning", point(v), before, 1e-8)
    value, gradient = density.kernel.run(v)
    to_plain = density.compile(_plain_coordinates(density.space)).run_each
    expected = oracle(plain)(to_plain(v))
    if not abs(expected) < 1e7:
        raise Inconclusive(f"the density is {expected}")
    _assert_close("recentred point", point(v), _constraining(plain)(to_plain(v)), 1e-9)
    sign, log_jacobian = np.linalg.slogdet(slope(to_plain, v, np.eye(len(v))))
    assert sign, "recentred value: the map is singular"
    # Where both signs of a coordinate stand for one point, each takes half of its density.
    mirrored = to_plain(v * (1 - 2 * np.eye(len(v))))
    log_jacobian -= np.log(2) * (np.abs(mirrored - to_plain(v)) < 1e-13).all(axis=1).sum()
    _assert_close("recentred value", value - expected, log_jacobian, 1e-6 + 1e-9 * abs(expected))
    _check_gradient("recentred gradient", lambda v: density.kernel.run(v)[0], v, gradient, rng)


def _constraining(density):
    """From coordinates to the unknowns, with 0 for an element whose statement is not reached."""
    space, outputs = density.space, []
    for draw, *_ in space.blocks:
        put = ir.put(ir.masked(draw.guard, draw.variable.read(draw.at)), draw.at)
        update = ir.loop_over([*draw.indices, *draw.elements], put)
        outputs.append(space.resolve(ir.array(ir.REAL, draw.variable.shape, update)))
    return density.compile(ir.Program(space.arguments, tuple(outputs))).run_each


def _plain_coordinates(space):
    """Only real, positive and unit unknowns are recentred. Plainly they are x, log x, logit x."""
    outputs = []
    for draw, coordinates, at, *_ in space.blocks:
        support, x = draw.law.support, draw.variable.read(draw.at)
        plain = {
            (-np.inf, np.inf): x,
            (0, np.inf): ir.log(x),
            (0, 1): ir.sub(ir.log(x), ir.log1p(ir.neg(x))),
        }.get(tuple(end.attr if end.op == "const" else None for end in (support.low, support.high)))
        if support.structure or plain is None:
            outputs.append(coordinates)
            continue
        at = [*at, *draw.elements]
        change = ir.sub(plain, ir.get(coordinates, *at))
        moved = ir.loop_over(
            [*draw.indices, *draw.elements], ir.put(ir.masked(draw.guard, change), at)
        )
        each = [ir.fresh_index(size) for size in coordinates.shape]
        kept = ir.loop_over(each, ir.put(ir.get(coordinates, *each), each))
        outputs.append(ir.array(ir.REAL, coordinates.shape, ir.together([kept, moved])))
    return ir.Program(space.arguments, tuple(map(space.resolve, outputs)))
