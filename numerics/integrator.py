"""The one compiled integrator: Dormand and Prince's pair of orders 5 and 4, with dense output.

Each lane follows one point of a sweep with its own steps, and takes the next point as soon as it ends.
The loops over lanes have no branches, so they compile to vector instructions.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from protodyn.numerics.compiling import FAST, jit
from protodyn.numerics.kernels import ADDRESS

Array = NDArray[np.float64]

# Dormand and Prince (1980). The last row is the solution, and its rate is the next step's first stage.
_C = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_A = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_ERROR = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# Shampine's (1986) quartic term, which raises the cubic Hermite interpolant to order 4.
_QUARTIC = (
    -12715105075 / 11282082432,
    0.0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)

FINISHED, STIFF, STUCK = 0, 1, 2
# The columns of the report on each point. PEAK is the largest coordinate at any output.
STATUS, ALPHA, STEPS, PEAK, WRITTEN = range(5)
REPORT = 5

_PATIENCE = 1000  # steps before a run may be called stiff
_HORIZON = 30_000  # it is then, if the end is this many steps away
_MOST_STEPS = 1_000_000
_TICK = 2e-15  # a step this small, relative to alpha, no longer moves it
_ONE = float(np.float64(1).view(np.int64))


def _power_law(error: float, earlier: float) -> float:
    """0.9 error^-0.17 earlier^0.04 (Gustafsson's control) to 6%: a double's bits are nearly its logarithm."""
    now, before = np.float64(error).view(np.int64) - _ONE, np.float64(earlier).view(np.int64) - _ONE
    return 0.9 * float(np.int64(_ONE - 0.17 * now + 0.04 * before).view(np.float64))


_growth = jit(_power_law, forceinline=True)


@cache
def integrator(lanes: int) -> Any:
    """The integrator for programs compiled with this many lanes."""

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
        points, n = states.shape
        end, size, inputs = times[-1], n * lanes, (1 + n + parameters.shape[1]) * lanes
        # One allocation, cut at multiples of 64 bytes.
        pool = np.zeros(2 * inputs + (12 * n + results.shape[1] + 10) * lanes + 8)
        pool = pool[(-pool.ctypes.data % 64) // 8 :]
        x, pool = pool[:inputs], pool[inputs:]
        block, pool = pool[:inputs], pool[inputs:]
        k, pool = pool[: 7 * size].reshape(7, n, lanes), pool[7 * size :]
        dense, pool = pool[: 3 * size].reshape(3, n, lanes), pool[3 * size :]
        y, scale = pool[:size].reshape(n, lanes), pool[size : 2 * size].reshape(n, lanes)
        each, pool = pool[2 * size : 2 * size + 9 * lanes].reshape(9, lanes), pool[2 * size + 9 * lanes :]
        alpha, h, wish, reached, stop = each[0], each[1], each[2], each[3], each[4]
        error, earlier, due, steps = each[5], each[6], each[7], each[8]
        trial = x[lanes : lanes + size].reshape(n, lanes)
        books = np.zeros((3, lanes), np.int64)
        point, written, next_stop = books[0], books[1], books[2]
        point[:] = -1
        taken = running = 0

        while True:
            # A new point first takes a step of length 0, which yields its rates and its outputs at alpha = 0.
            for lane in range(lanes if running < lanes and taken < points else 0):
                if point[lane] < 0 and taken < points:
                    point[lane], written[lane], next_stop[lane] = taken, 0, spans[taken, 0]
                    alpha[lane] = wish[lane] = steps[lane] = stop[lane] = report[taken, PEAK] = 0.0
                    earlier[lane], due[lane] = 1e-4, times[0]
                    for i in range(n):
                        y[i, lane] = states[taken, i]
                        for stage in range(7):
                            k[stage, i, lane] = 0.0
                    for i in range(parameters.shape[1]):
                        x[(1 + n + i) * lanes + lane] = parameters[taken, i]
                    taken, running = taken + 1, running + 1
            if running == 0:
                return

            for lane in range(lanes):
                ahead = alpha[lane] + wish[lane]
                reached[lane] = ahead if ahead < stop[lane] else stop[lane]
                h[lane] = reached[lane] - alpha[lane]
                error[lane] = 1e-10
            for stage in range(1, 7):
                a0, a1, a2 = _A[stage, 0], _A[stage, 1], _A[stage, 2]
                a3, a4, a5 = _A[stage, 3], _A[stage, 4], _A[stage, 5]
                for lane in range(lanes):
                    x[lane] = reached[lane] if stage > 4 else alpha[lane] + _C[stage] * h[lane]
                for i in range(n):
                    for lane in range(lanes):
                        slope = a0 * k[0, i, lane] + a1 * k[1, i, lane] + a2 * k[2, i, lane]
                        slope += a3 * k[3, i, lane] + a4 * k[4, i, lane] + a5 * k[5, i, lane]
                        trial[i, lane] = y[i, lane] + h[lane] * slope
                rates(x.ctypes, k[stage].ctypes)
            scales(x.ctypes, scale.ctypes)

            for i in range(n):
                for lane in range(lanes):
                    miss = quartic = 0.0
                    for stage in range(7):
                        miss += _ERROR[stage] * k[stage, i, lane]
                        quartic += _QUARTIC[stage] * k[stage, i, lane]
                    miss = abs(h[lane] * miss) / (tolerance * scale[i, lane])
                    miss = miss if miss < 1e10 else 1e10  # which NaN becomes too
                    error[lane] = miss if miss > error[lane] else error[lane]
                    dense[2, i, lane] = h[lane] * quartic
            for i in range(n):
                for lane in range(lanes):
                    change = trial[i, lane] - y[i, lane]
                    bend = h[lane] * k[0, i, lane] - change
                    dense[0, i, lane], dense[1, i, lane] = bend, change - h[lane] * k[6, i, lane] - bend
            attention = False
            for lane in range(lanes):
                # The sliver that holds a schedule's jump is crossed whatever its error.
                sliver = (
                    (h[lane] <= _TICK * alpha[lane]) & (reached[lane] == stop[lane]) & (error[lane] < 1e10)
                )
                good = (error[lane] <= 1) | sliver
                factor = min(8.0, max(0.2, _growth(error[lane], earlier[lane] if good else 1.0)))
                cut = good & (reached[lane] == stop[lane])
                wish[lane] = wish[lane] if cut else h[lane] * factor
                earlier[lane] = max(error[lane], 1e-4) if good else earlier[lane]
                error[lane] = 0.0 if good else error[lane]
                reached[lane] = reached[lane] if good else alpha[lane]
                steps[lane] += 1

            for lane in range(lanes):
                while due[lane] <= reached[lane] and error[lane] == 0:
                    at, column = np.uint64(point[lane]), np.uint64(written[lane])
                    theta = (due[lane] - alpha[lane]) / h[lane] if h[lane] > 0 else 0.0
                    rest = 1 - theta
                    for i in range(n):
                        curve = dense[0, i, lane] + theta * (dense[1, i, lane] + rest * dense[2, i, lane])
                        results[at, i, column] = y[i, lane] + theta * (
                            trial[i, lane] - y[i, lane] + rest * curve
                        )
                    written[lane] += 1
                    due[lane] = times[written[lane]] if written[lane] < len(times) else math.inf
            for i in range(n):
                for lane in range(lanes):
                    y[i, lane] = trial[i, lane] if error[lane] == 0 else y[i, lane]
                    k[0, i, lane] = k[6, i, lane] if error[lane] == 0 else k[0, i, lane]
            for lane in range(lanes):
                alpha[lane] = reached[lane]
                troubled = (error[lane] == 1e10) | (wish[lane] <= _TICK * alpha[lane] + 1e-280)
                attention |= (point[lane] >= 0) & (
                    troubled | (alpha[lane] == stop[lane]) | (steps[lane] > _PATIENCE)
                )
            if not attention:
                continue

            for lane in range(lanes):
                p = point[lane]
                if p < 0:
                    continue
                if error[lane] == 1e10:  # or 0 x NaN would spoil the retry
                    k[1:, :, lane] = 0.0
                elif steps[lane] == 1:
                    wish[lane] = end
                    for i in range(n):
                        wish[lane] = min(wish[lane], 0.03 * scale[i, lane] / (abs(k[0, i, lane]) + 1e-300))
                    wish[lane] = max(wish[lane], 1e-30 * end)
                if alpha[lane] == stop[lane]:
                    more = next_stop[lane] < spans[p, 1]
                    stop[lane] = stops[next_stop[lane]] if more else end
                    next_stop[lane] += more
                spent = steps[lane] - 50 * (next_stop[lane] - spans[p, 0])
                if written[lane] == len(times):
                    report[p, STATUS] = FINISHED
                elif wish[lane] <= _TICK * alpha[lane] + 1e-280:
                    report[p, STATUS] = STUCK
                elif spent > _MOST_STEPS or (
                    spent > _PATIENCE and stop[lane] - alpha[lane] > _HORIZON * wish[lane]
                ):
                    report[p, STATUS] = STIFF
                else:
                    continue
                report[p, ALPHA], report[p, STEPS], report[p, WRITTEN] = (
                    alpha[lane],
                    steps[lane],
                    written[lane],
                )
                for i in range(n):
                    states[p, i] = y[i, lane]
                report[p, PEAK] = observe(
                    outputs, n, parameters[p], times, written[lane], results[p], block, pool
                )
                point[lane], due[lane], wish[lane], running = -1, math.inf, 0.0, running - 1

    def to_outputs(
        outputs: Any, n: int, parameters: Array, times: Array, count: int, table: Array, x: Array, out: Array
    ) -> float:
        """Replace the first `count` states in a point's table by their outputs, and the rest by NaN."""
        peak = 0.0
        for i in range(len(parameters)):
            for lane in range(lanes):
                x[(1 + n + i) * lanes + lane] = parameters[i]
        for first in range(0, count, lanes):
            start, width = np.uint64(first), np.uint64(min(lanes, count - first))
            for i in range(1 + n):
                row, into = times if i == 0 else table[i - 1], np.uint64(i * lanes)
                for lane in range(width):
                    x[into + lane] = row[start + lane]
            outputs(x.ctypes, out.ctypes)
            for i in range(len(table)):
                source = np.uint64(i * lanes)
                for lane in range(width):
                    table[i, start + lane] = out[source + lane]
            for i in range(n):
                peak = max(peak, abs(x[(1 + i) * lanes]), abs(x[(1 + i) * lanes + int(width) - 1]))
        for i in range(len(table)):
            for column in range(count, len(times)):
                table[i, column] = math.nan
        return peak

    observe = jit(to_outputs)
    matrix, vector = types.float64[:, ::1], types.float64[::1]
    signature = (ADDRESS,) * 3 + (matrix, matrix, vector, vector, types.int64[:, ::1], types.float64)
    return jit(integrate, fastmath=FAST).compile((*signature, types.float64[:, :, ::1], matrix))
