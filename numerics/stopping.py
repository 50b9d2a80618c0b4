"""The time at which a learning curve's error is least: a scan of all times, then a zoom on the best."""

import math
from typing import NamedTuple

import numpy as np

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.curves import solve
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import SMALLEST
from protodyn.numerics.limits import FEWEST_DIGITS, final_error
from protodyn.numerics.outputs import error_index
from protodyn.numerics.setting import Setting
from protodyn.theory.language import eta

_HORIZON = 1e4  # of the scan, in the time eta*alpha for rates below 1
_NOISE = 3e-8  # errors of the scan that differ by less count as equal
_RUNAWAY = 1e25  # an overlap that exponential growth would take close to overflow in the next scan
_ZOOM, _ZOOMS, _TOLERANCE = 65, 7, 1e-11
_FLAT = 1e-9  # a rise between neighbouring times below which a parabola is exact enough
_REMEDY = "the latest time to stop at"


class Stop(NamedTuple):
    """The best time for one point, and the outputs of `solve` then."""

    alpha: float
    outputs: Floats
    interior: bool = False  # whether that is a minimum on the way


def best_stop(chart: Chart, end: float) -> Stop:
    """The least error from alpha = 0 to `end`. With no end, the limit competes."""
    point, row = chart.alone, error_index(chart.setting.process)
    times, outputs = _scan(point, end)
    errors = outputs[row]
    best = int(errors.argmin())
    # A small error of prototypes is a Gaussian's tail and keeps its digits; a network's is lost in noise.
    noise = _NOISE * (min(1, 1e3 * errors[-1]) if point.process.attracts else 1)
    if at_end := errors[-1] <= errors[best] + noise:
        stop = Stop(times[-1], outputs[:, -1])
    else:
        stop = Stop(times[best], outputs[:, best], best > 0)
        stop = _zoomed(point, stop, times[best - 1], times[best + 1]) if best else stop
    if at_end and times[-1] < end < math.inf:
        raise ProtodynError(f"the curve overflows after alpha = {stop.alpha:.6g}; give an earlier alpha")
    falling = errors[-1] < errors[np.searchsorted(times, 0.8 * times[-1]) - 1] - _NOISE
    if end == math.inf and (at_end or falling):
        stop = _or_the_limit(chart, stop, at_end)
    error = stop.outputs[row]
    if error < SMALLEST and (error > 0 or (chart.setting.process.attracts and stop.alpha < math.inf)):
        raise ProtodynError(
            f"the error falls below {SMALLEST:g}, where floats cannot tell when it is least; "
            "limit gives a final error of any size"
        )
    return stop


def _scan(point: Setting, end: float) -> tuple[Floats, Floats]:
    """Times and outputs. With no end, they go on by factors of 10 to the horizon, or a runaway."""
    rate = point.values[0, point.symbols.index(eta)] if eta in point.symbols else 1.0
    last = end if end < np.inf else _HORIZON / float(np.clip(rate, 1e-20, 1))
    reach = end if end < np.inf else 10 / max(rate, 1e-20)
    while True:
        decades = max(np.log10(reach), np.log10(reach * max(rate, 1) ** 2), 0) + 6
        times = np.geomspace(reach * 10**-decades, reach, int(60 * decades))
        times = np.union1d(times, np.linspace(0, reach, 801))
        times = times[np.append(np.diff(times) > 1e-6 * times[1:], True)]
        (outputs,), failures = solve(point, times)
        if reach >= last or failures or np.abs(outputs).max() > _RUNAWAY:
            break
        reach = min(10 * reach, last)
    count = np.append(np.isfinite(outputs[error_index(point.process)]), False).argmin()
    if failures and not np.abs(outputs[:, :count]).max(initial=0) > _RUNAWAY:
        raise ProtodynError(f"{failures[0]} (alpha sets {_REMEDY})")
    return times[:count], outputs[:, :count]


def _zoomed(point: Setting, stop: Stop, low: float, high: float) -> Stop:
    """Narrow the bracket until the error is a parabola there, which a kink never is, and take the vertex."""
    row = error_index(point.process)
    for _ in range(_ZOOMS):
        times = np.linspace(low, high, _ZOOM)
        errors = solve(point, times, _TOLERANCE).outputs[0, row]
        if not np.isfinite(errors).all():  # the curve is too sensitive for the finer tolerance
            return stop
        best = int(np.clip(errors.argmin(), 1, _ZOOM - 2))
        (low, alpha, high), (left, middle, right) = times[best - 1 : best + 2], errors[best - 1 : best + 2]
        if not left + right - 2 * middle > _FLAT * min(1, 1e3 * middle):
            break
    if middle < min(left, right):
        alpha += (high - low) / 4 * (left - right) / (left + right - 2 * middle)
    outputs = solve(point, np.array([alpha]), _TOLERANCE).outputs[0, :, 0]
    return Stop(alpha, outputs, True) if np.isfinite(outputs).all() else stop


def _or_the_limit(chart: Chart, stop: Stop, at_end: bool) -> Stop:
    """The stop, or the limit if that is better. The last value of a long run is never taken for the limit."""
    row = error_index(chart.setting.process)
    try:
        final = final_error(chart)
    except ProtodynError as error:
        if not at_end:
            return stop
        raise ProtodynError(
            f"the error has no minimum up to alpha = {stop.alpha:.6g}, and {error}; give alpha, {_REMEDY}"
        ) from None
    if not at_end and final >= stop.outputs[row]:
        return stop
    if final > stop.outputs[row] * (1 + 10 ** (1 - FEWEST_DIGITS)) + 1e-7:
        raise ProtodynError(
            f"the error falls until alpha = {stop.alpha:.6g} at least, and ends higher, at {final:.6g}; "
            f"give a later alpha, {_REMEDY}"
        )
    return Stop(math.inf, np.where(np.arange(len(stop.outputs)) == row, final, np.nan))
