"""Refuse a limit under schedules that never settle, and find the times that a run must not step over."""

import mpmath
import numpy as np
from mpmath import mpf

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import Precise, largest, precise
from protodyn.numerics.limit_paths import HORIZON
from protodyn.numerics.modules import python_function
from protodyn.numerics.programs import formulas_program
from protodyn.numerics.stops import TooManyStops, stops_of

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
_FAR, _NEAR = 2.0**64, 2.0**16  # horizons; the second is for schedules that turn too often to follow further


def course(chart: Chart) -> tuple[Floats, float]:
    """The stops of a run, and the latest time to follow it to."""
    if chart.autonomous:
        return np.empty(0), HORIZON
    _require_settling(chart)
    try:
        return stops_of(chart.alone, _FAR)[0], _FAR
    except TooManyStops:
        return stops_of(chart.alone, _NEAR)[0], _NEAR


def changes_after(chart: Chart, stops: Floats, alpha: float) -> bool:
    """Whether the equations have a real change still to come, so that a run that ends here has missed it."""
    if chart.autonomous:
        return False
    later = np.concatenate([[alpha], stops[stops > alpha]])
    y = _generic(chart).astype(float)
    times = (0.0, *later, *(later[1:] + later[:-1]) / 2, 1e100)
    first, *rates = (chart.rates(time, y) for time in times)
    return bool(np.nanmax(np.abs(np.array(rates) - rates[0])) > 1e-4 * np.abs([first, rates[0]]).max())


def _require_settling(chart: Chart) -> None:
    """Each schedule, and the rates at the start, must vary far less at very late times than at late ones."""
    setting = chart.setting
    program = formulas_program(setting.schedules.values(), setting.symbols)
    schedules = python_function(program, "mpmath")
    names = [f"the schedule {name} = {formula}" for name, formula in setting.schedules.items()]
    # The digits of sqrt(prime) fall at unrelated phases of any oscillation.
    with mpmath.workdps(500):
        times = [
            [mpmath.sqrt(p) * mpf(10) ** (e + e * i // 8) for i, p in enumerate(_PRIMES)] for e in (20, 200)
        ]
        rows = [[schedules(alpha, (), chart.precise_values()) for alpha in each] for each in times]
    spreads = list(zip(names, *(np.ptp(np.array(each, object), axis=0) for each in rows), strict=True))
    if setting.process.uses_alpha:
        with mpmath.workdps(30):
            rates = [[chart.precise_rates(alpha, _generic(chart)) for alpha in each] for each in times]
        spreads.append(("the rule or the model", *(largest(np.ptp(each, axis=0)) for each in rates)))
    for name, late, later in spreads:
        if later > 1e-25 and not later < late / 3:
            raise ProtodynError(
                f"{name} never settles as alpha grows, so there is no limit; use curve instead"
            )


def _generic(chart: Chart) -> Precise:
    """A state with no symmetry, at which every parameter shows in the rates."""
    frame, process = chart.system.frame, chart.setting.process
    X = np.random.default_rng(0).normal(size=(process.K, process.M)) / 3
    return precise(frame.pack(X, np.eye(process.K)))
