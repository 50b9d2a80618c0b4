"""Exact training in N dimensions, at a cost that does not depend on N.

The noise is isotropic, so only the span of the B_m and the w_k matters. Each w_k is kept as M coordinates
in an orthonormal basis of the B_m and K in one of the rest of that span. An example has Gaussian
coordinates there, and outside a remainder whose squared length is its variance times a chi-square with
N - M - K degrees of freedom. The update takes one more dimension, which a change of basis then removes.
"""

from collections.abc import Callable
from functools import partial
from math import log, log1p, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.compiling import jit
from protodyn.numerics.simulation_rules import ALPHA, DECAY, DRIFT, FIELDS, NOISE, RATE, SOURCES

Array = NDArray[np.float64]
Formula = Callable[[Any, Any], None]
Switches = tuple[bool, bool, bool, bool]  # attracts, scheduled, noisy and watchful, as in Formulas
Batch = Any  # the record in `batch_of`

LANES = 32  # runs trained side by side, so that one vector instruction serves several
_TINY = 1e-300  # makes 0/0 zero, and is lost in the rounding of any other square

# Nothing here allocates, so references need no counting.
_lean = partial(jit, _nrt=False, fastmath={"contract", "nsz"})
_inline = partial(_lean, forceinline=True)


def batch_of(w: Array, basis: Array) -> Any:
    """An array of one record, for up to LANES runs that start at `w`. The last index of a field is the run.

    The record's type fixes K and M, so the compiler unrolls the loops over them and vectorizes over runs.
    """
    K, M = w.shape[1], len(basis)
    shapes = {"w": (K, M + K), "rest": (K, K + M), "frame": (M, K + M), "xi": (M + K + 1,), "f": (K,)}
    shapes |= {"h": (K,), "lengths": (K,), "noise": ()}
    fields = [(name, float, (*shape, LANES)) for name, shape in shapes.items()]
    batch = np.zeros(
        1, np.dtype([*fields, ("source", np.int64, LANES), ("basis", float, (M, M))], align=True)
    )
    batch["w"][0, ..., : len(w)], batch["basis"] = np.moveaxis(w, 0, -1), basis
    return batch


@_inline
def chi(rng: np.random.Generator, freedom: int) -> float:
    """The length of a standard normal vector in this many dimensions.

    This is Marsaglia and Tsang's gamma method, as in NumPy, with a tighter squeeze that almost never needs
    a logarithm. With r(t) = log(1 + t) - t + t^2/2 - t^3/3, they accept if log U < 3 d r(t); and
    log U <= U - 1, while r(t) >= -t^4/(4 min(1, 1 + t)).
    """
    if freedom < 3:
        square = 0.0
        for _ in range(freedom):
            square += rng.standard_normal() ** 2
        return sqrt(square)
    d = freedom / 2 - 1 / 3
    scale = 1 / sqrt(9 * d)
    while True:
        t, U = scale * rng.standard_normal(), rng.random()
        if (1 - U) * min(1.0, 1 + t) > 0.75 * d * t**4 or (
            t > -1 and log(U) < 3 * d * (log1p(t) - t + t**2 / 2 - t**3 / 3)
        ):
            return sqrt(2 * d * (1 + t) ** 3)


@_inline
def _draw(rng: np.random.Generator, batch: Batch, run: int, source: int, conditions: Array, dim: int) -> None:
    """An example from this source: its coordinates within the span, and then its length outside."""
    K, M = len(batch.w), len(batch.basis)
    place = SOURCES + source * (2 + M)
    deviation = conditions[place + 1]
    for j in range(M + K):
        batch.xi[j, run] = deviation * rng.standard_normal()
    batch.xi[M + K, run] = deviation * chi(rng, dim - M - K)
    for j in range(M):
        for m in range(M):
            batch.xi[j, run] += conditions[place + 2 + m] * batch.basis[m, j]
    batch.source[run] = source


@_inline
def _project(batch: Batch, runs: int) -> None:
    """h_k and Q_kk."""
    w = batch.w
    for k in range(len(w)):
        for run in range(runs):
            h, length = 0.0, 0.0
            for j in range(w.shape[1]):
                h += w[k, j, run] * batch.xi[j, run]
                length += w[k, j, run] * w[k, j, run]
            batch.h[k, run], batch.lengths[k, run] = h, length


