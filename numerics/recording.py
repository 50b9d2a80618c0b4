"""From the integrator's steps to a table of outputs: interpolate the states, then evaluate the outputs.

Both run along a lane's output times, several at once.
"""

import math
from typing import Any

import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.stepping import inlined

WIDEST = 24  # times in one pass. Arrays along the times have this many more places, and the times are inf.


@inlined
def record(clock: Any, work: Any, times: Floats, theta: Floats, kept: Floats) -> None:
    """Fill kept[lane, coordinate, time] at the times that the last step passed.

    A pass writes a whole vector's worth of times, and later steps overwrite those that were not yet reached.
    Lanes with a time due wait in a queue, since a branch for each could not be predicted.
    """
    # A loop of 8 is unrolled and stays scalar. One known only to be a small multiple of 8 is vectorized.
    waiting, width = np.uint64(0), np.uint64(min(8 + len(times) // 128, WIDEST) & WIDEST)
    for lane in range(len(clock.now)):
        clock.queue[waiting] = lane
        waiting += np.uint64((clock.due[lane] <= clock.now[lane]) & (clock.miss[lane] == 0))
    while waiting:
        for place in range(waiting):
            _locate(clock, np.uint64(clock.queue[place]), times, width, theta[place])
        served, waiting = waiting, np.uint64(0)
        for place in range(served):
            queued = np.uint64(clock.queue[place])
            _interpolate(work, queued, theta[place], width, np.uint64(clock.first[queued]), kept[queued])
            clock.queue[waiting] = queued
            waiting += np.uint64(clock.due[queued] <= clock.now[queued])


@inlined
def _locate(clock: Any, lane: Any, times: Floats, width: Any, theta: Floats) -> None:
    """The fraction of its last step that a lane had taken at each of its next times."""
    began, now, warp, h = clock.began[lane], clock.now[lane], clock.warp[lane], clock.h[lane] + 1e-300
    first = column = np.uint64(clock.column[lane])
    for j in range(width):
        column += np.uint64(times[first + j] <= now)
        passed = (times[first + j] - began) * (1 / h)
        theta[j] = 2 * passed / (1 - warp + math.sqrt((1 - warp) ** 2 + 4 * warp * passed))
    clock.first[lane], clock.column[lane], clock.due[lane] = first, column, times[column]


@inlined
def _interpolate(work: Any, lane: Any, theta: Floats, width: Any, first: Any, states: Floats) -> None:
    for i in range(len(work)):
        k = work[i].k
        c0, c1, c2, c3 = k[6, lane], k[0, lane], k[1, lane], k[2, lane]
        c4, c5, c6 = k[3, lane], k[4, lane], k[5, lane]
        for j in range(width):
            t = theta[j]
            states[i, first + j] = c0 + t * (c1 + t * (c2 + t * (c3 + t * (c4 + t * (c5 + t * c6)))))


@inlined
def observe(
    outputs: Any,
    states: Floats,
    parameters: Floats,
    times: Floats,
    table: Floats,
    x: Floats,
    out: Floats,
) -> float:
    """Fill table[output, time] from states[coordinate, time], and with NaN beyond these times.

    `x` and `out` are the program's rows. Returns about the largest coordinate.
    """
    n, count, lanes, peak = len(states), len(times), x.shape[1], 0.0
    for i in range(len(parameters)):
        value = parameters[i]
        for lane in range(np.uint64(min(lanes, count))):
            x[1 + n + i, lane] = value
    for first in range(0, count, lanes):
        start, width = np.uint64(first), np.uint64(min(lanes, count - first))
        for lane in range(width):
            x[0, lane] = times[start + lane]
        for i in range(n):
            for lane in range(width):
                x[1 + i, lane] = states[i, start + lane]
            peak = max(peak, abs(states[i, start]), abs(states[i, count - 1]))
        outputs(x.ctypes, out.ctypes)
        for i in range(len(table)):
            for lane in range(width):
                table[i, start + lane] = out[i, lane]
    for i in range(len(table)):
        for column in range(count, table.shape[1]):
            table[i, column] = math.nan
    return peak
