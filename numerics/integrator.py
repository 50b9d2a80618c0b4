"""The one compiled integrator, for curves and sweeps.

Each lane follows one point of a sweep with its own steps, and takes the next point as soon as it ends.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from protodyn.numerics import Floats
from protodyn.numerics.compiling import FAST, jit
from protodyn.numerics.kernels import ADDRESS
from protodyn.numerics.lanes import TIMES
from protodyn.numerics.recording import WIDEST, observe, record
from protodyn.numerics.stepping import TICK, at, clock_type, step, work_type

FINISHED, STIFF, STUCK = 0, 1, 2
# The columns of the report on each point. PEAK is about the largest coordinate at any output.
STATUS, ALPHA, STEPS, PEAK, SHRUNK, WRITTEN, REPORT = range(7)

_REVIEW = 1024  # steps between reviews of a run's progress
_HORIZON = 60  # a run is called stiff if, at the pace since the last, its end is this many reviews away
_MOST_STEPS = 500_000


@jit
def _aligned(size: int) -> Floats:
    """Zeros from a multiple of 64 bytes, the width of a vector."""
    pool = np.zeros(size + 8)
    first = (-pool.ctypes.data % 64) // 8
    return pool[first : first + size]


@cache
def integrator(lanes: int) -> Any:
    """The integrator for programs compiled with this many lanes."""
    clock_dtype, work_dtype = clock_type(lanes), work_type(lanes)
    width = TIMES if lanes > 1 else 1
    clock_size, work_size = clock_dtype.itemsize // 8, work_dtype.itemsize // 8

    def integrate(
        rates: Any,
        scales: Any,
        outputs: Any,
        rows: int,
        states: Floats,
        parameters: Floats,
        times: Floats,
        stops: Floats,
        spans: NDArray[np.int64],
        tolerance: float,
        results: Floats,
        report: Floats,
    ) -> None:
        """Fill results[point, output, time]. Each state ends as the last one reached.

        No step crosses stops[spans[point, 0]:spans[point, 1]]. Times after a failure get NaN. No program
        writes more than `rows` rows of `out`.
        """
        (points, n), end = states.shape, times[-1]
        inputs = 1 + n + parameters.shape[1]
        clocks, work = _aligned(clock_size).view(clock_dtype), _aligned(n * work_size).view(work_dtype)
        x, out = _aligned(inputs * lanes), _aligned((n + rows) * lanes)
        late_x = _aligned(inputs * width).reshape(inputs, width)
        late_out = _aligned(rows * width).reshape(rows, width)
        padded = _aligned(len(times) + WIDEST)
        for i in range(len(padded)):  # assigning a slice takes two seconds to compile
            padded[i] = times[i] if i < len(times) else math.inf
        theta = _aligned(lanes * WIDEST).reshape(lanes, WIDEST)
        kept = np.empty((lanes, n, len(padded)))
        for lane in range(lanes):
            clocks[0].point[lane], clocks[0].due[lane] = -1, math.inf
        taken = running = 0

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

            step(rates, scales, tolerance, clock, work, x, out)
            record(clock, work, padded, theta, kept)

            for lane in range(lanes):
                now = clock.now[lane]
                stuck = clock.wish[lane] <= TICK * now + 1e-280
                due = (now == clock.stop[lane]) | (clock.steps[lane] % _REVIEW == 0)
                clock.alert[lane] = (clock.point[lane] >= 0) * (2 * stuck + due)
            for lane in range(lanes):
                if not clock.alert[lane]:
                    continue
                now, tried, stuck = clock.now[lane], clock.steps[lane], clock.alert[lane] > 1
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
                if column < len(times) and not stuck and not stiff:
                    continue
                report[p, STATUS] = FINISHED if column == len(times) else STUCK if stuck else STIFF
                report[p, ALPHA], report[p, STEPS], report[p, WRITTEN] = now, tried, column
                report[p, SHRUNK] = clock.shrunk[lane]
                for i in range(n):
                    states[p, i] = work[i].y[lane]
                report[p, PEAK] = observe(
                    outputs, kept[lane], parameters[p], times[:column], results[p], late_x, late_out
                )
                clock.point[lane], clock.due[lane], clock.wish[lane] = -1, math.inf, 0.0
                running -= 1

    matrix, vector = types.float64[:, ::1], types.float64[::1]
    signature = (ADDRESS,) * 3 + (
        types.int64,
        matrix,
        matrix,
        vector,
        vector,
        types.int64[:, ::1],
        types.float64,
    )
    compiled = jit(integrate, fastmath=FAST, no_cfunc_wrapper=True)
    return compiled.compile((*signature, types.float64[:, :, ::1], matrix))
