"""The one compiled integrator, for curves and sweeps.

Each lane follows one point of a sweep with its own steps, and takes the next point as soon as it ends.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from protodyn.numerics.compiling import FAST, jit
from protodyn.numerics.kernels import ADDRESS
from protodyn.numerics.stepping import TICK, at, between, clock_type, inlined, step, work_type

Array = NDArray[np.float64]

FINISHED, STIFF, STUCK = 0, 1, 2
# The columns of the report on each point. PEAK is about the largest coordinate at any output.
STATUS, ALPHA, STEPS, PEAK, SHRUNK, WRITTEN, REPORT = range(7)

_REVIEW = 2048  # steps between reviews of a run's progress
_HORIZON = 60  # a run is called stiff if, at the pace since the last, its end is this many reviews away
_MOST_STEPS = 1_000_000


@inlined
def _unwarped(passed: float, warp: float) -> float:
    """The fraction of a step at which this fraction of its time has passed."""
    return 2 * passed / (1 - warp + math.sqrt((1 - warp) ** 2 + 4 * warp * passed) + 1e-300)


@inlined
def _record(clock: Any, work: Any, times: Array, kept: Array) -> None:
    """Interpolate the states at the output times that the last step passed."""
    for lane in range(len(clock.now)):
        while clock.due[lane] <= clock.now[lane] and clock.miss[lane] == 0:
            column, warp = clock.column[lane], clock.warp[lane]
            passed = (clock.due[lane] - clock.began[lane]) / (clock.h[lane] + 1e-300)
            theta = _unwarped(passed, warp) if warp > 0 else passed
            for i in range(len(work)):
                kept[lane, np.uint64(column), i] = between(work, i, lane, theta)
            clock.column[lane] = column + 1
            clock.due[lane] = times[np.uint64(column + 1)] if column + 1 < len(times) else math.inf


@inlined
def _observe(
    outputs: Any,
    clock: Any,
    states: Array,
    parameters: Array,
    times: Array,
    table: Array,
    x: Array,
    out: Array,
) -> float:
    """Fill a point's table with the outputs of its states, and the rest with NaN. Returns the peak."""
    (count, n), lanes, peak = states.shape, len(clock.now), 0.0
    for i in range(len(parameters)):
        for lane in range(lanes):
            x[at(1 + n + i, lane, clock)] = parameters[i]
    for first in range(0, count, lanes):
        start, width = np.uint64(first), np.uint64(min(lanes, count - first))
        for lane in range(width):
            x[at(0, lane, clock)] = times[start + lane]
        for i in range(n):
            for lane in range(width):
                x[at(1 + i, lane, clock)] = states[start + lane, i]
            peak = max(peak, abs(x[at(1 + i, 0, clock)]), abs(states[count - 1, i]))
        outputs(x.ctypes, out.ctypes)
        for i in range(len(table)):
            for lane in range(width):
                table[i, start + lane] = out[at(i, lane, clock)]
    for i in range(len(table)):
        for column in range(count, len(times)):
            table[i, column] = math.nan
    return peak


@jit
def _aligned(size: int) -> Array:
    """Zeros from a multiple of 64 bytes, the width of a vector."""
    pool = np.zeros(size + 8)
    first = (-pool.ctypes.data % 64) // 8
    return pool[first : first + size]


