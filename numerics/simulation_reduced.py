"""Exact training in N dimensions, at a cost that does not depend on N.

The noise is isotropic, so only the span of the B_m and the w_k matters. Each w_k is kept as M coordinates
in an orthonormal basis of the B_m and K in one of the rest of that span. An example has Gaussian
coordinates there, and outside a remainder whose squared length is its variance times a chi-square with
N - M - K degrees of freedom. The update takes one more dimension, which a change of basis then removes.
"""

from collections.abc import Callable
from functools import partial
from math import log1p, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.compiling import jit
from protodyn.numerics.simulation_rules import ALPHA, DECAY, DRIFT, FIELDS, LANES, NOISE, RATE, SOURCES

Array = NDArray[np.float64]
Formula = Callable[[Any, Any, int], None]
Switches = tuple[bool, bool, bool, bool]  # attracts, scheduled, noisy and watchful, as in Formulas
Batch = Any  # the record in `batch_of`

_TINY = 1e-300  # makes 0/0 zero, and is lost in the rounding of any other square

# Nothing here allocates, so references need no counting.
_lean = partial(jit, _nrt=False, fastmath={"contract", "nsz"})
_inline = partial(_lean, forceinline=True)


def batch_of(rng: np.random.Generator, w: Array, basis: Array) -> Any:
    """An array of one record, for up to LANES runs that start at `w`. The last index of a field is the run.

    The record's type fixes K and M, so the compiler unrolls the loops over them and vectorizes over runs.
    """
    K, M = w.shape[1], len(basis)
    shapes = {"w": (K, M + K), "rest": (K, K + M), "frame": (M, K + M), "xi": (M + K + 1,)}
    shapes |= {"lot": (), "rule": (), "f": (), "deviation": (), "centre": (M + K,), "squares": (K,)}
    fields = [(name, float, (*shape, LANES)) for name, shape in shapes.items()]
    batch = np.zeros(1, np.dtype([*fields, ("credit", float), ("basis", float, (M, M))], align=True))
    batch["w"][0, ..., : len(w)], batch["basis"] = np.moveaxis(w, 0, -1), basis
    batch["credit"] = rng.standard_exponential()
    return batch


@_inline
def chi_square(rng: np.random.Generator, batch: Batch, freedom: int) -> float:
    """The squared length of a standard normal vector in this many dimensions.

    This is Marsaglia and Tsang's gamma method, as in NumPy: accept t if an exponential variable exceeds
    cost = 3 d (t - t^2/2 + t^3/3 - log(1 + t)). For t > -1/2 the cost is below 1.5 d t^4, and what is left
    of an exponential beyond that bound is exponential again. So one `credit` pays for many draws, exactly.
    """
    if freedom < 3:
        square = 0.0
        for _ in range(freedom):
            square += rng.standard_normal() ** 2
        return square
    d = freedom / 2 - 1 / 3
    scale = 1 / sqrt(9 * d)
    while True:
        t = scale * rng.standard_normal()
        credit, bound = batch.credit, 1.5 * d * t**4
        if t > -0.5 and credit > bound:
            batch.credit = credit - bound
            return 2 * d * (1 + t) ** 3
        batch.credit = -log1p(-rng.random())  # exponential, in far less code than the ziggurat
        if t > -1 and credit > 3 * d * (t - t**2 / 2 + t**3 / 3 - log1p(t)):
            return 2 * d * (1 + t) ** 3


@_inline
def _draw(rng: np.random.Generator, batch: Batch, runs: int, dim: int) -> None:
    """For each run, a standard normal vector: its coordinates within the span, and its square outside."""
    width = batch.w.shape[1]
    for run in range(runs):
        batch.lot[run] = rng.random()
        for j in range(width):
            batch.xi[j, run] = rng.standard_normal()
        batch.xi[width, run] = chi_square(rng, batch, dim - width)


@_inline
def _choose_source(batch: Batch, runs: int, conditions: Array, rule_of: NDArray[np.uint32]) -> None:
    """The last source whose share of the interval (0, 1) starts at or below the run's lot."""
    M, share = len(batch.basis), 0.0
    for source in range(len(rule_of)):
        row = SOURCES + source * (2 + M)
        _take_source(batch, runs, conditions[row + 1 :], rule_of[source], share)
        share = conditions[row, 0]


