"""The functions that generated mpmath code calls, at the precision in force."""

from collections.abc import Callable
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
    return mpmath.quad(lambda t: exp(-t * t / 2) * g(t), edges) / sqrt(2 * pi) if edges else mp.zero
