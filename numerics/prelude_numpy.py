"""The functions that generated NumPy code calls. This source is pasted into stand-alone modules."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import scipy  # which loads its submodules on first use
from numpy import cos, cosh, exp, floor, inf, log, nan, power, sign, sin, sinh, sqrt, tanh  # noqa: F401

from protodyn.numerics.panels import panel_edges

Abs, Larger, Smaller, atan, atan2 = np.abs, np.maximum, np.minimum, np.arctan, np.arctan2


def erf(x: Any) -> Any:
    return scipy.special.erf(x)


def Phi(x: Any) -> Any:
    return scipy.special.ndtr(x)


def phi(x: Any) -> Any:
    return exp(-x * x / 2) / 2.5066282746310002


def Theta(x: Any) -> Any:
    return np.heaviside(x, 0.0)


def softplus(x: Any) -> Any:
    return np.logaddexp(x, 0.0)


def asin(x: Any) -> Any:
    """Of a correlation, which rounding can take past 1."""
    return np.arcsin(np.clip(x, -1, 1))


def Minor(value: Any, size: Any) -> Any:
    """A minor of a covariance matrix, kept above its rounding error."""
    return np.maximum(value, 1e-16 * size + 1e-150)


def GaussianIntegral(g: Callable[[float], float], lower: float, upper: float, features: Any) -> float:
    """The integral of phi(t) g(t), where g may change sharply near the zero of each feature a t + b.

    It is NaN if it does not converge, as at a pole.
    """
    if np.isnan(lower) or np.isnan(upper):
        return nan
    total = size = error = 0.0
    with np.errstate(over="ignore"):
        for a, b in pairwise(panel_edges(lower, upper, features)):
            # full_output turns quad's warnings into a result.
            part, estimate, *_ = scipy.integrate.quad(
                lambda t: phi(t) * g(t), a, b, epsabs=1e-14, epsrel=1e-12, full_output=1
            )
            total, size, error = total + part, size + abs(part), error + estimate
    return total if error <= 1e-6 * size + 1e-12 else nan