@_inline
def _take_source(batch: Batch, runs: int, moments: Array, rule: int, share: float) -> None:
    M, deviation = len(batch.basis), moments[0, 0]
    for run in range(runs):
        taken = batch.lot[run] >= share
        batch.rule[run] = rule if taken else batch.rule[run]
        batch.deviation[run] = deviation if taken else batch.deviation[run]
    for j in range(M):
        centre = 0.0
        for m in range(M):
            centre += moments[1 + m, 0] * batch.basis[m, j]
        for run in range(runs):
            batch.centre[j, run] = centre if batch.lot[run] >= share else batch.centre[j, run]


@_inline
def _see_example(batch: Batch, runs: int, inputs: Array) -> None:
    """Give xi the deviation and centre of its source, and note h, b and each Q_kk."""
    w, xi = batch.w, batch.xi
    K, M = len(w), len(batch.basis)
    for run in range(runs):
        for j in range(M + K):
            xi[j, run] = batch.deviation[run] * xi[j, run] + batch.centre[j, run]
        xi[M + K, run] = batch.deviation[run] * sqrt(xi[M + K, run])
    for k in range(K):
        h, squares = inputs[FIELDS + k], inputs[FIELDS + K + M + K * M + k * K + k]
        for run in range(runs):
            field, square = 0.0, 0.0
            for j in range(M + K):
                field += w[k, j, run] * xi[j, run]
                square += w[k, j, run] * w[k, j, run]
            h[run], squares[run] = field, square
    for m in range(M):
        b = inputs[FIELDS + K + m]
        for run in range(runs):
            field = 0.0
            for j in range(M):
                field += batch.basis[m, j] * xi[j, run]
            b[run] = field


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
def _learn(batch: Batch, runs: int, f: Array, rate: float, kept: float, attracts: bool) -> None:
    """w += (eta/N) (f xi - g w) - (decay/N) w. What lies outside the span of the B_m goes to `rest`."""
    w, xi = batch.w, batch.xi
    K, M = len(w), len(batch.basis)
    for k in range(K):
        for rule in range(len(f) // K):
            candidates = f[rule * K + k]
            for run in range(runs):
                batch.f[run] = candidates[run] if batch.rule[run] == rule else batch.f[run]
        for run in range(runs):
            pull = rate * batch.f[run]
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
    w, rest, squares = batch.w, batch.rest, batch.squares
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
            frame[m, K + m] = sqrt(chi_square(rng, batch, dim - M - K - m))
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
    span: tuple[int, int, int],
    steps: NDArray[np.int64],
    overlaps: Array,
    batches: Any,
    drifts: bool | None,
) -> None:
    """Take each run from step span[0] to span[1], noting its overlaps after those in steps[span[2]:].

    Where `drifts` is None, the code for drift is not compiled.
    """
    attracts, scheduled, noisy, watchful = switches
    batch, runs = batches[0], len(overlaps)
    K, M = len(batch.w), len(batch.basis)
    output = span[2]
    for step in range(span[0], span[1]):
        for run in range(runs):
            inputs[ALPHA, run] = (step + 0.5) * tick
        if scheduled or step == span[0]:
            refresh(inputs.ctypes, conditions.ctypes, 1)
        _draw(rng, batch, runs, dim)
        _choose_source(batch, runs, conditions, rule_of)
        _see_example(batch, runs, inputs)
        for run in range(runs if noisy else 0):
            inputs[NOISE, run] = rng.standard_normal()
        for run in range(runs if watchful else 0):
            _note_overlaps(batch, run, inputs[FIELDS + K + M :, run])
        rule(inputs.ctypes, f.ctypes, runs)
        _learn(batch, runs, f, conditions[RATE, 0] * tick, 1 - conditions[DECAY, 0] * tick, attracts)
        _change_basis(batch, runs, K + 1)
        if drifts is not None:
            _drift(rng, batch, runs, 1 - conditions[DRIFT, 0] * tick, dim)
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
    runs, M = len(totals), len(batch.basis)
    for source in range(len(terms)):
        _take_source(batch, runs, conditions[SOURCES + source * (2 + M) + 1 :], 0, 0.0)
        for _ in range(examples):
            _draw(rng, batch, runs, batch.w.shape[1])
            _see_example(batch, runs, inputs)
            score(inputs.ctypes, terms.ctypes, runs)
            for run in range(runs):
                totals[run] += terms[source, run] / examples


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
