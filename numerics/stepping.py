"""One step of Dormand and Prince's pair of orders 5 and 4, with dense output, in every lane at once.

The lanes' data are records, whose fixed layout tells the compiler that fields do not overlap. The loops over
lanes have no branches, so they compile to vector instructions. `x` and `out` are the inputs and outputs of
the compiled programs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.compiling import FAST, jit

Array = NDArray[np.float64]

# Dormand and Prince (1980). The last row is the solution, and its rate is the next step's first stage.
_C = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_A1 = (1 / 5,)
_A2 = (3 / 40, 9 / 40)
_A3 = (44 / 45, -56 / 15, 32 / 9)
_A4 = (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729)
_A5 = (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656)
_A6 = (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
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

_YOUTH = 1e5  # in ages; later steps are uniform in alpha
TICK = 2e-15  # a step this small, relative to alpha, no longer moves it
_ONE = float(np.float64(1).view(np.int64))


def clock_type(lanes: int) -> np.dtype[np.void]:
    """Each lane's time and step, and its place in its point's outputs and stops.

    The last step ran from `began` for `h`; `wish` is the next one's length, and none passes `stop`. `miss` is
    a step's error in tolerances, and 0 once accepted; `earlier` is that of the last accepted step. `point` is
    -1 in an idle lane, and output `column` is `due` next. `shrunk` is whether any scale has fallen far below
    its largest value, as when prototypes nearly collide, which magnifies the errors made before.

    From a small start, lengths grow like sqrt(alpha + `age`), so early steps are uniform in that root: at the
    fraction c of a step, the time has advanced by the fraction c + `warp` (c^2 - c).
    """
    reals = (
        "now",
        "began",
        "h",
        "wish",
        "stop",
        "target",
        "miss",
        "earlier",
        "due",
        "age",
        "warp",
        "reviewed",
    )
    counts = ("steps", "point", "column", "next_stop", "shrunk")
    return np.dtype([(f, "f8", (lanes,)) for f in reals] + [(f, "i8", (lanes,)) for f in counts], align=True)


def work_type(lanes: int) -> np.dtype[np.void]:
    """One coordinate: its value, rate and largest scale, its stages, and the last step's interpolant."""
    shapes = {"y": (lanes,), "rate": (lanes,), "largest": (lanes,), "k": (6, lanes), "dense": (5, lanes)}
    return np.dtype([(name, "f8", shape) for name, shape in shapes.items()], align=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Without reference counts, which would cost more than the arithmetic."""
    return jit(
        function, forceinline=True, fastmath=FAST, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


@inlined
def at(row: int, lane: int, clock: Any) -> Any:
    """An index into `x` or `out`. It is unsigned, which spares the test for a negative one."""
    return np.uint64(row * len(clock.now) + lane)


@inlined
def _sum(a: tuple[float, ...], count: int, k: Array, lane: int) -> float:
    """The first `count` terms of sum_j a_j k_j. A loop here would stop the caller's from vectorizing well."""
    w = (*a, 0.0, 0.0, 0.0, 0.0, 0.0)
    total = w[0] * k[0, lane] if count > 0 else 0.0
    total += w[1] * k[1, lane] if count > 1 else 0.0
    total += w[2] * k[2, lane] if count > 2 else 0.0
    total += w[3] * k[3, lane] if count > 3 else 0.0
    total += w[4] * k[4, lane] if count > 4 else 0.0
    total += w[5] * k[5, lane] if count > 5 else 0.0
    return float(total)


@inlined
def _stage(a: tuple[float, ...], rates: Any, clock: Any, work: Any, x: Array, out: Array) -> None:
    """Take in the last stage's rates from `out`, and leave this stage's there."""
    last, c = len(a) - 1, _C[len(a)]
    for lane in range(len(clock.now)):
        fraction = c + clock.warp[lane] * (c * c - c)
        x[lane] = clock.target[lane] if c == 1 else clock.now[lane] + fraction * clock.h[lane]
    for i in range(len(work)):
        for lane in range(len(clock.now)):
            rate = out[at(i, lane, clock)] if last else work[i].rate[lane]
            newest = work[i].k[last, lane] = rate * (1 + clock.warp[lane] * (2 * _C[last] - 1))
            slope = _sum(a, last, work[i].k, lane)
            # The newest rate comes last, since the next call waits for it.
            known = work[i].y[lane] + clock.h[lane] * slope
            x[at(1 + i, lane, clock)] = known + clock.h[lane] * a[last] * newest
    rates(x.ctypes, out.ctypes)


@inlined
def step(
    rates: Any, scales: Any, tolerance: float, smoothness: float, clock: Any, work: Any, x: Array, out: Array
) -> None:
    """Try a step in each lane, keep those that are accurate, and choose the next.

    The pair's own estimate can miss the interpolant's error fiftyfold, so the quartic term is held below
    `smoothness` as well.
    """
    n, lanes = len(work), len(clock.now)
    for lane in range(lanes):
        ahead = clock.now[lane] + clock.wish[lane]
        clock.target[lane] = ahead if ahead < clock.stop[lane] else clock.stop[lane]
        clock.h[lane], clock.miss[lane] = clock.target[lane] - clock.now[lane], 1e-10
        roots = math.sqrt(clock.now[lane] + clock.age[lane]) + math.sqrt(clock.target[lane] + clock.age[lane])
        young = clock.now[lane] < _YOUTH * clock.age[lane]
        clock.warp[lane] = clock.h[lane] / (roots * roots) if young else 0.0
    _stage(_A1, rates, clock, work, x, out)
    _stage(_A2, rates, clock, work, x, out)
    _stage(_A3, rates, clock, work, x, out)
    _stage(_A4, rates, clock, work, x, out)
    _stage(_A5, rates, clock, work, x, out)
    _stage(_A6, rates, clock, work, x, out)
    scales(x.ctypes, out[n * lanes :].ctypes)

    for i in range(n):
        for lane in range(lanes):
            last = out[at(i, lane, clock)] * (1 + clock.warp[lane])
            miss = _sum(_ERROR, 6, work[i].k, lane) + _ERROR[6] * last
            quartic = _sum(_QUARTIC, 6, work[i].k, lane) + _QUARTIC[6] * last
            work[i].dense[4, lane] = clock.h[lane] * quartic
            miss, quartic = abs(miss) / tolerance, abs(quartic) / smoothness
            miss = clock.h[lane] * (quartic if quartic > miss else miss) / out[at(n + i, lane, clock)]
            miss = miss if miss < 1e10 else 1e10  # which NaN becomes too
            clock.miss[lane] = miss if miss > clock.miss[lane] else clock.miss[lane]

    for lane in range(lanes):
        miss, h, now, earlier = clock.miss[lane], clock.h[lane], clock.now[lane], clock.earlier[lane]
        target, wish = clock.target[lane], clock.wish[lane]
        cut = target == clock.stop[lane]
        # The sliver that holds a schedule's jump is crossed whatever its error.
        good = (miss <= 1) | (cut & (h <= TICK * now) & (miss < 1e10))
        # 0.9 miss^-0.17 earlier^0.04 (Gustafsson's control), to 6%: a double's bits are nearly its logarithm.
        logarithm = -0.17 * (np.float64(miss).view(np.int64) - _ONE)
        logarithm += 0.04 * (np.float64(earlier if good else 1.0).view(np.int64) - _ONE)
        factor = 0.9 * np.int64(_ONE + logarithm).view(np.float64)
        clock.wish[lane] = wish if good & cut else h * (0.2 if factor < 0.2 else factor)
        clock.earlier[lane] = (miss if miss > 1e-4 else 1e-4) if good else earlier
        clock.miss[lane] = 0.0 if good else miss
        clock.began[lane], clock.now[lane] = now, target if good else now
        clock.steps[lane] += 1

    for i in range(n):
        for lane in range(lanes):
            h, old, new = clock.h[lane], work[i].y[lane], x[at(1 + i, lane, clock)]
            first, rate, good = work[i].k[0, lane], out[at(i, lane, clock)], clock.miss[lane] == 0
            scale, largest = out[at(n + i, lane, clock)], work[i].largest[lane]
            work[i].largest[lane] = scale if good & (scale > largest) else largest
            clock.shrunk[lane] |= good & (3 * scale < largest)
            bend = h * first - (new - old)
            work[i].dense[0, lane], work[i].dense[1, lane], work[i].dense[2, lane] = old, new - old, bend
            work[i].dense[3, lane] = new - old - h * rate * (1 + clock.warp[lane]) - bend
            work[i].y[lane], work[i].rate[lane] = new if good else old, rate if good else work[i].rate[lane]


@inlined
def between(work: Any, i: int, lane: int, theta: float) -> float:
    """A coordinate at the fraction theta of the last step."""
    curve = work[i].dense[2, lane] + theta * (work[i].dense[3, lane] + (1 - theta) * work[i].dense[4, lane])
    value: float = work[i].dense[0, lane] + theta * (work[i].dense[1, lane] + (1 - theta) * curve)
    return value
