"""The learning rate at which a stable fixed point loses its stability."""

import math
from functools import partial
from typing import Any, NamedTuple

import mpmath
import numpy as np
import scipy.linalg
from scipy.optimize import brentq

from protodyn import ProtodynError
from protodyn.numerics.limit_branches import Knot, branch, first_knot, interpolating
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import Estimate, Floats, Precise, agreement, precise
from protodyn.numerics.limit_rests import REACH
from protodyn.numerics.limit_roots import GUARD, float_solver, precise_jacobian, refine
from protodyn.numerics.setting import Setting

MAX_RATE_DIGITS = 20  # an eigenvalue from two eigenvectors in floats is right to about 25
_SPACING = 2.0**-16  # of nodes on either side of the crossing, where the branch is still regular
_LARGEST_RATE, _LARGEST_STATE = 1e6, 1e6


class Critical(NamedTuple):
    eta: Estimate
    how: str


def require_variable_rate(setting: Setting) -> None:
    if setting.process.small_rate:
        raise ProtodynError("a critical rate is a value of eta, which small_rate() removes; ask without it")
    if not Chart(setting, 0).autonomous or "eta" not in map(str, setting.symbols):
        raise ProtodynError("a critical rate needs constant parameters, and eta as a number to start from")


def critical(chart: Chart, digits: int) -> Critical:
    """Raise eta from a stable fixed point until an eigenvalue's real part passes through zero."""
    last = first_knot(chart, "lose its stability", stable=True)
    for before, direction, length, last in branch(last, +1):  # noqa: B020
        if last.growth_rate > 0 > before.growth_rate:
            return _crossing(before, direction, length, digits)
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
        return found.growth_rate if (found := knot.stepped(direction, distance)) else 0.0

    middle = brentq(growth_rate, 0, length, xtol=_SPACING / 8)
    count = max(4, 1 + math.ceil((digits + 2) / 4))
    knots = [
        knot.stepped(direction, middle + _SPACING * (j + 0.5)) for j in range(-(count // 2), (count + 1) // 2)
    ]
    with mpmath.workdps(digits + 3 * GUARD):
        nodes = [each and _node(each, direction * knot.scales / each.scales, digits) for each in knots]
        if not all(nodes):
            raise ProtodynError(
                f"stability is lost near eta = {knot.u[-1]:.2g}, but the fixed point is too degenerate there "
                "to refine; ask limit on either side"
            )
        values, rates = zip(*filter(None, nodes), strict=True)
        real = [value.real for value in values]
        parts = (slice(None), slice(1, None), slice(-1))
        found = agreement(*(interpolating(real[part], rates[part])[0] for part in parts))
    turned = max(rates[1:-1]) > max(rates[0], rates[-1])
    how = "it merges with a saddle and vanishes" if turned else "a real eigenvalue passes through zero"
    how = (
        "a complex pair of eigenvalues crosses the axis" if abs(values[0].imag) > 100 * abs(real[0]) else how
    )
    return Critical(Estimate(found.value, 3 * found.doubt + found.value * 10.0 ** -(digits + 3)), how)


def _node(knot: Knot, direction: Floats, digits: int) -> tuple[Any, Any] | None:
    """The leading eigenvalue and eta, at the root near a knot."""
    start, scale = precise(knot.u / knot.scales), knot.scales[-1]

    def pinned(x: Precise) -> Precise:
        return np.append(knot.precise_rates(x[:-1], x[-1] * scale), (x - start) @ direction)

    assert knot.jacobian is not None
    root = refine(pinned, start, digits + 6, REACH, float_solver(np.vstack([knot.jacobian, direction])))
    if root is None:
        return None
    rate = root.y[-1] * scale
    jacobian = precise_jacobian(partial(knot.precise_rates, rate=rate), root.y[:-1])[0]
    values, left, right = scipy.linalg.eig(jacobian.astype(float), left=True)
    k = values.real.argmax()
    # A two-sided Rayleigh quotient is wrong by the product of its vectors' errors.
    w, v = (np.array([mpmath.mpc(x) for x in each]) for each in (left[:, k].conj(), right[:, k]))
    return (w @ jacobian @ v) / (w @ v), rate
