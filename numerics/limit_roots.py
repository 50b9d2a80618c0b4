"""Refine a state that is already near a root of the rates, to any number of digits.

Coordinates are scaled so that 1 is each one's natural size. A step solves (mu - J) step = f, which is an
implicit Euler step of length 1/mu. At an isolated root mu = 0, and this is Newton's method. Otherwise mu
is the size of f: the step then lands on a family of roots where the flow would, and a flow that is merely
slow, as under a saturated Phi, takes a step of order 1 and is exposed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import mpmath
import numpy as np
from mpmath import mpf

from protodyn.numerics import Floats
from protodyn.numerics.limit_digits import Precise, largest, log10, precise

Rates = Callable[[Precise], Precise]

GUARD = 10  # digits carried beyond those wanted
SLOPE_DIGITS = 32  # the least accuracy of a Jacobian in mpmath
NULL = 1e-22  # a rate this much slower than the fastest counts as zero
_WELL_POSED = 1e7  # the largest condition number at which a Jacobian in floats is used
_MAX_JACOBIANS = 12


class Solver(NamedTuple):
    """Turns the rates into a step. It gains about `gain` digits, and needs `guard` more to work in."""

    step: Rates
    gain: float
    guard: float
    flat: tuple[Floats, ...] = ()  # directions along which it takes the roots to form a family


@dataclass(frozen=True)
class Root:
    """`y` is one step on from `rough`, in a higher precision; the two confirm each other."""

    y: Precise
    rough: Precise
    precision: int
    guess: Solver | None  # the solver in floats, if that served, and so was right about what is flat


def float_jacobian(f: Callable[[Floats], Floats], y: Floats, strict: bool = True) -> Floats | None:
    """By differences of fourth order, good to 1e-10; None where f is not finite or, if `strict`, smooth.

    Differences go forward, since a squared length may be at zero.
    """
    h, here = 2.0**-12, f(y)
    points = y + h * np.arange(1, 5)[:, None, None] * np.eye(len(y))
    rises = np.array([f(point) for point in points.reshape(-1, len(y))]).reshape(4, len(y), -1) - here
    fourth, second = (np.tensordot(w, rises, 1).T / h for w in ([4, -3, 4 / 3, -1 / 4], [2, -1 / 2, 0, 0]))
    smooth = np.abs(fourth - second).max(axis=1) <= 1e-3 * np.abs(fourth).max(axis=1)
    return fourth if np.isfinite(fourth).all() and (smooth.all() or not strict) else None


def precise_jacobian(f: Rates, y: Precise, digits: int = SLOPE_DIGITS) -> tuple[Precise, Precise]:
    """The Jacobian and f itself, by forward differences."""
    with mpmath.workdps(2 * digits + GUARD):
        h, here = mpf(10) ** -digits, f(y)
        return np.array([(f(y + h * axis) - here) / h for axis in np.eye(len(y), dtype=object)]).T, here


def float_solver(jacobian: Floats | None) -> Solver | None:
    """Newton's step from a Jacobian in floats, if that is clearly regular once its rows are of one size."""
    if jacobian is None or not (rows := np.abs(jacobian).max(axis=1)).min() > 1e-290:
        return None
    balanced = jacobian / rows[:, None]
    condition = np.linalg.cond(balanced)
    if not condition < _WELL_POSED:
        return None
    inverse = np.linalg.inv(balanced) / rows

    def step(rates: Precise) -> Precise:
        size = largest(rates) or mpf(1)
        return np.asarray(precise(inverse @ (rates / size).astype(float)) * -size)

    return Solver(step, 11 - math.log10(condition), GUARD + math.log10(condition))


def family_solver(jacobian: Floats | None) -> Solver | None:
    """The same for a Jacobian with a clear null space, which is given a rate like the others'.

    Any flow that is left along that space then shows as a step that does not shrink.
    """
    if jacobian is None:
        return None
    left, sizes, right = np.linalg.svd(jacobian)
    null = sizes < 1e-8 * sizes[0]
    if not null.any() or sizes[~null][-1] < 1e-5 * sizes[0]:
        return None
    solver = float_solver(jacobian - sizes[0] * right[null].T @ left[:, null].T)
    return solver and solver._replace(flat=tuple(right[null]))


def precise_solver(f: Rates, y: Precise, digits: int, isolated: bool) -> Solver:
    jacobian, rates = precise_jacobian(f, y, digits)
    with mpmath.workdps(2 * digits + GUARD):
        shift = 0 if isolated else max(largest(rates), (largest(jacobian) or 1) * mpf(10) ** (3 - digits))
        inverse = inverted(shift * np.eye(len(y), dtype=object) - jacobian)
    return Solver(inverse.dot, digits, 2 * GUARD + (0 if isolated else digits))


