"""Learning vectors and examples as coordinates in the span of the B_m and the w_k.

The noise is isotropic, so only that span matters. Each w_k is kept as M coordinates in an orthonormal
basis of the B_m and K in one of the rest of the span. An example has Gaussian coordinates there, and
outside a remainder whose squared length is its variance times a chi-square with N - M - K degrees of freedom.
"""

from functools import partial
from math import log1p, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics import Floats
from protodyn.numerics.compiling import jit
from protodyn.numerics.simulation_rules import FIELDS, LANES, SOURCES

Batch = Any  # the record in `batch_of`

# Nothing here allocates, so references need no counting.
lean = partial(jit, _nrt=False, fastmath={"contract", "nsz"})
inline = partial(lean, forceinline=True)


def coordinates(R: Floats, Q: Floats, basis: Floats) -> Floats:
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


def basis_of(T: Floats) -> Floats:
    """The B_m as rows of coordinates in an orthonormal basis: the symmetric square root of T."""
    values, vectors = np.linalg.eigh(T)
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T)


def batch_of(rng: np.random.Generator, w: Floats, basis: Floats) -> Any:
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


@inline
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


@inline
def draw(rng: np.random.Generator, batch: Batch, runs: int, dim: int) -> None:
    """For each run, a standard normal vector: its coordinates within the span, and its square outside."""
    width = batch.w.shape[1]
    for run in range(runs):
        batch.lot[run] = rng.random()
        for j in range(width):
            batch.xi[j, run] = rng.standard_normal()
        batch.xi[width, run] = chi_square(rng, batch, dim - width)


@inline
def choose_source(batch: Batch, runs: int, conditions: Floats, rule_of: NDArray[np.uint32]) -> None:
    """The last source whose share of the interval (0, 1) starts at or below the run's lot."""
    M, share = len(batch.basis), 0.0
    for source in range(len(rule_of)):
        row = SOURCES + source * (2 + M)
        take_source(batch, runs, conditions[row + 1 :], rule_of[source], share)
        share = conditions[row, 0]


@inline
def take_source(batch: Batch, runs: int, moments: Floats, rule: int, share: float) -> None:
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


@inline
def see_example(batch: Batch, runs: int, inputs: Floats) -> None:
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


@lean
def note_overlaps(batch: Batch, run: int, overlaps: Floats) -> None:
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
