"""One adaptive Runge-Kutta step in every lane at once.

The lanes' data are records, whose fixed layout tells the compiler that fields do not overlap. The loops over
lanes have no branches, so they compile to vector instructions. `x` and `out` are the inputs and outputs of
the compiled programs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.compiling import FAST, jit
from protodyn.numerics.tableau import DENSE, ERROR, STAGES, A

_YOUTH = 1e5  # in ages; later steps are uniform in alpha
TICK = 2e-15  # a step this small, relative to alpha, no longer moves it
# The embedded estimate can vanish by chance, so the interpolant's top term is held down as well.
_SMOOTH = 500  # tolerances; set on thousands of random curves
_ONE = float(np.float64(1).view(np.int64))


def clock_type(lanes: int) -> np.dtype[np.void]:
    """Each lane's time and step, and its place in its point's outputs and stops.

    The last step ran from `began` for `h`; `wish` is the next one's length, and none passes `stop`. `miss` is
    a step's error in tolerances, and 0 once accepted; `earlier` is that of the last accepted step. `point` is
    -1 in an idle lane, and output `column` is `due` next. `shrunk` is whether any scale has fallen far below
    its largest value, as when prototypes nearly collide, which magnifies the errors made before. `queue`,
    `first` and `alert` are scratch.

    From a small start, lengths grow like sqrt(alpha + `age`), so early steps are uniform in that root: at the
    fraction c of a step, the time has advanced by the fraction c + `warp` (c^2 - c), and moves at `pace`.
    """
    times = ("now", "began", "h", "wish", "stop", "target", "due", "age", "reviewed")
    reals = (*times, "miss", "earlier", "warp", "pace")
    counts = ("steps", "point", "column", "next_stop", "shrunk", "queue", "first", "alert")
    return np.dtype([(f, "f8", (lanes,)) for f in reals] + [(f, "i8", (lanes,)) for f in counts], align=True)


def work_type(lanes: int) -> np.dtype[np.void]:
    """One coordinate: its value, rate and largest scale, and its stages, as `tableau` defines them.

    After a step, k[1:6] are the interpolant's higher coefficients, and k[6] is its constant.
    """
    shapes = {"y": (lanes,), "rate": (lanes,), "largest": (lanes,), "k": (STAGES, lanes)}
    return np.dtype([(name, "f8", shape) for name, shape in shapes.items()], align=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Without reference counts, which would cost more than the arithmetic."""
    return jit(
        function, forceinline=True, fastmath=FAST, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


@inlined
def at(row: int, lane: int, clock: Any) -> Any:
    """An index into `x` or `out`. It is unsigned, which spares the test for a negative one."""
    return np.uint64(row * len(clock.now)) + np.uint64(lane)


@inlined
def _logarithm(x: float) -> float:
    """2^52 log2(x), within a factor of 1.06 in x: a double's bits are nearly its logarithm."""
    return float(np.float64(x).view(np.int64) - _ONE)


@inlined
def _sum(weights: Floats, row: int, count: int, k: Floats, lane: int) -> float:
    """The first `count` terms of sum_j w_j k_j, for a row of weights. It unrolls, and its zeros drop out."""
    total = 0.0
    for j in range(STAGES):
        total += weights[row, j] * k[j, lane] if (j < count) & (weights[row, j] != 0) else 0.0
    return total


@inlined
def _stage(stage: int, rates: Any, clock: Any, work: Any, x: Floats, out: Floats) -> None:
    """Take in the last stage's rates from `out`, and leave this stage's there."""
    last, c = stage - 1, A[stage, 0]
    for lane in range(len(clock.now)):
        h, warp = clock.h[lane], clock.warp[lane]
        x[lane] = clock.target[lane] if c == 1 else clock.now[lane] + (c + warp * (c * c - c)) * h
        clock.pace[lane] = h + h * warp * (2 * A[last, 0] - 1)
    for i in range(len(work)):
        for lane in range(len(clock.now)):
            k, pace = work[i].k, clock.pace[lane]
            newest = out[at(i, lane, clock)] * pace - k[0, lane] if last else work[i].rate[lane] * pace
            # The newest rate comes last, since the next call waits for it.
            known = work[i].y[lane] + _sum(A, stage, last, k, lane)
            k[last, lane], x[at(1 + i, lane, clock)] = newest, known + A[stage, last] * newest
    rates(x.ctypes, out.ctypes)


@inlined
def _whole(weights: Floats, row: int, k: Floats, lane: int, final: float) -> float:
    return float(_sum(weights, row, STAGES, k, lane) + weights[row, STAGES] * final)


@inlined
def step(rates: Any, scales: Any, tolerance: float, clock: Any, work: Any, x: Floats, out: Floats) -> None:
    """Try a step in each lane, keep those that are accurate, and choose the next."""
    n, lanes = len(work), len(clock.now)
    for lane in range(lanes):
        ahead = clock.now[lane] + clock.wish[lane]
        clock.target[lane] = ahead if ahead < clock.stop[lane] else clock.stop[lane]
        clock.h[lane], clock.miss[lane] = clock.target[lane] - clock.now[lane], 1e-10
        roots = math.sqrt(clock.now[lane] + clock.age[lane]) + math.sqrt(clock.target[lane] + clock.age[lane])
        young = clock.now[lane] < _YOUTH * clock.age[lane]
        clock.warp[lane] = clock.h[lane] / (roots * roots) if young else 0.0
    # Written out, so that each stage is compiled with its own weights.
    _stage(1, rates, clock, work, x, out)
    _stage(2, rates, clock, work, x, out)
    _stage(3, rates, clock, work, x, out)
    _stage(4, rates, clock, work, x, out)
    _stage(5, rates, clock, work, x, out)
    _stage(6, rates, clock, work, x, out)
    _stage(7, rates, clock, work, x, out)
    _stage(8, rates, clock, work, x, out)
    _stage(9, rates, clock, work, x, out)
    _stage(10, rates, clock, work, x, out)
    scales(x.ctypes, out[n * lanes :].ctypes)

    for i in range(n):
        for lane in range(lanes):
            k = work[i].k
            final = out[at(i, lane, clock)] * clock.pace[lane] - k[0, lane]
            miss = abs(_whole(ERROR, 0, k, lane, final)) / tolerance
            k[1, lane], k[2, lane], k[3, lane], k[4, lane], k[5, lane], k[6, lane] = (
                _whole(DENSE, 0, k, lane, final),
                _whole(DENSE, 1, k, lane, final),
                _whole(DENSE, 2, k, lane, final),
                _whole(DENSE, 3, k, lane, final),
                _whole(DENSE, 4, k, lane, final),
                work[i].y[lane],
            )
            top = abs(k[5, lane]) / (_SMOOTH * tolerance)
            miss = (top if top > miss else miss) / out[at(n + i, lane, clock)]
            miss = miss if miss < 1e10 else 1e10  # which NaN becomes too
            clock.miss[lane] = miss if miss > clock.miss[lane] else clock.miss[lane]

    for lane in range(lanes):
        miss, h, now, earlier = clock.miss[lane], clock.h[lane], clock.now[lane], clock.earlier[lane]
        target, wish = clock.target[lane], clock.wish[lane]
        cut = target == clock.stop[lane]
        # The sliver that holds a schedule's jump is crossed whatever its error.
        good = (miss <= 1) | (cut & (h <= TICK * now) & (miss < 1e10))
        # Gustafsson's control, 0.88 miss^-0.14 earlier^0.03, lags behind steps that grow with the run's age.
        ageing = _logarithm(target + clock.age[lane]) - _logarithm(now + clock.age[lane])
        logarithm = -0.14 * _logarithm(miss) + (0.03 * _logarithm(earlier) + 0.6 * ageing if good else 0.0)
        factor = 0.88 * np.int64(_ONE + logarithm).view(np.float64)
        clock.wish[lane] = wish if good & cut else h * (0.2 if factor < 0.2 else factor)
        clock.earlier[lane] = (miss if miss > 1e-4 else 1e-4) if good else earlier
        clock.miss[lane] = 0.0 if good else miss
        clock.began[lane], clock.now[lane] = now, target if good else now
        clock.steps[lane] += 1

    for i in range(n):
        for lane in range(lanes):
            old, rate, largest = work[i].y[lane], work[i].rate[lane], work[i].largest[lane]
            new, newest = x[at(1 + i, lane, clock)], out[at(i, lane, clock)]
            good, scale = clock.miss[lane] == 0, out[at(n + i, lane, clock)]
            work[i].y[lane], work[i].rate[lane] = new if good else old, newest if good else rate
            work[i].largest[lane] = scale if good & (scale > largest) else largest
            clock.shrunk[lane] |= good & (3 * scale < largest)
            # At the edge of overflow, steps would shrink and grow for ever.
            clock.wish[lane] = 0.0 if good & (abs(new) > 1e300) else clock.wish[lane]
