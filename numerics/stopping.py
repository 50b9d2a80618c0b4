"""The time at which a learning curve's error is least: a scan of all times, then a zoom on the best."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.curves import solve
from protodyn.numerics.setting import Setting
from protodyn.theory.language import eta

Array = NDArray[np.float64]

HORIZON = 1e4  # of the scan, in the time eta*alpha for rates below 1
_NOISE = 3e-8  # errors of the scan that differ by less count as equal
_RUNAWAY = 1e25  # an overlap that exponential growth would take close to overflow in the next scan
_ZOOM, _ZOOMS, _TOLERANCE = 65, 7, 1e-11
_FLAT = 1e-9  # a rise between neighbouring times below which a parabola is exact enough


class Stop(NamedTuple):
    """The best time found for one point, and the outputs of `solve` then."""

    alpha: float
    outputs: Array
    at_end: bool  # no earlier time was better than the last that was reached
    falling: bool  # the error was still going down at that last time
    failure: str | None = None  # why there is no answer


def error_row(setting: Setting) -> int:
    """Where the error is among the outputs of `solve`."""
    return setting.process.K * (setting.process.M + setting.process.K)


def best_stop(point: Setting, end: float) -> Stop:
    """The least error of one point from alpha = 0 to `end`.

    With no end, the scan goes on by factors of 10 to `HORIZON`, or until the weights have run away.
    """
    rate = point.values[0, point.symbols.index(eta)] if eta in point.symbols else 1.0
    last = end if end < np.inf else HORIZON / float(np.clip(rate, 1e-20, 1))
    reach = end if end < np.inf else 10 / max(rate, 1e-20)
    while True:
        decades = max(np.log10(reach), 0) + 6
        times = np.geomspace(reach * 10**-decades, reach, int(60 * decades))
        times = np.union1d(times, np.linspace(0, reach, 801))
        times = times[np.append(np.diff(times) > 1e-6 * times[1:], True)]
        (outputs,), failures = solve(point, times)
        if reach >= last or failures or np.abs(outputs).max() > _RUNAWAY:
            return _stop(point, times, outputs, failures.get(0))
        reach = min(10 * reach, last)


def _stop(point: Setting, times: Array, outputs: Array, failure: str | None) -> Stop:
    """A curve may end early only by running away."""
    errors = outputs[error_row(point)]
    errors = errors[: np.append(np.isfinite(errors), False).argmin()]
    if failure and not np.abs(outputs[:, : len(errors)]).max(initial=0) > _RUNAWAY:
        return Stop(np.nan, outputs[:, 0] * np.nan, True, False, failure)
    best, last = int(errors.argmin()), len(errors) - 1
    falling = bool(errors[last] < errors[np.searchsorted(times, 0.8 * times[last]) - 1] - _NOISE)
    if errors[last] <= errors[best] + _NOISE * min(1, 1e3 * errors[last]):
        return Stop(times[last], outputs[:, last], True, falling)
    if best == 0:
        return Stop(0.0, outputs[:, 0], False, falling)
    alpha, found = _zoom(point, times[best - 1], times[best + 1])
    if not np.isfinite(found).all():
        return Stop(times[best], outputs[:, best], False, falling)
    return Stop(alpha, found, False, falling)


def _zoom(point: Setting, low: float, high: float) -> tuple[float, Array]:
    """Narrow the bracket until the error is a parabola there, which a kink never is, and take the vertex."""
    row = error_row(point)
    for _ in range(_ZOOMS):
        times = np.linspace(low, high, _ZOOM)
        errors = solve(point, times, _TOLERANCE).outputs[0, row]
        best = int(np.clip(errors.argmin(), 1, _ZOOM - 2))
        (low, alpha, high), (left, middle, right) = times[best - 1 : best + 2], errors[best - 1 : best + 2]
        if not left + right - 2 * middle > _FLAT:
            break
    if middle < min(left, right):
        alpha += (high - low) / 4 * (left - right) / (left + right - 2 * middle)
    return alpha, solve(point, np.array([alpha]), _TOLERANCE).outputs[0, :, 0]
