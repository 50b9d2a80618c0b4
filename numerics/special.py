"""The functions that generated kernels call.

exp and the normal tail are written without branches or library calls, so that a loop over the points of
a sweep compiles to vector instructions.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from protodyn.numerics import orthants
from protodyn.numerics.compiling import FAST, jit

# (2^r - 1)/r for |r| <= 1/2, a Chebyshev fit that gives 2^r to 6e-16.
_POWER = (
    0.6931471805599462,
    0.24022650695910075,
    0.05550410866465167,
    0.009618129107618665,
    0.0013333558200794592,
    0.00015403530424776529,
    1.5252672924850737e-05,
    1.3215451633221434e-06,
    1.0205905413765595e-07,
    7.070977866508138e-09,
)
# Phi(-x) exp(x^2/2) for 0 <= x <= 39, a minimax ratio of polynomials with relative error 3e-15.
_ABOVE = (
    0.5,
    0.7188476142172937,
    0.5097488094700503,
    0.22706163926235304,
    0.06879137120255123,
    0.014471424812878038,
    0.0020690138833911746,
    0.00018526484348742477,
    8.09134455264872e-06,
)
_BELOW = (
    1.0,
    2.235579789237761,
    2.3032322172057604,
    1.4400083303397324,
    0.6045052467770341,
    0.17758006248992733,
    0.036738873278072084,
    0.005206530681787477,
    0.00046439009512857946,
    2.0281993034638468e-05,
)
# (asin(x)/x - 1)/x^2 in x^2 <= 1/4, a Chebyshev fit that gives asin to 1e-14.
_ASIN = (
    0.1666666666666218,
    0.07500000003584559,
    0.04464285243793872,
    0.030382182776212484,
    0.02236606593888501,
    0.017441495685492855,
    0.01318791613675373,
    0.015675662527070935,
    -0.0029397929067241963,
    0.0279070314326661,
)
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # log(2), split so that k x HIGH is exact
_ROUND = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def _inlined(function: Callable[..., float]) -> Any:
    return jit(function, forceinline=True, fastmath=FAST)


@_inlined
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Ten coefficients, taken in pairs to halve the chain of dependent operations."""
    x2 = x * x
    high = ((c[8] + c[9] * x) * x2 + (c[6] + c[7] * x)) * x2 + (c[4] + c[5] * x)
    return (high * x2 + (c[2] + c[3] * x)) * x2 + (c[0] + c[1] * x)


@_inlined
def _two_to(shifted: float, r: float) -> float:
    """2^(k + r), where `shifted` is k + _ROUND."""
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    value: float = power * (1 + r * _polynomial(_POWER, r))
    return value


@_inlined
def exp(x: float) -> float:
    """It is 0 below 1e-307 and infinite above 1e307."""
    shifted = x * (1 / math.log(2)) + _ROUND
    k = shifted - _ROUND
    value: float = _two_to(shifted, (x - k * _LOG2_HIGH - k * _LOG2_LOW) * (1 / math.log(2)))
    return 0.0 if x < -707 else math.inf if x > 707 else value


@_inlined
def bell(x: float) -> float:
    """exp(-x^2/2). Squaring rounds the exponent already, so log(2) need not be split."""
    square, slope = x * x, -0.5 / math.log(2)
    shifted = square * slope + _ROUND
    value: float = _two_to(shifted, square * slope - (shifted - _ROUND))
    return 0.0 if square > 1414 else value


@_inlined
def tail(x: float, height: float) -> float:
    """Phi(-|x|), given that bell(x) is `height`."""
    size = 39.0 if abs(x) > 39 else abs(x)
    ratio: float = _polynomial((*_ABOVE, 0.0), size) / _polynomial(_BELOW, size)
    return height * ratio


@_inlined
def side(sign: float, x: float, smaller: float) -> float:
    """Phi(sign x), given that Phi(-|x|) is `smaller`."""
    return 1 - smaller if sign * x > 0 else smaller


@_inlined
def inverse_root(x: float) -> float:
    return 1 / math.sqrt(x)


@_inlined
def Theta(x: float) -> float:
    return 1.0 if x > 0 else 0.0 if x <= 0 else x


@_inlined
def Larger(a: float, b: float) -> float:
    return b if a < b or b != b else a


@_inlined
def Smaller(a: float, b: float) -> float:
    return b if a > b or b != b else a


@_inlined
def Minor(value: float, size: float) -> float:
    """A minor, kept above its rounding error. A field with no variance then gives a sharp step, not 0/0."""
    least = 1e-16 * size + 1e-150
    return least if value < least else value


@_inlined
def asin(x: float) -> float:
    """Of a correlation, which rounding can take past 1."""
    size = 1.0 if abs(x) > 1 else abs(x)
    # Above 1/2, asin(x) = pi/2 - 2 asin(sqrt((1 - x)/2)).
    square = (1 - size) / 2 if size > 0.5 else size * size
    root = math.sqrt(square) if size > 0.5 else size
    angle: float = root + root * square * _polynomial(_ASIN, square)
    return math.copysign(math.pi / 2 - 2 * angle if size > 0.5 else angle, x)


@_inlined
def softplus(x: float) -> float:
    return (0.0 if x < 0 else x) + math.log1p(exp(-abs(x)))


for _function in vars(orthants).values():
    if getattr(_function, "__module__", "") == orthants.__name__:
        register_jitable(error_model="numpy")(_function)

NAMESPACE: dict[str, Any] = (
    {
        f.__name__: f
        for f in (exp, bell, tail, side, inverse_root, Theta, Larger, Smaller, Minor, asin, softplus)
    }
    | {f.__name__: jit(f) for f in (orthants.orthant2, orthants.orthant3, orthants.orthant4)}
    | {name: getattr(math, name) for name in ("sqrt", "log", "erf", "sin", "cos", "atan", "atan2")}
    | {name: getattr(np, name) for name in ("sinh", "cosh", "tanh", "floor", "sign", "inf", "nan")}
    | {"Abs": abs, "power": np.power}
)
