"""Whether simulations at two dimensions lead to the theory's value as N -> infinity."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from protodyn.numerics import Floats

GROWTH = 4  # the second simulation's dimension, over the first's
FALSE_ALARM = 1e-4  # the chance that normal noise alone fails any of the comparisons
_ROUNDING = 1e-6  # relative; well above the error of a curve


class Moments(NamedTuple):
    mean: Floats
    standard_error: Floats


def deviations(theory: Floats, small: Moments, large: Moments) -> Floats:
    """How many standard errors the theory lies outside the values that the bias allows.

    A bias c/N^p puts the limit at m(4N) + (m(4N) - m(N))/(4^p - 1). The usual p is 1; any p from 1/2 up is
    allowed, since the start of a run and the loss of a symmetry converge more slowly.
    """
    change = large.mean - small.mean
    middle, noise = large.mean + change / 2, np.hypot(1.5 * large.standard_error, 0.5 * small.standard_error)
    excess = np.maximum(np.abs(theory - middle) - np.abs(change) / 2, 0)
    return np.asarray(excess / (noise + _ROUNDING * np.maximum(1, np.abs(theory))))


def threshold(comparisons: int, runs: int) -> float:
    """The deviation that noise passes with chance FALSE_ALARM, by Student's t and Bonferroni's bound."""
    return float(-stdtrit(runs - 1, FALSE_ALARM / (2 * comparisons)))
