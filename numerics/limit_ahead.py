"""Follow a power law in mpmath, far beyond the time at which rounding stops a run in floats.

Near a threshold a run obeys the threshold's own law for ages, and then leaves it. Implicit Euler steps that
grow by a fixed factor are self-similar as the flow is: they turn y' = y^p into a geometric sequence with the
flow's exponent, and they keep its fixed points. So a few dozen steps show whether a law lasts. What else they
give is confirmed by a second run with other steps.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import mpmath
import numpy as np
from mpmath import mpf

from protodyn.numerics.kernels import unrolls
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import (
    Estimate,
    Precise,
    agreement,
    largest,
    log10,
    precise,
)
from protodyn.numerics.limit_endings import Ending
from protodyn.numerics.limit_paths import Sample
from protodyn.numerics.limit_roots import GUARD, inverted, precise_jacobian
from protodyn.numerics.limit_tails import Growth, PowerLaw
from protodyn.numerics.outputs import error_index

_WIDEST = (32, 11)  # the factors by which the two runs' steps multiply the length in the end
_FAR = 1e9  # times the length in floats; by then a parameter's last digit tells at a threshold
_STEADY = 1e-9  # the change of a local exponent that has settled
_SOLVED = 1e-7  # Newton's last correction, which leaves an error of its square
_MOST_STEPS, _MOST_CORRECTIONS = 100, 10
_STEEPEST = 25  # a pace that falls as a higher power of the length is that of a Gaussian's tail
_NODES = 5  # of a prediction
_RESOLVED = 1e-7  # a change while alpha doubles that floats still get right
_CREEPING_STEPS = 40  # each four times as long as the last


class Station(NamedTuple):
    """A state far ahead. Its `length` is that of the coordinate that was longest in floats."""

    length: Any
    y: Precise
    pace: Any  # d log(length)/d alpha


def can_look_ahead(chart: Chart) -> bool:
    """Integrals, and large systems, would take minutes in the precision needed."""
    return chart.autonomous and unrolls(chart.system.rates)


def creeps_on(samples: list[Sample]) -> bool:
    """Whether a run that slows down goes on doing so, by moves that shrink to the end."""
    sample = next((each for each in samples[::-1] if each.change > _RESOLVED), samples[-1])
    chart, y, least = sample.chart, precise(sample.y), mpmath.inf
    f, scales = partial(chart.precise_rates, 0), chart.scales(sample.y)
    for k in range(_CREEPING_STEPS):
        rate = 1 / (mpf(sample.alpha) * 4**k)
        digits = int(2 * GUARD - log10(rate) - log10(min(filter(None, [1, *y[chart.diagonal]]))))
        with mpmath.workdps(2 * digits + GUARD):
            jacobian, rates = precise_jacobian(f, y, digits)
            step = inverted(np.eye(len(y), dtype=object) * rate - jacobian).dot(rates)
            y, move = y + step, largest(step / scales)
        # The first steps also undo the rounding of the floats.
        if k > 4 and move > least:
            return False
        if (least := move) < 1e-40:
            break
    return bool(least < 1e-4 * sample.change)


def far_ending(samples: list[Sample], digits: int) -> Ending:
    """The end of a run that grows as a power of alpha; undetermined, at a time that it left that law."""
    chart, found = samples[-1].chart, []
    first = error_index(chart.setting.process)
    for begun, widest in zip((samples, samples[:-3]), _WIDEST, strict=True):
        run, lasted = _steady(chart, begun, widest)
        if not run:
            return Ending("undetermined", lasted)
        with mpmath.workdps(digits + _digits(run[-1])):
            outputs = np.array([chart.precise_outputs(0, station.y) for station in run])
            found += [_laws(run[part], outputs[part], first) for part in (slice(1, None), slice(-1))]
    with mpmath.workdps(digits + GUARD):
        rate, exponent, prefactor, *errors = (agreement(*each) for each in zip(*found, strict=True))
        # An error that has saturated no longer depends on the state, and so has more digits than the state.
        floors = [
            abs(x[-1]) * (mpf(10) ** -(digits + 2) if np.ptp(x) <= abs(x[-1]) * mpmath.eps else 1e-13)
            for x in outputs[:, first:].T
        ]
        errors = [Estimate(x.value, 10 * x.doubt + floor) for x, floor in zip(errors, floors, strict=True)]
    rate, exponent, prefactor = (
        Estimate(float(x.value), float(10 * x.doubt + _STEADY * abs(x.value)))
        for x in (rate, exponent, prefactor)
    )
    decay = PowerLaw(exponent, prefactor) if exponent.doubt < -0.02 * exponent.value else None
    known = (*[Estimate()] * first, *errors)
    return Ending("divergent", lasted, known, growth=Growth("power", rate), decay=decay)


def _laws(run: list[Station], outputs: Precise, first: int) -> list[Any]:
    """From three stations: the exponent of growth, the error's exponent and prefactor, and the limits."""
    ageing = mpmath.log(run[1].pace / run[2].pace)  # of alpha, in a step
    alpha = mpmath.log(run[2].length / run[1].length) / ageing / run[2].pace
    growth = mpmath.log(largest(outputs[2, :first]) / largest(outputs[1, :first])) / (2 * ageing)
    (before, moves), last = np.diff(outputs[:, first:], axis=0), outputs[2, first:]
    ratios = [b / a if abs(b) < abs(a) else 0 for a, b in zip(before, moves, strict=True)]
    left = [move * ratio / (1 - ratio) for move, ratio in zip(moves, ratios, strict=True)]  # Aitken's
    exponent = mpmath.log(ratios[0]) / ageing if ratios[0] > 0 else mpmath.nan
    return [growth, exponent, -left[0] / alpha**exponent, *(last + left)]


