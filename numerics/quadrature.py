"""Adaptive Gaussian integrals for compiled kernels.

The kernel keeps the loop, so that its integrand is inlined and vectorized:

    begin(work, lower, upper, features)
    while advance(work):
        for i in range(NODES):
            work[VALUES + i] = integrand(work[i])
    result = work[RESULT]
"""

import math

import numpy as np
from numba.extending import register_jitable
from numpy.polynomial import legendre

from protodyn.numerics import Floats
from protodyn.numerics.compiling import jit
from protodyn.numerics.panels import REACH, panel_edges
from protodyn.numerics.special import bell

NODES = 24
_MOST_PANELS = 600
_TOLERANCE = 1e-13  # relative to the integral of the integrand's absolute value

# The layout of `work`: nodes, values, three numbers, and then five for each panel.
VALUES, RESULT, _COUNT, _CURRENT, _PANELS = NODES, *range(2 * NODES, 2 * NODES + 4)
_LOW, _HIGH, _SUM, _SIZE, _ERROR = range(5)
WORK = _PANELS + 5 * _MOST_PANELS

_X, _W = legendre.leggauss(NODES)
# The two highest Legendre coefficients of the values tell how well a panel resolves them.
_HIGHEST = np.ascontiguousarray((legendre.legvander(_X, NODES - 1)[:, -2:] * _W[:, None]).T) * NODES

register_jitable(error_model="numpy")(panel_edges)


@jit
def begin(work: Floats, lower: float, upper: float, features: tuple[tuple[float, float], ...]) -> None:
    edges = panel_edges(lower, upper, features, REACH)
    count = min(len(edges) - 1, _MOST_PANELS)
    for panel in range(count):
        work[_PANELS + 5 * panel + _LOW] = edges[panel]
        work[_PANELS + 5 * panel + _HIGH] = edges[panel + 1]
        work[_PANELS + 5 * panel + _ERROR] = -1.0
    work[_COUNT], work[_CURRENT] = count, -1
    work[RESULT] = math.nan if math.isnan(lower) or math.isnan(upper) else 0.0


@jit
def advance(work: Floats) -> bool:
    """Take in the values, and either set the next nodes or finish. A failure's result is NaN."""
    count = int(work[_COUNT])
    if work[_CURRENT] >= 0:
        at = int(work[_CURRENT])
        total = size = even = odd = 0.0
        for i in range(NODES):
            work[VALUES + i] *= bell(work[i])
        for i in range(NODES):
            value = work[VALUES + i]
            total += _W[i] * value
            size += _W[i] * abs(value)
            even += _HIGHEST[0, i] * value
            odd += _HIGHEST[1, i] * value
        half = (work[at + _HIGH] - work[at + _LOW]) / (2 * math.sqrt(2 * math.pi))
        rough = min(1.0, (abs(even) + abs(odd)) / (size + 1e-300))
        # Gauss's rule doubles the digits of a smooth integrand. The power 3/2 allows for less smooth ones.
        work[at + _SUM], work[at + _SIZE] = half * total, half * size
        work[at + _ERROR] = half * size * rough * math.sqrt(rough)

    total = size = error = 0.0
    chosen = _PANELS
    for at in range(_PANELS, _PANELS + 5 * count, 5):
        if work[at + _ERROR] < 0:
            chosen = at
            break
        total, size, error = total + work[at + _SUM], size + work[at + _SIZE], error + work[at + _ERROR]
        if work[at + _ERROR] > work[chosen + _ERROR]:
            chosen = at
    else:
        settled = error <= _TOLERANCE * size + 1e-290
        if settled or count == _MOST_PANELS or not math.isfinite(error):
            # Rounding in the integrand can hold the estimate above the tolerance; a pole holds it near 1.
            work[RESULT] += total if settled or error <= 1e-10 * size else math.nan
            return False
        new = _PANELS + 5 * count
        work[new + _HIGH], work[new + _ERROR] = work[chosen + _HIGH], -1.0
        work[new + _LOW] = work[chosen + _HIGH] = (work[chosen + _LOW] + work[chosen + _HIGH]) / 2
        work[_COUNT] = count + 1
    middle, half = (
        (work[chosen + _LOW] + work[chosen + _HIGH]) / 2,
        (work[chosen + _HIGH] - work[chosen + _LOW]) / 2,
    )
    for i in range(NODES):
        work[i] = middle + half * _X[i]
    work[_CURRENT] = chosen
    return True
