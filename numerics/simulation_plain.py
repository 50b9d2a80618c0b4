"""Training with real N-vectors, as the model defines it. It shares no algebra with the reduction."""

from functools import partial
from math import sqrt

import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.compiling import jit
from protodyn.numerics.simulation_rules import (
    ALPHA,
    DECAY,
    DRIFT,
    FIELDS,
    NOISE,
    RATE,
    SOURCES,
    Stretch,
    Teaching,
)


@partial(jit, fastmath={"reassoc", "contract"}, _nrt=False)
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@partial(jit, _nrt=False)
def _mix(own: float, x: Floats, other: float, y: Floats) -> None:
    for j in range(len(x)):
        x[j] = own * x[j] + other * y[j]


@jit
def _note_fields(x: Floats, axes: Floats, basis: Floats, fields: Floats) -> None:
    """B_m.x, where B = basis @ axes."""
    for m in range(len(basis)):
        fields[m] = 0.0
    for j in range(len(basis)):
        along = _dot(axes[j], x)
        for m in range(len(basis)):
            fields[m] += basis[m, j] * along


@jit
def _note_overlaps(w: Floats, axes: Floats, basis: Floats, overlaps: Floats) -> None:
    K, M = len(w), len(basis)
    for k in range(K):
        _note_fields(w[k], axes, basis, overlaps[k * M :])
        for l in range(K):
            overlaps[K * M + k * K + l] = _dot(w[k], w[l])


@jit
def _drift(rng: np.random.Generator, axes: Floats, cosine: float, directions: Floats) -> None:
    """Turn each axis towards its own random direction, orthogonal to all the axes."""
    for m in range(len(axes)):
        direction = directions[m]
        for j in range(len(direction)):
            direction[j] = rng.standard_normal()
        for n in range(len(axes)):
            _mix(1.0, direction, -_dot(direction, axes[n]) / _dot(axes[n], axes[n]), axes[n])
        for n in range(m):
            _mix(1.0, direction, -_dot(direction, directions[n]), directions[n])
        _mix(1 / sqrt(_dot(direction, direction)), direction, 0.0, direction)
    for m in range(len(axes)):
        _mix(cosine, axes[m], sqrt(1 - cosine * cosine), directions[m])


def runs_from(w: Floats, dim: int) -> Floats:
    """For each run, its K vectors `w` in N dimensions, then M orthonormal axes that span the B_m."""
    runs, K, width = w.shape
    units = np.zeros((runs, width, dim))
    units[:, :K, :width] = w
    units[:, K:, :width] = np.eye(width - K, width)
    return units


@jit
def train(
    rng: np.random.Generator, teaching: Teaching, stretch: Stretch, units: Floats, basis: Floats
) -> None:
    """Train each run of `runs_from` over a stretch of steps."""
    rule, refresh, rule_of, (attracts, _, noisy, watchful), inputs, conditions, f = teaching
    dim, tick, first, last, steps, overlaps, _ = stretch
    M = len(basis)
    K = units.shape[1] - M
    xi, directions = np.zeros(dim), np.zeros((M, dim))
    for run in range(len(units)):
        w, axes = units[run, :K], units[run, K:]
        output = stretch.output
        for step in range(first, last):
            inputs[ALPHA, 0] = (step + 0.5) * tick
            refresh(inputs.ctypes, conditions.ctypes, 1)
            source, draw = 0, rng.random()
            while source < len(rule_of) - 1 and draw >= conditions[SOURCES + source * (2 + M), 0]:
                source += 1
            place = SOURCES + source * (2 + M)
            deviation = conditions[place + 1, 0]
            for j in range(dim):
                xi[j] = deviation * rng.standard_normal()
            for j in range(M):
                centre = 0.0
                for m in range(M):
                    centre += conditions[place + 2 + m, 0] * basis[m, j]
                if centre != 0:
                    _mix(1.0, xi, centre, axes[j])
            if noisy:
                inputs[NOISE, 0] = rng.standard_normal()
            for k in range(K):
                inputs[FIELDS + k, 0] = _dot(w[k], xi)
                inputs[FIELDS + K + M + K * M + k * K + k, 0] = _dot(w[k], w[k])
            _note_fields(xi, axes, basis, inputs[FIELDS + K :, 0])
            if watchful:
                _note_overlaps(w, axes, basis, inputs[FIELDS + K + M :, 0])
            rule(inputs.ctypes, f.ctypes, 1)
            for k in range(K):
                pull = conditions[RATE, 0] * tick * f[rule_of[source] * K + k, 0]
                _mix(1 - conditions[DECAY, 0] * tick - (pull if attracts else 0.0), w[k], pull, xi)
            if conditions[DRIFT, 0] != 0:
                _drift(rng, axes, 1 - conditions[DRIFT, 0] * tick, directions)
            while output < len(steps) and steps[output] == step + 1:
                _note_overlaps(w, axes, basis, overlaps[run, output])
                output += 1