def _steady(chart: Chart, samples: list[Sample], widest: float) -> tuple[list[Station], float]:
    """Four even stations far ahead, between which the pace falls as a power; or none, and how long it did."""
    run: list[Station] = []
    lasted = samples[-1].alpha
    for station in _stations(chart, samples[-_NODES:], widest):
        run.append(station)
        slopes = np.diff([[log10(each.pace), log10(each.length)] for each in run[-4:]], axis=0)
        if len(run) < 4:
            continue
        steepness = -slopes[-1, 0] / slopes[-1, 1]
        if steepness > _STEEPEST and len(run) > 2 * _NODES:
            break
        lasted = float(1 / station.pace) if 0.1 < steepness < _STEEPEST / 2 else lasted
        if station.length > _FAR * samples[-1].length and np.ptp(slopes, axis=0).max() < _STEADY:
            return (run[-4:] if steepness > 0.1 else []), lasted
    return [], lasted


def _stations(chart: Chart, samples: list[Sample], widest: float) -> Iterator[Station]:
    """Each step fixes the leading coordinate and finds its duration. They widen if the pace holds."""
    states = np.array([sample.chart.moved(sample.y, chart.anchor)[1] for sample in samples])
    powers = np.where(chart.diagonal, 1 / 2, chart.planar)
    lead = int((np.abs(states[-1]) ** powers * (powers > 0)).argmax())
    lengths = np.abs(states[:, lead]) ** powers[lead]
    factor = lengths[-1] / lengths[-2]
    known = [
        Station(mpf(length), precise(y), mpf(np.log2(factor) / sample.alpha))
        for length, y, sample in zip(lengths, states, samples, strict=True)
    ]
    for _ in range(_MOST_STEPS):
        if not (factor > 1.01 and (np.diff(lengths) > 0).all() and known[-1].length < 1e100):
            return
        pace = _by_a_power(known, [each.pace for each in known], known[-1].length * factor)
        with mpmath.workdps(2 * _digits(known[-1]._replace(pace=pace)) + GUARD):
            length = known[-1].length * factor
            guess = _predicted(known[-_NODES:], length)
            guess[lead] = math.copysign(1, states[-1, lead]) * length ** (1 / powers[lead])
            found = _step(chart, known[-1].y, Station(length, guess, pace), lead, powers[lead])
        miss = abs(math.log(found.pace / pace)) if found and found.pace > 0 else math.inf
        if found is None or miss > 1:
            factor **= 1 / 3
            widest **= 2 / 3 if length > _FAR * lengths[-1] else 1  # or the steps might never be even
            continue
        known, factor = [*known, found], min(factor ** (2 if miss < 0.1 else 1), widest)
        yield found


def _digits(station: Station) -> int:
    """Of a Jacobian that resolves the pace beside the fastest rate, though the lengths cancel."""
    return int(2 * GUARD + max(0, -log10(station.pace)) + max(0, log10(largest(station.y))))


def _step(chart: Chart, start: Precise, guess: Station, lead: int, power: float) -> Station | None:
    """Solve rates(y) = rate (y - start) for the rate and all but y[lead], damped as in `limit_roots`."""
    length, y, pace = guess
    f = partial(chart.precise_rates, 0, values=chart.precise_values())
    scales, gain = chart.scales(y.astype(float)), power * (1 - start[lead] / y[lead])
    rate = pace / gain
    for _ in range(_MOST_CORRECTIONS):
        jacobian, rates = precise_jacobian(f, y, _digits(guess))
        damping = largest((rates - rate * (y - start)) / scales)
        matrix = np.eye(len(y), dtype=object) * (abs(rate) + damping) - jacobian
        matrix[:, lead] = y - start
        step = inverted(matrix).dot(rates)
        before, rate, step[lead] = rate, step[lead], 0
        y, size = y + step, largest(step / scales)
        if not size < 100 or min((y / scales)[chart.diagonal]) < -(_SOLVED**2):
            return None
        if abs(rate - before) < _SOLVED * abs(rate) and size * max(1, length**0.5) < _SOLVED:
            return Station(length, y, rate * gain)
    return None


def _predicted(known: list[Station], length: Any) -> Precise:
    """Each coordinate by whichever law foretells its last value best."""
    misses = np.abs(_by_each_law(known[:-1], known[-1].length) - known[-1].y)
    return np.asarray(np.choose(misses.argmin(axis=0), _by_each_law(known, length)))


def _by_each_law(known: list[Station], length: Any) -> Precise:
    """The state at this length if it is a power of it, or a series in falling powers from 0, 1 or 2."""
    states, nodes = np.array([each.y for each in known]), precise(length / each.length for each in known)
    weights = precise(math.prod((1 - b) / (a - b) for b in nodes if b != a) for a in nodes)  # Lagrange's
    series = [(weights * nodes**top) @ states for top in (0, 1, 2)]
    return np.array([[_by_a_power(known, values, length) for values in states.T], *series])


def _by_a_power(known: list[Station], values: Sequence[Any], length: Any) -> Any:
    if not values[-1] * values[-2] > 0:
        return values[-1]
    steps = log10(length / known[-1].length) / log10(known[-1].length / known[-2].length)
    return values[-1] * mpf(10) ** (log10(values[-1] / values[-2]) * steps)
