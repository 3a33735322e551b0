"""The curvature of a log density, from differences of its gradient."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.approximate.lbfgs import Point, bounded_coordinates
from ppl.approximate.normal import Groups, Normal
from ppl.inference.protocol import Block, LogDensity
from ppl.sampling.target import Floats

LARGEST_DENSE = 1500
# A bounded unknown whose mode is an end of its support has no curvature on the log scale. It gets
# this standard deviation, beside which any other's is negligible.
EDGE_SD = 1e4
_STEP = 3e-4
_BATCH_SIZE = 2**22
_PROBES, _PROBED_ALONE = 32, 100
_LARGEST_GROUP = 40
_RANK = 60
_WORTH_A_DIRECTION = 0.25
_EXACT_DRAWS, _ROOT_STEPS, _ROOT_TOLERANCE = 32, 60, 0.02
_FLATTEST = 1e-10
# A ridge that is so much thinner than it is long has only rounding to end it.
_THINNEST = 1e-8


class Bend(NamedTuple):
    """`is_concave` is false if the density is flat or curves up in some direction, which `weakest`
    then is. `is_settled` is false if the differences were taken on too wrong a scale to trust."""

    normal: Normal
    is_concave: bool
    is_settled: bool
    weakest: Floats


class Curvature:
    """Minus the Hessian at one point."""

    def __init__(self, density: LogDensity, point: Point, random: np.random.Generator) -> None:
        self._density, self._point, self._random = density, point, random
        self._bounded = bounded_coordinates(density)

    def _times(self, vectors: Floats, scale: Floats, *, central: bool = True) -> Floats:
        """For each row. No coordinate moves by more than a small part of its `scale`."""
        x, found = self._point.x, np.empty_like(vectors)
        reach = np.where(self._bounded, np.minimum(scale, 1.0), scale)
        reach = np.maximum(_STEP * reach, 1e-11 * np.abs(x))
        batch = max(_BATCH_SIZE // len(x), 1)
        for start in range(0, len(vectors), batch):
            rows = vectors[start : start + batch]
            lengths = 1 / np.abs(rows / reach).max(axis=1, keepdims=True, initial=1e-300)
            ahead = self._density.each(x + lengths * rows)[1]
            behind = self._density.each(x - lengths * rows)[1] if central else self._point.gradient
            found[start : start + batch] = (behind - ahead) / (lengths * (1 + central))
        np.nan_to_num(found, copy=False, posinf=0.0, neginf=0.0)
        return found + vectors * (self._bounded / EDGE_SD**2)

    def _whitened(self, guide: Normal, *, central: bool) -> Callable[[Floats], Floats]:
        return lambda z: guide.pull_back(self._times(guide.colour(z), guide.sd, central=central))

    def diagonal(self, scale: Floats, probes: int) -> Normal:
        """Each coordinate's spread given the others. Short blocks are probed one coordinate at a
        time, and long ones with random signs, which is exact if no term joins their elements."""
        size, alone = len(scale), 0
        estimate = np.zeros(size)
        for at in sorted((b.coordinates for b in self._density.blocks), key=_length):
            count = _length(at)
            is_alone = count == 1 or alone + count <= _PROBED_ALONE
            alone += count * is_alone
            signs = np.zeros((count if is_alone else probes, size))
            signs[:, at] = np.eye(count) if is_alone else self._signs((probes, count))
            products = (self._times(signs * scale, scale) * scale * signs)[:, at]
            if is_alone:
                estimate[at] = np.abs(products.sum(axis=0))
            else:
                spread = np.sqrt((products**2).mean(axis=0))
                estimate[at] = np.maximum(products.mean(axis=0), spread / 4)
        return Normal.diagonal(self._point.x, scale / np.sqrt(np.maximum(estimate, _FLATTEST)))

    def _signs(self, shape: tuple[int, int]) -> Floats:
        return self._random.integers(2, size=shape) * 2.0 - 1

    def measure(self, guide: Normal) -> Bend:
        """`guide` is a rough answer, which sets the size of the differences."""
        return self._dense(guide) if len(guide.mean) <= LARGEST_DENSE else self._low_rank(guide)

    def _dense(self, guide: Normal) -> Bend:
        matrix = self._whitened(guide, central=True)(np.eye(len(guide.mean)))
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        sizes = np.maximum(np.abs(values), _FLATTEST)
        root = guide.colour(vectors.T / np.sqrt(sizes)[:, None])
        scale = np.linalg.norm(root, axis=0)
        _, stretches, directions = np.linalg.svd(root / scale)
        normal = Normal(self._point.x, scale, directions, np.maximum(stretches, 1e-14))
        is_settled = bool(sizes.min() > 1e-4 and sizes.max() < 1e4)
        is_ridge = stretches[-1] < _THINNEST * stretches[0]
        weakest = scale * directions[0] if is_ridge else root[0]
        return Bend(normal, bool(values[0] > _FLATTEST and not is_ridge), is_settled, weakest)

    def _low_rank(self, guide: Normal) -> Bend:
        """Small blocks, and the directions in which the curvature differs most from them."""
        plain = self.diagonal(guide.scale, _PROBES)
        families = _aligned(self._density.blocks)
        plain = replace(plain, groups=tuple(self._groups(plain, members) for members in families))
        lanczos = _Lanczos(self._whitened(plain, central=True), self._signs((1, len(plain.mean))))
        while lanczos.steps < _RANK and lanczos.advance(reorthogonalise=True):
            pass
        (values,), (vectors,) = lanczos.spectrum()
        directions = vectors.T @ np.concatenate(lanczos.basis[: lanczos.steps])
        sizes = np.maximum(np.abs(values), _FLATTEST)
        kept = np.abs(np.log(sizes)) > _WORTH_A_DIRECTION
        normal = replace(plain, directions=directions[kept], stretches=sizes[kept] ** -0.5)
        is_settled = bool(np.abs(np.log(plain.scale / guide.scale)).max() < math.log(100))
        return Bend(normal, bool(values[0] > 1e-8), is_settled, plain.colour(directions[0]))

    def _groups(self, plain: Normal, members: NDArray[np.intp]) -> Groups:
        """One probe serves every group at once. Random signs cancel what joins them to others."""
        (count, width), times = members.shape, self._whitened(plain, central=True)
        probes = max(_PROBES // width, 4)
        matrices, noise = np.empty((count, width, width)), np.zeros(count)
        for k in range(width):
            signs, vectors = self._signs((probes, count)), np.zeros((probes, len(plain.mean)))
            vectors[:, members[:, k]] = signs
            columns = times(vectors)[:, members] * signs[..., None]
            matrices[..., k] = columns.mean(axis=0)
            noise += columns.var(axis=0, ddof=1).sum(axis=1) / (probes * width)
        values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
        roots = np.sqrt(np.maximum(np.abs(values), np.sqrt(noise)[:, None] + 1e-8))[:, None]
        return Groups(members, vectors / roots @ vectors.mT, vectors * roots @ vectors.mT)

    def with_true_spreads(self, normal: Normal) -> Normal:
        """Correlations that a low rank leaves out widen each coordinate. A few draws under the
        whole curvature, beside draws of `normal` from the same random numbers, say by how much."""
        size, times = len(normal.mean), self._whitened(normal, central=False)
        batch = min(max(_BATCH_SIZE // (8 * size), 2), _EXACT_DRAWS)
        exact, rough = np.zeros(size), np.zeros(size)
        for _ in range(_EXACT_DRAWS // batch):
            z = self._signs((batch, size))
            exact += (normal.colour(_inverse_root_times(times, z)) ** 2).sum(axis=0)
            rough += (normal.colour(z) ** 2).sum(axis=0)
        return replace(normal, scale=normal.scale * np.sqrt(exact / rough))


def _aligned(blocks: Sequence[Block]) -> list[NDArray[np.intp]]:
    """Coordinates at one position of equally long first axes, such as a group's intercept and
    slope, usually share their rows of data."""
    by_length: dict[int, list[NDArray[np.intp]]] = {}
    for _, at, shape, _ in blocks:
        if shape and shape[0] > _LARGEST_GROUP and _length(at):
            members = np.arange(at.start, at.stop).reshape(shape[0], -1)
            by_length.setdefault(shape[0], []).append(members)
    families = map(np.hstack, by_length.values())
    return [members for members in families if 1 < members.shape[1] <= _LARGEST_GROUP]


def _length(at: slice) -> int:
    return int(at.stop - at.start)


class _Lanczos:
    """One Krylov space of a symmetric matrix for each row of `starts`."""

    def __init__(self, times: Callable[[Floats], Floats], starts: Floats) -> None:
        self._times = times
        self.basis = [starts / np.linalg.norm(starts, axis=1, keepdims=True)]
        self._diagonal: list[Floats] = []
        self._beside: list[Floats] = []

    @property
    def steps(self) -> int:
        return len(self._diagonal)

    def advance(self, *, reorthogonalise: bool = False) -> bool:
        """Whether the spaces can grow further."""
        rest = self._times(self.basis[-1])
        self._diagonal.append(np.vecdot(rest, self.basis[-1]))
        for earlier in self.basis[::-1] * 2 if reorthogonalise else self.basis[:-3:-1]:
            rest -= np.vecdot(rest, earlier)[:, None] * earlier
        self._beside.append(np.linalg.norm(rest, axis=1))
        self.basis.append(rest / np.maximum(self._beside[-1], 1e-300)[:, None])
        return bool(self._beside[-1].min() > 1e-7)

    def spectrum(self) -> tuple[Floats, Floats]:
        """The eigenvalues and eigenvectors within each space."""
        at = np.arange(self.steps)
        matrices = np.zeros((len(self.basis[0]), self.steps, self.steps))
        matrices[:, at, at] = np.transpose(self._diagonal)
        matrices[:, at[1:], at[:-1]] = np.transpose(self._beside)[:, :-1]
        return np.linalg.eigh(matrices)


def _inverse_root_times(times: Callable[[Floats], Floats], z: Floats) -> Floats:
    lanczos, shares = _Lanczos(times, z), np.zeros((len(z), 0))
    for _ in range(_ROOT_STEPS):
        can_grow = lanczos.advance()
        values, vectors = lanczos.spectrum()
        weights = vectors[:, 0] / np.sqrt(np.maximum(np.abs(values), _FLATTEST))
        earlier, shares = shares, np.einsum("rij,rj->ri", vectors, weights)
        change = np.linalg.norm(shares - np.pad(earlier, [(0, 0), (0, 1)]))
        if not can_grow or change < _ROOT_TOLERANCE / lanczos.steps * np.linalg.norm(shares):
            break
    total = np.zeros_like(z)
    for share, vector in zip(shares.T, lanczos.basis, strict=False):
        total += share[:, None] * vector
    return np.asarray(total * np.linalg.norm(z, axis=1, keepdims=True))