def refine(f: Rates, start: Any, digits: int, reach: float, guess: Solver | None = None) -> Root | None:
    """The root within `reach` of `start`, or None. f is evaluated in mpmath's working precision."""
    try:
        return (guess and _iterate(f, start, digits, reach, guess)) or _iterate(f, start, digits, reach, None)
    except (ZeroDivisionError, OverflowError):
        return None


def _iterate(f: Rates, start: Any, digits: int, reach: float, guess: Solver | None) -> Root | None:
    y, solver, n = np.asarray(start, dtype=object), guess, len(start)
    isolated = guess is not None and not guess.flat
    known, gain, last, jacobians, fresh = 8.0, 0.0, -math.inf, 0, True
    while True:
        # A new Jacobian costs n + 1 evaluations; it pays if it saves more steps than that.
        if solver is None or (gain and known > 4 * gain and digits - known > 1.5 * (n + 1) * gain):
            if (jacobians := jacobians + 1) > _MAX_JACOBIANS:
                return None
            solver, fresh = precise_solver(f, y, max(SLOPE_DIGITS, int(known)), isolated), True
        precision = int(min(digits, known + solver.gain) + solver.guard) + (GUARD if known >= digits else 0)
        with mpmath.workdps(precision):
            rates = f(y)
            if largest(rates) == math.inf:
                return None
            step = solver.step(rates)
            y, rough = y + step, y
            if largest(y - start) > reach:
                return None
        size = -log10(largest(step))
        if size >= digits and known >= digits:
            return Root(y, rough, precision, guess)
        # The step measures the error before it; the one after it is smaller by the gain.
        gain = min(solver.gain, size) if fresh else min(solver.gain, size - last)
        known, last, fresh = min(size + max(gain, 0), precision - solver.guard + 1), size, False
        if gain < 2 and size < digits:
            if guess is not None:
                return None
            solver = None


def inverted(matrix: Precise) -> Precise:
    """Gauss-Jordan elimination in place, on rows at a time; several times as fast as mpmath's inverse."""
    a, n = matrix.copy(), len(matrix)
    sizes, order = [largest(row) for row in a], list(range(n))
    for k in range(n):
        best = k + int(np.argmax([abs(a[i, k]) / sizes[order[i]] for i in range(k, n)]))
        a[[k, best]], order[k], order[best] = a[[best, k]], order[best], order[k]
        pivot, a[k, k] = mpf(a[k, k]), 1
        a[k] /= pivot
        for i in range(n):
            if i != k and a[i, k]:
                factor, a[i, k] = a[i, k], 0
                a[i] -= a[k] * factor
    return np.asarray(a[:, np.argsort(order)])


def null_space(jacobian: Precise) -> list[Precise]:
    """A basis of the directions in which the rates do not change, by elimination with full pivoting."""
    with mpmath.workdps(2 * SLOPE_DIGITS):
        a, floor = jacobian.copy(), NULL * largest(jacobian)
        rows, free, pivots = list(range(len(a))), list(range(len(a))), {}
        while rows:
            size, i, j = max((abs(a[i, j]), i, j) for i in rows for j in free)
            if size <= floor:
                break
            a[i] /= a[i, j]
            for other in set(range(len(a))) - {i}:
                a[other] -= a[i] * a[other, j]
            rows.remove(i)
            free.remove(j)
            pivots[j] = i
        basis = [
            precise(-a[pivots[k], j] if k in pivots else int(k == j) for k in range(len(a))) for j in free
        ]
        return [vector / largest(vector) for vector in basis]


def spectrum(jacobian: Any, nullity: int = 0) -> list[Any]:
    """The eigenvalues by rising real part, `nullity` of them exactly zero; in mpmath if floats blur any."""
    size = largest(jacobian) or 1
    values = sorted(np.linalg.eigvals((jacobian / size).astype(float)), key=abs)[nullity:]
    if values and abs(values[0]) < abs(values[-1]) / _WELL_POSED:
        spread = log10(size) - min(log10(largest(row) or size) for row in jacobian)
        with mpmath.workdps(SLOPE_DIGITS + int(min(spread, 300))):
            try:
                values = mpmath.eig(mpmath.matrix((jacobian / size).tolist()), left=False, right=False)
            except RuntimeError as error:  # how mpmath says that QR did not converge
                raise np.linalg.LinAlgError from error
            values = sorted(values, key=abs)[nullity:]
    values = [value if abs(value.imag) > 1e-7 * abs(value) else value.real for value in values]
    values = [mpmath.mpc(value) * size for value in values] + [mpmath.mpc(0)] * nullity
    return sorted(values, key=lambda value: (value.real, value.imag))
