"""The learning rate at which a stable fixed point loses its stability."""

import math
from functools import partial
from typing import Any, NamedTuple

import mpmath
import numpy as np
import scipy.linalg
from numpy.polynomial.polynomial import polyder, polyval
from scipy.optimize import brentq

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.limit_branches import Knot, branch, first_knot, interpolating
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import Estimate, Precise, agreement, precise
from protodyn.numerics.limit_rests import REACH
from protodyn.numerics.limit_roots import GUARD, Root, float_solver, precise_jacobian, refine
from protodyn.numerics.precision import exclusively
from protodyn.numerics.setting import Setting
from protodyn.numerics.systems import system_of

MAX_RATE_DIGITS = 20  # an eigenvalue from two eigenvectors in floats is right to about 25
_SPACING = 2.0**-16  # of nodes on either side of the crossing, where the branch is still regular
_WIDE_SPACING = 2.0**-7  # about the tip of a pitchfork, which is singular to second order
_PARTS = (slice(None), slice(1, None), slice(-1))  # of the nodes; their results confirm each other
_LARGEST_RATE, _LARGEST_STATE = 1e6, 1e6


class Critical(NamedTuple):
    eta: Estimate
    how: str


def require_variable_rate(setting: Setting) -> None:
    if setting.process.small_rate:
        raise ProtodynError("a critical rate is a value of eta, which small_rate() removes; ask without it")
    if not system_of(setting).autonomous or "eta" not in map(str, setting.symbols):
        raise ProtodynError("a critical rate needs constant parameters, and eta as a number to start from")


@exclusively()
def critical(chart: Chart, digits: int) -> Critical:
    """Raise eta from a stable fixed point until an eigenvalue's real part passes through zero."""
    last = first_knot(chart, "lose its stability", stable=True)
    for before, direction, length, last in branch(last, +1):  # noqa: B020
        if last.growth_rate > 0 > before.growth_rate:
            return _crossing(before, direction, length, digits)
        if (slope := last.tangent(direction * before.scales)[-1] * last.scales[-1] / before.scales[-1]) < 0:
            return _summit(before, direction, length * direction[-1] / (direction[-1] - slope), digits)
        if last.u[-1] > _LARGEST_RATE:
            raise ProtodynError(
                f"the fixed point is still stable at eta = {_LARGEST_RATE:g}, so none is critical"
            )
        if np.abs(last.u[:-1]).max() > _LARGEST_STATE:
            break
    raise ProtodynError(
        f"the fixed point stays stable as far as it can be followed, to eta = {last.u[-1]:.5g}, where its "
        f"largest overlap is {np.abs(last.u[:-1]).max():.2g}; ask limit about rates beyond that"
    )


def _crossing(knot: Knot, direction: Floats, length: float, digits: int) -> Critical:
    """Interpolate eta as a function of the leading real part, between nodes that straddle its zero."""

    def growth_rate(distance: float) -> float:
        # At the crossing itself another branch may meet this one, and a step may fail.
        found = knot.stepped(direction, distance) if distance else knot
        return found.growth_rate if found else 0.0

    middle = brentq(growth_rate, 0, length, xtol=_SPACING / 8)
    count = max(4, 1 + math.ceil((digits + 2) / 4))
    with mpmath.workdps(digits + 3 * GUARD):
        nodes = _nodes(knot, direction, middle + _SPACING * _straddling(count), digits)
        values = [_leading(*node) for node in nodes]
        real, rates = [value.real for value in values], [rate for *_, rate in nodes]
        if not real[0] < 0 < real[-1]:
            raise _too_degenerate(knot)
        found = agreement(*(interpolating(real[part], rates[part])[0] for part in _PARTS))
    how = "a real eigenvalue passes through zero"
    if max(rates[1:-1]) > max(rates[0], rates[-1]):
        how = "it merges with a saddle and vanishes"
    elif abs(values[0].imag) > 100 * abs(real[0]):
        how = "a complex pair of eigenvalues crosses the axis"
    return _critical(found, digits, how)


def _summit(knot: Knot, direction: Floats, middle: float, digits: int) -> Critical:
    """The largest eta of a branch that turns back and stays stable, as at the tip of a pitchfork."""
    offsets = _WIDE_SPACING * _straddling(4 + digits // 2)
    with mpmath.workdps(digits + 3 * GUARD):
        rates, tops = [rate for *_, rate in _nodes(knot, direction, middle + offsets, digits)], []
        for part in _PARTS:
            polynomial = precise(interpolating(list(precise(offsets[part])), rates[part]))
            top = mpmath.findroot(partial(polyval, c=polyder(polynomial)), (0, 1e-4), verify=False)
            tops.append(polyval(top, polynomial))
        return _critical(agreement(*tops), digits, "it merges with its mirror image into a symmetric one")


def _critical(found: Estimate, digits: int, how: str) -> Critical:
    return Critical(Estimate(found.value, 3 * found.doubt + found.value * 10.0 ** -(digits + 3)), how)


def _too_degenerate(knot: Knot) -> ProtodynError:
    return ProtodynError(
        f"near eta = {knot.u[-1]:.3g} the fixed point is too nearly degenerate to tell where it loses its "
        "stability; ask limit on either side"
    )


def _straddling(count: int) -> Floats:
    return np.arange(count, dtype=np.float64) - (count // 2 - 0.5)


def _nodes(knot: Knot, direction: Floats, distances: Floats, digits: int) -> list[tuple[Knot, Precise, Any]]:
    """At each distance along a direction: a knot, and in its coordinates the exact root and its eta."""
    nodes: list[tuple[Knot, Precise, Any]] = []
    for i, distance in enumerate(distances):
        # The last nodes predict the next, or it might land on a branch that crosses this one.
        bends = [
            (near.u - knot.u) / knot.scales - s * direction
            for (near, *_), s in zip(nodes, distances, strict=False)
        ]
        bend = np.polyfit(distances[:i][-4:] - distance, bends[-4:], min(i, 4) - 1)[-1] if i else 0.0
        near = knot.stepped(direction, distance, bend)
        root = _pinned(near, knot, direction, distance, digits) if near else None
        if near is None or root is None:
            raise _too_degenerate(knot)
        nodes.append((near, root.y[:-1], root.y[-1] * near.scales[-1]))
    return nodes


def _pinned(near: Knot, knot: Knot, direction: Floats, distance: float, digits: int) -> Root | None:
    normal, origin = direction * near.scales / knot.scales, precise(knot.u / near.scales)

    def rates(x: Precise) -> Precise:
        return np.append(
            near.precise_rates(x[:-1], x[-1] * near.scales[-1]), (x - origin) @ normal - distance
        )

    assert near.jacobian is not None
    guess = float_solver(np.vstack([near.jacobian, normal]))
    return refine(rates, precise(near.u / near.scales), digits + 6, REACH, guess)


def _leading(knot: Knot, x: Precise, rate: Any) -> Any:
    """The eigenvalue with the largest real part."""
    jacobian = precise_jacobian(partial(knot.precise_rates, rate=rate), x)[0]
    values, left, right = scipy.linalg.eig(jacobian.astype(float), left=True)
    k = values.real.argmax()
    # A two-sided Rayleigh quotient is wrong by the product of its vectors' errors.
    w, v = (np.array([mpmath.mpc(x) for x in each]) for each in (left[:, k].conj(), right[:, k]))
    return (w @ jacobian @ v) / (w @ v)
