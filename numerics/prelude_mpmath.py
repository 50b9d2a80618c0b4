"""The functions that generated mpmath code calls, at the precision in force."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import mpmath
from mpmath import (  # noqa: F401
    atan,
    atan2,
    cos,
    cosh,
    erf,
    exp,
    floor,
    inf,
    log,
    mp,
    mpf,
    pi,
    power,
    sign,
    sin,
    sinh,
    sqrt,
    tanh,
)

from protodyn.numerics.panels import REACH, panel_edges
from protodyn.numerics.precise_orthants import orthant2, orthant3, orthant4  # noqa: F401

Abs, Larger, Smaller = abs, max, min
_FAR = 1e9  # mpmath's erfc overflows for much more, and the tail there is below 10^(-10^17)


def Phi(x: Any) -> Any:
    return mpmath.ncdf(x) if abs(x) < _FAR else Theta(x)


def phi(x: Any) -> Any:
    return exp(-x * x / 2) / sqrt(2 * pi) if abs(x) < _FAR else mp.zero


def Theta(x: Any) -> Any:
    return mp.one if x > 0 else mp.zero


def softplus(x: Any) -> Any:
    return max(x, 0) + mpmath.log1p(exp(-abs(x)))


def asin(x: Any) -> Any:
    return mpmath.asin(max(-1, min(1, x)))


def Minor(value: Any, size: Any) -> Any:
    return max(value, mp.eps * size + mp.eps**10)


def GaussianIntegral(g: Callable[[Any], Any], lower: Any, upper: Any, features: Any) -> Any:
    edges = panel_edges(lower, upper, features, max(REACH, 10 + (5 * mp.dps) ** 0.5))
    total, wanted = mp.zero, +mp.eps
    with mpmath.workprec(-(-mp.prec // 64) * 64):  # nodes are cached by precision, so use few of them
        for panel in pairwise(edges):
            integral = partial(mpmath.quad, lambda t: exp(-t * t / 2) * g(t), panel)
            # Gauss's rule needs a fifth as many nodes as tanh-sinh, unless an end is singular.
            value, error = integral(method="gauss-legendre", maxdegree=6, error=True)
            if error > wanted:
                rough, (value, error) = value, integral(error=True)
                # mpmath returns whatever it has reached. At a pole, the two rules are far apart.
                if error > 1e-5 and abs(value - rough) > abs(value) / 20:
                    return mp.nan
            total += value
    return total / sqrt(2 * pi)