@cache
def integrator(lanes: int) -> Any:
    """The integrator for programs compiled with this many lanes."""
    clock_dtype, work_dtype = clock_type(lanes), work_type(lanes)
    clock_size, work_size = clock_dtype.itemsize // 8, work_dtype.itemsize // 8

    def integrate(
        rates: Any,
        scales: Any,
        outputs: Any,
        states: Array,
        parameters: Array,
        times: Array,
        stops: Array,
        spans: NDArray[np.int64],
        tolerance: float,
        results: Array,
        report: Array,
    ) -> None:
        """Fill results[point, output, time]. Each state ends as the last one reached.

        No step crosses stops[spans[point, 0]:spans[point, 1]]. Times after a failure get NaN.
        """
        (points, n), end = states.shape, times[-1]
        inputs = (1 + n + parameters.shape[1]) * lanes
        clocks, work = _aligned(clock_size).view(clock_dtype), _aligned(n * work_size).view(work_dtype)
        x, out = _aligned(inputs), _aligned(2 * n * lanes)
        late_x, late_out = _aligned(inputs), _aligned(results.shape[1] * lanes)
        kept = np.empty((lanes, len(times), n))
        for lane in range(lanes):
            clocks[0].point[lane], clocks[0].due[lane] = -1, math.inf
        taken = running = 0
        # The quartic term goes as h^4 where the error goes as h^5. The factor is from 18,000 random curves.
        smoothness = 16 * tolerance**0.8

        while running or taken < points:
            clock = clocks[0]  # a record does not keep its array alive
            # A new point first takes a step of length 0, which yields its rates and its outputs at alpha = 0.
            for lane in range(lanes if running < lanes and taken < points else 0):
                if clock.point[lane] < 0 and taken < points:
                    clock.now[lane] = clock.wish[lane] = clock.stop[lane] = clock.age[lane] = 0.0
                    clock.reviewed[lane] = 0.0
                    clock.steps[lane] = clock.column[lane] = clock.shrunk[lane] = 0
                    clock.point[lane], clock.next_stop[lane] = taken, spans[taken, 0]
                    clock.earlier[lane], clock.due[lane] = 1e-4, times[0]
                    for i in range(n):
                        work[i].y[lane] = states[taken, i]
                        work[i].rate[lane] = work[i].largest[lane] = 0.0
                    for i in range(parameters.shape[1]):
                        x[at(1 + n + i, lane, clock)] = parameters[taken, i]
                    taken, running = taken + 1, running + 1

            step(rates, scales, tolerance, smoothness, clock, work, x, out)
            _record(clock, work, times, kept)

            for lane in range(lanes):
                now, tried = clock.now[lane], clock.steps[lane]
                stuck = clock.wish[lane] <= TICK * now + 1e-280
                if not (
                    (clock.point[lane] >= 0) & (stuck | (now == clock.stop[lane]) | (tried % _REVIEW == 0))
                ):
                    continue
                p, column = clock.point[lane], clock.column[lane]
                if tried == 1 and clock.miss[lane] == 0:
                    age = end  # the time in which the quickest coordinate changes by its scale
                    for i in range(n):
                        age = min(
                            age,
                            out[at(n + i, lane, clock)] / (abs(out[at(i, lane, clock)]) + 1e-300),
                        )
                    clock.age[lane], clock.wish[lane], stuck = age, max(0.1 * age, 1e-30 * end), False
                next_stop = clock.next_stop[lane]
                if now == clock.stop[lane]:
                    clock.stop[lane] = stops[next_stop] if next_stop < spans[p, 1] else end
                    clock.next_stop[lane] += 1
                stiff = False
                if tried % _REVIEW == 0:
                    far = clock.stop[lane] - now > _HORIZON * (now - clock.reviewed[lane])
                    stiff = far or tried > _MOST_STEPS + 50 * (next_stop - spans[p, 0])
                    clock.reviewed[lane] = now
                for i in range(n):  # at the edge of overflow, steps would shrink and grow for ever
                    stuck |= abs(work[i].y[lane]) > 1e300
                if column < len(times) and not stuck and not stiff:
                    continue
                report[p, STATUS] = FINISHED if column == len(times) else STUCK if stuck else STIFF
                report[p, ALPHA], report[p, STEPS], report[p, WRITTEN] = now, tried, column
                report[p, SHRUNK] = clock.shrunk[lane]
                for i in range(n):
                    states[p, i] = work[i].y[lane]
                report[p, PEAK] = _observe(
                    outputs, clock, kept[lane, :column], parameters[p], times, results[p], late_x, late_out
                )
                clock.point[lane], clock.due[lane], clock.wish[lane] = -1, math.inf, 0.0
                running -= 1

    matrix, vector = types.float64[:, ::1], types.float64[::1]
    signature = (ADDRESS,) * 3 + (matrix, matrix, vector, vector, types.int64[:, ::1], types.float64)
    compiled = jit(integrate, fastmath=FAST, no_cfunc_wrapper=True)
    return compiled.compile((*signature, types.float64[:, :, ::1], matrix))
