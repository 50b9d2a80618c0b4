"""The least value of a function over a box: one batched scan, then simplex searches from its best points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.stats import qmc

Array = NDArray[np.float64]

MAX_TUNED = 6  # parameters at once
_STARTS = 3
_PRECISION = 1e-6  # of a position, as a share of its range
_EQUAL = 1e-10  # relative: a bound whose error is no worse than this is as good as the best


class Optimum(NamedTuple):
    values: Array
    error: float
    sides: tuple[str, ...]  # "lower" or "upper" for a value on a bound, and else empty


def least(errors: Callable[[Array], Array], bounds: Array, samples: int) -> Optimum:
    """The best point in the box `bounds`, (parameter, 2). `errors` maps rows of values to errors, or to NaN.

    A positive range of more than a factor 10 is searched on a logarithmic scale. `samples` is a power of 2.
    """
    (low, high), count = bounds.T, len(bounds)
    logarithmic = (low > 0) & (high > 10 * low)
    ratio = np.divide(high, low, out=np.ones(count), where=logarithmic)

    def values(x: Array) -> Array:
        inside = np.where(logarithmic, low * ratio**x, low + (high - low) * x)
        exact: Array = np.where(x >= 1, high, inside)  # rounding would miss the upper bound
        return exact

    def scan(x: Array) -> Array:
        found = errors(values(x))
        found[np.isnan(found)] = np.inf
        return found

    def one(x: Array) -> float:
        return float(scan(x[None])[0])

    corners = np.indices((2,) * count).reshape(count, -1).T
    points = np.vstack([qmc.Sobol(count, scramble=False).random(samples), corners[1:]])
    found = scan(points)
    if not np.isfinite(found).any():
        return Optimum(np.full(count, np.nan), np.nan, ("",) * count)

    spacing = samples ** (-1 / count)
    results = []
    for start in _basins(points, found, 1.6 * spacing):
        # A simplex can flatten in a narrow valley, so search again from where it ends.
        for size in (spacing, spacing / 10)[: min(count, 2)]:
            start = _simplex_search(one, start, size)
        results.append((one(start), tuple(start)))
    error, best = min(results)
    x = np.array(best)
    for i in range(count):
        moved = np.where(np.arange(count) == i, np.round(x), x)
        if (there := one(moved)) <= error * (1 + _EQUAL):
            x, error = moved, there
    return Optimum(values(x), error, tuple({0: "lower", 1: "upper"}.get(each, "") for each in x))


def _basins(points: Array, found: Array, reach: float) -> list[Array]:
    """The best few points that have no better neighbour."""
    order = np.argsort(found, kind="stable")[: min(200, np.isfinite(found).sum())]
    ranked = points[order]
    alone = [x for i, x in enumerate(ranked) if (np.abs(ranked[:i] - x).max(axis=1) > reach).all()]
    return alone[:_STARTS]


def _simplex_search(function: Callable[[Array], float], start: Array, size: float) -> Array:
    """Nelder and Mead's method, in angles whose sin^2 is the position, so that a bound is no obstacle."""
    angles = np.arcsin(np.sqrt(start))
    simplex = np.vstack([angles, angles + size * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": _PRECISION, "fatol": np.inf, "maxfev": 300 * len(start)}
    with np.errstate(invalid="ignore"):
        result = minimize(lambda a: function(np.sin(a) ** 2), angles, method="Nelder-Mead", options=options)
    position: Array = np.sin(result.x) ** 2
    return position
