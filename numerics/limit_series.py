"""The final error in powers of eta.

The condition rates(y, eta)/eta = 0 defines y(eta) implicitly, and is regular at eta = 0 if the Jacobian there
is. The error along y(eta) is differentiated on nodes so close to 0, and in so high a precision, that every
digit asked for is exact. This needs no derivative of any average, so it serves every rule.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import mpmath
import numpy as np
from mpmath import mpf

from protodyn import ProtodynError
from protodyn.numerics.limit_branches import Knot, branch, first_knot, interpolating
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import Estimate, precise
from protodyn.numerics.limit_rests import REACH
from protodyn.numerics.limit_roots import GUARD, float_solver, precise_solver, refine
from protodyn.numerics.limits import ending_of
from protodyn.numerics.outputs import error_index
from protodyn.numerics.precision import exclusively
from protodyn.numerics.setting import Setting, settle
from protodyn.numerics.systems import system_of
from protodyn.theory.language import eta
from protodyn.theory.process import Process

MAX_ORDER, MAX_SERIES_DIGITS = 20, 200
_NEARLY_ZERO = 1e-9  # an eta at which floats cannot tell the fixed point from its limit
_SPACING = 12  # nodes are at most 10^-12 apart, so that one Jacobian in floats serves for all


class Expansion(NamedTuple):
    coefficients: list[Estimate]
    stable: bool  # whether the fixed point attracts as eta -> 0


def series_setting(process: Process, arguments: dict[str, object]) -> Setting:
    """The setting, in the limit of small rates, that a series is asked for."""
    if "eta" in arguments:
        raise ProtodynError("the series is in powers of eta, so eta takes no value; leave it out")
    setting = settle(replace(process, small_rate=True), arguments)
    if not system_of(setting).autonomous:
        raise ProtodynError(
            "a series needs constant parameters; give the values at which the schedules settle"
        )
    if not process.small_rate and setting.evaluate([process.drift, process.decay], 0.0).any():
        raise ProtodynError(
            "as eta -> 0 a fixed drift or decay outruns learning; use small_rate(), where both scale with eta"
        )
    return setting


@exclusively()
def expansion(chart: Chart, order: int, digits: int) -> Expansion:
    """The series at one point of a `series_setting`."""
    knot = _at_zero(chart)
    spacing = max(_SPACING, (digits + 6) // (order + 2))
    count = order + 2 + math.ceil((digits + 4) / (spacing - 2))
    # Differences of order k lose k times the spacing.
    precision = digits + order * spacing + count + 2 * GUARD
    x, index = precise(knot.u[:-1] / knot.scales[:-1]), error_index(chart.setting.process)
    assert knot.jacobian is not None
    solver, errors = float_solver(knot.jacobian[:, :-1]), []
    with mpmath.workdps(precision + GUARD):
        nodes = [j * mpf(10) ** -spacing for j in range(1, count + 1)]
        for node in nodes:
            rates = partial(knot.precise_rates, rate=node)
            solver = solver or precise_solver(rates, x, 30, isolated=True)._replace(gain=8)
            if (root := refine(rates, x, precision, REACH, solver)) is None:
                raise ProtodynError(
                    "the fixed point's Jacobian is singular at eta = 0, so the error has no series in eta; "
                    "use limit at each eta instead"
                )
            x = root.y
            errors.append(knot.chart.precise_outputs(0, x * knot.scales[:-1], knot.values(node))[index])
        best, other = interpolating(nodes, errors), interpolating(nodes[1:], errors[1:])
        # A small error of prototypes is a Gaussian's tail, and is rounded in proportion to its size.
        size = min(1, errors[0] * 10**GUARD) if chart.setting.process.attracts else 1
        rounding = [size * mpf(10) ** (k * spacing + count - precision) for k in range(order + 1)]
        found = [Estimate(a, 10 * abs(a - b) + c) for a, b, c in zip(best, other, rounding, strict=False)]
    for k in (k for k, each in enumerate(found) if each.digits(digits) == 0):
        raise ProtodynError(
            f"the final error is not smooth enough at eta = 0 for order {k}; ask for a lower order"
        )
    return Expansion(found, knot.growth_rate < 0)


def _at_zero(chart: Chart) -> Knot:
    """The fixed point that the run reaches as eta -> 0, or else that of a finite eta, continued."""
    setting = chart.setting
    finite = Chart(settle(_finite(setting.process), setting.arguments), chart.point)
    try:
        place = ending_of(chart, 6).place
    except ProtodynError:
        place = None
    if place:
        knot = Knot(replace(finite, anchor=place[0], family={}), np.append(place[1], _NEARLY_ZERO))
        if knot.jacobian is not None:
            return knot
    knot = first_knot(finite, "expand in eta", stable=False)
    for *_, knot in branch(knot, -1):  # noqa: B020
        if knot.u[-1] < _NEARLY_ZERO:
            return knot
    raise ProtodynError(
        f"the fixed point cannot be followed to eta = 0: it ends or degenerates near eta = {knot.u[-1]:.3g}, "
        "so the error has no series; use limit at each eta instead"
    )


def _finite(small: Process) -> Process:
    """The process at finite eta whose limit this is."""
    return replace(small, small_rate=False, drift=eta * small.drift, decay=eta * small.decay)
