"""The parameter values with the least error: one batched scan, then simplex searches from its best points."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.curves import solve
from protodyn.numerics.kernels import unrolls
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import SMALLEST
from protodyn.numerics.limit_sweeps import each_point
from protodyn.numerics.limits import final_error
from protodyn.numerics.outputs import error_index
from protodyn.numerics.setting import settle

MAX_TUNED = 6  # parameters at once
_SAMPLES = (128, 1024, 4096)  # of a scan of one, two, or more parameters; a limit gets an eighth as many
_STARTS = 3
_ROUGH, _PRECISION = 1e-3, 1e-6  # of a position, as a share of its range
_EQUAL = 1e-10  # relative: a bound whose error is no worse than this is as good as the best


class Optimum(NamedTuple):
    values: Floats
    error: float
    sides: tuple[str, ...]  # "lower" or "upper" for a value on a bound, and else empty


class _Flat(Exception):
    """A search has met only equal errors for so long that it can gain nothing more."""


def best_values(chart: Chart, end: float, bounds: Mapping[str, tuple[float, float]]) -> Optimum:
    """The optimum at the time `end`, for the chart's values of the other parameters."""
    setting, causes = chart.setting, [""]
    process, given = setting.process, dict(setting.arguments)
    given |= dict(zip(map(str, setting.symbols), chart.values.tolist(), strict=True))
    given |= {name: getattr(setting, name)[chart.point] for name in ("R0", "Q0") if name in given}

    def errors(rows: Floats, refined: bool = True) -> Floats:
        columns = rows.T if len(rows) > 1 else rows[0].tolist()
        try:
            trial = settle(process, given | dict(zip(bounds, columns, strict=True)))
            if end == math.inf:
                found = each_point(partial(final_error, refined=refined), trial, None, "limits")
                causes.extend(each for each in found if isinstance(each, str))
                return np.array([np.nan if isinstance(each, str) else each for each in found])
            outputs, failures = solve(trial, np.array([end]), 1e-8 if len(rows) > 1 else 1e-10)
        except ProtodynError as error:
            # Values that the model cannot have spoil their whole batch, so try its halves.
            causes.append(str(error))
            halves = np.array_split(rows, 2) if len(rows) > 1 else ()
            return np.concatenate([errors(half, refined) for half in halves] or [np.full(1, np.nan)])
        causes.extend(failures.values())
        # Prototypes always make some errors, so a zero is one that has underflowed.
        return np.maximum(outputs[:, error_index(process), 0], math.ulp(0) * process.attracts)

    box = np.array(list(bounds.values()))
    samples = _SAMPLES[min(len(bounds), len(_SAMPLES)) - 1] // (8 if end == math.inf else 1)
    if end == math.inf and not unrolls(chart.system.rates):
        # A root takes seconds in mpmath, so search with the runs at rest in floats, and refine the best.
        rough = least(partial(errors, refined=False), box, samples)
        if rough.error > SMALLEST and abs((error := errors(rough.values[None])[0]) / rough.error - 1) < 1e-6:
            return rough._replace(error=error)
    optimum = least(errors, box, samples)
    if math.isnan(optimum.error):
        raise ProtodynError(f"every value tried fails; at one, {causes[-1]}")
    if 0 < optimum.error < SMALLEST:
        raise ProtodynError(
            f"the error falls below {SMALLEST:g}, where floats cannot tell which values are best; "
            "limit gives a final error of any size"
        )
    return optimum


def least(errors: Callable[[Floats], Floats], bounds: Floats, samples: int) -> Optimum:
    """The best point in the box `bounds`, (parameter, 2). `errors` maps rows of values to errors, or to NaN.

    A positive range of more than a factor 10 is searched on a logarithmic scale. `samples` is a power of 2.
    """
    (low, high), count = bounds.T, len(bounds)
    logarithmic = (low > 0) & (high > 10 * low)
    ratio = np.divide(high, low, out=np.ones(count), where=logarithmic)

    def values(x: Floats) -> Floats:
        inside = np.where(logarithmic, low * ratio**x, low + (high - low) * x)
        exact: Floats = np.where(x >= 1, high, inside)  # rounding would miss the upper bound
        return exact

    def scan(x: Floats) -> Floats:
        found = errors(values(x))
        return np.where(np.isnan(found), np.inf, found)

    @cache
    def one(*x: float) -> float:
        return float(scan(np.array([x]))[0])

    corners = np.indices((2,) * count).reshape(count, -1).T
    points = np.vstack([_spread(count, samples), corners[1:]])
    found = scan(points)
    if not np.isfinite(found).any():
        return Optimum(np.full(count, np.nan), np.nan, ("",) * count)

    spacing = samples ** (-1 / count)
    ends = sorted(_simplex_search(one, x, spacing, _ROUGH) for x in _basins(points, found, 1.6 * spacing))
    # A simplex can flatten in a narrow valley, so a new one goes on from each end that may be the best.
    close = np.array([x for error, x in ends if error <= ends[0][0] * (1 + _ROUGH)])
    starts = _basins(close, np.arange(len(close), dtype=np.float64), spacing / 10)
    error, best = min(_simplex_search(one, x, spacing / 10, _PRECISION) for x in starts)
    x = np.array(best)
    for i in range(count):
        moved = np.where(np.arange(count) == i, np.round(x), x)
        if (there := one(*moved)) <= error * (1 + _EQUAL):
            x, error = moved, there
    return Optimum(values(x), error, tuple({0: "lower", 1: "upper"}.get(each, "") for each in x))


def _spread(count: int, samples: int) -> Floats:
    """Points that fill the unit cube evenly, from the origin."""
    if count == 1:  # which spares the second that importing scipy.stats takes
        return np.arange(samples)[:, None] / samples
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(count, scramble=False).random(samples))


def _basins(points: Floats, found: Floats, reach: float) -> list[Floats]:
    """The best few points that have no better neighbour."""
    order = np.argsort(found, kind="stable")[: min(200, np.isfinite(found).sum())]
    ranked = points[order]
    alone = [x for i, x in enumerate(ranked) if (np.abs(ranked[:i] - x).max(axis=1) > reach).all()]
    return alone[:_STARTS]


def _simplex_search(
    function: Callable[..., float], start: Floats, size: float, precision: float
) -> tuple[float, tuple[float, ...]]:
    """Nelder and Mead's method, in angles whose sin^2 is the position, so that a bound is no obstacle."""
    tried: list[tuple[float, tuple[float, ...]]] = []

    def at(angles: Floats) -> float:
        position = tuple(np.sin(angles) ** 2 if tried else start)
        tried.append((function(*position), position))
        recent = [error for error, _ in tried[-3 * len(start) - 1 :]]
        if len(tried) > 3 * len(start) and np.ptp(recent) <= _EQUAL / 10 * recent[-1] < math.inf:
            raise _Flat
        return recent[-1]

    angles = np.arcsin(np.sqrt(start))
    simplex = np.vstack([angles, angles + size * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": precision, "fatol": np.inf, "maxfev": 300 * len(start)}
    with suppress(_Flat), np.errstate(invalid="ignore"):
        minimize(at, angles, method="Nelder-Mead", options=options)
    return min(tried)