@_inline
def _note_fields(batch: Batch, run: int, inputs: Array) -> None:
    K, M = len(batch.w), len(batch.basis)
    inputs[NOISE] = batch.noise[run]
    for k in range(K):
        inputs[FIELDS + k] = batch.h[k, run]
        inputs[FIELDS + K + M + K * M + k * K + k] = batch.lengths[k, run]
    for m in range(M):
        b = 0.0
        for j in range(M):
            b += batch.basis[m, j] * batch.xi[j, run]
        inputs[FIELDS + K + m] = b


@_lean
def _note_overlaps(batch: Batch, run: int, overlaps: Array) -> None:
    """Write R and then Q, each row by row."""
    w = batch.w
    K, M = len(w), len(batch.basis)
    for k in range(K):
        for m in range(M):
            total = 0.0
            for j in range(M):
                total += w[k, j, run] * batch.basis[m, j]
            overlaps[k * M + m] = total
        for l in range(K):
            total = 0.0
            for j in range(M + K):
                total += w[k, j, run] * w[l, j, run]
            overlaps[K * M + k * K + l] = total


@_inline
def _learn(batch: Batch, runs: int, rate: float, kept: float, attracts: bool) -> None:
    """w += (eta/N) (f xi - g w) - (decay/N) w. What lies outside the span of the B_m goes to `rest`."""
    w, xi = batch.w, batch.xi
    K, M = len(w), len(batch.basis)
    for k in range(K):
        for run in range(runs):
            pull = rate * batch.f[k, run]
            shrink = kept - attracts * pull
            for j in range(M):
                w[k, j, run] = shrink * w[k, j, run] + pull * xi[j, run]
            for j in range(K):
                batch.rest[k, j, run] = shrink * w[k, M + j, run] + pull * xi[M + j, run]
            batch.rest[k, K, run] = pull * xi[M + K, run]


@partial(_lean, inline="always")  # so that the width is a constant too
def _change_basis(batch: Batch, runs: int, width: int) -> None:
    """Store the K vectors `rest` as triangular coordinates in w, by modified Gram-Schmidt.

    Unlike a Cholesky factor of their overlaps, this keeps the gap between two nearly equal vectors.
    """
    w, rest, squares = batch.w, batch.rest, batch.lengths
    K, M = len(w), len(batch.basis)
    for k in range(K):
        for run in range(runs):
            square = 0.0
            for j in range(width):
                square += rest[k, j, run] * rest[k, j, run]
            squares[k, run], w[k, M + k, run] = square + _TINY, sqrt(square)
        for l in range(k + 1, K):
            for run in range(runs):
                share = 0.0
                for j in range(width):
                    share += rest[k, j, run] * rest[l, j, run]
                share /= squares[k, run]
                for j in range(width):
                    rest[l, j, run] -= share * rest[k, j, run]
                w[l, M + k, run] = share * w[k, M + k, run]


@_lean
def _drift(rng: np.random.Generator, batch: Batch, runs: int, cosine: float, dim: int) -> None:
    """Turn each basis vector of the B_m towards its own random direction, orthogonal to all of them.

    Outside the span of the w_k, M Gaussian vectors have Bartlett's triangular coordinates.
    """
    K, M = len(batch.w), len(batch.basis)
    sine = sqrt(1 - cosine * cosine)
    for run in range(runs):
        w, rest, frame = batch.w[..., run], batch.rest[..., run], batch.frame[..., run]
        for k in range(K):
            for j in range(K + M):
                rest[k, j] = w[k, M + j] if j < K else 0.0
        for m in range(M):
            for j in range(K + M):
                frame[m, j] = rng.standard_normal() if j < K + m else 0.0
            frame[m, K + m] = chi(rng, dim - M - K - m)
            for n in range(m):
                _add(frame[m], -_dot(frame[m], frame[n]), frame[n])
            _add(frame[m], 1 / sqrt(_dot(frame[m], frame[m])) - 1, frame[m])
            for k in range(K):
                along = _dot(rest[k], frame[m])
                _add(rest[k], (cosine - 1) * along - sine * w[k, m], frame[m])
                w[k, m] = cosine * w[k, m] + sine * along
    _change_basis(batch, runs, K + M)


