"""Recognize a periodic orbit by its returns to a plane across the flow."""

import warnings

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize_scalar

from protodyn.numerics import Floats
from protodyn.numerics.limit_digits import Estimate
from protodyn.numerics.limit_endings import Ending
from protodyn.numerics.limit_paths import Path

_CLOSED = 1e-6  # how near a return must be, against the size of the orbit
_ERROR_DOUBT = 1e-5
_MOST_STEPS = 30_000


def cycle(path: Path) -> Ending | None:
    """The orbit that the path is on, if it comes back to where it is, turn after turn."""
    chart, start, scales = path.chart, path.y, path.chart.scales(path.y)
    normal = chart.rates(0.0, start) / scales**2

    budget = iter(range(_MOST_STEPS))

    def crossing(_: float, y: Floats) -> float:
        next(budget)  # here, since LSODA in Fortran prints any exception that passes through it
        return float((y - start) @ normal)

    crossing.direction, crossing.terminal = 1, 9  # type: ignore[attr-defined]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            run = solve_ivp(
                chart.rates,
                (0, path.alpha),
                start,
                "LSODA",
                events=crossing,
                dense_output=True,
                rtol=1e-11,
                atol=1e-13 * scales,
            )
    except (StopIteration, ValueError, RuntimeError):  # brentq raises these if rounding hides a crossing
        return None
    size = (np.ptp(run.y, axis=1) / scales).max()
    misses = (np.abs(run.y_events[0].reshape(-1, len(start)) - start) / scales).max(axis=1)
    returns = run.t_events[0][(misses < _CLOSED * size) & (run.t_events[0] > 1e-9 * run.t[-1])]
    if size < 1e-3 or len(returns) < 2 or returns[-1] < run.t[-1] - 1.01 * returns[0]:
        return None
    periods = np.diff(returns, prepend=0)
    period = Estimate(float(periods[-1]), float(10 * np.ptp(periods) + 10 * _CLOSED * periods[-1]))

    def error(alpha: float, sign: int = 1) -> float:
        return sign * float(chart.error(0, run.sol(alpha)))

    times = run.t[run.t <= 1.2 * returns[0]]
    times = times[:: 1 + len(times) // 300]
    errors, extremes = np.array([error(alpha) for alpha in times]), []
    for sign in (1, -1):
        i = int((sign * errors).argmin())
        bounds = times[max(i - 1, 0)], times[min(i + 1, len(times) - 1)]
        best = minimize_scalar(error, bounds=bounds, args=(sign,), options={"xatol": 1e-9})
        extremes.append(Estimate(sign * min(best.fun, sign * errors[i]), _ERROR_DOUBT))
    return Ending("oscillating", path.alpha, period=period, error_range=(extremes[0], extremes[1]))
