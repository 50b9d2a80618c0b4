"""Exact training in N dimensions, at a cost that does not depend on N.

An update takes the vectors one dimension out of their span, and a change of basis then removes it.
"""

from functools import partial
from math import sqrt
from typing import Any

import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.simulation_rules import ALPHA, DECAY, DRIFT, FIELDS, NOISE, RATE, Stretch, Teaching
from protodyn.numerics.simulation_span import (
    Batch,
    chi_square,
    choose_source,
    draw,
    inline,
    lean,
    note_overlaps,
    see_example,
)

_TINY = 1e-300  # makes 0/0 zero, and is lost in the rounding of any other square


@inline
def _learn(batch: Batch, runs: int, f: Floats, rate: float, kept: float, attracts: bool) -> None:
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


@partial(lean, inline="always")  # so that the width is a constant too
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


@lean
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


@inline
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@inline
def _add(x: Floats, factor: float, y: Floats) -> None:
    for j in range(len(x)):
        x[j] += factor * y[j]


@lean
def train(
    rng: np.random.Generator, teaching: Teaching, stretch: Stretch, batches: Any, drifts: bool | None
) -> None:
    """Train a batch over a stretch of steps. Where `drifts` is None, the code for drift is not compiled."""
    rule, refresh, rule_of, (attracts, scheduled, noisy, watchful), inputs, conditions, f = teaching
    dim, tick, first, last, steps, overlaps, output = stretch
    batch, runs = batches[0], len(overlaps)
    K, M = len(batch.w), len(batch.basis)
    for step in range(first, last):
        for run in range(runs):
            inputs[ALPHA, run] = (step + 0.5) * tick
        if scheduled or step == first:
            refresh(inputs.ctypes, conditions.ctypes, 1)
        draw(rng, batch, runs, dim)
        choose_source(batch, runs, conditions, rule_of)
        see_example(batch, runs, inputs)
        for run in range(runs if noisy else 0):
            inputs[NOISE, run] = rng.standard_normal()
        for run in range(runs if watchful else 0):
            note_overlaps(batch, run, inputs[FIELDS + K + M :, run])
        rule(inputs.ctypes, f.ctypes, runs)
        _learn(batch, runs, f, conditions[RATE, 0] * tick, 1 - conditions[DECAY, 0] * tick, attracts)
        _change_basis(batch, runs, K + 1)
        if drifts is not None:
            _drift(rng, batch, runs, 1 - conditions[DRIFT, 0] * tick, dim)
        while output < len(steps) and steps[output] == step + 1:
            for run in range(runs):
                note_overlaps(batch, run, overlaps[run, output])
            output += 1