@_inline
def _dot(x: Array, y: Array) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@_inline
def _add(x: Array, factor: float, y: Array) -> None:
    for j in range(len(x)):
        x[j] += factor * y[j]


@_lean
def train(
    rng: np.random.Generator,
    rule: Formula,
    refresh: Formula,
    rule_of: NDArray[np.uint32],
    switches: Switches,
    inputs: Array,
    conditions: Array,
    f: Array,
    dim: int,
    tick: float,
    span: tuple[int, int],
    steps: NDArray[np.int64],
    overlaps: Array,
    batches: Any,
    drifts: bool | None,
) -> None:
    """Take each run through the steps in `span`, noting its overlaps after those in `steps`.

    Where `drifts` is None, the code for drift is not compiled.
    """
    attracts, scheduled, noisy, watchful = switches
    batch, runs = batches[0], len(overlaps)
    K, M = len(batch.w), len(batch.basis)
    output = 0
    for step in range(span[0], span[1]):
        inputs[ALPHA] = (step + 0.5) * tick
        if scheduled or step == span[0]:
            refresh(inputs.ctypes, conditions.ctypes)
        for run in range(runs):
            source, lot = 0, rng.random()
            for earlier in range(len(rule_of) - 1):
                source += lot >= conditions[SOURCES + earlier * (2 + M)]
            _draw(rng, batch, run, source, conditions, dim)
            if noisy:
                batch.noise[run] = rng.standard_normal()
        _project(batch, runs)
        for run in range(runs):
            _note_fields(batch, run, inputs)
            if watchful:
                _note_overlaps(batch, run, inputs[FIELDS + K + M :])
            rule(inputs.ctypes, f.ctypes)
            for k in range(K):
                batch.f[k, run] = f[rule_of[batch.source[run]] * K + k]
        _learn(batch, runs, conditions[RATE] * tick, 1 - conditions[DECAY] * tick, attracts)
        _change_basis(batch, runs, K + 1)
        if drifts is not None:
            _drift(rng, batch, runs, 1 - conditions[DRIFT] * tick, dim)
        while output < len(steps) and steps[output] == step + 1:
            for run in range(runs):
                _note_overlaps(batch, run, overlaps[run, output])
            output += 1


@_lean
def sample_score(
    rng: np.random.Generator,
    score: Formula,
    conditions: Array,
    inputs: Array,
    terms: Array,
    batches: Any,
    examples: int,
    totals: Array,
) -> None:
    """Add to `totals` a measure of each run, from this many test examples of each source."""
    batch = batches[0]
    K, M = len(batch.w), len(batch.basis)
    for source in range(len(terms)):
        for _ in range(examples):
            for run in range(len(totals)):
                _draw(rng, batch, run, source, conditions, M + K)
            _project(batch, len(totals))
            for run in range(len(totals)):
                _note_fields(batch, run, inputs)
                score(inputs.ctypes, terms.ctypes)
                totals[run] += terms[source] / examples


def coordinates(R: Array, Q: Array, basis: Array) -> Array:
    """Vectors with these overlaps, as the trainer keeps them. Equal rows of R and Q give equal vectors."""
    inside = np.einsum("...km,jm->...kj", R, np.linalg.pinv(basis, rcond=1e-7, hermitian=True))
    left = Q - np.einsum("...kj,...lj->...kl", inside, inside)
    outside = np.zeros_like(left)
    for k in range(Q.shape[-1]):  # Cholesky's method, where a pivot that is only rounding counts as zero
        pivot = left[..., k, k, None]
        real = pivot > 1e-15 * Q[..., k, k, None]
        share = np.divide(left[..., k], pivot, out=np.zeros_like(left[..., k]), where=real)
        share[..., :k] = 0
        outside[..., k] = share * np.sqrt(np.abs(pivot))
        left = left - share[..., :, None] * left[..., None, k, :]
    return np.concatenate([inside, outside], axis=-1)


def basis_of(T: Array) -> Array:
    """The B_m as rows of coordinates in an orthonormal basis: the symmetric square root of T."""
    values, vectors = np.linalg.eigh(T)
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T)
