"""Limits and laws of sequences sampled along a run.

On times that grow by a fixed factor a power of alpha is a geometric sequence, as an exponential is on even
times. Shanks's transformation removes sums of those without being told their ratios, so no exponent is
assumed. Each function takes two runs at different tolerances as the rows of an array, the finer first.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.limit_digits import Estimate

_SAFETY = 3.0  # a sequence that nears its limit like 1/k has twice as far to go as it came in its last third
_DEPTH = 5  # how many geometric terms are removed, at most
_LAW_SAMPLES = 20  # the last, by which a power or an exponential is judged
_ROUNDING = 4e-16


class PowerLaw(NamedTuple):
    """value - limit = prefactor * alpha^exponent."""

    exponent: Estimate
    prefactor: Estimate


class Growth(NamedTuple):
    """The length of the longest vector goes as exp(rate alpha), alpha^rate or log(alpha)^rate."""

    law: str
    rate: Estimate


def extrapolate(runs: Floats) -> Estimate:
    """The limit of a sequence, trusted as far as successive estimates and the two runs agree on it."""
    found = [each for stride in (1, 2, 3) for each in _candidates(runs[:, ::-1][:, ::stride][:, ::-1])]
    latest = min((estimate for lag, estimate in found if lag == 0), key=_doubt, default=Estimate())
    # Rounding grows along a run, so an earlier stretch may be better; but the end has the last word.
    agreeing = (each for _, each in found if abs(each.value - latest.value) <= latest.doubt)
    return min(agreeing, key=_doubt, default=latest)


def power_law(alpha: Floats, runs: Floats) -> PowerLaw | None:
    """The law by which a sequence nears its limit, from its differences; None if it is not a power."""
    with np.errstate(all="ignore"):
        steps = np.diff(runs)
        clear = np.abs(steps[0]) > 30 * np.abs(steps[0] - steps[1]) + 1e3 * _ROUNDING * np.abs(runs[0, 1:])
        end = int(np.flatnonzero(clear).max(initial=-1)) + 1
        factor = alpha[-1] / alpha[-2]
        exponent = extrapolate(np.log(steps[:, 1:end] / steps[:, : max(end - 1, 0)]) / math.log(factor))
        if not exponent.doubt < -0.02 * exponent.value:
            return None
        low, best, high = (
            extrapolate(steps[:, :end] / (alpha[:end] ** power * (factor**power - 1)))
            for power in exponent.value + exponent.doubt * np.array([-1, 0, 1])
        )
    doubt = best.doubt + abs(high.value - low.value) / 2
    return PowerLaw(exponent, Estimate(best.value, doubt))


def growth(alpha: Floats, lengths: Floats) -> Growth | None:
    """The law by which lengths grow without bound, if their local exponent under that law has settled."""
    with np.errstate(all="ignore"):
        gained = np.diff(np.log(lengths))
        clocks = {"exponential": alpha, "power": np.log(alpha), "logarithmic": np.log(np.log(alpha))}
        for law, clock in clocks.items():
            local = gained / np.diff(clock)
            rate = extrapolate(local if law == "logarithmic" else local[:, -_LAW_SAMPLES:])
            behind = abs(local[0, -1] - rate.value)
            if law == "logarithmic":  # its corrections go as log(log(alpha))/log(alpha), which is no power
                rate = Estimate(
                    rate.value, max(rate.doubt, 2 * behind, rate.value * 2 * clock[-1] / math.exp(clock[-1]))
                )
            # Under log(alpha)^k the local power is k/log(alpha), which late in a run looks constant too.
            # And an exponential that has not yet multiplied the length says nothing of the end.
            elif rate.value * clock[-1] < 1.5 or (law == "power" and _departs(local)):
                continue
            # A local exponent that falls may be on its way to zero, so it is held to more.
            lenient = law == "logarithmic" or (law == "power" and local[0, -1] < rate.value)
            if max(rate.doubt, behind / 2) < (0.2 if lenient else 0.02) * rate.value:
                return Growth(law, rate)
    return None


def _departs(runs: Floats) -> bool:
    """Whether a sequence holds a growing term, as near a threshold, where a law holds only for a time."""
    for column, _ in zip(_shanks(runs), range(2), strict=False):
        moves = np.diff(column)
        clear = np.abs(moves[0]) > 10 * np.abs(moves[0] - moves[1]) + 1e-11
        for end in range(len(clear), max(5, len(clear) - _LAW_SAMPLES), -1):
            if clear[end - 6 : end].all():
                ratios = moves[0, end - 5 : end] / moves[0, end - 6 : end - 1]
                if ratios.min() > 1.03:
                    return True
                break
    return False


def _doubt(estimate: Estimate) -> float:
    return float(estimate.doubt)


def _candidates(runs: Floats) -> Iterator[tuple[int, Estimate]]:
    """Estimates of the limit, each with how many samples before the end it stops."""
    count = runs.shape[1]
    with np.errstate(all="ignore"):
        moves = np.abs(np.diff(runs[0]))
        for depth, column in enumerate(_shanks(runs)):
            for lag in range(min(count // 2, 24)):
                end, width = column.shape[1] - lag, max(4, (count - lag) // 4)
                if end < width:
                    break
                recent = runs[0, count - lag - width : count - lag - 2]
                # The transformation also gives a growing sequence a "limit".
                if depth and not moves[count - lag - 2] < moves[count - lag - width - 1]:
                    continue
                value = column[0, end - 1]
                # It also ignores a sudden departure, and gives the limit of what went before.
                if abs(runs[0, count - lag - 1] - value) > 2 * np.abs(recent - value).max():
                    continue
                spread = np.abs(column[0, end - width : end] - value).max()
                noise = np.abs(np.diff(column[:, end - 2 : end], axis=0)).max()
                if math.isfinite(doubt := _SAFETY * spread + noise + _ROUNDING * abs(value)):
                    yield lag, Estimate(float(value), float(doubt))


def _shanks(runs: Floats) -> Iterator[Floats]:
    """The even columns of Wynn's epsilon table."""
    before, column = np.zeros((len(runs), runs.shape[1] + 1)), runs
    for k in range(min(2 * _DEPTH + 1, runs.shape[1])):
        if k % 2 == 0:
            yield column
        before, column = column, before[:, 1:-1] + 1 / np.diff(column)
